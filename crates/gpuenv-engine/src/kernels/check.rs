//! Passes over builds that have no kernels for the target's devices.

use std::{collections::BTreeSet, sync::Arc};

use gpuenv_gpu::notes::{BinaryNotes, Note};
use gpuenv_model::{BuildFacts, Flaw, Target, Warning, WarningCode, fit};
use gpuenv_prefix::Environment;
use gpuenv_solve::{KernelCheckedBuild, Listed, Problem, Rejection, Solution, graph::name_of};
use gpuenv_store::CachedPackage;
use rattler_conda_types::RepoDataRecord;

use crate::{
    audit::note_on,
    engine::Engine,
    error::{Error, ErrorCode, Result},
    records::is_gpu_build,
};

/// After this many downloads in vain, the CPU fallback rules apply.
const MAX_WASTED_DOWNLOADS: usize = 3;

pub(super) fn label(record: &RepoDataRecord) -> String {
    let package = &record.package_record;
    format!(
        "{} {} ({})",
        name_of(record),
        package.version,
        package.build
    )
}

/// Warns of a build that has to be installed though it cannot run, or refuses it.
fn warn_or_refuse(
    record: &RepoDataRecord,
    trouble: &str,
    excuse: &str,
    require_gpu: bool,
) -> Result<Warning> {
    let message = format!("{} {trouble}", label(record));
    if require_gpu {
        return Err(Error::new(ErrorCode::NoKernelImage, message).hint(format!(
            "`gpuenv search {}` lists its builds",
            name_of(record)
        )));
    }
    Ok(Warning::new(
        WarningCode::NoKernelImage,
        format!("{message}, and {excuse}"),
    )
    .about(name_of(record)))
}

/// A build of a solution that is known not to run.
struct Trouble<'a> {
    build: KernelCheckedBuild,
    record: &'a RepoDataRecord,
    reason: String,
}

/// What one command has found out about kernels. It lasts from one plan to the next.
#[derive(Clone)]
pub(crate) struct KernelCheck {
    notes: Arc<BinaryNotes>,
    /// The builds of the latest solution that are of no use without kernels.
    checked: Vec<KernelCheckedBuild>,
    rejections: Vec<Rejection>,
    /// The packages of which no further CUDA build is tried.
    given_up: BTreeSet<String>,
    /// The packages that are taken although they cannot run.
    tolerated: BTreeSet<String>,
    wasted_downloads: usize,
    pub warnings: Vec<Warning>,
}

impl KernelCheck {
    pub(crate) fn new(engine: &Engine) -> Self {
        Self {
            notes: Arc::clone(engine.binaries()),
            checked: Vec::new(),
            rejections: Vec::new(),
            given_up: BTreeSet::new(),
            tolerated: BTreeSet::new(),
            wasted_downloads: 0,
            warnings: Vec::new(),
        }
    }

    /// For a request that has changed, so that a build which had to be taken may not have to be.
    pub(crate) fn judge_afresh(&mut self) {
        self.tolerated.clear();
        self.warnings
            .retain(|warning| warning.unable_to_run.is_none());
    }

    /// An installed build is not downloaded again, so for a stated target it is read where it is.
    pub(crate) fn read_installed(&mut self, problem: &Problem, environment: &Environment) {
        if problem.states_target && problem.target.knows_devices() {
            for record in problem
                .installed
                .iter()
                .filter(|record| is_gpu_build(record))
            {
                if note_on(&self.notes, record).is_none() {
                    let files = environment.files(record).unwrap_or_default();
                    let paths = files
                        .into_iter()
                        .map(|file| environment.prefix.join(file.path));
                    self.notes.learn(record.url.as_str(), None, || {
                        Note::read(name_of(record), paths)
                    });
                }
            }
        }
    }

    /// Solves, leaving out each build that is known not to run. `problem` gains those rejections.
    pub(crate) fn solve(
        &mut self,
        problem: &mut Problem,
        solve: &dyn Fn(&Problem) -> Result<Solution>,
    ) -> Result<Solution> {
        problem.rejections.clone_from(&self.rejections);
        problem.given_up.clone_from(&self.given_up);
        let mut solution = solve(problem)?;
        if !problem.target.knows_devices() {
            return Ok(solution);
        }
        loop {
            self.checked.clone_from(&solution.kernel_checked);
            let Some(trouble) = self.first_trouble(&solution.records, &problem.target) else {
                return Ok(solution);
            };
            let name = &trouble.build.name;
            let stays = is_left_alone(trouble.record, &solution, problem);
            let excuse = if stays {
                format!(
                    "this command leaves it alone; `gpuenv update {name}` looks for another build"
                )
            } else if let Some(other) = self.solve_without(&trouble, problem, solve)? {
                solution = other;
                continue;
            } else if self.gives_up() {
                format!("no more are downloaded; `gpuenv update {name}` tries the next builds")
            } else {
                "the request allows no other build".to_owned()
            };
            let warning = warn_or_refuse(
                trouble.record,
                &trouble.reason,
                &excuse,
                problem.require_gpu,
            )?;
            self.warnings
                .push(warning.refusing(Some(name.as_str()).filter(|_| !stays)));
            self.tolerated.insert(name.clone());
        }
    }

