//! Exclusive access to an environment, and recovery from whatever its last holder left.

use std::{
    ffi::OsStr,
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, RwLock},
};

use gpuenv_store::{
    deletion::is_mount_point,
    disk::{entry_names, exists, is_real_folder},
    error::{Context, DiskError},
    events::{Event, Events},
    interrupt::{CleanUp, CleanUpKind},
    lock::{Access, IfBusy, Lock, TemporaryLock, lock_folder},
};
use tracing::debug;

use super::{
    journal::open_files_pin_folders,
    sites::{Site, Sites, is_content},
    trash,
    user_files::{Division, KEPT_NOTICE},
    workspace::{UndoReason, Workspace, timed},
};
use crate::environment::Environment;

/// Link scripts and pip get the prefix in this variable, so that a gpuenv which they run does not
/// wait for its own caller.
pub(super) const TRANSACTION_VARIABLE: &str = "GPUENV_TRANSACTION";

/// Enough for the logs and notes that a caller leaves, and too few for a project or a checkout.
const A_FEW_ENTRIES: usize = 12;

/// Holds an environment's locks until it is dropped.
pub struct Guard {
    pub environment: Environment,
    pub(super) sites: Sites,
    /// `None` if the parent folder is closed to this user.
    lock_beside: Option<TemporaryLock>,
    /// `None` if the prefix did not exist, or has been freed to move.
    lock_inside: Mutex<Option<TemporaryLock>>,
    /// The lock files for which there was no room.
    missing_locks: Vec<PathBuf>,
    /// The lock against readers, if it has been taken ahead of the transaction.
    readers_lock: Mutex<Option<Lock>>,
    /// Whether early linkers may write into the work folder. They hold this for reading while they
    /// do, so that the folder cannot be removed under them.
    pub(super) is_linking_early: Arc<RwLock<bool>>,
    /// How many files and folders the prefix may hold before it becomes an environment.
    tolerated_entries: usize,
    _made_folders: CleanUp,
}

/// What to do when there is no room for a lock file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IfFull {
    Fail,
    GoWithout,
}

/// What it takes to move the prefix's whole folder in or out by one rename.
pub(super) struct FolderSwap<'a> {
    /// Its root is the prefix's parent.
    pub workspace: &'a Workspace,
    pub folder_name: String,
}

impl Environment {
    /// Whether its folder is there, or is only away for a swap that has not been finished.
    pub fn is_claimed(&self) -> bool {
        self.prefix.is_dir() || Sites::of(&self.prefix).beside.workspace.has_journal()
    }

    /// Whether a change is under way or has crashed, so that any of its files may be away.
    pub fn is_in_transition(&self) -> bool {
        Sites::of(&self.prefix).has_journal()
    }
}

/// Whether this process was started by a transaction on the same environment.
pub(super) fn is_held_by_parent_process(environment: &Environment) -> bool {
    let Some(held) = std::env::var_os(TRANSACTION_VARIABLE) else {
        return false;
    };
    match (fs::canonicalize(&held), environment.prefix.canonicalize()) {
        (Ok(held), Ok(own)) => held == own,
        _ => held == environment.prefix,
    }
}

pub(super) fn is_out_of_room(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
    )
}

fn seems_busy(prefix: &Path, lock_file: &Path) -> DiskError {
    DiskError::Io {
        action: "lock",
        path: prefix.to_owned(),
        cause: io::Error::other(format!(
            "another gpuenv seems to be changing it; if none is, remove {}",
            lock_file.display()
        )),
    }
}

impl Guard {
    /// Waits for the environment, which need not exist yet.
    pub fn acquire(environment: &Environment, events: &dyn Events) -> Result<Self, DiskError> {
        Self::wait_for(environment, IfFull::Fail, events)
    }

    /// The same for [`Self::remove_environment`] alone. It works on a full disk too.
    pub fn acquire_for_removal(
        environment: &Environment,
        events: &dyn Events,
    ) -> Result<Self, DiskError> {
        Self::wait_for(environment, IfFull::GoWithout, events)
    }

    fn wait_for(
        environment: &Environment,
        if_full: IfFull,
        events: &dyn Events,
    ) -> Result<Self, DiskError> {
        let prefix = &environment.prefix;
        if is_held_by_parent_process(environment) {
            let cause = "a script cannot change the environment that is being installed";
            return Err(io::Error::other(cause)).during("lock", prefix);
        }
        Self::take(environment, IfBusy::Wait, if_full, events)?
            .ok_or_else(|| seems_busy(prefix, &Sites::of(prefix).beside.lock_file))
    }

