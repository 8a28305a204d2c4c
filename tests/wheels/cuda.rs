//! Any wheel's CUDA is told from its version, name and dependencies, and must suit the target.

use crate::support::{
    package::package,
    python_sandbox::{CREATE, PythonSandbox, wheel_scenarios},
    wheel::{Wheel, wheel},
    wheel_index::add_to_index,
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        an_older_driver_gets_an_older_version,
        wheels_share_one_major,
        a_wheel_with_no_version_for_the_driver_is_refused,
        going_back_never_drops_an_extra,
        no_older_cuda_is_searched_once_one_serves,
        the_newest_version_is_taken_where_it_runs,
        a_card_that_cuda_13_dropped_gets_an_older_version,
        a_dependency_at_any_depth_counts,
        a_cuda_librarys_own_version_does_not_mislead,
        an_old_card_gets_the_last_cudnn_for_it,
        wheels_share_the_major_of_condas_packages,
        two_majors_are_taken_where_no_single_one_serves,
        two_majors_whose_files_collide_are_refused,
        a_name_tells_the_major,
        relaxing_gives_up_the_pin_of_a_wheel_that_cannot_run,
        a_pinned_wheel_is_refused_unless_allowed,
        cuda_wheels_without_a_gpu_are_warned_of,
        an_extra_that_suits_the_target_is_installed,
        a_bare_framework_follows_the_target,
        the_local_version_for_the_target_is_taken,
        wheels_follow_a_new_target,
        a_target_that_a_wheel_cannot_follow_changes_nothing,
        an_update_stays_within_the_target,
        a_revision_brings_back_its_wheels_with_its_target,
    ],
}

const CUDA_12: &str = "nvidia-cuda-runtime-cu12";
const CUDA_13: &str = "nvidia-cuda-runtime>=13";

/// Both majors' wheels put their library at the same path.
fn cudnn(name: &str, version: &str) -> Wheel {
    wheel(name, version).file("nvidia/cudnn/lib/libcudnn.so.9", version)
}

fn publish_packages(sandbox: &PythonSandbox) {
    sandbox.publish_wheels(&[
        wheel("nvidia-cuda-runtime-cu12", "12.4.1"),
        wheel("nvidia-cuda-runtime", "13.0.1"),
        cudnn("nvidia-cudnn-cu12", "9.10.0"),
        cudnn("nvidia-cudnn-cu12", "9.14.0"),
        cudnn("nvidia-cudnn-cu13", "9.14.0"),
        wheel("solver", "1.0").requires(CUDA_12),
        wheel("solver", "2.0").requires(CUDA_13),
        wheel("oldnet", "1.0").requires(CUDA_12),
        wheel("newnet", "1.0").requires(CUDA_13),
        wheel("jax", "0.6.0").extra("cuda12", CUDA_12),
        wheel("jax", "0.9.0")
            .extra("cuda12", CUDA_12)
            .extra("cuda13", CUDA_13),
    ]);
}

const SOLVER_FOR_12: [&str; 2] = ["nvidia-cuda-runtime-cu12-12.4.1", "solver-1.0"];
const SOLVER_FOR_13: [&str; 2] = ["nvidia-cuda-runtime-13.0.1", "solver-2.0"];

fn the_newest_version_is_taken_where_it_runs(sandbox: PythonSandbox) {
    sandbox
        .create("13.0,h100", &["solver"])
        .does_not_warn_of("older-version");
    assert_eq!(sandbox.wheels(), SOLVER_FOR_13);
}

fn an_older_driver_gets_an_older_version(sandbox: PythonSandbox) {
    sandbox
        .create("12.4,a100", &["solver"])
        .warns_of("older-version");
    assert_eq!(sandbox.wheels(), SOLVER_FOR_12);
}

fn a_card_that_cuda_13_dropped_gets_an_older_version(sandbox: PythonSandbox) {
    sandbox
        .create("13.0,v100", &["solver"])
        .warns_of("older-version");
    assert_eq!(sandbox.wheels(), SOLVER_FOR_12);
}

