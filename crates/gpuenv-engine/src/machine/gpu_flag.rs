//! A target as the user states it, and as a person knows it.

use std::{fmt, fmt::Display, path::Path};

use gpuenv_gpu::probe::{Device, Probe, State};
use gpuenv_model::{Target, TargetError, Warning, WarningCode, facts::FACTS, names_only_devices};
use gpuenv_solve::targeting::Flag;

use crate::error::{Error, ErrorCode, Result};

const TARGET_FORMS: &str = "a target is `auto`, `none`, `a100`, `12.4`, `12.4,sm_86`, \
    `13.0,v100,h100`, `mi300x` or `@FILE`";

/// Reads the value of `--gpu` or of the `gpu` setting. An error names `source` as its origin.
pub fn parse_gpu_flag(source: &str, text: &str) -> Result<Flag> {
    if let Some(path) = text.strip_prefix('@') {
        return Ok(Flag::Target(read_saved_probe(Path::new(path))?));
    }
    if text.trim().eq_ignore_ascii_case("auto") {
        return Ok(Flag::Auto);
    }
    let target = text
        .parse()
        .map_err(|error| bad_target(source, error, TARGET_FORMS))?;
    Ok(Flag::Target(target))
}

/// The warning for a target that names devices and no driver.
pub(crate) fn assumed_driver_warning(text: &str) -> Option<Warning> {
    if !names_only_devices(text) {
        return None;
    }
    let driver = text.parse::<Target>().ok()?.gpu()?.driver;
    let message = format!(
        "`{text}` names no driver, so {} is assumed. Put the version that `nvidia-smi` shows \
         first, as in `{driver},{text}`",
        FACTS.describe_driver(driver)
    );
    Some(Warning::new(WarningCode::AssumedTarget, message))
}

/// `valid_forms` is the hint, unless the error has a better one.
pub(super) fn bad_target(source: &str, error: TargetError, valid_forms: &str) -> Error {
    let hint = match &error {
        TargetError::DriverNumber { cuda, .. } => format!("give {source} the value {cuda}"),
        _ => valid_forms.to_owned(),
    };
    Error::new(ErrorCode::BadTarget, format!("{source}: {error}")).hint(hint)
}

fn read_saved_probe(path: &Path) -> Result<Target> {
    let refuse = |cause: &dyn Display| {
        Error::new(
            ErrorCode::BadTarget,
            format!("--gpu @{}: {cause}", path.display()),
        )
        .hint("make the file with `gpuenv gpu --json` on a machine whose GPU works")
    };
    let text = gpuenv_manifest::read_text(path).map_err(|error| refuse(&error.cause))?;
    let probe: Probe = serde_json::from_str(&text).map_err(|error| refuse(&error))?;
    if probe.state == State::Broken
        && let Some(problem) = &probe.problem
    {
        return Err(refuse(&format!(
            "that machine's driver was broken: {problem}"
        )));
    }
    Ok(probe.target().unwrap_or(Target::None))
}

/// A target with its devices' names, which are known only if they are this machine's.
///
/// It displays as "NVIDIA A100 (sm_80), driver supports CUDA 12.4".
#[derive(Debug, Clone)]
pub struct NamedTarget {
    pub target: Target,
    pub(super) devices: Vec<Device>,
}

impl fmt::Display for NamedTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gpu = match &self.target {
            Target::None => return f.write_str("no GPU"),
            Target::Rocm(_) => return write!(f, "AMD {}", self.target.device_names().join(", ")),
            Target::Cuda(gpu) => gpu,
        };
        for capability in &gpu.devices {
            let mut devices = self.devices.iter();
            match devices
                .find(|device| device.compute_capability == *capability && !device.name.is_empty())
            {
                Some(device) => write!(f, "{} ({}), ", device.name, capability.sm())?,
                None => write!(f, "{}, ", capability.sm())?,
            }
        }
        if gpu.is_jetson() {
            f.write_str("a Jetson, ")?;
        }
        match gpu.host_driver {
            Some(host) => write!(
                f,
                "driver supports CUDA {host}, and {} with the forward-compatibility library",
                gpu.driver
            ),
            None => write!(f, "driver supports CUDA {}", gpu.driver),
        }
    }
}
