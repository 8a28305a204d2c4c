//! Decodes a block: the records of one name in one subdir.
//!
//! A block is a [`BlockHeader`] followed by a [`Listing`] for each record, all encoded with
//! postcard. The builds of a package repeat the same versions and specs, so the header holds each
//! once, and listings refer to them by position.

use rattler_conda_types::{
    Flag, NoArchType, PackageName, PackageRecord, RepoDataRecord, VersionWithSource,
    package::{BuildString, DistArchiveIdentifier},
};
use serde::{Deserialize, Serialize};

use crate::{
    error::Damaged,
    listing::{Listing, Rare, Source, file_extension},
};

/// The start of a block. The order and the types of its fields are the stored format.
#[derive(Serialize, Deserialize)]
pub(crate) struct BlockHeader<'a> {
    /// Sorted, each once. They come first so that they can be read alone.
    #[serde(borrow)]
    pub dependency_names: Vec<&'a str>,
    #[serde(borrow)]
    pub versions: Vec<&'a str>,
    #[serde(borrow)]
    pub specs: Vec<&'a str>,
}

/// The records of one name in one subdir.
#[derive(Debug)]
pub struct Block<'a> {
    /// The versions that the listings refer to by position.
    pub versions: Vec<&'a str>,
    /// The dependencies and constraints that the listings refer to by position.
    pub specs: Vec<&'a str>,
    pub listings: Vec<Listing<'a>>,
}

impl<'a> Block<'a> {
    /// The names that any record of the block depends on, without reading the records.
    pub fn dependency_names(bytes: &'a [u8]) -> Result<Vec<&'a str>, Damaged> {
        postcard::from_bytes(bytes).map_err(|_| Damaged)
    }

    /// Decodes a block, and checks that every position in its listings is in range.
    pub fn decode(bytes: &'a [u8]) -> Result<Self, Damaged> {
        let mut unread = bytes;
        let header: BlockHeader<'a> = decode_next(&mut unread)?;
        let mut block = Self {
            versions: header.versions,
            specs: header.specs,
            listings: Vec::new(),
        };
        while !unread.is_empty() {
            let listing: Listing<'a> = decode_next(&mut unread)?;
            if !block.has_positions_of(&listing) {
                return Err(Damaged);
            }
            block.listings.push(listing);
        }
        Ok(block)
    }

    fn has_positions_of(&self, listing: &Listing<'_>) -> bool {
        let has_version = (listing.version as usize) < self.versions.len();
        let has_specs = listing
            .depends()
            .chain(listing.constrains())
            .all(|position| position < self.specs.len());
        has_version && has_specs
    }

    /// The whole record. `None` when its version or file name is not one that conda allows.
    pub fn record(
        &self,
        name: &str,
        listing: &Listing<'_>,
        source: &Source,
    ) -> Option<RepoDataRecord> {
        let version = self.versions[listing.version as usize];
        let file = file_name(name, version, listing);
        let mut url = source.packages.clone();
        url.path_segments_mut().ok()?.pop_if_empty().push(&file);

        let version: VersionWithSource = version.parse().ok()?;
        let mut record = PackageRecord::new(
            PackageName::new_unchecked(name),
            version,
            BuildString::new_unchecked(listing.build),
        );
        record.subdir.clone_from(&source.subdir);
        record.build_number = listing.build_number;
        record.depends = self.specs_at(listing.depends());
        record.constrains = self.specs_at(listing.constrains());
        record.track_features = listing.tracked_features().map(str::to_owned).collect();
        record.features = unless_empty(listing.features);
        record.flags = listing.flag_list().map(Flag::new_unchecked).collect();
        record.timestamp = listing.time();
        set_rare_fields(&mut record, listing.rare());

        Some(RepoDataRecord {
            package_record: record,
            identifier: DistArchiveIdentifier::try_from_filename(&file)?,
            url,
            channel: Some(source.channel.clone()),
        })
    }

    fn specs_at(&self, positions: impl Iterator<Item = usize>) -> Vec<String> {
        positions
            .map(|position| self.specs[position].to_owned())
            .collect()
    }
}

/// Decodes the value at the start of `unread`, and moves `unread` past it.
fn decode_next<'a, T: Deserialize<'a>>(unread: &mut &'a [u8]) -> Result<T, Damaged> {
    let (value, rest) = postcard::take_from_bytes::<T>(unread).map_err(|_| Damaged)?;
    *unread = rest;
    Ok(value)
}

fn file_name(name: &str, version: &str, listing: &Listing<'_>) -> String {
    if !listing.file.is_empty() {
        return listing.file.to_owned();
    }
    let extension = file_extension(listing.is_conda_format);
    format!("{name}-{version}-{}{extension}", listing.build)
}

fn set_rare_fields(record: &mut PackageRecord, rare: Rare<'_>) {
    record.sha256 = rare.sha256.try_into().ok();
    record.md5 = rare.md5.try_into().ok();
    record.size = if rare.size > 0 { Some(rare.size) } else { None };
    record.license = unless_empty(rare.license);
    record.license_family = unless_empty(rare.license_family);
    record.python_site_packages_path = unless_empty(rare.python_site_packages_path);
    record.extra_depends = rare.extra_depends;
    record.noarch = match rare.noarch {
        "" => NoArchType::none(),
        "python" => NoArchType::python(),
        _ => NoArchType::generic(),
    };
}

fn unless_empty(text: &str) -> Option<String> {
    if text.is_empty() {
        None
    } else {
        Some(text.to_owned())
    }
}
