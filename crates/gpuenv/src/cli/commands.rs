//! The commands, and the options that all of them take.

use std::path::PathBuf;

use clap::{ArgAction, Args, Parser, Subcommand};

use super::{
    changing::{
        CleanArgs, CreateArgs, EnvRemoveArgs, EnvUpdateArgs, InstallArgs, LockArgs, RemoveArgs,
        RenameArgs, UpdateArgs, VariablesCommand,
    },
    config::ConfigArgs,
    pip::PipCommand,
    project::{AddArgs, ExecArgs, SyncArgs},
    reading::{DoctorArgs, ExportArgs, InfoArgs, ListArgs, RunArgs, SearchArgs, WhyArgs},
    shell::{ActivateArgs, InitArgs, ShellCommand},
    stand_in::{IgnoredArgs, StandInArgs},
};

/// A conda-compatible environment installer that gets GPUs right
#[derive(Parser)]
#[command(
    name = "gpuenv",
    version,
    args_override_self = true,
    max_term_width = 110
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub(crate) struct Global {
    /// Answer yes to every question.
    ///
    /// Without this option and without a terminal, a command that would ask fails, unless gpuenv
    /// was called by conda's or mamba's name.
    #[arg(short, long, global = true)]
    pub yes: bool,
    /// Print only warnings, errors and the data that you asked for.
    #[arg(short, long, global = true)]
    pub quiet: bool,
    /// List every package of a plan, and show all that uv prints.
    ///
    /// `-vv` also logs requests, cache decisions and solver attempts, with their times, to standard
    /// error. The log holds no credentials.
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
    /// Search for conda packages with this back end: `gpuenv`, the default, or `rattler`.
    ///
    /// Both follow the same rules for GPUs. `rattler` is slower, and is a way round a fault in the
    /// other. conda's `libmamba` and `classic` mean the default.
    #[arg(long, global = true, value_name = "NAME")]
    pub solver: Option<String>,
    /// Print the result, or the error, as one JSON document.
    #[arg(long, global = true)]
    pub json: bool,
    /// Use only what is in the cache, and do not contact the network.
    #[arg(long, global = true)]
    pub offline: bool,
    /// Use a temporary cache, so that nothing but the environment is left on disk.
    #[arg(
        long,
        global = true,
        conflicts_with = "offline",
        alias = "no-cache-dir"
    )]
    pub no_cache: bool,
    /// Ignore packages and wheels that were published after this date.
    ///
    /// A duration such as `7d` counts back from now.
    #[arg(long, global = true, value_name = "DATE")]
    pub exclude_newer: Option<String>,
    /// Install or lock builds even if they are known not to run on the target.
    #[arg(long, global = true)]
    pub allow_unsuitable: bool,
    /// Do not check the certificates of servers.
    #[arg(short = 'k', long, global = true)]
    pub insecure: bool,
    /// micromamba's `-r ROOT`.
    #[arg(skip)]
    pub root: Option<PathBuf>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make a project run on this GPU: read its files, install them, check its imports, and lock it.
    ///
    /// The environment is `DIR/.gpuenv`, and the lock `DIR/gpuenv.lock`. No other file changes. In the
    /// project's folder, other commands then use that environment unless another is named or active.
    Sync(SyncArgs),
    /// Add packages to a project's file, its lock and its environment.
    Add(AddArgs),
    /// Run a tool or a script in a cached environment of its own.
    ///
    /// A script says what it needs in a `# /// script` block (PEP 723).
    Exec(ExecArgs),
    /// Make a container image, or one squashfs file for a cluster, without a daemon and without root.
    ///
    /// It packs the project in this folder, unless you name files or an environment.
    Pack(super::pack::PackArgs),

    /// Create a new environment.
    ///
    /// Name it with `-n` or `-p`. If it exists already, gpuenv asks before replacing it, and `-y`
    /// answers that question too.
    Create(CreateArgs),
    /// Add conda packages to an environment.
    ///
    /// gpuenv changes as little else as it can. With `--gpu` and no packages, it switches the
    /// installed builds to those for another GPU. The first `install` into `base` creates that
    /// environment.
    Install(InstallArgs),
    /// Update packages or wheels to their newest versions.
    #[command(alias = "upgrade")]
    Update(UpdateArgs),
    /// Remove packages or wheels from an environment.
    ///
    /// Whatever depends on them is removed too, and so is whatever only they needed. In a
    /// project, the package also goes from the project's file and its lock.
    #[command(alias = "uninstall")]
    Remove(RemoveArgs),
    /// Give an environment another name or path.
    ///
    /// The environment is cloned and then deleted, so its revisions start afresh. The active
    /// environment cannot be renamed.
    Rename(RenameArgs),
    /// Install and remove Python wheels, choosing those that run on the GPU.
    #[command(subcommand)]
    Pip(PipCommand),
    /// Run a program in an environment, without activating it in your shell.
    ///
    /// The program gets gpuenv's input and output, and its exit status becomes gpuenv's.
    Run(RunArgs),
    /// Activate an environment in this shell.
    ///
    /// The shell has to be set up for this once, with `gpuenv shell init`.
    Activate(ActivateArgs),
    /// Leave the active environment, and return to the one that was active before.
    Deactivate,
    /// List the conda packages and the wheels in an environment.
    List(ListArgs),
    /// List the builds of a conda package, and say whether each suits the GPU.
    Search(SearchArgs),
    /// Show this machine's NVIDIA driver and devices.
    Gpu,
    /// Explain what needs a package, and why this build of it was chosen.
    Why(WhyArgs),
    /// Check that an environment will run on this machine, or on the one that `--gpu` describes.
    Doctor(DoctorArgs),
    /// Write a lock file, which fixes the exact packages for one or more kinds of machine.
    Lock(LockArgs),
    /// List, create, update, export and delete whole environments.
    #[command(subcommand)]
    Env(EnvCommand),
    /// Show gpuenv's folders, channels and virtual packages.
    Info(InfoArgs),
    /// Show and change settings.
    ///
    /// Without a subcommand, it shows them all. conda's spellings, such as `--set KEY VALUE` and
    /// `--show`, work too.
    Config(ConfigArgs),
    /// Free disk space by removing files from the cache.
    ///
    /// With no option, it removes what no environment needs to be made again offline: unused packages
    /// and wheels, images' layers and unfinished downloads.
    Clean(CleanArgs),
    /// Set a shell up so that `gpuenv activate` works in it.
    #[command(subcommand)]
    Shell(ShellCommand),
    /// Create a folder in which programs that call conda or mamba find gpuenv instead.
    StandIn(StandInArgs),
    /// Print a script that completes gpuenv's commands in a shell.
    ///
    /// In bash, zsh and fish it completes the names of environments too.
    Completions {
        /// Print the script for this shell.
        shell: clap_complete::Shell,
    },
    /// The same as `shell init`
    #[command(hide = true)]
    Init(InitArgs),
    /// Print the manual page
    #[command(hide = true)]
    Manpage,
    /// Accepted for conda's scripts; does nothing
    #[command(hide = true)]
    Tos(IgnoredArgs),
    /// Accepted for micromamba's scripts; does nothing
    #[command(hide = true)]
    SelfUpdate(IgnoredArgs),
}

#[derive(Subcommand)]
pub(crate) enum EnvCommand {
    /// List the environments, including those that conda and mamba made.
    List {
        /// Print only the names.
        #[arg(long, conflicts_with = "json")]
        names: bool,
    },
    /// Create an environment from a file, which is `environment.yml` by default.
    ///
    /// It asks only before it replaces an environment.
    Create(CreateArgs),
    /// Change an environment to match a file, which is `environment.yml` by default.
    ///
    /// It does not ask first.
    Update(EnvUpdateArgs),
    /// Print a file from which an environment can be created again.
    ///
    /// The forms without build strings gain a marker package that keeps the choice between CPU and
    /// CUDA builds.
    Export(ExportArgs),
    /// Delete an environment. Your own files in its folder stay.
    Remove(EnvRemoveArgs),
    /// Show and change an environment's own settings.
    #[command(subcommand)]
    Config(EnvConfigCommand),
}

#[derive(Subcommand)]
pub(crate) enum EnvConfigCommand {
    /// Show and change the variables that `activate` and `run` set for an environment.
    #[command(subcommand)]
    Vars(VariablesCommand),
}
