//! Recognises a repeated `install` from the history and the names in `conda-meta`, without reading
//! any record or index.

use gpuenv_model::{Target, facts::FACTS};
use gpuenv_prefix::Environment;
use gpuenv_solve::{
    Spec,
    markers::Marker,
    targeting::{self, Origin},
};
use gpuenv_store::distribution::normal_name;

use crate::{
    engine::Engine,
    environments::requested_specs,
    error::{Error, Result},
    records::platform_or_default,
    request::{Intent, PackageRequest},
    solving::{read_pins, statements},
};

/// The environment's target, if solving again could change nothing.
pub(crate) fn already_satisfied(
    engine: &Engine,
    environment: &Environment,
    request: &PackageRequest,
) -> Result<Option<Target>> {
    let machine = engine.machine(platform_or_default(request.platform)?)?;
    if !is_plain_install(request)
        || request.requires_gpu_by_setting(engine)
        || !environment.exists()
    {
        return Ok(None);
    }
    let inputs = &request.inputs;
    let history = environment.history()?;
    let state = environment.state()?;
    let Some(targets) = state.current().filter(|targets| !targets.unsolved) else {
        return Ok(None);
    };

    // Specs that were solved one by one, or for another target, may come out otherwise now.
    let asked_together = history.revisions.iter().rposition(|revision| {
        inputs
            .specs()
            .all(|spec| revision.requested.contains(&spec.text))
    });
    let targets_then = asked_together.and_then(|revision| state.at(revision));
    let is_repeat = targets_then.is_some_and(|then| then.solved_for == targets.solved_for);

    let in_force = requested_specs(environment, usize::MAX)?;
    let dist_names = environment.dist_names()?;
    let is_settled = |spec: &Spec| {
        let is_met = Marker::of(spec) == Some(Marker::Cpu)
            || dist_names.iter().any(|dist| matches_dist(spec, dist));
        let project = normal_name(FACTS.packages.wheel_name(&spec.name));
        let is_under_a_wheel = state
            .current_wheels()
            .is_some_and(|wheels| wheels.installed.iter().any(|wheel| wheel.name == project));
        is_met && !is_under_a_wheel && in_force.iter().any(|old| old.text == spec.text)
    };
    let has_pins = !read_pins(engine.settings(), Some(environment))?.is_empty();
    if has_pins || !is_repeat || !inputs.specs().all(is_settled) {
        return Ok(None);
    }

    let statements = statements(&machine, None, inputs, in_force, targets);
    let targeting = targeting::decide(statements, || Ok::<_, Error>(machine.target()))?;
    let is_in_doubt = targeting.origin == Origin::Nothing && machine.driver_fault().is_some();
    let is_same_target =
        !targeting.retargeted && targets.solved_for.as_ref() == Some(&targeting.target);
    if is_same_target && !is_in_doubt {
        Ok(Some(targeting.target))
    } else {
        Ok(None)
    }
}

/// Whether the request asks for conda packages to be there, and for nothing more.
fn is_plain_install(request: &PackageRequest) -> bool {
    matches!(
        request.intent,
        Intent::Install | Intent::MatchFile { prune: false }
    ) && !request.reinstall
        && !request.require_gpu
        && request.gpu.is_none()
        && request.inputs.pip.is_empty()
        && request.inputs.variables.is_empty()
}

/// `dist` is `name-version-build`. Only the name may hold hyphens.
fn matches_dist(spec: &Spec, dist: &str) -> bool {
    let mut parts = dist.rsplitn(3, '-');
    let (Some(build), Some(version), Some(name)) = (parts.next(), parts.next(), parts.next())
    else {
        return false;
    };
    if name != spec.name {
        return false;
    }
    let Ok(version) = version.parse() else {
        return false;
    };
    spec.matcher
        .version
        .as_ref()
        .is_none_or(|wanted| wanted.matches(&version))
        && spec
            .matcher
            .build
            .as_ref()
            .is_none_or(|wanted| wanted.matches(build))
}
