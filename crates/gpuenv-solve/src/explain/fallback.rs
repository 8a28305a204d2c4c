//! Says what the failed attempt at a CUDA build shows by itself. `diagnosis` finds what is to blame.

use gpuenv_model::Variant;

use crate::{
    candidates::ids::{BuildId, NameId},
    explain::{
        clash::{Scope, find_clash},
        obstacle::{Line, Obstacle},
        trace::Tracer,
        unsolvable::{blocked_builds, blocked_root},
    },
    policy::{constraints::HardConstraints, intent::Barrier, ranking::Ranking},
    remedy::Remedy,
    search::{
        selection::{Fallback, FallbackCause},
        viable::ViableCandidates,
    },
};

pub(crate) fn explain_fallback<'a>(ranking: &'a Ranking<'a>, fallback: &Fallback) -> Obstacle {
    match &fallback.cause {
        FallbackCause::Barred(barrier) => {
            explain_barrier(ranking.policy.constraints, fallback.name, *barrier)
        }
        FallbackCause::Unsolvable(rules) => {
            explain_failed_attempt(&ViableCandidates::new(ranking, rules), fallback.name)
        }
    }
}

fn explain_barrier(constraints: &HardConstraints<'_>, name: NameId, barrier: Barrier) -> Obstacle {
    let (package, gpu) = (constraints.pool.name(name), constraints.pool.gpu_variant);
    match barrier {
        Barrier::NoneMatches
            if !constraints
                .pool
                .builds(name)
                .any(|id| constraints.pool.is_for_gpu(id)) =>
        {
            let headline = Line::quoting(
                format!("the channels have no {gpu} build of `{package}`"),
                package,
            );
            Obstacle::new(
                headline,
                Vec::new(),
                "take it from pip, or add a channel that has one with `-c`".into(),
            )
        }
        Barrier::NoneMatches => {
            let specs = Line::listing_specs(constraints, &[name]);
            let text = format!("no {gpu} build of `{package}` matches {}", specs.text);
            let mut headline = Line::quoting(text, package);
            headline.quoted.extend(specs.quoted);
            let hint = format!("loosen {}", specs.text);
            Obstacle::new(headline, Vec::new(), hint)
        }
        Barrier::Abandoned => {
            liftable(package, gpu, "stopped over two years before its CPU builds")
        }
        Barrier::LowerChannel => liftable(package, gpu, "are only in a channel of lower priority"),
    }
}

/// The obstacle for a barrier that the user can lift by insisting on CUDA.
fn liftable(package: &str, gpu: Variant, clause: &str) -> Obstacle {
    let text = format!("the {gpu} builds of `{package}` {clause}");
    let hint = "`--require-gpu` has them tried anyway".into();
    let insisting = Remedy {
        requires_gpu: true,
        ..Remedy::default()
    };
    Obstacle {
        brief: format!("its {gpu} builds {clause}"),
        remedies: vec![insisting],
        ..Obstacle::new(Line::quoting(text, package), Vec::new(), hint)
    }
}

/// `candidates` are those that remain under rules which demand a CUDA build of the package.
fn explain_failed_attempt(candidates: &ViableCandidates<'_>, name: NameId) -> Obstacle {
    let constraints = candidates.constraints;
    let (package, gpu) = (candidates.pool.name(name), candidates.pool.gpu_variant);
    let mut cuda_builds = constraints.requested_builds(name);
    cuda_builds.retain(|id| candidates.policy.variant(*id) == gpu && candidates.rules_allow(*id));

    let mut tracer = Tracer::new(candidates);
    let cannot_run = |id: &BuildId| constraints.machine.hardware_obstacle(*id).is_some();
    if cuda_builds.iter().all(cannot_run)
        && let Some(obstacle) =
            blocked_builds(&mut tracer, name, &cuda_builds, &format!("{gpu} build"))
    {
        return obstacle;
    }

    let text = format!("no {gpu} build of `{package}` fits both this GPU and the other packages");
    let details = describe_misfit(&mut tracer, name, &cuda_builds);
    let hint = "ask for fewer packages, or loosen their specs".into();
    Obstacle {
        brief: format!("no {gpu} build fits both this GPU and the other packages"),
        needed_driver: tracer.trace_all(&cuda_builds).needed_driver(),
        ..Obstacle::new(Line::quoting(text, package), details, hint)
    }
}

/// An example of how the CUDA builds that run here conflict with other packages.
fn describe_misfit(tracer: &mut Tracer<'_, '_>, name: NameId, builds: &[BuildId]) -> Vec<Line> {
    let candidates = tracer.candidates;
    let example = tracer.trace_all(builds).other;
    let example_lines = example.as_ref().map(|trace| trace.lines(candidates.pool));
    if candidates.viable_among(builds).is_empty() {
        return example_lines.unwrap_or_default();
    }

    // Some CUDA builds are viable, so they may leave a root without a build.
    let mut names = candidates.constraints.root_names();
    if let Some(blocked) = names.iter().find_map(|root| blocked_root(tracer, *root)) {
        return blocked.details;
    }
    names.retain(|root| *root != name);
    names.insert(0, name);
    if let Some(clash) = find_clash(candidates, &names, Scope::AllVersions) {
        return clash.details;
    }
    // What the user could change to let a newer build in says more than the conflict of an old one.
    if example.is_some_and(|trace| trace.cause.is_stated()) {
        return example_lines.unwrap_or_default();
    }
    find_clash(candidates, &names, Scope::NewestOnly).map_or_else(Vec::new, |clash| clash.details)
}
