//! What a lock file holds, and the header of gpuenv's own.

use std::collections::{BTreeMap, BTreeSet};

use rattler_conda_types::{RepoDataRecord, Subdir};
use serde::{Deserialize, Serialize};

use crate::{environment::file::EnvironmentFile, error::TextError, yaml};

/// Stands in the file for a version that is only known once the project is built. The format
/// wants a version even then.
pub(super) const UNKNOWN_VERSION: &str = "0";

#[derive(Debug, Clone, Default)]
pub struct Lock {
    /// `None` for another tool's lock.
    pub header: Option<Header>,
    pub entries: Vec<Locked>,
}

/// The packages of one environment on one platform.
#[derive(Debug, Clone)]
pub struct Locked {
    pub environment: String,
    pub platform: Subdir,
    pub channels: Vec<String>,
    pub records: Vec<RepoDataRecord>,
    pub wheels: Vec<LockedWheel>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LockedWheel {
    pub name: String,
    /// `None` for a project whose version is only known once it is built.
    pub version: Option<String>,
    /// A URL, or a path relative to the lock file.
    pub location: String,
    pub sha256: Option<String>,
    pub is_editable: bool,
}

/// Version 2 adds `project`, and targets such as `gfx942` and `12.4+13.1`. A lock without these is
/// written as version 1, which every release reads.
const VERSION: u32 = 2;
/// Starts each line of the header.
const LINE_PREFIX: &str = "#: ";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// Each environment's target, as `--gpu` takes it.
    pub targets: BTreeMap<String, String>,
    /// What was locked, for each platform.
    pub inputs: BTreeMap<String, EnvironmentFile>,
    /// Only a lock that `sync` has written has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<LockedProject>,
}

impl Header {
    /// Makes it match no files, and keeps its targets and platforms.
    pub fn forget_inputs(&mut self) {
        self.inputs
            .values_mut()
            .for_each(|file| file.name = Some(String::new()));
        self.project
            .iter_mut()
            .for_each(|project| project.digest.clear());
    }
}

/// What `sync` has read of a project.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockedProject {
    #[serde(flatten)]
    pub choice: crate::project_choice::Choice,
    /// The SHA-256 of what those files ask for. Comments and layout do not count.
    pub digest: String,
}

/// The header as it is stored.
#[derive(Serialize, Deserialize)]
pub(super) struct Versioned<T> {
    gpuenv_lock_version: u32,
    /// The names of the wheels that are installed with `-e`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub editable: BTreeSet<String>,
    #[serde(flatten)]
    pub header: T,
}

/// Reads the header out of a lock file's text. Another tool's lock has none.
pub(super) fn parse(text: &str) -> Result<Option<Versioned<Header>>, TextError> {
    let lines: Vec<_> = text
        .lines()
        .filter_map(|line| line.strip_prefix(LINE_PREFIX))
        .collect();
    if lines.is_empty() {
        return Ok(None);
    }

    // The version is checked before the rest, whose form depends on it.
    let stored: Versioned<serde_json::Value> = yaml::parse(&lines.join("\n"))?;
    let version = stored.gpuenv_lock_version;
    if !(1..=VERSION).contains(&version) {
        return Err(TextError::new(format!(
            "its format is version {version}, and this gpuenv reads up to version {VERSION}; update \
             gpuenv"
        )));
    }
    let header = serde_json::from_value(stored.header)
        .map_err(|error| TextError::new(format!("its header is damaged: {error}")))?;
    Ok(Some(Versioned {
        gpuenv_lock_version: version,
        editable: stored.editable,
        header,
    }))
}

pub(super) fn render(header: &Header, editable: BTreeSet<String>) -> String {
    let document = yaml::render(&Versioned {
        gpuenv_lock_version: if header.project.is_some()
            || header
                .targets
                .values()
                .any(|target| target.contains("gfx") || target.contains('+'))
        {
            VERSION
        } else {
            1
        },
        editable,
        header,
    });
    let mut comments = String::new();
    for line in document.lines() {
        comments.push_str(LINE_PREFIX);
        comments.push_str(line);
        comments.push('\n');
    }
    comments
}
