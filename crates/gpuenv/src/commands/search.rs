//! `search`.

use std::collections::BTreeMap;

use gpuenv_channel::ChannelNames;
use gpuenv_engine::{Result, SearchRequest, SearchResults};
use gpuenv_solve::{Listed, graph::name_of};
use serde_json::{Value, json};

use crate::{
    app::App,
    cli::{SearchArgs, gpu_flag},
    render, ui,
};

pub(super) fn run(app: &App, args: &SearchArgs) -> Result<()> {
    let request = SearchRequest {
        spec: args.spec.clone(),
        gpu: gpu_flag(&app.engine, args.machine.gpu())?,
        platform: args.machine.platform,
        channels: args.channels.to_options(),
    };
    let results = gpuenv_engine::search(&app.engine, &request)?;
    let names = app.engine.channel_names()?;
    if app.terminal.json {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for build in &results.builds {
            by_name
                .entry(name_of(&build.record))
                .or_default()
                .push(build_json(build, &names));
        }
        ui::print_json(&by_name);
    } else {
        ui::print(as_text(&results, &names, args.info));
    }
    Ok(())
}

fn as_text(results: &SearchResults, names: &ChannelNames<'_>, with_details: bool) -> String {
    let heading = ["# Name", "Version", "Build", "Channel", "Kind", "Fits"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for Listed {
        record,
        variant,
        toolkit,
        flaw,
    } in &results.builds
    {
        let package = &record.package_record;
        let fits = match flaw {
            Some(flaw) => format!("no: {flaw}"),
            None => "yes".into(),
        };
        rows.push(vec![
            name_of(record).into(),
            package.version.to_string(),
            package.build.to_string(),
            names.name_for(record),
            render::variant_label(*variant, *toolkit),
            fits,
        ]);
        if with_details {
            let size = render::size(package.size.unwrap_or(0));
            rows.push(vec![format!("    {} ({size})", record.url)]);
            rows.extend(
                package
                    .depends
                    .iter()
                    .map(|spec| vec![format!("    needs {spec}")]),
            );
        }
    }
    format!("# Target: {}\n{}", results.target, render::table(&rows))
}

/// conda's whole record, then the keys that all our packages have, then the verdict.
fn build_json(build: &Listed, names: &ChannelNames<'_>) -> Value {
    let verdict = json!({
        "variant": build.variant,
        "toolkit": build.toolkit,
        "fits": build.flaw.is_none(),
        "misfit": build.flaw.as_ref().map(ToString::to_string),
    });
    let mut merged = render::whole_record_json(&build.record, names);
    render::add_fields(&mut merged, verdict);
    merged
}
