//! Activation steps as shell code, in which every value is quoted and so stays text.

use std::{path::Path, str::FromStr};

use super::step::Step;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
    PowerShell,
}

impl FromStr for Shell {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.to_lowercase().as_str() {
            "bash" | "sh" | "posix" => Ok(Self::Bash),
            "zsh" => Ok(Self::Zsh),
            "fish" => Ok(Self::Fish),
            "powershell" | "pwsh" => Ok(Self::PowerShell),
            _ => Err(format!(
                "`{name}` is not one of bash, zsh, fish and powershell"
            )),
        }
    }
}

impl Shell {
    pub fn name(self) -> &'static str {
        match self {
            Self::Bash => "bash",
            Self::Zsh => "zsh",
            Self::Fish => "fish",
            Self::PowerShell => "powershell",
        }
    }

    pub(super) fn script_extension(self) -> &'static str {
        match self {
            Self::Bash | Self::Zsh => "sh",
            Self::Fish => "fish",
            Self::PowerShell => "ps1",
        }
    }

    /// The text as one literal word of this shell.
    pub fn quote(self, text: &str) -> String {
        let escaped = match self {
            Self::Bash | Self::Zsh => text.replace('\'', r"'\''"),
            Self::Fish => text.replace('\\', r"\\").replace('\'', r"\'"),
            Self::PowerShell => double_powershell_quotes(text),
        };
        format!("'{escaped}'")
    }

    /// The steps as code.
    pub fn render(self, steps: &[Step]) -> String {
        let mut code = String::new();
        for step in steps {
            let line = match self {
                Self::Bash | Self::Zsh => Some(posix_line(step)),
                Self::Fish => fish_line(step),
                Self::PowerShell => powershell_line(step),
            };
            if let Some(line) = line {
                code.push_str(&line);
                code.push('\n');
            }
        }
        code
    }

    /// The function that lets `gpuenv activate` and `gpuenv deactivate` change the running shell.
    pub fn hook(self, executable: &Path) -> String {
        self.hook_named("gpuenv", executable)
    }

    /// The same under another name, which has to be a plain word.
    pub fn hook_named(self, function: &str, executable: &Path) -> String {
        let template = match self {
            Self::Bash | Self::Zsh => include_str!("hook.sh"),
            Self::Fish => include_str!("hook.fish"),
            Self::PowerShell => include_str!("hook.ps1"),
        };
        template
            .replace("@NAME@", function)
            .replace("@SHELL@", self.name())
            .replace("@GPUENV@", &self.quote(&executable.to_string_lossy()))
    }

    /// The line of a start-up file that loads the hook.
    pub fn hook_loader(self, executable: &Path) -> String {
        let call = format!(
            "{} shell hook {}",
            self.quote(&executable.to_string_lossy()),
            self.name()
        );
        match self {
            Self::Bash | Self::Zsh => format!("eval \"$({call})\""),
            Self::Fish => format!("{call} | source"),
            Self::PowerShell => format!("& {call} | Out-String | Invoke-Expression"),
        }
    }
}

/// PowerShell takes typographic quotes for plain ones, so those are doubled too.
fn double_powershell_quotes(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        escaped.push(character);
        if "'‘’‚‛".contains(character) {
            escaped.push(character);
        }
    }
    escaped
}

fn posix_line(step: &Step) -> String {
    let quote = |text: &str| Shell::Bash.quote(text);
    match step {
        Step::Set(name, value) => format!("export {name}={}", quote(value)),
        Step::Unset(name) => format!("unset {name}"),
        // Packages' scripts read variables that are not set, and end in tests that may fail.
        Step::Source(path) => format!(
            "__gpuenv_options=$-; set +eu\n\
             . {}\n\
             case $__gpuenv_options in *e*) set -e ;; esac\n\
             case $__gpuenv_options in *u*) set -u ;; esac\n\
             unset __gpuenv_options",
            quote(&path.to_string_lossy())
        ),
        Step::Prompt(old, new) => format!(
            "if [ -n \"${{PS1-}}\" ]; then PS1={}${{PS1#{}}}; fi",
            quote(new),
            quote(old)
        ),
    }
}

fn fish_line(step: &Step) -> Option<String> {
    let quote = |text: &str| Shell::Fish.quote(text);
    match step {
        // In fish, `PATH` is a list.
        Step::Set(name, value) if name == "PATH" => {
            let folders: Vec<_> = value.split(':').map(quote).collect();
            Some(format!("set -gx PATH {}", folders.join(" ")))
        }
        Step::Set(name, value) => Some(format!("set -gx {name} {}", quote(value))),
        Step::Unset(name) => Some(format!("set -e {name}; or true")),
        Step::Source(path) => Some(format!("source {}", quote(&path.to_string_lossy()))),
        // The hook reads `CONDA_PROMPT_MODIFIER` whenever it draws the prompt.
        Step::Prompt(..) => None,
    }
}

fn powershell_line(step: &Step) -> Option<String> {
    let quote = |text: &str| Shell::PowerShell.quote(text);
    match step {
        Step::Set(name, value) => Some(format!("$Env:{name} = {}", quote(value))),
        Step::Unset(name) => Some(format!("$Env:{name} = $null")),
        Step::Source(path) => Some(format!(". {}", quote(&path.to_string_lossy()))),
        // The hook reads `CONDA_PROMPT_MODIFIER` whenever it draws the prompt.
        Step::Prompt(..) => None,
    }
}
