//! Where a change starts: the repairs that must come first, and then the pipeline.

use gpuenv_prefix::activation::asks_for_compat;
use gpuenv_store::is_damaged_record;

use super::{hold::Hold, pipeline::change_held, power_cut::heal};
use crate::{
    engine::Engine,
    error::{Error, ErrorCode, Result},
    plan::Outcome,
    request::{Action, Intent, Request},
};

/// Carries out a request wholly, or leaves the environment as it was.
pub fn change(engine: &Engine, request: &Request) -> Result<Outcome> {
    let mut own = engine.for_environment(&request.environment)?;
    if let Action::Packages(packages) = &request.action {
        let is_remembered = own.wants_compat && packages.intent != Intent::Create;
        own.wants_compat = is_remembered || asks_for_compat(&packages.inputs.variables);
    }
    let engine = &own;
    engine.refuse_unsupported_settings()?;
    match &request.action {
        Action::Clone(source) => heal(engine, &engine.environments().locate(Some(source))?)?,
        Action::Packages(packages) if packages.intent == Intent::Create => {}
        _ => {
            engine.environments().refuse_moved(&request.environment)?;
            heal(engine, &request.environment)?;
        }
    }
    let hold = Hold::for_request(engine, request)?;
    change_held(engine, &hold, request).or_else(|failure| {
        let repair = repair_needed(&hold, request, &failure).ok_or(failure)?;
        change_held(engine, &hold, &repair)?;
        change_held(engine, &hold, request)
    })
}

/// The repair that has to come before a request which has failed in this way, if one would help.
///
/// It is a change of its own, because a package's files cannot be removed without its record.
pub(super) fn repair_needed(hold: &Hold, request: &Request, failure: &Error) -> Option<Request> {
    let needs_records = match &request.action {
        Action::Packages(packages) => packages.intent != Intent::Create,
        Action::Remove(_) | Action::Revert(_) => true,
        Action::Clone(_) | Action::Move(_) | Action::Repair(_) => false,
    };
    if failure.code != ErrorCode::BadFile || !needs_records || hold.guard().is_none() {
        return None;
    }
    let records = request.environment.records_despite_damage().ok()?;
    records.iter().any(is_damaged_record).then(|| Request {
        environment: request.environment.clone(),
        action: Action::Repair(Vec::new()),
        channels: request.channels.clone(),
        options: request.options,
        command_line: request.command_line.clone(),
    })
}
