//! The arguments of `pip`, in pip's own spellings.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::flags::{ApplyFlags, PlaceFlags};

#[derive(Subcommand)]
pub(crate) enum PipCommand {
    /// Install wheels, choosing those that run on the GPU.
    ///
    /// The options are spelt as pip's are, so `-c` and `-f` do not have conda's meanings here. Like
    /// pip, this command does not ask before it changes the environment. Use `--dry-run` to see the
    /// plan first.
    Install(Box<PipInstallArgs>),
    /// Remove wheels from an environment.
    ///
    /// It asks first, and then removes only the named wheels, even if others need them.
    Uninstall(PipUninstallArgs),
    /// List an environment's Python distributions, as `pip list` does.
    List(PlaceFlags),
    /// Print an environment's Python distributions as requirements, as `pip freeze` does.
    Freeze(PlaceFlags),
}

#[derive(Args)]
pub(crate) struct PipInstallArgs {
    /// Name what to install, such as `torch`, `'jax[cuda12]>=0.5'`, a URL or a folder.
    #[arg(value_name = "REQUIREMENT", required_unless_present_any = ["requirement", "editable"])]
    pub packages: Vec<String>,
    #[command(flatten)]
    pub place: PlaceFlags,
    /// Install what this requirements file lists.
    ///
    /// You can repeat this option.
    #[arg(short, long, value_name = "FILE", alias = "requirements")]
    pub requirement: Vec<String>,
    /// Keep to the versions that this constraints file allows.
    ///
    /// You can repeat this option.
    #[arg(short, long, value_name = "FILE")]
    pub constraint: Vec<String>,
    /// Install the project in this folder so that edits to it take effect at once.
    ///
    /// You can repeat this option.
    #[arg(short, long, value_name = "PATH")]
    pub editable: Vec<String>,
    /// Update the named wheels to their newest versions.
    #[arg(short = 'U', long)]
    pub upgrade: bool,
    /// Install the named wheels again, even if they are installed already.
    #[arg(long)]
    pub force_reinstall: bool,
    /// Add nvcc and all else that it takes to compile for the environment's own CUDA.
    ///
    /// That is a host compiler, ninja and CUDA's headers. It never changes a GPU build, and the
    /// environment remembers it.
    #[arg(long)]
    pub with_nvcc: bool,

    /// Add NVIDIA's forward-compatibility library, with which an old data-centre driver runs a newer CUDA.
    #[arg(long)]
    pub with_compat: bool,
    /// Choose builds for this GPU, such as `a100`, `12.4,sm_86` or `none`, instead of this
    /// machine's.
    ///
    /// A target names the CUDA version that the driver supports (`12.4`), the devices (`a100`,
    /// `sm_86`), or both (`13.0,v100,h100`). `none` means no GPU, and `@FILE` reads the saved
    /// output of `gpuenv gpu --json`. An environment remembers its target until you pass `auto`.
    #[arg(long, value_name = "TARGET")]
    pub gpu: Option<String>,
    /// Fail rather than install a wheel that does not use the GPU.
    #[arg(long)]
    pub require_gpu: bool,
    /// Allow a CPU build to replace an installed CUDA build, and ignore the `require_gpu` setting.
    #[arg(long, conflicts_with = "require_gpu")]
    pub allow_cpu_fallback: bool,
    /// Use this package index instead of the default one.
    #[arg(short, long, value_name = "URL")]
    pub index_url: Option<String>,
    /// Use this package index as well.
    ///
    /// You can repeat this option.
    #[arg(long, value_name = "URL")]
    pub extra_index_url: Vec<String>,
    /// Look for wheels in this folder, or on this page of links.
    ///
    /// You can repeat this option.
    #[arg(short, long, value_name = "PLACE")]
    pub find_links: Vec<String>,
    /// Use no package index, and look only where `--find-links` says.
    #[arg(long)]
    pub no_index: bool,
    /// Do not check this host's certificate.
    ///
    /// You can repeat this option.
    #[arg(long, value_name = "HOST")]
    pub trusted_host: Vec<String>,
    /// Allow pre-releases.
    #[arg(long)]
    pub pre: bool,
    /// Install only the named wheels, without their dependencies.
    #[arg(long)]
    pub no_deps: bool,
    /// Build source packages against the environment itself, instead of a temporary one.
    #[arg(long)]
    pub no_build_isolation: bool,
    /// Always build these projects from source. `:all:` stands for every project.
    #[arg(long, value_name = "NAMES")]
    pub no_binary: Vec<String>,
    /// Never build these projects from source. `:all:` stands for every project.
    #[arg(long, value_name = "NAMES")]
    pub only_binary: Vec<String>,
    /// Take an older release that has a wheel, rather than build a newer one.
    #[arg(long)]
    pub prefer_binary: bool,
    /// Install only files whose hashes the requirements list.
    #[arg(long)]
    pub require_hashes: bool,
    /// Say how several indexes are searched, as in uv.
    ///
    /// By default a project comes from the first index that has it, and extra indexes are asked
    /// first. `unsafe-best-match` is pip's way: it takes the best version of all indexes, even a
    /// public project that has the name of a private one.
    #[arg(long, value_name = "STRATEGY")]
    pub index_strategy: Option<String>,
    /// With `subprocess`, ask the `keyring` program for the passwords of indexes.
    #[arg(long, value_name = "PROVIDER")]
    pub keyring_provider: Option<String>,
    /// Keep the tools of isolated builds to the versions that this file allows.
    ///
    /// You can repeat this option.
    #[arg(long, value_name = "FILE")]
    pub build_constraint: Vec<String>,
    /// Pass this setting to the builds of sources.
    ///
    /// You can repeat this option.
    #[arg(
        short = 'C',
        long,
        value_name = "KEY=VALUE",
        allow_hyphen_values = true
    )]
    pub config_settings: Vec<String>,
    /// Take only files that were uploaded before this time, or longer ago than a duration such as `P7D`.
    #[arg(long, value_name = "TIME")]
    pub uploaded_prior_to: Option<String>,
    /// Allow pre-releases of these projects. `:all:` stands for every project.
    #[arg(long, value_name = "NAMES")]
    pub all_releases: Vec<String>,
    /// Never take pre-releases of these projects. `:all:` stands for every project.
    #[arg(long, value_name = "NAMES")]
    pub only_final: Vec<String>,
    #[command(flatten)]
    pub apply: ApplyFlags,
    // pip's flags for what gpuenv does anyway.
    #[arg(long, hide = true, aliases = ["no-compile", "no-input", "disable-pip-version-check"])]
    no_warn_script_location: bool,
}

#[derive(Args)]
pub(crate) struct PipUninstallArgs {
    /// Name the wheels to remove.
    #[arg(value_name = "NAME", required_unless_present = "requirement")]
    pub names: Vec<String>,
    #[command(flatten)]
    pub place: PlaceFlags,
    /// Remove what this requirements file lists.
    ///
    /// You can repeat this option.
    #[arg(short, long, value_name = "FILE")]
    pub requirement: Vec<PathBuf>,
    #[command(flatten)]
    pub apply: ApplyFlags,
}
