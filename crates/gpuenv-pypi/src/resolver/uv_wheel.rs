//! Finds uv's own wheel, for a machine whose conda channels lack uv.

use std::env::consts::{ARCH, OS};

use gpuenv_model::facts::FACTS;
use gpuenv_store::WheelFile;

use super::session::is_suitable_version;
use crate::{indexes::read_project, network::WheelNetwork, package::file_name};

/// The newest release for this machine on the default index.
pub fn find_resolver_wheel(network: &WheelNetwork) -> Option<WheelFile> {
    let links = read_project(
        network,
        &network.default_index()?,
        &FACTS.packages.wheel_resolver,
    )
    .ok()?;
    let (_, link) = links
        .iter()
        .filter(|link| runs_here(&file_name(&link.url)) && !link.attributes.contains("data-yanked"))
        .filter_map(|link| Some((link.wheel()?.1, link)))
        .filter(|(version, _)| is_suitable_version(version) && !version.any_prerelease())
        .max_by(|(a, _), (b, _)| a.cmp(b))?;
    let sha256 = link
        .url
        .fragment()
        .and_then(|text| text.strip_prefix("sha256="));
    let mut url = link.url.clone();
    url.set_fragment(None);
    Some(WheelFile {
        file_name: file_name(&url),
        sha256: sha256.map(str::to_owned),
        size: None,
        url,
    })
}

/// uv's wheels hold only a program, so the system and the processor are all that matters. On Linux
/// the static build is taken, which needs no particular C library.
fn runs_here(file_name: &str) -> bool {
    let (system, processor) = match (OS, ARCH) {
        ("macos", "aarch64") => ("macosx", "arm64"),
        ("macos", _) => ("macosx", ARCH),
        ("windows", "aarch64") => ("win", "arm64"),
        ("windows", _) => ("win", "amd64"),
        _ => ("musllinux", ARCH),
    };
    file_name.contains(system) && file_name.ends_with(&format!("_{processor}.whl"))
}
