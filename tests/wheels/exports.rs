//! Wheels in files that one environment exports for another.

use serde_json::json;

use crate::support::{
    python_sandbox::{CREATE, PythonSandbox, wheel_scenarios},
    wheel::wheel,
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        a_pypi_line_of_an_exported_list_is_a_wheel,
        another_systems_wheel_is_named_and_relaxed,a_portable_export_has_the_requested_wheels_at_their_releases
    ],
}

fn publish_packages(sandbox: &PythonSandbox) {
    sandbox.publish_wheels(&[
        wheel("app", "1.0+own").extra("more", "lib"),
        wheel("lib", "1.0"),
        wheel("lib", "2.0"),
    ]);
}

fn a_pypi_line_of_an_exported_list_is_a_wheel(sandbox: PythonSandbox) {
    sandbox.write("list.txt", "lib=1.0=pypi_0\npython\n");
    sandbox.ok("create -y -p env -f list.txt");
    assert_eq!(sandbox.wheels(), ["lib-1.0"]);
}

fn another_systems_wheel_is_named_and_relaxed(sandbox: PythonSandbox) {
    sandbox
        .fails_to_create("none", &["lib==1.0", "pywin32==305"])
        .mentions("Windows");
    sandbox.ok(&format!("{CREATE} --relax")).warns_of("relaxed");
    assert_eq!(sandbox.wheels(), ["lib-1.0"]);
}

fn a_portable_export_has_the_requested_wheels_at_their_releases(sandbox: PythonSandbox) {
    sandbox.create("none", &["app[more]>=0.5"]);
    let file = sandbox.ok("env export -p env --portable --json").json();
    assert_eq!(
        file["dependencies"].as_array().unwrap().last(),
        Some(&json!({"pip": ["app[more]==1.0"]}))
    );
}
