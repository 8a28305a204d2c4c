//! The one way in which an environment changes: a journal of renames, which can be undone from any
//! point.
//!
//! A work folder holds `new/` (what is to move in), `old/` (what has moved out) and the journal.
//! While the journal exists, the change counts as not made. Removing the journal is the commit.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Instant, SystemTime},
};

use gpuenv_store::{
    deletion::{refuse_to_move_mounts, remove_tree, remove_tree_in_parallel},
    disk::{self, exists, read_optional, was_never_written},
    error::{Context, DiskError},
    events::{Event, Events},
    interrupt,
    relative_path::BYTECODE_FOLDER,
};
use tracing::debug;

use super::{fault::step, journal, journal::Journal};
use crate::programs::process_list::{last_sign_of_life, stop_programs};

#[derive(Debug)]
pub(super) struct Workspace {
    /// The folder whose entries are changed.
    pub root: PathBuf,
    /// The work folder.
    pub folder: PathBuf,
}

/// Why a change is undone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum UndoReason {
    /// The change failed in this process.
    Failure,
    /// An earlier process died. The user may since have written files into the change's new
    /// folders, so those files are rescued.
    Crash,
}

/// Runs one phase of a change, and logs how long it took.
pub(super) fn timed<T>(phase: &str, work: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let outcome = work();
    debug!("{phase} took {:.1?}", started.elapsed());
    outcome
}

impl Workspace {
    /// Runs `change` in a fresh work folder, commits if it succeeds, and undoes it otherwise.
    pub(super) fn atomically(
        &self,
        events: &dyn Events,
        change: impl FnOnce() -> Result<(), DiskError>,
    ) -> Result<(), DiskError> {
        interrupt::defer_exit(|| {
            let outcome = self.change_and_commit(change);
            if let Err(cause) = &outcome
                && let Err(undo_error) = timed("undoing", || self.undo(UndoReason::Failure))
            {
                return Err(DiskError::Stuck {
                    cause: cause.to_string(),
                    undo: Box::new(undo_error),
                });
            }
            if let Err(cause) = timed("removing the work folder", || self.discard()) {
                events.event(Event::Leftovers {
                    cause: Arc::new(cause),
                });
            }
            outcome
        })
    }

    fn change_and_commit(
        &self,
        change: impl FnOnce() -> Result<(), DiskError>,
    ) -> Result<(), DiskError> {
        self.create()?;
        change()?;
        interrupt::check()?;
        timed("committing", || self.commit())
    }

    /// Where a change builds what is to move in.
    pub(super) fn staging(&self) -> PathBuf {
        self.folder.join("new")
    }

    /// Where a new environment's history and state are written, before it has a staged folder.
    pub(super) fn early_records(&self) -> PathBuf {
        self.folder.join("records")
    }

    /// The workspace of a second change within this one, which is committed or undone with it.
    pub(super) fn inner(&self) -> Self {
        Self {
            root: self.root.clone(),
            folder: self.folder.join("inner"),
        }
    }

    /// Where files are rescued to after a crash.
    pub(super) fn rescue_folder(&self) -> PathBuf {
        self.outermost_folder().with_added_extension("rescued")
    }

    /// The work folder of the whole change, of which this may be an inner one.
    fn outermost_folder(&self) -> &Path {
        self.folder
            .ancestors()
            .find(|folder| folder.parent() == Some(&self.root))
            .unwrap_or(&self.folder)
    }

    fn old_folder(&self) -> PathBuf {
        self.folder.join("old")
    }

    /// Where the journal's outgoing path with this index is kept.
    fn old_entry(&self, index: usize) -> PathBuf {
        self.old_folder().join(index.to_string())
    }

    fn journal_path(&self) -> PathBuf {
        self.folder.join("journal")
    }

    pub(super) fn has_journal(&self) -> bool {
        exists(&self.journal_path())
    }

    pub(super) fn create(&self) -> Result<(), DiskError> {
        // An early linker may have made the work folder already.
        step(|| fs::create_dir_all(&self.folder)).during("create", &self.folder)?;
        for folder in [self.staging(), self.old_folder()] {
            step(|| fs::create_dir(&folder)).during("create", &folder)?;
        }
        Ok(())
    }

    /// Records the journal and makes its moves. They can be undone until the commit.
    pub(super) fn apply(&self, journal: &Journal) -> Result<(), DiskError> {
        refuse_to_move_mounts(&self.root, &journal.outgoing)?;
        self.write_journal(journal)?;
        for (index, path) in journal.outgoing.iter().enumerate() {
            interrupt::check()?;
            rename(&self.root.join(path), &self.old_entry(index))?;
        }
        let staging = self.staging();
        for path in &journal.incoming {
            interrupt::check()?;
            rename(&staging.join(path), &self.root.join(path))?;
        }
        Ok(())
    }

