//! `list --tree`.

use std::collections::{BTreeMap, BTreeSet};

use gpuenv_engine::{Result, installed_records};
use gpuenv_prefix::Environment;
use gpuenv_solve::graph::name_of;
use rattler_conda_types::PackageName;
use serde::Serialize;

use crate::{app::App, ui};

#[derive(Serialize)]
struct Node {
    version: String,
    needs: BTreeSet<String>,
}

type Nodes = BTreeMap<String, Node>;

pub(super) fn print(app: &App, environment: &Environment) -> Result<()> {
    let read_guard = app.engine.read_guard(environment)?;
    let nodes = read(environment)?;
    drop(read_guard);
    if app.terminal.json {
        ui::print_json(&nodes);
        return Ok(());
    }
    // Those that nothing needs come first. Any that are left after them only need one another.
    let is_needed = |name: &&String| nodes.values().any(|node| node.needs.contains(*name));
    let (needed, roots): (Vec<_>, Vec<_>) = nodes.keys().partition(is_needed);
    let mut shown = BTreeSet::new();
    for root in roots.into_iter().chain(needed) {
        let mut pending = Vec::from_iter((!shown.contains(root)).then_some((root, 0)));
        while let Some((name, depth)) = pending.pop() {
            let node = &nodes[name];
            let is_new = shown.insert(name);
            let mark = if is_new || node.needs.is_empty() {
                ""
            } else {
                " (see above)"
            };
            ui::print(format_args!(
                "{}{name} {}{mark}",
                "  ".repeat(depth),
                node.version
            ));
            pending.extend(
                node.needs
                    .iter()
                    .rev()
                    .filter(|_| is_new)
                    .map(|name| (name, depth + 1)),
            );
        }
    }
    Ok(())
}

fn read(environment: &Environment) -> Result<Nodes> {
    let records = installed_records(environment)?;
    let mut nodes = Nodes::new();
    for record in &records {
        let depends = record.package_record.depends.iter();
        let needs = depends
            .map(|spec| {
                PackageName::from_matchspec_str_unchecked(spec)
                    .as_normalized()
                    .to_owned()
            })
            .collect();
        nodes.insert(
            name_of(record).to_owned(),
            Node {
                version: record.package_record.version.to_string(),
                needs,
            },
        );
    }
    for (name, version, needs) in
        gpuenv_pypi::InstalledWheels::read(environment, &records)?.with_dependencies()
    {
        nodes.insert(
            name,
            Node {
                version: format!("{version} (pip)"),
                needs,
            },
        );
    }
    let names: BTreeSet<_> = nodes.keys().cloned().collect();
    nodes
        .values_mut()
        .for_each(|node| node.needs.retain(|name| names.contains(name)));
    Ok(nodes)
}
