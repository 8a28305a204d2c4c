//! Shared access to an environment, during which it is whole and does not change.
//!
//! Readers share a lock on the folder `conda-meta`, which needs no right to write. A transaction
//! holds that lock alone. A folder that it moves in is not locked, but its journal tells of that.

use std::io;

use gpuenv_store::{
    error::DiskError,
    events::Events,
    lock::{Access, Lock, is_same_file, lock_folder},
};

use super::{
    guard::{Guard, is_held_by_parent_process},
    recovery::recover,
    sites::Sites,
};
use crate::environment::Environment;

/// Keeps transactions off an environment until it is dropped, those of this process too.
#[must_use]
pub struct ReadGuard {
    /// `None` where no lock can be had, or none is needed.
    _lock: Option<Lock>,
}

impl ReadGuard {
    /// Waits for a transaction that is under way, and undoes one that a crash has cut short.
    /// Returns `None` if the prefix has no `conda-meta`.
    pub fn acquire(
        environment: &Environment,
        events: &dyn Events,
    ) -> Result<Option<Self>, DiskError> {
        if is_held_by_parent_process(environment) {
            return Ok(Some(Self { _lock: None }));
        }
        let sites = Sites::of(&environment.prefix);
        let folder = environment.meta_folder();
        loop {
            let lock = lock_folder(&folder, Access::Shared, || {
                events.event(sites.waiting_event());
            });
            // The journal comes first: once there is none, the lock keeps the folder in place.
            let is_settled = !sites.has_journal()
                && match &lock {
                    Ok(lock) => is_same_file(&lock.file, &folder),
                    Err(error) => !is_absent(error) || !(folder.exists() || sites.has_journal()),
                };
            if !is_settled {
                drop(lock);
                recover(environment, events)?;
                continue;
            }
            // There is nothing to undo, but there may be something to tidy up.
            recover(environment, events)?;
            return match lock {
                Err(error) if is_absent(&error) => Ok(None),
                lock => Ok(Some(Self { _lock: lock.ok() })),
            };
        }
    }
}

fn is_absent(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
}

impl Guard {
    /// [`ReadGuard::acquire`] for another environment, from which this one is to be made.
    pub fn read_source(
        &self,
        source: &Environment,
        events: &dyn Events,
    ) -> Result<Option<ReadGuard>, DiskError> {
        // Two clones in opposite directions would wait for each other, but for this common order.
        if let Ok(own_path) = self.environment.prefix.canonicalize()
            && let Ok(source_path) = source.prefix.canonicalize()
            && own_path < source_path
        {
            self.exclude_readers_from_now(events);
        }
        ReadGuard::acquire(source, events)
    }
}
