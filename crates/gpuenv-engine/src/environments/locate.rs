//! Finds environments by name or path: gpuenv's own, and those that conda and mamba registered.

use std::{
    fs,
    path::{Path, PathBuf},
};

use gpuenv_manifest::{Settings, absolute_path};
use gpuenv_prefix::Environment;

use super::registry;
use crate::{
    error::{Error, ErrorCode, Result},
    root::path_variable,
};

/// The name of the environment that is used when none is named or active.
pub const BASE: &str = "base";
/// The name of a project's environment, within the project's folder.
pub(crate) const PROJECT_ENVIRONMENT: &str = ".gpuenv";

/// How the user points at an environment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Place {
    Name(String),
    Path(PathBuf),
}

impl Place {
    /// Reads a word that may be either, as `activate` and `--clone` take it.
    pub fn from_word(word: &str) -> Self {
        if word.contains(['/', '\\']) || word.starts_with('.') {
            Self::Path(word.into())
        } else {
            Self::Name(word.to_owned())
        }
    }
}

/// The environment that the calling shell has activated.
pub fn active_prefix() -> Option<PathBuf> {
    path_variable("CONDA_PREFIX")
}

/// The path with every link resolved, as far as it exists.
pub(crate) fn resolve_links(path: &Path) -> PathBuf {
    for ancestor in path.ancestors() {
        if let (Ok(resolved), Ok(rest)) = (ancestor.canonicalize(), path.strip_prefix(ancestor)) {
            return resolved.join(rest);
        }
    }
    path.to_owned()
}

/// An environment also counts while a change has moved its records away.
fn is_environment(prefix: &Path) -> bool {
    let environment = Environment::at(prefix);
    // The second look is for a change that has ended between the other two.
    environment.exists() || environment.is_in_transition() || environment.exists()
}

/// Whether the user may write to the folder, or may make it if it is missing.
pub(crate) fn can_create_in(folder: &Path) -> bool {
    let nearest = folder.ancestors().find(|ancestor| ancestor.exists());
    nearest.is_some_and(|nearest| nearest.is_dir() && is_writable(nearest))
}

#[cfg(unix)]
fn is_writable(folder: &Path) -> bool {
    use rustix::fs::{Access, access};

    access(folder, Access::WRITE_OK | Access::EXEC_OK).is_ok()
}

#[cfg(not(unix))]
fn is_writable(folder: &Path) -> bool {
    tempfile::tempfile_in(folder).is_ok()
}

pub struct Environments {
    root: PathBuf,
    folders: Vec<PathBuf>,
}

impl Environments {
    pub(crate) fn new(root: PathBuf, settings: &Settings) -> Self {
        let configured = settings
            .envs_dirs
            .iter()
            .filter_map(|folder| absolute_path(Path::new(folder)).ok());
        Self {
            folders: configured.chain([root.join("envs")]).collect(),
            root,
        }
    }

    /// The folder for gpuenv's own environments, cache and settings.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The folders that hold environments by name. New ones go into the first that is writable.
    pub fn folders(&self) -> &[PathBuf] {
        &self.folders
    }

    pub fn base(&self) -> PathBuf {
        self.root.join("envs").join(BASE)
    }

    /// The environment at that place, else the active one, else the nearest project's, else `base`.
    /// It need not exist.
    pub fn locate(&self, place: Option<&Place>) -> Result<Environment> {
        let prefix = match (place, active_prefix()) {
            (Some(Place::Path(path)), _) => absolute_path(path)?,
            (Some(Place::Name(name)), _) => self.find_by_name(name)?,
            (None, Some(active)) => absolute_path(&active)?,
            (None, None) => self
                .nearest_project()
                .map_or_else(|| self.base(), |folder| folder.join(PROJECT_ENVIRONMENT)),
        };
        Ok(Environment::at(prefix))
    }

    /// Where a new environment goes. A namesake of conda's or mamba's is not ours to replace.
    pub fn locate_new(&self, place: &Place) -> Result<Environment> {
        let prefix = match place {
            Place::Path(path) => absolute_path(path)?,
            Place::Name(name) => self.own_prefix(name)?,
        };
        Ok(Environment::at(prefix))
    }

    pub(crate) fn require(&self, environment: &Environment) -> Result<()> {
        if environment.exists() {
            return Ok(());
        }
        Err(self.missing(environment))
    }