    /// Locks each site and recovers it. Returns `None` if another process holds the environment
    /// and cannot be waited for.
    pub(super) fn take(
        environment: &Environment,
        if_busy: IfBusy,
        if_full: IfFull,
        events: &dyn Events,
    ) -> Result<Option<Self>, DiskError> {
        let prefix = &environment.prefix;
        let sites = Sites::of(prefix);
        let made_folders = clean_up_missing_folders(&sites.beside.workspace.root);
        let mut guard = Self {
            environment: environment.clone(),
            sites,
            lock_beside: None,
            lock_inside: Mutex::default(),
            missing_locks: Vec::new(),
            readers_lock: Mutex::default(),
            is_linking_early: Arc::default(),
            tolerated_entries: 0,
            _made_folders: made_folders,
        };

        let may_go_without = |site: &Site, error: &io::Error| {
            if_full == IfFull::GoWithout && is_out_of_room(error) && !site.workspace.has_journal()
        };
        let prefix_existed = prefix.is_dir();
        match guard.lock(&guard.sites.beside, if_busy, events) {
            Ok(None) => return Ok(None),
            Ok(Some(lock)) => {
                guard.lock_beside = Some(lock);
                recover_workspace(&guard.sites.beside.workspace, prefix, events)?;
                trash::empty_beside(&guard.sites)?;
            }
            Err(error) if may_go_without(&guard.sites.beside, &error) => {
                guard
                    .missing_locks
                    .push(guard.sites.beside.lock_file.clone());
                trash::empty_beside(&guard.sites)?;
            }
            // The parent may be closed to this user while the prefix is not.
            Err(_) if prefix_existed && !guard.sites.beside.workspace.has_journal() => {}
            Err(error) => return Err(error).during("write to", &guard.sites.beside.workspace.root),
        }

        match guard.lock(&guard.sites.inside, if_busy, events) {
            Ok(None) => return Ok(None),
            Ok(Some(lock)) => {
                guard.lock_inside = Mutex::new(Some(lock));
                recover_workspace(&guard.sites.inside.workspace, prefix, events)?;
                trash::recover_inside(&guard.sites)?;
            }
            Err(error) if may_go_without(&guard.sites.inside, &error) => {
                guard
                    .missing_locks
                    .push(guard.sites.inside.lock_file.clone());
                trash::recover_inside(&guard.sites)?;
            }
            // A prefix that does not exist yet is protected by the lock beside it.
            Err(_) if !prefix.is_dir() => {}
            Err(error) => return Err(error).during("write to", prefix),
        }
        Ok(Some(guard))
    }

    fn lock(
        &self,
        site: &Site,
        if_busy: IfBusy,
        events: &dyn Events,
    ) -> io::Result<Option<TemporaryLock>> {
        let waiting_event = |holder| Event::WaitingForEnvironment {
            prefix: self.environment.prefix.clone(),
            holder,
        };
        let attempt = || -> io::Result<Option<TemporaryLock>> {
            fs::create_dir_all(&self.sites.beside.workspace.root)?;
            TemporaryLock::acquire(&site.lock_file, if_busy, waiting_event, events)
        };
        // Another process that tidies up can remove the folder just after it is made.
        attempt().or_else(|_| attempt())
    }

    /// Returns false if there was no room for a lock file. Nobody else can have had that lock
    /// either, so this fails only if somebody has taken it since.
    pub(super) fn has_its_locks(&self) -> Result<bool, DiskError> {
        match self.missing_locks.iter().find(|path| exists(path)) {
            Some(taken) => Err(seems_busy(&self.environment.prefix, taken)),
            None => Ok(self.missing_locks.is_empty()),
        }
    }

    /// Waits for the environment's readers, and keeps others out while the returned lock lives.
    pub(super) fn exclude_readers(&self, events: &dyn Events) -> Option<Lock> {
        if let Some(taken_ahead) = self.readers_lock.lock().ok()?.take() {
            return Some(taken_ahead);
        }
        let folder = self.environment.meta_folder();
        let announce = || {
            let prefix = self.environment.prefix.clone();
            events.event(Event::WaitingForReaders { prefix });
        };
        lock_folder(&folder, Access::Exclusive, announce).ok()
    }

    /// The same, until the next transaction has ended.
    pub(super) fn exclude_readers_from_now(&self, events: &dyn Events) {
        let lock = self.exclude_readers(events);
        if let Ok(mut kept) = self.readers_lock.lock() {
            *kept = lock;
        }
    }

    /// Lets a new environment be made around a few files that are in its folder.
    pub fn accept_a_few_files(&mut self) {
        self.tolerated_entries = A_FEW_ENTRIES;
    }

