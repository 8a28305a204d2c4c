//! Follows the dependencies of a build that is not viable, down to the cause.

use gpuenv_model::CudaVersion;
use rustc_hash::FxHashMap;

use crate::{
    candidates::{
        dependency::{Dependency, MAX_DEPTH},
        ids::{BuildId, DependencyId},
        pool::CandidatePool,
    },
    explain::obstacle::Line,
    policy::cause::Cause,
    search::viable::{Blocker, ViableCandidates},
};

/// A build, and its dependency that no viable build satisfies.
#[derive(Clone)]
struct Link {
    dependent: BuildId,
    dependency: DependencyId,
}

/// A path of dependencies from a build to one that is out for a reason of its own.
#[derive(Clone)]
pub(super) struct Trace {
    path: Vec<Link>,
    end: BuildId,
    pub cause: Cause,
}

impl Trace {
    /// A line for each link of the path, and then the cause.
    pub(super) fn lines(&self, pool: &CandidatePool<'_>) -> Vec<Line> {
        let mut lines = Vec::new();
        for link in &self.path {
            let spec = &pool.dependency(link.dependency).text;
            let text = format!("{} needs `{spec}`", pool.label(link.dependent));
            lines.push(Line::quoting(text, spec));
        }

        let clause = self.cause.clause();
        let quoted = self.cause.quoted();
        // Such a cause rules out the last dependency as a whole, and not just one build.
        let is_about_the_spec =
            self.cause.is_stated() || matches!(self.cause, Cause::Settled { .. });
        if is_about_the_spec && let Some(last) = lines.last_mut() {
            last.text = format!("{}, which {clause}", last.text);
            last.quoted.extend(quoted);
        } else {
            let text = format!("{} {clause}", pool.label(self.end));
            lines.push(Line { text, quoted });
        }
        lines
    }

    pub(super) fn in_one_line(&self, pool: &CandidatePool<'_>) -> String {
        let texts: Vec<_> = self.lines(pool).into_iter().map(|line| line.text).collect();
        texts.join("; ")
    }

    /// The build and the cause, without the steps between them.
    pub(super) fn briefly(&self, pool: &CandidatePool<'_>) -> String {
        let start = self.path.first().map_or(self.end, |link| link.dependent);
        format!("{} {}", pool.label(start), self.clause(pool))
    }

    /// The same, as a clause that follows the build's name.
    pub(super) fn clause(&self, pool: &CandidatePool<'_>) -> String {
        let clause = self.cause.clause();
        if self.path.is_empty() {
            return clause;
        }
        format!("needs {}, which {clause}", pool.label(self.end))
    }

    /// Whether it helps the user more than an earlier trace of the same kind.
    fn tells_more_than(&self, earlier: &Self) -> bool {
        match (&self.cause, &earlier.cause) {
            // The smallest update of the driver is the best advice.
            (Cause::Driver(new), Cause::Driver(old)) => new < old,
            // A build that was not tried may yet work.
            (Cause::Untried, old) => *old != Cause::Untried,
            (new, Cause::Missing(_)) => !new.is_missing_dependency(),
            _ => false,
        }
    }
}

/// The most telling trace of each kind, among those of a set of builds.
#[derive(Default)]
pub(super) struct Traces {
    pub hardware: Option<Trace>,
    pub other: Option<Trace>,
}

impl Traces {
    fn consider(&mut self, trace: Trace) {
        let best = if trace.cause.is_hardware() {
            &mut self.hardware
        } else {
            &mut self.other
        };
        if best.as_ref().is_none_or(|best| trace.tells_more_than(best)) {
            *best = Some(trace);
        }
    }

    pub(super) fn needed_driver(&self) -> Option<CudaVersion> {
        match self.hardware.as_ref()?.cause {
            Cause::Driver(needed) => Some(needed),
            _ => None,
        }
    }

    pub(super) fn hardware_or_other(&self) -> Option<&Trace> {
        self.hardware.as_ref().or(self.other.as_ref())
    }

    /// What stops a build that could run here tells more than that another build cannot run here,
    /// unless it is only a gap in the channels.
    pub(super) fn most_telling(&self) -> Option<&Trace> {
        match &self.other {
            Some(other) if !other.cause.is_missing_dependency() => Some(other),
            _ => self.hardware_or_other(),
        }
    }
}

/// Finds traces, and remembers those of each dependency that it has followed.
pub(super) struct Tracer<'c, 'a> {
    pub candidates: &'c ViableCandidates<'a>,
    known: FxHashMap<DependencyId, Traces>,
    depth: usize,
}

impl<'c, 'a> Tracer<'c, 'a> {
    pub(super) fn new(candidates: &'c ViableCandidates<'a>) -> Self {
        Self {
            candidates,
            known: FxHashMap::default(),
            depth: 0,
        }
    }

    pub(super) fn trace_all(&mut self, builds: &[BuildId]) -> Traces {
        let mut traces = Traces::default();
        for id in builds {
            if let Some(trace) = self.trace(*id) {
                traces.consider(trace);
            }
        }
        traces
    }

    fn trace(&mut self, id: BuildId) -> Option<Trace> {
        match self.candidates.blocker(id)? {
            Blocker::Own(cause) => Some(Trace {
                path: Vec::new(),
                end: id,
                cause,
            }),
            Blocker::Dependency(dependency) => {
                let mut trace = self.trace_dependency(dependency)?;
                let link = Link {
                    dependent: id,
                    dependency: dependency.id,
                };
                trace.path.insert(0, link);
                Some(trace)
            }
        }
    }

    fn trace_dependency(&mut self, dependency: &Dependency) -> Option<Trace> {
        if !self.known.contains_key(&dependency.id) && self.depth < MAX_DEPTH {
            // A dependency has no traces while it is being followed, so that a cycle ends.
            self.known.insert(dependency.id, Traces::default());
            self.depth += 1;
            let matching = self.candidates.pool.matching(dependency);
            let traces = self.trace_all(matching);
            self.depth -= 1;
            self.known.insert(dependency.id, traces);
        }
        self.known.get(&dependency.id)?.hardware_or_other().cloned()
    }
}
