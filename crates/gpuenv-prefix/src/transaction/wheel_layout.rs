//! Where each file of a wheel goes, and the files that installing it adds.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use gpuenv_store::{
    cache::{
        cached_package::{CachedWheel, split_data_path},
        contents::Entry,
    },
    error::{Context, DiskError},
    relative_path::{depth, join, parent, split},
    wheel_record::{self, RecordRow},
};
use rattler::install::{PythonInfo, get_windows_launcher};
use rattler_conda_types::Subdir;
use rattler_digest::{Sha256, compute_bytes_digest};
use rustc_hash::FxHashSet;
use serde_json::json;

use super::{
    changes::WheelToLink,
    clobber::Claim,
    launchers::{entry_points, shebang::python_shebang},
    layout::with_forward_slashes,
};
use crate::wheels::INSTALLER_NAME;

/// A script that starts like this is to run with the environment's Python.
const PYTHON_SHEBANG: &[u8] = b"#!python";
/// These are the installer's to write, whatever the wheel holds.
const INSTALLER_FILES: [&str; 4] = ["INSTALLER", "REQUESTED", "direct_url.json", "RECORD"];

/// The places in an environment that wheels install into. Folders are relative to the prefix.
pub(super) struct Scheme {
    pub site_packages: String,
    scripts: String,
    headers: String,
    shebang: String,
    /// On Windows, the program that starts the script beside it.
    launcher: Option<&'static [u8]>,
}

/// The files that one wheel brings.
pub(super) struct WheelLayout<'a> {
    pub wheel: &'a CachedWheel,
    pub files: Vec<PlannedWheelFile<'a>>,
}

pub(super) struct PlannedWheelFile<'a> {
    /// Relative to the prefix.
    pub listed_path: String,
    /// The path with links followed. It is empty until they have been.
    pub real_path: String,
    pub content: WheelContent<'a>,
    /// A later wheel has a file at the same real path.
    pub is_overridden: bool,
}

pub(super) enum WheelContent<'a> {
    /// `member` is the path within the wheel.
    Cached {
        member: &'a str,
        entry: &'a Entry,
    },
    Script(Vec<u8>),
    Metadata(Vec<u8>),
}

impl WheelContent<'_> {
    pub(super) fn sha256(&self) -> Option<[u8; 32]> {
        match self {
            Self::Cached { entry, .. } => entry.sha256,
            Self::Script(bytes) | Self::Metadata(bytes) => {
                Some(compute_bytes_digest::<Sha256>(bytes).into())
            }
        }
    }

    pub(super) fn size(&self) -> u64 {
        match self {
            Self::Cached { entry, .. } => entry.size,
            Self::Script(bytes) | Self::Metadata(bytes) => bytes.len() as u64,
        }
    }
}

impl Scheme {
    pub(super) fn new(python: &PythonInfo, prefix: &str) -> Self {
        let site_packages = with_forward_slashes(&python.site_packages_path);
        let scripts = with_forward_slashes(&python.bin_dir);
        let interpreter = Path::new(prefix).join(&python.path);
        let is_windows = matches!(
            python.platform,
            Subdir::Win32 | Subdir::Win64 | Subdir::WinArm64
        );
        if is_windows {
            return Self {
                site_packages,
                scripts,
                headers: "include".to_owned(),
                shebang: format!("#!\"{}\"\n", interpreter.display()),
                launcher: Some(get_windows_launcher(&python.platform)),
            };
        }
        // The folder's name, such as `python3.13t`, also tells a free-threaded Python.
        let (_, versioned_name) = split(parent(&site_packages));
        let headers = join("include", versioned_name);
        Self {
            site_packages,
            scripts,
            headers,
            shebang: python_shebang(&interpreter.to_string_lossy()) + "\n",
            launcher: None,
        }
    }

    /// How a `RECORD` names a path of the prefix.
    fn record_path(&self, path: &str) -> String {
        let below = path.strip_prefix(&self.site_packages);
        match below.and_then(|rest| rest.strip_prefix('/')) {
            Some(rest) => rest.to_owned(),
            None => "../".repeat(depth(&self.site_packages) + 1) + path,
        }
    }
}

impl<'a> WheelLayout<'a> {
    pub(super) fn new(arriving: &WheelToLink<'a>, scheme: &Scheme) -> Result<Self, DiskError> {
        let wheel = arriving.wheel;
        let mut layout = Self {
            wheel,
            files: Vec::new(),
        };
        for (member, entry) in wheel.members() {
            layout.add_member(member, entry, scheme)?;
        }
        layout.add_commands(scheme)?;
        layout.add_origin(arriving, scheme);
        for (path, bytes) in &arriving.added_files {
            layout.add(
                join(&scheme.site_packages, path),
                WheelContent::Metadata(bytes.clone()),
            );
        }
        layout.drop_repeated_paths();
        layout.add_record(scheme)?;
        Ok(layout)
    }

