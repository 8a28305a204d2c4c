//! Finds packages in the cache, and adds those that are missing.

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    time::Instant,
};

use rattler_conda_types::RepoDataRecord;
use rattler_digest::{Sha256, compute_bytes_digest};
use rustc_hash::FxHashSet;
use tempfile::TempDir;
use tracing::debug;

use super::{
    cached_package::{CachedPackage, CachedWheel},
    contents::{Contents, Hashing},
    decoder_memory::DecoderMemory,
    download::{Download, RESUMABLE_SIZE, with_partial_file},
    extract::extract,
    group_access::{create_cache_folder, open_to_group},
};
use crate::{
    disk,
    error::{Context, DiskError},
    events::{Event, Events},
    lock::{Access, IfBusy, Lock, TemporaryLock, lock_permanent_file},
    unsynced,
};

/// Holds a folder for each package and wheel, named by its [`cache_key`].
const PACKAGES_FOLDER: &str = "packages";
/// Holds the locks, partial downloads and scratch folders of fetches that are under way.
const WORK_FOLDER: &str = "work";
const LOCK_FILE: &str = "lock";
/// How many bytes of a hash make a [`cache_key`].
const KEY_BYTES: usize = 16;

pub struct PackageCache {
    root: PathBuf,
    /// Further caches, which are only read.
    shared: Vec<PathBuf>,
    /// The packages whose every file is hashed before use.
    pub suspects: Vec<String>,
    decoder_memory: DecoderMemory,
    _lock: Option<Lock>,
}

/// A verified package that has yet to be moved to its place.
pub(super) struct Unpacked {
    pub scratch_folder: TempDir,
    pub contents: Contents,
}

impl PackageCache {
    /// Opens the cache beside other installs. Nothing can clean it while this value lives.
    pub fn open(root: &Path, shared: &[PathBuf], events: &dyn Events) -> Self {
        // A read-only cache still serves what it has.
        let _ = fs::create_dir_all(root);
        let lock = lock_permanent_file(
            &root.join(LOCK_FILE),
            Access::Shared,
            Event::WaitingForCacheCleaning,
            events,
        );
        Self::new(root, shared, lock)
    }

    /// Opens the cache once no install is using it.
    pub fn open_alone(root: &Path, events: &dyn Events) -> Self {
        let lock = lock_permanent_file(
            &root.join(LOCK_FILE),
            Access::Exclusive,
            Event::WaitingForCacheUsers,
            events,
        );
        Self::new(root, &[], lock)
    }

    fn new(root: &Path, shared: &[PathBuf], lock: Option<Lock>) -> Self {
        // Over NFS, only a file that is open for writing can be locked against all others.
        open_to_group(&root.join(LOCK_FILE));
        Self {
            root: root.to_owned(),
            shared: shared.to_vec(),
            suspects: Vec::new(),
            decoder_memory: DecoderMemory::new(),
            _lock: lock,
        }
    }

    /// Whether the package seems to be here. [`Self::get`] makes sure.
    pub fn has(&self, record: &RepoDataRecord) -> bool {
        self.folders_with_key(cache_key(record))
            .any(|folder| folder.is_dir())
    }

    /// The package, if a cache has it with no file missing or edited.
    pub fn get(&self, record: &RepoDataRecord) -> Option<CachedPackage> {
        let package = self.intact_copy(record);
        log_lookup(record, package.as_ref());
        package
    }

    /// Leaves the check to the transaction, which has an idle core for it and fails with
    /// [`DiskError::CacheDamaged`].
    pub fn get_unchecked(&self, record: &RepoDataRecord) -> Option<CachedPackage> {
        let package = self.copies(record).next();
        log_lookup(record, package.as_ref());
        package
    }

