//! Where sources are built, and the compiling of bytecode there.

use std::{path::Path, process::Command};

use gpuenv_model::Target;
use gpuenv_prefix::{Environment, run_step, wheels::python_info};
use gpuenv_store::DiskError;
use rattler_conda_types::RepoDataRecord;

use crate::{event::Event, network::WheelNetwork};

pub struct BuildSite<'a> {
    pub environment: &'a Environment,
    /// The conda packages that it holds.
    pub records: &'a [RepoDataRecord],
    pub target: Option<&'a Target>,
    pub uv: &'a Path,
    /// The builds only fill the cache, for a later install that has no network.
    pub prepares_offline_use: bool,
    pub network: &'a WheelNetwork,
    pub report: &'a dyn Fn(Event<'_>),
}

/// Compiles every Python file in site-packages, conda's too.
pub fn compile_bytecode(
    environment: &Environment,
    records: &[RepoDataRecord],
) -> Result<(), DiskError> {
    let Some(python) = python_info(records) else {
        return Ok(());
    };
    let prefix = &environment.prefix;
    let mut command = Command::new(prefix.join(python.path));
    command
        .args(["-Wi", "-m", "compileall", "-q", "-j0"])
        .arg(prefix.join(python.site_packages_path));
    match run_step("compiling .pyc files", environment, &mut command) {
        // Packages ship templates and examples that do not compile.
        Ok(_) | Err(DiskError::Script { .. }) => Ok(()),
        Err(error) => Err(error),
    }
}
