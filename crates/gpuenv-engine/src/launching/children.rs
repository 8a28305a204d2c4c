//! Starts the checks' processes in the activated environment, and collects their answers.

use std::{ffi::OsString, path::Path, time::Duration};

use gpuenv_gpu::{
    launch::{Answer, CHILD_ARGUMENT, Job},
    probe::Device,
};
use gpuenv_model::CudaVersion;
use gpuenv_prefix::{TimedOutput, activation::command_in, output_within};
use serde::de::DeserializeOwned;

use super::report::{CheckCode, Conclusion};
use crate::{environments::Environments, error::Result};

pub(super) struct Children<'a> {
    /// The program that calls [`gpuenv_gpu::launch::run_child`].
    pub program: &'a Path,
    pub prefix: &'a Path,
    pub environments: &'a Environments,
    /// For each child.
    pub time_limit: Duration,
}

/// What one child has said.
pub(super) struct Reply<T> {
    pub answers: Vec<T>,
    /// The conclusion to draw if the answers stop too early.
    pub silence: Conclusion,
}

impl Children<'_> {
    pub(super) fn ask_driver(&self, job: &Job) -> Reply<Answer> {
        let mut words: Vec<OsString> = vec![self.program.into(), CHILD_ARGUMENT.into()];
        words.extend(job.to_arguments());
        // By default the driver may put off loading code, and so its verdict, until a launch.
        self.run("the driver", &words, &[("CUDA_MODULE_LOADING", "EAGER")])
    }

    /// Runs a program that answers in lines of JSON. Messages call it `subject`.
    pub(super) fn run<T: DeserializeOwned>(
        &self,
        subject: &str,
        words: &[OsString],
        variables: &[(&str, &str)],
    ) -> Reply<T> {
        let output = match self.output(words, variables) {
            Ok(output) => output,
            Err(error) => {
                let message = format!("the check could not be started: {error}");
                return Reply {
                    answers: Vec::new(),
                    silence: Conclusion::failed(CheckCode::NotStarted, message),
                };
            }
        };
        tracing::debug!(
            ?words,
            status = ?output.status,
            stderr = %String::from_utf8_lossy(&output.stderr),
            "ran a check"
        );
        // Drivers and frameworks print lines of their own.
        let lines = output.stdout.split(|byte| *byte == b'\n');
        Reply {
            answers: lines
                .filter_map(|line| serde_json::from_slice(line).ok())
                .collect(),
            silence: self.explain_silence(subject, &output),
        }
    }

    fn output(&self, words: &[OsString], variables: &[(&str, &str)]) -> Result<TimedOutput> {
        let label = |prefix: &Path| self.environments.label(prefix);
        let mut command = command_in(self.prefix, &label, words)?;
        command.envs(variables.iter().copied());
        Ok(output_within(&mut command, self.time_limit)?)
    }

    fn explain_silence(&self, subject: &str, output: &TimedOutput) -> Conclusion {
        let Some(status) = output.status else {
            let seconds = self.time_limit.as_secs_f32();
            let message = format!("{subject} gave no answer in {seconds} s (`--launch-timeout`)");
            return Conclusion::failed(CheckCode::TimedOut, message);
        };
        let mut message = format!("{subject} ended without an answer ({status})");
        let complaints = String::from_utf8_lossy(&output.stderr);
        if let Some(last_words) = complaints.trim().lines().last() {
            message = format!("{message}: {last_words}");
        }
        Conclusion::failed(CheckCode::Crashed, message)
    }
}

/// The conclusion from a driver's answer that is not the one which its job was after.
pub(super) fn failure_in(answer: Option<Answer>, silence: Conclusion) -> Conclusion {
    match answer {
        Some(Answer::NoDriver(reason)) => Conclusion::failed(
            CheckCode::DriverError,
            format!("no NVIDIA driver can be loaded: {reason}"),
        ),
        Some(Answer::Failed(error)) => {
            Conclusion::failed(CheckCode::DriverError, error.to_string())
        }
        Some(Answer::Unreadable(reason)) => Conclusion::failed(CheckCode::NotStarted, reason),
        _ => silence,
    }
}

// Finds the devices that a program in the environment can use.
//
// The probe's answer would not do. It ignores `CUDA_VISIBLE_DEVICES`, looks for a driver in more
// places than the loader does, and can be overridden.

pub(super) struct Search {
    pub library: Option<String>,
    /// At least one device, or the reason why there is none.
    pub found: Result<Devices, String>,
}

pub(super) struct Devices {
    pub cuda: CudaVersion,
    /// In the order of their ordinals.
    pub list: Vec<Device>,
}

pub(super) fn find(children: &Children<'_>) -> Search {
    let reply = children.ask_driver(&Job::ListDevices);
    let (library, visible_devices) = match reply.answers.first() {
        Some(Answer::Opened {
            library,
            visible_devices,
        }) => (library.clone(), visible_devices.clone()),
        _ => (None, None),
    };
    let no_device = match visible_devices {
        Some(value) => format!("the driver shows no device; CUDA_VISIBLE_DEVICES is `{value}`"),
        None => "the driver shows no device".to_owned(),
    };
    let found = match reply.answers.into_iter().next_back() {
        Some(Answer::Devices { devices, .. }) if devices.is_empty() => Err(no_device),
        Some(Answer::Devices { cuda, devices }) => Ok(Devices {
            cuda,
            list: devices,
        }),
        Some(Answer::Failed(error)) if error.is_no_device() => Err(no_device),
        Some(Answer::Failed(error)) if error.is_link_stub() => {
            let library = library.as_deref().unwrap_or("the driver library");
            Err(format!("{library} is NVIDIA's link stub, not a driver"))
        }
        other => Err(failure_in(other, reply.silence).message),
    };
    Search { library, found }
}
