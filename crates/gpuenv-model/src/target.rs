//! The machine that an environment is for, and how it is written as text.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use std::collections::BTreeSet;

use crate::{
    cards::capability_of_card,
    facts::FACTS,
    gpu::Gpu,
    rocm::TargetId,
    variant::Variant,
    version::{Capability, CudaVersion},
};

/// A number above this is taken for neither a CUDA version nor a driver's own number.
const HIGHEST_DRIVER_BRANCH: u32 = 9999;

/// The machine that an environment is for.
///
/// As text it is `none`, or a driver's CUDA version followed by any devices: `13.0,v100,sm_90`.
/// For devices alone, as in `v100`, a driver is assumed. `12.4+13.1` is a driver for CUDA 12.4 under
/// a forward-compatibility library for 13.1. AMD's devices stand alone, as in `mi300x,gfx90a`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Target {
    None,
    Cuda(Gpu),
    /// Sorted, each once, and never empty.
    Rocm(Vec<TargetId>),
}

/// Why a text is not a target.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum TargetError {
    #[error("`{text}` is a driver number, not a CUDA version; that driver supports CUDA {cuda}")]
    DriverNumber { text: String, cuda: CudaVersion },
    #[error("`{0}` is not a CUDA version such as 12.4")]
    Version(String),
    #[error(
        "`{0}` is neither a compute capability such as sm_86 nor a known card such as a100, mi300x or gfx942"
    )]
    Device(String),
    #[error(
        "`{0}` is an AMD GPU, and cannot share a target with a CUDA version \
         or an NVIDIA card; a lock takes one `--gpu` for each"
    )]
    TwoVendors(String),
}

impl Target {
    /// The NVIDIA GPU, for the rules that are about CUDA.
    pub fn gpu(&self) -> Option<&Gpu> {
        match self {
            Self::None | Self::Rocm(_) => None,
            Self::Cuda(gpu) => Some(gpu),
        }
    }

    /// The kind of build that uses the target's GPU.
    pub fn gpu_variant(&self) -> Option<Variant> {
        match self {
            Self::None => None,
            Self::Cuda(_) => Some(Variant::CUDA),
            Self::Rocm(_) => Some(Variant::ROCM),
        }
    }

    pub fn has_gpu(&self) -> bool {
        self.gpu_variant().is_some()
    }

    /// The names of its devices, of any vendor. Kernels can be judged only if there are some.
    pub fn device_names(&self) -> Vec<String> {
        match self {
            Self::None => Vec::new(),
            Self::Cuda(gpu) => gpu.devices.iter().map(|device| device.sm()).collect(),
            Self::Rocm(devices) => devices.iter().map(ToString::to_string).collect(),
        }
    }

    pub fn knows_devices(&self) -> bool {
        !self.device_names().is_empty()
    }

    /// The NVIDIA GPU, if its devices are known. Kernels can be judged only against known devices.
    pub fn gpu_with_devices(&self) -> Option<&Gpu> {
        self.gpu().filter(|gpu| !gpu.devices.is_empty())
    }
}

/// Reads a driver's CUDA version. A patch number is allowed and dropped.
pub fn parse_driver(text: &str) -> Result<CudaVersion, TargetError> {
    let text = text.trim();
    let not_a_version = || TargetError::Version(text.to_owned());
    let numbers: Vec<u32> = text
        .split('.')
        .map(str::parse)
        .collect::<Result<_, _>>()
        .map_err(|_| not_a_version())?;
    if let Some(version) = as_cuda_version(&numbers) {
        return Ok(version);
    }
    match cuda_of_driver_number(&numbers) {
        Some(cuda) => Err(TargetError::DriverNumber {
            text: text.to_owned(),
            cuda,
        }),
        None => Err(not_a_version()),
    }
}

fn as_cuda_version(numbers: &[u32]) -> Option<CudaVersion> {
    let (major, minor) = match *numbers {
        [major] => (major, 0),
        [major, minor] | [major, minor, _] => (major, minor),
        _ => return None,
    };
    if !(1..=99).contains(&major) || minor > 99 {
        return None;
    }
    Some(CudaVersion::new(major as u8, minor as u8))
}

/// The CUDA version of a driver that is given by its own number, such as 535.104.05.
fn cuda_of_driver_number(numbers: &[u32]) -> Option<CudaVersion> {
    let branch = *numbers.first()?;
    if branch > HIGHEST_DRIVER_BRANCH {
        return None;
    }
    FACTS.cuda_of_driver_branch(branch)
}

/// Whether a target's text leaves out the driver. A number at its start is always the driver's.
pub fn names_only_devices(text: &str) -> bool {
    let text = text.trim();
    let is_word = ["none", "auto"]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word));
    !is_word && text.starts_with(|first: char| first.is_ascii_alphabetic())
}

