//! A tiny file system that a test can fill, mounted where no other process sees it.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Stdio},
};

use super::{outcome::Outcome, sandbox::Sandbox};

/// A tmpfs of 1 MiB and 64 inodes, in a mount namespace of its own.
pub(crate) struct SmallDisk<'a> {
    sandbox: &'a Sandbox,
    folder: &'a str,
    /// The process that keeps the namespace alive. It ends when its standard input closes.
    holder: Child,
}

impl<'a> SmallDisk<'a> {
    /// Mounts the disk on a new folder of the sandbox.
    pub(crate) fn mount(sandbox: &'a Sandbox, folder: &'a str) -> Self {
        fs::create_dir(sandbox.path(folder)).unwrap();
        let script = format!(
            "mount -t tmpfs -o size=1m,nr_inodes=64 none {folder} && echo mounted && exec cat"
        );
        let mut command = sandbox.program("unshare");
        if needs_user_namespace() {
            command.arg("--map-root-user");
        }
        command
            .args(["--mount", "sh", "-c", script.as_str()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let holder = command.spawn().expect("this test needs unshare");
        let mut disk = Self {
            sandbox,
            folder,
            holder,
        };
        let mut answer = String::new();
        let output = disk.holder.stdout.as_mut().unwrap();
        BufReader::new(output).read_line(&mut answer).unwrap();
        assert_eq!(answer, "mounted\n", "this user may not mount a tmpfs");
        disk
    }

    /// Runs a shell script in the sandbox with the disk in place, and asserts its status.
    #[track_caller]
    pub(crate) fn shell(&self, status: i32, script: &str) -> Outcome {
        let mut command = self.sandbox.program("nsenter");
        command.arg(format!("--target={}", self.holder.id()));
        if needs_user_namespace() {
            command.args(["--user", "--preserve-credentials"]);
        }
        command.args(["--mount", "--wd", "sh", "-c", script]);
        let outcome = Outcome::of(&mut command);
        assert_eq!(outcome.status, Some(status), "{script}\n{}", outcome.text());
        outcome
    }

    /// The path at which the test, which is outside the namespace, can read the disk.
    pub(crate) fn path(&self) -> PathBuf {
        PathBuf::from(format!("/proc/{}/cwd/{}", self.holder.id(), self.folder))
    }
}

impl Drop for SmallDisk<'_> {
    fn drop(&mut self) {
        // Waiting closes the holder's standard input first.
        let _ = self.holder.wait();
    }
}

/// Only root may mount, and any other user can be root in a user namespace.
fn needs_user_namespace() -> bool {
    !rustix::process::geteuid().is_root()
}
