//! Where environments are, and what is in them now.

mod installed;
mod locate;
pub(crate) mod registry;

pub use installed::{InstalledState, installed_records};
pub(crate) use installed::{
    describe_damage, mending_hint, record_path, records_despite_damage, requested_specs,
};
pub use locate::{BASE, Environments, Place, active_prefix};
pub(crate) use locate::{can_create_in, resolve_links};

pub(crate) mod project_record;
pub(crate) use locate::PROJECT_ENVIRONMENT;
