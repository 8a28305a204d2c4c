//! A wheel is chosen, explained, checked, locked and rolled back as a conda package is.

mod beside_conda;
mod binaries;
mod commands;
mod cuda;
mod dates;
mod downloads;
mod exports;
mod extensions;
mod indexes;
mod installing;
mod loading;
mod locks;
mod memory;
mod other_tools;
mod projects;
mod pytorch;
mod reasons;
mod requirements;
mod sources;
mod state;
mod without_locks;
