//! Questions the driver once, in the background if there is other work to do meanwhile.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use gpuenv_gpu::probe::{
    Probe, State, {self},
};
use gpuenv_manifest::{Settings, defaults::PROBE_TIMEOUT};

use super::probe_memory::ProbeMemory;
use crate::cache::CacheFolders;

#[derive(Clone)]
pub(crate) struct DriverProbe {
    pub program: Option<PathBuf>,
    timeout: Duration,
    /// The cache in which answers are remembered, unless it is a temporary one.
    cache: Option<PathBuf>,
    remembered: Arc<OnceLock<Option<Probe>>>,
    fresh: Arc<OnceLock<Probe>>,
}

impl DriverProbe {
    pub(crate) fn new(program: Option<PathBuf>, settings: &Settings, cache: &CacheFolders) -> Self {
        let timeout = settings
            .probe_timeout
            .map_or(PROBE_TIMEOUT, Duration::from_secs_f64);
        Self {
            program,
            timeout,
            cache: (!cache.is_temporary()).then(|| cache.own.clone()),
            remembered: Arc::default(),
            fresh: Arc::default(),
        }
    }

    pub(crate) fn start(&self) {
        let probe = self.clone();
        // If there is no thread to be had, `wait` does the work.
        let _ = std::thread::Builder::new().spawn(move || {
            probe.wait();
        });
    }

    /// The driver's answer, which an earlier command may have got.
    pub(crate) fn wait(&self) -> &Probe {
        if let Some(fresh) = self.fresh.get() {
            return fresh;
        }
        let remembered = self.remembered.get_or_init(|| self.memory()?.recall());
        remembered.as_ref().unwrap_or_else(|| self.ask())
    }

    /// The driver's answer to this very command.
    pub(crate) fn ask(&self) -> &Probe {
        self.fresh.get_or_init(|| {
            let Some(program) = &self.program else {
                return Probe {
                    state: State::Broken,
                    problem: Some(
                        "the probe could not be started: its program is not known".into(),
                    ),
                    ..Probe::default()
                };
            };
            // Looked at first, so that a change during the probe leaves no wrong note.
            let memory = self.memory();
            let found = probe::probe(program, self.timeout);
            if let Some(memory) = memory {
                memory.update(&found);
            }
            found
        })
    }

    fn memory(&self) -> Option<ProbeMemory> {
        ProbeMemory::for_now(self.cache.as_ref()?)
    }
}
