//! Turns the solver's remedies into commands, and recommends only those that it has solved.

use gpuenv_index::Catalog;
use gpuenv_model::{Warning, facts::FACTS};
use gpuenv_solve::{
    CpuFallback, Problem, Remedy, Solution, Spec,
    graph::name_of,
    markers::Marker,
    rehearse,
    targeting::{Origin, Targeting},
};
use rattler_conda_types::RepoDataRecord;

use super::{invocation::Invocation, problem::SolveRequest};
use crate::request::Intent;

/// Each costs up to two solves.
const MAX_REMEDIES_TRIED: usize = 3;

/// A command that has been solved.
pub(super) struct Advice {
    command: String,
    /// What it gives, as a clause that follows it.
    effect: String,
}

impl Advice {
    pub(super) fn sentence(&self) -> String {
        format!("`{}` {}", self.command, self.effect)
    }
}

/// A command that gets round a CPU fallback.
pub(crate) struct WayToGpu {
    /// The solution's warning of that fallback.
    pub notice: Warning,
    pub command: String,
}

pub(super) struct Adviser<'a> {
    pub invocation: &'a Invocation,
    pub request: &'a SolveRequest<'a>,
    pub targeting: &'a Targeting,
    pub catalog: &'a Catalog<'a>,
}

/// A changed command, and the problem that it would pose.
#[derive(Clone)]
struct Proposal {
    invocation: Invocation,
    problem: Problem,
}

