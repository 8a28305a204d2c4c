//! Compares the two back ends on channels that are too large for a brute-force search: hundreds of
//! builds for a name, with cycles, constraints, pins and CUDA together.

use std::borrow::Cow;

use gpuenv_index::{BlockWriter, Catalog, Damaged, Source};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{TARGETS, channel::TOOLKITS, problem_of};
use crate::{
    candidates::{package::InstalledRecords, pool::CandidatePool},
    error::SolveError,
    pipeline::solve,
    problem::{Problem, SolverName},
};

const PACKAGES: usize = 6;

fn any_spec() -> impl Strategy<Value = String> {
    let limit = prop_oneof![
        (1..40u8).prop_map(|version| format!(">={version}")),
        (1..40u8).prop_map(|version| format!(">={version},<{}", version + 4)),
        (1..40u8).prop_map(|version| version.to_string()),
        prop::sample::select(&["* cuda*", "* cpu*"][..]).prop_map(str::to_owned),
    ];
    (0..PACKAGES, limit).prop_map(|(package, limit)| format!("p{package} {limit}"))
}

fn any_record() -> impl Strategy<Value = Value> {
    let toolkit = prop::option::weighted(0.3, prop::sample::select(&TOOLKITS[..]));
    let specs = |most| prop::collection::vec(any_spec(), 0..most);
    (1..40u8, toolkit, any::<bool>(), specs(4), specs(2)).prop_map(|(version, toolkit, says_cpu, depends, constrains)| {
        let variant = match toolkit {
            Some(toolkit) => format!("cuda{}", toolkit.digits()),
            None if says_cpu => "cpu".into(),
            None => "h".into(),
        };
        json!({"version": version.to_string(), "build": variant, "depends": depends, "constrains": constrains})
    })
}

fn any_channel() -> impl Strategy<Value = Vec<Vec<Value>>> {
    prop::collection::vec(prop::collection::vec(any_record(), 10..200), PACKAGES)
}

fn catalog_of(channel: &[Vec<Value>]) -> Catalog<'static> {
    let source = Source {
        channel: "file:///c/".into(),
        priority: 0,
        subdir: "noarch".into(),
        packages: "file:///c/noarch/".parse().unwrap(),
    };
    let block_of = |name: &String| {
        let mut block = BlockWriter::default();
        for (number, record) in channel[name[1..].parse::<usize>().ok()?].iter().enumerate() {
            let mut record = record.clone();
            record["name"] = name.as_str().into();
            record["build"] = format!("{}_{number}", record["build"].as_str()?).into();
            let file = format!(
                "{name}-{}-{}.conda",
                record["version"].as_str()?,
                record["build"].as_str()?
            );
            block.push(&file, &serde_json::from_str(&record.to_string()).unwrap());
        }
        Some((name.clone(), 0, Cow::Owned(block.finish())))
    };
    let roots = (0..PACKAGES).map(|package| format!("p{package}"));
    Catalog::gather(vec![source], roots, |names| {
        Ok::<_, Damaged>(names.iter().filter_map(block_of).collect())
    })
    .unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 24, max_shrink_iters: 0, ..Default::default() })]

    #[test]
    fn both_back_ends_give_a_request_the_same_version_and_variant(
        channel in any_channel(),
        package in 0..PACKAGES,
        pins in prop::collection::vec(any_spec(), 0..3),
        target in prop::sample::select(&TARGETS[..]),
    ) {
        let catalog = catalog_of(&channel);
        let name = format!("p{package}");
        let [ours, rattlers] = [SolverName::Gpuenv, SolverName::Rattler].map(|solver| {
            let pins = pins.iter().map(|pin| pin.parse().unwrap()).collect();
            let problem = Problem { solver, pins, ..problem_of(&[package], "", target, solver) };
            match solve(&catalog, &problem, &|_| {}) {
                Ok(solution) => {
                    let version = super::find_record(&solution, &name).unwrap().version.clone();
                    let choice = solution.choices.iter().find(|choice| choice.name == name);
                    Some((version, choice.map(|choice| choice.variant)))
                }
                Err(failure) => {
                    assert!(!matches!(failure.error, SolveError::GaveUp { .. }), "{failure:?}");
                    None
                }
            }
        });
        prop_assert_eq!(ours, rattlers);
    }

    #[test]
    fn classification_does_not_depend_on_the_order_of_asking(channel in any_channel()) {
        let catalog = catalog_of(&channel);
        let installed = InstalledRecords::new(&[]);
        let [forwards, backwards] = [(); 2].map(|()| CandidatePool::new(&catalog, &installed));
        let builds: Vec<_> = forwards.names().flat_map(|name| forwards.builds(name)).collect();
        for &id in builds.iter().rev() {
            backwards.class(id);
        }
        let described = |pool: &CandidatePool<'_>, id| (pool.is_cuda(id), pool.class(id).range, pool.class(id).toolkit);
        for id in builds {
            prop_assert_eq!(described(&forwards, id), described(&backwards, id));
        }
    }
}
