//! Tests the claims in plans, warnings and errors on generated channels, by acting on each of them.

use std::{cell::RefCell, collections::BTreeMap};

use proptest::{
    prelude::*,
    test_runner::{RngSeed, TestRunner},
};
use regex::Regex;
use serde_json::Value;

use crate::support::{
    outcome::column,
    package::{Package, package},
    sandbox::Sandbox,
};

/// A package depends only on later ones. The last has no CUDA builds.
const NAMES: [&str; 5] = ["p0", "p1", "p2", "p3", "python"];
const PYTHON: usize = 4;
const TOOLKITS: [&str; 3] = ["11.8", "12.4", "13.0"];
const TARGETS: [&str; 4] = ["11.8", "12.4", "13.0", "13.0,v100"];
const CHANNELS: u32 = 60;
const REQUESTS_PER_CHANNEL: usize = 4;
/// The claims that the generated cases must lead to, or the test would pass for want of any.
const KINDS: [&str; 6] = [
    "conflict", "holder", "newest", "fallback", "command", "driver",
];

/// A version is a number from 1 to 3, and is written as `3.N`.
#[derive(Debug, Clone)]
struct Build {
    version: u8,
    toolkit: Option<&'static str>,
    /// Specs, each with the position of its package.
    depends: Vec<(usize, String)>,
}

#[derive(Debug, Clone)]
struct Request {
    first: Vec<String>,
    /// A spec for an `install` into the environment of the first.
    later: String,
    target: &'static str,
}

fn any_spec_on(package: usize) -> impl Strategy<Value = String> {
    let operator = prop::sample::select(&["", "", "=", ">=", "<="][..]);
    (operator, 1..=3u8).prop_map(move |(operator, version)| match operator {
        "" => NAMES[package].to_owned(),
        _ => format!("{}{operator}3.{version}", NAMES[package]),
    })
}

fn any_spec() -> impl Strategy<Value = (usize, String)> {
    (0..NAMES.len()).prop_flat_map(|package| (Just(package), any_spec_on(package)))
}

fn any_build() -> impl Strategy<Value = Build> {
    let toolkit = prop::option::weighted(0.6, prop::sample::select(&TOOLKITS[..]));
    let depends = prop::collection::vec(any_spec(), 0..5);
    (1..=3u8, toolkit, depends).prop_map(|(version, toolkit, depends)| Build {
        version,
        toolkit,
        depends,
    })
}

fn any_request() -> impl Strategy<Value = Request> {
    let first = prop::collection::vec(any_spec(), 1..5);
    let target = prop::sample::select(&TARGETS[..]);
    (first, any_spec(), target).prop_map(|(first, (_, later), target)| Request {
        first: BTreeMap::from_iter(first).into_values().collect(),
        later,
        target,
    })
}

fn packages_of(channel: &[Vec<Build>]) -> Vec<Package> {
    let markers = TOOLKITS.map(|toolkit| format!("cuda-version-{toolkit}-0"));
    let pythons = [1, 2, 3].map(|version| format!("python-3.{version}-0"));
    let mut packages: Vec<_> = markers
        .iter()
        .chain(&pythons)
        .map(|dist| package(dist))
        .collect();
    for (position, builds) in channel.iter().enumerate() {
        for (number, build) in builds.iter().enumerate() {
            let later = build.depends.iter().filter(|(other, _)| *other > position);
            let mut depends: Vec<_> = later.map(|(_, spec)| spec.clone()).collect();
            let mut variant = "cpu".to_owned();
            if let Some(toolkit) = build.toolkit {
                variant = format!("cuda{}", toolkit.replace('.', ""));
                depends.push(format!("cuda-version {toolkit}.*"));
            }
            let dist = format!("p{position}-3.{}-{variant}_{number}", build.version);
            let depends: Vec<_> = depends.iter().map(String::as_str).collect();
            packages.push(package(&dist).needs(&depends));
        }
    }
    packages
}

