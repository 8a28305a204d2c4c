//! What a package's best verdict would hide: single libraries, and modules without kernels.

use std::fs;

use serde_json::Value;

use crate::{
    doctor::findings,
    support::{
        native::{compile_library, kernel_library},
        package::package,
        sandbox::Sandbox,
    },
};

/// The PTX in `libattention.so` needs the driver of CUDA 12.9, and `libhopper.so` has no PTX.
fn sandbox_with_three_libraries() -> Sandbox {
    let sandbox = Sandbox::with(&[]);
    let net = package("net-1-cuda128_0")
        .needs(&["__cuda"])
        .file("lib/libcore.so", kernel_library(&sandbox, &[80, 120], &[]))
        .file("lib/libhopper.so", kernel_library(&sandbox, &[90], &[]))
        .file(
            "lib/libattention.so",
            kernel_library(&sandbox, &[80], &[80]),
        );
    sandbox.publish("channel", &[net]);
    sandbox
}

const TROUBLE: &str = "has only PTX for sm_120 in libattention.so, which needs CUDA 12.9";

#[test]
fn an_install_names_the_library_that_needs_a_newer_driver() {
    let sandbox = sandbox_with_three_libraries();
    let create = "create -y --json --require-gpu net";
    let outcome = sandbox.ok(&format!("{create} -p env --gpu 12.8,rtx5090"));
    assert_eq!(outcome.mentions(TROUBLE).warnings(), ["driver-too-old"]);
    let outcome = sandbox.ok(&format!("{create} -p other --gpu 12.9,rtx5090"));
    assert!(outcome.warnings().is_empty());

    sandbox.write("list.txt", sandbox.ok("list -p env --explicit").stdout);
    sandbox
        .ok("create -y -p listed --file list.txt --gpu 12.8,rtx5090")
        .mentions(TROUBLE);
}

#[test]
fn a_note_of_an_earlier_release_is_made_again() {
    let sandbox = sandbox_with_three_libraries();
    sandbox.ok("create -y -p env --gpu 12.8,a100 net");
    fs::rename(
        sandbox.path("root/cache/binaries-2"),
        sandbox.path("root/cache/kernels-1"),
    )
    .unwrap();
    let mut notes = fs::read_dir(sandbox.path("root/cache/kernels-1")).unwrap();
    let path = notes.next().unwrap().unwrap().path();
    let mut note =
        serde_json::from_slice::<Value>(&fs::read(&path).unwrap()).unwrap()["kernels"].take();
    note.as_object_mut().unwrap().remove("libraries").unwrap();
    fs::write(&path, note.to_string()).unwrap();
    sandbox
        .ok("create -y -p other --gpu 12.8,rtx5090 net")
        .mentions(TROUBLE);
}

#[test]
fn doctor_warns_of_that_library_and_lists_one_for_other_devices_only_if_asked() {
    let sandbox = sandbox_with_three_libraries();
    sandbox.ok("create -y -p env --gpu 12.8 net");
    assert_eq!(
        findings(&sandbox, 0, "--gpu 12.8,rtx5090"),
        ["driver-too-old"]
    );
    assert!(findings(&sandbox, 0, "--gpu 12.9,rtx5090").is_empty());
    assert!(findings(&sandbox, 0, "--gpu 12.8,a100").is_empty());

    let doctor = "doctor -p env --gpu 12.8,rtx5090";
    let report = sandbox.ok(doctor);
    assert!(!report.mentions(TROUBLE).stdout.contains("libhopper"));
    let report = sandbox.ok(&format!("{doctor} -v"));
    assert!(!report.mentions("libhopper.so").stdout.contains("libcore"));
}

#[test]
fn desktop_code_serves_a_jetson_only_as_ptx_or_with_a_late_driver() {
    let sandbox = sandbox_with_three_libraries();
    sandbox.ok("create -y -p env --gpu 12.8 net");
    for (target, verdict) in [
        ("12.8,orin", "none"),
        ("12.9,orin", "jit"),
        ("13.2,orin", "native"),
    ] {
        let report = sandbox.run(&format!("doctor --json -p env --gpu {target}"));
        assert_eq!(report.json()["kernels"][0]["verdict"], verdict, "{target}");
    }
}

/// A library with one fatbin container: PTX for sm_52, and an object file as its machine code.
fn library_with_module(sandbox: &Sandbox, source: &str) -> Vec<u8> {
    compile_library(sandbox, source, &["-c"]);
    // The assembler makes this section even if it stays empty, and nvcc does not.
    let mut strip = sandbox.program("objcopy");
    if !source.contains('(') {
        strip.arg("--remove-section=.text");
    }
    assert!(
        strip
            .args(["cc/out.so", "cc/module.o"])
            .status()
            .unwrap()
            .success()
    );
    let assembly = r#"
        .section .nv_fatbin, "a"
        .long 0xBA55ED50, 0x100001, 2f - 3f, 0
    3:  .long 1, 64, 0, 0, 0, 0, 0x80000, 52, 0, 0, 0, 0, 0, 0, 0, 0
        .long 2, 64, 2f - 1f, 0, 0, 0, 0, 52, 0, 0, 0, 0, 0, 0, 0, 0
    1:  .incbin "cc/module.o"
    2:  .text
    "#;
    compile_library(sandbox, &format!("__asm__({assembly:?});"), &[])
}

#[test]
fn a_module_without_kernels_serves_no_device() {
    for (source, verdict) in [("int constant = 1;", "none"), ("void kernel() {}", "jit")] {
        let sandbox = Sandbox::with(&[]);
        let net = package("net-1-cuda124_0")
            .file("lib/libcore.so", kernel_library(&sandbox, &[80], &[]))
            .file("lib/libglue.so", library_with_module(&sandbox, source));
        sandbox.publish("channel", &[net]);
        sandbox.ok("create -y -p env --gpu 12.4 net");
        let report = sandbox.run("doctor --json -p env --gpu 12.4,sm_61");
        assert_eq!(report.json()["kernels"][0]["verdict"], verdict, "{source}");
    }
}
