//! Makes a plan from what an environment holds and what it should hold.

use std::collections::BTreeMap;

use gpuenv_channel::redact;
use gpuenv_model::{Warning, WarningCode};
use gpuenv_prefix::{history, state::Targets, wheels::python_info};
use gpuenv_pypi::{Judge, WheelPlan};
use gpuenv_solve::{Choice, Kinds, Spec};
use rattler_conda_types::{RepoDataRecord, Subdir};
use url::Url;

use super::shared_paths;
use crate::{
    engine::Engine,
    environments::InstalledState,
    error::Result,
    plan::{PackageSource, Plan},
    records::given_choices,
    request::{Action, Request},
    wheels::moves_site_packages,
};

/// What an environment should hold. [`Plan`] explains the fields that it shares.
pub(super) struct Desired {
    pub platform: Subdir,
    pub source: PackageSource,
    pub packages: Vec<RepoDataRecord>,
    pub specs: Vec<Spec>,
    /// Specs that the history notes again although they have not changed.
    pub restated: Vec<Spec>,
    pub targets: Targets,
    pub reinstall: Vec<String>,
    pub wheels: Option<WheelPlan>,
    pub guessed: Vec<Url>,
    pub installed_wheels: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub warnings: Vec<Warning>,
}

impl Desired {
    pub(super) fn wheel_warnings(&self) -> Vec<Warning> {
        let planned = self.wheels.iter().flat_map(|wheels| &wheels.warnings);
        planned.cloned().collect()
    }

    /// The environment as it is.
    pub(super) fn unchanged(installed: &InstalledState, platform: Subdir) -> Self {
        Self {
            platform,
            source: PackageSource::Installed,
            packages: installed.records.clone(),
            specs: installed.specs.clone(),
            restated: Vec::new(),
            targets: installed.targets.clone(),
            reinstall: Vec::new(),
            wheels: None,
            guessed: Vec::new(),
            installed_wheels: Vec::new(),
            variables: BTreeMap::new(),
            warnings: Vec::new(),
        }
    }
}

/// `installed` is `None` for a new environment.
pub(super) fn assemble(
    engine: &Engine,
    request: &Request,
    installed: Option<InstalledState>,
    mut desired: Desired,
) -> Result<Plan> {
    let earlier_specs = installed
        .as_ref()
        .map_or(&[][..], |installed| &installed.specs);
    let history = history::Request {
        command: redact(&request.command_line),
        requested: newly_requested(earlier_specs, &desired),
        unrequested: no_longer_requested(earlier_specs, &desired.specs),
    };
    let installed = installed.map(|installed| installed.records);
    let judge = Judge {
        platform: desired.platform,
        notes: engine.binaries(),
    };
    let mut changes = shared_paths::changes(
        &request.environment,
        installed.as_deref().unwrap_or_default(),
        &desired.packages,
        desired.reinstall.clone(),
        &mut desired.wheels,
        judge,
    )?;
    if matches!(desired.source, PackageSource::List { .. }) {
        changes.link_in_order_of(&desired.packages);
    }
    let pip_warnings = pip_warnings(request, installed.as_deref(), &desired);
    let pip_sections = match &request.action {
        Action::Packages(packages) => packages.inputs.pip.clone(),
        _ => Vec::new(),
    };
    let (earlier_kinds, kinds) = match &installed {
        Some(installed) if !changes.unlink.is_empty() => {
            (Kinds::of(installed), Kinds::of(&desired.packages))
        }
        _ => Default::default(),
    };
    Ok(Plan {
        earlier_kinds,
        kinds,
        given_choices: choices_without_solve(&desired),
        environment: request.environment.clone(),
        platform: desired.platform,
        source: desired.source,
        installed,
        packages: desired.packages,
        changes,
        specs: desired.specs,
        wheels: desired.wheels,
        pip_sections,
        guessed: desired.guessed,
        installed_wheels: desired.installed_wheels,
        variables: desired.variables,
        warnings: [desired.warnings, pip_warnings].concat(),
        reinstall: desired.reinstall,
        history,
        targets: desired.targets,
    })
}

fn choices_without_solve(desired: &Desired) -> Vec<Choice> {
    let reason = match desired.source {
        PackageSource::Lock { .. } => "as locked",
        PackageSource::List { .. } => "as listed",
        _ => return Vec::new(),
    };
    given_choices(&desired.packages, &desired.specs, reason)
}

/// In the history, a package's specs replace all its earlier ones. So where one of them comes or
/// goes, all are noted.
fn newly_requested(earlier: &[Spec], desired: &Desired) -> Vec<String> {
    let has_spec_lacking_from = |specs: &[Spec], others: &[Spec], name: &str| {
        specs.iter().any(|spec| {
            spec.name == name
                && others
                    .iter()
                    .all(|other| redact(&other.text) != redact(&spec.text))
        })
    };
    let has_changed = |spec: &&Spec| {
        has_spec_lacking_from(&desired.specs, earlier, &spec.name)
            || has_spec_lacking_from(earlier, &desired.specs, &spec.name)
    };
    let changed: Vec<_> = desired.specs.iter().filter(has_changed).collect();
    let restated = desired
        .restated
        .iter()
        .filter(|spec| changed.iter().all(|other| other.text != spec.text));
    changed
        .iter()
        .copied()
        .chain(restated)
        .map(|spec| spec.text.clone())
        .collect()
}

fn no_longer_requested(earlier: &[Spec], specs: &[Spec]) -> Vec<String> {
    let is_dropped = |old: &&Spec| specs.iter().all(|spec| spec.name != old.name);
    earlier
        .iter()
        .filter(is_dropped)
        .map(|old| old.name.clone())
        .collect()
}

/// What the plan does to pip's packages that its user may not expect.
fn pip_warnings(
    request: &Request,
    installed: Option<&[RepoDataRecord]>,
    desired: &Desired,
) -> Vec<Warning> {
    let mut warnings = desired.wheel_warnings();
    if let Some(installed) =
        installed.filter(|installed| moves_site_packages(installed, &desired.packages))
    {
        let removed: Vec<_> = desired
            .wheels
            .iter()
            .flat_map(|wheels| &wheels.remove)
            .map(|wheel| &wheel.name)
            .collect();
        let wheels = request
            .environment
            .wheels(installed)
            .unwrap_or_default()
            .into_iter();
        let stranded: Vec<_> = wheels
            .filter(|wheel| wheel.owner.is_none() && !removed.contains(&&wheel.name))
            .map(|wheel| wheel.name)
            .collect();
        if !stranded.is_empty() {
            let message = format!(
                "pip's packages stay behind with the old Python; install them again: {}",
                stranded.join(" ")
            );
            // Removing Python is meant to leave them without one.
            let has_python = python_info(&desired.packages).is_some();
            warnings.push(
                Warning::new(WarningCode::PipLeftOut, message)
                    .refusing(has_python.then_some(&stranded[0])),
            );
        }
    }
    warnings
}
