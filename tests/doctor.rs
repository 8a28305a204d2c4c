//! What `doctor` finds in an installed environment.

use std::fs;

use crate::support::{
    kernel_builds::sandbox_with_kernels,
    native::{compile_library, kernel_library},
    package::package,
    sandbox::Sandbox,
};

/// Runs `doctor` on `env` with these flags, asserts its status, and returns its findings' codes.
#[track_caller]
pub(crate) fn findings(sandbox: &Sandbox, status: i32, flags: &str) -> Vec<String> {
    let line = format!("doctor --json -p env {flags}");
    sandbox.exits(status, &line).findings()
}

#[test]
fn verdicts_are_given_for_any_machine() {
    let sandbox = sandbox_with_kernels();
    sandbox.ok("create -y -p env --gpu 12.9 net");
    assert!(findings(&sandbox, 0, "--gpu 12.9,l4").is_empty());
    assert_eq!(findings(&sandbox, 0, "--gpu 12.9,h100"), ["jit-only"]);
    assert_eq!(findings(&sandbox, 1, "--gpu 12.4,h100"), ["driver-too-old"]);
    assert_eq!(findings(&sandbox, 1, "--gpu 11.8,l4"), ["driver-too-old"]);
    let outcome = sandbox.fails("doctor -p env --gpu 12.9,t4,l4,h100");
    let report = sandbox.snapshot_text(&outcome);
    insta::assert_snapshot!(report);
}

#[test]
fn verdicts_follow_a_change_of_target() {
    let sandbox = sandbox_with_kernels();
    sandbox.ok("create -y -p env --gpu 12.9 net");
    sandbox.ok("install -y -p env --gpu 12.9,t4");
    assert!(findings(&sandbox, 0, "").is_empty());
    sandbox.ok("install -y -p env --gpu none");
    assert_eq!(findings(&sandbox, 0, "--gpu 12.9"), ["cpu-build-on-gpu"]);
}

/// The package `user` needs `libnvrtc.so.11.0`, which version 1 of `rt` has and version 2 lacks.
fn sandbox_with_runtimes() -> Sandbox {
    let sandbox = Sandbox::with(&[]);
    let soname = "-Wl,-soname,libnvrtc.so.11.0";
    let runtime = compile_library(&sandbox, "int f() { return 0; }", &[soname]);
    sandbox.write("libdep.so", runtime);
    let user = compile_library(&sandbox, "int g() { return f(); }", &["-L.", "-ldep"]);
    let packages = [
        package("user-1-0").file("lib/libuser.so", user),
        package("rt-1-0").file("lib/libnvrtc.so.11.0", ""),
        package("rt-2-0").file("lib/libnvrtc.so.11.2", ""),
    ];
    sandbox.publish("channel", &packages);
    sandbox
}

#[test]
fn a_missing_library_is_found() {
    let sandbox = sandbox_with_runtimes();
    sandbox.ok("create -y -p env user rt=2");
    sandbox
        .fails("doctor -p env")
        .mentions("needs libnvrtc.so.11.0, which nothing provides; there is only libnvrtc.so.11.2");
    sandbox.ok("install -y -p env rt=1");
    assert!(findings(&sandbox, 0, "").is_empty());
}

#[test]
fn a_shadowed_library_is_found() {
    let mut sandbox = sandbox_with_runtimes();
    sandbox.ok("create -y -p env user rt=1");
    sandbox.write("system/libnvrtc.so.11.0", "");
    sandbox.set("LD_LIBRARY_PATH", "{root}/system");
    assert_eq!(findings(&sandbox, 0, ""), ["shadowed-library"]);
}

#[test]
fn a_link_stub_that_shadows_the_driver_is_found() {
    let mut sandbox = sandbox_with_runtimes();
    sandbox.ok("create -y -p env user rt=1");
    sandbox.write("cuda/stubs/libcuda.so.1", "");
    sandbox.set("LD_LIBRARY_PATH", "{root}/cuda/stubs");
    sandbox
        .fails("doctor -p env --gpu 12.4")
        .mentions("link stub");
}

#[test]
fn damage_is_found_and_fixed() {
    let sandbox = Sandbox::with(&[package("tool-1-0").file("lib/a", "a")]);
    sandbox.ok("create -y -p env tool");
    // An edit that keeps size and time reaches the cache unnoticed.
    sandbox.edit_keeping_time("env/lib/a", "b");
    assert!(findings(&sandbox, 0, "").is_empty());
    fs::remove_file(sandbox.path("env/share/tool/id")).unwrap();
    assert_eq!(
        findings(&sandbox, 1, "--verify"),
        ["missing-file", "modified-file"]
    );

    assert!(findings(&sandbox, 0, "--fix").is_empty());
    assert_eq!(sandbox.read("env/lib/a"), "a");
    assert_eq!(sandbox.read("env/share/tool/id"), "tool-1-0");
}

const SITE_PACKAGES: &str = "lib/python3.12/site-packages";

/// Puts a wheel with one file into `env`, as pip would.
pub(crate) fn install_wheel(sandbox: &Sandbox, name_and_version: &str, file: &str, content: &[u8]) {
    let record = format!("env/{SITE_PACKAGES}/{name_and_version}.dist-info/RECORD");
    sandbox.write(&record, format!("{file},,\n"));
    sandbox.write(&format!("env/{SITE_PACKAGES}/{file}"), content);
}

#[test]
fn a_wheel_may_bring_another_minor_version_of_condas_cuda() {
    let sandbox = Sandbox::with(&[package("python-3.12.0-0"), package("cuda-version-12.4-0")]);
    sandbox.ok("create -y -p env python cuda-version");
    let library = kernel_library(&sandbox, &[75], &[]);
    install_wheel(
        &sandbox,
        "nvidia_cuda_runtime_cu12-12.1.105",
        "k.so",
        &library,
    );
    assert!(findings(&sandbox, 0, "--gpu 12.4,t4").is_empty());
}

#[test]
fn wheels_are_examined_too() {
    let sandbox = Sandbox::with(&[
        package("python-3.12.0-0"),
        package("cuda-version-12.4-0"),
        package("arrays-1-0").file(&format!("{SITE_PACKAGES}/arrays.py"), "conda"),
    ]);
    sandbox.ok("create -y -p env python cuda-version arrays");
    install_wheel(&sandbox, "arrays-2", "arrays.py", b"from pip");
    let runtime = "nvidia_cuda_runtime_cu11-11.8.89";
    let library = kernel_library(&sandbox, &[90], &[]);
    install_wheel(&sandbox, runtime, "k.so", &library);
    assert_eq!(
        findings(&sandbox, 0, "--gpu 12.4,t4"),
        ["mixed-cuda", "no-kernel-image", "pip-overwrote"]
    );
}
