//! Wheels of metadata alone, which stand in for what an environment has while a resolver runs.
//!
//! The resolver then checks requirements against the versions that are really there, even where
//! no index has them.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
};

use pep440_rs::Version;
use tempfile::TempDir;
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

/// The local version of the stubs for conda's packages. No index has such a version.
pub(crate) const CONDA_MARK: &str = "conda";

/// The same for the stubs that builds get.
const BUILD_MARK: &str = "installed";

pub(crate) struct Stub<'a> {
    pub name: &'a str,
    pub version: String,
    /// The lines of the real metadata that say what it needs.
    dependency_lines: Vec<&'a str>,
    /// What Python is to run at its start, where the stub is installed.
    startup_line: &'a str,
}

fn dependency_lines(metadata: &str) -> impl Iterator<Item = &str> {
    let headers = metadata.lines().take_while(|line| !line.is_empty());
    headers.filter(|line| line.starts_with("Requires-Dist:") || line.starts_with("Provides-Extra:"))
}

impl<'a> Stub<'a> {
    pub(crate) fn for_wheel(name: &'a str, version: &Version, metadata: &'a str) -> Self {
        Self {
            name,
            version: version.to_string(),
            dependency_lines: dependency_lines(metadata).collect(),
            startup_line: "",
        }
    }

    /// conda has seen to the package's own dependencies, so only those of its extras are kept.
    pub(crate) fn for_conda(name: &'a str, version: &Version, metadata: &'a str) -> Self {
        let is_for_an_extra = |line: &&str| {
            line.starts_with("Provides-Extra:")
                || line
                    .split_once(';')
                    .is_some_and(|(_, marker)| marker.contains("extra"))
        };
        Self {
            name,
            version: format!("{version}+{CONDA_MARK}"),
            dependency_lines: dependency_lines(metadata).filter(is_for_an_extra).collect(),
            startup_line: "",
        }
    }

    /// It needs nothing, and is installed into an isolated build.
    pub(crate) fn for_build(name: &'a str, version: &Version, startup_line: &'a str) -> Self {
        Self {
            name,
            version: format!("{}+{BUILD_MARK}", version.clone().without_local()),
            dependency_lines: Vec::new(),
            startup_line,
        }
    }

    fn write_into(&self, folder: &Path) -> io::Result<()> {
        let Self { name, version, .. } = self;
        let stem = format!("{}-{version}", name.replace('-', "_"));
        let mut metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n");
        metadata.extend(self.dependency_lines.iter().flat_map(|line| [line, "\n"]));
        let members = [
            ("METADATA", metadata.as_str()),
            (
                "WHEEL",
                "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            ),
            ("RECORD", ""),
        ];

        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        let mut wheel = ZipWriter::new(io::Cursor::new(Vec::new()));
        for (file, text) in members {
            wheel.start_file(format!("{stem}.dist-info/{file}"), options)?;
            wheel.write_all(text.as_bytes())?;
        }
        if !self.startup_line.is_empty() {
            wheel.start_file(format!("{stem}.pth"), options)?;
            wheel.write_all(self.startup_line.as_bytes())?;
        }
        File::create(folder.join(format!("{stem}-py3-none-any.whl")))?
            .write_all(wheel.finish()?.get_ref())
    }
}

pub(crate) struct Stubs(TempDir);

impl Stubs {
    pub(crate) fn write(stubs: &[Stub<'_>]) -> io::Result<Self> {
        let folder = TempDir::with_prefix("gpuenv-installed-")?;
        for stub in stubs {
            stub.write_into(folder.path())?;
        }
        Ok(Self(folder))
    }

    pub(crate) fn folder(&self) -> &Path {
        self.0.path()
    }
}
