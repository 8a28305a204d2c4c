//! Generates small channels and requests.

use std::borrow::Cow;

use gpuenv_index::{BlockWriter, Catalog, Damaged, Source};
use gpuenv_model::CudaVersion;
use proptest::prelude::*;
use serde_json::{Value, json};

/// The packages are named `p0`, `p1` and so on, and the tests refer to them by that number.
pub(super) const PACKAGES: usize = 4;

pub(super) static TOOLKITS: [CudaVersion; 4] = [
    CudaVersion::new(11, 8),
    CudaVersion::new(12, 0),
    CudaVersion::new(12, 6),
    CudaVersion::new(13, 0),
];

#[derive(Debug, Clone, Copy)]
pub(super) enum Need {
    Any,
    Version(u8),
    AtLeast(u8),
    Variant { cuda: bool },
}

#[derive(Debug, Clone)]
pub(super) struct Dependency {
    pub package: usize,
    pub need: Need,
}

impl Dependency {
    fn spec(&self) -> String {
        let package = self.package;
        match self.need {
            Need::Any => format!("p{package}"),
            Need::Version(version) => format!("p{package} {version}"),
            Need::AtLeast(version) => format!("p{package} >={version}"),
            Need::Variant { cuda: true } => format!("p{package} * cuda*"),
            Need::Variant { cuda: false } => format!("p{package} * cpu*"),
        }
    }
}

/// The brute-force search reads these fields, and never the records that are made from them.
#[derive(Debug, Clone)]
pub(super) struct Build {
    pub version: u8,
    /// Its channel's place in the order of priority.
    pub priority: u16,
    /// `None` for a CPU build.
    pub toolkit: Option<CudaVersion>,
    /// Some channels tie a build to its toolkit only by its build string.
    pub has_marker: bool,
    pub depends: Vec<Dependency>,
}

impl Build {
    pub(super) fn meets(&self, need: Need) -> bool {
        match need {
            Need::Any => true,
            Need::Version(version) => self.version == version,
            Need::AtLeast(version) => self.version >= version,
            Need::Variant { cuda } => self.toolkit.is_some() == cuda,
        }
    }

    /// Its build number is its index among the package's builds, by which it is found again.
    fn record(&self, package: usize, index: usize) -> Value {
        let mut depends: Vec<_> = self.depends.iter().map(Dependency::spec).collect();
        if self.has_marker
            && let Some(toolkit) = self.toolkit
        {
            depends.push(format!("cuda-version >={toolkit},<{}", toolkit.major + 1));
        }
        let build = match self.toolkit {
            Some(toolkit) => format!("cuda{}_{index}", toolkit.digits()),
            None => format!("cpu_{index}"),
        };
        json!({
            "name": format!("p{package}"),
            "version": self.version.to_string(),
            "build": build,
            "build_number": index,
            "depends": depends,
            "priority": self.priority,
        })
    }
}

fn any_build(channels: u16) -> impl Strategy<Value = Build> {
    let need = prop_oneof![
        Just(Need::Any),
        (1..=6u8).prop_map(Need::Version),
        (1..=3u8).prop_map(Need::AtLeast),
        any::<bool>().prop_map(|cuda| Need::Variant { cuda })
    ];
    let dependency = (0..PACKAGES, need).prop_map(|(package, need)| Dependency { package, need });
    let version = 1..=6u8;
    let toolkit = prop::option::of(prop::sample::select(&TOOLKITS[..]));
    let has_marker = any::<bool>();
    let depends = prop::collection::vec(dependency, 0..3);
    let fields = (version, 0..channels, toolkit, has_marker, depends);
    fields.prop_map(|(version, priority, toolkit, has_marker, depends)| Build {
        version,
        priority,
        toolkit,
        has_marker,
        depends,
    })
}

/// The builds of each package. A package depends only on later ones, so there are no cycles.
pub(super) fn any_builds(channels: u16) -> impl Strategy<Value = Vec<Vec<Build>>> {
    let builds = prop::collection::vec(any_build(channels), 1..7);
    prop::collection::vec(builds, PACKAGES).prop_map(without_cycles)
}

fn without_cycles(mut channel: Vec<Vec<Build>>) -> Vec<Vec<Build>> {
    for (package, builds) in channel.iter_mut().enumerate() {
        for build in builds {
            build
                .depends
                .retain(|dependency| dependency.package > package);
        }
    }
    channel
}

/// One to three packages, in any order.
pub(super) fn any_request() -> impl Strategy<Value = Vec<usize>> {
    prop::sample::subsequence(Vec::from_iter(0..PACKAGES), 1..=3).prop_shuffle()
}

fn records_of(channel: &[Vec<Build>]) -> Vec<Value> {
    let mut records = Vec::new();
    for toolkit in &TOOLKITS {
        let version = toolkit.to_string();
        records
            .push(json!({"name": "cuda-version", "version": version, "build": "0", "priority": 0}));
    }
    for (package, builds) in channel.iter().enumerate() {
        for (index, build) in builds.iter().enumerate() {
            records.push(build.record(package, index));
        }
    }
    records
}

fn block_of(records: &[Value], name: &str, priority: usize) -> Vec<u8> {
    let mut block = BlockWriter::default();
    let belongs = |record: &&Value| record["name"] == name && record["priority"] == priority;
    for record in records.iter().filter(belongs) {
        let version = record["version"].as_str().unwrap();
        let build = record["build"].as_str().unwrap();
        let file = format!("{name}-{version}-{build}.conda");
        block.push(&file, &serde_json::from_str(&record.to_string()).unwrap());
    }
    block.finish()
}

pub(super) fn catalog_of(channel: &[Vec<Build>]) -> Catalog<'static> {
    let records = records_of(channel);
    let source = |priority: u16| Source {
        channel: format!("file:///c{priority}/"),
        priority,
        subdir: "noarch".into(),
        packages: format!("file:///c{priority}/noarch/").parse().unwrap(),
    };
    let roots = (0..PACKAGES).map(|package| format!("p{package}"));
    let roots = roots.chain(["cuda-version".to_owned()]);
    let catalog = Catalog::gather(vec![source(0), source(1)], roots, |names| {
        let blocks = names.iter().flat_map(|name| {
            [0, 1].map(|source| {
                (
                    name.clone(),
                    source,
                    Cow::Owned(block_of(&records, name, source)),
                )
            })
        });
        Ok::<_, Damaged>(blocks.collect())
    });
    catalog.unwrap()
}
