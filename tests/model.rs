//! Runs seeded sequences of commands over conda packages and wheels that share paths. Whatever the
//! way to an environment was, its files must be those of a fresh install of what it lists.

use std::collections::BTreeMap;

use proptest::{
    prelude::*,
    strategy::ValueTree,
    test_runner::{RngSeed, TestRunner},
};

use crate::support::{
    files::{FOLDER, tree},
    package::package,
    python_sandbox::PythonSandbox,
    wheel::wheel,
};

const STEPS: usize = 16;
const COMMANDS: [&str; 26] = [
    "install -y alpha=1",
    "install -y alpha=2",
    "install -y beta",
    "install -y zeta",
    "install -y helper=2",
    "install -y helper=3",
    "install -y --force-reinstall alpha",
    "install -y --force-reinstall helper",
    "update -y --all",
    "remove -y alpha",
    "remove -y beta",
    "remove -y helper",
    "remove -y engine",
    "pip install helper==1",
    "pip install helper==2",
    "pip install engine==1",
    "pip install -U engine",
    "pip install engine-fast",
    "pip install app",
    "pip install --force-reinstall engine",
    "pip uninstall -y helper",
    "pip uninstall -y engine-fast",
    "pip uninstall -y engine",
    "doctor --fix",
    "install -y --revision 1",
    "install -y --revision 3",
];

fn sandbox() -> PythonSandbox {
    let sandbox = PythonSandbox::new();
    let in_site = format!("{}/core/run.py", sandbox.python.site_packages());
    let sharing = |dist: &str| package(dist).file("share/common.txt", dist);
    let helper = |version: &str| {
        sandbox.conda_package(
            &format!("helper-{version}-0"),
            &wheel("helper", version).file("only_in_conda.py", version),
        )
    };
    sandbox.publish_conda(vec![
        sharing("alpha-1-0"),
        sharing("alpha-2-0").needs(&["zeta"]),
        sharing("zeta-1-0"),
        sharing("beta-1-0").file(&in_site, "beta"),
        helper("2"),
        helper("3"),
    ]);
    let engine =
        |name, version| wheel(name, version).file("core/run.py", format!("{name} {version}"));
    sandbox.publish_wheels(&[
        wheel("helper", "1"),
        wheel("helper", "2"),
        engine("engine", "1"),
        engine("engine", "2"),
        engine("engine-fast", "1"),
        wheel("app", "1").requires("helper").requires("engine"),
    ]);
    sandbox
}

#[track_caller]
fn assert_same(these: &BTreeMap<String, String>, those: &BTreeMap<String, String>, what: &str) {
    let paths = these.keys().chain(those.keys());
    let differing: BTreeMap<_, _> = paths
        .map(|path| (path, (these.get(path), those.get(path))))
        .filter(|(_, (this, that))| this != that)
        .collect();
    assert!(
        differing.is_empty(),
        "{what} gives other files: {differing:?}"
    );
}

/// The files that programs see. The rest is bookkeeping, which does tell the way there.
fn files(sandbox: &PythonSandbox, prefix: &str) -> BTreeMap<String, String> {
    let mut files = tree(&sandbox.path(prefix));
    files.retain(|path, content| {
        let is_bookkeeping = ["conda-meta", "REQUESTED", "RECORD", "__pycache__", "/pip"]
            .iter()
            .any(|part| path.contains(part));
        !is_bookkeeping && content != FOLDER && !path.starts_with("bin/")
    });
    files
}

/// `GPUENV_TEST_SEED` is added to each seed, to try other sequences.
fn play(seed: u64) {
    let seed =
        seed + std::env::var("GPUENV_TEST_SEED").map_or(0, |text| text.parse::<u64>().unwrap());
    let mut runner = TestRunner::new(ProptestConfig {
        rng_seed: RngSeed::Fixed(seed),
        ..Default::default()
    });
    let lines = prop::collection::vec(prop::sample::select(&COMMANDS[..]), STEPS)
        .new_tree(&mut runner)
        .unwrap()
        .current();
    let sandbox = sandbox();
    sandbox.ok("create -y -p env python");
    let revision = || {
        sandbox
            .read("env/conda-meta/history")
            .matches("==>")
            .count()
            - 1
    };
    let mut by_revision = BTreeMap::from([(0, files(&sandbox, "env"))]);

    for line in lines {
        let before = files(&sandbox, "env");
        let outcome = sandbox.run(&format!("{line} -p env"));
        // The harness shows this if the test fails.
        println!("$ {line}\n{}", outcome.text());
        let now = files(&sandbox, "env");
        if outcome.status != Some(0) {
            assert_eq!(outcome.status, Some(1));
            assert_eq!(now, before);
            continue;
        }
        by_revision.insert(revision(), now.clone());
        sandbox.ok("doctor --verify -p env");
        sandbox.ok("lock -p env -o model.lock");
        sandbox.ok("create -y -p fresh -f model.lock");
        assert_same(&now, &files(&sandbox, "fresh"), "the lock");
    }
    assert!(by_revision.len() > 3);

    let last = files(&sandbox, "env");
    sandbox.ok("create -y -p clone --clone ./env");
    assert_same(&last, &files(&sandbox, "clone"), "the clone");
    sandbox.write("export.yml", sandbox.ok("env export -p env").stdout);
    sandbox.ok("create -y -p exported -f export.yml");
    assert_same(
        &last,
        &files(&sandbox, "exported"),
        &sandbox.read("export.yml"),
    );
    for (number, then) in by_revision {
        sandbox.ok(&format!("install -y -p env --revision {number}"));
        assert_same(
            &then,
            &files(&sandbox, "env"),
            &format!("revision {number}"),
        );
    }
}

macro_rules! seeds {
    ($($name:ident: $seed:literal),*) => { $(#[test] fn $name() { play($seed) })* };
}

seeds!(seed_1: 1, seed_2: 2, seed_3: 3, seed_4: 4, seed_5: 5, seed_6: 6);
