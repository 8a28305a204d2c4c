//! One question to a resolver, and its answer.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use gpuenv_manifest::requirements::Requirement;
use jiff::Timestamp;
use pep440_rs::Version;
use rattler_conda_types::Subdir;
use tempfile::TempDir;
use url::Url;

use crate::{
    indexes::{Link, page_for_uv},
    network::WheelNetwork,
    package::Package,
};

#[derive(Clone, Default)]
pub struct Job {
    pub requirements: Vec<Requirement>,
    /// Lines that only the resolver can read, such as `-r URL`.
    pub other_lines: Vec<String>,
    pub constraints: Vec<String>,
    /// What the requirements of an isolated build have to keep to.
    pub build_constraints: Vec<String>,
    /// The versions to take where they fit.
    pub preferred: BTreeMap<String, Version>,
    /// Wheels to offer beside the indexes' own.
    pub links: Vec<Link>,
    /// A folder of wheels to offer too.
    pub stubs: Option<PathBuf>,
    /// The projects in that folder.
    pub offered: Vec<String>,
    pub no_deps: bool,
    /// Ask no index, so that only what is offered here can be taken.
    pub no_index: bool,
    /// The SHA-256 hashes that constraints allow, by project.
    pub hashes: BTreeMap<String, Vec<String>>,
    /// Take the projects that are named for having no dependencies, and so build none of them.
    pub skip_metadata: bool,
    /// The platform of a lock, or a foreign one. Without it, the wheels are for this very machine.
    pub platform: Option<Subdir>,
    /// Take nothing from an index that it does not date at or before this time.
    pub exclude_newer: Option<Timestamp>,
    /// The projects for which `exclude_newer` does not hold.
    pub exempt: Vec<String>,
    /// The projects whose cached metadata is out of date.
    pub refreshed: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Resolution {
    /// By name.
    pub packages: Vec<Package>,
    /// The resolver's own warnings.
    pub warnings: Vec<String>,

    /// For each package that uv has found on an index or a page of links, its date if it has one.
    pub upload_times: BTreeMap<String, Option<Timestamp>>,
}

impl Job {
    pub fn is_empty(&self) -> bool {
        self.requirements.is_empty() && self.other_lines.is_empty()
    }
}

impl Resolution {
    pub fn get(&self, name: &str) -> Option<&Package> {
        let position = self
            .packages
            .binary_search_by(|package| package.name.as_str().cmp(name));
        self.packages.get(position.ok()?)
    }
}

/// A job, written into a folder that only this user can read.
pub(super) struct JobFiles {
    pub folder: TempDir,
}

impl JobFiles {
    pub(super) const REQUIREMENTS: &str = "requirements.txt";
    pub(super) const CONSTRAINTS: &str = "constraints.txt";
    pub(super) const BUILD_CONSTRAINTS: &str = "build-constraints.txt";

    /// `lines` say where to look.
    pub(super) fn write(
        network: &WheelNetwork,
        job: &Job,
        mut lines: Vec<String>,
    ) -> io::Result<Self> {
        let folder = TempDir::with_prefix("gpuenv-resolve-")?;

        if let Some(stubs) = &job.stubs {
            lines.push(find_links_line(stubs));
        }
        if !job.links.is_empty() {
            let page = folder.path().join("links.html");
            fs::write(&page, page_for_uv(network, &job.links))?;
            lines.push(find_links_line(&page));
        }
        lines.extend(
            job.requirements
                .iter()
                .map(|requirement| requirement.line.clone()),
        );
        lines.extend(job.other_lines.iter().cloned());

        let text = lines.join("\n");
        fs::write(folder.path().join(Self::REQUIREMENTS), &text)?;
        fs::write(
            folder.path().join(Self::CONSTRAINTS),
            job.constraints.join("\n"),
        )?;
        fs::write(
            folder.path().join(Self::BUILD_CONSTRAINTS),
            job.build_constraints.join("\n"),
        )?;
        Ok(Self { folder })
    }
}

/// As a URL, a path needs no quoting.
pub(crate) fn find_links_line(path: &Path) -> String {
    let url = Url::from_file_path(path).map(String::from);
    format!("--find-links {}", url.unwrap_or_default())
}