    /// Fails unless the prefix is absent, is or was an environment, or is as empty as it has to be.
    pub fn refuse_foreign_folder(&self) -> Result<(), DiskError> {
        let prefix = &self.environment.prefix;
        if !exists(prefix) || self.environment.exists() || exists(&prefix.join(KEPT_NOTICE)) {
            return Ok(());
        }
        if prefix.is_dir() && !self.holds_more_than(self.tolerated_entries) {
            return Ok(());
        }
        Err(DiskError::NotAnEnvironment(prefix.clone()))
    }

    /// Counts the prefix's files and folders at every depth, but only as far as the limit.
    fn holds_more_than(&self, limit: usize) -> bool {
        let prefix = &self.environment.prefix;
        let names = self.prefix_entries();
        let mut pending: Vec<_> = names.iter().map(|name| prefix.join(name)).collect();
        for _ in 0..limit {
            let Some(path) = pending.pop() else { break };
            if is_real_folder(&path) {
                pending.extend(entry_names(&path).iter().map(|name| path.join(name)));
            }
        }
        !pending.is_empty()
    }

    /// The entries of the prefix, without those of gpuenv and of the file system itself.
    pub(super) fn prefix_entries(&self) -> Vec<String> {
        let mut names = entry_names(&self.environment.prefix);
        names.retain(|name| is_content(OsStr::new(name)));
        names
    }

    /// The workspace that changes entries of the prefix.
    pub(super) fn inside_workspace(&self) -> &Workspace {
        &self.sites.inside.workspace
    }

    /// Returns `None` where the folder must stay: it is a mount point, a link, an empty folder
    /// that somebody prepared, or in a parent that is closed to this user.
    pub(super) fn folder_swap(&self) -> Option<FolderSwap<'_>> {
        if self.lock_beside.is_none() || !self.is_absent_or_movable() {
            return None;
        }
        Some(FolderSwap {
            workspace: &self.sites.beside.workspace,
            folder_name: self.environment.prefix.file_name()?.to_str()?.to_owned(),
        })
    }

    /// Must be called before the prefix's whole folder is renamed.
    ///
    /// Where an open file pins its folder, the lock file inside has to go. The lock beside still
    /// keeps others out, and anyone who takes only the one inside makes the rename fail.
    pub(super) fn free_folder_to_move(&self) {
        if open_files_pin_folders() && self.lock_beside.is_some() {
            self.release_lock_inside();
        }
    }

    fn release_lock_inside(&self) {
        if let Ok(mut lock) = self.lock_inside.lock() {
            *lock = None;
        }
    }

    pub(super) fn is_absent_or_movable(&self) -> bool {
        let prefix = &self.environment.prefix;
        let Ok(metadata) = fs::symlink_metadata(prefix) else {
            return true;
        };
        metadata.is_dir() && self.environment.exists() && !is_mount_point(prefix)
    }
}

impl Guard {
    /// What deleting or replacing the environment leaves in its folder.
    pub fn user_files(&self) -> Vec<String> {
        self.divide().kept()
    }

    pub(super) fn divide(&self) -> Division {
        let (environment, entries) = (&self.environment, self.prefix_entries());
        if environment.exists() {
            return Division::of(environment, &environment.meta_folder(), entries);
        }
        let (leaving, staying) = entries.into_iter().partition(|name| name == KEPT_NOTICE);
        Division {
            leaving,
            staying,
            rescued: None,
        }
    }
}

impl Drop for Guard {
    /// The locks go in the reverse of the order in which they were taken. The folders that were
    /// made for them go afterwards, with the other fields.
    fn drop(&mut self) {
        self.release_lock_inside();
        drop(self.lock_beside.take());
    }
}

/// Notes which of the folder and its ancestors do not exist yet. They are about to be made to hold
/// a lock, and the clean-up removes those that are empty by then.
fn clean_up_missing_folders(folder: &Path) -> CleanUp {
    let innermost_first: Vec<PathBuf> = folder
        .ancestors()
        .take_while(|ancestor| !exists(ancestor))
        .map(Path::to_owned)
        .collect();
    CleanUp::register(CleanUpKind::MadeFolders, move || {
        for folder in innermost_first {
            let _ = fs::remove_dir(folder);
        }
    })
}

/// Undoes and removes what an earlier process left in a workspace.
fn recover_workspace(
    workspace: &Workspace,
    prefix: &Path,
    events: &dyn Events,
) -> Result<(), DiskError> {
    if !exists(&workspace.folder) {
        return Ok(());
    }
    debug!("recovering from {}", workspace.folder.display());
    let had_unfinished_change = timed("recovery", || workspace.undo(UndoReason::Crash))?;
    if had_unfinished_change {
        let rescue_folder = workspace.rescue_folder();
        let rescued = if rescue_folder.exists() {
            Some(rescue_folder)
        } else {
            None
        };
        events.event(Event::Recovered {
            prefix: prefix.to_owned(),
            rescued,
        });
    }
    workspace.discard()
}
