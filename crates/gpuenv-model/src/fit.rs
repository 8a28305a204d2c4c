//! Whether one build runs on one target.
//!
//! This is the only place that decides it. conda's solver asks before it tries a build, the choice
//! of wheels asks of each answer, and [`audit`](crate::audit) asks of a whole environment.

use std::{fmt, sync::Arc};

use crate::{
    facts::{FACTS, WheelRow},
    gpu::Gpu,
    kernels::{Kernels, Verdict},
    rocm::{RocmIndex, TargetId},
    target::Target,
    variant::Variant,
    version::{Capability, CudaVersion},
};

/// What is known of a build, be it a conda package or a wheel.
#[derive(Debug, Clone, Default)]
pub struct BuildFacts {
    pub variant: Variant,
    /// The CUDA release that it was built with, if more than the major version is known.
    pub toolkit: Option<CudaVersion>,
    /// The oldest CUDA release that it works with.
    pub oldest_toolkit: Option<CudaVersion>,
    /// It hands PTX to the driver, which cannot read that of a newer release than its own.
    pub hands_ptx_to_driver: bool,
    /// It is one of the vendor's own libraries. Its users may never call the code that it lacks.
    pub is_library: bool,
    /// It is of no use without its vendor's GPU. Other GPU builds go on working on the CPU.
    pub needs_its_gpu: bool,
    /// The index of PyTorch's that it is from, if that is one for ROCm.
    pub rocm_index: Option<&'static RocmIndex>,
    /// The oldest device that this release supports, where that is newer than its toolkit's.
    pub device_floor: Option<Capability>,
    /// The oldest device that the builds on its index have code for.
    pub oldest_device_of_index: Option<Capability>,
    /// What the facts file says of its code.
    pub row: Option<&'static WheelRow>,
    /// The code in its binaries, once those have been read. This outranks the two fields above.
    pub kernels: Option<Arc<Kernels>>,
    /// What its own metadata demands in vain, as a dependency on `__glibc` can.
    pub unmet_demand: Option<Flaw>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fit {
    Runs,
    /// It runs, but slowly, in part, or without the GPU.
    Degraded(Flaw),
    Fails(Flaw),
    /// Nothing speaks against it, but its GPU code has not been seen.
    Unknown,
}

/// What is wrong with a build on a target. As text it is a clause that follows the build's name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Flaw {
    /// It needs a driver that supports this CUDA release.
    OldDriver(CudaVersion),
    /// A device is ruled out by the build's toolkit, release or metadata.
    Device(String),
    /// The system lacks something other than a GPU, or is of another platform.
    System(String),
    NoKernels {
        clause: String,
        /// It has PTX for the device, which a newer driver could compile.
        needs_newer_driver: bool,
        /// The facts file says so, and no download is needed to know it.
        is_foreseen: bool,
    },
    /// The driver has to compile its PTX for this device.
    OnlyPtx(Capability),
    /// Its toolkit is older than a device, and so cannot have made machine code for that.
    Predates {
        toolkit: CudaVersion,
        device: Capability,
    },
    /// Some of its libraries need a newer driver than the rest.
    UnreadableLibraries(String),
    CpuBuild,
    NoGpu,
    /// It is a build of this kind, and the target has no GPU of that vendor.
    OtherVendor(Variant),
}

impl BuildFacts {
    /// A build that was made with this CUDA release, and works with no older one.
    pub fn for_cuda(toolkit: CudaVersion) -> Self {
        Self {
            variant: Variant::CUDA,
            toolkit: Some(toolkit),
            oldest_toolkit: Some(toolkit),
            ..Self::default()
        }
    }

    pub fn cuda_major(&self) -> Option<u8> {
        self.toolkit
            .or(self.oldest_toolkit)
            .map(|toolkit| toolkit.major)
    }
}

impl Fit {
    pub fn flaw(&self) -> Option<&Flaw> {
        match self {
            Self::Degraded(flaw) | Self::Fails(flaw) => Some(flaw),
            Self::Runs | Self::Unknown => None,
        }
    }

    pub fn failure(self) -> Option<Flaw> {
        match self {
            Self::Fails(flaw) => Some(flaw),
            Self::Runs | Self::Degraded(_) | Self::Unknown => None,
        }
    }
}

