//! Container images, without a daemon and without root. This crate knows nothing of packages.
//!
//! An image is a stack of *layers*, which are compressed tar files, and a *configuration* with the
//! variables that programs get. A *manifest* lists both by their SHA-256, their *digest*. Each of
//! these files is a *blob*.
//!
//! 1. A [`Location`] says where an image is, as skopeo spells it.
//! 2. [`Image::fetch`] brings the base image into the [`BlobStore`], and [`BaseSystem`] tells what
//!    it offers to programs.
//! 3. [`BlobStore::layer`] turns [`Entry`]s into a layer, or finds the one that was made before.
//! 4. [`Image::extended`] stacks the layers on the base.
//! 5. [`write_layout`], [`write_archive`] and [`Registry::push`] deliver the image. [`write_squashfs`]
//!    writes the same files as one file system instead. None of them shows a part of its work
//!    under the final name.

mod base_system;
mod blobs;
mod entry;
mod error;
mod image;
mod layer;
mod layout;
mod location;
mod oci;
mod registry;
mod root_files;
mod source;
mod squashfs;

pub use base_system::BaseSystem;
pub use blobs::BlobStore;
pub use entry::{Content, Entry, FIXED_TIME, Kind};
pub use error::ImageError;
pub use image::Image;
pub use layer::Layer;
pub use layout::{check_layout, write_archive, write_layout};
pub use location::Location;
pub use oci::Descriptor;
pub use registry::{Network, Registry};
pub use squashfs::write_squashfs;

/// Hears of each further run of bytes that has been dealt with.
pub type Progress<'a> = &'a (dyn Fn(u64) + Sync);
