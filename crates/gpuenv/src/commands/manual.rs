//! `completions` and `manpage`, which are made from the definition of the command line.

use clap::CommandFactory;
use clap_complete::Shell;
use gpuenv_engine::Result;
use regex::Regex;

use crate::{cli::Cli, ui};

pub(super) fn print_completions(shell: Shell) {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "gpuenv", &mut script);
    let script = String::from_utf8_lossy(&script);
    // clap knows only fixed words, so the names of environments are added here.
    match shell {
        Shell::Bash => ui::print(format_args!("{script}{}", include_str!("names.bash"))),
        Shell::Fish => ui::print(format_args!("{script}{}", include_str!("names.fish"))),
        Shell::Zsh => ui::print(with_names_for_zsh(&script)),
        _ => ui::print(script),
    }
}

/// Gives each argument that takes an environment's name the action that lists them.
fn with_names_for_zsh(script: &str) -> String {
    let argument = Regex::new(r"(?m)^('.*(?:-n\+|--name=|--clone=|::environment ).*):_default'");
    match argument {
        Ok(argument) => argument
            .replace_all(
                script,
                "${1}:{compadd -- $$(gpuenv env list --names 2>/dev/null)}'",
            )
            .into_owned(),
        Err(_) => script.to_owned(),
    }
}

pub(super) fn print_page() -> Result<()> {
    let mut page = Vec::new();
    clap_mangen::Man::new(Cli::command()).render(&mut page)?;
    ui::print(String::from_utf8_lossy(&page));
    Ok(())
}