    /// This cache's folder, followed by those of the shared caches.
    pub(super) fn roots(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.root).chain(&self.shared)
    }

    /// Where each cache would keep the package, starting with this one.
    pub(super) fn folders_with_key(&self, key: String) -> impl Iterator<Item = PathBuf> {
        self.roots()
            .map(move |root| root.join(PACKAGES_FOLDER).join(&key))
    }

    pub(super) fn copies_with_key(
        &self,
        key: String,
        sha256: Option<[u8; 32]>,
    ) -> impl Iterator<Item = CachedPackage> {
        self.folders_with_key(key)
            .filter_map(move |folder| load_unchecked(folder, sha256))
    }

    fn copies(&self, record: &RepoDataRecord) -> impl Iterator<Item = CachedPackage> {
        let sha256 = record.package_record.sha256.map(Into::into);
        self.copies_with_key(cache_key(record), sha256)
    }

    fn intact_copy(&self, record: &RepoDataRecord) -> Option<CachedPackage> {
        let name = record.package_record.name.as_normalized();
        self.first_intact(self.copies(record), name)
    }

    pub(super) fn first_intact(
        &self,
        mut copies: impl Iterator<Item = CachedPackage>,
        name: &str,
    ) -> Option<CachedPackage> {
        let hashing = if self.suspects.iter().any(|suspect| suspect == name) {
            Hashing::EveryFile
        } else {
            Hashing::IfTimeChanged
        };
        let mut package = copies.find(|copy| copy.is_intact(hashing))?;
        package.is_checked = true;
        Some(package)
    }

    /// Waits until these are on the disk, so that they need no check after a restart.
    pub fn sync(&self, packages: &[CachedPackage], wheels: &[CachedWheel]) {
        let all = packages
            .iter()
            .chain(wheels.iter().map(|wheel| &wheel.package));
        let own = all.filter(|package| package.folder.starts_with(&self.root));
        unsynced::sync_and_unmark(&Vec::from_iter(own.map(CachedPackage::info_folder)));
    }

    /// Refuses downloads that cannot fit. Unpacked, a package takes at least about twice its size.
    pub fn check_space(&self, download_size: u64) -> Result<(), DiskError> {
        disk::check_space(&self.root, download_size.saturating_mul(2))
    }

    /// Downloads, verifies and unpacks the package in one pass, unless another process does so
    /// first.
    pub fn fetch(
        &self,
        record: &RepoDataRecord,
        source: &dyn Download,
        events: &dyn Events,
    ) -> Result<CachedPackage, DiskError> {
        let key = cache_key(record);
        self.fetch_under_lock(
            &key,
            &record.identifier.to_string(),
            events,
            || self.intact_copy(record),
            |partial| self.download(record, &key, source, partial),
        )
    }

    /// Takes the key's lock, and calls `download` unless `find` has the package by then.
    ///
    /// Where the lock cannot be had, another process may be at the same work. `download` then gets
    /// no path for a partial file, and whoever is done first supplies the package.
    pub(super) fn fetch_under_lock(
        &self,
        key: &str,
        file_name: &str,
        events: &dyn Events,
        find: impl Fn() -> Option<CachedPackage>,
        download: impl FnOnce(Option<&Path>) -> Result<Unpacked, DiskError>,
    ) -> Result<CachedPackage, DiskError> {
        let work_folder = self.work_folder();
        let packages_folder = self.root.join(PACKAGES_FOLDER);
        create_cache_folder(&work_folder).during("create", &work_folder)?;
        create_cache_folder(&packages_folder).during("create", &packages_folder)?;

        let lock = self.lock_download(file_name, key, events)?;
        if let Some(package) = find() {
            debug!("cache hit for {file_name} at {}", package.folder.display());
            return Ok(package);
        }
        let folder = packages_folder.join(key);
        if folder.exists() {
            events.event(Event::CacheDamaged {
                file_name: file_name.to_owned(),
            });
        }
        let started = Instant::now();
        let unpacked = if lock.is_some() {
            self.remove_stale_scratch_folders(key);
            download(Some(&work_folder.join(format!("{key}.partial"))))?
        } else {
            download(None)?
        };
        debug!("fetched {file_name} in {:.1?}", started.elapsed());
        self.move_into_place(unpacked, key, folder, find)
    }

    fn lock_download(
        &self,
        file_name: &str,
        key: &str,
        events: &dyn Events,
    ) -> Result<Option<TemporaryLock>, DiskError> {
        let path = self.work_folder().join(format!("{key}.lock"));
        let waiting_event = |holder| Event::WaitingForDownload {
            file_name: file_name.to_owned(),
            holder,
        };
        let lock = match TemporaryLock::acquire(&path, IfBusy::Wait, waiting_event, events) {
            // The file is another user's, who has not opened it to the group, or not yet.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
            outcome => outcome.during("lock", &path)?,
        };
        open_to_group(&path);
        Ok(lock)
    }

    fn download(
        &self,
        record: &RepoDataRecord,
        key: &str,
        source: &dyn Download,
        partial: Option<&Path>,
    ) -> Result<Unpacked, DiskError> {
        let size = record.package_record.size.unwrap_or(0);
        match partial {
            Some(path) if size >= RESUMABLE_SIZE => {
                with_partial_file(path, || self.download_once(record, key, source, partial))
            }
            _ => self.download_once(record, key, source, None),
        }
    }

    fn download_once(
        &self,
        record: &RepoDataRecord,
        key: &str,
        source: &dyn Download,
        partial: Option<&Path>,
    ) -> Result<Unpacked, DiskError> {
        let scratch_folder = self.new_scratch_folder(key)?;
        let stream = source.open(record, partial).map_err(DiskError::Download)?;
        let contents = extract(record, stream, scratch_folder.path(), &self.decoder_memory)?;
        Ok(Unpacked {
            scratch_folder,
            contents,
        })
    }

    /// The package enters the cache by one rename, so nobody sees a part of it.
    fn move_into_place(
        &self,
        unpacked: Unpacked,
        key: &str,
        folder: PathBuf,
        find: impl Fn() -> Option<CachedPackage>,
    ) -> Result<CachedPackage, DiskError> {
        unpacked.contents.store(unpacked.scratch_folder.path())?;
        if folder.exists() {
            // Another process may have been faster, and be linking from its copy.
            if let Some(package) = find() {
                return Ok(package);
            }
            // The damaged copy leaves by one rename too, and is deleted with this scratch folder.
            let trash = self.new_scratch_folder(key)?;
            let _ = fs::rename(&folder, trash.path().join("damaged"));
        }
        if let Err(error) = fs::rename(unpacked.scratch_folder.path(), &folder) {
            return find().ok_or(error).during("create", &folder);
        }
        Ok(CachedPackage {
            folder,
            contents: unpacked.contents,
            is_checked: true,
        })
    }

    fn work_folder(&self) -> PathBuf {
        self.root.join(WORK_FOLDER)
    }

    pub(super) fn new_scratch_folder(&self, key: &str) -> Result<TempDir, DiskError> {
        let work_folder = self.work_folder();
        let scratch_folder = tempfile::Builder::new()
            .prefix(&scratch_name_prefix(key))
            .tempdir_in(&work_folder)
            .during("create a folder in", &work_folder)?;
        open_to_group(scratch_folder.path());
        Ok(scratch_folder)
    }

    fn remove_stale_scratch_folders(&self, key: &str) {
        let name_prefix = scratch_name_prefix(key);
        for path in self.leftovers() {
            let name = path.file_name().unwrap_or_default();
            if name.to_string_lossy().starts_with(&name_prefix) {
                let _ = crate::deletion::remove_tree(&path);
            }
        }
    }

    /// Unfinished downloads and what killed runs left behind.
    pub fn leftovers(&self) -> Vec<PathBuf> {
        self.entries(WORK_FOLDER)
    }

    /// The packages and wheels that no environment shares a file with, other than the `installed`
    /// ones, of which an environment may hold only copies.
    pub fn unused_packages(&self, installed: &[RepoDataRecord]) -> Vec<PathBuf> {
        let keys: FxHashSet<OsString> = installed
            .iter()
            .map(|record| cache_key(record).into())
            .collect();
        let mut folders = self.entries(PACKAGES_FOLDER);
        folders.retain(|folder| {
            !folder.file_name().is_some_and(|key| keys.contains(key)) && !is_in_use(folder)
        });
        folders
    }

    /// What gpuenv put into a folder of the cache. Other entries are left out, because the cache
    /// may have been pointed at a folder that holds the user's own files.
    pub fn entries(&self, folder: &str) -> Vec<PathBuf> {
        Self::entries_at(&self.root.join(folder))
    }

    /// The same for a folder that is given by its whole path.
    pub fn entries_at(folder: &Path) -> Vec<PathBuf> {
        disk::entries(folder)
            .map(|entry| entry.path())
            .filter(|path| is_named_by_key(path))
            .collect()
    }
}

