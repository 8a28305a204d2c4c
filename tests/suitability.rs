//! Locked and listed packages are not solved for, so they are checked against the machine.

use crate::support::{
    package::{package, subdir},
    sandbox::Sandbox,
};

/// The framework `pytorch` has only a CPU build here, and `solver` has one for CUDA 12.9 too.
fn sandbox() -> Sandbox {
    Sandbox::with(&[
        package("cuda-version-12.9-0"),
        package("pytorch-2.0-cpu_0"),
        package("solver-1.0-cpu_0"),
        package("solver-1.0-cuda129_0").needs(&["__cuda", "cuda-version >=12.9,<13"]),
    ])
}

fn sandbox_with_lock(specs: &str, targets: &str) -> Sandbox {
    let sandbox = sandbox();
    sandbox.write("environment.yml", format!("dependencies: [{specs}]"));
    sandbox.ok(&format!("lock {targets}"));
    sandbox
}

fn package_file(dist: &str) -> String {
    format!("channel/{}/{dist}.conda", subdir())
}

/// Asserts that creating from these arguments is refused, for this reason.
#[track_caller]
fn assert_refused(sandbox: &Sandbox, arguments: &str, reason: &str) {
    let line = format!("create -y --json -p refused {arguments}");
    let way_out = if arguments.contains("--require-gpu") {
        "drop `--require-gpu`"
    } else {
        "--allow-unsuitable"
    };
    sandbox
        .fails(&line)
        .has_error("unsuitable")
        .mentions(reason)
        .mentions(way_out);
    assert!(!sandbox.exists("refused"));
}

#[test]
fn a_listed_package_for_a_newer_driver_is_unsuitable() {
    let sandbox = sandbox();
    let arguments = format!("--gpu 11.8 {}", package_file("solver-1.0-cuda129_0"));
    let reason = "solver 1.0 needs CUDA 12.0";
    let outcome = sandbox.ok(&format!(
        "create -y --json -p env --allow-unsuitable {arguments}"
    ));
    assert_eq!(outcome.warnings(), ["unsuitable"]);
    outcome.mentions(reason);
    assert_eq!(sandbox.installed("env"), ["solver-1.0-cuda129_0"]);
    assert_refused(&sandbox, &arguments, reason);
}

#[test]
fn a_listed_package_for_another_platform_is_unsuitable() {
    let sandbox = sandbox();
    let file = package_file("solver-1.0-cpu_0");
    let arguments = format!("--platform linux-s390x {file}");
    let reason = format!("solver 1.0 is for {}, not linux-s390x", subdir());
    let outcome = sandbox.ok(&format!(
        "create -y --json -p env --allow-unsuitable {arguments}"
    ));
    assert_eq!(outcome.warnings(), ["unsuitable"]);
    outcome.mentions(&reason);
    assert_eq!(sandbox.installed("env"), ["solver-1.0-cpu_0"]);
    assert_refused(&sandbox, &arguments, &reason);
}

#[test]
fn a_named_lock_environment_for_a_newer_driver_is_unsuitable() {
    let sandbox = sandbox_with_lock("solver", "--gpu none --gpu 12.9");
    let arguments = "-f gpuenv.lock --lock-environment cuda-12-9 --gpu 11.8";
    let outcome = sandbox.ok(&format!(
        "create -y --json -p env --allow-unsuitable {arguments}"
    ));
    assert_eq!(outcome.warnings(), ["unsuitable"]);
    assert_eq!(
        sandbox.installed("env"),
        ["cuda-version-12.9-0", "solver-1.0-cuda129_0"]
    );
    assert_refused(&sandbox, arguments, "the driver supports CUDA 11.8");
}

#[test]
fn a_lock_that_suits_the_machine_passes_require_gpu_without_a_warning() {
    let sandbox = sandbox_with_lock("solver", "--gpu none --gpu 12.9");
    let outcome = sandbox.ok("create -y --json -p env -f gpuenv.lock --gpu 12.9 --require-gpu");
    assert!(outcome.warnings().is_empty());
}

const CPU_PYTORCH: &str = "pytorch 2.0 is a CPU build";

#[test]
fn a_listed_cpu_framework_is_a_fallback_on_a_gpu() {
    let sandbox = sandbox();
    let arguments = format!("--gpu 12.9 {}", package_file("pytorch-2.0-cpu_0"));
    let outcome = sandbox.ok(&format!("create -y --json -p env {arguments}"));
    assert_eq!(outcome.warnings(), ["cpu-fallback"]);
    assert_refused(&sandbox, &format!("--require-gpu {arguments}"), CPU_PYTORCH);
}

/// The lock has a CPU `pytorch`, and a `solver` for CUDA 12.9, which the driver 12.4 is warned of.
fn sandbox_with_mixed_lock() -> Sandbox {
    sandbox_with_lock("pytorch, solver", "--gpu none --gpu 12.9")
}

#[test]
fn another_warning_does_not_hide_a_locked_cpu_framework() {
    let sandbox = sandbox_with_mixed_lock();
    let outcome = sandbox.ok("create -y --json -p env -f gpuenv.lock --gpu 12.4");
    let mut warnings = outcome.warnings();
    warnings.sort();
    assert_eq!(warnings, ["cpu-fallback", "newer-toolkit"]);
    outcome.mentions(CPU_PYTORCH);
}

#[test]
fn another_warning_does_not_let_a_locked_cpu_framework_pass_require_gpu() {
    let sandbox = sandbox_with_mixed_lock();
    assert_refused(
        &sandbox,
        "--require-gpu -f gpuenv.lock --gpu 12.4",
        CPU_PYTORCH,
    );
}

#[test]
fn a_fallback_to_the_locks_cpu_builds_is_warned_of_once() {
    let sandbox = sandbox_with_mixed_lock();
    let outcome = sandbox.ok("create -y --json -p env -f gpuenv.lock --gpu 11.8");
    assert_eq!(outcome.warnings(), ["cpu-fallback"]);
    outcome.mentions("only the lock's CPU builds run here");
    assert_eq!(
        sandbox.installed("env"),
        ["pytorch-2.0-cpu_0", "solver-1.0-cpu_0"]
    );
}
