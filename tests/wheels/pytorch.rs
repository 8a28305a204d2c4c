//! torch comes from whichever of PyTorch's indexes suits the target, or else from the default one.

use std::fs;

use crate::support::{
    python_sandbox::{CREATE, PythonSandbox, wheel_scenarios},
    server::{Reply, Server},
    wheel::{Wheel, wheel},
    wheel_index::add_to_index,
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        a_machine_without_a_gpu_gets_no_cuda_wheels,
        a_cuda_wheel_that_the_default_index_lacks_comes_with_torch,
        a_pinned_release_is_found_on_an_older_index,
        torch_and_its_companion_come_from_one_index,
        a_stale_copy_of_another_project_is_not_taken,
        another_project_never_comes_from_pytorchs_index,
        the_default_index_serves_when_pytorchs_are_missing,
        the_indexes_may_be_folders,
        an_unreachable_server_is_waited_for_once,
        an_index_that_the_user_names_is_obeyed,
        a_lock_whose_entries_differ_only_in_wheels_chooses_by_target,
        an_older_driver_of_the_same_major_is_enough,
        an_old_card_keeps_cuda_12_under_a_new_driver,
        an_index_that_has_stopped_does_not_hold_torch_back,
        a_new_card_takes_an_older_torch_that_knows_it,
        a_release_that_a_dependency_pins_keeps_the_variant,
        pytorchs_indexes_are_left_alone_when_nothing_needs_torch,
        the_default_index_gives_an_old_card_the_last_torch_for_it,
        a_cuda_torch_without_a_gpu_is_warned_of,
        a_failing_index_is_an_error,
        an_unreachable_server_is_passed_over,
        a_driver_too_old_for_every_build_gets_the_cpus,
        require_gpu_refuses_the_fallback,
        require_gpu_refuses_a_pinned_build_that_does_not_use_the_gpu,
        a_pinned_build_that_cannot_run_is_installed_if_allowed,
        a_pinned_build_that_predates_the_card_is_warned_of,
        what_a_named_index_gives_is_judged,
        links_for_another_project_leave_torch_to_the_target,
        a_dry_run_describes_each_wheel,
        a_new_target_removes_the_cuda_wheels_that_nothing_needs,
        a_plan_shows_a_change_of_variant,
        a_cuda_wheel_goes_only_when_the_command_says_so,
        a_local_version_names_the_variant,
        same_versions_gives_all_targets_one_torch,
        pip_install_chooses_for_the_environments_target,
        adding_a_wheel_leaves_torch_as_it_is,
        why_gives_torchs_variant,
        an_environment_is_locked_for_another_target_as_near_as_it_allows,
    ],
}

fn runtime(version: &str) -> Wheel {
    if version.starts_with("12.") {
        wheel("nvidia-cuda-runtime-cu12", version)
    } else {
        wheel("nvidia-cuda-runtime", version)
    }
}

fn cuda_torch(version: &str, cuda: &str) -> Wheel {
    wheel("torch", version).requires(&format!("{}=={cuda}", runtime(cuda).name))
}

fn torchvision(version: &str) -> Wheel {
    wheel("torchvision", version).requires("torch==2.12.0")
}

