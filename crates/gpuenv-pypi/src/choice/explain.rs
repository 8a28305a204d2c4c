//! Judges the best answer, and says why it differs from what pip would have taken.

use std::collections::BTreeMap;

use gpuenv_manifest::requirements::Requirement;
use gpuenv_model::{
    CudaVersion, Flaw, Target, Variant, Warning, WarningCode, facts::FACTS, rocm::TargetId,
};

use super::{
    attempt::Answer,
    request::{Selection, is_exact},
    search::Search,
    verdict::Verdict,
};
use crate::{
    error::PypiError,
    evidence::{CudaUse, Evidence, is_cuda_library},
    package::{Package, Source, is_pytorchs},
};

/// `mended` has the reasons for the wheels that were moved to avoid a known break.
pub(super) fn explain(
    search: &Search<'_>,
    baseline: &Answer,
    best: &Answer,
    mended: &BTreeMap<String, String>,
) -> Result<Selection, PypiError> {
    let explainer = Explainer {
        search,
        baseline,
        best,
    };
    let request = &search.attempts.request;
    let in_question = explainer.in_question();
    let wheels = best
        .resolution
        .packages
        .iter()
        .filter(|package| package.source != Source::Conda);
    let bystanders = request
        .preferences
        .bystanders
        .iter()
        .filter(|package| best.resolution.get(&package.name).is_none());
    let verdict = Verdict {
        judge: search.attempts.judge,
        target: request.target,
        require_gpu: request.require_gpu,
        conda_toolkit: request.conda_toolkit,
        in_question: in_question.clone(),
        all: wheels.chain(bystanders).collect(),
        requested: &search.attempts.named,
        cause_of: &|name| explainer.cause_of(name),
    };

    let mut warnings = verdict.warnings()?;
    if request.target.has_gpu() {
        warnings.extend(explainer.passed_over());
    }
    let mut held_back = explainer.held_back();
    for (name, reason) in &mut held_back {
        if let Some(known_break) = mended.get(name) {
            reason.clone_from(known_break);
        }
    }
    warnings.extend(explainer.older_version_warnings(&in_question, &held_back));
    warnings.extend(
        search
            .indexes
            .skipped()
            .map(|message| Warning::new(WarningCode::IndexSkipped, message)),
    );
    warnings.extend(
        best.resolution
            .warnings
            .iter()
            .map(|message| Warning::new(WarningCode::Installer, message)),
    );

    let uses = explainer.uses();
    let majors = Vec::from_iter(search.attempts.judge.majors(&best.resolution.packages));
    let differing_major = match (&majors[..], request.conda_toolkit) {
        ([major], Some(conda)) if *major != conda.major => Some(*major),
        _ => None,
    };
    Ok(Selection {
        packages: best.resolution.packages.clone(),
        unresolved: Vec::new(),
        unresolved_failure: String::new(),
        reasons: explainer.reasons(&uses, &held_back),
        uses,
        held_back,
        differing_major,
        warnings,
        constraints: best
            .job
            .constraints
            .iter()
            .filter(|line| is_cuda_library(line))
            .cloned()
            .collect(),
    })
}

struct Explainer<'a> {
    search: &'a Search<'a>,
    baseline: &'a Answer,
    best: &'a Answer,
}

impl<'a> Explainer<'a> {
    /// The user hears of what was named, and of PyTorch even as a dependency.
    fn matters(&self, name: &str) -> bool {
        self.search.attempts.named.contains(name) || is_pytorchs(name)
    }

