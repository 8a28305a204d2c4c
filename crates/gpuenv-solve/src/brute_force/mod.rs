//! Checks selections on generated channels against a search through every possible environment.

mod back_ends;
mod channel;
mod tangles;

use std::cmp::Reverse;

use gpuenv_model::{CudaVersion, Target};
use proptest::{
    prelude::*,
    test_runner::{RngSeed, TestCaseResult},
};
use rattler_conda_types::{
    GenericVirtualPackage, PackageName, PackageRecord, package::BuildString,
};

use self::channel::{Build, Need, PACKAGES, TOOLKITS, any_builds, any_request, catalog_of};
use crate::{
    pipeline::solve,
    problem::{Problem, SolverName},
    solution::Solution,
};

#[derive(Debug, Clone, Copy)]
struct TestTarget {
    /// The value of `--gpu`.
    flag: &'static str,
    /// The newest major version of CUDA whose builds can be installed for it.
    newest_major: u8,
}

impl TestTarget {
    const fn new(flag: &'static str, newest_major: u8) -> Self {
        Self { flag, newest_major }
    }
}

static TARGETS: [TestTarget; 5] = [
    TestTarget::new("none", 13),
    TestTarget::new("11.8", 11),
    TestTarget::new("12.4", 12),
    TestTarget::new("13.0", 13),
    TestTarget::new("13.0,v100", 12),
];

const SOLVERS: [SolverName; 2] = [SolverName::Gpuenv, SolverName::Rattler];

fn select(
    catalog: &gpuenv_index::Catalog<'_>,
    problem: &Problem,
) -> Result<Solution, crate::SolveFailure> {
    solve(catalog, problem, &|_| {})
}

/// The build of each package, or `None` where it is not installed.
type Environment<'a> = Vec<Option<&'a Build>>;

fn every_environment(channel: &[Vec<Build>]) -> Vec<Environment<'_>> {
    let mut environments: Vec<Environment<'_>> = vec![Vec::new()];
    for builds in channel {
        let mut longer = Vec::new();
        for start in &environments {
            for choice in builds.iter().map(Some).chain([None]) {
                let mut environment = start.clone();
                environment.push(choice);
                longer.push(environment);
            }
        }
        environments = longer;
    }
    environments
}

fn is_valid(environment: &Environment<'_>, requested: &[usize], target: TestTarget) -> bool {
    let builds = || environment.iter().flatten();
    let holds_request = requested
        .iter()
        .all(|package| environment[*package].is_some());
    let meets_dependencies = builds().flat_map(|build| &build.depends).all(|dependency| {
        environment[dependency.package].is_some_and(|build| build.meets(dependency.need))
    });
    let majors: Vec<_> = builds()
        .filter_map(|build| build.toolkit)
        .map(|toolkit| toolkit.major)
        .collect();
    let has_one_usable_major = majors
        .iter()
        .all(|major| *major == majors[0] && *major <= target.newest_major);
    holds_request && meets_dependencies && has_one_usable_major
}

fn possible_environments<'c>(
    channel: &'c [Vec<Build>],
    requested: &[usize],
    target: TestTarget,
) -> Vec<Environment<'c>> {
    let mut possible = every_environment(channel);
    possible.retain(|environment| is_valid(environment, requested, target));
    possible
}

/// `limit` is added to each spec.
fn problem_of(requested: &[usize], limit: &str, target: TestTarget, solver: SolverName) -> Problem {
    let target: Target = target.flag.parse().unwrap();
    let mut virtual_packages = Vec::new();
    if let Some(gpu) = target.gpu() {
        virtual_packages.push(GenericVirtualPackage {
            name: PackageName::new_unchecked("__cuda"),
            version: gpu.driver.to_string().parse().unwrap(),
            build_string: BuildString::new_unchecked("0"),
        });
    }
    let specs = requested
        .iter()
        .map(|package| format!("p{package}{limit}").parse().unwrap())
        .collect();
    Problem {
        solver,
        ..Problem::new(specs, target, virtual_packages)
    }
}

fn find_record<'s>(solution: &'s Solution, name: &str) -> Option<&'s PackageRecord> {
    solution
        .records
        .iter()
        .map(|record| &record.package_record)
        .find(|record| record.name.as_normalized() == name)
}

fn environment_of<'c>(solution: &Solution, channel: &'c [Vec<Build>]) -> Environment<'c> {
    let mut environment = Vec::new();
    for (package, builds) in channel.iter().enumerate() {
        let record = find_record(solution, &format!("p{package}"));
        environment.push(record.map(|record| &builds[record.build_number as usize]));
    }
    environment
}

fn marker_of(solution: &Solution) -> Option<CudaVersion> {
    let marker = find_record(solution, "cuda-version")?;
    TOOLKITS
        .into_iter()
        .find(|toolkit| toolkit.to_string() == marker.version.to_string())
}

