//! The Python distributions that an environment holds now, and what gpuenv remembers of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use gpuenv_gpu::notes::BinaryNotes;
use gpuenv_manifest::requirements::{MarkerValues, Requirement, Requirements};
use gpuenv_model::facts::FACTS;
use gpuenv_prefix::{Environment, state::WheelState, wheels::Wheel};
use gpuenv_solve::graph::name_of;
use gpuenv_store::DiskError;
use pep440_rs::Version;
use rattler_conda_types::{RepoDataRecord, Subdir};
use rayon::prelude::*;

use super::memory::requirements_in;
use crate::{
    evidence::{CudaUse, Evidence, Judge},
    package::{CondaDistribution, Package, Source},
    resolver::{Graph, dependency_names},
};

pub(super) struct InstalledWheel {
    pub wheel: Wheel,
    pub version: Option<Version>,
    pub metadata: String,
    /// A requirement that installs it again from a folder or a repository, if it came from one.
    pub origin: Option<Requirement>,
    /// The same for a file that was given by its address.
    pub archive: Option<Requirement>,
    /// gpuenv linked it, so the state says which file it is.
    pub is_linked: bool,
    /// What it needs on this system, each with whether only an extra needs it.
    dependencies: Vec<(String, bool)>,
    /// The shared libraries that are loaded for it.
    pub libraries: Vec<String>,
}

impl InstalledWheel {
    pub(super) fn name(&self) -> &str {
        &self.wheel.name
    }

    pub(super) fn to_package(&self) -> Package {
        Package {
            name: self.wheel.name.clone(),
            version: self.version.clone(),
            source: Source::Installed,
        }
    }

    pub(super) fn dependencies(&self) -> impl Iterator<Item = (String, bool)> {
        self.dependencies.iter().cloned()
    }
}

#[derive(Default)]
pub struct InstalledWheels {
    /// Those from pip, by name.
    pub(super) wheels: Vec<InstalledWheel>,
    /// Those that conda's packages hold.
    pub(super) of_conda: Vec<InstalledWheel>,
    /// For each wheel that lies over a conda package of its own project, that package.
    covered: BTreeMap<String, String>,
    pub(super) state: WheelState,
    /// The names of those that gpuenv installed. It leaves the others alone.
    pub(super) managed: BTreeSet<String>,
    /// Those that a lock brought under version 1 of the state, which kept no requirements. They
    /// count as installed by hand, except that another lock replaces them.
    pub(super) from_old_lock: BTreeSet<String>,
}

