//! The address of a wheel, an index or a repository, which knows its secret parts.
//!
//! It is taken apart as text, and not by a URL parser, because `${VARIABLE}` may stand anywhere in it
//! and has to stay as it is written.

use std::{env, fmt, sync::OnceLock};

use crate::{
    secret_names::is_name_of_secret,
    variables::{reference_to, referenced_name},
};

/// Services ask for these fixed user names beside a token, and a keyring is searched by them.
const PUBLIC_USERS: [&str; 4] = ["__token__", "oauth2accesstoken", "VssSessionToken", "aws"];

/// The parameters that say which file is meant. Any other may be a signature or a key.
const PUBLIC_PARAMETERS: [&str; 9] = [
    "download", "raw", "inline", "ref", "ref_type", "job", "path", "version", "sha",
];

/// anaconda.org's tokens have 39 characters. A folder `t`, for projects such as torch, holds names.
const SHORTEST_PATH_TOKEN: usize = 32;
/// A shorter value could be a folder's name by chance.
const SHORTEST_SECRET: usize = 8;

/// `Display` gives the address without its secrets.
pub struct Address<'a> {
    scheme: &'a str,
    login: Option<&'a str>,
    host: &'a str,
    /// Without its first slash. `None` if there is no slash.
    path: Option<&'a str>,
    query: Option<&'a str>,
    fragment: Option<&'a str>,
}

fn split_off(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator)
        .map_or((text, None), |(before, after)| (before, Some(after)))
}

impl<'a> Address<'a> {
    /// Returns `None` for what has no scheme, such as a local path.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        // People leave `#` and `?` in a password unescaped, so the login is taken off first.
        let authority = rest.split('/').next().unwrap_or_default();
        let login = authority.rfind('@').map(|at| &rest[..at]);
        let rest = &rest[login.map_or(0, |login| login.len() + 1)..];
        let (rest, fragment) = split_off(rest, '#');
        let (rest, query) = split_off(rest, '?');
        let (host, path) = split_off(rest, '/');
        Some(Self {
            scheme,
            login,
            host,
            path,
            query,
            fragment,
        })
    }

    /// The text without secrets, whether or not it is an address.
    pub fn public(text: &str) -> String {
        Address::parse(text).map_or_else(|| text.to_owned(), |address| address.to_string())
    }

    /// A line of a requirements file, with each of its addresses in the public form.
    pub fn public_line(line: &str) -> String {
        let mut public = String::new();
        let mut rest = line;
        while let Some(scheme_end) = rest.find("://") {
            let before = rest[..scheme_end]
                .trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '+');
            let quote = before.chars().next_back().filter(|c| "'\"".contains(*c));
            let length = rest[scheme_end..]
                .find(|c: char| quote.map_or(c.is_whitespace(), |quote| c == quote));
            let end = length.map_or(rest.len(), |length| scheme_end + length);
            public.push_str(before);
            public.push_str(&Self::public(&rest[before.len()..end]));
            rest = &rest[end..];
        }
        public + rest
    }

    /// The reverse of what [`Self::public`] does to a token that stands as a folder.
    pub fn with_tokens(public: &str) -> String {
        let mut text = public.to_owned();
        for (name, value) in secret_variables() {
            // A lock file holds the braces escaped.
            for reference in [reference_to(name), format!("$%7B{name}%7D")] {
                text = text.replace(&format!("/{reference}/"), &format!("/{value}/"));
            }
        }
        text
    }

    pub fn has_secret(&self) -> bool {
        self.login != self.public_login()
            || self.query.map(str::to_owned) != self.public_query()
            || self.path.map(str::to_owned) != self.public_path()
    }

    fn public_login(&self) -> Option<&'a str> {
        let (user, password) = split_off(self.login?, ':');
        let is_reference = |text| referenced_name(text).is_some();
        match password {
            Some(password) if is_reference(password) => self.login,
            // ssh logs in with a key, so its user, as in `git@`, is part of the address.
            None if self.scheme.ends_with("ssh") || is_reference(user) => self.login,
            _ => Some(user).filter(|user| PUBLIC_USERS.contains(user) && password.is_none()),
        }
    }

    fn public_path(&self) -> Option<String> {
        let path = self.path?;
        if self.scheme.ends_with("file") {
            return Some(path.to_owned());
        }
        let mut segments: Vec<String> = path.split('/').map(str::to_owned).collect();
        if let [folder, token, _, ..] = &segments[..]
            && folder == "t"
            && token.len() >= SHORTEST_PATH_TOKEN
            && token.contains(|c: char| c.is_ascii_digit())
            && !token.contains('$')
        {
            segments.drain(..2);
        }
        // A resolver answers with the variables expanded. Some servers take a token as a folder.
        for (name, value) in secret_variables() {
            for segment in segments.iter_mut().filter(|segment| *segment == value) {
                *segment = reference_to(name);
            }
        }
        Some(segments.join("/"))
    }

    fn public_query(&self) -> Option<String> {
        let is_public = |parameter: &&str| {
            let (name, value) = split_off(parameter, '=');
            PUBLIC_PARAMETERS.contains(&name) || value.and_then(referenced_name).is_some()
        };
        let kept: Vec<_> = self.query?.split('&').filter(is_public).collect();
        (!kept.is_empty()).then(|| kept.join("&"))
    }
}

/// The caller's variables that hold secrets, each with its value.
fn secret_variables() -> &'static [(String, String)] {
    static FOUND: OnceLock<Vec<(String, String)>> = OnceLock::new();
    FOUND.get_or_init(|| {
        let all = env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        all.filter(|(name, value)| value.len() >= SHORTEST_SECRET && is_name_of_secret(name))
            .collect()
    })
}

impl fmt::Display for Address<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://", self.scheme)?;
        if let Some(login) = self.public_login() {
            write!(f, "{login}@")?;
        }
        f.write_str(self.host)?;
        let parts = [
            ('/', self.public_path()),
            ('?', self.public_query()),
            ('#', self.fragment.map(str::to_owned)),
        ];
        for (separator, part) in parts {
            if let Some(part) = part {
                write!(f, "{separator}{part}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_secrets_leave_a_line() {
        for (line, public) in [
            (
                "-i https://me:pw@h.test/${FOLDER}",
                "-i https://h.test/${FOLDER}",
            ),
            (
                "-i 'https://me:a b#c@h.test/x' --pre",
                "-i 'https://h.test/x' --pre",
            ),
            (
                "a @ git+https://ghp_abc@h.test/a@v1#subdirectory=b",
                "a @ git+https://h.test/a@v1#subdirectory=b",
            ),
            (
                "a@https://h.test/a.zip?ref=main&sig=abc ; os_name == 'nt'",
                "a@https://h.test/a.zip?ref=main ; os_name == 'nt'",
            ),
            (
                "https://h.test/t/ab-12345678-1234-1234-1234-123456789abc/me/simple",
                "https://h.test/me/simple",
            ),
        ] {
            assert_eq!(Address::public_line(line), public);
        }
        for line in [
            "-i https://me:${PASSWORD}@h.test/simple?key=${KEY}",
            "-i https://${TOKEN}@h.test",
            "https://h.test/packages/py3/t/torch/torch-1-py3-none-any.whl#sha256=ab",
            "https://h.test/t/torch/torch-1-py3-none-any.whl",
            "a @ git+ssh://git@h.test/a.git@abc",
            "-e file:///t/a/b",
        ] {
            assert_eq!(Address::public_line(line), line);
        }
    }
}
