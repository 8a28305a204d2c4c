//! Checks a package's stream against its hash in the same pass that unpacks it.

use std::{
    io::{self, BufReader, Read},
    path::Path,
};

use rattler_conda_types::RepoDataRecord;
use rattler_digest::{Md5, Sha256, digest::Digest};

use super::{
    archive::{self, Format, READ_BUFFER_SIZE, UnpackError},
    contents::Contents,
    decoder_memory::DecoderMemory,
};
use crate::error::DiskError;

/// A package may unpack to this many times the size of its archive, within the two bounds below.
const MAX_EXPANSION: u64 = 1000;
const MIN_SIZE_LIMIT: u64 = 4 << 30;
pub(super) const MAX_SIZE_LIMIT: u64 = 200 << 30;
/// How much more than its declared size is read from a stream for the sake of its hash.
pub(super) const MAX_EXCESS: u64 = 4 << 30;

/// Unpacks the stream into the empty `folder`, which is to be thrown away if this fails.
pub(super) fn extract(
    record: &RepoDataRecord,
    stream: impl Read,
    folder: &Path,
    decoder_memory: &DecoderMemory,
) -> Result<Contents, DiskError> {
    let declared_size = record.package_record.size;
    let format = Format::of(&record.identifier.to_string());
    let mut hashed = HashedStream::new(stream, record);
    let mut buffered = BufReader::with_capacity(READ_BUFFER_SIZE, &mut hashed);
    let limit = unpacked_size_limit(declared_size);
    let unpacked = match archive::unpack(&mut buffered, format, folder, limit, decoder_memory) {
        Ok(members) => Ok(members),
        // This is reported only if the hash matches. Otherwise the file is wrong, not the package.
        Err(UnpackError::Archive(cause)) => Err(cause),
        // A stream that breaks off within a file looks like a failure to write that file.
        Err(UnpackError::Disk(error)) => {
            return Err(hashed.failure.map_or(error, DiskError::Download));
        }
    };

    // Unpacking may stop before the end of the stream, and the hash needs all of it.
    let read_limit = declared_size.unwrap_or(0).saturating_add(MAX_EXCESS);
    let _ = io::copy(&mut buffered.take(read_limit), &mut io::sink());
    let archive_size = hashed.length;
    let sha256 = hashed.verify(record)?;

    let bad_package = |cause: String| DiskError::bad_package(record, cause);
    let members = unpacked.map_err(bad_package)?;
    Contents::from_unpacked(folder, &members, sha256, archive_size).map_err(bad_package)
}

pub(super) fn unpacked_size_limit(archive_size: Option<u64>) -> u64 {
    let Some(archive_size) = archive_size else {
        return MAX_SIZE_LIMIT;
    };
    let expanded = archive_size.saturating_mul(MAX_EXPANSION);
    expanded.clamp(MIN_SIZE_LIMIT, MAX_SIZE_LIMIT)
}

/// Hashes the bytes that are read through it.
struct HashedStream<R> {
    stream: R,
    sha256: Sha256,
    /// This is computed only if it is the one hash that the record has.
    md5: Option<Md5>,
    length: u64,
    /// The stream's own error is kept, because the decoders would report it as a damaged archive.
    failure: Option<io::Error>,
}

impl<R> HashedStream<R> {
    fn new(stream: R, record: &RepoDataRecord) -> Self {
        let expected = &record.package_record;
        let has_only_md5 = expected.sha256.is_none() && expected.md5.is_some();
        Self {
            stream,
            sha256: Sha256::new(),
            md5: if has_only_md5 { Some(Md5::new()) } else { None },
            length: 0,
            failure: None,
        }
    }

    /// Returns the SHA-256 of all that was read, if the stream did not fail and is the record's.
    fn verify(self, record: &RepoDataRecord) -> Result<[u8; 32], DiskError> {
        if let Some(failure) = self.failure {
            return Err(DiskError::Download(failure));
        }
        let sha256 = self.sha256.finalize();
        if let Some(expected) = record.package_record.sha256 {
            check_hash(record, "SHA-256", &expected[..], &sha256[..])?;
        }
        if let Some(expected) = record.package_record.md5
            && let Some(md5) = self.md5
        {
            check_hash(record, "MD5", &expected[..], &md5.finalize()[..])?;
        }
        Ok(sha256.into())
    }
}

impl<R: Read> Read for HashedStream<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let download_failed = || io::Error::other("the download failed");
        if self.failure.is_some() {
            return Err(download_failed());
        }
        let length = match self.stream.read(buffer) {
            Ok(length) => length,
            Err(error) => {
                self.failure = Some(error);
                return Err(download_failed());
            }
        };
        self.sha256.update(&buffer[..length]);
        if let Some(md5) = &mut self.md5 {
            md5.update(&buffer[..length]);
        }
        self.length += length as u64;
        Ok(length)
    }
}

fn check_hash(
    record: &RepoDataRecord,
    algorithm: &'static str,
    expected: &[u8],
    actual: &[u8],
) -> Result<(), DiskError> {
    if expected == actual {
        return Ok(());
    }
    Err(DiskError::WrongHash {
        package: record.identifier.to_string(),
        algorithm,
        expected: hex::encode(expected),
        actual: hex::encode(actual),
    })
}
