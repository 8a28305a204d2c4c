//! Tells a project's environment that this user's gpuenv has made from one that came with a clone.
//!
//! The environment and the root each hold a copy of one record, which starts with a random number.

use std::{
    fs,
    hash::{BuildHasher, RandomState},
    io,
    path::{Path, PathBuf},
};

use gpuenv_manifest::replace_file;
use rattler_digest::{Sha256, compute_bytes_digest};

use super::locate::{Environments, PROJECT_ENVIRONMENT, resolve_links};

/// The name holds the format's version.
const IN_ENVIRONMENT: &str = "conda-meta/gpuenv-project-1";
const IN_ROOT: &str = "projects-1";

pub(crate) fn digest_of(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(compute_bytes_digest::<Sha256>(bytes))
}

impl Environments {
    /// The nearest folder, from the working one upward, whose environment this user has made.
    pub fn nearest_project(&self) -> Option<PathBuf> {
        let here = std::env::current_dir().ok()?;
        here.ancestors()
            .find(|folder| {
                self.synced_lock(&folder.join(PROJECT_ENVIRONMENT))
                    .is_some()
            })
            .map(Path::to_owned)
    }

    /// The folder of the project whose environment is at `prefix`, if it is a project's.
    pub fn project_of(&self, prefix: &Path) -> Option<PathBuf> {
        prefix
            .parent()
            .filter(|_| prefix.ends_with(PROJECT_ENVIRONMENT) && self.synced_lock(prefix).is_some())
            .map(Path::to_owned)
    }

    /// The digest of the lock that the environment last matched, which is empty if there was none.
    /// `None` if this user's gpuenv has not made the environment there.
    pub(crate) fn synced_lock(&self, prefix: &Path) -> Option<String> {
        let record = fs::read_to_string(prefix.join(IN_ENVIRONMENT)).ok()?;
        let is_ours = fs::read_to_string(self.record_of(prefix)).ok()? == record;
        Some(record.split_once(' ').filter(|_| is_ours)?.1.to_owned())
    }

    pub(crate) fn record_sync(&self, prefix: &Path, lock_digest: &str) -> io::Result<()> {
        let record = format!("{} {lock_digest}", RandomState::new().hash_one(prefix));
        fs::create_dir_all(self.root().join(IN_ROOT))?;
        replace_file(&self.record_of(prefix), record.as_bytes())?;
        replace_file(&prefix.join(IN_ENVIRONMENT), record.as_bytes())
    }

    fn record_of(&self, prefix: &Path) -> PathBuf {
        self.root().join(IN_ROOT).join(digest_of(
            resolve_links(prefix).as_os_str().as_encoded_bytes(),
        ))
    }
}
