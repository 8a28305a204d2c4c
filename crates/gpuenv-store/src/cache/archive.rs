//! Unpacks a `.conda` or `.tar.bz2` stream into a folder, within limits.
//!
//! Symbolic links are only noted, not made, so nothing in the cache is ever read or written through
//! one.

use std::{
    cell::Cell,
    fs::{self, File, OpenOptions},
    io::{self, BufRead, BufReader, Read, Write},
    path::Path,
    time::{Duration, UNIX_EPOCH},
};

use filetime::FileTime;
use rustc_hash::FxHashSet;
use tar::EntryType;

use super::{
    contents::{EntryKind, Member, Members},
    decoder_memory::DecoderMemory,
    group_access::create_cache_folder,
};
use crate::{
    error::{Context, DiskError},
    relative_path::{enclosing_folders, is_plain_path, parent},
};

pub(super) const READ_BUFFER_SIZE: usize = 128 << 10;
/// Files are written in whole blocks of this size, which the page cache can keep in large pages.
pub(super) const BLOCK_SIZE: usize = 256 << 10;
/// This buffer is small, so that most of a file's bytes are read without being copied through it.
const TAR_BUFFER_SIZE: usize = 4 << 10;
pub(super) const MAX_MEMBERS: usize = 2_000_000;
/// The limit for all the headers of one member, its long name included.
const MAX_HEADERS_SIZE: u64 = 1 << 20;
/// Windows of up to 2 GiB are accepted, which is the most that zstd supports.
const MAX_WINDOW_LOG: u32 = 31;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    /// A zip file of `.tar.zst` archives, with the `info` folder in one of its own.
    Conda,
    TarBz2,
}

impl Format {
    pub(super) fn of(file_name: &str) -> Self {
        if file_name.ends_with(".conda") {
            Self::Conda
        } else {
            Self::TarBz2
        }
    }
}

pub(super) enum UnpackError {
    /// The archive is at fault. The text is a clause about the package.
    Archive(String),
    /// The folder could not be written.
    Disk(DiskError),
}

impl UnpackError {
    pub(super) fn over_the_limit() -> Self {
        Self::Archive("it unpacks to more than the limit for an archive of its size".into())
    }
}

/// A bare `?` blames the archive. Writes go through [`blame_disk`] instead.
impl<E: std::error::Error> From<E> for UnpackError {
    fn from(error: E) -> Self {
        Self::Archive(format!("its archive is damaged: {error}"))
    }
}

pub(super) fn blame_disk<T>(outcome: io::Result<T>, path: &Path) -> Result<T, UnpackError> {
    outcome.during("write", path).map_err(UnpackError::Disk)
}

/// Fills the empty `folder` with at most `size_limit` bytes, and returns what the archive held.
pub(super) fn unpack(
    source: &mut impl BufRead,
    format: Format,
    folder: &Path,
    size_limit: u64,
    decoder_memory: &DecoderMemory,
) -> Result<Members, UnpackError> {
    let mut unpacker = Unpacker {
        folder,
        format,
        decoder_memory,
        made_folders: FxHashSet::default(),
        members: Members::default(),
        bytes_left: size_limit,
        block: vec![0; BLOCK_SIZE],
    };
    match format {
        Format::Conda => unpacker.unpack_zip(source)?,
        Format::TarBz2 => unpacker.unpack_tar(bzip2::bufread::MultiBzDecoder::new(source))?,
    }
    refuse_paths_behind_links(&unpacker.members)?;
    Ok(unpacker.members)
}

struct Unpacker<'a> {
    folder: &'a Path,
    format: Format,
    decoder_memory: &'a DecoderMemory,
    made_folders: FxHashSet<String>,
    members: Members,
    /// How much more may be unpacked.
    bytes_left: u64,
    block: Vec<u8>,
}

