//! Finds mount points in Linux's table of them. Elsewhere it finds none.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::error::{Context, DiskError};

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
