//! `--with-compat`: a newer CUDA on an old driver, through NVIDIA's forward-compatibility library.
//!
//! The option only changes the target, to one such as `12.4+13.1`. The solve then adds the library's
//! package, and activation puts it on the loader's path of the hosts that it serves.

use gpuenv_gpu::{elf::read_compat_note, probe::State};
use gpuenv_model::{
    CudaVersion, Flaw, Target,
    facts::{CompatRelease, FACTS},
    is_consumer_card,
};
use gpuenv_prefix::activation::COMPAT_VARIABLE;
use gpuenv_solve::{
    Spec,
    graph::name_of,
    targeting::{Flag, Origin},
};
use gpuenv_store::CachedPackage;
use serde::Deserialize;

use crate::{
    engine::Engine,
    error::{Error, ErrorCode, Result},
    inputs::Inputs,
    machine::parse_gpu_flag,
    plan::{PackageSource, Plan},
    records::native_platform,
};

/// What the library says of itself.
#[derive(Deserialize)]
struct CompatNote {
    #[serde(rename = "CUDA version")]
    cuda: CudaVersion,
    #[serde(rename = "driver")]
    branches: Vec<u32>,
}

impl Engine {
    /// Fails if `--with-compat` cannot work for this value of `--gpu`, or without one for this machine.
    pub fn check_compat(&self, gpu: Option<&str>) -> Result<()> {
        let machine = self.machine(native_platform()?)?;
        let text = gpu.or(self.settings().gpu.as_deref());
        let flag = text.map(|text| parse_gpu_flag("--gpu", text)).transpose()?;
        let consumer_card = match (&flag, text) {
            (Some(Flag::Target(_)), Some(text)) => {
                text.split(',').find(|card| is_consumer_card(card))
            }
            _ => machine.consumer_card(),
        };
        let refuse = |message: String| {
            Err(Error::new(ErrorCode::BadTarget, message)
                .hint("leave out `--with-compat`, and update the driver if you need a newer CUDA"))
        };
        if let Some(card) = consumer_card {
            return refuse(format!(
                "NVIDIA's forward-compatibility library does not work on GeForce cards, such as the {}",
                card.trim()
            ));
        }
        let target = machine
            .target_to_read_for(flag.as_ref(), None)
            .without_compat();
        let is_old = |driver| {
            FACTS
                .compat
                .releases
                .iter()
                .any(|release| release.cuda > driver)
        };
        match target.gpu() {
            Some(gpu) if is_old(gpu.driver) && target.clone().with_compat() == target => {
                let mut served = Vec::from_iter(
                    FACTS
                        .compat
                        .releases
                        .iter()
                        .flat_map(|release| {
                            release
                                .branches
                                .iter()
                                .filter(|branch| release.serves(**branch))
                        })
                        .map(u32::to_string),
                );
                served.sort();
                served.dedup();
                refuse(format!(
                    "no forward-compatibility library serves `{target}`; there are some for the driver branches {}",
                    served.join(", ")
                ))
            }
            _ => Ok(()),
        }
    }
}

impl Inputs {
    /// As `--with-compat`.
    pub fn add_compat(&mut self) -> Result<()> {
        if self.lists_packages() && !self.variables.contains_key(COMPAT_VARIABLE) {
            return Err(
                Error::usage("`--with-compat` cannot add to a lock or to package files")
                    .hint("give it to `gpuenv lock`"),
            );
        }
        self.variables.insert(COMPAT_VARIABLE.into(), "1".into());
        Ok(())
    }
}

/// The package that the target counts on.
pub(crate) fn spec_for(target: &Target) -> Option<Spec> {
    format!("{} =={}", FACTS.compat.package, target.compat()?.version)
        .parse()
        .ok()
}

fn library_path(release: &CompatRelease) -> String {
    format!("{}/libcuda.so.{}", FACTS.compat.folder, release.version)
}

/// Compares the facts with the downloaded library's own list. `packages` are those that the plan links.
pub(crate) fn check_download(plan: &Plan, packages: &[CachedPackage]) -> Result<()> {
    let Some((target, release)) = plan
        .target()
        .and_then(|target| Some((target, target.compat()?)))
    else {
        return Ok(());
    };
    let Some((_, package)) = plan
        .changes
        .link
        .iter()
        .zip(packages)
        .find(|(record, _)| name_of(record) == FACTS.compat.package)
    else {
        return Ok(());
    };
    let branch = target
        .gpu()
        .and_then(|gpu| FACTS.branch_of(gpu.host_driver?))
        .unwrap_or_default();
    let note = read_compat_note(&package.folder.join(library_path(release)))
        .and_then(|text| serde_json::from_slice::<CompatNote>(&text).ok());
    if note.is_some_and(|note| note.cuda == release.cuda && note.branches.contains(&branch)) {
        return Ok(());
    }
    let message = format!(
        "the library in {} {} does not say that it gives CUDA {} to driver branch {branch}",
        FACTS.compat.package, release.version, release.cuda
    );
    Err(Error::new(ErrorCode::Unsuitable, message).hint("leave out `--with-compat`"))
}

/// If the target is this very machine, has the installed library start on it.
pub(crate) fn confirm_on_this_machine(engine: &Engine, plan: &Plan) -> Result<()> {
    let is_arriving = plan
        .changes
        .link
        .iter()
        .any(|record| name_of(record) == FACTS.compat.package);
    let Some(release) = plan
        .target()
        .and_then(Target::compat)
        .filter(|_| is_arriving)
    else {
        return Ok(());
    };
    let machine = engine.machine(plan.platform)?;
    let is_stated = matches!(
        plan.source,
        PackageSource::Solve {
            origin: Origin::Stated | Origin::StatedEarlier,
            ..
        }
    ) || plan.targets.stated.is_some();
    if is_stated
        || machine.probe().library.is_none()
        || machine.probe().target() != plan.target().cloned().map(Target::without_compat)
    {
        return Ok(());
    }
    match engine
        .driver_probe()
        .ask_library(&plan.environment.prefix.join(library_path(release)))
    {
        Some(probe) if probe.state != State::Ready => {
            let message = format!(
                "the forward-compatibility library does not work on this machine: {}",
                probe.problem.as_deref().unwrap_or("it finds no device")
            );
            Err(Error::new(ErrorCode::Unsuitable, message)
                .hint("the change was undone; leave out `--with-compat`"))
        }
        _ => Ok(()),
    }
}

/// A sentence that offers the option, if `message` blames the driver for what the library would run.
pub(crate) fn offer(target: &Target, message: &str) -> Option<String> {
    let gpu = target
        .gpu_with_devices()
        .filter(|gpu| gpu.host_driver.is_none())?;
    let release = CompatRelease::for_driver(gpu.driver)?;
    let is_data_centre = gpu.devices.iter().all(|device| {
        FACTS.compat.data_centre_devices.contains(device)
            && FACTS.last_toolkit(*device) >= release.cuda
    });
    let mut versions = (gpu.driver.major..=release.cuda.major)
        .flat_map(|major| (0..10).map(move |minor| CudaVersion::new(major, minor)));
    let would_run = versions.any(|needed| {
        needed <= release.cuda && message.contains(&Flaw::OldDriver(needed).to_string())
    });
    (is_data_centre && would_run).then(|| {
        format!(
            "`--with-compat` adds a library to the environment with which this driver runs CUDA {}",
            release.cuda
        )
    })
}