fn works_with(environment: &Environment<'_>, toolkit: CudaVersion) -> bool {
    let mut built_with = environment
        .iter()
        .flatten()
        .filter_map(|build| build.toolkit);
    built_with.all(|own| own.major == toolkit.major && own <= toolkit)
}

/// What a requested package with both variants should get.
struct Wish {
    /// Whether it is to stay in a channel that lacks the variant which suits the target.
    guards_channel: bool,
    package: usize,
    cuda: bool,
    lowest_priority: u16,
}

/// The priority of the highest channel that has the variant.
fn best_priority(builds: &[Build], cuda: bool) -> Option<u16> {
    let of_variant = builds
        .iter()
        .filter(|build| build.toolkit.is_some() == cuda);
    of_variant.map(|build| build.priority).min()
}

/// Whether one of the package's variants is only in a lower channel than the other.
fn has_variants_apart(builds: &[Build]) -> bool {
    let both = best_priority(builds, true).zip(best_priority(builds, false));
    both.is_some_and(|(cuda, cpu)| cuda != cpu)
}

fn wish_for(builds: &[Build], package: usize, target: TestTarget) -> Option<Wish> {
    let wants_cuda = target.flag != "none";
    let lowest_priority = best_priority(builds, !wants_cuda)?;
    let guards_channel = best_priority(builds, wants_cuda)? > lowest_priority;
    Some(Wish {
        guards_channel,
        package,
        cuda: wants_cuda != guards_channel,
        lowest_priority,
    })
}

/// Each wish, in its turn, must be met if any of the environments that are still possible meets it.
fn check_variants(
    chosen: &Environment<'_>,
    mut possible: Vec<Environment<'_>>,
    mut input: Vec<Wish>,
) -> TestCaseResult {
    input.sort_by_key(|wish| (!wish.guards_channel, wish.package));
    for wish in input {
        let is_met = |environment: &Environment<'_>| {
            let build = environment[wish.package].unwrap();
            build.toolkit.is_some() == wish.cuda && build.priority <= wish.lowest_priority
        };
        let could_be = possible.iter().any(is_met);
        prop_assert_eq!(is_met(chosen), could_be, "p{}", wish.package);
        possible.retain(|environment| is_met(environment) == could_be);
    }
    Ok(())
}

/// Whether it has the same packages in the same variants, and none from a lower channel.
fn is_rival(environment: &Environment<'_>, chosen: &Environment<'_>) -> bool {
    environment.iter().zip(chosen).all(|pair| match pair {
        (Some(rival), Some(own)) => {
            rival.toolkit.is_some() == own.toolkit.is_some() && rival.priority <= own.priority
        }
        (rival, own) => rival.is_none() && own.is_none(),
    })
}

fn rank_of(build: &Build) -> (u16, Reverse<u8>) {
    (build.priority, Reverse(build.version))
}

/// Each requested package, in the order of the names, has the highest channel and then the newest
/// version that the earlier ones leave.
fn check_versions(
    chosen: &Environment<'_>,
    rivals: &[Environment<'_>],
    requested: &[usize],
) -> TestCaseResult {
    let ranks = |environment: &Environment<'_>| -> Vec<_> {
        requested
            .iter()
            .map(|package| environment[*package].map(rank_of))
            .collect()
    };
    prop_assert_eq!(Some(ranks(chosen)), rivals.iter().map(ranks).min());
    Ok(())
}

/// The installed `cuda-version` is the best that the builds work with, and no other builds of the
/// same versions would suit the driver better.
fn check_toolkit(
    solution: &Solution,
    chosen: &Environment<'_>,
    rivals: &[Environment<'_>],
    target: &Target,
) -> TestCaseResult {
    let marker = marker_of(solution);
    prop_assert!(marker.is_none_or(|toolkit| works_with(chosen, toolkit)));
    let Some(gpu) = target.gpu() else {
        return Ok(());
    };
    let best_toolkit = |environment: &Environment<'_>| {
        let usable = TOOLKITS
            .into_iter()
            .filter(|toolkit| works_with(environment, *toolkit));
        let (within, above): (Vec<_>, Vec<_>) = usable.partition(|toolkit| *toolkit <= gpu.driver);
        within.last().or(above.first()).copied()
    };
    prop_assert!(marker.is_none() || marker == best_toolkit(chosen));

    let merit = |environment: &Environment<'_>| {
        best_toolkit(environment).filter(|toolkit| *toolkit <= gpu.driver)
    };
    let ranks = |environment: &Environment<'_>| -> Vec<_> {
        environment.iter().map(|build| build.map(rank_of)).collect()
    };
    for rival in rivals.iter().filter(|rival| ranks(rival) == ranks(chosen)) {
        prop_assert!(merit(rival) <= merit(chosen));
    }
    Ok(())
}

