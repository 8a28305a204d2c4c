//! Reads the `pip install` and `conda install` lines of a Dockerfile or a README, as data.

use crate::requirements::{Requirement, quoted};

/// pip's options that say what to install or where from. Each takes a value.
const KEPT_OPTIONS: [&str; 11] = [
    "-r",
    "--requirement",
    "-c",
    "--constraint",
    "-e",
    "--editable",
    "-f",
    "--find-links",
    "-i",
    "--index-url",
    "--extra-index-url",
];
/// Other options of pip and conda whose value is no package.
const SKIPPED_OPTIONS: [&str; 11] = [
    "-n",
    "--name",
    "-p",
    "--prefix",
    "-c",
    "--channel",
    "-t",
    "--target",
    "--file",
    "--timeout",
    "--default-timeout",
];

pub(super) fn is_prose(file: &str) -> bool {
    let name = file.rsplit('/').next().unwrap_or(file).to_lowercase();
    name.contains("dockerfile") || name.starts_with("readme")
}

/// conda's specs and pip's lines. Where a package is named twice, the first counts, since later
/// commands are usually alternatives.
pub(super) fn install_commands(text: &str) -> (Vec<String>, Vec<String>) {
    let (mut specs, mut lines) = (Vec::new(), Vec::new());
    for line in text.replace("\\\n", " ").lines() {
        let line = line.trim_start_matches([' ', '\t', '$', '!', '%']);
        if let Some(tag) = line.strip_prefix("FROM python:") {
            let version = tag
                .split(|c: char| c != '.' && !c.is_ascii_digit())
                .next()
                .unwrap_or_default();
            specs.extend(version.contains('.').then(|| format!("python={version}")));
        }
        for command in line.strip_prefix("RUN ").unwrap_or(line).split("&&") {
            let words = shlex::split(command).unwrap_or_default();
            let words: Vec<_> = words
                .iter()
                .map(String::as_str)
                .take_while(|word| !["|", "||", ";", ">"].contains(word))
                .collect();
            match words[..] {
                ["pip" | "pip3", "install", ref rest @ ..]
                | ["uv", "pip", "install", ref rest @ ..]
                | ["python" | "python3", "-m", "pip", "install", ref rest @ ..] => {
                    lines.extend(pip_lines(rest))
                }
                [
                    "conda" | "mamba" | "micromamba",
                    "install" | "create",
                    ref rest @ ..,
                ] => specs.extend(conda_specs(rest)),
                _ => {}
            }
        }
    }
    (first_of_each(specs), first_of_each(lines))
}

fn pip_lines(words: &[&str]) -> Vec<String> {
    let (mut lines, mut words) = (Vec::new(), words.iter());
    while let Some(word) = words.next() {
        let (option, value) = word
            .split_once('=')
            .map_or((*word, None), |(option, value)| (option, Some(value)));
        if KEPT_OPTIONS.contains(&option) {
            // pip's `--index-url` held for one command, and here all commands become one.
            let option = if ["-i", "--index-url"].contains(&option) {
                "--extra-index-url"
            } else {
                option
            };
            let value = value
                .or_else(|| words.next().copied())
                .filter(|value| !value.contains('$'));
            lines.extend(value.map(|value| format!("{option} {}", quoted(value))));
        } else if SKIPPED_OPTIONS.contains(word) {
            words.next();
        } else if !word.starts_with('-')
            && !word.contains('$')
            && *word != "pip"
            && Requirement::parse(word, std::path::Path::new("/")).is_ok()
        {
            lines.push((*word).to_owned());
        }
    }
    lines
}

fn conda_specs(words: &[&str]) -> Vec<String> {
    let is_value = |position: usize| position > 0 && SKIPPED_OPTIONS.contains(&words[position - 1]);
    let is_spec = |position: &usize| {
        !is_value(*position)
            && words[*position].starts_with(char::is_alphanumeric)
            && !words[*position].contains('$')
    };
    (0..words.len())
        .filter(is_spec)
        .map(|position| words[position].to_owned())
        .collect()
}

fn first_of_each(mut lines: Vec<String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    lines.retain(|line| {
        seen.insert(
            crate::pip::requirement_name(line)
                .unwrap_or(line)
                .to_lowercase(),
        )
    });
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_commands_install_is_taken() {
        let text = "Do not pip install prose.\n$ conda create -n paper python=3.9 -c extra -y\nRUN cd x && pip3 install -U pip 'a>=1' \\\n -r more.txt b==$V # c\npip install a==2\n";
        let (specs, lines) = install_commands(text);
        assert_eq!(specs, ["python=3.9"]);
        assert_eq!(
            lines,
            ["a>=1".to_owned(), format!("-r {}", quoted("more.txt"))]
        );
    }
}
