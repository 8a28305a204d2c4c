//! Makes up for what the metadata of an answer's wheels leaves out: the versions that they do not
//! work with, and the CUDA libraries that they load.

use std::{collections::BTreeMap, path::Path};

use gpuenv_manifest::requirements::Requirement;
use gpuenv_model::{Warning, WarningCode, facts::FACTS};
use rattler_conda_types::Subdir;

use super::attempt::{Answer, Attempts};
use crate::{
    error::{IfAny, PypiError},
    evidence::{Break, LibraryWheel, breaks_among, known_libraries, wheels_holding},
    package::{Package, Source, is_pytorchs},
    resolver::Job,
};

/// A break is given up on after this many answers that have one.
const MAX_ROUNDS: usize = 8;

pub(super) struct Mended {
    pub answer: Answer,
    /// Why each wheel that was added or moved is there, by its name.
    pub reasons: BTreeMap<String, String>,
    /// What could not be mended.
    pub warnings: Vec<Warning>,
}

pub(super) fn mend(attempts: &Attempts<'_>, answer: Answer) -> Result<Mended, PypiError> {
    let mut mended = Mended {
        answer,
        reasons: BTreeMap::new(),
        warnings: Vec::new(),
    };
    if !attempts.base.no_deps {
        mended.avoid_breaks(attempts)?;
        if attempts.request.target.gpu().is_some() && attempts.request.platform.is_linux() {
            mended.add_libraries(attempts)?;
        }
    }
    Ok(mended)
}

/// A command answers for a break only if it brings one of the two, or states a target.
fn breaks_in<'a>(attempts: &Attempts<'_>, answer: &'a Answer) -> Vec<Break<'a>> {
    let request = &attempts.request;
    let mut breaks = breaks_among(&answer.resolution.packages, request.target);
    breaks.retain(|found| {
        let is_in_question =
            found.wheel.is_new() || found.other.is_new() || request.preferences.judges_installed;
        is_in_question && found.wheel.source != Source::Conda
    });
    breaks
}

/// Resolves again with an edited job, and keeps all versions that still fit.
fn rerun(
    attempts: &Attempts<'_>,
    answer: &Answer,
    edit: impl FnOnce(&mut Job),
) -> Result<Option<Answer>, PypiError> {
    let mut job = answer.job.clone();
    let versions = answer.resolution.packages.iter();
    job.preferred.extend(
        versions.filter_map(|package| Some((package.name.clone(), package.version.clone()?))),
    );
    edit(&mut job);
    let next = attempts.run(job, answer.index.as_ref()).if_any()?;
    Ok(next
        .filter(|next| attempts.ruled_out(next, None).is_empty())
        .map(|mut next| {
            next.passed_over.clone_from(&answer.passed_over);
            next
        }))
}

impl Mended {
    fn avoid_breaks(&mut self, attempts: &Attempts<'_>) -> Result<(), PypiError> {
        let mut latest = self.answer.clone();
        let mut reasons = BTreeMap::new();
        for _ in 0..MAX_ROUNDS {
            let breaks = breaks_in(attempts, &latest);
            let Some(found) = breaks.first() else { break };
            let mut ways = vec![(&found.other.name, found.needs.clone())];
            ways.extend(found.wheel.release().map(|release| {
                (
                    &found.wheel.name,
                    format!("{}!={release}", found.wheel.name),
                )
            }));
            // A companion follows its framework, and not the other way round.
            if FACTS.packages.is_torch(&found.other.name) {
                ways.reverse();
            }
            let mut next = None;
            for (moved, constraint) in ways {
                next = rerun(attempts, &latest, |job| {
                    job.no_index = false;
                    job.constraints.push(constraint);
                })?;
                if next.is_some() {
                    reasons.insert(
                        moved.clone(),
                        format!("{} needs `{}`", found.wheel.label(), found.needs),
                    );
                    break;
                }
            }
            let Some(next) = next else { break };
            latest = next;
            if breaks_in(attempts, &latest).len() < breaks_in(attempts, &self.answer).len() {
                self.answer = latest.clone();
                self.reasons.append(&mut reasons);
            }
        }
        for found in breaks_in(attempts, &self.answer) {
            let name = found.wheel.name.as_str();
            self.warnings.push(
                Warning::new(WarningCode::KnownBreak, found.message())
                    .refusing(found.is_fatal.then_some(name)),
            );
        }
        Ok(())
    }

