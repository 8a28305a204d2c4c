//! What is wrong with a file, and where.

use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("{}{}: {cause}", path.display(), line_suffix(*line))]
pub struct ManifestError {
    pub path: PathBuf,
    /// Lines count from 1.
    pub line: Option<usize>,
    pub cause: String,
}

fn line_suffix(line: Option<usize>) -> String {
    match line {
        Some(line) => format!(", line {line}"),
        None => String::new(),
    }
}

/// What is wrong with a text. The parsers do not know its file, which [`Self::in_file`] adds.
#[derive(Debug)]
pub(crate) struct TextError {
    /// Lines count from 1.
    pub line: Option<usize>,
    pub cause: String,
}

impl TextError {
    /// An error about the text as a whole.
    pub(crate) fn new(cause: impl ToString) -> Self {
        Self {
            line: None,
            cause: cause.to_string(),
        }
    }

    pub(crate) fn at_line(line: usize, cause: impl ToString) -> Self {
        Self {
            line: Some(line),
            cause: cause.to_string(),
        }
    }

    pub(crate) fn in_file(self, path: &Path) -> ManifestError {
        ManifestError {
            path: path.to_owned(),
            line: self.line,
            cause: self.cause,
        }
    }
}
