//! Questions about channels, environments and the machine. Each file answers one command's.

mod doctor;
mod export;
mod list;
mod search;
mod why;

pub use doctor::{Diagnosis, DoctorRequest, doctor};
pub use export::{ExportForm, export};
pub use list::{Listing, Overview, list, overview};
pub use search::{SearchRequest, SearchResults, search};
pub use why::{Explanation, WhyRequest, why};
