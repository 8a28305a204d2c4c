//! The choice of wheels and the plan that follows from it, with a small resolver in place of uv.

use std::path::Path;

use gpuenv_channel::NetworkSettings;
use gpuenv_gpu::notes::BinaryNotes;
use gpuenv_manifest::requirements::{PipConfig, Requirement, Requirements};
use gpuenv_model::WarningCode;
use gpuenv_prefix::LinkMode;
use rattler_conda_types::Subdir;

use super::{ChoiceRequest, FixedPackages, Selection, choose};
use crate::{
    environment::{InstalledWheels, ResolverInput, WheelChange, WheelPlan},
    error::PypiError,
    network::{PypiSettings, WheelNetwork},
    package::{Package, Source},
    resolver::{Graph, Job, Resolution, Resolver, Session, Tools, UvSetup},
};

/// Each release, oldest first, with the one release that it needs.
const RELEASES: [(&str, &str, Option<&str>); 4] = [
    ("nvidia-cuda-runtime-cu12", "12.6", None),
    ("nvidia-cuda-runtime", "13.0", None),
    ("solver", "1.0", Some("nvidia-cuda-runtime-cu12")),
    ("solver", "2.0", Some("nvidia-cuda-runtime")),
];

/// Takes the newest release that the requirements and the constraints allow.
struct Newest {
    /// The project whose page the index fails to serve.
    broken: Option<&'static str>,
}

impl Newest {
    fn pick(&self, name: &str, limits: &[Requirement]) -> Result<Option<Vec<Package>>, PypiError> {
        if self.broken == Some(name) {
            return Err(PypiError::IndexFailed("503".into()));
        }
        for (_, version, dependency) in RELEASES.iter().rev().filter(|release| release.0 == name) {
            let version = version.parse().unwrap();
            if limits.iter().any(|limit| {
                limit.name.as_deref() == Some(name) && !limit.specifiers.contains(&version)
            }) {
                continue;
            }
            if let Some(mut packages) =
                dependency.map_or(Ok(Some(Vec::new())), |needed| self.pick(needed, limits))?
            {
                let source = Source::at(&format!("file:///{name}-{version}.whl"), None, false);
                packages.push(Package {
                    name: name.into(),
                    version: Some(version),
                    source,
                });
                return Ok(Some(packages));
            }
        }
        Ok(None)
    }
}

impl Resolver for Newest {
    fn resolve(&self, _: &Session<'_>, job: &Job) -> Result<Resolution, PypiError> {
        let constraints = job
            .constraints
            .iter()
            .map(|line| Requirement::parse(line, Path::new("")).unwrap());
        let limits: Vec<_> = constraints.chain(job.requirements.clone()).collect();
        let packages = self.pick(job.requirements[0].name.as_ref().unwrap(), &limits)?;
        Ok(Resolution {
            packages: packages.ok_or(PypiError::Unresolvable("no".into()))?,
            ..Resolution::default()
        })
    }

    fn graph(&self, _: &Session<'_>, _: &Job, resolution: &Resolution) -> Result<Graph, PypiError> {
        let mut graph = Graph::default();
        resolution
            .packages
            .windows(2)
            .for_each(|pair| graph.add(&pair[1].name, &pair[0].name));
        Ok(graph)
    }
}

/// What a new environment gets for one requirement.
fn plan(
    line: &str,
    target: &str,
    broken: Option<&'static str>,
) -> Result<(Selection, WheelPlan), PypiError> {
    let folder = tempfile::tempdir().unwrap();
    let settings = PypiSettings {
        network: NetworkSettings {
            offline: true,
            verify: gpuenv_channel::Verify::SystemRoots,
            identity: Vec::new(),
            proxies: Vec::new(),
            mirrors: Vec::new(),
            stall_timeout: std::time::Duration::ZERO,
        },
        pip: PipConfig::default(),
        cache: folder.path().into(),
        uv_cache: folder.path().into(),
        link_mode: LinkMode::Auto,
        pytorch_wheel_url: None,
        pytorch_failure: Default::default(),
        exclude_newer: None,
        undated_projects: Vec::new(),
    };
    let change = WheelChange {
        added: Requirements::from_lines(&[line.to_owned()]),
        ..WheelChange::default()
    };
    let (installed, notes) = (InstalledWheels::default(), BinaryNotes::default());
    let input = ResolverInput::new(&change, &installed, Subdir::Linux64, &notes);
    let network = WheelNetwork::new(settings, &input.to_resolve.options);
    let session = Session {
        resolver: &Newest { broken },
        network: &network,
        setup: &UvSetup::new(&network),
        tools: &Tools {
            uv: "unused".into(),
            python: None,
            python_version: (3, 12),
            is_other_python: false,
        },
        notes: &notes,
        report: &|_| {},
    };
    let request = ChoiceRequest {
        requirements: &input.to_resolve,
        preferences: &input.preferences,
        platform: Subdir::Linux64,
        is_portable: false,
        target: &target.parse().unwrap(),
        require_gpu: false,
        conda: &[],
        conda_toolkit: None,
        fixed_conda: &FixedPackages::All,
        tolerates_missing_kernels: false,
        leaves_python_open: false,
    };
    let selection = choose(&session, request)?;
    Ok((
        selection.clone(),
        WheelPlan::of_selection(selection, &input, &installed, &[]),
    ))
}

fn labels(selection: &Selection) -> Vec<String> {
    selection.packages.iter().map(Package::label).collect()
}

#[test]
fn a_new_driver_gets_the_newest_release() {
    let (selection, _) = plan("solver", "13.0,a100", None).unwrap();
    assert_eq!(
        labels(&selection),
        ["nvidia-cuda-runtime 13.0", "solver 2.0"]
    );
    assert_eq!(selection.warnings, []);
}

#[test]
fn an_old_driver_or_card_gets_the_newest_that_runs_and_the_reason() {
    for (target, reason) in [
        ("12.4,a100", "needs CUDA 13.0"),
        ("13.0,v100", "no code for sm_70"),
    ] {
        let (selection, _) = plan("solver", target, None).unwrap();
        assert_eq!(
            labels(&selection),
            ["nvidia-cuda-runtime-cu12 12.6", "solver 1.0"]
        );
        assert_eq!(selection.warnings[0].code, WarningCode::OlderVersion);
        assert!(
            selection.reasons["solver"].contains(reason),
            "{:?}",
            selection.reasons
        );
    }
}

#[test]
fn a_pin_that_cannot_run_is_blamed() {
    let (selection, _) = plan("solver==2.0", "12.4,a100", None).unwrap();
    assert_eq!(
        selection.warnings[0].unable_to_run.as_deref(),
        Some("solver")
    );
}

#[test]
fn a_failed_request_is_no_reason_for_another_choice() {
    let outcome = plan("solver", "12.4,a100", Some("nvidia-cuda-runtime-cu12"));
    assert!(matches!(outcome, Err(PypiError::IndexFailed(_))));
}

#[test]
fn a_plan_remembers_what_was_asked_for_and_every_file() {
    let (_, plan) = plan("solver>=1", "13.0,a100", None).unwrap();
    assert_eq!(plan.state.requirements, ["solver>=1"]);
    assert_eq!(plan.state.installed.len(), 2);
    assert_eq!(
        Vec::from_iter(plan.install.iter().map(|wheel| wheel.is_requested)),
        [false, true]
    );
}
