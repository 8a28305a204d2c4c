//! Findings about the files of conda packages and wheels: missing, changed, or replaced by pip.

use std::{collections::HashMap, path::Path};

use gpuenv_prefix::InstalledFile;
use gpuenv_store::{
    disk::{Found, Inspector},
    distribution::normal_name,
    is_damaged_record,
};
use rattler_digest::{Sha256, compute_file_digest, parse_digest_from_hex};
use rayon::prelude::*;

use crate::{
    examination::Examination,
    finding::{Finding, FindingCode, Severity},
    hints::first_and_rest,
    inventory::Package,
};

const SITE_PACKAGES: &str = "/site-packages/";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Damage {
    Missing,
    Modified,
}

impl Damage {
    fn code(self) -> FindingCode {
        match self {
            Self::Missing => FindingCode::MissingFile,
            Self::Modified => FindingCode::ModifiedFile,
        }
    }

    fn adjective(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Modified => "modified",
        }
    }
}

struct DamagedFile {
    path: String,
    damage: Damage,
}

/// The packages that list one path among their files.
#[derive(Default)]
struct Owners<'a> {
    conda_package_count: usize,
    wheel_count: usize,
    /// The last of the wheels, if there are any.
    wheel: Option<&'a Package<'a>>,
}

/// It has an entry for every file of every package.
type OwnersByPath<'a> = HashMap<&'a str, Owners<'a>>;

pub(crate) fn check(examination: &Examination<'_>, packages: &[Package<'_>]) -> Vec<Finding> {
    let owners = owners_by_path(packages);
    let wheels: Vec<&Package<'_>> = packages
        .iter()
        .filter(|package| package.is_wheel())
        .collect();
    packages
        .par_iter()
        .flat_map(|package| check_package(examination, &owners, &wheels, package))
        .collect()
}

