//! `lock`.

use std::path::Path;

use gpuenv_engine::{LockRequest, LockedTarget, Place, Result};
use serde_json::{Value, json};

use crate::{app::App, cli::LockArgs, ui};

pub(super) fn run(app: &App, args: &LockArgs) -> Result<()> {
    let targets = args.gpu.iter().map(|text| app.engine.read_gpu_flag(text));
    let place = args
        .prefix
        .clone()
        .map(Place::Path)
        .or_else(|| args.name.clone().map(Place::Name));
    let targets = targets.collect::<Result<Vec<_>>>()?;
    for target in args.gpu.iter().filter(|_| args.with_compat) {
        app.engine.check_compat(Some(target))?;
    }
    let path = args.output.to_string_lossy();
    if place.is_none()
        && args.files.is_empty()
        && args.requirements.is_empty()
        && let Some(folder) = project_folder(app, args)
    {
        if args.same_versions || args.with_nvcc || args.with_compat {
            return Err(gpuenv_engine::Error::usage(
                "`--same-versions`, `--with-nvcc` and `--with-compat` do not apply \
                 to a project's lock",
            )
            .hint("name the files with `-f` or `--requirements`, and another lock with `-o`"));
        }
        let request = gpuenv_engine::SyncRequest {
            folder,
            locked: args.check,
            require_gpu: args.require_gpu,
            allow_cpu_fallback: args.allow_cpu_fallback,
            update: args.update.clone(),
            channels: args.channels.to_options(),
            options: gpuenv_engine::ApplyOptions {
                dry_run: args.dry_run,
                ..Default::default()
            },
            ..Default::default()
        };
        let changes = gpuenv_engine::lock_project(&app.engine, &request, &targets, &args.platform)?;
        report(
            app,
            args,
            &gpuenv_engine::WrittenLock {
                changes,
                ..Default::default()
            },
            &format!("Wrote {path}. To install it: gpuenv sync"),
        );
        return Ok(());
    }
    let mut files = args.files.clone();
    // With only pip's files named, an environment file that is there still says what conda gives.
    let default_file = Path::new("environment.yml");
    if files.is_empty()
        && place.is_none()
        && (args.requirements.is_empty() || default_file.exists())
    {
        files.push(default_file.into());
    }
    let is_required_by_setting = app.engine.settings().require_gpu && !args.allow_cpu_fallback;
    let request = LockRequest {
        files,
        requirements: args.requirements.clone(),
        environment: place
            .map(|place| app.engine.open(Some(&place)))
            .transpose()?,
        targets,
        dry_run: args.dry_run,
        platforms: args.platform.clone(),
        path: args.output.clone(),
        update: args.update.clone(),
        same_versions: args.same_versions,
        with_nvcc: args.with_nvcc,
        with_compat: args.with_compat,
        require_gpu: args.require_gpu || is_required_by_setting,
        channels: args.channels.to_options(),
    };
    let written = if args.check {
        gpuenv_engine::check_lock(&app.engine, &request)?;
        Default::default()
    } else {
        gpuenv_engine::lock(&app.engine, &request)?
    };
    report(
        app,
        args,
        &written,
        &format!("Wrote {path}. To install it: gpuenv create -n NAME -f {path}"),
    );
    Ok(())
}

/// The folder of the project whose lock is meant: one that `sync` has locked, or else one without a
/// lock and without an environment.yml, whose files are then found as `sync` finds them.
fn project_folder(app: &App, args: &LockArgs) -> Option<std::path::PathBuf> {
    if args.output != Path::new("gpuenv.lock") {
        return None;
    }
    let here = std::env::current_dir().ok()?;
    let folder = if args.output.exists() {
        Some(here.clone())
    } else {
        app.engine.environments().nearest_project()
    };
    let is_first_lock = !args.output.exists() && !Path::new("environment.yml").exists();
    folder
        .filter(|folder| gpuenv_engine::is_projects_lock(&folder.join(&args.output)))
        .or(is_first_lock.then_some(here))
}

fn report(app: &App, args: &LockArgs, written: &gpuenv_engine::WrittenLock, closing: &str) {
    let path = args.output.to_string_lossy();
    let mut report = json!({"success": true, "path": path});
    if args.check {
        app.terminal.say(format_args!("{path} is up to date."));
    } else {
        written
            .changes
            .iter()
            .for_each(|line| app.terminal.say(format_args!("  {line}")));
        app.terminal.say(if args.dry_run {
            "This was a dry run; nothing was written."
        } else {
            closing
        });
        report["environments"] = written.targets.iter().map(target_json).collect();
        report["changes"] = json!(written.changes);
        report["warnings"] = json!(app.terminal.warnings());
    }
    if app.terminal.json {
        ui::print_json(&report);
    }
}

fn target_json(locked: &LockedTarget) -> Value {
    json!({
        "name": locked.name,
        "platform": locked.platform,
        "target": locked.target,
        "toolkit": locked.toolkit,
        "choices": locked.choices,
        "packages": locked.packages,
    })
}
