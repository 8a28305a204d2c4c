//! Builds and installs what gpuenv does not link itself, one source after the other.

use std::{io, path::PathBuf, slice};

use gpuenv_channel::redact;
use gpuenv_gpu::{elf, elf::Binary};
use gpuenv_manifest::{Address, requirements::Requirement};
use gpuenv_model::{facts::FACTS, kernels::Kernels};
use gpuenv_prefix::{
    Environment,
    wheels::{Wheel, python_info},
};
use gpuenv_store::DiskError;
use url::Url;

use super::{
    cache_key::{cache_name, surroundings},
    failure::BuildError,
    installer::{Installer, Run, Window},
    site::BuildSite,
};
use crate::{
    environment::{Basis, BuildStamp, InstalledWheels, WheelPlan, add_to_wheel, is_at},
    event::Event,
    package::{Package, Source},
    resolver::UvSetup,
};

/// The cache that holds what folders need to be built offline. A folder's usual cache is named after its
/// files, and would be lost with the first edit.
const OFFLINE_CACHE: &str = "offline";

pub struct BuiltWheel {
    pub name: String,
    pub version: String,
    pub kernels: std::sync::Arc<Kernels>,
}

/// One source to build.
struct Job {
    /// A line of a requirements file.
    line: String,
    name: Option<String>,
    /// The source, if it is a folder.
    folder: Option<PathBuf>,
    is_editable: bool,
    /// Without any of its own, it gets those of the whole request.
    config_settings: Vec<String>,
    /// It is known to fail in isolation, or was never tried there.
    may_need_environment: bool,
}

/// Builds the plan's sources in the activated environment, and returns what came of them.
pub fn install_sources(
    plan: &WheelPlan,
    site: &BuildSite<'_>,
) -> Result<Vec<BuiltWheel>, BuildError> {
    let builder = Builder::new(plan, site)?;
    let mut built = Vec::new();
    for job in plan
        .install
        .iter()
        .filter_map(|wheel| Job::of_package(&wheel.package, plan))
    {
        built.extend(builder.build(&job, |installed| installed.wheel(job.name.as_ref()?))?);
    }
    for requirement in plan.rebuild.iter().chain(&plan.unresolved) {
        let job = Job::of_requirement(requirement);
        let find = |installed: &InstalledWheels| installed.wheel_meeting(requirement);
        // An installer would take the old build for good enough.
        if let Some(old) = find(&builder.installed()?) {
            builder.installer.uninstall(&old.name)?;
        }
        let is_rebuilt = plan.rebuild.iter().any(|old| old.line == job.line);
        let wheel = builder.build(&job, find).map_err(|mut error| {
            if is_rebuilt && let BuildError::Failed { rebuilt, .. } = &mut error {
                rebuilt.clone_from(&job.name);
            }
            error
        })?;
        if !is_rebuilt && let Some(wheel) = &wheel {
            builder.install_dependencies(wheel, &requirement.extras)?;
        }
        built.extend(wheel);
    }
    Ok(built)
}

impl Job {
    fn of_package(package: &Package, plan: &WheelPlan) -> Option<Self> {
        let Source::Build {
            location,
            sha256,
            is_editable,
        } = &package.source
        else {
            return None;
        };
        let name = &package.name;
        let line = match sha256 {
            _ if *is_editable => format!("-e {location}"),
            Some(sha256) if !location.contains('#') => {
                format!("{name} @ {location}#sha256={sha256}")
            }
            _ => format!("{name} @ {location}"),
        };
        let mut with_settings = plan.with_config_settings.iter();
        let requirement = with_settings.find(|requirement| {
            requirement.name.as_ref() == Some(name) || is_at(requirement, location)
        });
        Some(Self {
            line,
            name: Some(name.clone()),
            folder: folder_at(location),
            is_editable: *is_editable,
            config_settings: requirement
                .map(|requirement| requirement.config_settings.clone())
                .unwrap_or_default(),
            may_need_environment: false,
        })
    }

    fn of_requirement(requirement: &Requirement) -> Self {
        Self {
            line: requirement.line.clone(),
            name: requirement.name.clone(),
            folder: requirement.location.as_deref().and_then(folder_at),
            is_editable: requirement.is_editable,
            config_settings: requirement.config_settings.clone(),
            may_need_environment: true,
        }
    }
}

