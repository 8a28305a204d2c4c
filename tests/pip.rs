//! `pip:` sections, resolved by the real pip and uv among wheels that the tests make.

use std::fs;

use crate::support::{
    files::tree,
    python_sandbox::{PythonSandbox, wheel_scenarios},
    server::Server,
    wheel::wheel,
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        a_section_is_installed_and_exported,
        a_dependency_may_not_replace_a_conda_package,
        a_failing_section_undoes_those_before_it,
        a_section_may_replace_a_conda_package_that_it_names,
        torch_comes_from_the_index_for_the_target,
        torch_follows_a_change_of_target,
        certificate_settings_reach_the_installer,
        a_section_that_contradicts_a_conda_package_is_not_locked,
        a_section_is_locked_without_what_conda_supplies,
    ],
}

fn publish_packages(sandbox: &PythonSandbox) {
    let pytorch = sandbox.conda_package("pytorch-2.0-cpu_0", &wheel("torch", "2.0"));
    sandbox.publish_conda(vec![pytorch]);
    sandbox.publish_wheels(&[
        wheel("torch", "3.0"),
        wheel("trainer", "1.0").requires("torch"),
        wheel("picky", "1.0").requires("torch>=3"),
    ]);
    sandbox.publish_for_pytorch("cpu", &[wheel("torch", "3.0+cpu")]);
    sandbox.publish_for_pytorch("cu126", &[wheel("torch", "3.0+cu126")]);
    let torch = wheel("torch", "3.0+cu130").requires("nvidia_blas>=13");
    sandbox.publish_for_pytorch("cu130", &[torch, wheel("nvidia-blas", "13.0")]);
}

/// Makes `env` with conda's `pytorch`, and the wheel `trainer`, which needs torch.
fn create_with_trainer(sandbox: &PythonSandbox) {
    sandbox.write("project/more/requirements.txt", "trainer\n");
    sandbox.write(
        "project/environment.yml",
        "dependencies: [pytorch, pip: [-r more/requirements.txt]]",
    );
    sandbox.ok("create -y -p env -f project/environment.yml");
}

fn a_section_is_installed_and_exported(sandbox: PythonSandbox) {
    create_with_trainer(&sandbox);
    assert_eq!(sandbox.wheels(), ["trainer-1.0"]);
    sandbox
        .ok("env export -p env")
        .mentions("- pip:\n  - trainer==1.0");
}

fn a_dependency_may_not_replace_a_conda_package(sandbox: PythonSandbox) {
    sandbox.write("picky.yml", "dependencies: [pytorch, pip: [picky]]");
    sandbox
        .fails("create -y -p env -f picky.yml")
        .mentions("torch 2.0 is conda's `pytorch`");
    assert!(!sandbox.exists("env"));
}

fn a_failing_section_undoes_those_before_it(sandbox: PythonSandbox) {
    create_with_trainer(&sandbox);
    let before = tree(&sandbox.path("env"));
    sandbox.write("two.yml", "dependencies: [pip: [torch>=3], pip: [absent]]");
    sandbox.fails("env update -p env -f two.yml");
    assert_eq!(tree(&sandbox.path("env")), before);
}

fn a_section_may_replace_a_conda_package_that_it_names(sandbox: PythonSandbox) {
    create_with_trainer(&sandbox);
    sandbox.write("newer.yml", "dependencies: [pytorch, pip: [torch>=3]]");
    let update = sandbox.ok("env update --json -p env -f newer.yml");
    assert_eq!(update.warnings(), ["pip-overwrote"]);
    let doctor = sandbox.ok("doctor --json -p env");
    assert_eq!(doctor.findings(), ["pip-overwrote"]);

    sandbox.ok("create -y -p copy --clone env");
    assert_eq!(
        tree(&sandbox.path("copy/lib")),
        tree(&sandbox.path("env/lib"))
    );
}

