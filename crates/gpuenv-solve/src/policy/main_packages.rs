//! The packages whose role the request alone decides: named ones, frameworks and their backends.

use std::collections::{BTreeMap, BTreeSet};

use gpuenv_model::facts::FACTS;
use rustc_hash::FxHashSet;

use crate::{
    candidates::ids::{BuildId, NameId},
    policy::{constraints::HardConstraints, intent::Role},
};

pub(super) struct MainPackages {
    roles: BTreeMap<NameId, Role>,
    /// The packages that this command names, and their backends.
    named_now: BTreeSet<NameId>,
}

impl MainPackages {
    pub(super) fn new(constraints: &HardConstraints<'_>) -> Self {
        let pool = constraints.pool;
        let mut roles = BTreeMap::new();
        for root in constraints.roots.keys() {
            roles.insert(*root, Role::Named);
        }
        for (place, framework) in FACTS.packages.frameworks.iter().enumerate() {
            if let Some(name) = pool.find(framework) {
                roles.insert(name, Role::Framework(place));
            }
        }
        let named = constraints.problem.named.iter();
        let named_now = named.filter_map(|name| pool.find(name)).collect();

        let mut packages = Self { roles, named_now };
        packages.add_backends(constraints);
        for root in constraints.roots.keys() {
            packages.add_dictated_cpu(constraints, *root);
        }
        packages
    }

    pub(super) fn role(&self, name: NameId) -> Option<Role> {
        self.roles.get(&name).copied()
    }

    pub(super) fn is_named_now(&self, name: NameId) -> bool {
        self.named_now.contains(&name)
    }

    /// Adds backends to any depth. Each belongs to the first owner that leads to it.
    fn add_backends(&mut self, constraints: &HardConstraints<'_>) {
        let owners: Vec<_> = self.roles.keys().copied().collect();
        for owner in owners {
            let mut pending = vec![owner];
            while let Some(name) = pending.pop() {
                for backend in backend_names(constraints, name) {
                    let is_new = !self.roles.contains_key(&backend);
                    self.roles.entry(backend).or_insert(Role::BackendOf(owner));
                    // A known backend is visited again to pass on that this command names it.
                    let is_newly_named = self.is_named_now(name) && self.named_now.insert(backend);
                    if is_new || is_newly_named {
                        pending.push(backend);
                    }
                }
            }
        }
    }

    /// A spec such as `pytorch-cpu` or `pytorch=*=cpu*` settles its own package, and all that it
    /// forces to the CPU. The user chose that, so those packages give no warning.
    fn add_dictated_cpu(&mut self, constraints: &HardConstraints<'_>, root: NameId) {
        let pool = constraints.pool;
        if !constraints.names_variant(root) {
            return;
        }
        let builds = constraints.requested_builds(root);
        if builds.iter().any(|id| pool.is_for_gpu(*id)) {
            return;
        }
        self.roles.insert(root, Role::Dictated);

        let Some(&newest) = builds.first() else {
            return;
        };
        let mut pending = vec![newest];
        while let Some(id) = pending.pop() {
            for dependency in pool.depends(id) {
                if !pool.admits_cuda(dependency)
                    && let Some(&forced) = pool.matching(dependency).first()
                    && pool.has_gpu_builds(forced.name)
                    && self.role(forced.name) != Some(Role::Dictated)
                {
                    self.roles.insert(forced.name, Role::Dictated);
                    pending.push(forced);
                }
            }
        }
    }
}

/// The backends of all builds that the request leaves of a name.
fn backend_names(constraints: &HardConstraints<'_>, name: NameId) -> BTreeSet<NameId> {
    let pool = constraints.pool;
    if !pool.may_be_cuda(name) {
        return BTreeSet::new();
    }
    constraints
        .requested_builds(name)
        .into_iter()
        .flat_map(|id| pool.backends(id))
        .filter_map(|backend| backend.name)
        .collect()
}

/// Each package is judged by its newest build that will do, since that is the one at stake.
pub(super) fn framework_users(constraints: &HardConstraints<'_>) -> BTreeSet<NameId> {
    let pool = constraints.pool;
    let names = FACTS.packages.frameworks.iter();
    let frameworks: Vec<_> = names.filter_map(|name| pool.find(name)).collect();
    let mut users = BTreeSet::new();
    if frameworks.is_empty() {
        return users;
    }
    let mut without_framework = FxHashSet::default();
    for root in constraints.root_names() {
        let newest = pool
            .builds(root)
            .find(|id| constraints.matches_request(*id));
        let mut pending: Vec<BuildId> = Vec::from_iter(newest);
        let mut seen = FxHashSet::default();
        while let Some(id) = pending.pop() {
            if frameworks.contains(&id.name) {
                users.insert(root);
                break;
            }
            if !without_framework.contains(&id.name) && seen.insert(id.name) {
                let depends = constraints.depends(id);
                pending.extend(depends.filter_map(|dependency| pool.matching(dependency).first()));
            }
        }
        if !users.contains(&root) {
            without_framework.extend(seen);
        }
    }
    users
}
