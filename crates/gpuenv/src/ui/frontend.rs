//! Shows the engine's events, and puts its questions to the user.

use gpuenv_engine::{Activity, Event, Frontend, Question, Result};

use super::{
    output::print,
    prompt::{self, DefaultAnswer},
    terminal::Terminal,
};
use crate::render::{self, count, size};

/// Where there is no bar, downloads of this size get a line of their own.
const NOTABLE_SIZE: u64 = 20_000_000;
/// Where there is no spinner, a running build gets a line this often.
const BUILD_NEWS_SECONDS: u64 = 30;

impl Frontend for Terminal {
    fn event(&self, event: Event<'_>) {
        match event {
            Event::Started(activity) if self.draws_bars => self.progress.start(activity),
            Event::Started(Activity::Packing { bytes: 0 }) => {
                self.say(format_args!("Reusing the cached layers"))
            }
            Event::Started(Activity::Packing { bytes }) => {
                self.say(format_args!("Packing {}", size(bytes)))
            }
            Event::Started(Activity::Pushing { bytes }) => {
                self.say(format_args!("Pushing {}", size(bytes)))
            }
            Event::Finished => self.progress.finish(),
            Event::LookingFor(aim) => self.progress.set_aim(aim),
            Event::Planned {
                proposal,
                channel_names,
                must_be_shown,
            } if proposal.plan.has_work() && !self.json && (must_be_shown || !self.quiet) => {
                print(render::plan_text(
                    &proposal.plan,
                    channel_names,
                    self.verbose,
                ));
            }
            Event::NotAsking(proposal) => self.say(render::consequences(proposal)),
            Event::Withdrawn(proposal) => self.forget(&proposal.plan.warnings),
            Event::DownloadStarted(name) => {
                if let Some(bar) = self.progress.bar() {
                    bar.set_message(name.to_owned());
                }
            }
            Event::Progressed(bytes) => {
                if let Some(bar) = self.progress.bar() {
                    bar.inc(bytes);
                }
            }
            Event::DownloadFinished { file_name, bytes }
                if !self.draws_bars && (self.verbose || bytes >= NOTABLE_SIZE) =>
            {
                self.say(format_args!("Downloaded {file_name} ({})", size(bytes)));
            }
            Event::Building(requirements) => {
                self.say(format_args!("Building {}", requirements.join(", ")))
            }
            Event::BuildingUnisolated(source) => self.say(format_args!(
                "{source} does not build in isolation, so it is built against the environment"
            )),
            Event::StillBuilding { elapsed, last_line } => {
                let seconds = elapsed.as_secs();
                let last_line = console::strip_ansi_codes(last_line).replace(char::is_control, " ");
                let text = format!("{}:{:02}  {last_line}", seconds / 60, seconds % 60);
                match self.progress.bar() {
                    Some(bar) if self.draws_bars => bar.set_message(format!(" {text}")),
                    _ if seconds % BUILD_NEWS_SECONDS == 0 => self.say(format_args!("  {text}")),
                    _ => {}
                }
            }
            Event::ToolOutput(output) if self.verbose && !output.is_empty() => self.say(output),
            Event::Project { heading, text } if !self.json && !self.quiet => {
                print(format_args!("{:<13}{text}", console::style(heading).bold()))
            }
            Event::Status(status) => self.say_always(status),
            Event::TargetLocked(locked) => self.say(render::locked_target_line(locked)),
            Event::ExplainingInstall { package } => {
                self.say(format_args!(
                    "`{package}` is not installed; this is what installing it would give."
                ));
            }
            Event::Warning(warning) => self.warn(warning),
            _ => {}
        }
    }

    fn ensure_can_ask(&self) -> Result<()> {
        prompt::require_terminal()
    }

    fn confirm(&self, question: Question<'_>) -> Result<()> {
        match question {
            Question::Apply(proposal) => {
                let text = format!("{} Proceed?", render::consequences(proposal));
                let default = if proposal.replaces_environment {
                    DefaultAnswer::No
                } else {
                    DefaultAnswer::Yes
                };
                prompt::confirm(&text, default)
            }
            Question::Delete { prefix, packages } => {
                let packages = count(packages, "package");
                let text = format!(
                    "Delete the environment {}, with {packages}?",
                    prefix.display()
                );
                prompt::confirm(&text, DefaultAnswer::No)
            }
            Question::Clean(cleanup) => {
                let text = format!("Remove {}?", render::cleanup(cleanup));
                prompt::confirm(&text, DefaultAnswer::Yes)
            }
        }
    }
}
