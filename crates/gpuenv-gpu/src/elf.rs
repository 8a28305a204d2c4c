//! What an ELF file says about GPU code and shared libraries. Only headers are read.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

use gpuenv_model::kernels::Kernels;
use object::{
    Endianness, ReadCache, ReadRef,
    elf::{
        FileHeader64, {self},
    },
    read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, SectionTable},
};

use crate::amd::bundle::read_bundles;
use crate::fatbin::read_without_empty_modules;

/// What was read from one executable or shared library.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Binary {
    pub kernels: Kernels,
    /// `DT_NEEDED`, the shared libraries that are loaded with it.
    pub needed: Vec<String>,
    /// `DT_RPATH`, which the loader searches before `LD_LIBRARY_PATH`.
    pub rpath: Vec<String>,
    /// `DT_RUNPATH`, which the loader searches after `LD_LIBRARY_PATH`.
    pub runpath: Vec<String>,
    /// It asks for an executable stack, which glibc 2.41 and later refuse to a loaded library.
    pub needs_executable_stack: bool,
}

/// Where a section lies in its file.
struct SectionRange {
    offset: u64,
    size: u64,
}

/// Whether the path looks like that of a shared library or a program, and so is worth opening.
pub fn may_be_binary(path: &str) -> bool {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    if name.contains(".so") || folder.ends_with("bin") {
        return true;
    }
    let has_extension = name.contains('.');
    !has_extension && !is_data_folder(folder)
}

/// These folders hold thousands of files without an extension, and none is a program.
fn is_data_folder(folder: &str) -> bool {
    folder.starts_with("share/terminfo") || folder.contains("zoneinfo")
}

/// Like [`read`], for a path. A link gives `None`, since its target is read under its own name.
pub fn read_file(path: &Path) -> Option<Binary> {
    read(open(path)?)
}

/// Like [`read_file`], but it leaves the kernels empty, and so takes only a few reads.
pub fn read_file_without_kernels(path: &Path) -> Option<Binary> {
    read_parts(open(path)?, false)
}

fn open(path: &Path) -> Option<PositionedFile> {
    if !fs::symlink_metadata(path).ok()?.is_file() {
        return None;
    }
    File::open(path).ok().map(PositionedFile::new)
}

/// Returns `None` for anything but a sound 64-bit executable or shared library.
pub fn read(file: impl Read + Seek) -> Option<Binary> {
    read_parts(file, true)
}

fn read_parts(mut file: impl Read + Seek, with_kernels: bool) -> Option<Binary> {
    let mut magic = [0; 4];
    file.read_exact(&mut magic).ok()?;
    if magic != elf::ELFMAG {
        return None;
    }
    let cache = ReadCache::new(file);
    let header = FileHeader64::<Endianness>::parse(&cache).ok()?;
    let endian = header.endian().ok()?;
    if !matches!(header.e_type(endian), elf::ET_DYN | elf::ET_EXEC) {
        return None;
    }
    let sections = header.sections(endian, &cache).ok()?;
    let mut binary = read_dynamic_section(&sections, endian, &cache)?;
    let mut segments = header
        .program_headers(endian, &cache)
        .unwrap_or_default()
        .iter();
    binary.needs_executable_stack = segments.any(|segment| {
        segment.p_type(endian) == elf::PT_GNU_STACK && segment.p_flags(endian) & elf::PF_X != 0
    });
    if !with_kernels {
        return Some(binary);
    }
    // `__nv_relfatbin` counts too, because the driver can link its PTX at load time.
    let fatbins = sections_named(&sections, endian, &[".nv_fatbin", "__nv_relfatbin"]);
    let bundles = sections_named(&sections, endian, &[".hip_fatbin"]);
    // Newer ROCm libraries only point to files that hold their kernels.
    binary.kernels.amd.incomplete = sections
        .section_by_name(endian, b".rocm_kpack_ref")
        .is_some();

    // Each fatbin header is read only once, so the cache would be of no use for them.
    let mut file = cache.into_inner();
    for fatbin in fatbins {
        let kernels = read_without_empty_modules(&mut file, fatbin.offset, fatbin.size)
            .unwrap_or_else(Kernels::not_understood);
        binary.kernels.merge(kernels);
    }
    for bundle in bundles {
        binary
            .kernels
            .amd
            .merge(read_bundles(&mut file, bundle.offset, bundle.size));
    }
    Some(binary)
}

