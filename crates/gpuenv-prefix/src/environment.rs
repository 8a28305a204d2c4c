//! Reads a conda environment (CEP 32), whichever tool made it.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs, io,
    path::{Path, PathBuf},
};

use gpuenv_store::{
    disk::{is_same_inode, read_optional, was_never_written},
    error::{Context, DiskError},
    record::{dist_name, is_damaged_record, placeholder, read_record},
};
use rattler_conda_types::RepoDataRecord;
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Value;

/// The folder of an environment that holds its records.
pub(crate) const CONDA_META: &str = "conda-meta";
/// The file in `conda-meta` that lists the revisions.
pub(crate) const HISTORY_FILE: &str = "history";
/// The file in `conda-meta` in which conda keeps the user's variables.
pub(crate) const CONDA_STATE_FILE: &str = "state";
/// If the state holds a secret, and so is closed to other users, they read this copy without it.
pub(crate) const PUBLIC_VARIABLES_FILE: &str = "gpuenv/public-variables-1.json";

/// The file in `conda-meta` that lists the specs which every change must keep to.
pub(crate) const PINNED_FILE: &str = "pinned";
/// The folder in `conda-meta` that holds what gpuenv adds to conda's files.
pub(crate) const OWN_FOLDER: &str = "gpuenv";

/// The file in `conda-meta` that holds the path which was written into the environment's files.
pub(crate) const PREFIX_FILE: &str = "gpuenv/prefix-1";

/// The names of gpuenv's lock file and work folder in a prefix start with this.
pub(crate) const WORKING_FILE_PREFIX: &str = ".gpuenv-";

/// The value that conda stores for a variable that the user has unset.
const UNSET_MARKER: &str = "***unset***";

/// Whether a path is one of the environment's records or of gpuenv's working files.
pub(crate) fn is_bookkeeping_path(path: &str) -> bool {
    path.split('/').next() == Some(CONDA_META) || path.starts_with(WORKING_FILE_PREFIX)
}

/// The place of an environment, which need not exist.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Environment {
    pub prefix: PathBuf,
    /// Where it will lie in an image, if it is only put together at `prefix`.
    pub image_prefix: Option<PathBuf>,
}

/// A file as a package's record lists it.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct InstalledFile {
    #[serde(rename = "_path")]
    pub path: String,
    pub path_type: String,
    pub sha256: Option<String>,
    pub sha256_in_prefix: Option<String>,
    pub size_in_bytes: Option<u64>,
    pub prefix_placeholder: Option<String>,
}

/// The two lists of files in a package's record.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Listing {
    files: Option<Vec<String>>,
    paths_data: Option<Paths>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Paths {
    paths: Vec<InstalledFile>,
}

impl Environment {
    pub fn at(prefix: impl Into<PathBuf>) -> Self {
        Self {
            prefix: prefix.into(),
            image_prefix: None,
        }
    }

    /// The path that is written into its files, and by which its programs know it.
    pub fn final_prefix(&self) -> &Path {
        self.image_prefix.as_ref().unwrap_or(&self.prefix)
    }

    /// The text with the final prefix wherever it names the present one.
    pub(crate) fn with_final_prefix(&self, text: &str) -> String {
        text.replace(
            &*self.prefix.to_string_lossy(),
            &self.final_prefix().to_string_lossy(),
        )
    }

    pub(crate) fn meta_folder(&self) -> PathBuf {
        self.prefix.join(CONDA_META)
    }

    /// The path of a file in `conda-meta`.
    pub(crate) fn meta_path(&self, name: &str) -> PathBuf {
        self.meta_folder().join(name)
    }

    pub(crate) fn own_folder(&self) -> PathBuf {
        self.meta_path(OWN_FOLDER)
    }

    /// The path that its programs know it by, if it has been copied or moved away from there.
    pub fn moved_from(&self) -> Option<PathBuf> {
        let original = PathBuf::from(fs::read_to_string(self.meta_path(PREFIX_FILE)).ok()?);
        // A link or a second mount gives the same folder another path.
        let is_same_folder = || match (fs::metadata(&original), fs::metadata(&self.prefix)) {
            (Ok(there), Ok(here)) => is_same_inode(&there, &here),
            _ => false,
        };
        (original.is_absolute() && original != self.prefix && !is_same_folder()).then_some(original)
    }

    pub fn exists(&self) -> bool {
        self.meta_path(HISTORY_FILE).is_file()
            || self.dist_names().is_ok_and(|names| !names.is_empty())
    }

    /// The `name-version-build` of each package, from the file names alone.
    pub fn dist_names(&self) -> Result<Vec<String>, DiskError> {
        let folder = self.meta_folder();
        let entries = fs::read_dir(&folder).during("read", &folder)?;
        Ok(entries
            .flatten()
            .filter_map(|entry| dist_name_of_file(&entry.file_name()))
            .collect())
    }

    /// The installed packages, sorted by name.
    pub fn records(&self) -> Result<Vec<RepoDataRecord>, DiskError> {
        self.records_by(|dist| self.record(dist))
    }

    /// The same, with a [placeholder](is_damaged_record) for each record that is damaged.
    pub fn records_despite_damage(&self) -> Result<Vec<RepoDataRecord>, DiskError> {
        self.records_by(|dist| match self.record(dist) {
            Err(damage @ DiskError::Unreadable { .. }) => placeholder(dist).ok_or(damage),
            outcome => outcome,
        })
    }

