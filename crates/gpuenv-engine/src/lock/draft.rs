//! The entries of a lock that is being made, with what there is to tell about each.

use gpuenv_manifest::lock::Locked;
use gpuenv_model::{CudaVersion, Target, Warning};
use gpuenv_solve::{Choice, graph::name_of};

use crate::{engine::Engine, frontend::Event, plan::LockedTarget};

#[derive(Default)]
pub(super) struct Draft {
    pub entries: Vec<Locked>,
    /// One for each entry.
    pub summaries: Vec<LockedTarget>,
    /// The warnings of each of the last entries, of which the frontend has not heard yet.
    unannounced: Vec<Vec<Warning>>,
}

impl Draft {
    pub(super) fn add(
        &mut self,
        entry: Locked,
        target: &Target,
        toolkit: Option<CudaVersion>,
        choices: Vec<Choice>,
        warnings: Vec<Warning>,
    ) {
        let names = entry.records.iter().map(name_of);
        self.summaries.push(LockedTarget {
            name: entry.environment.clone(),
            platform: entry.platform,
            target: target.clone(),
            toolkit,
            choices,
            packages: names.map(str::to_owned).collect(),
            wheel_count: entry.wheels.len(),
        });
        self.entries.push(entry);
        self.unannounced.push(warnings);
    }

    /// Tells the frontend of the entries that are new since the last call.
    pub(super) fn announce(&mut self, engine: &Engine) {
        let first = self.summaries.len() - self.unannounced.len();
        for (summary, warnings) in self.summaries[first..]
            .iter()
            .zip(self.unannounced.drain(..))
        {
            engine.emit(Event::TargetLocked(summary));
            for warning in warnings {
                engine.warn(warning);
            }
        }
    }
}
