//! Leaves out the fatbin containers that hold no kernel.
//!
//! nvcc writes a container for every source file, even for one without kernels. Builds often give
//! such a file no architectures, so it gets nvcc's default. Counting it would make a library seem
//! to serve devices for which it has nothing to run.

use std::io::{Read, Seek, SeekFrom};

use gpuenv_model::kernels::Kernels;
use object::{
    Endianness,
    elf::{FileHeader64, SHF_EXECINSTR},
    read::elf::{FileHeader, SectionHeader},
};

use super::fatbin::{Container, fatbin_containers, machine_code_in, read_fatbin};

/// Real ones take 2 or 3 kB. Anything larger than this is taken for code without being read.
const LARGEST_EMPTY_MODULE: u64 = 32 * 1024;

/// Like [`read_fatbin`], but a container counts only if it may hold a kernel.
pub(crate) fn read_without_empty_modules(
    file: &mut (impl Read + Seek),
    start: u64,
    size: u64,
) -> Option<Kernels> {
    let mut all = Kernels::default();
    for container in fatbin_containers(file, start, size)? {
        let listed = read_fatbin(file, container.start, container.end - container.start)?;
        // Most containers repeat the architectures of an earlier one, and need no closer look.
        if !all.includes(&listed) && !is_empty_module(file, &container) {
            all.merge(listed);
        }
    }
    Some(all)
}

/// The machine code speaks for the PTX too, which comes from the same source and is compressed.
fn is_empty_module(file: &mut (impl Read + Seek), container: &Container) -> bool {
    let pieces = machine_code_in(file, container).unwrap_or_default();
    !pieces.is_empty()
        && pieces
            .iter()
            .all(|&(offset, size)| has_instructions(file, offset, size) == Some(false))
}

/// Machine code is an ELF file of its own. There is no answer if it is large or compressed.
fn has_instructions(file: &mut (impl Read + Seek), offset: u64, size: u64) -> Option<bool> {
    if size > LARGEST_EMPTY_MODULE {
        return None;
    }
    let mut bytes = vec![0; size as usize];
    file.seek(SeekFrom::Start(offset)).ok()?;
    file.read_exact(&mut bytes).ok()?;
    let header = FileHeader64::<Endianness>::parse(bytes.as_slice()).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.section_headers(endian, bytes.as_slice()).ok()?;
    let mut flags = sections.iter().map(|section| section.sh_flags(endian));
    Some(flags.any(|flags| flags & u64::from(SHF_EXECINSTR) != 0))
}
