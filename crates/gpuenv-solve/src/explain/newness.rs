//! Finds out whether a newer version would fit the target, and what holds it back if so.

use std::collections::BTreeSet;

use gpuenv_model::Variant;

use crate::{
    candidates::ids::{BuildId, NameId},
    explain::{
        culprits::{Sacrifice, least_sacrifice},
        limit::{Limit, as_subject, limits_of},
        outcome::{Newness, Outcome},
        trial::{OverBudget, Topic},
        what_if::WhatIf,
    },
};

/// Each package is judged once, since that may take solves.
pub(super) fn newness(outcome: &Outcome<'_>, chosen: BuildId) -> Newness {
    if let Some(known) = outcome.newness.borrow().get(&chosen.name) {
        return known.clone();
    }
    let judged = judge(outcome, chosen).unwrap_or(Newness::Untested);
    let mut known = outcome.newness.borrow_mut();
    known.insert(chosen.name, judged.clone());
    judged
}

/// As in "`transformers` holds back pytorch 2.10.0".
pub(super) fn describe_hold(outcome: &Outcome<'_>, holders: &[Limit], newer: BuildId) -> String {
    let version = outcome.pool.version_text(newer);
    let package = outcome.pool.name(newer.name);
    format!(
        "{} back {package} {version}",
        as_subject(holders, "hold").text
    )
}

/// The builds that the package's own specs allow, and that would be a step up from the chosen one.
pub(super) fn newer_builds(outcome: &Outcome<'_>, chosen: BuildId) -> Vec<BuildId> {
    let mut builds = outcome.constraints.requested_builds(chosen.name);
    builds.retain(|id| is_step_up(outcome, *id, chosen));
    builds
}

pub(super) fn is_step_up(outcome: &Outcome<'_>, id: BuildId, chosen: BuildId) -> bool {
    let variant = outcome.policy.variant(chosen);
    let keeps_variant = variant == Variant::Neutral
        || [variant, Variant::Neutral].contains(&outcome.policy.variant(id));
    outcome.pool.age(id) < outcome.pool.age(chosen) && keeps_variant
}

fn judge(outcome: &Outcome<'_>, chosen: BuildId) -> Result<Newness, OverBudget> {
    let mut newer = newer_builds(outcome, chosen);
    newer.retain(|id| outcome.constraints.machine.hardware_obstacle(*id).is_none());
    if newer.is_empty() {
        return Ok(Newness::Newest);
    }
    let package = outcome.pool.name(chosen.name);
    let (own_specs, limits): (Vec<_>, Vec<_>) = limits_of(outcome.constraints)
        .into_iter()
        .partition(|limit| limit.is_spec_on(package));
    let what_if = WhatIf {
        outcome,
        name: chosen.name,
        topic: Topic::Version,
        fixed: own_specs,
    };
    let Some(alone) = what_if.candidates_alone() else {
        return Ok(Newness::Untested);
    };
    newer.retain(|id| alone.is_viable(*id));
    if newer.is_empty() {
        return Ok(Newness::Newest);
    }
    if outcome.policy.is_favoured(chosen) {
        return Ok(Newness::Kept);
    }

    let suspect = likely_holder(outcome, chosen.name, &newer, &limits);
    if let Some(Sacrifice { items, gain }) = find_holders(&what_if, &newer, &limits, suspect)? {
        return Ok(Newness::HeldBack {
            holders: items,
            newer: gain,
        });
    }

    let mut only_newer = what_if.alone();
    let above = format!("{package} >{}", outcome.pool.version_text(chosen));
    only_newer.specs.extend(above.parse().ok());
    only_newer.require_gpu = outcome.got_cuda_build(chosen.name);
    Ok(match what_if.build_for(only_newer)? {
        Some(id) if newer.contains(&id) => Newness::Outranked,
        _ => Newness::Newest,
    })
}

/// `None` if the package would get no newer build even alone. `suspect` is a position in `limits`.
fn find_holders(
    what_if: &WhatIf<'_, '_>,
    newer: &[BuildId],
    limits: &[Limit],
    suspect: Option<usize>,
) -> Result<Option<Sacrifice<Limit, BuildId>>, OverBudget> {
    let newer_within =
        |kept: &[Limit]| Ok(what_if.build_within(kept)?.filter(|id| newer.contains(id)));
    if limits.is_empty() {
        return Ok(None);
    }
    if let Some(position) = suspect
        && limits.len() > 1
    {
        let mut others = limits.to_vec();
        let items = vec![others.remove(position)];
        if let Some(gain) = newer_within(&others)? {
            return Ok(Some(Sacrifice { items, gain }));
        }
    }
    match newer_within(&[])? {
        Some(gain) => least_sacrifice(limits, gain, newer_within).map(Some),
        None => Ok(None),
    }
}

/// The spec that brings a build which admits none of the newer ones. Trying it first saves solves.
fn likely_holder(
    outcome: &Outcome<'_>,
    name: NameId,
    newer: &[BuildId],
    limits: &[Limit],
) -> Option<usize> {
    let mut dependent = outcome.demand_against(name, newer)?.dependent.name;
    let mut seen = BTreeSet::new();
    while seen.insert(dependent) {
        let package = outcome.pool.name(dependent);
        if let Some(position) = limits.iter().position(|limit| limit.is_spec_on(package)) {
            return Some(position);
        }
        dependent = outcome.demands_on(dependent).first()?.dependent.name;
    }
    None
}
