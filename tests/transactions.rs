//! After a failure or an interruption, an environment is wholly the old one or wholly the new one.

use std::{
    collections::BTreeMap,
    fs,
    process::{Child, Command, Stdio},
};

use rustix::process::Signal;

use crate::support::{
    files::{FOLDER, tree},
    native::compile_library,
    package::package,
    process::{
        WAITING_SCRIPT, assert_all_succeed, let_slow_script_end, send_signal, start_with_log,
        wait_for_slow_script, wait_until,
    },
    sandbox::Sandbox,
    server::Server,
    small_disk::SmallDisk,
    versioned_app::{app_1, app_2, install_app_1, state_of},
};

const INTERRUPTED: i32 = 130;

const FAILING_SCRIPT: &str = r#"rm "$PREFIX/lib/kept"; echo no licence; exit 3"#;

fn sandbox() -> Sandbox {
    Sandbox::with(&[
        app_1(),
        app_2(),
        package("failing-1-0").file("bin/.failing-post-link.sh", FAILING_SCRIPT),
        package("slow-1-0").file("bin/.slow-post-link.sh", WAITING_SCRIPT),
        package("big-1-0")
            .file("lib/big", vec![0; 600_000])
            .file("lib/bigger", vec![0; 600_000]),
    ])
}

fn sandbox_with_app_1() -> Sandbox {
    let sandbox = sandbox();
    install_app_1(&sandbox);
    sandbox
}

fn state(sandbox: &Sandbox) -> BTreeMap<String, String> {
    state_of(&sandbox.path("place"))
}

fn start_silently(command: &mut Command) -> Child {
    command.stderr(Stdio::null()).spawn().unwrap()
}

#[test]
fn an_update_leaves_only_the_new_files_and_the_users() {
    let sandbox = sandbox_with_app_1();
    sandbox.ok("install -y -p place/env app=2");
    let found = tree(&sandbox.path("place/env"));
    let mut files = Vec::new();
    for (path, content) in &found {
        if !path.starts_with("conda-meta") && content != FOLDER {
            files.push((path.as_str(), content.as_str()));
        }
    }
    let expected = [
        ("lib/kept", "2"),
        ("lib/new/b.py", "2"),
        ("lib/notes", "mine"),
        ("share/app/id", "app-2-0"),
        ("swap/now", "2"),
    ];
    assert_eq!(files, expected);
    assert!(!sandbox.exists("place/env/lib/gone"));
}

/// Returns a command that creates `app` and `big` from a server on which `big` never arrives.
fn create_with_stalled_download(sandbox: &Sandbox) -> String {
    let server = Server::tampering(sandbox, |request, reply| {
        if request.path.contains("big") {
            reply.stall_after(10)
        } else {
            reply
        }
    });
    let channel = server.channel_url();
    format!("create -q -y -p place/env --override-channels -c {channel} app=1 big")
}

#[test]
fn an_interrupted_download_leaves_nothing_of_the_packages_before_it() {
    let sandbox = sandbox();
    let line = create_with_stalled_download(&sandbox);
    let mut child = start_silently(&mut sandbox.command(&line));
    wait_until("app is linked", || {
        sandbox.exists("place/.env.gpuenv-work/early/lib/kept")
    });
    send_signal(&child, Signal::INT);
    assert_eq!(child.wait().unwrap().code(), Some(INTERRUPTED));
    assert!(!sandbox.exists("place"));
}

#[test]
fn a_failed_download_leaves_nothing_of_the_packages_before_it() {
    let mut sandbox = sandbox();
    let line = create_with_stalled_download(&sandbox);
    sandbox.set("GPUENV_REMOTE_READ_TIMEOUT_SECS", "1");
    sandbox.fails(&line);
    assert!(!sandbox.exists("place"));
}

fn assert_failing_script_is_shown_and_undone(verb: &str) {
    let sandbox = sandbox_with_app_1();
    let old = state(&sandbox);
    sandbox
        .fails(&format!("{verb} -y -p place/env app=2 failing"))
        .mentions("no licence");
    assert_eq!(state(&sandbox), old);
}

#[test]
fn a_failing_script_is_shown_and_undoes_an_install() {
    assert_failing_script_is_shown_and_undone("install");
}

#[test]
fn a_failing_script_is_shown_and_undoes_a_replacement() {
    assert_failing_script_is_shown_and_undone("create");
}

/// Starts an install through `env` with this option, and hangs up while its script runs.
fn hang_up_during_install(sandbox: &Sandbox, signal_option: &str) -> Child {
    let mut command = sandbox.program("env");
    command
        .arg(signal_option)
        .args("gpuenv install -q -y -p place/env slow".split(' '));
    let child = start_silently(&mut command);
    wait_for_slow_script(sandbox);
    send_signal(&child, Signal::HUP);
    child
}

