//! Says in a phrase why a package got its variant.

use std::cmp::Reverse;

use crate::{
    candidates::ids::{BuildId, NameId},
    explain::{
        newness::{describe_hold, is_step_up, newer_builds, newness},
        obstacle::{Line, Obstacle},
        outcome::{Newness, Outcome},
    },
    policy::{
        cause::Cause,
        intent::{Intent, Role},
    },
};

/// `fallback` is the package's obstacle, if it fell back.
pub(super) fn variant_reason(
    outcome: &Outcome<'_>,
    id: BuildId,
    intent: &Intent,
    fallback: Option<&Obstacle>,
) -> String {
    let is_dictated = intent.role == Role::Dictated
        || (intent.has_both_variants && outcome.constraints.names_variant(id.name));
    if is_dictated {
        return "the request names this variant".into();
    }
    let is_cuda = outcome.policy.variant(id) == outcome.pool.gpu_variant;
    if !is_cuda && let Some(obstacle) = fallback {
        return obstacle.headline.text.clone();
    }
    let is_kept = intent.keeps_installed && is_cuda == intent.wants_cuda;
    if is_kept && !outcome.policy.is_named_now(id.name) {
        return "keeps its installed variant".into();
    }
    if is_cuda {
        reason_for_cuda(outcome, id, intent.role)
    } else {
        reason_against_cuda(outcome, intent.role)
    }
}

fn reason_against_cuda(outcome: &Outcome<'_>, role: Role) -> String {
    if !outcome.constraints.has_gpu() {
        return "the target has no GPU".into();
    }
    if let Some(leader) = chosen_leader(outcome, role) {
        return format!("follows {}", outcome.pool.name(leader));
    }
    match role {
        Role::Incidental | Role::Follows(_) => {
            format!(
                "{} is an optional extra of it that nobody asked for",
                outcome.pool.gpu_variant
            )
        }
        _ => "the request leaves no other variant".into(),
    }
}

fn reason_for_cuda(outcome: &Outcome<'_>, id: BuildId, role: Role) -> String {
    let gpu = outcome.pool.gpu_variant;
    if !outcome.constraints.has_gpu() {
        return "it has no CPU build to prefer".into();
    }
    if let Role::BackendOf(owner) = role
        && !outcome.got_cuda_build(owner)
    {
        return format!("is the backend of {}", outcome.pool.name(owner));
    }
    if let Some(leader) = chosen_leader(outcome, role) {
        return format!("follows {}", outcome.pool.name(leader));
    }
    if role == Role::Incidental {
        return format!("a {gpu} build needs it");
    }
    match newness(outcome, id) {
        Newness::HeldBack { holders, newer } => describe_hold(outcome, &holders, newer),
        Newness::Kept => "this version stays until it is updated".into(),
        Newness::Outranked => format!("newer {gpu} builds suit this target less, or rank lower"),
        Newness::Untested => match outcome.demand_against(id.name, &newer_builds(outcome, id)) {
            Some(demand) => format!(
                "the version that {} needs",
                outcome.pool.label(demand.dependent)
            ),
            None => format!("a {gpu} build that fits, though a newer one may too"),
        },
        Newness::Newest => reason_for_newest(outcome, id, role),
    }
}

/// For a build above which the package's own specs and the target leave no other.
fn reason_for_newest(outcome: &Outcome<'_>, chosen: BuildId, role: Role) -> String {
    let gpu = outcome.pool.gpu_variant;
    if let Some(reason) = held_back_by_hardware(outcome, chosen) {
        return reason;
    }
    if role == Role::RankedFirst {
        return format!("its channel ranks the {gpu} build first");
    }
    let is_left_out =
        |id: BuildId| is_step_up(outcome, id, chosen) && !outcome.constraints.matches_request(id);
    if outcome.pool.builds(chosen.name).any(is_left_out) {
        let specs = Line::listing_specs(outcome.constraints, &[chosen.name]);
        return format!("the newest {gpu} build that fits {}", specs.text);
    }
    format!("the newest {gpu} build that fits")
}

/// The package whose variant this role follows, if the answer holds it.
fn chosen_leader(outcome: &Outcome<'_>, role: Role) -> Option<NameId> {
    match role {
        Role::Follows(leader) | Role::BackendOf(leader) if outcome.chosen(leader).is_some() => {
            Some(leader)
        }
        _ => None,
    }
}

/// What keeps the next CUDA build of a newer version or toolkit from running here.
fn held_back_by_hardware(outcome: &Outcome<'_>, chosen: BuildId) -> Option<String> {
    let pool = outcome.pool;
    let newness = |id: BuildId| (Reverse(pool.age(id)), pool.class(id).toolkit);
    let mut candidates = outcome.constraints.requested_builds(chosen.name);
    candidates.retain(|id| newness(*id) > newness(chosen));
    // The nearest build comes first, since a newer toolkit of the same version would ask for more.
    candidates.reverse();
    candidates.sort_by_key(|id| newness(*id));
    for newer in candidates {
        let is_newer_version = pool.age(newer) < pool.age(chosen);
        // If another build of a newer version runs here, something else kept that version out.
        if is_newer_version && version_runs_here(outcome, newer) {
            continue;
        }
        let Some(cause) = outcome.constraints.machine.hardware_obstacle(newer) else {
            continue;
        };
        let subject = if is_newer_version {
            pool.version_text(newer).to_owned()
        } else if matches!(cause, Cause::Driver(_))
            && let Some(toolkit) = pool.class(newer).toolkit
        {
            format!("its CUDA {toolkit} build")
        } else {
            "its newer build".to_owned()
        };
        return Some(format!("{subject} {}", cause.clause()));
    }
    None
}

/// Whether any CUDA build of this build's version runs on the target.
fn version_runs_here(outcome: &Outcome<'_>, id: BuildId) -> bool {
    let pool = outcome.pool;
    let machine = &outcome.constraints.machine;
    pool.builds(id.name)
        .filter(|other| pool.age(*other) == pool.age(id))
        .any(|other| pool.is_for_gpu(other) && machine.hardware_obstacle(other).is_none())
}
