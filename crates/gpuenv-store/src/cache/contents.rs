//! What an unpacked package holds and how to link it, worked out once and stored beside its files.
//!
//! The stored form follows the order of the fields and variants here. Changing that order makes a
//! new version of the format.

use std::{fs, io, path::Path};

use rattler_conda_types::package::{
    FileMode, Files, HasPrefix, IndexJson, LinkJson, NoArchLinks, NoLink, PackageFile, PathType,
    PathsEntry, PathsJson,
};
use rattler_digest::{Sha256, compute_file_digest};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::group_access::create_cache_folder;
use crate::{
    disk::Inspector,
    error::{Context, DiskError},
    relative_path::is_plain_path,
    unsynced,
};

/// The name holds the format's version. A package without this file is fetched again.
const CONTENTS_FILE: &str = "info/gpuenv-contents-1";
/// How many entries one thread checks in a row.
const CHECK_CHUNK: usize = 1024;

#[derive(Debug, Serialize, Deserialize)]
pub struct Contents {
    /// The hash of the archive.
    pub sha256: [u8; 32],
    pub archive_size: u64,
    pub entries: Vec<Entry>,
    pub is_noarch_python: bool,
    pub entry_points: Vec<String>,
}

/// A path that the package installs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    pub path: String,
    pub kind: EntryKind,
    pub size: u64,
    /// In seconds since the Unix epoch. An edit through a hard link changes it.
    pub modified: i64,
    pub sha256: Option<[u8; 32]>,
    pub must_copy: bool,
    pub placeholder: Option<Placeholder>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum EntryKind {
    File,
    /// A symbolic link, with its target.
    Link(String),
    Folder,
}

/// The prefix in which a file was built, and which has to become the environment's.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Placeholder {
    pub text: String,
    pub is_in_binary: bool,
}

/// What the archive really held at a path, whatever the package's own list says.
#[derive(Clone)]
pub(super) struct Member {
    pub kind: EntryKind,
    pub size: u64,
    pub modified: i64,
}

/// The members of an archive, by path.
pub(super) type Members = FxHashMap<String, Member>;

/// Which files a check hashes. It compares the size of every file in any case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hashing {
    /// A changed time alone is no damage, because copying a cache changes the times too.
    IfTimeChanged,
    EveryFile,
}

impl Member {
    /// A folder or a link.
    pub(super) fn without_data(kind: EntryKind) -> Self {
        Self {
            kind,
            size: 0,
            modified: 0,
        }
    }
}

impl Contents {
    /// Joins the package's own list of paths with what was unpacked. An error is a clause about
    /// the package.
    pub(super) fn from_unpacked(
        folder: &Path,
        members: &Members,
        sha256: [u8; 32],
        archive_size: u64,
    ) -> Result<Self, String> {
        let listed_paths = read_listed_paths(folder, members)
            .map_err(|error| format!("its list of files cannot be read: {error}"))?;
        let mut entries = Vec::with_capacity(listed_paths.paths.len());
        for listed in listed_paths.paths {
            entries.push(Entry::from_listed(listed, folder, members)?);
        }
        let entry_points = read_python_entry_points(folder, members)
            .map_err(|error| format!("its link.json is not valid: {error}"))?;
        let is_noarch_python = entry_points.is_some() || index_says_noarch_python(folder);
        Ok(Self {
            sha256,
            archive_size,
            entries,
            is_noarch_python,
            entry_points: entry_points.unwrap_or_default(),
        })
    }

    /// Writes the contents into the package's folder, followed by a checksum.
    pub(super) fn store(&self, folder: &Path) -> Result<(), DiskError> {
        let mut bytes = postcard::to_stdvec(self).unwrap_or_default();
        let checksum = xxh3_64(&bytes);
        bytes.extend(checksum.to_le_bytes());
        let path = folder.join(CONTENTS_FILE);
        // A wheel brings no `info` folder.
        let info_folder = path.parent().unwrap_or(folder);
        create_cache_folder(info_folder).during("write", &path)?;
        unsynced::mark(info_folder).during("write to", info_folder)?;
        fs::write(&path, bytes).during("write", &path)
    }

