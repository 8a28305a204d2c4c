//! Where an image is, in skopeo's spellings.

use std::{fmt, path::PathBuf, str::FromStr};

use regex::Regex;

use crate::error::ImageError;

/// The registry of a name without a host, as Docker's tools call it.
pub(crate) const DEFAULT_REGISTRY: &str = "docker.io";
pub(crate) const DEFAULT_TAG: &str = "latest";

/// The distribution specification's grammar for the three parts of a name.
const REPOSITORY: &str =
    r"^[a-z0-9]+((\.|_|__|-+)[a-z0-9]+)*(/[a-z0-9]+((\.|_|__|-+)[a-z0-9]+)*)*$";
const HOST: &str = r"^([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?$";
const TAG_OR_DIGEST: &str = r"^([A-Za-z0-9_][A-Za-z0-9_.-]{0,127}|sha256:[0-9a-f]{64})$";
/// The image specification's grammar for a name within a layout.
const NAME_IN_LAYOUT: &str = r"^[A-Za-z0-9]+([-._:@+/]+[A-Za-z0-9]+)*$";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Location {
    /// `oci:DIR[:TAG]`
    Layout(PathBuf, Option<String>),
    /// `oci-archive:FILE[:NAME]`
    Archive(PathBuf, Option<String>),
    /// `docker://[HOST/]REPOSITORY[:TAG][@DIGEST]`
    Registry(Reference),
    /// `FILE.sqsh`, which is only ever written.
    Squashfs(PathBuf),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reference {
    /// With its port.
    pub(crate) host: String,
    pub(crate) repository: String,
    pub(crate) tag_or_digest: String,
}

impl Reference {
    pub fn is_by_digest(&self) -> bool {
        self.tag_or_digest.contains(':')
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        let (name, digest) = split_optional(text, '@');
        if digest.is_some_and(|rest| rest.contains('/')) {
            return Err(
                "it takes no user or password; log in with `docker login` or `podman login`",
            );
        }
        let (host, rest) = match name.split_once('/') {
            Some((host, rest)) if host.contains(['.', ':']) || host == "localhost" => (host, rest),
            _ => (DEFAULT_REGISTRY, name),
        };
        let (repository, tag) = split_optional(rest, ':');
        let tag_or_digest = digest.or(tag).unwrap_or(DEFAULT_TAG);
        let port = host
            .rsplit_once(':')
            .map(|(_, port)| port)
            .filter(|port| !port.ends_with(']'));
        if port.is_some_and(|port| port.parse::<u16>().is_err()) {
            return Err("its port must be a number up to 65535");
        }
        if !fits(HOST, host) || !fits(REPOSITORY, repository) {
            return Err("it takes the form HOST/REPOSITORY:TAG, with the repository in lower case");
        }
        if !fits(TAG_OR_DIGEST, tag_or_digest) {
            return Err(
                "a tag has up to 128 letters, digits, `_`, `.` and `-`, and a digest starts with `sha256:`",
            );
        }
        let is_official = host == DEFAULT_REGISTRY && !repository.contains('/');
        Ok(Self {
            host: host.to_owned(),
            repository: if is_official {
                format!("library/{repository}")
            } else {
                repository.to_owned()
            },
            tag_or_digest: tag_or_digest.to_owned(),
        })
    }
}

impl Location {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let path_and_name = |rest: &str| match split_optional(rest, ':') {
            ("", _) => Err("its path is missing"),
            (_, Some(name)) if !fits(NAME_IN_LAYOUT, name) => {
                Err("its tag must be letters and digits, with `-._:/` between them")
            }
            (path, name) => Ok((below_home(path), name.map(str::to_owned))),
        };
        match text.split_once(':') {
            Some(("oci", rest)) => path_and_name(rest).map(|(path, tag)| Self::Layout(path, tag)),
            Some(("oci-archive", rest)) => {
                let (path, name) = path_and_name(rest)?;
                if let Some(whole) = name.as_ref().filter(|name| name.contains([':', '/'])) {
                    Reference::parse(whole)?;
                }
                Ok(Self::Archive(path, name))
            }
            Some(("docker", rest)) if rest.starts_with("//") => {
                Reference::parse(&rest[2..]).map(Self::Registry)
            }
            _ if [".sqsh", ".squashfs", ".sqfs"]
                .iter()
                .any(|ending| text.ends_with(ending)) =>
            {
                Ok(Self::Squashfs(text.into()))
            }
            _ => Err("it does not say what kind it is"),
        }
    }
}

/// A shell leaves the `~` in `oci:~/image` as it is.
fn below_home(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

fn fits(pattern: &str, text: &str) -> bool {
    Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(text))
}

fn split_optional(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator)
        .map_or((text, None), |(start, end)| (start, Some(end)))
}

impl FromStr for Location {
    type Err = ImageError;

    fn from_str(text: &str) -> Result<Self, ImageError> {
        Self::parse(text).map_err(|cause| ImageError::BadName {
            text: text.to_owned(),
            cause,
        })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ending = |name: &Option<String>| {
            name.as_ref()
                .map(|name| format!(":{name}"))
                .unwrap_or_default()
        };
        match self {
            Self::Layout(path, tag) => write!(f, "oci:{}{}", path.display(), ending(tag)),
            Self::Archive(path, name) => {
                write!(f, "oci-archive:{}{}", path.display(), ending(name))
            }
            Self::Registry(reference) => {
                let Reference {
                    host,
                    repository,
                    tag_or_digest,
                } = reference;
                let separator = if reference.is_by_digest() { '@' } else { ':' };
                write!(f, "docker://{host}/{repository}{separator}{tag_or_digest}")
            }
            Self::Squashfs(path) => path.display().fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_completed_as_docker_completes_them() {
        let digest = format!("sha256:{}", "a".repeat(64));
        for (text, whole) in [
            (
                "docker://debian",
                format!("docker://{DEFAULT_REGISTRY}/library/debian:latest"),
            ),
            (
                "docker://team/app:v1",
                format!("docker://{DEFAULT_REGISTRY}/team/app:v1"),
            ),
            (
                "docker://localhost:5000/app",
                "docker://localhost:5000/app:latest".into(),
            ),
            (
                &format!("docker://r.example/app:v1@{digest}"),
                format!("docker://r.example/app@{digest}"),
            ),
            (
                "oci-archive:a.tar:team/app:v1",
                "oci-archive:a.tar:team/app:v1".into(),
            ),
        ] {
            assert_eq!(text.parse::<Location>().unwrap().to_string(), whole);
        }
    }

    #[test]
    fn what_could_change_a_request_is_refused() {
        for text in [
            "app:v1",
            "oci:",
            "oci:a:",
            "docker://",
            "docker://r.example/App",
            "docker://r.example/../a",
            "docker://r.example/a:b?c",
            "docker://u:p@r.example/a",
        ] {
            assert!(text.parse::<Location>().is_err(), "{text}");
        }
    }
}
