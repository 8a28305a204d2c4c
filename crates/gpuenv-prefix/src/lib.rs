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
//! [`Transaction::run_with_wheels`].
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
//! Failures are [`PrefixError`]s. Whatever else the user should hear reaches the caller's
//! [`Events`] as an [`Event`]. Decisions and timings are logged through `tracing`.

pub mod activation;
mod cache;
mod claim;
mod clone;
mod deletion;

mod disk;
mod editable;
mod environment;
mod error;
mod events;
pub mod history;
pub mod inspect;
pub mod interrupt;
mod listed_file;
mod lock;
mod mounts;
mod power_cut;
mod programs;
mod record;
mod relative_path;
pub mod state;
mod this_machine;
mod transaction;
pub mod unsynced;
mod wheel_record;
#[cfg(all(test, unix))]
mod wheel_tests;
pub mod wheels;

pub use cache::{
    cached_package::CachedPackage,
    cached_wheel::CachedWheel,
    download::{Download, WheelDownload, WheelFile},
    group_access::{create_cache_folder, is_group_folder, write_cache_file},
    package_cache::PackageCache,
};
pub use clone::{Carrying, carry_files, cloned_variables};
pub use deletion::remove_tree;

pub use disk::sync_file_system;
pub use environment::{Environment, InstalledFile};
pub use error::PrefixError;
pub use events::{Event, Events, WarningCode};
pub use lock::has_file_locks;
pub use mounts::mount_point_within;
pub use programs::{
    deadline::{TimedOutput, output_within},
    tether::tethered_output,
};
pub use record::{dist_name, is_stand_in};
#[doc(hidden)]
pub use transaction::journal::fuzz_journal;
pub use transaction::{
    changes::Changes,
    early_linker::EarlyLinker,
    guard::Guard,
    install::Transaction,
    read_guard::ReadGuard,
    recovery::recover,
    remove_environment::UserFiles,
    scripts::{FinishedStep, run_step, watch_step},
    share::LinkMode,
    wheel_changes::{WheelChanges, WheelToLink},
};
