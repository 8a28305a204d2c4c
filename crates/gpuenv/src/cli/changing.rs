//! The arguments of the commands that write.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use rattler_conda_types::Subdir;

use super::flags::{ApplyFlags, ChannelFlags, MachineFlags, PlaceFlags};

#[derive(Args, Clone, Default)]
pub(crate) struct ChangeArgs {
    /// Name the conda packages, such as `numpy` or `'python>=3.11'`, or give package files.
    #[arg(value_name = "SPEC")]
    pub specs: Vec<String>,
    #[command(flatten)]
    pub place: PlaceFlags,
    /// Read the packages from an `environment.yml`, a list of specs, an `@EXPLICIT` list or a lock
    /// file.
    ///
    /// Give a path or a URL. You can repeat this option.
    #[arg(short, long = "file", value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Add the wheels that a `requirements.txt`, `pyproject.toml` or `pylock.toml` asks for.
    ///
    /// `FILE[EXTRA]` adds one of a project's extras. You can repeat this option, but not combine it
    /// with a lock file or package files as input.
    #[arg(long, value_name = "FILE")]
    pub requirements: Vec<PathBuf>,
    /// Add nvcc and all else that it takes to compile for the environment's own CUDA.
    ///
    /// That is a host compiler, ninja and CUDA's headers. It never changes a GPU build, and the
    /// environment remembers it.
    #[arg(long)]
    pub with_nvcc: bool,

    /// Add NVIDIA's forward-compatibility library, with which an old data-centre driver runs a newer CUDA.
    ///
    /// The environment remembers it.
    #[arg(long)]
    pub with_compat: bool,

    #[command(flatten)]
    pub machine: MachineFlags,
    /// Fail rather than fall back to a CPU build.
    #[arg(long)]
    pub require_gpu: bool,
    /// Allow a CPU build to replace an installed CUDA build, and ignore the `require_gpu` setting.
    #[arg(long, conflicts_with = "require_gpu")]
    pub allow_cpu_fallback: bool,
    #[command(flatten)]
    pub channels: ChannelFlags,
    /// Install only the named conda packages, without their dependencies.
    ///
    /// The builds must still suit the environment's Python.
    #[arg(long)]
    pub no_deps: bool,
    /// Install only what the named conda packages need, and count that as asked for.
    ///
    /// A named package is installed only if another one needs it. If it is installed already, it
    /// stays as it is.
    #[arg(long, conflicts_with = "no_deps")]
    pub only_deps: bool,
    /// Loosen a file that no longer solves, or that comes from another system, as little as
    /// possible.
    #[arg(long)]
    pub relax: bool,
    /// Install this category of a conda-lock file instead of `main`.
    ///
    /// You can repeat this option.
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub category: Vec<String>,
    /// Ignore the pins in `conda-meta/pinned` and in the `pinned_packages` setting.
    #[arg(long)]
    pub no_pin: bool,
    /// Install this environment of a lock file instead of the best one for the machine.
    #[arg(long, value_name = "NAME")]
    pub lock_environment: Option<String>,
    #[command(flatten)]
    pub apply: ApplyFlags,
    // Other tools' flags for what gpuenv does anyway.
    #[arg(long, hide = true, aliases = ["no-pyc",  "no-update-deps", "satisfied-skip-solve"], short = 'S')]
    pub freeze_installed: bool,
}

impl ChangeArgs {
    pub(crate) fn names_nothing(&self) -> bool {
        self.specs.is_empty() && self.files.is_empty() && self.requirements.is_empty()
    }
}

#[derive(Args)]
pub(crate) struct CreateArgs {
    #[command(flatten)]
    pub change: ChangeArgs,
    /// Copy the environment that has this name or path.
    ///
    /// The copy gets its target, its variables and the files that pip installed. You cannot add
    /// packages or `--gpu`.
    #[arg(long, value_name = "ENV", conflicts_with_all = ["specs", "files", "requirements", "gpu", "with_nvcc", "with_compat"])]
    pub clone: Option<String>,
    /// Leave out the packages of the `create_default_packages` setting.
    #[arg(long)]
    pub no_default_packages: bool,
    /// Replace an existing environment without asking
    #[arg(long, hide = true)]
    pub force: bool,
}

