//! One command's hold on an environment, from before it is read until after it is changed.

use gpuenv_prefix::{Environment, Guard, ReadGuard};
use gpuenv_store::{DiskError, Events};

use crate::{
    engine::Engine,
    error::{Error, ErrorCode, Result},
    request::{Action, ApplyOptions, Request},
};

pub(crate) struct Hold {
    guard: Option<Guard>,
    /// For the environments that are only read: that of a dry run, and the source of a clone.
    read_guards: Vec<ReadGuard>,
}

impl Hold {
    /// Waits for other commands to finish with the environment, which need not exist yet.
    pub(crate) fn take(
        engine: &Engine,
        environment: &Environment,
        options: &ApplyOptions,
    ) -> Result<Self> {
        Self::take_by(Guard::acquire, engine, environment, options)
    }

    /// The same for deleting the environment, which has to work on a full disk.
    pub(crate) fn for_deletion(
        engine: &Engine,
        environment: &Environment,
        options: &ApplyOptions,
    ) -> Result<Self> {
        Self::take_by(Guard::acquire_for_removal, engine, environment, options)
    }

    /// The same for every environment that the request changes or reads.
    pub(crate) fn for_request(engine: &Engine, request: &Request) -> Result<Self> {
        let mut hold = Self::take(engine, &request.environment, &request.options)?;
        if let Action::Clone(place) = &request.action {
            let source = engine.environments().locate(Some(place))?;
            let events = engine.prefix_events();
            let read_guard = match &hold.guard {
                Some(guard) => guard.read_source(&source, &events)?,
                None => ReadGuard::acquire(&source, &events)?,
            };
            let missing = || engine.environments().missing(&source);
            hold.read_guards.push(read_guard.ok_or_else(missing)?);
        }
        Ok(hold)
    }

    fn take_by(
        acquire: fn(&Environment, &dyn Events) -> Result<Guard, DiskError>,
        engine: &Engine,
        environment: &Environment,
        options: &ApplyOptions,
    ) -> Result<Self> {
        if !environment.exists() {
            refuse_unusable_path(environment)?;
        }
        let events = engine.prefix_events();
        if options.dry_run || options.download_only {
            return Ok(Self {
                guard: None,
                read_guards: Vec::from_iter(ReadGuard::acquire(environment, &events)?),
            });
        }
        let mut guard = acquire(environment, &events)?;
        if engine.builds_around_files {
            guard.accept_a_few_files();
        }
        guard.refuse_foreign_folder()?;
        if !options.override_frozen {
            refuse_frozen(environment)?;
        }
        Ok(Self {
            guard: Some(guard),
            read_guards: Vec::new(),
        })
    }

    /// `None` if the environment is not going to be touched.
    pub(crate) fn guard(&self) -> Option<&Guard> {
        self.guard.as_ref()
    }
}

fn refuse_unusable_path(environment: &Environment) -> Result<()> {
    let path = environment.prefix.to_string_lossy();
    let has_separator = cfg!(unix) && path.contains(':');
    if has_separator || path.contains(char::is_control) {
        let message = format!("`{}` cannot be put on PATH", path.escape_debug());
        return Err(Error::new(ErrorCode::BadName, message)
            .hint("choose a path without `:` and control characters"));
    }
    Ok(())
}

fn refuse_frozen(environment: &Environment) -> Result<()> {
    let Some(reason) = environment.frozen() else {
        return Ok(());
    };
    let mut message = format!("{} is frozen", environment.prefix.display());
    if !reason.is_empty() {
        message += &format!(": {reason}");
    }
    Err(Error::new(ErrorCode::Frozen, message).hint("`--override-frozen` changes it anyway"))
}
