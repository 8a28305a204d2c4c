//! `shell`: the hook, and the code behind `activate` and `deactivate`.

use std::{env, path::Path};

use gpuenv_engine::{BASE, Error, ErrorCode, Place, Result};
use gpuenv_prefix::activation::{Activator, Shell, Step};

use super::shell_init::{Hook, edit_start_up_files, named_root, start_up_file};
use crate::{
    app::App,
    cli::{InitArgs, ShellChoice, ShellCommand},
    stand_in::Tool,
    ui,
};

pub(super) fn run(app: &App, command: ShellCommand) -> Result<()> {
    let label = |prefix: &Path| app.engine.environments().label(prefix);
    let changes_prompt = app.engine.settings().changeps1;
    let activator = |shell| Activator::new(shell, &label).changing_prompt(changes_prompt);
    match command {
        ShellCommand::Hook(choice) => ui::print(hook(app, chosen(&choice))?),
        ShellCommand::Init(args) => {
            let hook = if args.reverse {
                Hook::Remove
            } else {
                Hook::Add
            };
            edit_start_up_files(app, &shells_of(&args), hook, args.dry_run)?;
        }
        ShellCommand::Deinit(choice) => {
            edit_start_up_files(app, &[chosen(&choice)], Hook::Remove, false)?
        }
        ShellCommand::Activate {
            environment: args,
            shell,
        } => {
            let word = args.environment.as_deref().unwrap_or(BASE);
            let place = args
                .place
                .to_place()
                .unwrap_or_else(|| Place::from_word(word));
            let environment = app.engine.environments().locate(Some(&place))?;
            app.engine.environments().refuse_moved(&environment)?;
            let _read_guard = app.engine.read_guard(&environment)?;
            let shell = shell.unwrap_or_else(login_shell);
            let steps = activator(shell).activate(&environment.prefix, args.stack)?;
            ui::print(shell.render(&steps));
        }
        ShellCommand::Deactivate { shell } => {
            let shell = shell.unwrap_or_else(login_shell);
            ui::print(shell.render(&activator(shell).deactivate()?));
        }
    }
    Ok(())
}

/// `gpuenv init`. Other tools start a project with that word, so it does not edit a file unasked.
pub(super) fn init(app: &App, args: InitArgs) -> Result<()> {
    if app.stand_in.is_none() && !app.yes && !args.dry_run && !args.reverse {
        let shells = shells_of(&args).into_iter();
        let files: Vec<_> = shells
            .filter_map(start_up_file)
            .map(|path| path.display().to_string())
            .collect();
        ui::confirm(
            &format!("Add gpuenv's hook to {}?", files.join(" and ")),
            ui::DefaultAnswer::No,
        )?;
    }
    run(app, ShellCommand::Init(args))
}

/// The function gets the name that gpuenv was called by.
fn hook(app: &App, shell: Shell) -> Result<String> {
    let mut steps = Vec::from_iter(named_root(app));
    let function = match &app.stand_in {
        Some(stand_in) => {
            let program = &stand_in.program;
            let variable = stand_in.tool.program_variable();
            steps.push(Step::Set(variable.into(), program.display().to_string()));
            steps.extend(stand_in.folder().and_then(put_condabin_on_path));
            shell.hook_named(stand_in.tool.name(), program)
        }
        None => shell.hook(&env::current_exe()?),
    };
    Ok(shell.render(&steps) + &function)
}

/// The programs that the shell starts cannot call its function, and need a `conda` on `PATH`.
fn put_condabin_on_path(stand_in: &Path) -> Option<Step> {
    let condabin = stand_in.join("condabin");
    let mut folders: Vec<_> = env::split_paths(&env::var_os("PATH")?).collect();
    if folders.contains(&condabin) {
        return None;
    }
    folders.insert(0, condabin);
    let path = env::join_paths(folders).ok()?.into_string().ok()?;
    Some(Step::Set("PATH".into(), path))
}

/// The hook handles `activate` and `deactivate`, so they reach the program only without it.
pub(super) fn missing_hook(app: &App) -> Error {
    let shell = login_shell();
    let name = app.tool().map_or("gpuenv", Tool::name);
    let loader = shell
        .hook_loader(Path::new(name))
        .replace(&shell.quote(name), name);
    let message = "a program cannot change the shell that started it, so `activate` and \
                   `deactivate` need a hook";
    Error::new(ErrorCode::NoHook, message)
        .hint(format!("for this shell: {loader}"))
        .hint(format!(
            "for every new one: {name} shell init {}",
            shell.name()
        ))
        .hint("in a script, `gpuenv run -n NAME COMMAND` needs no set-up")
}

fn shells_of(args: &InitArgs) -> Vec<Shell> {
    if args.all {
        return vec![Shell::Bash, Shell::Zsh, Shell::Fish, Shell::PowerShell];
    }
    [&[chosen(&args.shell)], &args.more[..]].concat()
}

fn chosen(choice: &ShellChoice) -> Shell {
    choice.named.or(choice.shell).unwrap_or_else(login_shell)
}

fn login_shell() -> Shell {
    let program = env::var_os("SHELL").unwrap_or_default();
    let known = Path::new(&program)
        .file_stem()
        .and_then(|name| name.to_str()?.parse().ok());
    known.unwrap_or(if cfg!(windows) {
        Shell::PowerShell
    } else {
        Shell::Bash
    })
}
