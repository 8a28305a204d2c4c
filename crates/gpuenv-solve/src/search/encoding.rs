//! Puts packages to the reasoner: each is a variable whose values are its builds.
//!
//! A dependency becomes a clause only when a build that has it is about to be chosen. That clause
//! then speaks for all the package's builds with the same dependency.

use gpuenv_model::{CudaRange, CudaVersion};
use rattler_conda_types::MatchSpecCondition;
use rustc_hash::FxHashMap;

use crate::{
    candidates::{
        dependency::Dependency,
        ids::{BuildId, DependencyId, NameId},
    },
    policy::constraints::HardConstraints,
    search::logic::{Literal, Reasoner, Values, Variable},
};

/// More minor versions than any major version of CUDA has.
const MINOR_VERSIONS: usize = 64;

/// Something that a build demands of the rest of the environment.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Demand {
    Depends(DependencyId),
    Constrains(DependencyId),
    /// The environment's one toolkit is in this range.
    Toolkit(CudaRange),
}

/// What a clause stands for: a demand, with one of the builds that make it. It is `None` for a
/// clause that rules out builds which are not viable.
pub(super) type Meaning = Option<(BuildId, Demand)>;

/// What is known of a package whose builds have been looked at.
#[derive(Default)]
struct Progress {
    /// The demands that have no clause yet, each with the builds that make it.
    waiting: FxHashMap<Demand, Values>,
    /// The builds of which every demand has its clause.
    encoded: Values,
}

pub(super) struct Encoding {
    pub reasoner: Reasoner<Meaning>,
    /// It is never decided, because any toolkit will do that all the chosen builds leave.
    toolkit: Variable,
    /// Indexed by `NameId`.
    variables: Vec<Option<Variable>>,
    /// Indexed by `Variable`, with `None` for one that is no package.
    names: Vec<Option<NameId>>,
    /// An extra of a package is present when something asks for it.
    extras: FxHashMap<(NameId, String), Variable>,
    /// Indexed by `NameId`.
    progress: Vec<Option<Progress>>,
}

impl Encoding {
    pub(super) fn new(names: usize) -> Self {
        let mut reasoner = Reasoner::default();
        Self {
            toolkit: reasoner.add_variable(),
            reasoner,
            variables: vec![None; names],
            names: vec![None],
            extras: FxHashMap::default(),
            progress: (0..names).map(|_| None).collect(),
        }
    }

    pub(super) fn variable(&mut self, name: NameId) -> Variable {
        *self.variables[name.0].get_or_insert_with(|| {
            self.names.push(Some(name));
            self.reasoner.add_variable()
        })
    }

    /// The packages that must be installed, in the order in which that became known.
    pub(super) fn required(&self) -> impl Iterator<Item = (NameId, Variable)> {
        let variables = self.reasoner.required().iter();
        variables.filter_map(|variable| Some((self.names[variable.0]?, *variable)))
    }

    /// The literal that the package is installed as one of these builds.
    pub(super) fn installed_as(&mut self, name: NameId, builds: &[BuildId]) -> Literal {
        let values = match builds {
            [first, .., last] if last.index - first.index + 1 == builds.len() => {
                Values::range(first.index..last.index + 1)
            }
            _ => builds.iter().map(|id| id.index).collect(),
        };
        self.among(name, values)
    }

    pub(super) fn among(&mut self, name: NameId, values: Values) -> Literal {
        let variable = self.variable(name);
        Literal { variable, values }
    }

    /// The literal that something asks for an extra of the package.
    pub(super) fn asks_for(&mut self, name: NameId, extra: &str) -> Literal {
        let entry = self.extras.entry((name, extra.to_owned()));
        let variable = *entry.or_insert_with(|| {
            self.names.push(None);
            self.reasoner.add_variable()
        });
        let values = Values::only(0);
        Literal { variable, values }
    }

    /// The literal that the environment's toolkit is in the range.
    pub(super) fn toolkit_in(&self, low: CudaVersion, high: CudaVersion) -> Literal {
        let value = |toolkit: CudaVersion| {
            let minor = usize::from(toolkit.minor).min(MINOR_VERSIONS - 1);
            usize::from(toolkit.major) * MINOR_VERSIONS + minor
        };
        Literal {
            variable: self.toolkit,
            values: Values::range(value(low)..value(high) + 1),
        }
    }

    pub(super) fn is_encoded(&self, id: BuildId) -> bool {
        let progress = self.progress[id.name.0].as_ref();
        progress.is_some_and(|progress| progress.encoded.contains(id.index))
    }

    pub(super) fn is_possible(&mut self, id: BuildId) -> bool {
        let variable = self.variable(id.name);
        self.reasoner.domain(variable).contains(id.index)
    }

    /// Adds the clauses of a build, but stops as soon as one rules it out. It returns false on a
    /// conflict.
    pub(super) fn add_demands(&mut self, constraints: &HardConstraints<'_>, id: BuildId) -> bool {
        for demand in demands_of(constraints, id) {
            let Some(builds) = self.progress(constraints, id.name).waiting.remove(&demand) else {
                continue;
            };
            let unless = vec![self.among(id.name, builds).negated()];
            if !self.add_demand(constraints, id, demand, &unless) {
                return false;
            }
            if !self.is_possible(id) {
                break;
            }
        }
        true
    }

