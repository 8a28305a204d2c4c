//! `doctor --launch`, against stand-in drivers and a stand-in torch. A real driver is hidden.

use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};

use crate::support::{
    native::{Driver, compile_library, hide_outside_drivers, kernel_library},
    outcome::Outcome,
    package::{Package, package},
    process::{is_running, start_with_log, wait_until},
    python::HostPython,
    sandbox::Sandbox,
};

const LAUNCH: &str = "doctor -p env --launch --json";
/// For a driver that hangs. The checks before that one must fit into it, on a busy machine too.
const LAUNCH_BRIEFLY: &str = "doctor -p env --launch --json --launch-timeout 5";

/// The compiler's options for a driver of CUDA 12.9, which reads the PTX of [`kernel_library`].
const CUDA_12_9: [&str; 2] = ["-DVERSION=12090", "-DNEWEST_PTX=88"];
const CUDA_12_4: [&str; 2] = ["-DVERSION=12040", "-DNEWEST_PTX=84"];

/// A machine without a driver, on which `env` holds the package `net` that `make` returns.
fn machine_with(make: impl FnOnce(&Sandbox, Package) -> Package) -> Sandbox {
    let mut sandbox = Sandbox::with(&[]);
    sandbox.publish("channel", &[make(&sandbox, package("net-1-0"))]);
    sandbox.ok("create -y -p env net");
    hide_outside_drivers(&mut sandbox);
    sandbox.enable_probe();
    sandbox.set("LD_LIBRARY_PATH", "{root}/driver");
    sandbox
}

fn machine_with_kernels(machine_code: &[u32], ptx: &[u32]) -> Sandbox {
    machine_with(|sandbox, net| {
        net.file("lib/libnet.so", kernel_library(sandbox, machine_code, ptx))
    })
}

fn install_driver(sandbox: &Sandbox, version: [&str; 2], devices: &str, faults: &[&str]) {
    let devices = format!("-DDEVICES={devices}");
    let flags = [&version[..], &[devices.as_str()], faults].concat();
    let source = include_str!("support/c/launching_driver.c");
    let library = compile_library(sandbox, source, &flags);
    sandbox.write("driver/libcuda.so.1", library);
}

/// A machine with one device, for which `env` has machine code.
fn machine_with_faulty_driver(fault: &str) -> Sandbox {
    let sandbox = machine_with_kernels(&[80], &[]);
    install_driver(&sandbox, CUDA_12_9, "80", &[fault]);
    sandbox
}

/// Each check of each device, as in `0 net failed no-kernel-image`.
fn checks(outcome: &Outcome) -> Vec<String> {
    let mut lines = Vec::new();
    for device in outcome.json()["launch"]["devices"].as_array().unwrap() {
        for check in device["checks"].as_array().unwrap() {
            let [name, status, code] =
                ["name", "status", "code"].map(|key| check[key].as_str().unwrap());
            lines.push(format!("{} {name} {status} {code}", device["ordinal"]));
        }
    }
    lines
}

#[track_caller]
fn last_check(outcome: &Outcome) -> String {
    checks(outcome).pop().unwrap()
}

fn fatbins(outcome: &Outcome) -> Value {
    outcome.json()["launch"]["devices"][0]["checks"][1]["fatbins"].clone()
}

#[test]
fn every_device_runs_the_kernel_and_loads_every_package() {
    let sandbox = machine_with_kernels(&[86], &[80]);
    install_driver(&sandbox, CUDA_12_9, "86,90", &[]);
    let outcome = sandbox.ok(LAUNCH);
    let expected = [
        "0 gpuenv passed ok",
        "0 net passed ok",
        "1 gpuenv passed ok",
        "1 net passed ok",
    ];
    assert_eq!(checks(&outcome), expected);
    assert_eq!(outcome.json()["ok"], true);
    assert_eq!(outcome.json()["launch"]["ok"], true);
    assert_eq!(fatbins(&outcome)[0]["file"], "lib/libnet.so");
    assert_eq!(fatbins(&outcome)[0]["driver_code"], 0);
}

#[test]
fn the_report_names_each_device_and_check() {
    let sandbox = machine_with_kernels(&[86], &[]);
    install_driver(&sandbox, CUDA_12_9, "86,75", &[]);
    let report = sandbox.snapshot_text(&sandbox.fails("doctor -p env --launch"));
    insta::assert_snapshot!(report);
}

#[test]
fn nothing_is_launched_unless_it_is_asked_for() {
    let sandbox = machine_with_faulty_driver("-DON_LAUNCH=creat(\"launched\", 0644)");
    assert!(sandbox.ok("doctor -p env --json").json()["launch"].is_null());
    assert!(!sandbox.exists("launched"));
    sandbox.ok(LAUNCH);
    assert!(sandbox.exists("launched"));
}

