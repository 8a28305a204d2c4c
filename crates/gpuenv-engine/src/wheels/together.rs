//! Finds conda packages and wheels that go together.
//!
//! conda's packages are solved first. Where one of them keeps a wheel out, or they use another CUDA
//! than the wheels can, they are solved again within limits that hold for this command alone.

use gpuenv_model::facts::FACTS;
use gpuenv_pypi::{FixedPackages, PypiError, Selection};
use gpuenv_solve::{Kinds, Spec, graph::name_of};
use rattler_conda_types::RepoDataRecord;

use crate::{
    error::{Error, Result},
    records::toolkit_of,
};

/// After this many rounds of moving conda's packages, the wheels have to fit them as they are.
const MAX_ROUNDS: usize = 4;

/// An answer for conda's packages.
pub(crate) trait CondaSide {
    fn records(&self) -> &[RepoDataRecord];
}

/// `solve` takes the limits. `choose` gives `None` where no wheel has to be chosen.
pub(crate) fn solve_together<C: CondaSide>(
    solve: impl Fn(&[Spec]) -> Result<C>,
    choose: impl Fn(&C, &FixedPackages) -> Result<Option<Result<Selection, PypiError>>>,
) -> Result<(C, Option<Selection>)> {
    let mut limits: Vec<Spec> = Vec::new();
    let mut conda = solve(&limits)?;
    let mut stuck: Vec<String> = Vec::new();
    let mut given_up = Vec::new();
    let mut rounds = 0;
    let mut selection = loop {
        let fixed = if rounds < MAX_ROUNDS {
            FixedPackages::These(stuck.iter().cloned().collect())
        } else {
            FixedPackages::All
        };
        let error = match choose(&conda, &fixed)?.transpose() {
            Ok(Some(selection)) => break selection,
            Ok(None) => return Ok((conda, None)),
            Err(error) => error,
        };
        let PypiError::CondaInTheWay {
            limits: needed,
            wanted,
            ..
        } = &error
        else {
            return Err(error.into());
        };
        let movable: Vec<_> = needed
            .iter()
            .filter(|limit| !fixed.contains(&limit.package))
            .collect();
        if movable.is_empty() {
            return Err(error.into());
        }
        for limit in movable {
            let mut tighter = limits.clone();
            tighter.retain(|earlier| earlier.name != limit.package);
            // Not every version of a wheel is one in conda's syntax.
            tighter.extend(limit.spec.parse::<Spec>());
            match solve(&tighter) {
                Ok(moved) if has_moved(&limit.package, conda.records(), moved.records()) => {
                    conda = moved;
                    limits = tighter;
                }
                Err(error) if error.is_inconclusive => return Err(error),
                // Moving another package has seen to this one too.
                Ok(_) if rounds == 0 => {}
                _ => {
                    if stuck.is_empty() {
                        given_up.clone_from(wanted);
                    }
                    stuck.push(limit.package.clone());
                }
            }
        }
        rounds += 1;
    };

    if let Some(major) = selection.differing_major {
        limits.push(format!("{} {major}.*", FACTS.packages.version_marker).parse()?);
        if let Some(moved) = if_any(solve(&limits))?
            && toolkit_of(moved.records()).is_some_and(|toolkit| toolkit.major == major)
            && keeps_variants(conda.records(), moved.records())
            && let Some(outcome) = choose(&moved, &FixedPackages::All)?
            && let Some(again) = if_any(outcome.map_err(Error::from))?
        {
            conda = moved;
            selection = again;
        }
    }
    selection.note_held_back_by_conda(&given_up, &stuck);
    Ok((conda, Some(selection)))
}

/// `None` if there is no answer, as opposed to no way to find out.
fn if_any<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is_inconclusive => Err(error),
        outcome => Ok(outcome.ok()),
    }
}

fn has_moved(package: &str, before: &[RepoDataRecord], after: &[RepoDataRecord]) -> bool {
    let url_in = |records: &[RepoDataRecord]| {
        let record = records.iter().find(|record| name_of(record) == package);
        record.map(|record| record.url.clone())
    };
    url_in(before) != url_in(after) && keeps_variants(before, after)
}

/// No CUDA build is given up for a wheel's sake.
fn keeps_variants(before: &[RepoDataRecord], after: &[RepoDataRecord]) -> bool {
    gpuenv_model::lost_gpu(Kinds::of(before).variants(), Kinds::of(after).variants()).is_empty()
}
