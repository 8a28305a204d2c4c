//! Checks the solver alone, on channels with cycles, constraints and conditions. They are large
//! enough that it has to learn from conflicts.

use std::borrow::Cow;

use gpuenv_index::{BlockWriter, Catalog, Damaged, Source};
use gpuenv_model::Target;
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::select;
use crate::problem::Problem;

const PACKAGES: usize = 8;
const VERSIONS: u8 = 5;

/// A range of a package's versions, both ends included.
#[derive(Debug, Clone, Copy)]
struct Span {
    package: usize,
    low: u8,
    high: u8,
}

impl Span {
    fn spec(self) -> String {
        format!("p{}>={},<={}", self.package, self.low, self.high)
    }

    /// `None` if the package has not been given a version yet.
    fn holds(self, versions: &[u8]) -> Option<bool> {
        Some((self.low..=self.high).contains(versions.get(self.package)?))
    }
}

#[derive(Debug, Clone, Copy)]
enum Entry {
    Depends(Span),
    Constrains(Span),
    DependsWhen(Span, Span),
}

impl Entry {
    /// `versions` has those of the first packages, with zero for one that is not installed.
    fn is_broken(self, versions: &[u8]) -> bool {
        let fails = |span: Span| span.holds(versions) == Some(false);
        match self {
            Self::Depends(span) => fails(span),
            Self::Constrains(span) => fails(span) && versions[span.package] != 0,
            Self::DependsWhen(span, when) => fails(span) && when.holds(versions) == Some(true),
        }
    }
}

/// The entries of each version of each package.
type Channel = Vec<Vec<Vec<Entry>>>;

fn any_channel() -> impl Strategy<Value = Channel> {
    let span = (0..PACKAGES, 1..=VERSIONS, 1..4u8).prop_map(|(package, middle, width)| Span {
        package,
        low: middle.saturating_sub(width / 2).max(1),
        high: middle + width / 2,
    });
    let entry = prop_oneof![
        4 => span.clone().prop_map(Entry::Depends),
        2 => span.clone().prop_map(Entry::Constrains),
        1 => (span.clone(), span).prop_map(|(span, when)| Entry::DependsWhen(span, when)),
    ];
    let versions = prop::collection::vec(prop::collection::vec(entry, 1..4), usize::from(VERSIONS));
    prop::collection::vec(versions, PACKAGES)
}

fn block_of(channel: &Channel, name: &str) -> Vec<u8> {
    let mut block = BlockWriter::default();
    for (entries, version) in channel[name[1..].parse::<usize>().unwrap()].iter().zip(1..) {
        let (mut depends, mut constrains) = (Vec::new(), Vec::new());
        for entry in entries {
            match *entry {
                Entry::Depends(span) => depends.push(span.spec()),
                Entry::Constrains(span) => constrains.push(span.spec()),
                Entry::DependsWhen(span, when) => {
                    depends.push(format!("{}[when=\"{}\"]", span.spec(), when.spec()));
                }
            }
        }
        let record = json!({
            "name": name,
            "version": format!("{version}"),
            "build": "0",
            "depends": depends,
            "constrains": constrains,
        });
        let file = format!("{name}-{version}-0.conda");
        block.push(&file, &serde_json::from_str(&record.to_string()).unwrap());
    }
    block.finish()
}

/// The version of each package in the solver's answer, with zero for one that is not installed.
fn solve(channel: &Channel, requested: usize) -> Option<Vec<u8>> {
    let source = Source {
        channel: "file:///c/".into(),
        priority: 0,
        subdir: "noarch".into(),
        packages: "file:///c/noarch/".parse().unwrap(),
    };
    let names = (0..PACKAGES).map(|package| format!("p{package}"));
    let catalog = Catalog::gather(vec![source], names.clone(), |names| {
        let blocks = names
            .iter()
            .map(|name| (name.clone(), 0, Cow::Owned(block_of(channel, name))));
        Ok::<_, Damaged>(blocks.collect())
    });
    let specs = names
        .take(requested)
        .map(|name| name.parse().unwrap())
        .collect();
    let problem = Problem::new(specs, Target::None, Vec::new());
    let mut versions = vec![0; PACKAGES];
    for record in select(&catalog.unwrap(), &problem).ok()?.records {
        let record = record.package_record;
        let package: usize = record.name.as_normalized()[1..].parse().unwrap();
        versions[package] = record.version.to_string().parse().unwrap();
    }
    Some(versions)
}

fn is_consistent(channel: &Channel, versions: &[u8]) -> bool {
    let installed = channel
        .iter()
        .zip(versions)
        .filter(|(_, version)| **version != 0);
    let mut entries = installed.flat_map(|(builds, version)| &builds[usize::from(*version) - 1]);
    !entries.any(|entry| entry.is_broken(versions))
}

/// Goes on from the versions of the first packages, newest first.
fn search(channel: &Channel, requested: usize, start: &[u8]) -> Option<Vec<u8>> {
    if !is_consistent(channel, start) {
        return None;
    }
    if start.len() == PACKAGES {
        return Some(start.to_vec());
    }
    let lowest = u8::from(start.len() < requested);
    let mut versions = (lowest..=VERSIONS).rev();
    versions.find_map(|version| search(channel, requested, &[start, &[version]].concat()))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 1000,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_requested_packages_are_as_new_as_they_can_be(channel in any_channel(), requested in 1..5usize) {
        let expected = search(&channel, requested, &[]);
        let found = solve(&channel, requested);
        prop_assert_eq!(found.is_some(), expected.is_some());
        if let Some((found, expected)) = found.zip(expected) {
            prop_assert!(is_consistent(&channel, &found));
            prop_assert_eq!(&found[..requested], &expected[..requested]);
        }
    }
}
