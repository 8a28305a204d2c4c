//! Gathers what is known of a wheel, for the model to judge.

use std::collections::BTreeSet;

use gpuenv_gpu::notes::{BinaryNotes, Note};
use gpuenv_model::{BuildFacts, Fit, Flaw, Target, facts::FACTS, fit};
use rattler_conda_types::Subdir;

use super::classify::{CudaUse, Evidence, classify, is_cuda_library, row_for};
use crate::package::{Package, Source, is_pytorchs};

/// Knows the wheels of one platform by their names, the facts file and their binaries.
#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub platform: Subdir,
    pub notes: &'a BinaryNotes,
}

impl Judge<'_> {
    fn note(&self, package: &Package) -> Option<std::sync::Arc<Note>> {
        self.notes
            .recall(package.source.location()?, package.source.sha256())
    }

    pub fn classify(&self, package: &Package) -> CudaUse {
        match package.source {
            // conda's solver has judged it.
            Source::Conda => CudaUse::NONE,
            _ => classify(package, self.platform, self.note(package).as_deref()),
        }
    }

    pub fn majors<'p>(&self, packages: impl IntoIterator<Item = &'p Package>) -> BTreeSet<u8> {
        packages
            .into_iter()
            .filter_map(|package| self.classify(package).major())
            .collect()
    }

    /// CUDA's libraries that its binaries have shown it to need, if they have been read.
    pub fn needed_libraries(&self, package: &Package) -> Vec<String> {
        let note = self
            .note(package)
            .filter(|_| !is_cuda_library(&package.name));
        note.iter()
            .flat_map(|note| note.needed_libraries.clone())
            .collect()
    }

    pub fn fit(&self, package: &Package, target: &Target) -> Fit {
        fit(
            &package.name,
            &package.facts(self.platform, self.note(package).as_deref()),
            target,
        )
    }

    /// What would make another build of the wheel the better choice on a GPU.
    pub fn obstacle(&self, package: &Package, target: &Target) -> Option<Flaw> {
        match self.fit(package, target) {
            Fit::Fails(flaw) | Fit::Degraded(flaw @ Flaw::Predates { .. }) => Some(flaw),
            _ => None,
        }
    }

    pub fn audited(&self, package: &Package, is_requested: bool) -> gpuenv_model::Package {
        package.audited(self.platform, self.note(package).as_deref(), is_requested)
    }
}

impl Package {
    /// The wheel as the audit sees it. `note` is what its binaries say, if they have been read.
    pub fn audited(
        &self,
        platform: Subdir,
        note: Option<&Note>,
        is_requested: bool,
    ) -> gpuenv_model::Package {
        let is_framework =
            is_pytorchs(&self.name) || FACTS.packages.wheel_frameworks.contains(&self.name);
        gpuenv_model::Package {
            name: self.name.clone(),
            label: self.label(),
            facts: self.facts(platform, note),
            is_essential: is_requested || is_framework,
            should_use_gpu: true,
        }
    }

    fn facts(&self, platform: Subdir, note: Option<&Note>) -> BuildFacts {
        if self.source == Source::Conda {
            return BuildFacts::default();
        }
        let cuda_use = classify(self, platform, note);
        let index = self.local_part().filter(|_| is_pytorchs(&self.name));
        BuildFacts {
            variant: cuda_use.variant,
            toolkit: cuda_use.toolkit.filter(|toolkit| toolkit.minor > 0),
            oldest_toolkit: cuda_use.toolkit,
            is_library: is_cuda_library(&self.name),
            needs_its_gpu: !is_cuda_library(&self.name)
                && (is_pytorchs(&self.name)
                    || matches!(cuda_use.evidence, Evidence::Name | Evidence::LocalPart(_))),
            rocm_index: index
                .as_ref()
                .and_then(|folder| gpuenv_model::rocm::ROCM.index(folder)),
            oldest_device_of_index: index.and_then(|folder| FACTS.oldest_device_of_index(&folder)),
            row: self
                .version
                .as_ref()
                .filter(|_| platform == Subdir::Linux64)
                .and_then(|version| row_for(&self.name, version)),
            kernels: note.map(|note| note.kernels.clone()),
            ..BuildFacts::default()
        }
    }
}
