//! Puts a job to uv, as of today or of an earlier day.

use super::{
    dated,
    job::{Job, Resolution},
    session::Session,
    uv,
};
use crate::error::PypiError;

pub(crate) fn resolve(session: &Session<'_>, job: &Job) -> Result<Resolution, PypiError> {
    if job.is_empty() {
        return Ok(Resolution::default());
    }
    match session.network.settings.exclude_newer {
        Some(cutoff) => dated::resolve(session, job, cutoff),
        None => uv::resolve(session, job),
    }
}
