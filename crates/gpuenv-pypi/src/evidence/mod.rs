//! What a wheel is built for, and whether that suits a GPU.

mod breaks;
mod classify;
mod judge;
mod libraries;

pub use breaks::{Break, breaks_among};
pub use classify::CudaUse;
pub(crate) use classify::{
    Evidence, allowed_releases, is_cuda_library, major_in_name, projects_with_rows, stem_of,
    toolkit_in_local_part,
};
pub use judge::Judge;
pub(crate) use libraries::{LIBRARY_LIST, is_among};
pub use libraries::{LibraryWheel, known_libraries, loader_files, wheels_holding};
