//! Packages that are given rather than solved for: those of a lock, and listed package files.

use std::fmt::Display;

use gpuenv_manifest::{PackageUrl, requirements::Requirements};
use gpuenv_model::{Target, Warning, WarningCode, audit};
use gpuenv_prefix::state::Targets;
use gpuenv_pypi::{Package, Source, WheelPlan};
use gpuenv_solve::{
    SolveError,
    graph::name_of,
    targeting::{self, Origin, Targeting},
};
use rattler_conda_types::{
    PackageRecord, RepoDataRecord, Subdir, VersionWithSource,
    package::{BuildString, DistArchiveIdentifier},
};
use rattler_digest::{Sha256, compute_file_digest};

use super::{assemble::Desired, feedback::Feedback, lock_choice, wheels::WheelPlanner};
use crate::{
    audit::{Contents, warn_or_require_gpu},
    channels::learn_credentials,
    engine::Engine,
    environments::InstalledState,
    error::{Error, ErrorCode, Result},
    inputs::{Inputs, LockFile},
    machine::Machine,
    plan::PackageSource,
    records::{implied_target, platform_of},
    request::{PackageRequest, Request},
    solving::statements,
};

/// `installed` is `None` for a new environment.
pub(super) fn desired(
    engine: &Engine,
    request: &Request,
    packages: &PackageRequest,
    installed: Option<&InstalledState>,
    feedback: &Feedback,
) -> Result<Desired> {
    if packages.only_deps {
        return Err(Error::usage(
            "`--only-deps` takes specs, and not a lock or package files",
        ));
    }
    let nothing = InstalledState::default();
    let current = installed.unwrap_or(&nothing);
    let machine = engine.machine(platform_of(&current.records, packages.platform)?)?;
    // The markers among a lock's specs were for the machines that it was made for, not for this.
    let statements = statements(
        &machine,
        packages.gpu.clone(),
        &Inputs::default(),
        Vec::new(),
        &current.targets,
    );
    let targeting = targeting::decide(statements, || Ok::<_, Error>(machine.target()))?;
    learn_credentials(engine, &request.channels)?;

    let listing = Listing {
        engine,
        request,
        packages,
        installed,
        current,
        machine,
        targeting,
        feedback,
    };
    match &packages.inputs.lock {
        Some(file) => listing.of_lock(file),
        None => listing.of_package_files(feedback.described.as_deref()),
    }
}

struct Listing<'a> {
    engine: &'a Engine,
    request: &'a Request,
    packages: &'a PackageRequest,
    /// `None` for a new environment, for which `current` is empty.
    installed: Option<&'a InstalledState>,
    current: &'a InstalledState,
    machine: Machine<'a>,
    targeting: Targeting,
    feedback: &'a Feedback,
}

