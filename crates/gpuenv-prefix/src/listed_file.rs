//! The files that conda packages and wheels list, and whether each is still as it was installed.

use std::{
    fs::{self, File},
    io::Read,
    path::Path,
    time::SystemTime,
};

use gpuenv_store::{
    cache::contents::hash_file, disk::was_never_written, error::DiskError,
    record::is_damaged_record, unsynced::EarlierWrites, wheel_record,
};
use rattler_conda_types::RepoDataRecord;
use rayon::prelude::*;

use crate::{
    environment::Environment,
    wheels::{Wheel, join_within_prefix},
};

/// File systems write whole blocks of this size, or of a multiple of it.
const BLOCK_SIZE: u64 = 4096;

pub struct ListedFile {
    /// Relative to the prefix.
    pub path: String,
    /// As installed. `None` for a link or a folder, and where the installer noted none.
    pub sha256: Option<[u8; 32]>,
    pub size: Option<u64>,
    /// The installer wrote the environment's path into it.
    pub holds_prefix: bool,
}

impl ListedFile {
    /// Whether it is known to differ from what was installed. This reads the whole file.
    pub fn has_changed(&self, prefix: &Path) -> bool {
        self.sha256.is_some()
            && hash_file(&prefix.join(&self.path)).is_some_and(|hash| Some(hash) != self.sha256)
    }

    /// Whether it has changed in the way that a power cut changes a file, and an editor does not:
    /// it ends early at a block's end, or a block of it is zeros.
    pub fn has_lost_blocks(&self, prefix: &Path) -> bool {
        let path = prefix.join(&self.path);
        let Ok(metadata) = fs::symlink_metadata(&path) else {
            return false;
        };
        let size = metadata.len();
        let is_cut_short = size % BLOCK_SIZE == 0 && self.size.is_none_or(|whole| size < whole);
        metadata.is_file()
            && (is_cut_short || has_block_of_zeros(&path))
            && self.has_changed(prefix)
    }
}

fn has_block_of_zeros(path: &Path) -> bool {
    let Ok(mut file) = File::open(path) else {
        return false;
    };
    let mut piece = Vec::new();
    loop {
        piece.clear();
        let length = file.by_ref().take(64 * BLOCK_SIZE).read_to_end(&mut piece);
        if !matches!(length, Ok(1..)) {
            return false;
        }
        if piece.chunks(BLOCK_SIZE as usize).any(was_never_written) {
            return true;
        }
    }
}

impl Environment {
    pub fn listed_by_package(&self, record: &RepoDataRecord) -> Result<Vec<ListedFile>, DiskError> {
        let mut listed = Vec::new();
        for file in self.files(record)? {
            let holds_prefix = file.prefix_placeholder.is_some();
            let is_regular = !["softlink", "directory"].contains(&file.path_type.as_str());
            let hash = file
                .sha256_in_prefix
                .or(file.sha256.filter(|_| !holds_prefix));
            listed.push(ListedFile {
                sha256: hash
                    .filter(|_| is_regular)
                    .and_then(|hash| hex::decode(hash).ok()?.try_into().ok()),
                size: file.size_in_bytes.filter(|_| !holds_prefix),
                holds_prefix,
                path: file.path,
            });
        }
        Ok(listed)
    }

    pub fn listed_by_wheel(&self, wheel: &Wheel) -> Vec<ListedFile> {
        let site_packages = wheel.metadata.parent().unwrap_or(Path::new(""));
        let record = fs::read(self.prefix.join(&wheel.metadata).join("RECORD")).unwrap_or_default();
        let rows = wheel_record::parse(&String::from_utf8_lossy(&record));
        let listed = rows.into_iter().filter_map(|row| {
            Some(ListedFile {
                path: join_within_prefix(site_packages, &row.path)?,
                sha256: row.sha256,
                size: row.size,
                holds_prefix: false,
            })
        });
        listed.collect()
    }
}

impl Environment {
    /// The changes of an earlier boot that have not been checked since, if there are any.
    pub fn unchecked_writes(&self) -> Option<EarlierWrites> {
        EarlierWrites::in_folder(&self.own_folder())
    }

    /// The names of the conda packages and wheels that have lost a file's content or their record.
    ///
    /// Files that were edited or deleted are not counted, since that is the user's doing.
    pub fn damaged_by_power_cut(&self, writes: &EarlierWrites) -> Result<Vec<String>, DiskError> {
        let records = self.records_despite_damage()?;
        let mut damaged = Vec::new();
        for record in &records {
            if is_damaged_record(record)
                || self.has_lost_any(&self.listed_by_package(record)?, writes.until)
            {
                damaged.push(record.package_record.name.as_normalized().to_owned());
            }
        }
        for wheel in self.wheels(&records)? {
            let record = fs::read(self.prefix.join(&wheel.metadata).join("RECORD"));
            if wheel.owner.is_none()
                && (record.is_ok_and(|bytes| was_never_written(&bytes))
                    || self.has_lost_any(&self.listed_by_wheel(&wheel), writes.until))
            {
                damaged.push(wheel.name);
            }
        }
        Ok(damaged)
    }

    fn has_lost_any(&self, files: &[ListedFile], written_until: SystemTime) -> bool {
        files.par_iter().any(|file| {
            let time = fs::symlink_metadata(self.prefix.join(&file.path))
                .and_then(|found| found.modified());
            time.is_ok_and(|time| time <= written_until) && file.has_lost_blocks(&self.prefix)
        })
    }
}