    pub(super) fn claims(&self) -> impl Iterator<Item = Claim<'_>> + Clone {
        self.files.iter().map(|file| Claim {
            path: &file.real_path,
            is_folder: false,
            owner: &self.wheel.name,
        })
    }

    fn add(&mut self, listed_path: String, content: WheelContent<'a>) {
        self.files.push(PlannedWheelFile {
            listed_path,
            real_path: String::new(),
            content,
            is_overridden: false,
        });
    }

    fn add_member(
        &mut self,
        member: &'a str,
        entry: &'a Entry,
        scheme: &Scheme,
    ) -> Result<(), DiskError> {
        let (folder, name) = split(member);
        if folder == self.wheel.metadata_folder && INSTALLER_FILES.contains(&name) {
            return Ok(());
        }
        let mut content = WheelContent::Cached { member, entry };
        let path = match split_data_path(member) {
            None => join(&scheme.site_packages, member),
            Some(("purelib" | "platlib", path)) => join(&scheme.site_packages, path),
            Some(("data", path)) => path.to_owned(),
            Some(("headers", path)) => join(&join(&scheme.headers, &self.wheel.name), path),
            Some(("scripts", path)) => {
                let source = self.wheel.folder.join(member);
                let rewritten = with_shebang(&source, &scheme.shebang).during("read", &source)?;
                if let Some(script) = rewritten {
                    content = WheelContent::Script(script);
                }
                join(&scheme.scripts, path)
            }
            Some(_) => {
                let cause =
                    format!("`{member}` is in none of purelib, platlib, scripts, data and headers");
                return Err(bad_wheel(self.wheel, cause));
            }
        };
        self.add(path, content);
        Ok(())
    }

    fn add_commands(&mut self, scheme: &Scheme) -> Result<(), DiskError> {
        let wheel = self.wheel;
        let member = join(&wheel.metadata_folder, "entry_points.txt");
        if !wheel.members().any(|(path, _)| path == member) {
            return Ok(());
        }
        let path = wheel.folder.join(member);
        let bytes = fs::read(&path).during("read", &path)?;
        let commands = entry_points::commands(&String::from_utf8_lossy(&bytes))
            .map_err(|cause| bad_wheel(wheel, cause))?;
        for command in commands {
            let path = join(&scheme.scripts, &command.name);
            let script = format!("{}{}", scheme.shebang, command.script());
            let script = WheelContent::Script(script.into_bytes());
            if let Some(launcher) = scheme.launcher {
                let launcher = WheelContent::Script(launcher.to_vec());
                self.add(format!("{path}-script.py"), script);
                self.add(format!("{path}.exe"), launcher);
            } else {
                self.add(path, script);
            }
        }
        Ok(())
    }

    /// Adds the files that say who installed the wheel, why, and from where.
    fn add_origin(&mut self, arriving: &WheelToLink<'_>, scheme: &Scheme) {
        self.add_metadata("INSTALLER", format!("{INSTALLER_NAME}\n").into(), scheme);
        if arriving.is_requested {
            self.add_metadata("REQUESTED", Vec::new(), scheme);
        }
        if let Some(url) = arriving.direct_url {
            let sha256 = hex::encode(self.wheel.sha256());
            let origin = json!({
                "url": url,
                "archive_info": {"hash": format!("sha256={sha256}"), "hashes": {"sha256": sha256}},
            });
            self.add_metadata("direct_url.json", origin.to_string().into(), scheme);
        }
    }

    /// Keeps the last file for each path. A wheel may hold a script and an entry point of one name.
    fn drop_repeated_paths(&mut self) {
        let mut seen = FxHashSet::default();
        self.files.reverse();
        self.files
            .retain(|file| seen.insert(file.listed_path.clone()));
        self.files.reverse();
    }

    fn add_record(&mut self, scheme: &Scheme) -> Result<(), DiskError> {
        let mut rows = Vec::with_capacity(self.files.len() + 1);
        for file in &self.files {
            rows.push(RecordRow {
                path: scheme.record_path(&file.listed_path),
                sha256: file.content.sha256(),
                size: Some(file.content.size()),
            });
        }
        rows.push(RecordRow {
            path: join(&self.wheel.metadata_folder, "RECORD"),
            sha256: None,
            size: None,
        });
        let record = wheel_record::render(&rows).during("list", &self.wheel.folder)?;
        self.add_metadata("RECORD", record, scheme);
        Ok(())
    }

    fn add_metadata(&mut self, name: &str, bytes: Vec<u8>, scheme: &Scheme) {
        let folder = join(&scheme.site_packages, &self.wheel.metadata_folder);
        self.add(join(&folder, name), WheelContent::Metadata(bytes));
    }
}

/// The script with `shebang` for its first line, or `None` if it does not ask for Python.
fn with_shebang(script: &Path, shebang: &str) -> io::Result<Option<Vec<u8>>> {
    // A script may be a large program, so its start is read first.
    let mut start = Vec::new();
    File::open(script)?
        .take(PYTHON_SHEBANG.len() as u64)
        .read_to_end(&mut start)?;
    if start != PYTHON_SHEBANG {
        return Ok(None);
    }
    let bytes = fs::read(script)?;
    let after_first_line = bytes.splitn(2, |byte| *byte == b'\n').nth(1);
    let body = after_first_line.unwrap_or_default();
    Ok(Some([shebang.as_bytes(), body].concat()))
}

/// `cause` is a clause about the wheel.
pub(super) fn bad_wheel(wheel: &CachedWheel, cause: impl Into<String>) -> DiskError {
    let name_and_version = wheel.metadata_folder.trim_end_matches(".dist-info");
    DiskError::BadPackage {
        package: name_and_version.to_owned(),
        cause: cause.into(),
    }
}
