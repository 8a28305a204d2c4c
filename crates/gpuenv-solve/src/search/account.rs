//! Lists the dependencies behind a conflict, for when no simpler explanation is found.

use gpuenv_model::CudaRange;
use rustc_hash::FxHashSet;

use crate::{
    candidates::pool::CandidatePool,
    search::encoding::{Demand, Meaning},
};

const MAX_LINES: usize = 20;

/// One line for each pair of packages, since their other versions tend to tell the same story.
pub(super) fn describe_conflict(pool: &CandidatePool<'_>, grounds: &[&Meaning]) -> String {
    let mut pairs = FxHashSet::default();
    let demands = grounds.iter().filter_map(|meaning| **meaning);
    let lines: Vec<_> = demands
        .filter(|(id, demand)| pairs.insert((id.name, subject(pool, *demand))))
        .take(MAX_LINES)
        .map(|(id, demand)| format!("{} {}", pool.label(id), phrase(pool, demand)))
        .collect();
    lines.join("\n")
}

/// The name that a demand is about, or `None` for the toolkit.
fn subject<'p>(pool: &'p CandidatePool<'_>, demand: Demand) -> Option<&'p str> {
    match demand {
        Demand::Depends(entry) | Demand::Constrains(entry) => {
            Some(pool.dependency(entry).name_text())
        }
        Demand::Toolkit(_) => None,
    }
}

fn phrase(pool: &CandidatePool<'_>, demand: Demand) -> String {
    match demand {
        Demand::Depends(entry) => format!("needs {}", pool.dependency(entry).text),
        Demand::Constrains(entry) => format!("allows only {}", pool.dependency(entry).text),
        Demand::Toolkit(CudaRange { low, .. }) => {
            format!("is for CUDA {low}, and an environment has one CUDA version")
        }
    }
}
