//! What gpuenv must know about a `pip:` section. Everything else in it is pip's to read.

use std::path::{Path, PathBuf};

use pep508_rs::PackageName;

use crate::{spec_list, text, variables::expand_variables};

/// How deep `-r` is followed.
const MAX_NESTING: usize = 8;
const INCLUDE_OPTIONS: [&str; 2] = ["-r", "--requirement"];
const INDEX_OPTIONS: [&str; 6] = [
    "-i",
    "--index-url",
    "--extra-index-url",
    "--no-index",
    "-f",
    "--find-links",
];
/// The options whose path pip takes as relative to the requirements file. `-e` is not among them,
/// since its path is relative to pip's working folder.
const FILE_RELATIVE_OPTIONS: [&str; 6] = [
    "-r",
    "--requirement",
    "-c",
    "--constraint",
    "-f",
    "--find-links",
];

/// What may follow a name in PEP 508, other than a space: extras, a version, a URL or a marker.
const AFTER_NAME_IN_PEP_508: &str = "[(<>=!~@;";
/// What else may follow it in a requirements file: a comment, a line continuation, a variable, or
/// the rest of a URL after `#egg=NAME`.
const AFTER_NAME_IN_A_FILE: &str = "#\\$&%,\"'";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Section {
    pub lines: Vec<String>,
    /// The folder of the file that holds the section.
    pub folder: PathBuf,
}

/// The distribution that a requirement names, as it is written.
pub fn requirement_name(line: &str) -> Option<&str> {
    let requirement = match line.rsplit_once("#egg=") {
        Some((_url, egg)) => egg,
        None => line,
    };
    let is_wheel_file = requirement.ends_with(".whl") && !requirement.contains(" @");
    if is_wheel_file {
        let file_name = requirement.rsplit('/').next()?;
        return file_name.split('-').next();
    }

    // pep508_rs is given only the name. Its parser of whole requirements refuses what pip adds to
    // PEP 508, such as `--hash` and `${VAR}`, and panics on some lines, such as `name- >=1`.
    let name = requirement.split(ends_a_name).next()?;
    let is_valid = !name.is_empty() && name.parse::<PackageName>().is_ok();
    if is_valid { Some(name) } else { None }
}

fn ends_a_name(character: char) -> bool {
    character.is_whitespace()
        || AFTER_NAME_IN_PEP_508.contains(character)
        || AFTER_NAME_IN_A_FILE.contains(character)
}

impl Section {
    /// The section as a requirements file that can be kept anywhere.
    pub fn requirements_file(&self) -> String {
        let mut file = String::new();
        for line in &self.lines {
            match self.with_full_path(line) {
                Some(rewritten) => file.push_str(&rewritten),
                None => file.push_str(line),
            }
            file.push('\n');
        }
        file
    }

    /// Rewrites a line whose path would break if the line moved to a file in another folder.
    fn with_full_path(&self, line: &str) -> Option<String> {
        let option = OptionLine::parse(line)?;
        if !FILE_RELATIVE_OPTIONS.contains(&option.name) {
            return None;
        }
        let path = option.path_from(&self.folder);
        if !path.exists() {
            return None;
        }
        let path = path.to_string_lossy();
        let quoted = shlex::try_quote(&path).unwrap_or_default();
        Some(format!("{} {quoted}", option.name))
    }

    /// Its lines, with those of the files that it includes by `-r`.
    pub fn all_lines(&self) -> Vec<String> {
        let mut all = Vec::new();
        self.collect_lines(&mut all, &mut Vec::new());
        all
    }

    /// `open_files` are the files that include this one, which it must not include in turn.
    fn collect_lines(&self, all: &mut Vec<String>, open_files: &mut Vec<PathBuf>) {
        for line in &self.lines {
            all.push(line.clone());
            let Some(path) = self.included_path(line) else {
                continue;
            };
            if open_files.len() >= MAX_NESTING || open_files.contains(&path) {
                continue;
            }
            // A file that cannot be read is for pip to complain about.
            let Some(included) = self.read_included(&path) else {
                continue;
            };
            open_files.push(path);
            included.collect_lines(all, open_files);
            open_files.pop();
        }
    }

