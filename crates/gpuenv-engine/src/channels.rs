//! The channels of one command, and reading their indexes.

use std::sync::Arc;

use gpuenv_channel::{ChannelError, ChannelNames, Indexes, Query, public_url, redact};
use gpuenv_manifest::{ChannelPriority, Settings};
use gpuenv_model::{Warning, WarningCode, facts::FACTS};
use gpuenv_solve::Spec;
use rattler_conda_types::{Channel, RepoDataRecord, Subdir};
use url::Url;

use crate::{
    engine::Engine,
    error::{Error, ErrorCode, Result},
    frontend::Activity,
    restrictions::Restrictions,
};

/// The channel that is used when none is configured.
pub const DEFAULT_CHANNEL: &str = "conda-forge";
/// In a list of channels, this word keeps the configured ones out.
pub(crate) const NO_DEFAULTS: &str = "nodefaults";

#[derive(Debug, Clone, Default)]
pub struct ChannelOptions {
    /// Channels to search before those of files and settings.
    pub names: Vec<String>,
    /// Search no others.
    pub only_these: bool,
    /// The default is the `channel_priority` setting.
    pub priority: Option<ChannelPriority>,
}

/// Highest priority first.
pub(crate) struct ChannelList {
    /// Without credentials, each with its priority.
    entries: Vec<(Url, u16)>,
    priority: ChannelPriority,
    /// What keeps specs from adding channels of their own, if anything does.
    closure: Option<Closure>,
    /// The channel part of each spec that names several channels at once, with those channels.
    spec_channels: Vec<(String, Vec<Url>)>,
}

enum Closure {
    OverrideChannels,
    /// `channels` is final in this file.
    FinalIn(String),
}

/// Why a look into the indexes failed.
pub(crate) enum LookupError {
    Index(ChannelError),
    Request(Error),
}

impl From<ChannelError> for LookupError {
    fn from(error: ChannelError) -> Self {
        Self::Index(error)
    }
}

impl From<Error> for LookupError {
    fn from(error: Error) -> Self {
        Self::Request(error)
    }
}

impl From<LookupError> for Error {
    fn from(error: LookupError) -> Self {
        match error {
            LookupError::Index(error) => error.into(),
            LookupError::Request(error) => error,
        }
    }
}

/// Those of the options, then those of files, then the configured ones.
fn names_in_order<'a>(
    options: &'a ChannelOptions,
    from_files: &'a [String],
    settings: &'a Settings,
) -> Result<Vec<&'a str>> {
    let is_no_defaults = |name: &&str| name.eq_ignore_ascii_case(NO_DEFAULTS);
    let mut names: Vec<_> = options.names.iter().map(String::as_str).collect();
    if options.only_these && names.is_empty() {
        return Err(Error::usage(
            "`--override-channels` needs at least one `-c`",
        ));
    }
    if !options.only_these {
        names.extend(from_files.iter().map(String::as_str));
        if !names.iter().any(is_no_defaults) {
            names.extend(settings.channels.iter().map(String::as_str));
            if settings.channels.is_empty() {
                names.push(DEFAULT_CHANNEL);
            }
        }
    }
    names.retain(|name| !is_no_defaults(name));
    if names.is_empty() {
        names.push(DEFAULT_CHANNEL);
    }
    Ok(names)
}

/// For a command that reads no index: the channels' URLs may hold its packages' credentials.
pub(crate) fn learn_credentials(engine: &Engine, options: &ChannelOptions) -> Result<()> {
    let names = engine.channel_names()?;
    for name in names_in_order(options, &[], engine.settings())? {
        for url in names.urls(name)? {
            engine.client()?.adopt(&url);
        }
    }
    Ok(())
}

fn priority_in_force(engine: &Engine, options: &ChannelOptions) -> ChannelPriority {
    let configured = engine.settings().channel_priority;
    match options.priority {
        Some(asked) if asked != configured && engine.may_override("channel_priority") => asked,
        _ => configured,
    }
}

/// The channels that a spec asks for, if it asks for any: by name, or by its package's URL.
fn channels_of(spec: &Spec, names: &ChannelNames<'_>) -> Result<Option<Vec<Url>>> {
    if let Some(channel) = &spec.matcher.channel {
        return Ok(Some(names.urls_in_spec(channel)?));
    }
    let package = spec.matcher.url.as_ref();
    match package.and_then(|url| url.join(".").ok()) {
        Some(folder) => Ok(Some(names.urls(folder.as_str())?)),
        None => Ok(None),
    }
}

