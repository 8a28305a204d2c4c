//! Puts a request to the solver, with the indexes of its channels.

use std::cell::RefCell;

use gpuenv_channel::Indexes;
use gpuenv_index::Catalog;
use gpuenv_solve::{
    Problem, Solution, SolveFailure, Why,
    targeting::{Flag, Targeting},
};

use super::{
    advice::{Adviser, WayToGpu},
    invocation::Invocation,
    missing,
    problem::{Conditions, Purpose, SolveRequest},
};
use crate::{
    channels::{ChannelList, ChannelOptions, LookupError},
    cutoff::{Cutoff, undated_warning},
    engine::Engine,
    error::{Error, Result},
    frontend::{Activity, Event},
    kernels::KernelCheck,
};

pub(crate) struct Solver<'a> {
    engine: &'a Engine,
    conditions: RefCell<Conditions>,
    pub request: SolveRequest<'a>,
    pub channels: ChannelList,
    pub cutoff: Option<Cutoff>,
    /// With it, errors and fallbacks come with a command that gets round them.
    pub invocation: Option<Invocation>,
}

pub(crate) struct Resolution {
    pub targeting: Targeting,
    pub solution: Solution,
    /// The check that went in, with what this solve has added to it.
    pub kernels: KernelCheck,
    /// For a solution with a CPU fallback, a command that takes the CUDA build, if one does.
    pub way_to_gpu: Option<WayToGpu>,
}

/// A problem with everything that it takes to solve it.
struct Posed<'a> {
    targeting: Targeting,
    problem: Problem,
    catalog: Catalog<'a>,
    kernels: KernelCheck,
}

impl<'a> Solver<'a> {
    pub(crate) fn new(
        engine: &'a Engine,
        mut request: SolveRequest<'a>,
        options: &ChannelOptions,
    ) -> Result<Self> {
        // The probe runs while the indexes are fetched.
        if !matches!(request.gpu, Some(Flag::Target(_))) {
            request.machine.start_probe();
        }
        request.inputs.add_pip_if_needed()?;

        let mut channels = ChannelList::gather(engine, options, &request.inputs.channels)?;
        for specs in [
            &mut request.inputs.command_line,
            &mut request.inputs.from_files,
        ] {
            if matches!(request.purpose, Purpose::Explain) {
                channels.admit_where_allowed(engine, specs)?;
            } else {
                channels.admit(engine, specs)?;
            }
        }
        channels.admit_where_allowed(engine, &mut request.installed.specs)?;
        // A lock must not keep a package whose channel has been dropped from the file.
        if matches!(request.purpose, Purpose::Lock { .. }) {
            request
                .installed
                .records
                .retain(|record| channels.is_home_of(record));
        }
        Ok(Self {
            engine,
            conditions: RefCell::default(),
            request,
            channels,
            cutoff: engine.cutoff()?,
            invocation: None,
        })
    }

    pub(crate) fn solve(&self, kernels: &KernelCheck) -> Result<Resolution> {
        loop {
            let resolution = self.solve_specs_in_force(kernels)?;
            let records = &resolution.solution.records;
            if !self.conditions.borrow_mut().note_packages(records) {
                return Ok(resolution);
            }
        }
    }

    fn solve_specs_in_force(&self, kernels: &KernelCheck) -> Result<Resolution> {
        self.channels
            .look_up(self.engine, self.request.machine.platform, |indexes| {
                let Posed {
                    targeting,
                    mut problem,
                    catalog,
                    mut kernels,
                } = self.pose(indexes, kernels)?;
                let adviser = self.invocation.as_ref().map(|invocation| Adviser {
                    invocation,
                    request: &self.request,
                    targeting: &targeting,
                    catalog: &catalog,
                });

                let fail = |failure: SolveFailure, problem: &Problem| {
                    let advice = adviser
                        .as_ref()
                        .and_then(|adviser| adviser.for_failure(problem, &failure.remedies));
                    let typed = &self.request.inputs.command_line;
                    let mut error =
                        missing::complete(failure.error, problem, typed, &catalog, indexes);
                    if let Some(advice) = advice {
                        error = error.first_hint(advice.sentence());
                    }
                    mention_earlier_limit(error, &failure.blamed, &targeting)
                };
                let solve_once = |problem: &Problem| {
                    let progress = |aim: &str| self.engine.emit(Event::LookingFor(aim));
                    self.engine.during(Activity::Solving, || {
                        gpuenv_solve::solve(&catalog, problem, &progress)
                            .map_err(|failure| fail(failure, problem))
                    })
                };
                let mut solution = self.with_cutoff(kernels.solve(&mut problem, &solve_once))?;
                let way_to_gpu = adviser.and_then(|adviser| {
                    adviser.advise_on_fallbacks(
                        &problem,
                        &solution.fallbacks,
                        &mut solution.warnings,
                    )
                });
                Ok(Resolution {
                    targeting,
                    solution,
                    kernels,
                    way_to_gpu,
                })
            })
    }