#[test]
fn flags_that_make_no_sense_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.exits(2, "doctor --launch --gpu 12.4,a100");
    sandbox.exits(2, "doctor --launch --launch-timeout 0");
    sandbox.exits(2, "doctor --launch-timeout 9");
}

#[test]
fn without_a_device_it_fails_and_says_why() {
    let mut sandbox = machine_with_kernels(&[80], &[]);
    let assert_fails = |sandbox: &Sandbox, reason: &str| {
        let report = sandbox.fails(LAUNCH).mentions(reason).json();
        assert_eq!(report["ok"], false);
        assert_eq!(report["launch"]["devices"], json!([]));
    };
    assert_fails(&sandbox, "no NVIDIA driver can be loaded: libcuda.so.1");
    Driver::link_stub().install(&sandbox, "driver");
    assert_fails(&sandbox, "libcuda.so.1 is NVIDIA's link stub");
    Driver::faulty(12090, "return 100").install(&sandbox, "driver");
    assert_fails(&sandbox, "the driver shows no device");
    Driver::faulty(12090, "return 803").install(&sandbox, "driver");
    assert_fails(&sandbox, "cuInit gave error 803");
    Driver::faulty(12090, "raise(SIGSEGV)").install(&sandbox, "driver");
    assert_fails(&sandbox, "SIGSEGV");

    // A device that is only stated cannot launch anything.
    fs::remove_file(sandbox.path("driver/libcuda.so.1")).unwrap();
    sandbox.set("GPUENV_GPU", "12.9,a100");
    sandbox.ok("doctor -p env");
    sandbox
        .fails("doctor -p env --launch")
        .mentions("Nothing was launched");
}

#[test]
fn only_the_devices_of_the_job_are_used() {
    let mut sandbox = machine_with_kernels(&[80, 90], &[]);
    install_driver(&sandbox, CUDA_12_9, "80,90", &[]);
    sandbox.set("CUDA_VISIBLE_DEVICES", "1");
    let devices = sandbox.ok(LAUNCH).json()["launch"]["devices"].clone();
    assert_eq!(devices.as_array().unwrap().len(), 1);
    assert_eq!(devices[0]["compute_capability"], "9.0");

    sandbox.set("CUDA_VISIBLE_DEVICES", "-");
    sandbox
        .fails(LAUNCH)
        .mentions("CUDA_VISIBLE_DEVICES is `-`");
}

#[test]
fn the_driver_is_the_one_that_activation_gives() {
    let script = "echo entering; export LD_LIBRARY_PATH=\"$CONDA_PREFIX/../driver\"";
    let mut sandbox = machine_with(|_, net| net.file("etc/conda/activate.d/net.sh", script));
    install_driver(&sandbox, CUDA_12_9, "80", &[]);
    sandbox.unset("LD_LIBRARY_PATH");
    sandbox
        .ok("doctor -p env --launch")
        .mentions("Launched on 1 device. The environment has no GPU code");
}

#[test]
fn a_wrong_result_fails_its_device_alone() {
    let sandbox = machine_with_kernels(&[80], &[]);
    let fault = "-DON_COPY=if (*context == 86) memory[255] ^= 1";
    install_driver(&sandbox, CUDA_12_9, "86,80", &[fault]);
    let outcome = sandbox.fails(LAUNCH);
    outcome.mentions("thread 255 gave");
    let expected = [
        "0 gpuenv failed wrong-result",
        "1 gpuenv passed ok",
        "1 net passed ok",
    ];
    assert_eq!(checks(&outcome), expected);
}

#[test]
fn a_kernel_that_does_not_run_fails() {
    let cases = [
        ("return SUCCESS", "wrong-result", "thread 0 gave 0"),
        (
            "return 719",
            "driver-error",
            "cuLaunchKernel gave error 719",
        ),
        ("raise(SIGSEGV)", "crashed", "SIGSEGV"),
        ("exit(0)", "crashed", "ended without an answer"),
    ];
    for (statement, code, words) in cases {
        let sandbox = machine_with_faulty_driver(&format!("-DON_LAUNCH={statement}"));
        let outcome = sandbox.fails(LAUNCH);
        outcome.mentions(words);
        assert_eq!(checks(&outcome), [format!("0 gpuenv failed {code}")]);
    }
}

