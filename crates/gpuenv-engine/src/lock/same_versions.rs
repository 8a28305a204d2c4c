//! Finds the named packages whose versions differ between a lock's entries, and limits that may
//! bring them together.
//!
//! Each entry has the newest versions that its target allows, so a common version is no newer than
//! the oldest of them. The lock is solved again under that limit until all entries agree.

use std::{collections::BTreeMap, fmt::Display};

use gpuenv_manifest::{lock::Locked, requirements::Requirement};
use gpuenv_model::{Variant, facts::FACTS, lost_gpu};
use gpuenv_pypi::Package;
use gpuenv_solve::{Spec, graph::name_of, markers::Marker};

use super::{draft::Draft, scope::Scope};
use crate::{
    error::{Error, ErrorCode, Result},
    plan::LockedTarget,
};

/// Drafts a lock again and again, under ever lower ceilings, until its entries agree.
pub(super) fn with_same_versions(
    scope: &Scope,
    draft_under: impl Fn(&Ceilings) -> Result<Draft>,
) -> Result<Draft> {
    let mut ceilings = Ceilings::default();
    let mut draft = draft_under(&ceilings)?;
    while let Some(disagreement) = Disagreement::first(scope, &draft.entries)? {
        if !ceilings.lower(&disagreement) {
            return Err(disagreement.into_error("they still differ"));
        }
        let lowered = match draft_under(&ceilings) {
            Ok(lowered) => lowered,
            Err(error)
                if matches!(
                    error.code,
                    ErrorCode::Unsolvable
                        | ErrorCode::BadTarget
                        | ErrorCode::Unsuitable
                        | ErrorCode::Pip
                ) =>
            {
                return Err(disagreement.into_error(&error.message));
            }
            Err(error) => return Err(error),
        };
        if let Some(loss) = first_lost_cuda_build(&draft, &lowered) {
            return Err(disagreement.into_error(&loss));
        }
        draft = lowered;
    }
    Ok(draft)
}

/// No target gives up its GPU for the sake of another's version.
fn first_lost_cuda_build(before: &Draft, after: &Draft) -> Option<String> {
    let mut pairs = before.summaries.iter().zip(&after.summaries);
    pairs.find_map(|(old, new)| {
        fn variants(summary: &LockedTarget) -> impl Iterator<Item = (&str, Variant)> {
            summary
                .choices
                .iter()
                .map(|choice| (choice.name.as_str(), choice.variant))
        }
        let gpu = new.target.gpu_variant()?;
        let lost = *lost_gpu(variants(old), variants(new)).first()?;
        Some(format!(
            "`{}` would lose the {gpu} build of {lost}",
            new.target
        ))
    })
}

/// A package that has several versions in a lock.
pub(super) struct Disagreement {
    name: String,
    is_wheel: bool,
    oldest: String,
    /// As in "net has 1.0 in `cuda-11-8` on linux-64, and 3.0 in `cpu` on linux-64".
    pub in_words: String,
}

impl Disagreement {
    /// The most important one: frameworks come first, and Python, which follows them, last.
    pub(super) fn first(scope: &Scope, entries: &[Locked]) -> Result<Option<Self>> {
        let facts = &FACTS.packages;
        let mut packages = Vec::new();
        let mut wheels = Vec::new();
        for (_, inputs) in &scope.inputs {
            // A marker, like the toolkit that it stands for, belongs to the target.
            let specs = inputs
                .specs()
                .filter(|spec| Marker::of(spec).is_none() && !facts.is_cuda_part(&spec.name));
            packages.extend(specs.map(|spec| spec.name.clone()));
            let requirements = inputs.wheel_requirements()?.requirements;
            wheels.extend(
                requirements
                    .into_iter()
                    .filter_map(|requirement| requirement.name),
            );
        }
        packages.retain(|name| *name != facts.interpreter);
        packages.sort_by_key(|name| (!facts.frameworks.contains(name), name.clone()));
        packages.push(facts.interpreter.clone());
        wheels.sort_by_key(|name| (!facts.wheel_frameworks.contains(name), name.clone()));

        let of_package = |name: &String| {
            Self::among(name, false, entries, |entry| {
                let record = entry
                    .records
                    .iter()
                    .find(|record| name_of(record) == name)?;
                Some(record.package_record.version.clone())
            })
        };
        // `+cpu` and `+cu126` are builds of one version.
        let of_wheel = |name: &String| {
            Self::among(name, true, entries, |entry| {
                let wheel = entry.wheels.iter().find(|wheel| wheel.name == *name)?;
                Some(
                    Package::from_locked(wheel, &scope.folder)
                        .version?
                        .without_local(),
                )
            })
        };
        Ok(packages
            .iter()
            .find_map(of_package)
            .or_else(|| wheels.iter().find_map(of_wheel)))
    }

    fn among<V: Ord + Display>(
        name: &str,
        is_wheel: bool,
        entries: &[Locked],
        version_in: impl Fn(&Locked) -> Option<V>,
    ) -> Option<Self> {
        let mut found: Vec<_> = entries
            .iter()
            .filter_map(|entry| Some((version_in(entry)?, entry)))
            .collect();
        found.sort_by(|a, b| a.0.cmp(&b.0));
        let (oldest, newest) = (found.first()?, found.last()?);
        if oldest.0 == newest.0 {
            return None;
        }
        let describe = |(version, entry): &(V, &Locked)| {
            format!("{version} in `{}` on {}", entry.environment, entry.platform)
        };
        Some(Self {
            name: name.to_owned(),
            is_wheel,
            oldest: oldest.0.to_string(),
            in_words: format!("{name} has {}, and {}", describe(oldest), describe(newest)),
        })
    }

    /// `obstacle` is a clause that says why the versions could not be brought together.
    fn into_error(self, obstacle: &str) -> Error {
        let message = format!(
            "no version of {} was found for all targets: {}\n  with {} or older, {obstacle}",
            self.name, self.in_words, self.oldest
        );
        Error::new(ErrorCode::Unsolvable, message)
            .hint("lock fewer targets, or drop `--same-versions`")
    }
}

/// The newest version that each package may have in any entry.
#[derive(Default)]
pub(super) struct Ceilings {
    packages: BTreeMap<String, String>,
    wheels: BTreeMap<String, String>,
}

impl Ceilings {
    /// False if that ceiling is there already, so that another solve could change nothing.
    fn lower(&mut self, disagreement: &Disagreement) -> bool {
        let ceilings = if disagreement.is_wheel {
            &mut self.wheels
        } else {
            &mut self.packages
        };
        let earlier = ceilings.insert(disagreement.name.clone(), disagreement.oldest.clone());
        earlier.as_ref() != Some(&disagreement.oldest)
    }

    pub(super) fn pins(&self) -> Result<Vec<Spec>> {
        let ceilings = self.packages.iter();
        ceilings
            .map(|(name, version)| Ok(format!("{name}<={version}").parse()?))
            .collect()
    }

    pub(super) fn constraints(&self, scope: &Scope) -> Result<Vec<Requirement>> {
        let parse = |(name, version)| {
            Requirement::parse(&format!("{name}<={version}"), &scope.folder)
                .map_err(|cause| Error::new(ErrorCode::BadSpec, cause))
        };
        self.wheels.iter().map(parse).collect()
    }
}