fn folder_at(location: &str) -> Option<PathBuf> {
    let url: Url = location.parse().ok()?;
    let path = url.to_file_path().ok()?;
    (url.scheme() == "file" && path.is_dir()).then_some(path)
}

struct Builder<'a> {
    plan: &'a WheelPlan,
    site: &'a BuildSite<'a>,
    installer: Installer<'a>,
    window: Window,
    basis: Basis,
}

impl<'a> Builder<'a> {
    fn new(plan: &'a WheelPlan, site: &'a BuildSite<'a>) -> Result<Self, DiskError> {
        let prefix = &site.environment.prefix;
        let python = python_info(site.records).ok_or_else(|| DiskError::Io {
            action: "install with pip into",
            path: prefix.clone(),
            cause: io::Error::other("it has no Python"),
        })?;
        let installer = Installer {
            site,
            setup: UvSetup::new(site.network),
            python: prefix.join(python.path),
        };
        let wheels = site.environment.wheels(site.records)?;
        let mut frameworks = Vec::new();
        for name in FACTS.toolchain.frameworks.values() {
            let wheel = wheels.iter().find(|wheel| wheel.name == *name);
            let version = wheel.and_then(|wheel| wheel.version.parse().ok());
            frameworks.extend(version.map(|version| (name.clone(), version)));
        }
        let window = Window::onto(&prefix.join(python.site_packages_path), &frameworks)
            .map_err(|cause| installer.io_error(cause))?;
        Ok(Self {
            plan,
            site,
            installer,
            window,
            basis: Basis::of(site.records, &wheels, &[], site.target),
        })
    }

    fn config_settings_of<'j>(&'j self, job: &'j Job) -> &'j [String] {
        if job.config_settings.is_empty() {
            &self.site.network.options.config_settings
        } else {
            &job.config_settings
        }
    }

    fn installed(&self) -> Result<InstalledWheels, DiskError> {
        InstalledWheels::read(self.site.environment, self.site.records)
    }

    /// `find` picks out the wheel that the job has installed. A marker may have left it out.
    fn build(
        &self,
        job: &Job,
        find: impl Fn(&InstalledWheels) -> Option<Wheel>,
    ) -> Result<Option<BuiltWheel>, BuildError> {
        let shown = redact(job.name.as_ref().unwrap_or(&job.line));
        (self.site.report)(Event::Building(slice::from_ref(&shown)));
        let what = format!("building {shown}");
        let cache = surroundings(self.site, &self.basis)
            .and_then(|surroundings| cache_name(&surroundings, job.folder.as_deref()));
        let is_missed_offline = self.site.network.settings.network.offline
            && cache
                .as_ref()
                .is_none_or(|name| !self.installer.named_cache(name).exists())
            && self.installer.named_cache(OFFLINE_CACHE).exists();
        let uses_offline_cache =
            job.folder.is_some() && (self.site.prepares_offline_use || is_missed_offline);
        let cache = if uses_offline_cache {
            Some(OFFLINE_CACHE.to_owned())
        } else {
            cache
        };

        // An image cannot refer to a folder of this machine.
        let is_for_image = self.site.environment.image_prefix.is_some();
        let line = job
            .line
            .strip_prefix("-e ")
            .filter(|_| is_for_image)
            .unwrap_or(&job.line)
            .to_owned();
        let in_environment = Run {
            requirements: slice::from_ref(&line),
            config_settings: self.config_settings_of(job),
            cache: cache.as_deref(),
            // Only a cache that is named after a folder's files can tell that they are the same.
            is_afresh: job.is_editable
                || uses_offline_cache
                || (job.folder.is_some() && (cache.is_none() || self.plan.builds_afresh)),
            ..Run::default()
        };
        let isolated = Run {
            isolation: Some(&self.window),
            ..in_environment
        };

        if self.site.network.builds_without_isolation() {
            self.installer.install(&what, in_environment)?;
        } else {
            let outcome = self.installer.install(&what, isolated);
            // A build that has seen the environment would only fail in the same way again.
            let has_seen_environment = self.window.was_used();
            let may_gain = job.may_need_environment || !self.basis.frameworks.is_empty();
            match outcome {
                Err(first @ BuildError::Failed { .. }) if may_gain && !has_seen_environment => {
                    (self.site.report)(Event::BuildingUnisolated(&shown));
                    if let Err(second) = self.installer.install(&what, in_environment) {
                        return Err(first.or_if_it_got_further(second));
                    }
                }
                outcome => outcome?,
            }
        }
        match find(&self.installed()?) {
            Some(wheel) => Ok(Some(self.examine(job, wheel)?)),
            None => Ok(None),
        }
    }

