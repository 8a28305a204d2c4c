//! Builds the new packages' files and records in the staging folder, on all cores.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use gpuenv_store::{
    cache::contents::{Entry, EntryKind},
    disk::{check_space, is_real_folder},
    error::{Context, DiskError},
    interrupt,
    record::dist_name,
    relative_path::{depth, parent},
};
use rattler_conda_types::Subdir;
use rattler_digest::{Sha256, compute_bytes_digest};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::{
    fault::step,
    layout::{Content, PackageLayout, PlannedFile},
    placeholder::{CODESIGN, PrefixReplacement},
    share::{LinkMode, SharingMethod, copy_entry, is_same_device},
    stored_record::{StoredPath, StoredRecord, to_hex},
};
use crate::environment::CONDA_META;

/// Fewer files than this are not worth handing to another thread.
pub(super) const MIN_FILES_PER_TASK: usize = 64;

pub(super) struct Linker<'a> {
    pub staging: &'a Path,
    /// Where the files will finally be, which is what their placeholders become.
    pub prefix: &'a str,
    pub platform: Subdir,
    pub link_mode: LinkMode,
    /// The records then say nothing of this machine's cache.
    pub is_for_image: bool,
    /// The specs that ask for each package, by name.
    pub requested: &'a BTreeMap<String, Vec<String>>,
}

impl Linker<'_> {
    pub(super) fn link(&self, layouts: &[PackageLayout<'_>]) -> Result<(), DiskError> {
        check_space(self.staging, self.bytes_to_copy(layouts))?;
        // All folders exist before any file or link does, so nothing can be written through a link.
        let files = layouts.iter().flat_map(|layout| &layout.files);
        make_folders(self.staging, files.map(folder_for).chain([CONDA_META]))?;
        // Packages differ widely in size, so each is a task of its own.
        layouts
            .par_iter()
            .with_max_len(1)
            .try_for_each(|layout| self.link_package(layout))
    }

    fn must_copy(&self, layout: &PackageLayout<'_>) -> bool {
        self.link_mode == LinkMode::Copy || !is_same_device(&layout.package.folder, self.staging)
    }

    fn bytes_to_copy(&self, layouts: &[PackageLayout<'_>]) -> u64 {
        let mut bytes = 0;
        for layout in layouts {
            let copies_every_file = self.must_copy(layout);
            for entry in &layout.package.contents.entries {
                if copies_every_file || entry.placeholder.is_some() {
                    bytes += entry.size;
                }
            }
        }
        bytes
    }

    fn link_package(&self, layout: &PackageLayout<'_>) -> Result<(), DiskError> {
        let copying = SharingMethod::copying();
        let sharing = if self.must_copy(layout) {
            &copying
        } else {
            &layout.sharing
        };
        let paths = layout
            .files
            .par_iter()
            .with_min_len(MIN_FILES_PER_TASK)
            .map(|file| self.link_file(file, &layout.package.folder, sharing))
            .collect::<Result<Vec<_>, DiskError>>()?;

        let name = layout.record.package_record.name.as_normalized();
        let requested_specs: &[String] = self.requested.get(name).map_or(&[], Vec::as_slice);
        let record = StoredRecord::new(
            layout,
            paths,
            requested_specs,
            Some(sharing).filter(|_| !self.is_for_image),
        );
        let file_name = format!("{}.json", dist_name(layout.record));
        let path = self.staging.join(CONDA_META).join(file_name);
        step(|| fs::write(&path, serde_json::to_vec(&record)?)).during("write", &path)
    }

    /// Puts one file into the staging folder, and returns what the record is to say about it.
    fn link_file<'f>(
        &self,
        file: &'f PlannedFile<'_>,
        package_folder: &Path,
        sharing: &SharingMethod,
    ) -> Result<StoredPath<'f>, DiskError> {
        interrupt::check()?;
        let destination = self.staging.join(&file.real_path);
        let outcome = match &file.content {
            Content::Cached(entry) => {
                let source = package_folder.join(&entry.path);
                self.link_cached_entry(file, entry, &source, &destination, sharing)
            }
            Content::EntryPoint { bytes, path_type } => {
                write_entry_point(file, bytes, path_type, &destination)
            }
        };
        outcome.map_err(|cause| DiskError::Io {
            action: "install",
            path: Path::new(self.prefix).join(&file.listed_path),
            cause,
        })
    }

    fn link_cached_entry<'f>(
        &self,
        file: &'f PlannedFile<'_>,
        entry: &'f Entry,
        source: &Path,
        destination: &Path,
        sharing: &SharingMethod,
    ) -> io::Result<StoredPath<'f>> {
        let mut stored = StoredPath {
            path: &file.listed_path,
            // conda calls every regular file this, however it was put in place.
            path_type: "hardlink",
            sha256: entry.sha256.map(to_hex),
            size_in_bytes: Some(entry.size),
            ..StoredPath::default()
        };
        match (&entry.kind, &entry.placeholder) {
            (EntryKind::Folder, _) => stored.path_type = "directory",
            (EntryKind::Link(target), _) => {
                stored.path_type = "softlink";
                create_if_needed(file, || symlink(target, source, destination))?;
            }
            (EntryKind::File, Some(placeholder)) => {
                stored.prefix_placeholder = Some(placeholder.text.as_str());
                stored.file_mode = if placeholder.is_in_binary {
                    Some("binary")
                } else {
                    Some("text")
                };
                let replacement = PrefixReplacement {
                    placeholder,
                    prefix: self.prefix,
                    platform: self.platform,
                    signer: CODESIGN,
                };
                create_if_needed(file, || {
                    let hash = replacement.copy(source, entry.size, destination)?;
                    stored.sha256_in_prefix = Some(to_hex(hash));
                    Ok(())
                })?;
            }
            (EntryKind::File, None) if entry.is_shareable() => {
                create_if_needed(file, || {
                    sharing.share(self.link_mode, entry, source, destination)
                })?;
            }
            (EntryKind::File, None) => {
                create_if_needed(file, || copy_entry(entry, source, destination))?;
            }
        }
        Ok(stored)
    }
}

