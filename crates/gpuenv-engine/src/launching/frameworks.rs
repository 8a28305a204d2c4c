//! Has each framework compute on a device, through `frameworks.py` and the environment's Python.

use std::{collections::BTreeSet, ffi::OsString, fs, io};

use serde::Deserialize;
use tempfile::TempDir;

use super::{
    children::Children,
    report::{Check, CheckCode, CheckKind, CheckStatus, Conclusion},
};

const SCRIPT: &str = include_str!("frameworks.py");
const SCRIPT_NAME: &str = "gpuenv_frameworks.py";

/// Where conda's environments and virtual ones keep the interpreter.
const INTERPRETERS: &[&str] = &[
    "bin/python",
    "bin/python3",
    "python.exe",
    "Scripts/python.exe",
];

struct Framework {
    /// As in the facts file's `frameworks`, and in the script.
    name: &'static str,
    /// The conda packages and the wheels that let Python use it.
    packages: &'static [&'static str],
}

const FRAMEWORKS: &[Framework] = &[
    Framework {
        name: "pytorch",
        packages: &["pytorch", "torch"],
    },
    Framework {
        name: "tensorflow",
        packages: &["tensorflow", "tensorflow-cpu", "tensorflow-gpu"],
    },
    Framework {
        name: "jaxlib",
        packages: &["jax"],
    },
    Framework {
        name: "onnxruntime",
        packages: &["onnxruntime", "onnxruntime-gpu"],
    },
    Framework {
        name: "xgboost",
        packages: &["py-xgboost", "xgboost", "xgboost-cpu"],
    },
    Framework {
        name: "lightgbm",
        packages: &["lightgbm"],
    },
];

/// The script's one line of JSON.
#[derive(Deserialize)]
struct ScriptAnswer {
    gpuenv_outcome: ScriptOutcome,
    message: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum ScriptOutcome {
    Ok,
    WrongResult,
    CpuBuild,
    Error,
}

/// The frameworks of an environment, and the script that tries them.
pub(super) struct Frameworks {
    names: Vec<&'static str>,
    /// Python imports from a script's folder first, so the script has one to itself.
    folder: TempDir,
}

impl Frameworks {
    pub(super) fn among(installed: &BTreeSet<String>) -> io::Result<Self> {
        let mut names = Vec::new();
        for framework in FRAMEWORKS {
            let mut packages = framework.packages.iter();
            if packages.any(|package| installed.contains(*package)) {
                names.push(framework.name);
            }
        }
        let folder = tempfile::Builder::new().prefix("gpuenv-").tempdir()?;
        fs::write(folder.path().join(SCRIPT_NAME), SCRIPT)?;
        Ok(Self { names, folder })
    }

    pub(super) fn check(&self, children: &Children<'_>, device: u16) -> Vec<Check> {
        let mut checks = Vec::new();
        for name in &self.names {
            let conclusion = self.try_one(children, name, device);
            checks.push(conclusion.of(CheckKind::Framework, name));
        }
        // Beside a framework that uses the device, a CPU build is most likely a mere dependency.
        if checks.iter().any(|check| check.code == CheckCode::Ok) {
            for check in &mut checks {
                if check.code == CheckCode::CpuBuild {
                    check.status = CheckStatus::Warning;
                }
            }
        }
        checks
    }

    fn try_one(&self, children: &Children<'_>, name: &str, device: u16) -> Conclusion {
        let mut interpreters = INTERPRETERS.iter().map(|path| children.prefix.join(path));
        let Some(python) = interpreters.find(|path| path.is_file()) else {
            return Conclusion::warning(CheckCode::NotJudged, "the environment has no Python");
        };
        // With `-B`, Python writes no bytecode into the environment.
        let words: [OsString; 5] = [
            python.into(),
            "-B".into(),
            self.folder.path().join(SCRIPT_NAME).into(),
            name.into(),
            device.to_string().into(),
        ];
        let mut reply = children.run::<ScriptAnswer>("Python", &words, &[]);
        let Some(answer) = reply.answers.pop() else {
            return reply.silence;
        };
        let code = match answer.gpuenv_outcome {
            ScriptOutcome::Ok => return Conclusion::passed(answer.message),
            ScriptOutcome::WrongResult => CheckCode::WrongResult,
            ScriptOutcome::CpuBuild => CheckCode::CpuBuild,
            ScriptOutcome::Error => CheckCode::FrameworkError,
        };
        Conclusion::failed(code, answer.message)
    }
}

#[cfg(test)]
mod tests {
    use gpuenv_model::facts::FACTS;

    use super::*;

    #[test]
    fn every_framework_of_the_facts_file_has_its_lines() {
        let names: Vec<_> = FRAMEWORKS.iter().map(|framework| framework.name).collect();
        assert_eq!(names, FACTS.packages.frameworks);
        for name in names {
            assert!(SCRIPT.contains(&format!("\n    \"{name}\": ")), "{name}");
        }
    }

    #[test]
    fn every_wheel_of_a_framework_leads_to_it() {
        for wheel in &FACTS.packages.wheel_frameworks {
            let leads_to = |framework: &Framework| {
                framework.name == wheel || framework.packages.contains(&wheel.as_str())
            };
            assert!(FRAMEWORKS.iter().any(leads_to), "{wheel}");
        }
    }
}
