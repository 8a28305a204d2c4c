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
        targets: targets.collect::<Result<_>>()?,
        platforms: args.platform.clone(),
        path: args.output.clone(),
        update: args.update.clone(),
        same_versions: args.same_versions,
        with_nvcc: args.with_nvcc,
        require_gpu: args.require_gpu || is_required_by_setting,
        channels: args.channels.to_options(),
    };
    let path = args.output.to_string_lossy();
    let mut report = json!({"success": true, "path": path});
    if args.check {
        gpuenv_engine::check_lock(&app.engine, &request)?;
        app.terminal.say(format_args!("{path} is up to date."));
    } else {
        let locked = gpuenv_engine::lock(&app.engine, &request)?;
        app.terminal.say(format_args!(
            "Wrote {path}. To install it: gpuenv create -n NAME -f {path}"
        ));
        report["environments"] = locked.iter().map(target_json).collect();
        report["warnings"] = json!(app.terminal.warnings());
    }
    if app.terminal.json {
        ui::print_json(&report);
    }
    Ok(())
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
