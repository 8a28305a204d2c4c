//! Questions the driver once, in the background if there is other work to do meanwhile.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::Duration,
};

use gpuenv_gpu::probe::{self, Probe, State, circumstances, file_identity};
use gpuenv_manifest::{Settings, defaults::PROBE_TIMEOUT};
use gpuenv_store::write_cache_file;
use rattler_digest::{Sha256, compute_bytes_digest};
use serde::{Deserialize, Serialize};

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

    /// What one library says, if there is a program to ask it with.
    pub(crate) fn ask_library(&self, library: &Path) -> Option<Probe> {
        Some(probe::probe_library(
            self.program.as_ref()?,
            library,
            self.timeout,
        ))
    }

    fn memory(&self) -> Option<ProbeMemory> {
        ProbeMemory::for_now(self.cache.as_ref()?)
    }
}

// Remembers `ready` answers, since a driver with several devices takes seconds to start.
//
// Each set of circumstances has a note of its own, so the nodes and jobs of a cluster can share a
// cache. A note that cannot be read or written only costs a probe.

/// The number is the version of the notes' format.
const FOLDER: &str = "probes-1";
/// Every boot and every container leaves a note, which nothing else would remove.
const LIFETIME: Duration = Duration::from_hours(7 * 24);

#[derive(Serialize, Deserialize)]
struct Note {
    /// The loader may have found the library in a place that the circumstances do not cover.
    library_identity: String,
    probe: Probe,
}

/// The place of the note for the circumstances at one moment.
pub(super) struct ProbeMemory {
    folder: PathBuf,
    name: String,
}

impl ProbeMemory {
    pub(super) fn for_now(cache: &Path) -> Option<Self> {
        Some(Self {
            folder: cache.join(FOLDER),
            name: hex::encode(compute_bytes_digest::<Sha256>(circumstances()?)),
        })
    }

    pub(super) fn recall(&self) -> Option<Probe> {
        let note: Note = serde_json::from_slice(&fs::read(self.path()).ok()?).ok()?;
        if library_identity(&note.probe)? != note.library_identity {
            return None;
        }
        tracing::debug!(note = %self.path().display(), "remembered the driver's answer");
        Some(note.probe)
    }

    /// Keeps a `ready` answer. Any other makes the last one forgotten.
    pub(super) fn update(&self, probe: &Probe) {
        match library_identity(probe) {
            Some(library_identity) if probe.state == State::Ready => self.write(&Note {
                library_identity,
                probe: probe.clone(),
            }),
            _ => {
                let _ = fs::remove_file(self.path());
            }
        }
    }

    fn write(&self, note: &Note) {
        self.remove_old_notes();
        if let Ok(bytes) = serde_json::to_vec(note) {
            let _ = write_cache_file(&self.folder, &self.name, &bytes);
        }
    }

    fn remove_old_notes(&self) {
        for note in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let written = note.metadata().and_then(|metadata| metadata.modified());
            if written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > LIFETIME)) {
                let _ = fs::remove_file(note.path());
            }
        }
    }

    fn path(&self) -> PathBuf {
        self.folder.join(&self.name)
    }
}

fn library_identity(probe: &Probe) -> Option<String> {
    file_identity(Path::new(probe.library.as_ref()?))
}
