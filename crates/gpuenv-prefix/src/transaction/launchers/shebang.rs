//! Writes an environment's path into the start of a script, so that it stays text.
//!
//! The kernel takes an interpreter's path literally, but only a short one without blanks. Any other
//! Python is started through the shell, by lines that are a command there and a string to Python.

use std::io;

use gpuenv_store::relative_path::split;

/// Older kernels read no more of a script's first line than this.
const MAX_SHEBANG_LENGTH: usize = if cfg!(target_os = "macos") { 512 } else { 127 };

const SHELL_START: &str = "#!/bin/sh\n'''exec' ";
const SHELL_ARGUMENTS: &str = " \"$0\" \"$@\"";
/// pip and gpuenv end Python's string like this.
const SHELL_END: &str = "\n' '''";
const CONDAS_SHELL_END: &str = " #'''";

/// Each runs a command or ends a string in a script. Blanks, `&`, `'` and brackets are left out,
/// because ordinary folders have them in their names.
const CODE_MARKS: [&str; 10] = ["$(", "${", "$[", "`", "\"", ";", "|", "<", ">", "\n"];

/// The lines that make a Unix system run a script with this Python, without the last line end.
pub(crate) fn python_shebang(interpreter: &str) -> String {
    direct(interpreter, "").unwrap_or_else(|| through_shell(interpreter, ""))
}

/// Splits a script into a shebang for `new_prefix` and the rest. The shebang is empty unless the
/// script's interpreter is in `old_prefix`.
pub(crate) fn relocate<'a>(
    script: &'a [u8],
    old_prefix: &str,
    new_prefix: &str,
) -> (String, &'a [u8]) {
    if script.starts_with(b"#!")
        && let Some(chunk) = script.utf8_chunks().next()
        && let Some(shebang) = Shebang::parse(chunk.valid(), old_prefix)
        && let rest @ ([] | [b'\n', ..]) = &script[shebang.length..]
        && !shebang.arguments.contains(old_prefix)
    {
        return (shebang.render(new_prefix), rest);
    }
    (String::new(), script)
}

/// Fails if the text names `old_prefix`, and `new_prefix` might run as code in its place. Beyond
/// the shebang, neither the text's language nor its quoting is known.
pub(crate) fn refuse_code_in_path(
    text: &[u8],
    old_prefix: &str,
    new_prefix: &str,
) -> io::Result<()> {
    if let Some(mark) = CODE_MARKS.iter().find(|mark| new_prefix.contains(**mark))
        && String::from_utf8_lossy(text).contains(old_prefix)
    {
        return Err(io::Error::other(format!(
            "it names the environment's path, in which {mark:?} could run as code; choose a path \
             without that"
        )));
    }
    Ok(())
}

/// The start of a script whose interpreter is in a known prefix.
struct Shebang<'a> {
    /// The interpreter's path after the prefix, with its leading `/`.
    program: &'a str,
    /// With the blank before them.
    arguments: &'a str,
    is_through_shell: bool,
    /// In bytes, without the last line end.
    length: usize,
}

impl<'a> Shebang<'a> {
    fn parse(script: &'a str, prefix: &str) -> Option<Self> {
        Self::parse_direct(script, prefix)
            .or_else(|| Self::parse_through_shell(script, prefix))
            .filter(|shebang| shebang.program.starts_with('/'))
    }

    fn parse_direct(script: &'a str, prefix: &str) -> Option<Self> {
        let line = script.split('\n').next()?;
        let command = line.strip_prefix("#!")?.trim_start().strip_prefix(prefix)?;
        let (program, arguments) = split_at_blank(command);
        Some(Self {
            program,
            arguments,
            is_through_shell: false,
            length: line.len(),
        })
    }

    /// Packages hold these lines too, because the prefix in which they are built is long.
    fn parse_through_shell(script: &'a str, prefix: &str) -> Option<Self> {
        let (command, end) = script
            .strip_prefix(SHELL_START)?
            .split_once(SHELL_ARGUMENTS)?;
        let rest = end
            .strip_prefix(SHELL_END)
            .or_else(|| end.strip_prefix(CONDAS_SHELL_END))?;
        let (program, arguments) = if let Some(quoted) = command.strip_prefix('\'') {
            quoted.strip_prefix(&escape(prefix))?.split_once('\'')?
        } else if let Some(quoted) = command.strip_prefix('"') {
            quoted.strip_prefix(prefix)?.split_once('"')?
        } else {
            split_at_blank(command.strip_prefix(prefix)?)
        };
        Some(Self {
            program,
            arguments,
            is_through_shell: true,
            length: script.len() - rest.len(),
        })
    }

