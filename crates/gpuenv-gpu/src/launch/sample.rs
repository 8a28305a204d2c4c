//! Picks a few of a package's fatbins, of which a library can hold thousands, for the driver.

use std::{
    cmp::Reverse,
    fs::File,
    path::{Path, PathBuf},
};

use gpuenv_model::{Capability, CudaVersion, facts::FACTS, kernels::Kernels};
use object::{
    Endianness, ReadCache,
    elf::FileHeader64,
    read::elf::{FileHeader, SectionHeader},
};

use super::protocol::FatbinPlace;
use crate::{
    elf,
    fatbin::{fatbin_containers, read_without_empty_modules},
};

/// The code in `__nv_relfatbin` has to be linked first, so the driver cannot load it as it is.
const LOADABLE_SECTION: &[u8] = b".nv_fatbin";
const MOST_FATBINS_PER_PACKAGE: usize = 8;

/// One container of GPU code, which the driver can load by itself.
#[derive(Debug, Clone)]
pub struct Fatbin {
    pub place: FatbinPlace,
    pub kernels: Kernels,
}

/// The GPU code of a package.
#[derive(Debug)]
pub struct PackageCode {
    pub name: String,
    /// All of it, loadable or not.
    pub kernels: Kernels,
    /// The driver's verdict depends on a fatbin's list of architectures, so this has one fatbin for
    /// each such list. It is the smallest, which takes the least time to compile.
    fatbins: Vec<Fatbin>,
}

impl PackageCode {
    /// Reads a package's files, whose paths start from `prefix`. `None` if they hold no GPU code.
    pub fn read(name: &str, prefix: &Path, files: &[String]) -> Option<Self> {
        let mut of_each_file = Vec::new();
        let mut fatbins = Vec::new();
        for file in files {
            if !elf::may_be_binary(file) || FACTS.packages.has_borrowed_kernels(name, file) {
                continue;
            }
            let path = prefix.join(file);
            let Some(binary) = elf::read_file(&path) else {
                continue;
            };
            if !binary.kernels.is_empty() {
                for fatbin in loadable_fatbins(path).unwrap_or_default() {
                    keep_smallest_of_its_kind(&mut fatbins, fatbin);
                }
            }
            of_each_file.push(binary.kernels);
        }
        let kernels = Kernels::of_package(name, of_each_file);
        if kernels.is_empty() {
            return None;
        }
        Some(Self {
            name: name.to_owned(),
            kernels,
            fatbins,
        })
    }

    /// The fatbins to load on a device. Those that should suit it best come first.
    pub fn sample(&self, driver: CudaVersion, device: Capability) -> Vec<&Fatbin> {
        let mut sample: Vec<_> = self.fatbins.iter().collect();
        sample.sort_by_key(|fatbin| Reverse(fatbin.kernels.verdict_on(driver, device)));
        sample.truncate(MOST_FATBINS_PER_PACKAGE);
        sample
    }
}

fn keep_smallest_of_its_kind(kept: &mut Vec<Fatbin>, fatbin: Fatbin) {
    match kept.iter_mut().find(|kept| kept.kernels == fatbin.kernels) {
        Some(kept) if fatbin.place.size < kept.place.size => *kept = fatbin,
        Some(_) => {}
        None => kept.push(fatbin),
    }
}

fn loadable_fatbins(path: PathBuf) -> Option<Vec<Fatbin>> {
    let cache = ReadCache::new(File::open(&path).ok()?);
    let header = FileHeader64::<Endianness>::parse(&cache).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, &cache).ok()?;
    let (_index, section) = sections.section_by_name(endian, LOADABLE_SECTION)?;
    let (section_start, section_size) = section.file_range(endian)?;

    let mut file = cache.into_inner();
    let mut fatbins = Vec::new();
    for container in fatbin_containers(&mut file, section_start, section_size)? {
        let (offset, size) = (container.start, container.end - container.start);
        let kernels = read_without_empty_modules(&mut file, offset, size)?;
        if !kernels.is_empty() {
            let file = path.clone();
            let place = FatbinPlace { file, offset, size };
            fatbins.push(Fatbin { place, kernels });
        }
    }
    Some(fatbins)
}