impl ChannelList {
    pub(crate) fn gather(
        engine: &Engine,
        options: &ChannelOptions,
        from_files: &[String],
    ) -> Result<Self> {
        let settings = engine.settings();
        if options.only_these && !settings.override_channels_enabled {
            let message =
                "`override_channels_enabled` is false, so `--override-channels` is forbidden";
            return Err(Error::new(ErrorCode::Forbidden, message).hint("leave that flag out"));
        }
        let mut channels = Self {
            entries: Vec::new(),
            priority: priority_in_force(engine, options),
            closure: options.only_these.then_some(Closure::OverrideChannels),
            spec_channels: Vec::new(),
        };
        let asked = names_in_order(options, from_files, settings)?;
        match settings.final_in("channels") {
            Some(file) => channels.add_only_configured(engine, &asked, file)?,
            None => channels.add_named(engine, &asked)?,
        }
        Ok(channels)
    }

    fn add_named(&mut self, engine: &Engine, written: &[&str]) -> Result<()> {
        let names = engine.channel_names()?;
        for name in written {
            self.add(engine, &names.urls(name)?)?;
        }
        Ok(())
    }

    /// `channels` is final in `file`, so the others that were `asked` for are only warned of.
    fn add_only_configured(&mut self, engine: &Engine, asked: &[&str], file: &str) -> Result<()> {
        let no_options = ChannelOptions::default();
        self.add_named(
            engine,
            &names_in_order(&no_options, &[], engine.settings())?,
        )?;
        self.closure = Some(Closure::FinalIn(file.to_owned()));
        let names = engine.channel_names()?;
        for name in asked {
            for url in names.urls(name)? {
                let url = engine.client()?.adopt(&url);
                if !self.has(&url) {
                    let message =
                        format!("`channels` is `#!final` in {file}, so {url} is left out");
                    engine.warn(Warning::new(WarningCode::FinalSetting, message));
                }
            }
        }
        Ok(())
    }

    pub(crate) fn urls(&self) -> impl Iterator<Item = &Url> {
        self.entries.iter().map(|(url, _)| url)
    }

    pub(crate) fn is_strict(&self) -> bool {
        self.priority == ChannelPriority::Strict
    }

    pub(crate) fn is_home_of(&self, record: &RepoDataRecord) -> bool {
        let Some(home) = &record.channel else {
            return false;
        };
        self.urls()
            .any(|url| url.as_str().trim_end_matches('/') == home.trim_end_matches('/'))
    }

    fn has(&self, url: &Url) -> bool {
        self.urls().any(|known| known == url)
    }

    /// Adds channels of one priority, below all that are there.
    fn add(&mut self, engine: &Engine, urls: &[Url]) -> Result<()> {
        let priority = match self.entries.last() {
            Some((_, last)) if self.priority != ChannelPriority::Disabled => last.saturating_add(1),
            _ => 0,
        };
        for url in urls {
            let url = engine.client()?.adopt(url);
            if !self.has(&url) {
                self.entries.push((url, priority));
            }
        }
        Ok(())
    }

    /// Gives `CHANNEL::NAME` specs their channel's real URL, adds that channel last, and takes
    /// credentials out of their text.
    ///
    /// If a spec's channel is forbidden, or the list is closed to it, the spec no longer asks for
    /// it, and is returned.
    pub(crate) fn admit_where_allowed(
        &mut self,
        engine: &Engine,
        specs: &mut [Spec],
    ) -> Result<Vec<String>> {
        let names = engine.channel_names()?;
        let restrictions = Restrictions::of(engine)?;
        let mut shut_out = Vec::new();
        for spec in specs {
            let Some(mut urls) = channels_of(spec, &names)? else {
                continue;
            };
            let is_named = spec.matcher.channel.take().is_some();
            spec.matcher.url = spec.matcher.url.as_ref().map(public_url);
            spec.text = redact(&spec.text);
            if self.closure.is_some() {
                urls.retain(|url| self.has(&public_url(url)));
            }
            if urls.is_empty() || restrictions.check_channels(&urls).is_err() {
                shut_out.push(format!("`{spec}`"));
                continue;
            }
            self.add(engine, &urls)?;
            match &urls[..] {
                _ if !is_named => {}
                [only] => spec.matcher.channel = Some(channel_at(only)),
                several => {
                    let urls = several.iter().map(public_url).collect();
                    self.spec_channels
                        .push((channel_part(spec).to_owned(), urls));
                }
            }
        }
        Ok(shut_out)
    }

