//! A variable that holds a secret reaches the program, and no file that others read.

use std::{fs, os::unix::fs::MetadataExt};

use crate::support::{files::tree, package::package, sandbox::Sandbox};

const TOKEN: &str = "hf_0123456789abcdefghijklmn";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with(&[package("tool-1-0").file("bin/python", "")]);
    let variables = format!("{{HF_TOKEN: {TOKEN}, DATA: $CONDA_PREFIX/data, ODD: '$(touch ran)'}}");
    sandbox.write(
        "environment.yml",
        format!("dependencies: [tool]\nvariables: {variables}"),
    );
    sandbox.ok("create -y -p env -f environment.yml");
    sandbox
}

fn value_in(sandbox: &Sandbox, prefix: &str, name: &str) -> String {
    sandbox
        .ok(&format!("run -p {prefix} printenv {name}"))
        .stdout
        .trim()
        .to_owned()
}

#[test]
fn only_the_owner_can_read_a_secret() {
    let sandbox = sandbox();
    assert_eq!(value_in(&sandbox, "env", "HF_TOKEN"), TOKEN);
    let mut holders = tree(&sandbox.path("env"));
    holders.retain(|_, content| content.contains(TOKEN));
    assert!(!holders.is_empty());
    for path in holders.keys() {
        let mode = fs::metadata(sandbox.path("env").join(path)).unwrap().mode();
        assert_eq!(mode & 0o077, 0, "{path}");
    }
}

#[test]
fn exports_and_locks_refer_to_the_callers_variable() {
    let mut sandbox = sandbox();
    sandbox.write("export.yml", sandbox.ok("env export -p env").stdout);
    sandbox.ok("lock --gpu none");
    for file in ["export.yml", "gpuenv.lock"] {
        assert!(!sandbox.read(file).contains(TOKEN));
        let create = format!("create -y --json -p other -f {file}");
        sandbox
            .unset("HF_TOKEN")
            .ok(&create)
            .warns_of("unset-variable");
        sandbox.set("HF_TOKEN", "another").ok(&create);
        assert_eq!(
            value_in(sandbox.unset("HF_TOKEN"), "other", "HF_TOKEN"),
            "another"
        );
    }
}

#[test]
fn values_are_expanded_and_never_run() {
    let sandbox = sandbox();
    assert_eq!(
        value_in(&sandbox, "env", "DATA"),
        sandbox.expand("{root}/env/data")
    );
    assert_eq!(value_in(&sandbox, "env", "ODD"), "$(touch ran)");
    assert!(!sandbox.exists("ran"));
}

#[test]
fn the_users_site_folder_is_off_unless_they_say_otherwise() {
    let mut sandbox = sandbox();
    assert_eq!(value_in(&sandbox, "env", "PYTHONNOUSERSITE"), "1");
    sandbox.set("PYTHONNOUSERSITE", "");
    assert_eq!(value_in(&sandbox, "env", "PYTHONNOUSERSITE"), "");
}
