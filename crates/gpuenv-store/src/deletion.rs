//! Deletes whole trees, but never what is mounted within them.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::error::{Context, DiskError};

/// How many levels of a tree are shared among the cores.
const PARALLEL_LEVELS: usize = 6;

/// Removes whatever is at the path, if anything is. It follows no link, and fails at a mount point.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    system::remove(path, 0)
}

/// The same on all cores.
pub fn remove_tree_in_parallel(path: &Path) -> io::Result<()> {
    system::remove(path, PARALLEL_LEVELS)
}

#[cfg(unix)]
mod system {
    use std::{
        ffi::{OsStr, OsString},
        io,
        os::{
            fd::{AsFd, BorrowedFd, OwnedFd},
            unix::ffi::OsStrExt,
        },
        path::Path,
    };

    use rayon::prelude::*;
    use rustix::{
        fs::{AtFlags, CWD, Dir, Mode, OFlags, chmodat, openat, statat, unlinkat},
        io::Errno,
    };

    use crate::deletion::mount_in_the_way;

    pub(super) fn remove(path: &Path, parallel_levels: usize) -> io::Result<()> {
        remove_entry(CWD, path.as_os_str(), path, parallel_levels)
    }

    /// Works through open folders, so that no path is too long and no link can be slipped in.
    /// `path` serves only to name the entry in an error.
    fn remove_entry(
        parent: BorrowedFd<'_>,
        name: &OsStr,
        path: &Path,
        parallel_levels: usize,
    ) -> io::Result<()> {
        let remove_folder = || unlinkat(parent, name, AtFlags::REMOVEDIR);
        let mut outcome = unlinkat(parent, name, AtFlags::empty());
        if matches!(outcome, Err(Errno::ISDIR | Errno::PERM)) {
            outcome = remove_folder();
        }
        // A mount point is busy rather than full. That tells even a bind mount from a plain folder.
        if matches!(outcome, Err(Errno::NOTEMPTY | Errno::EXIST)) {
            outcome = match open_to_empty(parent, name) {
                Ok(folder) => {
                    remove_entries(&folder, path, parallel_levels)?;
                    remove_folder()
                }
                Err(error) => Err(error),
            };
        }
        match outcome {
            Ok(()) | Err(Errno::NOENT | Errno::NOTDIR) => Ok(()),
            Err(Errno::BUSY) => Err(mount_in_the_way(path)),
            Err(error) => Err(error.into()),
        }
    }

    fn open_to_empty(parent: BorrowedFd<'_>, name: &OsStr) -> Result<OwnedFd, Errno> {
        // Some tools leave folders without write permission, whose entries cannot be removed.
        let mode = Mode::from_raw_mode(statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode);
        if !mode.contains(Mode::RWXU) {
            let _ = chmodat(parent, name, Mode::RWXU, AtFlags::empty());
        }
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        openat(parent, name, flags, Mode::empty())
    }

    fn remove_entries(folder: &OwnedFd, path: &Path, parallel_levels: usize) -> io::Result<()> {
        let mut names = Vec::new();
        for entry in Dir::read_from(folder)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name != "." && name != ".." {
                names.push(name.to_owned());
            }
        }
        let levels_below = parallel_levels.saturating_sub(1);
        let remove =
            |name: &OsString| remove_entry(folder.as_fd(), name, &path.join(name), levels_below);
        if parallel_levels > 0 {
            names.par_iter().try_for_each(remove)
        } else {
            names.iter().try_for_each(remove)
        }
    }
}

#[cfg(not(unix))]
mod system {
    use std::{fs, io, path::Path};

    /// Here a mount point is a kind of link, which the standard library does not follow.
    pub fn remove(path: &Path, _parallel_levels: usize) -> io::Result<()> {
        match fs::symlink_metadata(path) {
            Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
            Ok(_) => fs::remove_file(path),
            Err(_) => Ok(()),
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::{
        fs::{self, Permissions},
        os::unix::fs::{PermissionsExt, symlink},
    };

    use super::*;

    #[test]
    fn closed_folders_go_and_what_links_lead_to_stays() {
        let root = tempfile::tempdir().unwrap();
        let tree = root.path().join("tree");
        let outside = root.path().join("outside");
        for folder in [&tree.join("closed"), &outside] {
            fs::create_dir_all(folder).unwrap();
            fs::write(folder.join("file"), "").unwrap();
        }
        symlink(&outside, tree.join("link")).unwrap();
        fs::set_permissions(tree.join("closed"), Permissions::from_mode(0o000)).unwrap();

        remove_tree(&tree).unwrap();
        assert!(!tree.exists());
        assert!(outside.join("file").exists());
        remove_tree(&tree).unwrap();
    }
}

const MOUNT_POINT_COLUMN: usize = 4;
/// How the table writes the characters that would break it up. The backslash has to come last.
const ESCAPES: [(&str, &str); 4] = [
    ("\\040", " "),
    ("\\011", "\t"),
    ("\\012", "\n"),
    ("\\134", "\\"),
];

/// The mount points within a folder, relative to it. The folder itself is the empty path.
fn mount_points_from(folder: &Path) -> Vec<PathBuf> {
    let Ok(real_folder) = folder.canonicalize() else {
        return Vec::new();
    };
    let table = fs::read("/proc/self/mountinfo").unwrap_or_default();
    let mut found = Vec::new();
    for line in String::from_utf8_lossy(&table).lines() {
        let Some(escaped) = line.split(' ').nth(MOUNT_POINT_COLUMN) else {
            continue;
        };
        let mut point = escaped.to_owned();
        for (escape, character) in ESCAPES {
            point = point.replace(escape, character);
        }
        if let Ok(relative) = Path::new(&point).strip_prefix(&real_folder) {
            found.push(relative.to_owned());
        }
    }
    found
}

pub fn is_mount_point(folder: &Path) -> bool {
    mount_points_from(folder).contains(&PathBuf::new())
}

/// A mount point that lies within the folder, if there is one. The folder itself does not count.
pub fn mount_point_within(folder: &Path) -> Option<PathBuf> {
    mount_points_from(folder)
        .into_iter()
        .find(|relative| !relative.as_os_str().is_empty())
        .map(|relative| folder.join(relative))
}

/// Fails if something is mounted at or within one of these paths, which are relative to `root`.
/// A mount would move along with its folder, and keep that from being deleted.
pub fn refuse_to_move_mounts(root: &Path, paths: &[String]) -> Result<(), DiskError> {
    if paths.is_empty() {
        return Ok(());
    }
    for point in mount_points_from(root) {
        if let Some(path) = paths.iter().find(|path| point.starts_with(path)) {
            return Err(mount_in_the_way(&root.join(&point))).during("move", &root.join(path));
        }
    }
    Ok(())
}

pub(crate) fn mount_in_the_way(point: &Path) -> io::Error {
    let cause = format!(
        "{} is mounted or in use; unmount or close it first",
        point.display()
    );
    io::Error::new(io::ErrorKind::ResourceBusy, cause)
}
