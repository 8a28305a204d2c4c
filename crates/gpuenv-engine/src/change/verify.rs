//! Checks what only the fetched files can tell, before the environment changes.

use std::collections::BTreeSet;

use gpuenv_gpu::{Gpu, Target, facts::FACTS};
use gpuenv_index::name_of_spec;
use gpuenv_pypi::{CondaDistribution, WheelFindings};
use gpuenv_solve::graph::name_of;
use rattler_conda_types::RepoDataRecord;

use super::fetch::Fetched;
use crate::{
    engine::Engine,
    error::Result,
    kernels::{KernelNotes, old_driver_warnings, warn_or_refuse},
    plan::{PackageSource, Plan},
    planning::Lessons,
    records::{is_cuda, toolkit_of},
    request::{Action, Request},
    unsuitable::warn_or_refuse_late,
};

/// With any but the first, the request is planned again with what `verify` added to the lessons.
pub(super) enum Verdict {
    Sound,
    /// A build that the solver chose cannot run on the target's devices.
    LacksKernels,
    /// The files say more than the plan knew: what a listed package needs, what Python
    /// distribution a package holds, or what a wheel's binaries are for.
    KnewTooLittle,
}

pub(super) fn verify(
    engine: &Engine,
    request: &Request,
    plan: &Plan,
    fetched: &Fetched,
    lessons: &mut Lessons,
) -> Result<Verdict> {
    if matches!(plan.source, PackageSource::List { .. }) && lessons.described.is_none() {
        lessons.described = Some(describe(plan, fetched)?);
        return Ok(Verdict::KnewTooLittle);
    }
    if !lessons.has_corrected_guesses && has_misleading_guess(plan, fetched) {
        lessons.has_corrected_guesses = true;
        return Ok(Verdict::KnewTooLittle);
    }
    if learns_from_wheels(plan, fetched, lessons) {
        return Ok(Verdict::KnewTooLittle);
    }
    let Some(gpu) = plan.target().and_then(Target::gpu_with_devices) else {
        return Ok(Verdict::Sound);
    };
    let kernels = &mut lessons.kernels;
    match plan.source {
        PackageSource::Solve { .. } => {
            kernels.read_fetched(&plan.changes.link, &fetched.packages);
            if !kernels.accepts(&plan.packages, gpu) {
                return Ok(Verdict::LacksKernels);
            }
            for warning in kernels.library_warnings(&plan.changes.link, gpu) {
                engine.warn(warning);
            }
        }
        PackageSource::Lock { .. } | PackageSource::List { .. } => {
            kernels.read_fetched(&plan.changes.link, &fetched.packages);
            let require_gpu = matches!(&request.action, Action::Packages(packages) if packages.require_gpu || packages.requires_gpu_by_setting(engine));
            judge_listed_builds(engine, plan, &kernels.notes, gpu, require_gpu)?;
        }
        // A clone, a revision and a repair have to bring these very builds.
        PackageSource::Clone(_) | PackageSource::Installed => {}
    }
    for warning in old_driver_warnings(plan, &kernels.notes, &lessons.binaries, gpu) {
        engine.warn(warning);
    }
    Ok(Verdict::Sound)
}

/// Whether a conda package holds something else than was guessed, in a way that bears on wheels.
fn has_misleading_guess(plan: &Plan, fetched: &Fetched) -> bool {
    let planned = plan
        .wheels
        .iter()
        .flat_map(|wheels| &wheels.packages)
        .map(|wheel| &wheel.name);
    let names: BTreeSet<_> = planned.chain(&plan.installed_wheels).collect();
    let fetched_packages = plan.changes.link.iter().zip(&fetched.packages);
    let mut guessed = fetched_packages.filter(|(record, _)| plan.guessed.contains(&record.url));
    !names.is_empty()
        && guessed.any(|(record, package)| {
            // Even a right guess lacks what the distribution's extras need.
            let mut both = CondaDistribution::read(record, package)
                .into_iter()
                .chain(CondaDistribution::guess(record));
            both.any(|distribution| names.contains(&distribution.name))
        })
}

/// Reads the wheels' binaries. Returns true if they show something that the plan did not know.
fn learns_from_wheels(plan: &Plan, fetched: &Fetched, lessons: &mut Lessons) -> bool {
    let (Some(wheels), Some(gpu)) = (&plan.wheels, plan.target().and_then(Target::gpu)) else {
        return false;
    };
    let before = WheelFindings::of(&wheels.packages, plan.platform, gpu, &lessons.binaries);
    let linked = wheels
        .install
        .iter()
        .filter(|wheel| wheel.linked_file().is_some());
    for (wheel, cached) in linked.zip(&fetched.wheels) {
        lessons.binaries.learn(&wheel.package, cached);
    }
    let mut after = WheelFindings::of(&wheels.packages, plan.platform, gpu, &lessons.binaries);
    if after.obstacles.len() > before.obstacles.len() {
        lessons.wasted_wheel_downloads += 1;
        return true;
    }
    let has_new_major = after.majors != before.majors;
    after
        .majors
        .extend(toolkit_of(&plan.packages).map(|toolkit| toolkit.major));
    after.drawbacks != before.drawbacks || (has_new_major && after.majors.len() > 1)
}

/// The whole record of each package that the plan links, from the package's own metadata.
fn describe(plan: &Plan, fetched: &Fetched) -> Result<Vec<RepoDataRecord>> {
    let mut described = Vec::new();
    for (record, package) in plan.changes.link.iter().zip(&fetched.packages) {
        described.push(RepoDataRecord {
            package_record: package.describe(record)?,
            ..record.clone()
        });
    }
    Ok(described)
}

/// A listed build cannot be exchanged for another, so one without kernels is warned of or refused.
fn judge_listed_builds(
    engine: &Engine,
    plan: &Plan,
    notes: &KernelNotes,
    gpu: &Gpu,
    require_gpu: bool,
) -> Result<()> {
    for record in plan.changes.link.iter().filter(|record| is_cuda(record)) {
        if let Some(trouble) = notes.trouble(record, gpu) {
            let warning = warn_or_refuse(
                record,
                &trouble,
                "it is the build that was listed",
                require_gpu,
            )?;
            let name = Some(name_of(record)).filter(|_| is_essential(plan, record));
            warn_or_refuse_late(engine, warning.refusing(name))?;
        }
    }
    Ok(())
}

/// Whether it is a framework, was asked for, or is the library of such a package, as libtorch is.
fn is_essential(plan: &Plan, record: &RepoDataRecord) -> bool {
    let is_main = |name: &str| {
        FACTS
            .packages
            .frameworks
            .iter()
            .any(|framework| framework == name)
            || plan.specs.iter().any(|spec| spec.name == name)
    };
    let is_built_with = |main: &RepoDataRecord| {
        let mut needed = main
            .package_record
            .depends
            .iter()
            .map(|spec| name_of_spec(spec));
        main.package_record.version == record.package_record.version
            && needed.any(|name| name == name_of(record))
    };
    is_main(name_of(record))
        || plan
            .packages
            .iter()
            .any(|main| is_main(name_of(main)) && is_built_with(main))
}
