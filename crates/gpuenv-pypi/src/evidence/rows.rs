//! The facts file's rows about releases whose metadata hides their CUDA or their devices.

use std::collections::BTreeSet;

use gpuenv_model::{facts::FACTS, wheel_facts::WheelRow};
use pep440_rs::Version;

fn rows_of(project: &str) -> impl Iterator<Item = &'static WheelRow> {
    FACTS
        .wheel_rows()
        .iter()
        .filter(move |row| row.project == project)
}

pub(crate) fn projects_with_rows() -> BTreeSet<&'static str> {
    FACTS
        .wheel_rows()
        .iter()
        .map(|row| row.project.as_str())
        .collect()
}

/// The rows describe the default index's wheels, which have no local version.
pub(super) fn row_for(project: &str, version: &Version) -> Option<&'static WheelRow> {
    if version.is_local() {
        return None;
    }
    rows_of(project)
        .filter(|row| {
            row.from
                .parse::<Version>()
                .is_ok_and(|from| from <= *version)
        })
        .last()
}

/// Specifiers that keep a project between its first and its last allowed row. `None` if all are.
pub(crate) fn allowed_releases(
    project: &str,
    is_allowed: impl Fn(&WheelRow) -> bool,
) -> Option<String> {
    let rows: Vec<_> = rows_of(project).collect();
    let Some(first) = rows.iter().position(|row| is_allowed(row)) else {
        // Nothing is known against the releases before the first row.
        return Some(format!("<{}", rows.first()?.from));
    };
    let last = rows.iter().rposition(|row| is_allowed(row))?;
    let mut bounds = Vec::new();
    if first > 0 {
        bounds.push(format!(">={}", rows[first].from));
    }
    if let Some(next) = rows.get(last + 1) {
        bounds.push(format!("<{}", next.from));
    }
    if bounds.is_empty() {
        None
    } else {
        Some(bounds.join(","))
    }
}
