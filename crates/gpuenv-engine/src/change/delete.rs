//! Deleting a whole environment, and the folders that must never go with one.

use std::{fs, path::PathBuf};

use gpuenv_prefix::{Environment, Guard, UserFiles};
use gpuenv_store::mount_point_within;

use super::hold::Hold;
use crate::{
    engine::Engine,
    environments::{InstalledState, registry, resolve_links},
    error::{Error, ErrorCode, Result},
    frontend::{Activity, Question},
    request::ApplyOptions,
};

/// Deletes an environment, but not the user's own files in its folder, and returns what it held.
pub fn delete(
    engine: &Engine,
    environment: &Environment,
    options: &ApplyOptions,
) -> Result<InstalledState> {
    let hold = Hold::for_deletion(engine, environment, options)?;
    engine.environments().require(environment)?;
    refuse_to_delete_more(engine, &hold, environment)?;
    // A damaged record must not keep an environment from being deleted.
    let installed = InstalledState::read_despite_damage(environment).unwrap_or_default();
    let Some(guard) = hold.guard() else {
        return Ok(installed);
    };

    let prefix = &environment.prefix;
    if !options.assume_yes {
        engine.frontend().confirm(Question::Delete {
            prefix,
            packages: installed.records.len(),
        })?;
    }
    delete_held(engine, guard, UserFiles::Keep)?;
    Ok(installed)
}

/// The deletion itself, once it has been checked and agreed to.
pub(super) fn delete_held(engine: &Engine, guard: &Guard, user_files: UserFiles) -> Result<()> {
    engine.during(Activity::Removing, || {
        guard.remove_environment(user_files, &engine.prefix_events())
    })?;
    registry::remove(&guard.environment.prefix);
    Ok(())
}

/// Refuses to replace or delete an environment that holds a mount point, a home folder, gpuenv's
/// own folders or other environments, as conda's base does.
pub(super) fn refuse_to_delete_more(
    engine: &Engine,
    hold: &Hold,
    environment: &Environment,
) -> Result<()> {
    if hold.guard().is_none() || !environment.exists() {
        return Ok(());
    }
    let prefix = resolve_links(&environment.prefix);
    if let Some(point) = mount_point_within(&environment.prefix) {
        let message = format!(
            "{} cannot be deleted while something is mounted at {}",
            environment.prefix.display(),
            point.display()
        );
        return Err(Error::new(ErrorCode::NotAnEnvironment, message)
            .hint("unmount that first, or remove packages by name"));
    }
    let mut precious: Vec<PathBuf> = dirs::home_dir().into_iter().collect();
    precious.push(engine.environments().root().to_owned());
    precious.push(engine.cache().own.clone());

    let nested = fs::read_dir(prefix.join("envs"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    for other in nested.chain(engine.environments().list()) {
        if Environment::at(&other).exists() && resolve_links(&other) != prefix {
            precious.push(other);
        }
    }
    let Some(path) = precious
        .iter()
        .find(|path| resolve_links(path).starts_with(&prefix))
    else {
        return Ok(());
    };
    let message = format!(
        "deleting {} would delete {}",
        prefix.display(),
        path.display()
    );
    Err(Error::new(ErrorCode::NotAnEnvironment, message)
        .hint("move that out first, or remove packages by name"))
}
