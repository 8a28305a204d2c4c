//! A Python distribution as a resolver or a lock names it.

use std::fs;

use gpuenv_index::name_of_spec;
use gpuenv_manifest::{Address, lock::LockedWheel};
use gpuenv_model::facts::FACTS;
use gpuenv_prefix::state::StoredWheel;
use gpuenv_store::{CachedPackage, WheelFile, distribution::normal_name};
use pep440_rs::Version;
use percent_encoding::percent_decode_str;
use rattler_conda_types::RepoDataRecord;
use url::Url;

#[derive(Debug, Clone, PartialEq)]
pub struct Package {
    /// In the normal form.
    pub name: String,
    /// `None` for a source whose version is only known once it is built.
    pub version: Option<Version>,
    pub source: Source,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    /// It `is_direct` if the user gave its address, rather than an index.
    Wheel { file: WheelFile, is_direct: bool },
    /// A source archive, a repository or a folder, by its URL.
    Build {
        location: String,
        sha256: Option<String>,
        is_editable: bool,
    },
    /// It is in the environment already, and stays.
    Installed,
    /// A conda package supplies it.
    Conda,
}

impl Source {
    /// A file or a repository, by its URL.
    pub(crate) fn at(location: &str, sha256: Option<String>, is_direct: bool) -> Self {
        if let Ok(url) = location.parse::<Url>() {
            let file_name = file_name(&url);
            if file_name.ends_with(".whl") {
                return Self::Wheel {
                    file: WheelFile {
                        url,
                        file_name,
                        sha256,
                        size: None,
                    },
                    is_direct,
                };
            }
        }
        Self::Build {
            location: location.to_owned(),
            sha256,
            is_editable: false,
        }
    }

    pub fn location(&self) -> Option<&str> {
        match self {
            Self::Wheel { file, .. } => Some(file.url.as_str()),
            Self::Build { location, .. } => Some(location),
            Self::Installed | Self::Conda => None,
        }
    }

    pub fn sha256(&self) -> Option<&str> {
        match self {
            Self::Wheel { file, .. } => file.sha256.as_deref(),
            Self::Build { sha256, .. } => sha256.as_deref(),
            Self::Installed | Self::Conda => None,
        }
    }
}

/// The last part of a URL's path, as it would be named on disk.
pub(crate) fn file_name(url: &Url) -> String {
    let last = url.path().rsplit('/').next().unwrap_or_default();
    percent_decode_str(last).decode_utf8_lossy().into_owned()
}

/// What follows the `+` of a version such as `2.7.0+cu126`.
pub(crate) fn local_part(version: &Version) -> Option<String> {
    version
        .to_string()
        .split_once('+')
        .map(|(_, local)| local.to_owned())
}

/// Whether PyTorch's indexes hold this project in several variants.
pub(crate) fn is_pytorchs(name: &str) -> bool {
    FACTS.packages.indexed_wheels.contains(name)
}

impl Package {
    /// Whether it has to be installed.
    pub fn is_new(&self) -> bool {
        matches!(self.source, Source::Wheel { .. } | Source::Build { .. })
    }

    /// "torch 2.7.0+cu126".
    pub fn label(&self) -> String {
        match &self.version {
            Some(version) => format!("{} {version}", self.name),
            None => self.name.clone(),
        }
    }

    pub(crate) fn local_part(&self) -> Option<String> {
        local_part(self.version.as_ref()?)
    }

    /// The version that all the variants of one release share.
    pub(crate) fn release(&self) -> Option<Version> {
        self.version.clone().map(Version::without_local)
    }

    pub fn from_stored(stored: &StoredWheel) -> Self {
        let mut source = Source::at(
            &Address::with_tokens(&stored.location),
            stored.sha256.clone(),
            false,
        );
        if let Source::Build { is_editable, .. } = &mut source {
            *is_editable = stored.is_editable;
        }
        Self {
            name: stored.name.clone(),
            version: stored.version.as_ref().and_then(|text| text.parse().ok()),
            source,
        }
    }

