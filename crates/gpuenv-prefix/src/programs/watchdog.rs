//! Starts programs that die with this process, even if that is killed.

use std::{
    fs::File,
    io::{self, PipeReader, PipeWriter},
    process::{Child, Command, Output, Stdio},
    sync::Arc,
};

/// Reads whom to kill, and waits for the end of its input. That comes when this process dies.
#[cfg(unix)]
const WATCHDOG_SCRIPT: &str = r#"read -r victim || exit; read -r rest; kill -s KILL -- "$victim""#;

/// How far a watchdog reaches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Program,
    /// The program gets a session of its own, and all that it starts is killed with it.
    Group,
}

/// A shell that kills a program if this process dies. Dropping it lets the program be.
pub(crate) struct Watchdog {
    /// `None` where no shell can be started.
    watchdog: Option<Child>,
    /// The watchdog's input. Both ends are kept, so that writing to it cannot fail.
    reader: PipeReader,
    writer: Arc<PipeWriter>,
}

impl Watchdog {
    pub(crate) fn spawn(command: &mut Command, reach: Reach) -> io::Result<(Child, Self)> {
        let (reader, writer) = io::pipe()?;
        let mut watchdog = Self {
            watchdog: None,
            reader,
            writer: Arc::new(writer),
        };
        watchdog.tie(command, reach)?;
        Ok((command.spawn()?, watchdog))
    }

    /// The program tells the watchdog of itself before it runs, so it is never unwatched.
    #[cfg(unix)]
    fn tie(&mut self, command: &mut Command, reach: Reach) -> io::Result<()> {
        use std::{io::Write, os::unix::process::CommandExt};

        self.watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG_SCRIPT])
            // A signal to this process's group must not reach it.
            .process_group(0)
            .env_clear()
            .current_dir("/")
            .stdin(self.reader.try_clone()?)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .ok();

        let writer = Arc::downgrade(&self.writer);
        let announce = move || -> io::Result<()> {
            let mut victim = i64::from(std::process::id());
            if reach == Reach::Group {
                rustix::process::setsid()?;
                // To `kill`, a negative number is a process group.
                victim = -victim;
            }
            match writer.upgrade() {
                Some(writer) => writeln!(&*writer, "{victim}"),
                None => Ok(()),
            }
        };
        // SAFETY: it neither allocates nor locks, and its system calls are allowed between `fork`
        // and `exec`.
        unsafe {
            command.pre_exec(announce);
        }
        Ok(())
    }

    #[cfg(not(unix))]
    fn tie(&mut self, _command: &mut Command, _reach: Reach) -> io::Result<()> {
        let _ = (&self.reader, &self.writer);
        Ok(())
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if let Some(watchdog) = &mut self.watchdog {
            let _ = watchdog.kill();
            let _ = watchdog.wait();
        }
    }
}

/// Kills a program that was started with [`Reach::Group`], with its process group.
pub(crate) fn kill_group(child: &mut Child) {
    #[cfg(unix)]
    let _ = rustix::process::kill_process_group(
        rustix::process::Pid::from_child(child),
        rustix::process::Signal::KILL,
    );
    if child.kill().is_ok() {
        let _ = child.wait();
    }
}

/// As [`Command::output`], but the program is killed if this process dies first. It is for programs
/// that change no environment; the others go through [`crate::run_step`].
pub fn watched_output(command: &mut Command) -> io::Result<Output> {
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    // In a session of its own, git could not ask for a password. On a terminal, Ctrl-C and a
    // hang-up reach the program's children anyway.
    let has_terminal = File::open("/dev/tty").is_ok();
    let reach = if has_terminal {
        Reach::Program
    } else {
        Reach::Group
    };
    let (child, _tether) = Watchdog::spawn(command, reach)?;
    child.wait_with_output()
}
