//! What the tests are built from: a sandbox, and the channels, servers and drivers that go into it.

pub mod archive;
pub mod files;
pub mod gadget;
pub mod kernel_builds;
pub mod native;
pub mod outcome;
pub mod package;
pub mod process;
pub mod python;
pub mod python_sandbox;
pub mod sandbox;
pub mod scenario;
pub mod server;
pub mod small_disk;
pub mod tls;
pub mod toolchain;
pub mod tools;
pub mod versioned_app;
pub mod wheel;
pub mod wheel_index;
