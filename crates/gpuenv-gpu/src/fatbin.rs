//! Reads the headers of a fatbin, the format in which nvcc embeds GPU code in a binary.
//!
//! A fatbin section is a run of containers, with optional zero padding between them. A container is
//! a header followed by entries. An entry is a header followed by one piece of code. All numbers
//! are little-endian. NVIDIA does not document the layout; `scripts/compare_cuobjdump.py` checks
//! this reader against NVIDIA's own.

use std::io::{Read, Seek, SeekFrom};

use gpuenv_model::{
    Capability, CudaVersion,
    kernels::{Architecture, Kernels, Reach},
};
use object::{
    Endianness,
    elf::{FileHeader64, SHF_EXECINSTR},
    read::elf::{FileHeader, SectionHeader},
};

const CONTAINER_MAGIC: u64 = 0xBA55_ED50;
/// The part of a container's header that is read. A header may be longer.
const CONTAINER_HEADER_SIZE: usize = 16;
/// The part of an entry's header that is read. A header may be longer.
const ENTRY_HEADER_SIZE: usize = 48;
const KIND_PTX: u64 = 1;
const KIND_SASS: u64 = 2;
const FLAG_EXACT: u64 = 0x10_0000;
const FLAG_FAMILY: u64 = 0x20_0000;

struct ContainerHeader {
    magic: u64,
    header_size: u64,
    /// The size of all the entries that follow.
    entries_size: u64,
}

impl ContainerHeader {
    fn parse(bytes: &[u8; CONTAINER_HEADER_SIZE]) -> Self {
        Self {
            magic: little_endian(&bytes[0..4]),
            header_size: little_endian(&bytes[6..8]),
            entries_size: little_endian(&bytes[8..16]),
        }
    }
}

struct EntryHeader {
    kind: u64,
    header_size: u64,
    payload_size: u64,
    /// For PTX, the version of its instruction set.
    isa_minor: u8,
    isa_major: u8,
    /// The compute capability without its dot: 86 is `sm_86`.
    capability_digits: u32,
    flags: u64,
}

impl EntryHeader {
    fn parse(bytes: &[u8; ENTRY_HEADER_SIZE]) -> Self {
        Self {
            kind: little_endian(&bytes[0..2]),
            header_size: little_endian(&bytes[4..8]),
            payload_size: little_endian(&bytes[8..16]),
            isa_minor: bytes[24],
            isa_major: bytes[26],
            capability_digits: little_endian(&bytes[28..32]) as u32,
            flags: little_endian(&bytes[40..48]),
        }
    }

    /// Returns `None` if no device could have the stated capability.
    fn architecture(&self) -> Option<Architecture> {
        let capability = Capability::from_digits(self.capability_digits)?;
        if capability.major == 0 {
            return None;
        }
        let reach = if self.flags & FLAG_EXACT != 0 {
            Reach::Exact
        } else if self.flags & FLAG_FAMILY != 0 {
            Reach::Family
        } else {
            Reach::Plain
        };
        Some(Architecture::new(capability, reach))
    }
}

/// Where a container lies in its file.
pub(crate) struct Container {
    pub start: u64,
    entries_start: u64,
    pub end: u64,
}

/// Reads a run of fatbin containers. Returns `None` when the layout is not the known one.
pub fn read_fatbin(file: &mut (impl Read + Seek), start: u64, size: u64) -> Option<Kernels> {
    let mut kernels = Kernels::default();
    for container in fatbin_containers(file, start, size)? {
        let mut position = container.entries_start;
        while position < container.end {
            let entry_size = read_entry(file, position, &mut kernels)?;
            position = position.checked_add(entry_size)?;
        }
        if position > container.end {
            return None;
        }
    }
    Some(kernels)
}

/// Finds the containers of a run, without reading their entries.
pub(crate) fn fatbin_containers(
    file: &mut (impl Read + Seek),
    start: u64,
    size: u64,
) -> Option<Vec<Container>> {
    let section_end = start.checked_add(size)?;
    let mut position = start;
    let mut containers = Vec::new();
    while section_end - position >= CONTAINER_HEADER_SIZE as u64 {
        let bytes = read_at::<CONTAINER_HEADER_SIZE>(file, position)?;
        let padding = bytes.iter().take_while(|byte| **byte == 0).count();
        if padding > 0 {
            position += padding as u64;
            continue;
        }
        let header = ContainerHeader::parse(&bytes);
        if header.magic != CONTAINER_MAGIC || header.header_size < CONTAINER_HEADER_SIZE as u64 {
            return None;
        }
        let entries_start = position.checked_add(header.header_size)?;
        let end = entries_start.checked_add(header.entries_size)?;
        if end > section_end {
            return None;
        }
        containers.push(Container {
            start: position,
            entries_start,
            end,
        });
        position = end;
    }
    Some(containers)
}

/// Adds the entry to `kernels` and returns its size. An entry of an unknown kind is skipped.
fn read_entry(file: &mut (impl Read + Seek), position: u64, kernels: &mut Kernels) -> Option<u64> {
    let bytes = read_at::<ENTRY_HEADER_SIZE>(file, position)?;
    let header = EntryHeader::parse(&bytes);
    if header.header_size < ENTRY_HEADER_SIZE as u64 {
        return None;
    }
    match header.kind {
        KIND_SASS => {
            kernels.sass.insert(header.architecture()?);
        }
        KIND_PTX => {
            let isa = CudaVersion::new(header.isa_major, header.isa_minor);
            kernels.ptx.insert((header.architecture()?, isa));
        }
        _ => {}
    }
    header.header_size.checked_add(header.payload_size)
}

