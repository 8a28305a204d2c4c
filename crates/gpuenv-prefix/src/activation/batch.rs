//! Applies packages' batch scripts to a command, on Windows.
//!
//! cmd.exe runs each script and lists the variables afterwards. The command then starts without
//! cmd.exe, which would take parts of its arguments for code and cut them off at a line's end.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use gpuenv_store::error::{Context, DiskError};

use super::step::{Step, set_variables};

pub(super) const SCRIPT_EXTENSION: &str = "bat";

/// `/u` asks for UTF-16. It would change what a script writes, so a second cmd.exe gets it.
const LIST: &str = "%__GPUENV_CMD% /d /u /c set";
const RUN_SCRIPT: &str = "%__GPUENV_SCRIPT% 1>&2 &";

type Variables = BTreeMap<String, String>;

pub(super) fn interpreter() -> PathBuf {
    env::var_os("COMSPEC").map_or_else(|| "cmd.exe".into(), PathBuf::from)
}

/// Runs the scripts among the steps, and puts what each did to the variables in its place.
pub(super) fn run_scripts(interpreter: &Path, steps: Vec<Step>) -> Result<Vec<Step>, DiskError> {
    let mut done = Vec::new();
    for step in steps {
        match step {
            Step::Source(script) => {
                let effects = effects_of(interpreter, &script, &done).during("run", &script)?;
                done.extend(effects);
            }
            other => done.push(other),
        }
    }
    Ok(done)
}

/// Only differences count, because a listing does not show where a value with several lines ends.
fn effects_of(interpreter: &Path, script: &Path, earlier: &[Step]) -> io::Result<Vec<Step>> {
    let variables_after = |line: &str| {
        let mut command = Command::new(interpreter);
        set_variables(&mut command, earlier);
        // The paths are in variables, because cmd.exe misreads the quotes that arguments are given.
        let output = command
            .args(["/d", "/q", "/v:off", "/c"])
            .args(line.split(' '))
            .env("__GPUENV_CMD", quoted(interpreter))
            .env("__GPUENV_SCRIPT", quoted(script))
            .stdin(Stdio::null())
            .stderr(Stdio::inherit())
            .output()?;
        read_listing(&output.stdout)
    };
    let before = variables_after(LIST)?;
    let after = variables_after(&format!("{RUN_SCRIPT} {LIST}"))?;
    Ok(differences(&before, &after))
}

/// The path as one word of cmd.exe, without forward slashes. No path on Windows holds a quote.
fn quoted(path: &Path) -> String {
    let tidy: PathBuf = path.components().collect();
    format!("\"{}\"", tidy.display())
}

/// Reads what `set` printed. The names come in capitals, since Windows ignores their letter case.
fn read_listing(bytes: &[u8]) -> io::Result<Variables> {
    let (pairs, _) = bytes.as_chunks();
    let units: Vec<u16> = pairs.iter().copied().map(u16::from_le_bytes).collect();
    let variables: Variables = String::from_utf16_lossy(&units)
        .split("\r\n")
        .filter_map(|line| line.split_once('='))
        .map(|(name, value)| (name.to_uppercase(), value.to_owned()))
        .collect();
    if variables.is_empty() {
        return Err(io::Error::other(
            "cmd.exe ended before it listed the variables, as `exit` without `/b` makes it do",
        ));
    }
    Ok(variables)
}

fn differences(before: &Variables, after: &Variables) -> Vec<Step> {
    let removed = before
        .keys()
        .filter(|name| !after.contains_key(*name))
        .map(|name| Step::Unset(name.clone()));
    let changed = after
        .iter()
        .filter(|(name, value)| before.get(*name) != Some(value))
        .map(|(name, value)| Step::Set(name.clone(), value.clone()));
    removed.chain(changed).collect()
}

/// Finds a program on the `PATH` that the steps set. By itself, the standard library would find
/// only `.exe` files, and many packages' programs are `.bat` or `.cmd` files.
pub(super) fn find_program(name: &OsStr, steps: &[Step]) -> OsString {
    let search_path = steps.iter().rev().find_map(|step| match step {
        Step::Set(variable, value) if variable == "PATH" => Some(value),
        _ => None,
    });
    // A relative path starts from the folder that the command will run in, which is not known yet.
    if Path::new(name).file_name() != Some(name) {
        return name.to_owned();
    }
    which::which_in(name, search_path, ".").map_or_else(|_| name.to_owned(), OsString::from)
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;

    use super::*;

    const STAND_INS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/stand-ins");

    fn set(name: &str, value: &str) -> Step {
        Step::Set(name.to_owned(), value.to_owned())
    }

    /// The placeholder for cmd.exe reads the scripts as `sh` does.
    fn run(earlier: &[Step], scripts: &[&str]) -> Result<Vec<Step>, DiskError> {
        let folder = tempfile::tempdir().unwrap();
        let mut steps = earlier.to_vec();
        for (index, text) in scripts.iter().enumerate() {
            let path = folder.path().join(format!("R&D (x86) ^{index}.bat"));
            fs::write(&path, text).unwrap();
            steps.push(Step::Source(path));
        }
        let steps = run_scripts(&Path::new(STAND_INS).join("cmd"), steps)?;
        Ok(steps[earlier.len()..].to_vec())
    }

    #[test]
    fn a_script_sees_the_steps_and_the_scripts_before_it() {
        let earlier = [set("T_HOME", "C:\\Jürgen"), set("T_OLD", "1")];
        let scripts = [
            r#"echo T_PRINTED=1; export T_DATA="$T_HOME\\a=b""#,
            r#"unset T_OLD; export T_MORE="$T_DATA;c""#,
        ];
        let expected = [
            set("T_DATA", "C:\\Jürgen\\a=b"),
            Step::Unset("T_OLD".to_owned()),
            set("T_MORE", "C:\\Jürgen\\a=b;c"),
        ];
        assert_eq!(run(&earlier, &scripts).unwrap(), expected);
    }

    #[test]
    fn a_value_with_several_lines_is_left_alone() {
        let earlier = [set("T_KEY", "first\r\nT_INNER=second")];
        assert_eq!(run(&earlier, &["true"]).unwrap(), []);
    }

    #[test]
    fn a_script_that_ends_the_interpreter_is_named_in_an_error() {
        let message = run(&[], &["exit 0"]).unwrap_err().to_string();
        assert!(message.contains("^0.bat: cmd.exe ended"), "{message}");
    }

    #[test]
    fn a_program_is_found_on_the_path_that_was_set_last() {
        let steps = [set("PATH", "/nowhere"), set("PATH", STAND_INS)];
        let found = find_program("cmd".as_ref(), &steps);
        assert_eq!(found, Path::new(STAND_INS).join("cmd"));
        assert_eq!(find_program("./cmd".as_ref(), &steps), "./cmd");
    }
}
