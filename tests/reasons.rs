//! Reasons, errors and hints name the real cause, and all of it.

use crate::support::{
    outcome::Outcome,
    package::{Package, package},
    sandbox::Sandbox,
    scenario::ranking_sandbox,
};

#[track_caller]
fn assert_lacks(outcome: &Outcome, words: &str) {
    assert!(!outcome.text().contains(words), "{}", outcome.text());
}

fn cuda_build(dist: &str, needs: &[&str]) -> Package {
    package(dist).needs(&[&["__cuda"], needs].concat())
}

/// `model` holds `net` back through `glue`, though it does not depend on `net`.
fn sandbox_with_indirect_holder() -> Sandbox {
    Sandbox::with(&[
        package("glue-1-0"),
        package("glue-2-0"),
        package("model-1-0").needs(&["glue 1.*"]),
        package("tool-1-0"),
        cuda_build("net-1-cuda120_0", &["glue 1.*"]),
        cuda_build("net-2-cuda120_0", &["glue 2.*"]),
    ])
}

#[test]
fn a_plan_names_what_holds_a_build_back() {
    sandbox_with_indirect_holder()
        .ok("create -d --gpu 12.4 model net tool")
        .mentions("`model` holds back net 2");
}

#[test]
fn why_names_what_holds_a_build_back() {
    sandbox_with_indirect_holder()
        .ok("why net net model tool --gpu 12.4")
        .mentions("`model` holds back net 2");
}

#[test]
fn why_adds_its_package_to_a_request_that_lacks_it() {
    sandbox_with_indirect_holder()
        .ok("why net model --gpu 12.4")
        .mentions("net 1 cuda120_0");
}

#[test]
fn a_large_plan_claims_nothing_that_it_has_not_tested() {
    let fillers: Vec<_> = (0..20).map(|number| format!("filler{number}")).collect();
    let mut packages = vec![
        package("model-1-0").needs(&["net 1.*"]),
        cuda_build("net-1-cuda120_0", &[]),
        cuda_build("net-2-cuda120_0", &[]),
    ];
    packages.extend(fillers.iter().map(|name| package(&format!("{name}-1-0"))));
    let line = format!("create -d --gpu 12.4 model net {}", fillers.join(" "));
    Sandbox::with(&packages)
        .ok(&line)
        .mentions("the version that model 1 needs");
}

#[test]
fn a_conflict_of_three_is_found_among_many_specs() {
    // Any two of `a`, `b` and `c` agree on a version of `slot`, but not all three.
    let mut packages = vec![
        package("slot-1-0"),
        package("slot-2-0"),
        package("slot-3-0"),
    ];
    for (name, versions) in [("a", "1|2"), ("b", "2|3"), ("c", "1|3")] {
        packages.push(package(&format!("{name}-1-0")).needs(&[&format!("slot {versions}")]));
    }
    let fillers: Vec<_> = (0..60).map(|number| format!("b{number}")).collect();
    packages.extend(fillers.iter().map(|name| package(&format!("{name}-1-0"))));
    Sandbox::with(&packages)
        .fails(&format!("create -d a b c {}", fillers.join(" ")))
        .mentions("error: `a`, `b` and `c` cannot be installed together\n");
}

#[test]
fn a_driver_that_would_not_help_is_not_advised() {
    let outcome = ranking_sandbox().ok("create -d --gpu 10.2 net python=3.14");
    outcome.mentions("net gets its CPU build");
    assert_lacks(&outcome, "update the driver");
}

#[test]
fn the_command_in_a_fallback_works_after_the_fallback() {
    let sandbox = ranking_sandbox();
    sandbox.ok("create -y -p 'my env' --gpu 12.9 python");
    let report = sandbox.ok("install -y --json -p 'my env' eyes").json();
    let mut warnings = report["warnings"].as_array().unwrap().iter();
    let command = warnings
        .find_map(|warning| warning["command"].as_str())
        .unwrap();
    sandbox.ok(&format!("{} -y", command.strip_prefix("gpuenv ").unwrap()));
    let installed = sandbox.installed("my env");
    assert!(
        installed.contains(&"eyes-1.0-cuda129_0".to_owned()),
        "{installed:?}"
    );
}

