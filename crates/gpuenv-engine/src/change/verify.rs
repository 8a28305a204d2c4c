//! Checks what only the fetched files can tell, before the environment changes.

use std::collections::BTreeSet;

use gpuenv_gpu::notes::Note;
use gpuenv_model::{Flaw, Target, Warning, audit};
use gpuenv_pypi::{CondaDistribution, Judge, requirements_in};
use rattler_conda_types::RepoDataRecord;

use super::fetch::Fetched;
use crate::{
    audit::{Contents, warn_or_refuse_late, warn_or_require_gpu},
    engine::Engine,
    error::Result,
    plan::{PackageSource, Plan},
    planning::Feedback,
    records::toolkit_of,
    request::{Action, Request},
};

/// With any but the first, the request is planned again with what `verify` added to the feedback.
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
    feedback: &mut Feedback,
) -> Result<Verdict> {
    if matches!(plan.source, PackageSource::List { .. }) && feedback.described.is_none() {
        feedback.described = Some(describe(plan, fetched)?);
        return Ok(Verdict::KnewTooLittle);
    }
    if !feedback.has_corrected_guesses && has_misleading_guess(plan, fetched) {
        feedback.has_corrected_guesses = true;
        return Ok(Verdict::KnewTooLittle);
    }
    crate::compat::check_download(plan, &fetched.packages)?;
    let Some(target) = plan.target().filter(|target| target.has_gpu()) else {
        return Ok(Verdict::Sound);
    };
    if learns_from_wheels(engine, plan, target, fetched, feedback) {
        return Ok(Verdict::KnewTooLittle);
    }
    if !target.knows_devices() {
        return Ok(Verdict::Sound);
    }
    let is_solved = match plan.source {
        PackageSource::Solve { .. } => true,
        PackageSource::Lock { .. } | PackageSource::List { .. } => false,
        // A clone, a revision and a repair have to bring these very builds.
        PackageSource::Clone(_) | PackageSource::Installed => return Ok(Verdict::Sound),
    };
    feedback
        .kernels
        .read_fetched(&plan.changes.link, &fetched.packages);
    if is_solved && !feedback.kernels.accepts(&plan.packages, target) {
        return Ok(Verdict::LacksKernels);
    }
    let require_gpu = !is_solved
        && matches!(&request.action, Action::Packages(packages) if packages.requires_gpu(engine, target));
    warn_or_refuse_late(engine, kernel_warnings(engine, plan, target, require_gpu)?)?;
    Ok(Verdict::Sound)
}

/// What the arriving packages' and wheels' kernels show, and the plan has not said already.
fn kernel_warnings(
    engine: &Engine,
    plan: &Plan,
    target: &Target,
    require_gpu: bool,
) -> Result<Vec<Warning>> {
    let wheels: Vec<_> = plan
        .wheels
        .iter()
        .flat_map(|wheels| &wheels.install)
        .map(|wheel| wheel.package.clone())
        .collect();
    let contents = Contents {
        records: &plan.packages,
        specs: &plan.specs,
        wheels: &wheels,
        requirements: &plan
            .wheels
            .as_ref()
            .map(|wheels| requirements_in(&wheels.state))
            .unwrap_or_default(),
    };
    let mut arriving = contents.audited(engine, &engine.machine(plan.platform)?, target)?;
    let mut stays = plan
        .packages
        .iter()
        .map(|record| plan.changes.link.iter().all(|new| new.url != record.url));
    arriving.retain(|_| !stays.next().unwrap_or(false));
    let mut concerns = audit(&arriving, target);
    concerns.retain(|concern| {
        let new = concern.to_warning(target);
        (concern.flaw.is_about_kernels()
            || matches!(concern.flaw, Flaw::OtherVendor(_)) && target.gpu().is_none())
            && plan
                .warnings
                .iter()
                .all(|old| old.code != new.code || old.package != new.package)
    });
    warn_or_require_gpu(&concerns, target, require_gpu)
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
fn learns_from_wheels(
    engine: &Engine,
    plan: &Plan,
    target: &Target,
    fetched: &Fetched,
    feedback: &mut Feedback,
) -> bool {
    let Some(wheels) = &plan.wheels else {
        return false;
    };
    let judge = Judge {
        platform: plan.platform,
        notes: engine.binaries(),
    };
    let findings = || {
        let obstacles: Vec<_> = wheels
            .packages
            .iter()
            .map(|wheel| judge.obstacle(wheel, target))
            .collect();
        (obstacles, judge.majors(&wheels.packages))
    };
    let (obstacles_before, majors_before) = findings();
    let missing_libraries = || {
        let needed = wheels
            .packages
            .iter()
            .flat_map(|wheel| gpuenv_pypi::wheels_holding(&judge.needed_libraries(wheel)));
        needed
            .filter(|needed| {
                wheels
                    .packages
                    .iter()
                    .all(|wheel| wheel.name != needed.name)
            })
            .count()
    };
    let missing_before = missing_libraries();
    let linked = wheels
        .install
        .iter()
        .filter_map(|wheel| Some((&wheel.package.name, wheel.linked_file()?)));
    for ((name, file), cached) in linked.zip(&fetched.wheels) {
        judge.notes.learn(
            file.url.as_str(),
            Some(&hex::encode(cached.sha256())),
            || Note::read(name, cached.regular_files()),
        );
    }
    let (obstacles, mut majors) = findings();
    let mut pairs = obstacles_before.iter().zip(&obstacles);
    if pairs.any(|(before, now)| {
        now.is_some() && matches!(before, None | Some(Flaw::Predates { .. })) && now != before
    }) {
        feedback.wasted_wheel_downloads += 1;
        return true;
    }
    let has_lost_obstacle =
        obstacles.iter().flatten().count() < obstacles_before.iter().flatten().count();
    let has_new_major = majors != majors_before;
    majors.extend(toolkit_of(&plan.packages).map(|toolkit| toolkit.major));
    has_lost_obstacle
        || (target.gpu().is_some()
            && (missing_libraries() > missing_before || (has_new_major && majors.len() > 1)))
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
