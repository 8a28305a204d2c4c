//! How files get from packages into an environment, and out again.

use std::{fs, os::unix::fs::MetadataExt, thread, time::Duration};

use serde_json::json;

use crate::support::{
    archive::MODIFICATION_TIME,
    files::tree,
    package::{Package, package, subdir},
    python::HostPython,
    python_sandbox::PythonSandbox,
    sandbox::Sandbox,
    server::Server,
    wheel::wheel,
};

#[test]
fn placeholders_are_replaced_in_text_and_in_binaries() {
    let placeholder = format!("/build{}", "_placehold".repeat(24));
    // Binaries are rewritten in pieces of 4 MiB. The gap puts the second string across an edge.
    let gap = "\0".repeat((4 << 20) - 300);
    let binary = format!("{placeholder}/a\0{gap}{placeholder}/b\0end");
    let tool = package("tool-1-0")
        .old_format()
        .file("etc/text", format!("at {placeholder}/etc\n"))
        .listed_with("prefix_placeholder", &placeholder)
        .listed_with("file_mode", "text")
        .file("lib/binary", &binary)
        .listed_with("prefix_placeholder", &placeholder)
        .listed_with("file_mode", "binary");
    let sandbox = Sandbox::with(&[tool]);
    sandbox.ok("create -y -p env tool");

    let prefix = sandbox.expand("{root}/env");
    assert_eq!(sandbox.read("env/etc/text"), format!("at {prefix}/etc\n"));
    let rewritten = sandbox.read("env/lib/binary");
    assert_eq!(rewritten.len(), binary.len());
    let strings: Vec<&str> = rewritten
        .split('\0')
        .filter(|part| !part.is_empty())
        .collect();
    assert_eq!(
        strings,
        [
            format!("{prefix}/a"),
            format!("{prefix}/b"),
            "end".to_owned()
        ]
    );
    sandbox.ok("doctor -p env --verify");
}

fn fake_python(version: &str) -> Package {
    package(&format!("python-{version}.0-0")).file(&format!("bin/python{version}"), "#!/bin/sh\n")
}

fn noarch_python_package(dist: &str) -> Package {
    package(dist)
        .needs(&["python"])
        .with("noarch", json!("python"))
}

fn sandbox_with_entry_point() -> Sandbox {
    let hello = noarch_python_package("hello-1-0")
        .file("site-packages/hello/cli.py", "")
        .entry_point("hello = hello.cli:main");
    Sandbox::with(&[fake_python("3.12"), fake_python("3.13"), hello])
}

#[test]
fn noarch_packages_follow_python() {
    let sandbox = sandbox_with_entry_point();
    sandbox.ok("create -y -p env python=3.12 hello");
    sandbox.write(
        "env/lib/python3.12/site-packages/hello/__pycache__/cli.cpython-312.pyc",
        "",
    );
    sandbox.ok("install -y -p env python=3.13");
    assert!(sandbox.exists("env/lib/python3.13/site-packages/hello/cli.py"));
    assert!(!sandbox.exists("env/lib/python3.12"));
    let first_line = sandbox.expand("#!{root}/env/bin/python3.13\n");
    assert!(sandbox.read("env/bin/hello").starts_with(&first_line));
}

/// The names of the `.pyc` files in an environment, up to their first dot.
fn compiled_modules(sandbox: &Sandbox, prefix: &str) -> Vec<String> {
    let mut modules = Vec::new();
    for path in tree(&sandbox.path(prefix)).keys() {
        if let Some((_, file)) = path.split_once("__pycache__/") {
            let (module, _) = file.split_once('.').unwrap();
            modules.push(module.to_owned());
        }
    }
    modules
}

#[test]
fn compile_pyc_compiles_what_it_can_and_removal_takes_the_result_away() {
    let python = HostPython::find();
    let hello = noarch_python_package("hello-1-0")
        .file("site-packages/hello/greeting.py", "TEXT = 'hello'\n")
        .file("site-packages/hello/template.py", "{% not Python %}\n");
    let sandbox = Sandbox::with(&[python.python_package(), hello]);
    sandbox.ok("create -y -p plain hello");
    assert!(compiled_modules(&sandbox, "plain").is_empty());

    sandbox.ok("create -y -p env --compile-pyc python hello");
    assert_eq!(compiled_modules(&sandbox, "env"), ["greeting"]);
    sandbox.ok("remove -y -p env hello");
    assert!(compiled_modules(&sandbox, "env").is_empty());
}

