//! Finds a system library as glibc's loader does: in its cache, and then in its built-in folders.

use std::{
    ffi::CStr,
    fs,
    path::{Path, PathBuf},
};

use gpuenv_gpu::symbols::SymbolReader;

const CACHE_FILE: &str = "/etc/ld.so.cache";

/// Each distribution builds some of these into its loader.
const BUILT_IN_FOLDERS: &[&str] = &[
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib/powerpc64le-linux-gnu",
    "/lib64",
    "/usr/lib64",
    "/lib",
    "/usr/lib",
];

/// Where a table of the cache keeps its number of entries, and how large its parts are.
struct TableLayout {
    magic: &'static [u8],
    count_offset: usize,
    header_size: usize,
    entry_size: usize,
}

/// Before glibc 2.32, a table in this layout came first by default.
const OLD_TABLE: TableLayout = TableLayout {
    magic: b"ld.so-1.7.0",
    count_offset: 12,
    header_size: 16,
    entry_size: 12,
};
const TABLE: TableLayout = TableLayout {
    magic: b"glibc-ld.so.cache1.1",
    count_offset: 20,
    header_size: 48,
    entry_size: 24,
};
/// Where an entry says how far its two strings lie from the table's start.
const NAME_OFFSET: usize = 4;
const PATH_OFFSET: usize = 8;

/// What the loader knows of the system's libraries.
pub(crate) struct Loader {
    /// The name and the path of each library, in the cache's order.
    cached: Vec<(String, PathBuf)>,
    built_in_folders: &'static [&'static str],
    /// The libraries are an image's, so their files cannot be opened.
    is_of_image: bool,
}

impl Loader {
    pub(crate) fn of_this_machine() -> Self {
        let cache = fs::read(CACHE_FILE).unwrap_or_default();
        Self::new(&cache, BUILT_IN_FOLDERS)
    }

    pub(crate) fn of_image(libraries: &std::collections::BTreeSet<String>) -> Self {
        Self {
            cached: libraries
                .iter()
                .map(|name| (name.clone(), name.into()))
                .collect(),
            built_in_folders: &[],
            is_of_image: true,
        }
    }

    /// Like the real loader, it does without a cache that it cannot read.
    pub(crate) fn new(cache: &[u8], built_in_folders: &'static [&'static str]) -> Self {
        Self {
            cached: parse_cache(cache).unwrap_or_default(),
            built_in_folders,
            is_of_image: false,
        }
    }

    /// The file that a 64-bit program gets, given the folders of its `LD_LIBRARY_PATH`.
    pub(crate) fn find(&self, library_path: &[PathBuf], library: &str) -> Option<PathBuf> {
        let in_library_path = library_path.iter().map(|folder| folder.join(library));
        let cached = self.cached.iter().filter(|(name, _)| name == library);
        let built_in = self.built_in_folders.iter();
        in_library_path
            .chain(cached.map(|(_, path)| path.clone()))
            .chain(built_in.map(|folder| Path::new(folder).join(library)))
            // The cache lists 32-bit libraries too, and files that have since been removed.
            .find(|path| self.is_of_image || SymbolReader::open(path).is_some())
    }
}

fn parse_cache(cache: &[u8]) -> Option<Vec<(String, PathBuf)>> {
    let start = match entries(cache, &OLD_TABLE) {
        Some(old_entries) => (OLD_TABLE.header_size + old_entries.len()).next_multiple_of(8),
        None => 0,
    };
    let table = cache.get(start..)?;
    let text_at = |entry: &[u8], field: usize| {
        let text = table.get(number_at(entry, field)?..)?;
        CStr::from_bytes_until_nul(text).ok()?.to_str().ok()
    };
    let entries = entries(table, &TABLE)?.chunks_exact(TABLE.entry_size);
    let libraries = entries.filter_map(|entry| {
        let name = text_at(entry, NAME_OFFSET)?;
        Some((name.into(), text_at(entry, PATH_OFFSET)?.into()))
    });
    Some(libraries.collect())
}

/// The bytes of all the entries, if a table in this layout starts here.
fn entries<'a>(table: &'a [u8], layout: &TableLayout) -> Option<&'a [u8]> {
    if !table.starts_with(layout.magic) {
        return None;
    }
    let size = number_at(table, layout.count_offset)?.checked_mul(layout.entry_size)?;
    table.get(layout.header_size..)?.get(..size)
}

fn number_at(bytes: &[u8], offset: usize) -> Option<usize> {
    let number = u32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?);
    number.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A table with one library.
    fn table() -> Vec<u8> {
        let strings_start = (TABLE.header_size + TABLE.entry_size) as u32;
        let mut bytes = [TABLE.magic, &1u32.to_ne_bytes()].concat();
        bytes.resize(TABLE.header_size + NAME_OFFSET, 0);
        // As in a real cache, the name is the end of the path.
        bytes.extend((strings_start + 5).to_ne_bytes());
        bytes.extend(strings_start.to_ne_bytes());
        bytes.resize(strings_start as usize, 0);
        bytes.extend(b"/opt/liba.so.1\0");
        bytes
    }

    /// An old table of 28 bytes, its padding, and then the new table.
    fn both_tables() -> Vec<u8> {
        let mut bytes = [OLD_TABLE.magic, &[0], &1u32.to_ne_bytes()].concat();
        bytes.resize(32, 0);
        [bytes, table()].concat()
    }

    #[test]
    fn both_forms_of_the_cache_are_read() {
        for cache in [table(), both_tables()] {
            let expected = ("liba.so.1".to_owned(), PathBuf::from("/opt/liba.so.1"));
            assert_eq!(parse_cache(&cache).unwrap(), [expected]);
        }
    }

    #[test]
    fn a_truncated_cache_lists_nothing() {
        let cache = both_tables();
        for length in 0..cache.len() {
            assert!(Loader::new(&cache[..length], &[]).cached.is_empty());
        }
    }
}
