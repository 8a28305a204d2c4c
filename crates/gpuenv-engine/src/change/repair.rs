//! Lets a change go ahead although a power cut has damaged some of the environment's records.

use gpuenv_store::is_damaged_record;

use super::hold::Hold;
use crate::{
    error::{Error, ErrorCode},
    request::{Action, Intent, Request},
};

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
