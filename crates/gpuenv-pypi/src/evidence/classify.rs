//! Tells from a wheel alone, without its dependencies, which accelerator and CUDA it is for.

use std::{collections::BTreeSet, fmt, sync::LazyLock};

use gpuenv_gpu::notes::Note;
use gpuenv_model::{Accelerator, CudaVersion, Variant, facts::FACTS, wheel_facts::WheelRow};
use pep440_rs::Version;
use rattler_conda_types::Subdir;
use regex::Regex;

use crate::package::{Package, is_pytorchs};

/// A part of a name or an extra, as in `cudf-cu13`, `cupy-cuda12x` and `jax[cuda12]`.
static IN_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:^|-)cu(?:da)?(1[0-9])[0-9x]?(?:-|$)").expect("the pattern is valid")
});
/// As in `cu126`, `cuda112.vis` and `pt24cu121`. A major alone, as in `cu12torch2`, has no minor.
static IN_LOCAL_PART: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"cu(?:da)?(1[0-9]|[89])([0-9])?").expect("the pattern is valid"));

/// What a wheel is built for.
#[derive(Debug, Clone, PartialEq)]
pub struct CudaUse {
    pub variant: Variant,
    /// Its minor is 0 where only the major is known.
    pub toolkit: Option<CudaVersion>,
    pub(crate) evidence: Evidence,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Evidence {
    Nothing,
    LocalPart(String),
    Name,
    /// It is a part of the toolkit, and numbered after it.
    OwnVersion,
    Facts,
    NeededLibrary(String),
    Kernels,
    Dependency(String),
}

impl CudaUse {
    pub(crate) const NONE: Self = Self {
        variant: Variant::Neutral,
        toolkit: None,
        evidence: Evidence::Nothing,
    };

    fn cuda(toolkit: CudaVersion, evidence: Evidence) -> Self {
        Self {
            variant: Variant::CUDA,
            toolkit: Some(toolkit),
            evidence,
        }
    }

    pub(crate) fn rocm(evidence: Evidence) -> Self {
        Self {
            variant: Variant::ROCM,
            toolkit: None,
            evidence,
        }
    }

    pub fn major(&self) -> Option<u8> {
        self.toolkit.map(|toolkit| toolkit.major)
    }

    pub(crate) fn is_cuda(&self) -> bool {
        self.variant == Variant::CUDA
    }

    /// Why it counts as this variant, as a clause that follows "because".
    pub fn evidence_in_words(&self) -> Option<String> {
        match self.evidence {
            Evidence::Nothing => None,
            _ => Some(self.evidence.to_string()),
        }
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => f.write_str("nothing says otherwise"),
            Self::LocalPart(local) => write!(f, "its version ends in +{local}"),
            Self::Name => f.write_str("its name says so"),
            Self::OwnVersion => f.write_str("it is a part of CUDA"),
            Self::Facts => f.write_str("its release is known to be one"),
            Self::NeededLibrary(library) => write!(f, "its binaries need {library}"),
            Self::Kernels => f.write_str("its binaries hold GPU code"),
            Self::Dependency(name) => write!(f, "it depends on {name}"),
        }
    }
}

pub(crate) fn major_in_name(name: &str) -> Option<u8> {
    IN_NAME.captures(name)?[1].parse().ok()
}

/// A name without its CUDA major. Two wheels of one stem put their files in the same places.
pub(crate) fn stem_of(name: &str) -> String {
    IN_NAME.replace(name, "-").trim_matches('-').to_owned()
}

pub(crate) fn toolkit_in_local_part(local: &str) -> Option<CudaVersion> {
    let found = IN_LOCAL_PART.captures(local)?;
    let minor = found.get(2).map_or("0", |digit| digit.as_str());
    Some(CudaVersion::new(
        found[1].parse().ok()?,
        minor.parse().ok()?,
    ))
}

/// Whether the wheel holds a part of CUDA, and comes as another's dependency.
pub(crate) fn is_cuda_library(name: &str) -> bool {
    FACTS.packages.cuda_wheels.contains(name)
}

