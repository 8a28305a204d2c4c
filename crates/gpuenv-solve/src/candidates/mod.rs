//! The first layer: which builds exist, and of what kind each is.
//!
//! `pool` holds the packages and decodes them on demand. Three files add methods to its
//! `CandidatePool`, and each calls only those before it: `matching` finds the builds that a spec
//! admits, `classify` tells CUDA builds from others, and `variants` compares a package's builds.

mod class;
mod classify;
pub(crate) mod dependency;
pub(crate) mod evidence;
pub(crate) mod ids;
mod matching;
pub(crate) mod package;
pub(crate) mod pool;
mod variants;
