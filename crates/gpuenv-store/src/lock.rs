//! Advisory locks, which the system releases when their holder dies.
//!
//! Where the file system has none, a [`Claim`] takes their place.

use std::{
    fs::{self, File, OpenOptions, TryLockError},
    io::{self, Write},
    path::Path,
    sync::Arc,
    time::Instant,
};

use tracing::debug;

use crate::{
    claim::Claim,
    disk::is_same_inode,
    events::{Event, Events},
    interrupt::{CleanUp, CleanUpKind},
    this_machine::host_name,
};

/// What to do when another process holds a lock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfBusy {
    Wait,
    GiveUp,
}

/// An exclusive lock on a file that exists only while it is held.
pub struct TemporaryLock {
    /// This owns the open file, and so the lock.
    _release: CleanUp,
    _claim: Option<Claim>,
}

impl TemporaryLock {
    /// Returns `None` if another process holds the lock, and `if_busy` rules out
    /// waiting. `waiting_event` is given the holder, if the lock file names one.
    pub fn acquire(
        path: &Path,
        if_busy: IfBusy,
        waiting_event: impl Fn(Option<String>) -> Event,
        events: &dyn Events,
    ) -> io::Result<Option<Self>> {
        loop {
            let (mut file, refusal) = match open_or_create(path) {
                Ok(file) => (file, None),
                // Another user's lock file can still be waited for.
                Err(refusal) => match File::open(path) {
                    Ok(file) => (file, Some(refusal)),
                    // Its holder may just have left.
                    Err(_) => (open_or_create(path)?, None),
                },
            };
            let mut claim = None;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => {
                    if if_busy == IfBusy::GiveUp {
                        return Ok(None);
                    }
                    events.event(waiting_event(read_holder(path)));
                    wait_for_lock(&file, path, Access::Exclusive)?;
                }
                Err(TryLockError::Error(error)) => {
                    warn_of_no_locks(path, error, events);
                    claim = match if_busy {
                        IfBusy::Wait => Some(Claim::exclusive(path, || {
                            events.event(waiting_event(read_holder(path)))
                        })?),
                        IfBusy::GiveUp => Claim::try_exclusive(path)?,
                    };
                    if claim.is_none() {
                        return Ok(None);
                    }
                }
            }
            // A holder removes the file as it leaves. A lock on a removed file excludes nobody.
            if !is_same_file(&file, path) {
                continue;
            }
            let Some(refusal) = refusal else {
                let _ = write_holder(&mut file);
                return Ok(Some(Self::holding(file, path, claim)));
            };
            // The other user's process has died. Its file makes way for one of this user's.
            fs::remove_file(path).map_err(|_| refusal)?;
        }
    }

    fn holding(file: File, path: &Path, claim: Option<Claim>) -> Self {
        let path = path.to_owned();
        let release = CleanUp::register(CleanUpKind::LockFile, move || {
            if is_same_file(&file, &path) {
                let _ = fs::remove_file(path);
            }
            drop(file);
        });
        Self {
            _release: release,
            _claim: claim,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Access {
    Shared,
    Exclusive,
}

/// A shared or an exclusive lock on a file or a folder that stays on disk.
pub struct Lock {
    pub file: File,
    _claim: Option<Claim>,
}

pub(crate) fn lock_permanent_file(
    path: &Path,
    access: Access,
    waiting_event: Event,
    events: &dyn Events,
) -> Option<Lock> {
    lock(open_to_lock(path).ok()?, path, path, access, || {
        events.event(waiting_event)
    })
    .ok()
}

pub fn lock_folder(path: &Path, access: Access, before_waiting: impl FnOnce()) -> io::Result<Lock> {
    lock(
        File::open(path)?,
        path,
        &path.join(".gpuenv-lock"),
        access,
        before_waiting,
    )
}

/// `claim_base` is what claims are named after, if it comes to those.
fn lock(
    file: File,
    path: &Path,
    claim_base: &Path,
    access: Access,
    before_waiting: impl FnOnce(),
) -> io::Result<Lock> {
    let claim = match (try_lock(&file, access), access) {
        (Ok(()), _) => None,
        (Err(TryLockError::WouldBlock), _) => {
            before_waiting();
            wait_for_lock(&file, path, access)?;
            None
        }
        // Someone who may not write there can make no claim, and goes without.
        (Err(TryLockError::Error(_)), Access::Shared) => {
            Claim::shared(claim_base, before_waiting).ok()
        }
        (Err(TryLockError::Error(_)), Access::Exclusive) => {
            Claim::exclusive(claim_base, before_waiting).ok()
        }
    };
    Ok(Lock {
        file,
        _claim: claim,
    })
}

/// Whether programs that need `flock`, as uv does, can work in the folder.
pub fn has_file_locks(folder: &Path) -> bool {
    let trial = tempfile::tempfile_in(folder);
    match trial.map(|file| file.try_lock()) {
        Ok(Err(TryLockError::Error(error))) => error.kind() == io::ErrorKind::Unsupported,
        _ => true,
    }
}

/// A file that cannot be written can still be locked.
pub fn open_to_lock(path: &Path) -> io::Result<File> {
    open_or_create(path).or_else(|_| File::open(path))
}

fn try_lock(file: &File, access: Access) -> Result<(), TryLockError> {
    match access {
        Access::Shared => file.try_lock_shared(),
        Access::Exclusive => file.try_lock(),
    }
}

pub fn open_or_create(path: &Path) -> io::Result<File> {
    OpenOptions::new()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
}

fn wait_for_lock(file: &File, path: &Path, access: Access) -> io::Result<()> {
    debug!("waiting for the lock {}", path.display());
    let started = Instant::now();
    match access {
        Access::Shared => file.lock_shared()?,
        Access::Exclusive => file.lock()?,
    }
    debug!("waited {:.1?} for {}", started.elapsed(), path.display());
    Ok(())
}

fn write_holder(file: &mut File) -> io::Result<()> {
    file.set_len(0)?;
    write!(file, "process {} on {}", std::process::id(), host_name())
}

pub fn read_holder(path: &Path) -> Option<String> {
    let holder = fs::read_to_string(path).ok();
    holder.filter(|holder| !holder.is_empty())
}

fn warn_of_no_locks(path: &Path, cause: io::Error, events: &dyn Events) {
    events.event(Event::NoLocks {
        folder: path.parent().unwrap_or(path).to_owned(),
        cause: Arc::new(cause),
    });
}

pub fn is_same_file(file: &File, path: &Path) -> bool {
    matches!((file.metadata(), fs::metadata(path)), (Ok(open), Ok(named)) if is_same_inode(&open, &named))
}