    /// If there is an answer without the build, it is rejected for good.
    fn solve_without(
        &mut self,
        trouble: &Trouble<'_>,
        problem: &mut Problem,
        solve: &dyn Fn(&Problem) -> Result<Solution>,
    ) -> Result<Option<Solution>> {
        let mut narrower = problem.clone();
        narrower.rejections.push(Rejection {
            builds: trouble.build.clone(),
            reason: trouble.reason.clone(),
        });
        if self.gives_up() {
            narrower.given_up.insert(trouble.build.name.clone());
        }
        let solution = match solve(&narrower) {
            Ok(solution) => solution,
            Err(error) if error.is_inconclusive => return Err(error),
            Err(_) => return Ok(None),
        };

        let message = format!(
            "{} {}, so it is passed over",
            label(trouble.record),
            trouble.reason
        );
        self.warnings
            .push(Warning::new(WarningCode::NoKernelImage, message));
        self.rejections.clone_from(&narrower.rejections);
        self.given_up.clone_from(&narrower.given_up);
        *problem = narrower;
        Ok(Some(solution))
    }

    /// Reads the kernels of the CUDA builds that have been fetched, one for each record.
    pub(crate) fn read_fetched(&mut self, records: &[RepoDataRecord], packages: &[CachedPackage]) {
        for (record, package) in records.iter().zip(packages) {
            if self.is_checked(record) || is_gpu_build(record) {
                let sha256 = hex::encode(package.sha256());
                self.notes.learn(record.url.as_str(), Some(&sha256), || {
                    Note::read(name_of(record), package.regular_files())
                });
            }
        }
    }

    /// Whether the latest solution can stand. If not, its download counts as wasted.
    pub(crate) fn accepts(&mut self, solution: &[RepoDataRecord], target: &Target) -> bool {
        let has_trouble = self.first_trouble(solution, target).is_some();
        if has_trouble {
            self.wasted_downloads += 1;
        }
        !has_trouble
    }

    /// What is known against these builds, and so against their siblings.
    pub(crate) fn rejections_among(&self, builds: &[Listed], target: &Target) -> Vec<Rejection> {
        let rejection = |build: &Listed| {
            Some(Rejection {
                reason: self.missing_kernels(&build.record, target)?.to_string(),
                builds: KernelCheckedBuild {
                    name: name_of(&build.record).to_owned(),
                    version: build.record.package_record.version.to_string(),
                    toolkit: build.toolkit,
                },
            })
        };
        builds
            .iter()
            .filter(|build| Some(build.variant) == target.gpu_variant())
            .filter_map(rejection)
            .collect()
    }

    /// The solver has judged all else about the build.
    fn missing_kernels(&self, record: &RepoDataRecord, target: &Target) -> Option<Flaw> {
        let kernels = Some(note_on(&self.notes, record)?.kernels.clone());
        fit(
            name_of(record),
            &BuildFacts {
                kernels,
                ..BuildFacts::default()
            },
            target,
        )
        .failure()
    }

    fn gives_up(&self) -> bool {
        self.wasted_downloads > MAX_WASTED_DOWNLOADS
    }

    fn is_checked(&self, record: &RepoDataRecord) -> bool {
        self.checked
            .iter()
            .any(|build| build.name == name_of(record))
    }

    fn first_trouble<'a>(
        &self,
        records: &'a [RepoDataRecord],
        target: &Target,
    ) -> Option<Trouble<'a>> {
        self.checked
            .iter()
            .filter(|build| !self.tolerated.contains(&build.name))
            .find_map(|build| {
                let record = records
                    .iter()
                    .find(|record| name_of(record) == build.name)?;
                let reason = self.missing_kernels(record, target)?.to_string();
                Some(Trouble {
                    build: build.clone(),
                    record,
                    reason,
                })
            })
    }
}

/// A command that has nothing to do with the GPU does not exchange an installed build.
fn is_left_alone(record: &RepoDataRecord, solution: &Solution, problem: &Problem) -> bool {
    let checked = solution.kernel_checked.iter().map(|build| &build.name);
    let chosen = solution.choices.iter().map(|choice| &choice.name);
    let names_a_gpu_package = checked
        .chain(chosen)
        .any(|name| problem.named.contains(name));
    problem.installed.contains(record) && !problem.states_target && !names_a_gpu_package
}
