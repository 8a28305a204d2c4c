//! Shares an environment's files out among layers, so that a change of one package changes few bytes.
//!
//! Each large package gets a layer of its own. The others share a few, by a hash of their names, so
//! that none moves when another comes or goes. What no package owns goes on top.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    fs,
    path::Path,
    time::SystemTime,
};

use gpuenv_image::{Content, Entry, FIXED_TIME, Kind};
use gpuenv_prefix::{Environment, ListedFile};
use gpuenv_store::{cache::contents::hash_file, error::Context, unsynced::MARK_START};
use rattler_digest::{Sha256, compute_bytes_digest};
use rayon::prelude::*;
use walkdir::WalkDir;

use crate::{error::Result, plan::Plan};

/// With the base's own, this stays well below the 125 layers that Docker can mount.
const MAX_OWN_LAYERS: usize = 32;
const LARGE_PACKAGE_SIZE: u64 = 32 << 20;
const SHARED_LAYERS: u8 = 8;

/// The files of one layer.
#[derive(Default)]
pub(super) struct Group {
    /// The packages that they are from.
    pub names: Vec<String>,
    /// Their paths start from the prefix.
    pub entries: Vec<Entry>,
    /// It changes whenever one of them does.
    pub fingerprint: String,
}

/// A conda package or a wheel.
struct Owner {
    name: String,
    /// Its archive's hash or address.
    origin: String,
    files: Vec<ListedFile>,
    /// Its shipped bytecode is valid only for sources that have their times from the archive.
    keeps_times: bool,
}

