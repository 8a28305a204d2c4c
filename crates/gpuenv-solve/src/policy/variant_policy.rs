//! Which variant each package should get, and how old or low-ranked a build of it may be.

use std::{
    cell::{OnceCell, RefCell},
    cmp::Reverse,
    collections::BTreeSet,
};

use gpuenv_index::Listing;
use gpuenv_model::{Variant, facts::FACTS};

use crate::{
    candidates::{
        dependency::MAX_DEPTH,
        ids::{BuildId, NameId},
        pool::CandidatePool,
    },
    markers::names_cuda_version,
    policy::{
        constraints::HardConstraints,
        intent::{ANY_PRIORITY, Barrier, Goal, Intent, Role},
        main_packages::{MainPackages, framework_users},
    },
    problem::Mode,
};

/// Two years.
const ABANDONED_AFTER_MS: u64 = 731 * 24 * 3600 * 1000;
/// The timestamp of a build whose channel gives none.
const UNKNOWN_TIME: u64 = 0;

/// Works out each package's `Intent` when it is first asked for.
pub(crate) struct VariantPolicy<'a> {
    pub constraints: &'a HardConstraints<'a>,
    pool: &'a CandidatePool<'a>,
    main_packages: MainPackages,
    framework_users: OnceCell<BTreeSet<NameId>>,
    /// Whether the request wants CUDA builds even if they are abandoned or in a lower channel.
    insists_on_cuda: bool,
    /// Indexed by `NameId`.
    variants: Vec<OnceCell<Vec<Variant>>>,
    /// Indexed by `NameId`.
    intents: Vec<OnceCell<Option<Intent>>>,
    /// The packages whose intent is being decided, by which a dependency cycle is noticed.
    deciding: RefCell<BTreeSet<NameId>>,
}

impl<'a> VariantPolicy<'a> {
    pub(crate) fn new(constraints: &'a HardConstraints<'a>) -> Self {
        let pool = constraints.pool;
        let problem = constraints.problem;
        let names_toolkit = problem.specs.iter().any(names_cuda_version);
        Self {
            constraints,
            pool,
            main_packages: MainPackages::new(constraints),
            framework_users: OnceCell::new(),
            insists_on_cuda: constraints.has_gpu() && (problem.require_gpu || names_toolkit),
            variants: pool.names().map(|_| OnceCell::new()).collect(),
            intents: pool.names().map(|_| OnceCell::new()).collect(),
            deciding: RefCell::default(),
        }
    }

    pub(crate) fn variant(&self, id: BuildId) -> Variant {
        let variants = self.variants[id.name.0].get_or_init(|| self.pool.variants(id.name));
        variants[id.index]
    }

    /// Whether it is for some accelerator, and not for the one that the target has.
    pub(crate) fn is_other_accelerator(&self, variant: Variant) -> bool {
        variant.is_for_gpu() && variant != self.pool.gpu_variant
    }

    /// Whether this command names the package, or one that it is a backend of.
    pub(crate) fn is_named_now(&self, name: NameId) -> bool {
        self.main_packages.is_named_now(name)
    }

    /// The place of a requested package that is no framework, where not all can be newest.
    pub(crate) fn precedence_of_root(&self, name: NameId) -> Role {
        let users = self
            .framework_users
            .get_or_init(|| framework_users(self.constraints));
        if users.contains(&name) {
            Role::UsesFramework
        } else {
            Role::Named
        }
    }

    /// The installed build, if the selection should hold on to it.
    pub(crate) fn favoured_build(&self, name: NameId) -> Option<BuildId> {
        let problem = self.constraints.problem;
        let installed = self.pool.installed(name)?;
        let cannot_run = self
            .constraints
            .machine
            .hardware_obstacle(installed)
            .is_some();
        // If its own channel is not being read, an update could only find a namesake from another.
        let is_updated_with_all =
            problem.mode == Mode::UpdateAll && self.pool.package(name).installed_channel_is_read;
        let is_updated_by_name = problem.mode != Mode::Install && self.is_named_now(name);
        if cannot_run || is_updated_with_all || is_updated_by_name {
            return None;
        }
        if problem.retargeted && self.pool.has_gpu_builds(name) {
            return None;
        }
        Some(installed)
    }

    /// Whether this is an installed build that the selection should hold on to.
    pub(crate) fn is_favoured(&self, id: BuildId) -> bool {
        self.favoured_build(id.name) == Some(id)
    }

