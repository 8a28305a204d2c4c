//! Notes that files were written without waiting for the disk, so that they can be checked after a
//! power cut.
//!
//! A sync would cost more than a cached install. Each write therefore leaves a *mark*: an empty file
//! whose name holds the boot's id. File systems keep names through a power cut even where they lose
//! contents. A mark of this boot needs no attention, since reads come from memory. A mark of an
//! earlier boot means that the files beside it have to be checked, once.

use std::{
    fs::{self, DirEntry, File},
    io,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use xxhash_rust::xxh3::xxh3_64;

use crate::{disk, this_machine};

pub const MARK_START: &str = "gpuenv-unsynced-";

/// A mark that was made this long after its own time has been unpacked or copied, as in a container
/// image. The files beside it were then written by the program that copied them.
const COPY_DELAY: Duration = Duration::from_secs(2);

/// The start of this host's marks, and the whole name of this boot's.
static OWN_MARK: LazyLock<Option<(String, String)>> = LazyLock::new(|| {
    let of_host = format!(
        "{MARK_START}{:016x}-",
        xxh3_64(this_machine::host_name().as_bytes())
    );
    let of_boot = format!("{of_host}{}", this_machine::boot_id()?);
    Some((of_host, of_boot))
});

/// Notes, in `folder`, that files have been written up to now.
pub fn mark(folder: &Path) -> io::Result<()> {
    let Some((_, name)) = &*OWN_MARK else {
        return Ok(());
    };
    fs::create_dir_all(folder)?;
    File::create(folder.join(name))?.set_modified(SystemTime::now())
}

/// Waits for the disk, and takes this boot's mark out of each folder. They are on one file system.
pub(crate) fn sync_and_unmark(folders: &[PathBuf]) {
    if let Some((_, name)) = &*OWN_MARK
        && folders
            .first()
            .is_some_and(|folder| disk::sync_file_system(folder).is_ok())
    {
        for folder in folders {
            let _ = fs::remove_file(folder.join(name));
        }
    }
}

/// The marks of earlier boots in one folder.
pub struct EarlierWrites {
    marks: Vec<PathBuf>,
    /// When the last of those writes ended.
    pub until: SystemTime,
}

impl EarlierWrites {
    /// `None` if nothing has to be checked.
    pub fn in_folder(folder: &Path) -> Option<Self> {
        let (of_host, of_boot) = OWN_MARK.as_ref()?;
        let is_of_ended_boot = |entry: &DirEntry| {
            let name = entry.file_name();
            let name = name.to_string_lossy();
            // On a network file system another host's boot may still be going on.
            name.starts_with(MARK_START)
                && name != *of_boot
                && (name.starts_with(of_host) || disk::is_on_local_disk(folder))
        };
        let mut marks = Vec::new();
        let mut until = None;
        for entry in disk::entries(folder).filter(is_of_ended_boot) {
            let metadata = entry.metadata().ok()?;
            let time = metadata.modified().ok()?;
            if !metadata
                .created()
                .is_ok_and(|made| made > time + COPY_DELAY)
            {
                marks.push(entry.path());
                until = until.max(Some(time));
            }
        }
        Some(Self {
            marks,
            until: until?,
        })
    }

    /// Call this once the files have been read back whole, or have been replaced.
    pub fn settle(self) {
        for mark in self.marks {
            // In a read-only cache the mark stays, and the check is repeated.
            let _ = fs::remove_file(mark);
        }
    }
}