#[test]
fn compile_pyc_needs_no_python() {
    let sandbox = Sandbox::with(&[package("tool-1-0")]);
    sandbox.ok("create -y -p env --compile-pyc tool");
    assert_eq!(sandbox.installed("env"), ["tool-1-0"]);
}

#[test]
fn files_are_shared_with_the_cache_unless_copies_are_asked_for() {
    let sandbox = Sandbox::with(&[package("tool-1-0")]);
    sandbox.ok("create -y -p copied --copy tool");
    let copied_path = sandbox.path("copied/share/tool/id");
    let copied = fs::metadata(&copied_path).unwrap();
    assert_eq!(copied.nlink(), 1);
    assert_eq!(copied.mtime(), MODIFICATION_TIME as i64);

    sandbox.ok("create -y -p linked tool");
    // gpuenv prefers a reflink, which shares a file's blocks without being a hard link.
    let can_reflink = reflink_copy::reflink(&copied_path, sandbox.path("probe")).is_ok();
    let expected_links = if can_reflink { 1 } else { 2 };
    let linked = fs::metadata(sandbox.path("linked/share/tool/id")).unwrap();
    assert_eq!(linked.nlink(), expected_links);
}

fn sandbox_with_clashing_packages() -> Sandbox {
    Sandbox::with(&[
        package("one-1-0").file("etc/shared", "one"),
        package("two-1-0")
            .file("etc/shared", "two")
            .file("etc/notes", "theirs"),
    ])
}

#[test]
fn clobbers_are_reported_and_lose_nothing() {
    let sandbox = sandbox_with_clashing_packages();
    sandbox.ok("create -y -p env one");
    sandbox.write("env/etc/notes", "mine");
    let outcome = sandbox.ok("install -y --json -p env two");
    assert_eq!(outcome.warnings(), ["clobber", "clobber"]);
    assert_eq!(
        sandbox.read("env/conda-meta/gpuenv/displaced/1/etc/notes"),
        "mine"
    );
    sandbox.ok("remove -y -p env two");
    assert_eq!(sandbox.read("env/etc/shared"), "one");
}

#[test]
fn a_clobber_within_one_command_is_reported() {
    sandbox_with_clashing_packages()
        .ok("create -y -p both one two")
        .mentions("etc/shared is both in");
}

#[test]
fn a_file_where_another_package_has_a_folder_is_refused_by_name() {
    let sandbox = Sandbox::with(&[
        package("flat-1-0").file("etc/both", ""),
        package("deep-1-0").file("etc/both/far/below", ""),
    ]);
    sandbox.ok("create -y -p old");
    for line in ["create -p new", "install -p old"] {
        sandbox
            .fails(&format!("{line} -y --json flat deep"))
            .has_error("bad-package")
            .mentions("flat cannot be installed: its file `etc/both` is a folder in deep");
    }
    assert!(!sandbox.exists("new"));
    assert!(!sandbox.exists("old/etc"));
}

#[test]
fn a_file_where_a_wheel_has_a_folder_is_refused_by_name() {
    let sandbox = PythonSandbox::new();
    sandbox.publish_conda(vec![package("flat-1-0").file("etc/both", "")]);
    sandbox.publish_wheels(&[wheel("deep", "1.0").data_file("data/etc/both/below", "")]);
    sandbox.write_environment(&["flat"], &["deep"]);
    sandbox
        .fails("create -y -p env -f environment.yml")
        .mentions("flat cannot be installed: its file `etc/both` is a folder in deep");
}

#[test]
fn a_link_stands_in_for_another_packages_empty_folder() {
    let sandbox = Sandbox::with(&[
        package("links-1-0").file("lib/a", "").link("lib64", "lib"),
        package("guest-1-0")
            .file("unlisted", "")
            .listed_with("_path", "lib64")
            .listed_with("path_type", "directory"),
    ]);
    sandbox.ok("create -y -p env links guest");
    assert_eq!(tree(&sandbox.path("env"))["lib64"], "-> lib");
}

#[test]
fn a_link_behind_a_later_packages_link_is_followed() {
    let sandbox = Sandbox::with(&[
        package("inner-1-0").link("lib64/alias", "real"),
        package("outer-1-0").needs(&["inner"]).link("lib64", "lib"),
        package("guest-1-0")
            .needs(&["outer"])
            .file("lib64/alias/b", "b"),
    ]);
    sandbox.ok("create -y -p env guest");
    assert_eq!(sandbox.read("env/lib/real/b"), "b");
}

