//! Turns "no answer" into a few lines that name the cause and the way out.

use std::slice;

use gpuenv_model::Gpu;

use crate::{
    candidates::ids::{BuildId, NameId},
    error::{SolveError, SolveFailure},
    explain::{
        clash::{Scope, find_clash},
        culprits::{FailingSet, smallest_failing},
        driver_advice::advise_driver,
        limit::{Limit, limits_of, list, problem_within, remedy_for},
        obstacle::{Line, Obstacle},
        stale::stale_specs,
        trace::Tracer,
        trial::Trials,
    },
    policy::cause::Cause,
    search::{rules::Conflict, viable::ViableCandidates},
};

const MAX_CONFLICT_LINES: usize = 12;
/// A conflict that may not be the smallest is only counted if it has more parts than this.
const MAX_SUSPECTS_LISTED: usize = 6;

/// Fails if the target has no GPU and a spec picks a CUDA variant, as `pytorch-gpu` does.
pub(crate) fn refuse_cuda_variant_without_gpu(
    candidates: &ViableCandidates<'_>,
) -> Result<(), SolveFailure> {
    let constraints = candidates.constraints;
    if constraints.has_gpu() {
        return Ok(());
    }
    for (root, specs) in &constraints.roots {
        if picks_cuda_variant(candidates, *root)
            && let Some(spec) = specs.first()
        {
            let error = SolveError::needs_gpu(&format!("`{spec}` asks for a CUDA build"));
            let quoted = slice::from_ref(&spec.text);
            return Err(SolveFailure::new(error, quoted, constraints.problem));
        }
    }
    Ok(())
}

fn picks_cuda_variant(candidates: &ViableCandidates<'_>, root: NameId) -> bool {
    let pool = candidates.pool;
    if !candidates.constraints.names_variant(root) {
        return false;
    }
    let builds = candidates.constraints.requested_builds(root);
    if builds.is_empty() || !builds.iter().all(|id| pool.is_cuda(*id)) {
        return false;
    }
    if pool.name(root).ends_with("gpu") {
        return true;
    }
    // A build string does not pick a variant if the package has only CUDA builds.
    let intent = candidates.policy.intent(root);
    intent.is_some_and(|intent| intent.has_both_variants)
}

/// Explains a request that has no answer, given the solver's account of the conflict.
pub(crate) fn explain_unsolvable<'a>(
    candidates: &ViableCandidates<'a>,
    trials: &'a Trials<'a>,
    mut conflict: Conflict,
) -> SolveFailure {
    let problem = candidates.constraints.problem;
    let specs = candidates.constraints.roots.values().flatten();
    if let Some(obstacle) = stale_specs(candidates.pool, specs) {
        return obstacle.into_failure(problem);
    }

    let culprits = smallest_failing(suspects_first(candidates), |limits| {
        let Some(found) = trials.conflict(problem_within(problem, limits))? else {
            return Ok(false);
        };
        conflict = found;
        Ok(true)
    });
    // The details come from the culprits alone, so that they mention no innocent spec.
    let ranking = trials.pose(problem_within(problem, &culprits.items));
    let candidates = ViableCandidates::without_rules(ranking.unwrap_or(candidates.ranking));
    let mut obstacle = describe_conflict(&candidates, trials, &culprits, &conflict);
    let each_alone = culprits.items.iter().rev().map(slice::from_ref);
    obstacle.remedies = each_alone.filter_map(remedy_for).collect();
    advise_driver(&mut obstacle, problem, |problem| {
        trials.has_acceptable_answer(problem)
    });
    obstacle.into_failure(problem)
}

/// The hard limits: first the specs that are seen to be in trouble, then all that narrow a package.
fn suspects_first(candidates: &ViableCandidates<'_>) -> Vec<Limit> {
    let roots = candidates.constraints.root_names();
    let suspects = match most_directly_blocked(candidates) {
        Some((root, _)) => vec![root],
        None => find_clash(candidates, &roots, Scope::AllVersions)
            .map_or_else(Vec::new, |clash| clash.names.to_vec()),
    };
    let is_suspect = |limit: &Limit| {
        let mut names = suspects.iter().map(|name| candidates.pool.name(*name));
        names.any(|package| limit.is_spec_on(package))
    };
    let mut limits = limits_of(candidates.constraints);
    limits.retain(|limit| !limit.is_preference());
    limits.sort_by_key(|limit| (!is_suspect(limit), limit.is_bare_name()));
    limits
}

