//! Which platform packages are for.

use std::env;

use rattler_conda_types::{RepoDataRecord, Subdir};

use crate::error::{Error, ErrorCode, Result};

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
