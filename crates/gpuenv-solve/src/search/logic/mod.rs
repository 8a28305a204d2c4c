//! Reasons about variables with many values, and learns from conflicts. It knows no packages.
//!
//! A variable has a *domain*, the values that it can still take. A *literal* says that a variable
//! has one of some values, and is false once the domain has none of them. A *clause* says that at
//! least one of its literals holds. This is conflict-driven clause learning, as in a SAT solver,
//! but one literal can speak of thousands of builds, and so can what is learnt from a conflict.
//!
//! `trail` holds the domains and undoes changes to them. `reasoner` narrows them by the clauses.
//! `analysis` turns a conflict into a new clause.

mod reasoner;
mod trail;
mod values;

pub(super) use reasoner::Reasoner;
pub(super) use trail::{Literal, Variable};
pub(super) use values::Values;
