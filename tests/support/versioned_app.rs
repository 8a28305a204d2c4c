//! The package `app` in two versions, which the tests of transactions change between.

use std::{collections::BTreeMap, path::Path};

use super::{
    files::tree,
    package::{Package, package},
    sandbox::Sandbox,
};

pub(crate) fn app_1() -> Package {
    package("app-1-0")
        .file("lib/kept", "1")
        .file("lib/gone/a.py", "1")
        .file("swap", "file")
        .link("lib/link", "kept")
}

/// Against version 1, a file changes, one goes, one comes, and a file becomes a folder.
pub(crate) fn app_2() -> Package {
    package("app-2-0")
        .file("lib/kept", "2")
        .file("lib/new/b.py", "2")
        .file("swap/now", "2")
}

/// Makes the environment `place/env`, with version 1 and a file of the user's own.
pub(crate) fn install_app_1(sandbox: &Sandbox) {
    sandbox.ok("create -y -p place/env app=1");
    sandbox.write("place/env/lib/notes", "mine");
}

/// Everything in and beside the environment `env` in this folder, without the history's dates.
pub(crate) fn state_of(place: &Path) -> BTreeMap<String, String> {
    let mut found = tree(place);
    if let Some(history) = found.get_mut("env/conda-meta/history") {
        *history = history
            .lines()
            .filter(|line| !line.starts_with("==>"))
            .collect();
    }
    found
}