#[derive(Args)]
pub(crate) struct InstallArgs {
    #[command(flatten)]
    pub change: ChangeArgs,
    /// Go back to one of the revisions that `gpuenv list --revisions` shows.
    #[arg(long, value_name = "N", conflicts_with_all = ["specs", "files", "requirements", "gpu", "with_nvcc", "with_compat"])]
    pub revision: Option<usize>,
    /// Install the named packages again, even if they are installed already.
    #[arg(long)]
    pub force_reinstall: bool,
    /// Update every other package as well.
    #[arg(long, alias = "all", conflicts_with = "revision")]
    pub update_all: bool,
}

#[derive(Args)]
pub(crate) struct UpdateArgs {
    #[command(flatten)]
    pub change: ChangeArgs,
    /// Update every package, and drop the versions that earlier conda specs asked for.
    #[arg(short, long, alias = "update-all")]
    pub all: bool,
}

#[derive(Args)]
pub(crate) struct EnvUpdateArgs {
    #[command(flatten)]
    pub change: ChangeArgs,
    /// Remove the packages and wheels that the file no longer needs.
    #[arg(long)]
    pub prune: bool,
}

#[derive(Args)]
pub(crate) struct RemoveArgs {
    /// Name the packages or wheels to remove.
    ///
    /// A name may hold `*`. Such a pattern applies to wheels only if no conda package matches it.
    #[arg(value_name = "PACKAGE", required_unless_present_any = ["all", "files"])]
    pub specs: Vec<String>,
    #[command(flatten)]
    pub place: PlaceFlags,
    /// Delete the whole environment.
    #[arg(short, long, conflicts_with = "specs")]
    pub all: bool,
    /// Remove the packages that this file lists.
    #[arg(long = "file", short = 'f', value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Remove only the named packages, even if others need them.
    #[arg(long, aliases = ["force-remove", "no-deps"])]
    pub force: bool,
    #[command(flatten)]
    pub apply: ApplyFlags,
    // Removing needs no channel, but scripts pass the same flags to every command.
    #[arg(short, long, hide = true)]
    channel: Vec<String>,
    #[arg(long, hide = true, alias = "strict-channel-priority")]
    override_channels: bool,
}

#[derive(Args)]
pub(crate) struct EnvRemoveArgs {
    #[command(flatten)]
    pub place: PlaceFlags,
    #[command(flatten)]
    pub apply: ApplyFlags,
}

#[derive(Args)]
pub(crate) struct RenameArgs {
    #[command(flatten)]
    pub place: PlaceFlags,
    /// Give the new name or path.
    pub destination: String,
    /// Show the plan, and change nothing.
    #[arg(short, long)]
    pub dry_run: bool,
    /// Change the environment even if `conda-meta/frozen` marks it as frozen.
    #[arg(long)]
    pub override_frozen: bool,
    /// Replace an existing environment without asking
    #[arg(long, hide = true)]
    pub force: bool,
}

#[derive(Subcommand)]
pub(crate) enum VariablesCommand {
    /// List an environment's variables.
    List(PlaceFlags),
    /// Set variables for an environment.
    ///
    /// `PATH` and the variables that activation itself uses are refused.
    Set {
        /// Give each variable with its value, such as `OMP_NUM_THREADS=4`.
        #[arg(required = true, value_name = "NAME=VALUE")]
        assignments: Vec<String>,
        #[command(flatten)]
        place: PlaceFlags,
    },
    /// Remove variables from an environment.
    Unset {
        /// Name the variables to remove.
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        #[command(flatten)]
        place: PlaceFlags,
    },
}

