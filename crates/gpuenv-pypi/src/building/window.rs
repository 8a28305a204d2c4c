//! Lets an isolated build see the environment, if its build requirements name a framework.
//!
//! Left alone, the installer would download another torch to build against. So the requirement is
//! met by a tiny wheel, whose `.pth` file puts the environment's packages on the build's path. The
//! build still gets its other requirements in isolation, and none of them enters the environment.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use pep440_rs::Version;
use tempfile::TempDir;

use crate::resolver::{Stub, Stubs};

pub(super) struct Window {
    stubs: Stubs,
    /// They make the installer take the stubs.
    pub constraints: Vec<String>,
    /// A build that looks through the window makes this file.
    trace: PathBuf,
    _trace_folder: TempDir,
}

impl Window {
    pub(super) fn onto(site_packages: &Path, frameworks: &[(String, Version)]) -> io::Result<Self> {
        let trace_folder = TempDir::with_prefix("gpuenv-window-")?;
        let trace = trace_folder.path().join("used");
        // In hexadecimal, a path stays text whatever characters it has.
        let literal = |path: &Path| {
            let digits = hex::encode(path.as_os_str().as_encoded_bytes());
            format!("os.fsdecode(bytes.fromhex('{digits}'))")
        };
        let startup_line = format!(
            "import os, site; site.addsitedir({}); open({}, 'w').close()\n",
            literal(site_packages),
            literal(&trace)
        );
        let stubs: Vec<_> = frameworks
            .iter()
            .map(|(name, version)| Stub::for_build(name, version, &startup_line))
            .collect();
        let constraints = frameworks.iter().zip(&stubs);
        Ok(Self {
            constraints: constraints
                .map(|((name, _), stub)| format!("{name}=={}", stub.version))
                .collect(),
            stubs: Stubs::write(&stubs)?,
            trace,
            _trace_folder: trace_folder,
        })
    }

    pub(super) fn wheel_folder(&self) -> &Path {
        self.stubs.folder()
    }

    /// Whether a build has seen the environment since this was last asked.
    pub(super) fn was_used(&self) -> bool {
        fs::remove_file(&self.trace).is_ok()
    }
}