/// The groups of a pattern's first match.
fn captures<const N: usize>(pattern: &str, text: &str) -> Option<[String; N]> {
    let found = Regex::new(pattern).unwrap().captures(text)?;
    Some(found.extract::<N>().1.map(str::to_owned))
}

fn in_backticks(text: &str) -> Vec<String> {
    let parts = text.split('`').skip(1).step_by(2);
    parts.map(str::to_owned).collect()
}

fn without(specs: &[String], left_out: &[String]) -> Vec<String> {
    let kept = specs.iter().filter(|spec| !left_out.contains(spec));
    kept.cloned().collect()
}

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A package's version, and whether it is a CUDA build, if the plan links it.
fn linked(report: &Value, name: &str) -> Option<(String, bool)> {
    let links = report["actions"]["LINK"].as_array()?;
    let link = links.iter().find(|link| link["name"] == name)?;
    let is_cuda = text_of(&link["build"]).starts_with("cuda");
    Some((text_of(&link["version"]).to_owned(), is_cuda))
}

struct Examiner<'a> {
    sandbox: &'a Sandbox,
    target: &'a str,
    /// How many claims of each kind have held.
    tested: &'a RefCell<BTreeMap<&'static str, usize>>,
}

impl Examiner<'_> {
    fn count(&self, kind: &'static str) {
        *self.tested.borrow_mut().entry(kind).or_default() += 1;
    }

    /// The channel is given by a flag alone, so a hinted command fails unless it carries that.
    fn run(&self, start: &str, specs: &[String]) -> Value {
        let specs = shlex::try_join(specs.iter().map(String::as_str)).unwrap();
        let line = format!("{start} -y --json --override-channels -c ./channel {specs}");
        self.sandbox.run(&line).json()
    }

    fn plan(&self, specs: &[String]) -> Value {
        self.run(&format!("create -d --gpu {}", self.target), specs)
    }

    /// What the package gets beside these specs, which need not bring it.
    fn build_beside(&self, specs: &[String], name: &str) -> Option<(String, bool)> {
        let with_name = [specs, &[name.to_owned()]].concat();
        linked(&self.plan(specs), name).or_else(|| linked(&self.plan(&with_name), name))
    }

    fn examine(&self, request: &Request) {
        let specs = &request.first;
        let report = self.plan(specs);
        // The harness shows this if a claim is false.
        println!("{specs:?} for {}: {report}", self.target);
        self.check_commands(&report);
        self.check_driver_advice(specs, &report);
        if report["success"] == false {
            self.check_conflict(specs, text_of(&report["message"]));
            return;
        }
        for choice in report["gpu"]["choices"].as_array().unwrap() {
            self.check_reason(specs, choice);
        }

        self.run(&format!("create -p env --gpu {}", self.target), specs);
        let report = self.run("install -d -p env", std::slice::from_ref(&request.later));
        println!("then {}: {report}", request.later);
        self.check_commands(&report);
    }

    fn check_conflict(&self, specs: &[String], message: &str) {
        let headline = message.lines().next().unwrap();
        if headline.starts_with("no build matches") {
            return;
        }
        let blamed = in_backticks(headline);
        assert!(!blamed.is_empty() && without(&blamed, specs).is_empty());
        assert_eq!(self.plan(&blamed)["success"], false);
        if blamed.len() > 1 {
            for spec in &blamed {
                let others = without(&blamed, std::slice::from_ref(spec));
                assert_eq!(self.plan(&others)["success"], true, "without {spec}");
            }
            self.count("conflict");
        }
    }

    fn check_reason(&self, specs: &[String], choice: &Value) {
        let (name, reason) = (text_of(&choice["name"]), text_of(&choice["reason"]));
        if let Some([holders, version]) = captures(r"^(.+) holds? back \S+ (\S+)$", reason) {
            let others = without(specs, &in_backticks(&holders));
            assert_eq!(
                self.build_beside(&others, name),
                Some((version, true)),
                "{name}"
            );
            self.count("holder");
        } else if let Some([culprits]) = captures(r"^(.+) rules? out the CUDA builds", reason) {
            let others = without(specs, &in_backticks(&culprits));
            let build = self.build_beside(&others, name);
            assert!(matches!(build, Some((_, true))), "{name}");
            self.count("fallback");
        } else if reason.starts_with("the newest CUDA build that fits") {
            let mut newer = in_backticks(reason);
            newer.push(format!("{name}>{}", text_of(&choice["version"])));
            let build = linked(&self.plan(&newer), name);
            assert!(!matches!(build, Some((_, true))), "{name}");
            self.count("newest");
        }
    }

    fn check_commands(&self, report: &Value) {
        for remark in remarks(report) {
            let Some([command, effect]) = captures(r"`gpuenv ([^`]+)`(.*)", &remark) else {
                continue;
            };
            let result = self.sandbox.ok(&format!("{command} --json")).json();
            if let Some([name, version]) = captures(r"takes (\S+) (\S+)", &effect) {
                let installed = self.sandbox.installed("env");
                let kept = installed
                    .iter()
                    .find(|dist| dist.starts_with(&format!("{name}-")));
                let kept = kept.map(|dist| {
                    (
                        dist.split('-').nth(1).unwrap().to_owned(),
                        dist.contains("-cuda"),
                    )
                });
                let (got, is_cuda) = linked(&result, &name).or(kept).unwrap();
                assert_eq!(got, version, "{remark}");
                assert!(is_cuda || !effect.contains("CUDA"), "{remark}");
            }
            self.count("command");
        }
    }

    fn check_driver_advice(&self, specs: &[String], report: &Value) {
        for remark in remarks(report) {
            let advice = r"CUDA ([\d.]+)(?: \(driver \d+ or newer\); update the driver)?$";
            let target = if let Some([target]) = captures(r"pass `--gpu ([^`]+)`", &remark) {
                target
            } else if remark.contains("update the driver") {
                let [driver] = captures(advice, remark.lines().next().unwrap()).unwrap();
                self.target.replacen(&self.target[..4], &driver, 1)
            } else {
                continue;
            };
            let result = self.run(&format!("create -d --gpu {target}"), specs);
            assert_eq!(result["success"], true, "{remark}");
            if let Some([name]) = captures(r"^(\S+) gets its CPU build", &remark) {
                assert!(
                    matches!(linked(&result, &name), Some((_, true))),
                    "{remark}"
                );
            }
            self.count("driver");
        }
    }
}

