//! The toolkit that an answer has, and those that would suit the driver better.

use std::collections::BTreeSet;

use gpuenv_model::{CudaVersion, Gpu, facts::FACTS};

use crate::{
    candidates::{ids::NameId, pool::CandidatePool},
    policy::variant_policy::VariantPolicy,
    search::rules::Answer,
};

/// The answer's CUDA version: that of its toolkit packages, or else the newest that any build was
/// made with.
pub(crate) fn toolkit_of(pool: &CandidatePool<'_>, answer: &Answer) -> Option<CudaVersion> {
    answer
        .values()
        .filter_map(|id| pool.class(*id).range.toolkit())
        .max()
}

/// The toolkits worth trying for the answer, best first and ending with its own. There are none if
/// the toolkit is not open to choice.
pub(super) fn toolkits_to_try(policy: &VariantPolicy<'_>, answer: &Answer) -> Vec<CudaVersion> {
    let constraints = policy.constraints;
    let Some(gpu) = constraints.gpu() else {
        return Vec::new();
    };
    let Some(current) = toolkit_of(constraints.pool, answer) else {
        return Vec::new();
    };
    if keeps_installed_toolkit(policy, answer) || constraints.problem.no_deps {
        return Vec::new();
    }

    // Lower is better, and knowing the newest device weighs more than being close to the driver.
    let rank = |toolkit: CudaVersion| (!gpu.knows_generation(toolkit), gpu.toolkit_rank(toolkit));
    let mut toolkits: Vec<_> = usable_toolkits(policy, answer, gpu)
        .into_iter()
        .filter(|toolkit| rank(*toolkit) < rank(current))
        .collect();
    toolkits.sort_by_key(|toolkit| rank(*toolkit));
    toolkits.push(current);
    toolkits
}

fn keeps_installed_toolkit(policy: &VariantPolicy<'_>, answer: &Answer) -> bool {
    let pool = policy.constraints.pool;
    answer
        .values()
        .any(|id| is_version_marker(pool, id.name) && policy.is_favoured(*id))
}

/// The toolkits that the GPU can use, among those of the version markers and of the answer's
/// packages that get the GPU.
fn usable_toolkits(
    policy: &VariantPolicy<'_>,
    answer: &Answer,
    gpu: &Gpu,
) -> BTreeSet<CudaVersion> {
    let pool = policy.constraints.pool;
    let newest_usable = gpu.newest_toolkit();
    let gets_gpu = |name: NameId| {
        answer.contains_key(&name)
            && policy
                .intent(name)
                .is_some_and(|intent| intent.role.gets_gpu())
    };
    pool.names()
        .filter(|name| is_version_marker(pool, *name) || gets_gpu(*name))
        .flat_map(|name| pool.builds(name))
        .filter_map(|id| pool.class(id).range.toolkit())
        .filter(|toolkit| *toolkit <= newest_usable)
        .collect()
}

fn is_version_marker(pool: &CandidatePool<'_>, name: NameId) -> bool {
    FACTS.packages.is_version_marker(pool.name(name))
}