fn a_dependency_at_any_depth_counts(sandbox: PythonSandbox) {
    sandbox.publish_wheels(&[
        wheel("studio", "1.0").requires("oldnet"),
        wheel("studio", "2.0").requires("newnet"),
    ]);
    sandbox.create("12.4,a100", &["studio"]);
    sandbox.has_wheel("studio-1.0");
}

fn a_cuda_librarys_own_version_does_not_mislead(sandbox: PythonSandbox) {
    sandbox.publish_wheels(&[
        wheel("nvidia-cufft", "12.2.0").requires(CUDA_13),
        wheel("spectra", "1.0").requires("nvidia-cufft"),
    ]);
    sandbox
        .create("13.0,h100", &["spectra"])
        .does_not_warn_of("mixed-cuda");
    sandbox.has_wheel("nvidia-cufft-12.2.0");
}

fn an_old_card_gets_the_last_cudnn_for_it(sandbox: PythonSandbox) {
    sandbox.publish_wheels(&[wheel("filters", "1.0").requires("nvidia-cudnn-cu12")]);
    sandbox.create("12.4,v100", &["filters"]);
    sandbox.has_wheel("nvidia-cudnn-cu12-9.10.0");
}

fn wheels_share_one_major(sandbox: PythonSandbox) {
    sandbox
        .create("13.0,h100", &["solver", "oldnet"])
        .does_not_warn_of("mixed-cuda");
    assert_eq!(
        sandbox.wheels(),
        [
            "nvidia-cuda-runtime-cu12-12.4.1",
            "oldnet-1.0",
            "solver-1.0"
        ]
    );
}

fn wheels_share_the_major_of_condas_packages(sandbox: PythonSandbox) {
    let mesher = package("mesher-1-cuda124_0").needs(&["__cuda", "cuda-version >=12.4,<13"]);
    sandbox.publish_conda(vec![mesher, package("cuda-version-12.4-0")]);
    sandbox.write_environment(&["mesher"], &["solver"]);
    sandbox.ok(&format!("{CREATE} --gpu 13.0,h100"));
    assert_eq!(sandbox.wheels(), SOLVER_FOR_12);
}

fn two_majors_are_taken_where_no_single_one_serves(sandbox: PythonSandbox) {
    sandbox
        .create("13.0,h100", &["oldnet", "newnet"])
        .warns_of("mixed-cuda");
    sandbox.has_wheel("oldnet-1.0");
    sandbox.has_wheel("newnet-1.0");
}

fn two_majors_whose_files_collide_are_refused(sandbox: PythonSandbox) {
    sandbox.publish_wheels(&[
        wheel("filters", "1.0").requires("nvidia-cudnn-cu12"),
        wheel("pooling", "1.0").requires("nvidia-cudnn-cu13"),
    ]);
    sandbox
        .fails_to_create("13.0,h100", &["filters", "pooling"])
        .has_error("unsuitable")
        .mentions("filters")
        .mentions("pooling");
}

fn a_wheel_with_no_version_for_the_driver_is_refused(sandbox: PythonSandbox) {
    sandbox
        .fails_to_create("12.4,a100", &["newnet"])
        .has_error("unsuitable")
        .mentions("newnet");
}

fn relaxing_gives_up_the_pin_of_a_wheel_that_cannot_run(sandbox: PythonSandbox) {
    sandbox
        .fails_to_create("12.4,a100", &["solver==2.0"])
        .mentions("--relax");
    sandbox
        .create("12.4,a100 --relax", &["solver==2.0"])
        .warns_of("relaxed");
    sandbox.has_wheel("solver-1.0");
}

fn a_name_tells_the_major(sandbox: PythonSandbox) {
    sandbox.publish_wheels(&[wheel("arrays-cuda13x", "1.0")]);
    sandbox
        .fails_to_create("12.4,a100", &["arrays-cuda13x==1.0"])
        .has_error("unsuitable");
}

fn a_pinned_wheel_is_refused_unless_allowed(sandbox: PythonSandbox) {
    sandbox
        .fails_to_create("12.4,a100", &["solver==2.0"])
        .has_error("unsuitable");
    sandbox
        .create("12.4,a100 --allow-unsuitable", &["solver==2.0"])
        .warns_of("unsuitable");
    assert_eq!(sandbox.wheels(), SOLVER_FOR_13);
}

