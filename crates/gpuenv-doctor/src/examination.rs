//! What is examined, and against what.

use std::{collections::HashSet, path::PathBuf};

use gpuenv_model::Target;
use gpuenv_prefix::Environment;
use gpuenv_solve::Spec;
use rattler_conda_types::{GenericVirtualPackage, RepoDataRecord, Subdir};

/// An environment, and the machine that it should run on.
pub struct Examination<'a> {
    pub environment: &'a Environment,
    /// The conda packages that are installed in it. A plain Python installation has none.
    pub records: &'a [RepoDataRecord],
    /// What the user has asked of conda.
    pub specs: &'a [Spec],
    pub requested_wheels: &'a HashSet<&'a str>,
    pub platform: Subdir,
    /// The file that the probe has found to be this machine's driver.
    pub probed_driver: Option<PathBuf>,
    pub target: &'a Target,
    /// The base image that it will run on, in place of this machine's system.
    pub base_image: Option<BaseImage<'a>>,
    /// The target's virtual packages, such as `__cuda`.
    pub virtual_packages: &'a [GenericVirtualPackage],
    /// The folders of `LD_LIBRARY_PATH`.
    pub library_path: &'a [PathBuf],
    /// Whether to hash every file. Otherwise only sizes are compared.
    pub verify: bool,
    /// How a command in a hint names this environment, such as `-n train`.
    pub selector: &'a str,
}

/// What a base image offers.
#[derive(Clone, Copy)]
pub struct BaseImage<'a> {
    /// The file names of the libraries that its loader finds.
    pub libraries: &'a std::collections::BTreeSet<String>,
    pub has_c_compiler: bool,
}