impl Flaw {
    /// Whether it lies in the build's own GPU code, and not in what a whole toolkit shares.
    pub fn is_about_kernels(&self) -> bool {
        matches!(
            self,
            Self::NoKernels { .. } | Self::OnlyPtx(_) | Self::UnreadableLibraries(_)
        )
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OldDriver(needed) => write!(f, "needs {}", FACTS.describe_driver(*needed)),
            Self::Device(clause)
            | Self::System(clause)
            | Self::NoKernels { clause, .. }
            | Self::UnreadableLibraries(clause) => f.write_str(clause),
            Self::OnlyPtx(device) => write!(f, "has only PTX for {}", device.sm()),
            Self::Predates { toolkit, device } => write!(
                f,
                "was built with CUDA {toolkit}, which predates {}",
                device.sm()
            ),
            Self::CpuBuild => f.write_str("is a CPU build"),
            Self::OtherVendor(variant) => write!(f, "is a {variant} build"),
            Self::NoGpu => f.write_str("needs an NVIDIA GPU"),
        }
    }
}

/// Judges the build of the package `name`.
pub fn fit(name: &str, build: &BuildFacts, target: &Target) -> Fit {
    let on_target = match target {
        Target::None if build.variant == Variant::CUDA => Fit::Degraded(Flaw::NoGpu),
        Target::None | Target::Cuda(_) if build.variant == Variant::ROCM => {
            Fit::Degraded(Flaw::OtherVendor(Variant::ROCM))
        }
        Target::None => Fit::Runs,
        Target::Rocm(devices) => fit_on_amd(build, devices),
        Target::Cuda(gpu) => fit_on_nvidia(name, build, gpu),
    };
    match (&build.unmet_demand, on_target) {
        (_, failure @ Fit::Fails(_)) => failure,
        (Some(Flaw::NoGpu), _) => Fit::Degraded(Flaw::NoGpu),
        (Some(flaw), _) => Fit::Fails(flaw.clone()),
        (None, other) => other,
    }
}

fn fit_on_amd(build: &BuildFacts, devices: &[TargetId]) -> Fit {
    let read = build
        .kernels
        .as_ref()
        .map(|kernels| kernels.amd.clone())
        .filter(|code| !code.is_absent());
    let is_foreseen = read.is_none();
    if let Some(code) = read.or_else(|| build.rocm_index.map(RocmIndex::code)) {
        return match code.explain_unserved(devices) {
            Some(clause) => Fit::Fails(Flaw::NoKernels {
                clause,
                needs_newer_driver: false,
                is_foreseen,
            }),
            None if is_foreseen || code.incomplete => Fit::Unknown,
            None => Fit::Runs,
        };
    }
    let for_nvidia = Flaw::OtherVendor(Variant::CUDA);
    match build.variant {
        Variant::CUDA if build.needs_its_gpu || build.unmet_demand == Some(Flaw::NoGpu) => {
            Fit::Fails(for_nvidia)
        }
        Variant::CUDA => Fit::Degraded(for_nvidia),
        Variant::Cpu => Fit::Degraded(Flaw::CpuBuild),
        Variant::Neutral => Fit::Runs,
        Variant::For(_) => Fit::Unknown,
    }
}

fn fit_on_nvidia(name: &str, build: &BuildFacts, gpu: &Gpu) -> Fit {
    if let Some(flaw) = dropped_device(build, gpu).or_else(|| old_driver(build, gpu)) {
        return Fit::Fails(flaw);
    }
    let foreseen = unserved_device(build, gpu);
    if let Some(kernels) = &build.kernels {
        let verdict = kernels.verdict_for_package(name, gpu);
        if let Some((Verdict::None, device)) = verdict {
            let flaw = Flaw::NoKernels {
                clause: kernels.explain_none(device),
                needs_newer_driver: kernels.driver_for_jit(device).is_some(),
                is_foreseen: foreseen.is_some(),
            };
            return if build.is_library && foreseen.is_none() {
                Fit::Degraded(flaw)
            } else {
                Fit::Fails(flaw)
            };
        }
        if let Some(clause) = kernels.explain_unreadable_libraries(name, gpu) {
            return Fit::Degraded(Flaw::UnreadableLibraries(clause));
        }
        match verdict {
            Some((Verdict::Jit, device)) => return Fit::Degraded(Flaw::OnlyPtx(device)),
            Some(_) => return Fit::Runs,
            None => {}
        }
    }
    if let Some(device) = foreseen {
        let clause = format!("has no kernels for {}", device.sm());
        return Fit::Fails(Flaw::NoKernels {
            clause,
            needs_newer_driver: false,
            is_foreseen: true,
        });
    }
    match (build.variant, build.toolkit, gpu.devices.last()) {
        (Variant::Cpu, ..) => Fit::Degraded(Flaw::CpuBuild),
        (Variant::Neutral, ..) => Fit::Runs,
        (_, Some(toolkit), Some(&device)) if !gpu.knows_generation(toolkit) => {
            Fit::Degraded(Flaw::Predates { toolkit, device })
        }
        _ => Fit::Unknown,
    }
}

