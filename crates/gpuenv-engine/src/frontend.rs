//! How the engine tells what it is doing, and asks whether it may.

use std::{path::Path, time::Duration};

use gpuenv_channel::ChannelNames;
use gpuenv_model::Warning;

use crate::{
    error::{Error, ErrorCode, Result},
    plan::{Cleanup, LockedTarget, Proposal},
};

/// The engine's link to the user. Events come from several threads.
pub trait Frontend: Send + Sync {
    fn event(&self, event: Event<'_>);

    /// Fails if nobody could answer a question. It is called before slow work that ends in one.
    fn ensure_can_ask(&self) -> Result<()>;

    /// Fails unless the answer is yes.
    fn confirm(&self, question: Question<'_>) -> Result<()>;
}

pub enum Event<'a> {
    /// Activities do not overlap, and each is followed by [`Event::Finished`].
    Started(Activity),
    Finished,
    /// What [`Activity::Solving`] is looking for now, as in "a newer version of numpy".
    LookingFor(&'a str),
    /// A plan is ready, and its warnings follow. It `must_be_shown` if the user is about to be
    /// asked, or if this is a dry run.
    Planned {
        proposal: &'a Proposal,
        channel_names: &'a ChannelNames<'a>,
        must_be_shown: bool,
    },
    /// A plan with work in it needs no confirmation.
    NotAsking(&'a Proposal),
    /// A check has failed, so another plan will take the place of this one and of its warnings.
    Withdrawn(&'a Proposal),
    /// With the package's name.
    DownloadStarted(&'a str),
    /// So many more bytes have been downloaded, packed or pushed.
    Progressed(u64),
    DownloadFinished {
        file_name: &'a str,
        bytes: u64,
    },
    /// uv is about to build and install these requirements.
    Building(&'a [String]),
    /// This source has failed to build in isolation, and gets a second try in the environment.
    BuildingUnisolated(&'a str),
    /// Comes about once a second while a build runs.
    StillBuilding {
        elapsed: Duration,
        last_line: &'a str,
    },
    /// All that uv has printed in one run.
    ToolOutput(&'a str),
    /// News from an environment or the package cache, such as whom gpuenv is waiting for.
    Status(gpuenv_store::Event),
    TargetLocked(&'a LockedTarget),
    /// What `sync` has read or decided, under a heading of one word.
    Project {
        heading: &'a str,
        text: &'a str,
    },
    /// `why` is about a package that is not installed, so it explains what installing would give.
    ExplainingInstall {
        package: &'a str,
    },
    /// The same warning may come more than once.
    Warning(Warning),
}

/// Work that may take a while.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    ReadingChannels,
    Solving,
    Downloading { bytes: u64 },
    ChoosingWheels,
    Installing,
    Removing,
    Examining,
    Launching,
    FetchingBase,
    Packing { bytes: u64 },
    Pushing { bytes: u64 },
    Writing { bytes: u64 },
}

pub enum Question<'a> {
    Apply(&'a Proposal),
    Delete { prefix: &'a Path, packages: usize },
    Clean(&'a Cleanup),
}

/// Passes on progress and warnings, and no plan, so that standard output stays another program's.
pub(crate) struct WithoutPlans(pub std::sync::Arc<dyn Frontend>);

impl Frontend for WithoutPlans {
    fn event(&self, event: Event<'_>) {
        if !matches!(
            event,
            Event::Planned { .. } | Event::NotAsking(_) | Event::Project { .. }
        ) {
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

/// Shows nothing, and can answer nothing.
pub(crate) struct Unattended;

impl Frontend for Unattended {
    fn event(&self, _: Event<'_>) {}

    fn ensure_can_ask(&self) -> Result<()> {
        Err(Error::new(
            ErrorCode::NeedsConfirmation,
            "there is nobody to ask for confirmation",
        )
        .hint("set `assume_yes`, or give the engine a frontend"))
    }

    fn confirm(&self, _: Question<'_>) -> Result<()> {
        self.ensure_can_ask()
    }
}
