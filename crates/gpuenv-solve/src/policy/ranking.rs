//! The order in which the solver tries a package's builds.

use std::{cell::OnceCell, cmp::Reverse, collections::BTreeSet, rc::Rc};

use gpuenv_model::{CudaVersion, facts::FACTS};

use crate::{
    candidates::{
        evidence::{says_cpu, says_cuda},
        ids::{BuildId, NameId},
        package::Build,
        pool::CandidatePool,
    },
    policy::{intent::Goal, variant_policy::VariantPolicy},
};

/// Lower is better, and earlier fields weigh more. Builds of one rank differ only in how they were
/// built.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    /// Whether its channel ranks it lower by `track_features`.
    pub has_track_features: bool,
    /// Whether it has the wrong variant, or is a CUDA version above the driver's.
    pub is_unwanted: bool,
    pub priority: u16,
    age: usize,
}

/// Orders the builds of one rank. Higher is better, and earlier fields weigh more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Score {
    /// The toolkit that a CUDA build was made with.
    toolkit: Option<CudaVersion>,
    is_free_of_cuda: bool,
    /// How far it is from the channel's default build.
    distance: Reverse<usize>,
    build_number: u64,
}

/// Tells one ranking from every other, also from an earlier one at the same address.
#[derive(Clone, Default)]
pub(crate) struct RankingId(Rc<()>);

impl PartialEq for RankingId {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

pub(crate) struct Ranking<'a> {
    pub id: RankingId,
    pub policy: &'a VariantPolicy<'a>,
    pool: &'a CandidatePool<'a>,
    /// Indexed by `NameId`.
    ranks: Vec<OnceCell<Vec<Rank>>>,
}

impl<'a> Ranking<'a> {
    pub(crate) fn new(policy: &'a VariantPolicy<'a>) -> Self {
        let pool = policy.constraints.pool;
        Self {
            id: RankingId::default(),
            policy,
            pool,
            ranks: pool.names().map(|_| OnceCell::new()).collect(),
        }
    }

    pub(crate) fn rank(&self, id: BuildId) -> Rank {
        let ranks = self.ranks[id.name.0].get_or_init(|| self.rank_all(id.name));
        ranks[id.index]
    }

    fn rank_all(&self, name: NameId) -> Vec<Rank> {
        let intent = self.policy.intent(name);
        let goal = intent.and_then(|intent| intent.goal);
        // A version marker stands for the toolkit, and one up to the driver's version is preferred.
        let is_marker = intent.is_some() && FACTS.packages.is_version_marker(self.pool.name(name));
        let toolkit_limit = match self.policy.constraints.gpu() {
            Some(gpu) if is_marker => gpu.driver,
            _ => CudaVersion::MAX,
        };
        self.pool
            .builds(name)
            .map(|id| self.rank_one(id, goal, toolkit_limit))
            .collect()
    }

    fn rank_one(&self, id: BuildId, goal: Option<Goal>, toolkit_limit: CudaVersion) -> Rank {
        let build = self.pool.build(id);
        let class = self.pool.class(id);
        // Where a goal decides the variant, a feature that only marks the variant does not count.
        let marks_variant = |feature: &str| says_cpu(feature) || says_cuda(feature);
        let has_track_features = build
            .listing
            .tracked_features()
            .any(|feature| goal.is_none() || !marks_variant(feature));

        let is_other_accelerator = self.policy.is_other_accelerator(class.evidence.variant());
        let misses_goal = goal.is_some_and(|goal| !self.policy.meets(id, goal));
        let is_above_limit = class.range.low > toolkit_limit;
        Rank {
            has_track_features,
            is_unwanted: is_other_accelerator || misses_goal || is_above_limit,
            priority: build.priority,
            age: build.age,
        }
    }

    pub(crate) fn score(&self, id: BuildId) -> Score {
        let class = self.pool.class(id);
        let intent = self.policy.intent(id.name);
        let toolkit = match intent {
            Some(_) if class.is_cuda() => class.toolkit,
            _ => None,
        };
        let distance = match intent {
            Some(intent) if intent.has_both_variants => self.distance_from_default(id),
            _ => 0,
        };
        Score {
            toolkit,
            is_free_of_cuda: toolkit.is_none() && !class.mentions_cuda,
            distance: Reverse(distance),
            build_number: self.pool.build(id).listing.build_number,
        }
    }

    /// The number of words in which the build string differs from that of the build which the
    /// channel ranks first at this version.
    fn distance_from_default(&self, id: BuildId) -> usize {
        let builds = &self.pool.package(id.name).builds;
        let own = &builds[id.index];
        let start = builds.partition_point(|build| build.age < own.age);
        let end = builds.partition_point(|build| build.age <= own.age);
        let same_version = &builds[start..end];

        let best = same_version.iter().map(channel_order).max();
        let own_words = plain_words(own.listing.build);
        same_version
            .iter()
            .filter(|build| Some(channel_order(build)) == best)
            .map(|default| plain_words(default.listing.build))
            .map(|words| words.symmetric_difference(&own_words).count())
            .min()
            .unwrap_or(0)
    }
}

/// A sort key by which the channel's default build of a version is the greatest.
fn channel_order(build: &Build<'_>) -> (bool, u64) {
    let has_no_features = build.listing.track_features.is_empty();
    (has_no_features, build.listing.build_number)
}

/// The words of a build string that are neither a hash nor its variant, such as `nompi` or `mkl`.
fn plain_words(build: &str) -> BTreeSet<&str> {
    build
        .split('_')
        .filter(|word| word.bytes().all(|byte| byte.is_ascii_alphabetic()))
        .filter(|word| !word.starts_with(['h', 'H']))
        .filter(|word| !says_cpu(word) && !says_cuda(word))
        .collect()
}