/// This is asked before the driver is, because a newer driver would not help.
fn dropped_device(build: &BuildFacts, gpu: &Gpu) -> Option<Flaw> {
    let device = gpu.weakest()?;
    if let Some(toolkit) = build
        .oldest_toolkit
        .filter(|toolkit| *toolkit > FACTS.last_toolkit(device))
    {
        return Some(Flaw::Device(format!(
            "is for CUDA {}, which has no code for {}",
            toolkit.major,
            device.sm()
        )));
    }
    let floor = build.device_floor.filter(|floor| device < *floor)?;
    Some(Flaw::Device(format!(
        "needs {} or newer, not {}",
        floor.sm(),
        device.sm()
    )))
}

/// A driver runs the machine code of every release of its major version, but not newer PTX.
fn old_driver(build: &BuildFacts, gpu: &Gpu) -> Option<Flaw> {
    let toolkit = build.oldest_toolkit?;
    if build.hands_ptx_to_driver {
        (toolkit > gpu.driver).then_some(Flaw::OldDriver(toolkit))
    } else {
        (toolkit > gpu.driver.newest_compatible()).then(|| Flaw::OldDriver(toolkit.oldest_driver()))
    }
}

/// A device for which the facts file says that the build has no code.
fn unserved_device(build: &BuildFacts, gpu: &Gpu) -> Option<Capability> {
    match build.oldest_device_of_index {
        Some(oldest) => gpu.weakest().filter(|device| *device < oldest),
        None => build.row?.unserved_device(gpu),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(build: &BuildFacts, target: &str) -> String {
        match fit("net", build, &target.parse().unwrap()) {
            Fit::Degraded(flaw) => format!("degraded: {flaw}"),
            Fit::Fails(flaw) => format!("fails: {flaw}"),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn a_toolkit_is_judged_against_the_devices_and_then_the_driver() {
        let build = BuildFacts::for_cuda(CudaVersion::new(13, 1));
        for (target, expected) in [
            ("13.0,a100", "Unknown"),
            ("12.9,a100", "fails: needs CUDA 13.0 (driver 580 or newer)"),
            (
                "12.9,v100",
                "fails: is for CUDA 13, which has no code for sm_70",
            ),
            ("none", "degraded: needs an NVIDIA GPU"),
        ] {
            assert_eq!(described(&build, target), expected, "{target}");
        }
    }

    #[test]
    fn a_compiler_needs_a_driver_of_its_own_release() {
        let build = BuildFacts {
            hands_ptx_to_driver: true,
            ..BuildFacts::for_cuda(CudaVersion::new(12, 4))
        };
        assert_eq!(described(&build, "12.4"), "Unknown");
        assert!(described(&build, "12.2").starts_with("fails: needs CUDA 12.4"));
    }

    #[test]
    fn an_old_toolkit_and_a_cpu_build_are_drawbacks() {
        let old = BuildFacts::for_cuda(CudaVersion::new(12, 1));
        assert_eq!(
            described(&old, "13.0,rtx5090"),
            "degraded: was built with CUDA 12.1, which predates sm_120"
        );
        let cpu = BuildFacts {
            variant: Variant::Cpu,
            ..BuildFacts::default()
        };
        assert_eq!(described(&cpu, "12.4"), "degraded: is a CPU build");
        assert_eq!(described(&cpu, "none"), "Runs");
    }
}
