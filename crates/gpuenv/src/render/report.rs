//! The JSON documents of a change and of a failure.

use std::path::Path;

use gpuenv_channel::{ChannelNames, redact};
use gpuenv_engine::{Error, Proposal};
use gpuenv_model::{CudaVersion, Target, Warning};
use gpuenv_pypi::WheelPlan;
use gpuenv_solve::Choice;
use rattler_conda_types::RepoDataRecord;
use serde_json::{Value, json};

use super::{
    package::whole_record_json,
    wheels::{pip_summary, planned_wheel_json},
};

pub(crate) fn error_json(error: &Error) -> Value {
    json!({
        "success": false,
        "error": error.code,
        "message": error.message,
        "hints": error.hints,
    })
}

#[derive(Default)]
pub(crate) struct ChangeReport<'a> {
    pub fetch: &'a [RepoDataRecord],
    pub link: &'a [RepoDataRecord],
    pub unlink: &'a [RepoDataRecord],
    pub pip: Vec<String>,
    pub wheels: Option<&'a WheelPlan>,
    pub target: Option<&'a Target>,
    pub toolkit: Option<CudaVersion>,
    pub choices: &'a [Choice],
}

impl<'a> ChangeReport<'a> {
    pub(crate) fn of(proposal: &'a Proposal) -> Self {
        let plan = &proposal.plan;
        Self {
            fetch: &proposal.downloads,
            link: &plan.changes.link,
            unlink: &plan.changes.unlink,
            pip: pip_summary(plan),
            wheels: plan.wheels.as_ref(),
            target: plan.target(),
            toolkit: plan.toolkit(),
            choices: plan.choices(),
        }
    }

    pub(crate) fn to_json(
        &self,
        prefix: &Path,
        dry_run: bool,
        warnings: &[Warning],
        names: &ChannelNames<'_>,
    ) -> Value {
        let packages = |records: &[RepoDataRecord]| -> Value {
            records
                .iter()
                .map(|record| whole_record_json(record, names))
                .collect()
        };
        let wheels = self.wheels.iter();
        let new_wheels = wheels
            .clone()
            .flat_map(|plan| &plan.install)
            .map(planned_wheel_json);
        let removed_wheels = wheels
            .clone()
            .flat_map(|plan| &plan.remove)
            .map(|wheel| json!({"name": wheel.name, "version": wheel.version}));
        let rebuilt_wheels = wheels
            .clone()
            .flat_map(|plan| &plan.rebuild)
            .map(|source| json!(source.name));
        let unresolved = wheels
            .flat_map(|plan| &plan.unresolved)
            .map(|source| redact(&source.line));
        let prefix = prefix.to_string_lossy();
        json!({
            "success": true,
            "prefix": prefix,
            "actions": {
                "PREFIX": prefix,
                "FETCH": packages(self.fetch),
                "LINK": packages(self.link),
                "UNLINK": packages(self.unlink),
            },
            "pip": self.pip,
            "wheels": new_wheels.collect::<Value>(),
            "removed_wheels": removed_wheels.collect::<Value>(),
            "rebuilt_wheels": rebuilt_wheels.collect::<Value>(),
            "unresolved": unresolved.collect::<Value>(),
            "gpu": {
                "target": self.target,
                "toolkit": self.toolkit,
                "choices": self.choices,
            },
            "dry_run": dry_run,
            "warnings": warnings,
        })
    }
}
