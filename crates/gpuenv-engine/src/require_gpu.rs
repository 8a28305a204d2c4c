//! The setting `require_gpu`, which is `--require-gpu` for every command that has a GPU target.

use gpuenv_model::Target;

use crate::{
    engine::Engine,
    error::{Error, ErrorCode},
    request::{Action, PackageRequest, Request},
};

impl PackageRequest {
    /// Whether a CPU fallback is an error on this target.
    pub(crate) fn requires_gpu(&self, engine: &Engine, target: &Target) -> bool {
        self.require_gpu || (self.requires_gpu_by_setting(engine) && target.has_gpu())
    }

    pub(crate) fn requires_gpu_by_setting(&self, engine: &Engine) -> bool {
        engine.settings().require_gpu && !self.require_gpu && !self.allow_cpu_fallback
    }
}

/// A refusal speaks of the flag, which the user of the setting has not given.
pub(crate) fn mention_setting(engine: &Engine, request: &Request, error: Error) -> Error {
    let Action::Packages(packages) = &request.action else {
        return error;
    };
    let may_be_refusal = matches!(
        error.code,
        ErrorCode::Unsolvable
            | ErrorCode::Unsuitable
            | ErrorCode::NoKernelImage
            | ErrorCode::NoTargetFits
    );
    if may_be_refusal && packages.requires_gpu_by_setting(engine) {
        error.hint(
            "the setting `require_gpu` is on; `--allow-cpu-fallback` sets it aside for one command",
        )
    } else {
        error
    }
}
