//! Findings about packages that do not suit the target. They are the concerns of the audit that an
//! install goes through too.

use gpuenv_model::{Concern, Flaw, audit};
use gpuenv_pypi::Source;
use gpuenv_solve::System;

use crate::{
    examination::Examination,
    finding::{Finding, FindingCode, Severity},
    hints::switch_hint,
    inventory::Package,
};

pub(crate) fn check(examination: &Examination<'_>, packages: &[Package<'_>]) -> Vec<Finding> {
    let audited = audited(examination, packages);
    let mut findings = Vec::new();
    for concern in audit(&audited, examination.target) {
        let position = audited
            .iter()
            .position(|package| std::ptr::eq(package, concern.package));
        findings.extend(
            position.and_then(|position| finding(examination, &packages[position], &concern)),
        );
    }
    findings
}

/// One for each package, in their order.
fn audited(examination: &Examination<'_>, packages: &[Package<'_>]) -> Vec<gpuenv_model::Package> {
    let Examination {
        platform,
        target,
        virtual_packages,
        ..
    } = *examination;
    let records: Vec<_> = packages
        .iter()
        .filter_map(|package| package.record)
        .cloned()
        .collect();
    let mut of_conda = gpuenv_solve::audited(
        &records,
        examination.specs,
        &System {
            platform,
            target,
            virtual_packages,
        },
    )
    .into_iter();
    let describe = |package: &Package<'_>| {
        if package.is_wheel() {
            let wheel = gpuenv_pypi::Package {
                name: package.name.clone(),
                version: package.version.parse().ok(),
                source: Source::Installed,
            };
            return Some(wheel.audited(
                platform,
                Some(&package.note),
                examination.requested_wheels.contains(wheel.name.as_str()),
            ));
        }
        let mut audited = of_conda.next()?;
        audited.facts.kernels = Some(package.note.kernels.clone());
        Some(audited)
    };
    packages.iter().filter_map(describe).collect()
}

fn finding(
    examination: &Examination<'_>,
    package: &Package<'_>,
    concern: &Concern<'_>,
) -> Option<Finding> {
    let name = &package.name;
    let code = match concern.flaw {
        // An environment is often examined on a login node, or while an image is built.
        Flaw::NoGpu => return None,
        Flaw::OtherVendor(_) if !examination.target.has_gpu() => return None,
        Flaw::OtherVendor(_) => FindingCode::Unsuitable,
        Flaw::OldDriver(_)
        | Flaw::UnreadableLibraries(_)
        | Flaw::NoKernels {
            needs_newer_driver: true,
            ..
        } => FindingCode::DriverTooOld,
        Flaw::Device(_) | Flaw::NoKernels { .. } => FindingCode::NoKernelImage,
        Flaw::System(_) => FindingCode::Unsuitable,
        Flaw::OnlyPtx(_) | Flaw::Predates { .. } => FindingCode::JitOnly,
        Flaw::CpuBuild => FindingCode::CpuBuildOnGpu,
    };
    let hint = match concern.flaw {
        Flaw::UnreadableLibraries(_) => {
            format!("update the driver, or take a build of {name} for an older CUDA")
        }
        Flaw::OnlyPtx(_) | Flaw::Predates { .. } if !package.is_wheel() => {
            format!("gpuenv update {} {name}", examination.selector)
        }
        _ => switch_hint(examination, package),
    };
    Some(Finding {
        code,
        severity: if concern.fails {
            Severity::Error
        } else {
            Severity::Warning
        },
        package: name.clone(),
        message: concern.message(&concern.package.label, examination.target),
        hint,
    })
}
