//! Reads and changes conda environments on disk, so that a failure leaves an environment wholly
//! old or wholly new.
//!
//! This crate neither solves nor uses the network. The caller says which packages it wants, and
//! supplies their bytes through [`Download`].
//!
//! # Changing an environment
//!
//! 1. [`Guard::acquire`] locks the [`Environment`] and undoes whatever a crashed run left there.
//! 2. [`Changes::between`] compares the installed packages with the wanted ones.
//! 3. [`PackageCache`] finds or fetches each package, checked against its hash. For a new
//!    environment, an [`EarlyLinker`] can link each package as soon as it arrives.
//! 4. [`Transaction::run`] builds the new files in a work folder, moves them in by a journal of
//!    renames, runs the link scripts, and commits.
//!
//! Wheels take the same way, through [`PackageCache::fetch_wheel`] and
//! [`Transaction::wheels`].
//!
//! A signal handler calls [`interrupt::request`] to stop any of these steps safely.
//!
//! # Reading an environment
//!
//! Hold a [`ReadGuard`], because a change may be under way, or may have crashed and still have to
//! be undone. [`Environment`] then gives the packages and their files. [`history`] has the
//! revisions, [`state`] the GPU targets, and [`wheels`] the Python distributions. [`activation`]
//! enters and leaves an environment.
//!
//! # Reporting
//!
//! Failures are [`DiskError`]s. Whatever else the user should hear reaches the caller's
//! [`Events`] as an [`Event`]. Decisions and timings are logged through `tracing`.

pub mod activation;
mod clone;

mod editable;
mod environment;
pub mod history;
mod listed_file;
mod precedence;
mod programs;
pub mod state;
mod transaction;
#[cfg(all(test, unix))]
mod wheel_tests;
pub mod wheels;

pub use clone::{Carrying, carry_files, cloned_variables};
pub use environment::{Environment, InstalledFile};
pub use listed_file::ListedFile;
pub use precedence::{Holder, wheel_precedence};
pub use programs::{
    deadline::{TimedOutput, output_within},
    watchdog::watched_output,
};
#[doc(hidden)]
pub use transaction::journal::fuzz_journal;
pub use transaction::{
    changes::{Changes, WheelChanges, WheelToLink},
    early_linker::EarlyLinker,
    guard::Guard,
    install::Transaction,
    read_guard::ReadGuard,
    recovery::recover,
    remove_environment::UserFiles,
    scripts::{FinishedStep, run_step, watch_step},
    share::LinkMode,
};
