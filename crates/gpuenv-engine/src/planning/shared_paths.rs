//! Keeps the files on disk in step with what is listed, where packages and wheels share paths.
//!
//! When the owner of a shared path goes, the next one's file has to come back. That package or wheel
//! is therefore put in afresh by the same change.

use gpuenv_prefix::{Changes, Environment, Holder};
use gpuenv_pypi::{InstalledWheels, Judge, WheelPlan};
use gpuenv_solve::graph::name_of;
use rattler_conda_types::RepoDataRecord;

use crate::error::Result;

/// What to link and unlink of conda's packages. The wheels to put in afresh are added to `wheel_plan`.
pub(super) fn changes(
    environment: &Environment,
    installed: &[RepoDataRecord],
    wanted: &[RepoDataRecord],
    mut afresh: Vec<String>,
    wheel_plan: &mut Option<WheelPlan>,
    judge: Judge<'_>,
) -> Result<Changes> {
    let between = |afresh: &[String], wanted: &[RepoDataRecord]| {
        Changes::between(installed, wanted, |record| {
            afresh.iter().any(|name| name == name_of(record))
        })
    };
    let changes = between(&afresh, wanted);
    if changes.unlink.is_empty()
        && wheel_plan
            .as_ref()
            .is_none_or(|plan| plan.remove.is_empty())
    {
        return Ok(changes);
    }

    let wheels = InstalledWheels::read(environment, installed)?;
    let mut plan = wheel_plan
        .clone()
        .unwrap_or_else(|| WheelPlan::of_no_change(&wheels));
    let is_removed =
        |plan: &WheelPlan, name: &str| plan.remove.iter().any(|wheel| wheel.name == name);
    // A wheel has deleted the files of the conda package that it lies over.
    for (project, package) in wheels.covered_packages() {
        if is_removed(&plan, project)
            && plan
                .install
                .iter()
                .all(|wheel| wheel.package.name != project)
        {
            afresh.push(package.to_owned());
        }
    }

    let staying_packages = installed
        .iter()
        .filter(|record| !changes.unlink.contains(record))
        .map(Holder::Package);
    let staying: Vec<_> = staying_packages
        .chain(
            wheels
                .all()
                .filter(|wheel| !is_removed(&plan, &wheel.name))
                .map(Holder::Wheel),
        )
        .collect();
    let leaving: Vec<_> = changes
        .unlink
        .iter()
        .map(Holder::Package)
        .chain(
            plan.remove
                .iter()
                .filter(|wheel| wheel.owner.is_none())
                .map(Holder::Wheel),
        )
        .collect();
    let mut wheels_afresh = Vec::new();
    for position in environment.uncovered(&leaving, &staying)? {
        match staying[position] {
            // What still lies under a wheel of its own name has no files to get back.
            Holder::Package(record)
                if wheels
                    .covered_packages()
                    .any(|(_, package)| package == name_of(record)) => {}
            Holder::Package(record) => afresh.push(name_of(record).to_owned()),
            Holder::Wheel(wheel) => wheels_afresh.push(wheel.name.clone()),
        }
    }

    let changes = between(&afresh, wanted);
    // Linking a wheel is what takes the files of the conda package below it away.
    for (project, package) in wheels.covered_packages() {
        if changes.link.iter().any(|record| name_of(record) == package)
            && !is_removed(&plan, project)
        {
            wheels_afresh.push(project.to_owned());
        }
    }
    if plan.put_in_afresh(&wheels_afresh, &wheels, judge) {
        *wheel_plan = Some(plan);
    }
    Ok(changes)
}
