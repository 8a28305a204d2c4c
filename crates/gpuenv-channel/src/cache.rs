//! The folders in which indexes and shards are kept between runs.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use gpuenv_index::IndexFile;
use rattler_digest::{Sha256, compute_bytes_digest};
use tempfile::NamedTempFile;
use url::Url;

/// Starts the name of a file that is still being written.
const DRAFT_PREFIX: &str = "gpuenv-draft-";
const SHARDS_FOLDER: &str = "shards";
/// An index is named by this many bytes of its URL's hash, and a shard by the whole of its own.
const INDEX_HASH_BYTES: usize = 12;
const WRITE_BUFFER_SIZE: usize = 256 << 10;

#[derive(Debug, Clone)]
pub struct IndexCache {
    pub folder: PathBuf,
    /// Read-only caches, used for what `folder` lacks.
    pub shared: Vec<PathBuf>,
    /// Overrides the server's word on how long an index may be used.
    pub lifetime: Option<Duration>,
}

impl IndexCache {
    /// The folders that files are written to, the outer one first.
    pub fn folders(&self) -> [PathBuf; 2] {
        [self.folder.clone(), self.folder.join(SHARDS_FOLDER)]
    }

    /// The files that gpuenv put into the folder, and nothing else that may be there.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for folder in self.folders() {
            let Ok(entries) = fs::read_dir(folder) else {
                continue;
            };
            let paths = entries.flatten().map(|entry| entry.path());
            files.extend(paths.filter(|path| is_cache_file(path)));
        }
        files
    }

    /// Opens a file in the cache's own folder, or else in the first shared one that has it.
    pub(crate) fn find(&self, name: &str) -> Option<File> {
        std::iter::once(&self.folder)
            .chain(&self.shared)
            .find_map(|folder| File::open(folder.join(name)).ok())
    }

    /// Writes an index file whole or not at all, and returns it open.
    pub(crate) fn store(&self, name: &str, entries: &mut [(String, Vec<u8>)]) -> io::Result<File> {
        self.replace(name, |writer| IndexFile::write(entries, writer))
    }

    /// Sets the time of a file that [`Self::find`] gave to now.
    pub(crate) fn renew(&self, name: &str, mut file: &File) -> io::Result<()> {
        // Only its owner may set a file's time. Another member of a group's cache makes a copy.
        if file.set_modified(SystemTime::now()).is_err() && self.folder.join(name).exists() {
            self.replace(name, |writer| io::copy(&mut file, writer).map(drop))?;
        }
        Ok(())
    }

    fn replace(
        &self,
        name: &str,
        write: impl FnOnce(&mut BufWriter<NamedTempFile>) -> io::Result<()>,
    ) -> io::Result<File> {
        let path = self.folder.join(name);
        let folder = path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        // By default a temporary file is private, but others who share the cache must read this.
        let draft = tempfile::Builder::new()
            .prefix(DRAFT_PREFIX)
            .make_in(folder, |draft_path| File::create_new(draft_path))?;

        let mut writer = BufWriter::with_capacity(WRITE_BUFFER_SIZE, draft);
        write(&mut writer)?;
        writer.flush()?;
        Ok(writer.into_inner()?.persist(path)?)
    }

    pub(crate) fn remove(&self, name: &str) {
        let _ = fs::remove_file(self.folder.join(name));
    }
}

/// The name in the cache of a subdir's index.
pub(crate) fn index_name(subdir_url: &Url) -> String {
    let hash = compute_bytes_digest::<Sha256>(subdir_url.as_str());
    format!("{}.index", hex::encode(&hash[..INDEX_HASH_BYTES]))
}

/// The name in the cache of a shard.
pub(crate) fn shard_name(hash: &[u8]) -> String {
    format!("{SHARDS_FOLDER}/{}", hex::encode(hash))
}

fn is_cache_file(path: &Path) -> bool {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let is_named_by_a_hash =
        stem.len() >= 2 * INDEX_HASH_BYTES && stem.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_named_by_a_hash || stem.starts_with(DRAFT_PREFIX)
}
