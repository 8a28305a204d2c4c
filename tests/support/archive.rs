//! The archive formats that conda packages and wheels are made of.

use std::io::{Cursor, Write};

use rattler_digest::{Sha256, compute_bytes_digest};
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

/// The modification time of every member of a tar archive.
pub(crate) const MODIFICATION_TIME: u64 = 1_700_000_000;

/// One entry of a tar archive.
#[derive(Clone)]
pub(crate) struct Member {
    path: String,
    /// Empty for a symbolic link.
    content: Vec<u8>,
    link_target: Option<String>,
}

impl Member {
    pub(crate) fn file(path: &str, content: impl AsRef<[u8]>) -> Self {
        Self {
            path: path.to_owned(),
            content: content.as_ref().to_vec(),
            link_target: None,
        }
    }

    pub(crate) fn link(path: &str, target: &str) -> Self {
        Self {
            path: path.to_owned(),
            content: Vec::new(),
            link_target: Some(target.to_owned()),
        }
    }

    fn header(&self) -> tar::Header {
        let mut header = tar::Header::new_gnu();
        // The name is set as bytes, since the library refuses the paths that some tests need.
        header.as_old_mut().name[..self.path.len()].copy_from_slice(self.path.as_bytes());
        if let Some(target) = &self.link_target {
            header.set_entry_type(tar::EntryType::Symlink);
            header.set_link_name(target).unwrap();
        }
        let is_script = self.content.starts_with(b"#!");
        header.set_mode(if is_script { 0o755 } else { 0o644 });
        header.set_mtime(MODIFICATION_TIME);
        header.set_size(self.content.len() as u64);
        header.set_cksum();
        header
    }
}

pub(crate) fn tar_of(members: &[Member]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for member in members {
        archive
            .append(&member.header(), member.content.as_slice())
            .unwrap();
    }
    archive.into_inner().unwrap()
}

/// An uncompressed zip archive of these paths and contents, which is the same on every run.
pub(crate) fn zip_of(files: &[(String, impl AsRef<[u8]>)]) -> Vec<u8> {
    zip_with(CompressionMethod::Stored, files)
}

/// The same, compressed as wheels are.
pub(crate) fn deflated_zip_of(files: &[(String, impl AsRef<[u8]>)]) -> Vec<u8> {
    zip_with(CompressionMethod::DEFLATE, files)
}

fn zip_with(method: CompressionMethod, files: &[(String, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (path, content) in files {
        let is_script = content.as_ref().starts_with(b"#!");
        let options = SimpleFileOptions::default()
            .compression_method(method)
            .unix_permissions(if is_script { 0o755 } else { 0o644 })
            .last_modified_time(Default::default());
        archive.start_file(path.as_str(), options).unwrap();
        archive.write_all(content.as_ref()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub(crate) fn zstd_of(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

pub(crate) fn bzip2_of(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// 200 kB that do not compress, and are the same on every run.
pub(crate) fn noise() -> Vec<u8> {
    let mut bytes = Vec::new();
    for index in 0..200_000u64 {
        let scrambled = (index * index).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        bytes.push(scrambled.to_be_bytes()[0]);
    }
    bytes
}

/// The SHA-256, in hexadecimal.
pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex::encode(compute_bytes_digest::<Sha256>(bytes))
}
