//! Plays the files in `scenarios/`, with a test for each case, on both back ends of the solver.

use rattler_conda_types::StringMatcher;

use crate::support::{
    sandbox::Sandbox,
    scenario::{ScenarioFile, Step},
};

/// Makes a module for `scenarios/FILE.toml`, with a test for each case that is listed.
///
/// A case is listed with underscores for its hyphens. One more test compares the list with the
/// file, so that no case is left out.
macro_rules! scenario_tests {
    ($file:ident: $($case:ident,)+) => {
        mod $file {
            const TEXT: &str = include_str!(concat!("scenarios/", stringify!($file), ".toml"));

            #[test]
            fn every_case_has_a_test() {
                super::assert_same_cases(TEXT, &[$(stringify!($case)),+]);
            }

            $(
                #[test]
                fn $case() {
                    super::play_case(TEXT, stringify!($case));
                }
            )+
        }
    };
}

fn case_name(test: &str) -> String {
    test.replace('_', "-")
}

fn assert_same_cases(text: &str, tests: &[&str]) {
    let cases = ScenarioFile::parse(text).cases;
    let listed: Vec<String> = tests.iter().copied().map(case_name).collect();
    let unlisted: Vec<&String> = cases.keys().filter(|case| !listed.contains(case)).collect();
    assert!(
        unlisted.is_empty(),
        "these cases have no test; list them in tests/scenarios.rs: {unlisted:?}"
    );
    for case in &listed {
        assert!(cases.contains_key(case), "the file has no case `{case}`");
    }
}

fn play_case(text: &str, test: &str) {
    let file = ScenarioFile::parse(text);
    let case = case_name(test);
    let Some(steps) = file.cases.get(&case) else {
        panic!("the file has no case `{case}`");
    };
    for solver in ["gpuenv", "rattler"] {
        let mut sandbox = file.sandbox();
        sandbox.set("GPUENV_SOLVER", solver);
        for step in steps {
            // The harness shows this if the step fails.
            println!("step, with the solver {solver}: {}", step.run);
            play_step(&mut sandbox, step);
        }
    }
}

fn play_step(sandbox: &mut Sandbox, step: &Step) {
    let machine = step.on.as_str();
    let (driver, device) = machine.split_once(' ').unwrap_or((machine, ""));
    sandbox
        .set("CONDA_OVERRIDE_CUDA", driver)
        .set("CONDA_OVERRIDE_CUDA_ARCH", device);

    let status = if step.fails.is_empty() { 0 } else { 1 };
    let outcome = sandbox.exits(status, &format!("{} -y --json -p env", step.run));
    for words in step.fails.iter().chain(&step.says) {
        outcome.mentions(words);
    }

    let installed = sandbox.installed("env");
    for glob in &step.has {
        assert!(any_matches(glob, &installed), "no {glob} in {installed:?}");
    }
    for glob in &step.lacks {
        assert!(!any_matches(glob, &installed), "{glob} in {installed:?}");
    }
    if let Some(codes) = &step.warns {
        assert_eq!(&outcome.warnings(), codes, "{}", outcome.json()["warnings"]);
    }
}

fn any_matches(glob: &str, dists: &[String]) -> bool {
    let matcher: StringMatcher = glob.parse().unwrap();
    dists.iter().any(|dist| matcher.matches(dist))
}

scenario_tests! {
    classification:
    behind_exact_pins,
    behind_pins_without_gpu,
    backend,
    backend_is_not_shed,
    older_backend,
    judged_by_its_backend,
    incidental,
    extra_with_a_build_glob,
    ranked_first,
    ranked_first_without_gpu,
    framework_and_follower,
    other_accelerator,
    other_accelerator_named,
    leaky_cpu_build,
    variant_by_name,
    cuda_variant_without_gpu,
    built_in_cuda_support,
    cuda_only_stays_newest,
    fallback_is_not_another_accelerator,
    only_another_accelerator_runs,
    in_step_with_a_framework,
    leak_without_cuda_builds,
    narrow_wrapper,
}

scenario_tests! {
    keeping:
    an_install_keeps_the_gpu,
    fallback_is_allowed,
    a_stated_target_allows_it,
    a_named_variant_allows_it,
    another_build_string_does_not,
    an_older_driver_does_not,
    dependents_of_a_framework_go_first,
    a_card_alone,
    a_card_as_nvidia_smi_spells_it,
    no_deps_suits_python,
    no_deps_refuses_another_python,
    update_passes_a_build_number,
    known_break,
    known_break_of_one_channel,
    a_spec_lifts_a_known_break,
    parts_follow_the_toolkit,
    nvcc_follows_a_build,
    a_spec_frees_a_part,
    a_part_within_the_driver,
    a_part_is_no_cpu_build,
    a_hidden_part_is_not_demanded,
    jetson,
    arm_server,
}

scenario_tests! {
    ranking:
    no_gpu,
    cuda_over_version,
    newest_toolkit,
    toolkit_within_driver,
    lowest_toolkit_above,
    old_driver,
    too_old_driver,
    required,
    old_device,
    no_build_for_device,
    device_floor,
    new_device,
    jit_only,
    ptx_for_the_driver,
    companions_agree,
    like_the_default,
    track_features,
    frameworks_first,
    named_before_an_unnamed_framework,
    one_cuda_version,
    two_cuda_versions,
    abandoned_cuda,
    abandoned_but_required,
    abandoned_cpu,
    old_but_current_cpu,
    private_stays,
    private_crossed,
    never_under_strict,
    marker_is_the_obstacle,
    nearest_newer_build_gives_the_reason,
    marker_behind_an_old_build,
    generation_is_the_obstacle,
    driver_goes_back,
    python_is_kept,
}

scenario_tests! {
    solving:
    python_brings_pip,
    conflict,
    dependents_first,
    missing_dependency,
    no_such_version,
    system_too_old,
    misspelt,
    malformed,
    priority,
    flexible,
    strict,
    no_priority,
    installed_stays,
    frozen_first,
    earlier_request,
    removal,
    no_deps,
    unread_channel,
}

scenario_tests! {
    targets:
    cpuonly_without_a_package,
    marker_without_a_package,
    legacy_features,
    numbered_marker,
    opposite_statements,
    stated_is_remembered,
    login_node,
    variant_is_kept_until_named,
    contradiction,
    needs_the_driver,
    toolkit_above_the_driver,
    driver_number,
    required_without_gpu,
    named_variant_outlasts_updates,
}
