//! The parts of a problem that a user could leave out, and their names in a message.

use gpuenv_model::facts::FACTS;

use crate::{
    explain::obstacle::Line,
    markers::Marker,
    policy::{cause::Cause, constraints::HardConstraints},
    problem::{Mode, Problem},
    remedy::Remedy,
    spec::Spec,
};

#[derive(Clone)]
pub(crate) enum Limit {
    Spec(Box<Spec>),
    Pin(Box<Spec>),
    /// The environment keeps this minor version of Python.
    Interpreter(String),
    /// The installed packages stay as they are where they can.
    Installed,
    /// So do those of an earlier lock.
    Locked,
}

impl Limit {
    /// The package that it is about.
    pub(super) fn package(&self) -> Option<&str> {
        match self {
            Self::Spec(spec) | Self::Pin(spec) => Some(&spec.name),
            Self::Interpreter(_) => Some(&FACTS.packages.interpreter),
            Self::Installed | Self::Locked => None,
        }
    }

    /// Whether it only asks for a package, and rules out no build of it.
    pub(super) fn is_bare_name(&self) -> bool {
        matches!(self, Self::Spec(spec) if spec.text == spec.name && Marker::of(spec).is_none())
    }

    pub(super) fn is_spec_on(&self, package: &str) -> bool {
        matches!(self, Self::Spec(spec) if spec.name == package)
    }

    /// Whether it only says which builds are tried first.
    pub(super) fn is_preference(&self) -> bool {
        matches!(self, Self::Installed | Self::Locked)
    }

    fn describe(&self) -> Line {
        match self {
            Self::Spec(spec) => Line::quoting(format!("`{spec}`"), &spec.text),
            Self::Pin(spec) => Line::quoting(format!("the pinned `{spec}`"), &spec.text),
            Self::Interpreter(version) => Line::plain(format!(
                "the {} {version} that this environment keeps",
                FACTS.packages.interpreter
            )),
            Self::Installed => Line::plain("the installed versions".into()),
            Self::Locked => Line::plain("the locked versions".into()),
        }
    }

    /// How to be rid of it.
    pub(super) fn hint(&self) -> String {
        let cause = match self {
            Self::Spec(spec) if self.is_bare_name() => {
                return format!("give `{spec}` an environment of its own");
            }
            Self::Installed | Self::Locked => return "update all packages".into(),
            Self::Spec(spec) => Cause::Request(spec.text.clone()),
            Self::Pin(spec) => Cause::Pin(spec.text.clone()),
            Self::Interpreter(version) => Cause::KeptInterpreter(version.clone()),
        };
        cause.hint(self.package().unwrap_or_default())
    }
}

/// A problem's limits. Those that a user would least like to give up come first.
pub(super) fn limits_of(constraints: &HardConstraints<'_>) -> Vec<Limit> {
    let problem = constraints.problem;
    let mut specs = problem.specs.clone();
    specs.sort_by(|a, b| a.text.cmp(&b.text));
    specs.dedup_by(|a, b| a.text == b.text);
    specs.sort_by_key(|spec| !problem.named.contains(&spec.name));
    let mut limits: Vec<_> = specs.into_iter().map(Box::new).map(Limit::Spec).collect();
    limits.sort_by_key(|limit| !limit.is_bare_name());

    limits.extend(problem.pins.iter().cloned().map(Box::new).map(Limit::Pin));
    limits.extend(kept_interpreter(constraints).map(Limit::Interpreter));
    if !problem.installed.is_empty() {
        match problem.mode {
            Mode::Install | Mode::Update => limits.push(Limit::Installed),
            Mode::Lock => limits.push(Limit::Locked),
            Mode::UpdateAll => {}
        }
    }
    limits
}

fn kept_interpreter(constraints: &HardConstraints<'_>) -> Option<String> {
    let pool = constraints.pool;
    let interpreter = &FACTS.packages.interpreter;
    let problem = constraints.problem;
    if problem.mode == Mode::Lock || problem.named.contains(interpreter) {
        return None;
    }
    let installed = pool.installed(pool.find(interpreter)?)?;
    let (major, minor) = pool.version(installed).as_major_minor()?;
    Some(format!("{major}.{minor}"))
}

/// The problem with no other limits than these.
pub(super) fn problem_within(original: &Problem, limits: &[Limit]) -> Problem {
    let mut problem = original.clone();
    problem.specs.clear();
    problem.pins.clear();
    problem.mode = Mode::UpdateAll;
    let interpreter = &FACTS.packages.interpreter;
    problem.named.insert(interpreter.clone());
    for limit in limits {
        match limit {
            Limit::Spec(spec) => problem.specs.push(Spec::clone(spec)),
            Limit::Pin(spec) => problem.pins.push(Spec::clone(spec)),
            Limit::Interpreter(_) => problem.named.retain(|name| name != interpreter),
            Limit::Installed | Limit::Locked => problem.mode = original.mode,
        }
    }
    problem
}

/// As in "`a`, `b` and the pinned `c`".
pub(super) fn list(limits: &[Limit]) -> Line {
    let lines: Vec<_> = limits.iter().map(Limit::describe).collect();
    let items: Vec<_> = lines.iter().map(|line| line.text.as_str()).collect();
    let text = match items.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    };
    let quoted = lines.into_iter().flat_map(|line| line.quoted).collect();
    Line { text, quoted }
}

/// Limits that are left out together, with a verb that agrees, as in "`a` and `b` hold".
pub(super) fn as_subject(limits: &[Limit], verb: &str) -> Line {
    // A new spec on Python lets its minor version change too, so that goes without saying.
    let interpreter = &FACTS.packages.interpreter;
    let mut named = limits.to_vec();
    if limits.iter().any(|limit| limit.is_spec_on(interpreter)) {
        named.retain(|limit| !matches!(limit, Limit::Interpreter(_)));
    }
    let ending = match &named[..] {
        [only] if !only.is_preference() => "s",
        _ => "",
    };
    let mut line = list(&named);
    line.text = format!("{} {verb}{ending}", line.text);
    line
}

/// The change to a command that lifts all these limits, unless one is a package that it asks for.
pub(super) fn remedy_for(limits: &[Limit]) -> Option<Remedy> {
    let mut remedy = Remedy::default();
    for limit in limits {
        if limit.is_bare_name() {
            return None;
        } else if matches!(limit, Limit::Pin(_)) {
            remedy.ignores_pins = true;
        } else {
            remedy.loosened.insert(limit.package()?.to_owned());
        }
    }
    Some(remedy)
}
