//! Warns of wheels that do not suit the target, or refuses them.

use std::collections::{BTreeMap, BTreeSet};

use gpuenv_gpu::{CudaVersion, Gpu, Target, facts::FACTS};
use gpuenv_manifest::requirements::Requirements;
use gpuenv_solve::{NAME_A_GPU, Variant};
use rattler_conda_types::Subdir;

use crate::{
    error::PypiError,
    evidence::{BinaryNotes, Judge, TroubleKind, is_cuda_library, stem_of},
    package::{Package, is_pytorchs},
    warning::{Warning, WarningKind},
};

const REQUIRE_GPU_HINT: &str = "ask for another version or build, or drop `--require-gpu`";

/// Which of the user's requirements bring a wheel.
pub(super) struct Cause {
    /// The requirement as it was written, if it is not for the wheel itself.
    pub through: Option<String>,
    /// The name of that requirement, or the wheel's own if it was asked for.
    pub requested: Option<String>,
}

pub(super) struct Verdict<'a> {
    pub judge: Judge<'a>,
    pub target: &'a Target,
    pub require_gpu: bool,
    pub conda_toolkit: Option<CudaVersion>,
    /// The wheels to judge, most important first.
    pub in_question: Vec<&'a Package>,
    /// Those, and all the other wheels that the environment will hold.
    pub all: Vec<&'a Package>,
    pub cause_of: &'a dyn Fn(&Package) -> Cause,
}

/// Judges wheels that are given rather than chosen, as a lock's are.
pub fn judge_list(
    packages: &[Package],
    requirements: &Requirements,
    platform: Subdir,
    target: &Target,
    notes: &BinaryNotes,
    require_gpu: bool,
) -> Result<Vec<Warning>, PypiError> {
    let mut in_question: Vec<_> = packages.iter().collect();
    in_question.sort_by_key(|package| is_cuda_library(&package.name));
    let verdict = Verdict {
        judge: Judge { platform, notes },
        target,
        require_gpu,
        conda_toolkit: None,
        in_question,
        // Whoever made the list has seen to it that its wheels go together.
        all: Vec::new(),
        cause_of: &|package| Cause {
            through: None,
            requested: requirements
                .requirements
                .iter()
                .filter_map(|requirement| requirement.name.clone())
                .find(|name| *name == package.name),
        },
    };
    verdict.warnings()
}

