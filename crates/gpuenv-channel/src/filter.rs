//! Which channels may be used, by a list of allowed and a list of denied ones.

use url::Url;

use crate::{
    credentials::public_url,
    names::{ChannelNameError, ChannelNames, default_alias},
};

/// What `defaults` means to conda, on any platform.
const CONDAS_DEFAULTS: [&str; 3] = ["main", "r", "msys2"];

/// Why a channel may not be used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    Denied,
    NotAllowed,
}

pub struct ChannelFilter {
    /// `None` allows every channel that is not denied.
    allowed: Option<Vec<Identity>>,
    denied: Vec<Identity>,
    /// Each mirrored channel, with its mirrors.
    mirrors: Vec<(Url, Vec<Url>)>,
}

impl ChannelFilter {
    /// The lists hold channels as users write them.
    pub fn new(
        names: &ChannelNames<'_>,
        allowed: &[String],
        denied: &[String],
    ) -> Result<Self, ChannelNameError> {
        Ok(Self {
            allowed: if allowed.is_empty() {
                None
            } else {
                Some(identities(names, allowed)?)
            },
            denied: identities(names, denied)?,
            mirrors: names.mirrors()?,
        })
    }

    /// Judges one channel by all the addresses that it is known under. None of them may be denied,
    /// and one must be allowed.
    pub fn refusal(&self, addresses: &[Url]) -> Option<Refusal> {
        let own: Vec<_> = addresses.iter().map(Identity::of).collect();
        let mirrors = self
            .mirrors
            .iter()
            .filter(|(channel, _)| own.contains(&Identity::of(channel)))
            .flat_map(|(_, mirrors)| mirrors.iter().map(Identity::of));
        let is_denied =
            |channel: Identity| self.denied.iter().any(|denied| denied.covers(&channel));
        if own.iter().cloned().chain(mirrors).any(is_denied) {
            return Some(Refusal::Denied);
        }
        match &self.allowed {
            Some(allowed) if !own.iter().any(|channel| allowed.contains(channel)) => {
                Some(Refusal::NotAllowed)
            }
            _ => None,
        }
    }
}

fn identities(
    names: &ChannelNames<'_>,
    list: &[String],
) -> Result<Vec<Identity>, ChannelNameError> {
    let mut identities = Vec::new();
    for name in list {
        identities.extend(names.urls(name)?.iter().map(Identity::of));
        // Lists and environments that conda made have these, whatever the alias is.
        for member in CONDAS_DEFAULTS {
            let is_named = name.strip_prefix("pkgs/") == Some(member);
            if is_named || (name == "defaults" && names.has_standard_defaults()) {
                identities.push(Identity::under_default_alias(&format!("{member}/")));
            }
        }
    }
    Ok(identities)
}

/// A channel's URL without what makes no other channel of it: its scheme and credentials.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Identity(String);

impl Identity {
    fn of(url: &Url) -> Self {
        let url = public_url(url);
        let host = url.host_str().unwrap_or_default();
        let path = format!("{}/", url.path().trim_end_matches('/'));
        // The owner of the default alias serves the same channels under `pkgs` on a second host.
        if let Some(name) = path.strip_prefix("/pkgs/")
            && owner_of(host) == default_alias().host_str().and_then(owner_of)
        {
            return Self::under_default_alias(name);
        }
        match url.port() {
            Some(port) => Self(format!("{host}:{port}{path}")),
            None => Self(format!("{host}{path}")),
        }
    }

    fn under_default_alias(path: &str) -> Self {
        let alias = default_alias();
        Self(format!("{}/{path}", alias.host_str().unwrap_or_default()))
    }

    /// Whether the other is this channel or one of its labels.
    fn covers(&self, other: &Self) -> bool {
        other
            .0
            .strip_prefix(&self.0)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with("label/"))
    }
}

/// The part of a host's name before its top-level domain, which must be `com` or `org`.
fn owner_of(host: &str) -> Option<&str> {
    let rest = host
        .strip_suffix(".com")
        .or_else(|| host.strip_suffix(".org"))?;
    rest.rsplit('.').next()
}

#[cfg(test)]
mod tests {
    use gpuenv_manifest::Settings;

    use super::*;

    /// The address that conda has for one of its default channels. Nothing is sent to it.
    fn condas_address(name: &str) -> String {
        let alias = default_alias();
        let owner = alias.host_str().and_then(owner_of).unwrap();
        format!("https://repo.{owner}.com/pkgs/{name}")
    }

    fn is_denied(entry: &str, channel: &str) -> bool {
        let settings = Settings::default();
        let names = ChannelNames::new(&settings).unwrap();
        let filter = ChannelFilter::new(&names, &[], &[entry.to_owned()]).unwrap();
        filter.refusal(&names.urls(channel).unwrap()) == Some(Refusal::Denied)
    }

    #[test]
    fn a_channel_is_denied_under_every_address() {
        let main = condas_address("main");
        for (entry, channel) in [
            ("defaults", main.as_str()),
            ("defaults", "main"),
            (main.as_str(), "defaults"),
            ("pkgs/main", "main"),
            ("paid", "paid/label/dev"),
            ("https://a.test/c", "http://me:pw@a.test/t/token/c/linux-64"),
        ] {
            assert!(is_denied(entry, channel), "{entry}, {channel}");
        }
    }

    #[test]
    fn a_channel_that_only_looks_alike_is_not_denied() {
        for (entry, channel) in [
            ("defaults", "https://a.test/pkgs/main"),
            ("paid", "paid-for"),
            ("paid/label/dev", "paid"),
            ("https://a.test/c", "https://a.test:8443/c"),
        ] {
            assert!(!is_denied(entry, channel), "{entry}, {channel}");
        }
    }
}
