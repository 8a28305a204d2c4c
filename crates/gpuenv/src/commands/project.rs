//! `sync` and `add`, and what `remove`, `update` and `lock` do in a project.

use std::path::PathBuf;

use gpuenv_engine::{Error, Outcome, ProjectEdit, Result, SyncRequest, Synced};
use gpuenv_manifest::{
    absolute_path,
    project::{Choice, Side},
};
use serde_json::json;

use super::changing::closing_sentence;
use crate::{
    app::App,
    cli::{AddArgs, ApplyFlags, PlaceFlags, ProjectFlags, SyncArgs, gpu_flag},
    render::{ChangeReport, count},
    ui,
};

pub(super) fn sync(app: &App, args: SyncArgs) -> Result<()> {
    let folder = args
        .folder
        .map_or_else(|| default_folder(app), |folder| absolute_path(&folder))?;
    let mut files = Vec::new();
    for file in &args.files {
        // A file may be named from here, or from the project's folder.
        let path = absolute_path(&if file.exists() {
            file.clone()
        } else {
            folder.join(file)
        })?;
        files.push(
            path.strip_prefix(&folder)
                .unwrap_or(&path)
                .to_string_lossy()
                .into_owned(),
        );
    }
    let request = SyncRequest {
        choice: Choice {
            files,
            extras: args.extras,
            groups: args.groups,
            added: Vec::new(),
        },
        locked: args.locked,
        ..request(app, folder, &args.project, &args.apply)?
    };
    report(app, &request, &gpuenv_engine::sync(&app.engine, &request)?)
}

pub(super) fn add(app: &App, args: AddArgs) -> Result<()> {
    let side = args
        .conda
        .then_some(Side::Conda)
        .or(args.pip.then_some(Side::Pip));
    let request = request(
        app,
        default_folder(app)?,
        &args.project,
        &ApplyFlags::default(),
    )?;
    report(
        app,
        &request,
        &gpuenv_engine::edit_project(&app.engine, &request, &ProjectEdit::Add(args.specs, side))?,
    )
}

pub(super) fn remove(
    app: &App,
    folder: PathBuf,
    names: &[String],
    apply: &ApplyFlags,
) -> Result<()> {
    let request = request(app, folder, &ProjectFlags::default(), apply)?;
    if request.options.dry_run {
        return Err(Error::usage("`remove` has no dry run in a project")
            .hint("without `-y` it shows its plan, and asks first"));
    }
    report(
        app,
        &request,
        &gpuenv_engine::edit_project(&app.engine, &request, &ProjectEdit::Remove(names.to_vec()))?,
    )
}

pub(super) fn update(app: &App, folder: PathBuf, args: &crate::cli::ChangeArgs) -> Result<()> {
    let flags = ProjectFlags {
        gpu: args.machine.gpu().map(str::to_owned),
        channels: args.channels.clone(),
        allow_cpu_fallback: args.allow_cpu_fallback,
        ..ProjectFlags::default()
    };

    let request = SyncRequest {
        update: Some(args.specs.clone()),
        ..request(app, folder, &flags, &args.apply)?
    };
    report(app, &request, &gpuenv_engine::sync(&app.engine, &request)?)
}

/// The project whose environment a command would use without `-n` or `-p`. conda's callers mean
/// only the environment.
pub(super) fn implied(app: &App, place: &PlaceFlags) -> Option<PathBuf> {
    let environments = app.engine.environments();
    let environment = environments
        .locate(None)
        .ok()
        .filter(|_| place.to_place().is_none() && app.stand_in.is_none())?;
    environments.project_of(&environment.prefix)
}

pub(super) fn default_folder(app: &App) -> std::io::Result<PathBuf> {
    let here = std::env::current_dir()?;
    // A repository that is cloned inside a project is a project of its own.
    let is_same_repository = |folder: &PathBuf| {
        here.ancestors()
            .take_while(|inner| inner != folder)
            .all(|inner| !inner.join(".git").exists())
    };
    Ok(app
        .engine
        .environments()
        .nearest_project()
        .filter(is_same_repository)
        .unwrap_or(here))
}

fn request(
    app: &App,
    folder: PathBuf,
    flags: &ProjectFlags,
    apply: &ApplyFlags,
) -> Result<SyncRequest> {
    app.handle_signals();
    if flags.with_compat {
        app.engine.check_compat(flags.gpu.as_deref())?;
    }
    Ok(SyncRequest {
        with_compat: flags.with_compat,
        folder,
        gpu: gpu_flag(&app.engine, flags.gpu.as_deref())?,
        no_relax: flags.no_relax,
        no_check: flags.no_check,
        allow_cpu_fallback: flags.allow_cpu_fallback,
        channels: flags.channels.to_options(),
        options: app.apply_options(apply),
        command_line: app.command_line.clone(),
        ..SyncRequest::default()
    })
}

fn report(app: &App, request: &SyncRequest, synced: &Synced) -> Result<()> {
    if app.terminal.json {
        let report = match &synced.outcome {
            Outcome::AlreadySatisfied { target } => ChangeReport {
                target: Some(target),
                ..ChangeReport::default()
            },
            Outcome::Planned { proposal, .. } => ChangeReport::of(proposal),
        };
        let mut report = report.to_json(
            &synced.environment.prefix,
            request.options.dry_run,
            &app.terminal.warnings(),
            &app.engine.channel_names()?,
        );
        report["project"] = json!({"read": synced.choice, "imports": synced.imports, "lock_changes": synced.lock_changes});
        ui::print_json(&report);
        return Ok(());
    }
    if synced.imports.is_none() && synced.lock_changes.is_none() {
        app.terminal.say(closing_sentence(app, &synced.outcome));
        return Ok(());
    }
    if let Some(imports) = synced.imports {
        app.terminal.say(format_args!(
            "Checked the environment, and ran {} from the project's code.",
            count(imports, "import")
        ));
    }
    if let Some(changes) = &synced.lock_changes {
        changes
            .iter()
            .for_each(|line| app.terminal.say(format_args!("  {line}")));
        app.terminal.say("Wrote gpuenv.lock.");
    }
    app.terminal
        .say("To use it, in the project's folder: gpuenv run COMMAND, or gpuenv activate");
    Ok(())
}
