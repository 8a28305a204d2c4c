//! gpuenv: a conda-compatible environment installer that gets GPUs right.
//!
//! This crate is the command line alone. `cli` defines the arguments, `commands` turns them into
//! requests for `gpuenv-engine`, `render` puts the answers into words or JSON, and `ui` owns the
//! terminal.

mod app;
mod cli;
mod commands;
mod logging;
#[cfg(test)]
mod reference;
mod render;
mod signals;
mod stand_in;
mod ui;

use std::{
    ffi::OsString,
    process::{Command, ExitCode},
    sync::Arc,
};

use clap::error::ErrorKind;
use gpuenv_engine::{Error, ErrorCode};
use gpuenv_gpu::{launch, probe};

use crate::{app::App, cli::Cli, stand_in::StandIn, ui::Terminal};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let mut words: Vec<_> = std::env::args_os().collect();
    if let [_, first, library] = &words[..]
        && first == probe::CHILD_ARGUMENT
    {
        probe::run_child(library);
        return ExitCode::SUCCESS;
    }
    if let [_, first, job @ ..] = &words[..]
        && first == launch::CHILD_ARGUMENT
    {
        return launch::run_child(job);
    }
    return_freed_memory();
    let stand_in = StandIn::recognize(&mut words);
    let cli = parse_or_exit(&words, stand_in.as_ref());
    let terminal = Arc::new(Terminal::new(&cli.global));
    if cli.global.verbose > 1 {
        logging::start();
    }
    let outcome = App::new(&cli.global, &words, stand_in, Arc::clone(&terminal))
        .and_then(|app| commands::dispatch(&app, cli.command));
    outcome.unwrap_or_else(|error| ui::report_error(&error, terminal.json).into())
}

fn parse_or_exit(typed: &[OsString], stand_in: Option<&StandIn>) -> Cli {
    let mut words = typed.to_vec();
    if let Some(stand_in) = stand_in
        && typed.get(1).is_some_and(|word| word == "pack")
    {
        run_conda_plug_in(stand_in, "pack", &typed[2..]);
    }
    cli::respell(&mut words, stand_in.is_some());
    cli::parse(&words).unwrap_or_else(|error| {
        let wants_json = words.iter().any(|word| word == "--json");
        if let Some(stand_in) = stand_in {
            answer_as(stand_in, &error, typed);
        }
        if !error.use_stderr() {
            exit_with_help(&error);
        }
        if let Some(advised) = cli::with_advice(&error) {
            std::process::exit(ui::report_error(&advised, wants_json).into());
        }
        if wants_json {
            let text = error.render().to_string();
            let message = text
                .lines()
                .next()
                .unwrap_or_default()
                .trim_start_matches("error: ");
            let usage = Error::usage(message).hint("`gpuenv help` lists commands and flags");
            ui::print_json(&render::error_json(&usage));
        }
        error.exit()
    })
}

/// Does not return if the other tool has its own answer to a line that is no command of gpuenv's.
fn answer_as(stand_in: &StandIn, error: &clap::Error, words: &[OsString]) {
    if error.kind() == ErrorKind::DisplayVersion {
        ui::print(stand_in.tool.version_line());
        let status =
            ui::check_output().map_or_else(|error| ui::report_error(&error, false), |()| 0);
        std::process::exit(status.into());
    }
    if let [_, command, arguments @ ..] = words
        && let Some(unknown) = cli::unknown_word(error)
        && command == unknown
    {
        run_conda_plug_in(stand_in, unknown, arguments);
    }
}

/// `conda pack` is the program `conda-pack`. This returns only if that is not installed.
fn run_conda_plug_in(stand_in: &StandIn, name: &str, arguments: &[OsString]) {
    if let Ok(program) = which::which(format!("conda-{name}")) {
        let mut command = Command::new(&program);
        command.args(arguments).env("CONDA_EXE", &stand_in.program);
        let cause = commands::become_command(&mut command);
        let message = format!("could not run {}: {cause}", program.display());
        std::process::exit(ui::report_error(&Error::new(ErrorCode::NotRun, message), false).into());
    }
}

/// Prints the help or the version. clap's own exit would not notice that it was lost.
fn exit_with_help(help: &clap::Error) -> ! {
    let status = match help
        .print()
        .or_else(|failure| ui::judge_output_failure(&failure))
    {
        Ok(()) => 0,
        Err(error) => ui::report_error(&error, false),
    };
    std::process::exit(status.into())
}

/// zstd's large buffers come from glibc, which by default keeps a freed one for every thread.
fn return_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it sets a number, before there is another thread.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
    }
}
