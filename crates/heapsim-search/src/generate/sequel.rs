//! Other steps for the sessions of a run that is under way. Each act goes to a session that is free to do it.

use std::sync::Arc;

use heapsim_engine::{Holdings, World};
use heapsim_scenario::{ServerCall, Session, Spec, Statement, Step};

use super::act::{Act, Actor, Deed, Props};
use super::feature::{Feature, Features};
use super::mix::{Mix, Operation};
use super::phase::Phase;
use super::schema::Schema;
use super::session::Cue;
use super::statements::choose_plan;
use super::style::{Servers, Style};
use super::workload::step;
use super::{Profile, Theme, Workload};
use crate::Choices;

/// A branch can add so many sessions, for when all the others hold something.
pub(crate) const SPARE_SESSIONS: usize = 3;

/// What the generated sessions were drawn from.
#[derive(Clone)]
pub(super) struct Clients {
    pub(super) schema: Schema,
    pub(super) shared: Mix,
    /// How many come first that have a temporary table, if the run has such.
    pub(super) count: usize,
}

/// What the generator knew when it had made a scenario.
#[derive(Clone)]
pub(crate) struct Scenery<'a> {
    pub(crate) theme: Theme,
    clients: Option<Clients>,
    pub(crate) workload: Option<&'a Workload>,
    /// For each session that is no client, such as autovacuum or the startup process, the steps that it does again and again.
    chores: Arc<[Vec<Step>]>,
    /// The session that last changed a definition. Two open transactions that do so are not modelled.
    builder: usize,
    has_features: bool,
    /// That of the last act.
    pub(crate) phase: Phase,
}

/// How a session stands.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Seen {
    pub(crate) held: Holdings,
    /// Whether it has a step to finish or to start.
    pub(crate) is_busy: bool,
    pub(crate) can_move: bool,
    pub(crate) is_vacuuming: bool,
}

impl Seen {
    /// Whether it is in a step or in a transaction block.
    pub(crate) fn is_open(&self) -> bool {
        self.is_busy || self.held.transaction_block
    }
}

fn is_server_call(step: &Step) -> bool {
    matches!(step.query.statements[0], Statement::Server(_))
}

fn chores_of(session: &Session) -> Vec<Step> {
    let is_chore = |it: &Step| is_server_call(it) || matches!(it.query.statements[0], Statement::Vacuum(_));
    if session.steps.iter().all(is_chore) { session.steps.clone() } else { Vec::new() }
}

/// One of the sessions that `suit`.
fn any_session(seen: &[Seen], suit: impl Fn(usize) -> bool, choices: &mut dyn Choices) -> Option<usize> {
    let sessions: Vec<_> = (0..seen.len()).filter(|it| suit(*it)).collect();
    (!sessions.is_empty()).then(|| choices.pick(&sessions))
}

impl Cue {
    fn only_reads(self) -> bool {
        use Operation::{Cursor, Select};
        matches!(
            self,
            Self::TakeSnapshot
                | Self::Park
                | Self::Scan
                | Self::Operate(Select | Cursor)
                | Self::Begin(Select | Cursor)
        )
    }

    fn changes_definitions(self) -> bool {
        match self {
            Self::Operate(it) | Self::Begin(it) => matches!(it, Operation::CreateIndex | Operation::Redefine),
            Self::Exercise(feature) => feature.changes_definitions(),
            _ => false,
        }
    }

    fn suits(self, held: Holdings) -> bool {
        match self {
            Self::End => held.transaction_block,
            Self::LookBack => held.transaction_snapshot && !held.failed_transaction,
            Self::FetchAll => held.cursor && !held.failed_transaction,
            _ if held.connection_to_standby && !self.only_reads() => false,
            Self::TakeSnapshot
            | Self::Park
            | Self::Scan
            | Self::Grab
            | Self::Recycle
            | Self::Refill
            | Self::Operate(Operation::Vacuum | Operation::CreateIndex) => !held.transaction_block,
            Self::Operate(_) | Self::Begin(_) | Self::Finish(_) | Self::Widen | Self::Exercise(_) => true,
        }
    }
}

impl<'a> Scenery<'a> {
    pub(super) fn new(
        theme: Theme,
        clients: Option<Clients>,
        workload: Option<&'a Workload>,
        profile: &Profile,
        spec: &Spec,
    ) -> Self {
        let chores = spec.sessions.iter().map(chores_of).chain(vec![Vec::new(); SPARE_SESSIONS]).collect();
        Self {
            theme,
            clients,
            workload,
            chores,
            builder: 0,
            phase: Phase::Calm,
            has_features: profile.features != Features::Never,
        }
    }

    fn style(&self) -> Option<Style> {
        self.clients.as_ref().map(|it| it.schema.style)
    }

    /// Gives `spec` its spare sessions.
    pub(crate) fn add_spares(&self, spec: &mut Spec) {
        spec.sessions.resize_with(self.chores.len(), Session::default);
    }

    /// Draws the next act in `world`, and some of the habits that it is done with.
    pub(crate) fn draw_act(&mut self, world: &World, seen: &[Seen], choices: &mut dyn Choices) -> Act {
        let (mix, is_drained) = match &mut self.clients {
            Some(Clients { schema, shared, .. }) => {
                schema.style = schema.style.varied(choices);
                schema.take_aim(world, choices);
                (*shared, schema.live_rows() * 8 <= schema.rows)
            }
            None => (Mix::draw(self.theme, choices), false),
        };
        let style = self.style();
        let props = Props {
            mix,
            has_special: self.workload.is_some() || style.is_some_and(|it| it.feature.is_some()),
            has_standby: style.is_some_and(|it| it.servers == Servers::Standby),
            has_server_calls: self.chores.iter().flatten().any(is_server_call),
            rebuilds: style.filter(|_| self.has_features).map_or(&[], Feature::rebuilds),
            has_leaves: style.is_some_and(Style::fills_leaves),
            is_drained,
        };
        self.phase = self.phase.next(props.has_leaves, seen, choices);
        props.draw(self.phase, seen, choices)
    }

