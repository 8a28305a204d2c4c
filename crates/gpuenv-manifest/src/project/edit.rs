//! Adds a requirement to a project's file, or takes one out, and keeps its comments and its order.

use std::{fs, path::Path};

use toml_edit::{Array, DocumentMut, Item};

use super::commands::is_prose;
use crate::{
    error::{ManifestError, TextError},
    pip::requirement_name,
    requirements::normal_name,
};

/// Who is to supply a package.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Conda,
    Pip,
}

/// The file's new text. A requirement replaces one of the same name. The default side is conda's in
/// an environment file, and pip's in any other.
pub fn with_added(
    path: &Path,
    requirements: &[String],
    side: Option<Side>,
) -> Result<String, ManifestError> {
    edited(path, |file| {
        for requirement in requirements {
            let name = name_in(requirement).filter(|_| !requirement.contains(char::is_control));
            let name = name.ok_or_else(|| {
                TextError::new(format!(
                    "`{}` does not start with a package's name",
                    requirement.escape_debug()
                ))
            })?;
            file.add(&name, requirement, side)?;
        }
        Ok(())
    })
}

pub fn with_removed(path: &Path, names: &[String]) -> Result<String, ManifestError> {
    edited(path, |file| {
        match names
            .iter()
            .find(|name| !name_in(name).is_some_and(|name| file.remove(&name)))
        {
            Some(name) => Err(TextError::new(format!("it does not list `{name}`"))),
            None => Ok(()),
        }
    })
}

enum File {
    Requirements(Vec<String>),
    Environment(Vec<String>),
    Pyproject(DocumentMut),
}

fn edited(
    path: &Path,
    edit: impl FnOnce(&mut File) -> Result<(), TextError>,
) -> Result<String, ManifestError> {
    let run = || {
        // This refuses a file that is too large to parse. The edit itself keeps the original's bytes.
        crate::text::read(path)?;
        let original = fs::read_to_string(path).map_err(|error| {
            TextError::new(format!("{error}; edit it by hand, or save it as UTF-8"))
        })?;
        let text = original.trim_start_matches('\u{feff}');
        let lines = || text.lines().map(str::to_owned).collect();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut file = match path.extension().and_then(|ending| ending.to_str()) {
            Some("yml" | "yaml") => File::Environment(lines()),
            Some("toml") => File::Pyproject(text.parse().map_err(TextError::new)?),
            Some("txt" | "in") if !is_prose(&name) => File::Requirements(lines()),
            _ => {
                return Err(TextError::new(
                    "gpuenv does not edit this kind of file; edit it by hand, and run `gpuenv sync`",
                ));
            }
        };
        edit(&mut file)?;
        let new = match file {
            File::Requirements(lines) | File::Environment(lines) => {
                lines.iter().flat_map(|line| [line, "\n"]).collect()
            }
            File::Pyproject(document) => document.to_string().replace("\r\n", "\n"),
        };
        let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
        Ok(original[..original.len() - text.len()].to_owned() + &new.replace('\n', line_end))
    };
    run().map_err(|error| error.in_file(path))
}

/// The package that a requirement or a conda spec names, in normal form.
pub fn name_in(text: &str) -> Option<String> {
    let text = text.trim().trim_start_matches(['"', '\'']);
    let text = text
        .split_once("::")
        .filter(|(channel, _)| !channel.contains(' '))
        .map_or(text, |(_, spec)| spec);
    normal_name(requirement_name(text.trim_end_matches(['"', '\'']))?)
}

/// The indentation and the value of an item of a YAML list.
fn item_of(line: &str) -> Option<(usize, &str)> {
    let value = line.trim_start().strip_prefix("- ")?;
    Some((
        line.len() - line.trim_start().len(),
        value.split(" #").next().unwrap_or(value).trim(),
    ))
}

/// The positions of the items under `dependencies:`, at any depth.
fn dependency_items(lines: &[String]) -> Vec<usize> {
    let start = lines
        .iter()
        .position(|line| line.starts_with("dependencies:"))
        .map_or(lines.len(), |key| key + 1);
    let within = (start..lines.len())
        .take_while(|position| !lines[*position].starts_with(char::is_alphabetic));
    within
        .filter(|position| item_of(&lines[*position]).is_some())
        .collect()
}

