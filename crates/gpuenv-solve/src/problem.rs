//! What a selection is asked.

use std::collections::BTreeSet;

use gpuenv_index::name_of_spec;
use gpuenv_model::{CudaVersion, Target, facts::FACTS};
use rattler_conda_types::{GenericVirtualPackage, RepoDataRecord};

use crate::{solution::KernelCheckedBuild, spec::Spec};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Change as little as the request allows.
    Install,
    /// Move the named packages to their newest versions.
    Update,
    /// Move every package to its newest version.
    UpdateAll,
    /// `installed` is an earlier answer, to be reused where that costs nothing. The named packages
    /// are updated.
    Lock,
}

/// Which back end searches. The rules for GPUs are the same with both.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum SolverName {
    #[default]
    Gpuenv,
    Rattler,
}

/// Builds that turned out to have no kernels for the target's devices.
#[derive(Debug, Clone)]
pub struct Rejection {
    /// The name, version and toolkit that the builds share.
    pub builds: KernelCheckedBuild,
    /// A clause that follows the package's name.
    pub reason: String,
}

impl Rejection {
    pub fn covers(&self, name: &str, version: &str, toolkit: Option<CudaVersion>) -> bool {
        self.builds.name == name && self.builds.version == version && self.builds.toolkit == toolkit
    }
}

#[derive(Debug, Clone)]
pub struct Problem {
    /// Everything that the environment is asked to hold, by this command or an earlier one.
    pub specs: Vec<Spec>,
    /// The packages that this command names.
    pub named: BTreeSet<String>,
    /// Limits on packages that may or may not be installed.
    pub pins: Vec<Spec>,
    pub installed: Vec<RepoDataRecord>,
    pub mode: Mode,
    pub solver: SolverName,
    pub target: Target,
    /// This command states a target, so installed packages do not keep their variant.
    pub states_target: bool,
    /// That target is a new one, so packages with CUDA builds do not keep their version either.
    pub retargeted: bool,
    pub virtual_packages: Vec<GenericVirtualPackage>,
    pub strict_priority: bool,
    pub require_gpu: bool,
    pub no_deps: bool,
    /// Python brings pip along, as in conda.
    pub adds_pip: bool,
    /// The builds that failed the kernel check.
    pub rejections: Vec<Rejection>,
    /// The packages of which no further CUDA build is tried.
    pub given_up: BTreeSet<String>,
}

impl Problem {
    pub fn new(
        specs: Vec<Spec>,
        target: Target,
        virtual_packages: Vec<GenericVirtualPackage>,
    ) -> Self {
        Self {
            named: specs.iter().map(|spec| spec.name.clone()).collect(),
            specs,
            pins: Vec::new(),
            installed: Vec::new(),
            mode: Mode::Install,
            solver: SolverName::default(),
            target,
            states_target: false,
            retargeted: false,
            virtual_packages,
            strict_priority: false,
            require_gpu: false,
            no_deps: false,
            adds_pip: true,
            rejections: Vec::new(),
            given_up: BTreeSet::new(),
        }
    }

    /// The names from which a catalog for this problem must be gathered.
    pub fn catalog_roots(&self) -> BTreeSet<String> {
        let mut names: Vec<&str> = Vec::new();
        names.extend(self.specs.iter().map(|spec| spec.name.as_str()));
        names.extend(self.named.iter().map(String::as_str));

        // A solve may add the installer, and may read a marker as one of the version markers.
        names.push(&FACTS.packages.installer);
        names.push(&FACTS.packages.version_marker);
        names.push(&FACTS.packages.old_version_marker);

        for installed in &self.installed {
            let record = &installed.package_record;
            names.push(record.name.as_normalized());
            names.extend(record.depends.iter().map(|spec| name_of_spec(spec)));
        }
        names.into_iter().map(str::to_owned).collect()
    }
}
