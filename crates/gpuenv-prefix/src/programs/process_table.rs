//! The running processes, as Linux lists them in `/proc`. Elsewhere the table is empty.

use std::{
    fs,
    path::{Path, PathBuf},
};

use gpuenv_store::disk;

// Columns of `/proc/PID/stat`, counted from the one after the program's name.
const STATE_COLUMN: usize = 0;
const SESSION_COLUMN: usize = 3;
const THREADS_COLUMN: usize = 17;

pub(super) struct Process {
    pub id: u32,
    pub session: u32,
}

pub(super) fn running_processes() -> Vec<Process> {
    // The table of another namespace has other numbers, which must not be killed.
    let own_id = PathBuf::from(std::process::id().to_string());
    if fs::read_link("/proc/self").ok() != Some(own_id) {
        return Vec::new();
    }
    disk::entry_names(Path::new("/proc"))
        .iter()
        .filter_map(|name| Process::running(name.parse().ok()?))
        .collect()
}

fn file_of(id: u32, name: &str) -> PathBuf {
    PathBuf::from(format!("/proc/{id}/{name}"))
}

impl Process {
    /// `None` if the process has ended, even if nobody has collected its status.
    pub(super) fn running(id: u32) -> Option<Self> {
        let bytes = fs::read(file_of(id, "stat")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let (_, after_name) = text.rsplit_once(") ")?;
        let columns: Vec<&str> = after_name.split(' ').collect();
        // The state is that of the first thread, which others may outlive.
        if *columns.get(STATE_COLUMN)? == "Z" && *columns.get(THREADS_COLUMN)? == "1" {
            return None;
        }
        let session = columns.get(SESSION_COLUMN)?.parse().ok()?;
        Some(Self { id, session })
    }

    /// Whether it was started with this `NAME=VALUE`.
    pub(super) fn has_variable(&self, assignment: &str) -> bool {
        let variables = fs::read(file_of(self.id, "environ")).unwrap_or_default();
        variables
            .split(|byte| *byte == 0)
            .any(|variable| variable == assignment.as_bytes())
    }

    /// `real_path` holds no link.
    pub(super) fn has_open(&self, real_path: &Path) -> bool {
        disk::entries(&file_of(self.id, "fd"))
            .any(|entry| fs::read_link(entry.path()).is_ok_and(|target| target == real_path))
    }

    pub(super) fn kill(&self) {
        #[cfg(unix)]
        if let Some(id) = rustix::process::Pid::from_raw(self.id.cast_signed()) {
            let _ = rustix::process::kill_process(id, rustix::process::Signal::KILL);
        }
    }
}
