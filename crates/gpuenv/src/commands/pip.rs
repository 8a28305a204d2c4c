//! `pip install` and `pip uninstall`.

use gpuenv_engine::{
    Action, ChannelOptions, Error, Inputs, Intent, PackageRequest, Removal, Request, Result,
};

use super::changing;
use crate::{
    app::App,
    cli::{ApplyFlags, PipCommand, PipInstallArgs, PlaceFlags, gpu_flag},
};

pub(super) fn run(app: &App, command: &PipCommand) -> Result<()> {
    let request = match command {
        PipCommand::List(place) => return super::list::distributions(app, place, false),
        PipCommand::Freeze(place) => return super::list::distributions(app, place, true),
        PipCommand::Install(args) => {
            let mut request = request(app, install_action(app, args)?, &args.place, &args.apply)?;
            // Like pip, it asks nothing before adding.
            request.options.assume_yes = true;
            request
        }
        PipCommand::Uninstall(args) => {
            let removal = Removal::of_wheels(&app.engine, &args.names, &args.requirement)?;
            request(
                app,
                Action::Remove(Box::new(removal)),
                &args.place,
                &args.apply,
            )?
        }
    };
    changing::carry_out(app, &request)
}

fn request(app: &App, action: Action, place: &PlaceFlags, flags: &ApplyFlags) -> Result<Request> {
    Ok(Request {
        environment: app
            .engine
            .environments()
            .locate(place.to_place().as_ref())?,
        action,
        channels: ChannelOptions::default(),
        options: flags.to_options(app.yes, app.engine.settings()),
        command_line: app.command_line.clone(),
    })
}

fn install_action(app: &App, args: &PipInstallArgs) -> Result<Action> {
    let mut inputs = Inputs::default();
    inputs.add_pip_lines(section_lines(args)?)?;
    if args.with_nvcc {
        inputs.add_nvcc()?;
    }
    if args.with_compat {
        app.engine.check_compat(args.gpu.as_deref())?;
        inputs.add_compat()?;
    }
    Ok(Action::Packages(Box::new(PackageRequest {
        gpu: gpu_flag(&app.engine, args.gpu.as_deref())?,
        allow_cpu_fallback: args.allow_cpu_fallback,
        require_gpu: args.require_gpu,
        reinstall: args.force_reinstall,
        ..PackageRequest::new(
            Intent::PipInstall {
                upgrade: args.upgrade,
            },
            inputs,
        )
    })))
}

/// The arguments as the lines of a pip section, which spell them the same way.
fn section_lines(args: &PipInstallArgs) -> Result<Vec<String>> {
    let options = [
        ("--index-url", args.index_url.as_slice()),
        ("--extra-index-url", &args.extra_index_url),
        ("--find-links", &args.find_links),
        ("--trusted-host", &args.trusted_host),
        ("--no-binary", &args.no_binary),
        ("--only-binary", &args.only_binary),
        ("--constraint", &args.constraint),
        ("--index-strategy", args.index_strategy.as_slice()),
        ("--keyring-provider", args.keyring_provider.as_slice()),
        ("--build-constraint", &args.build_constraint),
        ("--config-settings", &args.config_settings),
        ("--uploaded-prior-to", args.uploaded_prior_to.as_slice()),
        ("--all-releases", &args.all_releases),
        ("--only-final", &args.only_final),
        ("--requirement", &args.requirement),
        ("--editable", &args.editable),
    ];
    let switches = [
        ("--no-index", args.no_index),
        ("--pre", args.pre),
        ("--prefer-binary", args.prefer_binary),
        ("--require-hashes", args.require_hashes),
        ("--no-deps", args.no_deps),
        ("--no-build-isolation", args.no_build_isolation),
    ];
    let mut lines = Vec::new();
    for (option, values) in options {
        for value in values {
            lines.push(format!(
                "{option} {}",
                gpuenv_manifest::requirements::quoted(value)
            ));
        }
    }
    for (switch, is_on) in switches {
        if is_on {
            lines.push(switch.to_owned());
        }
    }
    lines.extend(args.packages.iter().cloned());
    match lines.iter().find(|line| line.contains(char::is_control)) {
        Some(line) => Err(Error::usage(format!(
            "`{}` holds a control character",
            line.escape_debug()
        ))),
        None => Ok(lines),
    }
}