    pub(crate) fn meets(&self, id: BuildId, goal: Goal) -> bool {
        let class = self.pool.class(id);
        match goal {
            Goal::Variant { cuda, priority } => {
                self.serves_as(id, cuda) && self.pool.priority(id) <= priority
            }
            Goal::KnowsGeneration => match (self.constraints.gpu(), class.toolkit) {
                (Some(gpu), Some(toolkit)) => gpu.knows_generation(toolkit),
                _ => true,
            },
            Goal::NoCudaLibraries => !class.needs_runtime,
        }
    }

    /// Whether the build will do as a CUDA build, or else as a CPU one. A neutral one does as both.
    fn serves_as(&self, id: BuildId, cuda: bool) -> bool {
        let wanted = if cuda {
            self.pool.gpu_variant
        } else {
            Variant::Cpu
        };
        let variant = self.variant(id);
        variant == wanted || variant == Variant::Neutral
    }

    /// `None` for a package without CUDA builds.
    pub(crate) fn intent(&self, name: NameId) -> Option<Intent> {
        if let Some(known) = self.intents[name.0].get() {
            return *known;
        }
        if self.deciding.borrow().len() > MAX_DEPTH {
            return None;
        }
        // A package that is reached again through a dependency cycle cannot lead itself.
        let is_first_visit = self.deciding.borrow_mut().insert(name);
        if !is_first_visit {
            return None;
        }
        let intent = if self.pool.has_gpu_builds(name) {
            Some(self.decide(name))
        } else {
            None
        };
        self.deciding.borrow_mut().remove(&name);
        *self.intents[name.0].get_or_init(|| intent)
    }

    fn decide(&self, name: NameId) -> Intent {
        let has_gpu = self.constraints.has_gpu();
        let has_both_variants = self
            .pool
            .builds(name)
            .any(|id| self.variant(id) != self.pool.gpu_variant);
        let role = self.role(name, has_both_variants && has_gpu);
        let kept = self.variant_to_keep(name);
        let wants_cuda = match kept {
            Some(variant) => variant == self.pool.gpu_variant,
            None => has_gpu && role.gets_gpu(),
        };
        let mut intent = Intent {
            role,
            wants_cuda,
            keeps_installed: kept.is_some(),
            has_both_variants,
            goal: None,
            barrier: None,
        };

        // An owner that has only CUDA builds brings CUDA anyway, so its backend need not take an
        // old version to avoid that.
        let cuda_comes_anyway = match role {
            Role::BackendOf(owner) if !wants_cuda => self.has_only_cuda_builds(owner),
            _ => false,
        };
        let keeps_other_accelerator =
            kept.is_some_and(|variant| self.is_other_accelerator(variant));
        let is_settled = role == Role::Dictated || cuda_comes_anyway || keeps_other_accelerator;
        if has_both_variants && !is_settled {
            self.set_goal(name, &mut intent);
        }
        intent
    }

    fn has_only_cuda_builds(&self, name: NameId) -> bool {
        self.pool.builds(name).all(|id| self.pool.is_for_gpu(id))
    }

    /// The installed variant, unless this command puts it in question.
    fn variant_to_keep(&self, name: NameId) -> Option<Variant> {
        let problem = self.constraints.problem;
        let installed = self.variant(self.pool.installed(name)?);
        let chooses_afresh =
            problem.mode == Mode::Lock || problem.states_target || problem.retargeted;
        if installed == Variant::Neutral || chooses_afresh {
            return None;
        }
        let is_reconsidered = self.is_named_now(name) || problem.mode == Mode::UpdateAll;
        // Only an `install` without a GPU trades a CUDA build for a CPU one.
        let may_leave_cuda = problem.mode == Mode::Install && !self.constraints.has_gpu();
        let may_change = installed != self.pool.gpu_variant || may_leave_cuda;
        if is_reconsidered && may_change {
            return None;
        }
        Some(installed)
    }

    /// `has_choice` says that the target has a GPU and that the package has both variants.
    fn role(&self, name: NameId, has_choice: bool) -> Role {
        let main_role = self.main_packages.role(name);
        if main_role == Some(Role::Dictated) {
            return Role::Dictated;
        }
        let optional_extras = &FACTS.packages.optional_extras;
        if optional_extras.contains(self.pool.name(name)) && !self.request_picks_cuda(name) {
            return Role::Incidental;
        }
        if let Some(role) = main_role {
            return role;
        }
        if !has_choice {
            Role::Incidental
        } else if let Some(leader) = self.leader(name) {
            Role::Follows(leader)
        } else if self.channel_ranks_cuda_first(name) {
            Role::RankedFirst
        } else {
            Role::Incidental
        }
    }

    fn request_picks_cuda(&self, name: NameId) -> bool {
        if !self.constraints.names_variant(name) {
            return false;
        }
        let builds = self.constraints.requested_builds(name);
        builds.iter().all(|id| self.pool.is_for_gpu(*id))
    }

