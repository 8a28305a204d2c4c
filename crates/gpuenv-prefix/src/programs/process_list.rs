//! A file in a work folder, by which all the programs of that change can be found and stopped.
//!
//! Each program inherits the file's content in a variable, and a lock on the file. A descendant may
//! lose either, but hardly both. The lock also tells of programs that this process cannot see.

use std::{
    collections::BTreeSet,
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    thread,
    time::{Duration, Instant, SystemTime},
};

use gpuenv_store::{
    disk,
    error::{Context, DiskError},
    lock::{open_or_create, open_to_lock},
};
use tracing::debug;

const ROSTER_FILE: &str = "programs";
const MARK_VARIABLE: &str = "GPUENV_TRANSACTION_ID";
const POLL_INTERVAL: Duration = Duration::from_millis(3);
/// How long killed programs get to end.
const PATIENCE: Duration = Duration::from_secs(60);

/// One program's entry.
pub(crate) struct ProcessList {
    file: Arc<File>,
}

impl ProcessList {
    /// Makes the command, which has yet to start, one of the work folder's programs.
    pub(crate) fn enrol(command: &mut Command, work_folder: &Path) -> io::Result<Self> {
        let mut file = open_or_create(&work_folder.join(ROSTER_FILE))?;
        let mut mark = io::read_to_string(&file)?;
        if mark.is_empty() {
            let now = jiff::Timestamp::now().as_nanosecond();
            mark = format!("{}-{now}", std::process::id());
            file.write_all(mark.as_bytes())?;
        }
        command.env(MARK_VARIABLE, mark);
        let file = Arc::new(file);
        #[cfg(unix)]
        pass_on_lock(command, &file);
        Ok(Self { file })
    }

    /// Notes, for [`last_sign_of_life`], that the change was still under way at this time.
    pub(crate) fn note_alive_at(&self, time: SystemTime) {
        let _ = self.file.set_modified(time);
    }
}

#[cfg(unix)]
fn pass_on_lock(command: &mut Command, file: &Arc<File>) {
    use std::os::unix::process::CommandExt;

    use rustix::io::{FdFlags, fcntl_setfd};

    // Not every file system has locks.
    let _ = file.try_lock_shared();
    // The command may outlive the process_list, and must not keep this process's share of the lock.
    let file = Arc::downgrade(file);
    let keep_open = move || -> io::Result<()> {
        if let Some(file) = file.upgrade() {
            fcntl_setfd(&*file, FdFlags::empty())?;
        }
        Ok(())
    };
    // SAFETY: it neither allocates nor locks, and `fcntl` is allowed between `fork` and `exec`.
    unsafe {
        command.pre_exec(keep_open);
    }
}

/// A time at which a change that has run programs had not yet crashed.
pub(crate) fn last_sign_of_life(work_folder: &Path) -> Option<SystemTime> {
    let metadata = fs::metadata(work_folder.join(ROSTER_FILE)).ok()?;
    metadata.modified().ok()
}

/// Kills the work folder's programs with all that they have started, and returns once none is left.
pub(crate) fn stop_programs(work_folder: &Path) -> Result<(), DiskError> {
    let Ok(path) = work_folder.join(ROSTER_FILE).canonicalize() else {
        return Ok(());
    };
    let file = open_to_lock(&path).during("read", &path)?;
    let mark = fs::read(&path).during("read", &path)?;
    let assignment = format!("{MARK_VARIABLE}={}", String::from_utf8_lossy(&mark));

    let started = Instant::now();
    let mut sessions = BTreeSet::new();
    loop {
        let is_locked = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        let mut processes = running_processes();
        // Every program starts a session, so only its descendants can share one with a marked one.
        for process in &processes {
            // It is looked up again, because it may have had its parent's session a moment ago.
            if process.has_variable(&assignment)
                && let Some(marked) = Process::running(process.id)
            {
                sessions.insert(marked.session);
            }
        }
        processes.retain(|process| {
            let is_descendant =
                sessions.contains(&process.session) || (is_locked && process.has_open(&path));
            is_descendant && process.id != std::process::id()
        });
        if processes.is_empty() && !is_locked {
            return Ok(());
        }
        if started.elapsed() > PATIENCE {
            let cause = "programs that it started are still running, perhaps as another user or \
                         on another host; end them and try again";
            return Err(io::Error::other(cause)).during("undo the change in", work_folder);
        }
        for process in processes {
            debug!("killing process {}, which the change started", process.id);
            process.kill();
        }
        thread::sleep(POLL_INTERVAL);
    }
}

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
