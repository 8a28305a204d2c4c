//! What a request would start from on this machine.

use gpuenv_model::Target;
use rattler_conda_types::{GenericVirtualPackage, Subdir};
use url::Url;

use crate::{
    channels::{ChannelList, ChannelOptions},
    engine::Engine,
    error::Result,
    machine::NamedTarget,
    platform::platform_or_default,
};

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
        Target::Cuda(_) => machine.virtual_packages(&target)?,
    };
    let channels = ChannelList::gather(engine, &ChannelOptions::default(), &[])?;
    Ok(Overview {
        platform: machine.platform,
        target: machine.name_devices(&target),
        virtual_packages,
        channels: channels.urls().cloned().collect(),
    })
}
