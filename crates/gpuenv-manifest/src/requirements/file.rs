//! Reads what `--requirements` names.

use std::path::{Path, PathBuf};

use pep440_rs::VersionSpecifier;

use super::{
    kind::Kind,
    lines::{logical_lines, quoted, split_off_extras},
    pylock, pyproject,
    set::Requirements,
    uv_project,
};
use crate::{
    error::{ManifestError, TextError},
    pip, text,
    variables::absolute_path,
};

/// A requirements file, a `pyproject.toml` or a `pylock.toml`, as a pip section.
#[derive(Debug, Clone)]
pub struct RequirementsFile {
    pub section: pip::Section,
    /// As a conda version spec.
    pub requires_python: Option<String>,
}

impl RequirementsFile {
    /// Reads and checks a file with all that it includes.
    ///
    /// Of a `pyproject.toml` it takes the dependencies, and never the project itself. `FILE[a,b]`
    /// adds those of two extras.
    pub fn read(argument: &Path) -> Result<Self, ManifestError> {
        let (path, extras) =
            split_argument(argument).map_err(|cause| TextError::new(cause).in_file(argument))?;
        let file = Self::read_unchecked(&path, &extras).map_err(|error| error.in_file(&path))?;
        if let Err(mut error) = Requirements::from_section(&file.section) {
            if error.path == file.section.folder {
                error.path = path;
            }
            return Err(error);
        }
        Ok(file)
    }

    fn read_unchecked(path: &Path, extras: &[String]) -> Result<Self, TextError> {
        let path = absolute_path(path).map_err(TextError::new)?;
        let text = text::read(&path)?;
        let kind = Kind::of(&path, &text);
        if kind != Kind::Pyproject && !extras.is_empty() {
            let cause = "extras can be chosen only from a pyproject.toml";
            return Err(TextError::new(cause));
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut section = pip::Section {
            lines: vec![format!("-r {}", quoted(&name))],
            folder: path.parent().unwrap_or(&path).to_owned(),
        };
        let mut requires_python = None;
        match kind {
            Kind::Pyproject => {
                let dependencies = pyproject::parse(&text, extras, &section.folder)?;
                section.lines = dependencies.lines;
                section
                    .lines
                    .extend(uv_project::lines_for(&text, &section.folder, extras)?);
                requires_python = dependencies.requires_python;
            }
            Kind::Requirements if path.is_file() => {}
            // A pipe can be read only once, and is in no folder.
            Kind::Requirements => {
                let lines = logical_lines(&text).into_iter();
                section.lines = lines.map(|(_, line)| line).collect();
                section.folder = std::env::current_dir().map_err(TextError::new)?;
            }
            Kind::Pylock if path.is_file() => {
                requires_python = pylock::parse(&text, &section.folder)?.requires_python;
            }
            Kind::Pylock => {
                let cause = "a pylock.toml cannot be read from a pipe; save it as a file";
                return Err(TextError::new(cause));
            }
        }
        Ok(Self {
            section,
            requires_python: to_conda_spec(&requires_python.unwrap_or_default())?,
        })
    }
}

/// Splits `FILE[a,b]`, unless a file has that whole name.
fn split_argument(argument: &Path) -> Result<(PathBuf, Vec<String>), String> {
    match argument.to_str() {
        Some(text) if !argument.exists() => {
            let (path, extras) = split_off_extras(text)?;
            Ok((PathBuf::from(path), extras))
        }
        _ => Ok((argument.to_owned(), Vec::new())),
    }
}

/// Turns `requires-python` into a conda version spec. It is `None` where any version will do.
pub(crate) fn to_conda_spec(requires_python: &str) -> Result<Option<String>, TextError> {
    let mut clauses = Vec::new();
    for clause in requires_python.split(',').map(str::trim) {
        if clause.is_empty() {
            continue;
        }
        // `>=3.6.*` is not valid, but it is common.
        let clause = if clause.starts_with(['<', '>']) {
            clause.trim_end_matches(".*")
        } else {
            clause
        };
        let specifier = clause.parse::<VersionSpecifier>().map_err(|error| {
            TextError::new(format!(
                "`{clause}` in requires-python is not valid: {error}"
            ))
        })?;
        let written = specifier.to_string().replace("===", "==");
        // conda writes `==3.11.*` as `3.11.*`.
        if written.ends_with(".*") {
            clauses.push(written.trim_start_matches("==").to_owned());
        } else {
            clauses.push(written);
        }
    }
    if clauses.is_empty() {
        return Ok(None);
    }
    Ok(Some(clauses.join(",")))
}