    fn records_by(
        &self,
        read: impl Fn(&str) -> Result<RepoDataRecord, DiskError> + Sync,
    ) -> Result<Vec<RepoDataRecord>, DiskError> {
        let mut records: Vec<_> = self
            .dist_names()?
            .par_iter()
            .map(|dist| read(dist))
            .collect::<Result<_, _>>()?;
        records.sort_by(|a, b| a.package_record.name.cmp(&b.package_record.name));
        Ok(records)
    }

    /// The installed package with this `name-version-build`.
    pub fn record(&self, dist: &str) -> Result<RepoDataRecord, DiskError> {
        read_record(&self.meta_path(&format!("{dist}.json")), dist)
    }

    /// The files that an installed package brought.
    pub fn files(&self, record: &RepoDataRecord) -> Result<Vec<InstalledFile>, DiskError> {
        if is_damaged_record(record) {
            return Ok(Vec::new());
        }
        files_in_record(&self.meta_path(&format!("{}.json", dist_name(record))))
    }

    /// The specs in `conda-meta/pinned`.
    pub fn pins(&self) -> Result<Vec<String>, DiskError> {
        const BYTE_ORDER_MARK: char = '\u{feff}';
        let bytes = read_optional(&self.meta_path(PINNED_FILE))?.unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let mut pins = Vec::new();
        for line in text.trim_start_matches(BYTE_ORDER_MARK).lines() {
            let before_comment = line.split('#').next().unwrap_or_default().trim();
            if !before_comment.is_empty() {
                pins.push(before_comment.to_owned());
            }
        }
        Ok(pins)
    }

    /// If the environment is frozen (CEP 22), the message that goes with that, which may be empty.
    pub fn frozen(&self) -> Option<String> {
        let bytes = fs::read(self.meta_path("frozen")).ok()?;
        let marker: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        Some(marker["message"].as_str().unwrap_or_default().to_owned())
    }

    /// The variables that the user set for this environment.
    pub fn variables(&self) -> Result<BTreeMap<String, String>, DiskError> {
        match self.conda_state() {
            Ok(state) => Ok(variables_in(&state["env_vars"])),
            Err(DiskError::Io { cause, .. }) if cause.kind() == io::ErrorKind::PermissionDenied => {
                let path = self.meta_path(PUBLIC_VARIABLES_FILE);
                let bytes = fs::read(&path)
                    .map_err(|_| cause)
                    .during("read", &self.meta_path(CONDA_STATE_FILE))?;
                serde_json::from_slice(&bytes).map_err(|error| DiskError::unreadable(&path, error))
            }
            Err(error) => Err(error),
        }
    }

    /// The content of `conda-meta/state` with these variables in place of its own.
    pub(crate) fn conda_state_with(
        &self,
        variables: BTreeMap<String, String>,
    ) -> Result<Vec<u8>, DiskError> {
        let mut state = self.conda_state()?;
        state["env_vars"] = variables.into_iter().collect();
        Ok(state.to_string().into_bytes())
    }

    /// The JSON object in `conda-meta/state`, or null if there is none.
    fn conda_state(&self) -> Result<Value, DiskError> {
        let path = self.meta_path(CONDA_STATE_FILE);
        let bytes = read_optional(&path)?.unwrap_or_default();
        if was_never_written(&bytes) {
            return Ok(Value::Null);
        }
        match serde_json::from_slice::<Value>(&bytes) {
            Ok(state) if state.is_object() => Ok(state),
            Ok(_) => Ok(Value::Null),
            Err(error) => Err(DiskError::unreadable(&path, error)),
        }
    }
}

impl Listing {
    /// Takes the paths from `files` and the details from `paths_data`. The paths in `paths_data`
    /// cannot be trusted, because conda describes a noarch file under its path in the package.
    fn into_files(self) -> Vec<InstalledFile> {
        let described = self.paths_data.unwrap_or_default().paths;
        let paths = self.files.unwrap_or_default();
        if paths.is_empty() {
            return described;
        }
        let mut details_by_path: BTreeMap<String, InstalledFile> = described
            .into_iter()
            .map(|file| (file.path.clone(), file))
            .collect();
        let mut files = Vec::with_capacity(paths.len());
        for path in paths {
            let mut details = details_by_path.remove(&path);
            if details.is_none()
                && let Some(index) = path.find("site-packages/")
            {
                details = details_by_path.remove(&path[index..]);
            }
            files.push(InstalledFile {
                path: path.replace('\\', "/"),
                ..details.unwrap_or_default()
            });
        }
        files
    }
}

/// The files that the package's record at this path lists.
pub(crate) fn files_in_record(path: &Path) -> Result<Vec<InstalledFile>, DiskError> {
    let bytes = fs::read(path).during("read", path)?;
    let listing: Listing =
        serde_json::from_slice(&bytes).map_err(|error| DiskError::unreadable(path, error))?;
    Ok(listing.into_files())
}

/// The stem of a file in `conda-meta`, if the file is a package's record.
fn dist_name_of_file(file_name: &OsStr) -> Option<String> {
    let stem = file_name.to_str()?.strip_suffix(".json")?;
    let has_three_parts = stem.matches('-').count() >= 2;
    if has_three_parts && !stem.starts_with('.') {
        Some(stem.to_owned())
    } else {
        None
    }
}

/// The variables that a JSON object sets. Any other JSON value sets none.
pub(crate) fn variables_in(object: &Value) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    let Some(object) = object.as_object() else {
        return variables;
    };
    for (name, value) in object {
        let text = match value.as_str() {
            Some(UNSET_MARKER) => continue,
            Some(text) => text.to_owned(),
            None => value.to_string(),
        };
        variables.insert(name.clone(), text);
    }
    variables
}
