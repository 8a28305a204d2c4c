//! A plan, for people.

use console::style;
use gpuenv_channel::ChannelNames;
use gpuenv_engine::{LockedTarget, PackageSource, Plan, Proposal, download_size};
use gpuenv_model::{Variant, facts::FACTS};
use gpuenv_solve::{graph::name_of, targeting::Origin};
use rattler_conda_types::RepoDataRecord;

use super::{
    causes::Causes,
    package::variant_label,
    text::{count, size, table},
    wheels::wheel_rows,
};

/// A locked target's line names at most so many packages.
const SHOWN_CHOICES: usize = 3;

/// New dependencies are only counted unless `verbose`. Whatever changes or goes is always listed.
pub(crate) fn plan_text(plan: &Plan, names: &ChannelNames<'_>, verbose: bool) -> String {
    let label = |text| style(text).bold().to_string();
    let mut heading = vec![vec![
        label("Environment"),
        plan.environment.final_prefix().display().to_string(),
    ]];
    if let Some(target) = target_in_words(&plan.source) {
        heading.push(vec![label("Target"), target]);
    }
    let rows = change_rows(plan, names, verbose);
    let body = if rows.is_empty() {
        "  (no packages)".into()
    } else {
        table(&rows)
    };
    format!("{}\n\n{body}\n", table(&heading))
}

fn target_in_words(source: &PackageSource) -> Option<String> {
    match source {
        PackageSource::Solve { target, origin, .. } => {
            let remark = match origin {
                Origin::StatedEarlier => " (as stated earlier; `--gpu auto` forgets that)",
                Origin::LastSolve => " (the environment's saved target; this machine has no GPU)",
                Origin::Assumed => " (assumed)",
                Origin::Stated | Origin::Machine | Origin::Nothing => "",
            };
            Some(format!("{target}{remark}"))
        }
        PackageSource::Lock { target, entry } => {
            Some(format!("{target}, which takes `{entry}` from the lock"))
        }
        _ => None,
    }
}

fn change_rows(plan: &Plan, names: &ChannelNames<'_>, verbose: bool) -> Vec<Vec<String>> {
    let changes = &plan.changes;
    let (mut listed, counted): (Vec<_>, Vec<_>) = changes
        .link
        .iter()
        .partition(|new| verbose || matters_to_user(plan, new) || replaced_by(plan, new).is_some());
    listed.sort_by_key(|record| {
        let importance = choice_index(plan, record).unwrap_or(usize::MAX);
        (importance, !matters_to_user(plan, record), name_of(record))
    });

    let mut causes = Causes::default();
    let mut rows: Vec<_> = listed
        .into_iter()
        .map(|new| arriving_row(plan, new, names, verbose, &mut causes))
        .collect();
    for old in &changes.unlink {
        if changes.link.iter().all(|new| name_of(new) != name_of(old)) {
            let name = format!("  {} {}", style("-").red(), name_of(old));
            rows.push(vec![name, version_of(old)]);
        }
    }
    if !counted.is_empty() {
        let noun = if rows.is_empty() {
            "package"
        } else {
            "dependency"
        };
        let number = count(counted.len(), noun);
        rows.push(vec![format!(
            "  {} {number} (-v lists them)",
            style("+").green()
        )]);
    }
    if let Some(wheels) = &plan.wheels {
        rows.extend(wheel_rows(wheels, verbose, &mut causes));
    }
    rows
}

fn arriving_row(
    plan: &Plan,
    new: &RepoDataRecord,
    names: &ChannelNames<'_>,
    verbose: bool,
    causes: &mut Causes,
) -> Vec<String> {
    let old_version = replaced_by(plan, new).map(version_of);
    let new_version = version_of(new);
    let is_same_version = old_version.as_ref() == Some(&new_version);
    let sign = if old_version.is_some() {
        style("~").yellow()
    } else {
        style("+").green()
    };
    let version = match old_version {
        Some(old_version) if !is_same_version => format!("{old_version} -> {new_version}"),
        _ => new_version,
    };

    let build = new.package_record.build.to_string();
    let mut row = vec![format!("  {sign} {}", name_of(new)), version];
    if verbose {
        row.push(build.clone());
        row.push(names.name_for(new));
        row.push(new.package_record.size.map(size).unwrap_or_default());
    }
    let earlier = earlier_variant(plan, new);
    if let Some(index) = choice_index(plan, new) {
        let choice = &plan.choices()[index];
        let arriving = variant_label(choice.variant, choice.toolkit);
        row.push(variant_change(earlier, arriving));
        row.push(causes.once(&choice.name, &choice.reason));
    } else if let Some(arriving) = changed_variant(plan, new) {
        row.push(variant_change(earlier, arriving));
    } else if is_same_version && !verbose {
        // The build is all that changes.
        row.push(build);
    }
    row
}

