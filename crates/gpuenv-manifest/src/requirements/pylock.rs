//! Reads a `pylock.toml` (PEP 751) as pinned requirements.

use std::{collections::BTreeMap, path::Path};

use pep440_rs::Version;
use serde::Deserialize;

use super::{
    kind::from_toml,
    lines::normal_name,
    location,
    marker::{self, Condition},
    options::push_new,
    requirement::{Requirement, parse_sha256},
    set::ListedFile,
};
use crate::error::TextError;

const KNOWN_MAJOR_VERSION: &str = "1";

pub(super) struct Pylock {
    pub requirements: Vec<Requirement>,
    pub listed_files: Vec<ListedFile>,
    pub requires_python: Option<String>,
}

/// This is read first, since another version may differ in all the rest.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Header {
    lock_version: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Document {
    requires_python: Option<String>,
    #[serde(default)]
    default_groups: Vec<String>,
    #[serde(default)]
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: Option<String>,
    marker: Option<String>,
    vcs: Option<Repository>,
    directory: Option<Directory>,
    archive: Option<Archive>,
    sdist: Option<Archive>,
    #[serde(default)]
    wheels: Vec<Archive>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Repository {
    #[serde(rename = "type")]
    system: String,
    url: Option<String>,
    path: Option<String>,
    commit_id: String,
    subdirectory: Option<String>,
}

#[derive(Deserialize)]
struct Directory {
    path: String,
    #[serde(default)]
    editable: bool,
    subdirectory: Option<String>,
}

#[derive(Deserialize)]
struct Archive {
    url: Option<String>,
    path: Option<String>,
    subdirectory: Option<String>,
    #[serde(default)]
    hashes: BTreeMap<String, String>,
}

/// Takes the packages of the default groups. A relative path starts from `folder`.
pub(super) fn parse(text: &str, folder: &Path) -> Result<Pylock, TextError> {
    let Header { lock_version } = from_toml(text)?;
    if lock_version.split('.').next() != Some(KNOWN_MAJOR_VERSION) {
        return Err(TextError::new(format!(
            "its lock-version is {lock_version}, and gpuenv reads only {KNOWN_MAJOR_VERSION}.x"
        )));
    }
    let document: Document = from_toml(text)?;
    let groups: Vec<String> = document
        .default_groups
        .iter()
        .filter_map(|group| normal_name(group))
        .collect();
    let mut lock = Pylock {
        requirements: Vec::new(),
        listed_files: Vec::new(),
        requires_python: document.requires_python,
    };
    for package in &document.packages {
        lock.add(package, &groups, folder)
            .map_err(|cause| TextError::new(format!("package `{}`: {cause}", package.name)))?;
    }
    Ok(lock)
}

impl Pylock {
    fn add(&mut self, package: &Package, groups: &[String], folder: &Path) -> Result<(), String> {
        let condition = match &package.marker {
            Some(text) => marker::with_groups(text, groups)?,
            None => Condition::Always,
        };
        if condition == Condition::Never {
            return Ok(());
        }
        let mut requirement = Requirement::parse(&package.line(folder)?, folder)?;
        if let Condition::When(text) = condition {
            requirement.add_marker(&text);
        }
        if let Some(archive) = &package.archive {
            requirement.hashes.extend(archive.sha256()?);
        }
        for file in package.wheels.iter().chain(&package.sdist) {
            let sha256 = file.sha256()?;
            if let Some(digest) = &sha256 {
                push_new(&mut requirement.hashes, digest.clone());
            }
            let url = url_of(file.path.as_deref(), file.url.as_deref(), folder)?;
            self.listed_files.push(ListedFile { url, sha256 });
        }
        self.requirements.push(requirement);
        Ok(())
    }
}

impl Package {
    fn line(&self, folder: &Path) -> Result<String, String> {
        let name = normal_name(&self.name).ok_or("that is not a valid name")?;
        if let Some(vcs) = &self.vcs {
            let url = url_of(vcs.path.as_deref(), vcs.url.as_deref(), folder)?;
            let prefix = format!("{}+", vcs.system);
            let url = format!(
                "{prefix}{}@{}",
                url.trim_start_matches(&prefix),
                vcs.commit_id
            );
            return Ok(direct_line(&name, &url, vcs.subdirectory.as_deref()));
        }
        if let Some(directory) = &self.directory {
            let root = location::to_path(&directory.path, folder)?;
            let subdirectory = directory.subdirectory.as_deref().unwrap_or(".");
            let url = location::to_url(subdirectory, &root)?;
            let option = if directory.editable { "-e " } else { "" };
            return Ok(format!("{option}{name} @ {url}"));
        }
        if let Some(archive) = &self.archive {
            let url = url_of(archive.path.as_deref(), archive.url.as_deref(), folder)?;
            return Ok(direct_line(&name, &url, archive.subdirectory.as_deref()));
        }
        let version = self
            .version
            .clone()
            .or_else(|| self.version_of_first_file())
            .ok_or("it has no `version`")?;
        let version = version
            .parse::<Version>()
            .map_err(|error| format!("its version is not valid: {error}"))?;
        Ok(format!("{name}=={version}"))
    }

    /// `version` may be left out, but the name of each file holds it too.
    fn version_of_first_file(&self) -> Option<String> {
        let file = self.wheels.first().or(self.sdist.as_ref())?;
        let file_name = file
            .path
            .as_ref()
            .or(file.url.as_ref())?
            .rsplit('/')
            .next()?;
        let version = match file_name.strip_suffix(".tar.gz") {
            Some(stem) => stem.rsplit('-').next()?,
            None => file_name.split('-').nth(1)?,
        };
        Some(version.replace("%2B", "+"))
    }
}

impl Archive {
    fn sha256(&self) -> Result<Option<String>, String> {
        let digest = self.hashes.get("sha256");
        digest.map(|digest| parse_sha256(digest)).transpose()
    }
}

fn url_of(path: Option<&str>, url: Option<&str>, folder: &Path) -> Result<String, String> {
    match (path, url) {
        (Some(path), _) => location::file_url(&location::to_path(path, folder)?),
        (None, Some(url)) => Ok(url.to_owned()),
        (None, None) => Err("one of its sources has neither `url` nor `path`".to_owned()),
    }
}

fn direct_line(name: &str, url: &str, subdirectory: Option<&str>) -> String {
    match subdirectory {
        Some(path) => format!("{name} @ {url}#subdirectory={}", path.replace(' ', "%20")),
        None => format!("{name} @ {url}"),
    }
}
