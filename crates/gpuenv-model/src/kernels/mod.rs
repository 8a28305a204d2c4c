//! The GPU code in a binary, and whether a device can run it.
//!
//! GPU code comes in two forms. Machine code (SASS) runs as it is, but only on devices of one
//! generation. PTX is compiled by the driver at the first start, and so serves later devices too.
//!
//! [`read_fatbin`] lists both forms as [`Kernels`], which give a [`Verdict`] for a device.

mod architecture;
mod code;

pub use architecture::{Architecture, Reach};
pub use code::{Kernels, Verdict};
