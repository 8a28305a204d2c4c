//! One unpacked package in the cache.

use std::path::PathBuf;

use rattler_conda_types::{
    PackageRecord, RepoDataRecord,
    package::{IndexJson, PackageFile},
};
use tracing::debug;

use super::contents::{Contents, Hashing};
use crate::{disk::was_never_written, error::DiskError, unsynced::EarlierWrites};

#[derive(Debug)]
pub struct CachedPackage {
    pub folder: PathBuf,
    pub contents: Contents,
    /// Whether its files are known to be unchanged.
    pub(super) is_checked: bool,
}

impl CachedPackage {
    /// Whether no file is missing or edited. A package that has been checked is not checked again.
    pub fn is_intact(&self, hashing: Hashing) -> bool {
        let is_intact = self.is_checked
            || match EarlierWrites::in_folder(&self.info_folder()) {
                Some(writes) => self.has_survived(writes),
                None => self.contents.is_intact(&self.folder, hashing),
            };
        if !is_intact {
            debug!("the cached package {} is damaged", self.folder.display());
        }
        is_intact
    }

    /// A power cut leaves sizes and times as they were, so every file is hashed.
    fn has_survived(&self, writes: EarlierWrites) -> bool {
        let index = std::fs::read(self.info_folder().join("index.json"));
        let is_whole = !index.is_ok_and(|bytes| was_never_written(&bytes))
            && self.contents.is_intact(&self.folder, Hashing::EveryFile);
        if is_whole {
            writes.settle();
        }
        is_whole
    }

    pub(super) fn info_folder(&self) -> PathBuf {
        self.folder.join("info")
    }

    /// The hash of the archive that it was unpacked from.
    pub fn sha256(&self) -> [u8; 32] {
        self.contents.sha256
    }

    pub fn archive_size(&self) -> u64 {
        self.contents.archive_size
    }

    /// The full record of a package that was known only by its file's name. `sketch` holds what
    /// that name says.
    pub fn describe(&self, sketch: &RepoDataRecord) -> Result<PackageRecord, DiskError> {
        let bad_package = |cause: String| DiskError::bad_package(sketch, cause);
        let expected = &sketch.package_record;
        let index = IndexJson::from_package_directory(&self.folder)
            .map_err(|error| bad_package(format!("its index.json cannot be read: {error}")))?;
        let size = Some(self.archive_size());
        let sha256 = Some(self.sha256().into());
        let record = PackageRecord::from_index_json(index, size, sha256, expected.md5)
            .map_err(|error| bad_package(error.to_string()))?;
        let matches_file_name = record.name == expected.name
            && record.version == expected.version
            && record.build == expected.build;
        if !matches_file_name {
            let cause = format!("its file has been renamed: it is {record}");
            return Err(bad_package(cause));
        }
        Ok(record)
    }

    /// The full paths of its files, without links and folders.
    pub fn regular_files(&self) -> impl Iterator<Item = PathBuf> {
        self.contents
            .files()
            .map(|entry| self.folder.join(&entry.path))
    }
}