fn publish_packages(sandbox: &PythonSandbox) {
    sandbox.publish_wheels(&["12.1.1", "12.4.1", "12.6.1", "12.8.1", "13.0.1"].map(runtime));
    sandbox.publish_wheels(&[
        cuda_torch("2.4.0", "12.1.1"),
        cuda_torch("2.7.0", "12.6.1"),
        cuda_torch("2.10.0", "12.8.1"),
        cuda_torch("2.12.0", "13.0.1"),
        torchvision("0.27.0"),
        wheel("legacy", "1.0").requires("torch==2.4.0"),
        wheel("trainer", "1.0").requires("torch"),
        wheel("webclient", "2.0"),
    ]);
    let cpu = [
        wheel("torch", "2.4.0+cpu"),
        wheel("torch", "2.12.0+cpu"),
        torchvision("0.27.0+cpu"),
    ];
    sandbox.publish_for_pytorch("cpu", &cpu);
    let cu121 = [
        cuda_torch("2.4.0+cu121", "12.1.1"),
        wheel("webclient", "1.0"),
    ];
    sandbox.publish_for_pytorch("cu121", &cu121);
    sandbox.publish_for_pytorch("cu124", &[cuda_torch("2.4.0+cu124", "12.4.1")]);
    let cu126 = [
        cuda_torch("2.7.0+cu126", "12.6.1"),
        cuda_torch("2.12.0+cu126", "12.6.1"),
        torchvision("0.27.0+cu126"),
        wheel("webclient", "1.0"),
        wheel("stray", "1.0"),
    ];
    sandbox.publish_for_pytorch("cu126", &cu126);
    sandbox.publish_for_pytorch("cu128", &[cuda_torch("2.10.0+cu128", "12.8.1")]);
    let cu130 = [
        cuda_torch("2.12.0+cu130", "13.0.1"),
        torchvision("0.27.0+cu130"),
    ];
    sandbox.publish_for_pytorch("cu130", &cu130);
    let cu132 = [cuda_torch("2.12.0+cu132", "13.2.1"), runtime("13.2.1")];
    sandbox.publish_for_pytorch("cu132", &cu132);
}

fn remove_pytorch_indexes(sandbox: &PythonSandbox) {
    fs::remove_dir_all(sandbox.path("wheels")).unwrap();
}

fn a_machine_without_a_gpu_gets_no_cuda_wheels(sandbox: PythonSandbox) {
    sandbox
        .create("none", &["trainer"])
        .does_not_warn_of("cpu-fallback");
    assert_eq!(sandbox.wheels(), ["torch-2.12.0+cpu", "trainer-1.0"]);
}

fn a_cuda_wheel_that_the_default_index_lacks_comes_with_torch(sandbox: PythonSandbox) {
    sandbox.create("13.2,h100", &["torch"]);
    assert_eq!(
        sandbox.wheels(),
        ["nvidia-cuda-runtime-13.2.1", "torch-2.12.0+cu132"]
    );
}

fn an_older_driver_of_the_same_major_is_enough(sandbox: PythonSandbox) {
    sandbox
        .create("12.4,a100", &["torch"])
        .does_not_warn_of("newer-toolkit");
    sandbox.has_wheel("torch-2.12.0+cu126");
}

fn an_old_card_keeps_cuda_12_under_a_new_driver(sandbox: PythonSandbox) {
    sandbox.create("13.0,v100", &["torch"]);
    sandbox.has_wheel("torch-2.12.0+cu126");
}

fn an_index_that_has_stopped_does_not_hold_torch_back(sandbox: PythonSandbox) {
    sandbox.create("12.8,a100", &["torch"]);
    sandbox.has_wheel("torch-2.12.0+cu126");
}

fn a_new_card_takes_an_older_torch_that_knows_it(sandbox: PythonSandbox) {
    sandbox
        .create("12.8,rtx5090", &["torch"])
        .warns_of("older-version");
    sandbox.has_wheel("torch-2.10.0+cu128");
}

fn a_pinned_release_is_found_on_an_older_index(sandbox: PythonSandbox) {
    sandbox.create("12.6,a100", &["torch==2.4.0"]);
    sandbox.has_wheel("torch-2.4.0+cu124");
}

fn a_release_that_a_dependency_pins_keeps_the_variant(sandbox: PythonSandbox) {
    sandbox.create("none", &["torch", "legacy"]);
    assert_eq!(sandbox.wheels(), ["legacy-1.0", "torch-2.4.0+cpu"]);
}

fn torch_and_its_companion_come_from_one_index(sandbox: PythonSandbox) {
    sandbox.create("13.2,h100", &["torch", "torchvision"]);
    sandbox.has_wheel("torch-2.12.0+cu130");
    sandbox.has_wheel("torchvision-0.27.0+cu130");
}

fn a_stale_copy_of_another_project_is_not_taken(sandbox: PythonSandbox) {
    sandbox.create("12.6,a100", &["torch", "webclient"]);
    sandbox.has_wheel("torch-2.12.0+cu126");
    sandbox.has_wheel("webclient-2.0");
}