    fn render(&self, prefix: &str) -> String {
        let interpreter = format!("{prefix}{}", self.program);
        if self.is_through_shell {
            return through_shell(&interpreter, self.arguments);
        }
        if let Some(line) = direct(&interpreter, self.arguments) {
            return line;
        }
        let (_, name) = split(self.program);
        if !is_python(name) {
            // As in conda, the script then needs its environment to be active.
            return format!("#!/usr/bin/env {name}{}", self.arguments);
        }
        let words = self.arguments.split_whitespace();
        let quoted: String = words.map(|word| format!(" '{}'", escape(word))).collect();
        through_shell(&interpreter, &quoted)
    }
}

fn split_at_blank(command: &str) -> (&str, &str) {
    command.split_at(command.find(char::is_whitespace).unwrap_or(command.len()))
}

/// Such as `python`, `python3.13t` and `pypy3`.
fn is_python(name: &str) -> bool {
    let without_version = name.trim_end_matches(|c: char| c.is_ascii_digit() || ".t".contains(c));
    matches!(without_version, "python" | "pythonw" | "pypy")
}

/// Returns `None` if the kernel would misread the line.
fn direct(interpreter: &str, arguments: &str) -> Option<String> {
    let line = format!("#!{interpreter}{arguments}");
    if line.len() > MAX_SHEBANG_LENGTH || interpreter.contains([' ', '\t', '\r', '\n']) {
        return None;
    }
    Some(line)
}

/// `arguments` are shell code.
fn through_shell(interpreter: &str, arguments: &str) -> String {
    let interpreter = escape(interpreter);
    format!("{SHELL_START}'{interpreter}'{arguments}{SHELL_ARGUMENTS}{SHELL_END}")
}

/// The text for the inside of a shell's single quotes. For Python's sake, that leaves no single
/// backslash, and never three quotes in a row.
fn escape(text: &str) -> String {
    text.replace('\'', r#"'"'"'"#).replace('\\', r"'\\'")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn relocated(script: &str, old_prefix: &str, new_prefix: &str) -> String {
        let (shebang, rest) = relocate(script.as_bytes(), old_prefix, new_prefix);
        shebang + str::from_utf8(rest).unwrap()
    }

    #[cfg(unix)]
    #[test]
    fn an_awkward_path_reaches_its_interpreter() {
        let root = tempfile::tempdir().unwrap();
        for name in ["a b", "it''' \"s\"", "$(echo no) `x` \\N", "two\nlines"] {
            let interpreter = root.path().join(name);
            std::os::unix::fs::symlink("/bin/sh", &interpreter).unwrap();
            // A shell stands in for Python, and gets `-c` in place of the script's path.
            let lines = python_shebang(interpreter.to_str().unwrap());
            let output = std::process::Command::new("/bin/sh")
                .args(["-c", lines.as_str(), "-c", "echo reached"])
                .output()
                .unwrap();
            assert_eq!(output.stdout, b"reached\n", "{name}");
        }
    }

    #[test]
    fn a_long_path_goes_through_the_shell() {
        let interpreter = "/long".repeat(200);
        assert!(python_shebang(&interpreter).starts_with(SHELL_START));
    }

    #[test]
    fn every_installers_shebang_gets_the_new_path_quoted() {
        let expected = python_shebang("/a $(b)/bin/python3.13t") + "\ncode";
        for script in [
            "#!/old/bin/python3.13t\ncode",
            "#! /old/bin/python3.13t\r\ncode",
            "#!/bin/sh\n'''exec' /old/bin/python3.13t \"$0\" \"$@\"\n' '''\ncode",
            "#!/bin/sh\n'''exec' \"/old/bin/python3.13t\" \"$0\" \"$@\" #'''\ncode",
            "#!/bin/sh\n'''exec' '/old/bin/python3.13t' \"$0\" \"$@\"\n' '''\ncode",
        ] {
            assert_eq!(relocated(script, "/old", "/a $(b)"), expected, "{script}");
        }
    }

    #[test]
    fn a_quoted_path_is_found_again() {
        let script = python_shebang("/it's old/bin/python");
        let moved = relocated(&script, "/it's old", "/a b");
        assert_eq!(moved, python_shebang("/a b/bin/python"));
    }

    #[test]
    fn another_interpreter_is_left_to_the_search_path_only_if_need_be() {
        let script = "#!/old/bin/perl -w\n";
        assert_eq!(relocated(script, "/old", "/new"), "#!/new/bin/perl -w\n");
        assert_eq!(
            relocated(script, "/old", "/a b"),
            "#!/usr/bin/env perl -w\n"
        );
    }

    #[test]
    fn an_interpreter_elsewhere_stays() {
        for script in ["#!/older/bin/python\n", "#!/bin/sh\n/old/bin/tool\n", "#!"] {
            assert_eq!(relocated(script, "/old", "/new"), script);
        }
    }
}
