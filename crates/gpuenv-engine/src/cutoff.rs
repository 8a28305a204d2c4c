//! `--exclude-newer`: the time after which nothing counts as published.

use gpuenv_channel::ChannelError;
use gpuenv_index::Catalog;
use gpuenv_manifest::requirements::is_day;
use gpuenv_model::{Warning, WarningCode};
use gpuenv_solve::graph::name_of;
use jiff::{
    Span, Timestamp,
    civil::{Date, DateTime},
    tz::TimeZone,
};
use rattler_conda_types::RepoDataRecord;

use crate::error::{Error, ErrorCode, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Cutoff {
    /// The last moment that counts.
    pub time: Timestamp,
    /// It is a project's date, which binds neither CUDA nor what Python runs on.
    pub spares_system: bool,
}

/// The date as of which a project is resolved. Unlike `--exclude-newer`, it has exceptions.
#[derive(Debug, Clone)]
pub(crate) struct ProjectDate {
    pub time: Timestamp,
    pub binds_conda: bool,
    /// The wheels that may be newer, because the framework has moved.
    pub free_wheels: Vec<String>,
}

impl Cutoff {
    /// Reads a day, which counts to its end, a time, or a duration before `now`. UTC is the default.
    pub(crate) fn parse(text: &str, now: Timestamp) -> Result<Self> {
        let Some(time) = time_of(text.trim(), now) else {
            let message = format!("`exclude_newer` is `{text}`, which is no date and no duration");
            return Err(Error::new(ErrorCode::BadSetting, message).hint(
                "`--exclude-newer` takes a day such as `2024-06-30`, a time such as \
                 `2024-06-30T12:00:00Z`, or an age such as `7d`",
            ));
        };
        Ok(Self {
            time,
            spares_system: false,
        })
    }

    /// Reads pip's `--uploaded-prior-to`, for which a day counts only up to its start.
    pub(crate) fn of_pip(text: &str, now: Timestamp) -> Result<Self> {
        let time = if is_day(text) {
            time_of(&format!("{text}T00:00:00Z"), now)
        } else {
            time_of(text, now)
        };
        let message = || {
            format!(
                "`--uploaded-prior-to` is `{text}`, which is no date and no duration such as `P7D`"
            )
        };
        Ok(Self {
            time: time.ok_or_else(|| Error::new(ErrorCode::BadSetting, message()))?,
            spares_system: false,
        })
    }

    pub(crate) fn limit(self, catalog: &mut Catalog<'_>) -> Result<(), ChannelError> {
        let time = u64::try_from(self.time.as_millisecond()).unwrap_or(0);
        let facts = &gpuenv_model::facts::FACTS.packages;
        let is_spared = |name: &str| {
            self.spares_system
                && (facts.undated.contains(name)
                    || facts.is_cuda_part(name)
                    || facts.is_version_marker(name))
        };
        Ok(catalog.keep_built_by(time, is_spared)?)
    }

    /// A record without a time is admitted.
    pub(crate) fn admits(self, record: &RepoDataRecord) -> bool {
        let built = record.package_record.timestamp.as_ref();
        built.is_none_or(|built| built.timestamp_millis() <= self.time.as_millisecond())
    }

    /// Reminds the user of the cutoff, which may come from a setting.
    pub(crate) fn explain(self, error: Error) -> Error {
        if self.spares_system {
            return error;
        }
        error.hint(format!(
            "`--exclude-newer`, or its setting, leaves out all that was published after {:.0}",
            self.time
        ))
    }
}

/// The warning about new packages that a cutoff could not judge, if there are any.
pub(crate) fn undated_warning(
    records: &[RepoDataRecord],
    installed: &[RepoDataRecord],
) -> Option<Warning> {
    let is_new = |record: &RepoDataRecord| installed.iter().all(|old| old.url != record.url);
    let undated: Vec<_> = records
        .iter()
        .filter(|record| record.package_record.timestamp.is_none() && is_new(record))
        .map(name_of)
        .collect();
    if undated.is_empty() {
        return None;
    }
    let message = format!(
        "`--exclude-newer` keeps these packages, whose channel gives no date: {}",
        undated.join(", ")
    );
    Some(Warning::new(WarningCode::Undated, message))
}

fn time_of(text: &str, now: Timestamp) -> Option<Timestamp> {
    if let Ok(time) = text.parse() {
        return Some(time);
    }
    if let Ok(day) = text.parse::<Date>() {
        let time: DateTime = if text.contains(':') {
            text.parse().ok()?
        } else {
            day.at(23, 59, 59, 999_000_000)
        };
        return TimeZone::UTC.to_timestamp(time).ok();
    }
    let age: Span = text.parse().ok()?;
    let then = now.to_zoned(TimeZone::UTC).checked_sub(age.abs()).ok()?;
    Some(then.timestamp())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Option<String> {
        let now = "2025-03-10T08:00:00Z".parse().unwrap();
        Some(Cutoff::parse(text, now).ok()?.time.to_string())
    }

    #[test]
    fn days_times_and_durations_are_read() {
        for (text, time) in [
            ("2024-06-30", "2024-06-30T23:59:59.999Z"),
            ("2024-06-30T12:00:00+02:00", "2024-06-30T10:00:00Z"),
            ("2024-06-30 12:00", "2024-06-30T12:00:00Z"),
            ("7d", "2025-03-03T08:00:00Z"),
            ("1 month", "2025-02-10T08:00:00Z"),
            ("PT2H", "2025-03-10T06:00:00Z"),
        ] {
            assert_eq!(parse(text).as_deref(), Some(time), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["2024", "2024-13-01", "soon", "19998y"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
