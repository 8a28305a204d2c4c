//! Changes an environment wholly or not at all.
//!
//! A `guard` gives exclusive access to the environment. `install` then builds everything new in the
//! staging folder of a `workspace`: `layout` says where each file goes, and `link` puts it there.
//! `moves` works out a `journal` of renames that takes the old files out and brings the new ones
//! in. The link `scripts` run, and removing the journal commits the change. A `read_guard` keeps all
//! this from happening while the environment is read.
//!
//! Wheels are staged after the conda packages, by `wheel_layout` and `wheel_link`. `staying` says
//! which files must not leave with either kind.

mod bookkeeping;
pub(crate) mod changes;
mod clobber;
pub(crate) mod early_linker;
mod fault;
pub(crate) mod guard;
pub(crate) mod install;
pub(crate) mod journal;
pub(crate) mod launchers;
mod layout;
mod link;
mod moves;
mod placeholder;
pub(crate) mod read_guard;
pub(crate) mod recovery;
pub(crate) mod remove_environment;
mod resolver;
pub(crate) mod scripts;
mod set_variables;
pub(crate) mod share;
pub(crate) mod sites;
mod snapshot;
mod staged_packages;
mod staying;
mod stored_record;
mod trash;
mod user_files;
mod wheel_layout;
mod wheel_link;
mod workspace;
