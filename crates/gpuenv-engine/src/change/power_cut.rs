//! Checks an environment at its first use after a restart, and repairs what a power cut has damaged.

use std::sync::Arc;

use gpuenv_model::{Warning, WarningCode};
use gpuenv_prefix::{Environment, ReadGuard};

use super::{hold::Hold, pipeline::change_held};
use crate::{
    channels::ChannelOptions,
    engine::Engine,
    environments::can_create_in,
    error::Result,
    frontend::{Activity, Event, Frontend, Question},
    request::{Action, ApplyOptions, Request},
};

impl Engine {
    /// The environment, which must exist, is whole and does not change while the guard lives.
    /// Drop the guard before changing the environment.
    pub fn read_guard(&self, environment: &Environment) -> Result<ReadGuard> {
        heal(self, environment)?;
        match ReadGuard::acquire(environment, &self.prefix_events())? {
            Some(guard) if environment.exists() => Ok(guard),
            _ => Err(self.environments().missing(environment)),
        }
    }
}

/// Call this before taking any lock on the environment. It reads one folder if nothing is due.
pub(crate) fn heal(engine: &Engine, environment: &Environment) -> Result<()> {
    if environment.unchecked_writes().is_none() || !can_create_in(&environment.prefix) {
        return Ok(());
    }
    let engine = &engine
        .for_environment(environment)?
        .with_frontend(|own| Arc::new(WithoutPlans(own)));
    let options = ApplyOptions {
        assume_yes: true,
        override_frozen: true,
        ..ApplyOptions::default()
    };
    let hold = Hold::take(engine, environment, &options)?;
    // Another command may have seen to it meanwhile.
    let Some(writes) = environment.unchecked_writes() else {
        return Ok(());
    };
    let damaged = engine.during(Activity::Examining, || {
        environment.damaged_by_power_cut(&writes)
    })?;
    if !damaged.is_empty() {
        let prefix = environment.prefix.display();
        let damage = format!("the system stopped before {prefix} was wholly on the disk");
        let message = format!(
            "{damage}, so these are installed again: {}",
            damaged.join(", ")
        );
        engine.warn(Warning::new(WarningCode::Recovered, message));
        let repair = Request {
            environment: environment.clone(),
            action: Action::Repair(damaged),
            channels: ChannelOptions::default(),
            options,
            command_line: "gpuenv (a repair after a power cut)".into(),
        };
        change_held(engine, &hold, &repair).map_err(|error| {
            error.hint(format!("{damage}; the next command tries the repair again"))
        })?;
    }
    writes.settle();
    Ok(())
}

/// The repair comes before any command, whose standard output may be shell code or a program's.
struct WithoutPlans(Arc<dyn Frontend>);

impl Frontend for WithoutPlans {
    fn event(&self, event: Event<'_>) {
        if !matches!(event, Event::Planned { .. } | Event::NotAsking(_)) {
            self.0.event(event);
        }
    }

    fn ensure_can_ask(&self) -> Result<()> {
        self.0.ensure_can_ask()
    }

    fn confirm(&self, question: Question<'_>) -> Result<()> {
        self.0.confirm(question)
    }
}