    /// The wheels that this command answers for, most important first.
    fn in_question(&self) -> Vec<&'a Package> {
        let judges_installed = self.search.attempts.request.preferences.judges_installed;
        let mut packages: Vec<_> = self.best.resolution.packages.iter().collect();
        packages.retain(|package| {
            package.is_new() || (judges_installed && package.source == Source::Installed)
        });
        packages
            .sort_by_key(|package| (!self.matters(&package.name), is_cuda_library(&package.name)));
        packages
    }

    /// The user's requirement that brings a wheel, unless the wheel was asked for itself.
    fn cause_of(&self, wheel: &str) -> Option<&'a Requirement> {
        let attempts = &self.search.attempts;
        if attempts.named.contains(wheel) {
            return None;
        }
        let dependents = attempts.graph(self.best).dependents_of(wheel);
        let requirements = attempts.request.requirements.requirements.iter();
        requirements
            .filter(|requirement| {
                requirement
                    .name
                    .as_deref()
                    .is_some_and(|name| dependents.contains(name))
            })
            .min_by_key(|requirement| !is_exact(requirement))
    }

    fn uses(&self) -> BTreeMap<String, CudaUse> {
        let attempts = &self.search.attempts;
        let mut uses = BTreeMap::new();
        for package in &self.best.resolution.packages {
            let has_gpu_spelling = FACTS.packages.gpu_spellings.contains_key(&package.name);
            let cuda_use = if has_gpu_spelling || (self.matters(&package.name) && package.is_new())
            {
                self.search.cuda_use(self.best, &package.name)
            } else {
                attempts.judge.classify(package)
            };
            if cuda_use != CudaUse::NONE {
                uses.insert(package.name.clone(), cuda_use);
            }
        }
        // Where a wheel tells only its major, it runs on the runtime that comes with it.
        let runtimes = uses
            .values()
            .filter(|cuda_use| cuda_use.evidence == Evidence::OwnVersion);
        let runtimes: Vec<CudaVersion> = runtimes.filter_map(|cuda_use| cuda_use.toolkit).collect();
        for cuda_use in uses
            .values_mut()
            .filter(|cuda_use| !matches!(cuda_use.evidence, Evidence::LocalPart(_)))
        {
            if let Some(toolkit) = cuda_use
                .toolkit
                .as_mut()
                .filter(|toolkit| toolkit.minor == 0)
            {
                let same_major = runtimes
                    .iter()
                    .filter(|runtime| runtime.major == toolkit.major);
                *toolkit = same_major.max().copied().unwrap_or(*toolkit);
            }
        }
        uses
    }

    fn reasons(
        &self,
        uses: &BTreeMap<String, CudaUse>,
        held_back: &BTreeMap<String, String>,
    ) -> BTreeMap<String, String> {
        let target = self.search.attempts.request.target;
        let mut reasons = BTreeMap::new();
        for (name, cuda_use) in uses.iter().filter(|(name, _)| self.matters(name)) {
            let reason = if cuda_use.variant == Variant::Cpu && !target.has_gpu() {
                "the target has no GPU".to_owned()
            } else if let (Variant::Cpu, Target::Rocm(devices)) = (cuda_use.variant, target) {
                format!(
                    "no ROCm build for {target} goes with the request{}",
                    String::from_iter(devices.first().map(TargetId::override_advice))
                )
            } else if let Some(reason) = held_back.get(name) {
                reason.clone()
            } else if is_pytorchs(name)
                && let Some(index) = &self.best.index
            {
                format!("from PyTorch's {} index", index.folder)
            } else if let Evidence::Dependency(dependency) = &cuda_use.evidence {
                format!("follows {dependency}")
            } else if self.search.attempts.request.pins(name) {
                "the version that was asked for".to_owned()
            } else {
                self.reason_for_version(name).to_owned()
            };
            reasons.insert(name.clone(), reason);
        }
        reasons
    }

    /// A version is called the newest only where nothing else can have held it back.
    fn reason_for_version(&self, name: &str) -> &'static str {
        let request = &self.search.attempts.request;
        let taken = self.best.resolution.get(name);
        let preferred = request.preferences.preferred.get(name);
        let requirements = request.requirements;
        let mut packages = self.best.resolution.packages.iter();
        let is_alone = requirements.requirements.len() == 1
            && requirements.constraints.is_empty()
            && request.names(name)
            && packages.all(|package| package.source != Source::Conda);
        if preferred.is_some() && preferred == taken.and_then(|taken| taken.version.as_ref()) {
            "this version stays until it is updated"
        } else if is_alone {
            "the newest that meets the requirement"
        } else {
            "chosen together with the other requirements"
        }
    }

    /// For each package that is older than in the baseline: "2.16.0 needs CUDA 13.0, and …".
    fn held_back(&self) -> BTreeMap<String, String> {
        let mut held_back = BTreeMap::new();
        for newest in self
            .baseline
            .resolution
            .packages
            .iter()
            .filter(|package| self.matters(&package.name))
        {
            let taken = self.best.resolution.get(&newest.name);
            if let Some(version) = &newest.version
                && taken.is_some_and(|taken| taken.release() < newest.release())
            {
                held_back.insert(
                    newest.name.clone(),
                    format!("{version} {}", self.obstacle(newest)),
                );
            }
        }
        held_back
    }

    /// What keeps a wheel of the baseline out, as a clause that follows its version.
    fn obstacle(&self, newest: &Package) -> String {
        let attempts = &self.search.attempts;
        let not_on_index = |index: &str| {
            format!("is not on PyTorch's {index} index, or conflicts with the request")
        };
        let index = self.best.index.as_ref().map(|index| index.folder.as_str());
        let Some(gpu) = attempts.request.target.gpu() else {
            return match index {
                Some(index) if is_pytorchs(&newest.name) => not_on_index(index),
                _ if attempts.request.target.has_gpu() => attempts
                    .judge
                    .obstacle(newest, attempts.request.target)
                    .map_or_else(
                        || "does not go with the other packages' builds for this target".into(),
                        |flaw| flaw.to_string(),
                    ),
                _ => "does not go with a CPU build of PyTorch".into(),
            };
        };
        let trouble_of = |package: &Package| {
            attempts
                .judge
                .obstacle(package, attempts.request.target)
                .map(|flaw| match flaw {
                    Flaw::OldDriver(_) => {
                        format!("{flaw}, and the driver supports CUDA {}", gpu.driver)
                    }
                    _ => flaw.to_string(),
                })
        };
        if let Some(reason) = trouble_of(newest) {
            return reason;
        }
        let dependencies = attempts
            .graph(self.baseline)
            .reachable([newest.name.as_str()]);
        for dependency in dependencies
            .into_iter()
            .filter_map(|name| self.baseline.resolution.get(name))
        {
            if let Some(reason) = trouble_of(dependency) {
                return format!("comes with {}, which {reason}", dependency.label());
            }
        }
        let own_major = self.search.cuda_use(self.baseline, &newest.name).major();
        let majors = attempts.judge.majors(&self.best.resolution.packages);
        match (own_major, majors.first(), index) {
            (Some(own), Some(shared), _) if !majors.contains(&own) => {
                format!("is for CUDA {own}, and the other packages need CUDA {shared}")
            }
            (_, _, Some(index)) if is_pytorchs(&newest.name) => not_on_index(index),
            _ => "does not go with the other packages' builds for this target".into(),
        }
    }

    /// PyTorch's companions follow it, so one warning serves for them all.
    fn older_version_warnings(
        &self,
        in_question: &[&Package],
        held_back: &BTreeMap<String, String>,
    ) -> Vec<Warning> {
        let mut warnings = Vec::new();
        let mut has_named_pytorch = false;
        for package in in_question {
            let Some(reason) = held_back.get(&package.name) else {
                continue;
            };
            if is_pytorchs(&package.name) {
                if has_named_pytorch {
                    continue;
                }
                has_named_pytorch = true;
            }
            warnings.push(Warning::new(
                WarningCode::OlderVersion,
                format!("{} is taken; {reason}", package.label()),
            ));
        }
        warnings
    }

    /// The wheels that were downloaded in vain, now or on an earlier run.
    fn passed_over(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for package in &self.best.passed_over {
            let attempts = &self.search.attempts;
            if let Some(
                flaw @ Flaw::NoKernels {
                    is_foreseen: false, ..
                },
            ) = attempts.judge.obstacle(package, attempts.request.target)
            {
                let message = format!("{} {flaw}, so it is passed over", package.label());
                warnings.push(Warning::new(WarningCode::NoKernelImage, message));
            }
        }
        warnings
    }
}
