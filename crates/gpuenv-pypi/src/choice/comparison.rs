//! Which of two answers is the better one.

use gpuenv_model::facts::FACTS;
use pep440_rs::Version;

use super::{
    attempt::Answer,
    limits::CudaLimits,
    search::{Search, pytorch_in},
};
use crate::{
    evidence::Evidence,
    indexes::PytorchIndex,
    package::{Package, is_pytorchs},
};

impl Search<'_> {
    /// An old release may fit only because it has no GPU support, or lacks the extra that brings it.
    pub(super) fn drops_gpu_support(&self, answer: &Answer, baseline: &Answer) -> bool {
        let release_in =
            |answer: &Answer, name| answer.resolution.get(name).and_then(Package::release);
        self.attempts.request.named().any(|(name, _)| {
            release_in(answer, name) < release_in(baseline, name)
                && matches!(
                    self.cuda_use(baseline, name).evidence,
                    Evidence::Dependency(_)
                )
                && !self.cuda_use(answer, name).is_cuda()
        })
    }

    /// Whether no later candidate can be better. Where the baseline does not run, PyTorch's own
    /// version is left aside, since its indexes come in the order of their newest releases.
    pub(super) fn gives_up_nothing(
        &self,
        answer: &Answer,
        baseline: &Answer,
        limits: &CudaLimits<'_>,
    ) -> bool {
        let baseline_runs = self.attempts.ruled_out(baseline, Some(limits)).is_empty();
        let is_on_own_index = answer.index.is_none();
        let release_in =
            |answer: &Answer, name| answer.resolution.get(name).and_then(Package::release);
        self.compared_names(baseline).into_iter().all(|name| {
            let is_left_aside = is_pytorchs(name) && !baseline_runs && !is_on_own_index;
            is_left_aside || release_in(answer, name) >= release_in(baseline, name)
        })
    }

    pub(super) fn versions(&self, answer: &Answer, baseline: &Answer) -> Vec<Option<Version>> {
        let names = self.compared_names(baseline).into_iter();
        names
            .map(|name| answer.resolution.get(name).and_then(Package::release))
            .collect()
    }

    /// The named packages, frameworks first, and then PyTorch as a dependency.
    fn compared_names<'b>(&self, baseline: &'b Answer) -> Vec<&'b str> {
        let request = &self.attempts.named;
        let frameworks = &FACTS.packages.wheel_frameworks;
        let mut names: Vec<_> = baseline
            .resolution
            .packages
            .iter()
            .map(|package| package.name.as_str())
            .collect();
        names.retain(|name| request.contains(name) || is_pytorchs(name));
        names.sort_by_key(|name| {
            let rank = frameworks.iter().position(|framework| framework == name);
            (!request.contains(name), rank.unwrap_or(usize::MAX))
        });
        names
    }
}

/// An index can only do better than an answer if it has a newer PyTorch.
pub(super) fn has_newer(index: &PytorchIndex, answer: &Answer) -> bool {
    pytorch_in(answer).any(|package| {
        let newest = index
            .versions_of(&package.name)
            .next_back()
            .cloned()
            .map(Version::without_local);
        newest > package.release()
    })
}
