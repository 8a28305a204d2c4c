//! The hard rules: which builds are out, whatever else is chosen.

use std::{collections::BTreeMap, slice};

use gpuenv_model::{Gpu, facts::FACTS};

use crate::{
    candidates::{
        dependency::Dependency,
        evidence::says_cpu,
        ids::{BuildId, NameId},
        pool::CandidatePool,
    },
    error::{SolveError, SolveFailure},
    policy::{
        cause::Cause,
        machine::Machine,
        marker_translation::translate_markers,
        toolkit_parts::{Cap, ToolkitParts},
    },
    problem::{Mode, Problem},
    spec::Spec,
};

/// A spec that narrows a package, with the builds that it leaves.
struct Restriction {
    /// Sorted.
    allowed: Vec<BuildId>,
    /// Why the other builds are out.
    cause: Cause,
}

type Restrictions = BTreeMap<NameId, Vec<Restriction>>;

/// Python's dependency on pip, which its records do not state.
struct ImpliedInstaller<'a> {
    interpreter: NameId,
    dependency: &'a Dependency,
}

impl<'a> ImpliedInstaller<'a> {
    /// `None` unless the pool knows the interpreter and has builds of the installer.
    fn find(pool: &'a CandidatePool<'a>) -> Option<Self> {
        let installer = &FACTS.packages.installer;
        find_with_builds(pool, installer)?;
        Some(Self {
            interpreter: pool.find(&FACTS.packages.interpreter)?,
            dependency: pool.intern(installer),
        })
    }
}

/// What the request, the pins, the channels' priority and the machine demand of every answer.
pub(crate) struct HardConstraints<'a> {
    pub pool: &'a CandidatePool<'a>,
    pub problem: &'a Problem,
    pub machine: Machine<'a>,
    /// The packages that every answer must hold, with their specs. Markers are translated.
    pub roots: BTreeMap<NameId, Vec<Spec>>,
    requested: Restrictions,
    pinned: Restrictions,
    implied_installer: Option<ImpliedInstaller<'a>>,
    caps: Vec<Cap<'a>>,
    toolkit_parts: ToolkitParts<'a>,
}

impl<'a> HardConstraints<'a> {
    pub(crate) fn new(
        pool: &'a CandidatePool<'a>,
        problem: &'a Problem,
    ) -> Result<Self, SolveFailure> {
        let mut constraints = Self {
            pool,
            problem,
            machine: Machine::new(pool, problem),
            roots: BTreeMap::new(),
            requested: BTreeMap::new(),
            pinned: BTreeMap::new(),
            implied_installer: ImpliedInstaller::find(pool).filter(|_| problem.adds_pip),
            caps: Vec::new(),
            toolkit_parts: ToolkitParts::new(pool),
        };
        for spec in translate_markers(&problem.specs, pool) {
            if spec.name.starts_with("__") {
                constraints.check_virtual(&spec)?;
            } else {
                constraints.add_root(spec)?;
            }
        }
        for pin in &problem.pins {
            constraints.add_pin(pin, Cause::Pin(pin.text.clone()));
        }
        constraints.keep_interpreter();
        constraints.caps = Cap::all(pool, |id| constraints.is_allowed_by_user(id));
        Ok(constraints)
    }

    /// A virtual package cannot be installed, so the machine must meet a spec on one already.
    fn check_virtual(&self, spec: &Spec) -> Result<(), SolveFailure> {
        let dependency = self.pool.intern(&spec.matcher.to_string());
        let Some(cause) = self.machine.unmet_dependency(dependency) else {
            return Ok(());
        };
        let error = SolveError::Unsolvable {
            message: format!("the request {}", cause.clause()),
            hint: cause.hint(&spec.name),
        };
        Err(SolveFailure::new(error, &cause.quoted(), self.problem))
    }

