//! Warns of wheels that do not suit the target, or refuses them.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use gpuenv_channel::redact;
use gpuenv_manifest::requirements::Requirement;
use gpuenv_model::{CudaVersion, Target, Warning, WarningCode, audit};

use crate::{
    error::PypiError,
    evidence::{Judge, stem_of},
    package::Package,
};

pub(super) const REQUIRE_GPU_HINT: &str =
    "ask for another version or build, or drop `--require-gpu`";

pub(super) struct Verdict<'a> {
    pub judge: Judge<'a>,
    pub target: &'a Target,
    pub require_gpu: bool,
    pub conda_toolkit: Option<CudaVersion>,
    /// The wheels to judge, most important first.
    pub in_question: Vec<&'a Package>,
    /// Those, and all the other wheels that the environment will hold.
    pub all: Vec<&'a Package>,
    pub requested: &'a HashSet<&'a str>,
    /// The user's requirement that brings the wheel of this name, unless it is for that wheel.
    pub cause_of: &'a dyn Fn(&str) -> Option<&'a Requirement>,
}

impl Verdict<'_> {
    pub(super) fn warnings(&self) -> Result<Vec<Warning>, PypiError> {
        let audited: Vec<_> = self
            .in_question
            .iter()
            .map(|package| {
                self.judge
                    .audited(package, self.requested.contains(package.name.as_str()))
            })
            .collect();
        let mut warnings = Vec::new();
        for concern in audit(&audited, self.target) {
            let mut warning = concern.to_warning(self.target);
            // Finding the cause costs a run of the resolver.
            if concern.is_fatal()
                && let Some(cause) = (self.cause_of)(&concern.package.name)
            {
                let subject = format!(
                    "{}, which comes with `{}`,",
                    concern.package.label,
                    redact(&cause.line)
                );
                warning.message = concern.message(&subject, self.target);
                warning.unable_to_run.clone_from(&cause.name);
            }
            if concern.leaves_gpu_unused() {
                self.warn_or_refuse(warning.code, warning.message.clone())?;
            }
            warnings.push(warning);
        }
        if self.target.gpu().is_some() {
            warnings.extend(self.mixed_majors()?);
        }
        Ok(warnings)
    }

    fn warn_or_refuse(&self, kind: WarningCode, message: String) -> Result<Warning, PypiError> {
        if self.require_gpu {
            return Err(PypiError::Unsuitable {
                message,
                hint: REQUIRE_GPU_HINT.into(),
            });
        }
        Ok(Warning::new(kind, message))
    }

    /// Two majors can live side by side, unless two of their wheels hold the same files.
    fn mixed_majors(&self) -> Result<Option<Warning>, PypiError> {
        if self
            .judge
            .majors(self.in_question.iter().copied())
            .is_empty()
        {
            return Ok(None);
        }
        let mut majors = self.judge.majors(self.all.iter().copied());
        majors.extend(self.conda_toolkit.map(|toolkit| toolkit.major));
        if majors.len() < 2 {
            return Ok(None);
        }
        let mut first_users = BTreeMap::new();
        if let Some(toolkit) = self.conda_toolkit {
            first_users.insert(toolkit.major, "conda's packages".to_owned());
        }
        for package in self.in_question.iter().chain(&self.all) {
            if let Some(major) = self.judge.classify(package).major() {
                first_users
                    .entry(major)
                    .or_insert_with(|| match (self.cause_of)(&package.name) {
                        Some(requirement) => format!("`{}`", redact(&requirement.line)),
                        None => package.label(),
                    });
            }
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
            None => Ok(Some(Warning::new(WarningCode::MixedCuda, message))),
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
