//! What the tests are built from: a sandbox, and the channels, servers and drivers that go into it.

pub(crate) mod archive;
pub(crate) mod files;
pub(crate) mod gadget;
pub(crate) mod image;
pub(crate) mod kernel_builds;
pub(crate) mod native;
pub(crate) mod outcome;
pub(crate) mod package;
pub(crate) mod process;
pub(crate) mod python;
pub(crate) mod python_sandbox;
pub(crate) mod sandbox;
pub(crate) mod scenario;
pub(crate) mod server;
pub(crate) mod small_disk;
pub(crate) mod tls;
pub(crate) mod toolchain;
pub(crate) mod tools;
pub(crate) mod versioned_app;
pub(crate) mod wheel;
pub(crate) mod wheel_index;
