//! The arguments of the commands that work on a shell.

use clap::{Args, Subcommand};
use gpuenv_prefix::activation::Shell;

use super::flags::PlaceFlags;

#[derive(Subcommand)]
pub(crate) enum ShellCommand {
    /// Print the hook, which is the shell code that makes `gpuenv activate` work.
    ///
    /// In bash, load it with `eval "$(gpuenv shell hook bash)"`.
    Hook(ShellChoice),
    /// Add the hook to the shell's start-up file, so that every new shell loads it.
    Init(InitArgs),
    /// Remove the hook from the shell's start-up file.
    Deinit(ShellChoice),
    /// Print the shell code that activates an environment.
    Activate {
        #[command(flatten)]
        environment: ActivateArgs,
        /// Print code for this shell: `bash`, `zsh`, `fish` or `powershell`.
        #[arg(short, long)]
        shell: Option<Shell>,
    },
    /// Print the shell code that leaves the active environment.
    Deactivate {
        /// Print code for this shell: `bash`, `zsh`, `fish` or `powershell`.
        #[arg(short, long)]
        shell: Option<Shell>,
    },
}

#[derive(Args)]
pub(crate) struct ShellChoice {
    /// Name the shell: `bash`, `zsh`, `fish` or `powershell`.
    ///
    /// The default is the one that `$SHELL` names.
    #[arg(value_name = "SHELL")]
    pub named: Option<Shell>,
    #[arg(short, long, hide = true, conflicts_with = "named")]
    pub shell: Option<Shell>,
}

#[derive(Args)]
pub(crate) struct InitArgs {
    #[command(flatten)]
    pub shell: ShellChoice,
    /// Set these shells up as well.
    #[arg(value_name = "SHELL")]
    pub more: Vec<Shell>,
    /// Set up every shell that gpuenv has a hook for.
    #[arg(long)]
    pub all: bool,
    /// Say what would change, and change nothing.
    #[arg(short, long)]
    pub dry_run: bool,
    /// Remove the hook instead of adding it.
    #[arg(long)]
    pub reverse: bool,
}

#[derive(Args)]
pub(crate) struct ActivateArgs {
    /// Give the environment's name or path.
    ///
    /// The default is `base`.
    #[arg(conflicts_with_all = ["name", "prefix"])]
    pub environment: Option<String>,
    #[command(flatten)]
    pub place: PlaceFlags,
    /// Keep the active environment on `PATH`, behind the new one.
    #[arg(long)]
    pub stack: bool,
}
