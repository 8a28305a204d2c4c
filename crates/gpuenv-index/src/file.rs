//! The index file, which is read in place through a memory map.
//!
//! ```text
//! magic       8 bytes
//! header      see `Header`
//! directory   a `Row` for each name, sorted by name, and then the bytes of the names
//! blocks      one after another
//! ```
//!
//! Every number in the header and the rows is a little-endian `u64`.

use std::io::{self, Write};

use xxhash_rust::xxh3::xxh3_64;

use crate::error::Damaged;

/// The last byte is the format's version. A file of another version counts as damaged.
const MAGIC: &[u8] = b"gpuenvi\x01";
const NUMBER_SIZE: usize = 8;
const HEADER_SIZE: usize = 3 * NUMBER_SIZE;
const ROW_SIZE: usize = 5 * NUMBER_SIZE;

struct Header {
    checksum: u64,
    directory_length: u64,
    row_count: u64,
}

impl Header {
    fn decode(bytes: &[u8; HEADER_SIZE]) -> Self {
        let (numbers, _) = bytes.as_chunks::<NUMBER_SIZE>();
        Self {
            checksum: u64::from_le_bytes(numbers[0]),
            directory_length: u64::from_le_bytes(numbers[1]),
            row_count: u64::from_le_bytes(numbers[2]),
        }
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.checksum.to_le_bytes())?;
        out.write_all(&self.directory_length.to_le_bytes())?;
        out.write_all(&self.row_count.to_le_bytes())
    }
}

/// Where one name and its block are.
struct Row {
    /// From the start of the directory.
    name_offset: u64,
    name_length: u64,
    /// From the start of the first block.
    block_offset: u64,
    block_length: u64,
    block_checksum: u64,
}

impl Row {
    fn decode(bytes: &[u8; ROW_SIZE]) -> Self {
        let (numbers, _) = bytes.as_chunks::<NUMBER_SIZE>();
        Self {
            name_offset: u64::from_le_bytes(numbers[0]),
            name_length: u64::from_le_bytes(numbers[1]),
            block_offset: u64::from_le_bytes(numbers[2]),
            block_length: u64::from_le_bytes(numbers[3]),
            block_checksum: u64::from_le_bytes(numbers[4]),
        }
    }

    fn append_to(&self, directory: &mut Vec<u8>) {
        directory.extend(self.name_offset.to_le_bytes());
        directory.extend(self.name_length.to_le_bytes());
        directory.extend(self.block_offset.to_le_bytes());
        directory.extend(self.block_length.to_le_bytes());
        directory.extend(self.block_checksum.to_le_bytes());
    }
}

/// A table from names to blocks, borrowed from the bytes of a file.
#[derive(Debug, Clone, Copy)]
pub struct IndexFile<'a> {
    /// The first part of `directory`.
    rows: &'a [[u8; ROW_SIZE]],
    directory: &'a [u8],
    blocks: &'a [u8],
}

impl<'a> IndexFile<'a> {
    /// Sorts the blocks by name, and writes them as an index file.
    pub fn write(blocks: &mut [(String, Vec<u8>)], out: &mut impl Write) -> io::Result<()> {
        blocks.sort_unstable_by(|(one_name, _), (other_name, _)| one_name.cmp(other_name));
        let directory = encode_directory(blocks);
        let row_count = blocks.len() as u64;
        let header = Header {
            checksum: directory_checksum(&directory, row_count),
            directory_length: directory.len() as u64,
            row_count,
        };
        out.write_all(MAGIC)?;
        header.write(out)?;
        out.write_all(&directory)?;
        for (_name, block) in blocks.iter() {
            out.write_all(block)?;
        }
        Ok(())
    }

