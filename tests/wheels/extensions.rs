//! Sources that compile against a framework, and what `--with-nvcc` gives them.

use crate::support::{
    gadget::{write_gadget, write_gadget_needing},
    native::{compile_library, kernel_library, library_needing},
    package::package,
    python_sandbox::{CREATE, PythonSandbox, wheel_scenarios},
    sandbox::Sandbox,
    toolchain::{compiler_packages, names_in},
    wheel::wheel,
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        a_build_runs_in_the_activated_environment,
        a_build_knows_the_target_and_how_many_jobs_fit,
        a_failure_shows_the_compilers_error_and_names_the_flag,
        a_build_that_asks_for_the_framework_gets_the_environments,
        a_build_that_has_seen_the_environment_is_not_tried_twice,
        the_second_try_is_announced,
        python_loads_the_cxx_library_that_an_extension_was_built_with,
        an_extension_from_an_index_waits_for_the_framework,
        a_second_environment_takes_the_wheel_from_the_cache,
        a_new_framework_has_the_extension_built_again,
        a_new_card_has_the_extension_built_again,
        an_extension_that_cannot_be_built_again_stops_the_change,
        a_failed_rebuild_undoes_the_change,
        a_built_wheel_without_kernels_for_the_card_is_caught,
        nvcc_follows_the_wheels_cuda_and_finds_their_headers,
    ],
}

/// Makes the project an extension: its build needs torch, is counted, and compiles for the cards
/// that `CUDAARCHS` names.
const COMPILE: &str = r#"import os, torch
open(os.environ["BUILD_LOG"], "a").write(f"{torch.version} {os.environ.get('CUDAARCHS')}\n")
LIBRARY = os.path.join(os.environ["LIBRARIES"], os.environ.get("CUDAARCHS", "70") + ".so")"#;
const WITH_NVCC: &str = "--with-nvcc --gpu 12.4,a100";

fn publish_packages(sandbox: &PythonSandbox) {
    let mut packages = compiler_packages();
    for version in ["2.0", "2.1"] {
        let dist = format!("pytorch-{version}-0");
        packages.push(sandbox.conda_package(&dist, &wheel("torch", version)));
    }
    packages.push(package("kiln-1-0").file("etc/conda/activate.d/kiln.sh", "export KILN=hot"));
    sandbox.publish_conda(packages);
    sandbox.publish_wheels(&[
        wheel("helper", "1.0"),
        wheel("notes", "1.0"),
        wheel("torch", "9.0"),
        wheel("nvidia-cuda-runtime-cu12", "12.1.105")
            .file("nvidia/cuda_runtime/include/cuda.h", ""),
    ]);
}

/// Writes the extension, and an environment file that has it beside conda's pytorch 2.0.
fn write_extension(sandbox: &mut PythonSandbox) {
    for capability in [70, 80, 90] {
        let library = kernel_library(&Sandbox::new(), &[capability], &[]);
        sandbox.write(&format!("libraries/{capability}.so"), library);
    }
    sandbox
        .set("BUILD_LOG", "{root}/builds")
        .set("LIBRARIES", "{root}/libraries");
    write_gadget_needing(sandbox, &["torch"], COMPILE);
    sandbox.write_environment(&["pytorch=2.0"], &["./gadget"]);
}

fn last_build(sandbox: &PythonSandbox) -> String {
    sandbox.read("builds").lines().last().unwrap().to_owned()
}

fn record_variables(sandbox: &PythonSandbox, names: &str) {
    let seen = sandbox.path("seen");
    let values = format!("' '.join(os.environ.get(name, '-') for name in '{names}'.split())");
    let statement = format!("import os; open({seen:?}, 'w').write({values})");
    write_gadget(sandbox, &statement);
}

fn a_build_runs_in_the_activated_environment(sandbox: PythonSandbox) {
    record_variables(&sandbox, "KILN LEVEL FORCE_CUDA");
    let file = "{dependencies: [python, kiln, {pip: [./gadget]}], variables: {LEVEL: 3}}";
    sandbox.write("environment.yml", file);
    sandbox.ok(CREATE);
    assert_eq!(sandbox.read("seen"), "hot 3 -");
}

