//! Paths and values as users write them, with `~` and variables.

use std::{
    io,
    path::{Component, Path, PathBuf},
};

/// Replaces `$NAME` and `${NAME}` by the variable's value, and a leading `~/` by the home folder.
///
/// A variable that is not set stays as it is written.
pub fn expand_variables(text: &str) -> String {
    let expanded = expand_with(text, |name| std::env::var(name).ok());
    if let Some(below_home) = expanded.strip_prefix("~/")
        && let Some(home) = dirs::home_dir()
    {
        return home.join(below_home).to_string_lossy().into_owned();
    }
    expanded
}

/// Replaces `$NAME` and `${NAME}` where `value_of` has a value. Nothing is ever run.
pub fn expand_with(text: &str, value_of: impl Fn(&str) -> Option<String>) -> String {
    let mut parts = text.split('$');
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for after_dollar in parts {
        let (name, rest) = split_off_name(after_dollar);
        match value_of(name) {
            Some(value) => expanded.extend([&value, rest]),
            None => expanded.extend(["$", after_dollar]),
        }
    }
    expanded
}

/// The name, if the text is `${NAME}` or `$NAME` and nothing else.
pub(crate) fn referenced_name(text: &str) -> Option<&str> {
    let (name, rest) = split_off_name(text.strip_prefix('$')?);
    (!name.is_empty() && rest.is_empty()).then_some(name)
}

/// The variables that [`expand_variables`] would leave as they are written.
pub(crate) fn unset_variables(text: &str) -> impl Iterator<Item = &str> {
    let names = text.split('$').skip(1).map(|part| split_off_name(part).0);
    names.filter(|name| !name.is_empty() && std::env::var(name).is_err())
}

/// Splits `{NAME}rest` or `NAME/rest` into the name and what follows it.
fn split_off_name(text: &str) -> (&str, &str) {
    if let Some(after_brace) = text.strip_prefix('{')
        && let Some(name_and_rest) = after_brace.split_once('}')
    {
        return name_and_rest;
    }
    let length = text
        .find(|character: char| !character.is_ascii_alphanumeric() && character != '_')
        .unwrap_or(text.len());
    text.split_at(length)
}

/// How a file refers to a variable.
pub fn reference_to(name: &str) -> String {
    format!("${{{name}}}")
}

/// An absolute path without `~`, `.` or `..`.
///
/// Symbolic links stay, since the path is written into an environment's files.
pub fn absolute_path(path: &Path) -> io::Result<PathBuf> {
    let expanded = match path.to_str() {
        Some(text) if text.starts_with("~/") => PathBuf::from(expand_variables(text)),
        _ => path.to_owned(),
    };
    let mut clean = PathBuf::new();
    for component in std::path::absolute(expanded)?.components() {
        if component != Component::ParentDir {
            clean.push(component);
            continue;
        }
        // The parent of a link is that of the folder which it leads to.
        if clean.is_symlink()
            && let Ok(resolved) = clean.canonicalize()
        {
            clean = resolved;
        }
        clean.pop();
    }
    Ok(clean)
}
