//! What a campaign learns from its runs.
//!
//! After each move a run notes the [shapes](shape) that its state has. The [`Corpus`] counts the visits to each shape, and keeps
//! a way back to one state that has it. Later runs are expeditions: they go back to a state whose shapes are rare, and try many
//! other steps there (Go-Explore: Ecoffet and others, Nature 2021).

mod corpus;
mod lineage;
mod logbook;
mod shape;
mod stance;
mod survey;

pub use self::corpus::Corpus;
pub(crate) use self::lineage::ActSeed;
pub use self::lineage::Lineage;
pub(crate) use self::logbook::{Logbook, Sighting};
pub(crate) use self::shape::Shape;
pub(crate) use self::survey::Surveyor;
