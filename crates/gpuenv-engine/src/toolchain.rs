//! The compilers and headers that `--with-nvcc` adds.
//!
//! A request is first solved without them, so that they can never decide which builds it gets. A
//! second solve then adds them to that answer.

use gpuenv_model::{CudaVersion, Variant, facts::FACTS};
use gpuenv_pypi::Package;
use gpuenv_solve::{
    Kinds, Spec,
    graph::{self, name_of},
};
use rattler_conda_types::{RepoDataRecord, Subdir};

use crate::{
    error::{Error, ErrorCode, Result},
    records::toolkit_of,
};

/// How the refusal begins when no toolchain fits.
pub(crate) const NO_COMPILER: &str = "`--with-nvcc` finds no compiler";

/// An environment's packages without those that are only there for compiling.
pub(crate) fn without_toolchain(
    records: &[RepoDataRecord],
    requested: &[Spec],
) -> Vec<RepoDataRecord> {
    let requested: Vec<_> = requested.iter().map(|spec| spec.name.as_str()).collect();
    let mut added = graph::unexplained(records, requested.iter().copied());
    added.retain(|name| FACTS.toolchain.has_package(name));
    if added.is_empty() {
        return records.to_vec();
    }
    graph::after_removal(records, &added, &requested)
}

/// One question for the solver: add `specs` to `installed`, within `pins`.
pub(crate) struct Addition {
    pub installed: Vec<RepoDataRecord>,
    pub specs: Vec<Spec>,
    pub pins: Vec<Spec>,
}

/// What compiling takes beside some conda packages and wheels.
pub(crate) struct Toolchain<'a> {
    records: &'a [RepoDataRecord],
    platform: Subdir,
    /// `None` where nothing uses CUDA yet, so that the target alone decides.
    toolkit: Option<CudaVersion>,
}

impl<'a> Toolchain<'a> {
    pub(crate) fn beside(
        records: &'a [RepoDataRecord],
        wheels: &[Package],
        platform: Subdir,
    ) -> Self {
        let of_wheels = |only_frameworks: bool| {
            let is_framework = |wheel: &Package| {
                let mut frameworks = FACTS.toolchain.frameworks.values();
                frameworks.any(|name| *name == wheel.name)
            };
            let meant = wheels
                .iter()
                .filter(|wheel| !only_frameworks || is_framework(wheel));
            meant.filter_map(|wheel| wheel.toolkit(platform)).max()
        };
        Self {
            records,
            platform,
            // conda's packages admit one CUDA in an environment, so theirs comes first.
            toolkit: toolkit_of(records)
                .or_else(|| of_wheels(true))
                .or_else(|| of_wheels(false)),
        }
    }

    /// Whether these packages hold it already.
    pub(crate) fn is_among(&self, installed: &[RepoDataRecord]) -> Result<bool> {
        let specs = self.specs(&self.nvcc_versions()[0])?;
        Ok(specs.iter().all(|spec| spec.matches_any(installed)))
    }

    /// The packages with the toolchain. Of the `earlier` packages, the toolchain's are kept if
    /// they still serve.
    pub(crate) fn add(
        &self,
        earlier: &[RepoDataRecord],
        solve: impl Fn(Addition) -> Result<Vec<RepoDataRecord>>,
    ) -> Result<Vec<RepoDataRecord>> {
        let versions = self.nvcc_versions();
        let same_release = versions.iter().take(1).map(|version| (version, true));
        let any_release = versions.iter().map(|version| (version, false));
        let mut last_failure = None;
        for (nvcc_version, moves_nothing) in same_release.chain(any_release) {
            match solve(self.addition(earlier, nvcc_version, moves_nothing)?) {
                Err(error) if matches!(error.code, ErrorCode::Unsolvable | ErrorCode::NotFound) => {
                    last_failure = Some(error);
                }
                outcome => return outcome,
            }
        }
        Err(self.refusal(last_failure))
    }

    /// Best first: the toolkit's own release, then older and then newer ones of its major version.
    fn nvcc_versions(&self) -> Vec<String> {
        let Some(toolkit @ CudaVersion { major, minor }) = self.toolkit else {
            return vec!["*".into()];
        };
        vec![
            format!("{toolkit}.*"),
            format!(">={major},<{major}.{}", u32::from(minor) + 1),
            format!("{major}.*"),
        ]
    }

    fn specs(&self, nvcc_version: &str) -> Result<Vec<Spec>> {
        let facts = &FACTS.toolchain;
        let mut texts = vec![
            format!("{} {nvcc_version}", facts.nvcc),
            facts.build_tool.clone(),
        ];
        // Elsewhere the compiler is the system's. Not every channel's nvcc states its limit.
        if self.platform.is_linux() {
            let newest = self
                .toolkit
                .and_then(|toolkit| facts.newest_host_compiler(toolkit));
            texts.push(match newest {
                Some(newest) => format!("{} <{}", facts.host_compiler, newest + 1),
                None => facts.host_compiler.clone(),
            });
        }
        for headers in &facts.basic_headers {
            texts.push(format!("{headers} {nvcc_version}"));
        }
        for record in self.records {
            texts.extend(facts.library_headers.get(name_of(record)).cloned());
        }
        texts.iter().map(|text| Ok(text.parse()?)).collect()
    }

    fn addition(
        &self,
        earlier: &[RepoDataRecord],
        nvcc_version: &str,
        moves_nothing: bool,
    ) -> Result<Addition> {
        let specs = self.specs(nvcc_version)?;
        let kinds = Kinds::of(self.records);
        // The wheels were chosen to fit Python and its packages.
        let must_stay = |record: &RepoDataRecord| {
            let kind = kinds.get(name_of(record));
            (kind.variant != Variant::Neutral && !kind.is_part_of_cuda)
                || name_of(record) == FACTS.packages.interpreter
                || gpuenv_pypi::CondaDistribution::guess(record).is_some()
        };
        let mut pins = Vec::new();
        for record in self.records {
            if moves_nothing || must_stay(record) {
                let package = &record.package_record;
                let (name, version, build) = (name_of(record), &package.version, &package.build);
                pins.push(format!("{name} =={version} {build}").parse()?);
            }
        }

        let mut installed = self.records.to_vec();
        if specs.first().is_some_and(|nvcc| nvcc.matches_any(earlier)) {
            let names: Vec<_> = specs.iter().map(|spec| spec.name.as_str()).collect();
            let mut others = graph::unexplained(earlier, names.iter().copied());
            others.retain(|name| !names.contains(name));
            let mut tools = graph::after_removal(earlier, &others, &names);
            tools.retain(|tool| self.records.iter().all(|own| name_of(own) != name_of(tool)));
            installed.extend(tools);
        }
        Ok(Addition {
            installed,
            specs,
            pins,
        })
    }

    fn refusal(&self, cause: Option<Error>) -> Error {
        let for_toolkit = match self.toolkit {
            Some(toolkit) => format!(" for CUDA {toolkit}"),
            None => String::new(),
        };
        let (code, cause) = cause.map_or((ErrorCode::Unsolvable, String::new()), |error| {
            (error.code, error.message)
        });
        let message = format!("{NO_COMPILER}{for_toolkit} that fits the chosen builds: {cause}");
        Error::new(code, message).hint(
            "conda-forge has nvcc from CUDA 12 on; for an older one, add a channel that has it, \
             such as `-c nvidia`",
        )
    }
}
