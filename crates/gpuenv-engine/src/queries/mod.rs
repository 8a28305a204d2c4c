//! Questions about channels, environments and the machine. Each file answers one command's.

mod doctor;
mod export;
mod list;
mod sbom;
mod search;
mod why;

pub use doctor::{Diagnosis, DoctorRequest, doctor};
pub use export::{ExportForm, export};
pub use list::{Listing, Overview, list, overview};
pub(crate) use sbom::sbom_of_installed;
pub use sbom::{sbom_of_environment, sbom_of_lock};
pub use search::{SearchRequest, SearchResults, search};
pub use why::{Explanation, WhyRequest, why};
