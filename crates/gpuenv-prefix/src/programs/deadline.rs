//! Runs a program that may never end.

use std::{
    fs::File,
    io::{self, Read, Seek},
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use super::watchdog::{Reach, Watchdog};

const TIME_BETWEEN_LOOKS: Duration = Duration::from_millis(5);

/// What a program wrote before it ended or was given up on.
#[derive(Debug)]
pub struct TimedOutput {
    /// `None` if its time ran out.
    pub status: Option<ExitStatus>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// As [`Command::output`], but the program and all that it has started are killed when the time is
/// up, or when this process dies.
pub fn output_within(command: &mut Command, limit: Duration) -> io::Result<TimedOutput> {
    // A pipe would have to be read meanwhile, and a stuck process could hold it open for ever.
    let stdout = tempfile::tempfile()?;
    let stderr = tempfile::tempfile()?;
    command
        .stdin(Stdio::null())
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?);
    let (mut child, _tether) = Watchdog::spawn(command, Reach::Group)?;

    let start = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break Some(status);
        }
        if start.elapsed() >= limit {
            abandon(child);
            break None;
        }
        thread::sleep(TIME_BETWEEN_LOOKS);
    };
    Ok(TimedOutput {
        status,
        stdout: contents(stdout)?,
        stderr: contents(stderr)?,
    })
}

/// A process that is stuck in a driver outlasts even SIGKILL, so another thread waits for it.
fn abandon(mut child: Child) {
    #[cfg(unix)]
    let _ = rustix::process::kill_process_group(
        rustix::process::Pid::from_child(&child),
        rustix::process::Signal::KILL,
    );
    let _ = child.kill();
    let _ = thread::Builder::new().spawn(move || child.wait());
}

fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
