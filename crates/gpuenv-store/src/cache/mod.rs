//! The cache of unpacked packages, each in a folder named by its content.
//!
//! `package_cache` finds and fetches packages. A fetch reads a `download` through `extract`, which
//! hashes it while `archive` unpacks it. `contents` then lists the files for later checks and for
//! linking.
//!
//! `wheel_cache` does the same for wheels, with `wheel_archive` and `wheel_contents`.
//!
//! `partial` lets a later run finish a large download, and `group_access` lets several users write
//! to one cache.

mod archive;
pub mod cached_package;
pub mod contents;
mod decoder_memory;
pub mod download;
mod extract;
pub(crate) mod group_access;
pub(crate) mod package_cache;
mod wheel_archive;
mod wheel_cache;
