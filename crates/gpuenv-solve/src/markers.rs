//! Specs that state a target rather than ask for software, such as `cpuonly` or `cuda-version=12`.

use gpuenv_model::{CudaRange, CudaVersion, facts::FACTS};

use crate::{cuda_range::range_of_spec, spec::Spec};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Marker {
    Cpu,
    /// With `CudaRange::ANY` when the spec gives no version.
    Cuda(CudaRange),
}

impl Marker {
    pub fn of(spec: &Spec) -> Option<Self> {
        let packages = &FACTS.packages;
        if spec.name == packages.cpu_marker {
            return Some(Self::Cpu);
        }
        if packages.is_version_marker(&spec.name) || spec.name == packages.channel_marker {
            let range = match &spec.matcher.version {
                Some(version) => range_of_spec(version),
                None => CudaRange::ANY,
            };
            return Some(Self::Cuda(range));
        }
        // A marker such as `cuda100` has its version in its name.
        let version = packages.numbered_marker(&spec.name)?;
        Some(Self::Cuda(CudaRange::exactly(version)))
    }

    /// The CUDA version that the marker names. Of a range, that is the newest release in it.
    pub fn version(self) -> Option<CudaVersion> {
        let Self::Cuda(range) = self else { return None };
        let limit = if range.high == CudaVersion::MAX {
            range.toolkit()?.end_of_major()
        } else {
            range.high
        };
        match FACTS.newest_release_up_to(limit) {
            Some(release) => Some(release.max(range.low)),
            None => range.toolkit(),
        }
    }
}

/// The CUDA version that a spec names, if it is a marker that names one.
pub(crate) fn named_cuda_version(spec: &Spec) -> Option<CudaVersion> {
    Marker::of(spec)?.version()
}

pub(crate) fn names_cuda_version(spec: &Spec) -> bool {
    named_cuda_version(spec).is_some()
}
