//! Finds wheels in the cache, and adds those that are missing.
//!
//! A zip file is read from its end, so a wheel is first saved and verified, and then unpacked.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use rattler_digest::{Sha256, digest::Digest};
use tempfile::TempDir;
use tracing::debug;

use super::{
    archive::{BLOCK_SIZE, UnpackError},
    cached_package::{CachedPackage, CachedWheel, FILES_FOLDER},
    contents::Contents,
    download::{RESUMABLE_SIZE, WheelDownload, WheelFile, with_partial_file},
    extract::{MAX_EXCESS, MAX_SIZE_LIMIT, unpacked_size_limit},
    package_cache::{PackageCache, Unpacked, key_of_hash, key_of_identity},
    wheel_archive,
};
use crate::{
    disk,
    distribution::normal_name,
    error::{Context, DiskError},
    events::Events,
};

/// Earlier versions of gpuenv kept a lock's wheels here, packed, as `SHA256/FILE_NAME`.
const PACKED_WHEELS_FOLDER: &str = "wheels";

/// An archive on disk whose hash is the one that was asked for.
struct VerifiedArchive {
    sha256: [u8; 32],
    size: u64,
}

impl PackageCache {
    /// Whether the wheel seems to need no download.
    pub fn has_wheel(&self, wheel: &WheelFile) -> bool {
        let mut folders = self.folders_with_key(cache_key(wheel));
        folders.any(|folder| folder.is_dir()) || !self.packed_copies(wheel).is_empty()
    }

    /// The wheel, if a cache has it unpacked, with no file missing or edited.
    pub fn get_wheel(&self, wheel: &WheelFile) -> Option<CachedWheel> {
        let package = self.intact_wheel(wheel);
        let outcome = if package.is_some() { "hit" } else { "miss" };
        debug!("cache {outcome} for {}", wheel.file_name);
        CachedWheel::from_package(package?)
    }

    /// Downloads, verifies and unpacks the wheel, unless another process does so first.
    pub fn fetch_wheel(
        &self,
        wheel: &WheelFile,
        source: &dyn WheelDownload,
        events: &dyn Events,
    ) -> Result<CachedWheel, DiskError> {
        if let Some(text) = &wheel.sha256
            && expected_hash(wheel).is_none()
        {
            let cause = format!("`{text}` is given as its hash, and is not a SHA-256");
            return Err(bad_wheel(wheel, cause));
        }
        let key = cache_key(wheel);
        let package = self.fetch_under_lock(
            &key,
            &wheel.file_name,
            events,
            || self.intact_wheel(wheel),
            |partial| self.obtain_wheel(wheel, &key, source, partial),
        )?;
        CachedWheel::from_package(package).ok_or_else(|| bad_wheel(wheel, "it is not a wheel"))
    }

    /// As [`Self::unused_packages`], and it spares these wheels too.
    pub fn unused(
        &self,
        packages: &[rattler_conda_types::RepoDataRecord],
        wheels: &[WheelFile],
    ) -> Vec<PathBuf> {
        let used: std::collections::HashSet<_> = wheels
            .iter()
            .flat_map(|wheel| self.folders_with_key(cache_key(wheel)))
            .collect();
        let mut folders = self.unused_packages(packages);
        folders.retain(|folder| !used.contains(folder));
        folders
    }

    fn intact_wheel(&self, wheel: &WheelFile) -> Option<CachedPackage> {
        let expected = expected_hash(wheel);
        // No copy can be the one that a malformed hash asks for.
        if wheel.sha256.is_some() && expected.is_none() {
            return None;
        }
        let name = normal_name(wheel.file_name.split('-').next().unwrap_or_default());
        let copies = self.copies_with_key(cache_key(wheel), expected);
        self.first_intact(copies, &name)
    }

