//! What a single record's own fields say about the hardware that it is for.

use gpuenv_index::name_of_spec;
use gpuenv_model::{Accelerator, CudaRange, CudaVersion, Variant, facts::FACTS};
use rattler_conda_types::{PackageRecord, Version, VersionSpec};

use crate::{
    candidates::{
        dependency::{DRIVER, parse_dependency},
        ids::DependencyId,
    },
    cuda_range::{major_minor, range_in_build_string, range_of_spec},
};

/// The first rule of classification that a build meets, in the rules' order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Evidence {
    PartOfCuda,
    /// It depends on `__cuda`.
    NeedsDriver,
    SaysCpu,
    /// It depends on a CUDA library.
    NeedsRuntime,
    SaysCuda,
    /// It has a dependency that only CUDA builds satisfy.
    Through(DependencyId),
    /// It depends on `cuda-version`.
    NeedsMarker,
    /// Its build string names another accelerator.
    Says(Accelerator),
    Nothing,
}

impl Evidence {
    pub(crate) fn variant(self) -> Variant {
        match self {
            Self::SaysCpu => Variant::Cpu,
            Self::Says(accelerator) => Variant::For(accelerator),
            Self::Nothing => Variant::Neutral,
            _ => Variant::CUDA,
        }
    }

    /// Whether a dependency that only CUDA builds satisfy would be stronger evidence.
    pub(super) fn is_weak(self) -> bool {
        matches!(self, Self::NeedsMarker | Self::Says(_) | Self::Nothing)
    }
}

/// A dependency on the driver or on one of CUDA's own packages.
pub(super) struct CudaDependency<'a> {
    pub name: &'a str,
    pub version: Option<&'a VersionSpec>,
}

impl CudaDependency<'_> {
    /// The toolkits that it admits, if the package's version tells the toolkit's.
    fn range(&self) -> Option<CudaRange> {
        let range = range_of_spec(self.version?);
        if FACTS.packages.toolkit_versioned.contains(self.name) {
            Some(range)
        } else if FACTS.packages.major_versioned.contains(self.name) {
            // Only the major number of such a package's version is the toolkit's.
            Some(CudaRange {
                low: CudaVersion::new(range.low.major, 0),
                high: range.high.end_of_major(),
            })
        } else {
            None
        }
    }
}

/// The fields of a record that classification reads.
pub(super) struct RecordFields<'a> {
    pub name: &'a str,
    pub version: &'a Version,
    pub build: &'a str,
    pub features: &'a str,
    pub has_cuda_flag: bool,
    pub cuda_depends: Vec<CudaDependency<'a>>,
}

impl RecordFields<'_> {
    /// Whether it depends on a CUDA library, and not only on the driver or the version marker.
    pub(super) fn needs_runtime(&self) -> bool {
        let marker = FACTS.packages.version_marker.as_str();
        self.cuda_depends
            .iter()
            .any(|dependency| dependency.name != DRIVER && dependency.name != marker)
    }

    fn needs_driver(&self) -> bool {
        self.cuda_depends
            .iter()
            .any(|dependency| dependency.name == DRIVER)
    }

    pub(super) fn evidence(&self, is_cuda_part: bool) -> Evidence {
        if is_cuda_part {
            Evidence::PartOfCuda
        } else if self.needs_driver() {
            Evidence::NeedsDriver
        } else if says_cpu(self.build) || self.features.contains(&FACTS.packages.cpu_marker) {
            Evidence::SaysCpu
        } else if self.needs_runtime() {
            Evidence::NeedsRuntime
        } else if self.has_cuda_flag || says_cuda(self.build) || says_cuda(self.features) {
            Evidence::SaysCuda
        } else if !self.cuda_depends.is_empty() {
            Evidence::NeedsMarker
        } else if let Some(accelerator) = other_accelerator(self.build) {
            Evidence::Says(accelerator)
        } else {
            Evidence::Nothing
        }
    }

    /// The toolkit that it was built with. That is the start of its range, unless the build string
    /// names a later one within it.
    pub(super) fn toolkit(&self, range: CudaRange) -> Option<CudaVersion> {
        match range_in_build_string(self.build) {
            Some(named) if range.contains(named.low) => Some(named.low),
            _ => range.toolkit(),
        }
    }

    /// The toolkits that a CUDA build works with, if its own fields tell.
    pub(super) fn range(&self) -> Option<CudaRange> {
        let packages = &FACTS.packages;
        if packages.toolkit_versioned.contains(self.name) {
            return Some(CudaRange::exactly(major_minor(self.version)));
        }
        if let Some(range) = self.range_of_dependencies()
            && range.toolkit().is_some()
        {
            return Some(range);
        }
        if packages.major_versioned.contains(self.name) {
            return Some(CudaRange::whole_major(major_minor(self.version).major));
        }
        if let Some(version) = packages.numbered_marker(self.name) {
            return Some(CudaRange::exactly(version));
        }
        range_in_build_string(self.build).or_else(|| range_in_build_string(self.features))
    }

    /// The toolkits that all its dependencies admit. `None` if they contradict each other.
    fn range_of_dependencies(&self) -> Option<CudaRange> {
        self.cuda_depends
            .iter()
            .filter_map(CudaDependency::range)
            .try_fold(CudaRange::ANY, CudaRange::intersect)
    }
}

