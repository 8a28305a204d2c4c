//! Where a change starts: the repairs that must come first, and then the pipeline.

use super::{hold::Hold, pipeline::change_held, power_cut::heal, repair::repair_needed};
use crate::{
    engine::Engine,
    error::Result,
    outcome::Outcome,
    request::{Action, Intent, Request},
};

/// Carries out a request wholly, or leaves the environment as it was.
pub fn change(engine: &Engine, request: &Request) -> Result<Outcome> {
    let engine = &engine.for_environment(&request.environment)?;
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
