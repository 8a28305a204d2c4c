//! What all steps of a choice share: the attempts, and where PyTorch may come from.

use std::rc::Rc;

use gpuenv_manifest::requirements::PipOptions;
use gpuenv_model::facts::FACTS;

use super::attempt::{Answer, Attempts};
use crate::{
    error::PypiError,
    evidence::{CudaUse, Evidence, projects_with_rows},
    indexes::{PytorchIndex, PytorchIndexes, wheels_on_offer},
    package::{Package, Source, is_pytorchs, local_part},
};

pub(super) struct Search<'a> {
    pub attempts: Attempts<'a>,
    pub indexes: PytorchIndexes<'a>,
    /// An index that the request names has PyTorch, and is obeyed.
    has_own_pytorch: std::cell::OnceCell<bool>,
}

impl<'a> Search<'a> {
    pub(super) fn new(attempts: Attempts<'a>) -> Self {
        Self {
            indexes: PytorchIndexes::new(
                attempts.session.network,
                attempts
                    .request
                    .preferences
                    .pytorch_version()
                    .is_some_and(|version| version.is_local()),
            ),
            attempts,
            has_own_pytorch: Default::default(),
        }
    }

    /// What a package is for, by its own evidence or else by that of its nearest dependency.
    pub(super) fn cuda_use(&self, answer: &Answer, name: &str) -> CudaUse {
        let own_use = |name: &str| {
            answer
                .resolution
                .get(name)
                .map_or(CudaUse::NONE, |package| {
                    self.attempts.judge.classify(package)
                })
        };
        let own = own_use(name);
        if own != CudaUse::NONE || !answer.has_cuda {
            return own;
        }
        for dependency in self.attempts.graph(answer).reachable([name]) {
            let inherited = own_use(dependency);
            if inherited.toolkit.is_some() {
                return CudaUse {
                    evidence: Evidence::Dependency(dependency.to_owned()),
                    ..inherited
                };
            }
        }
        own
    }

    /// The folders of the indexes to try for an answer that holds PyTorch.
    pub(super) fn folders_for(&self, baseline: &Answer) -> Result<Vec<String>, PypiError> {
        Ok(if self.chooses_pytorch(baseline)? {
            self.folders()
        } else {
            Vec::new()
        })
    }

    pub(super) fn folders(&self) -> Vec<String> {
        let request = &self.attempts.request;
        if let Some(folder) = request.pinned_folder() {
            return vec![folder];
        }
        let indexes = request
            .target
            .gpu()
            .map(|gpu| FACTS.wheel_indexes_for(gpu))
            .unwrap_or_default();
        let mut folders: Vec<_> = indexes
            .into_iter()
            .map(|index| index.folder.clone())
            .collect();
        let preferred = self.preferred_folder();
        folders.sort_by_key(|folder| Some(folder) != preferred.as_ref());
        folders
    }

    pub(super) fn preferred_folder(&self) -> Option<String> {
        local_part(self.attempts.request.preferences.pytorch_version()?)
    }

    /// macOS has one build of PyTorch, and the default index has it.
    fn chooses_pytorch(&self, baseline: &Answer) -> Result<bool, PypiError> {
        let request = &self.attempts.request;
        let is_given_as_file = request
            .named()
            .any(|(name, requirement)| is_pytorchs(name) && requirement.location.is_some());
        let is_from_conda = baseline
            .resolution
            .packages
            .iter()
            .any(|package| is_pytorchs(&package.name) && package.source == Source::Conda);
        let has_choice = !request.platform.is_osx() && !is_given_as_file && !is_from_conda;
        Ok(has_choice && pytorch_in(baseline).next().is_some() && !self.has_own_pytorch()?)
    }

    pub(super) fn may_use_cpu_index(&self, baseline: &Answer) -> Result<bool, PypiError> {
        Ok(self.chooses_pytorch(baseline)? && self.attempts.request.pinned_folder().is_none())
    }

    pub(super) fn has_own_pytorch(&self) -> Result<bool, PypiError> {
        if let Some(known) = self.has_own_pytorch.get() {
            return Ok(*known);
        }
        let projects: Vec<_> = FACTS.packages.indexed_wheels.iter().collect();
        let is_pylock = !self.attempts.request.requirements.listed_files.is_empty();
        let options = self.named_sources();
        let has_own = is_pylock
            || options.no_index
            || !wheels_on_offer(self.attempts.session.network, &options, &projects)?.is_empty();
        Ok(*self.has_own_pytorch.get_or_init(|| has_own))
    }

    /// The facts file describes the default index's releases. Where the user's own indexes have
    /// other builds of a project, such as `+cu126`, no release of it is ruled out unseen.
    pub(super) fn find_own_builds(&mut self, baseline: &Answer) -> Result<(), PypiError> {
        let mut projects = Vec::from_iter(projects_with_rows());
        projects.retain(|name| baseline.resolution.get(name).is_some());
        let offered = wheels_on_offer(
            self.attempts.session.network,
            &self.named_sources(),
            &projects,
        )?;
        let own = offered
            .into_iter()
            .filter(|(_, version)| version.is_local());
        self.attempts.with_own_builds = own.map(|(name, _)| name).collect();
        Ok(())
    }

    /// Where the request and pip's settings say to look. The settings' own `index-url` is left
    /// out, since that is the default index, and most often a mirror of PyPI.
    fn named_sources(&self) -> PipOptions {
        PipOptions {
            index_url: self.attempts.request.requirements.options.index_url.clone(),
            ..self.attempts.session.network.options.clone()
        }
    }

    /// The index, if it has a version for each of PyTorch's projects that is named.
    pub(super) fn usable_index(&self, folder: &str) -> Result<Option<Rc<PytorchIndex>>, PypiError> {
        let Some(index) = self.indexes.get(folder)? else {
            return Ok(None);
        };
        let has_all = self.attempts.request.named().all(|(name, requirement)| {
            let may_not_apply =
                requirement.marker.is_some() || self.attempts.supplied.contains_key(name);
            !is_pytorchs(name)
                || may_not_apply
                || index
                    .versions_of(name)
                    .any(|version| requirement.specifiers.contains(version))
        });
        Ok(has_all.then_some(index))
    }
}

/// PyTorch's wheels in an answer.
pub(super) fn pytorch_in(answer: &Answer) -> impl Iterator<Item = &Package> {
    let packages = answer.resolution.packages.iter();
    packages.filter(|package| is_pytorchs(&package.name) && package.source != Source::Conda)
}
