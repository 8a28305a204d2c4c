//! Reads the dependencies in a `pyproject.toml`.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet, VecDeque},
    path::Path,
};

use serde::{Deserialize, de::IgnoredAny};

use super::{
    kind::from_toml,
    lines::{normal_name, shown},
    options::push_new,
    requirement::Requirement,
    set::MAX_REQUIREMENTS,
};
use crate::{error::TextError, text::first_line_where};

pub(super) struct Dependencies {
    pub lines: Vec<String>,
    pub requires_python: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    project: Option<Project>,
    tool: Tools,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tools {
    poetry: Poetry,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Poetry {
    dependencies: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Project {
    name: String,
    requires_python: Option<String>,
    dependencies: Option<Vec<String>>,
    optional_dependencies: BTreeMap<String, Vec<String>>,
    dynamic: Vec<String>,
}

/// A list of dependencies that is asked for.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Wanted {
    /// `None` stands for the project's own list.
    extra: Option<String>,
    /// The markers of the self-references that lead to it.
    markers: BTreeSet<String>,
}

/// The project's dependencies and those of `extras`, which are in normal form.
pub(super) fn parse(
    text: &str,
    extras: &[String],
    folder: &Path,
) -> Result<Dependencies, TextError> {
    let project = read_project(text)?;
    let own_name = normal_name(&project.name);
    let mut queue: VecDeque<Wanted> = [None]
        .into_iter()
        .chain(extras.iter().cloned().map(Some))
        .map(|extra| Wanted {
            extra,
            markers: BTreeSet::new(),
        })
        .collect();
    let mut seen = HashSet::new();
    let mut lines = Vec::new();
    while let Some(wanted) = queue.pop_front() {
        if !seen.insert(wanted.clone()) {
            continue;
        }
        for dependency in project.list(wanted.extra.as_deref())? {
            let mut requirement = parse_dependency(dependency, text, folder)?;
            if own_name.is_some() && requirement.name == own_name {
                let mut markers = wanted.markers.clone();
                markers.extend(requirement.marker);
                queue.extend(requirement.extras.into_iter().map(|extra| Wanted {
                    extra: Some(extra),
                    markers: markers.clone(),
                }));
            } else {
                for marker in &wanted.markers {
                    requirement.add_marker(marker);
                }
                push_new(&mut lines, requirement.line);
            }
            if lines.len() + seen.len() + queue.len() > MAX_REQUIREMENTS {
                let cause = format!("there are over {MAX_REQUIREMENTS} requirements");
                return Err(TextError::new(cause));
            }
        }
    }
    Ok(Dependencies {
        lines,
        requires_python: project.requires_python,
    })
}

fn read_project(text: &str) -> Result<Project, TextError> {
    let document: Document = from_toml(text)?;
    let is_for_poetry = document.tool.poetry.dependencies.is_some();
    match document.project {
        Some(project) if project.dependencies.is_some() || !is_for_poetry => Ok(project),
        _ if is_for_poetry => Err(TextError::new(
            "its dependencies are in Poetry's own format; \
             give --requirements the file that `poetry export` writes",
        )),
        _ => Err(TextError::new(
            "it has no [project] table to list dependencies; \
             name a requirements.txt, or install the project with `gpuenv pip install`",
        )),
    }
}

fn parse_dependency(dependency: &str, text: &str, folder: &Path) -> Result<Requirement, TextError> {
    let parsed = match Requirement::parse(dependency, folder) {
        Ok(requirement) if requirement.name.is_none() => Err(format!(
            "`{}`: a dependency must start with a name, as in `name @ URL`",
            shown(dependency)
        )),
        other => other,
    };
    parsed.map_err(|cause| TextError {
        line: first_line_where(text, |line| line.contains(dependency)),
        cause,
    })
}

impl Project {
    fn list(&self, extra: Option<&str>) -> Result<&[String], TextError> {
        let Some(extra) = extra else {
            self.check_static("dependencies")?;
            return Ok(self.dependencies.as_deref().unwrap_or_default());
        };
        for (name, list) in &self.optional_dependencies {
            if normal_name(name).as_deref() == Some(extra) {
                return Ok(list.as_slice());
            }
        }
        self.check_static("optional-dependencies")?;
        let known: Vec<String> = self.optional_dependencies.keys().cloned().collect();
        let choices = if known.is_empty() {
            "it has none".to_owned()
        } else {
            format!("choose from {}", known.join(", "))
        };
        Err(TextError::new(format!(
            "the project has no extra `{extra}`; {choices}"
        )))
    }

    fn check_static(&self, key: &str) -> Result<(), TextError> {
        if !self.dynamic.iter().any(|dynamic| dynamic == key) {
            return Ok(());
        }
        Err(TextError::new(format!(
            "its {key} are dynamic, so only a build can tell them; \
             name the file that they come from, or install the project with `gpuenv pip install`"
        )))
    }
}
