//! The file that keeps a large download's bytes for a later run, should it break off.

use std::{
    fs::{
        File, {self},
    },
    path::Path,
};

use tracing::debug;

use super::group_access::open_to_group;
use crate::error::DiskError;

/// Downloads of at least this size are kept while they run.
pub(super) const RESUMABLE_SIZE: u64 = 100_000_000;

/// Runs a download that appends to `partial`. The caller must hold the download's lock.
///
/// A resumed download that turns out wrong gets a second try from its start, because the fault may
/// lie in the earlier bytes.
pub(super) fn with_partial_file<T>(
    partial: &Path,
    download: impl Fn() -> Result<T, DiskError>,
) -> Result<T, DiskError> {
    let attempt = || {
        // Another member of a group's cache may be the one to finish it.
        if File::create_new(partial).is_ok() {
            open_to_group(partial);
        }
        let outcome = download();
        let is_worth_resuming = matches!(outcome, Err(DiskError::Download(_)));
        if !is_worth_resuming {
            let _ = fs::remove_file(partial);
        }
        outcome
    };
    let is_resumed = fs::metadata(partial).is_ok_and(|file| file.len() > 0);
    match attempt() {
        Err(DiskError::WrongHash { package, .. } | DiskError::BadPackage { package, .. })
            if is_resumed =>
        {
            debug!("the resumed download of {package} is wrong");
            attempt()
        }
        outcome => outcome,
    }
}
