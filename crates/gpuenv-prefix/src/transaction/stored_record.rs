//! An installed package's record, in the form in which conda keeps it in `conda-meta`.

use gpuenv_store::cache::{cached_package::CachedPackage, contents::EntryKind};
use rattler_conda_types::RepoDataRecord;
use serde::Serialize;

use super::{layout::PackageLayout, share::SharingMethod};

/// conda's numbers for the ways in which a package was linked.
const LINK_TYPE_HARD_LINK: u8 = 1;
const LINK_TYPE_COPY: u8 = 3;

#[derive(Serialize)]
pub(super) struct StoredRecord<'a> {
    #[serde(flatten)]
    record: &'a RepoDataRecord,
    extracted_package_dir: String,
    requested_specs: &'a [String],
    files: Vec<&'a str>,
    paths_data: StoredPaths<'a>,
    link: StoredLink,
}

#[derive(Serialize)]
struct StoredPaths<'a> {
    paths_version: u8,
    paths: Vec<StoredPath<'a>>,
}

#[derive(Default, Serialize)]
pub(super) struct StoredPath<'a> {
    #[serde(rename = "_path")]
    pub path: &'a str,
    pub path_type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256_in_prefix: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_in_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file_mode: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix_placeholder: Option<&'a str>,
}

#[derive(Serialize)]
struct StoredLink {
    source: String,
    #[serde(rename = "type")]
    link_type: u8,
}

impl<'a> StoredRecord<'a> {
    /// `paths` has one entry for each of the layout's files. Without `sharing`, they have no tie to the cache.
    pub(super) fn new(
        layout: &'a PackageLayout<'_>,
        paths: Vec<StoredPath<'a>>,
        requested_specs: &'a [String],
        sharing: Option<&SharingMethod>,
    ) -> Self {
        let source = sharing
            .map(|_| complete_folder(layout.package))
            .unwrap_or_default();
        let link_type = if sharing.is_some_and(SharingMethod::is_hard_linking) {
            LINK_TYPE_HARD_LINK
        } else {
            LINK_TYPE_COPY
        };
        Self {
            record: layout.record,
            extracted_package_dir: source.clone(),
            requested_specs,
            files: paths.iter().map(|stored| stored.path).collect(),
            paths_data: StoredPaths {
                paths_version: 1,
                paths,
            },
            link: StoredLink { source, link_type },
        }
    }
}

/// The package's folder in the cache, or an empty text if that lacks something.
///
/// conda-pack takes every file from this folder if it exists, and else from the environment. The
/// cache holds plain files only, so it must not be offered for a package with links or folders.
fn complete_folder(package: &CachedPackage) -> String {
    let entries = &package.contents.entries;
    if entries.iter().all(|entry| entry.kind == EntryKind::File) {
        package.folder.to_string_lossy().into_owned()
    } else {
        String::new()
    }
}

/// This runs for every file, and is faster than `hex::encode`, which adds a character at a time.
pub(super) fn to_hex(hash: [u8; 32]) -> String {
    let mut digits = vec![0; 64];
    let _ = hex::encode_to_slice(hash, &mut digits);
    String::from_utf8(digits).unwrap_or_default()
}