fn another_project_never_comes_from_pytorchs_index(sandbox: PythonSandbox) {
    sandbox
        .fails_to_create("12.6,a100", &["torch", "stray"])
        .has_error("pip")
        .mentions("stray");
}

fn pytorchs_indexes_are_left_alone_when_nothing_needs_torch(sandbox: PythonSandbox) {
    sandbox.create("12.6,a100", &["webclient"]);
    assert_eq!(sandbox.wheels(), ["webclient-2.0"]);
    for request in sandbox.server.all_requests() {
        assert!(!request.path.starts_with("/wheels"), "{}", request.path);
    }
}

fn the_default_index_serves_when_pytorchs_are_missing(sandbox: PythonSandbox) {
    remove_pytorch_indexes(&sandbox);
    sandbox
        .create("12.8,a100", &["torch"])
        .warns_of("index-skipped")
        .warns_of("older-version");
    assert_eq!(
        sandbox.wheels(),
        ["nvidia-cuda-runtime-cu12-12.8.1", "torch-2.10.0"]
    );
}

fn the_default_index_gives_an_old_card_the_last_torch_for_it(sandbox: PythonSandbox) {
    remove_pytorch_indexes(&sandbox);
    sandbox
        .create("12.8,gtx1080", &["torch"])
        .warns_of("older-version");
    sandbox.has_wheel("torch-2.7.0");
}

fn a_cuda_torch_without_a_gpu_is_warned_of(sandbox: PythonSandbox) {
    remove_pytorch_indexes(&sandbox);
    sandbox
        .create("none", &["torch"])
        .warns_of("cuda-without-gpu");
    sandbox.has_wheel("torch-2.12.0");
}

fn a_failing_index_is_an_error(mut sandbox: PythonSandbox) {
    sandbox.tamper(|request, reply| {
        if request.path.starts_with("/wheels/cu132") {
            Reply::new(500)
        } else {
            reply
        }
    });
    sandbox
        .fails_to_create("13.2,h100", &["torch"])
        .mentions("500 for http://127.0.0.1");
}

fn an_unreachable_server_is_passed_over(mut sandbox: PythonSandbox) {
    let untrusted = Server::start_tls(&sandbox);
    sandbox.set(
        "GPUENV_PYTORCH_WHEEL_URL",
        &format!("{}/wheels", untrusted.url),
    );
    sandbox
        .create("13.0,h100", &["torch"])
        .warns_of("index-skipped");
    sandbox.has_wheel("torch-2.12.0");
}

fn an_unreachable_server_is_waited_for_once(mut sandbox: PythonSandbox) {
    let untrusted = Server::start_tls(&sandbox);
    sandbox.set(
        "GPUENV_PYTORCH_WHEEL_URL",
        &format!("{}/wheels", untrusted.url),
    );
    sandbox.write_environment(&[], &["torch"]);
    let failed_requests = |targets: &str| {
        let log = sandbox
            .ok(&format!("lock -vv --dry-run -f environment.yml {targets}"))
            .stderr;
        log.matches("request failed").count()
    };
    let for_one = failed_requests("--gpu 13.0,h100");
    assert!(for_one > 0);
    assert_eq!(failed_requests("--gpu 13.0,h100 --gpu 12.8,a100"), for_one);
}

fn the_indexes_may_be_folders(mut sandbox: PythonSandbox) {
    add_to_index(&sandbox, "mirror/cpu", &[wheel("torch", "2.12.0+cpu")]);
    sandbox
        .set("PIP_INDEX_URL", "file://{root}/index")
        .set("GPUENV_PYTORCH_WHEEL_URL", "file://{root}/mirror");
    sandbox.create("none", &["trainer"]);
    assert_eq!(sandbox.wheels(), ["torch-2.12.0+cpu", "trainer-1.0"]);
}

fn a_driver_too_old_for_every_build_gets_the_cpus(sandbox: PythonSandbox) {
    sandbox
        .create("11.8,t4", &["torch"])
        .warns_of("cpu-fallback");
    assert_eq!(sandbox.wheels(), ["torch-2.12.0+cpu"]);
}

