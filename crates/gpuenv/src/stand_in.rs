//! Whether gpuenv was called by another tool's name, and which.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

/// The first argument that a stand-in's script passes. The script's own path follows it.
pub(crate) const SCRIPT_ARGUMENT: &str = "--standing-in-as";

/// Where a conda installation has the script that defines the shell's function.
pub(crate) const PROFILE_SCRIPT: &str = "etc/profile.d/conda.sh";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tool {
    Conda,
    Mamba,
    Micromamba,
}

impl Tool {
    pub(crate) const ALL: [Self; 3] = [Self::Conda, Self::Mamba, Self::Micromamba];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Conda => "conda",
            Self::Mamba => "mamba",
            Self::Micromamba => "micromamba",
        }
    }

    /// The release whose interface gpuenv follows.
    pub(crate) fn version(self) -> &'static str {
        match self {
            Self::Conda => "26.7.3",
            Self::Mamba | Self::Micromamba => "2.9.0",
        }
    }

    /// What `--version` prints. Callers search it for exactly one version, so it has no other.
    pub(crate) fn version_line(self) -> String {
        match self {
            Self::Conda => format!("conda {}", self.version()),
            Self::Mamba | Self::Micromamba => self.version().into(),
        }
    }

    /// The variable by which other programs find the tool.
    pub(crate) fn program_variable(self) -> &'static str {
        match self {
            Self::Conda => "CONDA_EXE",
            Self::Mamba | Self::Micromamba => "MAMBA_EXE",
        }
    }

    /// The tool's own variable for the folder of its environments.
    pub(crate) fn root_variable(self) -> Option<&'static str> {
        match self {
            Self::Conda => None,
            Self::Mamba | Self::Micromamba => Some("MAMBA_ROOT_PREFIX"),
        }
    }
}

pub(crate) struct StandIn {
    pub tool: Tool,
    /// The script or link that was called.
    pub program: PathBuf,
}

impl StandIn {
    /// Afterwards the first word is the program's whole path, where R and the editors look for it
    /// in an environment's history.
    pub(crate) fn recognize(words: &mut Vec<OsString>) -> Option<Self> {
        if matches!(&words[..], [_, first, _, ..] if first == SCRIPT_ARGUMENT) {
            words.drain(..2);
        }
        let called = words.first_mut()?;
        let name = Path::new(called).file_stem()?;
        let tool = Tool::ALL.into_iter().find(|tool| name == tool.name())?;
        let program = which::which(&*called).unwrap_or_else(|_| PathBuf::from(&*called));
        *called = program.clone().into();
        Some(Self { tool, program })
    }

    /// The folder that `gpuenv stand-in` laid out. A mere link to gpuenv has none.
    pub(crate) fn folder(&self) -> Option<&Path> {
        let folder = self.program.parent()?.parent()?;
        folder.join(PROFILE_SCRIPT).is_file().then_some(folder)
    }

    /// The root that the tool's own variable names.
    pub(crate) fn root(&self) -> Option<PathBuf> {
        std::env::var_os(self.tool.root_variable()?)
            .filter(|root| !root.is_empty())
            .map(PathBuf::from)
    }
}
