//! Reads what a project tells uv: its `[tool.uv]`, its `uv.toml`, and those of its workspace.
//!
//! `[tool.uv.sources]` says where a dependency comes from. To drop it would let a public project of
//! the same name in.

use std::{
    fs,
    path::{Path, PathBuf},
};

use toml::{Table, Value};

use super::{
    flags::Flag,
    kind::from_toml,
    lines::normal_name,
    location,
    options::{Ground, ProjectIndex},
    pyproject,
    requirement::Requirement,
    uv_settings::{Index, indexes_in, lines_of},
};
use crate::{
    error::{ManifestError, TextError},
    text,
};

/// A folder with a `pyproject.toml`.
struct Project {
    folder: PathBuf,
    name: Option<String>,
    tool_uv: Table,
}

impl Project {
    fn parse(text: &str, folder: &Path) -> Result<Self, TextError> {
        let document: Table = from_toml(text)?;
        let tool_uv = document
            .get("tool")
            .and_then(|tool| tool.get("uv")?.as_table());
        let name = document
            .get("project")
            .and_then(|project| normal_name(project.get("name")?.as_str()?));
        Ok(Self {
            folder: folder.to_owned(),
            name,
            tool_uv: tool_uv.cloned().unwrap_or_default(),
        })
    }

    fn in_folder(folder: &Path) -> Option<Self> {
        Self::parse(&text::read(&folder.join("pyproject.toml")).ok()?, folder).ok()
    }

    /// As in uv, a `uv.toml` takes the place of the settings in `[tool.uv]`, though not of its sources.
    fn settings(&self) -> Result<Table, String> {
        let path = self.folder.join("uv.toml");
        if !path.is_file() {
            return Ok(self.tool_uv.clone());
        }
        text::read(&path)
            .and_then(|text| from_toml(&text))
            .map_err(|error| error.in_file(&path).to_string())
    }

    /// The folders of its workspace's members, its own among them. None if it has no workspace.
    fn members(&self) -> Vec<PathBuf> {
        let Some(workspace) = self.tool_uv.get("workspace") else {
            return Vec::new();
        };
        let folders_under = |key| {
            let patterns = workspace
                .get(key)
                .and_then(Value::as_array)
                .into_iter()
                .flatten();
            Vec::from_iter(
                patterns
                    .filter_map(Value::as_str)
                    .flat_map(|pattern| matching_folders(&self.folder, pattern)),
            )
        };
        let (mut members, excluded) = (folders_under("members"), folders_under("exclude"));
        members.retain(|member| !excluded.contains(member));
        members.push(self.folder.clone());
        members
    }

    /// The root of the workspace that it is a member of, if that is another project.
    fn workspace_root(&self) -> Option<Self> {
        let above = self
            .folder
            .ancestors()
            .skip(1)
            .take_while(|folder| !is_open_to_all(folder));
        above
            .filter_map(Self::in_folder)
            .find(|root| root.members().contains(&self.folder))
    }
}

/// Anybody may have put a file into such a folder, of which `/tmp` is one.
fn is_open_to_all(folder: &Path) -> bool {
    #[cfg(unix)]
    return fs::metadata(folder)
        .is_ok_and(|found| std::os::unix::fs::MetadataExt::mode(&found) & 0o002 != 0);
    #[cfg(not(unix))]
    !folder.is_dir()
}

/// Each part of the pattern may hold one `*`.
fn matching_folders(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut folders = vec![root.to_owned()];
    for part in pattern.split('/').filter(|part| !["", "."].contains(part)) {
        let matches = |name: &str| match part.split_once('*') {
            Some((start, end)) => {
                name.starts_with(start) && name.ends_with(end.trim_start_matches('*'))
            }
            None => name == part,
        };
        let entries = folders
            .iter()
            .filter_map(|folder| fs::read_dir(folder).ok())
            .flatten()
            .flatten();
        folders = entries
            .filter(|entry| matches(&entry.file_name().to_string_lossy()))
            .map(|entry| entry.path())
            .collect();
    }
    folders
}

/// The lines that make the project in `folder`, with these extras, resolve as it does under uv.
pub(super) fn lines_for_folder(
    folder: &Path,
    extras: &[String],
) -> Result<Vec<String>, ManifestError> {
    let path = folder.join("pyproject.toml");
    if !path.is_file() {
        return Ok(Vec::new());
    }
    lines_for(&text::read_text(&path)?, folder, extras).map_err(|error| error.in_file(&path))
}