#[test]
fn a_driver_that_lacks_a_function_fails() {
    for function in ["cuDevicePrimaryCtxRetain", "cuMemcpyDtoH_v2"] {
        machine_with_faulty_driver(&format!("-D{function}=renamed"))
            .fails(LAUNCH)
            .mentions(&format!("has no function {function}"));
    }
}

/// Writes the process's id into the file `hanging`, and never returns.
const HANG: &str = "dprintf(creat(\"id\", 0644), \"%d\", getpid()); rename(\"id\", \"hanging\"); \
                    for (;;) pause()";

#[test]
fn a_driver_that_hangs_is_given_up_on_and_killed() {
    let sandbox = machine_with_faulty_driver(&format!("-DON_LAUNCH={HANG}"));
    let outcome = sandbox.fails(LAUNCH_BRIEFLY);
    assert_eq!(checks(&outcome), ["0 gpuenv failed timed-out"]);
    wait_until("the child is gone", || {
        !is_running(&sandbox.read("hanging"))
    });
}

#[test]
fn a_hanging_child_dies_with_gpuenv() {
    let sandbox = machine_with_faulty_driver(&format!("-DON_FATBIN={HANG}"));
    let mut gpuenv = start_with_log(&sandbox, LAUNCH, "log");
    wait_until("the driver hangs", || sandbox.exists("hanging"));
    gpuenv.kill().unwrap();
    gpuenv.wait().unwrap();
    wait_until("the child is gone", || {
        !is_running(&sandbox.read("hanging"))
    });
}

#[test]
fn errors_209_and_222_are_the_drivers_verdict() {
    let sandbox = machine_with_kernels(&[86], &[80]);
    install_driver(&sandbox, CUDA_12_4, "75", &[]);
    let outcome = sandbox.fails(LAUNCH);
    assert_eq!(last_check(&outcome), "0 net failed no-kernel-image");
    assert_eq!(fatbins(&outcome)[0]["driver_code"], 209);

    install_driver(&sandbox, CUDA_12_4, "90", &[]);
    let outcome = sandbox.fails(LAUNCH);
    assert_eq!(last_check(&outcome), "0 net failed driver-too-old");
    outcome.mentions("error 222 (CUDA_ERROR_UNSUPPORTED_PTX_VERSION)");
}

#[test]
fn a_disagreement_with_the_driver_is_reported_as_such() {
    for code in [209, 222] {
        let sandbox = machine_with_faulty_driver(&format!("-DON_FATBIN=return {code}"));
        sandbox.ok("doctor -p env");
        sandbox
            .fails("doctor -p env --launch")
            .mentions("error[disagreement]")
            .mentions(&format!(
                "is `native`, but cuModuleLoadData gave error {code}"
            ))
            .mentions("the driver is right");
    }

    let sandbox = machine_with_kernels(&[90], &[]);
    install_driver(&sandbox, CUDA_12_9, "80", &["-DON_FATBIN=return SUCCESS"]);
    let outcome = sandbox.fails(LAUNCH);
    assert_eq!(outcome.findings(), ["no-kernel-image"]);
    assert_eq!(last_check(&outcome), "0 net warning disagreement");
    assert_eq!(outcome.json()["launch"]["ok"], true);
}

#[test]
fn another_error_is_no_verdict_and_a_crash_is_a_failure() {
    let outcome = machine_with_faulty_driver("-DON_FATBIN=return 2").ok(LAUNCH);
    assert_eq!(last_check(&outcome), "0 net warning not-judged");
    let outcome = machine_with_faulty_driver("-DON_FATBIN=raise(SIGBUS)").fails(LAUNCH);
    assert_eq!(last_check(&outcome), "0 net failed crashed");
}

#[test]
fn each_kind_of_fatbin_is_tried_once_and_the_best_counts() {
    let sandbox = machine_with(|sandbox, mut net| {
        for capability in 50..62 {
            let library = kernel_library(sandbox, &[capability], &[]);
            net = net.file(&format!("lib/lib{capability}.so"), library);
        }
        let library = kernel_library(sandbox, &[80], &[]);
        net.file("lib/libcore.so", &library)
            .file("lib/libtwin.so", &library)
    });
    install_driver(&sandbox, CUDA_12_9, "80", &[]);
    let outcome = sandbox.ok(LAUNCH);
    outcome.mentions("loaded 1 of 8 fatbins");
    assert_eq!(fatbins(&outcome)[0]["file"], "lib/libcore.so");
    assert_eq!(fatbins(&outcome)[1]["driver_code"], 209);
}

