//! The arguments of `pack`.

use std::path::PathBuf;

use clap::Args;
use rattler_conda_types::Subdir;

use super::flags::ChannelFlags;

#[derive(Args)]
pub(crate) struct PackArgs {
    /// Write the image here: `docker://HOST/NAME:TAG`, `oci:FOLDER:TAG`, `oci-archive:FILE` or `FILE.sqsh`.
    #[arg(short, long, value_name = "IMAGE")]
    pub output: String,

    /// Pack what this environment file, list or lock asks for. You can repeat this option.
    #[arg(short, long = "file", value_name = "FILE")]
    pub files: Vec<PathBuf>,

    /// Pack the wheels that this `requirements.txt`, `pyproject.toml` or `pylock.toml` asks for. You can repeat this option.
    #[arg(long, value_name = "FILE")]
    pub requirements: Vec<PathBuf>,

    /// Pack the packages and wheels of the environment that has this name.
    #[arg(short, long, conflicts_with_all = ["prefix", "files", "requirements", "platform"])]
    pub name: Option<String>,

    /// Pack the packages and wheels of the environment at this path.
    #[arg(short, long, value_name = "PATH", conflicts_with_all = ["files", "requirements", "platform"])]
    pub prefix: Option<PathBuf>,

    /// Fail if the project's lock is stale, or has nothing for the target.
    #[arg(long, conflicts_with_all = ["name", "prefix", "files", "requirements"])]
    pub locked: bool,

    /// Name the GPU that will run the image, such as `12.4,a100` or `none`.
    #[arg(long, value_name = "TARGET")]
    pub gpu: Option<String>,

    /// Build on this image, which is spelt as for `--output`.
    #[arg(long, value_name = "IMAGE", default_value = gpuenv_engine::DEFAULT_BASE)]
    pub base: String,

    /// Put the environment at this path in the image.
    #[arg(long, value_name = "PATH", default_value = "/opt/env")]
    pub image_prefix: PathBuf,

    /// Pack for another platform, such as `linux-aarch64`. That rules out link scripts and sources.
    #[arg(long)]
    pub platform: Option<Subdir>,

    /// Accept a framework's CPU build for a target with a GPU.
    #[arg(long)]
    pub allow_cpu_fallback: bool,

    /// Show the plan, and write no image.
    #[arg(short, long)]
    pub dry_run: bool,

    #[command(flatten)]
    pub channels: ChannelFlags,
}
