//! Locks of wheels, made from a file or from an environment as it is.

use std::fs;

use crate::support::{
    archive::sha256,
    python_sandbox::{PythonSandbox, wheel_scenarios},
    wheel::wheel,
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        a_lock_has_each_wheels_address_and_hash,
        locking_again_keeps_the_versions,
        an_environment_is_locked_as_it_is,
        a_requirements_file_is_locked,
        a_lock_is_installed_with_no_resolver_and_no_index_page,
        a_lock_that_is_installed_has_nothing_more_to_do,
        a_wheel_that_changed_since_the_lock_is_refused,
        a_new_lock_spares_a_wheel_installed_by_hand,
        an_environment_is_locked_by_its_name,
        a_missing_environment_is_not_locked,
        a_wheel_is_updated_under_any_spelling_of_its_name,
        the_check_notices_a_changed_requirements_file,
    ],
}

const PUBLISHED: &str = "index/notes/notes-1.0-py3-none-any.whl";

fn publish_packages(sandbox: &PythonSandbox) {
    sandbox.publish_wheels(&[
        wheel("plots", "1.0").requires("colours"),
        wheel("colours", "1.0"),
        wheel("notes", "1.0"),
    ]);
}

fn publish_newer_wheels(sandbox: &PythonSandbox) {
    sandbox.publish_wheels(&["plots", "colours", "notes"].map(|name| wheel(name, "2.0")));
}

fn lock(sandbox: &PythonSandbox, lines: &[&str]) {
    sandbox.write_environment(&[], lines);
    sandbox.ok("lock --gpu none");
}

fn a_lock_has_each_wheels_address_and_hash(sandbox: PythonSandbox) {
    lock(&sandbox, &["notes"]);
    let text = sandbox.read("gpuenv.lock");
    assert!(text.contains(&sandbox.url(PUBLISHED)), "{text}");
    assert!(
        text.contains(&sha256(&sandbox.read_bytes(PUBLISHED))),
        "{text}"
    );
}

fn a_lock_is_installed_with_no_resolver_and_no_index_page(sandbox: PythonSandbox) {
    lock(&sandbox, &["plots"]);
    publish_newer_wheels(&sandbox);
    fs::remove_file(sandbox.path("bin/uv")).unwrap();
    let pages = sandbox.server.requests("/").len();
    sandbox.ok("create -y -p env -f gpuenv.lock");
    assert_eq!(sandbox.wheels(), ["colours-1.0", "plots-1.0"]);
    assert_eq!(sandbox.server.requests("/").len(), pages);
}

fn a_lock_that_is_installed_has_nothing_more_to_do(sandbox: PythonSandbox) {
    lock(&sandbox, &["plots"]);
    sandbox.ok("create -y -p env -f gpuenv.lock");
    let again = sandbox.ok("install -y --json -p env -f gpuenv.lock");
    assert!(again.wheels_under("wheels").is_empty());
    assert!(again.wheels_under("removed_wheels").is_empty());
}

fn locking_again_keeps_the_versions(sandbox: PythonSandbox) {
    lock(&sandbox, &["plots"]);
    publish_newer_wheels(&sandbox);
    lock(&sandbox, &["plots", "notes"]);
    sandbox.ok("create -y -p env -f gpuenv.lock");
    assert_eq!(sandbox.wheels(), ["colours-1.0", "notes-2.0", "plots-1.0"]);
}

fn a_wheel_that_changed_since_the_lock_is_refused(sandbox: PythonSandbox) {
    lock(&sandbox, &["notes"]);
    sandbox.write(PUBLISHED, wheel("notes", "1.0").file("more", "").build());
    sandbox
        .fails("create -y --json -p env -f gpuenv.lock")
        .has_error("wrong-hash");
    assert!(!sandbox.exists("env"));
}

fn a_new_lock_spares_a_wheel_installed_by_hand(sandbox: PythonSandbox) {
    lock(&sandbox, &["plots"]);
    sandbox.ok("create -y -p env -f gpuenv.lock");
    sandbox.run_pip("install notes");
    lock(&sandbox, &["colours"]);
    sandbox.ok("install -y -p env -f gpuenv.lock");
    assert_eq!(sandbox.wheels(), ["colours-1.0", "notes-1.0"]);
}

fn an_environment_is_locked_as_it_is(sandbox: PythonSandbox) {
    sandbox.create("none", &["plots"]);
    sandbox.run_pip("install notes");
    fs::remove_file(sandbox.path("environment.yml")).unwrap();
    publish_newer_wheels(&sandbox);
    sandbox.ok("lock -p env");
    sandbox.ok("create -y -p copy -f gpuenv.lock");
    assert_eq!(
        sandbox.wheels_in("copy"),
        ["colours-1.0", "notes-1.0", "plots-1.0"]
    );
    assert_eq!(sandbox.installed("copy"), sandbox.installed("env"));
}

fn an_environment_is_locked_by_its_name(sandbox: PythonSandbox) {
    sandbox.ok("create -y -n work python");
    sandbox.ok("pip install -n work notes");
    sandbox.ok("lock -n work");
    assert!(sandbox.read("gpuenv.lock").contains(PUBLISHED));
}

fn a_missing_environment_is_not_locked(sandbox: PythonSandbox) {
    sandbox
        .fails("lock --json -n absent")
        .has_error("no-environment");
    assert!(!sandbox.exists("gpuenv.lock"));
}

fn a_requirements_file_is_locked(sandbox: PythonSandbox) {
    sandbox.write("requirements.txt", "plots\n");
    sandbox.ok("lock --gpu none --requirements requirements.txt");
    sandbox.ok("create -y -p env -f gpuenv.lock");
    assert_eq!(sandbox.wheels(), ["colours-1.0", "plots-1.0"]);
}

fn the_check_notices_a_changed_requirements_file(sandbox: PythonSandbox) {
    sandbox.write("requirements.txt", "plots\n");
    lock(&sandbox, &["-r requirements.txt"]);
    sandbox.ok("lock --check");
    sandbox.write("requirements.txt", "plots\nnotes\n");
    sandbox.fails("lock --check --json").has_error("stale-lock");
}

fn a_wheel_is_updated_under_any_spelling_of_its_name(sandbox: PythonSandbox) {
    sandbox.publish_wheels(&[wheel("my-tool", "1.0")]);
    sandbox.write_environment(&[], &["my-tool"]);
    sandbox.ok("lock --gpu none");
    sandbox.publish_wheels(&[wheel("my-tool", "2.0")]);
    sandbox.ok("lock --update My_Tool");
    assert!(sandbox.read("gpuenv.lock").contains("my_tool-2.0"));
}
