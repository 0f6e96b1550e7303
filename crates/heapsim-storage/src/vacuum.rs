//! VACUUM of one table. README.md, in this module's folder, has the rules and the races.

mod analyze;
mod cutoffs;
mod next_block;
mod relstats;
mod scan;
mod second_pass;
mod table;
mod truncate;

pub use self::analyze::analyze_rel;
pub(crate) use self::cutoffs::cutoffs_for_rewrite;
pub use self::relstats::vac_estimate_reltuples;
pub use self::table::{HeapVacuumRel, VacuumParams};
