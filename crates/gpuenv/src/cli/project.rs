//! The arguments of the commands for projects and scripts.

use std::{ffi::OsString, path::PathBuf};

use clap::Args;

use super::flags::{ApplyFlags, ChannelFlags};

#[derive(Args)]
pub(crate) struct SyncArgs {
    /// Name the project's folder. The default is the nearest that has been synced, or else this one.
    #[arg(value_name = "DIR")]
    pub folder: Option<PathBuf>,
    /// Read this file instead of the one that gpuenv would choose. The lock remembers it.
    ///
    /// You can repeat this option.
    #[arg(
        short,
        long = "file",
        visible_alias = "requirements",
        value_name = "FILE"
    )]
    pub files: Vec<PathBuf>,
    /// Add this extra of the project. The lock remembers it.
    ///
    /// You can repeat this option.
    #[arg(long = "extra", value_name = "NAME")]
    pub extras: Vec<String>,
    /// Add this group of dependencies. The lock remembers it.
    ///
    /// You can repeat this option.
    #[arg(long = "group", value_name = "NAME")]
    pub groups: Vec<String>,
    /// Install the lock as it is, and fail if it would have to change.
    #[arg(long)]
    pub locked: bool,
    #[command(flatten)]
    pub project: ProjectFlags,
    #[command(flatten)]
    pub apply: ApplyFlags,
}

#[derive(Args, Default)]
pub(crate) struct ProjectFlags {
    /// Choose builds for this GPU, such as `a100`, `12.4,sm_86` or `none`, instead of this machine's.
    ///
    /// The environment remembers it until you pass `auto`.
    #[arg(long, value_name = "TARGET")]
    pub gpu: Option<String>,
    /// Fail rather than depart from the project's files in anything.
    #[arg(long)]
    pub no_relax: bool,
    /// Add NVIDIA's forward-compatibility library, with which an old data-centre driver runs a newer CUDA.
    #[arg(long)]
    pub with_compat: bool,

    /// Do not run `doctor` or try the project's imports.
    #[arg(long)]
    pub no_check: bool,
    /// Accept a framework's CPU build for a target with a GPU.
    #[arg(long)]
    pub allow_cpu_fallback: bool,
    #[command(flatten)]
    pub channels: ChannelFlags,
}

#[derive(Args)]
pub(crate) struct AddArgs {
    /// Name what to add, such as `einops` or `'numpy<2'`.
    #[arg(required = true, value_name = "SPEC")]
    pub specs: Vec<String>,
    /// Add conda packages. This is the default in an environment file.
    #[arg(long, conflicts_with = "pip")]
    pub conda: bool,
    /// Add wheels. This is the default in any other file.
    #[arg(long)]
    pub pip: bool,
    #[command(flatten)]
    pub project: ProjectFlags,
}

#[derive(Args)]
pub(crate) struct ExecArgs {
    /// Install this wheel. With neither this option nor `--spec`, the wheel has the command's name.
    ///
    /// You can repeat this option.
    #[arg(short, long, value_name = "REQUIREMENT")]
    pub with: Vec<String>,
    /// Install this conda package.
    ///
    /// You can repeat this option.
    #[arg(short, long, value_name = "SPEC")]
    pub spec: Vec<String>,
    /// Choose builds for this GPU, such as `a100`, `12.4,sm_86` or `none`, instead of this machine's.
    #[arg(long, value_name = "TARGET")]
    pub gpu: Option<String>,
    /// Make the environment anew, with the newest versions.
    #[arg(long)]
    pub refresh: bool,
    #[command(flatten)]
    pub channels: ChannelFlags,
    /// Give the program or the `.py` script, and its arguments.
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub words: Vec<OsString>,
}
