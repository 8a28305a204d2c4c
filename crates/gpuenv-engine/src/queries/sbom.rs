//! A software bill of materials, in CycloneDX's JSON. It has no date and no serial number, so the
//! same packages give the same document.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    path::Path,
};

use gpuenv_channel::{in_parallel, public_url};
use gpuenv_index::name_of_spec;
use gpuenv_manifest::requirements::PipOptions;
use gpuenv_model::facts::FACTS;
use gpuenv_prefix::{Environment, wheels::required_names};
use gpuenv_pypi::{InstalledWheels, Package, Source};
use gpuenv_store::{CachedWheel, WheelFile, distribution::normal_name};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rattler_conda_types::RepoDataRecord;
use serde_json::{Value, json};

use crate::{
    engine::Engine,
    environments::installed_records,
    error::{Error, Result},
    fetching::get_or_download_wheels,
    inputs::Inputs,
};

/// What the package URL specification encodes.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'.')
    .remove(b'-')
    .remove(b'_')
    .remove(b'~')
    .remove(b':');

/// A longer `License` field holds a licence's text rather than its name.
const MAX_LICENSE_NAME_LENGTH: usize = 100;
const MAX_METADATA_SIZE: u64 = 16 << 20;
const PARALLEL_REQUESTS: usize = 8;

/// The components by their package URLs, each with those that it depends on.
#[derive(Default)]
struct Bill(BTreeMap<String, (Value, BTreeSet<String>)>);

pub fn sbom_of_environment(engine: &Engine, environment: &Environment) -> Result<Value> {
    let _read_guard = engine.read_guard(environment)?;
    sbom_of_installed(environment, &installed_records(environment)?)
}

pub(crate) fn sbom_of_installed(
    environment: &Environment,
    records: &[RepoDataRecord],
) -> Result<Value> {
    let (known, _) = InstalledWheels::read(environment, records)?.files();
    let mut wheels = Vec::new();
    for wheel in environment
        .wheels(records)?
        .iter()
        .filter(|wheel| wheel.owner.is_none())
    {
        let source = known
            .iter()
            .find(|known| known.name == wheel.name)
            .map_or(Source::Installed, |known| known.source.clone());
        wheels.push((
            Package {
                name: wheel.name.clone(),
                version: wheel.version.parse().ok(),
                source,
            },
            environment.wheel_metadata(wheel),
        ));
    }
    let mut bill = Bill::default();
    bill.add(records, &wheels);
    Ok(bill.render())
}

/// It covers every target and platform of the lock.
pub fn sbom_of_lock(engine: &Engine, path: &Path) -> Result<Value> {
    let Some(file) = Inputs::read(engine, &[], &[path.to_owned()], None)?.lock else {
        return Err(
            Error::usage(format!("{} is not a lock file", path.display()))
                .hint("`gpuenv lock` writes one"),
        );
    };
    let folder = file.path.parent().unwrap_or(&file.path);
    let mut bill = Bill::default();
    for entry in &file.lock.entries {
        let wheels = Vec::from_iter(
            entry
                .wheels
                .iter()
                .map(|wheel| Package::from_locked(wheel, folder)),
        );
        let metadata = fetch_metadata(engine, &wheels)?;
        bill.add(
            &entry.records,
            &Vec::from_iter(wheels.into_iter().zip(metadata)),
        );
    }
    Ok(bill.render())
}

/// A lock has no wheel's licence. That comes from the cache, or from the metadata file beside the
/// wheel (PEP 658), and only otherwise from downloading the wheel.
fn fetch_metadata(engine: &Engine, wheels: &[Package]) -> Result<Vec<String>> {
    let (cache, network) = (
        engine.package_cache(),
        engine.wheel_network(None, &PipOptions::default())?,
    );
    let read = |wheel: &CachedWheel| {
        std::fs::read(wheel.folder.join(&wheel.metadata_folder).join("METADATA"))
            .unwrap_or_default()
    };
    let beside = |file: &WheelFile| {
        let (client, mut url) = network.client_for(&file.url);
        url.set_path(&format!("{}.metadata", url.path()));
        let mut bytes = Vec::new();
        client
            .download(&url, None)
            .ok()?
            .take(MAX_METADATA_SIZE)
            .read_to_end(&mut bytes)
            .ok()?;
        Some(bytes)
    };
    let found = in_parallel(wheels, PARALLEL_REQUESTS, |wheel, _| match &wheel.source {
        Source::Wheel { file, .. } => Ok::<_, Error>(
            cache
                .get_wheel(file)
                .as_ref()
                .map(read)
                .or_else(|| beside(file))
                .ok_or(file.clone()),
        ),
        _ => Ok(Ok(Vec::new())),
    })?;
    let missing = Vec::from_iter(found.iter().filter_map(|metadata| metadata.as_ref().err()));
    let downloaded = get_or_download_wheels(engine, &cache, &network, &missing)?;
    let mut downloaded = downloaded.iter().map(read);
    let texts = found.into_iter().map(|metadata| {
        metadata
            .ok()
            .or_else(|| downloaded.next())
            .unwrap_or_default()
    });
    Ok(texts
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        .collect())
}

