//! Changes as conda's callers ask for them, and the records that they read afterwards.

use std::path::Path;

use serde_json::{Value, json};

use super::{bash, sandbox, succeeds};
use crate::support::{outcome::column, package::package, sandbox::Sandbox};

#[test]
fn without_a_terminal_it_goes_ahead() {
    let sandbox = sandbox();
    succeeds(
        &sandbox,
        "conda create -p env lib; conda install -p env tool",
    );
    assert_eq!(sandbox.installed("env"), ["lib-2-0", "tool-1-0"]);
}

#[test]
fn without_yes_it_neither_replaces_nor_deletes() {
    let sandbox = sandbox();
    succeeds(&sandbox, "conda create -p env lib");
    for line in [
        "create -p env tool",
        "remove -p env --all",
        "env remove -p env",
    ] {
        bash(&sandbox, &format!("conda {line} --json")).has_error("needs-confirmation");
        assert_eq!(sandbox.installed("env"), ["lib-2-0"]);
    }
}

#[test]
fn create_leaves_the_callers_few_files() {
    let sandbox = sandbox();
    sandbox.write("env/log/0.log", "started");
    sandbox.write("env/bin/mine", "mine");
    succeeds(&sandbox, "conda create -y -p env tool; env/bin/tool");
    assert_eq!(sandbox.read("env/log/0.log"), "started");
    assert_eq!(sandbox.read("env/bin/mine"), "mine");
}

#[test]
fn create_does_not_overwrite_a_file_of_the_callers() {
    let sandbox = sandbox();
    sandbox.write("env/bin/tool", "mine");
    bash(&sandbox, "conda create -y -p env tool").mentions("in the way");
    assert_eq!(sandbox.read("env/bin/tool"), "mine");
    assert!(!sandbox.exists("env/conda-meta"));
}

#[test]
fn create_refuses_a_folder_with_many_files() {
    let sandbox = sandbox();
    for number in 0..20 {
        sandbox.write(&format!("project/src/{number}.py"), "");
    }
    bash(&sandbox, "conda create -y -p project lib --json").has_error("not-an-environment");
}

#[test]
fn condas_install_updates_an_installed_package() {
    let sandbox = sandbox();
    sandbox.publish("channel", &[package("lib-1-0")]);
    succeeds(&sandbox, "conda create -p env lib");
    sandbox.publish("channel", &[package("lib-1-0"), package("lib-2-0")]);
    succeeds(&sandbox, "conda install -p env --freeze-installed lib");
    assert_eq!(sandbox.installed("env"), ["lib-1-0"]);
    succeeds(&sandbox, "conda install -p env lib");
    assert_eq!(sandbox.installed("env"), ["lib-2-0"]);
}

#[test]
fn micromamba_follows_its_root_variable() {
    let sandbox = sandbox();
    succeeds(
        &sandbox,
        "MAMBA_ROOT_PREFIX=$PWD/other micromamba create -n work lib",
    );
    assert_eq!(sandbox.installed("other/envs/work"), ["lib-2-0"]);
}

#[test]
fn the_root_flag_works_before_and_after_the_command() {
    let sandbox = sandbox();
    sandbox.ok("create -y -r other -n work tool");
    sandbox
        .ok("-r other run -n work tool -r x")
        .mentions("tool ran");
    assert!(!sandbox.exists("root/envs/work"));
}

#[test]
fn update_conda_has_nothing_to_do_under_any_name() {
    let sandbox = Sandbox::new();
    sandbox
        .ok("update -n base -c defaults conda")
        .mentions("Nothing to do");
}

#[test]
fn install_with_update_all_does_both() {
    let sandbox = sandbox();
    sandbox.ok("create -y -p env lib=1");
    sandbox.ok("install -y -p env --update-all tool");
    assert_eq!(sandbox.installed("env"), ["lib-2-0", "tool-1-0"]);
}

#[test]
fn a_plans_records_hold_their_repodata() {
    let report = sandbox().ok("create --dry-run --json tool").json();
    for action in ["FETCH", "LINK"] {
        let mut records = report["actions"][action].as_array().unwrap().iter();
        let tool = records.find(|record| record["name"] == "tool").unwrap();
        assert_eq!(tool["depends"], json!(["lib"]));
    }
}

#[test]
fn a_caller_with_its_own_cache_is_told_to_fetch_everything() {
    let mut sandbox = sandbox();
    sandbox.ok("create -y -p env lib");
    sandbox.set("CONDA_PKGS_DIRS", "{root}/empty");
    let report = sandbox.ok("create --dry-run --json lib").json();
    assert_eq!(column(&report["actions"]["FETCH"], "name"), ["lib"]);
}

#[test]
fn a_record_leads_to_a_complete_package_or_to_none() {
    let sandbox = Sandbox::with(&[
        package("plain-1-0").file("plain", ""),
        package("linked-1-0")
            .file("target", "")
            .link("link", "target"),
    ]);
    sandbox.ok("create -y -p env plain linked");
    let source_of = |dist: &str| {
        let text = sandbox.read(&format!("env/conda-meta/{dist}.json"));
        let record: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(record["link"]["source"], record["extracted_package_dir"]);
        record["link"]["source"].as_str().unwrap().to_owned()
    };
    for file in ["plain", "info/paths.json"] {
        assert!(Path::new(&source_of("plain-1-0")).join(file).exists());
    }
    assert_eq!(source_of("linked-1-0"), "");
}
