//! Unpacks a wheel by the directory at the end of its zip file, within limits.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    fs,
    fs::File,
    io::{BufReader, Read, Write},
    path::Path,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, SystemTime},
};

use filetime::FileTime;
use rustc_hash::FxHashMap;
use zip::{ZipArchive, ZipReadOptions, read::ZipArchiveMetadata};

use super::{
    archive::{
        BLOCK_SIZE, MAX_MEMBERS, READ_BUFFER_SIZE, UnpackError, blame_disk, checked_path,
        create_file,
    },
    cached_package::{FILES_FOLDER, metadata_folder_of, split_data_path},
    contents::{Entry, EntryKind, hash_file},
    group_access::create_cache_folder,
};
use crate::{
    distribution::distribution_name,
    error::Context,
    relative_path::{enclosing_folders, join, parent},
    wheel_record::{self, RecordRow},
};

/// A wheel gets a further thread for each time that it unpacks to this size.
const BYTES_PER_THREAD: u64 = 4 << 20;
const MAX_THREADS: u64 = 8;
/// The smallest read buffer, which holds a member's header.
const HEADER_BUFFER_SIZE: u64 = 512;
/// Files are dated back this far, so that even an edit in the next moment changes their time.
const BACKDATING: Duration = Duration::from_secs(2);

/// A file of a wheel.
pub(super) struct WheelMember {
    /// Its place in the zip file's directory.
    index: usize,
    pub path: String,
    pub size: u64,
    is_executable: bool,
}

pub(super) struct UnpackedWheel {
    /// Sorted by path.
    pub members: Vec<WheelMember>,
    /// The time that all its files have been given.
    pub modified: SystemTime,
}

/// Fills the new `folder` with at most `size_limit` bytes.
pub(super) fn unpack(
    archive: &Path,
    folder: &Path,
    size_limit: u64,
) -> Result<UnpackedWheel, UnpackError> {
    let directory = ZipArchive::new(BufReader::new(open(archive)?))?.metadata();
    let mut members = list_members(&directory)?;
    let size = members
        .iter()
        .fold(0, |sum: u64, member| sum.saturating_add(member.size));
    if size > size_limit || directory.len() > MAX_MEMBERS {
        return Err(UnpackError::over_the_limit());
    }
    make_folders(folder, &members)?;

    // One huge library can take as long as all the rest, so it must not start last.
    members.sort_by_key(|member| Reverse(member.size));
    let modified = SystemTime::now() - BACKDATING;
    let unpacker = Unpacker {
        archive,
        directory: &directory,
        folder,
        modified,
        queue: &members,
        next: AtomicUsize::new(0),
        failure: OnceLock::new(),
    };
    let useful_threads = (1 + size / BYTES_PER_THREAD).min(MAX_THREADS) as usize;
    unpacker.run(useful_threads.min(rayon::current_num_threads()))?;

    members.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(UnpackedWheel { members, modified })
}

fn open(archive: &Path) -> Result<File, UnpackError> {
    File::open(archive)
        .during("read", archive)
        .map_err(UnpackError::Disk)
}

/// The files, sorted by path. Folders are left out, because installers make none that is empty.
fn list_members(directory: &ZipArchiveMetadata) -> Result<Vec<WheelMember>, UnpackError> {
    let mut members = Vec::with_capacity(directory.len());
    for index in 0..directory.len() {
        let entry = directory.entry(index)?;
        let path = checked_path(entry.name()?.as_bytes())?;
        if entry.is_symlink() {
            let cause = format!("`{path}` is a symbolic link, which a wheel may not hold");
            return Err(UnpackError::Archive(cause));
        }
        if entry.is_dir() || path.is_empty() {
            continue;
        }
        let has_executable_bit = entry.unix_mode().is_some_and(|mode| mode & 0o111 != 0);
        let is_script = matches!(split_data_path(&path), Some(("scripts", _)));
        members.push(WheelMember {
            index,
            path,
            size: entry.size(),
            is_executable: has_executable_bit || is_script,
        });
    }
    members.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    // Two spellings of one path pass the zip reader's own check.
    let repeats_a_path = members.windows(2).any(|pair| pair[0].path == pair[1].path);
    if repeats_a_path || directory.has_duplicate_names() {
        let cause = "it holds two files of the same name";
        return Err(UnpackError::Archive(cause.into()));
    }
    Ok(members)
}

fn make_folders(root: &Path, members: &[WheelMember]) -> Result<(), UnpackError> {
    let mut folders: BTreeSet<&str> = BTreeSet::new();
    for member in members {
        if !folders.contains(parent(&member.path)) {
            folders.extend(enclosing_folders(&member.path));
        }
    }
    for WheelMember { path, .. } in members {
        if folders.contains(path.as_str()) {
            let cause = format!("`{path}` is both a file and a folder in it");
            return Err(UnpackError::Archive(cause));
        }
    }
    blame_disk(create_cache_folder(root), root)?;
    for folder in folders {
        let path = root.join(folder);
        blame_disk(create_cache_folder(&path), &path)?;
    }
    Ok(())
}

/// What the threads that unpack one wheel share.
struct Unpacker<'a> {
    archive: &'a Path,
    directory: &'a ZipArchiveMetadata,
    folder: &'a Path,
    modified: SystemTime,
    queue: &'a [WheelMember],
    /// The place in the queue of the first member that no thread has taken.
    next: AtomicUsize,
    failure: OnceLock<UnpackError>,
}

