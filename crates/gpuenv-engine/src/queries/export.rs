//! An environment as a file that makes it again.

use gpuenv_manifest::{Address, EnvironmentFile, secrets::with_references};
use gpuenv_model::{Target, Variant, Warning, WarningCode, facts::FACTS};
use gpuenv_prefix::{Environment, activation::asks_for_nvcc};
use gpuenv_pypi::InstalledWheels;
use gpuenv_solve::{
    Kinds, Spec,
    graph::{name_of, unexplained},
    markers::Marker,
};
use rattler_conda_types::RepoDataRecord;

use crate::{
    channels::{DEFAULT_CHANNEL, NO_DEFAULTS},
    engine::Engine,
    environments::InstalledState,
    error::Result,
    records::toolkit_of,
    toolchain::without_toolchain,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExportForm {
    /// Every package with its version and build.
    Exact,
    /// Every package with its version.
    WithoutBuilds,
    /// Only what was asked for.
    FromHistory,
    /// What was asked for, at the installed versions, with nothing of this platform or its GPU.
    Portable,
    /// As `Exact`, but without wheels, for a caller that will list the records' URLs.
    Explicit,
}

/// The file, and the records that it was made from.
pub fn export(
    engine: &Engine,
    environment: &Environment,
    form: ExportForm,
) -> Result<(EnvironmentFile, Vec<RepoDataRecord>)> {
    let _read_guard = engine.read_guard(environment)?;
    let mut installed = InstalledState::read(environment)?;
    let variables = environment.variables()?;
    // The variable brings the toolchain that suits each machine.
    if form == ExportForm::Portable && asks_for_nvcc(&variables) {
        installed.records = without_toolchain(&installed.records, &installed.specs);
    }
    let mut file = EnvironmentFile {
        name: engine.environments().name_of(&environment.prefix),
        prefix: Some(environment.prefix.display().to_string()),
        channels: channels(engine, &installed.records)?,
        specs: specs(engine, &installed, form),
        variables: with_references(&variables),
        pip: Vec::from_iter(
            pip_lines(engine, environment, &installed.records, form)?.map(|lines| {
                lines
                    .iter()
                    .map(|line| Address::public_line(line))
                    .collect()
            }),
        ),
        ..EnvironmentFile::default()
    };
    if form == ExportForm::Portable {
        file.prefix = None;
    }
    Ok((file, installed.records))
}

fn channels(engine: &Engine, records: &[RepoDataRecord]) -> Result<Vec<String>> {
    let names = engine.channel_names()?;
    let mut channels = Vec::new();
    for record in records {
        let channel = names.name_for(record);
        if !channels.contains(&channel) {
            channels.push(channel);
        }
    }
    // A special channel only has an effect if it comes before the general one.
    channels.sort_by_key(|channel| channel == DEFAULT_CHANNEL);
    channels.push(NO_DEFAULTS.into());
    Ok(channels)
}

fn specs(engine: &Engine, installed: &InstalledState, form: ExportForm) -> Vec<String> {
    let with_version =
        |record: &RepoDataRecord| format!("{}={}", name_of(record), record.package_record.version);
    let with_build = |record: &RepoDataRecord| {
        format!("{}={}", with_version(record), record.package_record.build)
    };
    let mut specs: Vec<_> = match form {
        ExportForm::Exact | ExportForm::Explicit => {
            return installed.records.iter().map(with_build).collect();
        }
        ExportForm::Portable => return portable_specs(engine, installed),
        ExportForm::WithoutBuilds => installed.records.iter().map(with_version).collect(),
        ExportForm::FromHistory => installed.specs.iter().map(ToString::to_string).collect(),
    };
    if !specs.iter().any(|text| states_target(text)) {
        specs.extend(marker(installed));
    }
    specs
}

/// Markers are left out too, so that each machine gets the variants that suit it.
fn portable_specs(engine: &Engine, installed: &InstalledState) -> Vec<String> {
    let InstalledState { records, specs, .. } = installed;
    // Nothing else would bring these, which came from a list, a lock or another tool.
    let unrequested = unexplained(records, specs.iter().map(|spec| spec.name.as_str()));
    let mut portable = Vec::new();
    let mut left_out = Vec::new();
    for record in records {
        let name = name_of(record);
        let spec = specs.iter().find(|spec| spec.name == name);
        let is_marker = name.parse().is_ok_and(|spec| Marker::of(&spec).is_some());
        if is_marker || (spec.is_none() && !unrequested.contains(&name)) {
            continue;
        }
        let facts = &FACTS.packages;
        if facts.system_of(name).is_some() || name.starts_with('_') {
            left_out.push(name);
            continue;
        }
        let pinned = format!("{name}={}", record.package_record.version);
        portable.push(match spec.and_then(|spec| spec.text.rsplit_once("::")) {
            Some((channel, _)) => {
                let subdir = format!("/{}", record.package_record.subdir);
                format!("{}::{pinned}", channel.trim_end_matches(&subdir))
            }
            None => pinned,
        });
    }
    if !left_out.is_empty() {
        let message = format!(
            "these packages are particular to this system, and are left out: {}",
            left_out.join(", ")
        );
        engine.warn(Warning::new(WarningCode::NotPortable, message));
    }
    portable
}

fn states_target(text: &str) -> bool {
    let marker = text.parse::<Spec>().ok().and_then(|spec| Marker::of(&spec));
    marker.is_some_and(|marker| marker == Marker::Cpu || marker.version().is_some())
}

/// The marker that makes another machine choose the same variants.
fn marker(installed: &InstalledState) -> Option<String> {
    let facts = &FACTS.packages;
    if let Some(toolkit) = toolkit_of(&installed.records) {
        let name = installed
            .records
            .iter()
            .map(name_of)
            .find(|name| facts.is_version_marker(name));
        return Some(format!(
            "{}={toolkit}",
            name.unwrap_or(&facts.version_marker)
        ));
    }
    let kinds = Kinds::of(&installed.records);
    let is_for_cpu = kinds.has(Variant::Cpu) || installed.targets.stated == Some(Target::None);
    if is_for_cpu
        && !kinds.has(Variant::CUDA)
        && !installed
            .targets
            .solved_for
            .as_ref()
            .is_some_and(|target| matches!(target, Target::Rocm(_)))
    {
        Some(facts.cpu_marker.clone())
    } else {
        None
    }
}

/// `None` if the file gets no pip section.
fn pip_lines(
    engine: &Engine,
    environment: &Environment,
    records: &[RepoDataRecord],
    form: ExportForm,
) -> Result<Option<Vec<String>>> {
    let installed = InstalledWheels::read(environment, records)?;
    let count = installed.names().count();
    Ok(match form {
        _ if count == 0 => None,
        ExportForm::FromHistory => Some(installed.requested_lines()),
        ExportForm::Portable => Some(installed.portable_lines()),
        ExportForm::Exact | ExportForm::WithoutBuilds => Some(installed.exact_lines()),
        ExportForm::Explicit => {
            let noun = if count == 1 { "package" } else { "packages" };
            let message = format!("this form leaves out {count} {noun} from pip");
            engine.warn(Warning::new(WarningCode::PipLeftOut, message));
            None
        }
    })
}
