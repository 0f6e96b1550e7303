//! The scenario generator.
//!
//! A seed first draws what kind of run it is: the schema, the sizes, and which operations each session leaves
//! out. Some states only arise when something is absent; long chains, for one, need a run without VACUUM.

mod expressions;
mod schema;
mod session;
mod statements;

use heapsim_page::{BlockSize, TransactionId};
use heapsim_scenario::{Spec, StepId};

use self::schema::Schema;
use self::session::{Mix, generate_session};
pub(crate) use self::statements::take_xid;
use crate::{Case, Choices, Move, Schedulers, Until};

/// The first xid of most runs.
pub const USUAL_FIRST_XID: TransactionId = TransactionId(1000);

/// What the generator may draw.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    /// The block sizes to choose from; at least one.
    pub block_sizes: Vec<BlockSize>,
    /// The most sessions; at least one.
    pub max_sessions: u32,
    /// How their moves are ordered.
    pub schedulers: Schedulers,
}

impl Default for Profile {
    fn default() -> Self {
        Self { block_sizes: BlockSize::ALL.into(), max_sessions: 4, schedulers: Schedulers::default() }
    }
}

/// A scenario without a schedule. Its sessions and steps have no names yet.
pub fn generate(profile: &Profile, choices: &mut dyn Choices) -> Case {
    let block_size = choices.pick(&profile.block_sizes);
    let first_xid = match choices.below(8) {
        7 => TransactionId(u32::MAX - choices.below(40)),
        6 => TransactionId(TransactionId::FIRST_NORMAL.0 + choices.below(3)),
        5 => TransactionId((1 << 31) - choices.below(40)),
        _ => USUAL_FIRST_XID,
    };
    let cleanup_delay = if choices.one_in(24) { choices.scaled(1 << 12) } else { 0 };
    let mut schema = Schema::draw(block_size, choices);
    let setup = schema.setup(choices);
    let count = choices.pick(&[2, 2, 3, 3, 3, 4, 1]).min(profile.max_sessions);
    let (steps, shared) = (choices.between(15, 30) * choices.scaled(4) / count, Mix::draw(choices));
    let sessions =
        (0..count).map(|at| generate_session(&mut schema, &shared, at == 0, steps, choices)).collect();
    Case {
        block_size,
        first_xid,
        cleanup_delay,
        spec: Spec { setup, sessions, ..Spec::default() },
        schedule: None,
    }
}

/// A scenario whose schedule interleaves whole steps, as a real server can be made to.
pub fn generate_in_order(profile: &Profile, choices: &mut dyn Choices) -> Case {
    let mut case = generate(profile, choices);
    let mut left: Vec<_> = case.spec.sessions.iter().map(|session| session.steps.len() as u32).collect();
    let turn = |_| {
        let session = choices.weighted(&left);
        let step = case.spec.sessions[session].steps.len() - left[session] as usize;
        left[session] -= 1;
        Move { step: StepId { session, step }, until: Until::End }
    };
    case.schedule = Some(case.spec.step_ids().map(turn).collect());
    case
}
