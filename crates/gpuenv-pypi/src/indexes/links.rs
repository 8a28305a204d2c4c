//! Reads and writes pages of links, as simple indexes (PEP 503) and `--find-links` have them.

use std::fs;

use gpuenv_channel::ChannelError;
use gpuenv_manifest::{Address, requirements::PipOptions};
use gpuenv_store::distribution::normal_name;
use pep440_rs::Version;
use rattler_digest::{Sha256, compute_bytes_digest};
use url::Url;

use crate::{network::WheelNetwork, package::file_name};

/// The folder of the cache that keeps pages for offline use.
pub(crate) const PAGE_CACHE: &str = "wheel-indexes";
/// The attributes of a link that a resolver needs.
const KEPT_ATTRIBUTES: [&str; 5] = [
    "data-upload-time",
    "data-requires-python",
    "data-core-metadata",
    "data-dist-info-metadata",
    "data-yanked",
];

#[derive(Debug, Clone, PartialEq)]
pub struct Link {
    /// With the file's hash as its fragment, if the page gives one.
    pub url: Url,
    /// As HTML, each with a space before it.
    pub attributes: String,
}

impl Link {
    /// The project and the version, if it leads to a wheel.
    pub fn wheel(&self) -> Option<(String, Version)> {
        wheel_in(&file_name(&self.url))
    }

    /// The version, if it leads to a wheel or a source archive of the project.
    pub fn release(&self, project: &str) -> Option<Version> {
        let of_source = || {
            let file = file_name(&self.url);
            let (name, version) = file
                .strip_suffix(".tar.gz")
                .or(file.strip_suffix(".zip"))?
                .rsplit_once('-')?;
            Some((normal_name(name), version.parse().ok()?))
        };
        let (name, version) = self.wheel().or_else(of_source)?;
        (name == project).then_some(version)
    }

    /// The project, if it leads to a project's page.
    pub fn project_page(&self) -> Option<String> {
        let last = self.url.path().trim_end_matches('/').rsplit('/').next()?;
        if last.ends_with(".whl") {
            None
        } else {
            Some(normal_name(last))
        }
    }
}

fn wheel_in(file_name: &str) -> Option<(String, Version)> {
    let mut parts = file_name.strip_suffix(".whl")?.split('-');
    Some((normal_name(parts.next()?), parts.next()?.parse().ok()?))
}

/// The links of a page. `url` may hold credentials, which relative links then hold too.
pub(super) fn read_links(network: &WheelNetwork, url: &Url) -> Result<Vec<Link>, ChannelError> {
    let (client, public) = network.client_for(url);
    let folder = network.settings.cache.join(PAGE_CACHE);
    let copy = folder.join(hex::encode(compute_bytes_digest::<Sha256>(public.as_str())));
    let page = match client.read_page(&public) {
        Ok(page) => page,
        Err(offline @ ChannelError::Offline(_)) => {
            return fs::read_to_string(copy)
                .map(|text| parse_links(&text, url))
                .map_err(|_| offline);
        }
        Err(error) => return Err(error),
    };
    let links = parse_links(&page.text, page.redirected_to.as_ref().unwrap_or(url));
    if url.scheme() != "file" {
        // The copy only serves a later run that is offline.
        let public = |link: &Link| {
            Some(Link {
                url: Address::public(link.url.as_str()).parse().ok()?,
                attributes: link.attributes.clone(),
            })
        };
        let text = render_links(&Vec::from_iter(links.iter().filter_map(public)));
        let _ = fs::create_dir_all(folder).and_then(|()| fs::write(copy, text));
    }
    Ok(links)
}

/// The links of a project's page on an index. A project that the index lacks has none.
pub(crate) fn read_project(
    network: &WheelNetwork,
    index: &Url,
    project: &str,
) -> Result<Vec<Link>, ChannelError> {
    let mut url = index.clone();
    let page = format!("{}/{project}", index.path().trim_end_matches('/'));
    url.set_path(&format!("{}/", page.trim_end_matches('/')));
    match read_links(network, &url) {
        // Storage servers, PyTorch's among them, say so with 403.
        Err(
            ChannelError::Status {
                status: 403 | 404, ..
            }
            | ChannelError::Offline(_),
        ) => Ok(Vec::new()),
        outcome => outcome,
    }
}

