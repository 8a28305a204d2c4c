//! Packages as JSON and as text.

use gpuenv_channel::ChannelNames;
use gpuenv_engine::{Result, platform_of};
use gpuenv_model::{CudaVersion, Variant};
use gpuenv_prefix::wheels::Wheel;
use gpuenv_solve::graph::name_of;
use rattler_conda_types::{GenericVirtualPackage, PackageRecord, RepoDataRecord};
use serde_json::{Value, json};

/// conda's keys, with conda's meanings.
pub(crate) fn package_json(record: &RepoDataRecord, names: &ChannelNames<'_>) -> Value {
    let package = &record.package_record;
    json!({
        "name": name_of(record),
        "version": package.version.to_string(),
        "build": package.build.as_str(),
        "build_string": package.build.as_str(),
        "build_number": package.build_number,
        "channel": names.name_for(record),
        "base_url": record.channel.as_deref().map(|url| url.trim_end_matches('/')),
        "platform": package.subdir,
        "subdir": package.subdir,
        "dist_name": gpuenv_store::dist_name(record),
        "fn": record.identifier.to_string(),
        "url": record.url.as_str(),
        "sha256": package.sha256.map(hex::encode),
        "size": package.size,
    })
}

/// Every field of the package's repodata, and then the keys that all our packages have.
pub(crate) fn whole_record_json(record: &RepoDataRecord, names: &ChannelNames<'_>) -> Value {
    let mut whole = json!(record.package_record);
    add_fields(&mut whole, package_json(record, names));
    whole
}

/// Both are objects, and the fields of `more` win.
pub(crate) fn add_fields(object: &mut Value, more: Value) {
    if let (Value::Object(fields), Value::Object(more)) = (object, more) {
        fields.extend(more);
    }
}

/// The keys of [`package_json`], with the values that conda gives a package from pip.
pub(crate) fn wheel_json(Wheel { name, version, .. }: &Wheel) -> Value {
    json!({
        "name": name,
        "version": version,
        "build": "pypi_0",
        "build_string": "pypi_0",
        "build_number": 0,
        "channel": "pypi",
        "base_url": null,
        "platform": "pypi",
        "subdir": "pypi",
        "dist_name": format!("{name}-{version}-pypi_0"),
        "fn": null,
        "url": null,
        "sha256": null,
        "size": null,
    })
}

/// "CPU", "CUDA 12.9", or nothing for a build that is the same everywhere.
pub(crate) fn variant_label(variant: Variant, toolkit: Option<CudaVersion>) -> String {
    match (variant, toolkit) {
        (Variant::Neutral, _) => String::new(),
        (Variant::CUDA, Some(toolkit)) => format!("{variant} {toolkit}"),
        _ => variant.to_string(),
    }
}

/// "__cuda=12.4=0".
pub(crate) fn virtual_package(package: &GenericVirtualPackage) -> String {
    let name = package.name.as_normalized();
    format!("{name}={}={}", package.version, package.build_string)
}

/// The hash that follows each URL of an explicit list.
#[derive(Clone, Copy)]
pub(crate) enum ListedHash {
    None,
    Md5,
    Sha256,
}

/// An `@EXPLICIT` list, dependencies first.
pub(crate) fn explicit_list(records: Vec<RepoDataRecord>, hash: ListedHash) -> Result<String> {
    let platform = platform_of(&records, None)?;
    let mut text = format!(
        "# To recreate: gpuenv create -n NAME -f THIS_FILE\n# platform: {platform}\n@EXPLICIT"
    );
    for record in PackageRecord::sort_topologically(records) {
        let digest = match hash {
            ListedHash::None => None,
            ListedHash::Md5 => record.package_record.md5.map(hex::encode),
            ListedHash::Sha256 => record.package_record.sha256.map(hex::encode),
        };
        text += &format!("\n{}", record.url);
        if let Some(digest) = digest {
            text += &format!("#{digest}");
        }
    }
    Ok(text)
}
