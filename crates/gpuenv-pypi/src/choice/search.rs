//! What all steps of a choice share: the attempts, and where PyTorch may come from.

use std::rc::Rc;

use gpuenv_manifest::requirements::PipOptions;
use gpuenv_model::facts::FACTS;
use gpuenv_model::{Fit, Target, Variant, rocm::ROCM};

use super::attempt::{Answer, Attempts};
use crate::{
    error::{IfAny, PypiError},
    evidence::{CudaUse, Evidence, projects_with_rows},
    indexes::{CPU_FOLDER, PytorchIndex, PytorchIndexes, wheels_on_offer},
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
        let is_on_amd = matches!(self.attempts.request.target, Target::Rocm(_));
        if is_on_amd
            && own.is_cuda()
            && answer.resolution.get(name).is_some_and(|package| {
                self.attempts
                    .judge
                    .fit(package, self.attempts.request.target)
                    == Fit::Runs
            })
        {
            return CudaUse::rocm(Evidence::Kernels);
        }
        if own != CudaUse::NONE || !(answer.has_cuda || is_on_amd) {
            return own;
        }
        for dependency in self.attempts.graph(answer).reachable([name]) {
            let inherited = own_use(dependency);
            if inherited.toolkit.is_some() || inherited.variant == Variant::ROCM {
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
        let mut folders: Vec<_> = match request.target {
            Target::None => Vec::new(),
            Target::Rocm(devices) => ROCM
                .indexes
                .iter()
                .filter(|index| index.may_serve(devices))
                .map(|index| index.folder.clone())
                .collect(),
            Target::Cuda(gpu) => {
                let mut indexes = FACTS.wheel_indexes_for(gpu);
                // With the release settled, no index has newer wheels, so the driver's own CUDA decides.
                if request.pins(&FACTS.toolchain.frameworks["pytorch"]) {
                    for of_one_major in
                        indexes.chunk_by_mut(|one, next| one.cuda.major == next.cuda.major)
                    {
                        of_one_major.sort_by_key(|index| index.cuda > gpu.driver);
                    }
                }
                indexes
                    .into_iter()
                    .map(|index| index.folder.clone())
                    .collect()
            }
        };
        let preferred = self.preferred_folder();
        folders.sort_by_key(|folder| Some(folder) != preferred.as_ref());
        folders
    }

    pub(super) fn preferred_folder(&self) -> Option<String> {
        local_part(self.attempts.request.preferences.pytorch_version()?)
    }

    /// macOS has one build of PyTorch, and the default index has it.
    pub(super) fn chooses_pytorch(&self, baseline: &Answer) -> Result<bool, PypiError> {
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
        if has_all
            && let Target::Rocm(devices) = self.attempts.request.target
            && ROCM
                .index(folder)
                .is_some_and(|known| known.has_device_wheels)
        {
            let libraries = index.libraries(self.attempts.session.network)?;
            let is_served = |processor: &String| {
                libraries.iter().any(|link| {
                    link.wheel()
                        .is_some_and(|(name, _)| holds_kernels_for(&name, processor))
                })
            };
            return Ok(devices
                .iter()
                .all(|device| is_served(&device.processor))
                .then(|| Rc::clone(&index)));
        }
        Ok(has_all.then_some(index))
    }
}

/// Whether the resolver has failed for want of a project that none of PyTorch's indexes has either.
pub(super) fn lacks_project(explanation: &str) -> bool {
    let facts = &FACTS.packages;
    let text = Vec::from_iter(explanation.split_whitespace()).join(" ");
    let before = text
        .split_once(" was not found in the package registry")
        .map(|(before, _)| before);
    before
        .and_then(|before| before.rsplit(' ').next())
        .is_some_and(|name| {
            !facts.index_projects.contains(name) && !facts.index_libraries.contains(name)
        })
}

/// Whether this is the wheel with one AMD processor's kernels, as `rocm-sdk-device-gfx942` is.
pub(super) fn holds_kernels_for(wheel: &str, processor: &str) -> bool {
    wheel.ends_with(&format!("-device-{processor}"))
}

/// PyTorch's wheels in an answer.
pub(super) fn pytorch_in(answer: &Answer) -> impl Iterator<Item = &Package> {
    let packages = answer.resolution.packages.iter();
    packages.filter(|package| is_pytorchs(&package.name) && package.source != Source::Conda)
}

impl Search<'_> {
    /// The answer that pip would give, with one of PyTorch's indexes if it takes that to have one.
    pub(super) fn baseline(&mut self) -> Result<Answer, PypiError> {
        if let Some(answer) = self.installed_alone() {
            return Ok(answer);
        }
        if let Some(answer) = self.beside_installed_pytorch()? {
            return Ok(answer);
        }
        let attempts = &self.attempts;
        let pinned = attempts.request.pinned_folder();
        let is_installed = |folder: &String| self.preferred_folder().as_ref() == Some(folder);
        if let Some(folder) = pinned.as_ref().filter(|folder| !is_installed(folder))
            && !self.has_own_pytorch()?
            && let Some(index) = self.indexes.get(folder)?
        {
            return attempts.attempt(Some(&index), None);
        }
        let error = match attempts.attempt(None, None) {
            Err(error @ PypiError::Unresolvable(_)) => error,
            outcome => return outcome,
        };
        let is_misspelt =
            matches!(&error, PypiError::Unresolvable(explanation) if lacks_project(explanation));
        if !is_misspelt && attempts.request.named().any(|(name, _)| is_pytorchs(name)) {
            let mut folders = self.folders();
            folders.push(CPU_FOLDER.into());
            for folder in &folders {
                if let Some(index) = self.usable_index(folder)?
                    && let Some(answer) = attempts.attempt(Some(&index), None).if_any()?
                {
                    return Ok(answer);
                }
            }
        }
        Err(error)
    }

    /// What is installed often meets the requirements, and finding that out needs no network.
    fn installed_alone(&self) -> Option<Answer> {
        let request = self.attempts.request;
        let preferences = request.preferences;
        let stays = |name: &String| {
            preferences.preferred.contains_key(name)
                && preferences.kept.iter().any(|wheel| wheel.name == *name)
        };
        let is_there =
            |name: &String| stays(name) || self.attempts.supplied.contains_key(name.as_str());
        let all_are_there = request.requirements.requirements.iter().all(|requirement| {
            requirement.location.is_none() && requirement.name.as_ref().is_some_and(is_there)
        });
        if !all_are_there || !preferences.kept.iter().all(|wheel| stays(&wheel.name)) {
            return None;
        }
        let mut job = self.attempts.base.clone();
        job.no_index = true;
        job.hashes.clear();
        for requirement in &mut job.requirements {
            requirement.hashes.clear();
        }
        let answer = self.attempts.run(job, None).ok()?;
        if answer.resolution.packages.iter().any(Package::is_new) {
            None
        } else {
            Some(answer)
        }
    }

    /// A companion that is added to an installed PyTorch is the one that goes with it.
    fn beside_installed_pytorch(&mut self) -> Result<Option<Answer>, PypiError> {
        let request = self.attempts.request;
        let installed: Vec<_> = request
            .preferences
            .kept
            .iter()
            .filter(|wheel| is_pytorchs(&wheel.name))
            .collect();
        let all_stay = installed
            .iter()
            .all(|wheel| request.preferences.preferred.contains_key(&wheel.name));
        let adds_companion = request
            .named()
            .any(|(name, _)| is_pytorchs(name) && installed.iter().all(|wheel| wheel.name != name));
        if installed.is_empty()
            || !all_stay
            || !adds_companion
            || request.preferences.judges_installed
        {
            return Ok(None);
        }
        let index = match self.preferred_folder() {
            Some(folder) => match self.indexes.get(&folder)? {
                Some(index) => Some(index),
                None => return Ok(None),
            },
            None => None,
        };
        let unpinned = self.attempts.base.clone();
        let pins = installed
            .iter()
            .map(|wheel| format!("{}=={}", wheel.name, wheel.version));
        self.attempts.base.constraints.extend(pins);
        let answer = self.attempts.attempt(index.as_ref(), None).if_any()?;
        if answer.is_none() {
            self.attempts.base = unpinned;
        }
        Ok(answer)
    }
}
