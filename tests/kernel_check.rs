//! An install checks that its CUDA builds have kernels for the target's devices.

use serde_json::json;

use crate::support::{
    kernel_builds::sandbox_with_kernels,
    native::kernel_library,
    package::{Package, package},
    sandbox::Sandbox,
    server::Server,
};

#[test]
fn a_build_without_kernels_is_replaced_and_remembered() {
    let sandbox = sandbox_with_kernels();
    // A dry run downloads nothing, so it cannot know yet.
    sandbox
        .ok("create -d --gpu 12.9,t4 net")
        .mentions("CUDA 12.9");
    sandbox
        .ok("create -y --json -p env --gpu 12.9,t4 net")
        .warns_of("no-kernel-image");
    assert_eq!(sandbox.installed("env"), ["net-1-cuda124_0"]);

    sandbox
        .ok("why net -p env")
        .mentions("net 2 has no kernels for sm_75");
    sandbox
        .ok("why net net --gpu 12.9,t4")
        .mentions("net 1 cuda124_0");
    sandbox
        .ok("search net --gpu 12.9,t4")
        .mentions("no: has no kernels for sm_75");

    // What was learnt outlasts the packages in the cache, and applies to other targets.
    sandbox.ok("clean -y --all");
    let plan = sandbox.ok("create -d --json --gpu 12.8,a100 net");
    assert_eq!(plan.linked(), ["net-2-cpu_0"]);
}

/// A package with machine code for one compute capability.
fn package_with_kernels(sandbox: &Sandbox, dist: &str, capability: u32) -> Package {
    let library = kernel_library(sandbox, &[capability], &[]);
    package(dist).file(&format!("lib/lib{dist}.so"), library)
}

#[test]
fn a_cuda_dependency_is_replaced_but_a_library_below_it_is_only_warned_of() {
    let sandbox = Sandbox::with(&[]);
    let packages = [
        package("app-1-0").needs(&["solo"]),
        package_with_kernels(&sandbox, "solo-2-cuda124_0", 90),
        package_with_kernels(&sandbox, "solo-1-cuda124_0", 70).needs(&["extra"]),
        package_with_kernels(&sandbox, "extra-4-cuda124_0", 80),
    ];
    sandbox.publish("channel", &packages);
    sandbox
        .ok("create -y -p env --gpu 12.4,t4 --require-gpu app")
        .mentions("only for 90, so it is passed over")
        .mentions("only for 80; what uses that library");
    assert_eq!(
        sandbox.installed("env"),
        ["app-1-0", "extra-4-cuda124_0", "solo-1-cuda124_0"]
    );
}

#[test]
fn a_pinned_build_without_kernels_is_refused_unless_allowed() {
    let sandbox = sandbox_with_kernels();
    sandbox
        .fails("create -y -p env --gpu 12.9,t4 net=2=cuda*")
        .mentions("no kernels for sm_75");
    let outcome =
        sandbox.ok("create -y --json -p env --gpu 12.9,t4 --allow-unsuitable net=2=cuda*");
    assert_eq!(outcome.warnings(), ["no-kernel-image"]);
    assert_eq!(sandbox.installed("env"), ["net-2-cuda129_0"]);
}

#[test]
fn the_search_for_kernels_ends_after_three_more_builds() {
    let sandbox = Sandbox::with(&[]);
    let library = kernel_library(&sandbox, &[90], &[]);
    let mut packages = vec![package("net-6-cpu_0")];
    for version in 1..=6 {
        let dist = format!("net-{version}-cuda120_0");
        packages.push(package(&dist).file("lib/libnet.so", &library));
    }
    sandbox.publish("channel", &packages);
    let server = Server::start(&sandbox);
    let channels = format!("--override-channels -c {}", server.channel_url());

    sandbox
        .ok(&format!("create -y -p env {channels} --gpu 12.4,t4 net"))
        .mentions("cpu-fallback")
        .mentions("`gpuenv update net` tries the next builds");
    assert_eq!(server.requests("cuda120_0.conda").len(), 4);
    assert_eq!(sandbox.installed("env"), ["net-6-cpu_0"]);

    sandbox.ok(&format!("update -y -p env {channels} net"));
    assert_eq!(server.requests("cuda120_0.conda").len(), 6);
}

#[test]
fn a_truncated_binary_has_no_verdict() {
    const PARTS: usize = 40;
    let sandbox = Sandbox::with(&[]);
    let whole = kernel_library(&sandbox, &[90], &[]);
    let mut net = package("net-1-cuda120_0");
    for part in 1..PARTS {
        let length = whole.len() * part / PARTS;
        net = net.file(&format!("lib/lib{part}.so"), &whole[..length]);
    }
    sandbox.publish("channel", &[net]);

    let outcome = sandbox.ok("create -y --json -p env --gpu 12.4,t4 net");
    assert!(outcome.warnings().is_empty());
    let report = sandbox.ok("doctor --json -p env").json();
    assert_eq!(report["kernels"], json!([]));
}
