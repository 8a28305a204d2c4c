//! Activates an environment once and for all, for an image in which no shell will do it.

use std::{collections::BTreeMap, path::Path, process::Command};

use gpuenv_store::{DiskError, error::Context};

use super::{Activator, Shell, Step, command::posix_shell_command, is_variable_name};
use crate::{environment::Environment, programs::namespace, watched_output};

/// What Docker gives an image that sets none.
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The shell's own variables, and the starts of those that only serve to deactivate.
const OF_THE_SHELL: [&str; 5] = ["_", "PWD", "OLDPWD", "SHLVL", "CONDA_PROMPT_MODIFIER"];
const FOR_DEACTIVATION: [&str; 3] = ["__GPUENV_", "__CONDA_", "CONDA_BACKUP_"];

/// The variables of the base image, as they are once the environment is active. The packages'
/// scripts are run, and see none of this process's variables.
pub fn image_variables(
    environment: &Environment,
    mut variables: BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>, DiskError> {
    variables
        .entry("PATH".into())
        .or_insert_with(|| USUAL_PATH.into());
    let label = |prefix: &Path| prefix.display().to_string();
    let mut steps = Activator::new(Shell::Bash, &label)
        .starting_from(variables.clone())
        .activate(&environment.prefix, true)?;
    steps.retain(|step| !matches!(step, Step::Prompt(..)));

    if steps.iter().any(|step| matches!(step, Step::Source(_))) {
        // A shell drops the names that it cannot use, and those stay as they are.
        let given = Vec::from_iter(variables.extract_if(.., |name, _| is_variable_name(name)));
        variables.extend(after_scripts(environment, &given, &steps)?);
    } else {
        for step in steps {
            match step {
                Step::Set(name, value) => variables.insert(name, value),
                Step::Unset(name) => variables.remove(&name),
                Step::Source(_) | Step::Prompt(..) => None,
            };
        }
    }
    variables.retain(|name, _| {
        !OF_THE_SHELL.contains(&name.as_str())
            && !FOR_DEACTIVATION.iter().any(|start| name.starts_with(start))
    });
    Ok(variables
        .into_iter()
        .map(|(name, value)| (name, environment.with_final_prefix(&value)))
        .collect())
}

fn after_scripts(
    environment: &Environment,
    variables: &[(String, String)],
    steps: &[Step],
) -> Result<Vec<(String, String)>, DiskError> {
    const ENV: &str = "/usr/bin/env";
    let shell = posix_shell_command(steps, &[ENV.into(), "-0".into()]);
    let mut command = Command::new(ENV);
    command.arg("-i").args(
        variables
            .iter()
            .map(|(name, value)| format!("{name}={value}")),
    );
    command
        .arg(shell.get_program())
        .args(shell.get_args())
        .current_dir("/");

    // Most scripts only name the prefix, and do without a namespace.
    let output = if namespace::is_available(environment) {
        namespace::at_image_prefix(environment, &command)
            .and_then(|(mut command, _scratch)| watched_output(&mut command))
    } else {
        watched_output(&mut command)
    };
    let output = output.during("run", Path::new(ENV))?;
    if !output.status.success() || output.stdout.is_empty() {
        let (status, output) = (
            output.status.to_string(),
            String::from_utf8_lossy(&output.stderr).into_owned(),
        );
        return Err(DiskError::Script {
            what: "an activation script".into(),
            status,
            output,
        });
    }
    let text = String::from_utf8_lossy(&output.stdout);
    let pairs = text
        .split('\0')
        .filter_map(|line| line.split_once('='))
        .filter(|(name, _)| is_variable_name(name));
    Ok(pairs
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect())
}
