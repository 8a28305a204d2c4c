//! Frees space in the cache. Environments hold links or copies, so nothing here can harm one.

use std::{fs, path::Path};

use gpuenv_prefix::Environment;
use gpuenv_store::{PackageCache, remove_tree};
use rayon::prelude::*;

use crate::{
    cache::IMAGES_FOLDER,
    cutoff::Cutoff,
    engine::Engine,
    error::{Error, ErrorCode, Result},
    frontend::Question,
    plan::Cleanup,
    wheels::TOOLS_FOLDER,
};
use gpuenv_pypi::{Package, Source};
use gpuenv_store::{Scratch, WheelFile};
use rattler_conda_types::RepoDataRecord;
use std::{path::PathBuf, time::SystemTime};

/// The folder in which the first release kept locked wheels.
const PACKED_WHEELS: &str = "wheels";

pub struct CleanupRequest {
    pub indexes: bool,
    /// gpuenv's own tools, and the packages and wheels that no environment has.
    pub packages: bool,
    pub unfinished_downloads: bool,
    /// Keep gpuenv's own tools, which an environment may need to be made again offline.
    pub keeps_tools: bool,
    /// Spare what has been used since this date, or within this duration.
    pub older_than: Option<String>,
    /// Only find out how much would go.
    pub dry_run: bool,
    pub assume_yes: bool,
}

pub fn clean(engine: &Engine, request: &CleanupRequest) -> Result<Cleanup> {
    let cache = PackageCache::open_alone(&engine.cache().own, &engine.prefix_events());
    let personal = engine.cache().personal();
    let mut paths = Vec::new();
    let mut unused_packages = 0;
    let cutoff = request.older_than.as_deref().map(parse_age).transpose()?;
    let is_old = |path: &PathBuf| {
        cutoff.is_none_or(|cutoff| last_use(path).is_none_or(|time| time < cutoff))
    };
    let mut users = Users::default();
    if request.packages {
        let tools = PackageCache::entries_at(&personal.join(TOOLS_FOLDER));
        let (old_tools, kept_tools): (Vec<_>, Vec<_>) = tools
            .into_iter()
            .partition(|tool| !request.keeps_tools && is_old(tool));
        for prefix in engine.environments().list().into_iter().chain(kept_tools) {
            users.add(&Environment::at(prefix));
        }
        paths = cache.unused(&users.records, &users.wheels);
        paths.retain(is_old);
        unused_packages = paths.len();
        paths.extend(
            cache
                .entries(PACKED_WHEELS)
                .into_iter()
                .filter(|_| !request.keeps_tools),
        );
        paths.extend(old_tools);
        paths.extend(PackageCache::entries_at(&personal.join(IMAGES_FOLDER)));
    }
    if request.indexes {
        let folders = gpuenv_pypi::CACHE_FOLDERS.map(|name| personal.join(name));
        paths.extend(folders.into_iter().filter(|folder| folder.is_dir()));
        paths.extend(engine.cache().indexes(engine.settings()).files());
    }
    if request.unfinished_downloads {
        paths.extend(cache.leftovers());
        paths.extend(
            [personal.join(IMAGES_FOLDER), engine.cache().own.clone()]
                .iter()
                .flat_map(|folder| Scratch::abandoned_in(folder)),
        );
    }
    paths.retain(is_old);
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
                .unused(&users.records, &users.wheels)
                .par_iter()
                .filter(|path| is_old(path))
                .try_for_each(|path| remove(path))?;
        }
    }
    Ok(cleanup)
}

/// What the environments were made from.
#[derive(Default)]
struct Users {
    records: Vec<RepoDataRecord>,
    wheels: Vec<WheelFile>,
}

impl Users {
    fn add(&mut self, environment: &Environment) {
        self.records
            .extend(environment.records().unwrap_or_default());
        let state = environment
            .state()
            .ok()
            .and_then(|state| state.current_wheels());
        for stored in state.iter().flat_map(|wheels| &wheels.installed) {
            if let Source::Wheel { file, .. } = Package::from_stored(stored).source {
                self.wheels.push(file);
            }
        }
    }
}

fn parse_age(text: &str) -> Result<SystemTime> {
    // A negative age lies in the future, and everything is older than that.
    let cutoff = Cutoff::parse(text, jiff::Timestamp::now())
        .ok()
        .filter(|_| !text.starts_with('-'));
    cutoff.map(|cutoff| cutoff.time.into()).ok_or_else(|| {
        Error::usage(format!("`{text}` is no date and no duration"))
            .hint("`--older-than` takes an age such as `30d`, or a day such as `2026-06-30`")
    })
}

/// When it was made or changed, or for a file when it was last read. Each use of a package touches its folder.
fn last_use(path: &Path) -> Option<SystemTime> {
    let metadata = fs::symlink_metadata(path).ok()?;
    metadata
        .modified()
        .ok()
        .max(metadata.accessed().ok().filter(|_| metadata.is_file()))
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