impl Unpacker<'_> {
    /// These threads are not rayon's. The caller holds a download's lock, and in a shared pool it
    /// would wait behind other wheels, or take up a task that needs that very lock.
    fn run(self, thread_count: usize) -> Result<(), UnpackError> {
        let work = || {
            if let Err(error) = self.work_through_queue() {
                let _ = self.failure.set(error);
            }
        };
        thread::scope(|scope| {
            for _ in 1..thread_count {
                // If no thread can be had, this one does all the work.
                let _ = thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        self.failure.into_inner().map_or(Ok(()), Err)
    }

    fn work_through_queue(&self) -> Result<(), UnpackError> {
        let archive = open(self.archive)?;
        let mut block = vec![0; BLOCK_SIZE];
        while self.failure.get().is_none()
            && let Some(member) = self.queue.get(self.next.fetch_add(1, Relaxed))
        {
            self.write_file(&archive, member, &mut block)?;
        }
        Ok(())
    }

    fn write_file(
        &self,
        archive: &File,
        member: &WheelMember,
        block: &mut [u8],
    ) -> Result<(), UnpackError> {
        let entry = self.directory.entry(member.index)?;
        // Each seek empties the buffer, so a small member would fill a large one in vain.
        let buffer_size = entry
            .compressed_size()
            .clamp(HEADER_BUFFER_SIZE, READ_BUFFER_SIZE as u64);
        let mut buffered = BufReader::with_capacity(buffer_size as usize, archive);
        let mut data = entry.with_reader(&mut buffered, ZipReadOptions::default())?;

        let destination = self.folder.join(&member.path);
        let mode = if member.is_executable { 0o755 } else { 0o644 };
        let mut file = blame_disk(create_file(&destination, mode), &destination)?;
        let mut written = 0;
        while written < member.size {
            let length = (member.size - written).min(block.len() as u64);
            let part = &mut block[..length as usize];
            data.read_exact(part)?;
            blame_disk(file.write_all(part), &destination)?;
            written += length;
        }
        // The zip reader checks a member's checksum only at its end.
        if data.read(&mut [0])? > 0 {
            let cause = format!("`{}` is larger than its archive says", member.path);
            return Err(UnpackError::Archive(cause));
        }
        let _ = file.set_modified(self.modified);
        Ok(())
    }
}

const SUPPORTED_MAJOR_VERSION: &str = "1";

/// `folder` holds the wheel's files. An error is a clause about the wheel.
pub(super) fn entries(folder: &Path, wheel: &UnpackedWheel) -> Result<Vec<Entry>, String> {
    let metadata_folder = folder.join(only_metadata_folder(wheel)?);
    check_format_version(&metadata_folder)?;
    if !metadata_folder.join("METADATA").is_file() {
        return Err("it has no METADATA file".into());
    }
    let rows = wheel_record::parse(&read_text(&metadata_folder.join("RECORD")));
    let rows_by_path: FxHashMap<&str, &RecordRow> =
        rows.iter().map(|row| (row.path.as_str(), row)).collect();

    let modified = FileTime::from_system_time(wheel.modified).unix_seconds();
    let mut entries = Vec::with_capacity(wheel.members.len());
    for member in &wheel.members {
        // The archive's hash covers the RECORD, and hashing gigabytes again would take seconds.
        let sha256 = match rows_by_path.get(member.path.as_str()) {
            Some(row) if row.sha256.is_some() && row.size == Some(member.size) => row.sha256,
            _ => hash_file(&folder.join(&member.path)),
        };
        entries.push(Entry {
            path: join(FILES_FOLDER, &member.path),
            kind: EntryKind::File,
            size: member.size,
            modified,
            sha256,
            must_copy: false,
            placeholder: None,
        });
    }
    Ok(entries)
}

fn only_metadata_folder(wheel: &UnpackedWheel) -> Result<&str, String> {
    let folders: BTreeSet<&str> = wheel
        .members
        .iter()
        .filter_map(|member| metadata_folder_of(&member.path))
        .collect();
    match Vec::from_iter(folders)[..] {
        [] => Err("it has no .dist-info folder".into()),
        [folder] if distribution_name(folder).is_some() => Ok(folder),
        [folder] => Err(format!(
            "its folder `{folder}` is not NAME-VERSION.dist-info"
        )),
        [first, second, ..] => Err(format!(
            "it has more than one .dist-info folder: `{first}` and `{second}`"
        )),
    }
}

fn check_format_version(metadata_folder: &Path) -> Result<(), String> {
    let text = read_text(&metadata_folder.join("WHEEL"));
    let version = text.lines().find_map(|line| {
        let (key, value) = line.split_once(':')?;
        key.eq_ignore_ascii_case("Wheel-Version")
            .then_some(value.trim())
    });
    let Some(version) = version else {
        return Err("it has no WHEEL file with a Wheel-Version".into());
    };
    if version.split('.').next() != Some(SUPPORTED_MAJOR_VERSION) {
        return Err(format!(
            "its Wheel-Version is {version}, and this gpuenv reads {SUPPORTED_MAJOR_VERSION}.x"
        ));
    }
    Ok(())
}

fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
