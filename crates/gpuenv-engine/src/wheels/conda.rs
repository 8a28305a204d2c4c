//! What conda's packages mean to pip.

use gpuenv_prefix::{Changes, wheels::python_info};
use gpuenv_pypi::{CondaDistribution, InstalledWheels};
use rattler_conda_types::RepoDataRecord;
use rayon::prelude::*;
use url::Url;

use crate::engine::Engine;

/// Whether the Python of `after` does not find the wheels that were installed for `before`.
pub(crate) fn moves_site_packages(before: &[RepoDataRecord], after: &[RepoDataRecord]) -> bool {
    let site_packages = |records| python_info(records).map(|python| python.site_packages_path);
    site_packages(before) != site_packages(after)
}

/// The Python distributions that a set of conda packages holds.
pub(crate) struct Supplied {
    pub distributions: Vec<CondaDistribution>,
    /// The packages that are not downloaded yet, so that what they hold is a guess.
    pub guessed: Vec<Url>,
}

impl Supplied {
    pub(crate) fn after_change(
        engine: &Engine,
        installed: &InstalledWheels,
        after: &[RepoDataRecord],
        changes: &Changes,
    ) -> Self {
        let staying = after
            .iter()
            .filter(|record| changes.link.iter().all(|new| new.url != record.url));
        let mut distributions: Vec<_> = staying
            .flat_map(|record| installed.distributions_of(record))
            .collect();
        let mut guessed = Vec::new();
        if changes.link.is_empty() {
            return Self {
                distributions,
                guessed,
            };
        }
        let cache = engine.package_cache();
        let read = |record| {
            Some(CondaDistribution::read(
                record,
                &cache.get_unchecked(record)?,
            ))
        };
        let known: Vec<_> = changes.link.par_iter().map(read).collect();
        for (record, held) in changes.link.iter().zip(known) {
            match held {
                Some(held) => distributions.extend(held),
                None => {
                    distributions.extend(CondaDistribution::guess(record));
                    guessed.push(record.url.clone());
                }
            }
        }
        Self {
            distributions,
            guessed,
        }
    }
}
