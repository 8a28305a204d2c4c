//! The compact form of repodata that solves read.
//!
//! A channel's `repodata.json` can list a million records, of which a solve needs few. This crate
//! converts the JSON once, into a form in which the records of one package can be read alone.
//!
//! A *block* holds the records of one package name in one subdir of a channel. An *index file* is
//! a table of blocks. A shard of a sharded channel becomes one block.
//!
//! # Writing
//!
//! 1. [`read_repodata`] parses the JSON as it streams in, one [`RawRecord`] at a time.
//! 2. An [`IndexWriter`] hands each record to the [`BlockWriter`] for its name.
//! 3. [`IndexFile::write`] stores the finished blocks.
//!
//! # Reading
//!
//! 1. An [`IndexFile`] finds the bytes of a name's block, without copying them.
//! 2. A [`Catalog`] collects the blocks that a request can reach, from each [`Source`].
//! 3. A [`Block`] decodes those bytes into a [`Listing`] for each record, and makes rattler's full
//!    record from a listing on demand.
//!
//! Blocks and index files are stored in caches, which may have been filled for offline use. A
//! change to their bytes needs a new format version, and makes those caches useless.

mod block;
mod block_writer;
mod catalog;
mod error;
mod file;
mod json_stream;
mod lenient;
mod listing;
mod published;
mod record;
mod repodata;

pub use block::Block;
pub use block_writer::{BlockWriter, IndexWriter};
pub use catalog::Catalog;
pub use error::{Damaged, RepodataError};
pub use file::IndexFile;
pub use lenient::Digest;
pub use listing::{Listing, Rare, Source};
pub use record::{RawRecord, name_of_spec};
pub use repodata::read_repodata;