    /// Returns `None` if the stored contents are missing or damaged.
    pub(super) fn load(folder: &Path) -> Option<Self> {
        let bytes = fs::read(folder.join(CONTENTS_FILE)).ok()?;
        let (body, checksum) = bytes.split_last_chunk::<8>()?;
        if xxh3_64(body) != u64::from_le_bytes(*checksum) {
            return None;
        }
        postcard::from_bytes(body).ok()
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.is_file())
    }

    /// Whether no file is missing or edited.
    pub(super) fn is_intact(&self, folder: &Path, hashing: Hashing) -> bool {
        self.entries
            .par_chunks(CHECK_CHUNK)
            .all(|entries| are_intact(entries, folder, hashing))
    }

    /// Whether some file has a hard link elsewhere. Where that cannot be told, none has.
    pub(super) fn is_linked(&self, folder: &Path) -> bool {
        self.files().any(|entry| {
            let metadata = fs::symlink_metadata(folder.join(&entry.path));
            metadata.is_ok_and(|metadata| has_other_hard_link(&metadata))
        })
    }
}

impl Entry {
    fn from_listed(listed: PathsEntry, folder: &Path, members: &Members) -> Result<Self, String> {
        let path = listed
            .relative_path
            .to_string_lossy()
            .trim_start_matches("./")
            .trim_end_matches('/')
            .to_owned();
        if !is_plain_path(&path) {
            return Err(format!(
                "it lists `{path}`, which is outside the environment"
            ));
        }
        let member = match members.get(&path) {
            Some(member) => member.clone(),
            None if listed.path_type == PathType::Directory => {
                Member::without_data(EntryKind::Folder)
            }
            None => return Err(format!("it lists `{path}`, which is not in the archive")),
        };
        let is_file = member.kind == EntryKind::File;
        let sha256 = match listed.sha256 {
            Some(sha256) => Some(sha256.into()),
            None if is_file => hash_file(&folder.join(&path)),
            None => None,
        };
        let placeholder = match listed.prefix_placeholder {
            Some(found) if is_file && !found.placeholder.is_empty() => Some(Placeholder {
                text: found.placeholder,
                is_in_binary: found.file_mode == FileMode::Binary,
            }),
            _ => None,
        };
        Ok(Self {
            path,
            kind: member.kind,
            size: member.size,
            modified: member.modified,
            sha256,
            must_copy: listed.no_link,
            placeholder,
        })
    }

    fn is_file(&self) -> bool {
        self.kind == EntryKind::File
    }

    /// Whether it is installed exactly as it is in the cache, so that a link can stand for it.
    pub fn is_shareable(&self) -> bool {
        self.is_file() && self.placeholder.is_none() && !self.must_copy
    }

    fn matches_its_hash(&self, folder: &Path) -> bool {
        let actual = hash_file(&folder.join(&self.path));
        actual.is_some() && actual == self.sha256
    }
}

/// Old packages have three separate lists in place of `paths.json`.
fn read_listed_paths(folder: &Path, members: &Members) -> io::Result<PathsJson> {
    if members.contains_key("info/paths.json") {
        return PathsJson::from_package_directory(folder);
    }
    let files = Files::from_package_directory(folder)?;
    let has_prefix = HasPrefix::from_package_directory(folder).ok();
    let no_link = NoLink::from_package_directory(folder).ok();
    PathsJson::from_deprecated(files, has_prefix, no_link, None, |_| Ok(PathType::HardLink))
}

/// Returns `None` unless `link.json` says that the package is a noarch Python package.
fn read_python_entry_points(folder: &Path, members: &Members) -> io::Result<Option<Vec<String>>> {
    if !members.contains_key("info/link.json") {
        return Ok(None);
    }
    let NoArchLinks::Python(python) = LinkJson::from_package_directory(folder)?.noarch else {
        return Ok(None);
    };
    let entry_points = python.entry_points.iter().map(ToString::to_string);
    Ok(Some(entry_points.collect()))
}

fn index_says_noarch_python(folder: &Path) -> bool {
    IndexJson::from_package_directory(folder).is_ok_and(|index| index.noarch.is_python())
}

pub fn hash_file(path: &Path) -> Option<[u8; 32]> {
    compute_file_digest::<Sha256>(path).ok().map(Into::into)
}

fn are_intact(entries: &[Entry], folder: &Path, hashing: Hashing) -> bool {
    let mut inspector = Inspector::below(folder);
    for entry in entries.iter().filter(|entry| entry.is_file()) {
        let Some(found) = inspector.inspect(&entry.path) else {
            return false;
        };
        if !found.is_file || found.size != entry.size {
            return false;
        }
        let needs_hashing = hashing == Hashing::EveryFile || found.modified != entry.modified;
        if needs_hashing && !entry.matches_its_hash(folder) {
            return false;
        }
    }
    true
}

#[cfg(unix)]
fn has_other_hard_link(metadata: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    metadata.nlink() > 1
}

#[cfg(not(unix))]
fn has_other_hard_link(_metadata: &fs::Metadata) -> bool {
    false
}
