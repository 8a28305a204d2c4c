//! `list`.

use gpuenv_engine::{Error, Listing, Result, installed_records};
use gpuenv_prefix::{Environment, history::dist_of};
use gpuenv_solve::graph::name_of;
use regex::Regex;
use serde_json::{Value, json};

use crate::{
    app::App,
    cli::ListArgs,
    render::{self, ListedHash},
    ui,
};

pub(super) fn run(app: &App, args: &ListArgs) -> Result<()> {
    let place = args.place.to_place();
    let environment = app.engine.environments().locate(place.as_ref())?;
    if args.sbom {
        // conda has taken `-f` for `--full-name`, so the file then arrives as the expression.
        let file = args.file.clone().or(args.regex.clone().map(Into::into));
        ui::print_json(&match file {
            Some(path) => gpuenv_engine::sbom_of_lock(&app.engine, &path)?,
            None => gpuenv_engine::sbom_of_environment(&app.engine, &environment)?,
        });
        return Ok(());
    }
    if args.revisions {
        return print_revisions(app, &environment);
    }
    if args.tree {
        return super::tree::print(app, &environment);
    }
    let filter = name_filter(args)?;
    if args.explicit && !app.terminal.json {
        let read_guard = app.engine.read_guard(&environment)?;
        let mut records = installed_records(&environment)?;
        drop(read_guard);
        records.retain(|record| filter.is_match(name_of(record)));
        ui::print(render::explicit_list(records, listed_hash(args))?);
        return Ok(());
    }
    let with_wheels = !args.no_pip && !args.explicit;
    let Listing {
        mut records,
        mut wheels,
        ..
    } = gpuenv_engine::list(&app.engine, &environment, with_wheels)?;
    wheels.retain(|wheel| filter.is_match(&wheel.name));
    records.retain(|record| filter.is_match(name_of(record)));

    let names = app.engine.channel_names()?;
    let mut packages: Vec<_> = records
        .iter()
        .map(|record| render::package_json(record, &names))
        .collect();
    packages.extend(wheels.iter().map(render::wheel_json));
    packages.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
    if app.terminal.json {
        ui::print_json(&packages);
    } else if args.export {
        for package in &packages {
            ui::print(fields(package, &["name", "version", "build"]).join("="));
        }
    } else {
        let mut rows = vec![
            ["# Name", "Version", "Build", "Channel"]
                .map(String::from)
                .to_vec(),
        ];
        rows.extend(
            packages
                .iter()
                .map(|package| fields(package, &["name", "version", "build", "channel"])),
        );
        let prefix = environment.prefix.display();
        ui::print(format_args!(
            "# packages in environment at {prefix}:\n#\n{}",
            render::table(&rows)
        ));
    }
    Ok(())
}

/// `pip list` and `pip freeze`. As with pip, what conda's packages hold is listed too.
pub(super) fn distributions(
    app: &App,
    place: &crate::cli::PlaceFlags,
    as_requirements: bool,
) -> Result<()> {
    let environment = app.engine.open(place.to_place().as_ref())?;
    let mut wheels = environment.wheels(&installed_records(&environment)?)?;
    wheels.sort_by(|a, b| a.name.cmp(&b.name));
    if app.terminal.json {
        ui::print_json(&Vec::from_iter(
            wheels
                .iter()
                .map(|wheel| json!({"name": wheel.name, "version": wheel.version})),
        ));
    } else if as_requirements {
        for wheel in &wheels {
            let origin = environment
                .wheel_origin(wheel)
                .filter(|_| wheel.owner.is_none());
            ui::print(origin.map_or_else(
                || format!("{}=={}", wheel.name, wheel.version),
                |origin| origin.requirement,
            ));
        }
    } else {
        let mut rows = vec![vec!["Package".to_owned(), "Version".to_owned()]];
        rows.extend(
            wheels
                .into_iter()
                .map(|wheel| vec![wheel.name, wheel.version]),
        );
        ui::print(render::table(&rows));
    }
    Ok(())
}

fn name_filter(args: &ListArgs) -> Result<Regex> {
    let pattern = args.regex.as_deref().unwrap_or(".*");
    let anchored = if args.full_name {
        format!("^(?:{pattern})$")
    } else {
        pattern.to_owned()
    };
    Regex::new(&format!("(?i){anchored}")).map_err(|_| {
        Error::usage(format!("`{pattern}` is not a regular expression"))
            .hint("`torch` matches every name with that in it")
    })
}

fn listed_hash(args: &ListArgs) -> ListedHash {
    if args.md5 {
        ListedHash::Md5
    } else if args.sha256 {
        ListedHash::Sha256
    } else {
        ListedHash::None
    }
}

fn fields(package: &Value, keys: &[&str]) -> Vec<String> {
    keys.iter()
        .map(|key| package[key].as_str().unwrap_or_default().to_owned())
        .collect()
}

fn print_revisions(app: &App, environment: &Environment) -> Result<()> {
    let read_guard = app.engine.read_guard(environment)?;
    let state = environment.state()?;
    let history = environment.history()?;
    // Printing may wait for a pager, which must not hold up a change.
    drop(read_guard);
    let mut wheels_before = Vec::new();
    let mut report = Vec::new();
    for (number, revision) in history.revisions.iter().enumerate() {
        let stored = state
            .wheels_at(number)
            .into_iter()
            .flat_map(|wheels| wheels.installed);
        let wheels: Vec<_> = stored
            .map(|wheel| {
                // A folder's or a repository's version is known only once it is built.
                let version = wheel.version.as_deref().unwrap_or("source");
                format!("{}-{version}-pypi_0", wheel.name)
            })
            .collect();
        let added = sorted_dists(&revision.added, &wheels, &wheels_before);
        let removed = sorted_dists(&revision.removed, &wheels_before, &wheels);
        wheels_before = wheels;
        if app.terminal.json {
            report.push(
                json!({"rev": number, "date": revision.date, "install": added, "remove": removed}),
            );
            continue;
        }
        let mut text = format!("{}  (rev {number})\n", revision.date);
        text.extend(removed.iter().map(|dist| format!("    -{dist}\n")));
        text.extend(added.iter().map(|dist| format!("    +{dist}\n")));
        ui::print(text);
    }
    if app.terminal.json {
        ui::print_json(&report);
    }
    Ok(())
}

/// A revision's entries, and those of `wheels` that `others` lack.
fn sorted_dists(entries: &[String], wheels: &[String], others: &[String]) -> Vec<String> {
    let mut dists: Vec<_> = entries
        .iter()
        .map(|entry| dist_of(entry).to_owned())
        .collect();
    dists.extend(
        wheels
            .iter()
            .filter(|wheel| !others.contains(wheel))
            .cloned(),
    );
    dists.sort_unstable();
    dists
}