    /// Checks the directory. Each block is checked when it is read.
    pub fn open(bytes: &'a [u8]) -> Result<Self, Damaged> {
        let after_magic = bytes.strip_prefix(MAGIC).ok_or(Damaged)?;
        let (header, body) = after_magic
            .split_first_chunk::<HEADER_SIZE>()
            .ok_or(Damaged)?;
        let header = Header::decode(header);
        let directory = slice(body, 0, header.directory_length).ok_or(Damaged)?;
        if directory_checksum(directory, header.row_count) != header.checksum {
            return Err(Damaged);
        }
        let rows_length = header.row_count.saturating_mul(ROW_SIZE as u64);
        let row_bytes = slice(directory, 0, rows_length).ok_or(Damaged)?;
        let (rows, _) = row_bytes.as_chunks::<ROW_SIZE>();
        Ok(Self {
            rows,
            directory,
            blocks: &body[directory.len()..],
        })
    }

    /// Every name in the file, sorted.
    pub fn names(self) -> impl Iterator<Item = &'a str> {
        self.rows
            .iter()
            .filter_map(move |row| str::from_utf8(self.name_of(row)).ok())
    }

    /// The bytes of a name's block, if the file has that name.
    pub fn get(&self, name: &str) -> Result<Option<&'a [u8]>, Damaged> {
        let search = self
            .rows
            .binary_search_by(|row| self.name_of(row).cmp(name.as_bytes()));
        let Ok(index) = search else {
            return Ok(None);
        };
        let row = Row::decode(&self.rows[index]);
        let block = slice(self.blocks, row.block_offset, row.block_length).ok_or(Damaged)?;
        if xxh3_64(block) != row.block_checksum {
            return Err(Damaged);
        }
        Ok(Some(block))
    }

    fn name_of(&self, row: &[u8; ROW_SIZE]) -> &'a [u8] {
        let row = Row::decode(row);
        slice(self.directory, row.name_offset, row.name_length).unwrap_or_default()
    }
}

fn encode_directory(blocks: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut directory = Vec::new();
    let mut name_offset = blocks.len() * ROW_SIZE;
    let mut block_offset: usize = 0;
    for (name, block) in blocks {
        let row = Row {
            name_offset: name_offset as u64,
            name_length: name.len() as u64,
            block_offset: block_offset as u64,
            block_length: block.len() as u64,
            block_checksum: xxh3_64(block),
        };
        row.append_to(&mut directory);
        name_offset += name.len();
        block_offset += block.len();
    }
    for (name, _block) in blocks {
        directory.extend_from_slice(name.as_bytes());
    }
    directory
}

/// The row count is mixed in because nothing else would show damage to it.
fn directory_checksum(directory: &[u8], row_count: u64) -> u64 {
    xxh3_64(directory) ^ row_count
}

/// Returns `None` if the range does not lie within `bytes`.
fn slice(bytes: &[u8], offset: u64, length: u64) -> Option<&[u8]> {
    let offset = usize::try_from(offset).ok()?;
    let length = usize::try_from(length).ok()?;
    bytes.get(offset..)?.get(..length)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_damaged_file_gives_the_truth_or_an_error(
            values in prop::collection::btree_map(
                "[a-d]{1,3}",
                prop::collection::vec(any::<u8>(), 0..20),
                1..8,
            ),
            place in any::<prop::sample::Index>(),
            flip in 1u8..,
            truncate in any::<bool>(),
        ) {
            let mut blocks: Vec<_> = values.clone().into_iter().collect();
            let mut bytes = Vec::new();
            IndexFile::write(&mut blocks, &mut bytes).unwrap();
            for (name, value) in &values {
                prop_assert_eq!(IndexFile::open(&bytes).unwrap().get(name), Ok(Some(&value[..])));
            }

            let index = place.index(bytes.len());
            if truncate {
                bytes.truncate(index);
            } else {
                bytes[index] ^= flip;
            }
            let answers: Vec<_> = values
                .keys()
                .map(|name| IndexFile::open(&bytes)?.get(name))
                .collect();
            prop_assert!(answers.contains(&Err(Damaged)));
            for (answer, value) in answers.into_iter().zip(values.values()) {
                prop_assert!(answer == Err(Damaged) || answer == Ok(Some(&value[..])));
            }
        }
    }
}
