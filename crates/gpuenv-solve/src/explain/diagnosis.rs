//! Tests what a CPU fallback is due to: the target, or a part of the request.

use gpuenv_model::Variant;

use crate::{
    candidates::ids::{BuildId, NameId},
    explain::{
        culprits::least_sacrifice,
        driver_advice::advise_driver,
        limit::{Limit, as_subject, limits_of, remedy_for},
        obstacle::{Line, Obstacle},
        outcome::Outcome,
        trace::Tracer,
        trial::{OverBudget, Topic},
        unsolvable::blocked_builds,
        what_if::WhatIf,
    },
};

/// `seen` is what the failed attempt showed. It blames nothing, and stands if no test finds more.
pub(super) fn diagnose_fallback(outcome: &Outcome<'_>, name: NameId, seen: &Obstacle) -> Obstacle {
    let is_barred = !seen.remedies.is_empty();
    if is_barred {
        return seen.clone();
    }
    let package = outcome.pool.name(name);
    let (own_name, limits): (Vec<_>, Vec<_>) = limits_of(outcome.constraints)
        .into_iter()
        .partition(|limit| limit.is_spec_on(package) && limit.is_bare_name());
    let what_if = WhatIf {
        outcome,
        name,
        topic: Topic::Fallback,
        fixed: own_name,
    };
    let mut obstacle = match blocked_on_target(&what_if) {
        Some(obstacle) => obstacle,
        None => match find_culprits(&what_if, &limits) {
            Ok(Some(culprits)) => blame(&culprits, package, outcome.pool.gpu_variant, seen),
            Ok(None) => seen.clone(),
            Err(OverBudget) => with_usual_remedy(seen, &limits),
        },
    };
    advise_driver(&mut obstacle, outcome.constraints.problem, |problem| {
        Ok(is_cuda(outcome, what_if.build_for(problem)?))
    });
    obstacle
}

fn is_cuda(outcome: &Outcome<'_>, build: Option<BuildId>) -> bool {
    build.is_some_and(|id| outcome.policy.variant(id) == outcome.pool.gpu_variant)
}

/// The obstacle, if no CUDA build of the package can be installed whatever the request.
fn blocked_on_target(what_if: &WhatIf<'_, '_>) -> Option<Obstacle> {
    let candidates = what_if.candidates_alone()?;
    let mut builds: Vec<_> = candidates.pool.builds(what_if.name).collect();
    builds.retain(|id| is_cuda(what_if.outcome, Some(*id)));
    let mut tracer = Tracer::new(&candidates);
    blocked_builds(
        &mut tracer,
        what_if.name,
        &builds,
        &format!("{} build", candidates.pool.gpu_variant),
    )
}

/// The limits without which the package gets its CUDA build. `None` if it gets none even alone.
fn find_culprits(
    what_if: &WhatIf<'_, '_>,
    limits: &[Limit],
) -> Result<Option<Vec<Limit>>, OverBudget> {
    let cuda_within =
        |kept: &[Limit]| Ok(is_cuda(what_if.outcome, what_if.build_within(kept)?).then_some(()));
    // A version is to blame more often than a package, and there are fewer of those to try.
    let (loose, narrow): (Vec<_>, Vec<_>) = limits
        .iter()
        .cloned()
        .partition(|limit| limit.is_bare_name() || limit.is_preference());
    let cuda_beside_loose = |kept: &[Limit]| cuda_within(&[&loose, kept].concat());
    if !loose.is_empty() && !narrow.is_empty() && cuda_beside_loose(&[])?.is_some() {
        return Ok(Some(least_sacrifice(&narrow, (), cuda_beside_loose)?.items));
    }
    if limits.is_empty() || cuda_within(&[])?.is_none() {
        return Ok(None);
    }
    Ok(Some(least_sacrifice(limits, (), cuda_within)?.items))
}

fn blame(culprits: &[Limit], package: &str, gpu: Variant, seen: &Obstacle) -> Obstacle {
    let Line { text, mut quoted } = as_subject(culprits, "rule");
    quoted.push(package.to_owned());
    let headline = Line {
        text: format!("{text} out the {gpu} builds of `{package}` that run here"),
        quoted,
    };
    let hints: Vec<_> = culprits.iter().map(Limit::hint).collect();
    Obstacle {
        brief: format!("{text} out the {gpu} builds that run here"),
        needed_driver: seen.needed_driver,
        remedies: Vec::from_iter(remedy_for(culprits)),
        ..Obstacle::new(headline, seen.details.clone(), hints.join(", and "))
    }
}

/// Where the cause is not known, another Python is still worth the caller's one solve.
fn with_usual_remedy(seen: &Obstacle, limits: &[Limit]) -> Obstacle {
    let mut interpreter = limits.to_vec();
    interpreter.retain(|limit| matches!(limit, Limit::Interpreter(_)));
    let mut obstacle = seen.clone();
    if !interpreter.is_empty() {
        obstacle.remedies.extend(remedy_for(&interpreter));
    }
    obstacle
}
