//! Prepares a single command to run in an activated environment.

use std::{ffi::OsString, path::Path, process::Command};

use gpuenv_store::error::DiskError;

use super::{
    activator::Activator,
    batch,
    search_path::posix_shell,
    shell::Shell,
    step::{Step, set_variables},
};

/// A command that runs `words` in the environment. A shell comes in between only if there are
/// scripts to source. On Windows none does, because this call runs the scripts.
pub fn command_in(
    prefix: &Path,
    label: &dyn Fn(&Path) -> String,
    words: &[OsString],
) -> Result<Command, DiskError> {
    let activator = Activator::new(Shell::Bash, label);
    if cfg!(windows) {
        // As `conda run` does, this takes the batch scripts. Few packages have one for PowerShell.
        let activator = activator.with_scripts_ending_in(batch::SCRIPT_EXTENSION);
        return windows_command(activator.activate(prefix, false)?, words);
    }
    let mut steps = activator.activate(prefix, false)?;
    steps.retain(|step| !matches!(step, Step::Prompt(..)));

    // The steps from the first script on keep their order by all being left to the shell.
    let first_script = steps
        .iter()
        .position(|step| matches!(step, Step::Source(_)))
        .unwrap_or(steps.len());
    let (direct_steps, shell_steps) = steps.split_at(first_script);
    let mut command = if shell_steps.is_empty() {
        plain_command(words)
    } else {
        posix_shell_command(shell_steps, words)
    };
    set_variables(&mut command, direct_steps);
    Ok(command)
}

fn plain_command(words: &[OsString]) -> Command {
    let mut command = Command::new(words.first().cloned().unwrap_or_default());
    command.args(words.iter().skip(1));
    command
}

fn windows_command(steps: Vec<Step>, words: &[OsString]) -> Result<Command, DiskError> {
    let steps = batch::run_scripts(&batch::interpreter(), steps)?;
    let mut words = words.to_vec();
    if let Some(program) = words.first_mut() {
        *program = batch::find_program(program, &steps);
    }
    let mut command = plain_command(&words);
    set_variables(&mut command, &steps);
    Ok(command)
}

pub(super) fn posix_shell_command(steps: &[Step], words: &[OsString]) -> Command {
    // In a function, the scripts neither see the command's words nor touch its input and output.
    let script = format!(
        "gpuenv_enter() {{\n{}}}\ngpuenv_enter </dev/null >&2\nexec \"$@\"",
        Shell::Bash.render(steps)
    );
    let mut command = Command::new(posix_shell());
    command.arg("-c").arg(script).arg("gpuenv run").args(words);
    command
}