impl File {
    fn add(&mut self, name: &str, requirement: &str, side: Option<Side>) -> Result<(), TextError> {
        match self {
            Self::Environment(lines) => {
                add_to_environment(lines, name, requirement, side.unwrap_or(Side::Conda))?
            }
            _ if side == Some(Side::Conda) => {
                return Err(TextError::new(
                    "it lists wheels alone; conda's packages go into an environment.yml",
                ));
            }
            Self::Requirements(lines) => match lines
                .iter()
                .position(|line| name_in(line).as_deref() == Some(name) && !line.ends_with('\\'))
            {
                Some(position) => {
                    lines[position] = requirement.to_owned() + comment_of(&lines[position])
                }
                None => lines.push(requirement.to_owned()),
            },
            Self::Pyproject(document) => {
                let project = document
                    .get("project")
                    .filter(|project| project.get("dependencies").is_some());
                let has_own_list = project.is_some()
                    || document
                        .get("tool")
                        .and_then(|tool| tool.get("poetry"))
                        .is_none();
                if !has_own_list {
                    let versions = requirement.get(name.len()..).unwrap_or_default().trim();
                    document["tool"]["poetry"]["dependencies"][name] =
                        toml_edit::value(if versions.is_empty() { "*" } else { versions });
                    return Ok(());
                }
                let project = document
                    .get_mut("project")
                    .and_then(Item::as_table_like_mut);
                let list = project.and_then(|project| {
                    project
                        .entry("dependencies")
                        .or_insert(toml_edit::value(Array::new()))
                        .as_array_mut()
                });
                add_to_array(
                    list.ok_or_else(|| {
                        TextError::new("it has no [project] table with a list of dependencies")
                    })?,
                    name,
                    requirement,
                );
            }
        }
        Ok(())
    }

    /// Returns false if the file does not list the name.
    fn remove(&mut self, name: &str) -> bool {
        let is_it = |text: &str| name_in(text).as_deref() == Some(name);
        match self {
            Self::Requirements(lines) => {
                // A line that ends in a backslash takes the next one with it.
                let mut continues = false;
                let goes = |line: &mut String| {
                    let goes = continues || is_it(line);
                    continues = goes && line.ends_with('\\');
                    goes
                };
                lines.extract_if(.., goes).count() > 0
            }
            Self::Environment(lines) => {
                let before = lines.len();
                for position in dependency_items(lines).into_iter().rev() {
                    let (indent, value) = item_of(&lines[position]).unwrap_or_default();
                    let is_emptied = || {
                        value == "pip:"
                            && lines[position + 1..]
                                .iter()
                                .find_map(|line| item_of(line))
                                .is_none_or(|(next, _)| next <= indent)
                    };
                    if (value != "pip:" && is_it(value)) || (lines.len() < before && is_emptied()) {
                        lines.remove(position);
                    }
                }
                lines.len() < before
            }
            Self::Pyproject(document) => {
                let before = document.to_string();
                let root = document.as_item_mut();
                if let Some(list) =
                    existing(root, &["project", "dependencies"]).and_then(Item::as_array_mut)
                {
                    list.retain(|value| !value.as_str().is_some_and(is_it));
                }
                for key in [
                    &["dependency-groups"][..],
                    &["project", "optional-dependencies"],
                ] {
                    let lists = existing(root, key)
                        .and_then(Item::as_table_like_mut)
                        .into_iter()
                        .flat_map(|table| table.iter_mut());
                    for list in lists.filter_map(|(_, list)| list.as_array_mut()) {
                        list.retain(|value| !value.as_str().is_some_and(is_it));
                    }
                }
                if let Some(table) =
                    existing(root, &["tool", "poetry", "dependencies"]).and_then(Item::as_table_mut)
                {
                    table.retain(|key, _| !is_it(key));
                }
                document.to_string() != before
            }
        }
    }
}

/// Plain indexing would create the keys that are missing.
fn existing<'a>(root: &'a mut Item, keys: &[&str]) -> Option<&'a mut Item> {
    keys.iter()
        .try_fold(root, |item, key| item.as_table_like_mut()?.get_mut(key))
}

/// With the spaces before it.
fn comment_of(line: &str) -> &str {
    line.find(" #")
        .map_or("", |start| &line[line[..start].trim_end().len()..])
}

