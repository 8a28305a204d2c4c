//! Names of projects and of extras.

use pep508_rs::PackageName;

/// The normal form of PEP 503, if it is a name at all. Extras follow the same rules.
pub(super) fn normal_name(name: &str) -> Option<String> {
    if name.is_empty() {
        return None;
    }
    let name = name.parse::<PackageName>().ok()?;
    Some(name.to_string())
}

/// Reads `a, b`, as it stands between brackets.
pub(super) fn parse_extras(list: &str) -> Result<Vec<String>, String> {
    list.split(',')
        .map(str::trim)
        .filter(|extra| !extra.is_empty())
        .map(|extra| normal_name(extra).ok_or_else(|| format!("`{extra}` cannot name an extra")))
        .collect()
}

/// Splits `path[a,b]` into the path and the extras.
pub(super) fn split_off_extras(text: &str) -> Result<(&str, Vec<String>), String> {
    match pep508_rs::split_extras(text) {
        Some((before, list)) => Ok((before, parse_extras(list.trim_matches(['[', ']']))?)),
        None => Ok((text, Vec::new())),
    }
}

/// A text that starts as `name[a,b]` does.
///
/// pep508_rs's parser of whole requirements refuses what pip adds to PEP 508, and panics on some
/// names, so it is given only the names.
pub(super) struct Named<'a> {
    pub name: String,
    pub extras: Vec<String>,
    pub rest: &'a str,
}

impl<'a> Named<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self, String> {
        let is_in_name =
            |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
        let after_name = text.trim_start_matches(is_in_name);
        let name = normal_name(&text[..text.len() - after_name.len()])
            .ok_or("a name must start and end with a letter or a digit")?;
        let mut rest = after_name.trim_start();
        let mut extras = Vec::new();
        if let Some(after_bracket) = rest.strip_prefix('[') {
            let (list, after_list) = after_bracket.split_once(']').ok_or("`]` is missing")?;
            extras = parse_extras(list)?;
            rest = after_list.trim_start();
        }
        Ok(Self { name, extras, rest })
    }
}