    /// The most important dependency that has both variants and gets the GPU.
    fn leader(&self, name: NameId) -> Option<NameId> {
        let dependencies: BTreeSet<_> = self
            .pool
            .builds(name)
            .filter(|id| self.variant(*id) == self.pool.gpu_variant)
            .flat_map(|id| self.pool.depends(id))
            .filter_map(|dependency| dependency.name)
            .collect();
        let mut leaders = Vec::new();
        for dependency in dependencies {
            if let Some(intent) = self.intent(dependency)
                && intent.wants_cuda
                && intent.has_both_variants
            {
                leaders.push((intent.role, dependency));
            }
        }
        leaders.into_iter().min().map(|(_, leader)| leader)
    }

    /// Judged at the newest version that has both variants. A tie does not count.
    pub(crate) fn channel_ranks_cuda_first(&self, name: NameId) -> bool {
        let builds: Vec<_> = self.pool.builds(name).collect();
        for version in builds.chunk_by(|a, b| self.pool.age(*a) == self.pool.age(*b)) {
            if let Some(cuda) = self.best_standing(version, self.pool.gpu_variant)
                && let Some(cpu) = self.best_standing(version, Variant::Cpu)
            {
                return cuda > cpu;
            }
        }
        false
    }

    /// The standing of the best of these builds that has the variant.
    fn best_standing(&self, builds: &[BuildId], variant: Variant) -> Option<ChannelStanding> {
        builds
            .iter()
            .filter(|id| self.variant(**id) == variant)
            .map(|id| ChannelStanding::of(&self.pool.build(*id).listing))
            .max()
    }

    /// Sets the goal that leads to the wanted variant, or the barrier that keeps it out.
    fn set_goal(&self, name: NameId, intent: &mut Intent) {
        let cuda = intent.wants_cuda;
        let (wanted, others): (Vec<_>, Vec<_>) = self
            .constraints
            .requested_builds(name)
            .into_iter()
            .partition(|id| self.serves_as(*id, cuda));
        if wanted.is_empty() {
            intent.barrier = Some(Barrier::NoneMatches);
            return;
        }
        if others.is_empty() || intent.keeps_installed || (cuda && self.insists_on_cuda) {
            let priority = ANY_PRIORITY;
            intent.goal = Some(Goal::Variant { cuda, priority });
            return;
        }

        // The wanted variant must not come from a lower channel than the other one would, or a
        // public namesake could displace a private package.
        let priorities = others.iter().map(|id| self.pool.priority(*id));
        let priority = priorities.min().unwrap_or(ANY_PRIORITY);
        if wanted.iter().all(|id| self.pool.priority(*id) > priority) {
            let cuda = !cuda;
            intent.goal = Some(Goal::Variant { cuda, priority });
            intent.barrier = Some(Barrier::LowerChannel);
            return;
        }

        // Taking a CPU build of the newest version is no step back, however long ago it was made.
        let is_current_cpu = !cuda && self.pool.age(wanted[0]) <= self.pool.age(others[0]);
        if !is_current_cpu && self.is_abandoned(&wanted, &others, priority) {
            intent.barrier = Some(Barrier::Abandoned);
        } else {
            intent.goal = Some(Goal::Variant { cuda, priority });
        }
    }

    /// Whether the wanted builds stopped long before the others, in channels of at least this
    /// priority. A missing timestamp never makes them abandoned.
    fn is_abandoned(&self, wanted: &[BuildId], others: &[BuildId], priority: u16) -> bool {
        let wanted_times = self.timestamps(wanted, priority);
        if wanted_times.contains(&UNKNOWN_TIME) {
            return false;
        }
        let other_times = self.timestamps(others, priority);
        match (wanted_times.iter().max(), other_times.iter().max()) {
            (Some(newest), Some(rival)) => newest.saturating_add(ABANDONED_AFTER_MS) < *rival,
            _ => false,
        }
    }

    fn timestamps(&self, builds: &[BuildId], priority: u16) -> Vec<u64> {
        builds
            .iter()
            .map(|id| self.pool.build(*id))
            .filter(|build| build.priority <= priority)
            .map(|build| build.listing.timestamp)
            .collect()
    }
}

/// How a channel ranks a build among those of its version. Greater is better.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ChannelStanding {
    tracked_features: Reverse<usize>,
    build_number: u64,
}

impl ChannelStanding {
    fn of(listing: &Listing<'_>) -> Self {
        Self {
            tracked_features: Reverse(listing.tracked_features().count()),
            build_number: listing.build_number,
        }
    }
}
