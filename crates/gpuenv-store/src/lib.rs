//! The store of unpacked packages and wheels, and the safe use of the disk that it shares with
//! `gpuenv-prefix`.
//!
//! [`PackageCache`] finds or fetches each archive, checks it against its hash and unpacks it. This
//! crate uses no network itself: the caller supplies the bytes through [`Download`].
//!
//! Several commands may use one store at once, so [`lock`] has them take turns. Nothing waits for
//! the disk, so [`unsynced`] notes what has to be checked after a power cut.
//!
//! Failures are [`DiskError`]s. Whatever else the user should hear reaches the caller's [`Events`].

pub mod cache;
pub mod claim;
pub mod deletion;
pub mod disk;
pub mod distribution;
pub mod error;
pub mod events;
pub mod interrupt;
pub mod lock;
pub mod record;
pub mod relative_path;
mod scratch;
pub mod this_machine;
pub mod unsynced;
pub mod wheel_record;

pub use cache::{
    cached_package::{CachedPackage, CachedWheel},
    download::{Download, WheelDownload, WheelFile},
    group_access::{create_cache_folder, is_group_folder, write_cache_file},
    package_cache::PackageCache,
};
pub use deletion::{mount_point_within, remove_tree};
pub use disk::sync_file_system;
pub use error::DiskError;
pub use events::{Event, Events};
pub use lock::has_file_locks;
pub use record::{dist_name, is_damaged_record};
pub use scratch::Scratch;
