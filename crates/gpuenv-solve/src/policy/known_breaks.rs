//! The caps that some builds need on a dependency, though their metadata does not say so.

use gpuenv_model::facts::{FACTS, KnownBreak};

use crate::candidates::{
    dependency::Dependency,
    ids::{BuildId, NameId},
    pool::CandidatePool,
};

/// One row of the facts file, as it applies to this pool.
pub(super) struct Cap<'a> {
    pub fact: &'static KnownBreak,
    package: NameId,
    pub dependency: &'a Dependency,
}

impl<'a> Cap<'a> {
    /// The caps that can be met by a build that the user allows. So a user's own spec wins.
    pub(super) fn all(
        pool: &'a CandidatePool<'a>,
        is_allowed: impl Fn(BuildId) -> bool,
    ) -> Vec<Self> {
        let mut caps = Vec::new();
        for fact in &FACTS.known_breaks {
            let Some(package) = pool.find(&fact.package) else {
                continue;
            };
            let cap = Self {
                fact,
                package,
                dependency: pool.intern(&fact.needs),
            };
            let is_needed = pool.builds(package).any(|id| cap.binds(pool, id));
            if is_needed
                && pool
                    .matching(cap.dependency)
                    .iter()
                    .any(|id| is_allowed(*id))
            {
                caps.push(cap);
            }
        }
        caps
    }

    /// Whether the build is one of those that break.
    pub(super) fn binds(&self, pool: &CandidatePool<'_>, id: BuildId) -> bool {
        if id.name != self.package {
            return false;
        }
        let channel = pool.channel(id).trim_end_matches('/').rsplit('/').next();
        channel == Some(self.fact.channel.as_str())
            && pool
                .depends(id)
                .any(|stated| stated.name_text() == self.dependency.name_text())
    }
}
