//! Reads and writes pages of links, as simple indexes (PEP 503) and `--find-links` have them.

use std::{fs, path::Path};

use gpuenv_channel::ChannelError;
use gpuenv_manifest::{expand_variables, requirements::PipOptions};
use gpuenv_prefix::wheels::normal_name;
use pep440_rs::Version;
use rattler_digest::{Sha256, compute_bytes_digest};
use url::Url;

use crate::{network::WheelNetwork, package::file_name};

/// The folder of the cache that keeps pages for offline use.
pub(crate) const PAGE_CACHE: &str = "wheel-indexes";
/// The attributes of a link that a resolver needs.
const KEPT_ATTRIBUTES: [&str; 4] = [
    "data-requires-python",
    "data-core-metadata",
    "data-dist-info-metadata",
    "data-yanked",
];

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Link {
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
        let text = gpuenv_channel::redact(&render_links(&links));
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
    url.set_path(&format!(
        "{}/{project}/",
        index.path().trim_end_matches('/')
    ));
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
        let url = base.join(&target).ok()?;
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

pub(crate) fn render_links(links: &[Link]) -> String {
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
) -> Vec<(String, Version)> {
    let on_page = |address: &str| {
        let url = address.parse().ok();
        let links = url.and_then(|url| read_links(network, &url).ok());
        Vec::from_iter(links.iter().flatten().filter_map(Link::wheel))
    };
    let mut wheels = Vec::new();
    for index in options.indexes().map(|index| expand_variables(index)) {
        for project in projects {
            wheels.extend(on_page(&format!(
                "{}/{project}/",
                index.trim_end_matches('/')
            )));
        }
    }
    for place in options
        .find_links
        .iter()
        .map(|place| expand_variables(place))
    {
        match fs::read_dir(Path::new(&place)) {
            Ok(entries) => wheels.extend(
                entries
                    .flatten()
                    .filter_map(|entry| wheel_in(&entry.file_name().to_string_lossy())),
            ),
            Err(_) => wheels.extend(on_page(&place)),
        }
    }
    wheels.retain(|(name, _)| projects.contains(&name.as_str()));
    wheels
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
