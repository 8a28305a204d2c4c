//! Nothing that a change has started writes once the change is being undone.

use std::{fs, os::unix::process::CommandExt, process::Stdio};

use rustix::process::{Signal, setsid};

use crate::support::{
    gadget::write_gadget,
    package::package,
    process::{is_running, send_signal, wait_until},
    python_sandbox::{PythonSandbox, wheel_scenarios},
    sandbox::Sandbox,
    versioned_app::{app_1, app_2, install_app_1},
    wheel::wheel,
};

/// Puts its number into `pid`, and overwrites a file of the environment while that is there.
const WRITER: &str = r#"
echo $$ > {root}/pid.draft && mv {root}/pid.draft {root}/pid
while [ -e {root}/pid ]; do
    mkdir -p {root}/place/env/lib
    echo late > {root}/place/env/lib/kept
    sleep 0.01
done
"#;

const AWAIT_WRITER: &str = r#"until [ -e "$HOME/../pid" ]; do sleep 0.01; done"#;
const CLOSE_FILES: &str = r#"for n in $(seq 3 99); do eval "exec $n>&-"; done"#;

const UPDATE: &str = "install -y -p place/env app=2 hook";

/// The package `hook` has a script for this action, to which `$WRITER` is the writer's path.
fn sandbox_with_script(action: &str, script: &str) -> Sandbox {
    let hook = package("hook-1-0").file(&format!("bin/.hook-{action}.sh"), script);
    let mut sandbox = Sandbox::with(&[app_1(), app_2(), hook]);
    sandbox.write("writer", sandbox.expand(WRITER));
    sandbox.set("WRITER", "{root}/writer");
    sandbox
}

/// Kills gpuenv alone, once something that it has started has written `pid`.
fn kill_midway(sandbox: &Sandbox, line: &str) {
    let mut command = sandbox.command(line);
    command.stdout(Stdio::null()).stderr(Stdio::null());
    // SAFETY: `setsid` is allowed between `fork` and `exec`. It takes away the tests' terminal.
    unsafe {
        command.pre_exec(|| Ok(setsid().map(drop)?));
    }
    let mut child = command.spawn().unwrap();
    wait_until("the descendant runs", || sandbox.exists("pid"));
    send_signal(&child, Signal::KILL);
    child.wait().unwrap();
}

fn descendant_is_running(sandbox: &Sandbox) -> bool {
    is_running(sandbox.read("pid").trim())
}

#[track_caller]
fn assert_recovery_stops(script: &str) {
    let sandbox = sandbox_with_script("post-link", script);
    install_app_1(&sandbox);
    kill_midway(&sandbox, UPDATE);
    sandbox.ok("list -p place/env").mentions("was undone");
    assert!(!descendant_is_running(&sandbox));
    assert_eq!(sandbox.read("place/env/lib/kept"), "1");
}

