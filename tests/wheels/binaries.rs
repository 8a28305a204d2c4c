//! A wheel's binaries are checked after its download, and before the environment changes.

use crate::support::{
    native::{compile_library, kernel_library, library_needing},
    outcome::Outcome,
    python_sandbox::{CREATE, PythonSandbox, wheel_scenarios},
    sandbox::Sandbox,
    wheel::{Wheel, wheel},
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        a_wheel_without_kernels_for_the_card_is_replaced,
        a_wheel_with_kernels_for_the_card_is_kept,
        the_verdict_is_remembered_for_a_dry_run,
        ptx_that_the_driver_reads_is_enough,
        a_library_that_needs_a_newer_driver_is_named,
        a_pinned_wheel_without_kernels_is_refused_unless_allowed,
        require_gpu_refuses_it_before_anything_changes,
        a_wheel_whose_binary_needs_another_major_is_replaced,
        a_wheel_with_a_library_for_each_major_is_kept,
        doctor_reads_the_wheels_that_gpuenv_installed,
        doctor_reads_a_virtual_environment,
        borrowed_kernels_do_not_pass_for_a_wheels_own,
        a_library_for_newer_devices_needs_no_code_for_older_ones,
    ],
}

/// A sandbox for the C compiler, which is not on the `PATH` of one for Python.
fn workshop() -> Sandbox {
    Sandbox::new()
}

/// A version of `fused` with machine code for these compute capabilities.
fn fused(version: &str, machine_code: &[u32]) -> Wheel {
    let library = kernel_library(&workshop(), machine_code, &[]);
    wheel("fused", version).file("fused_ops/_C.so", library)
}

fn publish_packages(sandbox: &PythonSandbox) {
    sandbox.publish_wheels(&[fused("1.0", &[70, 80]), fused("2.0", &[80, 90])]);
}

/// Publishes CUDA 12's runtime, and `denoise`, whose metadata does not tell that it needs one.
fn publish_runtime_and(sandbox: &PythonSandbox, denoise: &[Wheel]) {
    let library = compile_library(&workshop(), "int runtime;", &[]);
    let runtime = wheel("nvidia-cuda-runtime-cu12", "12.4.1")
        .file("nvidia/cuda_runtime/lib/libcudart.so.12", library);
    let oldnet = wheel("oldnet", "1.0").requires("nvidia-cuda-runtime-cu12");
    sandbox.publish_wheels(&[runtime, oldnet]);
    sandbox.publish_wheels(denoise);
}

fn needing_cuda(major: u32) -> Vec<u8> {
    library_needing(&workshop(), &format!("libcudart.so.{major}"))
}

fn a_library_that_needs_a_newer_driver_is_named(sandbox: PythonSandbox) {
    let attention = kernel_library(&workshop(), &[80], &[80]);
    sandbox.publish_wheels(&[fused("3.0", &[90]).file("fused_ops/_attention.so", attention)]);
    sandbox
        .create("12.4,h100", &["fused"])
        .warns_of("driver-too-old")
        .mentions("fused 3.0 has only PTX for sm_90 in _attention.so");
    assert_eq!(sandbox.wheels(), ["fused-3.0"]);
}

fn a_wheel_with_kernels_for_the_card_is_kept(sandbox: PythonSandbox) {
    sandbox
        .create("12.4,a100", &["fused"])
        .does_not_warn_of("no-kernel-image");
    assert_eq!(sandbox.wheels(), ["fused-2.0"]);
}

fn a_wheel_without_kernels_for_the_card_is_replaced(sandbox: PythonSandbox) {
    let report = sandbox.create("12.4,v100", &["fused"]);
    report.warns_of("no-kernel-image");
    assert_eq!(report.wheels_under("wheels"), ["fused-1.0"]);
    assert_eq!(sandbox.wheels(), ["fused-1.0"]);
}

fn the_verdict_is_remembered_for_a_dry_run(sandbox: PythonSandbox) {
    let dry_run = |target: &str| {
        let plan = sandbox.ok(&format!("{CREATE} --dry-run --gpu {target}"));
        plan.wheels_under("wheels")
    };
    sandbox.write_environment(&[], &["fused"]);
    // A dry run downloads nothing, so it cannot know yet.
    assert_eq!(dry_run("12.4,v100"), ["fused-2.0"]);
    sandbox.create("12.4,v100", &["fused"]);

    // What was learnt outlasts the wheels in the cache, and applies to other targets.
    sandbox.ok("env remove -y -p env");
    sandbox.ok("clean -y --all");
    let downloads = sandbox.wheel_downloads();
    assert_eq!(dry_run("12.4,v100"), ["fused-1.0"]);
    assert_eq!(dry_run("12.6,t4"), ["fused-1.0"]);
    assert_eq!(dry_run("12.4,h100"), ["fused-2.0"]);
    assert_eq!(sandbox.wheel_downloads(), downloads);
}

