//! Which failures are worth another try, and how long to wait before it.

use std::time::{Duration, SystemTime};

use reqwest::header::{
    HeaderMap, {self},
};

pub(crate) const MAX_RETRIES: u32 = 3;
/// A server that asks for a longer wait than this is not asked again.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(300);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);

/// The wait before a retry. It doubles with each retry that was already made.
pub(crate) fn backoff(earlier_retries: u32) -> Duration {
    FIRST_BACKOFF * (1 << earlier_retries)
}

pub(crate) fn is_temporary(status: u16) -> bool {
    matches!(status, 408 | 425 | 429 | 500 | 502..=504)
}

/// The wait that `Retry-After` asks for, as seconds or as a date.
pub(crate) fn requested_wait(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    if let Ok(seconds) = value.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = httpdate::parse_http_date(value).ok()?;
    date.duration_since(SystemTime::now()).ok()
}
