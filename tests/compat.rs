//! `--with-compat` gives an old driver a newer CUDA, and loads the library only where it works.

use crate::support::{
    native::{Driver, compile_library, hide_outside_drivers, stand_in_for_system_files},
    package::{Package, package},
    sandbox::Sandbox,
};

const OLD: [&str; 1] = ["net-1-cuda124_0"];
const LIFTED: [&str; 2] = ["cuda-compat-impl-590.48.01-0", "net-2-cuda130_0"];

/// A package whose library has this note, and this `cuInit`.
fn compat_package(sandbox: &Sandbox, version: &str, note: &str, on_init: &str) -> Package {
    let note = format!(
        r#"__attribute__((section(".note.cuda.fwd_compatibility"))) const char note[] = "header......NVIDIA\0" {note:?};"#
    );
    let source = format!("{}\n{note}", include_str!("support/c/driver.c"));
    let library = compile_library(
        sandbox,
        &source,
        &[
            "-DVERSION=13010",
            "-DDEVICES=80",
            &format!("-DON_INIT={on_init}"),
        ],
    );
    let file = format!("libcuda.so.{version}");
    package(&format!("cuda-compat-impl-{version}-0"))
        .file(&format!("cuda-compat/{file}"), library)
        .link("cuda-compat/libcuda.so.1", &file)
}

fn sandbox_with(branches: &str, on_init: &str) -> Sandbox {
    let sandbox = Sandbox::with(&[]);
    let packages = [
        compat_package(
            &sandbox,
            "590.48.01",
            &format!(r#"{{"CUDA version":"13.1","driver":[{branches}]}}"#),
            on_init,
        ),
        compat_package(
            &sandbox,
            "595.45.04",
            r#"{"CUDA version":"13.2","driver":[535,570]}"#,
            on_init,
        ),
        package("net-1-cuda124_0").needs(&["__cuda"]),
        package("net-2-cuda130_0").needs(&["__cuda"]),
        package("other-1-0"),
    ];
    sandbox.publish("channel", &packages);
    sandbox
}

#[test]
fn the_library_for_the_branch_is_added_remembered_and_removed() {
    let sandbox = sandbox_with("550", "");
    sandbox.fails("create -d --gpu 12.4,a100 net=2").mentions(
        "`--with-compat` adds a library to the environment with which this driver runs CUDA 13.1",
    );
    sandbox.ok("create -y -p env --gpu 12.4,a100 net");
    assert_eq!(sandbox.installed("env"), OLD);
    sandbox.ok("install -y -p env --with-compat");
    assert_eq!(sandbox.installed("env"), LIFTED);
    sandbox.ok("doctor -p env --gpu 12.4,a100");

    sandbox.ok("install -y -p env --gpu 12.2,a100 other");
    assert_eq!(sandbox.installed("env")[0], "cuda-compat-impl-595.45.04-0");
    sandbox.ok("remove -y -p env cuda-compat-impl other");
    sandbox.ok("install -y -p env net");
    assert_eq!(sandbox.installed("env"), OLD);
}

#[test]
fn a_lock_remembers_it() {
    let sandbox = sandbox_with("550", "");
    sandbox.write("environment.yml", "dependencies: [net]\n");
    sandbox.ok("lock --gpu 12.4,a100 --with-compat");
    sandbox.ok("lock --check");
    sandbox.ok("lock --update");
    sandbox.ok("create -y -p env -f gpuenv.lock --gpu 12.4,a100");
    assert_eq!(sandbox.installed("env"), LIFTED);
    sandbox.fails("create -d -f gpuenv.lock --gpu 12.4,rtx3090");
    sandbox.fails("create -d -f gpuenv.lock --gpu 12.5,a100");
}

#[test]
fn what_it_cannot_serve_is_refused() {
    let sandbox = sandbox_with("535", "");
    for (target, words) in [
        ("12.4,rtx4090", "such as the rtx4090"),
        ("12.5,a100", "driver branches 535, 550"),
        (
            "12.4,a100",
            "does not say that it gives CUDA 13.1 to driver branch 550",
        ),
    ] {
        sandbox
            .fails(&format!(
                "create -y -p env --with-compat --gpu {target} net"
            ))
            .mentions(words);
    }
    assert!(!sandbox.exists("env"));
    sandbox.ok("create -y -p env --with-compat --gpu 13.2,a100 net");
    assert_eq!(sandbox.installed("env"), LIFTED[1..]);
}

#[test]
fn one_shared_environment_loads_it_only_under_a_listed_older_driver() {
    let mut sandbox = sandbox_with("550", "");
    sandbox.ok("create -y -p env --with-compat --gpu 12.4,a100 net");
    stand_in_for_system_files(&mut sandbox, "machine");
    sandbox.write(
        "which.py",
        "import ctypes; ctypes.CDLL('libcuda.so.1'); print(open('/proc/self/maps').read())",
    );
    Driver::working(12040).install(&sandbox, "system");
    let python = crate::support::tools::tool("python3");

    for inherited in ["{root}/system", "{root}/env/cuda-compat:{root}/system"] {
        sandbox.set("LD_LIBRARY_PATH", inherited);
        for (driver, loaded) in [
            ("550.54.15", "env/cuda-compat/libcuda"),
            ("560.35.03", "system/libcuda"),
            ("595.45.04", "system/libcuda"),
        ] {
            sandbox.write("machine/proc/driver/nvidia/version", format!("NVRM version: NVIDIA UNIX x86_64 Kernel Module  {driver}  Tue Mar  5 2024\nGCC version: 12.2.0\n"));
            sandbox
                .ok(&format!("run -p env {} which.py", python.display()))
                .mentions(loaded);
        }
    }
}

#[test]
fn on_this_machines_gpu_the_library_has_to_start() {
    for (on_init, status) in [("", 0), ("return 804", 1)] {
        let mut sandbox = sandbox_with("550", on_init);
        Driver::working(12040).install(&sandbox, "system");
        hide_outside_drivers(
            sandbox
                .enable_probe()
                .set("LD_LIBRARY_PATH", "{root}/system"),
        );
        sandbox.exits(status, "create -y -p env --with-compat net");
        assert_eq!(sandbox.exists("env"), status == 0);

        // An active environment's library does not pass for the host's driver.
        sandbox.set("LD_LIBRARY_PATH", "{root}/env/cuda-compat:{root}/system");
        assert_eq!(sandbox.ok("gpu --json").json()["cuda"], "12.4");
    }
}
