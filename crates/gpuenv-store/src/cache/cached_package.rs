//! One unpacked package or wheel in the cache.

use std::path::PathBuf;

use rattler_conda_types::{
    PackageRecord, RepoDataRecord,
    package::{IndexJson, PackageFile},
};
use tracing::debug;

use super::contents::{Contents, Entry, Hashing};
use crate::{
    disk::was_never_written, distribution::distribution_name, error::DiskError,
    unsynced::EarlierWrites,
};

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

    /// Sets the folder's time, by which `clean --older-than` goes. A read-only cache is never cleaned.
    pub fn note_use(&self) {
        let _ = filetime::set_file_mtime(&self.folder, filetime::FileTime::now());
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

/// A wheel's files get a folder of their own, so that none can take the stored contents' place.
pub(super) const FILES_FOLDER: &str = "files";

#[derive(Debug)]
pub struct CachedWheel {
    /// Holds the wheel's files as its archive does, with the `.dist-info` folder at the top.
    pub folder: PathBuf,
    /// The distribution's name, in the normal form.
    pub name: String,
    /// The name of the `.dist-info` folder.
    pub metadata_folder: String,
    pub(super) package: CachedPackage,
}

impl CachedWheel {
    /// Returns `None` if what the cache holds is not a wheel.
    pub(super) fn from_package(package: CachedPackage) -> Option<Self> {
        let metadata_folder = members_of(&package)
            .find_map(|(path, _)| metadata_folder_of(path))?
            .to_owned();
        Some(Self {
            folder: package.folder.join(FILES_FOLDER),
            name: distribution_name(&metadata_folder)?,
            metadata_folder,
            package,
        })
    }

    /// The hash of the archive that it was unpacked from.
    pub fn sha256(&self) -> [u8; 32] {
        self.package.sha256()
    }

    pub fn archive_size(&self) -> u64 {
        self.package.archive_size()
    }

    /// The full paths of its files.
    pub fn regular_files(&self) -> impl Iterator<Item = PathBuf> {
        self.package.regular_files()
    }

    pub fn note_use(&self) {
        self.package.note_use();
    }

    /// Its files, each with its path within [`Self::folder`].
    pub fn members(&self) -> impl Iterator<Item = (&str, &Entry)> {
        members_of(&self.package)
    }
}

fn members_of(package: &CachedPackage) -> impl Iterator<Item = (&str, &Entry)> {
    package.contents.files().filter_map(|entry| {
        let path = entry.path.strip_prefix(FILES_FOLDER)?.strip_prefix('/')?;
        Some((path, entry))
    })
}

/// The wheel's own `.dist-info` folder, if this member is in it. A vendored one lies deeper.
pub(super) fn metadata_folder_of(path: &str) -> Option<&str> {
    let (folder, _) = path.split_once('/')?;
    folder.ends_with(".dist-info").then_some(folder)
}

/// Splits `NAME.data/KIND/PATH` into the kind, such as `scripts`, and the path.
pub fn split_data_path(path: &str) -> Option<(&str, &str)> {
    let (folder, rest) = path.split_once('/')?;
    if !folder.ends_with(".data") {
        return None;
    }
    Some(rest.split_once('/').unwrap_or(("", rest)))
}