/// The start of the package's SHA-256. Without one, it is `u` and a hash of the URL and MD5.
fn cache_key(record: &RepoDataRecord) -> String {
    let package = &record.package_record;
    if let Some(sha256) = package.sha256 {
        return key_of_hash(sha256.into());
    }
    let identity = format!("{} {:?}", record.url, package.md5.map(hex::encode));
    key_of_identity(&identity)
}

pub(super) fn key_of_hash(sha256: [u8; 32]) -> String {
    hex::encode(&sha256[..KEY_BYTES])
}

pub(super) fn key_of_identity(identity: &str) -> String {
    let hash = compute_bytes_digest::<Sha256>(identity);
    format!("u{}", hex::encode(&hash[..KEY_BYTES]))
}

fn is_named_by_key(path: &Path) -> bool {
    let Some(stem) = path.file_stem().and_then(|stem| stem.to_str()) else {
        return false;
    };
    let digits = stem.trim_start_matches('u');
    stem.len() >= 2 * KEY_BYTES && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn scratch_name_prefix(key: &str) -> String {
    format!("{key}.unpacking-")
}

/// The package in the folder, if it has this hash. A key holds only a part of the hash.
fn load_unchecked(folder: PathBuf, sha256: Option<[u8; 32]>) -> Option<CachedPackage> {
    let contents = Contents::load(&folder)?;
    if sha256.is_some_and(|expected| expected != contents.sha256) {
        return None;
    }
    Some(CachedPackage {
        folder,
        contents,
        is_checked: false,
    })
}

fn is_in_use(package_folder: &Path) -> bool {
    Contents::load(package_folder).is_some_and(|contents| contents.is_linked(package_folder))
}

fn log_lookup(record: &RepoDataRecord, package: Option<&CachedPackage>) {
    let file_name = &record.identifier;
    if let Some(package) = package {
        debug!("cache hit for {file_name} at {}", package.folder.display());
    } else {
        debug!("cache miss for {file_name}");
    }
}