/// The links to a project's files on one page, or in one local folder.
pub(super) fn read_flat(
    network: &WheelNetwork,
    place: &Url,
    project: &str,
) -> Result<Vec<Link>, ChannelError> {
    let mut links = links_at(network, place)?;
    links.retain(|link| link.release(project).is_some());
    Ok(links)
}

fn links_at(network: &WheelNetwork, place: &Url) -> Result<Vec<Link>, ChannelError> {
    let folder = place
        .to_file_path()
        .ok()
        .filter(|_| place.scheme() == "file");
    let Some(entries) = folder.and_then(|folder| fs::read_dir(folder).ok()) else {
        return read_links(network, place);
    };
    let urls = entries
        .flatten()
        .filter_map(|entry| Url::from_file_path(entry.path()).ok());
    Ok(urls
        .map(|url| Link {
            url,
            attributes: String::new(),
        })
        .collect())
}

fn parse_links(html: &str, base: &Url) -> Vec<Link> {
    let Ok(document) = tl::parse(html, tl::ParserOptions::default()) else {
        return Vec::new();
    };
    let anchors = document
        .nodes()
        .iter()
        .filter_map(tl::Node::as_tag)
        .filter(|tag| tag.name() == "a");
    let link_of = |anchor: &tl::HTMLTag<'_>| {
        let target = anchor.attributes().get("href")??.as_utf8_str();
        let url = base
            .join(&html_escape::decode_html_entities(&target))
            .ok()?;
        // A server's page must not lead to files on this machine.
        if url.scheme() == "file" && base.scheme() != "file" {
            return None;
        }
        let mut attributes = String::new();
        for name in KEPT_ATTRIBUTES {
            if let Some(value) = anchor.attributes().get(name) {
                let value = value.map(|value| value.as_utf8_str()).unwrap_or_default();
                attributes += &format!(" {name}=\"{}\"", value.replace('"', "&quot;"));
            }
        }
        Some(Link { url, attributes })
    };
    anchors.filter_map(link_of).collect()
}

pub(super) fn render_links(links: &[Link]) -> String {
    let mut page = String::from("<!DOCTYPE html>\n");
    for Link { url, attributes } in links {
        page += &format!("<a href=\"{url}\"{attributes}>wheel</a>\n");
    }
    page
}

/// The wheels of these projects on the indexes and pages of links that the options name.
pub(crate) fn wheels_on_offer(
    network: &WheelNetwork,
    options: &PipOptions,
    projects: &[&str],
) -> Result<Vec<(String, Version)>, ChannelError> {
    let mut pages = Vec::new();
    for index in options.indexes().filter_map(|index| network.url_of(index)) {
        pages.extend(
            projects
                .iter()
                .map(|project| read_project(network, &index, project)),
        );
    }
    for tie in options
        .project_indexes
        .iter()
        .filter(|tie| projects.contains(&tie.project.as_str()))
    {
        pages.extend(network.url_of(&tie.url).map(|url| {
            if tie.is_flat {
                links_at(network, &url)
            } else {
                read_project(network, &url, &tie.project)
            }
        }));
    }
    let places = options
        .find_links
        .iter()
        .filter_map(|place| network.url_of(place));
    pages.extend(places.map(|place| links_at(network, &place)));
    let mut wheels = Vec::new();
    for page in pages {
        match page {
            Ok(links) => wheels.extend(links.iter().filter_map(Link::wheel)),
            Err(error) if error.is_fault() => return Err(error),
            // uv reports a place that is no index.
            Err(_) => {}
        }
    }
    wheels.retain(|(name, _)| projects.contains(&name.as_str()));
    Ok(wheels)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_made_absolute_and_keep_their_attributes() {
        let base: Url = "https://host.test/whl/cu126/torch/".parse().unwrap();
        let html = r#"<html><body><h1>Links</h1>
            <a href="/whl/cu126/torch-2.7.0%2Bcu126-py3-none-any.whl#sha256=ab"
               data-requires-python="&gt;=3.9" data-other="x">torch</a><br/>
            <a href='file:///etc/torch-1-py3-none-any.whl'>local</a><a>none</a></body></html>"#;
        let links = parse_links(html, &base);
        assert_eq!(links.len(), 1);
        assert_eq!(
            links[0].wheel(),
            Some(("torch".into(), "2.7.0+cu126".parse().unwrap()))
        );
        assert_eq!(links[0].url.fragment(), Some("sha256=ab"));
        assert_eq!(links[0].attributes, r#" data-requires-python="&gt;=3.9""#);
        assert_eq!(parse_links(&render_links(&links), &base), links);
    }
}