/// A root without a viable build. A hardware obstacle is preferred, and then the shortest, since a
/// package that is out by itself says more than one that is out for needing it.
fn most_directly_blocked(candidates: &ViableCandidates<'_>) -> Option<(NameId, Obstacle)> {
    let mut tracer = Tracer::new(candidates);
    let roots = candidates.constraints.roots.keys();
    roots
        .filter_map(|root| Some((*root, blocked_root(&mut tracer, *root)?)))
        .min_by_key(|(_, obstacle)| {
            let length: usize = obstacle.details.iter().map(|line| line.text.len()).sum();
            (!obstacle.is_hardware, length)
        })
}

/// `candidates` are those that the culprits leave.
fn describe_conflict<'a>(
    candidates: &ViableCandidates<'a>,
    trials: &'a Trials<'a>,
    culprits: &FailingSet<Limit>,
    conflict: &Conflict,
) -> Obstacle {
    let (details, needed_driver) = match most_directly_blocked(candidates) {
        Some((_, obstacle)) if culprits.items.len() == 1 => return obstacle,
        Some((root, obstacle)) => {
            let lines = one_trace_for_each(candidates, trials, root, &culprits.items);
            let details = if lines.is_empty() {
                obstacle.details
            } else {
                lines
            };
            (details, obstacle.needed_driver)
        }
        None => (describe_clash(candidates, conflict), None),
    };
    let hint = match &culprits.items[..] {
        [_] => "ask for another version of it, or add a channel with `-c`",
        items if items.iter().all(Limit::is_bare_name) => "install them in separate environments",
        _ => "loosen or drop one of them",
    };
    Obstacle {
        needed_driver,
        ..Obstacle::new(headline(culprits), details, hint.into())
    }
}

fn headline(culprits: &FailingSet<Limit>) -> Line {
    let count = culprits.items.len();
    let mut line = if culprits.is_minimal || count <= MAX_SUSPECTS_LISTED {
        list(&culprits.items)
    } else {
        Line::plain(format!("{count} of the specs"))
    };
    line.text += match (count, culprits.is_minimal) {
        (1, _) => " cannot be installed, since its dependencies conflict",
        (_, true) => " cannot be installed together",
        (_, false) => " cannot be installed together, though this may not be the smallest such set",
    };
    line
}

/// For each culprit, how it rules out the newest build of the root that the others would allow.
fn one_trace_for_each<'a>(
    candidates: &ViableCandidates<'a>,
    trials: &'a Trials<'a>,
    root: NameId,
    culprits: &[Limit],
) -> Vec<Line> {
    let pool = candidates.pool;
    let builds = candidates.constraints.requested_builds(root);
    let mut tracer = Tracer::new(candidates);
    let mut lines: Vec<Line> = Vec::new();
    for position in 0..culprits.len().min(MAX_SUSPECTS_LISTED) {
        let mut others = culprits.to_vec();
        if others.remove(position).is_spec_on(pool.name(root)) {
            continue;
        }
        let Some(ranking) = trials.pose(problem_within(candidates.constraints.problem, &others))
        else {
            continue;
        };
        let without = ViableCandidates::without_rules(ranking);
        if let Some(id) = builds.iter().find(|id| without.is_viable(**id))
            && let Some(trace) = tracer.trace_all(&[*id]).most_telling()
        {
            let mut new_lines = trace.lines(pool);
            new_lines.retain(|new| lines.iter().all(|old| old.text != new.text));
            lines.extend(new_lines);
        }
    }
    lines
}

