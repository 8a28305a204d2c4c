//! All builds of one name, decoded from its blocks and sorted newest first.

use std::{
    cell::{Cell, OnceCell},
    cmp::Reverse,
};

use gpuenv_index::{Block, BlockWriter, Listing, Source};
use rattler_conda_types::{RepoDataRecord, Version};
use rustc_hash::FxHashMap;

use crate::candidates::{
    class::Class,
    ids::{BuildId, DependencyId, NameId},
};

/// The records of one name in one subdir of a channel, or the installed record.
pub(super) struct EncodedBlock<'a> {
    /// A position in the catalog's sources, or `None` for the installed record.
    pub source: Option<usize>,
    pub bytes: &'a [u8],
}

pub(super) struct DecodedBlock<'a> {
    /// A position in the catalog's sources, or `None` for the installed record.
    pub source: Option<usize>,
    pub contents: Block<'a>,
    /// The id of each of the block's specs, once something has asked for it.
    pub dependency_ids: Vec<Cell<Option<DependencyId>>>,
}

impl<'a> DecodedBlock<'a> {
    fn decode(encoded: EncodedBlock<'a>) -> Option<Self> {
        let contents = Block::decode(encoded.bytes).ok()?;
        Some(Self {
            source: encoded.source,
            dependency_ids: vec![Cell::new(None); contents.specs.len()],
            contents,
        })
    }

    /// The block's versions in its own order, with `None` for one that is not valid.
    fn parse_versions(&self) -> Vec<Option<Version>> {
        let texts = &self.contents.versions;
        texts.iter().map(|text| text.parse().ok()).collect()
    }
}

pub(crate) struct Build<'a> {
    pub listing: Listing<'a>,
    /// A position in the package's blocks.
    pub(super) block_index: usize,
    /// A position in the package's versions, so zero is the newest.
    pub age: usize,
    /// Its channel's place in the order of priority, so zero is the highest.
    pub priority: u16,
    /// The cache of `CandidatePool::class`.
    pub(super) class: OnceCell<Class>,
}

pub(crate) struct Package<'a> {
    pub(super) blocks: Vec<DecodedBlock<'a>>,
    /// Newest first, each once.
    pub(super) versions: Vec<Version>,
    /// Newest first.
    pub builds: Vec<Build<'a>>,
    /// The ids of all `builds`, of which dependencies borrow runs.
    pub(super) ids: Vec<BuildId>,
    /// The installed build's position in `builds`.
    pub(super) installed: Option<usize>,
    /// Whether the installed build's channel is in the catalog.
    pub installed_channel_is_read: bool,
}

impl<'a> Package<'a> {
    pub(super) fn load(
        name: NameId,
        encoded: impl Iterator<Item = EncodedBlock<'a>>,
        sources: &[Source],
        installed_channel: Option<&str>,
    ) -> Self {
        let installed_source = installed_channel.and_then(|channel| find_source(sources, channel));
        let mut blocks: Vec<_> = encoded.filter_map(DecodedBlock::decode).collect();
        let versions_by_block: Vec<_> = blocks.iter().map(DecodedBlock::parse_versions).collect();
        let versions = distinct_newest_first(&versions_by_block);

        let listings = blocks.iter().map(|block| block.contents.listings.len());
        let mut builds = Vec::with_capacity(listings.sum());
        for (block_index, block) in blocks.iter_mut().enumerate() {
            let ages = ages_among(&versions_by_block[block_index], &versions);
            let source = match block.source {
                Some(index) => Some(&sources[index]),
                None => installed_source,
            };
            let priority = source.map_or(0, |source| source.priority);
            for listing in std::mem::take(&mut block.contents.listings) {
                // A build whose version is not valid is left out.
                if let Some(age) = ages[listing.version as usize] {
                    builds.push(Build {
                        listing,
                        block_index,
                        age,
                        priority,
                        class: OnceCell::new(),
                    });
                }
            }
        }
        sort_and_deduplicate(&mut builds);

        let installed = builds
            .iter()
            .position(|build| blocks[build.block_index].source.is_none());
        let mut package = Self {
            blocks,
            versions,
            builds,
            ids: Vec::new(),
            installed,
            installed_channel_is_read: installed_source.is_some(),
        };
        if let Some(source) = installed_source {
            package.prefer_channel_record(sources, &source.channel);
        }
        let indexes = 0..package.builds.len();
        package.ids = indexes.map(|index| BuildId { name, index }).collect();
        package
    }

    /// Lets the channel's record of the installed build stand in for the installed record, since it
    /// carries the channel's later patches.
    fn prefer_channel_record(&mut self, sources: &[Source], channel: &str) {
        let Some(installed_index) = self.installed else {
            return;
        };
        let installed = &self.builds[installed_index];
        let is_same_build = |build: &Build<'_>| {
            let source = self.blocks[build.block_index].source;
            source.is_some_and(|index| sources[index].channel == channel)
                && build.age == installed.age
                && build.listing.build == installed.listing.build
        };
        let in_channel = self.builds[..installed_index]
            .iter()
            .position(is_same_build);
        if in_channel.is_some() {
            self.builds.remove(installed_index);
            self.installed = in_channel;
        }
    }
}

fn distinct_newest_first(versions_by_block: &[Vec<Option<Version>>]) -> Vec<Version> {
    let valid = versions_by_block.iter().flatten().flatten();
    let mut versions: Vec<_> = valid.cloned().collect();
    versions.sort_unstable_by(|a, b| b.cmp(a));
    versions.dedup();
    versions
}

/// The position of each of a block's versions among all versions of the package.
fn ages_among(block_versions: &[Option<Version>], newest_first: &[Version]) -> Vec<Option<usize>> {
    let age_of = |version: &Option<Version>| {
        let version = version.as_ref()?;
        newest_first
            .binary_search_by(|other| version.cmp(other))
            .ok()
    };
    block_versions.iter().map(age_of).collect()
}

fn sort_and_deduplicate(builds: &mut Vec<Build<'_>>) {
    builds.sort_by_key(|build| {
        (
            build.age,
            Reverse(build.listing.build_number),
            build.listing.build,
            build.block_index,
            !build.listing.is_conda_format,
        )
    });
    // A build that comes in both formats is offered once, as `.conda`.
    builds.dedup_by_key(|build| (build.age, build.listing.build, build.block_index));
}

fn find_source<'s>(sources: &'s [Source], channel: &str) -> Option<&'s Source> {
    sources
        .iter()
        .find(|source| same_channel(channel, &source.channel))
}

pub(super) fn same_channel(a: &str, b: &str) -> bool {
    a.trim_end_matches('/') == b.trim_end_matches('/')
}

pub(crate) struct InstalledRecords<'a> {
    by_name: FxHashMap<&'a str, InstalledRecord<'a>>,
}

pub(super) struct InstalledRecord<'a> {
    pub record: &'a RepoDataRecord,
    /// A block that holds only this record.
    pub block: Vec<u8>,
}

impl<'a> InstalledRecords<'a> {
    pub(crate) fn new(records: &'a [RepoDataRecord]) -> Self {
        let mut by_name = FxHashMap::default();
        by_name.reserve(records.len());
        for record in records {
            let mut writer = BlockWriter::default();
            writer.push_record(record);
            let block = writer.finish();
            let name = record.package_record.name.as_normalized();
            by_name.insert(name, InstalledRecord { record, block });
        }
        Self { by_name }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'a str> {
        self.by_name.keys().copied()
    }

    pub(super) fn get(&self, name: &str) -> Option<&InstalledRecord<'a>> {
        self.by_name.get(name)
    }
}
