//! How the cache gets a package's bytes from its caller.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use rattler_conda_types::RepoDataRecord;
use tracing::debug;
use url::Url;

use super::group_access::open_to_group;
use crate::error::DiskError;

pub trait Download {
    /// Opens the package's archive at its first byte.
    ///
    /// If `partial` is given, that file may hold the start of the archive from an earlier try, and
    /// is to receive the rest as it arrives.
    fn open(
        &self,
        record: &RepoDataRecord,
        partial: Option<&Path>,
    ) -> io::Result<Box<dyn Read + '_>>;
}

/// A wheel's archive, and what is known of it before the download.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WheelFile {
    pub url: Url,
    pub file_name: String,
    /// In hexadecimal.
    pub sha256: Option<String>,
    pub size: Option<u64>,
}

pub trait WheelDownload {
    /// Opens the wheel's archive at its first byte. `partial` is as for [`Download::open`].
    fn open(&self, wheel: &WheelFile, partial: Option<&Path>) -> io::Result<Box<dyn Read + '_>>;
}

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
