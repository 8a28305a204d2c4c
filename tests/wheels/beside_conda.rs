//! Wheels and conda packages of the same projects, in one environment.

use crate::support::{
    package::package,
    python_sandbox::{CREATE, PythonSandbox, wheel_scenarios},
    wheel::{Wheel, wheel},
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        what_conda_supplies_is_not_installed_again,
        an_extra_of_a_conda_package_brings_its_wheel,
        a_conda_package_that_nobody_pinned_moves_so_that_a_wheel_fits,
        a_pinned_conda_package_does_not_move,
        a_conda_package_takes_a_wheels_place,
        a_wheel_goes_back_to_fit_a_conda_package,
        a_wheel_goes_with_the_conda_package_that_it_needs,
        an_installed_conda_package_moves_too,
        a_wheel_does_not_go_back_for_a_package_that_can_move,
        an_update_does_not_move_a_conda_package_from_under_a_wheel,
        a_conda_package_takes_the_place_of_a_wheel_that_was_asked_for,
        a_named_wheel_replaces_a_conda_package_with_a_warning,
    ],
}

fn helper(version: &str) -> Wheel {
    wheel("helper", version).extra("fast", "booster")
}

fn publish_packages(sandbox: &PythonSandbox) {
    sandbox.publish_conda(vec![
        sandbox.conda_package("helper-1.0-0", &helper("1.0")),
        sandbox.conda_package("helper-2.0-0", &helper("2.0")),
        package("suite-1-0").needs(&["helper"]),
    ]);
    sandbox.publish_wheels(&["1.0", "2.0", "3.0"].map(helper));
    sandbox.publish_wheels(&[
        wheel("booster", "1.0"),
        wheel("easy", "1.0").requires("helper"),
        wheel("dated", "1.0").requires("helper<2"),
        wheel("eager", "1.0").requires("helper>=2"),
        wheel("eager", "2.0").requires("helper>=3"),
    ]);
}

#[track_caller]
fn assert_conda_has(sandbox: &PythonSandbox, dist: &str) {
    let installed = sandbox.installed("env");
    assert!(installed.contains(&dist.to_owned()), "{installed:?}");
}

fn what_conda_supplies_is_not_installed_again(sandbox: PythonSandbox) {
    sandbox.write_environment(&["helper"], &["easy", "helper"]);
    sandbox.ok(CREATE).does_not_warn_of("pip-overwrote");
    assert_eq!(sandbox.wheels(), ["easy-1.0"]);
    assert_eq!(sandbox.imported_version("helper"), "2.0");
}

fn an_extra_of_a_conda_package_brings_its_wheel(sandbox: PythonSandbox) {
    sandbox.write_environment(&["helper"], &["helper[fast]"]);
    sandbox.ok(CREATE);
    assert_eq!(sandbox.wheels(), ["booster-1.0"]);
    assert_eq!(sandbox.imported_version("helper"), "2.0");
}

fn a_wheel_goes_back_to_fit_a_conda_package(sandbox: PythonSandbox) {
    sandbox.write_environment(&["helper=2"], &["eager"]);
    sandbox
        .ok(CREATE)
        .warns_of("older-version")
        .mentions("2.0 needs another version of conda's helper");
    assert_eq!(sandbox.wheels(), ["eager-1.0"]);
}

fn a_conda_package_that_nobody_pinned_moves_so_that_a_wheel_fits(sandbox: PythonSandbox) {
    sandbox.write_environment(&["suite"], &["dated"]);
    sandbox.ok(CREATE);
    assert_conda_has(&sandbox, "helper-1.0-0");
    assert_eq!(sandbox.wheels(), ["dated-1.0"]);
}

fn an_installed_conda_package_moves_too(sandbox: PythonSandbox) {
    sandbox.ok("create -y -p env python suite");
    let change = sandbox.ok("pip install -y --json -p env dated");
    assert_eq!(change.linked(), ["helper-1.0-0"]);
    assert_eq!(sandbox.wheels(), ["dated-1.0"]);
}

fn a_pinned_conda_package_does_not_move(sandbox: PythonSandbox) {
    sandbox.ok("create -y -p env python helper=2");
    sandbox
        .fails_cleanly("pip install -y --json -p env dated")
        .has_error("pip")
        .mentions("helper 2.0 is conda's `helper`");
}

fn an_update_does_not_move_a_conda_package_from_under_a_wheel(sandbox: PythonSandbox) {
    sandbox.write_environment(&["suite"], &["dated"]);
    sandbox.ok(CREATE);
    sandbox.ok("update -y -p env --all");
    assert_conda_has(&sandbox, "helper-1.0-0");
}

fn a_conda_package_takes_a_wheels_place(sandbox: PythonSandbox) {
    sandbox.create("none", &["easy"]);
    let change = sandbox.ok("install -y --json -p env helper");
    change.does_not_warn_of("clobber");
    assert_eq!(change.wheels_under("removed_wheels"), ["helper-3.0"]);
    assert_eq!(sandbox.wheels(), ["easy-1.0"]);
    assert_eq!(sandbox.imported_version("helper"), "2.0");
    assert!(!sandbox.exists(&sandbox.in_site("helper-3.0.dist-info")));
    sandbox.ok("doctor -p env --verify");
}

fn a_conda_package_takes_the_place_of_a_wheel_that_was_asked_for(sandbox: PythonSandbox) {
    sandbox.create("none", &["helper"]);
    sandbox.ok("install -y -p env helper");
    sandbox.ok("update -y -p env --all");
    assert!(sandbox.wheels().is_empty());
    assert_eq!(sandbox.imported_version("helper"), "2.0");
}

fn a_named_wheel_replaces_a_conda_package_with_a_warning(sandbox: PythonSandbox) {
    sandbox.ok("create -y -p env python helper");
    sandbox
        .ok("pip install -y --json -p env helper==3.0")
        .warns_of("pip-overwrote");
    assert_eq!(sandbox.imported_version("helper"), "3.0");

    // The cache's copy of the conda package is not written through.
    sandbox
        .ok("create -y --json -p env python helper")
        .does_not_warn_of("cache-damaged");
    assert_eq!(sandbox.imported_version("helper"), "2.0");
}

fn a_wheel_goes_with_the_conda_package_that_it_needs(sandbox: PythonSandbox) {
    sandbox.write_environment(&["helper"], &["easy", "booster"]);
    sandbox.ok(CREATE);
    sandbox.ok("remove -y -p env helper");
    assert_eq!(sandbox.wheels(), ["booster-1.0"]);
    sandbox
        .ok("remove -y --json -p env python")
        .does_not_warn_of("pip-left-out");
    assert!(!sandbox.exists(&sandbox.in_site("booster.py")));
}

fn a_wheel_does_not_go_back_for_a_package_that_can_move(sandbox: PythonSandbox) {
    sandbox.publish_wheels(&[
        wheel("server", "1.0"),
        wheel("server", "9.0").requires("helper<2"),
    ]);
    sandbox.write_environment(&["suite"], &["server"]);
    sandbox.ok(CREATE).does_not_warn_of("older-version");
    assert_conda_has(&sandbox, "helper-1.0-0");
    assert_eq!(sandbox.wheels(), ["server-9.0"]);
}
