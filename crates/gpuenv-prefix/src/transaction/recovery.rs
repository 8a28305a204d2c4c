//! Makes an environment whole for a command that is not going to change it.

use std::{io, thread, time::Duration};

use gpuenv_store::{error::DiskError, events::Events, lock::IfBusy};

use super::{
    guard::{Guard, IfFull, is_held_by_parent_process},
    sites::Sites,
};
use crate::environment::Environment;

/// How often a reader looks whether a journal has gone.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Makes an environment whole. It costs six `stat` calls when nothing was left.
///
/// A change may begin right afterwards; a [`crate::ReadGuard`] prevents that too.
pub fn recover(environment: &Environment, events: &dyn Events) -> Result<(), DiskError> {
    let sites = Sites::of(&environment.prefix);
    if is_held_by_parent_process(environment) || !sites.has_working_files() {
        return Ok(());
    }
    // Taking the guard does the recovery, so it is dropped at once.
    let try_to_recover = || Guard::take(environment, IfBusy::GiveUp, IfFull::Fail, events);
    if !sites.has_journal() {
        // The environment is whole, so tidying up is not worth a wait or an error.
        let _ = try_to_recover();
        return Ok(());
    }
    // Waiting for the guard would also be waiting for every change that has queued up for it.
    let mut has_waited = false;
    while sites.has_journal() {
        match try_to_recover() {
            Ok(Some(_)) => break,
            Err(error) if sites.has_journal() => return Err(as_failed_recovery(error)),
            Ok(None) | Err(_) => {}
        }
        if !has_waited {
            events.event(sites.waiting_event());
            has_waited = true;
        }
        thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}

/// A reader has not asked to write, so the usual hint at a refusal would make no sense.
fn as_failed_recovery(error: DiskError) -> DiskError {
    match error {
        DiskError::Io { path, cause, .. } if cause.kind() == io::ErrorKind::PermissionDenied => {
            DiskError::Io {
                action: "undo an interrupted change in",
                path,
                cause: io::Error::other(format!(
                    "{cause}; the environment's owner can, by running `gpuenv list` on it"
                )),
            }
        }
        other => other,
    }
}
