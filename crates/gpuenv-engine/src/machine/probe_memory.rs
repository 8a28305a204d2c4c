//! Remembers `ready` answers, since a driver with several devices takes seconds to start.
//!
//! Each set of circumstances has a note of its own, so the nodes and jobs of a cluster can share a
//! cache. A note that cannot be read or written only costs a probe.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use gpuenv_gpu::probe::{Probe, State, circumstances, file_identity};
use gpuenv_store::write_cache_file;
use rattler_digest::{Sha256, compute_bytes_digest};
use serde::{Deserialize, Serialize};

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
