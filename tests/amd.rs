//! An AMD GPU is found, gets its own builds, and has them checked.

use crate::support::{
    native::{amd_library, hide_outside_drivers, kernel_library, stand_in_for_system_files},
    outcome::column,
    package::package,
    python_sandbox::{PythonSandbox, wheel_scenarios},
    sandbox::Sandbox,
    wheel::wheel,
};

fn sandbox_with_builds() -> Sandbox {
    let sandbox = Sandbox::with(&[]);
    let rocm = |dist, targets| package(dist).file("lib/libnet.so", amd_library(&sandbox, targets));
    let builds = [
        package("net-2-cpu_0"),
        package("net-2-cuda124_100").needs(&["__cuda"]),
        rocm("net-2-rocm72_0", &["gfx942", "gfx11-generic"]),
        rocm("net-1-hip_0", &["gfx90a:xnack-", "gfx1030"]).needs(&["__amdgpu"]),
        package("tool-1-cpu_0"),
        package("tool-1-cuda124_0").needs(&["__cuda"]),
    ];
    sandbox.publish("channel", &builds);
    sandbox
}

#[test]
fn each_card_gets_the_newest_conda_build_with_its_code() {
    let sandbox = sandbox_with_builds();
    for (card, build) in [
        ("mi300x", "net-2-rocm72_0"),
        ("rx7800xt", "net-2-rocm72_0"),
        ("mi250x", "net-1-hip_0"),
        ("gfx90a:xnack+", "net-2-cpu_0"),
        ("12.4,a100", "net-2-cuda124_100"),
    ] {
        sandbox.ok(&format!("create -y -p env --gpu {card} net"));
        assert_eq!(sandbox.installed("env"), [build], "{card}");
    }
    sandbox
        .ok("create -d --gpu gfx942 net")
        .mentions("AMD gfx942")
        .mentions("the newest ROCm build that fits");
    sandbox
        .ok("create -d --gpu rx6700xt net")
        .mentions("HSA_OVERRIDE_GFX_VERSION=10.3.0");
}

#[test]
fn without_a_rocm_build_the_cpus_is_taken_and_said_to_be() {
    let sandbox = sandbox_with_builds();
    let plan = sandbox.ok("create -d --json --gpu gfx942 tool");
    assert_eq!(
        plan.warns_of("cpu-fallback")
            .mentions("no ROCm build of `tool`")
            .linked(),
        ["tool-1-cpu_0"]
    );
    sandbox.fails("create -d --gpu gfx942 --require-gpu tool");
    sandbox.ok("create -d --gpu gfx942 --require-gpu net");
}

#[test]
fn a_bad_target_says_what_is_wrong() {
    let sandbox = sandbox_with_builds();
    for (target, words) in [
        ("mi3000", "nor a known card"),
        ("gfx942,mi3000", "`mi3000` is neither"),
        ("a100,mi300x", "one `--gpu` for each"),
        ("12.4,gfx942", "is an AMD GPU"),
    ] {
        sandbox
            .fails(&format!("create -d --json --gpu {target} net"))
            .has_error("bad-target")
            .mentions(words);
    }
}

#[test]
fn the_probe_takes_the_largest_card_and_no_lone_integrated_one() {
    let mut sandbox = sandbox_with_builds();
    hide_outside_drivers(sandbox.enable_probe());
    stand_in_for_system_files(&mut sandbox, "machine");
    let add_node = |node: u8, version: u32, simds: u32| {
        sandbox.write(
            &format!("machine/sys/class/kfd/kfd/topology/nodes/{node}/properties"),
            format!("simd_count {simds}\nsimd_per_cu 2\ngfx_target_version {version}\n"),
        );
    };
    add_node(0, 0, 0);
    add_node(1, 100_306, 4);
    assert_eq!(sandbox.ok("gpu --json").json()["state"], "no-driver");

    add_node(2, 90_010, 208);
    add_node(3, 110_000, 192);
    sandbox.write("machine/dev/kfd/not-a-device", "");
    sandbox
        .ok("create -d net")
        .mentions("/dev/kfd cannot be opened");

    std::fs::remove_dir_all(sandbox.path("machine/dev/kfd")).unwrap();
    sandbox.write("machine/dev/kfd", "");
    sandbox
        .ok("gpu")
        .mentions("--gpu gfx90a")
        .mentions("ROCm builds");
    sandbox.write("node.json", sandbox.ok("gpu --json").stdout);
    sandbox
        .ok("create -d --gpu @node.json net")
        .mentions("AMD gfx90a");
    sandbox.ok("create -y -p env net");
    assert_eq!(sandbox.installed("env"), ["net-1-hip_0"]);
    sandbox
        .ok("doctor -p env --launch")
        .mentions("gfx90a (AMD)")
        .mentions("only frameworks are launched");
}

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        torch_comes_from_the_index_that_has_code_for_the_card,
        only_the_cards_own_kernel_wheels_come_and_never_a_placeholder,
        one_lock_serves_a_mixed_fleet,
        a_wheel_with_both_vendors_code_is_judged_for_each,
        a_cuda_torch_is_refused_and_sync_moves_it,
        one_file_gives_jax_the_plug_in_of_each_vendor,
    ],
}

fn publish_packages(sandbox: &PythonSandbox) {
    sandbox.publish_wheels(&[wheel("torch", "2.13.0"), wheel("other", "1")]);
    for (variant, release) in [
        ("cpu", "2.13.0"),
        ("cu126", "2.13.0"),
        ("rocm7.2", "2.13.0"),
        ("rocm6.4", "2.8.0"),
    ] {
        sandbox.publish_for_pytorch(variant, &[wheel("torch", &format!("{release}+{variant}"))]);
    }
}

