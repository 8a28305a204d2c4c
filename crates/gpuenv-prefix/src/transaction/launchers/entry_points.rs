//! The commands in a wheel's `entry_points.txt`, and the Python code that starts each.

use gpuenv_store::relative_path::is_plain_path;

/// The sections of `entry_points.txt` that define commands.
const COMMAND_SECTIONS: [&str; 2] = ["console_scripts", "gui_scripts"];

/// A command that calls a Python function.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Command {
    pub name: String,
    module: String,
    /// It may have dots, as `App.run` has.
    function: String,
}

impl Command {
    /// Reads `NAME = MODULE:FUNCTION [EXTRAS]`. An error is a clause about the wheel.
    fn parse(line: &str) -> Result<Self, String> {
        let malformed = || format!("its entry point `{line}` is not `NAME = MODULE:FUNCTION`");
        let (name, target) = line.split_once('=').ok_or_else(malformed)?;
        let without_extras = target.split('[').next().unwrap_or_default();
        let (module, function) = without_extras.split_once(':').ok_or_else(malformed)?;
        let command = Self {
            name: name.trim().to_owned(),
            module: module.trim().to_owned(),
            function: function.trim().to_owned(),
        };
        if !is_dotted_name(&command.module) || !is_dotted_name(&command.function) {
            return Err(malformed());
        }
        let name = &command.name;
        if !is_plain_path(name) || name.contains(['/', '\\']) {
            return Err(format!("its entry point `{name}` is not a plain file name"));
        }
        Ok(command)
    }

    /// The Python code, without a shebang.
    pub(crate) fn script(&self) -> String {
        let Self {
            module, function, ..
        } = self;
        let imported = function.split('.').next().unwrap_or_default();
        format!(
            "import sys\nfrom {module} import {imported}\n\
             if __name__ == \"__main__\":\n    sys.exit({function}())\n"
        )
    }
}

fn is_dotted_name(text: &str) -> bool {
    text.split('.')
        .all(|part| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || c == '_'))
}

/// The commands in an `entry_points.txt`. An error is a clause about the wheel.
pub(crate) fn commands(entry_points: &str) -> Result<Vec<Command>, String> {
    let mut commands = Vec::new();
    let mut defines_commands = false;
    for line in entry_points.lines().map(str::trim) {
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some(header) = line.strip_prefix('[') {
            let section = header.split(']').next().unwrap_or_default();
            defines_commands = COMMAND_SECTIONS.contains(&section.trim());
        } else if defines_commands {
            commands.push(Command::parse(line)?);
        }
    }
    Ok(commands)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_come_from_both_sections_and_no_other() {
        let text = "[console_scripts]\n# a note\nrun = pkg.cli : App.run [fast, gpu]\n\n\
                    [plugins]\nother = pkg\n[gui_scripts]\r\n  show=pkg:show\r\n";
        let commands = commands(text).unwrap();
        let names: Vec<_> = commands.iter().map(|command| &command.name).collect();
        assert_eq!(names, ["run", "show"]);
        let script = commands[0].script();
        assert!(script.contains("from pkg.cli import App\n"));
        assert!(script.ends_with("\n    sys.exit(App.run())\n"));
    }

    #[test]
    fn a_malformed_command_is_refused() {
        for line in [
            "../up = a:b",
            ".. = a:b",
            "= a:b",
            "x = a",
            "x = a:b()",
            "x",
        ] {
            let text = format!("[console_scripts]\n{line}");
            assert!(commands(&text).is_err(), "{line}");
        }
    }
}