impl Package {
    /// The toolkit that it is built with, as far as its name, its version and the facts file tell.
    pub fn toolkit(&self, platform: Subdir) -> Option<CudaVersion> {
        classify(self, platform, None).toolkit
    }
}

/// The first kind of evidence that says anything wins.
pub(crate) fn classify(package: &Package, platform: Subdir, note: Option<&Note>) -> CudaUse {
    if FACTS.packages.side_by_side_wheels.contains(&package.name) {
        return CudaUse::NONE;
    }
    by_local_part(package)
        .or_else(|| {
            package
                .name
                .split('-')
                .any(|word| word.starts_with("rocm"))
                .then(|| CudaUse::rocm(Evidence::Name))
        })
        .or_else(|| by_own_version(package))
        .or_else(|| {
            Some(CudaUse::cuda(
                CudaVersion::new(major_in_name(&package.name)?, 0),
                Evidence::Name,
            ))
        })
        .or_else(|| by_facts(package, platform))
        .or_else(|| by_binaries(note?))
        .unwrap_or(CudaUse::NONE)
}

fn by_local_part(package: &Package) -> Option<CudaUse> {
    let local = package.local_part()?;
    let toolkit = toolkit_in_local_part(&local);
    let variant = if toolkit.is_some() {
        Variant::CUDA
    } else if local.contains("cpu") {
        Variant::Cpu
    } else if local.contains("rocm") {
        Variant::For(Accelerator::Rocm)
    } else if local.contains("xpu") {
        Variant::For(Accelerator::Sycl)
    } else {
        return None;
    };
    Some(CudaUse {
        variant,
        toolkit,
        evidence: Evidence::LocalPart(local),
    })
}

fn by_own_version(package: &Package) -> Option<CudaUse> {
    let facts = &FACTS.packages;
    let has_toolkits_version = facts.toolkit_wheels.contains(&package.name);
    if !has_toolkits_version && !facts.major_versioned_wheels.contains(&package.name) {
        return None;
    }
    let toolkit = leading_numbers(package.version.as_ref()?)?;
    // Some of these names have placeholder releases such as 0.0.1.
    if toolkit.major < 10 {
        return None;
    }
    let minor = if has_toolkits_version {
        toolkit.minor
    } else {
        0
    };
    Some(CudaUse::cuda(
        CudaVersion::new(toolkit.major, minor),
        Evidence::OwnVersion,
    ))
}

fn leading_numbers(version: &Version) -> Option<CudaVersion> {
    let release = version.release();
    let major = u8::try_from(*release.first()?).ok()?;
    let minor = u8::try_from(release.get(1).copied().unwrap_or(0)).ok()?;
    Some(CudaVersion::new(major, minor))
}

fn by_facts(package: &Package, platform: Subdir) -> Option<CudaUse> {
    let cpu = CudaUse {
        variant: Variant::Cpu,
        toolkit: None,
        evidence: Evidence::Facts,
    };
    // The default index has only CPU builds of PyTorch for Windows and macOS.
    if is_pytorchs(&package.name) && !platform.is_linux() {
        return Some(cpu);
    }
    let facts = &FACTS.packages;
    if platform == Subdir::LinuxAarch64
        && facts.is_torch(&package.name)
        && !is_from(package.version.as_ref()?, &facts.first_arm_cuda_torch)
    {
        return Some(cpu);
    }
    if platform != Subdir::Linux64 {
        return None;
    }
    match row_for(&package.name, package.version.as_ref()?)?.cuda {
        Some(toolkit) => Some(CudaUse::cuda(toolkit, Evidence::Facts)),
        None => Some(cpu),
    }
}

fn by_binaries(note: &Note) -> Option<CudaUse> {
    if let Some((major, library)) = note.needed_major() {
        return Some(CudaUse::cuda(
            CudaVersion::new(major, 0),
            Evidence::NeededLibrary(library.to_owned()),
        ));
    }
    if note.kernels.is_empty() {
        return (!note.kernels.amd.is_absent()).then(|| CudaUse::rocm(Evidence::Kernels));
    }
    Some(CudaUse {
        variant: Variant::CUDA,
        toolkit: None,
        evidence: Evidence::Kernels,
    })
}

