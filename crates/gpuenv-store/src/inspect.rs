//! Looks up the sizes and times of many files quickly.

use std::path::Path;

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