/// What roots that each have a viable build disagree over.
fn describe_clash(candidates: &ViableCandidates<'_>, conflict: &Conflict) -> Vec<Line> {
    let roots = candidates.constraints.root_names();
    if let Some(clash) = find_clash(candidates, &roots, Scope::AllVersions) {
        return clash.details;
    }
    let Some(mut clash) = find_clash(candidates, &roots, Scope::NewestOnly) else {
        return solver_lines(conflict);
    };
    let closing = "and their older versions conflict too".to_owned();
    clash.details.push(Line::plain(closing));
    clash.details
}

/// The start of the solver's own account, for a conflict that has no simpler explanation.
fn solver_lines(conflict: &Conflict) -> Vec<Line> {
    let mut lines = Vec::new();
    for text in conflict.description.lines() {
        if text.trim().is_empty() || text.starts_with("The following packages") {
            continue;
        }
        if lines.len() == MAX_CONFLICT_LINES {
            lines.push(Line::plain("…".to_owned()));
            break;
        }
        lines.push(Line::plain(text.to_owned()));
    }
    lines
}

/// The obstacle of a package, judged by the builds that the request leaves of it.
pub(super) fn blocked_root(tracer: &mut Tracer<'_, '_>, root: NameId) -> Option<Obstacle> {
    let builds = tracer.candidates.constraints.requested_builds(root);
    blocked_builds(tracer, root, &builds, "build")
}

/// `noun` is "build" or "CUDA build". Returns `None` if one of the builds is viable, since the
/// trouble is then a conflict with other packages.
pub(super) fn blocked_builds(
    tracer: &mut Tracer<'_, '_>,
    name: NameId,
    builds: &[BuildId],
    noun: &str,
) -> Option<Obstacle> {
    let candidates = tracer.candidates;
    if builds.iter().any(|id| candidates.is_viable(*id)) {
        return None;
    }
    let traces = tracer.trace_all(builds);
    let main = traces.hardware_or_other()?;
    let package = candidates.pool.name(name);
    // What holds for the builds that a spec leaves need not hold for the package's others.
    let subject = match candidates.constraints.specs_of(name) {
        [only] => &only.text,
        _ => package,
    };

    let gpu = candidates.constraints.gpu();
    let headline = blocked_headline(subject, noun, &main.cause, traces.other.is_some(), gpu);
    let all_traces = traces.hardware.iter().chain(&traces.other);
    let details = all_traces
        .flat_map(|trace| trace.lines(candidates.pool))
        .collect();
    let hint = match main.cause {
        // A newer driver is advised only once that has been tested.
        Cause::Driver(_) => "ask for another version, or name another machine with `--gpu`".into(),
        _ => main.cause.hint(package),
    };
    let brief = match main.cause {
        Cause::Untried => format!("no {noun} that was tried has kernels for this GPU; {hint}"),
        _ => format!("as a {noun}, {}", main.briefly(candidates.pool)),
    };
    Some(Obstacle {
        brief,
        is_hardware: traces.hardware.is_some(),
        needed_driver: traces.needed_driver(),
        ..Obstacle::new(headline, details, hint)
    })
}

/// `has_other_cause` says that some builds are out for a reason other than the hardware.
fn blocked_headline(
    package: &str,
    noun: &str,
    cause: &Cause,
    has_other_cause: bool,
    gpu: Option<&Gpu>,
) -> Line {
    // A build that is out for another reason might well run here, so the claim leaves it aside.
    let qualifier = if has_other_cause { "installable " } else { "" };
    let text = match (cause, gpu) {
        (Cause::Driver(_), Some(gpu)) => format!(
            "no {qualifier}{noun} of `{package}` runs on this driver (CUDA {})",
            gpu.driver
        ),
        (Cause::Device { .. }, _) => {
            format!("no {qualifier}{noun} of `{package}` runs on this GPU")
        }
        (Cause::Untried, _) => {
            format!("no {noun} of `{package}` that was tried has kernels for this GPU")
        }
        (Cause::NoGpu, _) => format!("`{package}` needs an NVIDIA GPU, and the target has none"),
        _ => format!("no {noun} of `{package}` can be installed"),
    };
    Line::quoting(text, package)
}