fn rows_of(project: &str) -> impl Iterator<Item = &'static WheelRow> {
    FACTS
        .wheel_rows()
        .iter()
        .filter(move |row| row.project == project)
}

pub(crate) fn projects_with_rows() -> BTreeSet<&'static str> {
    FACTS
        .wheel_rows()
        .iter()
        .map(|row| row.project.as_str())
        .collect()
}

/// The rows describe the default index's wheels, which have no local version.
pub(super) fn row_for(project: &str, version: &Version) -> Option<&'static WheelRow> {
    let first_pure = FACTS.packages.pure_wheels_from.get(project);
    if version.is_local() || first_pure.is_some_and(|first| is_from(version, first)) {
        return None;
    }
    rows_of(project)
        .filter(|row| is_from(version, &row.from))
        .last()
}

fn is_from(version: &Version, first: &str) -> bool {
    first
        .parse::<Version>()
        .is_ok_and(|first| first <= *version)
}

/// Specifiers that keep a project between its first and its last allowed row. `None` if all are.
pub(crate) fn allowed_releases(
    project: &str,
    is_allowed: impl Fn(&WheelRow) -> bool,
) -> Option<String> {
    // Its newest releases suit everything, and specifiers cannot leave out a range in the middle.
    if FACTS.packages.pure_wheels_from.contains_key(project) {
        return None;
    }
    let rows: Vec<_> = rows_of(project).collect();
    let Some(first) = rows.iter().position(|row| is_allowed(row)) else {
        // A release from before the first row is no way out: that nothing is known does not make it run.
        return Some("<0".into());
    };
    let last = rows.iter().rposition(|row| is_allowed(row))?;
    let mut bounds = Vec::new();
    if first > 0 {
        bounds.push(format!(">={}", rows[first].from));
    }
    if let Some(next) = rows.get(last + 1) {
        bounds.push(format!("<{}", next.from));
    }
    if bounds.is_empty() {
        None
    } else {
        Some(bounds.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::package::Source;

    fn described(name: &str, version: &str) -> String {
        let package = Package {
            name: name.into(),
            version: version.parse().ok(),
            source: Source::Installed,
        };
        let found = classify(&package, Subdir::Linux64, None);
        let toolkit = found.toolkit.map(|toolkit| format!(" {toolkit}"));
        format!("{}{}", found.variant, toolkit.unwrap_or_default())
    }

    #[test]
    fn each_kind_of_evidence_is_read() {
        let cases = [
            ("torch", "2.13.0+cu126", "CUDA 12.6"),
            ("torch", "2.13.0+cpu", "CPU"),
            ("torch", "2.13.0+rocm7.1", "ROCm"),
            ("torch", "1.7.1+cu92", "CUDA 9.2"),
            ("torch", "2.7.1", "CUDA 12.6"),
            ("scatter", "2.1+pt24cu121", "CUDA 12.1"),
            ("vision", "0.1+cuda112.vis", "CUDA 11.2"),
            ("attention", "2.8+cu12torch2.4", "CUDA 12.0"),
            ("arrays-cuda12x", "13.0", "CUDA 12.0"),
            ("frames-cu13", "25.1", "CUDA 13.0"),
            ("flow-cuda12-plugin", "0.6", "CUDA 12.0"),
            ("nvidia-cuda-runtime", "13.2.1", "CUDA 13.2"),
            ("nvidia-cuda-runtime-cu12", "12.4.127", "CUDA 12.4"),
        ];
        for (name, version, expected) in cases {
            assert_eq!(described(name, version), expected, "{name} {version}");
        }
    }

    #[test]
    fn names_and_versions_that_mislead_say_nothing() {
        for (name, version) in [
            ("nvidia-cufft", "12.2"),
            ("pycurl", "7.45"),
            ("docu12", "1"),
            ("tool", "1+gabc12"),
        ] {
            assert_eq!(
                described(name, version),
                Variant::Neutral.to_string(),
                "{name}"
            );
        }
    }

    #[test]
    fn a_stem_has_no_major() {
        assert_eq!(stem_of("nvidia-cudnn-cu12"), "nvidia-cudnn");
        assert_eq!(stem_of("flow-cuda13-plugin"), "flow-plugin");
    }
}
