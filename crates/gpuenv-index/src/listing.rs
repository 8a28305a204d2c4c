//! One record, in the form in which a block stores it.
//!
//! The order and the types of the fields of [`Listing`] and [`Rare`] are the stored format.

use std::collections::BTreeMap;

use rattler_conda_types::utils::TimestampMs;
use serde::{Deserialize, Serialize};
use url::Url;

/// The bytes that one position takes in a packed list: a little-endian `u32`.
pub(crate) const PACKED_POSITION_SIZE: usize = 4;

/// One record, still in the bytes of its block. Text that the record lacks is empty.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Listing<'a> {
    /// The file's name. It is empty for the usual `name-version-build` and an extension.
    pub(crate) file: &'a str,
    /// Whether the file is a `.conda` rather than a `.tar.bz2`.
    pub is_conda_format: bool,
    /// A position in the block's `versions`.
    pub version: u32,
    pub build: &'a str,
    pub build_number: u64,
    /// In milliseconds; zero when the channel gives none.
    pub timestamp: u64,
    /// Packed positions in the block's `specs`.
    pub(crate) depends: &'a [u8],
    /// Packed positions in the block's `specs`.
    pub(crate) constrains: &'a [u8],
    pub track_features: &'a str,
    pub features: &'a str,
    pub flags: &'a str,
    /// An encoded [`Rare`], which is decoded only on demand.
    pub(crate) rare: &'a [u8],
}

/// The fields that a solve seldom reads. A field that the record lacks is empty or zero.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Rare<'a> {
    /// The dependencies of each optional extra.
    pub extra_depends: BTreeMap<String, Vec<String>>,
    pub(crate) sha256: &'a [u8],
    pub(crate) md5: &'a [u8],
    pub(crate) size: u64,
    pub(crate) license: &'a str,
    pub(crate) license_family: &'a str,
    pub(crate) python_site_packages_path: &'a str,
    pub(crate) noarch: &'a str,
}

impl<'a> Listing<'a> {
    /// Its dependencies, as positions in the block's `specs`.
    pub fn depends(&self) -> impl Iterator<Item = usize> + 'a {
        unpack_positions(self.depends)
    }

    /// Its constraints, as positions in the block's `specs`.
    pub fn constrains(&self) -> impl Iterator<Item = usize> + 'a {
        unpack_positions(self.constrains)
    }

    /// The words of `track_features`.
    pub fn tracked_features(&self) -> impl Iterator<Item = &'a str> {
        words(self.track_features)
    }

    /// The words of `flags`.
    pub fn flag_list(&self) -> impl Iterator<Item = &'a str> {
        words(self.flags)
    }

    /// Decodes the fields that a solve seldom reads.
    pub fn rare(&self) -> Rare<'a> {
        postcard::from_bytes(self.rare).unwrap_or_default()
    }

    /// When it was built, if the channel gives a valid time.
    pub fn time(&self) -> Option<TimestampMs> {
        if self.timestamp == 0 {
            return None;
        }
        let milliseconds = i64::try_from(self.timestamp).ok()?;
        let time = jiff::Timestamp::from_millisecond(milliseconds).ok()?;
        Some(TimestampMs::from_timestamp_millis(time))
    }
}

pub(crate) fn unpack_positions(packed: &[u8]) -> impl Iterator<Item = usize> + '_ {
    let (positions, _remainder) = packed.as_chunks::<PACKED_POSITION_SIZE>();
    positions
        .iter()
        .map(|bytes| u32::from_le_bytes(*bytes) as usize)
}

pub(crate) fn file_extension(is_conda_format: bool) -> &'static str {
    if is_conda_format {
        ".conda"
    } else {
        ".tar.bz2"
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split([' ', ',']).filter(|word| !word.is_empty())
}

/// One subdir of one channel.
#[derive(Debug, Clone)]
pub struct Source {
    /// The channel's base URL, without credentials.
    pub channel: String,
    /// The channel's place in the order of priority; zero is the highest.
    pub priority: u16,
    pub subdir: String,
    /// The folder that holds the package files.
    pub packages: Url,
}
