//! The settings that forbid channels and packages.
//!
//! Channels are checked before an index is read, and packages before they are fetched, so it makes
//! no difference whether they come from a solve, a lock, a list, a clone or a revision.

use gpuenv_channel::{ChannelFilter, ChannelNames, Refusal};
use gpuenv_solve::{Spec, graph::name_of};
use gpuenv_store::dist_name;
use rattler_conda_types::{RepoDataRecord, StringMatcher};
use url::Url;

use crate::{
    engine::Engine,
    error::{Error, ErrorCode, Result},
    inputs::name_pattern,
};

/// Stands in for a name with `*` while the rest of a spec is parsed.
const ANY_NAME: &str = "any-name";
const WHERE_IT_IS_SET: &str = "`gpuenv config sources` lists the files that may set it";

pub(crate) struct Restrictions<'a> {
    names: ChannelNames<'a>,
    /// `None` if every channel may be used.
    filter: Option<ChannelFilter>,
    disallowed: &'a [String],
}

impl<'a> Restrictions<'a> {
    pub(crate) fn of(engine: &'a Engine) -> Result<Self> {
        let settings = engine.settings();
        let names = engine.channel_names()?;
        let (allowed, denied) = (&settings.allowlist_channels, &settings.denylist_channels);
        let filter = if allowed.is_empty() && denied.is_empty() {
            None
        } else {
            Some(ChannelFilter::new(&names, allowed, denied)?)
        };
        Ok(Self {
            names,
            filter,
            disallowed: &settings.disallowed_packages,
        })
    }

    pub(crate) fn check_channels<'u>(&self, urls: impl IntoIterator<Item = &'u Url>) -> Result<()> {
        let Some(filter) = &self.filter else {
            return Ok(());
        };
        for url in urls {
            if let Some(refusal) = filter.refusal(std::slice::from_ref(url)) {
                let message = format!("the channel {url} {}", clause(refusal));
                return Err(Error::new(ErrorCode::Forbidden, message)
                    .hint("leave it out, or name others with `--override-channels -c CHANNEL`")
                    .hint(WHERE_IT_IS_SET));
            }
        }
        Ok(())
    }

    /// Fails if one of the packages may not be installed.
    pub(crate) fn check_packages(&self, records: &[RepoDataRecord]) -> Result<()> {
        self.check_origins(records)?;
        for text in self.disallowed {
            if let Some(record) = self.first_match(text, records)? {
                let package = dist_name(record);
                let message =
                    format!("{package} is forbidden by `{text}` in `disallowed_packages`");
                return Err(Error::new(ErrorCode::Forbidden, message)
                    .hint("ask for a version or a package that does without it")
                    .hint(WHERE_IT_IS_SET));
            }
        }
        Ok(())
    }

    fn check_origins(&self, records: &[RepoDataRecord]) -> Result<()> {
        let Some(filter) = &self.filter else {
            return Ok(());
        };
        for record in records {
            if let Some(refusal) = filter.refusal(&self.origins(record)) {
                let message = format!(
                    "{} comes from {}, whose channel {}",
                    dist_name(record),
                    record.url,
                    clause(refusal)
                );
                return Err(Error::new(ErrorCode::Forbidden, message)
                    .hint("ask for the packages by name, so that they come from other channels")
                    .hint(WHERE_IT_IS_SET));
            }
        }
        Ok(())
    }

    /// The channel that a record names, and the one that its file lies in. They may differ.
    fn origins(&self, record: &RepoDataRecord) -> Vec<Url> {
        let folder = record.url.join(".").map(String::from).ok();
        folder
            .iter()
            .chain(&record.channel)
            .flat_map(|channel| self.names.urls(channel).unwrap_or_default())
            .collect()
    }

    /// The first record that a spec admits. Its name may hold `*`.
    fn first_match<'r>(
        &self,
        text: &str,
        records: &'r [RepoDataRecord],
    ) -> Result<Option<&'r RepoDataRecord>> {
        let unreadable = |cause: String| {
            let message = format!("`{text}` in `disallowed_packages` cannot be read: {cause}");
            Error::new(ErrorCode::BadSetting, message).hint(WHERE_IT_IS_SET)
        };
        let pattern = name_pattern(text);
        let name: StringMatcher = pattern
            .to_lowercase()
            .parse()
            .map_err(|error| unreadable(format!("{error}")))?;
        let with_plain_name = match text.split_once("::") {
            Some((channel, rest)) => format!("{channel}::{}", rest.replacen(&pattern, ANY_NAME, 1)),
            None => text.replacen(&pattern, ANY_NAME, 1),
        };
        let mut spec = with_plain_name
            .parse::<Spec>()
            .map_err(|error| unreadable(error.to_string()))?;
        let channels = match spec.matcher.channel.take() {
            Some(channel) => Some(ChannelFilter::new(
                &self.names,
                &[],
                &[ChannelNames::name_in_spec(&channel)],
            )?),
            None => None,
        };
        Ok(records.iter().find(|record| {
            name.matches(name_of(record))
                && spec.matches_but_for_name(record)
                && channels
                    .as_ref()
                    .is_none_or(|named| named.refusal(&self.origins(record)).is_some())
        }))
    }
}

fn clause(refusal: Refusal) -> &'static str {
    match refusal {
        Refusal::NotAllowed => "is not in `allowlist_channels`",
        _ => "is forbidden by `denylist_channels`",
    }
}
