//! The blocks that a request can reach, from all its channels.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use crate::{
    block::Block,
    error::Damaged,
    listing::Source,
    published::{Remainder, remainder_at},
};

/// The blocks of the requested packages and of everything that any of their builds depends on.
#[derive(Debug, Default)]
pub struct Catalog<'a> {
    pub sources: Vec<Source>,
    /// A name that no source has is here too, with no blocks.
    blocks: FxHashMap<String, Vec<EncodedBlock<'a>>>,
}

#[derive(Debug)]
struct EncodedBlock<'a> {
    /// A position in [`Catalog::sources`].
    source: usize,
    bytes: Cow<'a, [u8]>,
}

impl<'a> Catalog<'a> {
    /// Follows dependencies from `roots`, one level at a time.
    ///
    /// `load` is given a batch of names. For each block that it finds, it returns the name, a
    /// position in `sources`, and the bytes.
    pub fn gather<E: From<Damaged>>(
        sources: Vec<Source>,
        roots: impl IntoIterator<Item = String>,
        mut load: impl FnMut(&[String]) -> Result<Vec<(String, usize, Cow<'a, [u8]>)>, E>,
    ) -> Result<Self, E> {
        let mut catalog = Self {
            sources,
            blocks: FxHashMap::default(),
        };
        let mut queue = Vec::new();
        for name in roots {
            catalog.queue_if_new(&name, &mut queue);
        }
        while !queue.is_empty() {
            let batch = std::mem::take(&mut queue);
            for (name, source, bytes) in load(&batch)? {
                for dependency in Block::dependency_names(&bytes)? {
                    catalog.queue_if_new(dependency, &mut queue);
                }
                let blocks = catalog.blocks.entry(name).or_default();
                blocks.push(EncodedBlock { source, bytes });
            }
        }
        Ok(catalog)
    }

    fn queue_if_new(&mut self, name: &str, queue: &mut Vec<String>) {
        if !self.blocks.contains_key(name) {
            self.blocks.insert(name.to_owned(), Vec::new());
            queue.push(name.to_owned());
        }
    }

    /// Leaves out the records that were built after a time, which is in milliseconds.
    pub fn keep_built_by(
        &mut self,
        time: u64,
        is_exempt: impl Fn(&str) -> bool,
    ) -> Result<(), Damaged> {
        for (_, blocks) in self.blocks.iter_mut().filter(|(name, _)| !is_exempt(name)) {
            for block in std::mem::take(blocks) {
                match remainder_at(&block.bytes, time)? {
                    Remainder::All => blocks.push(block),
                    Remainder::Part(bytes) => blocks.push(EncodedBlock {
                        source: block.source,
                        bytes: Cow::Owned(bytes),
                    }),
                    Remainder::Nothing => {}
                }
            }
        }
        Ok(())
    }

    /// Every name that was looked for, found or not.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.blocks.keys().map(String::as_str)
    }

    /// The blocks of a name, each with its position in `sources`.
    pub fn blocks(&self, name: &str) -> impl Iterator<Item = (usize, &[u8])> {
        let blocks = self.blocks.get(name).map(Vec::as_slice).unwrap_or_default();
        blocks.iter().map(|block| (block.source, &*block.bytes))
    }
}