fn ptx_that_the_driver_reads_is_enough(sandbox: PythonSandbox) {
    let library = kernel_library(&workshop(), &[70], &[70]);
    sandbox.publish_wheels(&[wheel("fused", "3.0").file("fused_ops/_C.so", library)]);
    sandbox
        .create("12.9,h100", &["fused"])
        .does_not_warn_of("no-kernel-image");
    assert_eq!(sandbox.wheels(), ["fused-3.0"]);
}

fn a_pinned_wheel_without_kernels_is_refused_unless_allowed(sandbox: PythonSandbox) {
    sandbox
        .fails_to_create("12.4,v100", &["fused==2.0"])
        .has_error("no-kernel-image");
    sandbox
        .create("12.4,v100 --allow-unsuitable", &["fused==2.0"])
        .warns_of("no-kernel-image");
    assert_eq!(sandbox.wheels(), ["fused-2.0"]);
}

fn require_gpu_refuses_it_before_anything_changes(sandbox: PythonSandbox) {
    sandbox.create("12.4,v100", &["fused==1.0"]);
    sandbox
        .fails_cleanly("pip install -p env --require-gpu fused==2.0")
        .mentions("sm_70")
        .mentions("ask for another version");
}

fn a_wheel_whose_binary_needs_another_major_is_replaced(sandbox: PythonSandbox) {
    let denoise = [
        wheel("denoise", "1.0").file("denoise_ops/_C.so", needing_cuda(12)),
        wheel("denoise", "2.0").file("denoise_ops/_C.so", needing_cuda(13)),
    ];
    publish_runtime_and(&sandbox, &denoise);
    sandbox.create("12.4,a100", &["oldnet", "denoise"]);
    sandbox.has_wheel("denoise-1.0");
}

fn a_wheel_with_a_library_for_each_major_is_kept(sandbox: PythonSandbox) {
    let for_both = wheel("denoise", "2.0")
        .file("denoise_ops/libdenoise_cuda124.so", needing_cuda(12))
        .file("denoise_ops/libdenoise_cuda130.so", needing_cuda(13));
    publish_runtime_and(&sandbox, &[wheel("denoise", "1.0"), for_both]);
    sandbox.create("12.4,a100", &["oldnet", "denoise"]);
    sandbox.has_wheel("denoise-2.0");
}

fn doctor_reads_the_wheels_that_gpuenv_installed(sandbox: PythonSandbox) {
    sandbox.create("12.4,a100", &["fused"]);
    assert!(
        sandbox
            .ok("doctor --json -p env --verify")
            .findings()
            .is_empty()
    );
    let report = sandbox.fails("doctor --json -p env --gpu 12.4,v100");
    assert_eq!(report.findings(), ["no-kernel-image"]);
}

fn doctor_reads_a_virtual_environment(sandbox: PythonSandbox) {
    let mut command = sandbox.program(&sandbox.python.executable);
    let made = Outcome::of(command.args(["-m", "venv", "--without-pip", "env"]));
    assert_eq!(made.status, Some(0), "{}", made.text());
    for (path, content) in fused("2.0", &[80, 90]).members() {
        sandbox.write(&sandbox.in_site(&path), content);
    }
    sandbox.ok("doctor -p env --gpu 12.4,a100");
    let report = sandbox.fails("doctor --json -p env --gpu 12.4,v100");
    assert_eq!(report.findings(), ["no-kernel-image"]);
    assert!(!sandbox.exists("env/conda-meta"));
}

fn borrowed_kernels_do_not_pass_for_a_wheels_own(sandbox: PythonSandbox) {
    let library = |machine_code| kernel_library(&workshop(), machine_code, &[]);
    let torch = wheel("torch", "2.10.0")
        .file("torch/lib/libtorch_cuda.so", library(&[70, 80]))
        .file("torch/lib/libtorch_cuda_linalg.so", library(&[60, 70, 80]));
    sandbox.publish_wheels(&[torch]);
    sandbox
        .create("12.8,gtx1080 --allow-unsuitable", &["torch==2.10.0"])
        .warns_of("no-kernel-image");
    assert_eq!(
        sandbox.fails("doctor --json -p env").findings(),
        ["no-kernel-image"]
    );
}

fn a_library_for_newer_devices_needs_no_code_for_older_ones(sandbox: PythonSandbox) {
    let library = kernel_library(&workshop(), &[80], &[]);
    let sparse = wheel("nvidia-cusparselt-cu12", "0.6").file("sparse/lib.so", library);
    sandbox.publish_wheels(&[sparse]);
    sandbox
        .create("12.8,v100", &["nvidia-cusparselt-cu12"])
        .does_not_warn_of("no-kernel-image");
    assert!(sandbox.ok("doctor --json -p env").findings().is_empty());
    let on_newer = sandbox.ok("doctor --json -p env --gpu 12.8,h100");
    assert_eq!(on_newer.findings(), ["no-kernel-image"]);
}
