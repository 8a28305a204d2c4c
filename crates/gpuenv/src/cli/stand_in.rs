//! The arguments of `stand-in`, and of the commands that exist only for conda's scripts.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub(crate) struct StandInArgs {
    /// Give a folder that is new, empty or a stand-in already.
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    /// Remove the stand-in from the folder, and keep the environments.
    #[arg(long, aliases = ["reverse", "remove"])]
    pub undo: bool,
}

#[derive(Args)]
pub(crate) struct IgnoredArgs {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, hide = true)]
    words: Vec<String>,
}
