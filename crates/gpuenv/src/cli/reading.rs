//! The arguments of the commands that read.

use std::{ffi::OsString, path::PathBuf};

use clap::Args;

use super::flags::{ChannelFlags, MachineFlags, PlaceFlags};

#[derive(Args)]
pub(crate) struct RunArgs {
    #[command(flatten)]
    pub place: PlaceFlags,
    /// Run the program in this folder.
    #[arg(long, value_name = "PATH")]
    pub cwd: Option<PathBuf>,
    // Output is never captured.
    #[arg(long, hide = true, alias = "live-stream")]
    no_capture_output: bool,
    /// Give the program and its arguments.
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub words: Vec<OsString>,
}

#[derive(Args)]
pub(crate) struct ListArgs {
    /// List only the packages whose names match this regular expression.
    pub regex: Option<String>,
    #[command(flatten)]
    pub place: PlaceFlags,
    /// Require the expression to match the whole name.
    #[arg(short, long)]
    pub full_name: bool,
    /// Print the packages' URLs, as a file that `gpuenv create -f` reads.
    #[arg(long, conflicts_with_all = ["export", "revisions"])]
    pub explicit: bool,
    /// Add each package's MD5 hash to the output of `--explicit`.
    #[arg(long, requires = "explicit", conflicts_with = "sha256")]
    pub md5: bool,
    /// Add each package's SHA-256 hash to the output of `--explicit`.
    #[arg(long, requires = "explicit")]
    pub sha256: bool,
    /// Print names, versions and builds, as a file that `gpuenv create -f` reads.
    #[arg(short, long)]
    pub export: bool,
    /// List the environment's revisions, which are its states after each change.
    #[arg(short, long)]
    pub revisions: bool,
    /// Show each package below those that need it.
    #[arg(long, conflicts_with_all = ["regex", "explicit", "export", "revisions", "no_pip"])]
    pub tree: bool,
    /// Print a bill of materials in CycloneDX's JSON, with hashes, licences and dependencies.
    #[arg(long, conflicts_with_all = ["explicit", "export", "revisions", "no_pip", "tree"])]
    pub sbom: bool,

    /// With `--sbom`, describe this lock file instead of an environment. `-f FILE` says the same.
    #[arg(long, value_name = "FILE", requires = "sbom", conflicts_with_all = ["name", "prefix", "regex"])]
    pub file: Option<PathBuf>,

    /// Leave out the wheels.
    #[arg(long)]
    pub no_pip: bool,
}

#[derive(Args)]
pub(crate) struct SearchArgs {
    /// Name the package, as in `pytorch`, `'pytorch>=2.5'` or `'cuda-*'`.
    pub spec: String,
    #[command(flatten)]
    pub machine: MachineFlags,
    #[command(flatten)]
    pub channels: ChannelFlags,
    /// Show each build's URL, size and dependencies as well.
    #[arg(short, long)]
    pub info: bool,
}

#[derive(Args)]
pub(crate) struct WhyArgs {
    /// Name the package or wheel to explain.
    pub package: String,
    /// Explain what a request for these packages would get, instead of what is installed.
    #[arg(value_name = "SPEC")]
    pub specs: Vec<String>,
    #[command(flatten)]
    pub place: PlaceFlags,
    /// Explain what this file would get, instead of what is installed.
    #[arg(short, long = "file", value_name = "FILE")]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub machine: MachineFlags,
    #[command(flatten)]
    pub channels: ChannelFlags,
}

#[derive(Args)]
pub(crate) struct DoctorArgs {
    #[command(flatten)]
    pub place: PlaceFlags,
    /// Check for this GPU, such as `a100` or `12.4,sm_86`.
    ///
    /// The default is this machine's GPU, or else the one that the environment was made for.
    #[arg(long, value_name = "TARGET")]
    pub gpu: Option<String>,
    /// Check the hash of every file, instead of only its size.
    #[arg(long)]
    pub verify: bool,
    /// Restore the files that are missing or modified.
    #[arg(long)]
    pub fix: bool,
    /// Also try the environment on this machine's GPUs, which runs its code
    #[arg(long, conflicts_with = "gpu")]
    pub launch: bool,
    /// How long each of those checks may take
    #[arg(
        long,
        value_name = "SECONDS",
        requires = "launch",
        default_value_t = 120
    )]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    pub launch_timeout: u64,
}

#[derive(Args)]
pub(crate) struct ExportArgs {
    #[command(flatten)]
    pub place: PlaceFlags,
    /// List only the packages that you asked for, without their dependencies.
    #[arg(long)]
    pub from_history: bool,
    /// List versions without build strings.
    #[arg(long, alias = "no-build")]
    pub no_builds: bool,
    /// List what you asked for, at the installed versions, in a form for any platform and GPU.
    #[arg(long, conflicts_with = "explicit")]
    pub portable: bool,
    /// Print URLs with hashes instead of an environment file.
    #[arg(short, long, conflicts_with_all = ["from_history", "no_builds", "json"])]
    pub explicit: bool,
    /// Write to this file instead of standard output.
    #[arg(short, long)]
    pub file: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct InfoArgs {
    /// List the environments.
    #[arg(short, long)]
    pub envs: bool,
    /// Print only the path of the `base` environment.
    #[arg(long, alias = "root")]
    pub base: bool,
    // Everything is shown anyway.
    #[arg(short, long, hide = true, short_alias = 's', alias = "system")]
    all: bool,
}
