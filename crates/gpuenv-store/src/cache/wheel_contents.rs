//! Checks that an unpacked archive is a wheel, and lists its files with their hashes.

use std::{collections::BTreeSet, fs, path::Path};

use filetime::FileTime;
use rustc_hash::FxHashMap;

use super::{
    cached_wheel::{FILES_FOLDER, metadata_folder_of},
    contents::{Entry, EntryKind, hash_file},
    wheel_archive::UnpackedWheel,
};
use crate::{
    distribution::distribution_name,
    relative_path::join,
    wheel_record::{
        RecordRow, {self},
    },
};

const SUPPORTED_MAJOR_VERSION: &str = "1";

/// `folder` holds the wheel's files. An error is a clause about the wheel.
pub(super) fn entries(folder: &Path, wheel: &UnpackedWheel) -> Result<Vec<Entry>, String> {
    let metadata_folder = folder.join(only_metadata_folder(wheel)?);
    check_format_version(&metadata_folder)?;
    if !metadata_folder.join("METADATA").is_file() {
        return Err("it has no METADATA file".into());
    }
    let rows = wheel_record::parse(&read_text(&metadata_folder.join("RECORD")));
    let rows_by_path: FxHashMap<&str, &RecordRow> =
        rows.iter().map(|row| (row.path.as_str(), row)).collect();

    let modified = FileTime::from_system_time(wheel.modified).unix_seconds();
    let mut entries = Vec::with_capacity(wheel.members.len());
    for member in &wheel.members {
        // The archive's hash covers the RECORD, and hashing gigabytes again would take seconds.
        let sha256 = match rows_by_path.get(member.path.as_str()) {
            Some(row) if row.sha256.is_some() && row.size == Some(member.size) => row.sha256,
            _ => hash_file(&folder.join(&member.path)),
        };
        entries.push(Entry {
            path: join(FILES_FOLDER, &member.path),
            kind: EntryKind::File,
            size: member.size,
            modified,
            sha256,
            must_copy: false,
            placeholder: None,
        });
    }
    Ok(entries)
}

fn only_metadata_folder(wheel: &UnpackedWheel) -> Result<&str, String> {
    let folders: BTreeSet<&str> = wheel
        .members
        .iter()
        .filter_map(|member| metadata_folder_of(&member.path))
        .collect();
    match Vec::from_iter(folders)[..] {
        [] => Err("it has no .dist-info folder".into()),
        [folder] if distribution_name(folder).is_some() => Ok(folder),
        [folder] => Err(format!(
            "its folder `{folder}` is not NAME-VERSION.dist-info"
        )),
        [first, second, ..] => Err(format!(
            "it has more than one .dist-info folder: `{first}` and `{second}`"
        )),
    }
}

fn check_format_version(metadata_folder: &Path) -> Result<(), String> {
    let text = read_text(&metadata_folder.join("WHEEL"));
    let version = text.lines().find_map(|line| {
        let (key, value) = line.split_once(':')?;
        key.eq_ignore_ascii_case("Wheel-Version")
            .then_some(value.trim())
    });
    let Some(version) = version else {
        return Err("it has no WHEEL file with a Wheel-Version".into());
    };
    if version.split('.').next() != Some(SUPPORTED_MAJOR_VERSION) {
        return Err(format!(
            "its Wheel-Version is {version}, and this gpuenv reads {SUPPORTED_MAJOR_VERSION}.x"
        ));
    }
    Ok(())
}

fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