    /// Gives a session that is no client one of its server calls, or one of its VACUUMs.
    fn assign_chore(
        &self,
        deed: Deed,
        spec: &mut Spec,
        seen: &[Seen],
        choices: &mut dyn Choices,
    ) -> Option<usize> {
        let is_meant = |step: &&Step| match deed {
            Deed::ServerCall => is_server_call(step),
            Deed::CatchUp => {
                step.query.statements[..] == [ServerCall::FlushWal, ServerCall::Replay].map(Statement::Server)
            }
            _ => !is_server_call(step),
        };
        let chores = |at: usize| self.chores[at].iter().filter(is_meant);
        let session = any_session(seen, |it| !seen[it].is_busy && chores(it).next().is_some(), choices)?;
        spec.sessions[session].steps.push(choices.pick(&chores(session).collect::<Vec<_>>()).clone());
        Some(session)
    }

    fn may_follow(&self, cue: Cue, session: usize, seen: &[Seen]) -> bool {
        let builder = seen[self.builder];
        let may_build = session == self.builder || !(builder.is_busy || builder.held.transaction_block);
        let has_scratch = self.clients.as_ref().is_some_and(|it| session < it.count);
        !seen[session].is_busy
            && self.chores[session].is_empty()
            && cue.suits(seen[session].held)
            && (may_build || !cue.changes_definitions())
            && (has_scratch || cue != Cue::Exercise(Feature::TemporaryTables))
    }

    /// The first step of a spare session.
    fn connect(&self, cue: Cue, choices: &mut dyn Choices) -> Step {
        let has_standby = self.style().is_some_and(|it| it.servers == Servers::Standby);
        let server = (has_standby && cue.only_reads() && !choices.one_in(3))
            .then_some(Statement::Server(ServerCall::UseStandby));
        step(server.into_iter().chain(choose_plan(choices)).collect::<Vec<_>>())
    }

    /// A session that is free to follow `cue`. A spare is the last resort, unless it can read from the standby.
    fn choose_session(
        &self,
        cue: Cue,
        actor: Actor,
        spec: &Spec,
        seen: &[Seen],
        choices: &mut dyn Choices,
    ) -> Option<usize> {
        let wants_standby = cue.only_reads()
            && self.style().is_some_and(|it| it.servers == Servers::Standby)
            && !choices.one_in(3);
        let rank = |at: usize| {
            let (held, session) = (seen[at].held, &spec.sessions[at]);
            let is_meant = held.transaction_block == (actor == Actor::Holder);
            let is_connected = session.setup.is_some() || !session.steps.is_empty();
            (is_meant, held.connection_to_standby == wants_standby || !is_connected, is_connected)
        };
        let is_free = |at: usize| self.may_follow(cue, at, seen);
        let best = (0..seen.len()).filter(|it| is_free(*it)).map(rank).max()?;
        any_session(seen, |it| is_free(it) && rank(it) == best, choices)
    }

    /// Chooses a session for a deed, if any is free for it, and gives it the steps.
    pub(crate) fn assign(
        &mut self,
        deed: Deed,
        spec: &mut Spec,
        seen: &[Seen],
        choices: &mut dyn Choices,
    ) -> Option<usize> {
        if matches!(deed, Deed::Give(_, Cue::Operate(Operation::Vacuum)))
            && (self.clients.is_none() || choices.one_in(3))
            && let Some(session) = self.assign_chore(deed, spec, seen, choices)
        {
            return Some(session);
        }
        let feature = self.style().and_then(|it| it.feature);
        let (actor, cue) = match deed {
            Deed::Give(actor, cue) => (actor, cue),
            Deed::Special(actor) => {
                (actor, feature.map_or(Cue::Operate(Operation::UpdateAny), Cue::Exercise))
            }
            Deed::ServerCall | Deed::CatchUp => return self.assign_chore(deed, spec, seen, choices),
            Deed::GoOn => return any_session(seen, |it| seen[it].can_move, choices),
        };
        let at = self.choose_session(cue, actor, spec, seen, choices)?;
        if cue.changes_definitions() {
            self.builder = at;
        }
        let Session { setup, steps, .. } = &mut spec.sessions[at];
        if setup.is_none() && steps.is_empty() {
            steps.push(self.connect(cue, choices));
        }
        match self.workload.filter(|_| matches!(deed, Deed::Special(_)) && feature.is_none()) {
            Some(workload) => workload.follow(cue, steps, seen[at].held, choices),
            None => self.follow(cue, steps, seen[at].held, choices),
        }
        Some(at)
    }

    /// Has an idle session use its cursor or its snapshot, if it has one.
    pub(crate) fn call_back(
        &mut self,
        session: usize,
        spec: &mut Spec,
        seen: &[Seen],
        choices: &mut dyn Choices,
    ) {
        if let Some(cue) =
            [Cue::FetchAll, Cue::LookBack].into_iter().find(|it| self.may_follow(*it, session, seen))
        {
            self.follow(cue, &mut spec.sessions[session].steps, seen[session].held, choices);
        }
    }

    fn follow(&mut self, cue: Cue, steps: &mut Vec<Step>, held: Holdings, choices: &mut dyn Choices) {
        match (&mut self.clients, self.workload) {
            (Some(clients), _) => cue.follow(&mut clients.schema, steps, held, choices),
            (None, Some(workload)) => workload.follow(cue, steps, held, choices),
            (None, None) => unreachable!("a run has a generated table or a workload"),
        }
    }
}
