//! The installed records, encoded as blocks so that they are read just as a channel's are.

use gpuenv_index::BlockWriter;
use rattler_conda_types::RepoDataRecord;
use rustc_hash::FxHashMap;

pub(crate) struct InstalledRecords<'a> {
    by_name: FxHashMap<&'a str, InstalledRecord<'a>>,
}

pub(super) struct InstalledRecord<'a> {
    pub record: &'a RepoDataRecord,
    /// A block that holds only this record.
    pub block: Vec<u8>,
}

impl<'a> InstalledRecords<'a> {
    pub(crate) fn new(records: &'a [RepoDataRecord]) -> Self {
        let mut by_name = FxHashMap::default();
        by_name.reserve(records.len());
        for record in records {
            let mut writer = BlockWriter::default();
            writer.push_record(record);
            let block = writer.finish();
            let name = record.package_record.name.as_normalized();
            by_name.insert(name, InstalledRecord { record, block });
        }
        Self { by_name }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'a str> {
        self.by_name.keys().copied()
    }

    pub(super) fn get(&self, name: &str) -> Option<&InstalledRecord<'a>> {
        self.by_name.get(name)
    }
}
