//! Finds the requested packages that depend on a framework, at any depth.

use std::collections::BTreeSet;

use gpuenv_model::facts::FACTS;
use rustc_hash::FxHashSet;

use crate::{
    candidates::ids::{BuildId, NameId},
    policy::constraints::HardConstraints,
};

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
