//! The oracle and the invariants.
//!
//! A [`Checker`] hears a run's events and keeps a logical table of row versions, to which it holds every scan
//! as it goes. After each step it reads the pages that the step changed, and holds them to the same table.
//!
//! Invariant: this crate cannot ask which faults are on, shares no visibility code with the engine, and only ever
//! reads the world. Only the index invariants of a design with stale entries ask that design's own walk.

mod answer;
mod btree;
mod checker;
mod geometry;
mod heap;
mod index;
mod intent;
mod oracle;
mod redo;
mod standby;
mod unique;
mod violation;

pub use checker::Checker;
pub use geometry::problem as geometry_problem;
pub use violation::{Invariant, Violation};