impl Bill {
    /// Adds one environment. Each wheel comes with its `METADATA`.
    fn add(&mut self, records: &[RepoDataRecord], wheels: &[(Package, String)]) {
        let of_conda = BTreeMap::from_iter(records.iter().map(|record| {
            (
                record.package_record.name.as_normalized(),
                conda_purl(record),
            )
        }));
        // A wheel's requirement may be met by a conda package.
        let mut of_python = BTreeMap::from_iter(
            of_conda
                .iter()
                .map(|(name, purl)| (normal_name(FACTS.packages.wheel_name(name)), purl.clone())),
        );
        of_python.extend(
            wheels
                .iter()
                .map(|(wheel, _)| (wheel.name.clone(), wheel_purl(wheel))),
        );

        for record in records {
            let package = &record.package_record;
            let component = Component {
                name: package.name.as_normalized(),
                version: Some(package.version.to_string()),
                sha256: package.sha256.map(hex::encode),
                licenses: Vec::from_iter(package.license.as_deref()),
                address: Some(record.url.as_str()),
            };
            let needs = package
                .depends
                .iter()
                .filter_map(|spec| of_conda.get(name_of_spec(spec)));
            self.insert(conda_purl(record), &component, needs);
        }
        for (wheel, metadata) in wheels {
            let component = Component {
                name: &wheel.name,
                version: wheel.version.as_ref().map(ToString::to_string),
                sha256: wheel.source.sha256().map(str::to_owned),
                licenses: wheel_licenses(metadata),
                address: wheel.source.location(),
            };
            let needs = required_names(metadata)
                .into_iter()
                .filter(|name| *name != wheel.name)
                .filter_map(|name| of_python.get(&name));
            self.insert(wheel_purl(wheel), &component, needs);
        }
    }

    fn insert<'a>(
        &mut self,
        purl: String,
        component: &Component<'_>,
        needs: impl Iterator<Item = &'a String>,
    ) {
        let rendered = component.render(&purl);
        self.0
            .entry(purl)
            .or_insert((rendered, BTreeSet::new()))
            .1
            .extend(needs.cloned());
    }

    fn render(self) -> Value {
        json!({
            "bomFormat": "CycloneDX",
            "specVersion": "1.6",
            "version": 1,
            "metadata": {"tools": {"components": [
                {"type": "application", "name": "gpuenv", "version": env!("CARGO_PKG_VERSION")}
            ]}},
            "components": Vec::from_iter(self.0.values().map(|(component, _)| component)),
            "dependencies": Vec::from_iter(self.0.iter().map(|(purl, (_, needs))| json!({"ref": purl, "dependsOn": needs}))),
        })
    }
}

struct Component<'a> {
    name: &'a str,
    version: Option<String>,
    sha256: Option<String>,
    licenses: Vec<&'a str>,
    address: Option<&'a str>,
}

impl Component<'_> {
    fn render(&self, purl: &str) -> Value {
        let licenses: Value = match self.licenses[..] {
            [only] if spdx::Expression::parse(only).is_ok() => json!([{"expression": only}]),
            _ => self
                .licenses
                .iter()
                .map(|name| json!({"license": {"name": name}}))
                .collect(),
        };
        // A path on one machine tells another nothing.
        let address = self
            .address
            .and_then(|text| text.parse::<url::Url>().ok())
            .filter(|url| url.has_host());
        let mut component = json!({
            "type": "library",
            "bom-ref": purl,
            "purl": purl,
            "name": self.name,
            "hashes": Vec::from_iter(self.sha256.iter().map(|hash| json!({"alg": "SHA-256", "content": hash}))),
            "licenses": licenses,
            "externalReferences": Vec::from_iter(address.map(|url| json!({"type": "distribution", "url": public_url(&url)}))),
        });
        if let Some(version) = &self.version {
            component["version"] = json!(version);
        }
        component
    }
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, ENCODED).to_string()
}

fn conda_purl(record: &RepoDataRecord) -> String {
    let package = &record.package_record;
    let channel = record
        .url
        .path_segments()
        .and_then(|segments| segments.rev().nth(2))
        .unwrap_or_default();
    let kind = if record.url.path().ends_with(".conda") {
        "conda"
    } else {
        "tar.bz2"
    };
    let qualifiers = [
        ("build", &*package.build.to_string()),
        ("channel", channel),
        ("subdir", &package.subdir),
        ("type", kind),
    ];
    let qualifiers = qualifiers
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| format!("{name}={}", encode(value)));
    format!(
        "pkg:conda/{}@{}?{}",
        encode(package.name.as_normalized()),
        encode(&package.version.to_string()),
        Vec::from_iter(qualifiers).join("&")
    )
}

fn wheel_purl(wheel: &Package) -> String {
    let mut purl = format!("pkg:pypi/{}", encode(&wheel.name));
    purl.extend(
        wheel
            .version
            .as_ref()
            .map(|version| format!("@{}", encode(&version.to_string()))),
    );
    if let Source::Wheel { file, .. } = &wheel.source {
        purl += &format!("?file_name={}", encode(&file.file_name));
    }
    purl
}

/// Wheels have said it in three ways over the years. The most exact one counts.
fn wheel_licenses(metadata: &str) -> Vec<&str> {
    let field = |name: &'static str| {
        metadata
            .lines()
            .take_while(|line| !line.is_empty())
            .filter_map(move |line| Some(line.strip_prefix(name)?.trim()))
    };
    let stated = field("License:")
        .next()
        .filter(|text| !["", "UNKNOWN"].contains(text) && text.len() <= MAX_LICENSE_NAME_LENGTH);
    let exact = field("License-Expression:")
        .next()
        .or(stated.filter(|text| spdx::Expression::parse(text).is_ok()));
    let classified = Vec::from_iter(
        field("Classifier: License ::")
            .filter_map(|text| text.rsplit(" :: ").next())
            .filter(|name| *name != "OSI Approved"),
    );
    match exact {
        Some(expression) => vec![expression],
        None if classified.is_empty() => Vec::from_iter(stated),
        None => classified,
    }
}