/// Makes `env` from one pip requirement, for a user whose own indexes have a torch of no variant.
fn create_for_target(sandbox: &mut PythonSandbox, requirement: &str, target: &str) {
    sandbox.set("UV_DEFAULT_INDEX", "file://{root}/index");
    let file = format!("dependencies: [pip: [{requirement}]]");
    sandbox.write("environment.yml", file);
    sandbox.ok(&format!("env create -y -p env --gpu {target}"));
}

fn torch_comes_from_the_index_for_the_target(mut sandbox: PythonSandbox) {
    create_for_target(&mut sandbox, "torch", "none");
    assert_eq!(sandbox.wheels(), ["torch-3.0+cpu"]);
}

fn torch_follows_a_change_of_target(mut sandbox: PythonSandbox) {
    create_for_target(&mut sandbox, "trainer", "13.0,v100");
    assert_eq!(sandbox.wheels(), ["torch-3.0+cu126", "trainer-1.0"]);

    sandbox
        .ok("install -y -p env --gpu 13.0,h100")
        .mentions("3.0+cu130");
    assert_eq!(
        sandbox.wheels(),
        ["nvidia-blas-13.0", "torch-3.0+cu130", "trainer-1.0"]
    );

    sandbox.ok("env update -p env --gpu none");
    assert_eq!(sandbox.wheels(), ["torch-3.0+cpu", "trainer-1.0"]);

    // There is no index for CUDA 11 yet.
    sandbox
        .fails_cleanly("install -y --json -p env --gpu 11.8 --require-gpu")
        .has_error("unsuitable");
    sandbox
        .ok("install -y --json -p env --gpu 11.8")
        .warns_of("cpu-fallback")
        .does_not_warn_of("pip-left-out");
    assert_eq!(sandbox.wheels(), ["torch-3.0+cpu", "trainer-1.0"]);

    sandbox.publish_for_pytorch("cu118", &[wheel("torch", "3.0+cu118")]);
    let with_index = sandbox.ok("install -y --json -p env --gpu 11.8");
    assert_eq!(with_index.wheels_under("wheels"), ["torch-3.0+cu118"]);
    assert_eq!(sandbox.wheels(), ["torch-3.0+cu118", "trainer-1.0"]);
}

fn certificate_settings_reach_the_installer(mut sandbox: PythonSandbox) {
    let server = Server::start_tls(&sandbox);
    let url = format!("{}/index/trainer/trainer-1.0-py3-none-any.whl", server.url);
    let file = format!("dependencies: [pytorch, pip: ['trainer @ {url}']]");
    sandbox.write("environment.yml", file);
    let create = "env create --no-cache -y -p env";
    sandbox.fails(create);
    for setting in ["{root}/ca.pem", "false"] {
        sandbox.set("CONDA_SSL_VERIFY", setting);
        sandbox.ok(create);
        assert_eq!(sandbox.wheels(), ["trainer-1.0"]);
    }
}

fn a_section_that_contradicts_a_conda_package_is_not_locked(sandbox: PythonSandbox) {
    sandbox.write("environment.yml", "dependencies: [pytorch, pip: [picky]]");
    sandbox
        .fails("lock --gpu none")
        .mentions("torch 2.0 is conda's `pytorch`");
}

fn a_section_is_locked_without_what_conda_supplies(sandbox: PythonSandbox) {
    sandbox.write("environment.yml", "dependencies: [pytorch, pip: [trainer]]");
    sandbox.ok("lock --gpu none");
    let lock = sandbox.read("gpuenv.lock");
    assert!(lock.contains("trainer-1.0-py3"));
    assert!(!lock.contains("torch-3.0"));

    sandbox.ok("create -y --download-only -f gpuenv.lock");
    fs::remove_dir_all(sandbox.path("index")).unwrap();
    sandbox.ok("create -y --offline -p env -f gpuenv.lock");
    assert_eq!(sandbox.wheels(), ["trainer-1.0"]);

    sandbox.write("environment.yml", "dependencies: [pytorch]");
    sandbox.ok("lock");
    sandbox.ok("install -y -p env -f gpuenv.lock");
    assert!(sandbox.wheels().is_empty());
}
