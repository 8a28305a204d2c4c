//! Finds what a power cut has done to an environment whose last changes were not synced.

use std::{fs, time::SystemTime};

use gpuenv_store::{
    disk::was_never_written, error::DiskError, record::is_damaged_record, unsynced::EarlierWrites,
};
use rayon::prelude::*;

use crate::{environment::Environment, listed_file::ListedFile};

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