    fn packed_copies(&self, wheel: &WheelFile) -> Vec<PathBuf> {
        let Some(sha256) = expected_hash(wheel) else {
            return Vec::new();
        };
        let folder = Path::new(PACKED_WHEELS_FOLDER).join(hex::encode(sha256));
        self.roots()
            .flat_map(|root| disk::entries(&root.join(&folder)))
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_some_and(|ending| ending == "whl"))
            .collect()
    }

    fn obtain_wheel(
        &self,
        wheel: &WheelFile,
        key: &str,
        source: &dyn WheelDownload,
        partial: Option<&Path>,
    ) -> Result<Unpacked, DiskError> {
        for path in self.packed_copies(wheel) {
            match verify_file(wheel, &path) {
                Ok(archive) => {
                    return unpack(wheel, &path, &archive, self.new_scratch_folder(key)?);
                }
                Err(error) => debug!("{} is passed over: {error}", path.display()),
            }
        }
        let is_small = wheel.size.is_some_and(|size| size < RESUMABLE_SIZE);
        match partial {
            Some(path) if !is_small && wheel.url.scheme() != "file" => {
                with_partial_file(path, || self.resume_wheel(wheel, key, source, path))
            }
            _ => self.download_wheel(wheel, key, source),
        }
    }

    fn download_wheel(
        &self,
        wheel: &WheelFile,
        key: &str,
        source: &dyn WheelDownload,
    ) -> Result<Unpacked, DiskError> {
        let download_folder = self.new_scratch_folder(key)?;
        let path = download_folder.path().join("archive");
        let mut file = File::create(&path).during("write", &path)?;
        let stream = source.open(wheel, None).map_err(DiskError::Download)?;
        let archive = verify_stream(wheel, stream, |bytes| {
            file.write_all(bytes).during("write", &path)
        })?;
        drop(file);
        unpack(wheel, &path, &archive, self.new_scratch_folder(key)?)
    }

    /// The source writes the archive to `partial`, so it needs no second copy.
    fn resume_wheel(
        &self,
        wheel: &WheelFile,
        key: &str,
        source: &dyn WheelDownload,
        partial: &Path,
    ) -> Result<Unpacked, DiskError> {
        let stream = source
            .open(wheel, Some(partial))
            .map_err(DiskError::Download)?;
        let archive = verify_stream(wheel, stream, |_| Ok(()))?;
        let was_saved = fs::metadata(partial).is_ok_and(|file| file.len() == archive.size);
        if !was_saved {
            debug!("{} was not saved, so it is read again", wheel.file_name);
            return self.download_wheel(wheel, key, source);
        }
        unpack(wheel, partial, &archive, self.new_scratch_folder(key)?)
    }
}

fn expected_hash(wheel: &WheelFile) -> Option<[u8; 32]> {
    hex::decode(wheel.sha256.as_ref()?).ok()?.try_into().ok()
}

fn cache_key(wheel: &WheelFile) -> String {
    if let Some(sha256) = expected_hash(wheel) {
        return key_of_hash(sha256);
    }
    let mut identity = wheel.url.to_string();
    // A local wheel is often built again under the same name.
    if wheel.url.scheme() == "file"
        && let Ok(path) = wheel.url.to_file_path()
        && let Ok(file) = fs::metadata(path)
    {
        let modified = filetime::FileTime::from_last_modification_time(&file);
        identity = format!("{identity} {} {modified}", file.len());
    }
    key_of_identity(&identity)
}

fn verify_file(wheel: &WheelFile, path: &Path) -> Result<VerifiedArchive, DiskError> {
    let file = File::open(path).during("read", path)?;
    verify_stream(wheel, file, |_| Ok(()))
}

/// Reads the stream to its end, gives each block to `save`, and checks the hash.
fn verify_stream(
    wheel: &WheelFile,
    stream: impl Read,
    mut save: impl FnMut(&[u8]) -> Result<(), DiskError>,
) -> Result<VerifiedArchive, DiskError> {
    let read_limit = match wheel.size {
        Some(size) => size.saturating_add(MAX_EXCESS),
        None => MAX_SIZE_LIMIT,
    };
    let mut stream = stream.take(read_limit);
    let mut hasher = Sha256::new();
    let mut size = 0;
    let mut block = vec![0; BLOCK_SIZE];
    loop {
        let length = match stream.read(&mut block) {
            Ok(0) => break,
            Ok(length) => length,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(DiskError::Download(error)),
        };
        hasher.update(&block[..length]);
        save(&block[..length])?;
        size += length as u64;
    }
    let sha256: [u8; 32] = hasher.finalize().into();
    if let Some(expected) = expected_hash(wheel)
        && expected != sha256
    {
        return Err(DiskError::WrongHash {
            package: wheel.file_name.clone(),
            algorithm: "SHA-256",
            expected: hex::encode(expected),
            actual: hex::encode(sha256),
        });
    }
    Ok(VerifiedArchive { sha256, size })
}

fn unpack(
    wheel: &WheelFile,
    path: &Path,
    archive: &VerifiedArchive,
    scratch_folder: TempDir,
) -> Result<Unpacked, DiskError> {
    let folder = scratch_folder.path().join(FILES_FOLDER);
    let size_limit = unpacked_size_limit(Some(archive.size));
    let unpacked = match wheel_archive::unpack(path, &folder, size_limit) {
        Ok(unpacked) => unpacked,
        Err(UnpackError::Archive(cause)) => return Err(bad_wheel(wheel, cause)),
        Err(UnpackError::Disk(error)) => return Err(error),
    };
    let entries =
        wheel_archive::entries(&folder, &unpacked).map_err(|cause| bad_wheel(wheel, cause))?;
    Ok(Unpacked {
        scratch_folder,
        contents: Contents {
            sha256: archive.sha256,
            archive_size: archive.size,
            entries,
            is_noarch_python: false,
            entry_points: Vec::new(),
        },
    })
}

fn bad_wheel(wheel: &WheelFile, cause: impl Into<String>) -> DiskError {
    DiskError::BadPackage {
        package: wheel.file_name.clone(),
        cause: cause.into(),
    }
}
