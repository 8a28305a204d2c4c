//! What an environment is to become. A plan is plain data, and is never edited once it is made.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use gpuenv_manifest::pip::Section;
use gpuenv_model::{CudaVersion, Target, Warning};
use gpuenv_prefix::{Changes, Environment, history, state::Targets};
use gpuenv_pypi::WheelPlan;
use gpuenv_solve::{Choice, Kinds, Spec, targeting::Origin};
use gpuenv_store::WheelFile;
use rattler_conda_types::{RepoDataRecord, Subdir};
use url::Url;

use crate::{machine::NamedTarget, records::toolkit_of};

pub struct Plan {
    pub environment: Environment,
    pub platform: Subdir,
    pub source: PackageSource,
    /// The packages that are there now. `None` for a new environment.
    pub installed: Option<Vec<RepoDataRecord>>,
    /// The packages that will be there.
    pub packages: Vec<RepoDataRecord>,
    /// The difference between the two.
    pub changes: Changes,
    /// Everything that the environment will have been asked for.
    pub specs: Vec<Spec>,
    /// `None` if the wheels, and what is remembered of them, stay as they are.
    pub wheels: Option<WheelPlan>,
    /// The request's own pip sections.
    pub pip_sections: Vec<Section>,
    /// Variables for activation to set, beside those that the environment has.
    pub variables: BTreeMap<String, String>,
    pub warnings: Vec<Warning>,
    /// What the installed packages are built for. It is empty if none of them goes.
    pub earlier_kinds: Kinds,
    /// The same for the packages that will be there.
    pub kinds: Kinds,
    /// The choices of a lock or a list.
    pub(crate) given_choices: Vec<Choice>,
    /// The installed packages that are put in afresh.
    pub(crate) reinstall: Vec<String>,
    /// What the environment's history and state are to say.
    pub(crate) history: history::Request,
    pub(crate) targets: Targets,
    /// The arriving packages of which only a guess says what Python distributions they hold.
    pub(crate) guessed: Vec<Url>,
    /// The names of the wheels that are there now.
    pub(crate) installed_wheels: Vec<String>,
}

/// Where a plan's packages come from.
pub enum PackageSource {
    Solve {
        target: NamedTarget,
        origin: Origin,
        choices: Vec<Choice>,
        toolkit: Option<CudaVersion>,
    },
    /// `entry` names one of a lock file's environments.
    Lock { target: NamedTarget, entry: String },
    /// Package files that the user listed.
    List { target: NamedTarget },
    /// Another environment, whose files that no package owns are copied too.
    Clone(Environment),
    /// The environment's own packages, of now or of an earlier revision.
    Installed,
}

impl Plan {
    /// The machine that the packages are for, if that is known.
    pub fn target(&self) -> Option<&Target> {
        match &self.source {
            PackageSource::Solve { target, .. }
            | PackageSource::Lock { target, .. }
            | PackageSource::List { target } => Some(&target.target),
            PackageSource::Clone(_) | PackageSource::Installed => self.targets.solved_for.as_ref(),
        }
    }

    /// The packages whose variant matters to the user, most important first.
    pub fn choices(&self) -> &[Choice] {
        match &self.source {
            PackageSource::Solve { choices, .. } => choices,
            _ => &self.given_choices,
        }
    }

    pub fn toolkit(&self) -> Option<CudaVersion> {
        match self.source {
            PackageSource::Solve {
                toolkit: Some(toolkit),
                ..
            } => Some(toolkit),
            _ => toolkit_of(&self.packages).or_else(|| {
                let wheels = self.wheels.iter().flat_map(|wheels| &wheels.packages);
                wheels
                    .filter_map(|wheel| wheel.toolkit(self.platform))
                    .max()
            }),
        }
    }

    /// Whether it makes an environment, or changes any of its packages.
    pub fn has_work(&self) -> bool {
        self.installed.is_none()
            || !self.changes.is_empty()
            || self
                .wheels
                .as_ref()
                .is_some_and(|wheels| !wheels.is_empty())
    }

    /// Whether a source is built, or one of the `fetched` packages has a script that runs as it is linked.
    pub(crate) fn runs_programs(&self, fetched: &[gpuenv_store::CachedPackage]) -> bool {
        let mut paths = fetched
            .iter()
            .flat_map(|package| &package.contents.entries)
            .map(|entry| &entry.path);
        self.builds_sources()
            || paths.any(|path| path.starts_with("bin/.") && path.ends_with("-link.sh"))
    }

    pub(crate) fn builds_sources(&self) -> bool {
        self.wheels.as_ref().is_some_and(WheelPlan::needs_installer)
    }

    /// Whether both link and unlink the same package files, in whatever order.
    pub(crate) fn has_same_files(&self, other: &Self) -> bool {
        fn urls(records: &[RepoDataRecord]) -> BTreeSet<&Url> {
            records.iter().map(|record| &record.url).collect()
        }
        urls(&self.changes.link) == urls(&other.changes.link)
            && urls(&self.changes.unlink) == urls(&other.changes.unlink)
            && self.wheel_changes() == other.wheel_changes()
    }

    /// The files or sources that wheels are installed from, and the wheels that go.
    fn wheel_changes(&self) -> Vec<&str> {
        let Some(wheels) = &self.wheels else {
            return Vec::new();
        };
        let installed = wheels
            .install
            .iter()
            .filter_map(|wheel| wheel.package.source.location());
        installed
            .chain(wheels.remove.iter().map(|wheel| wheel.name.as_str()))
            .collect()
    }
}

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
