//! The arguments of `config`, in gpuenv's spelling and in conda's.

use std::path::PathBuf;

use clap::{Args, Subcommand};

#[derive(Args)]
pub(crate) struct ConfigArgs {
    #[command(subcommand)]
    pub command: Option<ConfigCommand>,
    /// Change this file instead of `$CONDARC` or, without that variable, `~/.condarc`.
    #[arg(long, global = true)]
    pub file: Option<PathBuf>,
    /// Change the `.condarc` in gpuenv's root folder.
    #[arg(long, global = true, conflicts_with_all = ["file", "env"])]
    pub system: bool,
    /// Change the `.condarc` of the active environment.
    #[arg(long, global = true, conflicts_with = "file")]
    pub env: bool,
    // conda's spellings of the subcommands.
    #[arg(long, hide = true, num_args = 0..)]
    pub show: Option<Vec<String>>,
    #[arg(long, hide = true, num_args = 0..)]
    pub get: Option<Vec<String>>,
    #[arg(long, hide = true)]
    pub show_sources: bool,
    #[arg(long, hide = true, num_args = 2)]
    pub set: Vec<String>,
    #[arg(long, hide = true, num_args = 2, alias = "add")]
    pub prepend: Vec<String>,
    #[arg(long, hide = true, num_args = 2)]
    pub append: Vec<String>,
    #[arg(long, hide = true, num_args = 2)]
    pub remove: Vec<String>,
    #[arg(long, hide = true)]
    pub remove_key: Vec<String>,
}

#[derive(Subcommand)]
pub(crate) enum ConfigCommand {
    /// Show the settings that are in force.
    ///
    /// Credentials are left out, and `null` means that the default applies.
    #[command(alias = "list")]
    Show {
        /// Show only these settings.
        keys: Vec<String>,
    },
    /// Print the value of one setting.
    Get {
        /// Name the setting.
        key: String,
    },
    /// List the files and variables that the settings come from.
    Sources,
    /// Give a setting a value.
    Set {
        /// Name the setting, or one entry of a table, as in `proxy_servers.https`.
        key: String,
        /// Give the new value.
        value: String,
    },
    /// Put an item first in a list.
    #[command(alias = "add")]
    Prepend {
        /// Name a setting that is a list, such as `channels`.
        key: String,
        /// Give the item to add.
        value: String,
    },
    /// Put an item last in a list.
    Append {
        /// Name a setting that is a list, such as `channels`.
        key: String,
        /// Give the item to add.
        value: String,
    },
    /// Remove an item from a list.
    Remove {
        /// Name a setting that is a list, such as `channels`.
        key: String,
        /// Give the item to remove.
        value: String,
    },
    /// Remove a setting from the file.
    #[command(alias = "unset")]
    RemoveKey {
        /// Name the setting.
        key: String,
    },
}
