//! Keeps the secrets in a URL apart from the URL, so that only a request ever holds both.

use std::sync::Mutex;

use url::Url;

const SCHEME_END: &str = "://";
/// What may stand between a quotation's closing backtick and the next word.
const PUNCTUATION: [char; 7] = [',', '.', ':', ';', ')', ']', '\''];

/// The URL without its user, password, `/t/TOKEN` and query.
pub fn public_url(url: &Url) -> Url {
    let mut public = url.clone();
    // These fail only for a URL that cannot have a user.
    if !url.scheme().ends_with("ssh") || url.password().is_some() {
        let _ = public.set_password(None);
        let _ = public.set_username("");
    }
    public.set_query(None);
    if !url.scheme().ends_with("file") {
        let mut path = String::new();
        push_without_token(&mut path, url.path());
        if path != url.path() {
            public.set_path(&path);
        }
    }
    public
}

/// Removes the secrets of every web address in a text.
pub fn redact(text: &str) -> String {
    let mut clean = String::new();
    let mut rest = text;
    while let Some((before, after_scheme)) = rest.split_once(SCHEME_END) {
        clean.push_str(before);
        clean.push_str(SCHEME_END);
        // One address may run into the next, as in a list with commas.
        let own_length = after_scheme.find(SCHEME_END).unwrap_or(after_scheme.len());
        let own_text = &after_scheme[..own_length];

        let mut start = login_length(own_text);
        // ssh logs in with a key, so its user, as in `git@`, is part of the address and no secret.
        if clean.ends_with("ssh://") && !own_text[..start].contains(':') {
            start = 0;
        }
        let mut end = start + address_length(&own_text[start..]);
        let mut address = &own_text[start..end];
        if let Some((before_query, _)) = address.split_once('?') {
            address = before_query;
            // A query goes whole, even if there is another address in it.
            end = start + address_length(&after_scheme[start..]);
        }

        if clean.ends_with("file://") {
            // In a local path, `/t/` is only a folder.
            clean.push_str(address);
        } else {
            push_without_token(&mut clean, address);
        }
        rest = &after_scheme[end..];
    }
    clean.push_str(rest);
    clean
}

/// How much of the text belongs to the address that it starts with.
fn address_length(text: &str) -> usize {
    let ends_here = |&(index, character): &(usize, char)| match character {
        '"' | '<' | '>' => true,
        // A token or a query may hold a backtick too.
        '`' => {
            let next = text[index + 1..]
                .trim_start_matches(PUNCTUATION)
                .chars()
                .next();
            next.is_none_or(|next| next.is_whitespace() || next == '"')
        }
        _ => character.is_whitespace(),
    };
    let end = text.char_indices().find(ends_here);
    end.map_or(text.len(), |(index, _)| index)
}

/// The length of the `user:password@` that the text starts with, or 0. A password that the user
/// typed may hold any character, so its `@` may lie beyond what looks like the authority.
fn login_length(text: &str) -> usize {
    let word = text.split(char::is_whitespace).next().unwrap_or_default();
    let authority = word.split('/').next().unwrap_or_default();
    let at_sign = if seems_to_end_in_a_password(authority) {
        let spaced_authority = text.split(['/', '\n']).next().unwrap_or_default();
        word.rfind('@').or_else(|| spaced_authority.rfind('@'))
    } else {
        authority.rfind('@')
    };
    at_sign.map_or(0, |index| index + 1)
}

/// What follows the last colon is part of a password, unless it is a port or leads to a host.
fn seems_to_end_in_a_password(authority: &str) -> bool {
    let Some((_, last)) = authority.rsplit_once(':') else {
        return false;
    };
    let has_host = last
        .rsplit_once('@')
        .is_some_and(|(_, host)| host.contains('.'));
    let is_ipv6 = authority.ends_with(']') && authority.contains('[');
    last.parse::<u16>().is_err() && !has_host && !is_ipv6
}

fn push_without_token(clean: &mut String, address: &str) {
    let Some((before_token, from_token)) = address.split_once("/t/") else {
        clean.push_str(address);
        return;
    };
    clean.push_str(before_token);
    if let Some(token_end) = from_token.find('/') {
        clean.push_str(&from_token[token_end..]);
    }
}

