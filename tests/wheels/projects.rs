//! `sync` takes a project from its files to an environment that runs, and the daily commands keep it there.

use std::fs;

use rustix::process::Signal;

use crate::support::{
    gadget::write_gadget,
    outcome::Outcome,
    package::package,
    process::{send_signal, wait_until},
    python_sandbox::{PythonSandbox, wheel_scenarios},
    wheel::{Wheel, wheel},
};

wheel_scenarios! {
    prepare: publish_packages,
    scenarios: [
        each_kind_of_file_is_read,
        the_last_commit_gives_the_date,
        the_framework_moves_only_where_the_card_forces_it,
        a_cap_on_the_framework_is_overruled_last,
        the_libraries_built_on_jax_move_with_it,
        a_source_that_imports_the_framework_is_locked,

        a_lock_that_lock_wrote_is_followed,
        lock_finds_a_projects_files_and_installs_nothing,
        a_failing_import_writes_no_lock,
        only_a_known_module_is_added,
        a_failed_edit_leaves_the_file,
        an_interrupted_edit_leaves_the_file,
        an_added_version_that_does_not_exist_is_refused,
        a_stale_lock_is_refused_or_followed,
        every_target_stays_in_the_lock,
        a_merge_conflict_is_mended,
        an_environment_that_came_with_a_clone_is_not_used,
        bad_projects_get_a_way_out,
        a_script_gets_what_its_block_says,
    ],
}

const SYNC: &str = "sync -y --json paper --gpu none";

/// Release 1 of each project is from 2023, and the others are from 2026.
fn publish_packages(sandbox: &PythonSandbox) {
    for project in ["small", "helper", "pyyaml", "labtools"] {
        sandbox.publish_wheels(&[wheel(project, "1"), wheel(project, "2")]);
        let page = format!("index/{project}/index.html");
        let mut text = sandbox.read(&page);
        for (version, year) in [("1", 2023), ("2", 2026)] {
            let link = format!("href=\"{project}-{version}-");
            text = text.replace(
                &link,
                &format!("data-upload-time=\"{year}-03-01T00:00:00Z\" {link}"),
            );
        }
        sandbox.write(&page, text);
    }
    sandbox.publish_wheels(
        &["2.1.2", "2.7.1", "2.8.0", "2.10.0"].map(|version| wheel("torch", version)),
    );
    sandbox.write("paper/.python-version", &sandbox.python.version);
}

/// Runs gpuenv in the project's folder.
#[track_caller]
fn inside(sandbox: &PythonSandbox, line: &str, succeeds: bool) -> Outcome {
    let outcome = Outcome::of(sandbox.command(line).current_dir(sandbox.path("paper")));
    assert_eq!(
        outcome.status == Some(0),
        succeeds,
        "{line}: {}",
        outcome.text()
    );
    outcome
}

fn wheels(sandbox: &PythonSandbox) -> Vec<String> {
    sandbox.wheels_in("paper/.gpuenv")
}

fn each_kind_of_file_is_read(sandbox: PythonSandbox) {
    for (name, text) in [
        (
            "env/environment.yaml",
            "dependencies: [python, {pip: [small==1]}]",
        ),
        ("pyproject.toml", "[tool.poetry.dependencies]\nsmall = '^1'"),
        (
            "pyproject.toml",
            "[project]\nname = 'p'\n[dependency-groups]\nbase = ['small<2']\ndev = [{include-group = 'base'}]",
        ),
        (
            "Dockerfile",
            "FROM any\nRUN pip install --no-cache-dir \\\n small==1 && rm -rf /tmp/x",
        ),
        ("README.md", "```sh\n$ pip install 'small<2'\n```"),
    ] {
        sandbox.write(&format!("paper/{name}"), text);
        assert_eq!(sandbox.ok(SYNC).json()["project"]["read"]["files"][0], name);
        assert_eq!(wheels(&sandbox), ["small-1"]);
        fs::remove_file(sandbox.path(&format!("paper/{name}"))).unwrap();
        fs::remove_dir_all(sandbox.path("paper/.gpuenv")).unwrap();
    }
}

