//! `shell init` and `shell deinit`: the hook's place in a shell's start-up file.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use gpuenv_engine::{Error, ErrorCode, Result};
use gpuenv_prefix::activation::{Shell, Step};
use serde_json::json;

use crate::{app::App, stand_in::Tool, ui};

#[derive(Clone, Copy)]
pub(super) enum Hook {
    Add,
    Remove,
}

pub(super) fn edit_start_up_files(
    app: &App,
    shells: &[Shell],
    hook: Hook,
    dry_run: bool,
) -> Result<()> {
    let mut first_path = None;
    let mut is_any_changed = false;
    for &shell in shells {
        let path = start_up_file(shell)
            .ok_or_else(|| Error::new(ErrorCode::Io, "there is no home folder"))?;
        let path = path.canonicalize().unwrap_or(path);
        let code = match hook {
            Hook::Add => Some(loader(app, shell)?),
            Hook::Remove => None,
        };
        is_any_changed |= edit(app, &path, code.as_deref(), dry_run)?;
        first_path.get_or_insert(path.display().to_string());
    }
    if app.terminal.json {
        ui::print_json(&json!({"success": true, "path": first_path, "changed": is_any_changed}));
    }
    Ok(())
}

/// The step that makes the root of `-r` hold for the shell's later commands.
pub(super) fn named_root(app: &App) -> Option<Step> {
    if !app.has_named_root {
        return None;
    }
    let variable = app
        .tool()
        .and_then(Tool::root_variable)
        .unwrap_or("GPUENV_ROOT");
    let root = app.engine.environments().root();
    Some(Step::Set(variable.into(), root.display().to_string()))
}

fn loader(app: &App, shell: Shell) -> Result<String> {
    let program = match &app.stand_in {
        Some(stand_in) => stand_in.program.clone(),
        None => env::current_exe()?,
    };
    Ok(shell.render(named_root(app).as_slice()) + &shell.hook_loader(&program))
}

/// Returns whether the file changes. Without `code`, the hook is taken out.
fn edit(app: &App, path: &Path, code: Option<&str>, dry_run: bool) -> Result<bool> {
    let shown = path.display();
    let failure = |error| Error::new(ErrorCode::Io, format!("could not change {shown}: {error}"));
    let old = if path.exists() {
        fs::read(path).map_err(failure)?
    } else {
        Vec::new()
    };
    // Each name has its own block, and none is taken for a block of the real tool's.
    let title = match app.tool() {
        Some(tool) => format!("gpuenv initialize as {}", tool.name()),
        None => "gpuenv initialize".into(),
    };
    let new = with_block(&old, &title, code);
    let is_changed = new != old;
    if is_changed && !dry_run {
        gpuenv_manifest::replace_file(path, &new).map_err(failure)?;
    }

    app.terminal.say(match code {
        _ if !is_changed => format!("{shown} needs no change."),
        _ if dry_run => format!("This would change {shown}."),
        Some(_) => format!("Added the hook to {shown}. It works in every new shell."),
        None => format!("Removed the hook from {shown}."),
    });
    Ok(is_changed)
}

pub(super) fn start_up_file(shell: Shell) -> Option<PathBuf> {
    let home = dirs::home_dir()?;
    let folder_in = |variable| {
        env::var_os(variable)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let config = folder_in("XDG_CONFIG_HOME").unwrap_or(home.join(".config"));
    Some(match shell {
        Shell::Bash if cfg!(target_os = "macos") => home.join(".bash_profile"),
        Shell::Bash => home.join(".bashrc"),
        Shell::Zsh => folder_in("ZDOTDIR").unwrap_or(home).join(".zshrc"),
        Shell::Fish => config.join("fish/config.fish"),
        Shell::PowerShell if cfg!(windows) => dirs::document_dir()?.join("PowerShell/profile.ps1"),
        Shell::PowerShell => config.join("powershell/profile.ps1"),
    })
}

/// The file with `code` in the block of this title, or with no such block.
///
/// This works on bytes, since the file is the user's and may be in any encoding.
fn with_block(file: &[u8], title: &str, code: Option<&str>) -> Vec<u8> {
    let opening = format!("# >>> {title} >>>\n");
    let closing = format!("# <<< {title} <<<\n");
    let find = |mark: &[u8]| file.windows(mark.len()).position(|window| window == mark);
    let (before, after) = match (find(opening.as_bytes()), find(closing.as_bytes())) {
        (Some(begin), Some(end)) if begin < end => (&file[..begin], &file[end + closing.len()..]),
        _ => (file, &[][..]),
    };
    let mut edited = before.to_vec();
    if let Some(code) = code {
        if !before.is_empty() && !before.ends_with(b"\n") {
            edited.push(b'\n');
        }
        edited.extend(format!("{opening}{code}\n{closing}").into_bytes());
    }
    edited.extend(after);
    edited
}
