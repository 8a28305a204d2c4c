//! The order in which sources of PyTorch and CUDA majors are tried, and which answer wins.

use std::collections::BTreeSet;

use gpuenv_model::Target;
use gpuenv_model::{Gpu, facts::FACTS};
use pep440_rs::Version;

use super::{
    attempt::Answer,
    limits::{GpuLimits, Tolerance, majors_for},
    search::{Search, pytorch_in},
};
use crate::{
    error::{IfAny, PypiError},
    evidence::{CudaUse, Evidence, toolkit_in_local_part},
    indexes::{CPU_FOLDER, PytorchIndex},
    package::{Package, Source, is_pytorchs},
};

/// `None` if nothing suits.
type Found = Result<Option<Answer>, PypiError>;

/// One thing to try.
struct Candidate<'a> {
    /// The folder of PyTorch's index. `None` stands for the user's own indexes.
    folder: Option<String>,
    limits: GpuLimits<'a>,
}

impl Search<'_> {
    /// The best answer for the target. It is the baseline if nothing suits, and is judged later.
    pub(super) fn best(&mut self, baseline: &Answer) -> Result<Answer, PypiError> {
        let request = self.attempts.request;
        let is_affected = |package: &Package| {
            let is_in_question = package.is_new() || request.preferences.judges_installed;
            let depends_on_gpu = is_pytorchs(&package.name)
                || self.attempts.judge.classify(package) != CudaUse::NONE;
            is_in_question && depends_on_gpu && package.source != Source::Conda
        };
        if !baseline.resolution.packages.iter().any(is_affected) {
            return Ok(baseline.clone());
        }
        let found = match request.target {
            Target::Rocm(_) => self.best_for_amd(baseline),
            Target::Cuda(gpu) => {
                self.find_own_builds(baseline)?;
                self.best_for_gpu(baseline, gpu)
            }
            Target::None => self.best_for_cpu(baseline),
        };
        Ok(found?.unwrap_or_else(|| baseline.clone()))
    }

    fn best_for_cpu(&self, baseline: &Answer) -> Found {
        let is_cuda_pytorch = |package: &Package| {
            is_pytorchs(&package.name)
                && package.source != Source::Conda
                && package.local_part().as_deref() != Some(CPU_FOLDER)
        };
        if !baseline.resolution.packages.iter().any(is_cuda_pytorch)
            || !self.may_use_cpu_index(baseline)?
        {
            return Ok(None);
        }
        match self.usable_index(CPU_FOLDER)? {
            Some(index) => self.attempts.attempt(Some(&index), None).if_any(),
            None => Ok(None),
        }
    }

    /// PyTorch from one of its ROCm indexes, and else its CPU build.
    fn best_for_amd(&self, baseline: &Answer) -> Found {
        let candidate = |folder, tolerance, allows_cpu_pytorch| Candidate {
            folder,
            limits: GpuLimits {
                gpu: None,
                majors: BTreeSet::new(),
                tolerance,
                allows_cpu_pytorch,
            },
        };
        let strict = if self.attempts.request.tolerates_missing_kernels {
            Tolerance::All
        } else {
            Tolerance::None
        };
        for tolerance in [strict, Tolerance::All] {
            let folders = if self.chooses_pytorch(baseline)? {
                self.folders().into_iter().map(Some).collect()
            } else {
                vec![None]
            };
            let mut found = self.best_of(
                folders
                    .into_iter()
                    .map(|folder| candidate(folder, tolerance, false))
                    .collect(),
                baseline,
            )?;
            if found.is_none() && self.may_use_cpu_index(baseline)? {
                found = self.best_of(
                    vec![candidate(Some(CPU_FOLDER.into()), tolerance, true)],
                    baseline,
                )?;
            }
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// Each round gives up a little more than the one before.
    fn best_for_gpu(&self, baseline: &Answer, gpu: &Gpu) -> Found {
        let request = &self.attempts.request;
        let all = majors_for(gpu);
        let mut in_use = self.attempts.judge.majors(&request.preferences.bystanders);
        in_use.extend(request.conda_toolkit.map(|toolkit| toolkit.major));
        let (shared, others): (Vec<u8>, Vec<u8>) = all
            .iter()
            .partition(|major| in_use.is_empty() || in_use.contains(major));
        let strict = if request.tolerates_missing_kernels {
            Tolerance::All
        } else {
            Tolerance::None
        };
        let one_major = |majors: &[u8], tolerance| {
            self.best_of(
                self.with_one_major(baseline, gpu, majors, tolerance)?,
                baseline,
            )
        };
        let rounds: [&dyn Fn() -> Found; 6] = [
            &|| one_major(&shared, strict),
            &|| one_major(&others, strict),
            &|| self.best_of(self.with_all_majors(baseline, gpu, &all, strict)?, baseline),
            &|| {
                self.with_cpu_pytorch(
                    baseline,
                    gpu,
                    &[shared.as_slice(), &others].concat(),
                    strict,
                )
            },
            &|| one_major(&all, Tolerance::Named),
            &|| one_major(&all, Tolerance::All),
        ];
        rounds
            .iter()
            .find_map(|round| round().transpose())
            .transpose()
    }

    /// PyTorch's indexes, best first, and then the user's own with each major.
    fn with_one_major<'g>(
        &self,
        baseline: &Answer,
        gpu: &'g Gpu,
        majors: &[u8],
        tolerance: Tolerance,
    ) -> Result<Vec<Candidate<'g>>, PypiError> {
        let candidate = |folder, major| Candidate {
            folder,
            limits: GpuLimits {
                gpu: Some(gpu),
                majors: BTreeSet::from([major]),
                tolerance,
                allows_cpu_pytorch: false,
            },
        };
        let mut on_pytorchs = Vec::new();
        for folder in self.folders_for(baseline)? {
            let major = toolkit_in_local_part(&folder).map(|toolkit| toolkit.major);
            if let Some(major) = major.filter(|major| majors.contains(major)) {
                on_pytorchs.push(candidate(Some(folder), major));
            }
        }
        // Going back never leads to a newer CUDA than the newest releases use.
        let newest_in_use = self
            .attempts
            .judge
            .majors(&baseline.resolution.packages)
            .last()
            .copied();
        let worth_trying = majors
            .iter()
            .filter(|major| newest_in_use.is_none_or(|newest| **major <= newest));
        let on_own: Vec<_> = worth_trying.map(|major| candidate(None, *major)).collect();

        let preferred = self.attempts.request.preferences.pytorch_version();
        if preferred.is_some_and(|version| !version.is_local()) {
            Ok(on_own.into_iter().chain(on_pytorchs).collect())
        } else {
            Ok(on_pytorchs.into_iter().chain(on_own).collect())
        }
    }

    fn with_all_majors<'g>(
        &self,
        baseline: &Answer,
        gpu: &'g Gpu,
        majors: &[u8],
        tolerance: Tolerance,
    ) -> Result<Vec<Candidate<'g>>, PypiError> {
        if self
            .attempts
            .judge
            .majors(&baseline.resolution.packages)
            .len()
            < 2
        {
            return Ok(Vec::new());
        }
        let limits = GpuLimits {
            gpu: Some(gpu),
            majors: majors.iter().copied().collect(),
            tolerance,
            allows_cpu_pytorch: false,
        };
        let folders = self
            .folders_for(baseline)?
            .into_iter()
            .map(Some)
            .chain([None]);
        Ok(folders
            .map(|folder| Candidate {
                folder,
                limits: limits.clone(),
            })
            .collect())
    }

    fn with_cpu_pytorch(
        &self,
        baseline: &Answer,
        gpu: &Gpu,
        majors: &[u8],
        tolerance: Tolerance,
    ) -> Found {
        let is_pinned_to_cpu = self.attempts.request.pinned_folder().as_deref() == Some(CPU_FOLDER);
        if !is_pinned_to_cpu && !self.may_use_cpu_index(baseline)? {
            return Ok(None);
        }
        let Some(index) = self.usable_index(CPU_FOLDER)? else {
            return Ok(None);
        };
        majors
            .iter()
            .find_map(|major| {
                let limits = GpuLimits {
                    gpu: Some(gpu),
                    majors: BTreeSet::from([*major]),
                    tolerance,
                    allows_cpu_pytorch: true,
                };
                self.attempts
                    .attempt(Some(&index), Some(&limits))
                    .if_any()
                    .transpose()
            })
            .transpose()
    }

    /// The first answer that gives up no version, or else the one with the newest versions.
    fn best_of(&self, candidates: Vec<Candidate<'_>>, baseline: &Answer) -> Found {
        let mut best: Option<(Answer, BTreeSet<u8>)> = None;
        let newest_majors = self.attempts.judge.majors(&baseline.resolution.packages);
        for candidate in candidates {
            // An older CUDA means older releases, unless the newest ones ask for it themselves.
            // Looking for them sends the resolver back through years of sources.
            let is_asked_for = !candidate.limits.majors.is_disjoint(&newest_majors);
            let mut rival = None;
            if let Some((answer, majors)) = &best {
                let is_further_back =
                    !is_asked_for && candidate.limits.majors.last() < majors.last();
                if is_further_back && candidate.folder.is_none() {
                    continue;
                }
                if is_further_back || *majors == candidate.limits.majors {
                    rival = Some(answer);
                }
            }
            let Some(answer) = self.try_candidate(&candidate, baseline, rival)? else {
                continue;
            };
            if self.gives_up_nothing(&answer, baseline, &candidate.limits) {
                return Ok(Some(answer));
            }
            if best.as_ref().is_none_or(|(best, _)| {
                self.versions(&answer, baseline) > self.versions(best, baseline)
            }) {
                best = Some((answer, candidate.limits.majors));
            }
        }
        Ok(best.map(|(answer, _)| answer))
    }

    /// `rival` is an answer that an index can beat only with a newer PyTorch.
    fn try_candidate(
        &self,
        candidate: &Candidate<'_>,
        baseline: &Answer,
        rival: Option<&Answer>,
    ) -> Found {
        let attempts = &self.attempts;
        let limits = &candidate.limits;
        let mut in_force = attempts
            .request
            .named()
            .filter(|(name, _)| baseline.resolution.get(name).is_some());
        if in_force.any(|(name, requirement)| limits.contradicts(name, &requirement.extras)) {
            return Ok(None);
        }
        let is_baselines_source = match &baseline.index {
            Some(index) => Some(&index.folder) == candidate.folder.as_ref(),
            None => {
                pytorch_in(baseline).all(|package| package.local_part() == candidate.folder)
                    || candidate.folder.is_none()
            }
        };
        if is_baselines_source && attempts.ruled_out(baseline, Some(limits)).is_empty() {
            return Ok(Some(baseline.clone()));
        }
        let index = match &candidate.folder {
            Some(folder) => match self.usable_index(folder)? {
                Some(index) if rival.is_none_or(|rival| has_newer(&index, rival)) => Some(index),
                _ => return Ok(None),
            },
            None => None,
        };
        tracing::debug!(index = ?candidate.folder, majors = ?limits.majors, "trying wheels");
        let answer = attempts.attempt(index.as_ref(), Some(limits)).if_any()?;
        Ok(answer.filter(|answer| !self.drops_gpu_support(answer, baseline)))
    }
}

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
        limits: &GpuLimits<'_>,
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
