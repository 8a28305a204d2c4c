//! The Python distributions in an environment, as their `.dist-info` folders describe them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Component, Path, PathBuf},
};

use gpuenv_model::facts::FACTS;
use gpuenv_store::{
    disk,
    distribution::{distribution_name, name_and_version, normal_name},
    error::{Context, DiskError},
    record::dist_name,
    wheel_record,
};
use pep508_rs::PackageName;
use rattler::install::PythonInfo;
use rattler_conda_types::{RepoDataRecord, Subdir};
use rayon::prelude::*;

use crate::environment::{CONDA_META, Environment, InstalledFile};

/// What the `INSTALLER` file says of a wheel that gpuenv has linked.
pub(crate) const INSTALLER_NAME: &str = "gpuenv";
/// The end of both `.dist-info` and `.egg-info`.
const METADATA_MARK: &str = "-info";

#[derive(Debug, Clone)]
pub struct Wheel {
    /// In the normal form: lower case, with hyphens.
    pub name: String,
    pub version: String,
    /// Its metadata, relative to the prefix.
    pub metadata: PathBuf,
    /// The conda package that installed it, if one did.
    pub owner: Option<String>,
}

pub struct WheelOrigin {
    /// A requirement that installs the wheel from there again.
    pub requirement: String,
    /// It is a file, rather than a folder or a repository.
    pub is_archive: bool,
}

/// A conda package, with the names of its metadata folders in `site-packages`.
pub(crate) struct Owner<'a> {
    pub package: &'a str,
    pub metadata_folders: BTreeSet<String>,
}

/// Where the interpreter among these records keeps things.
pub fn python_info(records: &[RepoDataRecord]) -> Option<PythonInfo> {
    let python = records
        .iter()
        .map(|record| &record.package_record)
        .find(|package| package.name.as_normalized() == FACTS.packages.interpreter)?;
    let platform = python.subdir.parse().ok().or(Subdir::current())?;
    PythonInfo::from_python_record(python, platform).ok()
}

impl Environment {
    /// The installed distributions, sorted by name. `records` are the installed conda packages.
    pub fn wheels(&self, records: &[RepoDataRecord]) -> Result<Vec<Wheel>, DiskError> {
        Ok(self.wheels_owned_by(records, &self.metadata_owners(records)?))
    }

    /// The same, and for each wheel that lies over a conda package of its own project, that package.
    pub fn wheels_and_covered(
        &self,
        records: &[RepoDataRecord],
    ) -> Result<(Vec<Wheel>, BTreeMap<String, String>), DiskError> {
        let owners = self.metadata_owners(records)?;
        let wheels = self.wheels_owned_by(records, &owners);
        let from_pip: BTreeSet<_> = wheels
            .iter()
            .filter(|wheel| wheel.owner.is_none())
            .map(|wheel| &wheel.name)
            .collect();
        let held = owners.iter().flat_map(|owner| {
            owner
                .metadata_folders
                .iter()
                .filter_map(|folder| Some((distribution_name(folder)?, owner.package.to_owned())))
        });
        let covered = held
            .filter(|(project, _)| from_pip.contains(project))
            .collect();
        Ok((wheels, covered))
    }

    /// Whether this is a virtual environment, or another Python installation without conda's
    /// records.
    pub fn is_plain_python(&self) -> bool {
        !self.plain_site_packages().is_empty()
    }

    /// The `site-packages` folders, if the prefix has no `conda-meta`.
    fn plain_site_packages(&self) -> Vec<PathBuf> {
        if self.prefix.join(CONDA_META).exists() {
            return Vec::new();
        }
        let mut parents = vec![PathBuf::from("Lib")];
        for library_folder in ["lib", "lib64"] {
            let on_disk = self.prefix.join(library_folder);
            for name in disk::entry_names(&on_disk) {
                if name.starts_with("python") {
                    parents.push(Path::new(library_folder).join(name));
                }
            }
        }
        // `lib64` is often a link to `lib`, and then holds no further folder.
        let mut seen = BTreeSet::new();
        let mut folders = Vec::new();
        for parent in parents {
            let folder = parent.join("site-packages");
            if let Ok(real_folder) = self.prefix.join(&folder).canonicalize()
                && seen.insert(real_folder)
            {
                folders.push(folder);
            }
        }
        folders
    }