impl Listing<'_> {
    fn of_lock(&self, file: &LockFile) -> Result<Desired> {
        let target = &self.targeting.target;
        let lock_choice::Chosen {
            entry,
            mut warnings,
        } = lock_choice::choose(
            file,
            &self.machine,
            target,
            self.packages.lock_environment.as_deref(),
            self.packages.requires_gpu(self.engine, target),
            self.engine.binaries(),
        )?;
        let has_cuda = |entry| lock_choice::has_gpu_builds(file, entry);
        let passes_over_cuda = !has_cuda(entry) && file.lock.entries.iter().any(has_cuda);
        if self.targeting.origin == Origin::Nothing && passes_over_cuda {
            warnings.extend(self.machine.judge_missing_gpu()?);
        }
        let mut records = entry
            .records
            .iter()
            .map(|record| self.without_credentials(record.clone()))
            .collect::<Result<Vec<_>>>()?;

        let platform = self.machine.platform;
        let mut wheels = lock_choice::wheels_of(file, entry);

        let before = self.installed.map(|installed| &installed.records[..]);
        let planner =
            WheelPlanner::new(self.engine, self.request, before, platform, self.feedback)?;
        let mut specs: Vec<_> = self.packages.inputs.specs().cloned().collect();
        if file.is_partial {
            let (installed_wheels, _) = planner.installed.files();
            add_others(&mut records, self.current.records.clone(), name_of);
            add_others(&mut wheels, installed_wheels, |wheel| &wheel.name);
            specs.clone_from(&self.current.specs);
        }
        let requirements = locked_requirements(file, platform, &wheels);
        let planned = planner.list(&records, &wheels, &requirements)?;
        if self.packages.is_default_environment {
            self.refuse_to_prune(&records, planned.plan.as_ref())?;
        }
        let mut judged = self.judge(&Contents {
            records: &records,
            specs: &specs,
            wheels: &wheels,
            requirements: &requirements,
        })?;
        // The choice among the lock's entries may have explained a fallback already.
        let is_fallback = |warning: &Warning| warning.code == WarningCode::CpuFallback;
        if warnings.iter().any(is_fallback) {
            judged.retain(|warning| !is_fallback(warning));
        }
        warnings.extend(judged);

        specs.retain(|spec| records.iter().any(|record| name_of(record) == spec.name));
        Ok(Desired {
            platform: self.machine.platform,
            source: PackageSource::Lock {
                target: self.machine.name_devices(target),
                entry: entry.environment.clone(),
            },
            targets: Targets {
                stated: self.targeting.stated.clone(),
                solved_for: self.target_to_remember(&records),
                unsolved: false,
                locked_wheels: Vec::new(),
            },
            packages: records,
            specs,
            restated: Vec::new(),
            reinstall: Vec::new(),
            wheels: planned.plan,
            guessed: planned.guessed,
            installed_wheels: Vec::new(),
            variables: self.packages.inputs.variables.clone(),
            warnings,
        })
    }

    /// The first plan knows the files only by their names. Once they are fetched, a second one has
    /// their `described` records, and can put them in order and judge them.
    fn of_package_files(&self, described: Option<&[RepoDataRecord]>) -> Result<Desired> {
        let target = &self.targeting.target;
        let mut records = self.current.records.clone();
        for file in &self.packages.inputs.package_files {
            let url = gpuenv_channel::public_url(&file.url);
            let whole = described
                .unwrap_or_default()
                .iter()
                .find(|whole| whole.url == url);
            let record = match whole {
                Some(whole) => whole.clone(),
                None => self.without_credentials(record_from_name(file)?)?,
            };
            records.retain(|other| name_of(other) != name_of(&record));
            records.push(record);
        }
        let mut warnings = Vec::new();
        let mut reinstall = Vec::new();
        if let Some(described) = described {
            // What the first plan put in stays in, even if it proves equal to what is installed.
            reinstall = described
                .iter()
                .map(|record| name_of(record).to_owned())
                .collect();
            warnings = self.judge(&Contents {
                records: &records,
                specs: &self.current.specs,
                wheels: &[],
                requirements: &Requirements::default(),
            })?;
            // What was there before is no reason to refuse these files.
            for warning in &mut warnings {
                warning
                    .unable_to_run
                    .take_if(|name| !reinstall.contains(name));
            }
        }
        Ok(Desired {
            platform: self.machine.platform,
            source: PackageSource::List {
                target: self.machine.name_devices(target),
            },
            targets: Targets {
                stated: self.targeting.stated.clone(),
                solved_for: self.target_to_remember(&records),
                unsolved: true,
                locked_wheels: self.current.targets.locked_wheels.clone(),
            },
            packages: records,
            specs: self.current.specs.clone(),
            restated: Vec::new(),
            reinstall,
            wheels: None,
            guessed: Vec::new(),
            installed_wheels: Vec::new(),
            variables: self.packages.inputs.variables.clone(),
            warnings,
        })
    }

    fn judge(&self, contents: &Contents<'_>) -> Result<Vec<Warning>> {
        let target = &self.targeting.target;
        let require_gpu = self.packages.requires_gpu(self.engine, target);
        let packages = contents.audited(self.engine, &self.machine, target)?;
        let warnings = warn_or_require_gpu(&audit(&packages, target), target, require_gpu)?;
        if require_gpu && !target.has_gpu() {
            return Err(SolveError::needs_gpu("`--require-gpu` was given").into());
        }
        Ok(warnings)
    }

    /// A lock describes a whole environment, and takes out whatever it does not list.
    fn refuse_to_prune(
        &self,
        records: &[RepoDataRecord],
        wheels: Option<&WheelPlan>,
    ) -> Result<()> {
        let mut pruned: Vec<&str> = self.current.records.iter().map(name_of).collect();
        pruned.retain(|name| records.iter().all(|record| name_of(record) != *name));
        if let Some(wheels) = wheels {
            let names = wheels.remove.iter().map(|wheel| wheel.name.as_str());
            pruned.extend(
                names.filter(|name| wheels.packages.iter().all(|wheel| wheel.name != *name)),
            );
        }
        let Some(first) = pruned.first() else {
            return Ok(());
        };
        Err(Error::usage(format!(
            "the lock names no environment, and would take {first} and all else \
             that it lacks out of `base`"
        ))
        .hint("name its environment with `-n` or `-p`; `-n base` goes ahead"))
    }

    fn target_to_remember(&self, records: &[RepoDataRecord]) -> Option<Target> {
        match self.targeting.origin {
            Origin::Nothing => implied_target(records),
            _ => Some(self.targeting.target.clone()),
        }
    }

    /// Moves a record's credentials to the client, and refuses a name that could leave a folder.
    fn without_credentials(&self, mut record: RepoDataRecord) -> Result<RepoDataRecord> {
        record.url = self.engine.client()?.adopt(&record.url);
        record.channel = record.channel.as_deref().map(gpuenv_channel::redact);
        if gpuenv_store::dist_name(&record).contains(['/', '\\']) {
            let message = format!("{} has a name that could be taken for a path", record.url);
            return Err(Error::new(ErrorCode::BadPackage, message));
        }
        Ok(record)
    }
}

