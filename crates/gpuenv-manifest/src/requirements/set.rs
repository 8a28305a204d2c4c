//! All that a pip section asks for.

use std::collections::HashSet;

use super::{
    options::{PipOptions, push_new},
    requirement::Requirement,
};

/// More than this is no list that anyone means to install.
pub(super) const MAX_REQUIREMENTS: usize = 10_000;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Requirements {
    pub requirements: Vec<Requirement>,
    /// From the files that `-c` names, at any depth.
    pub constraints: Vec<Requirement>,
    pub options: PipOptions,
    /// The lines `-r URL` and `-c URL`, which are left for the resolver.
    pub remote_includes: Vec<String>,
    /// Only a `pylock.toml` lists files.
    pub listed_files: Vec<ListedFile>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ListedFile {
    pub url: String,
    pub sha256: Option<String>,
}

impl Requirements {
    /// The projects that are asked for by name.
    pub fn names(&self) -> HashSet<&str> {
        self.requirements
            .iter()
            .filter_map(|requirement| requirement.name.as_deref())
            .collect()
    }

    /// A later requirement replaces all earlier ones of its name. The rest adds up.
    ///
    /// Where either of two requirements has no name, their locations are compared.
    pub fn merge(&mut self, later: Self) {
        let names = later.names();
        let unnamed: Vec<_> = later
            .requirements
            .iter()
            .filter(|requirement| requirement.name.is_none())
            .collect();
        self.requirements.retain(|earlier| match &earlier.name {
            Some(name) => {
                !names.contains(name.as_str())
                    && !unnamed.iter().any(|other| is_same_project(earlier, other))
            }
            None => !later
                .requirements
                .iter()
                .any(|other| is_same_project(earlier, other)),
        });
        self.requirements.extend(later.requirements);
        for constraint in later.constraints {
            push_new(&mut self.constraints, constraint);
        }
        self.options.merge(later.options);
        for include in later.remote_includes {
            push_new(&mut self.remote_includes, include);
        }
        // A lock may list many thousands of files.
        let mut urls = HashSet::new();
        self.listed_files.extend(later.listed_files);
        self.listed_files
            .retain(|file| urls.insert(file.url.clone()));
    }
}

fn is_same_project(one: &Requirement, other: &Requirement) -> bool {
    if one.name.is_some() && other.name.is_some() {
        one.name == other.name
    } else if one.location.is_some() {
        one.location == other.location
    } else {
        one.line == other.line
    }
}
