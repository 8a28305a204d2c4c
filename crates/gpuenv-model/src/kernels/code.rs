//! The list of the GPU code in a file or a package, and its verdict for a device.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};

use crate::{rocm::AmdCode, target::Target};

use super::architecture::Architecture;
use crate::{
    facts::FACTS,
    gpu::Gpu,
    version::{Capability, CudaVersion},
};

/// The GPU code of one file, or of all the files of a package.
// The cache stores this type as JSON, so its fields are part of a stored format.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kernels {
    /// The architectures of the machine code.
    pub sass: BTreeSet<Architecture>,
    /// The architectures of the PTX, each with the ISA version that it is written in.
    pub ptx: BTreeSet<(Architecture, CudaVersion)>,
    /// The code for AMD's GPUs. All other fields are about NVIDIA's.
    #[serde(default, skip_serializing_if = "AmdCode::is_absent")]
    pub amd: AmdCode,
    /// Some code could not be read, so what is listed here may not be all.
    incomplete: bool,
    /// For a package, the code of each library that has some, by file name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    libraries: BTreeMap<String, Self>,
}

impl Kernels {
    /// Stands for GPU code whose layout is not the known one.
    pub fn not_understood() -> Self {
        Self {
            incomplete: true,
            ..Self::default()
        }
    }

    /// The code of a package, from that of its files.
    pub fn of_package(name: &str, files: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Self {
            incomplete: FACTS.packages.hides_kernels.contains(name),
            ..Self::default()
        };
        for file in files {
            all.merge(file);
        }
        all
    }

    /// Like [`Self::of_package`], and keeps each library's code under the file name in its path.
    ///
    /// Files of one name count as one library, since they are builds among which a program chooses.
    pub fn of_libraries(
        name: &str,
        files: impl IntoIterator<Item = (impl AsRef<str>, Self)>,
    ) -> Self {
        let mut libraries: BTreeMap<String, Self> = BTreeMap::new();
        for (path, code) in files {
            let path = path.as_ref();
            if code != Self::default() && !FACTS.packages.has_borrowed_kernels(name, path) {
                let file_name = path.rsplit(['/', '\\']).next().unwrap_or(path);
                let library = libraries.entry(file_name.to_owned()).or_default();
                library.merge(code);
            }
        }
        let all = Self::of_package(name, libraries.values().cloned());
        Self { libraries, ..all }
    }

    /// The file name and the code of each of a package's libraries.
    pub fn libraries(&self) -> impl Iterator<Item = (&str, &Self)> {
        let libraries = self.libraries.iter();
        libraries.map(|(name, code)| (name.as_str(), code))
    }

    /// Whether it lists code without saying in which libraries, as older notes in the cache do.
    pub fn lacks_libraries(&self) -> bool {
        !self.is_empty() && self.libraries.is_empty()
    }

    pub fn includes(&self, other: &Self) -> bool {
        self.sass.is_superset(&other.sass) && self.ptx.is_superset(&other.ptx)
    }

    /// Whether it lists no code for NVIDIA's GPUs.
    pub fn is_empty(&self) -> bool {
        self.sass.is_empty() && self.ptx.is_empty()
    }

    pub fn merge(&mut self, other: Self) {
        self.sass.extend(other.sass);
        self.ptx.extend(other.ptx);
        self.amd.merge(other.amd);
        self.incomplete |= other.incomplete;
    }

    /// The architectures of the machine code, oldest first.
    pub fn sass(&self) -> Vec<String> {
        self.sass.iter().map(ToString::to_string).collect()
    }

    /// The architectures of the PTX, oldest first and each once.
    pub fn ptx(&self) -> Vec<String> {
        let architectures: BTreeSet<Architecture> = self
            .ptx
            .iter()
            .map(|(architecture, _isa)| *architecture)
            .collect();
        architectures.iter().map(ToString::to_string).collect()
    }

    /// The oldest driver that could compile some of the PTX for the device.
    pub fn driver_for_jit(&self, device: Capability) -> Option<CudaVersion> {
        self.ptx
            .iter()
            .filter(|(architecture, _isa)| architecture.compiles_for(device))
            .map(|(_architecture, isa)| FACTS.driver_for_ptx(*isa))
            .min()
    }

