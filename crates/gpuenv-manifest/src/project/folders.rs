//! Looks into the folders of a project.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

pub(super) fn entries(folder: &Path) -> BTreeSet<PathBuf> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect()
}

/// The folders within a project that hold packages which its `setup.py` asks for by name, as pip's
/// lines. They are what is meant, whatever an index has under those names.
pub(super) fn inner_dependencies(folder: &Path) -> Vec<String> {
    let name_in = |folder: &Path| {
        let text: String = crate::read_text(&folder.join("setup.py"))
            .ok()?
            .split_whitespace()
            .collect();
        let (_, call) = text.split_once("setup(")?;
        Some(
            call.split_once("name=")?
                .1
                .strip_prefix(['"', '\''])?
                .split(['"', '\''])
                .next()?
                .to_owned(),
        )
    };
    let own = crate::read_text(&folder.join("setup.py")).unwrap_or_default();
    let needed = own
        .split_once("install_requires")
        .and_then(|(_, rest)| rest.split(']').next())
        .unwrap_or_default();
    let is_needed = |name: String| {
        needed
            .split(['"', '\''])
            .any(|line| crate::pip::requirement_name(line) == Some(&name))
    };
    let children = entries(folder);
    let inner = children
        .iter()
        .flat_map(|child| entries(child))
        .chain(children.clone());
    let holders = inner.filter(|inner| !needed.is_empty() && name_in(inner).is_some_and(is_needed));
    holders
        .filter_map(|inner| Some(format!("./{}", inner.strip_prefix(folder).ok()?.to_str()?)))
        .collect()
}
