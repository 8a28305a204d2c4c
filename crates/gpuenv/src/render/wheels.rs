//! A plan's wheels, for people and for programs.

use console::style;
use gpuenv_channel::redact;
use gpuenv_engine::{PackageSource, Plan};
use gpuenv_prefix::wheels::Wheel;
use gpuenv_pypi::{CudaUse, PlannedWheel, WheelPlan};
use serde_json::{Value, json};

use super::{
    causes::Causes,
    package::variant_label,
    text::{count, size},
};

/// As for conda's packages, new dependencies are only counted unless `verbose`.
pub(super) fn wheel_rows(plan: &WheelPlan, verbose: bool, causes: &mut Causes) -> Vec<Vec<String>> {
    let replaced_by =
        |new: &PlannedWheel| plan.remove.iter().find(|old| old.name == new.package.name);
    let matters = |new: &PlannedWheel| new.is_requested || new.reason.is_some();
    let (mut listed, counted): (Vec<_>, Vec<_>) = plan
        .install
        .iter()
        .partition(|new| verbose || matters(new) || replaced_by(new).is_some());
    listed.sort_by_key(|new| (new.reason.is_none(), !matters(new)));

    let mut rows: Vec<_> = listed
        .into_iter()
        .map(|new| arriving_row(new, replaced_by(new), verbose, causes))
        .collect();
    for old in removed_for_good(plan) {
        rows.push(vec![
            format!("  {} {} (pip)", style("-").red(), old.name),
            old.version.clone(),
        ]);
    }
    if !counted.is_empty() {
        let bytes = counted
            .iter()
            .filter_map(|new| new.linked_file()?.size)
            .fold(0, u64::saturating_add);
        let total = if bytes > 0 {
            format!(", {}", size(bytes))
        } else {
            String::new()
        };
        let wheels = count(
            counted.len(),
            if rows.is_empty() {
                "wheel"
            } else {
                "more wheel"
            },
        );
        rows.push(vec![format!(
            "  {} {wheels}{total} (-v lists them)",
            style("+").green()
        )]);
    }
    for name in plan
        .rebuild
        .iter()
        .filter_map(|source| source.name.as_ref())
    {
        let sign = style("~").yellow();
        rows.push(vec![format!("  {sign} {name} (pip), built again")]);
    }
    for source in &plan.unresolved {
        let line = redact(&source.line);
        rows.push(vec![format!(
            "  {} {line} (pip), unresolved until the rest is in place",
            style("?").yellow()
        )]);
    }
    rows
}

fn arriving_row(
    new: &PlannedWheel,
    old: Option<&Wheel>,
    verbose: bool,
    causes: &mut Causes,
) -> Vec<String> {
    let new_version = version_of(new).unwrap_or_else(|| "from source".into());
    let sign = if old.is_some() {
        style("~").yellow()
    } else {
        style("+").green()
    };
    let version = match old {
        Some(old) if old.version != new_version => format!("{} -> {new_version}", old.version),
        _ => new_version,
    };
    let mut row = vec![format!("  {sign} {} (pip)", new.package.name), version];
    let bytes = new.linked_file().and_then(|file| file.size).map(size);
    if verbose {
        row.extend([
            "pypi_0".into(),
            "pypi".into(),
            bytes.clone().unwrap_or_default(),
        ]);
    }
    row.push(style(variant_change(new)).bold().to_string());
    let mut remarks = Vec::new();
    if !verbose {
        remarks.extend(bytes);
    }
    remarks.extend(
        new.reason
            .as_ref()
            .map(|reason| causes.once(&new.package.name, reason)),
    );
    row.push(remarks.join("; "));
    row
}

/// "CUDA 12.6 -> CPU", or the new variant alone where it tells all.
fn variant_change(new: &PlannedWheel) -> String {
    let label = |cuda_use: &CudaUse| variant_label(cuda_use.variant, cuda_use.toolkit);
    let arriving = label(&new.cuda_use);
    let changes = |old: &&CudaUse| {
        let is_known = !label(old).is_empty() && !arriving.is_empty();
        is_known && (old.variant != new.cuda_use.variant || old.major() != new.cuda_use.major())
    };
    match new.earlier_use.as_ref().filter(changes) {
        Some(old) => format!("{} -> {arriving}", label(old)),
        None => arriving,
    }
}

fn version_of(wheel: &PlannedWheel) -> Option<String> {
    wheel.package.version.as_ref().map(ToString::to_string)
}

fn removed_for_good(plan: &WheelPlan) -> impl Iterator<Item = &Wheel> {
    plan.remove
        .iter()
        .filter(|old| plan.install.iter().all(|new| new.package.name != old.name))
}

pub(super) fn planned_wheel_json(wheel: &PlannedWheel) -> Value {
    json!({
        "name": wheel.package.name,
        "version": version_of(wheel),
        "url": wheel.package.source.location().map(gpuenv_manifest::Address::public),
        "size": wheel.linked_file().and_then(|file| file.size),
        "variant": wheel.cuda_use.variant,
        "toolkit": wheel.cuda_use.toolkit,
        "reason": wheel.reason,
    })
}

/// What a plan asks of pip, in a few words for each part.
pub(super) fn pip_summary(plan: &Plan) -> Vec<String> {
    let sections = plan.pip_sections.iter();
    let mut parts: Vec<_> = sections
        .map(|section| format!("a pip section of {}", count(section.lines.len(), "line")))
        .collect();
    let Some(wheels) = &plan.wheels else {
        return parts;
    };
    let removed: Vec<_> = removed_for_good(wheels)
        .map(|wheel| wheel.name.as_str())
        .collect();
    if !removed.is_empty() {
        parts.push(format!("the removal of {}", removed.join(", ")));
    }
    if matches!(plan.source, PackageSource::Lock { .. }) && !wheels.install.is_empty() {
        parts.push(count(wheels.install.len(), "locked wheel"));
    }
    parts
}
