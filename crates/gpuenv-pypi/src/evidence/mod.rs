//! What a wheel is built for, and whether that suits a GPU.

mod classify;
mod judge;

pub use classify::CudaUse;
pub(crate) use classify::{
    Evidence, allowed_releases, is_cuda_library, major_in_name, projects_with_rows, stem_of,
    toolkit_in_local_part,
};
pub use judge::Judge;
