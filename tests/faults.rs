//! A fault at any file-system step leaves an environment wholly the old one or wholly the new one.
//!
//! Only a debug build can inject faults.
#![cfg(debug_assertions)]

use std::{collections::BTreeMap, fs};

use crate::support::{
    gadget::write_gadget,
    outcome::Outcome,
    python_sandbox::PythonSandbox,
    sandbox::Sandbox,
    versioned_app::{app_1, app_2, install_app_1, state_of},
    wheel::wheel,
};

/// The kinds that `GPUENV_FAULT` takes: the step returns an error, or the process dies at it.
const FAULT_KINDS: [&str; 2] = ["fail", "abort"];

/// Any command on an environment first undoes a change that was cut short.
const RECOVERING_COMMAND: &str = "list -p place/env";

/// What is there before the command under test.
#[derive(Clone, Copy)]
enum Start {
    /// No environment, and no package in the cache.
    Uncached,
    /// No environment, and both versions in the cache.
    Cached,
    /// An environment with version 1, and both versions in the cache.
    Installed,
}

/// A sandbox that can be put back to its start, and the command to run in it.
struct Trial {
    sandbox: Sandbox,
    start: Start,
    command: &'static str,
}

type State = BTreeMap<String, String>;

impl Trial {
    fn new(start: Start, command: &'static str) -> Self {
        let sandbox = Sandbox::with(&[app_1(), app_2()]);
        sandbox.ok("create -y --download-only app=2");
        install_app_1(&sandbox);
        Self::in_sandbox(sandbox, start, command)
    }

    /// The sandbox has the old environment at `place/env`.
    fn in_sandbox(sandbox: Sandbox, start: Start, command: &'static str) -> Self {
        fs::rename(sandbox.path("place"), sandbox.path("template")).unwrap();
        Self {
            sandbox,
            start,
            command,
        }
    }

    fn reset(&self) {
        let script = match self.start {
            Start::Uncached => "rm -rf place root/cache/packages; mkdir place",
            Start::Cached => "rm -rf place; mkdir place",
            Start::Installed => "rm -rf place; cp -a template place",
        };
        let outcome = Outcome::of(self.sandbox.program("sh").args(["-c", script]));
        assert_eq!(outcome.status, Some(0));
    }

    fn state(&self) -> State {
        state_of(&self.sandbox.path("place"))
    }

    /// `None` if the command ended before it came to that step.
    fn run_with_fault(&self, line: &str, kind: &str, step: usize) -> Option<Outcome> {
        let mut command = self.sandbox.command(line);
        command.env("GPUENV_FAULT", format!("{kind}:{step}"));
        let outcome = Outcome::of(&mut command);
        if outcome.stderr.contains("injected fault") {
            Some(outcome)
        } else {
            None
        }
    }

    /// Injects one kind of fault at each step of the command in turn.
    ///
    /// Returns the last step after which the next command had a change to undo.
    fn disturb_command(&self, kind: &str, old: &State, new: &State) -> Option<usize> {
        let mut last_undone = None;
        for step in 0.. {
            self.reset();
            let Some(outcome) = self.run_with_fault(self.command, kind, step) else {
                break;
            };
            if outcome.status == Some(1) {
                assert_eq!(
                    &self.state(),
                    old,
                    "a failure at step {step} was not undone at once"
                );
            }
            let recovery = self.sandbox.run(RECOVERING_COMMAND);
            if recovery.stderr.contains("was undone") {
                last_undone = Some(step);
            }
            let found = self.state();
            let is_done = found == *new;
            let is_undone = found == *old && outcome.status != Some(0);
            assert!(
                is_done || is_undone,
                "{kind} at step {step} left {found:#?}"
            );
        }
        last_undone
    }

    /// Aborts the command at one step, and injects a fault at each step of the recovery in turn.
    fn disturb_recovery(&self, aborted_step: usize, kind: &str, old: &State) {
        for step in 0.. {
            self.reset();
            self.run_with_fault(self.command, "abort", aborted_step)
                .expect("the command comes to the same step again");
            let disturbed = self.run_with_fault(RECOVERING_COMMAND, kind, step);
            self.sandbox.run(RECOVERING_COMMAND);
            assert_eq!(&self.state(), old, "{kind} at step {step} of the recovery");
            if disturbed.is_none() {
                assert!(step >= 3, "the recovery has only {step} steps");
                break;
            }
        }
    }
}

/// Fails, and separately aborts, at every file-system step of a command. Then does the same at
/// every step of the recovery from an abort just before the commit.
fn inject_everywhere(trial: &Trial) {
    trial.reset();
    let old = trial.state();
    trial.sandbox.ok(trial.command);
    let new = trial.state();
    assert_ne!(old, new);

    let mut last_undone = None;
    for kind in FAULT_KINDS {
        if let Some(step) = trial.disturb_command(kind, &old, &new) {
            last_undone = Some(step);
        }
    }
    let step_before_commit = last_undone.expect("some abort leaves a journal");
    for kind in FAULT_KINDS {
        trial.disturb_recovery(step_before_commit, kind, &old);
    }
}

