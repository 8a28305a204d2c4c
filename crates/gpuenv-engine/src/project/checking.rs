//! Shows that a synced environment works, and adds what the code imports and no file lists.

use std::time::Duration;

use gpuenv_doctor::Severity;
use gpuenv_manifest::project::Choice;
use gpuenv_model::{Warning, WarningCode};
use gpuenv_solve::targeting::Flag;

use super::{imports::ImportCheck, sync::Project};
use crate::{
    error::{Error, ErrorCode, Result},
    launching::{LaunchRequest, launch},
    plan::Outcome,
    queries::{DoctorRequest, doctor},
    request::ApplyOptions,
};

/// Modules are added at most this many times, since each may import others that are undeclared.
const MAX_ADDITIONS: usize = 3;
const LAUNCH_TIME_LIMIT: Duration = Duration::from_secs(120);

impl Project<'_> {
    /// Tries the imports, and installs the known projects that they lack. Returns the last check.
    pub(super) fn add_undeclared(
        &self,
        choice: &mut Choice,
        outcome: &mut Outcome,
    ) -> Result<ImportCheck> {
        let options = ApplyOptions {
            assume_yes: true,
            ..self.request.options
        };
        let mut tried = choice.added.clone();
        let mut check = ImportCheck::run(self.engine, &self.environment, &self.folder)?;
        for _ in 0..MAX_ADDITIONS {
            let mut missing = check.known_projects();
            missing.retain(|line| !tried.contains(line) && !self.request.no_relax);
            if missing.is_empty() {
                break;
            }
            tried.extend_from_slice(&missing);
            // One that cannot be installed does not keep the others out. Its import is reported.
            let mut groups = vec![missing];
            while let Some(group) = groups.pop() {
                let more = Choice {
                    added: [&choice.added[..], &group].concat(),
                    ..choice.clone()
                };
                match self.install(&more, options, true) {
                    Ok(changed) => (*choice, *outcome) = (more, changed),
                    Err(error) if error.is_inconclusive || error.code == ErrorCode::Interrupted => {
                        return Err(error);
                    }
                    Err(_) if group.len() > 1 => {
                        groups.extend(group.into_iter().map(|line| vec![line]))
                    }
                    Err(error) => {
                        let message = format!(
                            "the code imports {}, which cannot be added: {}",
                            group.concat(),
                            error.message.lines().next().unwrap_or_default()
                        );
                        self.engine
                            .warn(Warning::new(WarningCode::UndeclaredImport, message));
                    }
                }
            }
            check = ImportCheck::run(self.engine, &self.environment, &self.folder)?;
        }
        Ok(check)
    }

    /// Returns how many imports work. With the target's device at hand, it launches too.
    pub(super) fn check(&self, imports: ImportCheck) -> Result<usize> {
        let request = DoctorRequest {
            environment: self.environment.clone(),
            gpu: Some(Flag::Target(self.target.clone())),
            verify: false,
            fix: false,
            command_line: String::new(),
        };
        let findings = doctor(self.engine, &request)?.report.findings;
        let errors: Vec<_> = findings
            .iter()
            .filter(|finding| finding.severity == Severity::Error)
            .collect();
        for finding in &errors {
            self.engine.warn(Warning::new(
                WarningCode::Unsuitable,
                format!("{}; fix: {}", finding.message, finding.hint),
            ));
        }
        let passed = imports.conclude(self.engine)?;
        let machine = self.engine.machine(self.platform)?;
        let has_device = !matches!(self.gpu, Some(Flag::Target(_)))
            && self.target.has_gpu()
            && (!machine.probe().amd_devices.is_empty() || machine.driver_library().is_some());
        if has_device
            && !launch(
                self.engine,
                &LaunchRequest {
                    environment: self.environment.clone(),
                    time_limit: LAUNCH_TIME_LIMIT,
                },
            )?
            .passed()
        {
            return Err(Error::new(
                ErrorCode::Unsuitable,
                "the environment is installed, but its code does not launch on the GPU",
            )
            .hint("`gpuenv doctor --launch` shows why"));
        }
        Ok(passed)
    }
}
