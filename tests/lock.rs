//! One lock for many machines, and other tools' locks.

use std::fs;

use crate::support::{
    outcome::Outcome,
    package::{package, subdir},
    sandbox::Sandbox,
    scenario::ranking_sandbox,
};

/// A sandbox with a lock for four kinds of machine, and without the index that it was made from.
fn sandbox_with_fleet_lock() -> Sandbox {
    let sandbox = ranking_sandbox();
    sandbox.write(
        "environment.yml",
        "name: fleet\ndependencies: [net, python]\nvariables: {A: b}",
    );
    sandbox.ok("lock --gpu none --gpu 11.8 --gpu 12.9 --gpu 13.0,h100");
    fs::remove_file(sandbox.path(&format!("main/{}/repodata.json", subdir()))).unwrap();
    sandbox
}

#[track_caller]
fn assert_fleet_has(sandbox: &Sandbox, build: &str) {
    let installed = sandbox.installed("root/envs/fleet");
    let has = |start: &str| installed.iter().any(|dist| dist.starts_with(start));
    assert!(has(build), "no {build} in {installed:?}");
    // All targets share one Python, though the CPU build would take a newer one.
    assert!(has("python-3.12.0-0"), "{installed:?}");
}

fn apply_fleet_lock(sandbox: &mut Sandbox, verb: &str, machine: &str) -> Outcome {
    sandbox.set("GPUENV_GPU", machine);
    sandbox.ok(&format!("{verb} -y --json -n fleet -f gpuenv.lock"))
}

#[test]
fn each_machine_takes_the_best_that_it_can_run() {
    let mut sandbox = sandbox_with_fleet_lock();
    let steps = [
        ("create", "none", "net-3.0-cpu"),
        ("install", "11.8", "net-1.0-cuda118"),
        ("install", "13.2,h100", "net-2.0-cuda130"),
        ("install", "13.0,v100", "net-2.0-cuda129"),
    ];
    for (verb, machine, build) in steps {
        let outcome = apply_fleet_lock(&mut sandbox, verb, machine);
        assert_fleet_has(&sandbox, build);
        assert_ne!(outcome.warnings(), ["cpu-fallback"], "{machine}");
    }

    let too_old = apply_fleet_lock(&mut sandbox, "install", "10.2");
    assert_fleet_has(&sandbox, "net-3.0-cpu");
    assert_eq!(too_old.warnings(), ["cpu-fallback"]);
    assert_eq!(sandbox.ok("run -n fleet sh -c 'echo $A'").stdout, "b\n");
}

#[test]
fn require_gpu_refuses_a_lock_whose_cuda_builds_need_a_newer_driver() {
    let mut sandbox = sandbox_with_fleet_lock();
    sandbox.set("GPUENV_GPU", "10.2");
    sandbox
        .fails("create -d --require-gpu -f gpuenv.lock")
        .mentions("locked for 11.8")
        .mentions("CUDA 10.2");
}

#[test]
fn lock_environment_overrides_the_choice_for_the_machine() {
    let sandbox = sandbox_with_fleet_lock();
    let create = "create -y -n fleet -f gpuenv.lock --gpu 12.9";
    sandbox.ok(create);
    assert_fleet_has(&sandbox, "net-2.0-cuda129");
    sandbox.ok(&format!("{create} --lock-environment cuda-11-8"));
    assert_fleet_has(&sandbox, "net-1.0-cuda118");
    sandbox.ok(&format!("{create} --lock-environment cpu"));
    assert_fleet_has(&sandbox, "net-3.0-cpu");
}

#[test]
fn an_unknown_lock_environment_is_refused_with_those_that_there_are() {
    let sandbox = sandbox_with_fleet_lock();
    sandbox
        .fails("create -y --json -p env -f gpuenv.lock --lock-environment absent")
        .has_error("no-target-fits")
        .mentions("nothing for `absent`")
        .mentions("it has `cpu`")
        .mentions("it has `cuda-13-0-sm90`");
    assert!(!sandbox.exists("env"));
}

/// A sandbox with a lock of version 1 of `a` and `b`, whose channel has since got newer ones.
fn sandbox_with_old_lock() -> Sandbox {
    let sandbox = Sandbox::with(&["a-1-0", "b-1-0"].map(package));
    sandbox.write("environment.yml", "dependencies: [a, b]");
    sandbox.ok("lock --gpu none --gpu 12.4");
    let newer = ["a-1-0", "b-1-0", "a-2-0", "b-2-0", "c-1-0"].map(package);
    sandbox.publish("channel", &newer);
    sandbox
}

