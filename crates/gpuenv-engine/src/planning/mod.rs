//! Turns a request into a plan. Nothing here prompts or changes an environment, and only the tools
//! that resolve wheels are fetched.
//!
//! Each kind of request has a file that says what the environment should hold, as a `Desired`.
//! `assemble` makes the plan from that.

mod assemble;
mod compilers;
mod feedback;
mod keep_gpu;
mod listed;
mod lock_choice;
mod only_deps;
mod planner;
mod relaxed;
mod removal;
mod repair;
mod repeat;
mod rescue;
mod revision;
mod shared_paths;
mod solved;
mod toolchain_solve;
mod variables;
mod wheels;

pub(crate) use feedback::Feedback;
pub(crate) use planner::plan;
pub(crate) use repeat::already_satisfied;
