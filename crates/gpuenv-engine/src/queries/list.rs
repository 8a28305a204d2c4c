//! What an environment holds, and what a request would start from.

use gpuenv_model::{Target, Warning, WarningCode};
use gpuenv_prefix::{Environment, wheels::Wheel};
use gpuenv_store::is_damaged_record;
use rattler_conda_types::{GenericVirtualPackage, RepoDataRecord, Subdir};
use url::Url;

use crate::{
    channels::{ChannelList, ChannelOptions},
    engine::Engine,
    environments::{describe_damage, mending_hint, records_despite_damage},
    error::Result,
    machine::NamedTarget,
    records::platform_or_default,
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

pub struct Overview {
    pub platform: Subdir,
    pub target: NamedTarget,
    pub virtual_packages: Vec<GenericVirtualPackage>,
    /// Highest priority first, without credentials.
    pub channels: Vec<Url>,
}

pub fn overview(engine: &Engine) -> Result<Overview> {
    let machine = engine.machine(platform_or_default(None)?)?;
    let target = machine.target_to_read_for(None, None);
    let virtual_packages = match target {
        Target::None => machine.virtual_packages_without_target()?,
        Target::Cuda(_) | Target::Rocm(_) => machine.virtual_packages(&target)?,
    };
    let channels = ChannelList::gather(engine, &ChannelOptions::default(), &[])?;
    Ok(Overview {
        platform: machine.platform,
        target: machine.name_devices(&target),
        virtual_packages,
        channels: channels.urls().cloned().collect(),
    })
}
