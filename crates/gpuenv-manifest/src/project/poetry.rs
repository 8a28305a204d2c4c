//! Turns Poetry's tables of dependencies into pip's lines.

use toml::Value;

use crate::project_choice::Choice;
use crate::{error::TextError, requirements::quoted};

/// The lines of `[tool.poetry]`, with the chosen extras and groups, and the Pythons that it admits.
pub(super) fn dependencies(
    poetry: &Value,
    choice: &Choice,
) -> Result<(Vec<String>, String), TextError> {
    let mut tables = vec![poetry.get("dependencies")];
    for group in &choice.groups {
        let table = poetry
            .get("group")
            .and_then(|groups| groups.get(group)?.get("dependencies"));
        tables.push(Some(table.ok_or_else(|| {
            TextError::new(format!("it has no group `{group}`"))
        })?));
    }
    let of_extras = choice
        .extras
        .iter()
        .filter_map(|extra| poetry.get("extras")?.get(extra)?.as_array());
    let of_extras: Vec<_> = of_extras.flatten().filter_map(Value::as_str).collect();

    let (mut lines, mut python) = (Vec::new(), String::new());
    for (name, value) in tables
        .into_iter()
        .flatten()
        .filter_map(Value::as_table)
        .flatten()
    {
        if name == "python" {
            python = specifiers(value.as_str().unwrap_or_default());
            continue;
        }
        for entry in value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
        {
            if entry.get("optional") != Some(&Value::Boolean(true))
                || of_extras.contains(&name.as_str())
            {
                lines.push(line(name, entry));
            }
        }
    }
    // A source outranks the default index, so no public project takes a private one's place.
    let sources = poetry
        .get("source")
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    lines.extend(
        sources
            .filter_map(|source| source.get("url")?.as_str())
            .map(|url| format!("--extra-index-url {}", quoted(url))),
    );
    Ok((lines, python))
}

fn line(name: &str, entry: &Value) -> String {
    let text = |key: &str| entry.get(key).and_then(Value::as_str);
    let extras: Vec<_> = entry
        .get("extras")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .collect();
    let extras = if extras.is_empty() {
        String::new()
    } else {
        format!("[{}]", extras.join(","))
    };
    let mut line = if let Some(repository) = text("git") {
        let revision = text("rev")
            .or(text("tag"))
            .or(text("branch"))
            .map(|revision| format!("@{revision}"));
        let folder = text("subdirectory").map(|folder| format!("#subdirectory={folder}"));
        format!(
            "{name}{extras} @ git+{repository}{}{}",
            revision.unwrap_or_default(),
            folder.unwrap_or_default()
        )
    } else if let Some(path) = text("path") {
        let flag = if entry.get("develop") == Some(&Value::Boolean(true)) {
            "-e "
        } else {
            ""
        };
        let start = if path.starts_with(['.', '/']) {
            ""
        } else {
            "./"
        };
        format!("{flag}{start}{path}{extras}")
    } else if let Some(url) = text("url") {
        format!("{name}{extras} @ {url}")
    } else {
        format!(
            "{name}{extras}{}",
            specifiers(entry.as_str().or(text("version")).unwrap_or_default())
        )
    };
    let mut markers = Vec::from_iter(text("markers").map(|marker| format!("({marker})")));
    markers.extend(text("platform").map(|platform| format!("sys_platform == '{platform}'")));
    for clause in specifiers(text("python").unwrap_or_default()).split(',') {
        if let Some(start) = clause.find(|c: char| c.is_ascii_digit()) {
            markers.push(format!(
                "python_version {} '{}'",
                &clause[..start],
                &clause[start..]
            ));
        }
    }
    if !markers.is_empty() {
        line += &format!(" ; {}", markers.join(" and "));
    }
    line
}

/// Poetry's constraint in pip's spelling. pip has no alternatives, so the last one stands for all.
fn specifiers(constraint: &str) -> String {
    let mut clauses = Vec::new();
    let mut operator = String::new();
    for word in constraint
        .rsplit('|')
        .next()
        .unwrap_or_default()
        .split([',', ' '])
        .filter(|word| !["", "*"].contains(word))
    {
        let start = word
            .find(|c: char| c.is_ascii_alphanumeric())
            .unwrap_or(word.len());
        operator += &word[..start];
        let version = &word[start..];
        if version.is_empty() {
            continue;
        }
        let numbers: Vec<u64> = version
            .split('.')
            .map_while(|part| part.parse().ok())
            .collect();
        let last = numbers.len().saturating_sub(1);
        // The versions up to the next change of the number at this position.
        let up_to = |position: usize| {
            let next = numbers
                .iter()
                .take(position + 1)
                .enumerate()
                .map(|(index, number)| {
                    number
                        .saturating_add((index == position).into())
                        .to_string()
                });
            format!(">={version},<{}", Vec::from_iter(next).join("."))
        };
        clauses.push(match std::mem::take(&mut operator).as_str() {
            "^" => up_to(
                numbers
                    .iter()
                    .position(|number| *number > 0)
                    .unwrap_or(last),
            ),
            "~" => up_to(last.min(1)),
            "" | "=" => format!("=={version}"),
            other => format!("{other}{version}"),
        });
    }
    clauses.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constraints_mean_what_they_do_to_poetry() {
        for (poetry, pip) in [
            ("^1.2.3", ">=1.2.3,<2"),
            ("^0.2.3", ">=0.2.3,<0.3"),
            ("^0.0", ">=0.0,<0.1"),
            ("~1.2.3", ">=1.2.3,<1.3"),
            ("~1", ">=1,<2"),
            ("~=1.2", "~=1.2"),
            ("1.2.*", "==1.2.*"),
            ("*", ""),
            (">= 1.2, < 1.5", ">=1.2,<1.5"),
            ("^2.7 || ^3.6", ">=3.6,<4"),
        ] {
            assert_eq!(specifiers(poetry), pip, "{poetry}");
        }
    }
}