    /// A lock's relative paths start from its `folder`.
    pub fn from_locked(locked: &LockedWheel, folder: &std::path::Path) -> Self {
        let mut location = locked.location.clone();
        if !location.contains("://")
            && let Ok(path) = gpuenv_manifest::absolute_path(&folder.join(&location))
            && let Ok(url) = Url::from_file_path(path)
        {
            location = url.into();
        }
        Self::from_stored(&StoredWheel {
            name: locked.name.clone(),
            version: locked.version.clone(),
            location,
            sha256: locked.sha256.clone(),
            is_editable: locked.is_editable,
        })
    }

    /// Without credentials. `None` if it has no address.
    pub(crate) fn to_stored(&self) -> Option<StoredWheel> {
        Some(StoredWheel {
            name: self.name.clone(),
            version: self.version.as_ref().map(ToString::to_string),
            location: Address::public(self.source.location()?),
            sha256: self.source.sha256().map(str::to_owned),
            is_editable: matches!(
                self.source,
                Source::Build {
                    is_editable: true,
                    ..
                }
            ),
        })
    }

    /// Local files become paths, relative ones if they lie below the lock's `folder`.
    pub fn to_locked(&self, folder: &std::path::Path) -> Option<LockedWheel> {
        let StoredWheel {
            name,
            version,
            mut location,
            sha256,
            is_editable,
        } = self.to_stored()?;
        if location.starts_with("file:")
            && let Ok(path) = location.parse::<Url>().ok()?.to_file_path()
        {
            let portable = match path.strip_prefix(folder) {
                Ok(inner) => std::path::Path::new(".").join(inner),
                Err(_) => path,
            };
            location = portable.to_string_lossy().into_owned();
        }
        Some(LockedWheel {
            name,
            version,
            location,
            sha256,
            is_editable,
        })
    }
}

/// A Python distribution that a conda package holds.
#[derive(Debug, Clone, PartialEq)]
pub struct CondaDistribution {
    pub name: String,
    pub(crate) version: Version,
    /// The conda package's name.
    pub(crate) package: String,
    /// Its core metadata. It is empty where that is not at hand.
    pub(crate) metadata: String,
    /// It is not installed yet, but comes with the same change as the wheels.
    pub(crate) is_arriving: bool,
}

impl CondaDistribution {
    /// The conda package's name.
    pub fn package(&self) -> &str {
        &self.package
    }

    pub fn is_arriving(&self) -> bool {
        self.is_arriving
    }

    /// What a package that has not been downloaded most likely holds.
    pub fn guess(record: &RepoDataRecord) -> Option<Self> {
        let facts = &FACTS.packages;
        let record = &record.package_record;
        if !record
            .depends
            .iter()
            .any(|spec| name_of_spec(spec) == facts.interpreter)
        {
            return None;
        }
        let package = record.name.as_normalized();
        Some(Self {
            name: normal_name(facts.wheel_name(package)),
            version: record
                .version
                .to_string()
                .parse::<Version>()
                .ok()?
                .without_local(),
            package: package.to_owned(),
            metadata: String::new(),
            is_arriving: true,
        })
    }

    /// What a downloaded package really holds.
    pub fn read(record: &RepoDataRecord, package: &CachedPackage) -> Vec<Self> {
        let describe = |path: std::path::PathBuf| {
            // An egg's metadata may be a file in place of a folder.
            let is_inside = path.ends_with("METADATA") || path.ends_with("PKG-INFO");
            let entry = if is_inside { path.parent()? } else { &path };
            if !entry.parent()?.ends_with("site-packages") {
                return None;
            }
            let entry_name = entry.file_name()?.to_str()?;
            let stem = entry_name
                .strip_suffix(".dist-info")
                .or(entry_name.strip_suffix(".egg-info"))?;
            let mut parts = stem.split('-');
            Some(Self {
                name: normal_name(parts.next()?),
                version: parts.next()?.parse::<Version>().ok()?.without_local(),
                package: record.package_record.name.as_normalized().to_owned(),
                metadata: fs::read_to_string(&path).unwrap_or_default(),
                is_arriving: true,
            })
        };
        package.regular_files().filter_map(describe).collect()
    }
}