/// Reads `sm_86`, `sm86`, `8.6`, `86` or a card's name.
pub fn parse_device(text: &str) -> Result<Capability, TargetError> {
    let text = text.trim();
    let name = text.to_ascii_lowercase().replace([' ', '-', '_'], "");
    parse_capability(&name)
        .or_else(|| capability_of_card(text))
        .ok_or_else(|| TargetError::Device(text.to_owned()))
}

fn parse_capability(name: &str) -> Option<Capability> {
    let number = name.strip_prefix("sm").unwrap_or(name);
    // The suffix of `sm_90a` or `sm_100f` describes compiled code, not a device.
    let number = number.trim_end_matches(['a', 'f']);
    let capability = match number.parse::<u32>() {
        Ok(digits) => Capability::from_digits(digits)?,
        Err(_) => number.parse::<Capability>().ok()?,
    };
    if !(1..=99).contains(&capability.major) || capability.minor > 9 {
        return None;
    }
    Some(capability)
}

impl FromStr for Target {
    type Err = TargetError;

    fn from_str(text: &str) -> Result<Self, TargetError> {
        if text.trim().eq_ignore_ascii_case("none") {
            return Ok(Self::None);
        }
        let mut parts = text.split(',');
        if let Some(amd) = parts
            .clone()
            .find(|part| TargetId::of_device(part).is_some())
        {
            let refuse = |part: &str| match parse_device(part) {
                Err(unknown) if parse_driver(part).is_err() => unknown,
                _ => TargetError::TwoVendors(amd.trim().to_owned()),
            };
            let devices = parts.map(|part| TargetId::of_device(part).ok_or_else(|| refuse(part)));
            return Ok(Self::Rocm(Vec::from_iter(
                devices.collect::<Result<BTreeSet<_>, _>>()?,
            )));
        }
        if names_only_devices(text) {
            let devices = parts.map(parse_device).collect::<Result<_, _>>()?;
            return Ok(Self::Cuda(Gpu::with_assumed_driver(devices)));
        }
        let drivers = parts.next().unwrap_or_default();
        let (host_driver, driver) = match drivers.split_once('+') {
            Some((host, library)) => (Some(parse_driver(host)?), parse_driver(library)?),
            None => (None, parse_driver(drivers)?),
        };
        let devices = parts.map(parse_device).collect::<Result<Vec<_>, _>>()?;
        Ok(Self::Cuda(Gpu {
            host_driver,
            ..Gpu::new(driver, devices)
        }))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gpu = match self {
            Self::None => return f.write_str("none"),
            Self::Rocm(_) => return f.write_str(&self.device_names().join(",")),
            Self::Cuda(gpu) => gpu,
        };
        if let Some(host_driver) = gpu.host_driver {
            write!(f, "{host_driver}+")?;
        }
        write!(f, "{}", gpu.driver)?;
        for device in &gpu.devices {
            write!(f, ",{}", device.sm())?;
        }
        Ok(())
    }
}

impl TryFrom<String> for Target {
    type Error = TargetError;

    fn try_from(text: String) -> Result<Self, TargetError> {
        text.parse()
    }
}

impl From<Target> for String {
    fn from(target: Target) -> String {
        target.to_string()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn spellings_agree() {
        for text in ["13.0,v100,h100", "13, sm_90 ,7.0", "13.0.1,SM90a,V-100,70"] {
            assert_eq!(
                text.parse::<Target>().unwrap().to_string(),
                "13.0,sm_70,sm_90"
            );
        }
    }

    #[test]
    fn devices_alone_get_a_driver_that_knows_them() {
        let cases = [
            ("v100", "12.2,sm_70"),
            ("sm_70,RTX 5090", "12.8,sm_70,sm_120"),
            ("b300", "12.9,sm_103"),
            ("7.0", "7.0"),
        ];
        for (text, target) in cases {
            assert_eq!(text.parse::<Target>().unwrap().to_string(), target);
        }
    }

    #[test]
    fn a_driver_number_is_translated() {
        let error = "535.104.05".parse::<Target>().unwrap_err();
        assert_eq!(
            error,
            TargetError::DriverNumber {
                text: "535.104.05".into(),
                cuda: CudaVersion::new(12, 2)
            }
        );
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["0", "banana", "", "12.4,", "12.4,sm_0", "12.x", "124"] {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 2000,
            ..Default::default()
        })]

        #[test]
        fn what_parses_prints_as_itself(
            text in "[0-9]{1,3}(\\.[0-9]{1,3}){0,2}(,(sm_)?[0-9.ahé]{1,4}){0,3}",
        ) {
            if let Ok(target) = text.parse::<Target>() {
                prop_assert_eq!(target.to_string().parse::<Target>(), Ok(target));
            }
        }
    }
}
