//! The programs that resolve and build, and what they run with.

use std::{
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    time::Instant,
};

use gpuenv_channel::redact;
use gpuenv_gpu::notes::BinaryNotes;
use gpuenv_prefix::watched_output;
use pep440_rs::Version;

use super::{
    graph::Graph,
    job::{Job, Resolution},
    setup::UvSetup,
};
use crate::{error::PypiError, event::Event, network::WheelNetwork};

/// The oldest uv that is known to read a local page of links, and preferences from a pylock.
const OLDEST_UV: [u64; 2] = [0, 12];

#[derive(Debug, Clone)]
pub struct Tools {
    pub uv: PathBuf,
    /// A Python of the version that the wheels are for. Without one, uv looks for any.
    pub python: Option<PathBuf>,
    pub python_version: (u64, u64),
    /// `python` is not of that version, and only serves to build sources' metadata.
    pub is_other_python: bool,
}

pub(crate) fn is_suitable_version(version: &Version) -> bool {
    *version >= Version::new(OLDEST_UV)
}

pub fn is_suitable_uv(program: &Path) -> bool {
    let Ok(output) = Command::new(program)
        .arg("--version")
        .stdin(Stdio::null())
        .output()
    else {
        return false;
    };
    let text = String::from_utf8_lossy(&output.stdout);
    let version = text
        .split_whitespace()
        .nth(1)
        .and_then(|word| word.parse::<Version>().ok());
    version.is_some_and(|version| is_suitable_version(&version))
}

/// What turns requirements into packages. It is uv, but for the tests of the choice above it.
pub trait Resolver {
    fn resolve(&self, session: &Session<'_>, job: &Job) -> Result<Resolution, PypiError>;

    /// Who needs whom in an answer to this job.
    fn graph(
        &self,
        session: &Session<'_>,
        job: &Job,
        resolution: &Resolution,
    ) -> Result<Graph, PypiError>;
}

pub struct Session<'a> {
    pub resolver: &'a dyn Resolver,
    pub network: &'a WheelNetwork,
    pub setup: &'a UvSetup<'a>,
    pub tools: &'a Tools,
    pub notes: &'a BinaryNotes,
    pub report: &'a dyn Fn(Event<'_>),
}

/// A run of a resolver that has ended.
pub(super) struct Finished {
    pub status: Option<i32>,
    /// Standard error, without credentials.
    pub messages: String,
}

impl Session<'_> {
    pub(super) fn run(&self, command: &mut Command) -> Result<Finished, PypiError> {
        // Resolving must leave no trace in the environment whose Python it uses.
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        let started = Instant::now();
        let Output { status, stderr, .. } = watched_output(command).map_err(|error| {
            let program = Path::new(command.get_program()).display();
            PypiError::ResolverFailed(format!("could not run {program}: {error}"))
        })?;
        tracing::debug!(
            ms = started.elapsed().as_millis(),
            solved = status.success(),
            "wheel resolver attempt"
        );
        let messages = redact(String::from_utf8_lossy(&stderr).trim_end());
        (self.report)(Event::ToolOutput(&messages));
        Ok(Finished {
            status: status.code(),
            messages,
        })
    }
}

/// The warnings in uv's output. They are only shown, never acted on.
pub(crate) fn warnings_in(output: &str) -> Vec<String> {
    let warnings = output
        .lines()
        .filter_map(|line| line.strip_prefix("warning: "));
    warnings.map(str::to_owned).collect()
}
