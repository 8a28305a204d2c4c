//! An environment as it is now.

use std::path::PathBuf;

use gpuenv_channel::{public_url, redact};
use gpuenv_prefix::{Environment, state::Targets};
use gpuenv_solve::{Spec, graph::name_of, markers::Marker};
use gpuenv_store::{dist_name, is_damaged_record};
use rattler_conda_types::{Matches, RepoDataRecord};

use crate::{
    error::{Error, ErrorCode, Result},
    records::implied_target,
};

#[derive(Clone, Default)]
pub struct InstalledState {
    pub records: Vec<RepoDataRecord>,
    /// What has been asked for, as far as it still holds.
    pub specs: Vec<Spec>,
    pub targets: Targets,
}

impl InstalledState {
    pub(crate) fn read(environment: &Environment) -> Result<Self> {
        Self::with_records(environment, installed_records(environment)?)
    }

    /// The same, with a placeholder for each damaged record.
    pub(crate) fn read_despite_damage(environment: &Environment) -> Result<Self> {
        Self::with_records(environment, records_despite_damage(environment)?)
    }

    fn with_records(environment: &Environment, records: Vec<RepoDataRecord>) -> Result<Self> {
        let requested = requested_specs(environment, usize::MAX)?;
        let specs = requested
            .into_iter()
            .filter_map(|spec| as_it_holds(spec, &records))
            .collect();
        let targets = match environment.state()?.current() {
            Some(targets) => targets.clone(),
            None => Targets {
                solved_for: implied_target(&records),
                ..Targets::default()
            },
        };
        Ok(Self {
            records,
            specs,
            targets,
        })
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.records.iter().any(|record| name_of(record) == name)
    }
}

/// Another tool may have changed a package without telling the history. Its spec is then loosened
/// until it matches, or dropped if the package is gone.
fn as_it_holds(spec: Spec, records: &[RepoDataRecord]) -> Option<Spec> {
    // A marker states a target, whether or not a package stands for it.
    if Marker::of(&spec).is_some() {
        return Some(spec);
    }
    let installed = &records
        .iter()
        .find(|record| name_of(record) == spec.name)?
        .package_record;
    if spec.matcher.matches(installed) {
        return Some(spec);
    }
    let loosened = spec.at_any_version();
    if loosened.matcher.matches(installed) {
        Some(loosened)
    } else {
        spec.name.parse().ok()
    }
}

/// An environment's records, without the credentials that another tool may have left in them.
pub fn installed_records(environment: &Environment) -> Result<Vec<RepoDataRecord>> {
    let records = records_despite_damage(environment)?;
    match records.iter().find(|record| is_damaged_record(record)) {
        Some(damaged) => {
            let message = describe_damage(environment, damaged);
            Err(Error::new(ErrorCode::BadFile, message).hint(mending_hint(environment)))
        }
        None => Ok(records),
    }
}

pub(crate) fn describe_damage(environment: &Environment, placeholder: &RepoDataRecord) -> String {
    format!(
        "the record {} is damaged",
        record_path(environment, placeholder).display()
    )
}

pub(crate) fn record_path(environment: &Environment, record: &RepoDataRecord) -> PathBuf {
    let file_name = format!("{}.json", dist_name(record));
    environment.prefix.join("conda-meta").join(file_name)
}

pub(crate) fn mending_hint(environment: &Environment) -> String {
    let prefix = environment.prefix.to_string_lossy();
    let prefix = shlex::try_quote(&prefix).unwrap_or_default();
    format!("`gpuenv doctor -p {prefix} --fix` installs its package again")
}

/// As [`installed_records`], with a placeholder for each damaged record.
pub(crate) fn records_despite_damage(environment: &Environment) -> Result<Vec<RepoDataRecord>> {
    let mut records = environment.records_despite_damage()?;
    for record in &mut records {
        record.url = public_url(&record.url);
        record.channel = record.channel.as_deref().map(redact);
    }
    Ok(records)
}

/// The specs in force after the first `revisions` revisions.
pub(crate) fn requested_specs(environment: &Environment, revisions: usize) -> Result<Vec<Spec>> {
    Ok(environment.history()?.requested(
        revisions,
        |text| text.parse().ok(),
        |spec: &Spec| &spec.name,
    ))
}