#[test]
fn the_check_fails_without_a_lock() {
    let sandbox = Sandbox::with(&[package("a-1-0")]);
    sandbox.write("environment.yml", "dependencies: [a]");
    sandbox.fails("lock --check").mentions("does not exist");
}

#[test]
fn neither_new_versions_nor_a_reordered_file_change_a_lock() {
    let sandbox = sandbox_with_old_lock();
    let first = sandbox.read("gpuenv.lock");
    sandbox.write("environment.yml", "# reordered\ndependencies: [b, a]");
    sandbox.ok("lock --check");
    sandbox.ok("lock");
    assert_eq!(sandbox.read("gpuenv.lock"), first);
}

#[test]
fn locking_again_keeps_what_fits_until_told_to_update() {
    let sandbox = sandbox_with_old_lock();
    sandbox.write("environment.yml", "dependencies: [a, b, c]");
    sandbox.fails("lock --check").mentions("stale");
    for (line, expected) in [
        ("lock", ["a-1-0", "b-1-0", "c-1-0"]),
        ("lock --update b", ["a-1-0", "b-2-0", "c-1-0"]),
        ("lock --update", ["a-2-0", "b-2-0", "c-1-0"]),
    ] {
        sandbox.ok(line);
        sandbox.ok("install -y -p env -f gpuenv.lock");
        assert_eq!(sandbox.installed("env"), expected, "{line}");
    }
}

#[test]
fn a_lock_is_not_written_over_another_file() {
    sandbox_with_old_lock()
        .fails("lock -o environment.yml")
        .mentions("not a gpuenv lock");
}

// In these locks, `sandbox_with_literal_lock` fills in the words in capitals.

const PIXI_LOCK: &str = "\
version: 6
environments:
  default:
    channels: []
    packages:
      SUBDIR:
      - conda: URL
packages:
- conda: URL
  subdir: SUBDIR
  sha256: SHA
  depends: [__cuda]
";

const CONDA_LOCK: &str = "\
version: 1
metadata:
  content_hash: {}
  channels: []
  platforms: [SUBDIR]
  sources: []
package:
- name: net
  version: '1'
  manager: conda
  platform: SUBDIR
  dependencies: {__cuda: ''}
  url: 'URL'
  hash: {md5: MD5, sha256: SHA}
  category: main
  optional: false
";

/// gpuenv's own lock is this header before a lock in pixi's format. Version 1 must always open.
const GPUENV_HEADER: &str = "\
#: gpuenv_lock_version: 1
#: targets: {default: none}
#: inputs: {SUBDIR: {specs: [net]}}
";

/// A sandbox with one CUDA package, and a lock of it in this file.
fn sandbox_with_literal_lock(file: &str, template: &str) -> Sandbox {
    let net = package("net-1-cuda120_0").needs(&["__cuda"]);
    let built = net.build();
    let sandbox = Sandbox::with(&[net]);
    let channel = sandbox.expand("file://{root}/channel");
    let url = format!("{channel}/{}/{}", subdir(), built.file_name);
    // The URL goes in last, since the sandbox's random name may hold any of the other words.
    let text = template
        .replace("SUBDIR", subdir())
        .replace("SHA", built.record["sha256"].as_str().unwrap())
        .replace("MD5", built.record["md5"].as_str().unwrap())
        .replace("URL", &url);
    sandbox.write(file, text);
    sandbox
}

fn assert_opens_and_is_checked_against_the_machine(file: &str, template: &str) {
    let sandbox = sandbox_with_literal_lock(file, template);
    let outcome = sandbox.ok(&format!("create -y --json -p env -f {file}"));
    assert_eq!(outcome.warnings(), ["cuda-without-gpu"]);
    assert_eq!(sandbox.installed("env"), ["net-1-cuda120_0"]);
}

#[test]
fn a_lock_of_pixi_opens() {
    assert_opens_and_is_checked_against_the_machine("pixi.lock", PIXI_LOCK);
}

#[test]
fn a_lock_of_conda_lock_opens() {
    assert_opens_and_is_checked_against_the_machine("conda-lock.yml", CONDA_LOCK);
}

