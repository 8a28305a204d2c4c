//! `stand-in`: lays out the files by which other programs find conda.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use gpuenv_engine::{Error, ErrorCode, Result};
use gpuenv_manifest::{absolute_path, replace_file};
use gpuenv_prefix::activation::Shell;
use serde_json::json;

use crate::{
    app::App,
    cli::StandInArgs,
    stand_in::{PROFILE_SCRIPT, SCRIPT_ARGUMENT, Tool},
    ui,
};

/// Only a file with this line is ever overwritten or removed.
const MARK: &str = "# Written by `gpuenv stand-in`.";
/// Scripts expect an environment at `$(conda info --base)/envs/NAME`.
const ENVIRONMENTS_LINK: &str = "envs";

struct Script {
    path: PathBuf,
    text: String,
}

pub(super) fn run(app: &App, args: &StandInArgs) -> Result<()> {
    if cfg!(windows) {
        return Err(Error::usage("a stand-in needs a POSIX shell").hint("call gpuenv by its name"));
    }
    let folder = absolute_path(&args.folder)?;
    let gpuenv = env::current_exe()?;
    if folder.to_str().is_none() || gpuenv.to_str().is_none() {
        return Err(Error::new(
            ErrorCode::BadName,
            "a script cannot name a path that is not UTF-8",
        )
        .hint("choose other folders for the stand-in and for gpuenv"));
    }
    let shown = folder.display();
    let failure = |error| Error::new(ErrorCode::Io, format!("could not change {shown}: {error}"));
    let scripts = scripts(&folder, &gpuenv);
    if holds_something_else(&folder, &scripts, args.undo) {
        let message = format!("{shown} holds something other than a stand-in");
        return Err(Error::new(ErrorCode::Io, message)
            .hint("nothing was changed; a stand-in needs a folder of its own"));
    }

    if args.undo {
        remove(&folder, &scripts).map_err(failure)?;
        app.terminal
            .say(format_args!("There is no stand-in at {shown} any more."));
    } else {
        write(&scripts).map_err(failure)?;
        link_environments(app, &folder).map_err(failure)?;
        app.terminal.say(format_args!(
            "gpuenv answers as conda, mamba and micromamba once {shown}/bin is first on PATH."
        ));
    }
    if app.terminal.json {
        ui::print_json(&json!({"success": true, "path": folder.to_string_lossy()}));
    }
    Ok(())
}

/// The programs are scripts rather than links, because some callers resolve links and then look
/// for `activate` beside the result.
fn scripts(folder: &Path, gpuenv: &Path) -> Vec<Script> {
    let quote = |path: &Path| Shell::Bash.quote(&path.to_string_lossy());
    let mut scripts = Vec::new();
    let mut add = |path: &str, first_line: &str, code: &str| {
        scripts.push(Script {
            path: folder.join(path),
            text: format!("{first_line}{MARK}\n{code}\n"),
        });
    };
    for name in Tool::ALL.map(Tool::name) {
        let program = folder.join("bin").join(name);
        let call = format!(
            "exec {} {SCRIPT_ARGUMENT} {} \"$@\"",
            quote(gpuenv),
            quote(&program)
        );
        add(&format!("bin/{name}"), "#!/bin/sh\n", &call);
        add(&format!("condabin/{name}"), "#!/bin/sh\n", &call);
        add(
            &format!("etc/profile.d/{name}.sh"),
            "",
            &Shell::Bash.hook_loader(&program),
        );
        add(
            &format!("etc/fish/conf.d/{name}.fish"),
            "",
            &Shell::Fish.hook_loader(&program),
        );
    }
    let load_hook = format!(". {}", quote(&folder.join(PROFILE_SCRIPT)));
    add(
        "bin/activate",
        "",
        &format!("{load_hook}\nconda activate \"$@\""),
    );
    add(
        "bin/deactivate",
        "",
        &format!("{load_hook}\nconda deactivate"),
    );
    scripts
}

fn is_ours(path: &Path) -> bool {
    let is_small_file =
        fs::symlink_metadata(path).is_ok_and(|found| found.is_file() && found.len() < 1 << 16);
    is_small_file && fs::read_to_string(path).is_ok_and(|text| text.contains(MARK))
}

/// Files that were added to a stand-in are no obstacle, unless they would be overwritten.
fn holds_something_else(folder: &Path, scripts: &[Script], is_undoing: bool) -> bool {
    if !scripts.iter().any(|script| is_ours(&script.path)) {
        let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
        return folder.is_file() || entries.any(|entry| entry.file_name() != "lost+found");
    }
    let is_in_the_way =
        |script: &Script| fs::symlink_metadata(&script.path).is_ok() && !is_ours(&script.path);
    !is_undoing && scripts.iter().any(is_in_the_way)
}

fn write(scripts: &[Script]) -> io::Result<()> {
    for Script { path, text } in scripts {
        replace_file(path, text.as_bytes())?;
        #[cfg(unix)]
        if text.starts_with("#!") {
            use std::os::unix::fs::PermissionsExt;
            // Whoever may read it may run it.
            let mode = fs::metadata(path)?.permissions().mode();
            fs::set_permissions(path, fs::Permissions::from_mode(mode | (mode & 0o444) >> 2))?;
        }
    }
    Ok(())
}

fn link_environments(app: &App, folder: &Path) -> io::Result<()> {
    let link = folder.join(ENVIRONMENTS_LINK);
    let Some(environments) = app.engine.environments().folders().first() else {
        return Ok(());
    };
    // The link is a convenience, and a closed root is no reason to go without the rest.
    if fs::create_dir_all(environments).is_err() || *environments == link {
        return Ok(());
    }
    if link.is_symlink() {
        fs::remove_file(&link)?;
    }
    #[cfg(unix)]
    if !link.exists() {
        std::os::unix::fs::symlink(environments, link)?;
    }
    Ok(())
}

fn remove(folder: &Path, scripts: &[Script]) -> io::Result<()> {
    let link = folder.join(ENVIRONMENTS_LINK);
    if link.is_symlink() {
        fs::remove_file(link)?;
    }
    for Script { path, .. } in scripts.iter().filter(|script| is_ours(&script.path)) {
        fs::remove_file(path)?;
        // This fails, as it should, for a folder that still holds something.
        for parent in path
            .ancestors()
            .skip(1)
            .take_while(|parent| parent.starts_with(folder))
        {
            let _ = fs::remove_dir(parent);
        }
    }
    Ok(())
}
