//! Shows a program an environment at the path that it will have in an image.
//!
//! The program gets a mount namespace of its own, in which the environment is mounted at that path.
//! Linux lets most users make one, and nothing changes for any other process.

use std::{ffi::OsStr, io, process::Command};

use gpuenv_store::Scratch;

use crate::environment::Environment;

/// The same command, with the image's path wherever it named the environment. The folder has to
/// last until the program has ended.
pub(crate) fn at_image_prefix(
    environment: &Environment,
    command: &Command,
) -> io::Result<(Command, Scratch)> {
    let rewrite = |text: &OsStr| {
        text.to_str().map_or_else(
            || text.to_owned(),
            |text| environment.with_final_prefix(text).into(),
        )
    };
    let mut moved = Command::new(rewrite(command.get_program()));
    moved.args(command.get_args().map(rewrite));
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => moved.env(name, rewrite(value)),
            None => moved.env_remove(name),
        };
    }
    // Bytecode that is written on the way would differ from one run to the next.
    moved.env("PYTHONDONTWRITEBYTECODE", "1");

    let folder = match command.get_current_dir() {
        Some(folder) => folder.to_owned(),
        None => std::env::current_dir()?,
    };
    let scratch = Scratch::within(environment.prefix.parent().unwrap_or(&environment.prefix))
        .map_err(io::Error::other)?;
    system::enter_before_running(
        &mut moved,
        environment,
        &scratch.join("view"),
        rewrite(folder.as_os_str()).as_ref(),
    )?;
    Ok((moved, scratch))
}

/// Whether programs can be run in the environment at its final prefix.
pub(crate) fn is_available(environment: &Environment) -> bool {
    let trial = at_image_prefix(environment, Command::new("/bin/sh").args(["-c", ":"]));
    trial.is_ok_and(|(mut command, _scratch)| command.status().is_ok_and(|status| status.success()))
}

#[cfg(target_os = "linux")]
mod system {
    use std::{
        ffi::{CStr, CString},
        fs::{self, File},
        io,
        os::unix::{ffi::OsStrExt, fs::symlink, process::CommandExt},
        path::Path,
        process::Command,
    };

    use rustix::{
        fs::{Mode, OFlags},
        mount::{MountPropagationFlags, mount_bind_recursive, mount_change},
        process::{chdir, chroot, getegid, geteuid},
        thread::{UnshareFlags, unshare_unsafe},
    };

    use crate::environment::Environment;

    /// A mount needs a folder to lie on, and none may be made on the host. So the nearest folder that
    /// exists, such as `/opt`, is rebuilt in `view` from mounts of its entries, and then replaced by that.
    pub(super) fn enter_before_running(
        command: &mut Command,
        environment: &Environment,
        view: &Path,
        working_folder: &Path,
    ) -> io::Result<()> {
        let text = |path: &Path| CString::new(path.as_os_str().as_bytes());
        let prefix = environment.final_prefix();
        let existing = prefix
            .ancestors()
            .find(|folder| folder.is_dir())
            .unwrap_or(prefix);
        let missing = prefix.strip_prefix(existing).unwrap_or(prefix);
        fs::create_dir_all(view.join(missing))?;

        let mut mounts = Vec::new();
        // A folder that this user cannot read, such as `/root`, is shown as empty.
        let entries = fs::read_dir(existing).into_iter().flatten();
        for entry in entries.filter(|_| existing != prefix) {
            let (entry, original) = entry.map(|entry| (entry.file_name(), entry.path()))?;
            let copy = view.join(&entry);
            match fs::read_link(&original) {
                _ if missing.starts_with(&entry) => continue,
                Ok(target) => {
                    symlink(target, copy)?;
                    continue;
                }
                Err(_) if original.is_dir() => fs::create_dir(&copy)?,
                Err(_) => drop(File::create(&copy)?),
            }
            mounts.push((text(&original)?, text(&copy)?));
        }
        mounts.push((text(&environment.prefix)?, text(&view.join(missing))?));

        let is_root_folder = existing.parent().is_none();
        let (view, existing, working_folder) =
            (text(view)?, text(existing)?, text(working_folder)?);
        let same_number = |number: u32| format!("{number} {number} 1");
        let (user, group) = (
            same_number(geteuid().as_raw()),
            same_number(getegid().as_raw()),
        );

        let enter = move || -> io::Result<()> {
            // SAFETY: the process has one thread, and its table of open files is not unshared.
            if unsafe { unshare_unsafe(UnshareFlags::NEWNS) }.is_err() {
                // Any other user than root needs a user namespace for it, and stays themselves in that.
                // SAFETY: as above.
                unsafe { unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWNS) }?;
                write(c"/proc/self/setgroups", "deny")?;
                write(c"/proc/self/uid_map", &user)?;
                write(c"/proc/self/gid_map", &group)?;
            }
            mount_change(
                c"/",
                MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
            )?;
            for (source, target) in &mounts {
                mount_bind_recursive(&**source, &**target)?;
            }
            if is_root_folder {
                chroot(&*view)?
            } else {
                mount_bind_recursive(&*view, &*existing)?
            }
            Ok(chdir(&*working_folder).or_else(|_| chdir(c"/"))?)
        };
        // SAFETY: it neither allocates nor locks, and only makes system calls.
        unsafe { command.pre_exec(enter) };
        Ok(())
    }

    fn write(path: &CStr, text: &str) -> rustix::io::Result<usize> {
        rustix::io::write(
            rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?,
            text.as_bytes(),
        )
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::{io, path::Path, process::Command};

    pub(super) fn enter_before_running(
        _: &mut Command,
        _: &crate::environment::Environment,
        _: &Path,
        _: &Path,
    ) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