fn owners_by_path<'a>(packages: &'a [Package<'a>]) -> OwnersByPath<'a> {
    let file_count: usize = packages.iter().map(|package| package.files.len()).sum();
    let mut by_path: OwnersByPath<'a> = HashMap::with_capacity(file_count);
    for package in packages {
        for file in &package.files {
            let owners = by_path.entry(file.path.as_str()).or_default();
            if package.is_wheel() {
                owners.wheel = Some(package);
                owners.wheel_count += 1;
            } else {
                owners.conda_package_count += 1;
            }
        }
    }
    by_path
}

fn check_package(
    examination: &Examination<'_>,
    owners: &OwnersByPath<'_>,
    wheels: &[&Package<'_>],
    package: &Package<'_>,
) -> Vec<Finding> {
    if package.record.is_some_and(is_damaged_record) {
        return vec![damaged_record_finding(examination, package)];
    }
    // Python may rewrite or remove bytecode at any time.
    let files: Vec<&InstalledFile> = package
        .files
        .iter()
        .filter(|file| !file.path.ends_with(".pyc"))
        .collect();
    let mut damaged = find_damaged_files(examination, owners, &files);
    if package.is_wheel() {
        // A wheel lies over conda's files, but may lie under another wheel's.
        damaged.retain(|file| {
            file.damage == Damage::Missing || owners[file.path.as_str()].wheel_count == 1
        });
        return [Damage::Missing, Damage::Modified]
            .into_iter()
            .filter_map(|damage| damage_finding(examination, package, &damaged, damage))
            .collect();
    }
    if damaged.is_empty() {
        return Vec::new();
    }

    let successor = wheels
        .iter()
        .find(|wheel| holds_distribution(package, &wheel.name));
    let mut overwriting_wheel = None;
    let mut unexplained = Vec::new();
    for file in damaged {
        let cause = match file.damage {
            Damage::Modified => owners[file.path.as_str()].wheel,
            // Installing a wheel first uninstalls the distribution that it replaces.
            Damage::Missing if is_where_wheels_install(&file.path) => successor.copied(),
            Damage::Missing => None,
        };
        match cause {
            Some(wheel) => overwriting_wheel = Some(wheel),
            None => unexplained.push(file),
        }
    }

    let mut findings = Vec::new();
    if let Some(wheel) = overwriting_wheel {
        findings.push(overwritten_finding(examination, package, wheel));
    }
    for damage in [Damage::Missing, Damage::Modified] {
        findings.extend(damage_finding(examination, package, &unexplained, damage));
    }
    findings
}

/// Whether the conda package lists the metadata of the Python distribution with this name.
fn holds_distribution(package: &Package<'_>, name: &str) -> bool {
    package.files.iter().any(|file| {
        let Some((_, below)) = file.path.split_once(SITE_PACKAGES) else {
            return false;
        };
        let entry = below.split('/').next().unwrap_or(below);
        let is_metadata = entry.ends_with(".dist-info") || entry.ends_with(".egg-info");
        is_metadata && normal_name(entry.split('-').next().unwrap_or(entry)) == name
    })
}

fn is_where_wheels_install(path: &str) -> bool {
    path.contains(SITE_PACKAGES) || path.starts_with("bin/") || path.starts_with("Scripts/")
}

fn find_damaged_files(
    examination: &Examination<'_>,
    owners: &OwnersByPath<'_>,
    files: &[&InstalledFile],
) -> Vec<DamagedFile> {
    let prefix = &examination.environment.prefix;
    files
        .par_iter()
        .map_init(
            || Inspector::below(prefix),
            |inspector, file| check_file(examination, owners, file, inspector.inspect(&file.path)),
        )
        .flatten_iter()
        .collect()
}

/// Compares what the package lists with what was `found` at that path.
fn check_file(
    examination: &Examination<'_>,
    owners: &OwnersByPath<'_>,
    file: &InstalledFile,
    found: Option<Found>,
) -> Option<DamagedFile> {
    let Some(found) = found else {
        return Some(DamagedFile {
            path: file.path.clone(),
            damage: Damage::Missing,
        });
    };
    if !is_modified(examination, file, &found) {
        return None;
    }
    // Of a file that two packages share, only one version can be there.
    let is_shared = owners[file.path.as_str()].conda_package_count > 1;
    if is_shared {
        return None;
    }
    Some(DamagedFile {
        path: file.path.clone(),
        damage: Damage::Modified,
    })
}

fn is_modified(examination: &Examination<'_>, file: &InstalledFile, found: &Found) -> bool {
    if !found.is_file || file.path_type == "softlink" {
        return false;
    }
    // The recorded size is that in the package, so it says nothing about a rewritten file.
    let is_rewritten = was_rewritten_on_install(file);
    if !is_rewritten && file.size_in_bytes.is_some_and(|size| size != found.size) {
        return true;
    }
    if !examination.verify {
        return false;
    }
    let expected_hash = if is_rewritten {
        file.sha256_in_prefix.as_deref()
    } else {
        file.sha256.as_deref()
    };
    has_other_hash(
        &examination.environment.prefix.join(&file.path),
        expected_hash,
    )
}

/// Whether the installer changed the file, as it does to write the prefix into it.
fn was_rewritten_on_install(file: &InstalledFile) -> bool {
    let has_own_hash = file.sha256_in_prefix.is_some() && file.sha256_in_prefix != file.sha256;
    file.prefix_placeholder.is_some() || has_own_hash
}

/// A file without a valid recorded hash passes. One that has a hash but cannot be read does not.
fn has_other_hash(path: &Path, expected_hex: Option<&str>) -> bool {
    let Some(expected) = expected_hex.and_then(parse_digest_from_hex::<Sha256>) else {
        return false;
    };
    match compute_file_digest::<Sha256>(path) {
        Ok(actual) => actual != expected,
        Err(_) => true,
    }
}

fn damaged_record_finding(examination: &Examination<'_>, package: &Package<'_>) -> Finding {
    Finding {
        code: FindingCode::DamagedRecord,
        severity: Severity::Error,
        package: package.name.clone(),
        message: format!(
            "the record of {} {} in conda-meta is damaged, so its files cannot be checked",
            package.name, package.version
        ),
        hint: format!("gpuenv doctor {} --fix", examination.selector),
    }
}

fn overwritten_finding(
    examination: &Examination<'_>,
    package: &Package<'_>,
    wheel: &Package<'_>,
) -> Finding {
    let selector = examination.selector;
    Finding {
        code: FindingCode::PipOverwrote,
        severity: Severity::Warning,
        package: package.name.clone(),
        message: format!(
            "pip's {} {} has replaced files of {} {}",
            wheel.name, wheel.version, package.name, package.version
        ),
        hint: format!("gpuenv pip uninstall {selector} {}", wheel.name),
    }
}

/// One finding for all the package's files that have this kind of damage, if any do.
fn damage_finding(
    examination: &Examination<'_>,
    package: &Package<'_>,
    damaged: &[DamagedFile],
    damage: Damage,
) -> Option<Finding> {
    let paths: Vec<&str> = damaged
        .iter()
        .filter(|file| file.damage == damage)
        .map(|file| file.path.as_str())
        .collect();
    let subject = first_and_rest(paths.first()?, paths.len());
    let verb = if paths.len() > 1 { "are" } else { "is" };
    Some(Finding {
        code: damage.code(),
        severity: severity_of_damage(package, &paths),
        package: package.name.clone(),
        message: format!(
            "{subject} of {} {verb} {}",
            package.name,
            damage.adjective()
        ),
        hint: repair_hint(examination, package),
    })
}

fn repair_hint(examination: &Examination<'_>, package: &Package<'_>) -> String {
    let Package { name, version, .. } = package;
    let selector = examination.selector;
    if package.is_repairable {
        format!("gpuenv doctor {selector} --fix")
    } else if examination.environment.is_plain_python() {
        format!("pip install --force-reinstall --no-deps {name}=={version}")
    } else {
        format!("gpuenv pip install {selector} --force-reinstall --no-deps {name}=={version}")
    }
}

fn severity_of_damage(package: &Package<'_>, damaged_paths: &[&str]) -> Severity {
    // A package's own script may edit or remove its files.
    let has_script = package
        .files
        .iter()
        .any(|file| file.path.ends_with("-post-link.sh"));
    // Container images are often slimmed by removing static libraries and source maps.
    let are_unused_at_run_time = damaged_paths
        .iter()
        .all(|path| path.ends_with(".a") || path.ends_with(".map"));
    if has_script || are_unused_at_run_time {
        Severity::Warning
    } else {
        Severity::Error
    }
}
