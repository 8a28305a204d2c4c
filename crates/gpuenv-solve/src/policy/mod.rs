//! The second layer: what may be chosen, and what is preferred, before anything is solved.
//!
//! `constraints` rules builds out, by the request and by the `machine`, each time with a `cause`.
//! It also adds what records fail to say, from `known_breaks` and `toolkit_parts`.
//! `variant_policy` gives each package an `intent`, and `ranking` orders a package's builds by it.

pub(crate) mod cause;
pub(crate) mod constraints;
pub(crate) mod intent;
pub(crate) mod machine;
mod main_packages;
mod marker_translation;
pub(crate) mod ranking;
mod toolkit_parts;
pub(crate) mod variant_policy;
