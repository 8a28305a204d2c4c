//! Where sources are built, and with what.

use std::path::Path;

use gpuenv_model::Target;
use gpuenv_prefix::Environment;
use rattler_conda_types::RepoDataRecord;

use crate::{event::Event, network::WheelNetwork};

pub struct BuildSite<'a> {
    pub environment: &'a Environment,
    /// The conda packages that it holds.
    pub records: &'a [RepoDataRecord],
    pub target: Option<&'a Target>,
    pub uv: &'a Path,
    pub network: &'a WheelNetwork,
    pub report: &'a dyn Fn(Event<'_>),
}
