//! `run` and `exec`: gpuenv becomes the command, so that input, signals and the exit status are its own.

use std::{
    env, io,
    process::{Command, ExitCode},
};

use gpuenv_engine::{Error, ErrorCode, Result};
use gpuenv_prefix::activation::command_in;

use crate::{app::App, cli::RunArgs, ui};

// The exit statuses that a shell gives.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

pub(super) fn run(app: &App, args: &RunArgs) -> Result<ExitCode> {
    if let Some(folder) = super::project::implied(app, &args.place) {
        gpuenv_engine::refresh_project(&app.engine, &folder, &app.command_line)?;
    }
    let environment = app
        .engine
        .environments()
        .locate(args.place.to_place().as_ref())?;
    run_in(app, environment, &args.words, args.cwd.as_deref())
}

pub(super) fn exec(app: &App, mut args: crate::cli::ExecArgs) -> Result<ExitCode> {
    let first = args.words[0].to_string_lossy().into_owned();
    let script = first
        .ends_with(".py")
        .then(|| std::path::PathBuf::from(&args.words[0]));
    if script.is_some() {
        args.words.insert(0, "python".into());
    } else if first == "python" {
        args.spec.extend(
            args.spec
                .iter()
                .all(|spec| !spec.starts_with("python"))
                .then_some(first),
        );
    } else if args.with.is_empty() && args.spec.is_empty() {
        args.with.push(first);
    }
    let request = gpuenv_engine::ExecRequest {
        script,
        wheels: args.with,
        specs: args.spec,
        gpu: crate::cli::gpu_flag(&app.engine, args.gpu.as_deref())?,
        refresh: args.refresh,
        channels: args.channels.to_options(),
        command_line: app.command_line.clone(),
    };
    run_in(
        app,
        gpuenv_engine::exec_environment(&app.engine, &request)?,
        &args.words,
        None,
    )
}

fn run_in(
    app: &App,
    environment: gpuenv_prefix::Environment,
    words: &[std::ffi::OsString],
    cwd: Option<&std::path::Path>,
) -> Result<ExitCode> {
    let environments = app.engine.environments();
    environments.refuse_moved(&environment)?;
    let read_guard = app.engine.read_guard(&environment)?;
    let prefix = environment.prefix;
    let mut command = command_in(&prefix, &|prefix| environments.label(prefix), words)?;
    // The command may run for days, and must not keep the environment from being changed.
    drop(read_guard);
    if let Some(folder) = cwd {
        env::set_current_dir(folder).map_err(|error| {
            let message = format!("could not enter {}: {error}", folder.display());
            Error::new(ErrorCode::Io, message)
        })?;
    }

    let cause = become_command(&mut command);
    let message = format!("could not run {}: {cause}", words[0].display());
    let hint = format!(
        "`gpuenv list {}` shows what is installed",
        environments.selector(&prefix)
    );
    ui::report_error(
        &Error::new(ErrorCode::NotRun, message).hint(hint),
        app.terminal.json,
    );
    match cause.kind() {
        io::ErrorKind::NotFound => Ok(NOT_FOUND.into()),
        _ => Ok(NOT_EXECUTABLE.into()),
    }
}

/// Returns only if the command cannot be started.
#[cfg(unix)]
pub(crate) fn become_command(command: &mut Command) -> io::Error {
    std::os::unix::process::CommandExt::exec(command)
}

#[cfg(not(unix))]
pub fn become_command(command: &mut Command) -> io::Error {
    // Ctrl-C is the command's to handle.
    let ignored =
        signal_hook::flag::register(signal_hook::consts::SIGINT, std::sync::Arc::default());
    match ignored.and_then(|_| command.status()) {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}