#[test]
fn a_hinted_command_reads_the_same_file() {
    let sandbox = ranking_sandbox();
    sandbox.write("specs.txt", "stale\n");
    sandbox
        .ok("create -d -n work --gpu 12.4 -f specs.txt")
        .mentions("`gpuenv create -n work -f specs.txt --gpu 12.4 --dry-run --require-gpu`");
}

#[test]
fn a_processor_is_named() {
    let mut sandbox = Sandbox::with(&[package("kiln-1-0").needs(&["__archspec 1.* icelake"])]);
    sandbox.set("CONDA_OVERRIDE_ARCHSPEC", "zen3");
    sandbox
        .fails("create -d kiln")
        .mentions("this machine has zen3");
}

#[test]
fn missing_packages_and_stale_pins_are_named_at_once() {
    Sandbox::with(&[package("a-1-new_1"), package("b-1-new_1")])
        .fails("create -d a=1=old_0 b=7 absent gone")
        .mentions("`absent` or `gone`")
        .mentions("`a=1=old_0`: of a 1, the channels have the build new_1")
        .mentions("`b=7`: of b, the channels have 1");
}

#[test]
fn a_name_from_another_channel_gets_no_wild_guess() {
    let sandbox = Sandbox::with(&["fmpy-base-1-0", "libfoo6-1-0", "blis-1-0"].map(package));
    sandbox.write("specs.txt", "numpy-base\nlibfoo5\nblas\n");
    let outcome = sandbox.fails("create -d -f specs.txt");
    outcome.mentions("another channel");
    assert_lacks(&outcome, "did you mean");
}

#[test]
fn a_modules_name_leads_to_its_package() {
    Sandbox::with(&[package("scikit-learn-1-0")])
        .fails("create -d sklearn")
        .mentions("did you mean `scikit-learn`");
}

#[test]
fn a_failed_create_claims_no_earlier_packages() {
    let failing = package("a-1-0").file("bin/.a-post-link.sh", "exit 1\n");
    let outcome = Sandbox::with(&[failing]).fails("create -y -p env a");
    outcome.mentions("the change was undone");
    assert_lacks(&outcome, "earlier packages");
}

#[test]
fn a_driver_that_would_cost_a_cuda_build_is_not_advised() {
    let mut sandbox = Sandbox::with(&[
        package("base-1-0"),
        package("base-2-0"),
        cuda_build("kiln-1-cuda124_0", &["base 1.*"]),
        package("kiln-1-cpu_0"),
        package("tool-1-cuda130_0").needs(&["__cuda >=13", "base 2.*"]),
    ]);
    sandbox.set("CONDA_OVERRIDE_CUDA", "12.4");
    sandbox
        .fails("create -d tool")
        .mentions("update the driver");
    sandbox.ok("create -y -p env kiln");
    assert_lacks(
        &sandbox.fails("install -y -p env tool"),
        "update the driver",
    );
}

#[test]
fn a_reason_that_is_too_long_for_a_warning_is_left_to_the_plan() {
    let holder = "holder".repeat(13);
    let sandbox = Sandbox::with(&[
        package("base-1-0"),
        package("base-2-0"),
        package(&format!("{holder}-1-0")).needs(&["base 2.*"]),
        cuda_build("kiln-1-cuda124_0", &["base 1.*"]),
        package("kiln-1-cpu_0"),
    ]);
    sandbox
        .ok(&format!("create -d --gpu 12.4 kiln {holder}"))
        .mentions(&format!("`{holder}` rules out"))
        .mentions("kiln gets its CPU build; ask the command `why` about kiln");
}
