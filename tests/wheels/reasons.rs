//! A wheel is not called the newest where another requirement holds it back.

use crate::support::{
    python_sandbox::{PythonSandbox, wheel_scenarios},
    wheel::wheel,
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        why_names_the_requirement_that_holds_a_wheel_back,
        a_plan_does_not_call_a_held_wheel_the_newest,
    ],
}

fn publish_packages(sandbox: &PythonSandbox) {
    sandbox.publish_wheels(&[
        wheel("cupy-cuda12x", "1.0"),
        wheel("cupy-cuda12x", "2.0"),
        wheel("model", "1.0").requires("cupy-cuda12x<2"),
        wheel("notes", "1.0"),
    ]);
}

fn why_names_the_requirement_that_holds_a_wheel_back(sandbox: PythonSandbox) {
    sandbox.create("12.4,a100", &["notes", "model"]);
    sandbox
        .ok("why -p env cupy-cuda12x")
        .mentions("`model` holds back cupy-cuda12x 2.0");
}

fn a_plan_does_not_call_a_held_wheel_the_newest(sandbox: PythonSandbox) {
    sandbox
        .create("12.4,a100", &["cupy-cuda12x", "model"])
        .mentions("chosen together with the other requirements");
}
