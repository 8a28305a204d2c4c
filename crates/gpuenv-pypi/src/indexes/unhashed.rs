//! Keeps a dry run from downloading wheels for which an index gives no hash.
//!
//! uv downloads such a wheel in full, only to write its hash into the answer. PyTorch's nightly
//! builds have none, and are a gigabyte each. A dry run needs no hash, so uv gets links with a
//! placeholder instead, which is dropped again when the answer is read.

use std::{collections::BTreeMap, convert::Infallible};

use gpuenv_channel::in_parallel;
use url::Url;

use super::links::{Link, read_project, render_links};
use crate::network::WheelNetwork;

pub(crate) const PLACEHOLDER_HASH: &str =
    "0000000000000000000000000000000000000000000000000000000000000000";
const PAGES_AT_ONCE: usize = 8;

/// The page of links that uv is to read.
pub(crate) fn page_for_uv(network: &WheelNetwork, links: &[Link]) -> String {
    if network.dry_run_projects.is_none() {
        return render_links(links);
    }
    let mut links = links.to_vec();
    for link in links.iter_mut().filter(|link| lacks_hash(link)) {
        link.url
            .set_fragment(Some(&format!("sha256={PLACEHOLDER_HASH}")));
    }
    render_links(&links)
}

/// In a dry run, the pages of the requested projects that list a wheel without a hash.
///
/// Most indexes give every hash, so reading stops at the first few pages that all do. A page that
/// cannot be read is left for uv to report.
pub(super) fn pages_without_hashes(
    network: &WheelNetwork,
    index: &Url,
) -> BTreeMap<String, Vec<Link>> {
    let read = |project: &String, _: &dyn Fn() -> bool| {
        Ok::<_, Infallible>(read_project(network, index, project).unwrap_or_default())
    };
    let projects = network.dry_run_projects.as_deref().unwrap_or_default();
    let mut found = BTreeMap::new();
    for batch in projects.chunks(PAGES_AT_ONCE) {
        let Ok(pages) = in_parallel(batch, PAGES_AT_ONCE, read);
        let count_before = found.len();
        let named_pages = batch.iter().cloned().zip(pages);
        found.extend(named_pages.filter(|(_, links)| links.iter().any(lacks_hash)));
        if found.len() == count_before {
            break;
        }
    }
    found
}

/// A local file costs no download.
fn lacks_hash(link: &Link) -> bool {
    link.url.fragment().is_none() && link.url.scheme() != "file" && link.wheel().is_some()
}