fn the_last_commit_gives_the_date(sandbox: PythonSandbox) {
    sandbox.add_to_path("git");
    sandbox.write("paper/requirements.txt", "small\n");
    let git = |line: &str| {
        let mut command = sandbox.program("git");
        command
            .args([
                "-C",
                "paper",
                "-c",
                "user.name=a",
                "-c",
                "user.email=a@a.test",
            ])
            .args(line.split(' '));
        Outcome::of(command.env("GIT_COMMITTER_DATE", "2026-02-15T12:00:00Z")).text()
    };
    for line in ["init -q", "add .", "commit -qm first"] {
        git(line);
    }
    sandbox.ok(SYNC);
    assert_eq!(wheels(&sandbox), ["small-1"]);
    assert_eq!(git("status --porcelain").trim(), "?? gpuenv.lock");
    inside(&sandbox, "update -y small", true).mentions("small (pip) 1 -> 2");
}

fn the_framework_moves_only_where_the_card_forces_it(sandbox: PythonSandbox) {
    sandbox.write("paper/requirements.txt", "torch==2.1.2\nsmall==1\n");
    sandbox
        .ok("sync -y --json paper --gpu 12.4,a100")
        .does_not_warn_of("relaxed");
    assert_eq!(wheels(&sandbox), ["small-1", "torch-2.1.2"]);
    sandbox.fails("sync -y --json paper --gpu 13.0,rtx5090 --no-relax");
    sandbox
        .ok("sync -y --json paper --gpu 13.0,rtx5090")
        .warns_of("relaxed")
        .mentions("torch moves to 2.8");
    assert_eq!(wheels(&sandbox), ["small-1", "torch-2.8.0"]);
    sandbox.ok("sync -y paper --gpu 12.4,a100 --locked");
    assert_eq!(wheels(&sandbox), ["small-1", "torch-2.1.2"]);
}

fn a_cap_on_the_framework_is_overruled_last(sandbox: PythonSandbox) {
    sandbox.publish_wheels(&[wheel("capped", "1").requires("torch<2.2")]);
    let vision =
        |version, torch| wheel("torchvision", version).requires(&format!("torch=={torch}"));
    sandbox.publish_wheels(&[
        vision("0.16.2", "2.1.2"),
        vision("0.23.0", "2.8.0"),
        vision("0.25.0", "2.10.0"),
        wheel("torchaudio", "2.8.0"),
    ]);
    sandbox.write("paper/requirements.txt", "capped\ntorchvision\n");
    sandbox
        .ok("sync -y --json paper --gpu 13.0,rtx5090")
        .mentions("those packages may break");
    assert_eq!(
        wheels(&sandbox),
        ["capped-1", "torch-2.8.0", "torchvision-0.23.0"]
    );
}

/// Publishes each wheel as if it had been uploaded on its day.
fn publish_dated(sandbox: &PythonSandbox, wheels: Vec<(&str, Wheel)>) {
    for (day, wheel) in wheels {
        let page = format!("index/{}/index.html", wheel.name);
        let link = format!("href=\"{}", wheel.file_name());
        sandbox.publish_wheels(&[wheel]);
        let dated = format!("data-upload-time=\"{day}T00:00:00Z\" {link}");
        sandbox.write(&page, sandbox.read(&page).replace(&link, &dated));
    }
}

fn the_libraries_built_on_jax_move_with_it(sandbox: PythonSandbox) {
    let jax = |version| wheel("jax", version).extra("cuda12", "nvidia-cuda-runtime-cu12");
    let library = |name, version| wheel(name, version).requires("jax");
    let mut releases = vec![
        ("2024-04-03", jax("0.4.26")),
        ("2025-03-19", jax("0.5.3")),
        ("2025-01-25", wheel("nvidia-cuda-runtime-cu12", "12.8.57")),
        ("2024-03-01", library("flax", "0.8.2")),
        ("2025-04-01", library("flax", "0.10.5")),
        ("2026-01-01", library("flax", "0.12.2")),
    ];
    let others = [
        "chex",
        "distrax",
        "dm-haiku",
        "equinox",
        "optax",
        "orbax",
        "orbax-checkpoint",
    ];
    releases.extend(others.map(|name| ("2024-01-01", library(name, "1"))));
    publish_dated(&sandbox, releases);
    sandbox.write(
        "paper/requirements.txt",
        "jax[cuda12]==0.4.26\nflax==0.8.2\nsmall==1\n",
    );
    sandbox
        .ok("sync -y --json paper --gpu 13.0,rtx5090")
        .mentions("built on jax move with it: flax 0.10.5");
    assert_eq!(
        wheels(&sandbox),
        [
            "flax-0.10.5",
            "jax-0.5.3",
            "nvidia-cuda-runtime-cu12-12.8.57",
            "small-1"
        ]
    );
    sandbox.ok("sync -y paper --gpu 13.0,rtx5090 --locked");
}

