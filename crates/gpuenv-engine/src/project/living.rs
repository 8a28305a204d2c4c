//! The daily work in a project: adding and removing packages, locking, and never running stale.

use std::{fs, path::Path, sync::Arc};

use gpuenv_manifest::{
    project::{Side, name_in, with_added, with_removed},
    replace_file,
};
use gpuenv_solve::targeting::Flag;
use gpuenv_store::interrupt::{CleanUp, CleanUpKind};
use rattler_conda_types::Subdir;

use super::sync::{Project, SyncRequest, Synced, sync};
use crate::{
    engine::Engine,
    error::{Error, Result},
    frontend::WithoutPlans,
    lock::entry_name,
    request::ApplyOptions,
};

pub enum ProjectEdit {
    Add(Vec<String>, Option<Side>),
    Remove(Vec<String>),
}

/// Edits the project's file, and syncs. If that fails, the file and the environment go back. After
/// an interruption the file goes back, and the next `sync` or `run` makes the environment follow.
///
/// The file is replaced in one step, so a command that is killed leaves the old text or the new,
/// and the next `sync` or `run` follows it.
pub fn edit_project(engine: &Engine, request: &SyncRequest, edit: &ProjectEdit) -> Result<Synced> {
    let project = Project::open(engine, request)?;
    let choice = project
        .choices()?
        .into_iter()
        .next()
        .ok_or_else(|| Error::usage("no file is named"))?;
    let path = project
        .folder
        .join(choice.files.last().map_or("", String::as_str));
    let (text, added) = match edit {
        ProjectEdit::Add(requirements, side) => (
            with_added(&path, requirements, *side)?,
            requirements.as_slice(),
        ),
        ProjectEdit::Remove(names) => (with_removed(&path, names)?, &[][..]),
    };
    let original = fs::read(&path)?;
    let was_synced = engine
        .environments()
        .synced_lock(&project.environment.prefix)
        == Some(project.lock_digest());
    let restore = {
        let path = path.clone();
        move || replace_file(&path, &original)
    };
    let on_interruption = CleanUp::register(CleanUpKind::Edit, {
        let restore = restore.clone();
        // The process is about to exit, and has no way to report a failure here.
        move || drop(restore())
    });
    replace_file(&path, text.as_bytes())?;
    let outcome = sync(
        engine,
        &SyncRequest {
            choice,
            just_added: added.iter().filter_map(|line| name_in(line)).collect(),
            ..request.clone()
        },
    );
    on_interruption.cancel();
    outcome.or_else(|error| {
        restore()?;
        if was_synced {
            refresh_project(engine, &project.folder, &request.command_line)?;
        }
        Err(error)
    })
}

/// Syncs a project whose environment no longer matches its files or its lock, and shows no plan.
pub fn refresh_project(engine: &Engine, folder: &Path, command_line: &str) -> Result<()> {
    let engine = &engine.with_frontend(|shown| Arc::new(WithoutPlans(shown)));
    let request = SyncRequest {
        folder: folder.to_owned(),
        no_check: true,
        options: ApplyOptions {
            assume_yes: true,
            ..ApplyOptions::default()
        },
        command_line: command_line.to_owned(),
        ..SyncRequest::default()
    };
    let project = Project::open(engine, &request)?;
    // Without a lock, the last sync has not passed its check, and the user is looking into that.
    let is_current = || {
        Ok::<_, Error>(
            engine
                .environments()
                .synced_lock(&project.environment.prefix)
                == Some(project.lock_digest())
                && project.fresh_choice()?.is_ok(),
        )
    };
    if project.lock.is_some() && !is_current()? {
        sync(engine, &request)?;
    }
    Ok(())
}

/// Brings a project's lock up to date, and adds targets and platforms to it, with no environment.
/// Returns the changes. With `request.locked` it only fails if there would be any.
pub fn lock_project(
    engine: &Engine,
    request: &SyncRequest,
    targets: &[Flag],
    platforms: &[Subdir],
) -> Result<Vec<String>> {
    let project = Project::open(engine, request)?;
    let machine = engine.machine(project.platform)?;
    let mut targets: Vec<_> = targets
        .iter()
        .map(|flag| machine.target_to_read_for(Some(flag), None))
        .collect();
    let entries = Vec::from_iter(project.lock.iter().flat_map(|lock| &lock.entries));
    if targets.is_empty() && !platforms.is_empty() {
        let header = project.lock.iter().flat_map(|lock| &lock.header);
        targets.extend(
            header
                .flat_map(|header| header.targets.values())
                .filter_map(|text| text.parse().ok()),
        );
    }
    if targets.is_empty() && project.lock.is_none() {
        targets.push(project.target.clone());
    }
    let platforms = if platforms.is_empty() {
        &[project.platform]
    } else {
        platforms
    };
    let more: Vec<_> = targets
        .iter()
        .flat_map(|target| platforms.iter().map(|platform| (target.clone(), *platform)))
        .collect();
    if !request.locked {
        return Ok(project
            .first_that_works(|choice| project.write_lock(choice, false, &more))?
            .1);
    }
    project
        .fresh_choice()?
        .map_err(|reason| project.stale(reason))?;
    if let Some(reason) = project
        .lock
        .as_ref()
        .filter(|_| request.require_gpu)
        .and_then(crate::lock::cpu_framework)
    {
        return Err(project.stale(&reason));
    }
    match more.iter().find(|(target, platform)| {
        !entries
            .iter()
            .any(|entry| entry.environment == entry_name(target) && entry.platform == *platform)
    }) {
        Some((target, platform)) => {
            Err(project.stale(&format!("it has nothing for `{target}` on {platform}")))
        }
        None => Ok(Vec::new()),
    }
}
