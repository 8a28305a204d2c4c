//! Checks uv's cache after a power cut. uv does not sync what it writes, and trusts what it finds.

use std::{
    fs::{
        File, {self},
    },
    io::{BufReader, Read},
    path::Path,
};

use gpuenv_store::{
    remove_tree,
    unsynced::{
        EarlierWrites, {self},
    },
};

/// The ends of the names of files that are never empty.
const NEVER_EMPTY: [&str; 8] = [
    ".whl", ".so", ".http", ".msgpack", ".rkyv", ".rev", "METADATA", "RECORD",
];

/// Empties the cache if the last boot's writes did not all reach the disk.
pub(super) fn prepare(cache: &Path) {
    if let Some(writes) = EarlierWrites::in_folder(cache) {
        if has_lost_file(cache) {
            tracing::debug!("{} has lost files, and is emptied", cache.display());
            let _ = remove_tree(cache);
        }
        writes.settle();
    }
    // uv reports a cache that cannot be written.
    let _ = unsynced::mark(cache);
}

fn has_lost_file(folder: &Path) -> bool {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .any(|entry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            match entry.metadata() {
                Ok(found) if found.is_dir() => has_lost_file(&entry.path()),
                Ok(found) if found.is_file() => {
                    let must_have_content = NEVER_EMPTY.iter().any(|end| name.ends_with(end))
                        || (name.ends_with(".py") && found.len() > 0);
                    must_have_content && holds_only_zeros(&entry.path())
                }
                _ => false,
            }
        })
}

fn holds_only_zeros(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| {
        BufReader::new(file)
            .bytes()
            .all(|byte| matches!(byte, Ok(0)))
    })
}
