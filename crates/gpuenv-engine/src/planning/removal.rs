//! Taking packages and wheels out, which needs neither a channel nor a solve.

use std::collections::BTreeSet;

use gpuenv_model::{Target, facts::FACTS};
use gpuenv_prefix::Environment;
use gpuenv_pypi::{InstalledWheels, WheelPlan};
use gpuenv_solve::{
    graph::{self, name_of},
    markers::Marker,
};
use gpuenv_store::distribution::normal_name;
use rattler_conda_types::StringMatcher;

use super::assemble::Desired;
use crate::{
    environments::InstalledState,
    error::{Error, ErrorCode, Result},
    records::platform_of,
    request::Removal,
};

#[derive(Default)]
struct Names<'a> {
    packages: Vec<&'a str>,
    wheels: BTreeSet<String>,
}

pub(super) fn desired(
    environment: &Environment,
    removal: &Removal,
    installed: &InstalledState,
) -> Result<Desired> {
    let installed_wheels = InstalledWheels::read(environment, &installed.records)?;
    let Names {
        packages: removed,
        wheels: mut removed_wheels,
    } = names_to_remove(removal, installed, &installed_wheels)?;
    let packages: Vec<_> = if removal.force || removed.is_empty() {
        installed
            .records
            .iter()
            .filter(|record| !removed.contains(&name_of(record)))
            .cloned()
            .collect()
    } else {
        // A package that only a wheel needs is not an orphan.
        let mut roots: Vec<_> = installed
            .specs
            .iter()
            .map(|spec| spec.name.as_str())
            .collect();
        roots.extend(installed_wheels.needed_conda_packages());
        graph::after_removal(&installed.records, &removed, &roots)
    };

    let mut specs = installed.specs.clone();
    specs.retain(|spec| {
        let goes_as_dependent =
            installed.has(&spec.name) && packages.iter().all(|record| name_of(record) != spec.name);
        !removed.contains(&spec.name.as_str()) && !goes_as_dependent
    });
    let mut targets = installed.targets.clone();
    targets.unsolved |= removal.force && !removed.is_empty();
    if removed.contains(&FACTS.packages.cpu_marker.as_str()) && targets.stated == Some(Target::None)
    {
        targets.stated = None;
    }
    if !removal.force {
        let departs = |name: &str| {
            installed.has(name) && packages.iter().all(|record| name_of(record) != name)
        };
        removed_wheels.extend(installed_wheels.managed_dependents(departs));
    }
    let wheels = if removed_wheels.is_empty() {
        None
    } else {
        Some(WheelPlan::of_removal(
            &removed_wheels,
            !removal.force,
            &installed_wheels,
        ))
    };

    let platform = platform_of(&installed.records, None)?;
    Ok(Desired {
        packages,
        specs,
        targets,
        wheels,
        ..Desired::unchanged(installed, platform)
    })
}

fn names_to_remove<'a>(
    removal: &'a Removal,
    installed: &'a InstalledState,
    wheels: &InstalledWheels,
) -> Result<Names<'a>> {
    let not_installed = |text: &str| {
        Error::new(
            ErrorCode::NotInstalled,
            format!("`{text}` is not installed"),
        )
        .hint("`gpuenv list` shows what is")
    };
    let mut names = Names::default();
    for spec in removal.inputs.specs() {
        spec.refuse_condition()?;
        let wheel_name = normal_name(&spec.name);
        let is_installed = installed
            .records
            .iter()
            .any(|record| name_of(record) == spec.name && spec.matches_but_for_name(record));
        // A marker can be in force without a package.
        let is_marker_in_force =
            Marker::of(spec).is_some() && installed.specs.iter().any(|old| old.name == spec.name);
        if !removal.is_for_pip && (is_installed || is_marker_in_force) {
            names.packages.push(spec.name.as_str());
        } else if wheels.has(&wheel_name) {
            names.wheels.insert(wheel_name);
        } else if let Some(package) = wheels
            .conda_package_of(&wheel_name)
            .filter(|package| removal.is_for_pip || *package != spec.name)
        {
            return Err(Error::new(
                ErrorCode::NotInstalled,
                format!("`{}` is from conda, not from pip", spec.text),
            )
            .hint(format!("`gpuenv remove {package}` takes it out")));
        } else {
            return Err(not_installed(&spec.text));
        }
    }
    for pattern in &removal.patterns {
        let matcher: StringMatcher = pattern
            .parse()
            .map_err(|error| Error::new(ErrorCode::Failed, error))?;
        let mut packages: Vec<_> = installed
            .records
            .iter()
            .map(name_of)
            .filter(|name| matcher.matches(name))
            .collect();
        if removal.is_for_pip {
            packages.clear();
        }
        // A pattern that matches conda's packages means those alone, as it does to conda.
        let matching_wheels: Vec<_> = wheels
            .names()
            .filter(|name| matcher.matches(name))
            .map(str::to_owned)
            .collect();
        if !packages.is_empty() {
            names.packages.extend(packages);
        } else if !matching_wheels.is_empty() {
            names.wheels.extend(matching_wheels);
        } else {
            return Err(not_installed(pattern));
        }
    }
    // What is imported under a package's name is the wheel that lies over it.
    let covering = wheels
        .covered_packages()
        .filter(|(_, package)| names.packages.contains(package));
    names
        .wheels
        .extend(covering.map(|(project, _)| project.to_owned()));
    Ok(names)
}
