//! What an environment remembers of pip's commands adds up as it does with pip.

use crate::support::{
    python_sandbox::{PythonSandbox, wheel_scenarios},
    wheel::wheel,
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        naming_a_project_again_keeps_its_extras,
        another_accelerator_replaces_the_earlier_one,
        what_was_uninstalled_stays_away,
        an_outgrown_constraint_is_forgotten,
        a_damaged_wheel_is_found_and_repaired,
    ],
}

fn publish_packages(sandbox: &PythonSandbox) {
    sandbox.publish_wheels(&[
        wheel("flow", "1")
            .extra("cuda12", "flow-cuda12-plugin")
            .extra("cuda13", "flow-cuda13-plugin"),
        wheel("flow-cuda12-plugin", "1"),
        wheel("flow-cuda13-plugin", "1"),
        wheel("layers", "1").requires("flow"),
        wheel("images", "1").requires("headless"),
        wheel("video", "1").requires("headless"),
        wheel("headless", "1"),
        wheel("headless", "2").file("weights.bin", "weights"),
    ]);
}

fn naming_a_project_again_keeps_its_extras(sandbox: PythonSandbox) {
    sandbox.create("13.0,a100", &["flow[cuda12]"]);
    sandbox.ok("pip install -p env flow layers");
    sandbox.ok("update -y -p env --all");
    assert_eq!(
        sandbox.wheels(),
        ["flow-1", "flow-cuda12-plugin-1", "layers-1"]
    );
}

fn another_accelerator_replaces_the_earlier_one(sandbox: PythonSandbox) {
    sandbox.create("13.0,a100", &["flow[cuda12]"]);
    sandbox.ok("pip install -p env flow[cuda13]");
    assert_eq!(sandbox.wheels(), ["flow-1", "flow-cuda13-plugin-1"]);
}

fn what_was_uninstalled_stays_away(sandbox: PythonSandbox) {
    sandbox.create("none", &["images"]);
    sandbox.ok("pip uninstall -y -p env headless");
    sandbox.ok("pip install -p env flow");
    sandbox.ok("update -y -p env --all");
    assert_eq!(sandbox.wheels(), ["flow-1", "images-1"]);
    sandbox.ok("pip install -p env video");
    sandbox.has_wheel("headless-2");
}

fn an_outgrown_constraint_is_forgotten(sandbox: PythonSandbox) {
    sandbox.write("limits.txt", "headless<2");
    sandbox.create("none", &["images", "-c limits.txt"]);
    sandbox.ok("pip install -p env headless==2");
    sandbox.ok("update -y -p env --all");
    sandbox.has_wheel("headless-2");
}

fn a_damaged_wheel_is_found_and_repaired(sandbox: PythonSandbox) {
    sandbox.create("none", &["headless"]);
    let file = sandbox.in_site("weights.bin");
    sandbox.edit_keeping_time(&file, "\0\0\0\0\0\0\0");
    assert_eq!(
        sandbox.fails("doctor --json --verify -p env").findings(),
        ["modified-file"]
    );
    sandbox.ok("doctor --fix -p env");
    assert_eq!(sandbox.read(&file), "weights");
}
