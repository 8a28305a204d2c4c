//! gpuenv without its command line: from a request to a changed environment, a lock or an answer.
//!
//! An [`Engine`] holds the settings, the folders and the network. [`change`] takes a [`Request`]
//! through five steps: **plan**, **review**, **fetch**, **verify** and **apply**. [`lock`] and
//! [`why`] use the same solve as the first of those. The engine prints nothing and asks nothing
//! itself: it sends [`Event`]s and [`Question`]s to a [`Frontend`].
//!
//! # Creating an environment
//!
//! ```
//! use gpuenv_engine::{
//!     Action, ApplyOptions, ChannelOptions, Engine, EngineOptions, Inputs, Intent,
//!     PackageRequest, Request, change, parse_gpu_flag,
//! };
//! use gpuenv_prefix::Environment;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let scratch = tempfile::tempdir()?;
//! # let root = scratch.path();
//! # let channel = root.join("channel").display().to_string();
//! # std::fs::create_dir_all(root.join("channel/noarch"))?;
//! # let mut records = serde_json::Map::new();
//! # for (build, depends) in [("cpu_0", vec![]), ("cuda124_0", vec!["__cuda"])] {
//! #     let record = serde_json::json!({
//! #         "name": "trainer", "version": "1.0", "build": build, "build_number": 0,
//! #         "subdir": "noarch", "depends": depends,
//! #     });
//! #     let name = format!("trainer-1.0-{build}.tar.bz2");
//! #     let file = std::fs::File::create(root.join("channel/noarch").join(&name))?;
//! #     let mut tar = tar::Builder::new(bzip2::write::BzEncoder::new(file, Default::default()));
//! #     let paths = r#"{"paths": [], "paths_version": 1}"#.to_owned();
//! #     for (path, text) in [("info/index.json", record.to_string()), ("info/paths.json", paths)] {
//! #         let mut header = tar::Header::new_gnu();
//! #         header.set_size(text.len() as u64);
//! #         header.set_mode(0o644);
//! #         tar.append_data(&mut header, path, text.as_bytes())?;
//! #     }
//! #     tar.into_inner()?.finish()?;
//! #     records.insert(name, record);
//! # }
//! # let repodata = serde_json::json!({"packages": records}).to_string();
//! # std::fs::write(root.join("channel/noarch/repodata.json"), repodata)?;
//! let engine = Engine::new(EngineOptions {
//!     root: Some(root.to_owned()),
//!     no_cache: true,
//!     ..EngineOptions::default()
//! })?;
//!
//! // The channel has a CPU and a CUDA build of `trainer`.
//! let inputs = Inputs::read(&engine, &["trainer".into()], &[], None)?;
//! let packages = PackageRequest {
//!     gpu: Some(parse_gpu_flag("the target", "12.4,a100")?),
//!     ..PackageRequest::new(Intent::Create, inputs)
//! };
//! let request = Request {
//!     environment: Environment::at(root.join("envs/train")),
//!     action: Action::Packages(Box::new(packages)),
//!     channels: ChannelOptions {
//!         names: vec![channel],
//!         only_these: true,
//!         ..ChannelOptions::default()
//!     },
//!     options: ApplyOptions {
//!         assume_yes: true,
//!         ..ApplyOptions::default()
//!     },
//!     command_line: "my-tool setup".into(),
//! };
//! change(&engine, &request)?;
//!
//! assert_eq!(request.environment.dist_names()?, ["trainer-1.0-cuda124_0"]);
//! # Ok(())
//! # }
//! ```
//!
//! To let the machine decide the target, set [`EngineOptions::probe_program`].

mod audit;
mod cache;
mod change;
mod channels;
mod compat;
mod cutoff;
mod engine;
mod environments;
mod error;
mod fetching;
mod frontend;
mod inputs;
mod kernels;
mod launching;
mod lock;
mod machine;
mod network;
mod packing;
mod plan;
mod planning;
mod project;
mod queries;
mod records;
mod relaxing;
mod request;
mod require_gpu;
mod restrictions;
mod root;
mod solving;
mod stated_target;
mod toolchain;
mod wheels;

pub use cache::CacheFolders;
pub use change::{
    CleanupRequest, RenameRequest, change, clean, delete, edit_variables, provide_base, rename,
};
pub use channels::{ChannelOptions, DEFAULT_CHANNEL};
pub use engine::{Engine, EngineOptions};
pub use environments::{
    BASE, Environments, InstalledState, Place, active_prefix, installed_records,
};
pub use error::{Error, ErrorCode, Result};
pub use frontend::{Activity, Event, Frontend, Question};
pub use inputs::Inputs;
pub use launching::{
    Check, CheckCode, CheckKind, CheckStatus, DeviceReport, LaunchReport, LaunchRequest,
    LoadedFatbin, launch,
};
pub use lock::{LockRequest, WrittenLock, check_lock, is_projects_lock, lock};
pub use machine::{Machine, NamedTarget, cuda_packages, gpu_packages, parse_gpu_flag};
pub use packing::{DEFAULT_BASE, PackInput, PackRequest, Packed, pack};
pub use plan::{Cleanup, LockedTarget, Outcome, PackageSource, Plan, Proposal, Status};
pub use project::{
    ExecRequest, ProjectEdit, SyncRequest, Synced, edit_project, exec_environment, lock_project,
    refresh_project, sync,
};
pub use queries::{
    Diagnosis, DoctorRequest, Explanation, ExportForm, Listing, Overview, SearchRequest,
    SearchResults, WhyRequest, doctor, export, list, overview, sbom_of_environment, sbom_of_lock,
    search, why,
};
pub use records::{download_size, native_platform, platform_of, toolkit_of};
pub use request::{Action, ApplyOptions, Intent, PackageRequest, Removal, Request};