fn add_to_array(list: &mut Array, name: &str, requirement: &str) {
    let is_it =
        |value: &toml_edit::Value| value.as_str().and_then(name_in).as_deref() == Some(name);
    let position = list.iter().position(is_it);
    if let Some(position) = position {
        list.replace(position, requirement);
        return;
    }
    // In a list with one item on each line, the new one gets a line too, after the last one's comment.
    let before_last = list
        .iter()
        .last()
        .and_then(|last| last.decor().prefix()?.as_str());
    let Some((_, indent)) = before_last.and_then(|text| text.rsplit_once('\n')) else {
        return list.push(requirement);
    };
    let comment = list.trailing().as_str().unwrap_or_default().trim_end();
    let item = toml_edit::Value::from(requirement).decorated(format!("{comment}\n{indent}"), "");
    if let Some(last) = list.iter_mut().last().filter(|last| {
        last.decor()
            .suffix()
            .and_then(|text| text.as_str())
            .is_some_and(|text| text.trim().is_empty())
    }) {
        last.decor_mut().set_suffix("");
    }
    list.push_formatted(item);
    list.set_trailing_comma(true);
    list.set_trailing("\n");
}

fn add_to_environment(
    lines: &mut Vec<String>,
    name: &str,
    requirement: &str,
    side: Side,
) -> Result<(), TextError> {
    let positions = dependency_items(lines);
    let items: Vec<_> = positions
        .iter()
        .filter_map(|position| Some((*position, item_of(&lines[*position])?)))
        .map(|(position, (indent, value))| (position, indent, value.to_owned()))
        .collect();
    let (Some((_, outer, _)), Some((last, ..))) = (items.first(), items.last()) else {
        return Err(TextError::new(
            "its dependencies are not listed one on each line; edit it by hand, and run `gpuenv sync`",
        ));
    };
    let is_plain = !requirement.contains([':', '#', '"', '\'']) || !requirement.contains(' ');
    let value = if is_plain {
        requirement.to_owned()
    } else {
        serde_json::Value::from(requirement).to_string()
    };
    let line = |indent: usize| format!("{}- {value}", " ".repeat(indent));
    let is_on_side = |indent: &usize| (indent > outer) == (side == Side::Pip);
    let mut on_side = items
        .iter()
        .filter(|(_, indent, value)| is_on_side(indent) && value != "pip:");
    if let Some((position, indent, _)) = on_side
        .clone()
        .find(|(.., value)| name_in(value).as_deref() == Some(name))
    {
        lines[*position] = line(*indent) + comment_of(&lines[*position]);
    } else if let Some((position, indent, _)) = on_side.next_back() {
        lines.insert(position + 1, line(*indent));
    } else if side == Side::Pip {
        lines.splice(
            last + 1..=*last,
            [format!("{}- pip:", " ".repeat(*outer)), line(outer + 4)],
        );
    } else {
        lines.insert(items[0].0, line(*outer));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adding_and_removing_leaves_each_kind_of_file_as_it_was() {
        let folder = tempfile::tempdir().unwrap();
        for (name, side, before, after) in [
            (
                "requirements.txt",
                None,
                "\u{feff}a  # why\r\n",
                "\u{feff}a  # why\r\nb>=1\r\n",
            ),
            (
                "environment.yml",
                None,
                "dependencies:\n- a # why\n- pip:\n  - c\nname: x\n",
                "dependencies:\n- a # why\n- b>=1\n- pip:\n  - c\nname: x\n",
            ),
            (
                "environment.yml",
                Some(Side::Pip),
                "dependencies:\n  - a\n",
                "dependencies:\n  - a\n  - pip:\n      - b>=1\n",
            ),
            (
                "pyproject.toml",
                None,
                "[project]\ndependencies = [\n  # why\n  \"a\",\n]\n",
                "[project]\ndependencies = [\n  # why\n  \"a\",\n  \"b>=1\",\n]\n",
            ),
            (
                "pyproject.toml",
                None,
                "[tool.poetry.dependencies]\na = \"^1\"\n",
                "[tool.poetry.dependencies]\na = \"^1\"\nb = \">=1\"\n",
            ),
        ] {
            let path = folder.path().join(name);
            fs::write(&path, before).unwrap();
            assert_eq!(with_added(&path, &["b>=1".into()], side).unwrap(), after);
            fs::write(&path, after).unwrap();
            assert_eq!(with_removed(&path, &["B".into()]).unwrap(), before);
            assert!(with_removed(&path, &["absent".into()]).is_err());
        }
    }
}
