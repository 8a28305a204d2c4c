//! Solves for the compilers that go with a request's answer.

use gpuenv_model::{Target, facts::FACTS};
use gpuenv_prefix::{activation::asks_for_nvcc, state::Targets};
use gpuenv_solve::Mode;
use rattler_conda_types::RepoDataRecord;

use super::{assemble::Desired, feedback::Feedback};
use crate::{
    engine::Engine,
    environments::InstalledState,
    error::Result,
    inputs::Inputs,
    plan::PackageSource,
    request::{PackageRequest, Request},
    solving::{Purpose, SolveRequest, Solver},
    toolchain::{Addition, Toolchain},
};

/// Fails if `--with-nvcc` is asked for, and no compiler goes with the CUDA of conda's packages.
pub(super) fn check_available(
    engine: &Engine,
    request: &Request,
    packages: &PackageRequest,
    desired: &Desired,
    feedback: &Feedback,
) -> Result<()> {
    let PackageSource::Solve { target, .. } = &desired.source else {
        return Ok(());
    };
    if !asks_for_nvcc(&packages.inputs.variables)
        || crate::records::toolkit_of(&desired.packages).is_none()
    {
        return Ok(());
    }
    let solving = ToolchainSolve {
        engine,
        request,
        packages,
        desired,
        target: &target.target,
        is_installed: false,
    };
    let toolchain = Toolchain::beside(&desired.packages, &[], desired.platform);
    solving.add(&toolchain, &[], feedback).map(drop)
}

/// The solve that adds a toolchain to the answer to a request.
pub(super) struct ToolchainSolve<'a> {
    pub engine: &'a Engine,
    pub request: &'a Request,
    pub packages: &'a PackageRequest,
    pub desired: &'a Desired,
    pub target: &'a Target,
    pub is_installed: bool,
}

impl ToolchainSolve<'_> {
    pub(super) fn add(
        &self,
        toolchain: &Toolchain<'_>,
        earlier: &[RepoDataRecord],
        feedback: &Feedback,
    ) -> Result<Vec<RepoDataRecord>> {
        let Self {
            engine,
            request,
            packages,
            desired,
            target,
            is_installed,
        } = *self;
        let machine = engine.machine(desired.platform)?;
        let solve = |addition: Addition| {
            let mut inputs = Inputs::default();
            inputs.channels.clone_from(&packages.inputs.channels);
            inputs.command_line = addition.specs;
            let mut specs = desired.specs.clone();
            // The user's own spec for one of these packages still holds.
            let own_specs = specs.extract_if(.., |spec| FACTS.toolchain.has_package(&spec.name));
            inputs.command_line.extend(own_specs);
            let solve_request = SolveRequest {
                purpose: Purpose::Change {
                    mode: Mode::Install,
                    prune: false,
                },
                machine: &machine,
                inputs,
                gpu: None,
                installed: InstalledState {
                    records: addition.installed,
                    specs,
                    targets: Targets {
                        stated: Some(target.clone()),
                        solved_for: Some(target.clone()),
                        ..Targets::default()
                    },
                },
                environment: is_installed.then_some(&request.environment),
                require_gpu: false,
                no_deps: false,
                ignore_pins: packages.ignore_pins,
                extra_pins: addition.pins,
            };
            let solver = Solver::new(engine, solve_request, &request.channels)?;
            Ok(solver.solve(&feedback.kernels)?.solution.records)
        };
        toolchain.add(earlier, solve)
    }
}
