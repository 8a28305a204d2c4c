//! A solve whose files are old or from another system: `--relax`, and the hint that offers it.

use gpuenv_solve::Mode;

use super::{assemble::Desired, feedback::Feedback, solved};
use crate::{
    audit::refuse_unsuitable,
    engine::Engine,
    environments::InstalledState,
    error::{Error, ErrorCode, Result},
    machine::Machine,
    records::platform_of,
    relaxing::{self, Concessions},
    request::{Intent, PackageRequest, Request},
    solving::{Purpose, SolveRequest, Solver},
};

/// As [`solved::desired`]. Nothing is given up unless the request fails as it is written.
pub(super) fn desired(
    engine: &Engine,
    request: &Request,
    packages: &PackageRequest,
    installed: Option<&InstalledState>,
    feedback: &mut Feedback,
) -> Result<Desired> {
    let mut outcome = solved::desired(engine, request, packages, installed, feedback);
    let has_files = !packages.inputs.from_files.is_empty() || !packages.inputs.pip.is_empty();
    let is_pips = matches!(packages.intent, Intent::PipInstall { .. });
    if !has_files || is_pips {
        return outcome;
    }
    if let Ok(desired) = &outcome
        && !packages.relax
    {
        refuse_unsuitable(
            engine,
            desired.warnings.iter().chain(&desired.wheel_warnings()),
        )
        .map_err(|error| offer_to_loosen(engine, error, desired, packages))?;
        return outcome;
    }
    let records = installed.map_or(&[][..], |installed| &installed.records);
    let platform = platform_of(records, packages.platform)?;
    if !packages.relax {
        return outcome.map_err(|error| relaxing::offer(error, &packages.inputs, platform));
    }

    let mut relaxed = packages.clone();
    let mut concessions = Concessions::default();
    if outcome.as_ref().is_err_and(is_about_specs) {
        relaxing::drop_closed_channels(
            engine,
            &request.channels,
            &mut relaxed.inputs,
            &mut concessions,
        )?;
        let machine = engine.machine(platform)?;
        let solve_request = solve_request(request, &relaxed, installed, &machine);
        let solver = Solver::new(engine, solve_request, &request.channels)?;
        relaxing::loosen_specs(
            &solver,
            &feedback.kernels,
            &mut relaxed.inputs,
            &mut concessions,
        )?;
        if !concessions.is_empty() {
            outcome = solved::desired(engine, request, &relaxed, installed, feedback);
        }
    }
    if outcome.as_ref().is_err_and(Error::is_about_wheels)
        && relaxing::drop_foreign_wheels(&mut relaxed.inputs, platform, &mut concessions)
    {
        outcome = solved::desired(engine, request, &relaxed, installed, feedback);
    }

    while let Some(package) = outcome.as_ref().ok().and_then(unable_to_run)
        && !engine.allows_unsuitable
        && relaxing::loosen_pins(engine, &mut relaxed.inputs, &package, &mut concessions)?
    {
        feedback.kernels.judge_afresh();
        outcome = solved::desired(engine, request, &relaxed, installed, feedback);
    }

    match outcome {
        Ok(mut desired) => {
            desired.warnings.splice(..0, concessions.warnings());
            Ok(desired)
        }
        Err(error) if is_about_specs(&error) => Err(error.hint(
            "`--relax` has given up all that it may, so the rest takes another channel or an edit \
             of the file",
        )),
        Err(error) => Err(error),
    }
}

fn unable_to_run(desired: &Desired) -> Option<String> {
    let mut warnings = desired
        .warnings
        .iter()
        .cloned()
        .chain(desired.wheel_warnings());
    warnings.find_map(|warning| warning.unable_to_run)
}

/// `--relax` is offered only where a file has a pin for it to give up.
fn offer_to_loosen(
    engine: &Engine,
    error: Error,
    desired: &Desired,
    packages: &PackageRequest,
) -> Error {
    let has_pin = |package: String| {
        relaxing::loosen_pins(
            engine,
            &mut packages.inputs.clone(),
            &package,
            &mut Concessions::default(),
        )
        .unwrap_or(false)
    };
    if unable_to_run(desired).is_some_and(has_pin) {
        error.first_hint("`--relax` gives up the file's pins of it, and lists them")
    } else {
        error
    }
}

/// A build string that asks for CUDA on a machine without a GPU is an error about the target.
fn is_about_specs(error: &Error) -> bool {
    matches!(
        error.code,
        ErrorCode::NotFound | ErrorCode::Unsolvable | ErrorCode::BadTarget
    ) && !error.is_inconclusive
}

/// Whether there is an answer does not depend on what is to be updated.
fn solve_request<'a>(
    request: &'a Request,
    packages: &PackageRequest,
    installed: Option<&InstalledState>,
    machine: &'a Machine<'a>,
) -> SolveRequest<'a> {
    SolveRequest {
        purpose: Purpose::Change {
            mode: Mode::Install,
            prune: packages.intent == Intent::MatchFile { prune: true },
        },
        machine,
        inputs: packages.inputs.clone(),
        gpu: packages.gpu.clone(),
        installed: installed.cloned().unwrap_or_default(),
        environment: installed.map(|_| &request.environment),
        require_gpu: packages.require_gpu,
        no_deps: packages.no_deps,
        ignore_pins: packages.ignore_pins,
        extra_pins: Vec::new(),
    }
}