#[test]
fn a_scripts_child_dies_with_gpuenv() {
    let sandbox = sandbox_with_script("post-link", r#"sh "$WRITER" & wait"#);
    install_app_1(&sandbox);
    kill_midway(&sandbox, UPDATE);
    wait_until("the child ends", || !descendant_is_running(&sandbox));
}

#[test]
fn recovery_stops_a_scripts_child() {
    assert_recovery_stops(r#"sh "$WRITER" & wait"#);
}

#[test]
fn recovery_stops_a_daemon_that_has_closed_its_files() {
    assert_recovery_stops(&format!(r#"({CLOSE_FILES}; setsid sh "$WRITER") & wait"#));
}

#[test]
fn recovery_stops_a_daemon_that_has_no_variables() {
    assert_recovery_stops(r#"setsid env -i /bin/sh "$WRITER" & wait"#);
}

#[test]
fn a_killed_create_leaves_nothing_in_the_way_of_the_next() {
    let sandbox = sandbox_with_script("post-link", r#"setsid sh "$WRITER" & wait"#);
    kill_midway(&sandbox, "create -y -p place/env hook");
    sandbox.ok("create -y -p place/env app=1");
    assert!(!descendant_is_running(&sandbox));
    assert_eq!(sandbox.read("place/env/lib/kept"), "1");
}

#[test]
fn a_script_that_ran_before_any_file_moved_is_stopped_too() {
    let sandbox = sandbox_with_script("pre-unlink", r#"setsid sh "$WRITER" & wait"#);
    sandbox.ok("create -y -p place/env hook");
    kill_midway(&sandbox, "remove -y -p place/env hook");
    sandbox.ok("list -p place/env").mentions("hook");
    assert!(!descendant_is_running(&sandbox));
}

#[test]
fn a_failure_stops_what_the_script_left_running() {
    let script = format!(r#"setsid sh "$WRITER" & {AWAIT_WRITER}; exit 3"#);
    let sandbox = sandbox_with_script("post-link", &script);
    install_app_1(&sandbox);
    sandbox.fails(UPDATE);
    assert!(!descendant_is_running(&sandbox));
    assert_eq!(sandbox.read("place/env/lib/kept"), "1");
}

#[test]
fn a_daemon_of_a_committed_change_lives_on_and_blocks_nothing() {
    let script = format!(r#"sh "$WRITER" & {AWAIT_WRITER}"#);
    let sandbox = sandbox_with_script("post-link", &script);
    sandbox.ok("create -y -p place/env hook");
    sandbox.ok("env config vars set -p place/env A=1");
    assert!(descendant_is_running(&sandbox));
    fs::remove_file(sandbox.path("pid")).unwrap();
}

wheel_scenarios! {
    prepare: make_environment,
    scenarios: [
        recovery_stops_a_build,
        a_build_for_the_resolver_dies_with_gpuenv,cleaning_waits_for_the_resolver
    ],
}

fn make_environment(sandbox: &PythonSandbox) {
    sandbox.publish_wheels(&[wheel("helper", "1.0")]);
    sandbox.ok("create -y -p env python pip");
}

/// If the condition holds, the build puts its number into `pid` and waits while that is there.
fn write_hanging_project(sandbox: &Sandbox, condition: &str) {
    let statements = format!(
        "import os, pathlib, time
if {condition}:
    root = pathlib.Path({root:?})
    (root / 'pid.draft').write_text(str(os.getpid()))
    (root / 'pid.draft').rename(root / 'pid')
    while (root / 'pid').exists():
        time.sleep(0.01)",
        root = sandbox.root
    );
    write_gadget(sandbox, &statements);
}

fn recovery_stops_a_build(sandbox: PythonSandbox) {
    write_hanging_project(&sandbox, "'GPUENV_TRANSACTION' in os.environ");
    kill_midway(&sandbox, "pip install -y -p env ./gadget");
    assert!(sandbox.wheels().is_empty());
    assert!(!descendant_is_running(&sandbox));
}

fn a_build_for_the_resolver_dies_with_gpuenv(sandbox: PythonSandbox) {
    write_hanging_project(&sandbox, "True");
    kill_midway(&sandbox, "pip install -y -p env ./gadget");
    wait_until("the build ends", || !descendant_is_running(&sandbox));
}

fn cleaning_waits_for_the_resolver(sandbox: PythonSandbox) {
    write_hanging_project(&sandbox, "'GPUENV_TRANSACTION' not in os.environ");
    let mut resolving = sandbox.command("pip install -q --dry-run -p env ./gadget");
    let mut resolving = resolving.stdout(Stdio::null()).spawn().unwrap();
    wait_until("the build runs", || sandbox.exists("pid"));

    let messages = fs::File::create(sandbox.path("messages")).unwrap();
    let mut cleaning = sandbox.command("clean -y --all");
    let mut cleaning = cleaning.stderr(messages).spawn().unwrap();
    wait_until("the cleaning waits", || {
        sandbox.read("messages").to_lowercase().contains("waiting")
    });
    write_gadget(&sandbox, "");
    fs::remove_file(sandbox.path("pid")).unwrap();
    assert!(resolving.wait().unwrap().success());
    assert!(cleaning.wait().unwrap().success());
}
