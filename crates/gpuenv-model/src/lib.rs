//! The words that all other crates share, and gpuenv's one question: does this build run on that
//! machine? Nothing here does I/O.
//!
//! - A [`Target`] is the machine that an environment is for.
//! - [`BuildFacts`] say what a conda package or a wheel is built for. Each ecosystem has its own way
//!   to find them out, and none has a judgement of its own.
//! - [`fit`] judges one build against a target, and [`audit`] a whole environment. Installing,
//!   locking and `doctor` all call them, so they cannot disagree.
//! - [`facts`] holds the built-in tables of CUDA releases, cards and special packages.
//! - A [`Warning`] is what any crate has to tell the user.
//!
//! # Example
//!
//! ```
//! use gpuenv_model::{BuildFacts, CudaVersion, Fit, Target, fit};
//!
//! let build = BuildFacts::for_cuda(CudaVersion::new(13, 0));
//! let new_driver: Target = "13.0,a100".parse()?;
//! let old_driver: Target = "12.4,a100".parse()?;
//!
//! // Nothing speaks against the new driver, but the build's kernels have not been read.
//! assert_eq!(fit("trainer", &build, &new_driver), Fit::Unknown);
//! assert!(matches!(fit("trainer", &build, &old_driver), Fit::Fails(_)));
//! # Ok::<(), gpuenv_model::TargetError>(())
//! ```

mod audit;
mod cards;
mod compat;
pub mod facts;
mod fit;
mod gpu;
pub mod kernels;
pub mod rocm;
mod target;
pub mod toolchain;
mod variant;
mod version;
mod warning;
pub mod wheel_facts;

pub use audit::{Concern, Package, audit, lost_gpu};
pub use compat::is_consumer_card;
pub use fit::{BuildFacts, Fit, Flaw, fit};
pub use gpu::Gpu;
pub use target::{Target, TargetError, names_only_devices, parse_device, parse_driver};
pub use variant::{Accelerator, Variant};
pub use version::{Capability, CudaRange, CudaVersion};
pub use warning::{Warning, WarningCode};
