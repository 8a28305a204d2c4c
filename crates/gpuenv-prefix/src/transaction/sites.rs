//! Where gpuenv keeps its working files for a prefix.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use gpuenv_store::{disk::exists, events::Event, lock::read_holder};

use super::workspace::Workspace;

const WORK_FOLDER: &str = ".gpuenv-work";
const LOCK_FILE: &str = ".gpuenv-lock";
const TRASH_FOLDER: &str = ".gpuenv-trash";

/// The two places in which a change to a prefix is worked out.
pub(super) struct Sites {
    /// This is used when the whole folder comes or goes.
    pub beside: Site,
    pub inside: Site,
}

/// A workspace and the lock file that protects it.
pub(super) struct Site {
    pub workspace: Workspace,
    pub lock_file: PathBuf,
    /// This stands in for the workspace when an environment is deleted from a full disk.
    pub trash: PathBuf,
}

impl Site {
    fn new(root: &Path, name_start: &str) -> Self {
        Self {
            workspace: Workspace {
                root: root.to_owned(),
                folder: root.join(format!("{name_start}{WORK_FOLDER}")),
            },
            lock_file: root.join(format!("{name_start}{LOCK_FILE}")),
            trash: root.join(format!("{name_start}{TRASH_FOLDER}")),
        }
    }

    fn has_working_files(&self) -> bool {
        exists(&self.workspace.folder) || exists(&self.lock_file) || exists(&self.trash)
    }
}

impl Sites {
    pub(super) fn of(prefix: &Path) -> Self {
        let parent = prefix.parent().unwrap_or(prefix);
        let name = prefix.file_name().unwrap_or_default().display();
        Self {
            beside: Site::new(parent, &format!(".{name}")),
            inside: Site::new(prefix, ""),
        }
    }

    pub(super) fn has_working_files(&self) -> bool {
        self.beside.has_working_files() || self.inside.has_working_files()
    }

    pub(super) fn has_journal(&self) -> bool {
        self.beside.workspace.has_journal() || self.inside.workspace.has_journal()
    }

    /// The work folder of the change that is under way, if one is.
    pub(super) fn active_work_folder(&self) -> Option<&Path> {
        [&self.inside, &self.beside]
            .into_iter()
            .map(|site| site.workspace.folder.as_path())
            .find(|folder| folder.is_dir())
    }

    /// What a reader says while it waits for a change.
    pub(super) fn waiting_event(&self) -> Event {
        Event::WaitingForEnvironment {
            prefix: self.inside.workspace.root.clone(),
            holder: read_holder(&self.beside.lock_file)
                .or_else(|| read_holder(&self.inside.lock_file)),
        }
    }
}

/// Whether an entry of a prefix is the environment's, rather than gpuenv's or the file system's.
pub(crate) fn is_content(name: &OsStr) -> bool {
    let is_lock_or_claim = name.to_string_lossy().starts_with(LOCK_FILE);
    !is_lock_or_claim
        && [WORK_FOLDER, TRASH_FOLDER, "lost+found"]
            .iter()
            .all(|reserved| name != *reserved)
}
