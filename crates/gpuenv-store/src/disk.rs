//! Looks at paths that need not exist.

use std::{
    fs::{
        DirEntry, {self},
    },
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
