//! What one attempt allows: some CUDA majors, and only wheels that run.

use std::collections::BTreeSet;

use gpuenv_model::{CudaVersion, Flaw, Gpu, Variant, facts::FACTS, wheel_facts::WheelRow};
use rattler_conda_types::Subdir;

use super::request::ChoiceRequest;
use crate::{
    evidence::{Judge, allowed_releases, is_cuda_library, major_in_name, projects_with_rows},
    package::{Package, is_pytorchs},
};

/// No index has wheels for an older CUDA.
const OLDEST_MAJOR: u8 = 10;
/// How many majors before the newest that runs are still worth trying.
const OLDER_MAJORS: u8 = 2;

/// The CUDA majors whose wheels can run on the GPU, newest first.
pub(super) fn majors_for(gpu: &Gpu) -> Vec<u8> {
    let newest = gpu.newest_toolkit().major;
    let oldest = newest
        .saturating_sub(OLDER_MAJORS)
        .max(OLDEST_MAJOR)
        .min(newest);
    let mut majors: Vec<_> = (oldest..=newest).rev().collect();
    majors.retain(|major| {
        *major == newest || gpu.knows_generation(CudaVersion::new(*major, 0).end_of_major())
    });
    majors
}

/// Which wheels are taken although they have no machine code for a device.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Tolerance {
    None,
    Named,
    All,
}

#[derive(Debug, Clone)]
pub(super) struct GpuLimits<'a> {
    /// `None` for an AMD GPU, which has no majors either.
    pub gpu: Option<&'a Gpu>,
    pub majors: BTreeSet<u8>,
    pub tolerance: Tolerance,
    /// PyTorch itself is to be a CPU build, as a last resort.
    pub allows_cpu_pytorch: bool,
}

impl GpuLimits<'_> {
    /// Whether a requirement's own words, as in `jax[cuda13]`, ask for another major.
    pub(super) fn contradicts(&self, name: &str, extras: &[String]) -> bool {
        let words = [name].into_iter().chain(extras.iter().map(String::as_str));
        words
            .filter_map(major_in_name)
            .any(|major| self.gpu.is_some() && !self.majors.contains(&major))
    }

    fn tolerates(&self, name: &str, request: &ChoiceRequest<'_>) -> bool {
        match self.tolerance {
            Tolerance::None => false,
            Tolerance::Named => request.names(name),
            Tolerance::All => true,
        }
    }

    pub(super) fn allows(
        &self,
        package: &Package,
        judge: Judge<'_>,
        request: &ChoiceRequest<'_>,
    ) -> bool {
        let cuda_use = judge.classify(package);
        let has_right_variant = match cuda_use.variant {
            Variant::Cpu => self.allows_cpu_pytorch || !is_pytorchs(&package.name),
            // Some wheels have code for both vendors, so on AMD's GPUs the fit alone decides.
            variant => {
                self.gpu.is_none() || variant == Variant::CUDA || variant == Variant::Neutral
            }
        };
        if !has_right_variant
            || cuda_use
                .major()
                .is_some_and(|major| self.gpu.is_some() && !self.majors.contains(&major))
        {
            return false;
        }
        match judge.obstacle(package, request.target) {
            None => true,
            // A library follows the wheel that needs it, and that wheel is judged itself.
            Some(Flaw::Predates { .. }) if is_cuda_library(&package.name) => true,
            Some(Flaw::NoKernels { .. } | Flaw::Predates { .. }) => {
                self.tolerates(&package.name, request)
            }
            // Its other releases are for the same vendor, so it is refused and not exchanged.
            Some(Flaw::OtherVendor(_)) => !is_pytorchs(&package.name),
            Some(_) => false,
        }
    }

    /// Constraints that keep the toolkit's own wheels to these majors, each with its project.
    pub(super) fn toolkit_constraints(&self) -> Vec<(String, String)> {
        let (Some(oldest), Some(newest)) = (self.majors.first(), self.majors.last()) else {
            return Vec::new();
        };
        let facts = &FACTS.packages;
        let mut constraints = Vec::new();
        for name in &facts.major_versioned_wheels {
            constraints.push((name.clone(), format!(">={oldest},<{}", newest + 1)));
        }
        for major in
            (OLDEST_MAJOR..=newest + OLDER_MAJORS).filter(|major| !self.majors.contains(major))
        {
            for stem in &facts.suffixed_wheels {
                constraints.push((format!("{stem}-cu{major}"), "<0".into()));
            }
        }
        constraints
    }

    /// Constraints that keep out the default index's releases that are known not to suit.
    pub(super) fn release_constraints(&self, request: &ChoiceRequest<'_>) -> Vec<(String, String)> {
        let Some(gpu) = self.gpu.filter(|_| request.platform == Subdir::Linux64) else {
            return Vec::new();
        };
        let mut constraints = Vec::new();
        for project in projects_with_rows() {
            let is_allowed = |row: &WheelRow| {
                row.cuda
                    .is_none_or(|toolkit| self.majors.contains(&toolkit.major))
                    && (self.tolerates(project, request) || row.unserved_device(gpu).is_none())
            };
            if let Some(specifiers) = allowed_releases(project, is_allowed) {
                constraints.push((project.to_owned(), specifiers));
            }
        }
        constraints
    }
}
