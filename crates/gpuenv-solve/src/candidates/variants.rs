//! Each build's variant, judged beside its package's other builds and by the backends that it has.

use gpuenv_model::{Variant, facts::FACTS};
use rattler_conda_types::Version;

use crate::{
    candidates::{
        dependency::Dependency,
        evidence::Evidence,
        ids::{BuildId, NameId},
        pool::CandidatePool,
    },
    cuda_range::range_of_spec,
};

impl CandidatePool<'_> {
    /// The variant of each build of a name. Beside CUDA builds, an unmarked build is a CPU build,
    /// unless it leaves the choice to another package.
    pub(crate) fn variants(&self, name: NameId) -> Vec<Variant> {
        let own_variant = |id: BuildId| self.class(id).evidence.variant();
        if !self.has_gpu_builds(name) {
            return self.builds(name).map(own_variant).collect();
        }
        let bringers = self.names_that_bring_cuda(name);
        let variant = |id: BuildId| match own_variant(id) {
            Variant::Neutral if !self.leaves_choice_open(id, &bringers) => Variant::Cpu,
            variant => variant,
        };
        self.builds(name).map(variant).collect()
    }

    /// The dependencies to which some builds of the name owe all their CUDA support.
    fn names_that_bring_cuda(&self, name: NameId) -> Vec<NameId> {
        let mut bringers = Vec::new();
        for id in self.builds(name) {
            let class = self.class(id);
            if let Evidence::Through(dependency) = class.evidence
                && !class.mentions_cuda
                && let Some(bringer) = self.dependency(dependency).name
            {
                bringers.push(bringer);
            }
        }
        bringers.sort_unstable();
        bringers.dedup();
        bringers
    }

    /// Whether an unmarked build can use CUDA or not, depending on what is installed beside it.
    fn leaves_choice_open(&self, id: BuildId, bringers: &[NameId]) -> bool {
        let on_bringers = self
            .depends(id)
            .filter(|dependency| dependency.name.is_some_and(|name| bringers.contains(&name)));
        let mut deciding = on_bringers.chain(self.backends(id));
        deciding.any(|dependency| self.admits_cuda(dependency)) || self.has_optional_cuda(id)
    }

    /// Whether the build fits one major version of CUDA without requiring it, and has no CUDA build
    /// beside it. Its CUDA support is then built in, and its dependents bring the libraries.
    fn has_optional_cuda(&self, id: BuildId) -> bool {
        let fits_one_major = self
            .constrains(id)
            .filter(|entry| FACTS.packages.is_version_marker(entry.name_text()))
            .filter_map(Dependency::version_spec)
            .map(range_of_spec)
            .any(|range| range.low.major == range.high.major);
        if !fits_one_major {
            return false;
        }
        let age = self.age(id);
        let mut same_version = self.builds(id.name).filter(|other| self.age(*other) == age);
        !same_version.any(|other| self.is_cuda(other))
    }

    /// The dependencies that are tied to the build's own version, as `jaxlib` is for `jax`.
    pub(crate) fn backends(&self, id: BuildId) -> impl Iterator<Item = &Dependency> {
        self.depends(id).filter(move |dependency| {
            self.may_admit_cuda(dependency) && self.is_tied_to_version(id, dependency)
        })
    }

    /// Whether the dependency is on a package that is released together with the build.
    pub(crate) fn is_tied_to_version(&self, id: BuildId, dependency: &Dependency) -> bool {
        let version = self.version_text(id);
        !dependency.on_cuda_part
            && names_version(dependency, version, series_of(version))
            && has_upper_bound(dependency)
    }
}

/// "2.5" for "2.5.1". A major version alone is too wide to count as a series.
fn series_of(version: &str) -> Option<&str> {
    let (series, _) = version.rsplit_once('.')?;
    if series.contains('.') {
        Some(series)
    } else {
        None
    }
}

/// Whether the dependency's text has the version, or has the series with a wildcard.
fn names_version(dependency: &Dependency, version: &str, series: Option<&str>) -> bool {
    let Some(after_name) = dependency.text.get(dependency.name_text().len()..) else {
        return false;
    };
    after_name
        .split([' ', ',', '|', '<', '>', '='])
        .any(|word| {
            let number = word.trim_end_matches(['*', '.']);
            let has_wildcard = number != word;
            number == version || (has_wildcard && Some(number) == series)
        })
}

fn has_upper_bound(dependency: &Dependency) -> bool {
    dependency
        .version_spec()
        .is_some_and(|spec| !spec.matches(&Version::major(u64::MAX)))
}
