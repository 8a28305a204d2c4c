//! What can go wrong with a channel, and the advice for each case.

use std::io;

use url::Url;

/// Whose fault a failed fetch is, which decides whether another mirror is tried.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Blame {
    /// The server says that it has no such file.
    Absence,
    /// The server failed, or sent something else.
    Server,
    /// It would fail with any mirror, as on a full disk.
    NotTheServer,
}

/// URLs in these errors never hold credentials.
#[derive(Debug, thiserror::Error)]
pub enum ChannelError {
    #[error("could not fetch {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("could not fetch {url}: invalid peer certificate: {problem}")]
    BadCertificate { url: String, problem: String },
    #[error("the server answered {status} for {url}")]
    Status { url: String, status: u16 },
    #[error("{0} is not a conda channel: it has no repodata")]
    NotAChannel(String),
    #[error("{0} is not in the cache, and gpuenv is offline")]
    Offline(String),
    #[error("{0} is an HTML page, not what a channel serves there")]
    Html(String),
    #[error("could not read {url}: {cause}")]
    Invalid { url: String, cause: String },
    #[error("the network settings are not usable: {0}")]
    Settings(String),
    #[error(transparent)]
    Damaged(#[from] gpuenv_index::Damaged),
}

impl ChannelError {
    pub(crate) fn unreachable(url: &Url, cause: impl ToString) -> Self {
        Self::Unreachable {
            url: url.to_string(),
            cause: cause.to_string(),
        }
    }

    pub(crate) fn bad_certificate(url: &Url, problem: &str) -> Self {
        Self::BadCertificate {
            url: url.to_string(),
            problem: problem.to_owned(),
        }
    }

    pub(crate) fn status(url: &Url, status: u16) -> Self {
        Self::Status {
            url: url.to_string(),
            status,
        }
    }

    pub(crate) fn invalid(url: &Url, cause: impl ToString) -> Self {
        Self::Invalid {
            url: url.to_string(),
            cause: cause.to_string(),
        }
    }

    /// Recovers the error that a download put into an `io::Error`.
    pub(crate) fn from_read(url: &Url, error: io::Error) -> Self {
        error
            .downcast()
            .unwrap_or_else(|other| Self::invalid(url, other))
    }

    /// Whether the server says that it has no such file. Some mirrors say so with 403.
    pub(crate) fn is_absent(&self) -> bool {
        matches!(
            self,
            Self::Status {
                status: 400 | 403..=405 | 410 | 501,
                ..
            }
        )
    }

    /// Whether no answer came at all.
    pub fn is_unreachable(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::BadCertificate { .. })
    }

    /// Whether the server could not be asked, which says nothing of what it has.
    pub fn is_fault(&self) -> bool {
        self.is_unreachable() || matches!(self, Self::Status { .. } if !self.is_absent())
    }

    pub fn blame(&self) -> Blame {
        if self.is_absent() {
            Blame::Absence
        } else {
            Blame::Server
        }
    }

    /// What the user can do about it.
    pub fn hint(&self) -> &'static str {
        match self {
            Self::BadCertificate { .. } => {
                "behind a corporate proxy, set `ssl_verify` to the file with its CA certificate"
            }
            Self::Unreachable { .. } => {
                "check the address and the network; `--offline` works from the cache"
            }
            Self::Status {
                status: 401 | 403, ..
            } => {
                "a private channel needs a token or password in its URL, in ~/.netrc or in \
                 ~/.rattler/credentials.json"
            }
            Self::Status { status: 404, .. } => {
                "try again later; if the file is gone for good, ask for another build or lock again"
            }
            Self::Status { .. } => "try again later",
            Self::NotAChannel(_) => "check the channel's name or URL",
            Self::Offline(_) => {
                "run the command once with the network, adding `--download-only` to only fill \
                 the cache"
            }
            Self::Html(_) => {
                "a proxy or a sign-in page is in the way; open the address in a browser"
            }
            Self::Invalid { .. } => "the channel needs to be indexed again",
            Self::Settings(_) => "`gpuenv config show` lists the settings",
            Self::Damaged(_) => "`gpuenv clean --index-cache` removes it",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bad_certificate_gets_the_advice_on_trust() {
        let url: Url = "https://host.test/".parse().unwrap();
        let untrusted = ChannelError::bad_certificate(&url, "UnknownIssuer");
        assert!(untrusted.to_string().contains("certificate"));
        assert!(untrusted.hint().contains("ssl_verify"));

        let other = ChannelError::unreachable(&url, "no route to certificate.test");
        assert!(!other.hint().contains("ssl_verify"));
    }
}
