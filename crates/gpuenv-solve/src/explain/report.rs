//! Makes the solution out of an outcome: its records, its choices and its warnings.

use std::collections::{BTreeSet, VecDeque};

use gpuenv_model::Variant;
use rattler_conda_types::RepoDataRecord;

use crate::{
    candidates::{
        dependency::Dependency,
        evidence::Evidence,
        ids::{BuildId, NameId},
    },
    error::{SolveError, SolveFailure},
    explain::{
        diagnosis::diagnose_fallback, obstacle::Obstacle, older_version::older_version,
        outcome::Outcome, reason::variant_reason, warnings,
    },
    policy::intent::{Intent, Role},
    search::toolkit::toolkit_of,
    solution::{Choice, CpuFallback, KernelCheckedBuild, Solution},
};

pub(crate) fn report(outcome: &Outcome<'_>) -> Result<Solution, SolveFailure> {
    let mut fallbacks = Vec::new();
    let mut solution = Solution {
        toolkit: toolkit_of(outcome.pool, &outcome.answer),
        records: records(outcome)?,
        ..Solution::default()
    };
    for (id, intent) in builds_to_report(outcome) {
        fallbacks.extend(report_build(outcome, id, &intent, &mut solution)?);
    }
    let about_environment = [
        warnings::newer_toolkit(outcome, solution.toolkit),
        warnings::cuda_without_gpu(outcome),
        warnings::unread_channel(outcome),
    ];
    solution
        .warnings
        .extend(about_environment.into_iter().flatten());
    solution.kernel_checked = kernel_checked_builds(outcome, &solution.choices);
    solution.fallbacks = fallbacks;
    Ok(solution)
}

pub(crate) fn records(outcome: &Outcome<'_>) -> Result<Vec<RepoDataRecord>, SolveFailure> {
    let mut records = Vec::new();
    for &id in outcome.answer.values() {
        let Some(record) = outcome.pool.record(id) else {
            let error = SolveError::Unsolvable {
                message: format!(
                    "the channel's record of {} has a file name that is not a package's",
                    outcome.pool.label(id)
                ),
                hint: "have the channel indexed again, or ask for another version".into(),
            };
            return Err(SolveFailure::new(error, &[], outcome.constraints.problem));
        };
        records.push(record);
    }
    Ok(records)
}

/// The chosen builds of the packages that have CUDA builds, most important first.
fn builds_to_report(outcome: &Outcome<'_>) -> Vec<(BuildId, Intent)> {
    let mut builds = Vec::new();
    for &id in outcome.answer.values() {
        if let Some(intent) = outcome.policy.intent(id.name) {
            builds.push((id, intent));
        }
    }
    builds.sort_by_key(|(id, intent)| (intent.role, id.name));
    // A wrapper's own build says nothing once its backend is a CUDA build.
    builds.retain(|(id, _)| outcome.got_cuda_build(id.name) || !outcome.has_cuda_backend(*id));
    builds
}

/// Adds one build's warnings and its choice. Under `--require-gpu`, a fallback is an error.
fn report_build(
    outcome: &Outcome<'_>,
    id: BuildId,
    intent: &Intent,
    solution: &mut Solution,
) -> Result<Option<CpuFallback>, SolveFailure> {
    let problem = outcome.constraints.problem;
    let seen = fallback_to_report(outcome, id.name, intent);
    let obstacle = seen.map(|seen| diagnose_fallback(outcome, id.name, seen));
    let mut fallback = None;
    if let Some(obstacle) = &obstacle {
        if problem.require_gpu {
            let mut obstacle = obstacle.clone();
            obstacle.hint += "; or drop `--require-gpu` to take the CPU build";
            return Err(obstacle.into_failure(problem));
        }
        let notice = warnings::cpu_fallback(outcome, id, obstacle);
        solution.warnings.push(notice.clone());
        fallback = Some(CpuFallback {
            package: outcome.pool.name(id.name).to_owned(),
            notice,
            remedies: obstacle.remedies.clone(),
        });
    }
    solution.warnings.extend(older_version(outcome, id, intent));
    report_choice(outcome, id, intent, obstacle.as_ref(), solution);
    Ok(fallback)
}

fn report_choice(
    outcome: &Outcome<'_>,
    id: BuildId,
    intent: &Intent,
    fallback: Option<&Obstacle>,
    solution: &mut Solution,
) {
    let pool = outcome.pool;
    let variant = outcome.policy.variant(id);
    let is_part_of_cuda = pool.class(id).evidence == Evidence::PartOfCuda;
    if intent.role == Role::Incidental || is_part_of_cuda || variant == Variant::Neutral {
        return;
    }
    if intent.has_both_variants && intent.role != Role::Dictated {
        solution.has_choice = true;
    }
    solution.warnings.extend(warnings::jit_only(outcome, id));
    solution
        .warnings
        .extend(warnings::lower_channel(outcome, id, intent));
    solution.choices.push(Choice {
        name: pool.name(id.name).to_owned(),
        version: pool.version_text(id).to_owned(),
        variant,
        toolkit: pool.class(id).toolkit,
        reason: variant_reason(outcome, id, intent, fallback),
    });
}

/// The obstacle of a package that fell back, unless its owner's warning covers it.
fn fallback_to_report<'o>(
    outcome: &'o Outcome<'_>,
    name: NameId,
    intent: &Intent,
) -> Option<&'o Obstacle> {
    if let Role::BackendOf(owner) = intent.role
        && lasting_fallback(outcome, owner).is_some()
    {
        return None;
    }
    lasting_fallback(outcome, name)
}

/// The obstacle of a package that fell back, if the final answer still has it on another variant.
fn lasting_fallback<'o>(outcome: &'o Outcome<'_>, name: NameId) -> Option<&'o Obstacle> {
    let obstacle = outcome.fallbacks.get(&name)?;
    let variant = outcome.policy.variant(outcome.chosen(name)?);
    if variant == outcome.pool.gpu_variant || variant == Variant::Neutral {
        return None;
    }
    Some(obstacle)
}

/// The CUDA choices, and the first CUDA builds on each way down from the request, with their
/// backends. The libraries below those are left out, since a program may well run without the
/// kernels of one of them.
pub(super) fn kernel_checked_builds(
    outcome: &Outcome<'_>,
    choices: &[Choice],
) -> Vec<KernelCheckedBuild> {
    let pool = outcome.pool;
    let choice_names = choices.iter().filter_map(|choice| pool.find(&choice.name));
    let mut pending: VecDeque<_> = choice_names
        .chain(outcome.constraints.root_names())
        .filter_map(|name| outcome.chosen(name))
        .collect();
    let chosen_for = |dependency: &Dependency| outcome.chosen_for(dependency);

    let mut seen = BTreeSet::new();
    let mut builds = Vec::new();
    while let Some(id) = pending.pop_front() {
        if !seen.insert(id.name) {
            continue;
        }
        let class = pool.class(id);
        let is_cuda_by_itself =
            pool.is_for_gpu(id) && !matches!(class.evidence, Evidence::Through(_));
        if is_cuda_by_itself {
            pending.extend(pool.backends(id).filter_map(chosen_for));
        } else {
            pending.extend(pool.depends(id).filter_map(chosen_for));
        }
        if pool.is_for_gpu(id) {
            builds.push(KernelCheckedBuild {
                name: pool.name(id.name).to_owned(),
                version: pool.version_text(id).to_owned(),
                toolkit: class.toolkit,
            });
        }
    }
    builds
}
