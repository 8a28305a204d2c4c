//! Works out the steps that enter or leave an environment.
//!
//! Activations nest. `CONDA_SHLVL` counts them, and variables with a level in their name remember
//! what each one has to restore.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use gpuenv_manifest::{expand_with, secrets::is_secret};
use gpuenv_store::{disk, error::DiskError};
use serde_json::Value;

use super::{
    nvcc,
    search_path::{binary_folders, possible_binary_folders},
    shell::Shell,
    step::{Step, is_reserved, is_variable_name},
};
use crate::environment::{Environment, variables_in};

/// Builds the steps of an activation, keeping track of the variables as they will then be.
pub struct Activator<'a> {
    /// Tells which of the packages' scripts are run.
    script_extension: &'static str,
    /// Gives the name by which the user knows a prefix.
    label: &'a dyn Fn(&Path) -> String,
    variables: BTreeMap<String, String>,
    steps: Vec<Step>,
    changes_prompt: bool,
}

/// What entering does with the values that the environment's variables replace.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ReplacedValues {
    Save,
    /// They were saved when the environment was first entered, and the shell is returning to it.
    AlreadySaved,
}

/// What leaving does with the saved values once it has restored them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SavedValues {
    Forget,
    /// The shell will return to this environment.
    Keep,
}

impl<'a> Activator<'a> {
    /// Starts from this process's variables.
    pub fn new(shell: Shell, label: &'a dyn Fn(&Path) -> String) -> Self {
        Self {
            script_extension: shell.script_extension(),
            label,
            variables: process_variables(),
            steps: Vec::new(),
            changes_prompt: true,
        }
    }

    /// Starts from these variables instead.
    pub(super) fn starting_from(self, variables: BTreeMap<String, String>) -> Self {
        Self { variables, ..self }
    }

    /// Says whether the prompt is to name the environment, which it does by default.
    #[must_use]
    pub fn changing_prompt(mut self, changes_prompt: bool) -> Self {
        self.changes_prompt = changes_prompt;
        self
    }

    /// Takes other scripts of the packages than those for the shell.
    pub(super) fn with_scripts_ending_in(mut self, extension: &'static str) -> Self {
        self.script_extension = extension;
        self
    }

    /// With `stack`, the active environment stays in force behind the new one.
    pub fn activate(mut self, prefix: &Path, stack: bool) -> Result<Vec<Step>, DiskError> {
        let level = self.level();
        let new_level = match self.active_prefix() {
            None => level + 1,
            Some(active) if active == prefix => {
                self.leave(&active, SavedValues::Forget);
                level.max(1)
            }
            Some(active) => {
                if !stack {
                    self.leave(&active, SavedValues::Keep);
                }
                self.set(&earlier_prefix_variable(level), active.to_string_lossy());
                if stack {
                    self.set(&stacked_variable(level + 1), "true");
                } else {
                    self.unset(&stacked_variable(level + 1));
                }
                level + 1
            }
        };
        self.enter(prefix, new_level, ReplacedValues::Save)?;
        Ok(self.steps)
    }

    /// Goes back to the environment that was active before, if there was one.
    pub fn deactivate(mut self) -> Result<Vec<Step>, DiskError> {
        let Some(active) = self.active_prefix() else {
            return Ok(self.steps);
        };
        self.leave(&active, SavedValues::Forget);
        let stacked = stacked_variable(self.level());
        let was_stacked = self.variables.contains_key(&stacked);
        self.unset(&stacked);

        let earlier_level = self.level().saturating_sub(1);
        let earlier_variable = earlier_prefix_variable(earlier_level);
        let Some(earlier) = self.get(&earlier_variable).map(PathBuf::from) else {
            self.mark_none_active();
            return Ok(self.steps);
        };
        self.unset(&earlier_variable);
        if was_stacked {
            self.mark_active(&earlier, earlier_level);
        } else {
            self.enter(&earlier, earlier_level, ReplacedValues::AlreadySaved)?;
        }
        Ok(self.steps)
    }

    fn enter(
        &mut self,
        prefix: &Path,
        level: usize,
        replaced_values: ReplacedValues,
    ) -> Result<(), DiskError> {
        let mut folders = binary_folders(prefix);
        folders.extend(self.path_folders());
        self.set_path(folders);
        self.mark_active(prefix, level);

        let mut variables = variables_of(prefix)?;
        self.expand(&mut variables);
        self.hide_user_site(prefix, &mut variables);
        nvcc::add_variables(prefix, &mut variables, &self.variables);
        super::compat::add_variables(prefix, &mut variables, &self.variables);
        let names: Vec<_> = variables.keys().map(String::as_str).collect();
        let names_and_prefix = format!("{}:{}", names.join(" "), prefix.display());
        self.set(&set_names_variable(level), names_and_prefix);
        for (name, value) in variables {
            if replaced_values == ReplacedValues::Save
                && let Some(replaced) = self.variables.get(&name).cloned()
            {
                self.set(&saved_value_variable(level, &name), replaced);
            }
            self.set(&name, value);
        }

        for script in activation_scripts(prefix, self.script_extension) {
            self.steps.push(Step::Source(script));
        }
        Ok(())
    }

