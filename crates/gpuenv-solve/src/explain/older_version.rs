//! Warns when a newer version was passed over for the sake of the variant, and says why.

use gpuenv_model::{Variant, Warning, WarningCode};

use crate::{
    candidates::ids::BuildId,
    explain::{
        limit::as_subject,
        newness::{describe_hold, newness},
        outcome::{Newness, Outcome},
        trace::Tracer,
        warnings::with_reason,
    },
    policy::intent::{Goal, Intent, Role},
    search::{rules::Demand, viable::ViableCandidates},
};

pub(super) fn older_version(
    outcome: &Outcome<'_>,
    chosen: BuildId,
    intent: &Intent,
) -> Option<Warning> {
    let pool = outcome.pool;
    let policy = outcome.policy;
    let goal = intent.goal?;
    let got_wanted_variant = policy.meets(chosen, goal) && intent.barrier.is_none();
    let is_incidental = intent.role == Role::Incidental && outcome.constraints.has_gpu();
    if !got_wanted_variant || is_incidental || policy.is_favoured(chosen) {
        return None;
    }

    let candidates = ViableCandidates::without_rules(outcome.ranking);
    let demands = binding_demands(outcome, chosen);
    let mut newer = outcome.constraints.requested_builds(chosen.name);
    newer.retain(|id| is_newer_and_no_worse(outcome, *id, chosen));
    let other_variant_would_do = newer.iter().any(|id| {
        !policy.meets(*id, goal)
            && demands
                .iter()
                .all(|demand| pool.satisfies(demand.dependency, *id))
            && candidates.is_viable(*id)
    });
    if !other_variant_would_do {
        return None;
    }

    let newest = *newer.first()?;
    let mut alternatives = newer;
    alternatives.retain(|id| pool.age(*id) == pool.age(newest) && policy.meets(*id, goal));
    let variant = if intent.wants_cuda {
        outcome.pool.gpu_variant
    } else {
        Variant::Cpu
    };
    let obstacle = why_not_taken(&candidates, &alternatives, variant);
    let ending = match newness(outcome, chosen) {
        Newness::HeldBack { holders, newer } if pool.age(newer) == pool.age(newest) => {
            format!(", which {} back", as_subject(&holders, "hold").text)
        }
        Newness::HeldBack { holders, newer } => {
            let hold = describe_hold(outcome, &holders, newer);
            // The user can act on what holds a version back, so that gets the room.
            if alternatives.is_empty() {
                format!("{obstacle}; {hold}")
            } else {
                format!("; {hold}")
            }
        }
        _ => obstacle,
    };
    let (taken, newest) = (pool.label(chosen), pool.version_text(newest));
    let fact = format!("{taken} is taken, not {newest}");
    Some(with_reason(
        WarningCode::OlderVersion,
        pool.name(chosen.name),
        &fact,
        &ending,
    ))
}

/// The demands on a build that would hold for a newer version too. A wrapper of another variant
/// changes its version with its backend, so its demand does not count.
fn binding_demands<'a>(outcome: &Outcome<'a>, chosen: BuildId) -> Vec<Demand<'a>> {
    let mut demands = outcome.demands_on(chosen.name);
    demands.retain(|demand| {
        if outcome.policy.variant(demand.dependent) == outcome.policy.variant(chosen) {
            return true;
        }
        let mut backends = outcome.pool.backends(demand.dependent);
        !backends.any(|backend| backend.id == demand.dependency.id)
    });
    demands
}

/// Whether the build is newer than the chosen one, and no lower by channel or `track_features`.
fn is_newer_and_no_worse(outcome: &Outcome<'_>, id: BuildId, chosen: BuildId) -> bool {
    let pool = outcome.pool;
    if pool.age(id) >= pool.age(chosen) || pool.priority(id) > pool.priority(chosen) {
        return false;
    }
    !outcome.ranking.rank(id).has_track_features || outcome.ranking.rank(chosen).has_track_features
}

/// The end of the message. `builds` are those of the newer version that have the wanted variant.
fn why_not_taken(
    candidates: &ViableCandidates<'_>,
    builds: &[BuildId],
    variant: Variant,
) -> String {
    if builds.is_empty() {
        return format!(", which has no {variant} build");
    }
    let traces = Tracer::new(candidates).trace_all(builds);
    let viable = candidates.viable_among(builds);
    if viable.is_empty()
        && let Some(trace) = traces.most_telling()
    {
        let cause = trace.clause(candidates.pool);
        return format!(", whose {variant} build {cause}");
    }

    let has_track_features = |id: &BuildId| candidates.ranking.rank(*id).has_track_features;
    let knows_generation = |id: &BuildId| candidates.policy.meets(*id, Goal::KnowsGeneration);
    let clause = if viable.iter().all(has_track_features) {
        "the channel ranks lower by `track_features`"
    } else if !viable.iter().any(knows_generation) {
        "were made with a toolkit that predates the newest device"
    } else {
        "do not fit the other packages"
    };
    format!(", whose {variant} builds {clause}")
}