fn cuda_wheels_without_a_gpu_are_warned_of(sandbox: PythonSandbox) {
    sandbox
        .create("none", &["oldnet"])
        .warns_of("cuda-without-gpu");
    sandbox.has_wheel("oldnet-1.0");
}

fn going_back_never_drops_an_extra(sandbox: PythonSandbox) {
    let refusal = sandbox.fails_to_create("12.4,a100", &["jax[cuda13]"]);
    refusal
        .has_error("unsuitable")
        .mentions("CUDA 13")
        .mentions("12.4");
}

fn an_extra_that_suits_the_target_is_installed(sandbox: PythonSandbox) {
    sandbox
        .create("12.4,a100", &["jax[cuda12]"])
        .does_not_warn_of("cpu-fallback");
    assert_eq!(
        sandbox.wheels(),
        ["jax-0.9.0", "nvidia-cuda-runtime-cu12-12.4.1"]
    );
}

fn a_bare_framework_follows_the_target(sandbox: PythonSandbox) {
    for (target, spelling) in [("12.4,a100", "jax[cuda12]"), ("13.0,h100", "jax[cuda13]")] {
        sandbox.create(target, &[spelling]);
        let as_spelled = sandbox.wheels();
        sandbox
            .create(target, &["jax"])
            .does_not_warn_of("cpu-fallback");
        assert_eq!(sandbox.wheels(), as_spelled);
        sandbox.create("none", &[spelling]);
        assert_eq!(sandbox.wheels(), ["jax-0.9.0"]);
    }
}

fn the_local_version_for_the_target_is_taken(sandbox: PythonSandbox) {
    let builds = ["1.0+cpu", "1.0+cu118", "1.0+cu124", "1.0+cu130"];
    add_to_index(
        &sandbox,
        "vendor",
        &builds.map(|build| wheel("splat", build)),
    );
    let index = format!("--extra-index-url {}", sandbox.url("vendor"));
    for (target, build) in [("12.4,a100", "splat-1.0+cu124"), ("none", "splat-1.0+cpu")] {
        sandbox.create(target, &[&index, "splat"]);
        assert_eq!(sandbox.wheels(), [build]);
    }
}

fn wheels_follow_a_new_target(sandbox: PythonSandbox) {
    sandbox.create("13.0,h100", &["solver"]);
    sandbox.ok("install -y -p env --gpu 12.4,a100");
    assert_eq!(sandbox.wheels(), SOLVER_FOR_12);
}

fn a_target_that_a_wheel_cannot_follow_changes_nothing(sandbox: PythonSandbox) {
    sandbox.create("13.0,h100", &["newnet"]);
    sandbox
        .fails_cleanly("install -y --json -p env --gpu 12.4,a100")
        .has_error("unsuitable");
}

fn an_update_stays_within_the_target(sandbox: PythonSandbox) {
    sandbox.create("12.4,a100", &["solver"]);
    sandbox.ok("update -y -p env --all");
    assert_eq!(sandbox.wheels(), SOLVER_FOR_12);
}

fn a_revision_brings_back_its_wheels_with_its_target(sandbox: PythonSandbox) {
    sandbox.create("13.0,h100", &["solver"]);
    sandbox.ok("install -y -p env --gpu 12.4,a100");
    sandbox.ok("install -y -p env --revision 0");
    assert_eq!(sandbox.wheels(), SOLVER_FOR_13);
}

fn no_older_cuda_is_searched_once_one_serves(sandbox: PythonSandbox) {
    sandbox.publish_wheels(&[
        wheel("nvidia-nccl-cu13", "2.1"),
        wheel("nvidia-nccl-cu12", "2.1"),
        wheel("boost", "3.0").requires("nvidia-nccl-cu13"),
        wheel("boost", "2.0").requires("nvidia-nccl-cu12"),
        wheel("boost", "1.0").requires("relic"),
    ]);
    sandbox.create("12.4,a100", &["boost"]);
    sandbox.has_wheel("boost-2.0");
    assert!(sandbox.server.requests("/relic/").is_empty());
}