fn require_gpu_refuses_the_fallback(sandbox: PythonSandbox) {
    sandbox
        .fails_to_create("11.8,t4 --require-gpu", &["torch"])
        .has_error("unsuitable");
}

fn require_gpu_refuses_a_pinned_build_that_does_not_use_the_gpu(sandbox: PythonSandbox) {
    for pin in ["torch==2.12.0+cpu", "torch==2.12.0+cu130"] {
        sandbox
            .fails_to_create("12.6,a100 --require-gpu", &[pin])
            .has_error("unsuitable");
    }
}

fn a_pinned_build_that_cannot_run_is_installed_if_allowed(sandbox: PythonSandbox) {
    sandbox
        .create("12.6,a100 --allow-unsuitable", &["torch==2.12.0+cu130"])
        .warns_of("unsuitable");
    sandbox.has_wheel("torch-2.12.0+cu130");
}

fn a_pinned_build_that_predates_the_card_is_warned_of(sandbox: PythonSandbox) {
    let warnings = sandbox
        .create("13.0,rtx5090", &["torch==2.4.0+cu124"])
        .warnings();
    let fitting = ["jit-only", "no-kernel-image", "unsuitable"];
    let is_warned = warnings.iter().any(|code| fitting.contains(&code.as_str()));
    assert!(is_warned, "{warnings:?}");
    sandbox.has_wheel("torch-2.4.0+cu124");
}

fn an_index_that_the_user_names_is_obeyed(sandbox: PythonSandbox) {
    let index = format!("--extra-index-url {}", sandbox.url("wheels/cu121"));
    sandbox.create("12.4,a100", &[&index, "torch==2.4.0", "webclient"]);
    sandbox.has_wheel("torch-2.4.0+cu121");
    sandbox.has_wheel("webclient-2.0");
}

fn what_a_named_index_gives_is_judged(sandbox: PythonSandbox) {
    let index = format!("--index-url {}", sandbox.url("wheels/cpu"));
    sandbox
        .create("12.6,a100", &[&index, "torch"])
        .warns_of("cpu-fallback");
    assert_eq!(sandbox.wheels(), ["torch-2.12.0+cpu"]);
}

fn links_for_another_project_leave_torch_to_the_target(sandbox: PythonSandbox) {
    let sampler = wheel("sampler", "1.0").requires("torch");
    sandbox.write(&format!("links/{}", sampler.file_name()), sampler.build());
    sandbox.create("13.0,v100", &["--find-links ./links", "sampler"]);
    sandbox.has_wheel("sampler-1.0");
    sandbox.has_wheel("torch-2.12.0+cu126");
}

fn a_dry_run_describes_each_wheel(sandbox: PythonSandbox) {
    sandbox.write_environment(&[], &["torch", "webclient"]);
    let plan = sandbox
        .ok(&format!("{CREATE} --dry-run --gpu 12.6,a100"))
        .json();
    assert_eq!(plan["pip"][0], "a pip section of 2 lines");
    let wheels = plan["wheels"].as_array().unwrap();
    let torch = wheels.iter().find(|one| one["name"] == "torch").unwrap();
    assert_eq!(torch["version"], "2.12.0+cu126");
    assert_eq!(torch["variant"], "cuda");
    assert_eq!(torch["toolkit"], "12.6");
    assert_eq!(
        torch["url"],
        sandbox.url("wheels/cu126/torch-2.12.0%2Bcu126-py3-none-any.whl")
    );
    assert!(!torch["reason"].as_str().unwrap().is_empty());
    assert!(!sandbox.exists("env"));
}

fn a_new_target_removes_the_cuda_wheels_that_nothing_needs(sandbox: PythonSandbox) {
    sandbox.create("13.0,h100", &["torchvision"]);
    let change = sandbox.ok("install -y --json -p env --gpu none");
    let cpu_builds = ["torch-2.12.0+cpu", "torchvision-0.27.0+cpu"];
    assert_eq!(change.wheels_under("wheels"), cpu_builds);
    let removed = change.wheels_under("removed_wheels");
    assert!(removed.contains(&"nvidia-cuda-runtime-13.0.1".to_owned()));
    assert_eq!(sandbox.wheels(), cpu_builds);
}

