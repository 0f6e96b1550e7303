//! The scenario generator.
//!
//! A seed first draws what kind of run it is: the schema, the sizes, and which operations each session leaves
//! out. Some states only arise when something is absent; long chains, for one, need a run without VACUUM.

mod act;
mod aim;
mod audit;
mod dimensions;
mod expressions;
mod feature;
mod long;
mod mix;
mod odds;
mod phase;
mod queries;
mod recovery;
mod redefine;
mod schema;
mod sequel;
mod session;
mod statements;
mod style;
mod theme;
mod workload;

use heapsim_page::{BlockSize, TransactionId};
use heapsim_scenario::{Session, Spec, Step, StepId};

pub(crate) use self::act::{Act, Actor, Deed};
pub use self::audit::Audit;
pub use self::feature::Features;
use self::mix::{Mix, Operation};
pub(crate) use self::phase::Phase;
use self::schema::Schema;
use self::sequel::Clients;
pub(crate) use self::sequel::{SPARE_SESSIONS, Scenery, Seen};
pub(crate) use self::session::Cue;
use self::session::{generate_lingerer, generate_parked_reader, generate_session, generate_vacuumer};
pub(crate) use self::statements::take_xid;
use self::style::{Servers, Style};
pub(crate) use self::theme::Theme;
pub use self::workload::Workload;
pub(crate) use self::workload::draw_workload;
use crate::{Case, Choices, Move, Schedulers, Until};

/// The first xid of most runs.
pub const USUAL_FIRST_XID: TransactionId = TransactionId(1000);

/// What the generator may draw.
#[derive(Clone, Debug)]
pub struct Profile {
    /// The block sizes to choose from; at least one.
    pub block_sizes: Vec<BlockSize>,
    /// The most sessions; at least one.
    pub max_sessions: u32,
    /// How their moves are ordered.
    pub schedulers: Schedulers,
    /// Whether the heap is remote, so that it may have partitions and be written under local conditions.
    pub is_remote: bool,
    /// Whether the run may do what only the model can be made to: crash, have a standby, or set heapsim's own parameters.
    pub has_wal: bool,
    /// Which runs have a feature that few tables use, such as a foreign key or a rewrite.
    pub features: Features,
    /// The design's own SQL.
    pub workloads: Vec<Workload>,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            block_sizes: BlockSize::ALL.into(),
            max_sessions: 6,
            schedulers: Schedulers::default(),
            is_remote: false,
            has_wal: true,
            features: Features::default(),
            workloads: Vec::new(),
        }
    }
}

/// How much a generated scenario has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scale {
    Full,
    /// A table that is as small as can be, and clients with no steps. It is there to be branched from.
    Miniature,
}

/// How many clients a miniature has.
const MINIATURE_CLIENTS: u32 = 4;

/// A scenario without a schedule. Its sessions and steps have no names yet.
pub fn generate(profile: &Profile, choices: &mut dyn Choices) -> Case {
    generate_on(Theme::draw(choices), draw_workload(profile, choices), profile, choices)
}

pub(crate) fn generate_on(
    theme: Theme,
    workload: Option<&Workload>,
    profile: &Profile,
    choices: &mut dyn Choices,
) -> Case {
    generate_with_scenery(theme, workload, profile, Scale::Full, choices).0
}

pub(crate) fn generate_with_scenery<'a>(
    theme: Theme,
    workload: Option<&'a Workload>,
    profile: &Profile,
    scale: Scale,
    choices: &mut dyn Choices,
) -> (Case, Scenery<'a>) {
    let block_size = match scale {
        // Small pages cost less to copy and to check.
        Scale::Miniature if !choices.one_in(8) => {
            *profile.block_sizes.iter().min().expect("there is a block size")
        }
        _ => choices.pick(&profile.block_sizes),
    };
    let first_xid = match choices.below(8) {
        7 => TransactionId(u32::MAX - choices.below(40)),
        6 => TransactionId(TransactionId::FIRST_NORMAL.0 + choices.below(3)),
        5 => TransactionId((1 << 31) - choices.below(40)),
        _ => USUAL_FIRST_XID,
    };
    let cleanup_delay = if choices.one_in(24) { choices.scaled(1 << 12) } else { 0 };
    if let Some(workload) = workload
        && workload.has_schema()
    {
        let case = Case {
            block_size,
            first_xid,
            cleanup_delay,
            spec: workload.draw_spec(profile, choices),
            schedule: None,
        };
        let scenery = Scenery::new(theme, None, Some(workload), profile, &case.spec);
        return (case, scenery);
    }
    let style = Style::draw(theme, profile, choices);
    let style = if scale == Scale::Miniature { style.in_miniature(profile, choices) } else { style };
    let mut schema = Schema::draw(block_size, style, choices);
    let setup = schema.setup(choices);
    let (sessions, clients) = match scale {
        Scale::Full => draw_sessions(schema, workload, profile, choices),
        Scale::Miniature => draw_idle_sessions(schema, profile, choices),
    };
    let spec = Spec { setup, sessions, ..Spec::default() };
    let scenery = Scenery::new(theme, Some(clients), workload, profile, &spec);
    (Case { block_size, first_xid, cleanup_delay, spec, schedule: None }, scenery)
}

