//! How the cache gets a package's bytes from its caller.

use std::{
    io::{
        Read, {self},
    },
    path::Path,
};

use rattler_conda_types::RepoDataRecord;
use url::Url;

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
