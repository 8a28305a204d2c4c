//! A change to a command that may get round an obstacle.

use std::collections::BTreeSet;

/// It is only a candidate. A caller must [`rehearse`](crate::rehearse) the changed request before
/// it recommends that.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Remedy {
    /// The packages to ask for at any version.
    pub loosened: BTreeSet<String>,
    pub ignores_pins: bool,
    pub requires_gpu: bool,
}
