//! What an environment holds.

use gpuenv_model::{Warning, WarningCode};
use gpuenv_prefix::{Environment, wheels::Wheel};
use gpuenv_store::is_damaged_record;
use rattler_conda_types::RepoDataRecord;

use crate::{
    engine::Engine,
    environments::{describe_damage, mending_hint, records_despite_damage},
    error::Result,
};

pub struct Listing {
    /// A damaged record is warned of, and has a [stand-in](is_damaged_record).
    pub records: Vec<RepoDataRecord>,
    /// Those that no conda package installed.
    pub wheels: Vec<Wheel>,
}

/// Finding the wheels takes a second look at every record, so it is done only `with_wheels`.
pub fn list(engine: &Engine, environment: &Environment, with_wheels: bool) -> Result<Listing> {
    let _read_guard = engine.read_guard(environment)?;
    let records = records_despite_damage(environment)?;
    for damaged in records.iter().filter(|record| is_damaged_record(record)) {
        let damage = describe_damage(environment, damaged);
        let message = format!("{damage}; {}", mending_hint(environment));
        engine.warn(Warning::new(WarningCode::DamagedRecord, message));
    }
    let mut wheels = Vec::new();
    if with_wheels {
        wheels = environment.wheels(&records)?;
        wheels.retain(|wheel| wheel.owner.is_none());
    }
    Ok(Listing { records, wheels })
}