/// Reads the needed libraries and the folders to search for them. The kernels are left empty.
fn read_dynamic_section<'data, R: ReadRef<'data>>(
    sections: &SectionTable<'data, FileHeader64<Endianness>, R>,
    endian: Endianness,
    data: R,
) -> Option<Binary> {
    let mut binary = Binary::default();
    let Ok(Some((entries, strings_index))) = sections.dynamic(endian, data) else {
        return Some(binary);
    };
    let strings = sections.strings(endian, data, strings_index).ok()?;
    for entry in entries {
        let list = match entry.tag32(endian) {
            Some(elf::DT_NEEDED) => &mut binary.needed,
            Some(elf::DT_RPATH) => &mut binary.rpath,
            Some(elf::DT_RUNPATH) => &mut binary.runpath,
            _ => continue,
        };
        let Some(offset) = entry.val32(endian) else {
            continue;
        };
        let text = String::from_utf8_lossy(strings.get(offset).unwrap_or_default());
        for part in text.split(':') {
            if !part.is_empty() {
                list.push(part.to_owned());
            }
        }
    }
    Some(binary)
}

/// The text of the note in which NVIDIA's forward-compatibility library lists the drivers that it works with.
pub fn read_compat_note(path: &Path) -> Option<Vec<u8>> {
    let cache = ReadCache::new(open(path)?);
    let header = FileHeader64::<Endianness>::parse(&cache).ok()?;
    let endian = header.endian().ok()?;
    let (_, section) = header
        .sections(endian, &cache)
        .ok()?
        .section_by_name(endian, b".note.cuda.fwd_compatibility")?;
    let bytes = section.data(endian, &cache).ok()?;
    // The note's own header is of a fixed size, and its JSON follows the vendor's name.
    let text = bytes
        .get(12..)?
        .split(|byte| *byte == 0)
        .find(|part| part.starts_with(b"{"))?;
    Some(text.to_vec())
}

fn sections_named<'data, R: ReadRef<'data>>(
    sections: &SectionTable<'data, FileHeader64<Endianness>, R>,
    endian: Endianness,
    names: &[&str],
) -> Vec<SectionRange> {
    let mut ranges = Vec::new();
    for section in sections.iter() {
        let name = sections.section_name(endian, section).unwrap_or_default();
        if names.iter().any(|wanted| wanted.as_bytes() == name)
            && let Some((offset, size)) = section.file_range(endian)
        {
            ranges.push(SectionRange { offset, size });
        }
    }
    ranges
}

/// Keeps its position in memory, and passes it with each read.
///
/// A library can hold tens of thousands of small headers, each of which takes a seek and a read.
/// This halves the system calls for them.
pub(crate) struct PositionedFile {
    file: File,
    position: u64,
}

impl PositionedFile {
    pub(crate) fn new(file: File) -> Self {
        Self { file, position: 0 }
    }
}

impl Read for PositionedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let length = std::os::unix::fs::FileExt::read_at(&self.file, buffer, self.position)?;
        #[cfg(windows)]
        let length = std::os::windows::fs::FileExt::seek_read(&self.file, buffer, self.position)?;
        self.position += length as u64;
        Ok(length)
    }
}

impl Seek for PositionedFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(step) => self.position.saturating_add_signed(step),
            SeekFrom::End(_) => self.file.seek(to)?,
        };
        Ok(self.position)
    }
}
