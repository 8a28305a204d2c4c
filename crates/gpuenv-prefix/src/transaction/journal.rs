//! The stored list of renames that makes up a change.

use std::{env, fs, io, path::Path};

use gpuenv_store::relative_path::is_plain_path;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

/// Paths are relative to the workspace's root, and none lies within another of the same list.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Journal {
    version: u32,
    /// These move out of the root first.
    pub outgoing: Vec<String>,
    /// These then move in from the staging folder.
    pub incoming: Vec<String>,
}

impl Journal {
    pub(super) fn new(outgoing: Vec<String>, incoming: Vec<String>) -> Self {
        Self {
            version: VERSION,
            outgoing,
            incoming,
        }
    }

    /// An error is a clause about the journal.
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let journal: Self = serde_json::from_slice(bytes).map_err(|error| error.to_string())?;
        if journal.version != VERSION {
            return Err(format!(
                "its format is version {}, and this gpuenv reads version {VERSION}",
                journal.version
            ));
        }
        for path in journal.outgoing.iter().chain(&journal.incoming) {
            if !is_plain_path(path) {
                return Err(format!(
                    "it names `{path}`, which is outside the environment"
                ));
            }
        }
        Ok(journal)
    }
}

/// Reads a journal and drops it, for the fuzzer.
#[doc(hidden)]
pub fn fuzz_journal(bytes: &[u8]) -> bool {
    Journal::parse(bytes).is_ok()
}

// Renames files and folders. Windows refuses to rename a folder while any file within it is open.
//
// For the tests, a debug build on Linux imitates that under `GPUENV_FAULT=pinned-folders`.

pub(super) fn open_files_pin_folders() -> bool {
    cfg!(windows) || is_imitating_windows()
}

pub(super) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    if is_imitating_windows() && has_open_file_within(from) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    fs::rename(from, to)
}

fn is_imitating_windows() -> bool {
    cfg!(debug_assertions)
        && env::var_os("GPUENV_FAULT").is_some_and(|fault| fault == "pinned-folders")
}

/// Open folders do not count, since gpuenv opens none on Windows.
fn has_open_file_within(folder: &Path) -> bool {
    gpuenv_store::disk::entries(Path::new("/proc/self/fd"))
        .filter_map(|descriptor| fs::read_link(descriptor.path()).ok())
        .any(|open| open != folder && open.starts_with(folder) && open.is_file())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_whole_journals_that_stay_inside_are_read(
            paths in prop::collection::vec("[a./é]{0,6}", 1..4),
            cut in 1usize..20
        ) {
            let journal = Journal::new(paths.clone(), Vec::new());
            let bytes = serde_json::to_vec(&journal).unwrap();
            let mut parts = paths.iter().flat_map(|path| path.split('/'));
            let stays_inside = parts.all(|part| !["", ".", ".."].contains(&part));
            prop_assert_eq!(Journal::parse(&bytes).ok(), stays_inside.then_some(journal));
            prop_assert!(Journal::parse(&bytes[..bytes.len() - cut]).is_err());
        }
    }
}
