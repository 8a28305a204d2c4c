//! Writes the records of a subdir into a block for each name.

use rattler_conda_types::RepoDataRecord;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::{
    block::BlockHeader,
    lenient::Texts,
    listing::{Listing, PACKED_POSITION_SIZE, Rare, file_extension, unpack_positions},
    record::{RawRecord, name_of_spec},
};

/// Most records' rare fields fit in this many bytes.
const USUAL_RARE_SIZE: usize = 128;

/// Collects the records of one name in one subdir.
#[derive(Default)]
pub struct BlockWriter {
    versions: Interner,
    specs: Interner,
    /// Whether some record depends on the spec at each position. The other specs are only
    /// constraints, which bring in no package.
    is_dependency: Vec<bool>,
    /// The listings so far, already encoded.
    listings: Vec<u8>,
}

impl BlockWriter {
    /// Adds a record, unless its file is not a conda package or one of its names could be taken for
    /// a path.
    pub fn push(&mut self, file: &str, raw: &RawRecord<'_>) {
        let is_conda_format = file.ends_with(".conda");
        let Some(stem) = file.strip_suffix(file_extension(is_conda_format)) else {
            return;
        };
        let names: [&str; 4] = [file, &raw.name, &raw.version, &raw.build];
        if names.into_iter().any(could_be_a_path) {
            return;
        }
        let depends = self.pack_specs(&raw.depends);
        let constrains = self.pack_specs(&raw.constrains);
        self.mark_dependencies(&depends, raw);

        let listing = Listing {
            file: if is_usual_stem(stem, raw) { "" } else { file },
            is_conda_format,
            version: self.versions.intern(&raw.version),
            build: &raw.build,
            build_number: raw.build_number.value,
            timestamp: raw.timestamp_in_milliseconds(),
            depends: &depends,
            constrains: &constrains,
            track_features: &raw.track_features.joined(),
            features: &raw.features.joined(),
            flags: &raw.flags.joined(),
            rare: &encode_rare_fields(raw),
        };
        encode(&listing, &mut self.listings);
    }

    /// Adds a record that came from an environment or a lock file.
    pub fn push_record(&mut self, record: &RepoDataRecord) {
        let package = &record.package_record;
        // Going through JSON gives it the same treatment as a channel's record.
        let json = serde_json::to_string(package).unwrap_or_default();
        let Ok(raw) = serde_json::from_str::<RawRecord<'_>>(&json) else {
            return;
        };
        let name = package.name.as_normalized();
        let file = format!("{name}-{}-{}.conda", package.version, package.build);
        self.push(&file, &raw);
    }

    /// The bytes of the block.
    pub fn finish(self) -> Vec<u8> {
        let specs = self.specs.table();
        let header = BlockHeader {
            dependency_names: self.dependency_names(&specs),
            versions: self.versions.table(),
            specs,
        };
        let mut bytes = Vec::new();
        encode(&header, &mut bytes);
        bytes.extend_from_slice(&self.listings);
        bytes
    }

    /// Interns the specs, and returns their packed positions.
    fn pack_specs(&mut self, specs: &Texts<'_>) -> Vec<u8> {
        let mut packed = Vec::with_capacity(specs.items.len() * PACKED_POSITION_SIZE);
        for spec in &specs.items {
            packed.extend(self.specs.intern(spec).to_le_bytes());
        }
        packed
    }

    /// Notes which specs the record depends on, those of its optional extras included.
    fn mark_dependencies(&mut self, packed_depends: &[u8], raw: &RawRecord<'_>) {
        let mut of_extras = Vec::new();
        if let Some(extras) = &raw.extra_depends {
            for spec in extras.values().flatten() {
                of_extras.push(self.specs.intern(spec) as usize);
            }
        }
        self.is_dependency.resize(self.specs.count(), false);
        for position in unpack_positions(packed_depends).chain(of_extras) {
            self.is_dependency[position] = true;
        }
    }

    fn dependency_names<'s>(&self, specs: &[&'s str]) -> Vec<&'s str> {
        let mut names = Vec::new();
        for (&spec, &is_dependency) in specs.iter().zip(&self.is_dependency) {
            if is_dependency {
                names.push(name_of_spec(spec));
            }
        }
        names.sort_unstable();
        names.dedup();
        names
    }
}

/// A record's names become the names of files and folders, so a channel must not put paths there.
fn could_be_a_path(name: &str) -> bool {
    name.contains(['/', '\\', '\0'])
}

/// Whether the stem is `name-version-build`. It is compared in parts, to save an allocation.
fn is_usual_stem(stem: &str, raw: &RawRecord<'_>) -> bool {
    let parts: [&str; 5] = [&raw.name, "-", &raw.version, "-", &raw.build];
    let mut unmatched = stem;
    for part in parts {
        let Some(rest) = unmatched.strip_prefix(part) else {
            return false;
        };
        unmatched = rest;
    }
    unmatched.is_empty()
}

fn encode_rare_fields(raw: &RawRecord<'_>) -> Vec<u8> {
    let rare = Rare {
        extra_depends: raw.extra_depends.clone().unwrap_or_default(),
        sha256: raw.sha256.as_slice(),
        md5: raw.md5.as_slice(),
        size: raw.size.value,
        license: &raw.license.joined(),
        license_family: &raw.license_family.joined(),
        python_site_packages_path: &raw.python_site_packages_path,
        noarch: raw.noarch_kind(),
    };
    let mut bytes = Vec::with_capacity(USUAL_RARE_SIZE);
    encode(&rare, &mut bytes);
    bytes
}

/// Appends the value to `bytes`.
pub(crate) fn encode(value: &impl Serialize, bytes: &mut Vec<u8>) {
    postcard::to_io(value, bytes).expect("strings and numbers can always be written to memory");
}

/// Gives each distinct string a position, in the order in which they are first seen.
#[derive(Default)]
pub(crate) struct Interner {
    positions: FxHashMap<Box<str>, u32>,
}

impl Interner {
    /// Returns the string's position, and adds the string if it is new.
    pub(crate) fn intern(&mut self, text: &str) -> u32 {
        if let Some(position) = self.positions.get(text) {
            return *position;
        }
        let position = self.positions.len() as u32;
        self.positions.insert(text.into(), position);
        position
    }

    pub(crate) fn count(&self) -> usize {
        self.positions.len()
    }

    /// Every string, at its position.
    pub(crate) fn table(&self) -> Vec<&str> {
        let mut table = vec![""; self.positions.len()];
        for (text, position) in &self.positions {
            table[*position as usize] = text;
        }
        table
    }
}

/// Collects the records of one subdir.
#[derive(Default)]
pub struct IndexWriter {
    /// By package name, in lower case.
    blocks: FxHashMap<String, BlockWriter>,
    /// Where the packages are, if not beside the repodata (CEP 15).
    pub base_url: Option<String>,
}

impl IndexWriter {
    /// Adds a record to the block of its name.
    pub fn push(&mut self, file: &str, raw: &RawRecord<'_>) {
        let name: &str = &raw.name;
        // Nearly every name is in lower case and already known, and then this allocates nothing.
        if let Some(block) = self.blocks.get_mut(name) {
            block.push(file, raw);
            return;
        }
        let block = self.blocks.entry(name.to_lowercase()).or_default();
        block.push(file, raw);
    }

    /// Each name with the bytes of its block, for [`IndexFile::write`](crate::IndexFile::write).
    pub fn finish(self) -> Vec<(String, Vec<u8>)> {
        self.blocks
            .into_iter()
            .map(|(name, block)| (name, block.finish()))
            .collect()
    }
}
