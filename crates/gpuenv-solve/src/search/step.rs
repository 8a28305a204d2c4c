//! The preferences that an answer calls for, and the order in which they are applied.

use crate::{
    candidates::{ids::NameId, pool::CandidatePool},
    policy::{
        intent::{Barrier, Intent, Role},
        variant_policy::VariantPolicy,
    },
    problem::Mode,
    search::rules::Answer,
};

/// The kinds of preference, strongest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    /// A package is not displaced by a namesake from a lower channel.
    StayInChannel,
    /// An installed package that this command names gets its wanted variant.
    SwitchVariant,
    /// Another installed package keeps its variant.
    KeepVariant,
    /// Any other package gets its wanted variant.
    WantedVariant,
    /// A build has code for the newest device. Without a GPU, it has no stray CUDA libraries.
    SuitMachine,
    /// The installed packages that this command does not name stay as they are, all together.
    KeepInstalled,
    NewestVersion,
    /// A package whose CUDA support nobody asked for gets its CPU build.
    IncidentalVariant,
    /// The environment gets the toolkit that suits the driver best.
    BestToolkit,
    /// A package keeps the build that the earlier lock has.
    ReuseLocked,
}

/// One preference. The smaller of two steps is applied first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Step {
    pub(super) stage: Stage,
    role: Role,
    /// `None` for a preference about the whole environment.
    pub(super) name: Option<NameId>,
}

impl Step {
    fn for_environment(stage: Stage) -> Self {
        Self {
            stage,
            role: Role::Named,
            name: None,
        }
    }

    fn for_package(stage: Stage, role: Role, name: NameId) -> Self {
        Self {
            stage,
            role,
            name: Some(name),
        }
    }

    /// What the step tries to get, in words for the log and for a spinner.
    pub(crate) fn describe(self, pool: &CandidatePool<'_>) -> String {
        let what = match self.stage {
            Stage::StayInChannel => "the higher channel's variant",
            Stage::SwitchVariant | Stage::WantedVariant => "the wanted variant",
            Stage::KeepVariant => "the installed variant",
            Stage::SuitMachine => "the best-suited build",
            Stage::KeepInstalled => "the installed builds",
            Stage::NewestVersion => "a newer version",
            Stage::IncidentalVariant => "the CPU variant",
            Stage::BestToolkit => "the best toolkit",
            Stage::ReuseLocked => "the locked build",
        };
        match self.name {
            Some(name) => format!("{what} of {}", pool.name(name)),
            None => what.to_owned(),
        }
    }
}

/// Every step that the answer's packages call for, in no particular order.
pub(super) fn steps_for(policy: &VariantPolicy<'_>, answer: &Answer) -> Vec<Step> {
    let mut steps = vec![Step::for_environment(Stage::BestToolkit)];
    let problem = policy.constraints.problem;
    // A package that joins a lock has to fit in, as one that joins an environment does.
    let only_adds_to_lock =
        problem.mode == Mode::Lock && problem.named.is_empty() && !problem.retargeted;
    if problem.mode == Mode::Install || only_adds_to_lock {
        steps.push(Step::for_environment(Stage::KeepInstalled));
    }
    for &name in answer.keys() {
        let intent = policy.intent(name);
        if let Some(intent) = &intent {
            let stage = variant_stage(policy, name, intent);
            steps.push(Step::for_package(stage, intent.role, name));
            if should_suit_machine(policy, intent) {
                steps.push(Step::for_package(Stage::SuitMachine, intent.role, name));
            }
        }
        if let Some(step) = version_step(policy, name, intent.map(|intent| intent.role)) {
            steps.push(step);
        }
    }
    steps
}

/// The stage at which the package's variant is settled.
fn variant_stage(policy: &VariantPolicy<'_>, name: NameId, intent: &Intent) -> Stage {
    let constraints = policy.constraints;
    if intent.barrier == Some(Barrier::LowerChannel) {
        Stage::StayInChannel
    } else if policy.is_named_now(name) && constraints.pool.installed(name).is_some() {
        Stage::SwitchVariant
    } else if intent.keeps_installed {
        Stage::KeepVariant
    } else if intent.role == Role::Incidental && constraints.has_gpu() {
        Stage::IncidentalVariant
    } else {
        Stage::WantedVariant
    }
}

fn should_suit_machine(policy: &VariantPolicy<'_>, intent: &Intent) -> bool {
    let runs_on_gpu = intent.wants_cuda && intent.role != Role::Incidental;
    let can_avoid_cuda = intent.has_both_variants && !policy.constraints.has_gpu();
    runs_on_gpu || can_avoid_cuda
}

/// The step that settles the package's version, unless that is left to the solver.
fn version_step(policy: &VariantPolicy<'_>, name: NameId, role: Option<Role>) -> Option<Step> {
    let is_root = policy.constraints.is_root(name);
    if policy.favoured_build(name).is_some() {
        if policy.constraints.problem.mode != Mode::Lock {
            return None;
        }
        let role = if is_root {
            Role::Named
        } else {
            Role::Incidental
        };
        return Some(Step::for_package(Stage::ReuseLocked, role, name));
    }

    let role = match role {
        Some(framework @ Role::Framework(_)) if is_root => framework,
        _ if is_root => policy.precedence_of_root(name),
        // What the user named is made newest before a framework that is only its dependency.
        Some(Role::Framework(_)) => Role::RankedFirst,
        Some(role) if role.gets_gpu() => role,
        _ => return None,
    };
    Some(Step::for_package(Stage::NewestVersion, role, name))
}
