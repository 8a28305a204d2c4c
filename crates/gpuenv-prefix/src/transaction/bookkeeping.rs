//! Stages the files in `conda-meta` that are not installed packages' records.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use gpuenv_manifest::secrets::with_references;
use gpuenv_store::{
    disk::read_optional,
    error::{Context, DiskError},
    record::{dist_name, is_damaged_record},
};
use rattler_conda_types::RepoDataRecord;

use super::{changes::Changes, fault::step};
use crate::{
    environment::{
        CONDA_META, CONDA_STATE_FILE, Environment, HISTORY_FILE, PREFIX_FILE, PUBLIC_VARIABLES_FILE,
    },
    history::{History, RETIRED_FOLDER, Request, render_revision},
    state::{STATE_FILE, Targets, WheelState},
};

/// What a transaction has to record about itself.
pub(super) struct Bookkeeping<'a> {
    /// `None` for a new environment.
    pub installed: Option<&'a [RepoDataRecord]>,
    pub changes: &'a Changes,
    pub request: &'a Request,
    pub targets: &'a Targets,
    /// `None` leaves the wheels' state as it is.
    pub wheels: Option<&'a WheelState>,
    pub variables: &'a BTreeMap<String, String>,
    pub environment: &'a Environment,
}

/// Whether a staged file has to reach the disk before the change goes on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Durability {
    Synced,
    Unsynced,
}

impl Bookkeeping<'_> {
    /// Stages the history, the state and the variables as continuations of those of `before`, and
    /// the records of removed packages. Returns the new revision's number.
    pub(super) fn stage(&self, staging: &Path, before: &Environment) -> Result<usize, DiskError> {
        let mut history = read_optional(&before.meta_path(HISTORY_FILE))?.unwrap_or_default();
        let earlier_revisions = History::parse(&String::from_utf8_lossy(&history)).revisions;
        let revision = earlier_revisions.len();
        self.append_revision(&mut history, revision);
        let mut state = before.state()?;
        state.set_from(revision, self.targets);
        if let Some(wheels) = self.wheels {
            state.set_wheels_from(revision, wheels);
        }

        // These cannot be fetched again, so they have to be on the disk.
        let durability = Durability::Synced;
        if !before.meta_path(PREFIX_FILE).exists() {
            let prefix = self
                .environment
                .final_prefix()
                .as_os_str()
                .as_encoded_bytes();
            stage_meta_file(staging, PREFIX_FILE, prefix, Durability::Unsynced)?;
        }
        stage_meta_file(staging, HISTORY_FILE, &history, durability)?;
        stage_meta_file(staging, STATE_FILE, &state.to_json(), durability)?;
        let mut variables = before.variables()?;
        let is_closed = fs::metadata(before.meta_path(PUBLIC_VARIABLES_FILE)).is_ok();
        // An earlier release left secrets open to all.
        if !self.variables.is_empty() || (!is_closed && with_references(&variables) != variables) {
            variables.extend(self.variables.clone());
            stage_variables(staging, before, &variables)?;
        }

        for record in self
            .changes
            .unlink
            .iter()
            .filter(|old| !is_damaged_record(old))
        {
            let name = format!("{RETIRED_FOLDER}/{}", dist_name(record));
            let json = serde_json::to_vec(record).unwrap_or_default();
            stage_meta_file(staging, &name, &json, Durability::Unsynced)?;
        }
        Ok(revision)
    }

    fn append_revision(&self, history: &mut Vec<u8>, revision: usize) {
        if !history.is_empty() && !history.ends_with(b"\n") {
            history.push(b'\n');
        }
        let mut added = Vec::new();
        // An environment that came without a history starts one with all that it holds.
        if revision == 0 {
            for record in self.installed.unwrap_or_default() {
                if !self.changes.unlink.contains(record) {
                    added.push(record.clone());
                }
            }
        }
        added.extend_from_slice(&self.changes.link);
        // The same packages are to give the same image on any day.
        let date = match self.environment.image_prefix {
            Some(_) => jiff::civil::date(1980, 1, 2).into(),
            None => jiff::Zoned::now().datetime(),
        };
        let text = render_revision(date, self.request, &self.changes.unlink, &added);
        history.extend_from_slice(text.as_bytes());
    }
}

/// Stages `conda-meta/state` with these variables. If one is a secret, only the owner may read it.
pub(super) fn stage_variables(
    staging: &Path,
    before: &Environment,
    variables: &BTreeMap<String, String>,
) -> Result<(), DiskError> {
    let state = before.conda_state_with(variables.clone())?;
    let public = with_references(variables);
    if public != *variables {
        let json = serde_json::to_vec(&public).unwrap_or_default();
        stage_meta_file(staging, PUBLIC_VARIABLES_FILE, &json, Durability::Synced)?;
        // The file is closed before the secret is in it.
        let path = staging.join(CONDA_META).join(CONDA_STATE_FILE);
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        step(|| options.write(true).create_new(true).open(&path)).during("write", &path)?;
    }
    stage_meta_file(staging, CONDA_STATE_FILE, &state, Durability::Synced)
}

/// Writes a file whose `name` is relative to `conda-meta`.
pub(super) fn stage_meta_file(
    staging: &Path,
    name: &str,
    bytes: &[u8],
    durability: Durability,
) -> Result<(), DiskError> {
    let path = staging.join(CONDA_META).join(name);
    let write = || -> io::Result<()> {
        fs::create_dir_all(path.parent().unwrap_or(staging))?;
        let mut file = File::create(&path)?;
        file.write_all(bytes)?;
        if durability == Durability::Synced {
            file.sync_all()?;
        }
        Ok(())
    };
    step(write).during("write", &path)
}
