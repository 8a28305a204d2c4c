//! What a choice of wheels is asked, and what it answers.

use std::collections::{BTreeMap, BTreeSet};

use gpuenv_manifest::{
    lock::LockedWheel,
    requirements::{Requirement, Requirements},
};
use gpuenv_model::{CudaVersion, Target, Warning, WarningCode};
use pep440_rs::{Operator, Version};
use rattler_conda_types::Subdir;

use crate::{
    evidence::CudaUse,
    package::{CondaDistribution, Package, is_pytorchs, local_part},
};

#[derive(Clone, Copy)]
pub struct ChoiceRequest<'a> {
    /// Everything that the environment is to hold from pip.
    pub requirements: &'a Requirements,
    pub preferences: &'a Preferences,
    pub platform: Subdir,
    /// The wheels are for any machine of the platform, as in a lock, and not for this one alone.
    pub is_portable: bool,
    pub target: &'a Target,
    pub require_gpu: bool,
    /// What conda's packages supply, and the CUDA that they use.
    pub conda: &'a [CondaDistribution],
    pub conda_toolkit: Option<CudaVersion>,
    pub fixed_conda: &'a FixedPackages,
    /// Too many downloads have been in vain, so a wheel without kernels is taken, with a warning.
    pub tolerates_missing_kernels: bool,
    /// Nobody has chosen Python's minor version, so an older one may be taken for the wheels' sake.
    pub leaves_python_open: bool,
}

/// The conda packages whose versions the wheels have to fit. Any other is only preferred as it is,
/// so that no wheel goes back by years for the sake of a `setuptools` that nobody asked for.
#[derive(Debug, Clone)]
pub enum FixedPackages {
    These(BTreeSet<String>),
    All,
}

impl FixedPackages {
    pub fn contains(&self, package: &str) -> bool {
        match self {
            Self::These(packages) => packages.contains(package),
            Self::All => true,
        }
    }
}

/// What an answer should stay close to: an environment's wheels, or an earlier lock's.
#[derive(Debug, Clone, Default)]
pub struct Preferences {
    /// The installed wheels that need not be installed again if the answer holds them.
    pub(crate) kept: Vec<KeptWheel>,
    pub(crate) preferred: BTreeMap<String, Version>,
    /// Wheels that stay whatever the answer is, since somebody installed them by hand.
    pub(crate) bystanders: Vec<Package>,
    /// The command states a target, so the installed wheels have to suit it too.
    pub(crate) judges_installed: bool,
    /// The libraries that are loaded for each installed wheel that needs any.
    pub(crate) libraries: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Clone)]
pub(crate) struct KeptWheel {
    pub name: String,
    pub version: Version,
    /// With its metadata, it is offered to the resolver whether or not an index has it.
    pub metadata: Option<String>,
}

impl Preferences {
    /// Keeps the versions of an earlier lock where they fit.
    pub fn of_lock(wheels: &[LockedWheel]) -> Self {
        let version_of =
            |wheel: &LockedWheel| Some((wheel.name.clone(), wheel.version.as_ref()?.parse().ok()?));
        Self {
            preferred: wheels.iter().filter_map(version_of).collect(),
            ..Self::default()
        }
    }

    /// Also keeps these versions where they fit, unless another is preferred already.
    pub fn add(&mut self, versions: &BTreeMap<String, String>) {
        for (name, version) in versions {
            // A build such as `+cpu`, and CUDA's libraries, were chosen for another machine.
            if let Ok(version) = version.parse::<Version>()
                && !crate::evidence::is_cuda_library(name)
            {
                self.preferred
                    .entry(name.clone())
                    .or_insert(version.without_local());
            }
        }
    }

    /// The version of PyTorch's wheels that is preferred, such as `2.7.0+cu126`, if there is one.
    pub(super) fn pytorch_version(&self) -> Option<&Version> {
        self.preferred
            .iter()
            .find(|(name, _)| is_pytorchs(name))
            .map(|(_, version)| version)
    }
}