    fn included_path(&self, line: &str) -> Option<PathBuf> {
        let option = OptionLine::parse(line)?;
        if !INCLUDE_OPTIONS.contains(&option.name) {
            return None;
        }
        Some(option.path_from(&self.folder))
    }

    fn read_included(&self, path: &Path) -> Option<Self> {
        let text = text::read(path).ok()?;
        let lines = spec_list::entries(&text)
            .map(|line| line.trim_end_matches(['\\', ' ']).to_owned())
            .collect();
        Some(Self {
            lines,
            folder: path.parent().unwrap_or(&self.folder).to_owned(),
        })
    }

    /// Whether it says itself where to look for packages.
    pub fn names_an_index(&self) -> bool {
        self.all_lines()
            .iter()
            .filter_map(|line| OptionLine::parse(line))
            .any(|option| INDEX_OPTIONS.contains(&option.name))
    }
}

/// A line such as `-r x`, `-rx` or `--requirement=x`.
pub(crate) struct OptionLine<'a> {
    name: &'a str,
    value: &'a str,
}

impl<'a> OptionLine<'a> {
    pub(crate) fn parse(line: &'a str) -> Option<Self> {
        let name_length = if line.starts_with("--") {
            line.find([' ', '=']).unwrap_or(line.len())
        } else if line.starts_with('-') {
            "-r".len()
        } else {
            return None;
        };
        let (name, rest) = line.split_at_checked(name_length)?;
        let value = rest
            .trim_start_matches([' ', '='])
            .trim_matches(['"', '\'']);
        Some(Self { name, value })
    }

    /// The value as a local path. A relative one starts from `folder`.
    fn path_from(&self, folder: &Path) -> PathBuf {
        let path = self
            .value
            .strip_prefix("file://")
            .or_else(|| self.value.strip_prefix("file:"))
            .unwrap_or(self.value);
        folder.join(expand_variables(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_found() {
        let cases = [
            ("Torch[opt]>=2 ; os_name=='posix'", Some("Torch")),
            ("clip @ git+https://h.test/clip", Some("clip")),
            ("-e git+https://h.test/x#egg=clip", Some("clip")),
            ("./dist/my_tool-1.0-py3-none-any.whl", Some("my_tool")),
            ("git+https://h.test/x", None),
            ("-r more.txt", None),
            ("Zope.Interface__x", Some("Zope.Interface__x")),
            ("torch (>=2)", Some("torch")),
            ("torch~=2.1", Some("torch")),
            ("torch;os_name=='posix'", Some("torch")),
            ("torch==2.1+cu121 --hash=sha256:00ff", Some("torch")),
            ("torch --config-settings key=value", Some("torch")),
            ("torch  # for training", Some("torch")),
            ("torch#training", Some("torch")),
            ("torch==2.1 \\", Some("torch")),
            ("torch\\", Some("torch")),
            ("torch==${VERSION}", Some("torch")),
            ("torch${PIN}", Some("torch")),
            ("tool @ ./relative/path", Some("tool")),
            ("tool@https://${TOKEN}@h.test/x.zip", Some("tool")),
            ("tool @ https://h.test/a-1-py3-none-any.whl", Some("tool")),
            ("https://h.test/a_b-1-py3-none-any.whl", Some("a_b")),
            ("git+https://h.test/x#egg=clip[gpu]", Some("clip")),
            ("git+https://h.test/x#egg=clip&subdirectory=y", Some("clip")),
            ("-e \"git+https://h.test/x#egg=clip\"", Some("clip")),
            ("git+ssh://git@h.test/x", None),
            ("--hash=sha256:00ff", None),
            ("${REQUIREMENT}", None),
            ("./project", None),
            ("projects/tool", None),
            ("name- >=1", None),
            ("name[extra-]", Some("name")),
            ("", None),
        ];
        for (line, name) in cases {
            assert_eq!(requirement_name(line), name, "{line}");
        }
    }
}
