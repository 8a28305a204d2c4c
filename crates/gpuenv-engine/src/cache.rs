//! Where the caches are.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use gpuenv_channel::IndexCache;
use gpuenv_manifest::{Settings, absolute_path};
use gpuenv_store::{create_cache_folder, has_file_locks, is_group_folder};
use tempfile::TempDir;

use crate::{environments::can_create_in, error::Result, root::private_temporary_folder};

/// The folder of the cache that holds base images and the layers that `pack` has made.
pub(crate) const IMAGES_FOLDER: &str = "images";

pub struct CacheFolders {
    /// The only one that is written to.
    pub own: PathBuf,
    pub shared: Vec<PathBuf>,
    /// Deletes `own` when it is dropped.
    temporary: Option<TempDir>,
}

impl CacheFolders {
    pub(crate) fn new(root: &Path, settings: &Settings, is_temporary: bool) -> Result<Self> {
        let shared = settings.shared_caches.iter().map(PathBuf::from).collect();
        if is_temporary {
            let folder = TempDir::with_prefix("gpuenv-cache-")?;
            return Ok(Self {
                own: folder.path().to_owned(),
                shared,
                temporary: Some(folder),
            });
        }
        let own = match &settings.cache_dir {
            Some(folder) => absolute_path(Path::new(folder))?,
            None => default_folder(root, settings)?,
        };
        Ok(Self {
            own,
            shared,
            temporary: None,
        })
    }

    /// With a temporary cache, nothing but the environment is to be left behind.
    pub fn is_temporary(&self) -> bool {
        self.temporary.is_some()
    }

    /// In the order in which they are searched.
    pub fn all(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.own].into_iter().chain(&self.shared)
    }

    /// Where uv, pip and their environments go. They write with the user's umask, so in a group's
    /// cache each member has a folder for them.
    pub(crate) fn personal(&self) -> PathBuf {
        #[cfg(unix)]
        if is_group_folder(&self.own) {
            let user = rustix::process::geteuid().as_raw();
            return self.own.join(format!("user-{user}"));
        }
        self.own.clone()
    }

    /// uv fails on a file system without locks, so there its cache is in the temporary folder.
    pub(crate) fn for_uv(&self) -> Result<PathBuf> {
        let folder = if has_file_locks(&self.own) {
            self.personal()
        } else {
            private_temporary_folder()?
        };
        Ok(folder.join(gpuenv_pypi::UV_CACHE))
    }

    /// The same as [`Self::indexes`], but ready for any member of a group to write to.
    pub(crate) fn writable_indexes(&self, settings: &Settings) -> IndexCache {
        let indexes = self.indexes(settings);
        if is_group_folder(&self.own) {
            for folder in indexes.folders() {
                // A cache that cannot be written only makes the next run slower.
                let _ = create_cache_folder(&folder);
            }
        }
        indexes
    }

    pub(crate) fn indexes(&self, settings: &Settings) -> IndexCache {
        // To conda, 1 means "as the server says".
        let seconds = settings
            .local_repodata_ttl
            .filter(|seconds| *seconds != 1.0);
        IndexCache {
            folder: self.own.join("index"),
            shared: self
                .shared
                .iter()
                .map(|cache| cache.join("index"))
                .collect(),
            lifetime: seconds.map(Duration::from_secs_f64),
        }
    }
}

/// conda's `pkgs_dirs` keeps packages out of the home folder, and so it does here. A cache that has
/// been filled is not left behind for it.
fn default_folder(root: &Path, settings: &Settings) -> Result<PathBuf> {
    let mut candidates = Vec::new();
    for folder in &settings.pkgs_dirs {
        candidates.push(absolute_path(Path::new(folder))?.join("gpuenv-cache"));
    }
    candidates.retain(|folder| can_create_in(folder));
    candidates.push(root.join("cache"));
    let is_filled = |folder: &PathBuf| folder.join("packages").is_dir();
    let position = candidates.iter().position(is_filled).unwrap_or(0);
    Ok(candidates.swap_remove(position))
}
