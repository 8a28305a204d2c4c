//! `pack`.

use gpuenv_engine::{Inputs, PackInput, PackRequest, Packed, Place, Result, SyncRequest};
use serde_json::json;

use super::project::default_folder;
use crate::{
    app::App,
    cli::{gpu_flag, pack::PackArgs},
    render::{ChangeReport, count, size},
    ui,
};

pub(super) fn run(app: &App, args: PackArgs) -> Result<()> {
    app.handle_signals();
    let gpu = gpu_flag(&app.engine, args.gpu.as_deref())?;
    let channels = args.channels.to_options();
    let input = if let Some(place) = args.prefix.map(Place::Path).or(args.name.map(Place::Name)) {
        PackInput::Environment(app.engine.open(Some(&place))?)
    } else if args.files.is_empty() && args.requirements.is_empty() {
        PackInput::Project(Box::new(SyncRequest {
            folder: default_folder(app)?,
            gpu: gpu.clone(),
            locked: args.locked,
            allow_cpu_fallback: args.allow_cpu_fallback,
            channels: channels.clone(),
            ..SyncRequest::default()
        }))
    } else {
        let mut inputs = Inputs::read(&app.engine, &[], &args.files, args.platform)?;
        inputs.add_requirements(&args.requirements)?;
        PackInput::Files(Box::new(inputs))
    };
    let request = PackRequest {
        input,
        output: args.output,
        base: args.base,
        image_prefix: args.image_prefix,
        gpu,
        platform: args.platform,
        allow_cpu_fallback: args.allow_cpu_fallback,
        channels,
        dry_run: args.dry_run || app.engine.settings().dry_run,
    };
    report(
        app,
        &gpuenv_engine::pack(&app.engine, &request)?,
        request.dry_run,
    )
}

fn report(app: &App, packed: &Packed, dry_run: bool) -> Result<()> {
    let Packed {
        proposal,
        output,
        digest,
        layers,
        pushed,
        ..
    } = packed;
    if app.terminal.json {
        let prefix = proposal.plan.environment.final_prefix();
        let mut report = ChangeReport::of(proposal).to_json(
            prefix,
            dry_run,
            &app.terminal.warnings(),
            &app.engine.channel_names()?,
        );
        report["image"] = json!({"name": output, "digest": digest, "layers": layers, "size": packed.size, "pushed": pushed});
        ui::print_json(&report);
        return Ok(());
    }
    let total = size(packed.size);
    app.terminal.say(match (digest, pushed) {
        _ if dry_run => "This was a dry run; no image was written.".into(),
        (None, _) => format!("Wrote {output}: {total}."),
        (Some(_), None) => format!("Wrote {output}: {total} in {}.", count(*layers, "layer")),
        (Some(_), Some(sent)) => format!(
            "Pushed {output}: {total} in {}, of which the registry lacked {}.",
            count(*layers, "layer"),
            size(*sent)
        ),
    });
    if let Some(digest) = digest {
        ui::print(digest);
    }
    Ok(())
}
