//! The wheels of one entry of a lock.

use gpuenv_channel::redact;
use gpuenv_manifest::{lock::LockedWheel, requirements::Requirements};
use gpuenv_model::Target;
use gpuenv_prefix::Environment;
use gpuenv_pypi::{
    ChoiceRequest, CondaDistribution, FixedPackages, InstalledWheels, Package, Preferences,
    PypiError, Selection, Source, find_files,
};
use gpuenv_store::WheelFile;
use rattler_conda_types::{RepoDataRecord, Subdir};
use tempfile::TempDir;

use crate::{
    error::{Error, ErrorCode, Result},
    fetching::get_or_download_wheels,
    records::toolkit_of,
    wheels::{Chooser, Toolbox},
};

pub(super) struct WheelLocker<'a> {
    pub toolbox: Toolbox<'a>,
    pub platform: Subdir,
    pub target: &'a Target,
    pub require_gpu: bool,
    pub leaves_python_open: bool,
    pub add_toolchain: &'a AddToolchain<'a>,
}

/// Adds to conda's packages what `--with-nvcc` takes beside these wheels, if that is asked for.
pub(super) type AddToolchain<'a> =
    dyn Fn(&[RepoDataRecord], &[Package]) -> Result<Vec<RepoDataRecord>> + 'a;

impl WheelLocker<'_> {
    /// `None` if nothing is asked of pip. `preferred` are kept where they still fit.
    pub(super) fn choose(
        &self,
        requirements: &Requirements,
        records: &[RepoDataRecord],
        fixed_conda: &FixedPackages,
        preferred: &[LockedWheel],
    ) -> Result<Option<Result<Selection, PypiError>>> {
        if requirements.requirements.is_empty() && requirements.remote_includes.is_empty() {
            return Ok(None);
        }

        // A lock downloads no conda package, so what each holds is told from its record.
        let conda: Vec<_> = records
            .iter()
            .filter_map(CondaDistribution::guess)
            .collect();
        let preferences = Preferences::of_lock(preferred);
        let request = ChoiceRequest {
            fixed_conda,
            leaves_python_open: self.leaves_python_open,
            ..self.request(requirements, &preferences, &conda, records)
        };
        let chooser = Chooser {
            toolbox: self.toolbox,
            environment: None,
            is_dry_run: false,
        };
        let selection = match chooser.choose(records, request)? {
            Ok(selection) if !selection.unresolved.is_empty() => selection,
            outcome => return Ok(Some(outcome)),
        };

        // These sources can only say what they need once the rest is installed.
        let folder = TempDir::with_prefix("gpuenv-lock-")?;
        let environment = Environment::at(folder.path().join("env"));
        let with_toolchain = (self.add_toolchain)(records, &selection.packages)?;
        self.install_scratch(&environment, &with_toolchain, &selection, requirements)?;
        let mut unisolated = requirements.clone();
        unisolated.options.no_build_isolation = true;
        let resolved: Vec<_> = selection
            .packages
            .iter()
            .filter_map(|package| package.to_locked(folder.path()))
            .collect();
        let preferences = Preferences::of_lock(&resolved);
        let chooser = Chooser {
            environment: Some((&environment, records)),
            ..chooser
        };
        let whole = chooser.choose(
            records,
            self.request(&unisolated, &preferences, &conda, records),
        )?;
        match whole {
            Ok(selection) if !selection.unresolved.is_empty() => Err(cannot_be_built(&selection)),
            outcome => Ok(Some(outcome)),
        }
    }

    /// The very wheels that an environment has. Those installed by hand are looked up.
    pub(super) fn as_installed(
        &self,
        environment: &Environment,
        records: &[RepoDataRecord],
    ) -> Result<Vec<Package>> {
        let installed = InstalledWheels::read(environment, records)?;
        let (mut packages, unknown) = installed.files();
        if !unknown.is_empty() {
            let mut requirements = Requirements {
                requirements: unknown,
                options: installed.remembered().options,
                ..Requirements::default()
            };
            requirements.options.no_deps = true;

            let preferences = Preferences::default();
            let chooser = Chooser {
                toolbox: self.toolbox,
                environment: Some((environment, records)),
                is_dry_run: false,
            };
            let find = |requirements: &Requirements| {
                let request = ChoiceRequest {
                    is_portable: false,
                    ..self.request(requirements, &preferences, &[], records)
                };
                chooser.run(records, request, find_files)
            };
            let mut found = find(&requirements)?;
            // A source archive's `setup.py` may import what only the environment has.
            if matches!(found, Err(PypiError::Unresolvable(_))) {
                requirements.options.no_build_isolation = true;
                found = find(&requirements)?.or(found);
            }
            packages.extend(found?);
        }
        Ok(packages)
    }

    fn request<'r>(
        &'r self,
        requirements: &'r Requirements,
        preferences: &'r Preferences,
        conda: &'r [CondaDistribution],
        records: &[RepoDataRecord],
    ) -> ChoiceRequest<'r> {
        ChoiceRequest {
            requirements,
            preferences,
            platform: self.platform,
            is_portable: true,
            target: self.target,
            require_gpu: self.require_gpu,
            conda,
            conda_toolkit: toolkit_of(records),
            fixed_conda: &FixedPackages::All,
            tolerates_missing_kernels: false,
            leaves_python_open: false,
        }
    }

    fn install_scratch(
        &self,
        environment: &Environment,
        records: &[RepoDataRecord],
        selection: &Selection,
        requirements: &Requirements,
    ) -> Result<()> {
        if Some(self.platform) != Subdir::current() {
            return Err(cannot_be_built(selection).hint("lock on the platform that it is for"));
        }
        let mut files: Vec<&WheelFile> = Vec::new();
        for package in &selection.packages {
            if let Source::Wheel { file, .. } = &package.source {
                files.push(file);
            }
        }
        let engine = self.toolbox.engine;
        let network = engine.wheel_network(None, &requirements.options)?;
        let wheels = get_or_download_wheels(engine, &engine.package_cache(), &network, &files)?;
        self.toolbox.install(&environment.prefix, records, &wheels)
    }
}

fn cannot_be_built(selection: &Selection) -> Error {
    let sources = selection.unresolved.iter();
    let lines: Vec<_> = sources
        .map(|source| format!("`{}`", redact(&source.line)))
        .collect();
    let message = format!(
        "{} must be fetched and built to be locked, and that fails here:\n{}",
        lines.join(", "),
        selection.unresolved_failure
    );
    Error::new(ErrorCode::Pip, message)
}