#[test]
fn a_closed_terminal_undoes_the_change() {
    let sandbox = sandbox_with_app_1();
    let mut child = hang_up_during_install(&sandbox, "--default-signal=HUP");
    assert_eq!(child.wait().unwrap().code(), Some(INTERRUPTED));
    assert_eq!(sandbox.installed("place/env"), ["app-1-0"]);
}

#[test]
fn a_closed_terminal_is_ignored_under_nohup() {
    let sandbox = sandbox_with_app_1();
    let mut child = hang_up_during_install(&sandbox, "--ignore-signal=HUP");
    let_slow_script_end(&sandbox);
    assert_eq!(child.wait().unwrap().code(), Some(0));
    assert_eq!(sandbox.installed("place/env"), ["app-1-0", "slow-1-0"]);
}

/// Signals an update while its script runs, and returns the update's exit status.
fn signal_during_update(sandbox: &Sandbox, signal: Signal) -> Option<i32> {
    let mut child = start_silently(&mut sandbox.command("install -q -y -p place/env app=2 slow"));
    wait_for_slow_script(sandbox);
    send_signal(&child, signal);
    child.wait().unwrap().code()
}

fn assert_signal_undoes_the_change(signal: Signal) {
    let sandbox = sandbox_with_app_1();
    let old = state(&sandbox);
    assert_eq!(signal_during_update(&sandbox, signal), Some(INTERRUPTED));
    assert_eq!(state(&sandbox), old);
}

#[test]
fn sigint_undoes_the_change() {
    assert_signal_undoes_the_change(Signal::INT);
}

#[test]
fn sigterm_undoes_the_change() {
    assert_signal_undoes_the_change(Signal::TERM);
}

#[test]
fn after_sigkill_the_next_command_undoes_the_change_and_rescues_new_files() {
    let sandbox = sandbox_with_app_1();
    let old = state(&sandbox);
    assert_eq!(signal_during_update(&sandbox, Signal::KILL), None);
    sandbox.write("place/env/lib/new/weights", "mine");

    let outcome = sandbox.ok("run -p place/env cat place/env/lib/kept");
    assert_eq!(outcome.stdout, "1");
    let rescued = "place/env/.gpuenv-work.rescued";
    assert_eq!(sandbox.read(&format!("{rescued}/lib/new/weights")), "mine");
    fs::remove_dir_all(sandbox.path(rescued)).unwrap();
    assert_eq!(state(&sandbox), old);
}

#[test]
fn a_second_command_says_whom_it_waits_for_and_clean_waits_too() {
    let sandbox = sandbox_with_app_1();
    let first = start_with_log(&sandbox, "install -q -y -p place/env slow", "first.log");
    wait_for_slow_script(&sandbox);
    let second = start_with_log(&sandbox, "install -q -y -p place/env app=2", "second.log");
    let clean = start_with_log(&sandbox, "clean -q -y --all", "clean.log");

    let waiting_for_first = format!("Waiting for process {}", first.id());
    wait_until("the second install waits", || {
        sandbox.read("second.log").contains(&waiting_for_first)
    });
    wait_until("clean waits", || {
        sandbox.read("clean.log").contains("Waiting")
    });
    let_slow_script_end(&sandbox);
    assert_all_succeed(vec![second, clean, first]);
    assert_eq!(sandbox.installed("place/env"), ["app-2-0", "slow-1-0"]);
}

#[test]
fn a_file_system_without_locks_gives_a_warning() {
    let mut sandbox = sandbox();
    let source = "#include <errno.h>\nint flock(int file, int how) { errno = ENOLCK; return -1; }";
    sandbox.write("nolock.so", compile_library(&sandbox, source, &[]));
    sandbox.set("LD_PRELOAD", "{root}/nolock.so");
    let outcome = sandbox.ok("create -y --json -p env app");
    assert_eq!(outcome.warnings(), ["no-locks"]);
    assert_eq!(sandbox.installed("env"), ["app-2-0"]);
}

#[test]
#[ignore = "needs the right to mount"]
fn a_really_full_disk_changes_nothing() {
    let sandbox = sandbox();
    let disk = SmallDisk::mount(&sandbox, "place");
    disk.shell(0, "gpuenv create -y -p place/env app=1");
    disk.shell(0, "printf mine > place/env/lib/notes");
    let old = state_of(&disk.path());
    assert_eq!(old["env/lib/kept"], "1");

    disk.shell(1, "gpuenv install -y -p place/env big")
        .mentions("MB free");

    // No check of free space foresees running out of inodes. This takes all of them but eight.
    let use_up_inodes = "mkdir place/filler
        for i in $(seq 64); do touch place/filler/$i; done
        rm place/filler/[1-8]";
    disk.shell(0, use_up_inodes);
    disk.shell(1, "gpuenv install -y -p place/env app=2")
        .mentions("No space left");
    disk.shell(0, "rm -r place/filler");
    assert_eq!(state_of(&disk.path()), old);
}