    /// Replaces `$NAME` in each value, as in `$CONDA_PREFIX/lib:$LD_LIBRARY_PATH`. A variable's own
    /// name stands for what it was before, and any other for the environment's value or the shell's.
    fn expand(&self, variables: &mut BTreeMap<String, String>) {
        let written = variables.clone();
        let from_shell = |name: &str| self.variables.get(name).cloned();
        variables.retain(|name, value| {
            // A password may hold `$` too.
            if !value.contains('$') || is_secret(name, value) {
                return true;
            }
            let expanded = expand_with(value, |other| match written.get(other) {
                _ if other == name => Some(from_shell(name).unwrap_or_default()),
                Some(own) => Some(expand_with(own, from_shell)),
                None => from_shell(other),
            });
            // An empty entry in a list of folders would stand for the working folder.
            let start = if value.starts_with('$') {
                expanded.trim_start_matches(':')
            } else {
                &expanded
            };
            *value = if value.ends_with(':') {
                start
            } else {
                start.trim_end_matches(':')
            }
            .to_owned();
            !value.is_empty()
        });
    }

    /// Packages in `~/.local` would come before the environment's own.
    fn hide_user_site(&self, prefix: &Path, variables: &mut BTreeMap<String, String>) {
        const SWITCH: &str = "PYTHONNOUSERSITE";
        let has_python = ["bin/python", "python.exe"]
            .iter()
            .any(|path| prefix.join(path).exists());
        if has_python && self.get(SWITCH).is_none() {
            variables.entry(SWITCH.into()).or_insert_with(|| "1".into());
        }
    }

    fn leave(&mut self, prefix: &Path, saved_values: SavedValues) {
        for script in deactivation_scripts(prefix, self.script_extension) {
            self.steps.push(Step::Source(script));
        }

        for name in self.names_set_by(prefix) {
            let saved_variable = saved_value_variable(self.level(), &name);
            match self.variables.get(&saved_variable).cloned() {
                Some(saved) => self.set(&name, saved),
                None => self.unset(&name),
            }
            if saved_values == SavedValues::Forget {
                self.unset(&saved_variable);
            }
        }
        self.unset(&set_names_variable(self.level()));

        let mut folders = self.path_folders();
        for own_folder in possible_binary_folders(prefix) {
            if let Some(index) = folders.iter().position(|folder| *folder == own_folder) {
                folders.remove(index);
            }
        }
        self.set_path(folders);
    }

    /// The variables that entering set. The environment may have gained or lost some since.
    fn names_set_by(&self, prefix: &Path) -> Vec<String> {
        if let Some(names_and_prefix) = self.get(&set_names_variable(self.level()))
            && let Some((names, entered_prefix)) = names_and_prefix.split_once(':')
            && Path::new(entered_prefix) == prefix
        {
            return names
                .split(' ')
                .filter(|name| is_variable_name(name))
                .map(str::to_owned)
                .collect();
        }
        // conda does not note what it sets, so the environment's present variables have to do.
        let variables = variables_of(prefix).unwrap_or_default();
        variables.into_keys().collect()
    }

    /// Sets the prompt and the variables that say which environment is active.
    fn mark_active(&mut self, prefix: &Path, level: usize) {
        let label = self.label_of(prefix);
        let modifier = if self.changes_prompt {
            prompt_modifier(&label)
        } else {
            String::new()
        };
        self.replace_prompt_modifier(&modifier);
        self.set("CONDA_PREFIX", prefix.to_string_lossy());
        self.set("CONDA_DEFAULT_ENV", label);
        self.set("CONDA_PROMPT_MODIFIER", modifier);
        self.set("CONDA_SHLVL", level.to_string());
    }

    fn mark_none_active(&mut self) {
        self.replace_prompt_modifier("");
        self.unset("CONDA_PREFIX");
        self.unset("CONDA_DEFAULT_ENV");
        self.unset("CONDA_PROMPT_MODIFIER");
        self.set("CONDA_SHLVL", "0");
    }