impl Adviser<'_> {
    /// A command that has an answer where `problem` has none.
    pub(super) fn for_failure(&self, problem: &Problem, remedies: &[Remedy]) -> Option<Advice> {
        remedies.iter().take(MAX_REMEDIES_TRIED).find_map(|remedy| {
            let (command, solution) = self.solve(self.propose(problem, remedy)?, remedy)?;
            if !solution.fallbacks.is_empty() {
                return None;
            }
            let records = solution.records.iter();
            let taken: Vec<_> = records
                .filter(|record| remedy.loosened.contains(name_of(record)))
                .map(label)
                .collect();
            let effect = if taken.is_empty() {
                "works".to_owned()
            } else {
                format!("works, and takes {}", taken.join(" and "))
            };
            Some(Advice { command, effect })
        })
    }

    /// Adds a line with a command to the warning of the first fallback that one gets round.
    pub(super) fn advise_on_fallbacks(
        &self,
        problem: &Problem,
        fallbacks: &[CpuFallback],
        warnings: &mut [Warning],
    ) -> Option<WayToGpu> {
        let (fallback, advice) = self.for_fallbacks(problem, fallbacks)?;
        let notice = warnings
            .iter_mut()
            .find(|notice| **notice == fallback.notice)?;
        notice.message = format!("{}\n  {}", notice.message, advice.sentence());
        Some(WayToGpu {
            notice: notice.clone(),
            command: advice.command,
        })
    }

    /// A command under which one of the packages that fell back gets its CUDA build, and no
    /// installed one loses it.
    fn for_fallbacks<'f>(
        &self,
        problem: &Problem,
        fallbacks: &'f [CpuFallback],
    ) -> Option<(&'f CpuFallback, Advice)> {
        let is_bearable = |remaining: &CpuFallback| {
            let package = &remaining.package;
            !self.request.installed.has(package)
                && fallbacks.iter().any(|old| old.package == *package)
        };
        let candidates = fallbacks.iter().flat_map(|fallback| {
            let remedies = fallback.remedies.iter();
            remedies.map(move |remedy| (fallback, remedy))
        });
        candidates
            .take(MAX_REMEDIES_TRIED)
            .find_map(|(fallback, remedy)| {
                let mut proposal = self.propose(problem, remedy)?;
                self.name_package(&mut proposal, &fallback.package);
                let (command, solution) = self.solve(proposal, remedy)?;
                let mut choices = solution.choices.iter();
                let choice = choices.find(|choice| choice.name == fallback.package)?;
                if Some(choice.variant) != problem.target.gpu_variant()
                    || !solution.fallbacks.iter().all(is_bearable)
                {
                    return None;
                }
                let effect = format!(
                    "takes {} {} as a {} build",
                    choice.name, choice.version, choice.variant
                );
                Some((fallback, Advice { command, effect }))
            })
    }

    fn propose(&self, problem: &Problem, remedy: &Remedy) -> Option<Proposal> {
        let mut proposal = Proposal {
            invocation: self.invocation.clone(),
            problem: problem.clone(),
        };
        if remedy.ignores_pins {
            proposal.invocation.ignores_pins = true;
            proposal.problem.pins.clone_from(&self.request.extra_pins);
        }
        if remedy.requires_gpu {
            proposal.invocation.requires_gpu = true;
            proposal.problem.require_gpu = true;
        }
        for package in &remedy.loosened {
            let loosened = match problem.specs.iter().find(|spec| spec.name == *package) {
                Some(spec) => spec.at_any_version(),
                None => package.parse().ok()?,
            };
            let is_marker = Marker::of(&loosened).is_some();
            // Without its marker, the command would be for another target.
            let sets_target = is_marker && self.targeting.origin == Origin::Assumed;
            if sets_target || !self.can_name(package) {
                return None;
            }
            if is_marker && self.invocation.intent == Intent::Create {
                proposal.leave_out(package);
            } else {
                proposal.ask_for(loosened);
            }
        }
        Some(proposal)
    }

    /// A file's spec would hold beside the command's, and `update` takes only what is installed.
    fn can_name(&self, package: &str) -> bool {
        let from_files = &self.request.inputs.from_files;
        let is_in_file = from_files
            .iter()
            .any(|spec| spec.name == package && spec.text != spec.name);
        let is_update = matches!(self.invocation.intent, Intent::Update | Intent::UpdateAll);
        !is_in_file && (!is_update || self.request.installed.has(package))
    }

    /// The CPU build may be installed by the time the command is pasted, and stays unless named.
    fn name_package(&self, proposal: &mut Proposal, package: &str) {
        let is_reconsidered =
            self.invocation.intent == Intent::Create || proposal.problem.named.contains(package);
        if is_reconsidered || !self.can_name(package) {
            return;
        }
        let specs = &proposal.problem.specs;
        let earlier = specs.iter().find(|spec| spec.name == package).cloned();
        if let Some(spec) = earlier.or_else(|| package.parse().ok()) {
            proposal.ask_for(spec);
        }
    }

    /// The command's line, and what it gives. A bare `python` would not show why that is named, so
    /// the line has the version that it leads to.
    fn solve(&self, mut proposal: Proposal, remedy: &Remedy) -> Option<(String, Solution)> {
        let mut solution = rehearse(self.catalog, &proposal.problem)?;
        let interpreter = &FACTS.packages.interpreter;
        if remedy.loosened.contains(interpreter) {
            let mut records = solution.records.iter();
            let record = records.find(|record| name_of(record) == interpreter)?;
            let (major, minor) = record.package_record.version.as_major_minor()?;
            proposal.ask_for(format!("{interpreter}={major}.{minor}").parse().ok()?);
            solution = rehearse(self.catalog, &proposal.problem)?;
        }
        Some((proposal.invocation.line()?, solution))
    }
}

impl Proposal {
    /// A spec in a command replaces the earlier ones for its package.
    fn ask_for(&mut self, spec: Spec) {
        self.leave_out(&spec.name);
        self.problem.named.insert(spec.name.clone());
        self.problem.specs.push(spec.clone());
        self.invocation.specs.push(spec);
    }

    fn leave_out(&mut self, package: &str) {
        self.problem.named.remove(package);
        self.problem.specs.retain(|spec| spec.name != package);
        self.invocation.specs.retain(|spec| spec.name != package);
    }
}

fn label(record: &RepoDataRecord) -> String {
    format!("{} {}", name_of(record), record.package_record.version)
}