/// Where each piece of machine code in the container lies, as an offset and a size.
pub(super) fn machine_code_in(
    file: &mut (impl Read + Seek),
    container: &Container,
) -> Option<Vec<(u64, u64)>> {
    let mut pieces = Vec::new();
    let mut position = container.entries_start;
    while position < container.end {
        let header = EntryHeader::parse(&read_at(file, position)?);
        if header.header_size < ENTRY_HEADER_SIZE as u64 {
            return None;
        }
        let payload = position.checked_add(header.header_size)?;
        if header.kind == KIND_SASS {
            pieces.push((payload, header.payload_size));
        }
        position = payload.checked_add(header.payload_size)?;
    }
    Some(pieces)
}

fn read_at<const N: usize>(file: &mut (impl Read + Seek), offset: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    file.seek(SeekFrom::Start(offset)).ok()?;
    file.read_exact(&mut bytes).ok()?;
    Some(bytes)
}

/// Reads a number of up to eight bytes.
fn little_endian(bytes: &[u8]) -> u64 {
    let mut value: u64 = 0;
    for byte in bytes.iter().rev() {
        value = (value << 8) | u64::from(*byte);
    }
    value
}

// Leaves out the fatbin containers that hold no kernel.
//
// nvcc writes a container for every source file, even for one without kernels. Builds often give
// such a file no architectures, so it gets nvcc's default. Counting it would make a library seem
// to serve devices for which it has nothing to run.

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

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use gpuenv_model::{Target, kernels::Verdict};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const ENTRY_SIZE: usize = 72;
    const UNKNOWN_KIND: u64 = 7;

    /// An entry with a header of 64 bytes and a payload of 8. PTX is of ISA 8.8.
    fn entry(kind: u64, capability_digits: u32, flags: u64) -> [u8; ENTRY_SIZE] {
        let mut bytes = [0; ENTRY_SIZE];
        bytes[0] = kind as u8;
        bytes[4] = 64; // The header's size.
        bytes[8] = 8; // The payload's size.
        bytes[24] = 8; // The ISA's minor number.
        bytes[26] = 8; // The ISA's major number.
        bytes[28..32].copy_from_slice(&capability_digits.to_le_bytes());
        bytes[40..48].copy_from_slice(&flags.to_le_bytes());
        bytes
    }

    fn container(entries: &[[u8; ENTRY_SIZE]]) -> Vec<u8> {
        let format_version: u16 = 1;
        let entries = entries.as_flattened();
        let mut bytes: Vec<u8> = Vec::new();
        bytes.extend((CONTAINER_MAGIC as u32).to_le_bytes());
        bytes.extend(format_version.to_le_bytes());
        bytes.extend((CONTAINER_HEADER_SIZE as u16).to_le_bytes());
        bytes.extend((entries.len() as u64).to_le_bytes());
        bytes.extend(entries);
        bytes
    }

    fn read(bytes: &[u8]) -> Option<Kernels> {
        read_fatbin(&mut Cursor::new(bytes), 0, bytes.len() as u64)
    }

    #[test]
    fn verdicts_follow_the_compatibility_rules() {
        let first = container(&[
            entry(KIND_SASS, 86, 0),
            entry(KIND_SASS, 120, FLAG_EXACT),
            entry(UNKNOWN_KIND, 0, 0),
        ]);
        let padding = vec![0; 24];
        let second = container(&[entry(KIND_SASS, 100, FLAG_FAMILY), entry(KIND_PTX, 80, 0)]);
        let kernels = read(&[first, padding, second].concat()).unwrap();
        assert_eq!(kernels.sass(), ["86", "100f", "120a"]);
        let cases = [
            ("12.4,sm_89", Verdict::Native),
            ("12.4,sm_103", Verdict::Native),
            ("12.4,sm_120", Verdict::Native),
            ("12.9,sm_121", Verdict::Jit),
            ("12.9,sm_80", Verdict::Jit),
            ("12.8,sm_80", Verdict::None),
            ("12.9,sm_75,sm_86", Verdict::None),
        ];
        for (target, expected) in cases {
            let target: Target = target.parse().unwrap();
            let (verdict, _device) = kernels.verdict(target.gpu().unwrap()).unwrap();
            assert_eq!(verdict, expected, "{target}");
        }
    }

    #[test]
    fn a_truncated_container_is_not_understood() {
        let whole = container(&[entry(KIND_SASS, 70, 0), entry(KIND_SASS, 80, 0)]);
        for length in CONTAINER_HEADER_SIZE..whole.len() {
            assert!(read(&whole[..length]).is_none(), "{length}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_was_written_is_read(
            sass in prop::collection::btree_set(30u32..130, 0..8),
            padding in 0usize..40,
        ) {
            let mut bytes: Vec<u8> = Vec::new();
            for digits in &sass {
                bytes.extend(container(&[entry(KIND_SASS, *digits, 0)]));
                bytes.resize(bytes.len() + padding, 0);
            }
            let expected: Vec<_> = sass.iter().map(u32::to_string).collect();
            prop_assert_eq!(read(&bytes).unwrap().sass(), expected);
        }

        #[test]
        fn damage_adds_no_entries(
            edits in prop::collection::vec((0usize..160, any::<u8>()), 1..6),
        ) {
            let mut bytes = container(&[entry(KIND_SASS, 70, 0), entry(KIND_PTX, 80, 0)]);
            for (index, value) in edits {
                bytes[index] = value;
            }
            if let Some(kernels) = read(&bytes) {
                prop_assert!(kernels.sass.len() + kernels.ptx.len() <= 2);
            }
        }
    }
}
