//! Works out what to resolve, from what a command asks and what the environment remembers.

use std::collections::{BTreeMap, BTreeSet};

use gpuenv_gpu::notes::BinaryNotes;
use gpuenv_manifest::requirements::{PipOptions, ProjectIndex, Requirement, Requirements};
use rattler_conda_types::Subdir;

use super::{
    installed::{InstalledWheel, InstalledWheels, by_name},
    memory::{for_both, ties_of},
};
use crate::{
    choice::{KeptWheel, Preferences},
    evidence::{CudaUse, Judge, is_cuda_library, major_in_name},
    package::is_pytorchs,
    resolver::without_dependencies,
};

/// Which wheels move to their newest versions.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Upgrade {
    These(BTreeSet<String>),
    All,
}

impl Default for Upgrade {
    fn default() -> Self {
        Self::These(BTreeSet::new())
    }
}

/// What one command asks of an environment's wheels.
#[derive(Debug, Clone, Default)]
pub struct WheelChange {
    pub added: Requirements,
    pub upgrade: Upgrade,
    /// Install the added wheels afresh even if they are there.
    pub reinstall: bool,
    /// Forget what was asked for before.
    pub prune: bool,
    /// Forget the requirements for these projects, which conda is now asked for.
    pub handed_to_conda: BTreeSet<String>,
    /// The command states a target.
    pub states_target: bool,
    /// That target is a new one, so wheels that depend on the GPU do not keep their versions.
    pub is_new_target: bool,
    /// The new Python does not find the old one's wheels.
    pub is_new_python: bool,
    /// Wheels that were installed by hand are not taken along to that Python.
    pub strands_hand_installed: bool,
    /// The distributions whose files arriving conda packages write over.
    pub overwritten: BTreeSet<String>,
}

pub struct ResolverInput {
    /// What the environment will have been asked for.
    pub(super) remembered: Requirements,
    /// The same, as the resolver gets it.
    pub to_resolve: Requirements,
    pub preferences: Preferences,
    /// The wheels from pip that stay although nothing that is resolved may need them.
    pub(super) staying: BTreeSet<String>,
    /// What the command installs counts as installed by hand.
    pub(super) is_one_off: bool,
    pub(super) reinstalls: bool,
    /// What each installed wheel is for.
    pub(super) installed_uses: BTreeMap<String, CudaUse>,
}

impl WheelChange {
    fn fetches_only_what_it_adds(&self) -> bool {
        let added = &self.added.requirements;
        let is_added = |name| added.iter().any(|new| new.name.as_ref() == Some(name));
        let upgrades_others = match &self.upgrade {
            Upgrade::These(names) => !names.iter().all(is_added),
            Upgrade::All => true,
        };
        let moves_others = upgrades_others
            || self.is_new_python
            || self.is_new_target
            || !self.overwritten.is_empty();
        !added.is_empty() && !moves_others
    }

    /// Whether the resolver has to run. `needs_check` says that conda has changed under the wheels.
    pub fn needs_resolver(
        &self,
        installed: &InstalledWheels,
        needs_check: bool,
        platform: Subdir,
        notes: &BinaryNotes,
    ) -> bool {
        let planner = Planner {
            change: self,
            installed,
            judge: Judge { platform, notes },
        };
        let mut remembered = installed.remembered().requirements;
        remembered.retain(|requirement| {
            !requirement
                .name
                .as_ref()
                .is_some_and(|name| self.handed_to_conda.contains(name))
        });
        let adds = !self.added.requirements.is_empty() || !self.added.remote_includes.is_empty();
        let upgrades = match &self.upgrade {
            Upgrade::These(names) => !names.is_empty(),
            Upgrade::All => !remembered.is_empty(),
        };
        let follows_target = self.states_target
            && installed
                .wheels
                .iter()
                .any(|wheel| planner.depends_on_gpu(wheel));
        adds || upgrades
            || follows_target
            || (self.prune && !installed.managed.is_empty())
            || (self.is_new_python && !installed.is_empty())
            || (needs_check && !remembered.is_empty())
    }
}

