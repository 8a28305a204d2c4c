//! The path of every change: plan, review, fetch, verify, apply.

use std::time::Instant;

use super::{
    apply::{Applied, apply},
    delete::refuse_to_delete_more,
    fetch::Fetcher,
    hold::Hold,
    offline::build_for_offline_use,
    review::{self, Decision},
    verify::{Verdict, verify},
};
use crate::{
    engine::Engine,
    error::{Error, ErrorCode, Result},
    frontend::Event,
    plan::{Outcome, Proposal, Status},
    planning::{self, Feedback, already_satisfied},
    request::{Action, Intent, Request},
    require_gpu::mention_setting,
};

/// Carries out a request under a hold that the caller has taken.
pub(crate) fn change_held(engine: &Engine, hold: &Hold, request: &Request) -> Result<Outcome> {
    check_environment(engine, hold, request)?;
    if let Action::Packages(packages) = &request.action
        && !packages.inputs.lists_packages()
    {
        if let Some(target) = already_satisfied(engine, &request.environment, packages)? {
            return Ok(Outcome::AlreadySatisfied { target });
        }
        // A solve is slow, so a question that nobody can answer fails before it.
        if !request.options.assume_yes && !request.options.dry_run {
            engine.frontend().ensure_can_ask()?;
        }
    }
    let (proposal, status) = plan_until_applied(engine, hold, request)
        .map_err(|error| offer_compat(engine, request, mention_setting(engine, request, error)))?;
    Ok(Outcome::Planned {
        proposal: Box::new(proposal),
        status,
    })
}

fn offer_compat(engine: &Engine, request: &Request, error: Error) -> Error {
    let Action::Packages(packages) = &request.action else {
        return error;
    };
    let target = || {
        Some(
            engine
                .machine(crate::records::native_platform().ok()?)
                .ok()?
                .target_to_read_for(packages.gpu.as_ref(), None),
        )
    };
    let is_about_builds = matches!(
        error.code,
        ErrorCode::Unsolvable | ErrorCode::Unsuitable | ErrorCode::CpuFallback
    );
    match is_about_builds
        .then(target)
        .flatten()
        .and_then(|target| crate::compat::offer(&target, &error.message))
    {
        Some(offer) => error.hint(offer),
        None => error,
    }
}

/// The only way back is to plan again, when a check has found something that planning could not
/// know. Each check does so a bounded number of times, and before the environment changes.
fn plan_until_applied(
    engine: &Engine,
    hold: &Hold,
    request: &Request,
) -> Result<(Proposal, Status)> {
    let mut feedback = Feedback::new(engine);
    let mut fetcher = Fetcher::new(engine, hold, request.options);
    let mut approved: Option<Proposal> = None;
    let mut approved_at = Instant::now();
    let mut needs_new_plan = true;
    loop {
        let proposal = match approved.take() {
            Some(proposal) if !needs_new_plan => proposal,
            earlier => {
                let plan = match planning::plan(engine, request, &mut feedback) {
                    Ok(plan) => plan,
                    // Choosing wheels may have fetched a Python.
                    Err(_) if feedback.blames_indexes(engine) => continue,
                    Err(error) => return Err(error),
                };
                feedback.judge_new_plan(engine, &plan)?;
                match earlier {
                    Some(earlier) if earlier.plan.has_same_files(&plan) => {
                        review::carry_over(engine, earlier, plan)
                    }
                    earlier => {
                        if let Some(earlier) = &earlier {
                            engine.emit(Event::Withdrawn(earlier));
                        }
                        let proposal = review::propose(plan, hold, &mut fetcher);
                        if let Decision::Stop(status) =
                            review::review(engine, &proposal, &request.options)?
                        {
                            return Ok((proposal, status));
                        }
                        approved_at = Instant::now();
                        proposal
                    }
                }
            }
        };
        needs_new_plan = true;

        let fetched = match fetcher.fetch(&proposal) {
            Ok(fetched) => fetched,
            Err(error) => {
                feedback.note_failed_fetch(engine, &proposal.plan, error)?;
                engine.emit(Event::Withdrawn(&proposal));
                continue;
            }
        };

        match verify(engine, request, &proposal.plan, fetched, &mut feedback)? {
            Verdict::Sound => {}
            // The user has to see this, even if no other build is to be had.
            Verdict::LacksKernels => {
                engine.emit(Event::Withdrawn(&proposal));
                continue;
            }
            Verdict::KnewTooLittle => {
                approved = Some(proposal);
                continue;
            }
        }

        let Some(guard) = hold.guard() else {
            if proposal.plan.builds_sources() {
                build_for_offline_use(engine, request, &proposal.plan)?;
            }
            fetcher.sync();
            return Ok((proposal, Status::Downloaded));
        };
        match apply(engine, guard, request, &proposal.plan, fetched)? {
            Applied::Committed => {
                return Ok((
                    proposal,
                    Status::Applied {
                        elapsed: approved_at.elapsed(),
                    },
                ));
            }
            // The plan stands, and the damaged packages are fetched again.
            Applied::CacheWasDamaged => {
                fetcher.check_cache_first();
                approved = Some(proposal);
                needs_new_plan = false;
            }
        }
    }
}

/// Fails if the request needs an environment that is missing, or would replace too much.
fn check_environment(engine: &Engine, hold: &Hold, request: &Request) -> Result<()> {
    let environment = &request.environment;
    let must_exist = match &request.action {
        Action::Clone(_) | Action::Move(_) => {
            return refuse_to_delete_more(engine, hold, environment);
        }
        Action::Packages(packages) => match packages.intent {
            Intent::Create => return refuse_to_delete_more(engine, hold, environment),
            // The first install makes `base`, and a lock describes a whole environment.
            Intent::Install | Intent::PipInstall { .. } => {
                environment.prefix != engine.environments().base() && packages.inputs.lock.is_none()
            }
            Intent::Update | Intent::UpdateAll => true,
            Intent::MatchFile { .. } => false,
        },
        Action::Remove(_) | Action::Revert(_) | Action::Repair(_) => true,
    };
    if must_exist {
        engine.environments().require(environment)?;
    }
    Ok(())
}