    fn add_root(&mut self, spec: Spec) -> Result<(), SolveFailure> {
        let Some(name) = find_with_builds(self.pool, &spec.name) else {
            let error = SolveError::NotFound(spec.name.clone());
            let quoted = slice::from_ref(&spec.name);
            return Err(SolveFailure::new(error, quoted, self.problem));
        };
        let restriction = Restriction {
            allowed: self.pool.matching_spec(name, &spec.matcher),
            cause: Cause::Request(spec.text.clone()),
        };
        self.requested.entry(name).or_default().push(restriction);
        self.roots.entry(name).or_default().push(spec);
        Ok(())
    }

    fn add_pin(&mut self, spec: &Spec, cause: Cause) {
        let Some(name) = self.pool.find(&spec.name) else {
            return;
        };
        let allowed = self.pool.matching_spec(name, &spec.matcher);
        let restriction = Restriction { allowed, cause };
        self.pinned.entry(name).or_default().push(restriction);
    }

    /// As in conda, an environment keeps its Python minor version unless the command names Python.
    fn keep_interpreter(&mut self) {
        let pool = self.pool;
        let interpreter = &FACTS.packages.interpreter;
        if self.problem.mode == Mode::Lock || self.problem.named.contains(interpreter) {
            return;
        }
        let Some(installed) = pool.find(interpreter).and_then(|name| pool.installed(name)) else {
            return;
        };
        let Some((major, minor)) = pool.version(installed).as_major_minor() else {
            return;
        };
        if let Ok(spec) = format!("{interpreter} {major}.{minor}.*").parse::<Spec>() {
            self.add_pin(&spec, Cause::KeptInterpreter(format!("{major}.{minor}")));
        }
    }

