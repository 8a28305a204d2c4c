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

/// The candidate that a misspelt word most likely means, if any is close enough.
pub(crate) fn nearest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word = word.to_lowercase();
    let distance_to = |candidate: &str| strsim::damerau_levenshtein(&word, candidate);
    candidates
        .into_iter()
        .filter(|candidate| distance_to(candidate) <= allowed_typos(candidate))
        .min_by_key(|candidate| distance_to(candidate))
}

fn allowed_typos(candidate: &str) -> usize {
    (candidate.len() / 4).clamp(1, 3)
}
