//! `why`, for an installed environment or for a request.

use gpuenv_engine::{Explanation, Inputs, Result, WhyRequest};

use crate::{
    app::App,
    cli::{WhyArgs, gpu_flag},
    render, ui,
};

pub(super) fn run(app: &App, args: &WhyArgs) -> Result<()> {
    let request = WhyRequest {
        package: args.package.parse()?,
        inputs: Inputs::read(&app.engine, &args.specs, &args.files, args.machine.platform)?,
        place: args.place.to_place(),
        gpu: gpu_flag(&app.engine, args.machine.gpu())?,
        platform: args.machine.platform,
        channels: args.channels.to_options(),
    };
    let explanation = gpuenv_engine::why(&app.engine, &request)?;
    if app.terminal.json {
        let mut report = serde_json::to_value(&explanation.why)?;
        report["target"] = explanation.target.target.to_string().into();
        ui::print_json(&report);
    } else {
        ui::print(as_text(&explanation));
    }
    Ok(())
}

fn as_text(Explanation { why, target, .. }: &Explanation) -> String {
    let mut rows = Vec::new();
    let mut add = |label: &str, text: &str| rows.push(vec![format!("  {label}"), text.to_owned()]);
    add("Target", &target.to_string());
    if !why.requested.is_empty() {
        add("Requested as", &why.requested.join(", "));
    }
    for chain in &why.needed_by {
        add("Needed by", &chain.join(" -> "));
    }
    if let Some(evidence) = &why.evidence {
        add(
            &format!("A {} build", why.variant),
            &format!("because {evidence}"),
        );
    }
    if let Some(reason) = &why.reason {
        let label = "Why this build";
        add(label, reason);
    }
    add(
        "Newer",
        why.newer
            .as_deref()
            .unwrap_or("the channels have no newer version"),
    );

    let variant = render::variant_label(why.variant, why.toolkit);
    let heading = format!("{} {} {}  {variant}", why.name, why.version, why.build);
    format!("{}\n{}", heading.trim_end(), render::table(&rows))
}
