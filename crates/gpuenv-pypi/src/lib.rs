//! Chooses the wheels that run on a target, and plans how an environment's wheels change.
//!
//! Each folder uses only those above it:
//!
//! - `evidence` tells what a wheel is for, from its name, its version, the facts file and its
//!   binaries, and whether that suits a GPU.
//! - `indexes` reads the pages of wheel indexes, PyTorch's above all.
//! - `resolver` runs uv, and reads its machine output.
//! - `choice` resolves under several limits, and takes the best answer: see [`choose`].
//! - `environment` compares an answer with what is installed, and makes a [`WheelPlan`].
//! - `building` builds a plan's sources in the environment.
//!
//! Wheels are unpacked and linked by `gpuenv-prefix`, as conda's packages are. Only sources are
//! left to the resolver's own installer: see [`install_sources`].

mod building;
mod choice;
mod credentials;
mod environment;
mod error;
mod event;
mod evidence;
mod indexes;
mod network;
mod package;
mod resolver;

pub use building::{BuildError, BuildSite, BuiltWheel, compile_bytecode, install_sources};
pub use choice::{ChoiceRequest, FixedPackages, Preferences, Selection, choose, find_files};
pub use environment::{
    InstalledWheels, PlannedWheel, ResolverInput, StaleBuild, Upgrade, WheelChange, WheelList,
    WheelPlan, marker_values, requirements_in, stale_builds,
};
pub use error::{CondaLimit, PypiError};
pub use event::Event;
pub use evidence::{
    Break, CudaUse, Judge, LibraryWheel, breaks_among, known_libraries, loader_files,
    wheels_holding,
};
pub use indexes::is_pytorchs_index;
pub use network::{PypiSettings, UV_CACHE, WheelNetwork};
pub use package::{CondaDistribution, Package, Source};
pub use resolver::{Graph, Session, Tools, Uv, UvSetup, find_resolver_wheel, is_suitable_uv};

/// The folders of gpuenv's cache that hold only what this crate can fetch again.
pub const CACHE_FOLDERS: [&str; 2] = [network::UV_CACHE, indexes::PAGE_CACHE];
pub use choice::missing_device;