fn torch_comes_from_the_index_that_has_code_for_the_card(sandbox: PythonSandbox) {
    for (card, line, torch) in [
        ("mi300x", "torch", "2.13.0+rocm7.2"),
        ("mi300x", "torch<2.9", "2.8.0+rocm6.4"),
        ("gfx1031", "torch", "2.13.0+cpu"),
    ] {
        let report = sandbox.create(card, &[line]);
        assert_eq!(sandbox.wheels(), [format!("torch-{torch}")]);
        assert_eq!(
            report.warnings().contains(&"cpu-fallback".to_owned()),
            torch.ends_with("cpu")
        );
    }
    sandbox.ok("env remove -y -p env");
    sandbox
        .fails_to_create("mi355x", &["torch==2.8.0+rocm6.4"])
        .mentions("has no kernels for gfx950");
}

fn only_the_cards_own_kernel_wheels_come_and_never_a_placeholder(sandbox: PythonSandbox) {
    let torch = wheel("torch", "2.14.0+rocm7.14").requires("rocm-sdk-core");
    let torch = torch
        .extra("device-gfx942", "amd-torch-device-gfx942")
        .extra("device-gfx1100", "amd-torch-device-gfx1100");
    sandbox.publish_for_pytorch(
        "rocm7.14",
        &[
            torch,
            wheel("rocm-sdk-core", "7.14.0"),
            wheel("amd-torch-device-gfx942", "2.14.0"),
            wheel("amd-torch-device-gfx1100", "2.14.0"),
        ],
    );
    sandbox.publish_wheels(&[wheel("rocm-sdk-core", "99")]);

    sandbox.create("gfx942", &["torch"]);
    sandbox.ok("pip install -y -p env other");
    assert_eq!(
        sandbox.wheels(),
        [
            "amd-torch-device-gfx942-2.14.0",
            "other-1",
            "rocm-sdk-core-7.14.0",
            "torch-2.14.0+rocm7.14"
        ]
    );
    sandbox.ok("install -y -p env --gpu gfx1100");
    assert_eq!(
        sandbox.wheels()[..2],
        ["amd-torch-device-gfx1100-2.14.0", "other-1"]
    );

    sandbox.ok("lock --gpu gfx942");
    sandbox
        .fails("create -d -f gpuenv.lock --gpu gfx1100")
        .mentions("no kernels for gfx1100");
    sandbox.create("gfx90a", &["torch"]);
    assert_eq!(sandbox.wheels(), ["torch-2.13.0+rocm7.2"]);
}

fn one_lock_serves_a_mixed_fleet(sandbox: PythonSandbox) {
    sandbox.write_environment(&[], &["torch"]);
    sandbox.ok("lock --gpu none --gpu 12.6,a100 --gpu gfx942");
    assert!(
        sandbox
            .read("gpuenv.lock")
            .contains("gpuenv_lock_version: 2")
    );
    for (target, variant) in [
        ("mi325x", "rocm7.2"),
        ("rx7900xtx", "rocm7.2"),
        ("gfx1010", "cpu"),
        ("12.8,h100", "cu126"),
        ("11.4,t4", "cpu"),
        ("none", "cpu"),
    ] {
        sandbox.ok(&format!("create -y -p env -f gpuenv.lock --gpu {target}"));
        assert_eq!(
            sandbox.wheels(),
            [format!("torch-2.13.0+{variant}")],
            "{target}"
        );
    }
}

fn a_wheel_with_both_vendors_code_is_judged_for_each(sandbox: PythonSandbox) {
    for program in ["cc", "as", "ld"] {
        sandbox.add_to_path(program);
    }
    let both = |version, targets| {
        wheel("both", version)
            .file("a.so", amd_library(&sandbox, targets))
            .file("n.so", kernel_library(&sandbox, &[80], &[]))
    };
    sandbox.publish_wheels(&[both("2", &["gfx942"]), both("1", &["gfx90a", "gfx942"])]);
    sandbox
        .create("mi250", &["both"])
        .mentions("both 2 has no kernels for gfx90a");
    assert_eq!(sandbox.wheels(), ["both-1"]);
    for (target, verdict, status) in [
        ("gfx942", "native", 0),
        ("gfx942,gfx950", "none", 1),
        ("12.4,a100", "native", 0),
    ] {
        let report = sandbox
            .exits(status, &format!("doctor --json -p env --gpu {target}"))
            .json();
        assert_eq!(column(&report["kernels"], "verdict"), [verdict], "{target}");
    }
}

fn a_cuda_torch_is_refused_and_sync_moves_it(sandbox: PythonSandbox) {
    sandbox.publish_for_pytorch("cu118", &[wheel("torch", "2.1.0+cu118")]);
    sandbox
        .fails_to_create("gfx942", &["torch==2.1.0+cu118"])
        .mentions("is a CUDA build");
    sandbox.ok("sync -y --gpu gfx942");
    assert_eq!(sandbox.wheels_in(".gpuenv"), ["torch-2.8.0+rocm6.4"]);
}

fn one_file_gives_jax_the_plug_in_of_each_vendor(sandbox: PythonSandbox) {
    let jax = wheel("jax", "0.12.1")
        .extra("cuda12", "jax-cuda12-plugin")
        .extra("rocm7-local", "jax-rocm7-plugin");
    sandbox.publish_wheels(&[
        jax,
        wheel("jax-cuda12-plugin", "0.12.1"),
        wheel("jax-rocm7-plugin", "0.12.1"),
    ]);
    sandbox
        .create("gfx942", &["jax[cuda12]"])
        .does_not_warn_of("cpu-fallback");
    assert_eq!(sandbox.wheels(), ["jax-0.12.1", "jax-rocm7-plugin-0.12.1"]);
}
