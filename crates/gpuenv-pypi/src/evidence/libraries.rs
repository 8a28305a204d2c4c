//! The shared libraries that a wheel needs from outside itself, and how it gets them.
//!
//! NVIDIA's wheels put their libraries where no loader looks, and a binary with a `RUNPATH` passes
//! over the environment's C++ library for the system's. Such a wheel is installed with a small
//! module, `preload.py`, that loads the right files first.

use std::collections::BTreeSet;

use gpuenv_gpu::elf;
use gpuenv_model::facts::FACTS;
use gpuenv_store::CachedWheel;
use pep440_rs::{Version, VersionSpecifiers};
use rayon::prelude::*;

use super::classify::{is_cuda_library, row_for};

/// In a wheel's `.dist-info`: the libraries that are loaded for it, one on each line.
pub(crate) const LIBRARY_LIST: &str = "gpuenv-libraries";
const PRELOADER: &str = include_str!("preload.py");
const CXX_LIBRARY: &str = "libstdc++.so.6";
/// Later majors have dropped the suffix, as in `-cu12`, from most names.
const LAST_SUFFIXED_MAJOR: u8 = 12;

pub(crate) fn is_among(version: &Version, specifiers: &str) -> bool {
    specifiers
        .parse::<VersionSpecifiers>()
        .is_ok_and(|specifiers| specifiers.contains(version))
}

/// CUDA's libraries that a release is known to load. Their names may hold `*`.
pub fn known_libraries(name: &str, version: &Version) -> Vec<String> {
    let Some(toolkit) = row_for(name, version).and_then(|row| row.cuda) else {
        return Vec::new();
    };
    let rows = FACTS.undeclared_libraries.iter();
    rows.filter(|row| row.project == name && is_among(version, &row.versions))
        .flat_map(|row| &row.libraries)
        .map(|library| library.replace("{major}", &toolkit.major.to_string()))
        .collect()
}

/// One of NVIDIA's wheels, in the versions that hold a library.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct LibraryWheel {
    pub name: String,
    pub specifiers: String,
}

/// The wheels that hold these libraries. There are none unless the names agree on one CUDA major,
/// since a project with binaries for several picks among them at run time.
pub fn wheels_holding(libraries: &[String]) -> BTreeSet<LibraryWheel> {
    let facts = &FACTS.packages;
    let majors: BTreeSet<u8> = libraries
        .iter()
        .filter_map(|library| facts.cuda_major_of_library(library))
        .collect();
    let [major] = Vec::from_iter(majors)[..] else {
        return BTreeSet::new();
    };
    let wheel_holding = |library: &String| {
        let (_, stem) = facts
            .library_wheels
            .iter()
            .find(|(start, _)| library.starts_with(*start))?;
        let suffixed = format!("{stem}-cu{major}");
        let (name, specifiers) = if facts.separately_versioned_wheels.contains(stem) {
            let number: u8 = library.rsplit('.').next()?.parse().ok()?;
            (suffixed, format!("=={number}.*"))
        } else if major <= LAST_SUFFIXED_MAJOR {
            (suffixed, String::new())
        } else if facts.major_versioned_wheels.contains(stem) {
            (stem.clone(), format!("=={major}.*"))
        } else {
            (stem.clone(), String::new())
        };
        Some(LibraryWheel { name, specifiers })
    };
    libraries.iter().filter_map(wheel_holding).collect()
}

/// The files that make a wheel's libraries loadable, by their paths in `site-packages`. Most wheels
/// need none. They follow from the wheel alone, so a lock and a revision give the same ones.
pub fn loader_files(wheel: &CachedWheel) -> Vec<(String, Vec<u8>)> {
    if is_cuda_library(&wheel.name) {
        return Vec::new();
    }
    let members: Vec<&str> = wheel
        .members()
        .map(|(member, _)| member)
        .filter(|member| member.contains(".so"))
        .collect();
    let libraries = unreached_libraries(wheel, &members);
    if libraries.is_empty() {
        return Vec::new();
    }
    // A bundled library lies in a folder such as `project.libs`, beside the module of that name.
    let modules: BTreeSet<_> = members
        .iter()
        .filter_map(|member| member.split(['/', '.']).next())
        .collect();
    let module = format!("_gpuenv_preload_{}", wheel.name.replace('-', "_"));
    // Python runs the lines of a `.pth` file that start with `import`. JSON's lists are Python's too.
    let line = format!(
        "import {module}; {module}.install({}, {})\n",
        serde_json::json!(modules),
        serde_json::json!(libraries)
    );
    vec![
        (format!("{module}.py"), PRELOADER.into()),
        (format!("{module}.pth"), line.into()),
        (
            format!("{}/{LIBRARY_LIST}", wheel.metadata_folder),
            (libraries.join("\n") + "\n").into(),
        ),
    ]
}

/// In an order in which they can be loaded: the C++ library, and then CUDA's by name.
fn unreached_libraries(wheel: &CachedWheel, members: &[&str]) -> Vec<String> {
    let binaries: Vec<_> = members
        .par_iter()
        .filter_map(|member| elf::read_file_without_kernels(&wheel.folder.join(member)))
        .collect();
    let is_held = |library: &str| {
        members
            .iter()
            .any(|member| member.rsplit('/').next() == Some(library))
    };
    let mut libraries = BTreeSet::new();
    // torch loads NVIDIA's wheels itself.
    if !FACTS.packages.is_torch(&wheel.name) {
        for binary in &binaries {
            if !binary
                .rpath
                .iter()
                .chain(&binary.runpath)
                .any(|folder| folder.contains("nvidia/"))
            {
                let of_cuda = binary
                    .needed
                    .iter()
                    .filter(|library| FACTS.packages.cuda_libraries.contains(library));
                libraries.extend(
                    of_cuda
                        .filter(|library| !is_held(library) && !library.contains('/'))
                        .cloned(),
                );
            }
        }
    }
    let name_and_version = wheel.metadata_folder.trim_end_matches(".dist-info");
    if let Some(Ok(version)) = name_and_version.rsplit('-').next().map(str::parse) {
        libraries.extend(known_libraries(&wheel.name, &version));
    }
    let passes_over_cxx = binaries.iter().any(|binary| {
        !binary.runpath.is_empty() && binary.needed.iter().any(|library| library == CXX_LIBRARY)
    });
    passes_over_cxx
        .then(|| CXX_LIBRARY.to_owned())
        .into_iter()
        .chain(libraries)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(libraries: &[&str]) -> Vec<String> {
        let libraries: Vec<_> = libraries.iter().map(ToString::to_string).collect();
        wheels_holding(&libraries)
            .into_iter()
            .map(|wheel| wheel.name + &wheel.specifiers)
            .collect()
    }

    #[test]
    fn the_wheel_of_a_library_has_the_name_that_its_major_uses() {
        assert_eq!(
            lines(&["libcublasLt.so.12", "libcudnn*.so.8"]),
            ["nvidia-cublas-cu12", "nvidia-cudnn-cu12==8.*"]
        );
        assert_eq!(
            lines(&["libcublas.so.13", "libcudnn.so.9", "libcufft.so.12"]),
            [
                "nvidia-cublas==13.*",
                "nvidia-cudnn-cu13==9.*",
                "nvidia-cufft"
            ]
        );
        assert!(lines(&["libcudart.so.11.0", "libcudart.so.12"]).is_empty());
    }
}
