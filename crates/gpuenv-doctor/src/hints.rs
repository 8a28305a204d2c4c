//! The words of findings: lists of names, and the commands that replace a package.

use crate::{examination::Examination, inventory::Package};

/// How to replace the package with a build that suits the target.
pub(crate) fn switch_hint(examination: &Examination<'_>, package: &Package<'_>) -> String {
    if examination.environment.is_plain_python() {
        create_command(examination, package)
    } else {
        install_command(examination)
    }
}

/// The command that chooses the packages and wheels again for the target.
pub(crate) fn install_command(examination: &Examination<'_>) -> String {
    format!(
        "gpuenv install {} --gpu {}",
        examination.selector, examination.target
    )
}

/// gpuenv does not change a plain Python installation, so the way out of one is a new environment.
pub(crate) fn create_command(examination: &Examination<'_>, wheel: &Package<'_>) -> String {
    let mut paths = wheel.files.iter().map(|file| file.path.as_str());
    let python = paths.find_map(python_version_in).unwrap_or("X.Y");
    format!(
        "gpuenv create -n NAME python={python} --requirements requirements.txt --gpu {}",
        examination.target
    )
}

/// The `3.13` of `lib/python3.13t/site-packages/a.py`.
fn python_version_in(path: &str) -> Option<&str> {
    let (before, _) = path.split_once("/site-packages/")?;
    let (_, version) = before.split_once("/python")?;
    Some(version.trim_end_matches('t'))
}

/// Names the first of `count` items: "a", or "a and 2 more".
pub(crate) fn first_and_rest(first: &str, count: usize) -> String {
    if count > 1 {
        format!("{first} and {} more", count - 1)
    } else {
        first.to_owned()
    }
}
