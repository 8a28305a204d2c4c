//! The cache's folder of blobs, and of notes about them.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Read, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use gpuenv_store::{Scratch, create_cache_folder, error::Context, write_cache_file};
use rattler_digest::{HashingWriter, Sha256, compute_bytes_digest};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    error::{ImageError, Result},
    oci::{self, Descriptor, Digest},
};

const WRITE_BUFFER_SIZE: usize = 1 << 20;

/// Each file is named by a hash, and each blob is whole and on the disk before it gets its name.
pub struct BlobStore {
    folder: PathBuf,
    scratch: Scratch,
}

impl BlobStore {
    pub fn open(folder: &Path) -> Result<Self> {
        create_cache_folder(folder).during("create", folder)?;
        Ok(Self {
            folder: folder.to_owned(),
            scratch: Scratch::within(folder)?,
        })
    }

    /// A place for this command's own files, on the cache's file system.
    pub fn scratch(&self) -> &Scratch {
        &self.scratch
    }

    pub(crate) fn path(&self, digest: &Digest) -> PathBuf {
        self.folder.join(digest.digits())
    }

    pub(crate) fn read(&self, blob: &Descriptor) -> Result<File> {
        let path = self.path(&blob.digest);
        Ok(File::open(&path).during("read", &path)?)
    }

    /// It also notes the use, by which `clean --older-than` goes.
    pub(crate) fn has(&self, blob: &Descriptor) -> bool {
        self.read(blob).is_ok_and(|file| {
            let _ = file.set_times(fs::FileTimes::new().set_accessed(SystemTime::now()));
            file.metadata().is_ok_and(|found| found.len() == blob.size)
        })
    }

    /// Stores whatever `write` writes.
    pub(crate) fn add(
        &self,
        media_type: &str,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<Descriptor> {
        let draft = tempfile::Builder::new()
            .make_in(self.scratch.join(""), |path| File::create_new(path))
            .during("write to", &self.folder)?;
        let mut output =
            HashingWriter::<_, Sha256>::new(BufWriter::with_capacity(WRITE_BUFFER_SIZE, draft));
        write(&mut output)?;

        let (output, hash) = output.finalize();
        let digest = Digest::of_hash(hash);
        let finish = || -> io::Result<u64> {
            let draft = output.into_inner()?;
            draft.as_file().sync_data()?;
            Ok(draft.persist(self.path(&digest))?.metadata()?.len())
        };
        let size = finish().during("write to", &self.folder)?;
        Ok(Descriptor::new(media_type, digest, size))
    }

    pub(crate) fn add_document(
        &self,
        media_type: &str,
        document: &impl Serialize,
    ) -> Result<Descriptor> {
        self.add(media_type, |output| {
            self.blame_cache(output.write_all(&oci::render(document)))
        })
    }

    /// Stores a blob that is expected to have this digest.
    pub(crate) fn import(
        &self,
        blob: &Descriptor,
        source: impl Read,
        progress: crate::Progress<'_>,
    ) -> Result<()> {
        let what = format!("the blob {}", blob.digest.as_str());
        let stored = self.add_stream(&what, source.take(blob.size), progress)?;
        if stored.digest != blob.digest || stored.size != blob.size {
            return Err(ImageError::damaged(
                &what,
                "its content has another digest or size",
            ));
        }
        Ok(())
    }

    /// A failure to read is the source's, and one to write is the disk's.
    pub(crate) fn add_stream(
        &self,
        what: &str,
        mut source: impl Read,
        progress: crate::Progress<'_>,
    ) -> Result<Descriptor> {
        self.add("", |output| {
            let mut block = vec![0; 64 << 10];
            loop {
                let length = source.read(&mut block).map_err(|error| {
                    ImageError::Registry(format!("{what} could not be read: {error}"))
                })?;
                if length == 0 {
                    return Ok(());
                }
                self.blame_cache(output.write_all(&block[..length]))?;
                progress(length as u64);
            }
        })
    }

    pub(crate) fn blame_cache<T>(&self, outcome: io::Result<T>) -> Result<T> {
        Ok(outcome.during("write to", &self.folder)?)
    }

    /// What [`Self::remember`] has stored under this key.
    pub(crate) fn recall<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.folder.join(note_name(key))).ok()?).ok()
    }

    /// A note that cannot be written only makes the next run slower.
    pub(crate) fn remember(&self, key: &str, note: &impl Serialize) {
        let _ = write_cache_file(&self.folder, &note_name(key), &oci::render(note));
    }
}

fn note_name(key: &str) -> String {
    format!("{}.json", hex::encode(compute_bytes_digest::<Sha256>(key)))
}
