//! Whether builds have kernels for the target's devices, which only their binaries can tell.

mod check;

pub(crate) use check::KernelCheck;