fn a_build_knows_the_target_and_how_many_jobs_fit(mut sandbox: PythonSandbox) {
    record_variables(&sandbox, "TORCH_CUDA_ARCH_LIST FORCE_CUDA MAX_JOBS");
    sandbox.write_environment(&[], &["./gadget"]);
    sandbox.ok(&format!("{CREATE} {WITH_NVCC}"));
    let seen = sandbox.read("seen");
    let jobs: usize = seen.strip_prefix("8.0 1 ").unwrap().parse().unwrap();
    assert!((1..=std::thread::available_parallelism().unwrap().get()).contains(&jobs));

    sandbox.set("MAX_JOBS", "77");
    sandbox.ok("pip install -p env --force-reinstall ./gadget");
    assert_eq!(sandbox.read("seen"), "8.0 1 77");
}

fn a_failure_shows_the_compilers_error_and_names_the_flag(sandbox: PythonSandbox) {
    sandbox.ok("create -y -p env python --gpu 12.4,a100");
    let noisy_failure = r#"import os
if "CONDA_PREFIX" in os.environ:
    print("k.cu:1: fatal error: cuda_runtime.h is missing", *range(99), sep="\n", flush=True)
    raise SystemExit(1)"#;
    write_gadget(&sandbox, noisy_failure);
    sandbox
        .fails_cleanly("pip install -p env ./gadget")
        .mentions("k.cu:1: fatal error")
        .mentions("`--with-nvcc`")
        .mentions("failed-build.log");
}

fn a_build_that_asks_for_the_framework_gets_the_environments(mut sandbox: PythonSandbox) {
    write_extension(&mut sandbox);
    write_gadget_needing(
        &sandbox,
        &["torch", "notes"],
        &format!("import notes\n{COMPILE}"),
    );
    let created = sandbox.ok("create -y -p env -f environment.yml --gpu none");
    assert!(!created.text().contains("isolation"), "{}", created.text());
    assert!(!sandbox.read("builds").contains("9.0"));
    assert_eq!(last_build(&sandbox), "2.0 None");
    // What only the build needs stays out of the environment.
    assert_eq!(sandbox.wheels(), ["gadget-1.0", "helper-1.0"]);
}

fn a_build_that_has_seen_the_environment_is_not_tried_twice(mut sandbox: PythonSandbox) {
    write_extension(&mut sandbox);
    write_gadget_needing(&sandbox, &["torch"], &format!("{COMPILE}\nraise OSError"));
    sandbox.fails(CREATE);
    assert_eq!(sandbox.read("builds"), "2.0 None\n");
}

fn python_loads_the_cxx_library_that_an_extension_was_built_with(mut sandbox: PythonSandbox) {
    const LOADED: &str = r#"run -p env python -c 'print(open("/proc/self/maps").read())'"#;
    const OWN_LIBRARY: &str = "env/lib/libstdc++.so.6";
    write_extension(&mut sandbox);
    let workshop = Sandbox::new();
    let extension = library_needing(&workshop, "libstdc++.so.6");
    sandbox.write("libraries/70.so", extension);
    sandbox.ok("create -y -p env pytorch --gpu none");
    sandbox.write(OWN_LIBRARY, compile_library(&workshop, "int cxx;", &[]));

    sandbox.ok("pip install -p env ./gadget");
    sandbox.ok(LOADED).mentions(OWN_LIBRARY);
    sandbox.ok("pip uninstall -y -p env gadget");
    assert!(!sandbox.ok(LOADED).text().contains(OWN_LIBRARY));
}

fn the_second_try_is_announced(sandbox: PythonSandbox) {
    write_gadget(&sandbox, "import torch");
    sandbox.write_environment(&["pytorch"], &["./gadget"]);
    sandbox
        .ok("create -y -p env -f environment.yml")
        .mentions("does not build in isolation");
}

fn an_extension_from_an_index_waits_for_the_framework(mut sandbox: PythonSandbox) {
    write_extension(&mut sandbox);
    write_gadget(&sandbox, COMPILE);
    let pack = "import shutil; shutil.make_archive('links/gadget-1.0', 'gztar', '.', 'gadget')";
    let packed = sandbox.program("python3").args(["-c", pack]).status();
    assert!(packed.unwrap().success());
    sandbox.write_environment(&["pytorch=2.0"], &["--find-links ./links", "gadget"]);
    sandbox.ok(&format!("{CREATE} {WITH_NVCC}"));
    assert_eq!(sandbox.wheels(), ["gadget-1.0", "helper-1.0"]);

    sandbox.ok("install -y -p env pytorch=2.1");
    assert_eq!(sandbox.read("builds"), "2.0 80\n2.1 80\n");
}

