//! Writes a lock file.

use std::collections::{BTreeMap, BTreeSet};

use rattler_digest::{Sha256, parse_digest_from_hex};
use rattler_lock::{
    LockFile, LockFileBuilder, PackageHashes, PlatformData, PypiDistributionData, UrlOrPath,
    Verbatim,
};

use super::{
    model,
    model::{Lock, Locked, LockedWheel, UNKNOWN_VERSION},
};

const TITLE: &str = "# Written by `gpuenv lock`. The lines that start with `#:` are part of it.\n";

type AnyError = Box<dyn std::error::Error + Send + Sync>;

impl Lock {
    /// The text of the lock file.
    pub fn render(&self) -> Result<String, Box<dyn std::error::Error + Send + Sync>> {
        let mut builder = LockFile::builder().with_platforms(platforms(&self.entries))?;
        for entry in &self.entries {
            add_entry(&mut builder, entry)?;
        }
        let body = builder.finish().render_to_string()?;
        let comments = match &self.header {
            Some(own_header) => model::render(own_header, editable_names(&self.entries)),
            None => String::new(),
        };
        Ok(format!("{TITLE}{comments}{body}"))
    }
}

/// Each platform once, sorted by name.
fn platforms(entries: &[Locked]) -> Vec<PlatformData> {
    let by_name: BTreeMap<_, _> = entries
        .iter()
        .map(|entry| (entry.platform.as_str(), entry.platform))
        .collect();
    by_name
        .into_values()
        .map(|subdir| PlatformData {
            name: (&subdir).into(),
            subdir,
            virtual_packages: Vec::new(),
        })
        .collect()
}

fn add_entry(builder: &mut LockFileBuilder, entry: &Locked) -> Result<(), AnyError> {
    let environment = entry.environment.as_str();
    let platform = entry.platform.as_str();
    builder.set_channels(environment, entry.channels.iter().map(String::as_str));
    builder.add_environment_platform(environment, platform)?;
    for record in &entry.records {
        builder.add_conda_package(environment, platform, record.clone().into())?;
    }
    for wheel in &entry.wheels {
        builder.add_pypi_package(environment, platform, to_distribution(wheel)?.into())?;
    }
    Ok(())
}

/// The name and the version are checked here, by the types of pep508_rs and pep440_rs.
fn to_distribution(wheel: &LockedWheel) -> Result<PypiDistributionData, AnyError> {
    let version = wheel.version.as_deref().unwrap_or(UNKNOWN_VERSION);
    let sha256 = wheel
        .sha256
        .as_deref()
        .and_then(parse_digest_from_hex::<Sha256>);
    Ok(PypiDistributionData {
        name: wheel.name.parse()?,
        version: version.parse()?,
        location: Verbatim::new(wheel.location.parse::<UrlOrPath>()?),
        index_url: None,
        hash: sha256.map(PackageHashes::Sha256),
        requires_dist: Vec::new(),
        requires_python: None,
    })
}

fn editable_names(entries: &[Locked]) -> BTreeSet<String> {
    entries
        .iter()
        .flat_map(|entry| &entry.wheels)
        .filter(|wheel| wheel.is_editable)
        .map(|wheel| wheel.name.clone())
        .collect()
}
