//! Works out where uv is to look for projects, and in what order.
//!
//! A project comes from the first index that has it, so that a public project cannot take the place
//! of a private one. Two things that uv cannot be told are written into a local folder for it:
//!
//! - A project that is tied to an index gets a page in a local index, which is asked first.
//! - One of PyTorch's indexes becomes a page of links to its own projects alone.

use std::{collections::BTreeMap, convert::Infallible, fs, io, path::Path};

use gpuenv_channel::{ChannelError, in_parallel};
use gpuenv_manifest::requirements::{Ground, ProjectIndex, quoted};
use tempfile::TempDir;
use url::Url;

use super::{
    links::{Link, read_flat, read_project},
    pytorch::{is_pytorchs_index, own_links},
    unhashed::{page_for_uv, pages_without_hashes},
};
use crate::{
    error::PypiError,
    network::{PYPI, WheelNetwork},
    package::{Package, Source},
};

const CONNECTIONS: usize = 8;

pub(crate) struct Sources {
    /// The lines of a requirements file. They hold credentials.
    pub lines: Vec<String>,
    /// The files that each tied project may come from.
    tied: BTreeMap<String, Vec<Link>>,
    _folder: TempDir,
}

impl Sources {
    pub(crate) fn gather(network: &WheelNetwork) -> Result<Self, PypiError> {
        let options = &network.options;
        let folder = TempDir::with_prefix("gpuenv-indexes-")?;
        let in_folder = |name| {
            Url::from_file_path(folder.path().join(name))
                .map(String::from)
                .unwrap_or_default()
        };
        let address = |written: &str| {
            quoted(
                &network
                    .url_of(written)
                    .map_or_else(|| written.to_owned(), String::from),
            )
        };
        let mut lines = options.format_lines();
        lines.extend(
            options
                .find_links
                .iter()
                .map(|place| format!("--find-links {}", address(place))),
        );
        let mut tied = BTreeMap::new();
        if options.no_index {
            lines.push("--no-index".into());
            return Ok(Self {
                lines,
                tied,
                _folder: folder,
            });
        }

        tied = read_ties(network)?;
        write_index(network, &folder.path().join("tied"), &tied)?;
        if !tied.is_empty() {
            lines.push(format!("--extra-index-url {}", in_folder("tied")));
        }

        let mut indexes: Vec<&str> = options
            .first_indexes
            .iter()
            .chain(&options.extra_index_urls)
            .map(String::as_str)
            .collect();
        indexes.push(options.index_url.as_deref().unwrap_or(PYPI));
        // Many settings name PyPI as the extra index beside a private default one.
        indexes.sort_by_key(|index| {
            index.contains("://pypi.org/") || index.contains("://pypi.python.org/")
        });
        let server = network.settings.pytorch_wheel_url.as_deref();
        // Where there is no other, PyTorch's index has to serve the dependencies too.
        if indexes
            .iter()
            .any(|index| !is_pytorchs_index(index, server))
        {
            let mut links = Vec::new();
            for index in indexes.extract_if(.., |index| is_pytorchs_index(index, server)) {
                links.extend(
                    network
                        .url_of(index)
                        .map(|url| own_links(network, &url))
                        .transpose()?
                        .into_iter()
                        .flatten(),
                );
            }
            if !links.is_empty() {
                fs::write(
                    folder.path().join("pytorch.html"),
                    page_for_uv(network, &links),
                )?;
                lines.push(format!("--find-links {}", in_folder("pytorch.html")));
            }
        }
        // With several indexes, it is for uv to tell which of them a project comes from.
        if let [only] = indexes[..]
            && only != PYPI
            && let Some(index) = network.url_of(only)
        {
            let pages = pages_without_hashes(network, &index);
            if !pages.is_empty() {
                write_index(network, &folder.path().join("unhashed"), &pages)?;
                lines.push(format!("--extra-index-url {}", in_folder("unhashed")));
            }
        }
        lines.extend(
            indexes
                .pop()
                .map(|last| format!("--index-url {}", address(last))),
        );
        lines.extend(
            indexes
                .into_iter()
                .map(|index| format!("--extra-index-url {}", address(index))),
        );
        Ok(Self {
            lines,
            tied,
            _folder: folder,
        })
    }

    pub(crate) fn tied_projects(&self) -> impl Iterator<Item = &String> {
        self.tied.keys()
    }

    /// Under `unsafe-best-match`, these keep newer releases on other indexes from winning.
    pub(crate) fn ceilings(&self) -> impl Iterator<Item = String> {
        self.tied.iter().filter_map(|(project, links)| {
            let newest = links
                .iter()
                .filter_map(|link| link.release(project))
                .max()?;
            Some(format!("{project}<={}", newest.without_local()))
        })
    }

    /// Whether the package is tied to an index, and was found on a server that is not that one.
    pub(crate) fn is_from_elsewhere(&self, package: &Package) -> bool {
        let file_of = |address: &str| {
            Url::parse(address)
                .ok()
                .filter(|url| url.scheme() != "file")
                .map(|url| (url.origin(), url.path().replace("%2B", "+")))
        };
        let (Some(links), Some(file)) = (
            self.tied.get(&package.name),
            package.source.location().and_then(file_of),
        ) else {
            return false;
        };
        !matches!(
            package.source,
            Source::Wheel {
                is_direct: true,
                ..
            }
        ) && links
            .iter()
            .all(|link| file_of(link.url.as_str()).as_ref() != Some(&file))
    }
}

/// Writes a simple index with one page for each project.
fn write_index(
    network: &WheelNetwork,
    folder: &Path,
    pages: &BTreeMap<String, Vec<Link>>,
) -> io::Result<()> {
    for (project, links) in pages {
        let page_folder = folder.join(project);
        fs::create_dir_all(&page_folder)?;
        fs::write(page_folder.join("index.html"), page_for_uv(network, links))?;
    }
    Ok(())
}

/// The links of each tied project. Of several ties for one project, the first that holds counts.
fn read_ties(network: &WheelNetwork) -> Result<BTreeMap<String, Vec<Link>>, ChannelError> {
    let ties = &network.options.project_indexes;
    let read = |tie: &ProjectIndex, _: &dyn Fn() -> bool| {
        Ok::<_, Infallible>(match network.url_of(&tie.url) {
            Some(url) if tie.is_flat => read_flat(network, &url, &tie.project),
            Some(url) => read_project(network, &url, &tie.project),
            None => Ok(Vec::new()),
        })
    };
    let Ok(pages) = in_parallel(ties, CONNECTIONS, read);
    let mut tied = BTreeMap::new();
    for (tie, page) in ties.iter().zip(pages) {
        if tied.contains_key(&tie.project) {
            continue;
        }
        // An empty page keeps the project from being looked for anywhere else.
        let links = match (page, tie.ground) {
            (Ok(links), Ground::Installed { is_guess: true, .. }) if links.is_empty() => continue,
            (Err(_), Ground::Installed { may_stay: true, .. }) => Vec::new(),
            (page, _) => page?,
        };
        tied.insert(tie.project.clone(), links);
    }
    Ok(tied)
}
