//! One change that activation makes to a shell, whichever shell that is.

use std::{path::PathBuf, process::Command};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// Exports the named variable with this value.
    Set(String, String),
    /// Removes the named variable.
    Unset(String),
    /// Runs a package's script in the shell itself.
    Source(PathBuf),
    /// Swaps the first text at the start of the prompt for the second.
    Prompt(String, String),
}

/// Gives a command the variables that the steps set and remove.
pub(super) fn set_variables(command: &mut Command, steps: &[Step]) {
    for step in steps {
        match step {
            Step::Set(name, value) => {
                command.env(name, value);
            }
            Step::Unset(name) => {
                command.env_remove(name);
            }
            Step::Source(_) | Step::Prompt(..) => {}
        }
    }
}

/// These are reserved with or without a level after them, as in `CONDA_PREFIX_1`.
const ACTIVATION_VARIABLES: [&str; 5] = [
    "CONDA_PREFIX",
    "CONDA_SHLVL",
    "CONDA_STACKED",
    "CONDA_DEFAULT_ENV",
    "CONDA_PROMPT_MODIFIER",
];

/// Whether every shell accepts the name without quoting.
pub fn is_variable_name(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with(|c: char| c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether activation itself manages the variable, so that an environment may not set it.
pub fn is_reserved(name: &str) -> bool {
    let without_level = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
    name == "PATH" || ACTIVATION_VARIABLES.contains(&without_level)
}
