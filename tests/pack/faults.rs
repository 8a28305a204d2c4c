//! A pack that fails says why, leaves no half image, and moves no tag.

use super::{PACK, ask_for, sandbox_with};
use crate::support::{
    image::{Image, architecture, write_base},
    outcome::Outcome,
    package::package,
    process::{start_with_log, wait_until},
    small_disk::SmallDisk,
};

#[test]
fn a_base_that_is_of_no_use_is_refused() {
    let sandbox = sandbox_with(vec![package("modern-1-0").needs(&["__glibc >=2.28"])]);
    ask_for(&sandbox, "modern");
    write_base(&sandbox, "foreign", "s390x", "2.36", &[]);
    write_base(&sandbox, "old", architecture(), "2.17", &[]);
    write_base(
        &sandbox,
        "musl",
        architecture(),
        "2.36",
        &[&[("lib64/.wh.libc.so.6", "")]],
    );
    write_base(
        &sandbox,
        "taken",
        architecture(),
        "2.36",
        &[&[("opt/env/file", "")]],
    );
    write_base(&sandbox, "damaged", architecture(), "2.35", &[]);
    for blob in std::fs::read_dir(sandbox.path("damaged/blobs/sha256")).unwrap() {
        std::fs::write(blob.unwrap().path(), "{}").unwrap();
    }
    sandbox.write("text.tar", "no archive");

    for (base, words) in [
        ("oci:missing", "index.json cannot be read"),
        ("oci:base:other", "the tags that are there: base"),
        ("oci:foreign", "it is for linux/s390x"),
        ("oci:old", "the base image has glibc 2.17"),
        ("oci:musl", "it has no glibc"),
        ("oci:taken", "where the environment is to go"),
        ("oci:damaged", "another digest"),
        ("oci-archive:text.tar", "not a tar file"),
    ] {
        sandbox
            .fails(&format!("{PACK} --base {base} -o oci:out"))
            .mentions(words);
    }
    sandbox
        .exits(2, &format!("{PACK} --base debian -o oci:out"))
        .mentions("`docker://HOST/NAME:TAG`");
    assert!(!sandbox.exists("out"));
}

#[test]
fn the_users_files_are_not_overwritten() {
    let sandbox = sandbox_with(Vec::new());
    sandbox.write("data/index.json", "mine");
    sandbox
        .fails(&format!("{PACK} -o oci:data"))
        .mentions("is not an OCI layout");
    sandbox
        .exits(2, &format!("{PACK} -o oci-archive:data"))
        .mentions("is not a file");
    sandbox
        .fails(&format!("{PACK} -o oci:out --image-prefix env"))
        .mentions("a whole path");
    assert_eq!(sandbox.read("data/index.json"), "mine");
}

#[test]
fn a_killed_pack_moves_no_tag_and_the_next_one_tidies_up() {
    let script = "touch \"$WAITING\"; sleep 60";
    let mut sandbox = sandbox_with(vec![
        package("slow-1-0").file("etc/conda/activate.d/slow.sh", script),
    ]);
    sandbox.ok(&format!("{PACK} -o oci:out:v1"));
    sandbox.write(
        "environment.yml",
        sandbox.expand("dependencies: [slow]\nvariables: {WAITING: '{root}/waiting'}\n"),
    );
    sandbox.set("GPUENV_CACHE_DIR", "{root}/cache");
    let mut child = start_with_log(&sandbox, &format!("{PACK} -o oci:out:v1"), "log");
    wait_until("the script runs", || sandbox.exists("waiting"));
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(
        Image::read(&sandbox, "out", "v1").text("opt/env/share/app/id"),
        "app-2-0"
    );

    ask_for(&sandbox, "app");
    wait_until("the scratch folder is gone", || {
        sandbox.ok(&format!("{PACK} -o oci:out:v1"));
        std::fs::read_dir(sandbox.path("cache/images"))
            .unwrap()
            .all(|entry| entry.unwrap().path().is_file())
    });
}

#[test]
#[ignore = "needs mount namespaces"]
fn a_full_disk_leaves_nothing() {
    // Bytes that do not compress.
    let noise = Vec::from_iter((0..40_000_u32).flat_map(|number| {
        rattler_digest::compute_bytes_digest::<rattler_digest::Sha256>(number.to_le_bytes())
    }));
    let sandbox = sandbox_with(vec![package("noise-1-0").file("lib/noise", noise)]);
    ask_for(&sandbox, "noise");
    let disk = SmallDisk::mount(&sandbox, "disk");
    for output in ["oci:disk/out", "oci-archive:disk/out.tar", "disk/out.sqsh"] {
        disk.shell(
            1,
            &format!("{} {PACK} -o {output}", env!("CARGO_BIN_EXE_gpuenv")),
        )
        .mentions("No space left");
        assert_eq!(
            std::fs::read_dir(disk.path()).unwrap().count(),
            0,
            "{output}"
        );
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn without_namespaces_only_a_link_script_is_refused() {
    let sandbox = sandbox_with(vec![
        package("setup-1-0").file("bin/.setup-post-link.sh", "true"),
    ]);
    let script = format!(
        "echo 0 > /proc/sys/user/max_mnt_namespaces && exec {} {PACK} -o oci:out",
        env!("CARGO_BIN_EXE_gpuenv")
    );
    let pack = || {
        Outcome::of(
            sandbox
                .program("unshare")
                .args(["--map-root-user", "sh", "-c", &script]),
        )
    };
    assert_eq!(pack().status, Some(0));
    ask_for(&sandbox, "setup");
    assert_eq!(
        pack()
            .mentions("the post-link script of setup has to see the environment at /opt/env")
            .status,
        Some(1)
    );
}

#[test]
fn a_name_that_no_tool_would_take_is_refused_with_its_cause() {
    let sandbox = sandbox_with(Vec::new());
    for (output, cause) in [
        ("oci-archive:out.tar:Team/App", "in lower case"),
        ("docker://127.0.0.1:99999/app", "up to 65535"),
        ("docker://me:secret@127.0.0.1/app", "no user or password"),
    ] {
        let refusal = sandbox.exits(2, &format!("{PACK} -o {output}"));
        assert!(!refusal.mentions(cause).text().contains("secret"));
    }
}