impl Unpacker<'_> {
    fn unpack_zip(&mut self, source: &mut impl BufRead) -> Result<(), UnpackError> {
        if zip_gives_sizes_late(source.fill_buf()?) {
            return self.unpack_zip_from_copy(source);
        }
        while let Some(member) = zip::read::read_zipfile_from_stream(source)? {
            self.unpack_zip_member(member)?;
        }
        Ok(())
    }

    /// Saves the whole zip file first, so that the directory at its end can be read.
    fn unpack_zip_from_copy(&mut self, source: &mut impl BufRead) -> Result<(), UnpackError> {
        let mut copy = blame_disk(tempfile::tempfile_in(self.folder), self.folder)?;
        let copied = io::copy(&mut source.take(self.bytes_left), &mut copy);
        blame_disk(copied, self.folder)?;
        let mut archive = zip::ZipArchive::new(BufReader::new(copy))?;
        for index in 0..archive.len() {
            self.unpack_zip_member(archive.by_index(index)?)?;
        }
        Ok(())
    }

    fn unpack_zip_member(
        &mut self,
        member: zip::read::ZipFile<'_, impl Read>,
    ) -> Result<(), UnpackError> {
        if !member.name_raw().ends_with(b".tar.zst") {
            return Ok(());
        }
        let size = member.size();
        let mut compressed = BufReader::with_capacity(READ_BUFFER_SIZE, member);
        let decoder_memory = self.decoder_memory;
        let mut window = decoder_memory.window_for(compressed.fill_buf()?, size);
        let backlog = window.reserve(&mut (&mut compressed).take(self.bytes_left), self.folder);
        let backlog = blame_disk(backlog, self.folder)?;
        let mut decoder = zstd::Decoder::with_buffer(backlog.chain(&mut compressed))?;
        decoder.window_log_max(MAX_WINDOW_LOG)?;
        self.unpack_tar(decoder)?;
        // The zip reader checks a member's checksum only at its end.
        io::copy(&mut compressed, &mut io::sink())?;
        Ok(())
    }

    fn unpack_tar(&mut self, source: impl Read) -> Result<(), UnpackError> {
        let allowance = Cell::new(MAX_HEADERS_SIZE);
        let mut archive = tar::Archive::new(LimitedReader {
            source: BufReader::with_capacity(TAR_BUFFER_SIZE, source),
            allowance: &allowance,
        });
        for entry in archive.entries()? {
            let mut entry = entry?;
            let path = checked_path(&entry.path_bytes())?;
            self.count_towards_limits(entry.size())?;
            // The tar reader may take this member's data and the next member's headers.
            allowance.set(entry.size() + MAX_HEADERS_SIZE);
            if let Some(member) = self.unpack_tar_entry(&path, &mut entry)? {
                self.members.insert(path, member);
            }
        }
        Ok(())
    }

    /// Returns `None` for an entry that is skipped.
    fn unpack_tar_entry(
        &mut self,
        path: &str,
        entry: &mut tar::Entry<'_, impl Read>,
    ) -> Result<Option<Member>, UnpackError> {
        if path.is_empty() {
            return Ok(None);
        }
        let entry_type = entry.header().entry_type();
        // A `.tar.bz2` may store a needed file as a hard link to one of its recipe or tests.
        let may_be_linked_to = self.format == Format::TarBz2 && entry_type != EntryType::Link;
        if !may_be_linked_to && is_recipe_or_test(path) {
            return Ok(None);
        }
        let member = match entry_type {
            EntryType::Directory => Member::without_data(EntryKind::Folder),
            EntryType::Symlink => Member::without_data(EntryKind::Link(link_target(entry))),
            EntryType::Link => {
                let original = link_target(entry);
                if path.starts_with("info/") && is_recipe_or_test(&original) {
                    return Ok(None);
                }
                self.copy_member(&checked_path(original.as_bytes())?, path)?
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                self.write_file(path, entry)?
            }
            _ => return Ok(None),
        };
        Ok(Some(member))
    }

    fn count_towards_limits(&mut self, size: u64) -> Result<(), UnpackError> {
        if size > self.bytes_left || self.members.len() >= MAX_MEMBERS {
            return Err(UnpackError::over_the_limit());
        }
        self.bytes_left -= size;
        Ok(())
    }

    fn make_parents(&mut self, path: &str) -> Result<(), UnpackError> {
        if self.made_folders.contains(parent(path)) {
            return Ok(());
        }
        for enclosing in enclosing_folders(path) {
            if self.made_folders.insert(enclosing.to_owned()) {
                let folder = self.folder.join(enclosing);
                blame_disk(create_cache_folder(&folder), &folder)?;
            }
        }
        Ok(())
    }

    fn write_file(
        &mut self,
        path: &str,
        entry: &mut tar::Entry<'_, impl Read>,
    ) -> Result<Member, UnpackError> {
        self.make_parents(path)?;
        let destination = self.folder.join(path);
        let mode = entry.header().mode().unwrap_or(0o644);
        let mut file = blame_disk(create_file(&destination, mode), &destination)?;
        let size = entry.size();
        let mut written = 0;
        while written < size {
            let length = (size - written).min(BLOCK_SIZE as u64);
            let block = &mut self.block[..length as usize];
            entry.read_exact(block)?;
            blame_disk(file.write_all(block), &destination)?;
            written += length;
        }
        // Not every file system can store a later time.
        let modified = entry.header().mtime().unwrap_or(0).min(i32::MAX as u64);
        let _ = file.set_modified(UNIX_EPOCH + Duration::from_secs(modified));
        Ok(Member {
            kind: EntryKind::File,
            size,
            modified: modified as i64,
        })
    }

    /// A hard link becomes a copy, so that a file's link count tells whether an environment uses
    /// it.
    fn copy_member(&mut self, original: &str, path: &str) -> Result<Member, UnpackError> {
        let Some(member) = self.members.get(original).cloned() else {
            return Err(UnpackError::Archive(format!(
                "`{path}` links to `{original}`, which is not in it"
            )));
        };
        if member.kind == EntryKind::File && original != path {
            self.count_towards_limits(member.size)?;
            self.make_parents(path)?;
            let destination = self.folder.join(path);
            let copied = fs::copy(self.folder.join(original), &destination);
            blame_disk(copied, &destination)?;
            let modified = FileTime::from_unix_time(member.modified, 0);
            let _ = filetime::set_file_mtime(&destination, modified);
        }
        Ok(member)
    }
}

