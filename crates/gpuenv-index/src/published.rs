//! Makes a block as it was at an earlier time.

use crate::{
    block::{Block, BlockHeader},
    block_writer::{Interner, encode},
    error::Damaged,
};

/// What is left of a block without its records that were built after some time.
pub(crate) enum Remainder {
    All,
    Part(Vec<u8>),
    Nothing,
}

/// `time` is in milliseconds. A record without a time of its own stays.
pub(crate) fn remainder_at(bytes: &[u8], time: u64) -> Result<Remainder, Damaged> {
    let mut block = Block::decode(bytes)?;
    let count = block.listings.len();
    block.listings.retain(|listing| listing.timestamp <= time);
    if block.listings.len() == count {
        return Ok(Remainder::All);
    }
    if block.listings.is_empty() {
        return Ok(Remainder::Nothing);
    }

    // A version without a record would still count as the newest.
    let mut versions = Interner::default();
    for listing in &mut block.listings {
        listing.version = versions.intern(block.versions[listing.version as usize]);
    }
    let header = BlockHeader {
        dependency_names: Block::dependency_names(bytes)?,
        versions: versions.table(),
        specs: block.specs,
    };
    let mut part = Vec::new();
    encode(&header, &mut part);
    for listing in &block.listings {
        encode(listing, &mut part);
    }
    Ok(Remainder::Part(part))
}