impl Verdict<'_> {
    pub fn warnings(&self) -> Result<Vec<Warning>, PypiError> {
        let Some(gpu) = self.target.gpu() else {
            return Ok(Vec::from_iter(self.cuda_without_gpu()));
        };
        let mut warnings = Vec::from_iter(self.wrong_toolkit(gpu)?);
        warnings.extend(self.missing_kernels(gpu)?);
        warnings.extend(self.mixed_majors()?);
        let cpu_builds = self
            .in_question
            .iter()
            .filter(|package| self.judge.classify(package).variant == Variant::Cpu);
        if let Some(package) = cpu_builds.min_by_key(|package| !is_pytorchs(&package.name)) {
            let message = format!(
                "the target has a GPU, but {} is a CPU build",
                package.label()
            );
            warnings.push(self.warn_or_refuse(WarningKind::CpuFallback, message)?);
        }
        Ok(warnings)
    }

    pub fn warn_or_refuse(&self, kind: WarningKind, message: String) -> Result<Warning, PypiError> {
        if self.require_gpu {
            return Err(PypiError::Unsuitable {
                message,
                hint: REQUIRE_GPU_HINT.into(),
            });
        }
        Ok(Warning::new(kind, message))
    }

    /// "torch 2.7.0", or "nvidia-nccl-cu13 2.27, which comes with `flux[cuda13]`,".
    fn subject(&self, package: &Package) -> String {
        match (self.cause_of)(package).through {
            Some(requirement) => format!("{}, which comes with `{requirement}`,", package.label()),
            None => package.label(),
        }
    }

    fn cuda_without_gpu(&self) -> Option<Warning> {
        let package = self
            .in_question
            .iter()
            .find(|package| self.judge.classify(package).toolkit.is_some())?;
        let message = format!(
            "{} is a CUDA build, but the target has no GPU; {NAME_A_GPU}",
            package.label()
        );
        Some(Warning::new(WarningKind::CudaWithoutGpu, message))
    }

    /// A wrong toolkit affects dozens of wheels, so one of them speaks for all.
    fn wrong_toolkit(&self, gpu: &Gpu) -> Result<Option<Warning>, PypiError> {
        for package in &self.in_question {
            let trouble = self.judge.trouble(package, gpu);
            if let Some(trouble) = trouble.filter(|trouble| trouble.kind == TroubleKind::Toolkit) {
                let message = format!("{} {}", self.subject(package), trouble.reason);
                let requested = (self.cause_of)(package).requested;
                return Ok(Some(Warning {
                    unable_to_run: requested.or(Some(package.name.clone())),
                    ..self.warn_or_refuse(WarningKind::Unsuitable, message)?
                }));
            }
        }
        Ok(None)
    }

    fn missing_kernels(&self, gpu: &Gpu) -> Result<Vec<Warning>, PypiError> {
        let mut warnings = Vec::new();
        for package in &self.in_question {
            let Some(trouble) = self.judge.trouble(package, gpu) else {
                continue;
            };
            let message = format!("{} {}", package.label(), trouble.reason);
            match trouble.kind {
                TroubleKind::Kernels => {
                    let name = &package.name;
                    let is_essential = is_pytorchs(name)
                        || FACTS.packages.wheel_frameworks.contains(name)
                        || (self.cause_of)(package).requested.as_ref() == Some(name);
                    let message = format!("{message}, and no build that runs meets the request");
                    warnings.push(Warning {
                        unable_to_run: is_essential.then(|| name.clone()),
                        ..self.warn_or_refuse(WarningKind::NoKernelImage, message)?
                    });
                }
                TroubleKind::LibraryKernels => {
                    let message = format!(
                        "{message}; what uses that library will fail, and the rest may work"
                    );
                    warnings.push(Warning::new(WarningKind::NoKernelImage, message));
                }
                TroubleKind::Predates if !is_cuda_library(&package.name) => {
                    let message = format!("{message}; it starts slowly there, if at all");
                    warnings.push(Warning::new(WarningKind::JitOnly, message));
                }
                TroubleKind::Predates | TroubleKind::Toolkit => {}
            }
        }
        Ok(warnings)
    }

    /// Two majors can live side by side, unless two of their wheels hold the same files.
    fn mixed_majors(&self) -> Result<Option<Warning>, PypiError> {
        if self.all.is_empty()
            || self
                .judge
                .majors(self.in_question.iter().copied())
                .is_empty()
        {
            return Ok(None);
        }
        let mut first_users = BTreeMap::new();
        if let Some(toolkit) = self.conda_toolkit {
            first_users.insert(toolkit.major, "conda's packages".to_owned());
        }
        for package in self.in_question.iter().chain(&self.all) {
            if let Some(major) = self.judge.classify(package).major() {
                first_users.entry(major).or_insert_with(|| {
                    match (self.cause_of)(package).through {
                        Some(requirement) => format!("`{requirement}`"),
                        None => package.label(),
                    }
                });
            }
        }
        if first_users.len() < 2 {
            return Ok(None);
        }
        let uses: Vec<_> = first_users
            .iter()
            .map(|(major, user)| format!("CUDA {major} for {user}"))
            .collect();
        let message = format!("no single CUDA serves: it takes {}", uses.join(", and "));
        match self.colliding_wheels() {
            Some(stem) => Err(PypiError::Unsuitable {
                message: format!("{message}. Their two {stem} wheels would overwrite each other"),
                hint: "ask for builds for the same CUDA, or give each an environment of its own"
                    .into(),
            }),
            None => Ok(Some(Warning::new(WarningKind::MixedCuda, message))),
        }
    }

    /// Wheels whose names differ only in the major, as cuDNN's do, share their paths.
    fn colliding_wheels(&self) -> Option<String> {
        let for_one_major = self
            .all
            .iter()
            .filter(|package| self.judge.classify(package).is_cuda());
        let suffixed: BTreeSet<_> = for_one_major
            .map(|package| &package.name)
            .filter(|name| stem_of(name) != **name)
            .collect();
        let mut stems = BTreeSet::new();
        suffixed
            .into_iter()
            .map(|name| stem_of(name))
            .find(|stem| !stems.insert(stem.clone()))
    }
}