/// A URL prefix in both its forms.
struct Prefix {
    public: String,
    with_secrets: String,
}

/// The secrets that were taken out of URLs.
#[derive(Default)]
pub(crate) struct Secrets(Mutex<Vec<Prefix>>);

impl Secrets {
    /// Returns the public URL, and remembers the secrets for it and for every URL below it.
    pub(crate) fn take_from(&self, url: &Url) -> Url {
        let public = public_url(url);
        if public != *url
            && let Ok(mut prefixes) = self.0.lock()
        {
            prefixes.push(Prefix {
                public: public.to_string(),
                with_secrets: url.to_string(),
            });
        }
        public
    }

    /// Puts back the secrets that belong to a public URL, if there are any.
    pub(crate) fn restore(&self, url: &Url) -> Url {
        self.with_secrets(url).unwrap_or_else(|| url.clone())
    }

    fn with_secrets(&self, url: &Url) -> Option<Url> {
        let prefixes = self.0.lock().ok()?;
        let matching = prefixes
            .iter()
            .filter_map(|prefix| Some((prefix, url.as_str().strip_prefix(&prefix.public)?)));
        // The longest prefix leaves the shortest rest.
        let (prefix, rest) = matching.min_by_key(|(_, rest)| rest.len())?;
        format!("{}{rest}", prefix.with_secrets).parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_only_to_their_own_channel() {
        let secrets = Secrets::default();
        let public = secrets.take_from(&"https://me:pw@host.test/t/abc/team/".parse().unwrap());
        assert_eq!(public.as_str(), "https://host.test/team/");
        assert_eq!(
            secrets.restore(&public.join("noarch/x").unwrap()).as_str(),
            "https://me:pw@host.test/t/abc/team/noarch/x"
        );
        let other: Url = "https://host.test/teammate/x".parse().unwrap();
        assert_eq!(secrets.restore(&other), other);
    }

    #[test]
    fn an_ssh_address_keeps_its_user_but_no_password() {
        let address = "git+ssh://git@host.test/team/x.git@abc";
        assert_eq!(redact(address), address);
        assert_eq!(redact("ssh://me:pw@host.test/x"), "ssh://host.test/x");
    }

    #[test]
    fn a_public_url_keeps_all_but_the_secrets() {
        let cases = [
            ("https://me:pw@host/a@/", "https://host/a@/"),
            ("https://me:pw@host/t/abc/a@b/", "https://host/a@b/"),
            ("https://host/a?key=x`y", "https://host/a"),
            ("http://host/t/abc", "http://host/"),
            ("ssh://git@host/a", "ssh://git@host/a"),
            ("ssh://me:pw@host/a", "ssh://host/a"),
            ("file:///t/a/b", "file:///t/a/b"),
        ];
        for (url, public) in cases {
            assert_eq!(public_url(&url.parse().unwrap()).as_str(), public);
        }
    }

    #[test]
    fn no_character_in_a_secret_lets_the_rest_of_it_out() {
        let cases = [
            ("`http://me:a`b@h/c`, and", "`http://h/c`, and"),
            ("http://me:a\"<b>@h/c", "http://h/c"),
            ("'http://me:a b@h/c' x@y", "'http://h/c' x@y"),
            ("`http://h/t/a`b/c`", "`http://h/c`"),
            ("`http://h/c?key=a`b`.", "`http://h/c`."),
            ("http://h/a,http://me:pw@h/b", "http://h/a,http://h/b"),
            ("http://h/a?to=http://g/&key=x y", "http://h/a y"),
            ("git+https://me:pw@h.test/a@v1", "git+https://h.test/a@v1"),
            (
                "<a href=\"http://h/a?k=x\">a</a>",
                "<a href=\"http://h/a\">a</a>",
            ),
        ];
        for (text, redacted) in cases {
            assert_eq!(redact(text), redacted);
        }
    }

    #[test]
    fn texts_are_redacted() {
        let text = "get `https://me:p/@w@host.test/t/abc/team::x` or file:///t/a/b or \
                    http://h/t/abc?key=x";
        assert_eq!(
            redact(text),
            "get `https://host.test/team::x` or file:///t/a/b or http://h"
        );
    }
}
