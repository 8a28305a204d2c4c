//! Which of a project's files are read. A lock remembers it.

use serde::{Deserialize, Serialize};

/// The files to read, by their paths within the project, and the optional parts to take of them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Choice {
    pub files: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extras: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// Requirements for what the code imports and no file declares. Those for conda start with `conda:`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub added: Vec<String>,
}