    /// Explains one package of the answer. It is `None` if the answer does not hold the package.
    pub(crate) fn explain(&self, package: &str) -> Result<(Targeting, Option<Why>)> {
        let kernels = KernelCheck::new(self.engine);
        self.channels
            .look_up(self.engine, self.request.machine.platform, |indexes| {
                let mut posed = self.pose(indexes, &kernels)?;
                let installed = &self.request.installed.records;
                if self.conditions.borrow_mut().note_packages(installed) {
                    posed = self.pose(indexes, &kernels)?;
                }
                let why = self.engine.during(Activity::Solving, || {
                    posed.reject_builds_without_kernels(package)?;
                    gpuenv_solve::why(&posed.catalog, &posed.problem, package).map_err(|error| {
                        let typed = &self.request.inputs.command_line;
                        missing::complete(error, &posed.problem, typed, &posed.catalog, indexes)
                    })
                })?;
                Ok((posed.targeting, why))
            })
    }

    /// Lets `look` put questions of its own to the request's catalog.
    pub(crate) fn examine<T>(
        &self,
        kernels: &KernelCheck,
        look: impl Fn(&Catalog<'_>, &Problem) -> Result<T, LookupError>,
    ) -> Result<T> {
        self.channels
            .look_up(self.engine, self.request.machine.platform, |indexes| {
                let posed = self.pose(indexes, kernels)?;
                self.engine
                    .during(Activity::Solving, || look(&posed.catalog, &posed.problem))
            })
    }

    /// Says what the cutoff, if there is one, may have meant for a solve.
    fn with_cutoff(&self, outcome: Result<Solution>) -> Result<Solution> {
        let Some(cutoff) = self.cutoff else {
            return outcome;
        };
        let solution = outcome.map_err(|error| cutoff.explain(error))?;
        if let Some(warning) = undated_warning(&solution.records, &self.request.installed.records) {
            self.engine.warn(warning);
        }
        Ok(solution)
    }

    fn pose<'i>(
        &self,
        indexes: &'i Indexes<'_>,
        kernels: &KernelCheck,
    ) -> Result<Posed<'i>, LookupError> {
        let mut conditions = self.conditions.borrow_mut();
        let targeting = self
            .request
            .decide_target_after(|specs| conditions.hold_back(specs))?;
        tracing::debug!(
            "the target is {}, by {:?}",
            targeting.target,
            targeting.origin
        );
        let mut problem = self.request.problem(
            &targeting,
            self.engine.settings(),
            self.channels.is_strict(),
        )?;
        conditions.hold_back(&mut problem.pins);
        if conditions.note_machine(&problem.virtual_packages) {
            drop(conditions);
            return self.pose(indexes, kernels);
        }
        self.channels.settle_channels(&mut problem.specs, indexes);
        let mut catalog = self.engine.during(Activity::ReadingChannels, || {
            indexes.catalog(problem.catalog_roots())
        })?;
        if let Some(cutoff) = self.cutoff {
            cutoff.limit(&mut catalog)?;
        }
        let mut kernels = kernels.clone();
        if let Some(environment) = self.request.environment {
            kernels.read_installed(&problem, environment);
        }
        Ok(Posed {
            targeting,
            problem,
            catalog,
            kernels,
        })
    }
}

impl Posed<'_> {
    /// Rules out what an install would, and the package's other builds that are known not to run.
    fn reject_builds_without_kernels(&mut self, package: &str) -> Result<()> {
        if !self.problem.target.knows_devices() {
            return Ok(());
        }
        let solve_once = |problem: &Problem| {
            Ok(gpuenv_solve::solve(&self.catalog, problem, &|_| {})
                .map_err(|failure| failure.error)?)
        };
        // A request without an answer is explained by the caller.
        let Ok(solution) = self.kernels.solve(&mut self.problem, &solve_once) else {
            return Ok(());
        };

        let Problem {
            target,
            virtual_packages,
            ..
        } = &self.problem;
        let builds =
            gpuenv_solve::search(&self.catalog, &[package.parse()?], target, virtual_packages);
        let mut known = self.kernels.rejections_among(&builds, target);
        known.retain(|rejection| !solution.kernel_checked.contains(&rejection.builds));
        self.problem.rejections.extend(known);
        Ok(())
    }
}

/// The user may well have forgotten a limit that an earlier command set.
fn mention_earlier_limit(error: Error, blamed: &[String], targeting: &Targeting) -> Error {
    let mut earlier_limits = targeting
        .earlier
        .iter()
        .filter(|spec| spec.text != spec.name);
    match earlier_limits.find(|spec| blamed.contains(&spec.text)) {
        Some(spec) => error.hint(format!(
            "`{spec}` is from an earlier command; naming `{}` in this one replaces it",
            spec.name
        )),
        None => error,
    }
}
