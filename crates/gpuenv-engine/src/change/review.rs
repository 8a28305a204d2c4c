//! Shows a plan, and decides whether it goes ahead.

use super::{fetch::Fetcher, hold::Hold};
use crate::{
    engine::Engine,
    error::Result,
    frontend::{Event, Question},
    plan::{Plan, Proposal, Status},
    request::ApplyOptions,
};

pub(super) enum Decision {
    GoAhead,
    Stop(Status),
}

pub(super) fn propose(plan: Plan, hold: &Hold, fetcher: &mut Fetcher<'_>) -> Proposal {
    let (downloads, wheel_downloads) = fetcher.uncached(&plan);
    Proposal {
        downloads,
        wheel_downloads,
        replaces_environment: plan.installed.is_none()
            && hold.guard().is_some()
            && plan.environment.exists(),
        plan,
    }
}

/// Fails if the user says no.
pub(super) fn review(
    engine: &Engine,
    proposal: &Proposal,
    options: &ApplyOptions,
) -> Result<Decision> {
    let plan = &proposal.plan;
    let has_consent = options.assume_yes && (options.may_replace || !proposal.replaces_environment);
    let will_ask = plan.has_work() && !options.dry_run && !has_consent;

    engine.emit(Event::Planned {
        proposal,
        channel_names: &engine.channel_names()?,
        must_be_shown: will_ask || options.dry_run,
    });
    for warning in &plan.warnings {
        engine.warn(warning.clone());
    }
    if !plan.has_work() {
        if options.dry_run || !has_something_to_remember(plan)? {
            return Ok(Decision::Stop(Status::NothingToDo));
        }
        return Ok(Decision::GoAhead);
    }
    if will_ask {
        engine.frontend().confirm(Question::Apply(proposal))?;
    } else {
        engine.emit(Event::NotAsking(proposal));
    }
    if options.dry_run {
        Ok(Decision::Stop(Status::DryRun))
    } else {
        Ok(Decision::GoAhead)
    }
}

/// A plan for the very files that were approved needs no second look, but for its new warnings.
pub(super) fn carry_over(engine: &Engine, approved: Proposal, plan: Plan) -> Proposal {
    for warning in &plan.warnings {
        if !approved.plan.warnings.contains(warning) {
            engine.warn(warning.clone());
        }
    }
    Proposal { plan, ..approved }
}

/// Whether the history, the variables or the state change although no package does.
fn has_something_to_remember(plan: &Plan) -> Result<bool> {
    let variables = plan.environment.variables()?;
    let changes_specs = !plan.history.requested.is_empty() || !plan.history.unrequested.is_empty();
    let changes_variables = plan
        .variables
        .iter()
        .any(|(name, value)| variables.get(name) != Some(value));
    let changes_wheels = plan
        .wheels
        .as_ref()
        .is_some_and(|wheels| wheels.changes_state);
    if changes_specs || changes_variables || changes_wheels {
        return Ok(true);
    }
    Ok(plan
        .environment
        .state()?
        .current()
        .is_some_and(|targets| *targets != plan.targets))
}
