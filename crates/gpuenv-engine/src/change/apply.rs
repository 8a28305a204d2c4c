//! Changes the environment, in one transaction.

use std::{collections::BTreeMap, io};

use gpuenv_prefix::{
    Carrying, Guard, LinkMode, Transaction, WheelChanges, carry_files, wheels::python_info,
};
use gpuenv_store::DiskError;

use super::{build::Builder, fetch::Fetched};
use crate::{
    engine::Engine,
    environments::registry,
    error::Result,
    frontend::Activity,
    plan::{PackageSource, Plan},
    request::{Action, Request},
    wheels::{direct_urls, wheels_to_link},
};

pub(super) enum Applied {
    Committed,
    /// The check of the cache, which was left to run beside the staging, has failed. Nothing in
    /// the environment was touched and no script was run.
    CacheWasDamaged,
}

pub(super) fn apply(
    engine: &Engine,
    guard: &Guard,
    request: &Request,
    plan: &Plan,
    fetched: &Fetched,
) -> Result<Applied> {
    let mut specs_by_name = BTreeMap::<_, Vec<_>>::new();
    for spec in &plan.specs {
        specs_by_name
            .entry(spec.name.clone())
            .or_default()
            .push(spec.text.clone());
    }
    let builder = Builder::new(engine, request, plan)?;
    // An installer changes these folders in ways that no plan can foresee.
    let mut exposed = Vec::new();
    if builder.is_some()
        && let Some(python) = python_info(&plan.packages)
    {
        exposed.extend(
            [python.site_packages_path, python.bin_dir]
                .map(|path| path.to_string_lossy().into_owned()),
        );
    }
    let direct_urls = plan.wheels.as_ref().map(direct_urls).unwrap_or_default();
    let link = plan
        .wheels
        .as_ref()
        .map(|wheels| wheels_to_link(wheels, &fetched.wheels, &direct_urls))
        .unwrap_or_default();
    let wheels = plan.wheels.as_ref().map(|wheels| WheelChanges {
        unlink: &wheels.remove,
        link: &link,
        state: Some(&wheels.state),
    });
    let transaction = Transaction {
        wheels: wheels.unwrap_or_default(),
        guard,
        installed: plan.installed.as_deref(),
        changes: &plan.changes,
        packages: &fetched.packages,
        early_linker: fetched.early_linker.as_ref(),
        request: &plan.history,
        requested: &specs_by_name,
        targets: &plan.targets,
        variables: &plan.variables,
        exposed: &exposed,
        platform: plan.platform,
        link_mode: if plan.environment.image_prefix.is_some()
            && !plan.runs_programs(&fetched.packages)
        {
            // Nothing will write to these files, so they need not be copied.
            LinkMode::HardLink
        } else {
            engine.link_mode(request.options.copy)
        },
        events: &engine.prefix_events(),
    };
    // A transaction knows only its own kind of error, so the real one is kept aside.
    let mut failure = None;
    let finish = || {
        finish(engine, request, plan, builder.as_ref()).map_err(|error| {
            let placeholder = DiskError::Download(io::Error::other(error.message.clone()));
            failure = Some(error);
            placeholder
        })
    };
    let outcome = engine.during(Activity::Installing, || transaction.run(finish));
    match (outcome, failure) {
        (Err(DiskError::CacheDamaged), _) => return Ok(Applied::CacheWasDamaged),
        (Err(DiskError::Download(_)), Some(error)) => return Err(error),
        (outcome, _) => outcome?,
    }
    let is_passing = plan.environment.image_prefix.is_some() || request.options.download_only;
    if engine.settings().register_envs && !is_passing && !engine.cache().is_temporary() {
        registry::add(&plan.environment.prefix);
    }
    Ok(Applied::Committed)
}

/// The steps that need everything else in place. If one fails, the whole change is undone.
fn finish(
    engine: &Engine,
    request: &Request,
    plan: &Plan,
    builder: Option<&Builder<'_>>,
) -> Result<()> {
    if let PackageSource::Clone(source) = &plan.source {
        let carrying = match request.action {
            Action::Move(_) => Carrying::Move,
            _ => Carrying::Copy(engine.link_mode(request.options.copy)),
        };
        carry_files(source, &plan.environment, carrying)?;
    }
    crate::compat::confirm_on_this_machine(engine, plan)?;
    if let Some(builder) = builder {
        builder.build()?;
    }
    if request.options.compile_pyc {
        gpuenv_pypi::compile_bytecode(&plan.environment, &plan.packages)?;
    }
    Ok(())
}