/// The owner of a path, by position, with what it says of the file. A shared path has no listing.
type Claims<'a> = HashMap<&'a str, (usize, Option<&'a ListedFile>)>;

impl Group {
    pub(super) fn size(&self) -> u64 {
        self.entries.iter().map(Entry::size).sum()
    }

    /// Adds a file whose content has this hash.
    pub(super) fn add(&mut self, entry: Entry, content: &str) {
        self.fingerprint += &format!(
            "{:?} {:o} {} {} {content}\n",
            entry.path,
            entry.mode,
            entry.modified,
            entry.size()
        );
        self.entries.push(entry);
    }

    fn merge(&mut self, other: Self) {
        self.names.extend(other.names);
        self.entries.extend(other.entries);
        self.fingerprint += &other.fingerprint;
    }
}

/// The groups, lowest first. The last has the files of no package. The install began at `started`.
pub(super) fn divide(plan: &Plan, started: SystemTime) -> Result<Vec<Group>> {
    let owners = owners(plan)?;
    let mut claims = Claims::new();
    for (position, owner) in owners.iter().enumerate() {
        for file in &owner.files {
            claims
                .entry(&file.path)
                .and_modify(|claim| *claim = (position, None))
                .or_insert((position, Some(file)));
        }
    }

    let paths = list(&plan.environment, &claims)?;
    let described = paths
        .par_iter()
        .map(|path| describe(&plan.environment.prefix, path, &owners, &claims, started))
        .collect::<Result<Vec<_>>>()?;
    let mut packages = Vec::from_iter(owners.iter().map(|owner| Group {
        names: vec![owner.name.clone()],
        entries: Vec::new(),
        fingerprint: format!("{}\n", owner.origin),
    }));
    let mut unowned = Group::default();
    for (entry, content) in described.into_iter().flatten() {
        let group = claims
            .get(entry.path.as_str())
            .map_or(&mut unowned, |(position, _)| &mut packages[*position]);
        group.add(entry, &content);
    }

    packages.retain(|package| !package.entries.is_empty());
    packages.sort_by_cached_key(|package| (Reverse(package.size()), package.names.clone()));
    let large = packages
        .iter()
        .take(MAX_OWN_LAYERS)
        .take_while(|package| package.size() >= LARGE_PACKAGE_SIZE)
        .count();
    let mut small = packages.split_off(large);
    small.sort_by(|a, b| a.names.cmp(&b.names));
    let count = if small.iter().map(Group::size).sum::<u64>() < LARGE_PACKAGE_SIZE {
        1
    } else {
        SHARED_LAYERS
    };
    let mut shared = BTreeMap::<u8, Group>::new();
    for package in small {
        shared
            .entry(compute_bytes_digest::<Sha256>(&package.names[0])[0] % count)
            .or_default()
            .merge(package);
    }
    Ok(packages
        .into_iter()
        .chain(shared.into_values())
        .chain([unowned])
        .collect())
}

fn owners(plan: &Plan) -> Result<Vec<Owner>> {
    let environment = &plan.environment;
    let of_conda = plan.packages.par_iter().map(|record| {
        Ok(Owner {
            name: record.package_record.name.as_normalized().to_owned(),
            origin: record
                .package_record
                .sha256
                .map_or_else(|| record.url.to_string(), hex::encode),
            files: environment.listed_by_package(record)?,
            keeps_times: true,
        })
    });
    let mut owners = of_conda.collect::<Result<Vec<_>>>()?;
    owners.sort_by(|a, b| a.name.cmp(&b.name));
    for wheel in environment
        .wheels(&plan.packages)?
        .into_iter()
        .filter(|wheel| wheel.owner.is_none())
    {
        let planned = plan
            .wheels
            .iter()
            .flat_map(|wheels| &wheels.packages)
            .find(|planned| planned.name == wheel.name);
        let origin = planned
            .and_then(|planned| planned.source.sha256())
            .unwrap_or_default()
            .to_owned();
        owners.push(Owner {
            files: environment.listed_by_wheel(&wheel),
            name: wheel.name,
            origin,
            keeps_times: false,
        });
    }
    Ok(owners)
}

/// Every file, link and empty folder that goes into the image, sorted.
fn list(environment: &Environment, claims: &Claims<'_>) -> Result<Vec<String>> {
    let prefix = &environment.prefix;
    let mut paths = BTreeSet::new();
    for found in WalkDir::new(prefix).min_depth(1) {
        let found = found.map_err(std::io::Error::from).during("read", prefix)?;
        let path = found
            .path()
            .strip_prefix(prefix)
            .ok()
            .and_then(Path::to_str);
        let path = path
            .ok_or_else(|| std::io::Error::other("its name is not UTF-8"))
            .during("pack", found.path())?;
        let is_stray_bytecode = path.contains("__pycache__") && !claims.contains_key(path);
        if !is_stray_bytecode
            && !path.starts_with(".gpuenv-")
            && !found.file_name().to_string_lossy().starts_with(MARK_START)
        {
            // Each layer gets the folders above its own files.
            paths.remove(path.rsplit_once('/').map_or("", |(parent, _)| parent));
            paths.insert(path.to_owned());
        }
    }
    Ok(paths.into_iter().collect())
}

/// The entry, with something that stands for its content. Sockets and pipes have none.
fn describe(
    prefix: &Path,
    path: &str,
    owners: &[Owner],
    claims: &Claims<'_>,
    started: SystemTime,
) -> Result<Option<(Entry, String)>> {
    let on_disk = prefix.join(path);
    let metadata = fs::symlink_metadata(&on_disk).during("read", &on_disk)?;
    if metadata.is_symlink() {
        let target = fs::read_link(&on_disk)
            .during("read", &on_disk)?
            .to_string_lossy()
            .into_owned();
        return Ok(Some((
            Entry::new(path, Kind::Link(target.clone())),
            format!("link {target:?}"),
        )));
    }
    if !metadata.is_file() {
        return Ok(metadata
            .is_dir()
            .then(|| (Entry::new(path, Kind::Folder), "folder".into())));
    }

    let claim = claims.get(path);
    let modified = metadata.modified().during("read", &on_disk)?;
    // A file that was written during the install may have been changed by a script.
    let is_from_cache = modified < started;
    let listed_hash = claim
        .and_then(|(_, listed)| (*listed)?.sha256)
        .filter(|_| is_from_cache);
    let hash = listed_hash
        .or_else(|| hash_file(&on_disk))
        .ok_or_else(std::io::Error::last_os_error)
        .during("read", &on_disk)?;

    let mut entry = Entry::new(
        path,
        Kind::File(Content::OnDisk {
            path: on_disk,
            offset: 0,
            size: metadata.len(),
        }),
    );
    if is_from_cache && claim.is_some_and(|(position, _)| owners[*position].keeps_times) {
        let seconds = modified
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default()
            .as_secs();
        entry.modified = seconds.try_into().unwrap_or(FIXED_TIME);
    }
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&metadata) & 0o100 != 0 {
        entry.mode = 0o755;
    }
    Ok(Some((entry, hex::encode(hash))))
}

/// The entries under the image's prefix, sorted, with the folders from there down to each. Of two
/// at one path, the later stays.
pub(super) fn placed_at(prefix: &str, entries: impl IntoIterator<Item = Entry>) -> Vec<Entry> {
    let prefix = prefix.trim_start_matches('/');
    let mut by_path = BTreeMap::new();
    for mut entry in entries {
        entry.path = format!("{prefix}/{}", entry.path);
        let ends = entry
            .path
            .rmatch_indices('/')
            .map(|(end, _)| end)
            .take_while(|end| *end >= prefix.len());
        for folder in ends.map(|end| &entry.path[..end]) {
            if by_path.contains_key(folder) {
                break;
            }
            by_path.insert(folder.to_owned(), Entry::new(folder, Kind::Folder));
        }
        by_path.insert(entry.path.clone(), entry);
    }
    by_path.into_values().collect()
}
