//! What classification finds out about one build.

use gpuenv_model::{CudaRange, CudaVersion, Variant};

use crate::candidates::evidence::Evidence;

/// The state of one classification, which follows dependencies and may run into a cycle of them.
#[derive(Default)]
pub(super) struct Classifying {
    pub depth: usize,
    /// What is assumed so far of the builds that are under way, or that depend on such a build.
    pub provisional: std::collections::BTreeMap<super::ids::BuildId, Class>,
    /// How often an assumption has been used. What is found while this stands still is final.
    pub assumptions: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Class {
    pub evidence: Evidence,
    /// The toolkits that it works with.
    pub range: CudaRange,
    /// The toolkit that it was built with.
    pub toolkit: Option<CudaVersion>,
    /// Whether it depends on a CUDA library itself, as even some CPU builds do.
    pub needs_runtime: bool,
    /// Whether it depends on the driver or on any of CUDA's own packages.
    pub mentions_cuda: bool,
}

impl Class {
    pub(super) const NEUTRAL: Self = Self {
        evidence: Evidence::Nothing,
        range: CudaRange::ANY,
        toolkit: None,
        needs_runtime: false,
        mentions_cuda: false,
    };

    pub(crate) fn is_cuda(&self) -> bool {
        self.evidence.variant() == Variant::CUDA
    }
}
