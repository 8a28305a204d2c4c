//! Commands take turns on a file system that has no file locks.

use std::{process::Stdio, thread};

use crate::support::{
    native::compile_library, outcome::Outcome, package::package, sandbox::Sandbox,
};

const COMMANDS: usize = 10;

fn sandbox_without_locks() -> Sandbox {
    let mut shared = package("shared-1-0");
    for number in 0..200 {
        shared = shared.file(&format!("share/shared/{number}.bin"), number.to_string());
    }
    let tools =
        (0..COMMANDS).map(|number| package(&format!("tool{number}-1-0")).needs(&["shared"]));
    let mut sandbox = Sandbox::with(&tools.chain([shared]).collect::<Vec<_>>());
    let library = compile_library(&sandbox, include_str!("support/c/no_locks.c"), &[]);
    sandbox.write("no-locks.so", library);
    sandbox.set("LD_PRELOAD", "{root}/no-locks.so");
    sandbox
}

fn run_at_once(sandbox: &Sandbox, line: impl Fn(usize) -> String) {
    thread::scope(|scope| {
        for number in 0..COMMANDS {
            let mut command = sandbox.command(&line(number));
            scope.spawn(move || {
                let outcome = Outcome::of(command.stdin(Stdio::null()));
                assert_eq!(outcome.status, Some(0), "{}", outcome.text());
            });
        }
    });
}

#[track_caller]
fn assert_whole(sandbox: &Sandbox, prefix: &str, packages: usize) {
    assert_eq!(sandbox.installed(prefix).len(), packages);
    assert!(
        sandbox
            .ok(&format!("doctor --json -p {prefix}"))
            .findings()
            .is_empty()
    );
    assert_eq!(
        sandbox.read(&format!("{prefix}/share/shared/199.bin")),
        "199"
    );
}

#[test]
fn ten_installs_into_one_environment_all_count() {
    let sandbox = sandbox_without_locks();
    sandbox.ok("create -y -p env");
    run_at_once(&sandbox, |number| format!("install -y -p env tool{number}"));
    assert_whole(&sandbox, "env", COMMANDS + 1);
}

#[test]
fn ten_creations_share_an_empty_cache() {
    let sandbox = sandbox_without_locks();
    run_at_once(&sandbox, |number| {
        format!("create -y -p env{number} tool{number}")
    });
    for number in 0..COMMANDS {
        assert_whole(&sandbox, &format!("env{number}"), 2);
    }
}

#[test]
fn of_ten_creations_of_one_environment_the_last_stands() {
    let sandbox = sandbox_without_locks();
    run_at_once(&sandbox, |number| format!("create -y -p env tool{number}"));
    assert_whole(&sandbox, "env", 2);
}
