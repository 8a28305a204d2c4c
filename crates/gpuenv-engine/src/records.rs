//! What packages' records say, without a solve.

use std::env;

use gpuenv_index::name_of_spec;
use gpuenv_model::{CudaVersion, Gpu, Target, Variant, facts::FACTS};
use gpuenv_solve::{
    Choice, Kinds, Spec,
    graph::{self, name_of},
    variant_of,
};
use rattler_conda_types::{RepoDataRecord, Subdir};

use crate::error::{Error, ErrorCode, Result};

/// Whether the record is a GPU build by its own fields, and so may hold kernels itself.
pub(crate) fn is_gpu_build(record: &RepoDataRecord) -> bool {
    let (variant, _) = variant_of(&record.package_record);
    variant.is_for_gpu()
}

/// Among packages that were not solved for, those whose variant matters to the user: frameworks
/// first, then what is asked for, or what nothing else needs.
pub(crate) fn given_choices(
    records: &[RepoDataRecord],
    specs: &[Spec],
    reason: &str,
) -> Vec<Choice> {
    let requested = specs.iter().map(|spec| spec.name.as_str());
    let mut names: Vec<_> = FACTS
        .packages
        .frameworks
        .iter()
        .map(String::as_str)
        .collect();
    names.extend(requested.clone());
    names.extend(graph::unexplained(records, requested));

    let kinds = Kinds::of(records);
    let mut choices: Vec<Choice> = Vec::new();
    for name in names {
        let kind = kinds.get(name);
        let matters = kind.variant != Variant::Neutral && !kind.is_part_of_cuda;
        if matters
            && choices.iter().all(|choice| choice.name != name)
            && let Some(record) = records.iter().find(|record| name_of(record) == name)
        {
            choices.push(Choice {
                name: name.to_owned(),
                version: record.package_record.version.to_string(),
                variant: kind.variant,
                toolkit: kind.toolkit,
                reason: reason.to_owned(),
            });
        }
    }
    choices
}

/// The newest toolkit among the records.
pub fn toolkit_of(records: &[RepoDataRecord]) -> Option<CudaVersion> {
    let toolkit = |record: &RepoDataRecord| {
        let (_, range) = variant_of(&record.package_record);
        range?.toolkit()
    };
    records.iter().filter_map(toolkit).max()
}

/// Packages that need the driver were installed for one that runs their toolkit.
pub(crate) fn implied_target(records: &[RepoDataRecord]) -> Option<Target> {
    let mut dependencies = records
        .iter()
        .flat_map(|record| &record.package_record.depends);
    if !dependencies.any(|spec| name_of_spec(spec) == "__cuda") {
        return None;
    }
    Some(Target::Cuda(Gpu::new(toolkit_of(records)?, [])))
}

/// In bytes. A record that gives no size counts for nothing.
pub fn download_size<'a>(records: impl IntoIterator<Item = &'a RepoDataRecord>) -> u64 {
    records
        .into_iter()
        .filter_map(|record| record.package_record.size)
        .fold(0, u64::saturating_add)
}

pub fn native_platform() -> Result<Subdir> {
    Subdir::current().ok_or_else(|| {
        Error::usage("conda has no packages for this system").hint("name one with `--platform`")
    })
}

/// The stated platform, else `CONDA_SUBDIR`, else this machine's.
pub(crate) fn platform_or_default(stated: Option<Subdir>) -> Result<Subdir> {
    let from_variable = match env::var("CONDA_SUBDIR") {
        Ok(name) if !name.is_empty() => {
            let refuse =
                |error| Error::new(ErrorCode::BadSetting, format!("CONDA_SUBDIR: {error}"));
            Some(name.parse::<Subdir>().map_err(refuse)?)
        }
        _ => None,
    };
    stated.or(from_variable).map_or_else(native_platform, Ok)
}

/// The stated platform, else the one that the records are for, else the default.
pub fn platform_of(records: &[RepoDataRecord], stated: Option<Subdir>) -> Result<Subdir> {
    let mut subdirs = records
        .iter()
        .filter_map(|record| record.package_record.subdir.parse().ok());
    platform_or_default(stated.or_else(|| subdirs.find(|subdir| *subdir != Subdir::NoArch)))
}
