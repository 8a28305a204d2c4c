//! What a wheel is built for, and whether that suits a GPU.

mod classify;
mod judge;
mod rows;

pub use classify::CudaUse;
pub(crate) use classify::{
    Evidence, is_cuda_library, major_in_name, stem_of, toolkit_in_local_part,
};
pub use judge::Judge;
pub(crate) use rows::{allowed_releases, projects_with_rows};
