//! `doctor`.

use std::{process::ExitCode, time::Duration};

use gpuenv_engine::{DoctorRequest, LaunchReport, LaunchRequest, Result};

use super::changing::closing_sentence;
use crate::{
    app::App,
    cli::{DoctorArgs, gpu_flag},
    render, ui,
};

pub(super) fn run(app: &App, args: &DoctorArgs) -> Result<ExitCode> {
    let request = DoctorRequest {
        environment: app.engine.open_any_python(args.place.to_place().as_ref())?,
        gpu: gpu_flag(&app.engine, args.gpu.as_deref())?,
        verify: args.verify,
        fix: args.fix,
        command_line: app.command_line.clone(),
    };
    if args.fix {
        app.handle_signals();
    }
    let diagnosis = gpuenv_engine::doctor(&app.engine, &request)?;

    if let Some(repair) = &diagnosis.repair {
        app.terminal.say(closing_sentence(app, repair));
    }
    if !app.terminal.json {
        ui::print(render::diagnosis_text(&diagnosis));
        if app.terminal.verbose
            && let Some(libraries) = render::unserving_libraries_text(&diagnosis)
        {
            ui::print(libraries);
        }
    }

    let mut launched = None;
    if args.launch {
        let request = LaunchRequest {
            environment: request.environment,
            time_limit: Duration::from_secs(args.launch_timeout),
        };
        launched = Some(gpuenv_engine::launch(&app.engine, &request)?);
    }
    let is_ok = diagnosis.error_count() == 0 && launched.as_ref().is_none_or(LaunchReport::passed);

    if app.terminal.json {
        let mut report = render::diagnosis_json(&diagnosis);
        report["ok"] = is_ok.into();
        if let Some(launched) = &launched {
            report["launch"] = render::launch_json(launched);
        }
        ui::print_json(&report);
    } else if let Some(launched) = &launched {
        ui::print(format!("\n{}", render::launch_text(launched)));
    }
    if is_ok {
        Ok(ExitCode::SUCCESS)
    } else {
        Ok(ExitCode::FAILURE)
    }
}
