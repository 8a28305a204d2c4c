//! Fetches a subdir's repodata in the best form that the channel has.

use std::io::Read;

use gpuenv_index::{RepodataError, read_repodata};
use url::Url;

use crate::{
    client::Client,
    contents::{About, Contents, Form},
    error::ChannelError,
    fetched::{Fetched, Validity},
    location::Location,
    retry, shards,
};

/// A form of repodata, and the name of its file.
type Offer = (Form, &'static str);

const SHARDS: Offer = (Form::Shards, "repodata_shards.msgpack.zst");
const COMPRESSED: Offer = (Form::Compressed, "repodata.json.zst");
/// Every channel must have this one.
const PLAIN: Offer = (Form::Plain, "repodata.json");

/// Returns `None` if the server says that the `cached` index is still right.
pub(crate) fn fetch_if_changed(
    client: &Client,
    subdir_url: &Url,
    cached: Option<&About>,
) -> Result<Option<Contents>, ChannelError> {
    let optional: &[Offer] = if client.uses_shards {
        &[SHARDS, COMPRESSED]
    } else {
        &[COMPRESSED]
    };
    let outcome = client.try_locations(subdir_url, ChannelError::blame, |subdir| {
        fetch_best_form(subdir, optional, cached)
    });
    let is_noarch = subdir_url.path().ends_with("/noarch/");
    match outcome {
        Err(ChannelError::Status { status: 404, .. }) => Ok(Some(Contents::absent())),
        // Mirrors that are backed by a bucket refuse what they lack. So a refusal is an error
        // only for `noarch`, which every channel has.
        Err(error) if error.is_absent() && !is_noarch => Ok(Some(Contents::refused())),
        Err(ChannelError::Offline(_)) => {
            Err(ChannelError::Offline(format!("the index of {subdir_url}")))
        }
        outcome => outcome,
    }
}

/// The index in one piece, if any mirror has that.
pub(crate) fn fetch_unsharded(client: &Client, subdir_url: &Url) -> Option<Contents> {
    let outcome = client.try_locations(subdir_url, ChannelError::blame, |subdir| {
        fetch_best_form(subdir, &[COMPRESSED], None)
    });
    outcome.ok().flatten()
}

/// Asks one server for each of the optional forms, and last for the plain one.
fn fetch_best_form(
    subdir: &Location<'_>,
    optional: &[Offer],
    cached: Option<&About>,
) -> Result<Option<Contents>, ChannelError> {
    let mut broken_form = None;
    for offer in optional {
        match fetch_form(subdir, *offer, cached) {
            // Servers have many ways to say that they lack a file.
            Err(ChannelError::Html(_) | ChannelError::Status { status: 401, .. }) => {}
            Err(error) if error.is_absent() => {}
            Err(
                error @ (ChannelError::Invalid { .. } | ChannelError::Status { status: 500, .. }),
            ) => broken_form = Some(error),
            // Proxies and mirrors that do not know of shards answer for them in every way.
            Err(ChannelError::Status { status, .. })
                if *offer == SHARDS && status < 500 && !retry::is_temporary(status) => {}
            Err(
                error @ (ChannelError::Status { .. }
                | ChannelError::Unreachable { .. }
                | ChannelError::BadCertificate { .. }),
            ) if *offer == SHARDS => {
                broken_form = Some(error);
            }
            // Any other failure is that of the whole server.
            outcome => return outcome,
        }
    }
    match (fetch_form(subdir, PLAIN, cached), broken_form) {
        // The subdir exists, so it must not count as empty.
        (Err(error), Some(broken_form)) if error.is_absent() => Err(broken_form),
        (outcome, _) => outcome,
    }
}

fn fetch_form(
    subdir: &Location<'_>,
    (form, file_name): Offer,
    cached: Option<&About>,
) -> Result<Option<Contents>, ChannelError> {
    let known = match cached {
        Some(about) if about.form == form => Some(&about.validity),
        _ => None,
    };
    let file = subdir.join(file_name)?;
    match file.fetch(known)? {
        Fetched::Body(body, validity) => decode(file.url(), form, body, validity).map(Some),
        Fetched::Unchanged => Ok(None),
    }
}

fn decode(
    url: &Url,
    form: Form,
    body: impl Read,
    validity: Validity,
) -> Result<Contents, ChannelError> {
    if form == Form::Shards {
        return shards::read_table(url, body, validity);
    }
    let outcome = if form == Form::Compressed {
        let json = zstd::Decoder::new(body).map_err(|error| ChannelError::invalid(url, error))?;
        read_repodata(json)
    } else {
        read_repodata(body)
    };
    let mut index = outcome.map_err(|error| match error {
        RepodataError::Io(error) => ChannelError::from_read(url, error),
        invalid => ChannelError::invalid(url, invalid),
    })?;
    let about = About {
        form,
        validity,
        packages: index.base_url.take().unwrap_or_default(),
        shards: String::new(),
    };
    Ok(Contents {
        about,
        entries: index.finish(),
    })
}
