//! Tells pip's kinds of file from each other and from conda's.

use std::path::Path;

use serde::de::DeserializeOwned;

use crate::{error::TextError, spec_list, text::first_line_where};

const CONDA_LINE_STARTS: [&str; 5] = [
    "@EXPLICIT",
    "name:",
    "channels:",
    "dependencies:",
    "environments:",
];
/// An option, a path or a repository.
const PIP_LINE_STARTS: [&str; 3] = ["-", ".", "git+"];
/// An option after a requirement, a direct requirement or a marker.
const PIP_LINE_PARTS: [&str; 4] = [" --", " @ ", "git+", ";"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Requirements,
    Pyproject,
    Pylock,
}

impl Kind {
    pub(super) fn of(path: &Path, text: &str) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let has_lock_name = name.starts_with("pylock.") && name.ends_with(".toml");
        let is_project_table = |line: &str| matches!(line, "[project]" | "[tool.poetry]");
        if has_lock_name || text.lines().any(is_lock_version) {
            Self::Pylock
        } else if name == "pyproject.toml" || spec_list::entries(text).any(is_project_table) {
            Self::Pyproject
        } else {
            Self::Requirements
        }
    }
}

fn is_lock_version(line: &str) -> bool {
    line.split_once('=').is_some_and(|(key, value)| {
        key.trim() == "lock-version" && value.trim_start().starts_with(['"', '\''])
    })
}

/// The number of a line that only an environment file, a lock or an explicit list would have.
pub(super) fn first_conda_line(text: &str) -> Option<usize> {
    first_line_where(text, |line| {
        CONDA_LINE_STARTS
            .iter()
            .any(|start| line.starts_with(start))
    })
}

/// What to call a file that is no list of conda's specs, if it looks like one of pip's.
pub(crate) fn describe_pip_file(path: &Path, text: &str) -> Option<&'static str> {
    match Kind::of(path, text) {
        Kind::Pylock => Some("a pylock.toml"),
        Kind::Pyproject => Some("a pyproject.toml"),
        Kind::Requirements if spec_list::entries(text).any(is_pip_line) => {
            Some("a pip requirements file")
        }
        Kind::Requirements => None,
    }
}

fn is_pip_line(line: &str) -> bool {
    // A dash and a space start an item in YAML.
    let has_start = PIP_LINE_STARTS.iter().any(|start| line.starts_with(start));
    (has_start && !line.starts_with("- ")) || PIP_LINE_PARTS.iter().any(|part| line.contains(part))
}

pub(crate) fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T, TextError> {
    toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        TextError {
            line: before.map(|before| before.matches('\n').count() + 1),
            cause: error.message().to_owned(),
        }
    })
}
