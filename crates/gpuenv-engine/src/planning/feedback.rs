//! What the checks of one plan hand on to the next.

use std::mem;

use gpuenv_channel::Client;
use gpuenv_model::{Warning, WarningCode};
use rattler_conda_types::RepoDataRecord;

use crate::{
    engine::Engine,
    error::{Error, Result},
    kernels::KernelCheck,
    plan::{PackageSource, Plan},
};

pub(crate) struct Feedback {
    pub kernels: KernelCheck,
    /// The whole records of listed package files, once those have been fetched and opened.
    pub described: Option<Vec<RepoDataRecord>>,

    /// How many plans have had a wheel that proved unable to run.
    pub wasted_wheel_downloads: usize,
    /// A plan has been made again for a wrong guess at what conda's packages hold.
    pub has_corrected_guesses: bool,
    /// What `--relax` has made of the request. The next plan starts from there.
    pub relaxed: Option<crate::relaxing::Relaxed>,
    /// A plan has been made again because a package was not as its index said.
    has_refreshed_indexes: bool,
    /// The packages of the plan before, and why they could not be fetched.
    failed_fetch: Option<(Vec<RepoDataRecord>, Error)>,
}

impl Feedback {
    pub(crate) fn new(engine: &Engine) -> Self {
        Self {
            kernels: KernelCheck::new(engine),
            described: None,

            wasted_wheel_downloads: 0,
            has_corrected_guesses: false,
            relaxed: None,
            has_refreshed_indexes: false,
            failed_fetch: None,
        }
    }

    /// Whether a failure may come from a package that was withdrawn or rebuilt under its index.
    /// That is worth one more plan, for which the client asks the channels again.
    pub(crate) fn blames_indexes(&mut self, engine: &Engine) -> bool {
        let doubts_indexes = engine.client().is_ok_and(Client::doubts_cached_indexes);
        doubts_indexes && !mem::replace(&mut self.has_refreshed_indexes, true)
    }

    /// Passes the error on, unless another plan may get round it.
    pub(crate) fn note_failed_fetch(
        &mut self,
        engine: &Engine,
        plan: &Plan,
        error: Error,
    ) -> Result<()> {
        let is_solved = matches!(plan.source, PackageSource::Solve { .. });
        if !is_solved || !self.blames_indexes(engine) {
            return Err(error);
        }
        self.failed_fetch = Some((plan.changes.link.clone(), error));
        Ok(())
    }

    /// After a failed fetch, the failure stands if fresh indexes have led to the same packages.
    pub(crate) fn judge_new_plan(&mut self, engine: &Engine, plan: &Plan) -> Result<()> {
        let Some((packages, error)) = self.failed_fetch.take() else {
            return Ok(());
        };
        if packages == plan.changes.link {
            return Err(error);
        }
        let message = format!("the cached index was out of date, so there is a new plan: {error}");
        engine.warn(Warning::new(WarningCode::CacheDamaged, message));
        Ok(())
    }
}