/// Whether the requirement asks for one version or one file.
pub(super) fn is_exact(requirement: &Requirement) -> bool {
    let mut specifiers = requirement.specifiers.iter();
    requirement.location.is_some()
        || specifiers
            .any(|specifier| matches!(specifier.operator(), Operator::Equal | Operator::ExactEqual))
}

impl ChoiceRequest<'_> {
    /// The requirements that name a project.
    pub(super) fn named(&self) -> impl Iterator<Item = (&str, &Requirement)> {
        let requirements = self.requirements.requirements.iter();
        requirements.filter_map(|requirement| Some((requirement.name.as_deref()?, requirement)))
    }

    pub(super) fn names(&self, name: &str) -> bool {
        self.named().any(|(named, _)| named == name)
    }

    /// Whether the user has asked for one version or one file of this project.
    pub(super) fn pins(&self, name: &str) -> bool {
        self.named()
            .any(|(named, requirement)| named == name && is_exact(requirement))
    }

    /// A build such as `torch==2.7.0+cu126` is on one of PyTorch's indexes only.
    pub(super) fn pinned_folder(&self) -> Option<String> {
        let all = self
            .requirements
            .requirements
            .iter()
            .chain(&self.requirements.constraints);
        let of_pytorch =
            all.filter(|requirement| requirement.name.as_deref().is_some_and(is_pytorchs));
        let specifiers = of_pytorch.flat_map(|requirement| requirement.specifiers.iter());
        specifiers
            .filter(|specifier| *specifier.operator() != Operator::NotEqual)
            .find_map(|specifier| local_part(specifier.version()))
    }

    /// conda's package serves, unless the user asks pip for another version or for a file.
    pub(super) fn accepts(&self, distribution: &CondaDistribution) -> bool {
        self.named()
            .filter(|(name, _)| *name == distribution.name)
            .all(|(_, requirement)| {
                requirement.location.is_none()
                    && requirement.specifiers.contains(&distribution.version)
            })
    }
}

#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// By name, with those that are installed already and those that conda supplies.
    pub packages: Vec<Package>,
    /// Sources that can only be resolved once the other packages are in place.
    pub unresolved: Vec<Requirement>,
    /// What the resolver said when it failed on those.
    pub unresolved_failure: String,
    /// What each package is for, where that is anything in particular.
    pub uses: BTreeMap<String, CudaUse>,
    /// Why each package that the user should hear of is this build.
    pub reasons: BTreeMap<String, String>,
    /// For the named packages that are not the newest: what keeps the newest out.
    pub held_back: BTreeMap<String, String>,
    /// The wheels' CUDA major, if they agree on one and it is not that of conda's packages.
    pub differing_major: Option<u8>,
    pub warnings: Vec<Warning>,
    /// The constraints that keep the dependencies of unresolved sources on the same CUDA.
    pub(crate) constraints: Vec<String>,
}

impl Selection {
    /// Whether one of its wheels is known not to run.
    pub(super) fn has_refusal(&self) -> bool {
        self.warnings
            .iter()
            .any(|warning| warning.unable_to_run.is_some())
    }

    pub(super) fn new_count(&self) -> usize {
        self.packages
            .iter()
            .filter(|package| package.is_new())
            .count()
    }

    /// Warns of each wheel that is older than `wanted`, since conda's `packages` could not move.
    pub fn note_held_back_by_conda(&mut self, wanted: &[Package], packages: &[String]) {
        for newer in wanted {
            let is_older =
                |taken: &&Package| taken.name == newer.name && taken.release() < newer.release();
            let (Some(taken), Some(version)) =
                (self.packages.iter().find(is_older), &newer.version)
            else {
                continue;
            };
            let reason = format!(
                "{version} needs another version of conda's {}",
                packages.join(", ")
            );
            let message = format!("{} is taken, since {reason}", taken.label());
            self.warnings
                .push(Warning::new(WarningCode::OlderVersion, message));
            self.reasons.insert(newer.name.clone(), reason.clone());
            self.held_back.insert(newer.name.clone(), reason);
        }
    }
}