    /// Adds what is left after `add_demands`, for a viable build. It returns false on a conflict.
    pub(super) fn finish(&mut self, constraints: &HardConstraints<'_>, id: BuildId) -> bool {
        self.progress(constraints, id.name).encoded.insert(id.index);
        if constraints.problem.no_deps {
            return true;
        }
        let pool = constraints.pool;
        let mut holds = true;
        for (extra, specs) in pool.build(id).listing.rare().extra_depends {
            let unless = [
                self.installed_as(id.name, &[id]),
                self.asks_for(id.name, &extra),
            ];
            let unless = unless.map(Literal::negated);
            for spec in specs {
                let demand = Demand::Depends(pool.intern(&spec).id);
                holds &= self.add_demand(constraints, id, demand, &unless);
            }
        }
        holds
    }

    /// It returns false on a conflict.
    pub(super) fn rule_out(&mut self, name: NameId, builds: Values) -> bool {
        let literal = self.among(name, builds).negated();
        self.reasoner.add_clause(vec![literal], None)
    }

    fn progress(&mut self, constraints: &HardConstraints<'_>, name: NameId) -> &mut Progress {
        self.progress[name.0].get_or_insert_with(|| {
            let mut progress = Progress::default();
            for id in constraints.pool.builds(name) {
                demands_of(constraints, id).for_each(|demand| {
                    progress.waiting.entry(demand).or_default().insert(id.index)
                });
            }
            progress
        })
    }

    /// Adds clauses that say: one of the literals in `unless` holds, or the demand is met.
    fn add_demand(
        &mut self,
        constraints: &HardConstraints<'_>,
        id: BuildId,
        demand: Demand,
        unless: &[Literal],
    ) -> bool {
        let pool = constraints.pool;
        let clauses = match demand {
            Demand::Depends(entry) => self.dependency_clauses(constraints, pool.dependency(entry)),
            Demand::Constrains(entry) => {
                self.constraint_clauses(constraints, pool.dependency(entry))
            }
            Demand::Toolkit(range) => vec![vec![self.toolkit_in(range.low, range.high)]],
        };
        let mut holds = true;
        for mut clause in clauses {
            clause.extend_from_slice(unless);
            holds &= self.reasoner.add_clause(clause, Some((id, demand)));
        }
        holds
    }

    fn constraint_clauses(
        &mut self,
        constraints: &HardConstraints<'_>,
        entry: &Dependency,
    ) -> Clauses {
        if entry.is_virtual() {
            return constant(constraints.machine.unmet_constraint(entry).is_none());
        }
        let Some(name) = entry.name else {
            return constant(true);
        };
        let pool = constraints.pool;
        let absent = Values::range(0..pool.package(name).builds.len()).complement();
        let mut literal = self.installed_as(name, pool.matching(entry));
        literal.values = literal.values.union(&absent);
        vec![vec![literal]]
    }

    fn dependency_clauses(
        &mut self,
        constraints: &HardConstraints<'_>,
        entry: &Dependency,
    ) -> Clauses {
        let met = self.clauses_that_meet(constraints, entry);
        if entry.is_conditional()
            && let Some(condition) = entry.matcher().and_then(|spec| spec.condition.as_ref())
        {
            return either(&met, &self.clauses_that_break(constraints, condition));
        }
        met
    }

    /// The clauses that hold when the spec is met, whatever its condition.
    fn clauses_that_meet(
        &mut self,
        constraints: &HardConstraints<'_>,
        entry: &Dependency,
    ) -> Clauses {
        if entry.is_virtual() {
            return constant(constraints.machine.unmet_dependency(entry).is_none());
        }
        let Some(name) = entry.name else {
            return constant(false);
        };
        let mut clauses = vec![vec![
            self.installed_as(name, constraints.pool.matching(entry)),
        ]];
        for extra in entry.extras() {
            clauses.push(vec![self.asks_for(name, extra)]);
        }
        clauses
    }

    /// The clauses that hold when the condition does not.
    fn clauses_that_break(
        &mut self,
        constraints: &HardConstraints<'_>,
        condition: &MatchSpecCondition,
    ) -> Clauses {
        match condition {
            MatchSpecCondition::MatchSpec(spec) => {
                let entry = constraints.pool.intern(&spec.to_string());
                let met = self.clauses_that_meet(constraints, entry);
                if met.iter().any(Vec::is_empty) {
                    return constant(true);
                }
                vec![met.into_iter().flatten().map(Literal::negated).collect()]
            }
            MatchSpecCondition::And(left, right) => either(
                &self.clauses_that_break(constraints, left),
                &self.clauses_that_break(constraints, right),
            ),
            MatchSpecCondition::Or(left, right) => {
                let mut clauses = self.clauses_that_break(constraints, left);
                clauses.extend(self.clauses_that_break(constraints, right));
                clauses
            }
        }
    }
}

fn demands_of<'a>(
    constraints: &HardConstraints<'a>,
    id: BuildId,
) -> impl Iterator<Item = Demand> + use<'a> {
    let range = constraints.machine.usable_range(id);
    let needs_toolkit = range != CudaRange::ANY && !constraints.problem.no_deps;
    let toolkit = needs_toolkit.then_some(Demand::Toolkit(range));
    let depends = constraints
        .depends(id)
        .map(|entry| Demand::Depends(entry.id));
    let constrains = constraints
        .constrains(id)
        .map(|entry| Demand::Constrains(entry.id));
    toolkit.into_iter().chain(depends).chain(constrains)
}

/// Clauses that must all hold.
type Clauses = Vec<Vec<Literal>>;

fn constant(holds: bool) -> Clauses {
    if holds { Vec::new() } else { vec![Vec::new()] }
}

/// The clauses that hold when all of the first do, or all of the second.
fn either(first: &Clauses, second: &Clauses) -> Clauses {
    first
        .iter()
        .flat_map(|one| second.iter().map(move |other| [&one[..], other].concat()))
        .collect()
}