/// The label of the build that the record replaces, if that has a variant.
fn earlier_variant(plan: &Plan, new: &RepoDataRecord) -> Option<String> {
    let kind = plan.earlier_kinds.get(name_of(new));
    if kind.variant == Variant::Neutral || kind.is_part_of_cuda {
        return None;
    }
    Some(variant_label(kind.variant, kind.toolkit))
}

/// The record's label, if its variant is another than that of the build that it replaces.
fn changed_variant(plan: &Plan, new: &RepoDataRecord) -> Option<String> {
    let earlier = plan.earlier_kinds.get(name_of(new)).variant;
    let kind = plan.kinds.get(name_of(new));
    if earlier == kind.variant || [earlier, kind.variant].contains(&Variant::Neutral) {
        return None;
    }
    Some(variant_label(kind.variant, kind.toolkit))
}

/// "CUDA 12.9 -> CPU", or the new label alone where it tells all.
fn variant_change(earlier: Option<String>, arriving: String) -> String {
    let text = match earlier {
        Some(earlier) if earlier != arriving => format!("{earlier} -> {arriving}"),
        _ => arriving,
    };
    style(text).bold().to_string()
}

fn version_of(record: &RepoDataRecord) -> String {
    record.package_record.version.to_string()
}

fn replaced_by<'a>(plan: &'a Plan, new: &RepoDataRecord) -> Option<&'a RepoDataRecord> {
    plan.changes
        .unlink
        .iter()
        .find(|old| name_of(old) == name_of(new))
}

fn choice_index(plan: &Plan, record: &RepoDataRecord) -> Option<usize> {
    plan.choices()
        .iter()
        .position(|choice| choice.name == name_of(record))
}

/// Python's version matters even to those who did not name it.
fn matters_to_user(plan: &Plan, record: &RepoDataRecord) -> bool {
    choice_index(plan, record).is_some()
        || name_of(record) == FACTS.packages.interpreter
        || plan.specs.iter().any(|spec| spec.name == name_of(record))
}

/// What going ahead costs, whether or not the user is asked.
pub(crate) fn consequences(proposal: &Proposal) -> String {
    let download = download_sentence(proposal);
    if proposal.replaces_environment {
        return format!("{download} This replaces the environment that is there.");
    }
    download
}

fn download_sentence(proposal: &Proposal) -> String {
    let files = proposal.downloads.len() + proposal.wheel_downloads.len();
    if files == 0 {
        return "Nothing to download.".to_owned();
    }
    let wheel_sizes = proposal
        .wheel_downloads
        .iter()
        .filter_map(|wheel| wheel.size);
    let packages = count(files, "package");
    match wheel_sizes.fold(download_size(&proposal.downloads), u64::saturating_add) {
        0 => format!("Download {packages}."),
        bytes => format!("Download {} in {packages}.", size(bytes)),
    }
}

/// "linux-64, 12.4: 90 packages, pytorch 2.10.0 CUDA 12.9".
pub(crate) fn locked_target_line(locked: &LockedTarget) -> String {
    let packages = count(locked.packages.len() + locked.wheel_count, "package");
    let mut line = format!("{}, {}: {packages}", locked.platform, locked.target);
    for choice in locked.choices.iter().take(SHOWN_CHOICES) {
        let variant = variant_label(choice.variant, choice.toolkit);
        line += &format!(", {} {} {variant}", choice.name, choice.version);
    }
    line
}
