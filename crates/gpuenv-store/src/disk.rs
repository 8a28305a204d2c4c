//! Looks at paths that need not exist.

use std::{
    fs::{self, DirEntry},
    io,
    path::Path,
};

use crate::error::{Context, DiskError};

/// Whether anything is at the path. Unlike [`Path::exists`], this counts a dangling link.
pub fn exists(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok()
}

/// Whether the path is a folder itself, rather than a link to one.
pub fn is_real_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_dir())
}

/// The entries of a folder. A folder that cannot be read has none.
pub fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// The names of [`entries`].
pub fn entry_names(folder: &Path) -> Vec<String> {
    entries(folder)
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .collect()
}

/// Reads a file, or returns `None` if it does not exist.
pub fn read_optional(path: &Path) -> Result<Option<Vec<u8>>, DiskError> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) => match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Ok(None),
            _ => Err(error).during("read", path),
        },
    }
}

/// Fails if the path's file system is known to have fewer than `needed` bytes free.
pub fn check_space(path: &Path, needed: u64) -> Result<(), DiskError> {
    let Ok(file_system) = fs4::statvfs(path) else {
        return Ok(());
    };
    // Some network file systems report no size at all.
    let reports_size = file_system.total_space() > 0;
    let free = file_system.available_space();
    if reports_size && free < needed {
        return Err(DiskError::NoSpace {
            path: path.to_owned(),
            free,
            needed,
        });
    }
    Ok(())
}

/// Waits until all that was written to the path's file system is on the disk.
pub fn sync_file_system(path: &Path) -> io::Result<()> {
    let folder = fs::File::open(path)?;
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(&folder)?;
    folder.sync_all()
}

/// Whether only one running system can be writing to the path's file system.
#[cfg(target_os = "linux")]
pub(crate) fn is_on_local_disk(path: &Path) -> bool {
    // The magic numbers of ext4, XFS, Btrfs, ZFS, F2FS, bcachefs and overlayfs, from statfs(2).
    const LOCAL: [u32; 7] = [
        0xEF53,
        0x5846_5342,
        0x9123_683E,
        0x2FC1_2FC1,
        0xF2F5_2010,
        0xCA45_1A4E,
        0x794C_7630,
    ];
    rustix::fs::statfs(path).is_ok_and(|found| LOCAL.contains(&(found.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn is_on_local_disk(_path: &Path) -> bool {
    true
}

#[cfg(unix)]
pub fn is_same_inode(a: &fs::Metadata, b: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;

    a.dev() == b.dev() && a.ino() == b.ino()
}

#[cfg(not(unix))]
pub fn is_same_inode(a: &fs::Metadata, b: &fs::Metadata) -> bool {
    a.created().ok() == b.created().ok() && a.len() == b.len()
}

/// Whether this is what a power cut leaves of a new file: nothing, or zeros.
pub fn was_never_written(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| *byte == 0)
}

/// What is at a path. A link is not followed.
pub struct Found {
    pub is_file: bool,
    pub size: u64,
    /// In seconds since the Unix epoch.
    pub modified: i64,
}

/// Keeps the last file's folder open, because walking a whole path costs more than the lookup and
/// lists of files are mostly sorted.
pub struct Inspector<'a> {
    root: &'a Path,
    #[cfg(target_os = "linux")]
    last_folder: Option<OpenFolder<'a>>,
}

#[cfg(target_os = "linux")]
struct OpenFolder<'a> {
    path: &'a str,
    handle: std::os::fd::OwnedFd,
}

impl<'a> Inspector<'a> {
    /// An inspector of paths that are relative to `root`.
    pub fn below(root: &'a Path) -> Self {
        Self {
            root,
            #[cfg(target_os = "linux")]
            last_folder: None,
        }
    }

    #[cfg(target_os = "linux")]
    pub fn inspect(&mut self, path: &'a str) -> Option<Found> {
        use rustix::fs::{AtFlags, FileType, statat};
        let (folder, name) = path
            .trim_end_matches('/')
            .rsplit_once('/')
            .unwrap_or(("", path));
        let folder = self.open_folder(folder)?;
        let stat = statat(&folder.handle, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        Some(Found {
            is_file: FileType::from_raw_mode(stat.st_mode).is_file(),
            size: stat.st_size as u64,
            modified: stat.st_mtime,
        })
    }

    #[cfg(target_os = "linux")]
    fn open_folder(&mut self, path: &'a str) -> Option<&OpenFolder<'a>> {
        use rustix::fs::{Mode, OFlags, open};
        let is_open = matches!(&self.last_folder, Some(last) if last.path == path);
        if !is_open {
            let flags = OFlags::PATH | OFlags::CLOEXEC;
            let handle = open(self.root.join(path), flags, Mode::empty()).ok()?;
            self.last_folder = Some(OpenFolder { path, handle });
        }
        self.last_folder.as_ref()
    }

    #[cfg(not(target_os = "linux"))]
    pub fn inspect(&mut self, path: &'a str) -> Option<Found> {
        let metadata = std::fs::symlink_metadata(self.root.join(path)).ok()?;
        Some(Found {
            is_file: metadata.is_file(),
            size: metadata.len(),
            modified: filetime::FileTime::from_last_modification_time(&metadata).unix_seconds(),
        })
    }
}
