//! What a 64-bit ELF file takes from other libraries, and what it offers them.

use std::{collections::HashSet, fs::File, path::Path};

use object::{
    Endianness, ReadCache, StringTable,
    elf::{
        FileHeader64, Sym64, {self},
    },
    read::elf::{FileHeader, SectionHeader, SectionTable, Sym},
};

type Sections<'file> = SectionTable<'file, FileHeader64<Endianness>, &'file ReadCache<File>>;

/// An open executable or shared library. Whatever is damaged in it reads as absent.
pub struct SymbolReader {
    file: ReadCache<File>,
}

impl SymbolReader {
    /// Returns `None` for anything but a 64-bit ELF file.
    pub fn open(path: &Path) -> Option<Self> {
        // Opening a named pipe would wait for a writer.
        if !path.is_file() {
            return None;
        }
        let file = ReadCache::new(File::open(path).ok()?);
        FileHeader64::<Endianness>::parse(&file).ok()?;
        Some(Self { file })
    }

    /// The newest version of glibc that it cannot be loaded without, such as `[2, 28]`.
    pub fn needed_glibc(&self) -> Option<Vec<u32>> {
        let (sections, endian) = self.sections()?;
        let (mut libraries, strings) = sections.gnu_verneed(endian, &self.file).ok()??;
        let strings = sections.strings(endian, &self.file, strings).ok()?;
        let mut newest: Option<Vec<u32>> = None;
        while let Ok(Some((_, mut versions))) = libraries.next() {
            while let Ok(Some(version)) = versions.next() {
                if version.vna_flags.get(endian) & elf::VER_FLG_WEAK == 0 {
                    newest = newest.max(version.name(endian, strings).ok().and_then(glibc_in));
                }
            }
        }
        newest
    }

    /// The symbols that some other library must define, of those that `matters` accepts.
    pub fn needed_symbols(&self, matters: impl Fn(&str) -> bool) -> Vec<String> {
        let mut needed = Vec::new();
        self.for_each_symbol(
            |symbol, endian| symbol.is_undefined(endian) && !symbol.is_weak(),
            |name| needed.extend(matters(name).then(|| name.to_owned())),
        );
        needed
    }

    /// Those of the `wanted` symbols that it defines.
    pub fn defined_among<'a>(&self, wanted: &HashSet<&'a str>) -> Vec<&'a str> {
        let mut defined: Vec<&'a str> = Vec::new();
        self.for_each_symbol(
            |symbol, endian| !symbol.is_undefined(endian),
            |name| defined.extend(wanted.get(name)),
        );
        defined
    }

    fn sections(&self) -> Option<(Sections<'_>, Endianness)> {
        let header = FileHeader64::<Endianness>::parse(&self.file).ok()?;
        let endian = header.endian().ok()?;
        Some((header.sections(endian, &self.file).ok()?, endian))
    }

    fn for_each_symbol(
        &self,
        selects: impl Fn(&Sym64<Endianness>, Endianness) -> bool,
        mut visit: impl FnMut(&str),
    ) -> Option<()> {
        let (sections, endian) = self.sections()?;
        let table = sections.symbols(endian, &self.file, elf::SHT_DYNSYM).ok()?;
        // One read for all the names, of which a framework has a hundred thousand.
        let names = sections.section(table.string_section()).ok()?;
        let names = names.data(endian, &self.file).ok()?;
        let names = StringTable::new(names, 0, names.len() as u64);
        for symbol in table.iter().filter(|symbol| selects(symbol, endian)) {
            if let Ok(Ok(name)) = symbol.name(endian, names).map(str::from_utf8) {
                visit(name);
            }
        }
        Some(())
    }
}

/// The numbers in a symbol version such as `GLIBC_2.3.4`.
fn glibc_in(symbol_version: &[u8]) -> Option<Vec<u32>> {
    let numbers = str::from_utf8(symbol_version.strip_prefix(b"GLIBC_")?).ok()?;
    numbers.split('.').map(|part| part.parse().ok()).collect()
}
