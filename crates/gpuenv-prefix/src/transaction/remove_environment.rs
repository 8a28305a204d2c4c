//! The change that deletes an environment.

use std::{fs, sync::Arc};

use gpuenv_store::{
    deletion::refuse_to_move_mounts,
    error::{Context, DiskError},
    events::{Event, Events},
    interrupt,
};

use super::{
    fault::step,
    guard::{Guard, is_out_of_room},
    journal::Journal,
    trash,
    user_files::{Division, KEPT_NOTICE},
};

/// What becomes of the files in an environment's folder that are not the environment's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UserFiles {
    Keep,
    /// They have been carried to another folder.
    Delete,
}

impl Guard {
    /// Deletes the environment, and its folder too unless that or some file in it must stay.
    pub fn remove_environment(
        &self,
        user_files: UserFiles,
        events: &dyn Events,
    ) -> Result<(), DiskError> {
        let _readers_lock = self.exclude_readers(events);
        let prefix = self.environment.prefix.clone();
        if !self.environment.exists() {
            return Err(DiskError::NotAnEnvironment(prefix));
        }
        let division = match user_files {
            UserFiles::Keep => self.divide(),
            UserFiles::Delete => Division {
                leaving: self.prefix_entries(),
                ..Division::default()
            },
        };
        self.remove_all_that_leaves(&division, events)?;
        let paths = division.kept();
        if !paths.is_empty() {
            events.event(Event::UserFilesKept { prefix, paths });
        }
        Ok(())
    }

    fn remove_all_that_leaves(
        &self,
        division: &Division,
        events: &dyn Events,
    ) -> Result<(), DiskError> {
        if self.has_its_locks()? {
            match self.remove_by_journal(division, events) {
                Err(DiskError::Io { cause, .. }) if is_out_of_room(&cause) => {}
                outcome => return outcome,
            }
        }
        interrupt::defer_exit(|| self.remove_from_full_disk(division, events))
    }

    fn remove_by_journal(&self, division: &Division, events: &dyn Events) -> Result<(), DiskError> {
        let keeps_files = !division.kept().is_empty();
        if !keeps_files && let Some(swap) = self.folder_swap() {
            self.free_folder_to_move();
            let journal = Journal::new(vec![swap.folder_name], Vec::new());
            return swap
                .workspace
                .atomically(events, || swap.workspace.apply(&journal));
        }
        let workspace = self.inside_workspace();
        workspace.atomically(events, || {
            let staging = workspace.staging();
            let mut incoming = Vec::from_iter(division.rescued.clone());
            division.stage_rescue(&self.environment, &staging)?;
            if keeps_files {
                let notice = staging.join(KEPT_NOTICE);
                step(|| fs::write(&notice, "")).during("write", &notice)?;
                incoming.push(KEPT_NOTICE.to_owned());
            }
            workspace.apply(&Journal::new(division.leaving.clone(), incoming))
        })
    }

    fn remove_from_full_disk(
        &self,
        division: &Division,
        events: &dyn Events,
    ) -> Result<(), DiskError> {
        refuse_to_move_mounts(&self.environment.prefix, &division.leaving)?;
        let folder_goes = division.kept().is_empty() && self.is_absent_or_movable();
        if folder_goes {
            self.free_folder_to_move();
        }
        // Even a rename needs room if the parent folder has to grow, and that folder may be closed.
        let emptied = if folder_goes && trash::put_beside(&self.sites).is_ok() {
            trash::empty_beside(&self.sites)
        } else {
            trash::put_inside(&self.sites)?;
            trash::empty_inside(&self.sites, division)
        };
        if let Err(cause) = emptied {
            events.event(Event::Leftovers {
                cause: Arc::new(cause),
            });
        }
        Ok(())
    }
}