    /// Refuses an environment whose folder was copied or moved, since its scripts would run the
    /// original's programs.
    pub fn refuse_moved(&self, environment: &Environment) -> Result<()> {
        let Some(original) = environment.moved_from() else {
            return Ok(());
        };
        let here = environment.prefix.to_string_lossy();
        let message = format!(
            "{here} was made at {}, and its programs still look for their files there",
            original.display()
        );
        let here = shlex::try_quote(&here).unwrap_or_default();
        Err(Error::new(ErrorCode::Moved, message)
            .hint(format!(
                "`gpuenv create --clone {here} -p PATH` makes a working copy of it"
            ))
            .hint(format!(
                "`gpuenv rename -p {here} PATH` moves it and rewrites its paths"
            )))
    }

    pub(crate) fn missing(&self, environment: &Environment) -> Error {
        let message = format!(
            "there is no environment at {}",
            environment.prefix.display()
        );
        Error::new(ErrorCode::NoEnvironment, message).hint(format!(
            "`gpuenv env list` shows those that exist; `gpuenv create {} PACKAGE` makes this one",
            self.selector(&environment.prefix)
        ))
    }

    /// The prefixes of all that exist, `base` first.
    pub fn list(&self) -> Vec<PathBuf> {
        let entries = self
            .folders
            .iter()
            .filter_map(|folder| fs::read_dir(folder).ok())
            .flatten()
            .flatten();
        // gpuenv's working folders are hidden, and no environment's name is.
        let mut prefixes: Vec<_> = entries
            .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
            .map(|entry| entry.path())
            .chain(registry::prefixes())
            .collect();
        prefixes.retain(|prefix| is_environment(prefix));
        prefixes.sort_by_key(|prefix| (*prefix != self.base(), prefix.clone()));
        prefixes.dedup();
        prefixes
    }

    /// The name that finds this environment, if it lives in a folder of environments.
    pub fn name_of(&self, prefix: &Path) -> Option<String> {
        let folder = prefix.parent()?;
        let name = prefix.file_name()?.to_str()?;
        let is_in_a_folder_of_them =
            folder.ends_with("envs") || self.folders.iter().any(|known| known == folder);
        if is_in_a_folder_of_them && self.find_by_name(name).is_ok_and(|found| found == prefix) {
            Some(name.to_owned())
        } else {
            None
        }
    }

    /// Its name if it has one, and otherwise its path.
    pub fn label(&self, prefix: &Path) -> String {
        self.name_of(prefix)
            .unwrap_or_else(|| prefix.display().to_string())
    }

    /// The label as one word of a shell's command.
    pub fn quoted_label(&self, prefix: &Path) -> String {
        shlex::try_quote(&self.label(prefix))
            .unwrap_or_default()
            .into_owned()
    }

    /// `-n NAME` or `-p PATH`, for a command that the user can paste.
    pub fn selector(&self, prefix: &Path) -> String {
        let flag = if self.name_of(prefix).is_some() {
            "-n"
        } else {
            "-p"
        };
        format!("{flag} {}", self.quoted_label(prefix))
    }

    /// Where gpuenv has, or would put, the environment of this name.
    fn own_prefix(&self, name: &str) -> Result<PathBuf> {
        let is_forbidden = |character: char| "/\\:# ".contains(character) || character.is_control();
        if name.is_empty() || name.starts_with('.') || name.contains(is_forbidden) {
            let message = format!("`{}` cannot be an environment's name", name.escape_debug());
            return Err(Error::new(ErrorCode::BadName, message)
                .hint("a name has no `/`, `:`, `#`, space or leading dot; for a path use `-p`"));
        }
        if name == BASE {
            return Ok(self.base());
        }
        let mut candidates = self.folders.iter().map(|folder| folder.join(name));
        let existing = candidates.find(|prefix| Environment::at(prefix).is_claimed());
        Ok(existing.unwrap_or_else(|| self.folder_for_new().join(name)))
    }

    /// If none is writable, the failure is left to the first.
    fn folder_for_new(&self) -> &Path {
        let writable = self.folders.iter().find(|folder| can_create_in(folder));
        writable.unwrap_or(&self.folders[0])
    }

    fn find_by_name(&self, name: &str) -> Result<PathBuf> {
        let own = self.own_prefix(name)?;
        if name == BASE || Environment::at(&own).is_claimed() {
            return Ok(own);
        }
        let in_condas_folder = dirs::home_dir().map(|home| home.join(".conda/envs").join(name));
        let mut elsewhere = in_condas_folder.into_iter().chain(registry::prefixes());
        let found = elsewhere.find(|prefix| {
            prefix.file_name().is_some_and(|last| last == name) && is_environment(prefix)
        });
        Ok(found.unwrap_or(own))
    }
}
