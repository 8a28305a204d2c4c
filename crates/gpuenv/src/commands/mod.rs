//! One file for each command. It turns arguments into a request, and shows the engine's answer.

mod boilerplate;
mod changing;
mod clean;
mod config;
mod create;
mod doctor;
mod export;
mod gpu;
mod info;
mod install;
mod list;
mod lock;
mod manual;
mod pack;
mod pip;
mod project;
mod remove;
mod rename;
mod run;
mod search;
mod shell;
mod shell_init;
mod stand_in;
mod tree;
mod update;
mod variables;
mod why;

use std::process::ExitCode;

use gpuenv_engine::Result;

pub(crate) use self::run::become_command;
use crate::{
    app::{App, threads},
    cli::{Command, EnvCommand, EnvConfigCommand},
    ui,
};

/// `doctor` makes thousands of small reads, which mostly wait for the disk.
const FEWEST_DOCTOR_THREADS: usize = 16;

pub(crate) fn dispatch(app: &App, command: Command) -> Result<ExitCode> {
    start_threads_for(app, &command)?;
    if app.stand_in.is_some() {
        // conda always has a `base`. Where none can be made, only a command that needs it fails.
        let _ = gpuenv_engine::provide_base(&app.engine);
    }
    let status = run_command(app, command)?;
    ui::check_output()?;
    Ok(status)
}

fn start_threads_for(app: &App, command: &Command) -> Result<()> {
    match command {
        // A project may have to be synced first.
        Command::Run(args) if project::implied(app, &args.place).is_some() => {
            threads::start_pool(threads::usual_count())
        }
        // These have to start quickly, and have parallel work only when they undo a crashed change.
        Command::Run(_)
        | Command::Shell(_)
        | Command::Init(_)
        | Command::Activate(_)
        | Command::Deactivate
        | Command::Gpu
        | Command::Config(_)
        | Command::Completions { .. }
        | Command::Manpage => threads::use_only_this_one(),
        Command::Doctor(_) => {
            threads::start_pool(threads::usual_count().max(FEWEST_DOCTOR_THREADS))
        }
        _ => threads::start_pool(threads::usual_count()),
    }
}

fn run_command(app: &App, command: Command) -> Result<ExitCode> {
    match command {
        // These have exit statuses of their own.
        Command::Run(args) => return run::run(app, &args),
        Command::Doctor(args) => return doctor::run(app, &args),
        Command::Exec(args) => return run::exec(app, args),
        Command::Sync(args) => project::sync(app, args)?,
        Command::Pack(args) => pack::run(app, args)?,
        Command::Add(args) => project::add(app, args)?,

        Command::Create(args) => create::run(app, &args)?,
        Command::Install(args) => install::run(app, &args)?,
        Command::Update(args) => update::run(app, args)?,
        Command::Remove(args) => remove::run(app, &args)?,
        Command::Rename(args) => rename::run(app, &args)?,
        Command::Pip(command) => pip::run(app, &command)?,
        Command::Env(command) => dispatch_env(app, command)?,
        Command::Activate(_) | Command::Deactivate => return Err(shell::missing_hook(app)),
        Command::List(args) => list::run(app, &args)?,
        Command::Search(args) => search::run(app, &args)?,
        Command::Gpu => gpu::run(app)?,
        Command::Why(args) => why::run(app, &args)?,
        Command::Lock(args) => lock::run(app, &args)?,
        Command::Info(args) => info::run(app, &args)?,
        Command::Config(args) => config::run(app, args)?,
        Command::Clean(args) => clean::run(app, &args)?,
        Command::Shell(command) => shell::run(app, command)?,
        Command::Init(args) => shell::init(app, args)?,
        Command::StandIn(args) => stand_in::run(app, &args)?,
        Command::Tos(_) => boilerplate::accept_terms(app),
        Command::SelfUpdate(_) => boilerplate::update_tool(app),
        Command::Completions { shell } => manual::print_completions(shell),
        Command::Manpage => manual::print_page()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn dispatch_env(app: &App, command: EnvCommand) -> Result<()> {
    match command {
        EnvCommand::Create(args) => create::run_from_file(app, args)?,
        EnvCommand::Update(args) => update::run_from_file(app, args)?,
        EnvCommand::Remove(args) => remove::delete_environment(app, &args.place, &args.apply)?,
        EnvCommand::List { names: true } => info::list_names(app),
        EnvCommand::List { names: false } => info::list_environments(app),
        EnvCommand::Export(args) => export::run(app, &args)?,
        EnvCommand::Config(EnvConfigCommand::Vars(command)) => variables::run(app, command)?,
    }
    Ok(())
}
