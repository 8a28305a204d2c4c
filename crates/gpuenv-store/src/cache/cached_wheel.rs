//! One unpacked wheel in the cache.

use std::path::PathBuf;

use super::{cached_package::CachedPackage, contents::Entry};
use crate::distribution::distribution_name;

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