    fn add_libraries(&mut self, attempts: &Attempts<'_>) -> Result<(), PypiError> {
        for package in self.answer.resolution.packages.clone() {
            let known = match &package.version {
                Some(version)
                    if attempts.request.platform == Subdir::Linux64
                        && package.source != Source::Conda =>
                {
                    known_libraries(&package.name, version)
                }
                _ => Vec::new(),
            };
            let is_certain = !known.is_empty();
            let libraries = if is_certain {
                known
            } else {
                self.libraries_by_binaries(attempts, &package)
            };
            let mut missing = Vec::from_iter(wheels_holding(&libraries));
            missing.retain(|wheel| !self.has(wheel));
            // One that clashes with another wheel's pin does not keep the others out.
            if self.add(attempts, &package, &missing)? {
                continue;
            }
            for wheel in &missing {
                let is_added = missing.len() > 1
                    && self.add(attempts, &package, std::slice::from_ref(wheel))?;
                if !is_added && is_certain && package.is_new() {
                    let message = format!(
                        "{} needs the libraries of `{}{}` to use the GPU, and that wheel cannot be added",
                        package.label(),
                        wheel.name,
                        wheel.specifiers
                    );
                    self.warnings
                        .push(Warning::new(WarningCode::MissingLibrary, message));
                }
            }
        }
        Ok(())
    }

    /// An extension takes its CUDA from torch or from conda's packages, where there are such.
    fn libraries_by_binaries(&self, attempts: &Attempts<'_>, package: &Package) -> Vec<String> {
        let request = &attempts.request;
        let has_torch = self
            .answer
            .resolution
            .packages
            .iter()
            .any(|other| is_pytorchs(&other.name));
        if has_torch || request.conda_toolkit.is_some() {
            return Vec::new();
        }
        match package.source {
            Source::Installed => request
                .preferences
                .libraries
                .get(&package.name)
                .cloned()
                .unwrap_or_default(),
            _ => attempts.judge.needed_libraries(package),
        }
    }

    fn has(&self, wheel: &LibraryWheel) -> bool {
        let version = self
            .answer
            .resolution
            .get(&wheel.name)
            .and_then(Package::release);
        version.is_some_and(|version| crate::evidence::is_among(&version, &wheel.specifiers))
    }

    /// Returns false if there is no answer with these wheels and the same release of `user`.
    fn add(
        &mut self,
        attempts: &Attempts<'_>,
        user: &Package,
        wheels: &[LibraryWheel],
    ) -> Result<bool, PypiError> {
        if wheels.is_empty() {
            return Ok(true);
        }
        let parse = |wheel: &LibraryWheel| {
            Requirement::parse(
                &format!("{}{}", wheel.name, wheel.specifiers),
                Path::new(""),
            )
            .ok()
        };
        let next = rerun(attempts, &self.answer, |job| {
            job.no_index &= wheels.iter().all(|wheel| job.offered.contains(&wheel.name));
            job.requirements.extend(wheels.iter().filter_map(parse));
            // No framework goes back to an older release for the sake of its pin of a library.
            let packages = self.answer.resolution.packages.iter();
            let fixed = packages.filter(|package| {
                package.name == user.name || FACTS.packages.wheel_frameworks.contains(&package.name)
            });
            job.constraints.extend(fixed.filter_map(|package| {
                Some(format!("{}=={}", package.name, package.version.as_ref()?))
            }));
        })?;
        let Some(next) = next else { return Ok(false) };
        self.answer = next;
        for wheel in wheels {
            self.reasons.insert(
                wheel.name.clone(),
                format!("{} loads it, and does not say so", user.name),
            );
        }
        Ok(true)
    }
}
