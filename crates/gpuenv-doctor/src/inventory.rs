//! The packages of an environment, conda's and pip's alike, with their files and binaries.

use std::path::Path;

use gpuenv_gpu::{
    elf::{self, Binary},
    notes::Note,
};
use gpuenv_model::{CudaVersion, facts::FACTS};
use gpuenv_prefix::{Environment, InstalledFile, ListedFile, wheels::Wheel};
use gpuenv_store::DiskError;
use rattler_conda_types::RepoDataRecord;
use rayon::prelude::*;

/// A conda package, or a wheel that pip installed.
pub(crate) struct Package<'a> {
    pub name: String,
    pub version: String,
    /// `None` for a wheel.
    pub record: Option<&'a RepoDataRecord>,
    /// gpuenv knows the file that it came from, and so can put it in afresh.
    pub is_repairable: bool,
    pub files: Vec<InstalledFile>,
    pub binaries: Vec<InstalledBinary>,
    /// What all its binaries hold and need.
    pub note: Note,
}

/// An executable or shared library of a package.
pub(crate) struct InstalledBinary {
    /// Relative to the prefix.
    pub path: String,
    pub headers: Binary,
}

impl<'a> Package<'a> {
    fn from_record(
        environment: &Environment,
        record: &'a RepoDataRecord,
    ) -> Result<Self, DiskError> {
        let name = record.package_record.name.as_normalized().to_owned();
        let files = environment.files(record)?;
        let binaries = read_binaries(&environment.prefix, &files);
        let note = note_on(&name, &files, &binaries);
        Ok(Self {
            name,
            version: record.package_record.version.to_string(),
            record: Some(record),
            is_repairable: true,
            files,
            binaries,
            note,
        })
    }

    fn from_wheel(environment: &Environment, wheel: Wheel) -> Self {
        let describe = |file: ListedFile| InstalledFile {
            sha256: file.sha256.map(hex::encode),
            size_in_bytes: file.size,
            path: file.path,
            ..InstalledFile::default()
        };
        let files: Vec<_> = environment
            .listed_by_wheel(&wheel)
            .into_iter()
            .map(describe)
            .collect();
        let binaries = read_binaries(&environment.prefix, &files);
        let note = note_on(&wheel.name, &files, &binaries);
        Self {
            is_repairable: environment.has_linked(&wheel),
            name: wheel.name,
            version: wheel.version,
            record: None,
            files,
            binaries,
            note,
        }
    }

    pub(crate) fn is_wheel(&self) -> bool {
        self.record.is_none()
    }

    /// The toolkit's version, if this is one of the toolkit's parts that are numbered after it.
    pub(crate) fn toolkit_version(&self) -> Option<CudaVersion> {
        let toolkit_parts = if self.is_wheel() {
            &FACTS.packages.toolkit_wheels
        } else {
            &FACTS.packages.toolkit_versioned
        };
        if !toolkit_parts.contains(&self.name) {
            return None;
        }
        self.version_as_cuda()
    }

    /// The first two numbers of its version.
    pub(crate) fn version_as_cuda(&self) -> Option<CudaVersion> {
        let major_and_minor: Vec<&str> = self.version.split('.').take(2).collect();
        major_and_minor.join(".").parse().ok()
    }

    /// Whether it lists a file of this name, in any folder.
    pub(crate) fn has_file_named(&self, name: &str) -> bool {
        self.files.iter().any(|file| file_name(&file.path) == name)
    }
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Reads the conda packages, followed by the wheels that no conda package installed.
pub(crate) fn read_packages<'a>(
    environment: &Environment,
    records: &'a [RepoDataRecord],
) -> Result<Vec<Package<'a>>, DiskError> {
    let mut packages: Vec<Package<'a>> = records
        .par_iter()
        .map(|record| Package::from_record(environment, record))
        .collect::<Result<_, DiskError>>()?;
    let conda_files = packages
        .iter()
        .map(|package| (package.name.as_str(), package.files.as_slice()));
    let wheels = environment.wheels_given(records, conda_files);
    for wheel in wheels {
        if wheel.owner.is_none() {
            packages.push(Package::from_wheel(environment, wheel));
        }
    }
    Ok(packages)
}

fn read_binaries(prefix: &Path, files: &[InstalledFile]) -> Vec<InstalledBinary> {
    files
        .par_iter()
        .filter_map(|file| read_binary(prefix, file))
        .collect()
}

fn read_binary(prefix: &Path, file: &InstalledFile) -> Option<InstalledBinary> {
    if !elf::may_be_binary(&file.path) {
        return None;
    }
    let headers = elf::read_file(&prefix.join(&file.path))?;
    Some(InstalledBinary {
        path: file.path.clone(),
        headers,
    })
}

fn note_on(name: &str, files: &[InstalledFile], binaries: &[InstalledBinary]) -> Note {
    let is_held = |library: &str| files.iter().any(|file| file_name(&file.path) == library);
    Note::of(
        name,
        binaries
            .iter()
            .map(|binary| (binary.path.as_str(), &binary.headers)),
        is_held,
    )
}
