//! Keeps what uv knows of a local project in step with the project's requirements files.
//!
//! A `setup.py` often reads its dependencies from `requirements.txt`. uv caches what the build says,
//! and looks again only when `setup.py`, `setup.cfg` or `pyproject.toml` has changed.

use std::{collections::BTreeMap, fs, path::Path};

use gpuenv_manifest::requirements::Requirement;
use gpuenv_store::write_cache_file;
use rattler_digest::{Sha256, compute_bytes_digest};

use super::{job::Job, session::Session};
use crate::error::{IfAny, PypiError};

/// Within uv's cache, so that both are emptied together.
const FOLDER: &str = "gpuenv-requirements-1";

pub(crate) fn refresh_changed_folders(
    session: &Session<'_>,
    requirements: &[Requirement],
) -> Result<(), PypiError> {
    let digest_of = |text: &str| hex::encode(compute_bytes_digest::<Sha256>(text));
    let notes = session.setup.general_cache().join(FOLDER);
    for requirement in requirements {
        let Some(folder) = requirement.local_folder() else {
            continue;
        };
        let files = requirements_files(&folder);
        let (key, digest) = (
            digest_of(&folder.to_string_lossy()),
            digest_of(&format!("{files:?}")),
        );
        if files.is_empty() || fs::read_to_string(notes.join(&key)).is_ok_and(|seen| seen == digest)
        {
            continue;
        }
        // uv refreshes by name, and only the project's build knows that.
        let mut job = Job {
            requirements: vec![requirement.clone()],
            no_deps: true,
            ..Job::default()
        };
        if let Some(answer) = session.resolver.resolve(session, &job).if_any()? {
            job.refreshed = answer
                .packages
                .into_iter()
                .map(|package| package.name)
                .collect();
            session.resolver.resolve(session, &job).if_any()?;
        }
        // Without the note, the next command refreshes again.
        let _ = write_cache_file(&notes, &key, digest.as_bytes());
    }
    Ok(())
}

/// The content of each, by its name.
fn requirements_files(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let names = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name().to_string_lossy().into_owned());
    names
        .filter(|name| name.starts_with("requirements"))
        .filter_map(|name| Some((name.clone(), fs::read(folder.join(name)).ok()?)))
        .collect()
}
