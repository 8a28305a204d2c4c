//! What `doctor` finds about compilers and compiled extensions.

use crate::{
    doctor::{findings, install_wheel},
    support::{
        native::{compile_library, library_needing},
        package::package,
        sandbox::Sandbox,
    },
};

fn sandbox_with_compilers() -> Sandbox {
    let nvcc = |version: &str| package(&format!("cuda-nvcc-{version}-0")).file("bin/nvcc", "");
    Sandbox::with(&[
        package("python-3.12.0-0"),
        package("pytorch-2-cuda124_0").needs(&["__cuda"]),
        nvcc("11.8.89"),
        nvcc("12.9.86"),
    ])
}

#[test]
fn an_nvcc_of_another_major_than_condas_framework_is_found() {
    let sandbox = sandbox_with_compilers();
    sandbox.ok("create -y -p env --gpu 13.0 python pytorch");
    install_wheel(
        &sandbox,
        "nvidia_cuda_nvcc-13.0.88",
        "nvidia/cu13/bin/nvcc",
        b"",
    );
    assert_eq!(findings(&sandbox, 0, ""), ["nvcc-mismatch"]);
    // This one is on `PATH`, and its minor version does not matter.
    sandbox.ok("install -y -p env cuda-nvcc=12");
    assert!(findings(&sandbox, 0, "").is_empty());
}

#[test]
fn an_nvcc_of_another_major_than_a_wheels_is_found_and_the_hint_mends_it() {
    let sandbox = sandbox_with_compilers();
    sandbox.ok("create -y -p env --gpu 12.9 python cuda-nvcc=11");
    assert!(findings(&sandbox, 0, "").is_empty());
    let library = library_needing(&sandbox, "libcudart.so.12");
    install_wheel(
        &sandbox,
        "torch-2.6.0",
        "torch/lib/libtorch_cuda.so",
        &library,
    );
    install_wheel(&sandbox, "runtime-1", "libcudart.so.12", b"");
    let report = sandbox.ok("doctor --json -p env");
    report.mentions("nvcc is of CUDA 11.8 and torch 2.6.0 is built for CUDA 12");
    let hint = report.json()["findings"][0]["hint"]
        .as_str()
        .unwrap()
        .to_owned();
    sandbox.ok(&format!("{} -y", hint.strip_prefix("gpuenv ").unwrap()));
    assert!(findings(&sandbox, 0, "").is_empty());
}

/// `c10::check(int)` and `c10::check(long)`, as two releases of torch might have them.
const OLD_SYMBOL: &str = "_ZN3c105checkEi";
const NEW_SYMBOL: &str = "_ZN3c105checkEl";

/// An environment whose torch is a CPU build that has only the new symbol.
fn sandbox_with_torch() -> Sandbox {
    let sandbox = Sandbox::with(&[package("python-3.12.0-0")]);
    sandbox.ok("create -y -p env python");
    let library = compile_library(&sandbox, &format!("void {NEW_SYMBOL}() {{}}"), &[]);
    install_wheel(&sandbox, "torch-2.6.0", "torch/lib/libc10.so", &library);
    sandbox
}

/// A binary that links with this library and calls this symbol, and one of Python's.
fn extension(sandbox: &Sandbox, library: &str, declaration: &str, symbol: &str) -> Vec<u8> {
    let soname = format!("-Wl,-soname,{library}");
    sandbox.write(
        "cc/torch.so",
        compile_library(sandbox, "int a;", &[&soname]),
    );
    let source = format!(
        "{declaration} void {symbol}(); void PyErr_Clear(); void f() {{ {symbol}(); PyErr_Clear(); }}"
    );
    compile_library(sandbox, &source, &["-Wl,--no-as-needed", "cc/torch.so"])
}

#[test]
fn an_extension_that_needs_what_torch_lacks_is_found() {
    let weak = "__attribute__((weak))";
    for (file, library, declaration, symbol, lack) in [
        ("ops/_C.so", "libc10.so", "", NEW_SYMBOL, None),
        ("ops/_C.so", "libc10.so", "", OLD_SYMBOL, Some(OLD_SYMBOL)),
        (
            "torch3d/_C.so",
            "libc10.so",
            "",
            OLD_SYMBOL,
            Some(OLD_SYMBOL),
        ),
        (
            "ops/_C.so",
            "libc10.so",
            "",
            "aoti_torch_new",
            Some("aoti_torch_new"),
        ),
        (
            "ops/_C.so",
            "libc10_cuda.so",
            "",
            NEW_SYMBOL,
            Some("libc10_cuda.so"),
        ),
        ("ops/_C.so", "libc10.so", weak, OLD_SYMBOL, None),
        ("ops/_C_torch24.so", "libc10.so", "", OLD_SYMBOL, None),
    ] {
        let sandbox = sandbox_with_torch();
        let binary = extension(&sandbox, library, declaration, symbol);
        install_wheel(&sandbox, "ops-1", file, &binary);
        let Some(lack) = lack else {
            assert!(findings(&sandbox, 0, "").is_empty(), "{file} {symbol}");
            continue;
        };
        let report = sandbox.fails("doctor --json -p env");
        assert_eq!(report.findings(), ["extension-mismatch"]);
        report.mentions(&format!("{lack}, which torch 2.6.0 lacks"));
    }
}

#[test]
fn an_extension_may_take_a_symbol_from_another() {
    let sandbox = sandbox_with_torch();
    let user = extension(&sandbox, "libc10.so", "", OLD_SYMBOL);
    install_wheel(&sandbox, "ops-1", "ops/_C.so", &user);
    let definition = format!("void {OLD_SYMBOL}() {{}}");
    let provider = extension(&sandbox, "libc10.so", &definition, NEW_SYMBOL);
    install_wheel(&sandbox, "base-1", "base/libbase.so", &provider);
    assert!(findings(&sandbox, 0, "").is_empty());
}

#[test]
fn a_damaged_torch_is_not_blamed_on_its_extensions() {
    let sandbox = sandbox_with_torch();
    let binary = extension(&sandbox, "libc10.so", "", NEW_SYMBOL);
    install_wheel(&sandbox, "ops-1", "ops/_C.so", &binary);
    install_wheel(
        &sandbox,
        "torch-2.6.0",
        "torch/lib/libc10.so",
        &binary[..100],
    );
    assert!(findings(&sandbox, 0, "").is_empty());
}
