//! The result of an examination.

use gpuenv_model::kernels::Kernels;

use crate::finding::Finding;

/// The result of an examination.
#[derive(Debug)]
pub struct Report {
    /// The name and the GPU code of each package that has some.
    pub kernels: Vec<(String, std::sync::Arc<Kernels>)>,
    /// Errors come first.
    pub findings: Vec<Finding>,
}