fn check_selection(
    channel: &[Vec<Build>],
    shuffled: &[usize],
    target: TestTarget,
    solver: SolverName,
) -> TestCaseResult {
    let mut requested = shuffled.to_vec();
    requested.sort_unstable();
    let catalog = catalog_of(channel);
    let mut possible = possible_environments(channel, &requested, target);

    let problem = problem_of(&requested, "", target, solver);
    let solution = select(&catalog, &problem).ok();
    prop_assert_eq!(solution.is_some(), !possible.is_empty());
    let Some(solution) = solution else {
        return Ok(());
    };
    let in_other_order = select(&catalog, &problem_of(shuffled, "", target, solver)).unwrap();
    prop_assert_eq!(&in_other_order.records, &solution.records);

    let chosen = environment_of(&solution, channel);
    prop_assert!(is_valid(&chosen, &requested, target));
    // A dependency that has to stay in its channel would go before the requested packages.
    let mut dependencies = (0..PACKAGES).filter(|package| !requested.contains(package));
    if !dependencies.any(|package| has_variants_apart(&channel[package])) {
        let wish = |package: &usize| wish_for(&channel[*package], *package, target);
        let input = requested.iter().filter_map(wish).collect();
        check_variants(&chosen, possible.clone(), input)?;
    }
    possible.retain(|environment| is_rival(environment, &chosen));
    check_versions(&chosen, &possible, &requested)?;
    check_toolkit(&solution, &chosen, &possible, &problem.target)
}

/// Whether some build is tied to the same version of the package, which makes that its backend.
fn is_backend(channel: &[Vec<Build>], package: usize) -> bool {
    channel.iter().flatten().any(|build| {
        build.depends.iter().any(|dependency| {
            dependency.package == package
                && matches!(dependency.need, Need::Version(version) if version == build.version)
        })
    })
}

/// Installs old versions of some packages, and then adds one. What is installed must stay as it is,
/// unless the variants of the answer cannot be had that way.
fn check_addition(
    channel: &[Vec<Build>],
    earlier: &[usize],
    added: usize,
    target: TestTarget,
    solver: SolverName,
) -> TestCaseResult {
    let catalog = catalog_of(channel);
    let Ok(first) = select(&catalog, &problem_of(earlier, "<=4", target, solver)) else {
        return Ok(());
    };
    let installed = environment_of(&first, channel);
    let mut again = problem_of(earlier, "", target, solver);
    again.installed.clone_from(&first.records);
    again.named.clear();
    prop_assert_eq!(&select(&catalog, &again).unwrap().records, &first.records);

    let requested = [earlier, &[added]].concat();
    let mut problem = problem_of(&requested, "", target, solver);
    problem.installed.clone_from(&first.records);
    problem.named = [format!("p{added}")].into();
    let possible = possible_environments(channel, &requested, target);
    let solution = select(&catalog, &problem).ok();
    prop_assert_eq!(solution.is_some(), !possible.is_empty());
    let Some(solution) = solution else {
        return Ok(());
    };
    let chosen = environment_of(&solution, channel);
    prop_assert!(is_valid(&chosen, &requested, target));

    let keeps = |environment: &Environment<'_>| {
        let unnamed = (0..PACKAGES).filter(|package| *package != added);
        unnamed
            .filter(|package| !is_backend(channel, *package))
            .filter_map(|package| installed[package].zip(environment[package]))
            .all(|(before, after)| std::ptr::eq(before, after))
    };
    let keeps_everything = |environment: &Environment<'_>| {
        let mut pairs = installed
            .iter()
            .zip(environment)
            .filter_map(|(before, after)| before.zip(*after));
        pairs.all(|(before, after)| std::ptr::eq(before, after))
            && marker_of(&first).is_none_or(|toolkit| works_with(environment, toolkit))
    };
    let could_keep = possible
        .iter()
        .any(|other| is_rival(other, &chosen) && keeps_everything(other));
    prop_assert!(keeps(&chosen) || !could_keep);
    Ok(())
}

fn config() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 600,
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn selections_agree_with_brute_force(
        channel in any_builds(1),
        request in any_request(),
        target in prop::sample::select(&TARGETS[..]),
    ) {
        for solver in SOLVERS {
            check_selection(&channel, &request, target, solver)?;
        }
    }

    #[test]
    fn selections_from_two_channels_agree_with_brute_force(
        channel in any_builds(2),
        request in any_request(),
        target in prop::sample::select(&TARGETS[..]),
    ) {
        for solver in SOLVERS {
            check_selection(&channel, &request, target, solver)?;
        }
    }

    #[test]
    fn an_addition_keeps_the_installed_builds_where_it_can(
        channel in any_builds(1),
        earlier in any_request(),
        added in 0..PACKAGES,
        target in prop::sample::select(&TARGETS[..]),
    ) {
        for solver in SOLVERS {
            check_addition(&channel, &earlier, added, target, solver)?;
        }
    }
}
