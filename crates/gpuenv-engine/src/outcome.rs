//! What the engine proposes, and what came of it.

use std::{path::PathBuf, time::Duration};

use gpuenv_model::{CudaVersion, Target};
use gpuenv_solve::Choice;
use gpuenv_store::WheelFile;
use rattler_conda_types::{RepoDataRecord, Subdir};

use crate::plan::Plan;

/// A plan, with what carrying it out costs.
pub struct Proposal {
    pub plan: Plan,
    /// The packages that no cache has.
    pub downloads: Vec<RepoDataRecord>,
    /// The wheels that no cache has.
    pub wheel_downloads: Vec<WheelFile>,
    /// There is an environment at the prefix, and the new one takes its place.
    pub replaces_environment: bool,
}

pub enum Outcome {
    /// The same request has been carried out before, so no plan was needed.
    AlreadySatisfied { target: Target },
    Planned {
        proposal: Box<Proposal>,
        status: Status,
    },
}

/// How far a plan went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    NothingToDo,
    DryRun,
    Downloaded,
    /// The time counts from the plan's approval.
    Applied {
        elapsed: Duration,
    },
}

/// One target of a lock, on one platform.
#[derive(Debug)]
pub struct LockedTarget {
    /// Its name within the lock file.
    pub name: String,
    pub platform: Subdir,
    pub target: Target,
    pub toolkit: Option<CudaVersion>,
    pub choices: Vec<Choice>,
    /// The names of conda's packages.
    pub packages: Vec<String>,
    pub wheel_count: usize,
}

/// What cleaning takes out of a cache.
#[derive(Debug)]
pub struct Cleanup {
    pub cache: PathBuf,
    pub unused_packages: usize,
    pub bytes: u64,
}
