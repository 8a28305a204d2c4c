//! An environment's wheels: what they are, what is wished of them, and how they change.

mod input;
mod installed;
mod memory;
mod plan;
mod portable;
mod stamps;
mod unmet;

pub use input::{ResolverInput, Upgrade, WheelChange};
pub use installed::{InstalledWheels, marker_values};
pub use memory::requirements_in;
pub(crate) use plan::is_at;
pub use plan::{PlannedWheel, WheelList, WheelPlan};
pub(crate) use stamps::{Basis, BuildStamp, add_to_wheel};
pub use stamps::{StaleBuild, stale_builds};