fn a_source_that_imports_the_framework_is_locked(sandbox: PythonSandbox) {
    write_gadget(&sandbox, "import torch");
    fs::rename(sandbox.path("gadget"), sandbox.path("paper/gadget")).unwrap();
    sandbox.write("paper/requirements.txt", "torch==2.1.2\n./gadget\n");
    sandbox.ok("sync -y paper --gpu 12.4,a100");
    let installed = wheels(&sandbox);
    assert!(installed[0].starts_with("gadget-"));
    fs::remove_dir_all(sandbox.path("paper/.gpuenv")).unwrap();
    sandbox.ok("sync -y paper --gpu 12.4,a100 --locked");
    assert_eq!(wheels(&sandbox), installed);
}

fn a_lock_that_lock_wrote_is_followed(sandbox: PythonSandbox) {
    sandbox.write(
        "paper/environment.yml",
        "dependencies: [python, {pip: [small]}]",
    );
    inside(&sandbox, "lock --gpu none --exclude-newer 2024-01-01", true);
    sandbox.ok(&format!("{SYNC} --locked"));
    assert_eq!(wheels(&sandbox), ["small-1"]);

    sandbox.write(
        "paper/environment.yml",
        "dependencies: [python, {pip: [small, helper]}]",
    );
    sandbox
        .fails(&format!("{SYNC} --locked"))
        .mentions("does not match the project's files");
}

fn lock_finds_a_projects_files_and_installs_nothing(sandbox: PythonSandbox) {
    sandbox.write("paper/requirements.txt", "small<2\n");
    inside(&sandbox, "lock --gpu none", true);
    assert!(!sandbox.exists("paper/.gpuenv"));
    sandbox.ok(&format!("{SYNC} --locked"));
    assert_eq!(wheels(&sandbox), ["small-1"]);
}

fn a_failing_import_writes_no_lock(sandbox: PythonSandbox) {
    sandbox.write("paper/requirements.txt", "small\n");
    sandbox.write("paper/tests/test_all.py", "from small import Other\n");
    sandbox.write(
        "paper/train.py",
        sandbox.expand("open('{root}/trained', 'w')\nfrom small import Removed\n"),
    );
    let outcome = sandbox.fails(SYNC);
    outcome
        .has_error("import-failed")
        .mentions("train.py, line 2");
    assert!(
        !outcome.text().contains("Other")
            && !sandbox.exists("trained")
            && !sandbox.exists("paper/gpuenv.lock")
    );
    assert_eq!(wheels(&sandbox), ["small-2"]);
}

fn only_a_known_module_is_added(sandbox: PythonSandbox) {
    sandbox.write("paper/requirements.txt", "small\n");
    sandbox.write("paper/train.py", "import tqdm\nimport labtools\n");
    sandbox.publish_wheels(&[wheel("tqdm", "1")]);
    sandbox
        .ok(SYNC)
        .warns_of("undeclared-import")
        .mentions("labtools");
    assert_eq!(wheels(&sandbox), ["small-2", "tqdm-1"]);
    sandbox.ok("sync -y paper --locked");
}

fn a_failed_edit_leaves_the_file(sandbox: PythonSandbox) {
    let original = "small  # for the plots\n";
    sandbox.write("paper/requirements.txt", original);
    sandbox.ok(SYNC);
    inside(&sandbox, "add -y absent", false);
    assert_eq!(sandbox.read("paper/requirements.txt"), original);
    inside(&sandbox, "add -y helper", true);
    inside(&sandbox, "lock --check", true);
    inside(&sandbox, "pip freeze", true).mentions("helper==2");
    inside(&sandbox, "list --tree", true).mentions("helper 2 (pip)");
    inside(&sandbox, "remove -y helper", true);
    assert_eq!(sandbox.read("paper/requirements.txt"), original);
    assert_eq!(wheels(&sandbox), ["small-2"]);
}

fn an_interrupted_edit_leaves_the_file(mut sandbox: PythonSandbox) {
    let asked = sandbox.path("asked");
    sandbox.tamper(move |request, reply| {
        if !request.path.contains("/helper/") {
            return reply;
        }
        fs::write(&asked, "").unwrap();
        reply.stall_after(1)
    });
    sandbox.write("paper/requirements.txt", "small\n");
    sandbox.ok(SYNC);

    let mut command = sandbox.command("add -q -y helper");
    let mut child = command.current_dir(sandbox.path("paper")).spawn().unwrap();
    wait_until("the index is asked", || sandbox.exists("asked"));
    send_signal(&child, Signal::INT);
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(sandbox.read("paper/requirements.txt"), "small\n");
    inside(&sandbox, "lock --check", true);
}