fn draw_idle_sessions(
    mut schema: Schema,
    profile: &Profile,
    choices: &mut dyn Choices,
) -> (Vec<Session>, Clients) {
    const CHORES: u32 = 8;
    let (shared, count) =
        (Mix::draw(schema.style.theme, choices), MINIATURE_CLIENTS.min(profile.max_sessions));
    let mut sessions: Vec<_> =
        (0..count).map(|_| generate_session(&mut schema, &shared, false, 0, choices)).collect();
    sessions.push(generate_vacuumer(&schema, CHORES / 2, profile.has_wal, choices));
    recovery::add_sessions(&mut schema, &mut sessions, CHORES, choices);
    (sessions, Clients { schema, shared, count: count as usize })
}

fn draw_sessions(
    mut schema: Schema,
    workload: Option<&Workload>,
    profile: &Profile,
    choices: &mut dyn Choices,
) -> (Vec<Session>, Clients) {
    let theme = schema.style.theme;
    let clients = choices
        .pick(&[1, 1, 2, 2, 2, 3])
        .max(1 + u32::from(matches!(theme, Theme::Builds | Theme::Locks)))
        .min(profile.max_sessions);
    // A statement's cost grows with the table, so a large table gets few and a tiny one many.
    let steps =
        (choices.between(12, 24) * choices.scaled(3)).min(12 + 1500 / schema.rows).max(160 / schema.rows);
    let mut shared = Mix::draw(theme, choices);
    // What a parked reader has copied stays of interest only while little else happens to those rows.
    let is_quiet = schema.style.parked_readers > 0 && !choices.one_in(5);
    if is_quiet {
        shared = Mix::only(choices.pick(&[
            Operation::InsertMany,
            Operation::InsertMany,
            Operation::InsertOne,
            Operation::UpdateKey,
        ]));
    }
    if schema.style.has_toasted_keys {
        shared = Mix::draw(Theme::Keys, choices);
    }
    let (clients, steps) = if is_quiet { (1, choices.between(2, 6)) } else { (clients, steps) };
    let may_lack_vacuum = theme == Theme::Anything || schema.style.has_toasted_keys;
    let mut sessions: Vec<_> = (0..clients)
        .map(|at| generate_session(&mut schema, &shared, at == 0, steps / clients, choices))
        .collect();
    if let Some(workload) = workload {
        workload.mix_into(&mut sessions, choices);
    }
    sessions.extend(
        (!may_lack_vacuum || !choices.one_in(3))
            .then(|| generate_vacuumer(&schema, 1 + steps / 4, profile.has_wal, choices)),
    );
    sessions.extend((0..schema.style.lingerers).map(|_| generate_lingerer(&mut schema, &shared, choices)));
    sessions.extend(
        (0..schema.style.parked_readers)
            .filter(|_| schema.style.servers != Servers::Standby)
            .map(|_| generate_parked_reader(&schema, choices)),
    );
    sessions.truncate(profile.max_sessions as usize);
    recovery::add_sessions(&mut schema, &mut sessions, steps, choices);
    (sessions, Clients { schema, shared, count: clients as usize })
}

/// Gives each statement a step of its own. Only then can it be made to use the same plan on a server.
pub(crate) fn split_steps(spec: &mut Spec) {
    for session in &mut spec.sessions {
        let statements = session.steps.iter().flat_map(|step| step.query.statements.iter().cloned());
        session.steps = statements.map(|it| Step { query: [it].into(), name: String::new() }).collect();
    }
}

/// A scenario whose schedule interleaves whole steps, as a real server can be made to.
pub fn generate_in_order(profile: &Profile, choices: &mut dyn Choices) -> Case {
    let mut case = generate(profile, choices);
    split_steps(&mut case.spec);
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
