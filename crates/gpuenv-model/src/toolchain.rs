//! The facts about compiling CUDA code. `facts.toml` explains each field.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::version::CudaVersion;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Toolchain {
    pub nvcc: String,
    pub host_compiler: String,
    pub build_tool: String,
    pub basic_headers: Vec<String>,
    pub library_headers: BTreeMap<String, String>,
    pub frameworks: BTreeMap<String, String>,
    pub wheel_header_folder: String,
    /// Oldest first.
    host_compiler_limits: Vec<HostCompilerLimit>,
}

#[derive(Debug, Deserialize)]
struct HostCompilerLimit {
    from: CudaVersion,
    newest: u32,
}

impl Toolchain {
    /// The newest major version of the host compiler that this toolkit's nvcc accepts.
    pub fn newest_host_compiler(&self, toolkit: CudaVersion) -> Option<u32> {
        let mut newest_first = self.host_compiler_limits.iter().rev();
        let limit = newest_first.find(|limit| limit.from <= toolkit)?;
        Some(limit.newest)
    }

    /// Whether it is one of the packages that are added for compiling.
    pub fn has_package(&self, name: &str) -> bool {
        [&self.nvcc, &self.host_compiler, &self.build_tool]
            .into_iter()
            .chain(&self.basic_headers)
            .chain(self.library_headers.values())
            .any(|package| package == name)
    }
}