    /// The metadata folders that each of these installed conda packages lists.
    pub(crate) fn metadata_owners<'a>(
        &self,
        records: &'a [RepoDataRecord],
    ) -> Result<Vec<Owner<'a>>, DiskError> {
        let Some(python) = python_info(records) else {
            return Ok(Vec::new());
        };
        records
            .par_iter()
            .map(|record| self.metadata_owner(record, &python.site_packages_path))
            .collect()
    }

    fn metadata_owner<'a>(
        &self,
        record: &'a RepoDataRecord,
        site_packages: &Path,
    ) -> Result<Owner<'a>, DiskError> {
        let path = self.meta_path(&format!("{}.json", dist_name(record)));
        // A damaged record need not be text.
        let json = String::from_utf8(fs::read(&path).during("read", &path)?).unwrap_or_default();
        Ok(Owner {
            package: record.package_record.name.as_normalized(),
            metadata_folders: metadata_folders_in_json(&json, site_packages),
        })
    }

    /// The same as [`Self::wheels`], for a caller that has each package's name and files already.
    pub fn wheels_given<'a>(
        &self,
        records: &[RepoDataRecord],
        owned: impl Iterator<Item = (&'a str, &'a [InstalledFile])>,
    ) -> Vec<Wheel> {
        let mut owners = Vec::new();
        if let Some(python) = python_info(records) {
            for (package, files) in owned {
                let metadata_folders = files
                    .iter()
                    .filter_map(|file| metadata_folder_in(&file.path, &python.site_packages_path))
                    .map(str::to_owned)
                    .collect();
                owners.push(Owner {
                    package,
                    metadata_folders,
                });
            }
        }
        self.wheels_owned_by(records, &owners)
    }

    pub(crate) fn wheels_owned_by(
        &self,
        records: &[RepoDataRecord],
        owners: &[Owner<'_>],
    ) -> Vec<Wheel> {
        let folders = match python_info(records) {
            Some(python) => vec![python.site_packages_path],
            None => self.plain_site_packages(),
        };
        let mut wheels = Vec::new();
        for site_packages in folders {
            for entry in disk::entries(&self.prefix.join(&site_packages)) {
                if let Ok(folder_name) = entry.file_name().into_string()
                    && let Some(wheel) = self.wheel_in(&site_packages, &folder_name, owners)
                {
                    wheels.push(wheel);
                }
            }
        }
        wheels.sort_by(|a, b| a.name.cmp(&b.name));
        wheels
    }

    /// The distribution that an entry of `site-packages` describes, if it describes one.
    fn wheel_in(
        &self,
        site_packages: &Path,
        folder_name: &str,
        owners: &[Owner<'_>],
    ) -> Option<Wheel> {
        let (name, version) = name_and_version(folder_name)?;
        let metadata = site_packages.join(folder_name);
        let on_disk = self.prefix.join(&metadata);
        let installer = fs::read_to_string(on_disk.join("INSTALLER")).unwrap_or_default();
        let owner = if installer.trim() == INSTALLER_NAME {
            // It may have replaced a conda package's distribution of the same version.
            None
        } else {
            owners
                .iter()
                .find(|owner| owner.metadata_folders.contains(folder_name))
        };
        if owner.is_none() && is_left_over(&on_disk, &installer) {
            return None;
        }
        Some(Wheel {
            name: normal_name(name),
            version: version.to_owned(),
            metadata,
            owner: owner.map(|owner| owner.package.to_owned()),
        })
    }

    /// Where the wheel came from, if its installer noted an address (PEP 610).
    pub fn wheel_origin(&self, wheel: &Wheel) -> Option<WheelOrigin> {
        let bytes = fs::read(self.metadata_file(wheel, "direct_url.json")).ok()?;
        let origin: serde_json::Value = serde_json::from_slice(&bytes).ok()?;
        let mut url = origin["url"].as_str()?.to_owned();
        if let Some(system) = origin["vcs_info"]["vcs"].as_str() {
            url = format!(
                "{system}+{url}@{}",
                origin["vcs_info"]["commit_id"].as_str()?
            );
        }
        if let Some(subdirectory) = origin["subdirectory"].as_str() {
            url += &format!("#subdirectory={subdirectory}");
        }
        let is_editable = origin["dir_info"]["editable"].as_bool() == Some(true);
        Some(WheelOrigin {
            requirement: if is_editable {
                format!("-e {url}")
            } else {
                format!("{} @ {url}", wheel.name)
            },
            is_archive: origin["archive_info"].is_object(),
        })
    }

    /// Whether gpuenv itself linked it, and no other installer has replaced it since.
    pub fn has_linked(&self, wheel: &Wheel) -> bool {
        fs::read_to_string(self.metadata_file(wheel, "INSTALLER"))
            .is_ok_and(|name| name.trim() == INSTALLER_NAME)
    }

    /// The text of a wheel's `METADATA`, or of an egg's `PKG-INFO`. It is empty if there is none.
    pub fn wheel_metadata(&self, wheel: &Wheel) -> String {
        let bytes = fs::read(self.metadata_file(wheel, "METADATA"))
            .or_else(|_| fs::read(self.metadata_file(wheel, "PKG-INFO")))
            // An `.egg-info` may be that file itself.
            .or_else(|_| fs::read(self.prefix.join(&wheel.metadata)));
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
    }

    /// The names that a wheel requires, for any extra and on any platform.
    pub fn wheel_dependencies(&self, wheel: &Wheel) -> BTreeSet<String> {
        required_names(&self.wheel_metadata(wheel))
    }

    /// The files in a wheel's `RECORD`, relative to the prefix.
    pub fn wheel_files(&self, wheel: &Wheel) -> Vec<String> {
        self.recorded_files(&wheel.metadata)
    }

    fn recorded_files(&self, metadata: &Path) -> Vec<String> {
        let Some(site_packages) = metadata.parent() else {
            return Vec::new();
        };
        let record = fs::read(self.prefix.join(metadata).join("RECORD")).unwrap_or_default();
        files_in_record(&String::from_utf8_lossy(&record), site_packages)
    }

    /// The paths that a distribution lists, and all of its metadata, relative to the prefix.
    pub(crate) fn files_to_uninstall(&self, metadata: &Path) -> Vec<String> {
        let mut files = self.recorded_files(metadata);
        if files.is_empty() {
            // `setup.py install` wrote this list, whose paths start from the metadata folder.
            let list = self.prefix.join(metadata).join("installed-files.txt");
            for line in fs::read_to_string(list).unwrap_or_default().lines() {
                files.extend(join_within_prefix(metadata, line));
            }
        }
        let mut pending = vec![metadata.to_owned()];
        while let Some(path) = pending.pop() {
            let on_disk = self.prefix.join(&path);
            if disk::is_real_folder(&on_disk) {
                pending.extend(disk::entries(&on_disk).map(|entry| path.join(entry.file_name())));
            }
            files.push(path.to_string_lossy().replace('\\', "/"));
        }
        files
    }

    fn metadata_file(&self, wheel: &Wheel, name: &str) -> PathBuf {
        self.prefix.join(&wheel.metadata).join(name)
    }
}

/// The entry of `site-packages` that holds this path, if it may be a distribution's metadata.
pub(crate) fn metadata_folder_in<'a>(path: &'a str, site_packages: &Path) -> Option<&'a str> {
    if !path.contains(METADATA_MARK) {
        return None;
    }
    let below = Path::new(path).strip_prefix(site_packages).ok()?;
    below.iter().next()?.to_str()
}

