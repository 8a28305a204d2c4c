//! Finds the files that may say what a project needs, and the modules that its code imports.

use std::{collections::BTreeSet, path::Path};

use super::{folders::entries, read::read};
use crate::project_choice::Choice;

/// Best first. A `*` stands for any part of a name.
const PLACES: [&str; 22] = [
    "environment.yml",
    "environment.yaml",
    "conda.yaml",
    "conda.yml",
    "pyproject.toml",
    "requirements.txt",
    "env*.yml",
    "env*.yaml",
    "env/*.yml",
    "env/*.yaml",
    "envs/*.yml",
    "docker/env*.yml",
    "docker/env*.yaml",
    // A library's metadata often leaves out what its programs need.
    "setup.py",
    "setup.cfg",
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
