//! Under a limit on processes, a command makes do with fewer threads, or says that it cannot.

use std::{
    process,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use crate::support::{outcome::Outcome, package::package, sandbox::Sandbox, server::Server};

static COMMANDS_RUN: AtomicU32 = AtomicU32::new(0);

/// Runs a command that may have so many processes and threads in all.
fn limited(sandbox: &Sandbox, limit: u32, line: &str) -> Outcome {
    let mut command = sandbox.program("env");
    if rustix::process::geteuid().is_root() {
        // Root has no limit. The count goes by the real user, so each command gets an unused one.
        let user = 1_000_000_000 + process::id() * 100 + COMMANDS_RUN.fetch_add(1, Relaxed);
        let real_user = format!("--ruid={user}");
        command.args([
            "setpriv",
            &real_user,
            "--bounding-set=-sys_admin,-sys_resource",
        ]);
    } else {
        // In a namespace of its own, the user's other processes do not count.
        command.args(["unshare", "--map-root-user"]);
    }
    command.arg("prlimit").arg(format!("--nproc={limit}"));
    Outcome::of(command.args(shlex::split(line).unwrap()))
}

/// A machine with many cores.
fn sandbox_with_many_packages() -> Sandbox {
    let names: Vec<_> = (0..30).map(|number| format!("lib{number}")).collect();
    let specs: Vec<_> = names.iter().map(String::as_str).collect();
    let mut packages: Vec<_> = names
        .iter()
        .map(|name| package(&format!("{name}-1-0")))
        .collect();
    packages.push(
        package("app-1-0")
            .needs(&specs)
            .file("bin/.app-post-link.sh", "true"),
    );
    let mut sandbox = Sandbox::with(&packages);
    sandbox.set("RAYON_NUM_THREADS", "64");

    let can_fork = |limit| limited(&sandbox, limit, "timeout 60 true").status == Some(0);
    assert!(
        !can_fork(1) && can_fork(2),
        "the processes of one command cannot be limited here"
    );
    sandbox
}

#[test]
#[ignore = "needs prlimit, and root or user namespaces"]
fn a_create_makes_do_with_fewer_threads_than_cores() {
    let mut sandbox = sandbox_with_many_packages();
    let server = Server::start(&sandbox);
    sandbox.set("GPUENV_CHANNELS", &server.channel_url());
    for limit in [12, 16, 40, 70] {
        let outcome = limited(&sandbox, limit, "gpuenv create -y --no-cache -p env app");
        assert_eq!(outcome.status, Some(0), "{limit}: {}", outcome.text());
        assert_eq!(sandbox.installed("env").len(), 31);
    }
}

#[test]
#[ignore = "needs prlimit, and root or user namespaces"]
fn a_limit_that_is_too_low_is_named() {
    let sandbox = sandbox_with_many_packages();
    for limit in [3, 11] {
        let outcome = limited(&sandbox, limit, "gpuenv create -y -p env app");
        assert_eq!(outcome.status, Some(1));
        outcome.mentions("ulimit -u");
        assert!(!sandbox.exists("env"));
    }
}

#[test]
#[ignore = "needs prlimit, and root or user namespaces"]
fn run_needs_no_second_thread() {
    let sandbox = sandbox_with_many_packages();
    sandbox.ok("create -y -p env lib0");
    let outcome = limited(&sandbox, 1, "gpuenv run -p env echo works");
    assert_eq!(outcome.text(), "works\n");
}

#[test]
#[ignore = "needs prlimit, and root or user namespaces"]
fn a_probe_without_a_thread_says_so() {
    let mut sandbox = sandbox_with_many_packages();
    sandbox.enable_probe();
    limited(&sandbox, 1, "gpuenv gpu").mentions("ulimit -u");
}
