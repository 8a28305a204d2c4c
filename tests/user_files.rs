//! What people have written or edited in an environment outlasts gpuenv's commands.

use std::{fs, os::unix::fs::MetadataExt};

use crate::support::{files::tree, package::package, sandbox::Sandbox};

fn sandbox() -> Sandbox {
    let tool = |dist| {
        package(dist)
            .file("lib/tool/main.py", dist)
            .file("lib/tool/weights.bin", "weights")
    };
    Sandbox::with(&[tool("tool-1-0"), tool("tool-2-0"), package("other-1-0")])
}

fn has_content(sandbox: &Sandbox, folder: &str, content: &str) -> bool {
    tree(&sandbox.path(folder))
        .values()
        .any(|found| found == content)
}

#[test]
fn an_edit_shows_in_one_environment_only() {
    let sandbox = sandbox();
    sandbox.ok("create -y -p first tool");
    sandbox.ok("create -y -p second tool");
    sandbox.ok("create -y -p clone --clone first");
    fs::write(sandbox.path("first/lib/tool/main.py"), "edited").unwrap();
    sandbox.ok("create -y -p third tool");
    for prefix in ["second", "clone", "third"] {
        assert_eq!(
            sandbox.read(&format!("{prefix}/lib/tool/main.py")),
            "tool-2-0"
        );
    }
}

#[test]
fn the_setting_hardlink_shares_sources_too() {
    let sandbox = sandbox();
    sandbox.write(
        "home/.condarc",
        format!(
            "channels: [{}]\nlink_mode: hardlink",
            sandbox.path("channel").display()
        ),
    );
    let inodes = ["first", "second"].map(|prefix| {
        sandbox.ok(&format!("create -y -p {prefix} tool"));
        fs::metadata(sandbox.path(&format!("{prefix}/lib/tool/main.py")))
            .unwrap()
            .ino()
    });
    assert_eq!(inodes[0], inodes[1]);
}

#[test]
fn an_update_keeps_an_edited_file() {
    let sandbox = sandbox();
    sandbox.ok("create -y -p env tool=1");
    sandbox.write("env/lib/tool/main.py", "a night's debugging");
    sandbox
        .ok("install -y --json -p env tool=2")
        .warns_of("files-kept");
    assert_eq!(sandbox.read("env/lib/tool/main.py"), "tool-2-0");
    assert!(has_content(&sandbox, "env", "a night's debugging"));
}

#[test]
fn checkpoints_outlast_replacement_and_removal() {
    let sandbox = sandbox();
    sandbox.ok("create -y -p env tool");
    sandbox.write("env/checkpoints/best.pt", "a week of training");
    for line in [
        "create -y -p env other",
        "env remove -y -p env",
        "create -y -p env tool",
    ] {
        sandbox.ok(line);
        assert_eq!(
            sandbox.read("env/checkpoints/best.pt"),
            "a week of training",
            "{line}"
        );
    }
    sandbox.ok("env remove -y -p env").mentions("checkpoints");
    assert!(!sandbox.exists("env/lib"));
}

#[test]
fn a_rename_keeps_edits_and_own_files() {
    let sandbox = sandbox();
    sandbox.ok("create -y -n old tool");
    sandbox.write("root/envs/old/lib/tool/main.py", "edited");
    sandbox.write("root/envs/old/train.py", "mine");
    sandbox.ok("rename -y -n old new");
    assert_eq!(sandbox.read("root/envs/new/lib/tool/main.py"), "edited");
    assert_eq!(sandbox.read("root/envs/new/train.py"), "mine");
    assert!(!sandbox.exists("root/envs/old"));
}

#[test]
fn a_lock_never_prunes_an_environment_that_nobody_named() {
    let sandbox = sandbox();
    sandbox.ok("install -y other");
    sandbox.write("environment.yml", "dependencies: [tool]");
    sandbox.ok("lock --gpu none");
    sandbox.exits(2, "install -y -f gpuenv.lock").mentions("-n");
    sandbox.ok("list -n base").mentions("other");
}

#[test]
fn a_moved_environment_is_noticed() {
    let sandbox = sandbox();
    sandbox.ok("create -y -p env tool");
    fs::rename(sandbox.path("env"), sandbox.path("moved")).unwrap();
    sandbox
        .fails("install -y --json -p moved other")
        .has_error("moved")
        .mentions("--clone");
    sandbox.fails("run -p moved true");
    sandbox.ok("create -y -p clone --clone ./moved");
    sandbox.ok("run -p clone true");
}