fn an_added_version_that_does_not_exist_is_refused(sandbox: PythonSandbox) {
    sandbox.publish_conda(vec![package("tool-1.2.3-0")]);
    // The file's own pin does not exist either, and is still loosened.
    let original = "dependencies:\n  - python\n  - pip:\n    - small==9\n";
    sandbox.write("paper/environment.yml", original);
    sandbox.ok(SYNC);
    for words in ["--pip Helper==9", "--conda tool=9", "--conda tool=1.2.9"] {
        inside(&sandbox, &format!("add -y {words}"), false);
        assert_eq!(sandbox.read("paper/environment.yml"), original, "{words}");
    }
    inside(&sandbox, "add -y --pip helper==1", true);
    assert_eq!(wheels(&sandbox), ["helper-1", "small-2"]);
}

fn a_stale_lock_is_refused_or_followed(sandbox: PythonSandbox) {
    sandbox.write("paper/requirements.txt", "small\n");
    sandbox.ok(SYNC);
    sandbox.write(
        "paper/requirements.txt",
        "# A comment changes nothing.\nsmall\n",
    );
    sandbox.ok("sync -y paper --locked");
    sandbox.write("paper/requirements.txt", "small\nhelper\n");
    sandbox
        .fails("sync -y --json paper --locked")
        .has_error("stale-lock");
    assert_eq!(
        inside(
            &sandbox,
            "run python -c 'import helper; helper.main()'",
            true
        )
        .stdout,
        "2\n"
    );
}

fn every_target_stays_in_the_lock(sandbox: PythonSandbox) {
    sandbox.write("paper/requirements.txt", "small\n");
    sandbox.ok(SYNC);
    inside(&sandbox, "lock --gpu 12.4,a100", true).mentions("added");
    inside(&sandbox, "add -y helper", true);
    fs::remove_dir_all(sandbox.path("paper/.gpuenv")).unwrap();
    sandbox.ok("sync -y paper --gpu 12.4,a100 --locked");
    assert_eq!(wheels(&sandbox), ["helper-2", "small-2"]);
}

fn a_merge_conflict_is_mended(sandbox: PythonSandbox) {
    sandbox.write("paper/requirements.txt", "small\n");
    sandbox.ok(SYNC);
    let lock = sandbox.read("paper/gpuenv.lock");
    sandbox.write(
        "paper/gpuenv.lock",
        format!("<<<<<<< ours\n{lock}=======\n{lock}>>>>>>> theirs\n"),
    );
    inside(&sandbox, "lock --check", false);
    inside(&sandbox, "lock", true);
    sandbox.ok("sync -y paper --locked");
}

fn an_environment_that_came_with_a_clone_is_not_used(sandbox: PythonSandbox) {
    sandbox.write("paper/requirements.txt", "small\n");
    sandbox.ok(SYNC);
    inside(&sandbox, "list", true).mentions("small");
    sandbox.write("paper/.gpuenv/conda-meta/gpuenv-project-1", "1 forged");
    inside(&sandbox, "list", false).mentions("base");
}

fn bad_projects_get_a_way_out(sandbox: PythonSandbox) {
    sandbox
        .fails(SYNC)
        .mentions("no file that says what it needs");
    sandbox.write("paper/.gitmodules", "[submodule \"x\"]\n\tpath = parts/x\n");
    fs::create_dir_all(sandbox.path("paper/parts/x")).unwrap();
    for (text, way_out) in [
        ("./parts/x", "git submodule update"),
        ("small\nsmall ; what\n", "line 2"),
        ("tensorflow==1.15", "port the code"),
    ] {
        sandbox.write("paper/requirements.txt", text);
        sandbox
            .fails("sync -y paper --gpu 12.8,h100")
            .mentions(way_out);
        assert!(!sandbox.exists("paper/.gpuenv"));
    }
}

fn a_script_gets_what_its_block_says(sandbox: PythonSandbox) {
    let block = format!(
        "# /// script\n# requires-python = '=={}.*'\n# dependencies = [\n#   'small<2',\n# ]\n# ///\n",
        sandbox.python.version
    );
    sandbox.write("s.py", block + "import small; small.main()\n");
    assert_eq!(sandbox.ok("exec s.py").stdout, "1\n");
    assert_eq!(sandbox.ok("exec --offline s.py").stdout, "1\n");
}
