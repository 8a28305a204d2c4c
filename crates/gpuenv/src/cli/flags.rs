//! The groups of flags that several commands share, and what each means to the engine.

use std::path::PathBuf;

use clap::Args;
use gpuenv_engine::{ApplyOptions, ChannelOptions, Engine, Place, Result};
use gpuenv_manifest::{ChannelPriority, Settings};
use gpuenv_solve::targeting::Flag;
use rattler_conda_types::Subdir;

/// Which environment. With neither flag: the active one, else the nearest project's, else `base`.
#[derive(Args, Clone, Default)]
pub(crate) struct PlaceFlags {
    /// Use the environment that has this name.
    ///
    /// Without `-n` or `-p`, a command uses the active environment, or else that of the nearest project that
    /// you have synced, or else `base`. Creating and deleting an environment have no such default.
    #[arg(short, long, conflicts_with = "prefix")]
    pub name: Option<String>,
    /// Use the environment at this path.
    #[arg(short, long, value_name = "PATH")]
    pub prefix: Option<PathBuf>,
}

#[derive(Args, Clone, Default)]
pub(crate) struct ChannelFlags {
    /// Search this channel before the configured ones, which are `conda-forge` by default.
    ///
    /// You can repeat this option.
    #[arg(short, long = "channel", value_name = "CHANNEL")]
    pub channels: Vec<String>,
    /// Search only the channels that `-c` names.
    #[arg(long)]
    pub override_channels: bool,
    /// Take each package only from the first channel that has it.
    #[arg(long, conflicts_with = "no_channel_priority")]
    pub strict_channel_priority: bool,
    /// Take the newest version of each package, whichever channel has it.
    #[arg(long)]
    pub no_channel_priority: bool,
}

#[derive(Args, Clone, Default)]
pub(crate) struct MachineFlags {
    /// Choose builds for this GPU, such as `a100`, `12.4,sm_86` or `none`, instead of this
    /// machine's.
    ///
    /// A target names the CUDA version that the driver supports (`12.4`), the devices (`a100`,
    /// `sm_86`), or both (`13.0,v100,h100`). AMD's cards stand alone (`mi300x`, `gfx1100`).
    /// `none` means no GPU, and `@FILE` reads the saved
    /// output of `gpuenv gpu --json`. An environment remembers its target until you pass `auto`.
    /// With `--download-only`, repeat this option to fetch for several.
    #[arg(long = "gpu", id = "gpu", value_name = "TARGET")]
    pub gpus: Vec<String>,
    /// Choose packages for another platform, such as `linux-aarch64`.
    ///
    /// An install for another platform does not run the packages' link scripts, and warns of that.
    #[arg(long, alias = "subdir")]
    pub platform: Option<Subdir>,
}

#[derive(Args, Clone, Default)]
pub(crate) struct ApplyFlags {
    /// Show the plan, and change nothing.
    #[arg(short, long)]
    pub dry_run: bool,
    /// Download into the cache, and leave the environment as it is.
    #[arg(long)]
    pub download_only: bool,
    /// Copy files from the cache instead of linking them.
    #[arg(long, alias = "always-copy")]
    pub copy: bool,
    /// Compile Python's bytecode now instead of at the first import.
    #[arg(long, alias = "pyc")]
    pub compile_pyc: bool,
    /// Change the environment even if `conda-meta/frozen` marks it as frozen.
    #[arg(long)]
    pub override_frozen: bool,
}

impl PlaceFlags {
    pub(crate) fn to_place(&self) -> Option<Place> {
        let by_path = self.prefix.clone().map(Place::Path);
        by_path.or_else(|| self.name.clone().map(Place::Name))
    }
}

impl MachineFlags {
    /// As with other options, the last one counts.
    pub(crate) fn gpu(&self) -> Option<&str> {
        self.gpus.last().map(String::as_str)
    }
}

impl ChannelFlags {
    pub(crate) fn to_options(&self) -> ChannelOptions {
        let priority = if self.strict_channel_priority {
            Some(ChannelPriority::Strict)
        } else if self.no_channel_priority {
            Some(ChannelPriority::Disabled)
        } else {
            None
        };
        ChannelOptions {
            names: self.channels.clone(),
            only_these: self.override_channels,
            priority,
        }
    }
}

impl ApplyFlags {
    /// `yes` is whether the user said `-y`, by flag or by setting.
    pub(crate) fn to_options(&self, yes: bool, settings: &Settings) -> ApplyOptions {
        ApplyOptions {
            dry_run: self.dry_run || settings.dry_run,
            download_only: self.download_only || settings.download_only,
            copy: self.copy,
            compile_pyc: self.compile_pyc || settings.compile_pyc,
            override_frozen: self.override_frozen,
            assume_yes: yes,
            may_replace: yes,
        }
    }
}

/// Reads the value of `--gpu`, if it was given.
pub(crate) fn gpu_flag(engine: &Engine, value: Option<&str>) -> Result<Option<Flag>> {
    value.map(|text| engine.read_gpu_flag(text)).transpose()
}
