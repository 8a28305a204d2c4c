//! What fetching a file gives: its body and its validity, or word that it has not changed.

use std::io::Read;

use reqwest::header::{
    HeaderMap, HeaderName, {self},
};
use serde::{Deserialize, Serialize};

pub(crate) enum Fetched<'a> {
    Unchanged,
    Body(Box<dyn Read + Send + 'a>, Validity),
}

/// What tells one state of a file from another, and for how long a copy of it may be used.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Validity {
    pub etag: Option<String>,
    pub last_modified: Option<String>,
    /// In seconds.
    pub max_age: Option<u64>,
}

impl Validity {
    pub(crate) fn from_headers(headers: &HeaderMap) -> Self {
        Self {
            etag: header_text(headers, header::ETAG).map(str::to_owned),
            last_modified: header_text(headers, header::LAST_MODIFIED).map(str::to_owned),
            max_age: header_text(headers, header::CACHE_CONTROL).and_then(max_age),
        }
    }

    /// Whether both have an ETag, and the two differ by more than the mark of a weak tag.
    pub(crate) fn contradicts(&self, other: &Self) -> bool {
        match (&self.etag, &other.etag) {
            (Some(own), Some(other)) => {
                own.trim_start_matches("W/") != other.trim_start_matches("W/")
            }
            _ => false,
        }
    }
}

fn header_text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

fn max_age(cache_control: &str) -> Option<u64> {
    for directive in cache_control.split(',').map(str::trim) {
        if directive == "no-cache" || directive == "no-store" {
            return Some(0);
        }
        if let Some(value) = directive.strip_prefix("max-age=")
            && let Ok(seconds) = value.parse()
        {
            return Some(seconds);
        }
    }
    None
}