fn a_plan_shows_a_change_of_variant(sandbox: PythonSandbox) {
    sandbox.create("12.6,a100", &["torch"]);
    sandbox
        .ok("install -d -p env --gpu none")
        .mentions("CUDA 12.6 -> CPU");
    sandbox.has_wheel("torch-2.12.0+cu126");
}

fn a_cuda_wheel_goes_only_when_the_command_says_so(mut sandbox: PythonSandbox) {
    sandbox.set("GPUENV_GPU", "12.6,a100");
    sandbox.ok("create -y -p env python");
    sandbox.ok("pip install -p env torch==2.7.0");
    sandbox.set("GPUENV_GPU", "11.8,a100");
    let upgrade = "pip install --json -p env torch==2.12.0";
    sandbox.fails(upgrade).has_error("cpu-fallback");
    sandbox.has_wheel("torch-2.7.0+cu126");
    sandbox.ok(&format!("{upgrade} --allow-cpu-fallback"));
    sandbox.has_wheel("torch-2.12.0+cpu");
}

fn a_local_version_names_the_variant(sandbox: PythonSandbox) {
    sandbox.create("12.6,a100", &["torch"]);
    sandbox.ok("pip install -p env torch==2.12.0+cpu");
    sandbox.has_wheel("torch-2.12.0+cpu");
}

fn same_versions_gives_all_targets_one_torch(sandbox: PythonSandbox) {
    sandbox.publish_for_pytorch("cpu", &[wheel("torch", "2.10.0+cpu")]);
    sandbox.write_environment(&[], &["torch"]);
    sandbox.ok("lock --same-versions --gpu none --gpu 12.8,rtx5090");
    sandbox.ok("create -y -p env -f gpuenv.lock --gpu none");
    assert_eq!(sandbox.wheels(), ["torch-2.10.0+cpu"]);
}

fn pip_install_chooses_for_the_environments_target(sandbox: PythonSandbox) {
    sandbox.ok("create -y -p env --gpu 13.0,v100 python");
    sandbox.ok("pip install -p env trainer");
    sandbox.has_wheel("torch-2.12.0+cu126");
}

fn adding_a_wheel_leaves_torch_as_it_is(sandbox: PythonSandbox) {
    sandbox.create("12.6,a100", &["torch"]);
    let change = sandbox.ok("pip install --json -p env trainer");
    assert_eq!(change.wheels_under("wheels"), ["trainer-1.0"]);
    assert!(change.wheels_under("removed_wheels").is_empty());
}

fn why_gives_torchs_variant(sandbox: PythonSandbox) {
    sandbox.create("13.0,v100", &["trainer"]);
    let answer = sandbox.ok("why --json -p env torch").json();
    assert_eq!(answer["version"], "2.12.0+cu126");
    assert_eq!(answer["variant"], "cuda");
    assert_eq!(answer["toolkit"], "12.6");
}

fn a_lock_whose_entries_differ_only_in_wheels_chooses_by_target(mut sandbox: PythonSandbox) {
    sandbox.write_environment(&[], &["trainer"]);
    sandbox.ok("lock --gpu none --gpu 12.6,v100 --gpu 13.0,h100");
    let machines = [
        ("13.2,h100", "torch-2.12.0+cu130"),
        ("13.0,v100", "torch-2.12.0+cu126"),
        ("none", "torch-2.12.0+cpu"),
    ];
    for (machine, torch) in machines {
        sandbox.set("GPUENV_GPU", machine);
        sandbox.ok("create -y -p env -f gpuenv.lock");
        sandbox.has_wheel(torch);
    }
}

fn an_environment_is_locked_for_another_target_as_near_as_it_allows(sandbox: PythonSandbox) {
    sandbox.create("12.4,a100", &["torch==2.4.0"]);
    sandbox.ok("lock -p env --gpu 12.4,a100 --gpu none");
    sandbox.ok("create -y -p laptop -f gpuenv.lock --gpu none");
    assert_eq!(sandbox.wheels_in("laptop"), ["torch-2.4.0+cpu"]);
}
