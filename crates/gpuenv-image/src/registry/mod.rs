//! Pulls from and pushes to a registry, by the OCI distribution specification.

mod login;
mod session;
mod transfer;

pub use session::{Network, Registry};
