//! Waiting for, and signalling, commands that run in the background.

use std::{
    fs::{self, File},
    process::Child,
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

use super::sandbox::Sandbox;

const PATIENCE: Duration = Duration::from_secs(60);

/// A link script for an environment in `place`. It makes the sandbox's file `waiting`, and then
/// waits up to a minute for the file `go`.
pub(crate) const WAITING_SCRIPT: &str = r#"
touch "$PREFIX/../../waiting"
for i in $(seq 3000); do
    [ -e "$PREFIX/../../go" ] && break
    sleep 0.02
done
"#;

#[track_caller]
pub(crate) fn wait_for_slow_script(sandbox: &Sandbox) {
    wait_until("the script runs", || sandbox.exists("waiting"));
}

pub(crate) fn let_slow_script_end(sandbox: &Sandbox) {
    sandbox.write("go", "");
}

/// Starts gpuenv with all its output going to a file of the sandbox.
pub(crate) fn start_with_log(sandbox: &Sandbox, line: &str, log: &str) -> Child {
    let file = File::create(sandbox.path(log)).unwrap();
    let mut command = sandbox.command(line);
    command.stdout(file.try_clone().unwrap()).stderr(file);
    command.spawn().unwrap()
}

/// A process that is ending, or whose status nobody has collected, has no command line.
pub(crate) fn is_running(id: &str) -> bool {
    fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|line| !line.is_empty())
}

#[track_caller]
pub(crate) fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

pub(crate) fn send_signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[track_caller]
pub(crate) fn assert_all_succeed(children: Vec<Child>) {
    for mut child in children {
        let status = child.wait().unwrap();
        assert!(status.success(), "{status}");
    }
}