#[test]
fn a_lock_with_version_1_of_the_header_opens() {
    let template = format!("{GPUENV_HEADER}{PIXI_LOCK}");
    assert_opens_and_is_checked_against_the_machine("gpuenv.lock", &template);
}

#[test]
fn a_lock_of_a_later_version_asks_for_an_update() {
    let header = GPUENV_HEADER.replace("lock_version: 1", "lock_version: 3");
    sandbox_with_literal_lock("gpuenv.lock", &format!("{header}{PIXI_LOCK}"))
        .fails("create -d -f gpuenv.lock")
        .mentions("update gpuenv");
}

#[test]
fn a_bad_requirement_in_another_tools_lock_is_an_error() {
    let sandbox = Sandbox::new();
    let pixi = "version: 6\nenvironments: {}\npackages:\n\
                - {pypi: a.whl, name: a, version: '1', requires_dist: ['b- >=1']}\n";
    let conda_lock = "version: 1\nmetadata: {channels: [], platforms: [linux-64]}\npackage:\n\
                      - {manager: pip, name: a, version: '1', platform: linux-64,\n   \
                      url: 'file:///a.whl', dependencies: {b-: '>=1'}}\n";
    for text in [pixi, conda_lock] {
        sandbox.write("other.lock", text);
        sandbox
            .fails("create -y -p env -f other.lock")
            .mentions("`b-` is not a valid name");
    }
}

#[test]
fn same_versions_gives_every_target_the_newest_that_all_can_have() {
    let mut builds = vec![package("python-3.12.0-0"), package("python-3.14.0-0")];
    builds.extend(["net-1.0-cpu_0", "net-3.0-cpu_0"].map(|dist| package(dist).needs(&["python"])));
    builds.extend(
        ["net-1.0-cuda118_0", "net-2.0-cuda129_0"]
            .map(|dist| package(dist).needs(&["python 3.12.*"])),
    );
    let sandbox = Sandbox::with(&builds);
    sandbox.write("environment.yml", "dependencies: [net]");
    sandbox.ok("lock --gpu none --gpu 11.8 --gpu 12.9");
    sandbox
        .fails("lock --check --same-versions")
        .mentions("net has 1.0 in `cuda-11-8`");

    sandbox.ok("lock --same-versions");
    sandbox.ok("lock --check --same-versions");
    for (target, net) in [("none", "net-1.0-cpu_0"), ("12.9", "net-1.0-cuda118_0")] {
        sandbox.ok(&format!("create -y -p env -f gpuenv.lock --gpu {target}"));
        assert_eq!(sandbox.installed("env"), [net, "python-3.12.0-0"]);
    }
}

#[test]
fn same_versions_fails_where_no_version_serves_all_targets() {
    let sandbox = Sandbox::with(&[
        package("net-2-cpu_0"),
        package("net-1-cuda120_0").needs(&["__cuda"]),
    ]);
    sandbox.write("environment.yml", "dependencies: [net]");
    sandbox
        .fails("lock --same-versions --gpu none --gpu 12.4")
        .mentions("no version of net was found for all targets");
    assert!(!sandbox.exists("gpuenv.lock"));
}

#[test]
fn a_package_that_joins_a_lock_fits_in_with_the_locked_ones() {
    let sandbox = Sandbox::with(&[
        package("core-1-0"),
        package("core-2-0"),
        package("model-1-0").needs(&["core 2"]),
        package("model-2-0").needs(&["core 1"]),
        package("meter-1-0"),
        package("meter-2-0").needs(&["core 2"]),
    ]);
    sandbox.write("environment.yml", "dependencies: [model]");
    sandbox.ok("lock --gpu none");
    sandbox.write("environment.yml", "dependencies: [model, meter]");
    sandbox.ok("lock");
    sandbox.ok("create -y -p env -f gpuenv.lock");
    assert_eq!(
        sandbox.installed("env"),
        ["core-1-0", "meter-1-0", "model-2-0"]
    );
}

#[test]
fn the_command_that_adds_a_target_keeps_the_others() {
    let sandbox = Sandbox::with(&[package("model-1-cuda124_0").needs(&["__cuda >=12"])]);
    sandbox.write("environment.yml", "dependencies: [model]");
    sandbox.ok("lock --gpu 12.4,a100");
    sandbox
        .fails("create -y -p env -f gpuenv.lock --gpu 11.8,v100")
        .mentions("`gpuenv lock --gpu 11.8,sm_70 --gpu 12.4,sm_80`");
}