impl ResolverInput {
    pub fn new(
        change: &WheelChange,
        installed: &InstalledWheels,
        platform: Subdir,
        notes: &BinaryNotes,
    ) -> Self {
        let planner = Planner {
            change,
            installed,
            judge: Judge { platform, notes },
        };
        let mut remembered = if change.prune {
            Requirements::default()
        } else {
            installed.remembered()
        };
        let replaced: BTreeSet<_> = change
            .added
            .requirements
            .iter()
            .filter_map(|new| installed.meeting(new))
            .map(InstalledWheel::name)
            .collect();
        let added = &with_earlier_extras(&change.added, &remembered, installed);
        remembered.requirements.retain(|requirement| {
            // `-e .` and `paper==1` are for the same project once it is installed.
            let is_replaced = installed
                .meeting(requirement)
                .is_some_and(|wheel| replaced.contains(wheel.name()));
            !is_replaced
                && !requirement
                    .name
                    .as_ref()
                    .is_some_and(|name| change.handed_to_conda.contains(name))
        });
        if let Upgrade::These(names) = &change.upgrade {
            // As for conda's packages, naming one for an update replaces its earlier requirement.
            for requirement in &mut remembered.requirements {
                if requirement
                    .name
                    .as_ref()
                    .is_some_and(|name| names.contains(name))
                {
                    drop_version(requirement);
                }
            }
        }
        let adopted = planner.adopted(&remembered);
        remembered.requirements.extend(adopted);

        let mut to_resolve = remembered.clone();
        for requirement in &mut to_resolve.requirements {
            planner.keep_installed_source(requirement);
        }
        if change.fetches_only_what_it_adds() {
            // As with pip, an earlier command's indexes and constraints do not bind new projects.
            let earlier = std::mem::take(&mut to_resolve.options);
            // What a project says of its dependencies holds for as long as they are installed.
            to_resolve.options.project_indexes = earlier.project_indexes;
            to_resolve.options.index_names = earlier.index_names;
            to_resolve.options.uv_settings = earlier.uv_settings;
            to_resolve.constraints.clear();
            to_resolve.merge(added.clone());
        } else {
            add_to(&mut to_resolve, added, installed);
        }
        let ties = planner.ties(&remembered.options, &to_resolve.options);
        to_resolve.options.project_indexes.extend(ties);
        // To remember a requirement would bring its dependencies with the next change.
        let is_one_off = change.added.options.no_deps && change.added.listed_files.is_empty();
        if !is_one_off {
            add_to(&mut remembered, added, installed);
        }
        // These say how this command installs, not what the environment holds.
        remembered.options.no_deps = false;
        remembered.options.require_hashes = false;
        remembered.options.no_build_isolation = false;
        remembered.options.left_out.clear();
        let left_out = planner.left_out();
        // With a new Python no installed wheel is on offer whose needs could be cut.
        if change.is_new_python {
            to_resolve.options.left_out.extend(left_out.iter().cloned());
        }

        let staying = planner.staying(&to_resolve);
        let preferences = planner.preferences(&staying, &left_out);
        let use_of = |wheel: &InstalledWheel| {
            (
                wheel.name().to_owned(),
                planner.judge.classify(&wheel.to_package()),
            )
        };
        Self {
            installed_uses: installed.wheels.iter().map(use_of).collect(),
            remembered,
            to_resolve,
            preferences,
            staying,
            is_one_off,
            reinstalls: change.reinstall,
        }
    }
}

/// As with pip, naming `jax` again does not take away what `jax[cuda12]` has brought. An extra for
/// an accelerator does replace the earlier ones for others.
fn with_earlier_extras(
    added: &Requirements,
    earlier: &Requirements,
    installed: &InstalledWheels,
) -> Requirements {
    let names_accelerator = |extra: &String| {
        major_in_name(extra).is_some()
            || ["cpu", "gpu", "cuda", "rocm", "tpu"]
                .iter()
                .any(|word| extra.contains(word))
    };
    let mut all = added.clone();
    for old in earlier
        .requirements
        .iter()
        .filter(|old| !old.extras.is_empty())
    {
        let Some(name) = installed.meeting(old).map(InstalledWheel::name) else {
            continue;
        };
        for new in all.requirements.iter_mut().filter(|new| {
            installed
                .meeting(new)
                .is_some_and(|wheel| wheel.name() == name)
        }) {
            let has_accelerator = new.extras.iter().any(names_accelerator);
            let kept = old.extras.iter().filter(|extra| {
                !(new.extras.contains(extra) || (has_accelerator && names_accelerator(extra)))
            });
            let extras: Vec<_> = new.extras.iter().chain(kept).cloned().collect();
            if extras != new.extras
                && let Some(widened) = new.with_extras(&extras)
            {
                *new = widened;
            }
        }
    }
    all
}

