//! Gives an unchanged file a second path as cheaply as the file system allows.

use std::{
    fs::{self, File},
    io,
    path::Path,
    sync::atomic::{AtomicU8, Ordering::Relaxed},
};

use filetime::FileTime;
use gpuenv_store::cache::contents::Entry;

use crate::editable::is_editable;

/// Which of the cache's files an environment shares, where the file system has no reflinks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LinkMode {
    /// Those that people do not edit.
    Auto,
    /// All, which takes the fewest inodes.
    HardLink,
    /// None.
    Copy,
}

// The methods are numbered from best to worst.
const REFLINK: u8 = 0;
const HARD_LINK: u8 = 1;
const COPY: u8 = 2;

/// The best way of sharing a package's files that the file system has not yet refused: a reflink,
/// a hard link or a copy. The threads that link the package all use one such value.
pub(super) struct SharingMethod {
    current: AtomicU8,
}

impl SharingMethod {
    pub(super) fn best() -> Self {
        Self {
            current: AtomicU8::new(REFLINK),
        }
    }

    pub(super) fn copying() -> Self {
        Self {
            current: AtomicU8::new(COPY),
        }
    }

    pub(super) fn is_hard_linking(&self) -> bool {
        self.current.load(Relaxed) == HARD_LINK
    }

    /// Puts the cached file `source`, which `entry` describes, at `destination`.
    pub(super) fn share(
        &self,
        mode: LinkMode,
        entry: &Entry,
        source: &Path,
        destination: &Path,
    ) -> io::Result<()> {
        if self.current.load(Relaxed) == REFLINK {
            match reflink_copy::reflink(source, destination) {
                Ok(()) => {
                    fs::set_permissions(destination, fs::metadata(source)?.permissions())?;
                    return filetime::set_file_mtime(destination, time_of(entry));
                }
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Err(error),
                Err(_) => self.fall_back_to(HARD_LINK),
            }
        }
        if self.is_hard_linking()
            && (mode == LinkMode::HardLink || !is_editable(&entry.path, entry.size, source))
        {
            match fs::hard_link(source, destination) {
                Ok(()) => return Ok(()),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Err(error),
                Err(_) => self.fall_back_to(COPY),
            }
        }
        copy_entry(entry, source, destination)
    }

    /// Another thread may already have fallen back further.
    fn fall_back_to(&self, method: u8) {
        self.current.fetch_max(method, Relaxed);
    }
}

pub(super) fn copy_entry(entry: &Entry, source: &Path, destination: &Path) -> io::Result<()> {
    let mut input = File::open(source)?;
    let mut options = File::options();
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
        options.mode(input.metadata()?.mode() & 0o777);
    }
    // `create_new` follows no link, not even one that differs only in letter case.
    let mut output = options.write(true).create_new(true).open(destination)?;
    io::copy(&mut input, &mut output)?;
    filetime::set_file_handle_times(&output, None, Some(time_of(entry)))
}

/// Python compares a source file's time with the one in its shipped `.pyc`.
fn time_of(entry: &Entry) -> FileTime {
    FileTime::from_unix_time(entry.modified, 0)
}

pub(crate) fn hard_link_or_copy(original: &Path, copy: &Path) -> io::Result<()> {
    if fs::hard_link(original, copy).is_err() {
        fs::copy(original, copy)?;
    }
    Ok(())
}

#[cfg(unix)]
pub(super) fn is_same_device(a: &Path, b: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let device_of = |path: &Path| fs::metadata(path).ok().map(|metadata| metadata.dev());
    device_of(a) == device_of(b)
}

/// Compares the drives.
#[cfg(not(unix))]
pub(super) fn is_same_device(a: &Path, b: &Path) -> bool {
    a.components().next() == b.components().next()
}
