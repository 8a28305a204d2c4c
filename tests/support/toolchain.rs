//! Stand-ins for conda-forge's compilers, for CUDA 12.1, 12.4 and 13.0.

use super::{
    package::{Package, package},
    sandbox::Sandbox,
};

pub(crate) fn compiler_packages() -> Vec<Package> {
    let mut packages = vec![
        package("ninja-1-0"),
        package("cuda-version-11.8-0"),
        package("cuda-version-12.6-0"),
    ];
    // nvcc does not say which of these it accepts, as on NVIDIA's channel.
    for version in [12, 13, 15, 16] {
        packages.push(package(&format!("gxx-{version}.1-0")));
    }
    for version in ["12.1", "12.4", "13.0"] {
        let toolkit = format!("cuda-version {version}.*");
        let part = |name: &str| package(&format!("{name}-{version}-0")).needs(&[&toolkit]);
        let library = format!("libcublas {version}.*");
        packages.extend([
            package(&format!("cuda-version-{version}-0")),
            part("cuda-nvcc").file("bin/nvcc", version),
            part("cuda-cudart-dev").file("targets/linux/include/cuda.h", version),
            part("cuda-profiler-api"),
            part("libcublas"),
            package(&format!("libcublas-dev-{version}-0")).needs(&[&toolkit, &library]),
        ]);
    }
    packages
}

/// The names of an environment's packages.
pub(crate) fn names_in(sandbox: &Sandbox, prefix: &str) -> Vec<String> {
    let name = |dist: &String| dist.rsplitn(3, '-').last().unwrap().to_owned();
    sandbox.installed(prefix).iter().map(name).collect()
}