/// A failure's hints, or a plan's warnings.
fn remarks(report: &Value) -> Vec<String> {
    match report["hints"].as_array() {
        Some(hints) => hints.iter().map(|hint| text_of(hint).to_owned()).collect(),
        None => column(&report["warnings"], "message"),
    }
}

#[test]
fn every_claim_holds_when_it_is_acted_on() {
    let mut runner = TestRunner::new(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: CHANNELS,
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    });
    let any_channel = prop::collection::vec(prop::collection::vec(any_build(), 4..9), PYTHON);
    let any_requests = prop::collection::vec(any_request(), REQUESTS_PER_CHANNEL);
    let tested = RefCell::default();
    let outcome = runner.run(&(any_channel, any_requests), |(channel, requests)| {
        let mut sandbox = Sandbox::new();
        sandbox.publish("channel", &packages_of(&channel));
        sandbox.publish("empty", &[]);
        sandbox.set("GPUENV_CHANNELS", "file://{root}/empty");
        for request in &requests {
            let examiner = Examiner {
                sandbox: &sandbox,
                target: request.target,
                tested: &tested,
            };
            examiner.examine(request);
        }
        Ok(())
    });
    outcome.unwrap();
    let tested = tested.into_inner();
    for kind in KINDS {
        assert!(tested.contains_key(kind), "no {kind} among {tested:?}");
    }
}