/// Whether the name is one of CUDA's own packages, or a marker such as `cuda100`.
pub(super) fn is_cuda_part(name: &str) -> bool {
    FACTS.packages.is_cuda_part(name) || FACTS.packages.numbered_marker(name).is_some()
}

/// A record's variant and CUDA range by its own fields alone, without a channel to compare it with.
///
/// [`crate::Kinds`] also takes the other packages of its environment into account.
pub fn variant_of(record: &PackageRecord) -> (Variant, Option<CudaRange>) {
    let mut parsed: Vec<(&str, Option<VersionSpec>)> = Vec::new();
    for spec in &record.depends {
        let name = name_of_spec(spec);
        if name == DRIVER || FACTS.packages.is_cuda_part(name) {
            let matcher = parse_dependency(spec).unwrap_or_default();
            if matcher.condition.is_none() {
                parsed.push((name, matcher.version));
            }
        }
    }
    let cuda_depends = parsed.iter().map(|(name, version)| CudaDependency {
        name,
        version: version.as_ref(),
    });
    let fields = RecordFields {
        name: record.name.as_normalized(),
        version: &record.version,
        build: record.build.as_str(),
        features: record.features.as_deref().unwrap_or_default(),
        has_cuda_flag: record.flags.iter().any(|flag| is_cuda_flag(flag.as_str())),
        cuda_depends: cuda_depends.collect(),
    };
    let variant = fields.evidence(is_cuda_part(fields.name)).variant();
    if variant == Variant::CUDA {
        (variant, fields.range())
    } else {
        (variant, None)
    }
}

const CPU_WORDS: [&str; 5] = ["cpu", "nocuda", "cudaNone", "cuda_None", "nogpu"];

const ACCELERATOR_WORDS: [(&str, Accelerator); 3] = [
    ("rocm", Accelerator::Rocm),
    ("vulkan", Accelerator::Vulkan),
    ("sycl", Accelerator::Sycl),
];

/// Every word for CPU or CUDA has a `u`, and most build strings have none. This quick test spares
/// them the search for each word.
fn may_name_cpu_or_cuda(text: &str) -> bool {
    text.contains('u')
}

pub(crate) fn says_cpu(text: &str) -> bool {
    may_name_cpu_or_cuda(text) && CPU_WORDS.iter().any(|word| text.contains(word))
}

pub(crate) fn says_cuda(text: &str) -> bool {
    if !may_name_cpu_or_cuda(text) {
        return false;
    }
    if text.contains("cuda") || range_in_build_string(text).is_some() {
        return true;
    }
    // `gpu` means CUDA unless another accelerator is named beside it.
    text.contains("gpu") && other_accelerator(text).is_none()
}

/// The accelerator other than CUDA that a build string names.
pub(super) fn other_accelerator(build: &str) -> Option<Accelerator> {
    ACCELERATOR_WORDS
        .into_iter()
        .find(|(word, _)| build.contains(word))
        .map(|(_, accelerator)| accelerator)
}

pub(super) fn is_cuda_flag(flag: &str) -> bool {
    flag.split(':').next() == Some("cuda")
}
