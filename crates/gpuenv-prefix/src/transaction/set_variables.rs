//! The change that replaces an environment's variables.

use std::collections::BTreeMap;

use gpuenv_store::{error::DiskError, events::Events};
use rustc_hash::FxHashSet;

use super::{bookkeeping::stage_variables, guard::Guard, journal::Journal, moves::Arrivals};

impl Guard {
    /// Puts these variables in place of all that the user has set for the environment.
    pub fn set_variables(
        &self,
        variables: &BTreeMap<String, String>,
        events: &dyn Events,
    ) -> Result<(), DiskError> {
        let _readers_lock = self.exclude_readers(events);
        let workspace = self.inside_workspace();
        workspace.atomically(events, || {
            let staging = workspace.staging();
            stage_variables(&staging, &self.environment, variables)?;
            let nothing_leaves = FxHashSet::default();
            let arrivals = Arrivals::find(&staging, &self.environment.prefix, &nothing_leaves)?;
            workspace.apply(&Journal::new(arrivals.displaced, arrivals.incoming))
        })
    }
}
