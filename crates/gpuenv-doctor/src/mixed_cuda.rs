//! The finding that the toolkit's parts are of more than one CUDA version.

use std::collections::BTreeMap;

use gpuenv_model::CudaVersion;

use crate::{
    examination::Examination,
    finding::{Finding, FindingCode, Severity},
    hints::switch_hint,
    inventory::Package,
};

pub(crate) fn check(examination: &Examination<'_>, packages: &[Package<'_>]) -> Option<Finding> {
    // Conda packages are listed before wheels, so a wheel is named only for a version of its own.
    let mut first_by_version: BTreeMap<CudaVersion, &Package<'_>> = BTreeMap::new();
    for package in packages {
        let Some(version) = package.toolkit_version() else {
            continue;
        };
        // Wheels take any minor version of one another, and bring the libraries that they need.
        let is_major_known = first_by_version
            .keys()
            .any(|known| known.major == version.major);
        if package.is_wheel() && is_major_known {
            continue;
        }
        first_by_version.entry(version).or_insert(package);
    }
    if first_by_version.len() < 2 {
        return None;
    }

    // A wheel is the likelier cause, since pip does not know about conda's toolkit.
    let oldest = first_by_version.values().next()?;
    let first_wheel = first_by_version.values().find(|package| package.is_wheel());
    let culprit = first_wheel.unwrap_or(oldest);

    let versions: Vec<String> = first_by_version
        .iter()
        .map(|(version, package)| describe_version(*version, package))
        .collect();
    Some(Finding {
        code: FindingCode::MixedCuda,
        severity: Severity::Warning,
        package: culprit.name.clone(),
        message: format!(
            "there is more than one CUDA version: {}",
            versions.join(", ")
        ),
        hint: hint(examination, culprit),
    })
}

fn describe_version(version: CudaVersion, package: &Package<'_>) -> String {
    if package.is_wheel() {
        format!("{version} ({}, from pip)", package.name)
    } else {
        format!("{version} ({})", package.name)
    }
}

fn hint(examination: &Examination<'_>, culprit: &Package<'_>) -> String {
    if culprit.is_wheel() {
        switch_hint(examination, culprit)
    } else {
        format!("gpuenv update {} --all", examination.selector)
    }
}
