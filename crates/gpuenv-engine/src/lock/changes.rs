//! Writes a lock, and says how it differs from the one before.

use std::{collections::BTreeMap, path::Path};

use gpuenv_manifest::lock::{Lock, Locked};
use gpuenv_solve::graph::name_of;

use crate::{
    error::{Error, ErrorCode, Result},
    plan::LockedTarget,
};

#[derive(Default)]
pub struct WrittenLock {
    pub targets: Vec<LockedTarget>,
    /// A line for each difference from the earlier lock. It is empty if there was none.
    pub changes: Vec<String>,
}

/// Returns the changes. A dry run writes nothing.
pub(crate) fn write_lock(
    path: &Path,
    lock: &Lock,
    previous: Option<&Lock>,
    dry_run: bool,
) -> Result<Vec<String>> {
    let text = lock
        .render()
        .map_err(|error| Error::new(ErrorCode::Failed, error))?;
    if !dry_run {
        gpuenv_manifest::replace_file(path, text.as_bytes()).map_err(|error| {
            Error::new(
                ErrorCode::Io,
                format!("could not write {}: {error}", path.display()),
            )
        })?;
    }
    Ok(previous
        .map(|previous| changes(previous, lock))
        .unwrap_or_default())
}

fn changes(before: &Lock, after: &Lock) -> Vec<String> {
    let by_label = |lock: &Lock| -> BTreeMap<String, BTreeMap<String, String>> {
        lock.entries
            .iter()
            .map(|entry| {
                (
                    format!("{} on {}", entry.environment, entry.platform),
                    versions(entry),
                )
            })
            .collect()
    };
    let (before, after) = (by_label(before), by_label(after));
    let mut lines = Vec::from_iter(
        before
            .keys()
            .filter(|label| !after.contains_key(*label))
            .map(|label| format!("{label}: dropped")),
    );
    for (label, new) in &after {
        let Some(old) = before.get(label) else {
            lines.push(format!("{label}: added"));
            continue;
        };
        lines.extend(
            old.iter()
                .filter(|(name, _)| !new.contains_key(*name))
                .map(|(name, version)| format!("{label}: - {name} {version}")),
        );
        for (name, version) in new {
            match old.get(name) {
                None => lines.push(format!("{label}: + {name} {version}")),
                Some(earlier) if earlier != version => {
                    lines.push(format!("{label}: {name} {earlier} -> {version}"))
                }
                Some(_) => {}
            }
        }
    }
    lines
}

fn versions(entry: &Locked) -> BTreeMap<String, String> {
    let of_conda = entry.records.iter().map(|record| {
        (
            name_of(record).to_owned(),
            format!(
                "{} {}",
                record.package_record.version, record.package_record.build
            ),
        )
    });
    of_conda
        .chain(entry.wheels.iter().map(|wheel| {
            (
                format!("{} (pip)", wheel.name),
                wheel.version.clone().unwrap_or_default(),
            )
        }))
        .collect()
}
