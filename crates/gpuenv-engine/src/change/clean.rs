//! Frees space in the cache. Environments hold links or copies, so nothing here can harm one.

use std::{fs, path::Path};

use gpuenv_prefix::Environment;
use gpuenv_store::{PackageCache, remove_tree};
use rayon::prelude::*;

use crate::{
    engine::Engine,
    error::{Error, ErrorCode, Result},
    frontend::Question,
    plan::Cleanup,
    wheels::TOOLS_FOLDER,
};

/// The folder in which the first release kept locked wheels.
const PACKED_WHEELS: &str = "wheels";

pub struct CleanupRequest {
    pub indexes: bool,
    /// gpuenv's own tools, and the packages and wheels that no environment has.
    pub packages: bool,
    pub unfinished_downloads: bool,
    /// Only find out how much would go.
    pub dry_run: bool,
    pub assume_yes: bool,
}

pub fn clean(engine: &Engine, request: &CleanupRequest) -> Result<Cleanup> {
    let cache = PackageCache::open_alone(&engine.cache().own, &engine.prefix_events());
    let personal = engine.cache().personal();
    let mut paths = Vec::new();
    let mut unused_packages = 0;
    let mut installed = Vec::new();
    if request.packages {
        let prefixes = engine.environments().list().into_iter();
        installed.extend(
            prefixes.flat_map(|prefix| Environment::at(prefix).records().unwrap_or_default()),
        );
        paths = cache.unused_packages(&installed);
        unused_packages = paths.len();
        paths.extend(cache.entries(PACKED_WHEELS));
        paths.extend(PackageCache::entries_at(&personal.join(TOOLS_FOLDER)));
    }
    if request.indexes {
        let folders = gpuenv_pypi::CACHE_FOLDERS.map(|name| personal.join(name));
        paths.extend(folders.into_iter().filter(|folder| folder.is_dir()));
        paths.extend(engine.cache().indexes(engine.settings()).files());
    }
    if request.unfinished_downloads {
        paths.extend(cache.leftovers());
    }
    let bytes = paths.par_iter().map(|path| size_on_disk(path)).sum();
    let cleanup = Cleanup {
        cache: engine.cache().own.clone(),
        unused_packages,
        bytes,
    };

    if !request.dry_run && !paths.is_empty() {
        if !request.assume_yes {
            engine.frontend().confirm(Question::Clean(&cleanup))?;
        }
        paths.par_iter().try_for_each(|path| remove(path))?;
        if request.packages {
            // The tools that have just gone were the last users of some more.
            cache
                .unused_packages(&installed)
                .par_iter()
                .try_for_each(|path| remove(path))?;
        }
    }
    Ok(cleanup)
}

fn size_on_disk(path: &Path) -> u64 {
    let Ok(metadata) = fs::symlink_metadata(path) else {
        return 0;
    };
    if !metadata.is_dir() {
        return metadata.len();
    }
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    entries.map(|entry| size_on_disk(&entry.path())).sum()
}

fn remove(path: &Path) -> Result<()> {
    remove_tree(path).map_err(|error| {
        Error::new(
            ErrorCode::Io,
            format!("could not remove {}: {error}", path.display()),
        )
    })
}