/// Parses only those strings of a package's record that can name metadata, because parsing all
/// the records of an environment takes longer than installing a wheel.
fn metadata_folders_in_json(json: &str, site_packages: &Path) -> BTreeSet<String> {
    let mut folders = BTreeSet::new();
    for (index, _) in json.match_indices(METADATA_MARK) {
        if let Some(start) = json[..index].rfind('"')
            && let Some(length) = json[index..].find('"')
            && let Ok(path) = serde_json::from_str::<String>(&json[start..=index + length])
        {
            let path = path.replace('\\', "/");
            folders.extend(metadata_folder_in(&path, site_packages).map(str::to_owned));
        }
    }
    folders
}

/// Whether a metadata folder that no conda package owns is only what a removed package left behind.
fn is_left_over(metadata_folder: &Path, installer: &str) -> bool {
    if installer.trim() == "conda" {
        return true;
    }
    match fs::read_dir(metadata_folder) {
        Ok(mut entries) => entries.next().is_none(),
        Err(_) => true,
    }
}

/// The names that a wheel's `METADATA` requires, for any extra and on any platform.
pub fn required_names(metadata: &str) -> BTreeSet<String> {
    metadata
        .lines()
        .filter_map(|line| line.strip_prefix("Requires-Dist:"))
        .filter_map(required_name)
        .collect()
}

