//! What a caller asks to have done to an environment.

use std::path::PathBuf;

use gpuenv_prefix::Environment;
use gpuenv_solve::targeting::Flag;
use rattler_conda_types::Subdir;

use crate::{
    channels::ChannelOptions,
    engine::Engine,
    environments::Place,
    error::Result,
    inputs::{Inputs, name_pattern},
};

pub struct Request {
    pub environment: Environment,
    pub action: Action,
    pub channels: ChannelOptions,
    pub options: ApplyOptions,
    /// What the environment's history is to say was run. Credentials are taken out of it.
    pub command_line: String,
}

pub enum Action {
    /// Provide the packages that specs, files or a lock ask for.
    Packages(Box<PackageRequest>),
    Remove(Box<Removal>),
    /// Go back to the revision of this number.
    Revert(usize),
    /// Make the environment anew, as a copy of the one at this place.
    Clone(Place),
    /// The same, for an environment that is deleted afterwards.
    Move(Place),
    /// Put the installed packages and wheels of these names in afresh.
    Repair(Vec<String>),
}

#[derive(Clone)]
pub struct PackageRequest {
    pub intent: Intent,
    pub inputs: Inputs,
    /// The machine that the environment is for, as [`crate::parse_gpu_flag`] reads it.
    pub gpu: Option<Flag>,
    pub platform: Option<Subdir>,
    /// Let a CPU build replace an installed CUDA one, and set the `require_gpu` setting aside.
    pub allow_cpu_fallback: bool,
    /// Fail rather than fall back to a CPU build.
    pub require_gpu: bool,
    /// Install only the named packages, without their dependencies.
    pub no_deps: bool,
    /// Install the dependencies of the named packages, without those packages.
    pub only_deps: bool,
    /// If the files have no answer as they are, give up as little of them as it takes.
    pub relax: bool,
    /// Ignore `conda-meta/pinned` and the `pinned_packages` setting.
    pub ignore_pins: bool,
    /// Put the named packages in afresh even if they are installed.
    pub reinstall: bool,
    /// Which environment of a lock file to install. The default is the best for the machine.
    pub lock_environment: Option<String>,
    /// Nobody has named or activated the environment, so a lock may take nothing out of it.
    pub is_default_environment: bool,
    /// The versions of wheels to take where they fit, as another tool's lock has them.
    pub preferred_wheels: std::collections::BTreeMap<String, String>,
    /// The only wheels that [`Intent::MatchFile`] upgrades. The default is all that are named.
    pub upgraded_wheels: Option<std::collections::BTreeSet<String>>,
    /// Fail if a framework would not use the target's GPU.
    pub needs_gpu_framework: bool,
}

impl PackageRequest {
    pub fn new(intent: Intent, inputs: Inputs) -> Self {
        Self {
            intent,
            inputs,
            gpu: None,
            platform: None,
            allow_cpu_fallback: false,
            require_gpu: false,
            no_deps: false,
            only_deps: false,
            relax: false,
            ignore_pins: false,
            reinstall: false,
            lock_environment: None,
            is_default_environment: false,
            preferred_wheels: Default::default(),
            upgraded_wheels: None,
            needs_gpu_framework: false,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// Start from nothing, in place of any environment that is there.
    Create,
    /// Add to the environment, and change as little as that allows.
    Install,
    /// Move the named packages to their newest versions.
    Update,
    UpdateAll,
    /// As `Install`, for pip's requirements alone. With `upgrade`, the named ones move to their
    /// newest versions.
    PipInstall {
        upgrade: bool,
    },
    /// As `Install`, but make the environment if it is missing, and upgrade the named wheels.
    /// With `prune`, also forget what was asked for before.
    MatchFile {
        prune: bool,
    },
}

pub struct Removal {
    pub(crate) inputs: Inputs,
    /// Names with `*` in them.
    pub(crate) patterns: Vec<String>,
    pub(crate) force: bool,
    /// Only wheels are meant, as by `pip uninstall`.
    pub(crate) is_for_pip: bool,
}

impl Removal {
    /// As `pip uninstall`: only these wheels go, even if others need them. `files` are
    /// requirements files.
    pub fn of_wheels(engine: &Engine, names: &[String], files: &[PathBuf]) -> Result<Self> {
        let mut listed = Inputs::default();
        listed.add_requirements(files)?;
        let requirements = listed.wheel_requirements()?.requirements;
        let mut names = names.to_vec();
        names.extend(
            requirements
                .into_iter()
                .filter_map(|requirement| requirement.name),
        );
        Ok(Self {
            is_for_pip: true,
            ..Self::read(engine, &names, &[], true)?
        })
    }

    /// `words` are specs, or names with `*` in them. With `force`, only the named packages go,
    /// even if others need them.
    pub fn read(engine: &Engine, words: &[String], files: &[PathBuf], force: bool) -> Result<Self> {
        let (patterns, specs): (Vec<_>, Vec<_>) = words
            .iter()
            .cloned()
            .partition(|word| name_pattern(word).contains('*'));
        Ok(Self {
            inputs: Inputs::read(engine, &specs, files, None)?,
            patterns,
            force,
            is_for_pip: false,
        })
    }
}

/// How far a plan is taken, and whether the user is asked first.
#[derive(Debug, Clone, Copy, Default)]
pub struct ApplyOptions {
    /// Stop once there is a plan.
    pub dry_run: bool,
    /// Stop once the packages are in the cache.
    pub download_only: bool,
    /// Copy files from the cache instead of linking them.
    pub copy: bool,
    pub compile_pyc: bool,
    /// Change an environment that is marked as frozen.
    pub override_frozen: bool,
    /// Go ahead without asking, though not to replace an environment.
    pub assume_yes: bool,
    /// Together with `assume_yes`: replace an environment without asking.
    pub may_replace: bool,
}
