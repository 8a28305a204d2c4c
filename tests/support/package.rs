//! Tiny conda packages.

use rattler_conda_types::Subdir;
use rattler_digest::{Md5, compute_bytes_digest};
use serde_json::{Value, json};

use super::archive::{Member, bzip2_of, sha256, tar_of, zip_of, zstd_of};

/// The platform of the machine that runs the tests, such as `linux-64`.
pub(crate) fn subdir() -> &'static str {
    Subdir::current().unwrap().as_str()
}

/// The description of a package, which [`Package::build`] turns into a file.
pub(crate) struct Package {
    /// `name-version-build`.
    dist: String,
    /// The content of `info/index.json`.
    index: Value,
    members: Vec<Member>,
    /// The entries of `info/paths.json`.
    paths: Vec<Value>,
    is_tar_bz2: bool,
}

pub(crate) struct BuiltPackage {
    pub file_name: String,
    /// Its entry in a channel's repodata.
    pub record: Value,
    pub archive: Vec<u8>,
}

/// A package `name-version-build`, whose one file, `share/NAME/id`, holds that text.
///
/// The digits that end its build string are its build number.
pub(crate) fn package(dist: &str) -> Package {
    let (name_and_version, build) = dist.rsplit_once('-').unwrap();
    let (name, version) = name_and_version.rsplit_once('-').unwrap();
    let build_number: u64 = build.rsplit('_').next().unwrap().parse().unwrap_or(0);
    let empty = Package {
        dist: dist.to_owned(),
        index: json!({
            "name": name,
            "version": version,
            "build": build,
            "build_number": build_number,
            "subdir": subdir(),
            "depends": [],
        }),
        members: Vec::new(),
        paths: Vec::new(),
        is_tar_bz2: false,
    };
    empty.file(&format!("share/{name}/id"), dist)
}

impl Package {
    /// Sets a key of `index.json`, and so of the package's record.
    pub(crate) fn with(mut self, key: &str, value: Value) -> Self {
        self.index[key] = value;
        self
    }

    pub(crate) fn needs(self, specs: &[&str]) -> Self {
        self.with("depends", json!(specs))
    }

    /// Makes it a `.tar.bz2` instead of a `.conda`.
    pub(crate) fn old_format(mut self) -> Self {
        self.is_tar_bz2 = true;
        self
    }

    /// Adds a file that `paths.json` does not list.
    pub(crate) fn unlisted_file(mut self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.members.push(Member::file(path, content));
        self
    }

    pub(crate) fn file(mut self, path: &str, content: impl AsRef<[u8]>) -> Self {
        let bytes = content.as_ref();
        self.paths.push(json!({
            "_path": path,
            "path_type": "hardlink",
            "sha256": sha256(bytes),
            "size_in_bytes": bytes.len(),
        }));
        self.unlisted_file(path, bytes)
    }

    pub(crate) fn link(mut self, path: &str, target: &str) -> Self {
        self.paths
            .push(json!({"_path": path, "path_type": "softlink"}));
        self.members.push(Member::link(path, target));
        self
    }

    /// Sets a key of the entry in `paths.json` for the file that was added last.
    pub(crate) fn listed_with(mut self, key: &str, value: &str) -> Self {
        self.paths.last_mut().unwrap()[key] = json!(value);
        self
    }

    /// Adds a console script, written as `command = module:function`.
    pub(crate) fn entry_point(self, entry_point: &str) -> Self {
        let link_json = json!({
            "noarch": {"type": "python", "entry_points": [entry_point]},
            "package_metadata_version": 1,
        });
        self.unlisted_file("info/link.json", link_json.to_string())
    }

    pub(crate) fn build(&self) -> BuiltPackage {
        let extension = if self.is_tar_bz2 { "tar.bz2" } else { "conda" };
        let archive = self.archive();
        let mut record = self.index.clone();
        record["sha256"] = json!(sha256(&archive));
        record["md5"] = json!(hex::encode(compute_bytes_digest::<Md5>(&archive)));
        // A test may have set another size, to pass a small package off as a large one.
        if record.get("size").is_none() {
            record["size"] = json!(archive.len());
        }
        BuiltPackage {
            file_name: format!("{}.{extension}", self.dist),
            record,
            archive,
        }
    }

    fn archive(&self) -> Vec<u8> {
        let paths = json!({"paths_version": 1, "paths": self.paths});
        let info = [
            Member::file("info/index.json", self.index.to_string()),
            Member::file("info/paths.json", paths.to_string()),
        ];
        if self.is_tar_bz2 {
            let mut members = info.to_vec();
            members.extend_from_slice(&self.members);
            return bzip2_of(&tar_of(&members));
        }
        let dist = &self.dist;
        zip_of(&[
            (
                format!("pkg-{dist}.tar.zst"),
                zstd_of(&tar_of(&self.members)),
            ),
            (format!("info-{dist}.tar.zst"), zstd_of(&tar_of(&info))),
        ])
    }
}