    pub(crate) fn gpu(&self) -> Option<&'a Gpu> {
        self.machine.gpu()
    }

    pub(crate) fn has_gpu(&self) -> bool {
        self.problem.target.has_gpu()
    }

    pub(crate) fn is_root(&self, name: NameId) -> bool {
        self.roots.contains_key(&name)
    }

    pub(crate) fn root_names(&self) -> Vec<NameId> {
        self.roots.keys().copied().collect()
    }

    /// The request's specs on a name, which are none unless it is a root.
    pub(crate) fn specs_of(&self, name: NameId) -> &[Spec] {
        match self.roots.get(&name) {
            Some(specs) => specs.as_slice(),
            None => &[],
        }
    }

    /// What a solve must provide for the build: its `depends`, the caps of its known breaks, and
    /// for Python also pip.
    pub(crate) fn depends(&self, id: BuildId) -> impl Iterator<Item = &'a Dependency> + use<'a> {
        let (stated, added) = if self.problem.no_deps {
            (None, self.demands_despite_no_deps(id))
        } else {
            (Some(self.pool.depends(id)), self.implied_depends(id))
        };
        stated.into_iter().flatten().chain(added)
    }

    fn implied_depends(&self, id: BuildId) -> Vec<&'a Dependency> {
        let caps = self.caps.iter().filter(|cap| cap.binds(self.pool, id));
        let mut implied: Vec<_> = caps.map(|cap| cap.dependency).collect();
        if let Some(installer) = &self.implied_installer
            && installer.interpreter == id.name
        {
            implied.push(installer.dependency);
        }
        implied
    }

    /// Even under `--no-deps`, a new build must suit the system, and the environment's Python,
    /// which would otherwise not find its files.
    fn demands_despite_no_deps(&self, id: BuildId) -> Vec<&'a Dependency> {
        let pool = self.pool;
        let packages = &FACTS.packages;
        let is_interpreter = |name: NameId| {
            let name = pool.name(name);
            name == packages.interpreter || name == packages.interpreter_abi
        };
        if pool.installed(id.name) == Some(id) {
            return Vec::new();
        }
        pool.depends(id)
            .filter(|dependency| {
                dependency.is_virtual()
                    || dependency
                        .name
                        .is_some_and(|name| is_interpreter(name) && self.is_root(name))
            })
            .collect()
    }

    /// The `constrains` entries that a solve must respect: the build's own, and for a toolkit those
    /// that tie its parts to it.
    pub(crate) fn constrains(&self, id: BuildId) -> impl Iterator<Item = &'a Dependency> + use<'a> {
        let (stated, implied) = if self.problem.no_deps {
            (None, Vec::new())
        } else {
            let is_allowed = |part: BuildId| self.is_allowed_by_user(part);
            let implied = self.toolkit_parts.implied_by(id, &is_allowed);
            (Some(self.pool.constrains(id)), implied)
        };
        stated.into_iter().flatten().chain(implied)
    }

    /// The known break by which one of the chosen builds keeps this build out, as a clause.
    pub(crate) fn known_break_against(&self, id: BuildId, chosen: &[BuildId]) -> Option<String> {
        let pool = self.pool;
        self.caps.iter().find_map(|cap| {
            if cap.dependency.name != Some(id.name) || pool.satisfies(cap.dependency, id) {
                return None;
            }
            let broken = chosen.iter().find(|other| cap.binds(pool, **other))?;
            Some(format!(
                "{} from the {} channel {}",
                pool.label(*broken),
                cap.fact.channel,
                cap.fact.reason
            ))
        })
    }

    /// Whether the request, the pins and the channels' priority all leave the build.
    fn is_allowed_by_user(&self, id: BuildId) -> bool {
        self.matches_request(id)
            && first_violation(&self.pinned, id).is_none()
            && !self.is_hidden_by_strict_priority(id)
    }

    pub(crate) fn matches_request(&self, id: BuildId) -> bool {
        first_violation(&self.requested, id).is_none()
    }

    /// The builds that the request's own specs leave of a name, whether they can run or not.
    pub(crate) fn requested_builds(&self, name: NameId) -> Vec<BuildId> {
        self.pool
            .builds(name)
            .filter(|id| self.matches_request(*id))
            .collect()
    }

    /// Whether the request itself picks among a name's variants.
    pub(crate) fn names_variant(&self, name: NameId) -> bool {
        self.specs_of(name).iter().any(picks_variant)
    }

    /// Why the build is out, if it is.
    pub(crate) fn exclusion(&self, id: BuildId) -> Option<Cause> {
        if let Some(cause) = first_violation(&self.requested, id) {
            return Some(cause.clone());
        }
        if let Some(cause) = first_violation(&self.pinned, id) {
            return Some(cause.clone());
        }
        if self.is_hidden_by_strict_priority(id) {
            return Some(Cause::StrictPriority);
        }
        self.machine.hardware_obstacle(id)
    }

    /// Under strict priority, a channel hides a name's builds in all channels below it.
    fn is_hidden_by_strict_priority(&self, id: BuildId) -> bool {
        let pool = self.pool;
        if !self.problem.strict_priority || pool.priority(id) == 0 {
            return false;
        }
        // The installed build neither hides others nor is hidden, and a spec may name any channel.
        let installed = pool.installed(id.name);
        let specs = self.specs_of(id.name);
        if installed == Some(id) || specs.iter().any(|spec| spec.matcher.channel.is_some()) {
            return false;
        }
        let priority = pool.priority(id);
        pool.builds(id.name)
            .any(|other| pool.priority(other) < priority && installed != Some(other))
    }
}

/// The pool also knows names that were looked for in vain, and those have no builds.
fn find_with_builds(pool: &CandidatePool<'_>, name: &str) -> Option<NameId> {
    pool.find(name)
        .filter(|name| !pool.package(*name).builds.is_empty())
}

fn first_violation(restrictions: &Restrictions, id: BuildId) -> Option<&Cause> {
    restrictions
        .get(&id.name)?
        .iter()
        .find(|restriction| restriction.allowed.binary_search(&id).is_err())
        .map(|restriction| &restriction.cause)
}

/// Whether a spec picks a variant: by build string, by flag, or by a name such as `pytorch-cpu`.
pub(crate) fn picks_variant(spec: &Spec) -> bool {
    let by_build = match &spec.matcher.build {
        Some(build) => build.to_string() != "*",
        None => false,
    };
    let by_flag = spec.matcher.flags.is_some();
    let by_name = match spec.name.rsplit_once(['-', '_']) {
        Some((_, suffix)) => suffix == "gpu" || says_cpu(suffix),
        None => false,
    };
    by_build || by_flag || by_name
}