/// Adds those of `others` whose names are not among the listed ones.
fn add_others<T>(listed: &mut Vec<T>, mut others: Vec<T>, name: impl Fn(&T) -> &str) {
    others.retain(|other| listed.iter().all(|own| name(own) != name(other)));
    listed.extend(others);
}

/// What a lock's wheels were chosen for, for the environment to remember.
fn locked_requirements(file: &LockFile, platform: Subdir, wheels: &[Package]) -> Requirements {
    let locked = file
        .lock
        .header
        .as_ref()
        .and_then(|header| header.inputs.get(platform.as_str()));
    let mut requirements =
        Requirements::from_lines(&locked.map(|file| file.pip.concat()).unwrap_or_default());
    // The header's paths are relative to files that may be elsewhere now. The lock's own are sound.
    let given: Vec<_> = requirements
        .requirements
        .extract_if(.., |requirement| requirement.location.is_some())
        .collect();
    let was_given = |wheel: &Package, location: &str| {
        given.iter().any(|requirement| {
            let file_name = |address: &str| {
                address
                    .split('#')
                    .next()?
                    .rsplit('/')
                    .next()
                    .map(str::to_owned)
            };
            requirement.name.as_ref() == Some(&wheel.name)
                || requirement.location.as_deref().and_then(file_name) == file_name(location)
        })
    };
    requirements
        .options
        .find_links
        .retain(|place| place.contains("://"));
    let names_nothing = requirements.requirements.is_empty() && given.is_empty();

    let mut lines = Vec::new();
    for wheel in wheels {
        match &wheel.source {
            Source::Build {
                location,
                is_editable: true,
                ..
            } => lines.push(format!("-e {location}")),
            Source::Build {
                location,
                sha256: None,
                ..
            } => lines.push(format!("{} @ {location}", wheel.name)),
            // Asked for by name, it would be looked for on the default index.
            source
                if let Some(location) = source.location()
                    && was_given(wheel, location) =>
            {
                lines.push(format!("{} @ {location}", wheel.name))
            }
            _ if names_nothing => lines.push(wheel.name.clone()),
            _ => {}
        }
    }
    requirements.merge(Requirements::from_lines(&lines));
    requirements
}

/// What a package file's name and address tell.
fn record_from_name(file: &PackageUrl) -> Result<RepoDataRecord> {
    let url = &file.url;
    let identifier = &file.identifier.identifier;
    let refuse = |cause: &dyn Display| Error::new(ErrorCode::BadSpec, format!("{url}: {cause}"));
    let name = identifier.name.parse().map_err(|error| refuse(&error))?;
    let version: VersionWithSource = identifier.version.parse().map_err(|error| refuse(&error))?;
    let mut package = PackageRecord::new(
        name,
        version,
        BuildString::new_unchecked(&identifier.build_string),
    );
    package.md5 = file.md5;
    package.sha256 = file.sha256;

    // A local file is often rebuilt under the same name.
    let has_hash = file.md5.is_some() || file.sha256.is_some();
    if !has_hash
        && url.scheme() == "file"
        && let Ok(path) = url.to_file_path()
    {
        package.sha256 =
            Some(compute_file_digest::<Sha256>(&path).map_err(|error| refuse(&error))?);
    }

    let folder = url
        .path_segments()
        .and_then(|segments| segments.rev().nth(1));
    let subdir = Subdir::all().find(|subdir| Some(subdir.as_str()) == folder);
    package.subdir = subdir.unwrap_or(Subdir::NoArch).to_string();
    let channel = url.join(if subdir.is_some() { ".." } else { "." });
    Ok(RepoDataRecord {
        package_record: package,
        identifier: DistArchiveIdentifier::new(identifier.clone(), file.identifier.archive_type),
        url: url.clone(),
        channel: channel.ok().map(String::from),
    })
}
