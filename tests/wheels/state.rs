//! The wheels that were asked for are part of an environment's state, and of each revision.

use serde_json::Value;

use crate::support::{
    python_sandbox::{PythonSandbox, wheel_scenarios},
    wheel::wheel,
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        a_revision_brings_back_its_wheels_and_requests,
        the_state_is_of_version_3,
        a_state_of_version_1_opens,
        a_lock_takes_out_the_wheels_that_version_1_lists_as_locked,
        revisions_list_wheels,
        a_request_that_changes_nothing_makes_no_revision,
        a_revision_brings_back_a_version_that_is_no_longer_the_newest,
        a_clone_knows_which_wheels_were_asked_for,
    ],
}

const STATE_FILE: &str = "env/conda-meta/gpuenv/state.json";

/// As the first release wrote it, after a lock had brought `notes`.
const VERSION_1: &str = r#"{
  "version": 1,
  "targets": {
    "0": {
      "stated": "12.4,sm_80",
      "solved_for": "12.4,sm_80",
      "unsolved": false,
      "locked_wheels": ["notes"]
    }
  }
}"#;

fn publish_packages(sandbox: &PythonSandbox) {
    sandbox.publish_wheels(&[
        wheel("plots", "1.0").requires("colours"),
        wheel("plots", "2.0"),
        wheel("colours", "1.0"),
        wheel("notes", "1.0"),
    ]);
}

fn state_version(sandbox: &PythonSandbox) -> Value {
    let state: Value = serde_json::from_str(&sandbox.read(STATE_FILE)).unwrap();
    state["version"].clone()
}

fn create_as_the_first_release_did(sandbox: &PythonSandbox) {
    sandbox.ok("create -y -p env python");
    sandbox.run_pip("install notes");
    sandbox.write(STATE_FILE, VERSION_1);
}

fn the_state_is_of_version_3(sandbox: PythonSandbox) {
    sandbox.create("none", &["notes"]);
    assert_eq!(state_version(&sandbox), 3);
}

fn a_state_of_version_1_opens(sandbox: PythonSandbox) {
    create_as_the_first_release_did(&sandbox);
    let change = sandbox.ok("pip install --json -p env plots").json();
    assert_eq!(change["gpu"]["target"], "12.4,sm_80");
    assert_eq!(sandbox.wheels(), ["notes-1.0", "plots-2.0"]);
    assert_eq!(state_version(&sandbox), 3);
}

fn a_lock_takes_out_the_wheels_that_version_1_lists_as_locked(sandbox: PythonSandbox) {
    create_as_the_first_release_did(&sandbox);
    sandbox.write_environment(&[], &["plots"]);
    sandbox.ok("lock --gpu 12.4,a100");
    sandbox.ok("install -y -p env -f gpuenv.lock");
    assert_eq!(sandbox.wheels(), ["plots-2.0"]);
}

fn revisions_list_wheels(sandbox: PythonSandbox) {
    sandbox.create("none", &["plots==1.0"]);
    sandbox.ok("pip install -p env plots==2.0");
    sandbox
        .ok("list -p env --revisions")
        .mentions("(rev 1)")
        .mentions("-plots-1.0-pypi_0")
        .mentions("+plots-2.0-pypi_0");
}

fn a_request_that_changes_nothing_makes_no_revision(sandbox: PythonSandbox) {
    sandbox.create("none", &["notes"]);
    sandbox.ok("pip install -p env notes");
    let revisions = sandbox.ok("list -p env --revisions --json").json();
    assert_eq!(revisions.as_array().unwrap().len(), 1);
}

fn a_revision_brings_back_its_wheels_and_requests(sandbox: PythonSandbox) {
    sandbox.create("none", &["plots==1.0"]);
    sandbox.ok("pip install -p env plots==2.0 notes");
    sandbox.ok("install -y -p env --revision 0");
    assert_eq!(sandbox.wheels(), ["colours-1.0", "plots-1.0"]);
    let exported = sandbox.ok("env export -p env --from-history");
    exported.mentions("plots==1.0");
    assert!(!exported.stdout.contains("notes"), "{}", exported.stdout);
}

fn a_revision_brings_back_a_version_that_is_no_longer_the_newest(sandbox: PythonSandbox) {
    sandbox.create("none", &["notes"]);
    sandbox.ok("remove -y -p env notes");
    sandbox.publish_wheels(&[wheel("notes", "2.0")]);
    sandbox.ok("install -y -p env --revision 0");
    assert_eq!(sandbox.wheels(), ["notes-1.0"]);
}

fn a_clone_knows_which_wheels_were_asked_for(sandbox: PythonSandbox) {
    sandbox.create("none", &["plots==1.0"]);
    sandbox.ok("create -y -p copy --clone env");
    sandbox.ok("remove -y -p copy plots");
    assert!(sandbox.wheels_in("copy").is_empty());
    assert_eq!(sandbox.wheels(), ["colours-1.0", "plots-1.0"]);
}
