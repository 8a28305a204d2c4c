//! Lets a signal handler and the running work agree on who cleans up and ends the process.
//!
//! A signal concerns the whole process, so the state here is process-wide.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU8, Ordering::SeqCst},
    },
};

use crate::error::DiskError;

const REQUESTED: u8 = 1;
const IN_TRANSACTION: u8 = 2;

/// Both flags share one value, so that a request and the start of a transaction cannot miss each
/// other.
static FLAGS: AtomicU8 = AtomicU8::new(0);

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    next_number: 0,
    pending: BTreeMap::new(),
});

/// Asks for the work to stop.
///
/// Returns true if the caller may exit at once, because all has been cleaned up. Returns false if
/// a transaction will undo itself first and then report [`DiskError::Interrupted`].
pub fn request() -> bool {
    let earlier_flags = FLAGS.fetch_or(REQUESTED, SeqCst);
    if earlier_flags & IN_TRANSACTION != 0 {
        return false;
    }
    let mut registry = lock_registry();
    while let Some((_, action)) = registry.pending.pop_first() {
        action();
    }
    true
}

/// Fails once the work has been asked to stop.
pub fn check() -> Result<(), DiskError> {
    if FLAGS.load(SeqCst) & REQUESTED == 0 {
        Ok(())
    } else {
        Err(DiskError::Interrupted)
    }
}

/// Runs work during which the process must not exit. The work calls [`check`] wherever it can stop.
pub fn defer_exit<T>(work: impl FnOnce() -> Result<T, DiskError>) -> Result<T, DiskError> {
    FLAGS.fetch_or(IN_TRANSACTION, SeqCst);
    let outcome = check().and_then(|()| work());
    FLAGS.fetch_and(!IN_TRANSACTION, SeqCst);
    outcome
}

/// What a clean-up takes back. An interruption runs the clean-ups in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CleanUpKind {
    /// These go first, while the environment is still locked.
    EarlyLinks,
    LockFile,
    /// An edit to one of the user's files.
    Edit,
    /// These go last, because they are empty only once the others are gone.
    MadeFolders,
}

/// An action that runs once: when this value is dropped, or before an interrupted process exits.
pub struct CleanUp {
    key: Key,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    kind: CleanUpKind,
    number: u64,
}

type Action = Box<dyn FnOnce() + Send>;

struct Registry {
    next_number: u64,
    pending: BTreeMap<Key, Action>,
}

fn lock_registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

impl CleanUp {
    /// The action runs while the registry is locked. It must not register or drop a clean-up, nor
    /// wait for a thread that does.
    pub fn register(kind: CleanUpKind, action: impl FnOnce() + Send + 'static) -> Self {
        let mut registry = lock_registry();
        let key = Key {
            kind,
            number: registry.next_number,
        };
        registry.next_number += 1;
        registry.pending.insert(key, Box::new(action));
        Self { key }
    }

    /// Drops the action without running it.
    pub fn cancel(self) {
        lock_registry().pending.remove(&self.key);
    }
}

impl Drop for CleanUp {
    fn drop(&mut self) {
        // The registry stays locked, so that an interruption cannot exit halfway through.
        let mut registry = lock_registry();
        if let Some(action) = registry.pending.remove(&self.key) {
            action();
        }
    }
}
