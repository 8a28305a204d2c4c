//! `info` and `env list`.

use std::{env, path::PathBuf};

use gpuenv_engine::{BASE, Overview, Result, active_prefix};
use gpuenv_manifest::user_condarc;
use serde_json::{Value, json};

use crate::{
    app::App,
    cli::InfoArgs,
    render,
    stand_in::{StandIn, Tool},
    ui,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(super) fn run(app: &App, args: &InfoArgs) -> Result<()> {
    if args.envs {
        list_environments(app);
    } else if app.terminal.json {
        let overview = gpuenv_engine::overview(&app.engine)?;
        let mut report = as_json(app, &overview);
        if let Some(tool) = app.tool() {
            render::add_fields(&mut report, condas_keys(app));
            if tool != Tool::Conda {
                let mambas = mambas_keys(tool, &report, &overview);
                render::add_fields(&mut report, mambas);
            }
        }
        ui::print_json(&report);
    } else if args.base {
        ui::print(installation(app).display());
    } else {
        ui::print(as_text(app, &gpuenv_engine::overview(&app.engine)?));
    }
    Ok(())
}

pub(super) fn list_environments(app: &App) {
    let environments = app.engine.environments();
    let prefixes = environments.list();
    if app.terminal.json {
        return ui::print_json(&json!({"envs": texts(&prefixes)}));
    }
    let active = active_prefix();
    let mut rows = Vec::new();
    for prefix in &prefixes {
        let name = environments.name_of(prefix).unwrap_or_default();
        let mark = if active.as_ref() == Some(prefix) {
            "*"
        } else {
            ""
        };
        rows.push(vec![name, mark.into(), prefix.display().to_string()]);
    }
    ui::print(format_args!(
        "# conda environments:\n#\n{}",
        render::table(&rows)
    ));
}

pub(super) fn list_names(app: &App) {
    let environments = app.engine.environments();
    for prefix in environments.list() {
        if let Some(name) = environments.name_of(&prefix) {
            ui::print(name);
        }
    }
}

/// conda's base is also where its scripts are, and those are what its callers are after.
fn installation(app: &App) -> PathBuf {
    match app.stand_in.as_ref().and_then(StandIn::folder) {
        Some(folder) => folder.to_owned(),
        None => app.engine.environments().base(),
    }
}

fn texts<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<String> {
    paths
        .into_iter()
        .map(|path| path.display().to_string())
        .collect()
}

fn subdir_urls(overview: &Overview) -> Vec<String> {
    let subdirs = [overview.platform.as_str(), "noarch"];
    overview
        .channels
        .iter()
        .flat_map(|channel| subdirs.map(|subdir| format!("{channel}{subdir}")))
        .collect()
}

fn as_json(app: &App, overview: &Overview) -> Value {
    let settings = app.engine.settings();
    let environments = app.engine.environments();
    let active = active_prefix();
    let base = environments.base();
    let mut virtual_packages = Vec::new();
    for package in &overview.virtual_packages {
        let name = package.name.as_normalized();
        virtual_packages.push(json!([
            name,
            package.version.to_string(),
            package.build_string.as_str()
        ]));
    }
    json!({
        "gpuenv_version": VERSION,
        "platform": overview.platform,
        "gpu_target": overview.target.target,
        "active_prefix": active.as_ref().map(|prefix| prefix.to_string_lossy()),
        "active_prefix_name": active.as_ref().map(|prefix| environments.label(prefix)),
        "default_prefix": active.as_ref().unwrap_or(&base).to_string_lossy(),
        "root_prefix": base.to_string_lossy(),
        "channels": subdir_urls(overview),
        "config_files": settings.sources,
        "envs": texts(&environments.list()),
        "envs_dirs": texts(environments.folders()),
        "pkgs_dirs": texts(app.engine.cache().all()),
        "offline": settings.offline,
        "virtual_pkgs": virtual_packages,
    })
}

fn condas_keys(app: &App) -> Value {
    let installation = installation(app);
    let own_settings = user_condarc().map(|path| path.display().to_string());
    let level = env::var("CONDA_SHLVL")
        .ok()
        .and_then(|level| level.parse().ok());
    json!({
        "conda_version": Tool::Conda.version(),
        "conda_env_version": Tool::Conda.version(),
        "conda_build_version": "not installed",
        "conda_prefix": installation.to_string_lossy(),
        "root_prefix": installation.to_string_lossy(),
        "conda_shlvl": level.unwrap_or(-1_i32),
        "rc_path": own_settings,
        "user_rc_path": own_settings,
        "sys_rc_path": app.engine.environments().root().join(".condarc").to_string_lossy(),
    })
}

/// mamba has its own names for what `report` says in conda's.
fn mambas_keys(tool: Tool, report: &Value, overview: &Overview) -> Value {
    let virtual_packages = overview
        .virtual_packages
        .iter()
        .map(render::virtual_package);
    let version_key = format!("{} version", tool.name());
    json!({
        version_key: tool.version(),
        "libmamba version": tool.version(),
        "base environment": report["root_prefix"],
        "environment": report["active_prefix_name"].as_str().unwrap_or(BASE),
        "env location": report["default_prefix"],
        "envs directories": report["envs_dirs"],
        "package cache": report["pkgs_dirs"],
        "populated config files": report["config_files"],
        "user config files": [report["user_rc_path"]],
        "virtual packages": virtual_packages.collect::<Vec<_>>(),
    })
}

fn as_text(app: &App, overview: &Overview) -> String {
    let environments = app.engine.environments();
    let virtual_packages = overview
        .virtual_packages
        .iter()
        .map(render::virtual_package);
    let active = active_prefix().map(|prefix| environments.label(&prefix));
    let stand_in = app.tool().map(|tool| {
        let folder = installation(app);
        format!(
            "{} {}, at {}",
            tool.name(),
            tool.version(),
            folder.display()
        )
    });
    let sections = [
        ("gpuenv version", vec![VERSION.into()]),
        ("standing in for", Vec::from_iter(stand_in)),
        ("platform", vec![overview.platform.to_string()]),
        ("GPU target", vec![overview.target.to_string()]),
        ("virtual packages", virtual_packages.collect()),
        ("active environment", Vec::from_iter(active)),
        ("base environment", texts([&environments.base()])),
        ("envs directories", texts(environments.folders())),
        ("caches", texts(app.engine.cache().all())),
        ("channel URLs", subdir_urls(overview)),
        ("settings from", app.engine.settings().sources.clone()),
    ];
    let mut rows = Vec::new();
    for (label, lines) in sections {
        for (index, line) in lines.into_iter().enumerate() {
            let label = if index == 0 { label } else { "" };
            rows.push(vec![label.to_owned(), line]);
        }
    }
    render::table(&rows)
}
