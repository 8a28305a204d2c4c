//! The format of the files in `scenarios/`: channels, and cases that install from them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use super::{
    package::{Package, package},
    sandbox::Sandbox,
};

/// The versions of `cuda-version` that every file's `main` channel has.
const TOOLKITS: [&str; 8] = [
    "11.2", "11.8", "12.0", "12.4", "12.6", "12.8", "12.9", "13.0",
];
const DEFAULT_YEAR: u64 = 2026;
const MILLISECONDS_PER_YEAR: u64 = 31_557_600_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ScenarioFile {
    /// Each channel's packages, in the form that [`parse_package`] reads.
    channels: BTreeMap<String, Vec<String>>,
    /// Each case's steps, which share an environment.
    pub cases: BTreeMap<String, Vec<Step>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Step {
    /// gpuenv's arguments, without the environment.
    pub run: String,
    /// A driver's CUDA version and a compute capability, as in "12.4 8.6". Empty means no GPU.
    pub on: String,
    /// Globs over `name-version-build`, each of which must match an installed package.
    pub has: Vec<String>,
    /// Globs that must match no installed package.
    pub lacks: Vec<String>,
    /// If given, the command gives exactly these warnings.
    pub warns: Option<Vec<String>>,
    /// If given, the command fails and says all of this.
    pub fails: Vec<String>,
    /// The command says all of this.
    pub says: Vec<String>,
}

impl ScenarioFile {
    pub(crate) fn parse(text: &str) -> Self {
        toml::from_str(text).unwrap()
    }

    /// A sandbox with the file's channels. Only `main` is configured; `-c ./NAME` adds another.
    pub(crate) fn sandbox(&self) -> Sandbox {
        let mut channels = self.channels.clone();
        let main = channels.entry("main".to_owned()).or_default();
        for toolkit in TOOLKITS {
            let (major, _) = toolkit.split_once('.').unwrap();
            main.push(format!("cuda-version-{toolkit}-0 | ?__cuda >={major}"));
        }
        let mut sandbox = Sandbox::new();
        for (channel, lines) in &channels {
            let packages: Vec<Package> = lines.iter().map(|line| parse_package(line)).collect();
            sandbox.publish(channel, &packages);
        }
        sandbox.set("GPUENV_CHANNELS", "file://{root}/main");
        sandbox
    }
}

/// A sandbox with the channels of `ranking.toml`, for tests that need many CPU and CUDA builds.
pub(crate) fn ranking_sandbox() -> Sandbox {
    ScenarioFile::parse(include_str!("../scenarios/ranking.toml")).sandbox()
}

/// Reads `name-version-build`, followed by any number of these, each after a `|`: `DEPENDENCY`,
/// `?CONSTRAINT`, `@YEAR`, `features=NAME` and `track_features=NAME`.
fn parse_package(line: &str) -> Package {
    let mut parts = line.split('|').map(str::trim);
    let mut parsed = package(parts.next().unwrap());
    let mut depends = Vec::new();
    let mut constrains = Vec::new();
    let mut year = DEFAULT_YEAR;
    for part in parts {
        if let Some(constraint) = part.strip_prefix('?') {
            constrains.push(constraint);
        } else if let Some(number) = part.strip_prefix('@') {
            year = number.parse().unwrap();
        } else if let Some(feature) = part.strip_prefix("features=") {
            parsed = parsed.with("features", json!(feature));
        } else if let Some(feature) = part.strip_prefix("track_features=") {
            parsed = parsed.with("track_features", json!(feature));
        } else {
            depends.push(part);
        }
    }
    let timestamp = (year - 1970) * MILLISECONDS_PER_YEAR;
    parsed
        .needs(&depends)
        .with("constrains", json!(constrains))
        .with("timestamp", json!(timestamp))
}
