//! What a compiled wheel was built for, so that a change of that is noticed.

use std::{collections::BTreeMap, fs, io, path::Path};

use gpuenv_manifest::{replace_file, requirements::Requirement};
use gpuenv_model::{Capability, Target, facts::FACTS};
use gpuenv_prefix::{Environment, wheels::Wheel};
use gpuenv_solve::graph::name_of;
use gpuenv_store::DiskError;
use rattler_conda_types::RepoDataRecord;
use serde::{Deserialize, Serialize};
use url::Url;

use super::plan::{PlannedWheel, WheelPlan};

/// It lies in the wheel's `.dist-info`, and so comes and goes with the wheel. The name holds the
/// format's version.
const STAMP_FILE: &str = "gpuenv-build-1.json";

/// What extensions are compiled against, and for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Basis {
    /// Each framework's build, by the name of its wheel.
    pub frameworks: BTreeMap<String, String>,
    /// `None` without a GPU.
    devices: Option<Vec<Capability>>,
}

impl Basis {
    /// `arriving` wheels take the places of installed ones.
    pub(crate) fn of(
        records: &[RepoDataRecord],
        installed: &[Wheel],
        arriving: &[PlannedWheel],
        target: Option<&Target>,
    ) -> Self {
        let mut frameworks = BTreeMap::new();
        for (package, name) in &FACTS.toolchain.frameworks {
            let of_arriving = arriving
                .iter()
                .find(|wheel| wheel.package.name == *name)
                .and_then(|wheel| Some(wheel.package.version.as_ref()?.to_string()));
            let of_pip = installed
                .iter()
                .find(|wheel| wheel.name == *name && wheel.owner.is_none())
                .map(|wheel| wheel.version.clone());
            let of_conda = records
                .iter()
                .find(|record| name_of(record) == package)
                .map(gpuenv_store::dist_name);
            if let Some(build) = of_arriving.or(of_pip).or(of_conda) {
                frameworks.insert(name.clone(), build);
            }
        }
        Self {
            frameworks,
            devices: target.and_then(Target::gpu).map(|gpu| gpu.devices.clone()),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct BuildStamp {
    /// A line of a requirements file that builds the wheel again.
    pub source: String,
    pub config_settings: Vec<String>,
    pub basis: Basis,
    pub has_kernels: bool,
}

impl BuildStamp {
    fn read(environment: &Environment, wheel: &Wheel) -> Option<Self> {
        let path = environment.prefix.join(&wheel.metadata).join(STAMP_FILE);
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }

    pub(crate) fn write(&self, environment: &Environment, wheel: &Wheel) -> io::Result<()> {
        let folder = wheel.metadata.file_name().unwrap_or_default().display();
        let path = format!("{folder}/{STAMP_FILE}");
        add_to_wheel(environment, wheel, &path, &serde_json::to_vec(self)?)
    }

    /// A clause that says what has changed under the wheel, if anything has.
    fn staleness(&self, now: &Basis) -> Option<String> {
        for (name, build) in &self.basis.frameworks {
            if now.frameworks.get(name).is_some_and(|new| new != build) {
                return Some(format!("it was built beside another {name}"));
            }
        }
        let built_for = self.basis.devices.as_deref().unwrap_or_default();
        let mut devices = now.devices.iter().flatten();
        let unserved = devices.find(|device| self.has_kernels && !built_for.contains(device))?;
        Some(format!("it was not built for {}", unserved.sm()))
    }
}

/// Writes a file that is removed with the wheel. `path` starts from `site-packages`.
pub(crate) fn add_to_wheel(
    environment: &Environment,
    wheel: &Wheel,
    path: &str,
    bytes: &[u8],
) -> io::Result<()> {
    let metadata = environment.prefix.join(&wheel.metadata);
    replace_file(&metadata.with_file_name(path), bytes)?;
    let record = fs::read_to_string(metadata.join("RECORD"))?;
    let longer = format!("{}\n{path},,\n", record.trim_end());
    replace_file(&metadata.join("RECORD"), longer.as_bytes())
}

/// A wheel that gpuenv has compiled, and that a change leaves unfit.
#[derive(Debug, Clone)]
pub struct StaleBuild {
    pub name: String,
    pub reason: String,
    pub has_kernels: bool,
    /// `None` if its source is gone.
    pub source: Option<Requirement>,
}

/// The stale builds once an environment has the conda packages `after`, and `plan`'s wheels.
pub fn stale_builds(
    environment: &Environment,
    before: &[RepoDataRecord],
    after: &[RepoDataRecord],
    plan: Option<&WheelPlan>,
    target: Option<&Target>,
) -> Result<Vec<StaleBuild>, DiskError> {
    // Without their owners, the wheels are much quicker to list.
    let unowned = environment.wheels_given(before, [].into_iter());
    let stamped: Vec<_> = unowned
        .into_iter()
        .filter_map(|wheel| Some((BuildStamp::read(environment, &wheel)?, wheel.name)))
        .collect();
    if stamped.is_empty() {
        return Ok(Vec::new());
    }
    let no_change = WheelPlan::default();
    let plan = plan.unwrap_or(&no_change);
    let stays = |name: &str| plan.remove.iter().all(|gone| gone.name != name);
    let mut staying = environment.wheels(before)?;
    staying.retain(|wheel| stays(&wheel.name));
    let now = Basis::of(after, &staying, &plan.install, target);

    let mut stale = Vec::new();
    for (stamp, name) in stamped {
        let source = Requirement::parse(&stamp.source, Path::new("")).ok();
        let is_built_anyway = plan.unresolved.iter().any(|new| {
            let is_same_place = |old: &Requirement| old.location == new.location;
            new.name.as_ref() == Some(&name)
                || (new.location.is_some() && source.as_ref().is_some_and(is_same_place))
        });
        if let Some(reason) = stamp.staleness(&now)
            && stays(&name)
            && !is_built_anyway
        {
            stale.push(StaleBuild {
                source: source.filter(is_still_there).map(|mut source| {
                    source.name = Some(name.clone());
                    source.config_settings = stamp.config_settings;
                    source
                }),
                name,
                reason,
                has_kernels: stamp.has_kernels,
            });
        }
    }
    Ok(stale)
}

fn is_still_there(source: &Requirement) -> bool {
    let url = source.location.as_ref().and_then(|text| text.parse().ok());
    url.filter(|url: &Url| url.scheme() == "file")
        .is_none_or(|url| url.to_file_path().is_ok_and(|path| path.exists()))
}
