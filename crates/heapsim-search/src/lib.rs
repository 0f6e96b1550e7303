//! Everything that drives a world: scripts, isolationtester's permutations, explicit and random schedules,
//! campaigns, the explorer and the shrinker.
//!
//! Invariant: this crate hands [`heapsim_engine::Rules`] on unread, so it cannot ask which faults are on.

mod campaign;
mod case;
mod choice;
mod distinct;
mod explore;
mod generate;

mod learn;
mod random;
mod run;
mod schedule;
mod scheduler;
mod shared_steps;
mod shrink;
mod simulation;
mod spectator;
mod step_results;
mod tester;
mod watch;

pub use campaign::{Campaign, Finding, Learning, Limit, Shard, Summary, Totals};
pub use case::{Case, Move, Until};
pub use choice::{Choices, Seeded, nth_seed};
pub use explore::{Action, Bound, Bounds, Explored, Explorer, Space, State};
pub use generate::{Audit, Features, Profile, USUAL_FIRST_XID, Workload, generate, generate_in_order};
pub use learn::{Corpus, Lineage};
pub use random::{MayPause, generate_with_pauses, run_for_server};
pub use run::{RandomRun, Trouble, run_random, run_seed};
pub use schedule::run_case;
pub use scheduler::Schedulers;
pub use shrink::{minimize, shrink, shrink_to_example, with_names};
pub use simulation::{Failure, Halt, Moment, Simulation};
pub use spectator::Spectator;
pub use step_results::StepResults;
pub use tester::{Entry, Silent, Transcript, count_permutations, permutations};
pub use watch::{PageState, Watch};