#[derive(Args)]
pub(crate) struct LockArgs {
    /// Lock what this environment file or list of specs asks for.
    ///
    /// Without this option, `environment.yml` is read if it is there, even beside `--requirements`.
    /// You can repeat this option.
    #[arg(short, long = "file", value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Add the wheels that a `requirements.txt`, `pyproject.toml` or `pylock.toml` asks for.
    ///
    /// `FILE[EXTRA]` adds one of a project's extras. You can repeat this option, but not combine it
    /// with a lock file or package files as input.
    #[arg(long, value_name = "FILE")]
    pub requirements: Vec<PathBuf>,
    /// Lock the installed environment of this name as it is, instead of a file.
    ///
    /// Further `--gpu` targets stay as near to it as they can.
    #[arg(short, long, conflicts_with_all = ["prefix", "files", "requirements", "update"])]
    pub name: Option<String>,
    /// Lock the installed environment at this path as it is, instead of a file.
    #[arg(short, long, value_name = "PATH", conflicts_with_all = ["files", "requirements", "update"])]
    pub prefix: Option<PathBuf>,
    /// Lock for this GPU, such as `a100`, `12.4,sm_86` or `none`.
    ///
    /// You can repeat this option. The default is the existing lock's targets, or else this
    /// machine.
    #[arg(long, value_name = "TARGET")]
    pub gpu: Vec<String>,
    /// Lock for this platform, such as `linux-aarch64`.
    ///
    /// You can repeat this option. The default is the file's platforms, or else the existing
    /// lock's, or else this machine's.
    #[arg(long)]
    pub platform: Vec<Subdir>,
    /// Write the lock to this file.
    #[arg(short, long, value_name = "FILE", default_value = "gpuenv.lock")]
    pub output: PathBuf,
    /// Update these packages, or all if you name none, to their newest versions.
    ///
    /// Without this option, locked versions stay for as long as they fit.
    #[arg(long, value_name = "PACKAGE", num_args = 0..)]
    pub update: Option<Vec<String>>,
    /// Write nothing, and fail if the input, the targets or the platforms differ from the lock's.
    ///
    /// The check reads no channel.
    #[arg(long, conflicts_with = "update")]
    pub check: bool,
    /// Say what would change, and write nothing.
    #[arg(short, long, conflicts_with = "check")]
    pub dry_run: bool,
    /// Give Python and each named package or wheel one version on all targets and platforms.
    ///
    /// The command fails rather than cost a target its CUDA build. The lock does not remember this
    /// option. With `--check`, a lock whose versions differ counts as stale.
    #[arg(long)]
    pub same_versions: bool,
    /// Also lock nvcc and all else that compiling takes, for each target that has a GPU.
    ///
    /// The lock remembers this option.
    #[arg(long)]
    pub with_nvcc: bool,
    /// Also lock NVIDIA's forward-compatibility library, for each target whose driver one serves.
    ///
    /// The lock remembers this option.
    #[arg(long)]
    pub with_compat: bool,

    /// Fail if a target that has a GPU would get a CPU build.
    #[arg(long)]
    pub require_gpu: bool,
    /// Ignore the `require_gpu` setting.
    #[arg(long, conflicts_with = "require_gpu")]
    pub allow_cpu_fallback: bool,
    #[command(flatten)]
    pub channels: ChannelFlags,
}

#[derive(Args)]
pub(crate) struct CleanArgs {
    /// Remove all that `--index-cache`, `--packages` and `--tarballs` remove.
    #[arg(short, long, alias = "force-pkgs-dirs", short_alias = 'f')]
    pub all: bool,
    /// Remove the indexes of channels, and uv's cache.
    #[arg(short, long)]
    pub index_cache: bool,
    /// Remove the packages and wheels that no environment uses, and images' layers.
    ///
    /// gpuenv's own copies of uv and Python are removed too.
    #[arg(short, long)]
    pub packages: bool,
    /// Remove unfinished downloads.
    #[arg(short, long)]
    pub tarballs: bool,
    // What other tools leave in their caches, and gpuenv does not.
    #[arg(long, hide = true, short = 'l', short_aliases = ['s', 'c'], aliases = ["lock", "locks", "trash", "source-cache", "tempfiles"])]
    pub logfiles: bool,

    /// Remove only what has not been used for this long, as in `30d`, or since this date.
    #[arg(long, value_name = "AGE")]
    pub older_than: Option<String>,
    /// Say how much would be removed, and remove nothing.
    #[arg(short, long)]
    pub dry_run: bool,
}
