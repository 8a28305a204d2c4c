//! What a transaction is to do with wheels.

use gpuenv_store::cache::cached_wheel::CachedWheel;

use crate::{state::WheelState, wheels::Wheel};

pub struct WheelToLink<'a> {
    pub wheel: &'a CachedWheel,
    /// Whether the user asked for it, rather than another wheel.
    pub is_requested: bool,
    /// The archive's URL, if it did not come from an index (PEP 610). It is recorded as it is, so
    /// it must hold no secret.
    pub direct_url: Option<&'a str>,
}

/// The default changes no wheel.
#[derive(Clone, Copy, Default)]
pub struct WheelChanges<'a> {
    /// One that a conda package owns loses its files, though that package may stay.
    pub unlink: &'a [Wheel],
    pub link: &'a [WheelToLink<'a>],
    /// What the new revision is to remember, if that changes.
    pub state: Option<&'a WheelState>,
}

/// Whether one of the wheels is the distribution with this normal name.
pub(super) fn brings(wheels: &[WheelToLink<'_>], name: &str) -> bool {
    wheels.iter().any(|arriving| arriving.wheel.name == name)
}
