//! Reads the `pylock.toml` (PEP 751) that uv writes, and picks one file for each package.

use std::{cmp::Reverse, collections::BTreeMap, path::Path};

use gpuenv_manifest::absolute_path;
use jiff::Timestamp;
use serde::Deserialize;
use url::Url;

use crate::{
    error::PypiError,
    indexes::PLACEHOLDER_HASH,
    package::{Package, Source},
};

#[derive(Deserialize)]
pub(super) struct Pylock {
    #[serde(default)]
    pub packages: Vec<Entry>,
}

#[derive(Deserialize)]
pub(super) struct Entry {
    pub name: String,
    version: Option<String>,
    #[serde(default)]
    wheels: Vec<Artifact>,
    sdist: Option<Artifact>,
    archive: Option<Artifact>,
    directory: Option<Artifact>,
    vcs: Option<Artifact>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Artifact {
    url: Option<String>,
    path: Option<String>,
    size: Option<u64>,
    upload_time: Option<toml::value::Datetime>,
    commit_id: Option<String>,
    editable: bool,
    subdirectory: Option<String>,
    hashes: BTreeMap<String, String>,
}

impl Entry {
    /// Whether it was found by its name, rather than given by its address.
    pub(super) fn is_from_index(&self) -> bool {
        !self.wheels.is_empty() || self.sdist.is_some()
    }

    /// When its first file was published. `None` if any of its files has no date.
    pub(super) fn upload_time(&self) -> Option<Timestamp> {
        let files = self.wheels.iter().chain(&self.sdist);
        let times = files.map(|file| file.upload_time?.to_string().parse().ok());
        times.min()?
    }

    /// Relative paths start from `folder`. With `hashes`, only a file that has one is taken.
    pub(super) fn into_package(
        mut self,
        folder: &Path,
        hashes: &[String],
    ) -> Result<Package, PypiError> {
        self.wheels
            .sort_by_cached_key(|wheel| Reverse(specificity(&wheel.location(folder))));
        let from_index = self
            .wheels
            .iter()
            .chain(&self.sdist)
            .map(|artifact| artifact.source(folder, false));
        let direct = self.archive.iter().chain(&self.directory).chain(&self.vcs);
        let mut sources = from_index.chain(direct.map(|artifact| artifact.source(folder, true)));
        let Some(source) = sources.find_map(|source| with_listed_hash(source, hashes)) else {
            return Err(PypiError::WrongHash {
                name: self.name,
                version: self.version.unwrap_or_default(),
            });
        };
        Ok(Package {
            name: self.name,
            version: self.version.and_then(|text| text.parse().ok()),
            source,
        })
    }
}

/// A file whose index gives no hash is held to the listed one when it is downloaded.
pub(super) fn with_listed_hash(mut source: Source, hashes: &[String]) -> Option<Source> {
    let (Source::Wheel {
        file: gpuenv_store::WheelFile { sha256, .. },
        ..
    }
    | Source::Build { sha256, .. }) = &mut source
    else {
        return Some(source);
    };
    match (&*sha256, hashes) {
        (_, []) => {}
        (Some(own), _) if hashes.contains(own) => {}
        (None, [only]) => *sha256 = Some(only.clone()),
        _ => return None,
    }
    Some(source)
}

impl Artifact {
    fn location(&self, folder: &Path) -> String {
        let Some(url) = &self.url else {
            let path = absolute_path(&folder.join(self.path.as_deref().unwrap_or_default()));
            return path
                .ok()
                .and_then(|path| Url::from_file_path(path).ok())
                .map(String::from)
                .unwrap_or_default();
        };
        let mut location = match &self.commit_id {
            Some(commit) => format!("git+{url}@{commit}"),
            None => url.clone(),
        };
        if let Some(inner) = &self.subdirectory {
            location += &format!("#subdirectory={inner}");
        }
        location
    }

    fn source(&self, folder: &Path, is_direct: bool) -> Source {
        let sha256 = self
            .hashes
            .get("sha256")
            .filter(|hash| *hash != PLACEHOLDER_HASH);
        let mut source = Source::at(&self.location(folder), sha256.cloned(), is_direct);
        match &mut source {
            Source::Wheel { file, .. } => file.size = self.size,
            Source::Build { is_editable, .. } => *is_editable = self.editable,
            Source::Installed | Source::Conda => {}
        }
        source
    }
}

/// Orders the wheels that all run on one machine as pip does. Fields count in their order.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Specificity {
    is_for_this_python_alone: bool,
    is_for_stable_abi: bool,
    is_for_one_platform: bool,
    /// The newest system that it is built for, such as glibc 2.28 or macOS 14.0.
    system_version: Vec<u32>,
    build_number: u32,
}

fn specificity(location: &str) -> Specificity {
    let stem = location
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .trim_end_matches(".whl");
    let parts: Vec<_> = stem.split('-').collect();
    let [_name, _version, ref build @ .., _python, abi, platforms] = parts[..] else {
        return Specificity::default();
    };
    let system_version = |platform: &str| {
        platform
            .split('_')
            .skip(1)
            .map_while(|part| part.parse().ok())
            .collect()
    };
    let digits = |tag: &&str| {
        tag.split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    };
    Specificity {
        is_for_this_python_alone: abi.starts_with("cp"),
        is_for_stable_abi: abi.starts_with("abi3"),
        is_for_one_platform: platforms != "any",
        system_version: platforms
            .split('.')
            .map(system_version)
            .max()
            .unwrap_or_default(),
        build_number: build.first().and_then(digits).unwrap_or(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_wheel_is_the_best() {
        let worst_first = [
            "a-1-py3-none-any.whl",
            "a-1-py3-none-manylinux2014_x86_64.whl",
            "a-1-cp39-abi3-manylinux_2_28_x86_64.whl",
            "a-1-cp313-cp313t-manylinux2014_x86_64.manylinux_2_17_x86_64.whl",
            "a-1-cp313-cp313t-manylinux_2_28_x86_64.whl",
            "a-1-2-cp313-cp313t-manylinux_2_28_x86_64.whl",
        ];
        assert!(worst_first.map(specificity).is_sorted_by(|a, b| a < b));
    }
}
