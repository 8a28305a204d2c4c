//! What an image holds.

use super::{PACK, ask_for, sandbox_with};
use crate::support::{
    image::{Image, architecture, write_base},
    kernel_builds::sandbox_with_kernels,
    package::package,
};

#[test]
fn the_files_and_the_variables_know_the_images_prefix() {
    let script = "export TOOL_HOME=\"$CONDA_PREFIX/tool\" SEEN=\"$ONLY_ON_HOST\"; echo noise";
    let mut sandbox = sandbox_with(vec![
        package("tool-1-0").file("etc/conda/activate.d/tool.sh", script),
    ]);
    sandbox
        .set("ONLY_ON_HOST", "private")
        .set("API_TOKEN", "from-the-shell");
    sandbox.write("environment.yml", "dependencies: [app, tool]\nvariables: {LEVEL: 3, DB_PASSWORD: hunter2, API_TOKEN: '${API_TOKEN}'}\n");
    sandbox
        .ok(&format!("{PACK} --image-prefix /srv/x -o oci:out:v1"))
        .mentions("`DB_PASSWORD` is left out");

    let image = Image::read(&sandbox, "out", "v1");
    assert_eq!(image.text("srv/x/etc/app.conf"), "home=/srv/x");
    let variables = Vec::from_iter(
        image
            .variables
            .iter()
            .map(|(name, value)| format!("{name}={value}")),
    );
    let expected = [
        "CONDA_DEFAULT_ENV=/srv/x",
        "CONDA_PREFIX=/srv/x",
        "CONDA_SHLVL=1",
        "FROM_BASE=1",
        "LEVEL=3",
        "PATH=/srv/x/bin:/usr/bin:/bin",
        "SEEN=",
        "TOOL_HOME=/srv/x/tool",
    ];
    assert_eq!(variables, expected);
    for private in ["hunter2", "from-the-shell", ".gpuenv-scratch"] {
        assert_eq!(image.files_with(private), [""; 0], "{private}");
    }
    assert!(
        image
            .text("srv/x/share/gpuenv/sbom.cdx.json")
            .contains("pkg:conda/app@2?build=0")
    );
}

#[test]
fn a_lock_gives_one_digest_from_any_cache() {
    let sandbox = sandbox_with(Vec::new());
    sandbox.ok("lock --gpu none");
    let digest = |options: &str| {
        sandbox
            .ok(&format!("pack -f gpuenv.lock --base oci:base {options}"))
            .stdout
            .lines()
            .last()
            .unwrap()
            .to_owned()
    };
    let first = digest("-o oci:one");
    assert!(first.starts_with("sha256:"), "{first}");
    assert_eq!(digest("-o oci-archive:two.tar"), first);
    assert_eq!(digest("-o oci:three --no-cache"), first);
}

#[test]
fn a_small_change_spares_the_large_layer_and_the_other_tag() {
    let sandbox = sandbox_with(vec![
        package("bulk-1-0").file("lib/bulk", vec![7; 33 << 20]),
    ]);
    for version in [1, 2] {
        ask_for(&sandbox, &format!("bulk, app={version}"));
        sandbox.ok(&format!("{PACK} -o oci:out:v{version}"));
    }
    let (old, new) = (
        Image::read(&sandbox, "out", "v1"),
        Image::read(&sandbox, "out", "v2"),
    );
    let is_kept = Vec::from_iter(
        old.layers
            .iter()
            .zip(&new.layers)
            .map(|(old, new)| old == new),
    );
    assert_eq!(is_kept, [true, true, false, false]);
    assert_eq!(old.text("opt/env/share/app/id"), "app-1-0");
    assert_eq!(new.text("opt/env/share/app/id"), "app-2-0");
}

#[test]
fn an_environment_and_a_project_are_packed_as_they_are_listed() {
    let sandbox = sandbox_with(Vec::new());
    sandbox.ok("create -y -p env app=1");
    sandbox.write("env/etc/conda/activate.d/mine.sh", "export MINE=1");
    sandbox
        .ok("pack -p env --base oci:base -o oci:out:env")
        .mentions("no package lists etc/conda/activate.d/mine.sh");
    assert_eq!(
        Image::read(&sandbox, "out", "env").text("opt/env/etc/app.conf"),
        "home=/opt/env"
    );
    assert_eq!(
        Image::read(&sandbox, "out", "env").text("opt/env/share/app/id"),
        "app-1-0"
    );

    sandbox
        .fails("pack --json --locked --gpu none --base oci:base -o oci:out:project")
        .has_error("stale-lock");
}

#[test]
fn the_image_is_for_the_card_and_names_the_oldest_driver() {
    let sandbox = sandbox_with_kernels();
    write_base(&sandbox, "base", architecture(), "2.36", &[]);
    ask_for(&sandbox, "net");
    let pack = "pack --json -f environment.yml --base oci:base";

    sandbox.ok(&format!("{pack} --gpu 13.0,sm_86 -o oci:out:machine-code"));
    assert_eq!(
        Image::read(&sandbox, "out", "machine-code").variables["NVIDIA_REQUIRE_CUDA"],
        "cuda>=12.0"
    );
    sandbox.ok(&format!("{pack} --gpu 13.0,h100 -o oci:out:ptx"));
    assert_eq!(
        Image::read(&sandbox, "out", "ptx").variables["NVIDIA_REQUIRE_CUDA"],
        "cuda>=12.9"
    );

    sandbox
        .fails(&format!("{pack} --gpu 12.9,p100 -o oci:none"))
        .has_error("cpu-fallback")
        .mentions("sm_60");
    sandbox
        .fails(&format!("{pack} -o oci:none"))
        .has_error("cpu-fallback")
        .mentions("--gpu none");
    assert!(!sandbox.exists("none"));
}

#[test]
#[ignore = "needs mount namespaces"]
fn a_link_script_sees_the_images_prefix_and_the_host_does_not() {
    let script =
        "cd \"$PREFIX\" && echo \"$PREFIX $(pwd -P)\" > seen && echo ' edited' >> share/setup/id";
    let sandbox = sandbox_with(vec![
        package("setup-1-0").file("bin/.setup-post-link.sh", script),
    ]);
    ask_for(&sandbox, "setup");
    for prefix in ["/opt/gpuenv-test/env", "/gpuenv-test"] {
        sandbox.ok(&format!("{PACK} --image-prefix {prefix} -o oci:out:v1"));
        let image = Image::read(&sandbox, "out", "v1");
        assert_eq!(
            image.text(&format!("{}/seen", &prefix[1..])),
            format!("{prefix} {prefix}\n")
        );
        assert_eq!(
            image.text(&format!("{}/share/setup/id", &prefix[1..])),
            "setup-1-0 edited\n"
        );
        assert!(!std::path::Path::new(prefix).exists());
    }
}

#[test]
fn a_bare_clean_frees_layers_and_unused_packages_but_not_recent_ones() {
    let sandbox = sandbox_with(Vec::new());
    sandbox.ok("create -y -n kept app=1");
    sandbox.ok(&format!("{PACK} -o oci:out"));
    assert_eq!(
        sandbox.ok("clean -y --json --older-than 1d").json()["total_size"],
        0
    );
    assert_eq!(sandbox.ok("clean -y --json").json()["packages"], 1);
    assert_eq!(sandbox.ok("clean -y --json").json()["total_size"], 0);
    assert_eq!(
        sandbox.ok("create -d --json -n again app=1").json()["actions"]["FETCH"],
        serde_json::json!([])
    );
    sandbox
        .exits(2, "clean --older-than soon")
        .mentions("such as `30d`");
}