fn a_second_environment_takes_the_wheel_from_the_cache(mut sandbox: PythonSandbox) {
    write_extension(&mut sandbox);
    let create = |prefix: &str, card: &str| {
        sandbox.write("builds", "");
        let flags = format!("--with-nvcc --gpu 12.4,{card}");
        sandbox.ok(&format!("create -y -p {prefix} -f environment.yml {flags}"));
        assert!(sandbox.wheels_in(prefix).contains(&"gadget-1.0".into()));
        !sandbox.read("builds").is_empty()
    };
    assert!(create("first", "a100"));
    assert!(!create("same", "a100"));
    assert!(create("other-card", "h100"));
    sandbox.write("gadget/src/gadget.py", "version = 'second'");
    assert!(create("other-source", "a100"));
    sandbox.write_environment(&["pytorch=2.1"], &["./gadget"]);
    assert!(create("other-torch", "a100"));
}

fn a_new_framework_has_the_extension_built_again(mut sandbox: PythonSandbox) {
    write_extension(&mut sandbox);
    sandbox.ok(&format!("{CREATE} {WITH_NVCC}"));
    let unrelated = sandbox.ok("install -y --json -p env kiln");
    assert_eq!(unrelated.json()["rebuilt_wheels"].to_string(), "[]");

    let changed = sandbox.ok("install -y --json -p env pytorch=2.1");
    assert_eq!(changed.json()["rebuilt_wheels"][0], "gadget");
    assert_eq!(last_build(&sandbox), "2.1 80");
    assert_eq!(sandbox.wheels(), ["gadget-1.0", "helper-1.0"]);

    sandbox.ok("pip uninstall -y -p env gadget");
    assert!(!sandbox.exists(&sandbox.in_site("gadget-1.0.dist-info")));
}

fn a_new_card_has_the_extension_built_again(mut sandbox: PythonSandbox) {
    write_extension(&mut sandbox);
    sandbox.ok(&format!("{CREATE} {WITH_NVCC}"));
    sandbox
        .ok("install -y -p env --gpu 12.4,h100")
        .mentions("gadget (pip), built again");
    let library = sandbox.read_bytes(&sandbox.in_site("gadget_ops.so"));
    assert_eq!(library, sandbox.read_bytes("libraries/90.so"));
}

fn an_extension_that_cannot_be_built_again_stops_the_change(mut sandbox: PythonSandbox) {
    write_extension(&mut sandbox);
    sandbox.ok(&format!("{CREATE} {WITH_NVCC}"));
    std::fs::remove_dir_all(sandbox.path("gadget")).unwrap();
    sandbox
        .fails_cleanly("install -y --json -p env pytorch=2.1")
        .mentions("its source is gone");
    sandbox
        .ok("install -y --json -p env --allow-unsuitable pytorch=2.1")
        .warns_of("stale-build");
}

fn a_failed_rebuild_undoes_the_change(mut sandbox: PythonSandbox) {
    write_extension(&mut sandbox);
    sandbox.ok(&format!("{CREATE} {WITH_NVCC}"));
    write_gadget_needing(&sandbox, &["torch"], "raise OSError('too new')");
    sandbox
        .fails_cleanly("install -y -p env pytorch=2.1")
        .mentions("too new")
        .mentions("gpuenv pip uninstall gadget");
}

fn a_built_wheel_without_kernels_for_the_card_is_caught(mut sandbox: PythonSandbox) {
    write_extension(&mut sandbox);
    sandbox.ok(&format!("create -y -p env pytorch {WITH_NVCC}"));
    sandbox.set("CUDAARCHS", "70");
    sandbox
        .fails_cleanly("pip install --json -p env ./gadget")
        .has_error("no-kernel-image");
    sandbox
        .ok("pip install --json -p env --allow-unsuitable ./gadget")
        .warns_of("no-kernel-image");
}

fn nvcc_follows_the_wheels_cuda_and_finds_their_headers(sandbox: PythonSandbox) {
    sandbox.ok(&format!("create -y -p env python {WITH_NVCC}"));
    assert!(
        sandbox
            .installed("env")
            .contains(&"cuda-nvcc-12.4-0".into())
    );
    sandbox.ok("pip install -p env nvidia-cuda-runtime-cu12");
    assert!(
        sandbox
            .installed("env")
            .contains(&"cuda-nvcc-12.1-0".into())
    );
    assert!(!names_in(&sandbox, "env").contains(&"libcublas-dev".into()));
    sandbox
        .ok("run -p env sh -c 'echo $CPATH'")
        .mentions("site-packages/nvidia/cuda_runtime/include");
}