    /// The same, but fails if a spec's channel cannot be used.
    pub(crate) fn admit(&mut self, engine: &Engine, specs: &mut [Spec]) -> Result<()> {
        let names = engine.channel_names()?;
        let restrictions = Restrictions::of(engine)?;
        for spec in specs.iter() {
            restrictions.check_channels(&channels_of(spec, &names)?.unwrap_or_default())?;
        }
        let shut_out = self.admit_where_allowed(engine, specs)?.join(", ");
        if shut_out.is_empty() {
            return Ok(());
        }
        Err(match &self.closure {
            Some(Closure::OverrideChannels) => {
                let message =
                    format!("`--override-channels` leaves out the channels of {shut_out}");
                Error::new(ErrorCode::NotFound, message)
                    .hint("add those channels with `-c`, or drop the part before `::`")
            }
            Some(Closure::FinalIn(file)) => {
                let message =
                    format!("`channels` is `#!final` in {file}, and lacks those of {shut_out}");
                Error::new(ErrorCode::Forbidden, message).hint("drop the part before `::`")
            }
            None => Error::new(
                ErrorCode::NotFound,
                format!("no channel is behind {shut_out}"),
            )
            .hint("`local` stands for conda-build's folder, which `croot` may name"),
        })
    }

    /// A matcher holds one channel. So a spec such as `defaults::numpy` gets the first of its
    /// channels that has the package.
    pub(crate) fn settle_channels(&self, specs: &mut [Spec], indexes: &Indexes<'_>) {
        for spec in specs {
            let mut known = self.spec_channels.iter();
            let Some((_, urls)) = known.find(|(part, _)| part == channel_part(spec)) else {
                continue;
            };
            let home = urls.iter().find(|url| indexes.has_package(url, &spec.name));
            spec.matcher.channel = home.or(urls.first()).map(channel_at);
        }
    }

    /// The warning about a channel that gets no new builds, if the list has one.
    pub(crate) fn frozen_channel_warning(&self) -> Option<Warning> {
        let (name, version) = self.urls().find_map(|url| {
            let name = url.path().trim_end_matches('/').rsplit('/').next()?;
            FACTS.packages.frozen_channels.get_key_value(name)
        })?;
        let message = format!(
            "the {name} channel ends at version {version}; {DEFAULT_CHANNEL} has newer builds"
        );
        Some(Warning::new(WarningCode::FrozenChannel, message))
    }

    /// Answers a question from the indexes.
    ///
    /// Where the cache is to blame for a failure, the question is put once more, to fresh indexes.
    /// It must therefore only compute: never prompt, fetch a package or change an environment.
    pub(crate) fn look_up<T>(
        &self,
        engine: &Engine,
        platform: Subdir,
        question: impl Fn(&Indexes<'_>) -> Result<T, LookupError>,
    ) -> Result<T> {
        Restrictions::of(engine)?.check_channels(self.urls())?;
        let cache = engine.cache().writable_indexes(engine.settings());
        let query = Query {
            client: engine.client()?,
            cache: &cache,
            channels: &self.entries,
            platform: platform.as_str(),
        };
        let cached = engine.during(Activity::ReadingChannels, || query.open())?;
        for url in cached.refused() {
            let message = format!("the server refuses to show {url}, so it counts as empty");
            engine.warn(Warning::new(WarningCode::SubdirRefused, message));
        }
        for url in cached.vanished() {
            let message = format!("the server no longer shows {url}, so it counts as empty");
            engine.warn(Warning::new(WarningCode::SubdirRefused, message));
        }
        let fresh = match question(&cached) {
            Ok(answer) => return Ok(answer),
            Err(LookupError::Index(ChannelError::Damaged(_))) => {
                tracing::debug!("the cached indexes are damaged, so they are fetched anew");
                engine.during(Activity::ReadingChannels, || query.rebuild())?
            }
            Err(LookupError::Request(error))
                if may_be_a_new_package(&error) && cached.may_be_stale() =>
            {
                tracing::debug!("the cached indexes have no answer, so the channels are asked");
                // If the channels cannot be reached, the first error says more.
                engine
                    .during(Activity::ReadingChannels, || query.revalidate())
                    .map_err(|_| error)?
            }
            Err(error) => return Err(error.into()),
        };
        Ok(question(&fresh)?)
    }
}

/// The text up to and with `::`. A spec that names its channel in brackets is taken whole.
fn channel_part(spec: &Spec) -> &str {
    spec.text.split_inclusive("::").next().unwrap_or_default()
}

fn channel_at(url: &Url) -> Arc<Channel> {
    Arc::new(Channel::from_url(public_url(url)))
}

fn may_be_a_new_package(error: &Error) -> bool {
    matches!(error.code, ErrorCode::NotFound | ErrorCode::Unsolvable)
}