/// A zip file that was itself written as a stream gives each member's size only after its data. A
/// flag in the first member's header says so.
fn zip_gives_sizes_late(start: &[u8]) -> bool {
    const FLAGS_OFFSET: usize = 6;
    const DATA_DESCRIPTOR_FLAG: u8 = 8;
    let flags = start.get(FLAGS_OFFSET);
    flags.is_some_and(|flags| flags & DATA_DESCRIPTOR_FLAG != 0)
}

fn refuse_paths_behind_links(members: &Members) -> Result<(), UnpackError> {
    let is_link = |path: &str| {
        let member = members.get(path);
        member.is_some_and(|member| matches!(member.kind, EntryKind::Link(_)))
    };
    for path in members.keys() {
        if enclosing_folders(path).any(is_link) {
            return Err(UnpackError::Archive(format!("`{path}` lies behind a link")));
        }
    }
    Ok(())
}

/// Installing never needs these files.
fn is_recipe_or_test(path: &str) -> bool {
    path.starts_with("info/recipe/") || path.starts_with("info/test/")
}

fn link_target(entry: &tar::Entry<'_, impl Read>) -> String {
    let bytes = entry.link_name_bytes().unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A member's path, which must stay inside the folder. It is empty for the folder itself.
pub(super) fn checked_path(raw: &[u8]) -> Result<String, UnpackError> {
    let text = String::from_utf8_lossy(raw);
    let path = text.trim_start_matches("./").trim_end_matches('/');
    if matches!(path, "" | ".") {
        return Ok(String::new());
    }
    if !is_plain_path(path) {
        return Err(UnpackError::Archive(format!(
            "it holds `{path}`, which is outside the environment"
        )));
    }
    Ok(path.to_owned())
}

/// Special bits such as set-user-ID are dropped, and the owner can always read and write.
#[cfg_attr(not(unix), allow(unused_variables))]
pub(super) fn create_file(path: &Path, mode: u32) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, (mode & 0o777) | 0o600);
    options.write(true).create(true).truncate(true).open(path)
}

/// Bounds what the tar reader may take for one member, because it reads a long name into memory
/// whatever its size.
struct LimitedReader<'a, R> {
    source: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        let Some(rest) = self.allowance.get().checked_sub(length as u64) else {
            return Err(io::Error::other("a header is too long"));
        };
        self.allowance.set(rest);
        Ok(length)
    }
}