/// The normal name at the start of a requirement.
///
/// The rest is not parsed. `pep508_rs::Requirement` refuses versions that installed wheels do
/// hold, such as `>=3.6.*`, and it panics on some malformed names and extras.
fn required_name(requirement: &str) -> Option<String> {
    let ends_name = |c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c);
    let name = requirement.trim_start().split(ends_name).next()?;
    let name: PackageName = name.parse().ok()?;
    Some(name.to_string())
}

/// The paths in a `RECORD`, relative to the prefix. Those outside the prefix are left out.
fn files_in_record(record: &str, site_packages: &Path) -> Vec<String> {
    wheel_record::parse(record)
        .iter()
        .filter_map(|row| join_within_prefix(site_packages, &row.path))
        .collect()
}

/// Joins a path to a folder and works out each `..`. Returns `None` if that leaves the prefix.
pub(crate) fn join_within_prefix(folder: &Path, path: &str) -> Option<String> {
    let mut joined = folder.to_owned();
    for component in Path::new(path).components() {
        match component {
            Component::Normal(part) => joined.push(part),
            Component::CurDir => {}
            Component::ParentDir => {
                let had_parent = joined.pop();
                if !had_parent {
                    return None;
                }
            }
            _ => return None,
        }
    }
    Some(joined.to_str()?.replace('\\', "/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_read_as_csv() {
        let rows = [
            "plain.py,sha256=abc,12",
            r#""with,comma.py",,"#,
            r#""with ""quotes"".py",sha256=abc,3"#,
            "bare,comma.py,,",
            "../../bin/tool,,",
            "../../../outside,,",
            "too,short",
        ];
        assert_eq!(
            files_in_record(&rows.join("\r\n"), Path::new("lib/site")),
            [
                "lib/site/plain.py",
                "lib/site/with,comma.py",
                r#"lib/site/with "quotes".py"#,
                "lib/site/bare,comma.py",
                "bin/tool",
            ]
        );
    }

    #[test]
    fn only_top_level_metadata_is_found_in_a_package_record() {
        let json = r#"{"name": "a-info", "files": [
            "lib/site/a-1.dist-info/RECORD", "lib\\site\\b-1.egg-info", "lib\/site\/c-1.egg-info",
            "lib/site/a/_vendor/d-1.dist-info/RECORD", "other/lib/site/e-1.dist-info/RECORD"
        ]}"#;
        let folders = metadata_folders_in_json(json, Path::new("lib/site"));
        let names: Vec<_> = folders
            .iter()
            .filter_map(|folder| distribution_name(folder))
            .collect();
        assert_eq!(names, ["a", "b", "c"]);
    }

    #[test]
    fn a_virtual_environment_has_wheels() {
        let root = tempfile::tempdir().unwrap();
        let environment = Environment::at(root.path());
        assert!(!environment.is_plain_python());
        let egg = root
            .path()
            .join("lib/python3.12/site-packages/Old_Egg-2.egg-info");
        fs::create_dir_all(&egg).unwrap();
        fs::write(egg.join("PKG-INFO"), "Name: Old_Egg").unwrap();
        #[cfg(unix)]
        std::os::unix::fs::symlink("lib", root.path().join("lib64")).unwrap();

        assert!(environment.is_plain_python());
        let wheels = environment.wheels(&[]).unwrap();
        assert_eq!(wheels.len(), 1);
        assert_eq!(wheels[0].name, "old-egg");
        assert_eq!(environment.wheel_metadata(&wheels[0]), "Name: Old_Egg");

        fs::create_dir(root.path().join(CONDA_META)).unwrap();
        assert!(!environment.is_plain_python());
    }

    #[test]
    fn a_required_name_is_found_in_old_and_new_spellings() {
        for requirement in [
            " Foo_Bar",
            "foo.bar (>=1.0)",
            "foo-bar (1.0)",
            "foo-bar>=3.6.*",
            "foo-bar[extra-]==1; sys_platform == 'linux'",
            "foo-bar @ https://h.test/foo.whl",
        ] {
            assert_eq!(required_name(requirement).as_deref(), Some("foo-bar"));
        }
        assert_eq!(required_name("foo- >=1"), None);
    }
}