    /// The active environment keeps the name that another tool may have given it.
    fn label_of(&self, prefix: &Path) -> String {
        if self.active_prefix().as_deref() == Some(prefix)
            && let Some(label) = self.get("CONDA_DEFAULT_ENV")
        {
            return label.to_owned();
        }
        (self.label)(prefix)
    }

    fn replace_prompt_modifier(&mut self, new: &str) {
        let old = self.get("CONDA_PROMPT_MODIFIER").unwrap_or_default();
        if old.is_empty() && new.is_empty() {
            return;
        }
        let step = Step::Prompt(old.to_owned(), new.to_owned());
        self.steps.push(step);
    }

    fn level(&self) -> usize {
        let text = self.get("CONDA_SHLVL").unwrap_or_default();
        // A level that fits `u16` cannot overflow when one is added.
        usize::from(text.parse::<u16>().unwrap_or(0))
    }

    fn active_prefix(&self) -> Option<PathBuf> {
        self.get("CONDA_PREFIX")
            .filter(|prefix| !prefix.is_empty())
            .map(PathBuf::from)
    }

    fn path_folders(&self) -> Vec<PathBuf> {
        match self.get("PATH") {
            Some(path) => env::split_paths(path).collect(),
            None => Vec::new(),
        }
    }

    /// `PATH` stays as it is if it cannot hold these folders.
    fn set_path(&mut self, folders: Vec<PathBuf>) {
        if let Ok(path) = env::join_paths(folders)
            && let Ok(path) = path.into_string()
        {
            self.set("PATH", path);
        }
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    fn set(&mut self, name: &str, value: impl Into<String>) {
        let value: String = value.into();
        self.steps.push(Step::Set(name.to_owned(), value.clone()));
        self.variables.insert(name.to_owned(), value);
    }

    fn unset(&mut self, name: &str) {
        self.steps.push(Step::Unset(name.to_owned()));
        self.variables.remove(name);
    }
}

/// This process's variables, without those that are not text.
fn process_variables() -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for (name, value) in env::vars_os() {
        if let Ok(mut name) = name.into_string()
            && let Ok(value) = value.into_string()
        {
            // Windows ignores the letter case of names.
            if cfg!(windows) {
                name = name.to_uppercase();
            }
            variables.insert(name, value);
        }
    }
    variables
}

/// The variables that an environment sets. The user's win over the packages'.
fn variables_of(prefix: &Path) -> Result<BTreeMap<String, String>, DiskError> {
    let mut variables = package_variables(prefix);
    variables.extend(Environment::at(prefix).variables()?);
    variables.retain(|name, value| {
        is_variable_name(name) && !is_reserved(name) && !value.contains('\0')
    });
    Ok(variables)
}

/// A prompt is code to most shells, so only harmless characters go into it.
fn prompt_modifier(label: &str) -> String {
    let is_risky = |c: char| !c.is_alphanumeric() && !"-_./+@: ".contains(c);
    format!("({}) ", label.replace(is_risky, "?"))
}

/// Holds the prefix that was active at this level.
fn earlier_prefix_variable(level: usize) -> String {
    format!("CONDA_PREFIX_{level}")
}

/// Is set if this level was stacked on the one before.
fn stacked_variable(level: usize) -> String {
    format!("CONDA_STACKED_{level}")
}

/// Holds `NAME NAME...:PREFIX`: the variables that entering this level set, and for which prefix.
fn set_names_variable(level: usize) -> String {
    format!("__GPUENV_SET_{level}")
}

/// Holds the value that the variable `name` had before this level was entered.
fn saved_value_variable(level: usize, name: &str) -> String {
    format!("__CONDA_SHLVL_{}_{name}", level.saturating_sub(1))
}

/// The scripts to run on entering the environment, in order.
pub(super) fn activation_scripts(prefix: &Path, extension: &str) -> Vec<PathBuf> {
    sorted_files(prefix, "activate.d", extension)
}

/// The scripts to run on leaving the environment, in order.
pub(super) fn deactivation_scripts(prefix: &Path, extension: &str) -> Vec<PathBuf> {
    let mut scripts = sorted_files(prefix, "deactivate.d", extension);
    scripts.reverse();
    scripts
}

/// A later file wins, and a file that cannot be read is skipped.
pub(super) fn package_variables(prefix: &Path) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for path in sorted_files(prefix, "env_vars.d", "json") {
        if let Ok(bytes) = fs::read(path)
            && let Ok(object) = serde_json::from_slice::<Value>(&bytes)
        {
            variables.extend(variables_in(&object));
        }
    }
    variables
}

fn sorted_files(prefix: &Path, folder: &str, extension: &str) -> Vec<PathBuf> {
    let mut files: Vec<_> = disk::entries(&prefix.join("etc/conda").join(folder))
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .collect();
    files.sort();
    files
}