/// The same, given the text of its `pyproject.toml`.
pub(crate) fn lines_for(
    text: &str,
    folder: &Path,
    extras: &[String],
) -> Result<Vec<String>, TextError> {
    let own = Project::parse(text, folder)?;
    let root = own.workspace_root();
    // Without a list of dependencies, only a build can tell which sources are needed.
    let dependencies = pyproject::parse(text, extras, folder).ok().map(|listed| {
        Vec::from_iter(
            listed
                .lines
                .iter()
                .filter_map(|line| Requirement::parse(line, folder).ok()),
        )
    });
    let mut sources = Sources {
        indexes: Vec::new(),
        workspace: root.as_ref().unwrap_or(&own),
        extras,
        dependencies,
    };
    let mut lines = Vec::new();
    let mut seen = Vec::new();
    let mut read = || -> Result<(), String> {
        let projects = || [&own].into_iter().chain(&root);
        for project in projects() {
            let settings = project.settings()?;
            lines.extend(lines_of(&settings, &project.folder)?);
            sources
                .indexes
                .extend(indexes_in(&project.tool_uv, &project.folder)?);
            sources
                .indexes
                .extend(indexes_in(&settings, &project.folder)?);
        }
        for project in projects()
            .filter(|project| project.tool_uv.get("no-sources") != Some(&Value::Boolean(true)))
        {
            for (name, value) in project
                .tool_uv
                .get("sources")
                .and_then(Value::as_table)
                .into_iter()
                .flatten()
            {
                let name = normal_name(name)
                    .ok_or_else(|| format!("`{name}` in [tool.uv.sources] is no project's name"))?;
                // A member's own source outranks its workspace's.
                if !seen.contains(&name) && own.name.as_ref() != Some(&name) {
                    for source in value
                        .as_array()
                        .map_or(std::slice::from_ref(value), Vec::as_slice)
                    {
                        lines.extend(
                            sources
                                .lines(&name, source, &project.folder)
                                .map_err(|cause| format!("the source of `{name}`: {cause}"))?,
                        );
                    }
                    seen.push(name);
                }
            }
        }
        Ok(())
    };
    read().map_err(TextError::new)?;
    Ok(lines)
}

struct Sources<'a> {
    indexes: Vec<Index>,
    workspace: &'a Project,
    extras: &'a [String],
    dependencies: Option<Vec<Requirement>>,
}

impl Sources<'_> {
    fn lines(&self, name: &str, source: &Value, folder: &Path) -> Result<Vec<String>, String> {
        let text = |key| source.get(key).and_then(Value::as_str);
        let is_unwanted_extra = text("extra")
            .and_then(normal_name)
            .is_some_and(|extra| !self.extras.contains(&extra));
        if is_unwanted_extra || text("group").is_some() {
            return Ok(Vec::new());
        }
        if let Some(wanted) = text("index") {
            let index = self
                .indexes
                .iter()
                .find(|index| index.name.as_deref() == Some(wanted));
            let index = index.ok_or_else(|| format!("no [[tool.uv.index]] is named `{wanted}`"))?;
            let tie = ProjectIndex {
                project: name.to_owned(),
                url: index.url.clone(),
                is_flat: index.is_flat,
                marker: text("marker").map(str::to_owned),
                ground: Ground::Stated,
            };
            return Ok(vec![Flag::ProjectIndex.line(&tie.to_string())]);
        }
        let Some(dependencies) = &self.dependencies else {
            let (address, _) = self.address(name, source, folder)?;
            let marker = text("marker")
                .map(|marker| format!(" ; {marker}"))
                .unwrap_or_default();
            return Ok(vec![
                Flag::Constrain.line(&format!("{name} @ {address}{marker}")),
            ]);
        };
        let mut lines = Vec::new();
        for dependency in dependencies
            .iter()
            .filter(|dependency| dependency.name.as_deref() == Some(name))
        {
            let (address, is_editable) = self.address(name, source, folder)?;
            let line = if is_editable {
                format!("-e {address}#egg={name}")
            } else {
                format!("{name} @ {address}")
            };
            let mut requirement = Requirement::parse(&line, folder)?;
            for marker in dependency
                .marker
                .as_deref()
                .into_iter()
                .chain(text("marker"))
            {
                requirement.add_marker(marker);
            }
            lines.push(requirement.line);
        }
        Ok(lines)
    }

    /// Its URL, and whether it is to be editable.
    fn address(&self, name: &str, source: &Value, folder: &Path) -> Result<(String, bool), String> {
        let text = |key| source.get(key).and_then(Value::as_str);
        let is_editable = source.get("editable").and_then(Value::as_bool);
        let subdirectory = text("subdirectory")
            .map(|inner| format!("#subdirectory={inner}"))
            .unwrap_or_default();
        if let Some(repository) = text("git") {
            let revision = text("rev")
                .or(text("tag"))
                .or(text("branch"))
                .map(|revision| format!("@{revision}"));
            let repository = repository.trim_start_matches("git+");
            Ok((
                format!(
                    "git+{repository}{}{subdirectory}",
                    revision.unwrap_or_default()
                ),
                false,
            ))
        } else if let Some(url) = text("url") {
            Ok((format!("{url}{subdirectory}"), false))
        } else if let Some(path) = text("path") {
            Ok((location::to_url(path, folder)?, is_editable == Some(true)))
        } else if source.get("workspace") == Some(&Value::Boolean(true)) {
            let mut members = self
                .workspace
                .members()
                .into_iter()
                .filter_map(|member| Project::in_folder(&member));
            let member = members.find(|member| member.name.as_deref() == Some(name));
            let member = member.ok_or("no member of the workspace has that name")?;
            Ok((
                location::file_url(&member.folder)?,
                is_editable != Some(false),
            ))
        } else {
            Err("gpuenv knows `index`, `git`, `url`, `path` and `workspace = true`".to_owned())
        }
    }
}
