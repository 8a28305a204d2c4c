//! The one function from a request to a plan.

use rattler_conda_types::Subdir;

use super::{
    assemble::assemble, compilers, feedback::Feedback, listed, only_deps, relaxed, removal, repair,
    revision, variables,
};
use crate::{
    audit::refuse_unsuitable,
    engine::Engine,
    environments::InstalledState,
    error::{Error, ErrorCode, Result},
    plan::Plan,
    request::{Action, Intent, PackageRequest, Request},
    restrictions::Restrictions,
};

pub(crate) fn plan(engine: &Engine, request: &Request, feedback: &mut Feedback) -> Result<Plan> {
    let is_new = match &request.action {
        Action::Packages(packages) => {
            packages.intent == Intent::Create || !request.environment.exists()
        }
        Action::Clone(_) | Action::Move(_) => true,
        Action::Remove(_) | Action::Revert(_) | Action::Repair(_) => false,
    };
    let installed = if is_new {
        None
    } else if matches!(request.action, Action::Repair(_)) {
        Some(InstalledState::read_despite_damage(&request.environment)?)
    } else {
        Some(InstalledState::read(&request.environment)?)
    };
    let nothing = InstalledState::default();
    let current = installed.as_ref().unwrap_or(&nothing);

    let mut desired = match &request.action {
        Action::Packages(packages) if packages.inputs.lists_packages() => {
            listed::desired(engine, request, packages, installed.as_ref(), feedback)?
        }
        Action::Packages(packages) => {
            let solve = if compilers::are_wanted(request, packages, installed.is_some())? {
                compilers::desired
            } else {
                relaxed::desired
            };
            let mut desired = solve(engine, request, packages, installed.as_ref(), feedback)?;
            if packages.only_deps {
                only_deps::leave_out_named(&mut desired, &packages.inputs, current);
            }
            desired
        }
        Action::Remove(removal) => removal::desired(&request.environment, removal, current)?,
        Action::Revert(number) => revision::desired(engine, request, *number, current, feedback)?,
        Action::Repair(names) => repair::desired(engine, request, names, current, feedback)?,
        Action::Clone(source) | Action::Move(source) => {
            repair::desired_clone(engine, request, source)?
        }
    };
    if matches!(request.action, Action::Remove(_) | Action::Revert(_)) {
        compilers::follow_nvcc(&request.environment, current, &mut desired)?;
    }
    if installed.is_some() && !matches!(request.action, Action::Repair(_)) {
        compilers::add_rebuilds(&request.environment, current, &mut desired)?;
    }
    if let Action::Packages(packages) = &request.action {
        variables::fill_references(
            &mut desired,
            installed.as_ref().map(|_| &request.environment),
        )?;
        refuse_other_subdir(engine, packages, desired.platform)?;
    }
    follow_compat(&request.action, current, &mut desired);
    let mut plan = assemble(engine, request, installed, desired)?;
    if let Some(target) = plan.target().cloned()
        && let Some((offer, warning)) = plan
            .warnings
            .iter_mut()
            .filter(|warning| warning.unable_to_run.is_none())
            .find_map(|warning| Some((crate::compat::offer(&target, &warning.message)?, warning)))
    {
        warning.message += &format!("\n  {offer}");
    }
    refuse_unsuitable(engine, &plan.warnings)?;
    Restrictions::of(engine)?.check_packages(&plan.changes.link)?;
    Ok(plan)
}

/// A target with the forward-compatibility library starts `--with-compat`, and removing the library ends it.
fn follow_compat(
    action: &Action,
    installed: &InstalledState,
    desired: &mut super::assemble::Desired,
) {
    let package = &gpuenv_model::facts::FACTS.compat.package;
    let stays = desired
        .packages
        .iter()
        .any(|record| record.package_record.name.as_normalized() == package);
    let is_wanted = desired
        .targets
        .solved_for
        .as_ref()
        .is_some_and(|target| target.compat().is_some());
    if stays != installed.has(package)
        && ((stays && is_wanted) || matches!(action, Action::Remove(_) | Action::Revert(_)))
    {
        let is_used = stays && is_wanted;
        desired.variables.insert(
            gpuenv_prefix::activation::COMPAT_VARIABLE.into(),
            u8::from(is_used).to_string(),
        );
        for target in [&mut desired.targets.stated, &mut desired.targets.solved_for]
            .into_iter()
            .filter(|_| !stays && matches!(action, Action::Remove(_)))
        {
            *target = target.take().map(gpuenv_model::Target::without_compat);
        }
    }
}

fn refuse_other_subdir(engine: &Engine, packages: &PackageRequest, platform: Subdir) -> Result<()> {
    match &engine.settings().subdir {
        Some(subdir) if packages.platform.is_none() && subdir != platform.as_str() => {
            let message = format!(
                "the setting `subdir` says {subdir}, and this change would be for {platform}"
            );
            Err(Error::new(ErrorCode::BadSetting, message)
                .hint("say which is meant with `--platform`"))
        }
        _ => Ok(()),
    }
}
