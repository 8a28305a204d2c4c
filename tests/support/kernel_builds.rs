//! A package whose CUDA builds have kernels for different devices.

use super::{native::kernel_library, package::package, sandbox::Sandbox};

/// A sandbox whose channel has three builds of `net`:
///
/// - `net-2-cuda129_0`, with machine code for sm_86 and PTX for sm_80;
/// - `net-1-cuda124_0`, with machine code for sm_70 and sm_75;
/// - `net-2-cpu_0`.
pub(crate) fn sandbox_with_kernels() -> Sandbox {
    let sandbox = Sandbox::with(&[]);
    let newer = package("net-2-cuda129_0")
        .needs(&["__cuda"])
        .file("lib/libnet.so", kernel_library(&sandbox, &[86], &[80]));
    let older = package("net-1-cuda124_0")
        .needs(&["__cuda"])
        .file("lib/libnet.so", kernel_library(&sandbox, &[70, 75], &[]));
    sandbox.publish("channel", &[newer, older, package("net-2-cpu_0")]);
    sandbox
}
