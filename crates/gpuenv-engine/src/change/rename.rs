//! Renaming an environment. Its files hold its path, so it is cloned and then deleted.

use gpuenv_prefix::{Environment, UserFiles};
use gpuenv_store::sync_file_system;

use super::{
    delete::{delete_held, refuse_to_delete_more},
    hold::Hold,
    pipeline::change_held,
    power_cut::heal,
};
use crate::{
    channels::ChannelOptions,
    engine::Engine,
    environments::{Place, active_prefix, resolve_links},
    error::{Error, ErrorCode, Result},
    plan::Outcome,
    request::{Action, ApplyOptions, Request},
};

pub struct RenameRequest {
    pub source: Environment,
    pub destination: Environment,
    pub options: ApplyOptions,
    /// What the new environment's history is to say was run.
    pub command_line: String,
}

/// The source goes only once the destination is whole, so a failure leaves at least one of them.
pub fn rename(engine: &Engine, request: &RenameRequest) -> Result<Outcome> {
    let RenameRequest {
        source,
        destination,
        options,
        ..
    } = request;
    let old_prefix = resolve_links(&source.prefix);
    let new_prefix = resolve_links(&destination.prefix);
    if new_prefix.starts_with(&old_prefix) || old_prefix.starts_with(&new_prefix) {
        return Err(
            Error::usage("an environment cannot be renamed into or over itself")
                .hint("choose a name or a path outside it"),
        );
    }
    if active_prefix().is_some_and(|active| resolve_links(&active) == old_prefix) {
        return Err(Error::usage("the active environment cannot be renamed")
            .hint("run `gpuenv deactivate` first"));
    }

    heal(engine, source)?;
    // Holds are taken in the order of their paths, so that two renames cannot wait for each other.
    let source_hold;
    let destination_hold;
    if old_prefix < new_prefix {
        source_hold = Hold::take(engine, source, options)?;
        destination_hold = Hold::take(engine, destination, options)?;
    } else {
        destination_hold = Hold::take(engine, destination, options)?;
        source_hold = Hold::take(engine, source, options)?;
    }
    engine.environments().require(source)?;
    refuse_to_delete_more(engine, &source_hold, source)?;

    let in_the_way = destination_hold
        .guard()
        .map(|guard| guard.user_files())
        .unwrap_or_default();
    if !in_the_way.is_empty() {
        let message = format!(
            "{} holds files that are no package's: {}",
            destination.prefix.display(),
            in_the_way.join(", ")
        );
        return Err(Error::new(ErrorCode::NotAnEnvironment, message)
            .hint("move them out first, or choose another name"));
    }
    let cloning = Request {
        environment: destination.clone(),
        action: Action::Move(Place::Path(source.prefix.clone())),
        channels: ChannelOptions::default(),
        options: *options,
        command_line: request.command_line.clone(),
    };
    let outcome = change_held(engine, &destination_hold, &cloning)?;
    if let Some(guard) = source_hold.guard() {
        // The source has the only other copy of the user's files. Not every system can sync.
        let _ = sync_file_system(&destination.prefix);
        delete_held(engine, guard, UserFiles::Delete).map_err(|error| {
            let new = destination.prefix.display();
            error.hint(format!(
                "{new} is complete; `gpuenv env remove` deletes the old one"
            ))
        })?;
    }
    Ok(outcome)
}