    /// The verdict for one device. There is none without GPU code, or if unread code may serve it.
    pub fn verdict_on(&self, driver: CudaVersion, device: Capability) -> Option<Verdict> {
        let has_machine_code = self
            .sass
            .iter()
            .any(|architecture| architecture.runs_as_machine_code(driver, device));
        if has_machine_code {
            return Some(Verdict::Native);
        }
        if self.incomplete || self.is_empty() {
            return None;
        }
        match self.driver_for_jit(device) {
            Some(needed) if needed <= driver => Some(Verdict::Jit),
            _ => Some(Verdict::None),
        }
    }

    /// The verdict for each of the target's devices, in their order.
    pub fn verdicts(&self, target: &Target) -> Vec<Option<Verdict>> {
        match target {
            Target::None => Vec::new(),
            Target::Cuda(gpu) => gpu
                .devices
                .iter()
                .map(|device| self.verdict_on(gpu.driver, *device))
                .collect(),
            Target::Rocm(devices) => devices
                .iter()
                .map(|device| {
                    Some(if self.amd.serves(device)? {
                        Verdict::Native
                    } else {
                        Verdict::None
                    })
                })
                .collect(),
        }
    }

    /// The worst verdict over the devices, with the weakest device that has it.
    ///
    /// There is none if the devices are not known, or if one of them has no verdict.
    pub fn verdict(&self, gpu: &Gpu) -> Option<(Verdict, Capability)> {
        let mut worst: Option<(Verdict, Capability)> = None;
        for &device in &gpu.devices {
            let verdict = self.verdict_on(gpu.driver, device)?;
            if worst.is_none_or(|so_far| (verdict, device) < so_far) {
                worst = Some((verdict, device));
            }
        }
        worst
    }

    /// The same for a package, without the devices on which nothing uses that package.
    pub fn verdict_for_package(&self, name: &str, gpu: &Gpu) -> Option<(Verdict, Capability)> {
        let mut in_use = gpu.clone();
        in_use
            .devices
            .retain(|device| !FACTS.packages.is_unused_on(name, *device));
        self.verdict(&in_use)
    }

    /// The libraries of a package that are meant for a device through PTX that the driver cannot
    /// read, as a clause that follows the package's name.
    ///
    /// A device on which the whole package fails is left to [`Self::explain_none`].
    pub fn explain_unreadable_libraries(&self, name: &str, gpu: &Gpu) -> Option<String> {
        let mut libraries = BTreeSet::new();
        let mut devices = BTreeSet::new();
        let mut driver = gpu.driver;
        for &device in &gpu.devices {
            if FACTS.packages.is_unused_on(name, device)
                || FACTS.packages.hides_kernels.contains(name)
                || self.verdict_on(gpu.driver, device) == Some(Verdict::None)
            {
                continue;
            }
            for (library, code) in self.libraries() {
                if code.verdict_on(gpu.driver, device) == Some(Verdict::None)
                    && let Some(needed) = code.driver_for_jit(device)
                {
                    libraries.insert(library);
                    devices.insert(device);
                    driver = driver.max(needed);
                }
            }
        }
        if libraries.is_empty() {
            return None;
        }
        Some(format!(
            "has only PTX for {} in {}, which needs {}",
            Vec::from_iter(devices.iter().map(|device| device.sm())).join(", "),
            Vec::from_iter(libraries).join(", "),
            FACTS.describe_driver(driver)
        ))
    }

    /// Why the verdict for a device is `none`, as a clause that follows a package's name.
    pub fn explain_none(&self, device: Capability) -> String {
        let device_name = device.sm();
        if let Some(needed) = self.driver_for_jit(device) {
            let driver = FACTS.describe_driver(needed);
            return format!("has only PTX for {device_name}, which needs {driver}");
        }
        if self.sass.is_empty() {
            return format!("has no kernels for {device_name}");
        }
        let others = self.sass().join(" ");
        format!("has no kernels for {device_name}, only for {others}")
    }
}

/// How well a device can run some GPU code. The variants are ordered from worst to best.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It would fail.
    None,
    /// The driver can compile its PTX, which makes the first start slow.
    Jit,
    /// It has machine code for the device.
    Native,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::None => "none",
            Self::Jit => "jit",
            Self::Native => "native",
        })
    }
}