    /// Reads a new wheel's binaries, and notes in it what they were built for.
    fn examine(&self, job: &Job, wheel: Wheel) -> Result<BuiltWheel, DiskError> {
        let environment = self.site.environment;
        let files = environment.wheel_files(&wheel);
        let binaries: Vec<_> = files
            .iter()
            .filter(|path| elf::may_be_binary(path))
            .filter_map(|path| elf::read_file(&environment.prefix.join(path)))
            .collect();
        load_early_if_needed(environment, &wheel, &binaries)
            .map_err(|cause| self.installer.io_error(cause))?;
        let has_binaries = !binaries.is_empty();
        let kernels = binaries.into_iter().map(|binary| binary.kernels);
        let kernels = Kernels::of_package(&wheel.name, kernels);
        if has_binaries {
            // A project that was asked for by name must not move to another version.
            let is_by_name = job.name.is_some() && !job.line.contains("://");
            let source = if is_by_name {
                format!("{}=={}", wheel.name, wheel.version)
            } else {
                Address::public_line(&job.line)
            };
            let stamp = BuildStamp {
                source,
                config_settings: self.config_settings_of(job).to_vec(),
                basis: self.basis.clone(),
                has_kernels: !kernels.is_empty(),
            };
            stamp
                .write(environment, &wheel)
                .map_err(|cause| self.installer.io_error(cause))?;
        }
        Ok(BuiltWheel {
            name: wheel.name,
            version: wheel.version,
            kernels: kernels.into(),
        })
    }

    /// Only now is it known what an unresolved source needs.
    fn install_dependencies(
        &self,
        built: &BuiltWheel,
        extras: &[String],
    ) -> Result<(), BuildError> {
        // With `--require-hashes`, all that it needs had to be listed, and is in the plan.
        let options = &self.site.network.options;
        if options.no_deps || options.require_hashes {
            return Ok(());
        }
        let BuiltWheel { name, version, .. } = built;
        let run = Run {
            requirements: &[format!("{name}[{}]=={version}", extras.join(","))],
            constraints: &self.constraints_for_dependencies(name)?,
            with_dependencies: true,
            isolation: (!self.site.network.builds_without_isolation()).then_some(&self.window),
            ..Run::default()
        };
        let what = format!("installing what {name} needs");
        self.installer.install(&what, run)
    }

    /// A source's dependencies may neither replace what is there nor bring another CUDA.
    fn constraints_for_dependencies(&self, source: &str) -> Result<Vec<String>, DiskError> {
        let installed = self.site.environment.wheels(self.site.records)?;
        let mut constraints = self.plan.constraints.clone();
        for wheel in installed.iter().filter(|wheel| wheel.name != source) {
            let mut chosen = self.plan.packages.iter();
            let is_chosen =
                wheel.owner.is_some() || chosen.any(|package| package.name == wheel.name);
            // A package that duplicates another's metadata would contradict its constraint.
            let namesakes = installed.iter().filter(|other| other.name == wheel.name);
            if is_chosen && namesakes.count() == 1 {
                constraints.push(format!("{}=={}", wheel.name, wheel.version));
            }
        }
        Ok(constraints)
    }
}

// Has Python load the environment's C++ library first, for a wheel that was compiled against it.
//
// PyPI's torch would load the system's copy, which then serves the whole process. That copy often
// is older than conda's compiler, and the extension fails with "version `CXXABI_…' not found".

const LIBRARY: &str = "libstdc++.so.6";

pub(super) fn load_early_if_needed(
    environment: &Environment,
    wheel: &Wheel,
    binaries: &[Binary],
) -> io::Result<()> {
    let mut needed = binaries.iter().flat_map(|binary| &binary.needed);
    let has_own = environment.prefix.join("lib").join(LIBRARY).exists();
    if !has_own || !needed.any(|library| library == LIBRARY) {
        return Ok(());
    }
    // Python runs the lines of a `.pth` file that start with `import`.
    let line = format!(
        "import os, sys, _ctypes; path = os.path.join(sys.prefix, 'lib', '{LIBRARY}'); \
         os.path.exists(path) and _ctypes.dlopen(path)\n"
    );
    let file_name = format!("gpuenv-cxx-{}.pth", wheel.name);
    add_to_wheel(environment, wheel, &file_name, line.as_bytes())
}