impl InstalledWheels {
    pub fn read(environment: &Environment, records: &[RepoDataRecord]) -> Result<Self, DiskError> {
        let markers = marker_values(records);
        let describe = |wheel: Wheel| {
            let origin = environment.wheel_origin(&wheel);
            let origin_if = |is_archive: bool| {
                let origin = origin
                    .as_ref()
                    .filter(|origin| origin.is_archive == is_archive)?;
                Requirement::parse(&origin.requirement, Path::new("")).ok()
            };
            let metadata = environment.wheel_metadata(&wheel);
            let list = environment
                .prefix
                .join(&wheel.metadata)
                .join(crate::evidence::LIBRARY_LIST);
            let libraries: Vec<_> = std::fs::read_to_string(list)
                .unwrap_or_default()
                .lines()
                .map(str::to_owned)
                .collect();
            // NVIDIA's wheels count as an extra's: they stay for its sake, and it does not go with them.
            let undeclared = crate::evidence::wheels_holding(&libraries)
                .into_iter()
                .map(|wheel| (wheel.name, true));
            InstalledWheel {
                version: wheel.version.parse().ok(),
                dependencies: dependency_names(&metadata, &markers)
                    .chain(undeclared)
                    .collect(),
                libraries,
                metadata,
                origin: origin_if(false),
                archive: origin_if(true),
                is_linked: environment.has_linked(&wheel),
                wheel,
            }
        };
        let (all, covered) = environment.wheels_and_covered(records)?;
        let all: Vec<_> = all.into_par_iter().map(describe).collect();
        let (of_conda, wheels) = all
            .into_iter()
            .partition(|installed| installed.wheel.owner.is_some());

        let stored = environment.state()?;
        let state = stored.current_wheels().unwrap_or_default();
        let managed = state
            .installed
            .iter()
            .map(|wheel| wheel.name.clone())
            .collect();
        let from_old_lock = stored
            .current()
            .into_iter()
            .flat_map(|targets| targets.locked_wheels.clone())
            .collect();
        Ok(Self {
            wheels,
            of_conda,
            covered,
            state,
            managed,
            from_old_lock,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.wheels.is_empty()
    }

    /// The name and the version of each wheel, and what it needs apart from its extras.
    pub fn with_dependencies(&self) -> impl Iterator<Item = (String, String, BTreeSet<String>)> {
        self.wheels.iter().map(|installed| {
            let certain = installed
                .dependencies()
                .filter(|(_, is_for_extra)| !is_for_extra);
            let needs = certain.map(|(name, _)| {
                self.conda_package_of(&name)
                    .map_or(name.clone(), str::to_owned)
            });
            (
                installed.name().to_owned(),
                installed.wheel.version.clone(),
                needs.collect(),
            )
        })
    }

    pub fn has_any_by_hand(&self) -> bool {
        !self.installed_by_hand().is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.wheels.iter().map(InstalledWheel::name)
    }

    /// `name` is in the normal form.
    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub(super) fn get(&self, name: &str) -> Option<&InstalledWheel> {
        let position = self.wheels.partition_point(|wheel| wheel.name() < name);
        self.wheels
            .get(position)
            .filter(|wheel| wheel.name() == name)
    }

    pub fn all(&self) -> impl Iterator<Item = &Wheel> {
        self.wheels.iter().map(|installed| &installed.wheel)
    }

    /// Each project whose wheel lies over a conda package, with that package.
    pub fn covered_packages(&self) -> impl Iterator<Item = (&str, &str)> {
        self.covered
            .iter()
            .map(|(project, package)| (project.as_str(), package.as_str()))
    }

    /// The projects that wheels need and that are not there, since the user has taken them out.
    pub(super) fn left_out(&self) -> BTreeSet<String> {
        let needed = self
            .wheels
            .iter()
            .filter(|wheel| self.managed.contains(wheel.name()))
            .flat_map(InstalledWheel::dependencies);
        needed
            .filter(|(name, is_optional)| {
                !is_optional && !self.has(name) && self.conda_package_of(name).is_none()
            })
            .map(|(name, _)| name)
            .collect()
    }

    pub(crate) fn wheel(&self, name: &str) -> Option<Wheel> {
        Some(self.get(name)?.wheel.clone())
    }

    pub(crate) fn wheel_meeting(&self, requirement: &Requirement) -> Option<Wheel> {
        Some(self.meeting(requirement)?.wheel.clone())
    }

    /// The lines of a pip section that installs every wheel again, from where it came.
    pub fn exact_lines(&self) -> Vec<String> {
        let remembered = self.remembered();
        let mut options = remembered.options.clone();
        options.left_out.extend(self.left_out());
        let mut lines = options.to_lines();
        for wheel in &self.wheels {
            let mut given = remembered
                .requirements
                .iter()
                .filter(|requirement| requirement.location.is_some());
            let given = given.find(|requirement| {
                self.meeting(requirement)
                    .is_some_and(|met| met.name() == wheel.name())
            });
            // A source from an index is built by its address too, though nobody gave that.
            let archive = wheel
                .archive
                .as_ref()
                .filter(|_| !self.managed.contains(wheel.name()));
            lines.push(match wheel.origin.as_ref().or(given).or(archive) {
                Some(requirement) => requirement.line.clone(),
                None => format!("{}=={}", wheel.name(), wheel.wheel.version),
            });
        }
        lines
    }

    /// Whether that very file or source is installed. Another hash is another wheel.
    pub(super) fn has_file(&self, package: &Package) -> bool {
        let Some(wheel) = self
            .get(&package.name)
            .filter(|wheel| is_same(wheel, package))
        else {
            return false;
        };
        let mut stored = self.state.installed.iter();
        let stored = stored.find(|stored| stored.name == package.name);
        let is_built = matches!(package.source, Source::Build { .. });
        match (stored, package.to_stored()) {
            (Some(ours), Some(wanted)) if is_built || wheel.is_linked => {
                match (&ours.sha256, &wanted.sha256) {
                    (Some(ours), Some(wanted)) => ours == wanted,
                    _ => ours.location == wanted.location,
                }
            }
            // What was built by hand is not built again.
            _ => is_built,
        }
    }

    /// The conda package that holds a distribution.
    pub fn conda_package_of(&self, name: &str) -> Option<&str> {
        self.of_conda
            .iter()
            .find(|installed| installed.name() == name)?
            .wheel
            .owner
            .as_deref()
    }

    /// The distributions that one of the installed conda packages holds.
    pub fn distributions_of(&self, record: &RepoDataRecord) -> Vec<CondaDistribution> {
        let held = self
            .of_conda
            .iter()
            .filter(|installed| installed.wheel.owner.as_deref() == Some(name_of(record)));
        let describe = |installed: &InstalledWheel| {
            Some(CondaDistribution {
                name: installed.wheel.name.clone(),
                version: installed.version.clone()?.without_local(),
                package: name_of(record).to_owned(),
                metadata: installed.metadata.clone(),
                is_arriving: false,
            })
        };
        held.filter_map(describe).collect()
    }

    /// The conda packages that the wheels depend on, or that their requirements name.
    pub fn needed_conda_packages(&self) -> BTreeSet<&str> {
        let graph = self.graph(false);
        let requirements = self.remembered().requirements;
        let named = requirements
            .iter()
            .filter_map(|requirement| requirement.name.as_deref());
        let needed = self
            .names()
            .flat_map(|name| graph.dependencies_of(name))
            .chain(named);
        needed
            .filter_map(|name| self.conda_package_of(name))
            .collect()
    }

    /// The wheels that gpuenv installed and that need one of these conda packages.
    pub fn managed_dependents(&self, is_meant: impl Fn(&str) -> bool) -> BTreeSet<String> {
        let graph = self.graph(false);
        let needs_one = |name: &str| {
            let mut packages = graph
                .dependencies_of(name)
                .filter_map(|needed| self.conda_package_of(needed));
            is_meant(&FACTS.packages.interpreter) || packages.any(&is_meant)
        };
        let names = self
            .names()
            .filter(|name| self.managed.contains(*name) && needs_one(name));
        names.map(str::to_owned).collect()
    }

    /// Who needs whom. Metadata does not say which extras were asked for, so `with_extras` errs on
    /// the side of too many dependencies, and without it on that of too few.
    pub(super) fn graph(&self, with_extras: bool) -> Graph {
        let mut graph = Graph::default();
        for wheel in &self.wheels {
            for (dependency, is_optional) in wheel.dependencies() {
                if with_extras || !is_optional {
                    graph.add(wheel.name(), &dependency);
                }
            }
        }
        graph
    }

    /// The installed wheel that a requirement asks for, by its name or by where it came from.
    pub(super) fn meeting(&self, requirement: &Requirement) -> Option<&InstalledWheel> {
        if let Some(name) = &requirement.name {
            return self.get(name);
        }
        let wanted = requirement.location.as_deref()?;
        let is_at = |location: &str| without_revision(location) == without_revision(wanted);
        let stored = self
            .state
            .installed
            .iter()
            .find(|wheel| is_at(&wheel.location));
        stored
            .and_then(|stored| self.get(&stored.name))
            .or_else(|| {
                let mut wheels = self.wheels.iter();
                wheels.find(|wheel| {
                    wheel
                        .origin
                        .as_ref()
                        .and_then(|origin| origin.location.as_deref())
                        .is_some_and(is_at)
                })
            })
    }

    /// What has been asked of pip, as far as it still holds. pip itself may have been run since.
    pub fn remembered(&self) -> Requirements {
        let mut remembered = requirements_in(&self.state);
        remembered.requirements.retain_mut(|requirement| {
            let Some(name) = requirement.name.clone() else {
                return true;
            };
            let Some(installed) = self.get(&name) else {
                return !self.managed.contains(&name);
            };
            let is_outgrown = installed
                .version
                .as_ref()
                .is_some_and(|version| !requirement.specifiers.contains(version));
            if is_outgrown && let Some(loosened) = by_name(&name, &requirement.extras, "") {
                *requirement = loosened;
            }
            true
        });
        // A later command has been allowed to go past these.
        remembered.constraints.retain(|constraint| {
            let installed = constraint
                .name
                .as_ref()
                .and_then(|name| self.get(name)?.version.as_ref());
            installed.is_none_or(|version| constraint.specifiers.contains(version))
        });
        remembered
    }

    /// The wheels that somebody installed by hand, and that no other wheel accounts for.
    pub(super) fn installed_by_hand(&self) -> Vec<&InstalledWheel> {
        let remembered = self.remembered();
        let graph = self.graph(false);
        let requested = remembered
            .requirements
            .iter()
            .filter_map(|requirement| self.meeting(requirement))
            .map(InstalledWheel::name);
        let accounted_for: BTreeSet<_> = requested
            .chain(self.names().flat_map(|name| graph.dependencies_of(name)))
            .collect();
        let is_accounted_for = |wheel: &&InstalledWheel| {
            self.managed.contains(wheel.name()) || accounted_for.contains(wheel.name())
        };
        self.wheels
            .iter()
            .filter(|wheel| !is_accounted_for(wheel))
            .collect()
    }

    /// The lines of a pip section that ask for what was asked for, by gpuenv or by hand.
    pub fn requested_lines(&self) -> Vec<String> {
        let remembered = self.remembered();
        let mut lines = remembered.options.to_lines();
        lines.extend(
            remembered
                .requirements
                .into_iter()
                .map(|requirement| requirement.line),
        );
        for wheel in self.installed_by_hand() {
            lines.push(
                wheel
                    .origin
                    .as_ref()
                    .map_or_else(|| wheel.name().to_owned(), |origin| origin.line.clone()),
            );
        }
        lines
    }

    /// Each wheel where gpuenv knows its file, and otherwise a requirement for exactly that wheel.
    pub fn files(&self) -> (Vec<Package>, Vec<Requirement>) {
        let mut known = Vec::new();
        let mut unknown = Vec::new();
        for wheel in &self.wheels {
            let stored = self
                .state
                .installed
                .iter()
                .find(|stored| stored.name == wheel.name())
                .map(Package::from_stored)
                .filter(|stored| self.has_file(stored));
            match (stored, wheel.origin.as_ref().or(wheel.archive.as_ref())) {
                (Some(package), _) => known.push(package),
                // Asking the resolver would run the source's build, which may need the environment.
                (None, Some(origin)) if wheel.origin.is_some() => {
                    known.extend(origin.location.clone().map(|location| Package {
                        source: Source::Build {
                            location,
                            sha256: None,
                            is_editable: origin.is_editable,
                        },
                        ..wheel.to_package()
                    }));
                }
                (None, Some(origin)) => unknown.push(origin.clone()),
                (None, None) => unknown.extend(by_name(
                    wheel.name(),
                    &[],
                    &format!("=={}", wheel.wheel.version),
                )),
            }
        }
        (known, unknown)
    }

    /// The wheel, what it is for, and the chain of names to it from each wheel that was asked for.
    pub fn describe(
        &self,
        name: &str,
        platform: Subdir,
        notes: &BinaryNotes,
    ) -> Option<(Package, CudaUse, Vec<Vec<String>>)> {
        let graph = self.graph(true);
        let judge = Judge { platform, notes };
        let own_use = |name: &str| {
            self.get(name)
                .map_or(CudaUse::NONE, |wheel| judge.classify(&wheel.to_package()))
        };
        let mut cuda_use = own_use(name);
        if cuda_use == CudaUse::NONE
            && let Some(dependency) = graph
                .reachable([name])
                .into_iter()
                .find(|name| own_use(name).toolkit.is_some())
        {
            cuda_use = CudaUse {
                evidence: Evidence::Dependency(dependency.to_owned()),
                ..own_use(dependency)
            };
        }
        let remembered = self.remembered();
        let requested = remembered
            .requirements
            .iter()
            .filter_map(|requirement| self.meeting(requirement));
        let roots = requested
            .chain(self.installed_by_hand())
            .filter(|root| root.name() != name);
        let certain = self.graph(false);
        let dependents = graph.dependents_of(name);
        let chains = roots
            .filter(|root| dependents.contains(root.name()))
            .filter_map(|root| {
                certain
                    .chain(root.name(), name)
                    .or_else(|| graph.chain(root.name(), name))
            });
        Some((self.get(name)?.to_package(), cuda_use, chains.collect()))
    }
}

/// What markers can know of an environment with these conda packages.
pub fn marker_values(records: &[RepoDataRecord]) -> MarkerValues {
    let python = records
        .iter()
        .find(|record| name_of(record) == FACTS.packages.interpreter);
    let python = python.map(|record| &record.package_record);
    MarkerValues {
        platform: python.and_then(|python| python.subdir.parse().ok()),
        python: python.map(|python| python.version.to_string()),
    }
}

/// Whether an installed wheel is that package. A source's version may be unknown until it is built.
fn is_same(installed: &InstalledWheel, package: &Package) -> bool {
    installed.name() == package.name
        && (package.version.is_none() || package.version == installed.version)
}

/// A requirement for a project on an index. `specifiers` may be empty.
pub(super) fn by_name(name: &str, extras: &[String], specifiers: &str) -> Option<Requirement> {
    let extras = if extras.is_empty() {
        String::new()
    } else {
        format!("[{}]", extras.join(","))
    };
    Requirement::parse(&format!("{name}{extras}{specifiers}"), Path::new("")).ok()
}

/// A repository's address without its branch or commit, or a folder's without its last slash.
pub(super) fn without_revision(location: &str) -> &str {
    let location = location.split('#').next().unwrap_or(location);
    let path_start = location
        .find("://")
        .and_then(|scheme| Some(scheme + 3 + location[scheme + 3..].find('/')?));
    match (location.rfind('@'), path_start) {
        (Some(revision), Some(path_start))
            if location.starts_with("git+") && revision > path_start =>
        {
            &location[..revision]
        }
        _ => location.trim_end_matches('/'),
    }
}
