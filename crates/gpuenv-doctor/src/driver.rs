//! The finding that programs would not load the driver that the probe has found.
//!
//! The probe also looks in folders where clusters mount a driver, and goes on past a library that
//! does not work. Other programs only ask the loader.

use std::{
    env,
    path::{Path, PathBuf},
};

use gpuenv_model::facts::FACTS;

use crate::{
    examination::Examination,
    finding::{Finding, FindingCode, Severity},
    libraries::is_stub,
    loader::Loader,
};

pub(crate) fn check(
    examination: &Examination<'_>,
    loader: &Loader,
    probed: &Path,
) -> Option<Finding> {
    let library = &FACTS.packages.driver_library;
    // Only on Linux does the probe name the file.
    let probed = probed.is_absolute().then(|| probed.canonicalize())?.ok()?;
    let own_folders = library_path_of_environment(examination);
    if own_folders
        .iter()
        .any(|folder| folder.join(library).exists())
    {
        return None;
    }
    let trouble = match loader.find(examination.library_path, library) {
        None => "the loader does not look there".to_owned(),
        Some(loaded) if loaded.canonicalize().is_ok_and(|file| file == probed) => return None,
        // That is a finding of `libraries`.
        Some(loaded) if is_stub(&loaded) && is_in(examination.library_path, &loaded) => {
            return None;
        }
        Some(loaded) => format!("the loader takes {}, which does not work", loaded.display()),
    };
    let folder = probed.parent()?.display();
    let mut hint = format!("put {folder} first in LD_LIBRARY_PATH");
    if !examination.environment.is_plain_python() {
        let selector = examination.selector;
        hint += &format!(", as in: gpuenv env config vars set {selector} LD_LIBRARY_PATH={folder}");
    }
    Some(Finding {
        code: FindingCode::DriverNotLoadable,
        severity: Severity::Error,
        package: library.clone(),
        message: format!("the driver is in {folder}, but {trouble}, so programs will find no GPU"),
        hint,
    })
}

/// The folders of the `LD_LIBRARY_PATH` that activation and `run` set, if they set one.
fn library_path_of_environment(examination: &Examination<'_>) -> Vec<PathBuf> {
    let variables = examination.environment.variables().unwrap_or_default();
    let folders = variables.get("LD_LIBRARY_PATH").into_iter();
    folders.flat_map(env::split_paths).collect()
}

fn is_in(folders: &[PathBuf], file: &Path) -> bool {
    folders
        .iter()
        .any(|folder| file.parent() == Some(folder.as_path()))
}
