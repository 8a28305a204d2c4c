//! Small requests that are no downloads: a web page, and the size of a file.

use std::{fs, io};

use reqwest::header::{self, HeaderMap, HeaderValue};
use url::Url;

use crate::{error::ChannelError, retry::describe, transport::Transport};

const MAX_SIZE: usize = 64 << 20;

#[derive(Debug)]
pub struct Page {
    pub text: String,
    /// Where a redirect has led, if there was one. The page's relative links start from there.
    pub redirected_to: Option<Url>,
}

/// The request goes to `location`, which may hold credentials. Errors name `url`.
pub(crate) fn read(transport: &Transport, url: &Url, location: &Url) -> Result<Page, ChannelError> {
    if location.scheme() == "file" {
        return read_local(url);
    }
    let mut headers = HeaderMap::new();
    headers.insert(header::ACCEPT, HeaderValue::from_static("text/html"));
    let mut response = transport.get(url, location, &headers)?;
    let mut bytes = Vec::new();
    while let Some(chunk) = transport
        .wait_for(url, response.chunk())?
        .map_err(|error| ChannelError::unreachable(url, describe(&error)))?
    {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > MAX_SIZE {
            let cause = format!("it is larger than the limit of {} MiB", MAX_SIZE >> 20);
            return Err(ChannelError::invalid(url, cause));
        }
    }
    let reached = response.url();
    let is_redirected = reached.origin() != location.origin() || reached.path() != location.path();
    Ok(Page {
        text: String::from_utf8_lossy(&bytes).into_owned(),
        redirected_to: if is_redirected {
            Some(reached.clone())
        } else {
            None
        },
    })
}

fn read_local(url: &Url) -> Result<Page, ChannelError> {
    let mut path = url
        .to_file_path()
        .map_err(|()| ChannelError::status(url, 404))?;
    if path.is_dir() {
        path.push("index.html");
    }
    match fs::read_to_string(path) {
        Ok(text) => Ok(Page {
            text,
            redirected_to: None,
        }),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(ChannelError::status(url, 404))
        }
        Err(error) => Err(ChannelError::unreachable(url, error)),
    }
}

/// Asks for the first byte, since not every server answers `HEAD`.
pub(crate) fn size_of(transport: &Transport, url: &Url, location: &Url) -> Option<u64> {
    if location.scheme() == "file" {
        return Some(fs::metadata(location.to_file_path().ok()?).ok()?.len());
    }
    let mut headers = HeaderMap::new();
    headers.insert(header::RANGE, HeaderValue::from_static("bytes=0-0"));
    headers.insert(
        header::ACCEPT_ENCODING,
        HeaderValue::from_static("identity"),
    );
    let response = transport.get(url, location, &headers).ok()?;
    match response.headers().get(header::CONTENT_RANGE) {
        Some(range) => range.to_str().ok()?.rsplit_once('/')?.1.parse().ok(),
        None => response.content_length(),
    }
}
