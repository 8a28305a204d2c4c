//! What is installed also loads: gpuenv makes up for what wheels leave unsaid, and `doctor` names the rest.

use crate::support::{
    native::compile_library,
    outcome::column,
    python_sandbox::{PythonSandbox, wheel_scenarios},
    wheel::wheel,
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        a_known_break_moves_the_dependency,
        a_companion_follows_its_framework,
        a_pin_wins_over_a_break_that_is_not_fatal,
        a_needed_cuda_library_is_brought_loaded_kept_and_removed,
        the_gpu_twin_has_the_shared_files,
        doctor_names_an_absent_system_library,
        each_fix_removes_its_finding,
    ],
}

fn publish_packages(sandbox: &PythonSandbox) {
    sandbox.publish_wheels(&[
        wheel("numpy", "1.26.4"),
        wheel("numpy", "2.3.0"),
        wheel("torch", "2.2.2"),
        wheel("torchaudio", "2.2.2").requires("torch==2.2.2"),
        wheel("torchaudio", "2.11.0"),
        wheel("app", "1").requires("helper"),
        wheel("helper", "1"),
    ]);
}

/// A library of this name, and one that needs it.
fn library_and_user(sandbox: &PythonSandbox, name: &str) -> (Vec<u8>, Vec<u8>) {
    for program in ["cc", "as", "ld"] {
        sandbox.add_to_path(program);
    }
    let library = compile_library(
        sandbox,
        "int f() { return 1; }",
        &[&format!("-Wl,-soname,{name}")],
    );
    sandbox.write("needed.so", &library);
    let path = sandbox.path("needed.so").display().to_string();
    (
        library,
        compile_library(
            sandbox,
            "int f(); int g() { return f(); }",
            &["-Wl,--no-as-needed", &path],
        ),
    )
}

fn a_known_break_moves_the_dependency(sandbox: PythonSandbox) {
    sandbox
        .create("12.4,a100", &["torch", "numpy"])
        .mentions("needs `numpy<2`");
    assert_eq!(sandbox.wheels(), ["numpy-1.26.4", "torch-2.2.2"]);
}

fn a_companion_follows_its_framework(sandbox: PythonSandbox) {
    sandbox.create("12.4,a100", &["torch", "torchaudio"]);
    assert_eq!(sandbox.wheels(), ["torch-2.2.2", "torchaudio-2.2.2"]);
    sandbox
        .fails_cleanly("pip install --json -p env torchaudio==2.11.0 --gpu none")
        .mentions("beside an older torch");
}

fn a_pin_wins_over_a_break_that_is_not_fatal(sandbox: PythonSandbox) {
    sandbox
        .create("12.4,a100", &["torch", "numpy>=2"])
        .warns_of("known-break");
    assert_eq!(sandbox.wheels(), ["numpy-2.3.0", "torch-2.2.2"]);
}

fn a_needed_cuda_library_is_brought_loaded_kept_and_removed(sandbox: PythonSandbox) {
    let (cublas, extension) = library_and_user(&sandbox, "libcublas.so.12");
    sandbox.publish_wheels(&[
        wheel("nvidia-cublas-cu12", "12.4.5").file("nvidia/cublas/lib/libcublas.so.12", cublas),
        wheel("voice", "1").file("speech/_ext.so", extension).file(
            "speech/__init__.py",
            "import _ctypes\n_ctypes.dlopen(__path__[0] + '/_ext.so')\n",
        ),
    ]);
    sandbox
        .create("12.4,a100", &["voice"])
        .mentions("voice loads it");
    sandbox.ok("pip install -p env helper");
    sandbox.ok("run -p env python -c 'import speech'");
    sandbox.ok("remove -y -p env voice");
    assert_eq!(sandbox.wheels(), ["helper-1"]);
}

fn the_gpu_twin_has_the_shared_files(sandbox: PythonSandbox) {
    let twin = |name: &str| wheel(name, "1").file("shared.py", format!("print('{name}')"));
    sandbox.publish_wheels(&[twin("net-gpu"), twin("net-plain")]);
    sandbox.create("12.4,a100", &["net-gpu"]);
    sandbox.ok("pip install -p env net-plain");
    sandbox
        .ok("run -p env python -c 'import shared'")
        .mentions("net-gpu");
}

fn doctor_names_an_absent_system_library(sandbox: PythonSandbox) {
    let (_, module) = library_and_user(&sandbox, "libGL.so.77");
    sandbox.publish_wheels(&[wheel("vision", "1").file("cv2/cv2.abi3.so", module)]);
    sandbox.create("none", &["vision"]);
    sandbox
        .fails("doctor -p env")
        .mentions("libGL.so.77")
        .mentions("libgl");
}

fn each_fix_removes_its_finding(sandbox: PythonSandbox) {
    sandbox.create("12.4,a100", &["torch"]);
    sandbox.ok("pip install -p env --no-deps app numpy");
    let report = sandbox.ok("doctor --json -p env").json();
    let findings = column(&report["findings"], "code")
        .into_iter()
        .zip(column(&report["findings"], "hint"));
    let mendable: Vec<_> = findings
        .filter(|(code, _)| ["known-break", "unmet-requirement"].contains(&code.as_str()))
        .collect();
    assert_eq!(mendable.len(), 2, "{report}");
    for (code, hint) in mendable {
        sandbox.ok(hint.trim_start_matches("gpuenv "));
        assert!(
            !sandbox
                .ok("doctor --json -p env")
                .findings()
                .contains(&code)
        );
    }
}