/// Such a library runs, because the driver links its PTX when the program starts.
#[test]
fn code_that_must_be_linked_first_raises_no_alarm() {
    let fatbin = |section: &str, kind: u32| {
        format!(
            "__attribute__((section(\"{section}\"))) const unsigned fatbin_{kind}[20] = \
             {{0xBA55ED50, 0x100001, 64, 0, {kind}, 64, 0, 0, 0, 0, 0x70008, 60}};"
        )
    };
    let (ptx, machine_code) = (1, 2);
    let source = fatbin(".nv_fatbin", machine_code) + &fatbin("__nv_relfatbin", ptx);
    let sandbox = machine_with(|sandbox, net| {
        net.file("lib/libnet.so", compile_library(sandbox, &source, &[]))
    });
    install_driver(&sandbox, CUDA_12_9, "80", &[]);
    let outcome = sandbox.ok(LAUNCH);
    assert_eq!(last_check(&outcome), "0 net warning not-judged");
    assert_eq!(fatbins(&outcome)[0]["driver_code"], 209);
}

/// A machine with two devices, whose `env` is a virtual environment with the stand-in torch.
fn machine_with_torch() -> (Sandbox, String) {
    let python = HostPython::find();
    let mut sandbox = Sandbox::new();
    let site = format!("env/{}", python.site_packages());
    let torch = include_str!("support/stand_in_torch.py");
    add_wheel(&sandbox, &site, "torch", "torch.py", torch.as_bytes());
    let home = std::path::Path::new(&python.executable).parent().unwrap();
    sandbox.write("env/pyvenv.cfg", format!("home = {}\n", home.display()));
    fs::create_dir(sandbox.path("env/bin")).unwrap();
    symlink(&python.executable, sandbox.path("env/bin/python")).unwrap();
    // A project's own module of that name must not be taken for the environment's.
    sandbox.write("torch.py", "raise SystemExit");

    install_driver(&sandbox, CUDA_12_9, "80,80", &[]);
    hide_outside_drivers(&mut sandbox);
    sandbox.set("LD_LIBRARY_PATH", "{root}/driver");
    (sandbox, site)
}

fn add_wheel(sandbox: &Sandbox, site: &str, name: &str, file: &str, content: &[u8]) {
    let metadata = format!("{site}/{name}-1.0.dist-info");
    let fields = format!("Name: {name}\nVersion: 1.0\n");
    sandbox.write(&format!("{metadata}/METADATA"), fields);
    sandbox.write(&format!("{metadata}/RECORD"), format!("{file},,\n"));
    sandbox.write(&format!("{site}/{file}"), content);
}

#[test]
fn wheels_are_loaded_and_frameworks_run_on_each_device() {
    let (mut sandbox, site) = machine_with_torch();
    let library = kernel_library(&sandbox, &[80], &[]);
    add_wheel(&sandbox, &site, "ops", "ops.so", &library);
    sandbox.ok(LAUNCH).mentions("agree with the CPU's");
    assert!(!sandbox.exists(&format!("{site}/__pycache__")));

    sandbox
        .set("TORCH_FAULT", "wrong")
        .set("TORCH_FAULTY_DEVICE", "cuda:1");
    let expected = [
        "0 gpuenv passed ok",
        "0 ops passed ok",
        "0 pytorch passed ok",
        "1 gpuenv passed ok",
        "1 ops passed ok",
        "1 pytorch failed wrong-result",
    ];
    assert_eq!(checks(&sandbox.fails(LAUNCH)), expected);
}

#[test]
fn a_framework_that_does_not_compute_on_the_device_fails() {
    let (mut sandbox, _) = machine_with_torch();
    let cases = [
        ("nan", "wrong-result", "it gave nan"),
        ("raise", "framework-error", "RuntimeError: CUDA error"),
        ("crash", "crashed", "Could not load library libcudnn_ops"),
        ("exit", "crashed", "ended without an answer"),
        ("cpu-build", "cpu-build", "is a CPU build"),
        ("hang", "timed-out", "no answer in 5 s"),
    ];
    for (fault, code, words) in cases {
        sandbox.set("TORCH_FAULT", fault);
        let line = if fault == "hang" {
            LAUNCH_BRIEFLY
        } else {
            LAUNCH
        };
        let outcome = sandbox.fails(line);
        outcome.mentions(words);
        assert_eq!(checks(&outcome)[1], format!("0 pytorch failed {code}"));
    }
}

#[test]
fn a_cpu_build_beside_a_framework_that_ran_is_a_warning() {
    let (sandbox, site) = machine_with_torch();
    let module = b"def build_info(): return {'USE_CUDA': False}";
    add_wheel(&sandbox, &site, "xgboost", "xgboost.py", module);
    assert_eq!(
        last_check(&sandbox.ok(LAUNCH)),
        "1 xgboost warning cpu-build"
    );
}