    fn write_journal(&self, journal: &Journal) -> Result<(), DiskError> {
        // If nothing moves out, a power cut can lose nothing, and a sync would cost more than the
        // install.
        let must_sync = !journal.outgoing.is_empty();
        let draft = self.folder.join("journal.draft");
        let write_draft = || -> io::Result<()> {
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec(journal)?)?;
            if must_sync {
                file.sync_all()?;
            }
            Ok(())
        };
        step(write_draft).during("write", &draft)?;
        rename(&draft, &self.journal_path())?;
        if must_sync {
            sync_folder(&self.folder);
        }
        Ok(())
    }

    fn commit(&self) -> Result<(), DiskError> {
        let journal_path = self.journal_path();
        step(|| fs::remove_file(&journal_path)).during("remove", &journal_path)?;
        // What moved out is about to be deleted, so a power cut must not bring the journal back.
        if exists(&self.old_entry(0)) {
            sync_folder(&self.folder);
        }
        Ok(())
    }

    /// Undoes a change that was not committed, and returns whether there was one. This may itself
    /// be cut short and run again.
    pub(super) fn undo(&self, reason: UndoReason) -> Result<bool, DiskError> {
        // Scripts for packages that go run before there is a journal.
        stop_programs(&self.folder)?;
        let journal_path = self.journal_path();
        let Some(bytes) = read_optional(&journal_path)? else {
            return Ok(false);
        };
        // A power cut can empty only a journal that moves nothing out, since any other is synced.
        // What has moved in is then checked as a committed change is.
        if was_never_written(&bytes) {
            self.commit()?;
            return Ok(false);
        }
        let journal =
            Journal::parse(&bytes).map_err(|cause| DiskError::unreadable(&journal_path, cause))?;
        self.inner().undo(reason)?;
        for path in &journal.incoming {
            self.take_back_incoming(path)?;
        }
        for (index, path) in journal.outgoing.iter().enumerate() {
            self.restore_outgoing(index, path)?;
        }
        if reason == UndoReason::Crash {
            self.rescue_files_written_since_crash()?;
        }
        // The old state is back, and removing the journal commits to it.
        self.commit()?;
        Ok(true)
    }

    fn take_back_incoming(&self, path: &str) -> Result<(), DiskError> {
        let staged = self.staging().join(path);
        if exists(&staged) {
            return Ok(());
        }
        let installed = self.root.join(path);
        if exists(&installed) {
            return rename(&installed, &staged);
        }
        // A script has deleted it. An empty file in its place in the staging folder keeps a second
        // run from taking the restored file for the new one.
        step(|| fs::write(&staged, "")).during("write", &staged)
    }

    fn restore_outgoing(&self, index: usize, path: &str) -> Result<(), DiskError> {
        let kept = self.old_entry(index);
        if !exists(&kept) {
            return Ok(());
        }
        let original = self.root.join(path);
        // A script may have put something in its place, or removed its folder.
        let prepare_place = || -> io::Result<()> {
            remove_tree(&original)?;
            fs::create_dir_all(original.parent().unwrap_or(&self.root))
        };
        step(prepare_place).during("restore", &original)?;
        rename(&kept, &original)
    }

    fn rescue_files_written_since_crash(&self) -> Result<(), DiskError> {
        let journal_time = fs::metadata(self.journal_path()).and_then(|file| file.modified());
        let Ok(journal_time) = journal_time else {
            return Ok(());
        };
        // What the change's own programs wrote is not worth keeping.
        let before_crash = last_sign_of_life(self.outermost_folder())
            .map_or(journal_time, |time| time.max(journal_time));
        let rescue_folder = self.rescue_folder();
        move_newer_files(&self.staging(), &rescue_folder, before_crash)
            .during("keep files in", &rescue_folder)
    }

    /// Removes the work folder. There must be no journal.
    pub(super) fn discard(&self) -> Result<(), DiskError> {
        step(|| remove_tree_in_parallel(&self.folder)).during("remove", &self.folder)
    }
}

fn rename(from: &Path, to: &Path) -> Result<(), DiskError> {
    step(|| journal::rename(from, to)).during("move", from)
}

fn sync_folder(folder: &Path) {
    // Not every system lets a folder be synced.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

/// Moves each file that is newer than `since`, and not empty, to the same path below `destination`.
fn move_newer_files(folder: &Path, destination: &Path, since: SystemTime) -> io::Result<()> {
    for entry in disk::entries(folder) {
        let name = entry.file_name();
        if name == BYTECODE_FOLDER {
            continue;
        }
        let metadata = entry.metadata()?;
        let new_path = destination.join(name);
        if metadata.is_dir() {
            move_newer_files(&entry.path(), &new_path, since)?;
        } else if metadata.len() > 0 && metadata.modified()? > since {
            fs::create_dir_all(destination)?;
            fs::rename(entry.path(), new_path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_1_journal_is_undone() {
        let root = tempfile::tempdir().unwrap();
        let workspace = Workspace {
            root: root.path().into(),
            folder: root.path().join("work"),
        };
        workspace.create().unwrap();
        fs::write(
            workspace.journal_path(),
            r#"{"version":1,"outgoing":["a"],"incoming":["a"]}"#,
        )
        .unwrap();
        fs::write(root.path().join("work/old/0"), "old").unwrap();
        fs::write(root.path().join("a"), "new").unwrap();
        assert!(workspace.undo(UndoReason::Crash).unwrap());
        assert_eq!(fs::read_to_string(root.path().join("a")).unwrap(), "old");
    }
}