#[test]
fn a_users_file_whose_name_starts_like_the_records_folder_is_kept() {
    let sandbox = Sandbox::with(&[package("tool-1-0").file("conda-meta.txt", "theirs")]);
    sandbox.ok("create -y -p env");
    sandbox.write("env/conda-meta.txt", "mine");
    sandbox
        .ok("install -y --json -p env tool")
        .warns_of("clobber");
    let kept = sandbox.read("env/conda-meta/gpuenv/displaced/1/conda-meta.txt");
    assert_eq!(kept, "mine");
}

/// Two packages hold the same paths, and the download of the one named `late` is delayed.
fn assert_dependent_package_wins(late: &'static str) {
    let sandbox = Sandbox::with(&[
        package("loser-1-0")
            .file("shared", "loser")
            .file("link", "loser"),
        package("winner-1-0")
            .needs(&["loser"])
            .file("shared", "winner")
            .link("link", "shared"),
    ]);
    let server = Server::tampering(&sandbox, move |request, reply| {
        if request.path.contains(late) {
            // The delay lets the other package be linked first.
            thread::sleep(Duration::from_millis(300));
        }
        reply
    });
    let channel = server.channel_url();
    sandbox.ok(&format!(
        "create -y --no-cache -p env --override-channels -c {channel} winner"
    ));
    let found = tree(&sandbox.path("env"));
    assert_eq!(found["shared"], "winner");
    assert_eq!(found["link"], "-> shared");
}

#[test]
fn a_package_wins_over_its_dependency_when_it_arrives_first() {
    assert_dependent_package_wins("loser");
}

#[test]
fn a_package_wins_over_its_dependency_when_it_arrives_last() {
    assert_dependent_package_wins("winner");
}

#[test]
fn a_link_within_the_environment_is_followed() {
    let sandbox = Sandbox::with(&[
        package("links-1-0").file("lib/a", "").link("lib64", "lib"),
        package("guest-1-0").file("lib64/b", "b"),
    ]);
    sandbox.ok("create -y -p together links guest");
    assert_eq!(sandbox.read("together/lib/b"), "b");

    sandbox.ok("create -y -p apart links");
    let before = tree(&sandbox.path("apart/lib"));
    sandbox.ok("install -y -p apart guest");
    assert_eq!(sandbox.read("apart/lib/b"), "b");
    sandbox.ok("remove -y -p apart guest");
    assert_eq!(tree(&sandbox.path("apart/lib")), before);
}

/// A link script that adds a line to the sandbox's file `log`, and leaves a message for the user.
fn logging_script(action: &str) -> String {
    format!(
        r#"echo "{action} $PKG_NAME $PKG_VERSION $PREFIX" >> "$PREFIX/../log"
        echo hello > "$PREFIX/.messages.txt""#
    )
}

fn sandbox_with_link_scripts() -> Sandbox {
    let tool = package("tool-1-0")
        .file("bin/.tool-post-link.sh", logging_script("in"))
        .file("bin/.tool-pre-unlink.sh", logging_script("out"));
    Sandbox::with(&[tool])
}

#[test]
fn link_scripts_run_in_the_final_place() {
    let sandbox = sandbox_with_link_scripts();
    sandbox.ok("create -y -p env tool").mentions("hello");
    sandbox.ok("remove -y -p env tool");
    let expected = sandbox.expand("in tool 1 {root}/env\nout tool 1 {root}/env\n");
    assert_eq!(sandbox.read("log"), expected);
}

#[test]
fn link_scripts_do_not_run_for_another_platform() {
    let sandbox = sandbox_with_link_scripts();
    let file = format!("channel/{}/tool-1-0.conda", subdir());
    let line = format!("create -y --json -p env --allow-unsuitable --platform linux-s390x {file}");
    sandbox.ok(&line).warns_of("script-skipped");
    assert!(!sandbox.exists("log"));
}

#[test]
fn a_clone_has_the_files_that_no_package_owns() {
    let sandbox = Sandbox::with(&[package("tool-1-0")]);
    sandbox.ok("create -y -n first --gpu 12.4 tool");
    let first = sandbox.expand("{root}/root/envs/first");
    sandbox.write(
        "root/envs/first/bin/mine",
        format!("#!{first}/bin/python\n"),
    );
    sandbox.ok(&format!("env config vars set -n first LIBS={first}/lib"));

    let report = sandbox.ok("create -y --json -p second --clone first");
    assert_eq!(report.json()["gpu"]["target"], "12.4");
    assert_eq!(
        sandbox.read("second/bin/mine"),
        sandbox.expand("#!{root}/second/bin/python\n")
    );
    sandbox
        .ok("env config vars list -p second")
        .mentions("/second/lib");
    assert_eq!(sandbox.installed("second"), ["tool-1-0"]);
}