/// Adds a command's requirements to those of earlier commands, whose options may be other ones.
fn add_to(earlier: &mut Requirements, added: &Requirements, installed: &InstalledWheels) {
    if added.requirements.is_empty() && added.remote_includes.is_empty() {
        return;
    }
    let earlier_options = std::mem::take(&mut earlier.options);
    earlier.merge(added.clone());
    let replaces_all = earlier.requirements.len() <= added.requirements.len();
    if replaces_all {
        earlier.constraints.clone_from(&added.constraints);
    }
    // A project that is named again without its index still comes from there.
    let keeps_indexes = !installed.managed.is_empty() && added.options.indexes().next().is_none();
    if !replaces_all || keeps_indexes {
        earlier.options = for_both(earlier_options, added.options.clone());
    } else {
        earlier.options = added.options.clone();
    }
}

struct Planner<'a> {
    change: &'a WheelChange,
    installed: &'a InstalledWheels,
    judge: Judge<'a>,
}

impl Planner<'_> {
    /// What the user has uninstalled stays away, unless this command asks for it or for a wheel that
    /// needs it. pip does the same.
    fn left_out(&self) -> BTreeSet<String> {
        let mut left_out = self.installed.left_out();
        if !left_out.is_empty() {
            let graph = self.installed.graph(false);
            let named = self.change.added.requirements.iter().filter_map(|new| {
                self.installed
                    .meeting(new)
                    .map(InstalledWheel::name)
                    .or(new.name.as_deref())
            });
            for name in graph.reachable(named) {
                left_out.remove(name);
            }
        }
        left_out
    }

    /// Ties the installed wheels to their indexes, but for those that this command names with another.
    fn ties(&self, earlier: &PipOptions, now: &PipOptions) -> Vec<ProjectIndex> {
        let added = &self.change.added;
        let names_a_source =
            added.options.indexes().next().is_some() || !added.options.find_links.is_empty();
        let mut ties = Vec::new();
        for wheel in &self.installed.state.installed {
            let named = added
                .requirements
                .iter()
                .find(|new| new.name.as_ref() == Some(&wheel.name));
            let is_moved = named.is_some_and(|new| names_a_source || new.location.is_some());
            if !is_moved && self.installed.has(&wheel.name) {
                let may_stay =
                    named.is_none() && !self.is_upgraded(&wheel.name) && !self.change.is_new_python;
                ties.extend(ties_of(wheel, earlier, now, may_stay));
            }
        }
        ties
    }

    fn is_upgraded(&self, name: &str) -> bool {
        match &self.change.upgrade {
            Upgrade::All => true,
            // PyTorch and its companions move together.
            Upgrade::These(names) => {
                names.contains(name)
                    || (is_pytorchs(name) && names.iter().any(|name| is_pytorchs(name)))
            }
        }
    }

    /// Whether the wheel is a build for one kind of machine, or needs CUDA's libraries itself.
    fn depends_on_gpu(&self, wheel: &InstalledWheel) -> bool {
        let has_evidence =
            |wheel: &InstalledWheel| self.judge.classify(&wheel.to_package()) != CudaUse::NONE;
        let mut dependencies = wheel
            .dependencies()
            .filter_map(|(name, _)| self.installed.get(&name));
        is_pytorchs(wheel.name())
            || is_cuda_library(wheel.name())
            || has_evidence(wheel)
            || dependencies
                .any(|dependency| !is_pytorchs(dependency.name()) && has_evidence(dependency))
    }

    /// Requirements for the wheels that were installed by hand, and that this command has to move.
    fn adopted(&self, remembered: &Requirements) -> Vec<Requirement> {
        let change = self.change;
        let named = remembered
            .requirements
            .iter()
            .chain(&change.added.requirements);
        let named: BTreeSet<_> = named
            .filter_map(|requirement| self.installed.meeting(requirement))
            .map(InstalledWheel::name)
            .collect();
        let by_hand = self.installed.installed_by_hand();

        let mut adopted = Vec::new();
        for wheel in self
            .installed
            .wheels
            .iter()
            .filter(|wheel| !self.installed.managed.contains(wheel.name()))
        {
            let name = wheel.name();
            let is_leaf = by_hand.iter().any(|leaf| leaf.name() == name);
            // A build from source, or for another accelerator, was somebody's own choice.
            let is_for_cpu_or_cuda = wheel
                .to_package()
                .local_part()
                .is_none_or(|local| local.starts_with("cu") || local == "cpu");
            let follows_target =
                change.states_target && wheel.origin.is_none() && is_for_cpu_or_cuda;
            let is_gpu_root = (is_leaf || is_pytorchs(name))
                && !is_cuda_library(name)
                && self.depends_on_gpu(wheel);
            let is_updated = change.upgrade != Upgrade::All && self.is_upgraded(name);
            let has_to_move = (change.is_new_python && !change.strands_hand_installed && is_leaf)
                || (follows_target && is_gpu_root)
                || is_updated;
            if has_to_move && !named.contains(name) && !change.handed_to_conda.contains(name) {
                adopted.extend(wheel.origin.clone().or_else(|| by_name(name, &[], "")));
            }
        }
        adopted
    }

    /// A folder, a repository or a file that is installed is not fetched or built again.
    fn keep_installed_source(&self, requirement: &mut Requirement) {
        if requirement.location.is_none() {
            return;
        }
        let Some(wheel) = self.installed.meeting(requirement) else {
            return;
        };
        let is_named_for_update =
            matches!(&self.change.upgrade, Upgrade::These(names) if names.contains(wheel.name()));
        if is_named_for_update {
            return;
        }
        if self.change.is_new_python {
            // It has to be built again, but from the same commit, wherever its branch is by now.
            let commit = wheel
                .origin
                .as_ref()
                .filter(|origin| origin.line.contains("git+"));
            if let Some(same) = commit.and_then(|origin| origin.with_extras(&requirement.extras)) {
                *requirement = Requirement {
                    config_settings: requirement.config_settings.clone(),
                    ..same
                };
            }
        } else if let Some(pinned) = by_name(
            wheel.name(),
            &requirement.extras,
            &format!("=={}", wheel.wheel.version),
        ) {
            *requirement = pinned;
        }
    }

    /// The wheels that were installed by hand and are not resolved, with all that they need.
    fn staying(&self, remembered: &Requirements) -> BTreeSet<String> {
        if self.change.is_new_python {
            let by_hand = self
                .installed
                .names()
                .filter(|name| !self.installed.managed.contains(*name));
            return if self.change.strands_hand_installed {
                by_hand.map(str::to_owned).collect()
            } else {
                BTreeSet::new()
            };
        }
        let resolved: BTreeSet<_> = remembered
            .requirements
            .iter()
            .filter_map(|requirement| self.installed.meeting(requirement))
            .map(InstalledWheel::name)
            .collect();
        // What a resolved wheel needs is for the resolver to say.
        let mut graph = self.installed.graph(false);
        graph.cut_below(&resolved);
        let by_hand = self
            .installed
            .installed_by_hand()
            .into_iter()
            .map(InstalledWheel::name);
        let reachable = graph.reachable(by_hand).into_iter();
        reachable
            .filter(|name| self.installed.has(name) && !resolved.contains(name))
            .map(str::to_owned)
            .collect()
    }

    fn preferences(&self, staying: &BTreeSet<String>, left_out: &BTreeSet<String>) -> Preferences {
        let change = self.change;
        let mut preferences = Preferences {
            judges_installed: change.states_target,
            libraries: self
                .installed
                .wheels
                .iter()
                .map(|wheel| (wheel.name().to_owned(), wheel.libraries.clone()))
                .collect(),
            ..Preferences::default()
        };
        for wheel in &self.installed.wheels {
            let name = wheel.name();
            let Some(version) = wheel.version.clone() else {
                continue;
            };
            if staying.contains(name) {
                preferences.bystanders.push(wheel.to_package());
            }
            let is_from_source = wheel.origin.is_some();
            let is_chosen_anew =
                change.is_new_target && !is_from_source && self.depends_on_gpu(wheel);
            let moves = is_chosen_anew || self.is_upgraded(name);
            if !moves {
                preferences
                    .preferred
                    .insert(name.to_owned(), version.clone());
            }
            let is_reinstalled = change.reinstall
                && change
                    .added
                    .requirements
                    .iter()
                    .any(|new| new.name.as_deref() == Some(name));
            if change.is_new_python || is_reinstalled || change.overwritten.contains(name) {
                continue;
            }
            // A build for another machine would outrank the same release on the default index.
            let is_offered = !moves || is_from_source || !version.is_local();
            let metadata = if is_offered {
                Some(without_dependencies(&wheel.metadata, left_out))
            } else {
                None
            };
            preferences.kept.push(KeptWheel {
                name: name.to_owned(),
                version,
                metadata,
            });
        }
        preferences
    }
}

fn drop_version(requirement: &mut Requirement) {
    if requirement.location.is_none()
        && let Some(loosened) = requirement
            .name
            .as_ref()
            .and_then(|name| by_name(name, &requirement.extras, ""))
    {
        *requirement = loosened;
    }
}