/// The folder that has to be made for a planned file.
fn folder_for<'a>(file: &'a PlannedFile<'_>) -> &'a str {
    if file.is_folder() && !file.is_overridden {
        &file.real_path
    } else {
        parent(&file.real_path)
    }
}

/// Makes these folders and their parents. It fails if one of them is there as a link.
pub(super) fn make_folders<'a>(
    staging: &Path,
    needed: impl Iterator<Item = &'a str>,
) -> Result<(), DiskError> {
    for level in folders_by_depth(needed).into_values() {
        level
            .par_iter()
            .try_for_each(|folder| make_folder(&staging.join(folder)))?;
    }
    Ok(())
}

fn make_folder(path: &Path) -> Result<(), DiskError> {
    let make = || match fs::create_dir(path) {
        // An early linker may have made it, or a conda package before a wheel.
        Err(_) if is_real_folder(path) => Ok(()),
        outcome => outcome,
    };
    step(make).during("create", path)
}

/// The folders with all their parents. The folders of one depth can be made at the same time.
fn folders_by_depth<'a>(needed: impl Iterator<Item = &'a str>) -> BTreeMap<usize, Vec<&'a str>> {
    let mut folders = FxHashSet::default();
    for mut folder in needed {
        // A folder that is in the set already has its parents there too.
        while !folder.is_empty() && folders.insert(folder) {
            folder = parent(folder);
        }
    }
    let mut levels: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
    for folder in folders {
        levels.entry(depth(folder)).or_default().push(folder);
    }
    for level in levels.values_mut() {
        level.sort_unstable();
    }
    levels
}

/// Runs `create`, unless another package's file or an early linker fills the file's place.
fn create_if_needed(
    file: &PlannedFile<'_>,
    create: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    if file.is_overridden || file.is_staged {
        return Ok(());
    }
    create_file_step(create)
}

pub(super) fn create_file_step(create: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    // Where letter case does not count, two paths of a package may be one file.
    let may_ignore_case = !cfg!(target_os = "linux");
    match step(create) {
        Err(error) if may_ignore_case && error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome,
    }
}

fn write_entry_point<'f>(
    file: &'f PlannedFile<'_>,
    bytes: &[u8],
    path_type: &'static str,
    destination: &Path,
) -> io::Result<StoredPath<'f>> {
    create_if_needed(file, || write_executable(destination, bytes))?;
    Ok(StoredPath {
        path: &file.listed_path,
        path_type,
        sha256: Some(to_hex(compute_bytes_digest::<Sha256>(bytes).into())),
        size_in_bytes: Some(bytes.len() as u64),
        ..StoredPath::default()
    })
}

pub(super) fn write_executable(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o775);
    let mut file = options.write(true).create_new(true).open(path)?;
    file.write_all(bytes)
}

#[cfg(unix)]
fn symlink(target: &str, _source: &Path, destination: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, destination)
}

/// Windows lets few users make links, so the file that is meant is copied if the package has it.
#[cfg(windows)]
fn symlink(target: &str, source: &Path, destination: &Path) -> io::Result<()> {
    if std::os::windows::fs::symlink_file(target, destination).is_err() {
        fs::copy(source.with_file_name(target), destination)?;
    }
    Ok(())
}
