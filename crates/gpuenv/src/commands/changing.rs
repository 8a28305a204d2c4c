//! What the commands that change packages share: making their request, and showing its outcome.

use std::{env, path::Path};

use gpuenv_engine::{
    Action, Inputs, Intent, Outcome, PackageRequest, Request, Result, Status, active_prefix,
    installed_records, toolkit_of,
};
use gpuenv_prefix::Environment;
use gpuenv_solve::Spec;

use crate::{
    app::App,
    cli::{ChangeArgs, gpu_flag},
    render::ChangeReport,
    ui,
};

/// The `env` commands read `environment.yml` unless told otherwise, and take a file as a word too.
pub(super) fn default_to_file(args: &mut ChangeArgs) {
    let is_file = |word: &mut String| {
        let word = word.to_lowercase();
        word.ends_with(".yml") || word.ends_with(".yaml")
    };
    args.files
        .extend(args.specs.extract_if(.., is_file).map(Into::into));
    if args.names_nothing() {
        let spellings = ["environment.yml", "environment.yaml"];
        let existing = spellings.into_iter().find(|name| Path::new(name).exists());
        args.files.push(existing.unwrap_or(spellings[0]).into());
    }
}

pub(super) fn package_request(
    app: &App,
    args: &ChangeArgs,
    intent: Intent,
) -> Result<Box<PackageRequest>> {
    let mut inputs = Inputs::read_categories(
        &app.engine,
        &args.specs,
        &args.files,
        args.machine.platform,
        &args.category,
    )?;
    inputs.add_requirements(&args.requirements)?;
    if args.with_nvcc {
        inputs.add_nvcc()?;
    }
    if args.with_compat {
        app.engine.check_compat(args.machine.gpu())?;
        inputs.add_compat()?;
    }
    Ok(Box::new(PackageRequest {
        gpu: gpu_flag(&app.engine, args.machine.gpu())?,
        platform: args.machine.platform,
        allow_cpu_fallback: args.allow_cpu_fallback,
        require_gpu: args.require_gpu,
        no_deps: args.no_deps,
        only_deps: args.only_deps,
        relax: args.relax,
        ignore_pins: args.no_pin || app.engine.settings().ignore_pinned,

        lock_environment: args.lock_environment.clone(),
        ..PackageRequest::new(intent, inputs)
    }))
}

/// The environment that a command changes. A lock's `name:` counts, as it does for `create`, and
/// with `heeds_any_name` so does that of any file.
pub(super) fn environment_for(
    app: &App,
    args: &ChangeArgs,
    packages: &mut PackageRequest,
    heeds_any_name: bool,
) -> Result<Environment> {
    let in_file = packages
        .inputs
        .place()
        .filter(|_| heeds_any_name || packages.inputs.is_lock());
    let place = args.place.to_place().or(in_file);
    packages.is_default_environment = place.is_none() && active_prefix().is_none();
    app.engine.environments().locate(place.as_ref())
}

pub(super) fn request(
    app: &App,
    args: &ChangeArgs,
    environment: Environment,
    action: Action,
) -> Request {
    Request {
        environment,
        action,
        channels: args.channels.to_options(),
        options: app.apply_options(&args.apply),
        command_line: app.command_line.clone(),
    }
}

/// Whether the word is a spec for a package that the environment holds.
pub(super) fn is_installed(word: &str, environment: &Environment) -> bool {
    let Ok(spec) = word.parse::<Spec>() else {
        return false;
    };
    let dists = environment.dist_names().unwrap_or_default();
    dists
        .iter()
        .any(|dist| dist.rsplitn(3, '-').nth(2) == Some(spec.name.as_str()))
}

/// With `--download-only`, fetches for each `--gpu` but the last, which the request itself is for.
pub(super) fn download_for_earlier_targets(
    app: &App,
    args: &ChangeArgs,
    request: &Request,
) -> Result<()> {
    let (Action::Packages(packages), true) = (&request.action, request.options.download_only)
    else {
        return Ok(());
    };
    app.handle_signals();
    for target in args.machine.gpus.iter().rev().skip(1) {
        let packages = PackageRequest {
            gpu: gpu_flag(&app.engine, Some(target))?,
            ..(**packages).clone()
        };
        gpuenv_engine::change(
            &app.engine,
            &self::request(
                app,
                args,
                request.environment.clone(),
                Action::Packages(Box::new(packages)),
            ),
        )?;
    }
    Ok(())
}

pub(super) fn carry_out(app: &App, request: &Request) -> Result<()> {
    app.handle_signals();
    let outcome = gpuenv_engine::change(&app.engine, request)?;
    if !app.terminal.json {
        app.terminal.say(closing_sentence(app, &outcome));
        return Ok(());
    }
    let mut report = match &outcome {
        Outcome::AlreadySatisfied { target } => ChangeReport {
            target: Some(target),
            toolkit: toolkit_of(&installed_records(&request.environment)?),
            ..ChangeReport::default()
        },
        Outcome::Planned { proposal, .. } => ChangeReport::of(proposal),
    };
    // conda-lock names an empty cache, and looks there for every record that is not to be fetched.
    if request.options.dry_run && env::var_os("CONDA_PKGS_DIRS").is_some() {
        report.fetch = report.link;
    }
    print_report(app, &report, &request.environment, request.options.dry_run)
}

pub(super) fn print_report(
    app: &App,
    report: &ChangeReport<'_>,
    environment: &Environment,
    dry_run: bool,
) -> Result<()> {
    let names = app.engine.channel_names()?;
    ui::print_json(&report.to_json(
        &environment.prefix,
        dry_run,
        &app.terminal.warnings(),
        &names,
    ));
    Ok(())
}

pub(super) fn closing_sentence(app: &App, outcome: &Outcome) -> String {
    let Outcome::Planned { proposal, status } = outcome else {
        return "Nothing to do.".into();
    };
    let plan = &proposal.plan;
    match status {
        Status::NothingToDo => "Nothing to do.".into(),
        Status::DryRun => "This was a dry run; nothing was changed.".into(),
        Status::Downloaded => "The packages are in the cache.".into(),
        Status::Applied { .. } if !plan.has_work() => "No package needs to change.".into(),
        Status::Applied { elapsed } if plan.installed.is_some() => {
            format!("Done in {:.1} s.", elapsed.as_secs_f32())
        }
        Status::Applied { elapsed } => {
            let environments = app.engine.environments();
            format!(
                "Done in {:.1} s. To use it: gpuenv run {} COMMAND, or gpuenv activate {}",
                elapsed.as_secs_f32(),
                environments.selector(&plan.environment.prefix),
                environments.quoted_label(&plan.environment.prefix),
            )
        }
    }
}
