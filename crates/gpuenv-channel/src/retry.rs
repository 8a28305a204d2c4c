//! Why a request has failed, and whether it is worth another try.

use std::{
    error::Error,
    io,
    time::{Duration, SystemTime},
};

use reqwest::header::{self, HeaderMap};

use crate::credentials::redact;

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

/// The message of the innermost cause. The outer errors say little more than the URL.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    let mut innermost = error;
    while let Some(source) = innermost.source() {
        innermost = source;
    }
    redact(&innermost.to_string())
}

/// What is wrong with the server's certificate, if that is why the request failed.
pub(crate) fn certificate_problem(error: &(dyn Error + 'static)) -> Option<String> {
    let tls_error = find_tls_error(error)?;
    match tls_error {
        // This covers an unknown issuer, an expired certificate and one for another name.
        rustls::Error::InvalidCertificate(problem) => Some(redact(&problem.to_string())),
        rustls::Error::NoCertificatesPresented => Some(tls_error.to_string()),
        _ => None,
    }
}

fn find_tls_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    let mut current = error;
    loop {
        if let Some(tls_error) = current.downcast_ref::<rustls::Error>() {
            return Some(tls_error);
        }
        // tokio-rustls and hyper-rustls each wrap the error in an `io::Error`, whose `source`
        // skips the error that it wraps.
        if let Some(io_error) = current.downcast_ref::<io::Error>() {
            current = io_error.get_ref()?;
        } else {
            current = current.source()?;
        }
    }
}

#[cfg(test)]
mod tests {
    use rustls::CertificateError;

    use super::*;

    #[derive(Debug, thiserror::Error)]
    #[error("error sending request")]
    struct RequestError(#[source] io::Error);

    /// Wraps a TLS error as the libraries between rustls and the caller do.
    fn as_it_arrives(error: rustls::Error) -> reqwest_middleware::Error {
        let from_handshake = io::Error::new(io::ErrorKind::InvalidData, error);
        reqwest_middleware::Error::middleware(RequestError(io::Error::other(from_handshake)))
    }

    #[test]
    fn a_certificate_error_is_found_through_every_wrapper() {
        let problems = [
            CertificateError::UnknownIssuer,
            CertificateError::Expired,
            CertificateError::NotValidForName,
        ];
        for problem in problems {
            let expected = problem.to_string();
            let error = as_it_arrives(rustls::Error::InvalidCertificate(problem));
            assert_eq!(certificate_problem(&error), Some(expected));
        }
    }

    #[test]
    fn other_failures_are_no_certificate_problems() {
        let other_tls_error = as_it_arrives(rustls::Error::DecryptError);
        assert_eq!(certificate_problem(&other_tls_error), None);

        let only_the_word = io::Error::other("no route to certificate.test");
        assert_eq!(certificate_problem(&only_the_word), None);
    }
}
