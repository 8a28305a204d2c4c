//! After a power cut, the next command heals the environment and the cache.

use std::{collections::HashSet, fs, os::unix::fs::MetadataExt};

use crate::support::{
    files::tree,
    native::{compile_library, stand_in_for_system_files},
    package::package,
    python_sandbox::PythonSandbox,
    sandbox::Sandbox,
    wheel::wheel,
};

const BOOT_ID: &str = "machine/proc/sys/kernel/random/boot_id";

/// Gives the sandbox a boot id of its own, and a log of the files that reach the disk.
fn watch_syncs(sandbox: &mut Sandbox) {
    sandbox.write(BOOT_ID, "first-boot\n");
    stand_in_for_system_files(sandbox, "machine");
    let log = format!("-DSYNC_LOG=\"{}\"", sandbox.path("synced").display());
    let library = compile_library(sandbox, include_str!("support/c/log_syncs.c"), &[&log]);
    sandbox.write("log-syncs.so", library);
    sandbox.write("synced", "");
    sandbox.set("LD_PRELOAD", "{root}/other-machine.so {root}/log-syncs.so");
}

/// Fills each file that was not synced with zeros, as XFS can, and starts another boot.
fn cut_the_power(sandbox: &Sandbox) {
    let log = sandbox.read("synced");
    let synced: HashSet<u64> = log.lines().map(|inode| inode.parse().unwrap()).collect();
    for folder in ["env", "root"].map(|name| sandbox.path(name)) {
        for path in tree(&folder).keys().map(|relative| folder.join(relative)) {
            let file = fs::symlink_metadata(&path).unwrap();
            if file.is_file() && !synced.contains(&file.ino()) {
                let mut permissions = file.permissions();
                #[allow(
                    clippy::permissions_set_readonly_false,
                    reason = "it is put back below"
                )]
                permissions.set_readonly(false);
                fs::set_permissions(&path, permissions).unwrap();
                fs::write(&path, vec![0; file.len() as usize]).unwrap();
                let zeroed = fs::File::open(&path).unwrap();
                zeroed.set_modified(file.modified().unwrap()).unwrap();
                zeroed.set_permissions(file.permissions()).unwrap();
            }
        }
    }
    sandbox.write(BOOT_ID, "second-boot\n");
}

fn sandbox_with_environment() -> Sandbox {
    let tool = package("tool-1-0")
        .file("share/tool/data.bin", "data")
        .file("share/tool/main.py", "code");
    let mut sandbox = Sandbox::with(&[tool, package("other-1-0")]);
    watch_syncs(&mut sandbox);
    sandbox.ok("create -y -p env tool");
    sandbox
}

#[test]
fn the_next_command_heals_the_environment() {
    for line in [
        "run -p env true",
        "install -y -p env other",
        "list -p env",
        "doctor -p env",
    ] {
        let sandbox = sandbox_with_environment();
        let whole = tree(&sandbox.path("env/share/tool"));
        cut_the_power(&sandbox);
        assert_ne!(tree(&sandbox.path("env/share/tool")), whole);

        sandbox.ok(line).mentions("the system stopped");
        assert_eq!(tree(&sandbox.path("env/share/tool")), whole, "{line}");
        assert!(sandbox.ok("doctor --json -p env").findings().is_empty());
    }
}

#[test]
fn a_new_environment_gets_no_damaged_file_from_the_cache() {
    let sandbox = sandbox_with_environment();
    let whole = tree(&sandbox.path("env/share/tool"));
    cut_the_power(&sandbox);
    sandbox.ok("create -y -p second tool");
    assert_eq!(tree(&sandbox.path("second/share/tool")), whole);
}

#[test]
fn an_orderly_restart_keeps_edits() {
    let sandbox = sandbox_with_environment();
    sandbox.write("env/share/tool/main.py", "my own code");
    sandbox.write(BOOT_ID, "second-boot\n");
    assert_eq!(sandbox.ok("run -p env true").text().trim(), "");
    assert_eq!(sandbox.read("env/share/tool/main.py"), "my own code");
}

#[test]
fn wheels_are_healed_too() {
    let mut sandbox = PythonSandbox::new();
    sandbox.publish_wheels(&[wheel("notes", "1.0")]);
    for program in ["as", "ld", "cc"] {
        sandbox.add_to_path(program);
    }
    watch_syncs(&mut sandbox);
    sandbox.create("none", &["notes"]);
    cut_the_power(&sandbox);
    assert_eq!(sandbox.imported_version("notes"), "1.0");
    assert_eq!(sandbox.wheels(), ["notes-1.0"]);
}