#[test]
fn faults_in_a_create() {
    inject_everywhere(&Trial::new(Start::Cached, "create -y -p place/env app=1"));
}

#[test]
fn faults_in_a_create_that_links_while_it_downloads() {
    inject_everywhere(&Trial::new(Start::Uncached, "create -y -p place/env app=1"));
}

#[test]
fn faults_in_a_replacement() {
    inject_everywhere(&Trial::new(
        Start::Installed,
        "create -y -p place/env app=2",
    ));
}

#[test]
fn faults_in_an_update() {
    inject_everywhere(&Trial::new(
        Start::Installed,
        "install -y -p place/env app=2",
    ));
}

#[test]
fn faults_in_a_removal() {
    inject_everywhere(&Trial::new(Start::Installed, "remove -y -p place/env app"));
}

#[test]
fn faults_in_a_deletion() {
    inject_everywhere(&Trial::new(
        Start::Installed,
        "remove -y --all -p place/env",
    ));
}

/// A sandbox whose lock, against `place/env`, adds one wheel, replaces one and removes one.
///
/// A lock spares each of the many runs a resolution.
fn sandbox_with_changed_wheels() -> Sandbox {
    let sandbox = PythonSandbox::new();
    sandbox.publish_wheels(&[
        wheel("added", "1.0").script("added"),
        wheel("removed", "1.0").file("removed_data/table", "1"),
        wheel("replaced", "1.0").file("swap", "file"),
        wheel("replaced", "2.0").file("swap/now", "2"),
    ]);
    sandbox.write_environment(&[], &["removed", "replaced==1.0"]);
    sandbox.ok("lock --gpu none");
    sandbox.ok("create -y -p place/env -f gpuenv.lock");
    sandbox.write_environment(&[], &["added", "replaced==2.0"]);
    sandbox.ok("lock --gpu none");
    let plan = sandbox.ok("install -d --json -p place/env -f gpuenv.lock");
    assert_eq!(plan.wheels_under("wheels"), ["added-1.0", "replaced-2.0"]);
    let removed = plan.wheels_under("removed_wheels");
    assert!(removed.contains(&"removed-1.0".to_owned()), "{removed:?}");
    sandbox.base
}

#[test]
fn faults_in_a_change_of_wheels() {
    let sandbox = sandbox_with_changed_wheels();
    let command = "install -y -p place/env -f gpuenv.lock";
    inject_everywhere(&Trial::in_sandbox(sandbox, Start::Installed, command));
}

#[test]
fn faults_in_a_create_with_wheels() {
    let sandbox = sandbox_with_changed_wheels();
    let command = "create -y -p place/env -f gpuenv.lock";
    inject_everywhere(&Trial::in_sandbox(sandbox, Start::Cached, command));
}

#[test]
fn faults_in_a_replacement_with_wheels() {
    let sandbox = sandbox_with_changed_wheels();
    let command = "create -y -p place/env -f gpuenv.lock";
    inject_everywhere(&Trial::in_sandbox(sandbox, Start::Installed, command));
}

#[test]
fn faults_in_a_removal_of_a_wheel() {
    let sandbox = sandbox_with_changed_wheels();
    let command = "pip uninstall -y -p place/env removed";
    inject_everywhere(&Trial::in_sandbox(sandbox, Start::Installed, command));
}

#[test]
fn faults_in_a_change_of_packages_and_wheels_together() {
    let sandbox = PythonSandbox::new();
    sandbox.publish_conda(vec![app_1(), app_2()]);
    sandbox.publish_wheels(&[wheel("tool", "1.0"), wheel("tool", "2.0").script("tool")]);
    sandbox.write_environment(&["app=1"], &["tool==1.0"]);
    sandbox.ok("create -y -p place/env -f environment.yml");
    sandbox.write_environment(&["app=2"], &["tool==2.0"]);
    sandbox.ok("lock --gpu none");
    let command = "install -y -p place/env -f gpuenv.lock";
    inject_everywhere(&Trial::in_sandbox(sandbox.base, Start::Installed, command));
}

#[test]
fn faults_in_a_change_that_builds_a_source() {
    let sandbox = PythonSandbox::new();
    sandbox.publish_wheels(&[wheel("helper", "1.0"), wheel("notes", "1.0")]);
    write_gadget(&sandbox, "");
    sandbox.write_environment(&[], &["notes"]);
    sandbox.ok("create -y -p place/env -f environment.yml");
    // uv makes this file in a virtual environment, which the tests' Python is.
    sandbox.write("place/env/.lock", "");
    sandbox.write_environment(&[], &["notes", "./gadget"]);
    sandbox.ok("lock --gpu none");
    let command = "install -y -p place/env -f gpuenv.lock";
    inject_everywhere(&Trial::in_sandbox(sandbox.base, Start::Installed, command));
}
