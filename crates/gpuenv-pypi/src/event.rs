//! What this crate has to tell while it works.

use std::time::Duration;

#[derive(Debug)]
pub enum Event<'a> {
    /// uv is about to build and install these requirements.
    Building(&'a [String]),
    /// This source has failed to build in isolation, and gets a second try in the environment.
    BuildingUnisolated(&'a str),
    /// How long a build has run, and the last line that it has printed.
    StillBuilding(Duration, &'a str),
    /// All that uv has printed in one run, without credentials.
    ToolOutput(&'a str),
    /// One of its warnings, from a run that changes the environment.
    ToolWarning(&'a str),
}