#[test]
fn link_scripts_run_in_the_activated_environment() {
    let jdk = package("jdk-1-0")
        .file(
            "etc/conda/activate.d/jdk.sh",
            "export JDK=$CONDA_PREFIX/jdk",
        )
        .file("etc/conda/env_vars.d/jdk.json", r#"{"HEAP": "2g"}"#);
    let script = r#"echo "$JDK $HEAP" > "$PREFIX/../log""#;
    let tool = package("tool-1-0")
        .needs(&["jdk"])
        .file("bin/.tool-post-link.sh", script);
    let sandbox = Sandbox::with(&[jdk, tool]);
    sandbox.ok("create -y -p env tool");
    assert_eq!(sandbox.read("log"), sandbox.expand("{root}/env/jdk 2g\n"));
}

/// The environment has `tool`, whose post-link script has written this post-unlink script.
fn sandbox_with_post_unlink_script(script: &str) -> Sandbox {
    let writer = r#"cp "$PREFIX/share/farewell" "$PREFIX/bin/.tool-post-unlink.sh""#;
    let tool = package("tool-1-0")
        .file("share/farewell", script)
        .file("bin/.tool-post-link.sh", writer);
    let sandbox = Sandbox::with(&[tool]);
    sandbox.ok("create -y -p env tool");
    sandbox
}

#[test]
fn a_post_unlink_script_runs_once_the_files_are_gone() {
    let script = r#"test -e "$PREFIX/share/tool/id" || echo "$PKG_NAME" > "$PREFIX/../log""#;
    let sandbox = sandbox_with_post_unlink_script(script);
    sandbox.ok("remove -y -p env tool");
    assert_eq!(sandbox.read("log"), "tool\n");
}

#[test]
fn a_failing_post_unlink_script_does_not_keep_the_package() {
    let sandbox = sandbox_with_post_unlink_script("exit 3");
    sandbox.ok("remove -y -p env tool").mentions("post-unlink");
    assert!(sandbox.installed("env").is_empty());
}

#[test]
fn a_new_versions_post_unlink_script_does_not_run_for_the_old_one() {
    let tool = |dist| package(dist).file("bin/.tool-post-unlink.sh", logging_script("gone"));
    let sandbox = Sandbox::with(&[tool("tool-1-0"), tool("tool-2-0")]);
    sandbox.ok("create -y -p env tool=1");
    sandbox.ok("install -y -p env tool=2");
    assert!(!sandbox.exists("log"));
}

/// Creates the environment from an explicit list of these packages, each at version 1.
fn create_from_list(sandbox: &Sandbox, names: &[&str]) {
    let mut list = String::from("@EXPLICIT\n");
    for name in names {
        list.push_str(&format!(
            "file://{{root}}/channel/{}/{name}-1-0.conda\n",
            subdir()
        ));
    }
    sandbox.write("list.txt", sandbox.expand(&list));
    sandbox.ok("create -y -p env -f list.txt");
}

#[test]
fn the_last_of_an_explicit_list_wins_a_shared_file() {
    let sandbox = Sandbox::with(&[
        package("a-1-0").file("who", "a"),
        package("b-1-0").file("who", "b").needs(&["a"]),
        package("c-1-0").file("who", "c"),
    ]);
    for names in [["a", "b", "c"], ["c", "b", "a"], ["a", "c", "b"]] {
        create_from_list(&sandbox, &names);
        assert_eq!(sandbox.read("env/who"), names[2]);
    }
}

#[test]
fn a_listed_packages_script_runs_after_those_of_its_dependencies() {
    let script = r#"printf "$PKG_NAME" >> "$PREFIX/../log""#;
    let sandbox = Sandbox::with(&[
        package("a-1-0")
            .file("bin/.a-post-link.sh", script)
            .needs(&["b"]),
        package("b-1-0").file("bin/.b-post-link.sh", script),
    ]);
    create_from_list(&sandbox, &["a", "b"]);
    assert_eq!(sandbox.read("log"), "ba");
}
