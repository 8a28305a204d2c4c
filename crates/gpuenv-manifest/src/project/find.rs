//! Finds the files that may say what a project needs, and the modules that its code imports.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::read::read;

/// Best first. A `*` stands for any part of a name.
const PLACES: [&str; 22] = [
    "environment.yml",
    "environment.yaml",
    "conda.yaml",
    "conda.yml",
    "pyproject.toml",
    "requirements.txt",
    "setup.py",
    "setup.cfg",
    "env*.yml",
    "env*.yaml",
    "env/*.yml",
    "env/*.yaml",
    "envs/*.yml",
    "docker/env*.yml",
    "docker/env*.yaml",
    "requirements/requirements.txt",
    "requirements*.txt",
    "requirements/*.txt",
    "docker/requirements.txt",
    "Dockerfile",
    "docker/Dockerfile",
    "README.md",
];
/// Their code is not what the project's users run.
const SIDE_FOLDERS: [&str; 6] = ["test", "tests", "docs", "doc", "examples", "node_modules"];
const MAX_DEPTH: usize = 3;
const MAX_SOURCE_FILES: usize = 2000;

/// The files to read, by their paths within the project, and the optional parts to take of them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Choice {
    pub files: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extras: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// Requirements for what the code imports and no file declares. Those for conda start with `conda:`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub added: Vec<String>,
}

/// One choice for each file that asks for anything. Those that name one of `frameworks` come first,
/// with the extra that does so if it takes one. A file that cannot be read stays, for its error.
pub fn candidates(
    folder: &Path,
    platform: rattler_conda_types::Subdir,
    frameworks: &[&str],
) -> Vec<Choice> {
    let mut files: Vec<String> = Vec::new();
    for file in PLACES.iter().flat_map(|place| matching(folder, place)) {
        if !files.contains(&file) {
            files.push(file);
        }
    }
    let has_framework = |choice: &Choice| {
        read(folder, choice, platform).map(|needs| {
            frameworks.is_empty() || frameworks.iter().any(|name| needs.mentions(name))
        })
    };
    let mut ranked = Vec::new();
    for file in files {
        let plain = Choice {
            files: vec![file],
            ..Choice::default()
        };
        let mut extras = match read(folder, &plain, platform) {
            Ok(needs) if needs.is_empty => continue,
            Ok(needs) => needs.extras,
            Err(_) => Vec::new(),
        };
        extras.sort_by_key(|extra| {
            (
                !extra.contains("cuda") && !extra.contains("gpu"),
                extra.contains("cpu"),
                extra.len(),
            )
        });
        let with_extras = extras.into_iter().map(|extra| Choice {
            extras: vec![extra],
            ..plain.clone()
        });
        match [plain.clone()]
            .into_iter()
            .chain(with_extras)
            .find(|choice| has_framework(choice).unwrap_or(true))
        {
            Some(choice) => ranked.push((false, choice)),
            None => ranked.push((true, plain)),
        }
    }
    // Prose comes last in any case, since it often shows only how to get the framework.
    ranked.sort_by_key(|(lacks_framework, choice)| {
        (
            super::commands::is_prose(&choice.files[0]),
            *lacks_framework,
        )
    });
    ranked.into_iter().map(|(_, choice)| choice).collect()
}

fn matching(folder: &Path, place: &str) -> Vec<String> {
    let (inner, name) = place.rsplit_once('/').unwrap_or(("", place));
    let is_match = |found: &String| match name.split_once('*') {
        Some((start, end)) => found.starts_with(start) && found.ends_with(end),
        None => found.eq_ignore_ascii_case(name),
    };
    let files = entries(&folder.join(inner))
        .into_iter()
        .filter(|path| path.is_file());
    let names = files.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()));
    names
        .filter(is_match)
        .map(|name| {
            if inner.is_empty() {
                name
            } else {
                format!("{inner}/{name}")
            }
        })
        .collect()
}

fn entries(folder: &Path) -> BTreeSet<PathBuf> {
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

/// The top-level modules that the project's code imports unconditionally, told line by line.
pub fn imported_modules(folder: &Path) -> BTreeSet<String> {
    let (mut folders, mut sources) = (vec![folder.to_owned()], Vec::new());
    for _ in 0..MAX_DEPTH {
        for path in std::mem::take(&mut folders)
            .iter()
            .flat_map(|folder| entries(folder))
        {
            let name = path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            if name.ends_with(".py") && path.is_file() {
                sources.push(path);
            } else if !name.starts_with('.')
                && !SIDE_FOLDERS.contains(&name.as_str())
                && !path.is_symlink()
                && !path.join("pyvenv.cfg").exists()
            {
                folders.push(path);
            }
        }
    }
    let mut modules = BTreeSet::new();
    for text in sources
        .iter()
        .take(MAX_SOURCE_FILES)
        .filter_map(|path| crate::read_text(path).ok())
    {
        let imported = text
            .lines()
            .filter_map(|line| line.strip_prefix("import ").or(line.strip_prefix("from ")));
        modules.extend(
            imported
                .filter_map(|rest| rest.split([' ', '.', ',']).next())
                .map(str::to_owned),
        );
    }
    modules
}
