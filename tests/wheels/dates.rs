//! `--exclude-newer` holds for wheels, whether or not their index gives dates.

use crate::support::{
    python_sandbox::{CREATE, PythonSandbox, wheel_scenarios},
    wheel::wheel,
    wheel_index::add_to_index,
};

const CUTOFF: &str = "--exclude-newer 2024-06-30";

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        a_later_release_is_left_out,
        an_undated_index_goes_by_the_default_one,
        pytorchs_indexes_go_by_the_default_one,
        a_wheel_without_any_date_is_kept_with_a_warning,
    ],
}

/// The default index has release 1.0 of each project from 2023, and the later ones from 2025.
fn publish_packages(sandbox: &PythonSandbox) {
    for project in ["lib", "torch"] {
        for (version, year) in [("1.0", 2023), ("2.0", 2025), ("3.0", 2025)] {
            sandbox.publish_wheels(&[wheel(project, version)]);
            let page = format!("index/{project}/index.html");
            let link = format!("href=\"{project}-{version}-");
            let dated = format!("data-upload-time=\"{year}-01-01T00:00:00Z\" {link}");
            sandbox.write(&page, sandbox.read(&page).replace(&link, &dated));
        }
    }
}

fn a_later_release_is_left_out(sandbox: PythonSandbox) {
    sandbox.write_environment(&[], &["lib"]);
    sandbox.ok(&format!("{CREATE} {CUTOFF}"));
    assert_eq!(sandbox.wheels(), ["lib-1.0"]);
}

fn an_undated_index_goes_by_the_default_one(sandbox: PythonSandbox) {
    let own = ["1.0+own", "2.0+own", "3.0+own"].map(|version| wheel("lib", version));
    add_to_index(&sandbox, "own", &own);
    let index = format!("--index-url {}", sandbox.url("own"));
    sandbox.write_environment(&[], &[&index, "lib"]);
    sandbox.ok(&format!("{CREATE} {CUTOFF}"));
    assert_eq!(sandbox.wheels(), ["lib-1.0+own"]);
}

fn pytorchs_indexes_go_by_the_default_one(sandbox: PythonSandbox) {
    let cpu = ["1.0+cpu", "3.0+cpu"].map(|version| wheel("torch", version));
    sandbox.publish_for_pytorch("cpu", &cpu);
    sandbox.write_environment(&[], &["torch"]);
    sandbox.ok(&format!("{CREATE} {CUTOFF} --gpu none"));
    let wheels = sandbox.wheels();
    assert!(wheels[0].starts_with("torch-1.0"), "{wheels:?}");
}

fn a_wheel_without_any_date_is_kept_with_a_warning(sandbox: PythonSandbox) {
    sandbox.publish_wheels(&[wheel("private", "1.0").requires("lib")]);
    sandbox.write_environment(&[], &["private"]);
    sandbox
        .ok(&format!("{CREATE} {CUTOFF}"))
        .mentions("no index gives a date: private 1.0");
    assert_eq!(sandbox.wheels(), ["lib-1.0", "private-1.0"]);
}
