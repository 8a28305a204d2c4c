//! How an environment's wheels change. A plan is plain data.

use std::{collections::BTreeSet, convert::Infallible};

use gpuenv_channel::in_parallel;
use gpuenv_gpu::notes::BinaryNotes;
use gpuenv_manifest::requirements::{PipOptions, Requirement, Requirements};
use gpuenv_model::{Warning, WarningCode};
use gpuenv_prefix::{state::WheelState, wheels::Wheel};
use gpuenv_store::WheelFile;
use rattler_conda_types::Subdir;

use super::{
    input::ResolverInput,
    installed::{InstalledWheel, InstalledWheels, without_revision},
    memory::{requirements_in, to_state},
};
use crate::{
    choice::Selection,
    evidence::{CudaUse, Judge, is_cuda_library},
    network::WheelNetwork,
    package::{CondaDistribution, Package, Source},
};

const CONNECTIONS: usize = 8;

#[derive(Debug, Clone)]
pub struct PlannedWheel {
    pub package: Package,
    pub cuda_use: CudaUse,
    /// What the wheel that it replaces is for.
    pub earlier_use: Option<CudaUse>,
    /// Why it is this build, if the user should hear of that.
    pub reason: Option<String>,
    pub is_requested: bool,
}

impl PlannedWheel {
    /// The file that gpuenv fetches and links itself. Anything else is left to uv.
    pub fn linked_file(&self) -> Option<&WheelFile> {
        match &self.package.source {
            Source::Wheel { file, .. } => Some(file),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct WheelPlan {
    pub install: Vec<PlannedWheel>,
    /// With those that a wheel of the same name replaces.
    pub remove: Vec<Wheel>,
    /// Sources that are resolved and built once the other packages are in place.
    pub unresolved: Vec<Requirement>,
    /// Installed wheels that are built again, since their framework or their target changes.
    pub rebuild: Vec<Requirement>,
    /// All that the environment will hold from pip, as far as this plan knows of it.
    pub packages: Vec<Package>,
    /// What the environment is to remember.
    pub state: WheelState,
    pub changes_state: bool,
    pub warnings: Vec<Warning>,
    /// The options of the request, with their credentials.
    pub options: PipOptions,
    /// What a build's dependencies have to keep to.
    pub(crate) constraints: Vec<String>,
    /// The requirements that have `--config-settings` of their own.
    pub(crate) with_config_settings: Vec<Requirement>,
    /// A folder is built even if a wheel of the same files is in the cache.
    pub(crate) builds_afresh: bool,
}

impl WheelPlan {
    pub fn is_empty(&self) -> bool {
        self.install.is_empty() && self.remove.is_empty() && !self.needs_installer()
    }

    /// Whether uv has to run in the environment.
    pub fn needs_installer(&self) -> bool {
        !self.unresolved.is_empty()
            || !self.rebuild.is_empty()
            || self
                .install
                .iter()
                .any(|wheel| wheel.linked_file().is_none())
    }

    pub fn linked_files(&self) -> impl Iterator<Item = &WheelFile> {
        self.install.iter().filter_map(PlannedWheel::linked_file)
    }

    /// The plan that changes no wheel, and has a clone remember what its original does.
    pub fn of_clone(state: WheelState) -> Self {
        Self {
            state,
            ..Self::default()
        }
    }

    /// The plan that leaves an environment's wheels, and what it remembers of them, as they are.
    pub fn of_no_change(installed: &InstalledWheels) -> Self {
        Self {
            state: installed.state.clone(),
            options: installed.remembered().options,
            ..Self::default()
        }
    }

    /// The plan that installs the same files again for those of these wheels that gpuenv installed.
    pub fn of_repair(names: &[String], installed: &InstalledWheels, judge: Judge<'_>) -> Self {
        let mut plan = Self {
            builds_afresh: true,
            ..Self::of_no_change(installed)
        };
        plan.put_in_afresh(names, installed, judge);
        plan
    }

    /// Adds the very files that these wheels were installed from, for those that gpuenv installed.
    /// Returns whether there are any.
    pub fn put_in_afresh(
        &mut self,
        names: &[String],
        installed: &InstalledWheels,
        judge: Judge<'_>,
    ) -> bool {
        let remembered = requirements_in(&self.state);
        let before = self.install.len();
        for stored in installed
            .state
            .installed
            .iter()
            .filter(|stored| names.contains(&stored.name))
        {
            let mut package = Package::from_stored(stored);
            let Some(wheel) = installed.wheel(&stored.name).filter(|wheel| {
                package.version.is_none() || wheel.version.parse().ok() == package.version
            }) else {
                continue;
            };
            let requirement = remembered
                .requirements
                .iter()
                .find(|requirement| requirement.name.as_ref() == Some(&stored.name));
            if let Source::Wheel { is_direct, .. } = &mut package.source {
                *is_direct = requirement.is_some_and(|requirement| requirement.location.is_some());
            }
            let cuda_use = judge.classify(&package);
            self.install.push(PlannedWheel {
                package,
                earlier_use: Some(cuda_use.clone()),
                cuda_use,
                reason: None,
                is_requested: requirement.is_some(),
            });
            self.remove.push(wheel);
            self.with_config_settings.extend(
                requirement
                    .filter(|requirement| !requirement.config_settings.is_empty())
                    .cloned(),
            );
        }
        self.install.len() > before
    }

    /// The plan that takes out only the wheels whose places conda's packages take.
    pub fn of_displacement(
        input: &ResolverInput,
        installed: &InstalledWheels,
        conda: &[CondaDistribution],
    ) -> Self {
        Self::new(
            Vec::new(),
            &BTreeSet::new(),
            &input.remembered,
            installed,
            conda,
        )
    }

    /// The plan that brings an environment to a selection.
    pub fn of_selection(
        selection: Selection,
        input: &ResolverInput,
        installed: &InstalledWheels,
        conda: &[CondaDistribution],
    ) -> Self {
        let requirements = &input.remembered.requirements;
        let names = input.remembered.names();
        let unnamed: Vec<_> = requirements
            .iter()
            .filter(|requirement| requirement.name.is_none())
            .collect();
        let is_requested = |package: &Package| {
            let is_given = |location| {
                unnamed
                    .iter()
                    .any(|requirement| is_at(requirement, location))
            };
            names.contains(package.name.as_str()) || package.source.location().is_some_and(is_given)
        };
        let mut install = Vec::new();
        for package in selection.packages.iter().filter(|package| package.is_new()) {
            install.push(PlannedWheel {
                package: package.clone(),
                cuda_use: selection
                    .uses
                    .get(&package.name)
                    .cloned()
                    .unwrap_or(CudaUse::NONE),
                earlier_use: input.installed_uses.get(&package.name).cloned(),
                reason: selection.reasons.get(&package.name).cloned(),
                is_requested: is_requested(package),
            });
        }

        let selected = selection
            .packages
            .iter()
            .filter(|package| package.source == Source::Installed);
        let selected: BTreeSet<_> = selected.map(|package| package.name.as_str()).collect();
        let waits_for_build = |wheel: &InstalledWheel| {
            let mut sources = selection
                .unresolved
                .iter()
                .filter_map(|requirement| installed.meeting(requirement));
            sources.any(|source| source.name() == wheel.name())
        };
        // Without dependencies in the answer, it does not show which wheels are still needed.
        let is_partial = input.to_resolve.options.no_deps || !selection.unresolved.is_empty();
        let stays = |wheel: &InstalledWheel| {
            let is_kept = || {
                input
                    .preferences
                    .kept
                    .iter()
                    .any(|kept| kept.name == wheel.name())
            };
            // CUDA's libraries are gigabytes, so they go with their last user whoever brought them.
            let is_ours = installed.managed.contains(wheel.name()) || is_cuda_library(wheel.name());
            let is_left_alone = !is_ours || is_partial;
            selected.contains(wheel.name())
                || waits_for_build(wheel)
                || input.staying.contains(wheel.name())
                || (is_left_alone && is_kept())
        };
        let leaving = installed
            .wheels
            .iter()
            .filter(|wheel| !stays(wheel))
            .map(InstalledWheel::name)
            .collect();

        let mut plan = Self::new(install, &leaving, &input.remembered, installed, conda);
        plan.warnings.splice(..0, selection.warnings);
        if input.is_one_off {
            plan.state.installed.retain(|stored| {
                plan.install
                    .iter()
                    .all(|wheel| wheel.package.name != stored.name)
            });
        }
        plan.unresolved = selection.unresolved;
        plan.builds_afresh = input.reinstalls;
        plan.options = input.to_resolve.options.clone();
        plan.constraints = selection.constraints;
        plan.packages = selection.packages;
        plan
    }

    /// The plan that installs exactly these wheels, as a lock or a revision lists them.
    ///
    /// Of the other wheels, only those go that gpuenv installed.
    pub fn of_list(
        list: &WheelList<'_>,
        installed: &InstalledWheels,
        conda: &[CondaDistribution],
        notes: &BinaryNotes,
    ) -> Self {
        let judge = Judge {
            platform: list.platform,
            notes,
        };
        let is_overwritten = |name: &str| {
            conda
                .iter()
                .any(|held| held.is_arriving && held.name == name)
        };
        let is_there = |package: &Package| {
            !list.is_new_python && installed.has_file(package) && !is_overwritten(&package.name)
        };
        let mut install = Vec::new();
        for package in list.packages.iter().filter(|package| !is_there(package)) {
            let mut requirements = list.requirements.requirements.iter();
            install.push(PlannedWheel {
                package: package.clone(),
                cuda_use: judge.classify(package),
                earlier_use: installed
                    .get(&package.name)
                    .map(|old| judge.classify(&old.to_package())),
                reason: None,
                is_requested: requirements
                    .any(|requirement| requirement.name.as_ref() == Some(&package.name)),
            });
        }
        let is_dropped = |name: &&str| {
            let is_listed = list.packages.iter().any(|package| package.name == *name);
            let is_ours =
                installed.managed.contains(*name) || installed.from_old_lock.contains(*name);
            !is_listed && is_ours
        };
        let leaving = installed.names().filter(is_dropped).collect();

        let mut plan = Self::new(install, &leaving, list.requirements, installed, conda);
        plan.state.installed = list
            .packages
            .iter()
            .filter_map(Package::to_stored)
            .collect();
        plan.changes_state = plan.state != installed.state;
        plan.options.clone_from(&list.requirements.options);
        plan.packages = list.packages.to_vec();
        plan
    }

    /// The plan that takes these wheels out. With `follows_dependencies`, so it does those that
    /// need them, and then those that gpuenv installed only for the ones that go.
    pub fn of_removal(
        names: &BTreeSet<String>,
        follows_dependencies: bool,
        installed: &InstalledWheels,
    ) -> Self {
        let mut leaving: BTreeSet<&str> = names.iter().map(String::as_str).collect();
        let certain = installed.graph(false);
        if follows_dependencies {
            leaving.extend(installed.names().filter(|name| {
                certain
                    .reachable([*name])
                    .iter()
                    .any(|needed| names.contains(*needed))
            }));
        }
        let mut remembered = installed.remembered();
        remembered.requirements.retain(|requirement| {
            let name = installed
                .meeting(requirement)
                .map(InstalledWheel::name)
                .or(requirement.name.as_deref());
            !name.is_some_and(|name| leaving.contains(name))
        });
        let possible = installed.graph(true);
        if follows_dependencies {
            let requested = remembered
                .requirements
                .iter()
                .filter_map(|requirement| installed.meeting(requirement));
            let roots = requested
                .chain(installed.installed_by_hand())
                .map(InstalledWheel::name);
            let needed = possible.reachable(roots.filter(|name| !leaving.contains(name)));
            let below = possible.reachable(leaving.iter().copied());
            leaving.extend(
                below
                    .into_iter()
                    .filter(|name| installed.managed.contains(*name) && !needed.contains(name)),
            );
        }
        Self::new(Vec::new(), &leaving, &remembered, installed, &[])
    }

    /// Finds the sizes that the indexes left out, for the files that are still to be downloaded.
    pub fn with_sizes(
        mut self,
        network: &WheelNetwork,
        is_cached: impl Fn(&WheelFile) -> bool,
    ) -> Self {
        let mut unknown = Vec::new();
        for wheel in &mut self.install {
            if let Source::Wheel { file, .. } = &mut wheel.package.source
                && file.size.is_none()
                && !is_cached(file)
            {
                unknown.push(file);
            }
        }
        let Ok(sizes) = in_parallel(&unknown, CONNECTIONS, |file, _| {
            let (client, url) = network.client_for(&file.url);
            Ok::<_, Infallible>(client.size_of(&url))
        });
        for (file, size) in unknown.into_iter().zip(sizes) {
            file.size = size;
        }
        self
    }

    fn new(
        install: Vec<PlannedWheel>,
        leaving: &BTreeSet<&str>,
        requirements: &Requirements,
        installed: &InstalledWheels,
        conda: &[CondaDistribution],
    ) -> Self {
        let mut warnings = Vec::new();
        let mut remove = Vec::new();
        for wheel in &install {
            let Some(replaced) = conda
                .iter()
                .find(|distribution| distribution.name == wheel.package.name)
            else {
                continue;
            };
            if !replaced.is_arriving {
                let held = installed
                    .of_conda
                    .iter()
                    .filter(|held| held.name() == replaced.name);
                remove.extend(held.map(|held| held.wheel.clone()));
            }
            let message = format!(
                "pip's {} replaces conda's {} {}",
                wheel.package.label(),
                replaced.package,
                replaced.version
            );
            warnings.push(Warning::new(WarningCode::PipOverwrote, message));
        }
        let is_replaced = |name: &str| {
            let by_conda = conda
                .iter()
                .any(|distribution| distribution.is_arriving && distribution.name == name);
            by_conda || install.iter().any(|wheel| wheel.package.name == name)
        };
        let goes = |name: &str| leaving.contains(name) || is_replaced(name);
        remove.extend(
            installed
                .wheels
                .iter()
                .filter(|wheel| goes(wheel.name()))
                .map(|wheel| wheel.wheel.clone()),
        );

        let mut files = installed.state.installed.clone();
        files.retain(|stored| installed.has(&stored.name) && !goes(&stored.name));
        files.extend(install.iter().filter_map(|wheel| wheel.package.to_stored()));
        files.sort_by(|a, b| a.name.cmp(&b.name));
        let state = to_state(requirements, files);
        Self {
            changes_state: state != installed.state,
            with_config_settings: requirements
                .requirements
                .iter()
                .filter(|requirement| !requirement.config_settings.is_empty())
                .cloned()
                .collect(),
            install,
            remove,
            state,
            warnings,
            ..Self::default()
        }
    }
}

impl InstalledWheels {
    /// The wheels that there will be once `plan` is carried out.
    pub fn after(&self, plan: Option<&WheelPlan>) -> Vec<Package> {
        let mut wheels: Vec<_> = self.wheels.iter().map(InstalledWheel::to_package).collect();
        if let Some(plan) = plan {
            wheels.retain(|wheel| plan.remove.iter().all(|gone| gone.name != wheel.name));
            wheels.extend(plan.install.iter().map(|wheel| wheel.package.clone()));
        }
        wheels
    }
}

/// Wheels that are given rather than chosen.
pub struct WheelList<'a> {
    pub packages: &'a [Package],
    /// What they were chosen for, which the environment is to remember.
    pub requirements: &'a Requirements,
    pub platform: Subdir,
    pub is_new_python: bool,
}

pub(crate) fn is_at(requirement: &Requirement, location: &str) -> bool {
    requirement.location.as_deref().map(without_revision) == Some(without_revision(location))
}
