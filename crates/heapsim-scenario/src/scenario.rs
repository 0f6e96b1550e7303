//! Whole scenarios: psql scripts and isolationtester specs.

use std::sync::Arc;

use crate::{Name, Statement};

/// Where some SQL stood in its file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    /// The text, as psql would send it or as isolationtester would echo it.
    pub text: String,
    /// The line, from 1, on which each statement starts.
    pub lines: Vec<u32>,
    /// The line on which the text ends, which is the one that psql's messages name.
    pub last_line: u32,
}

/// Statements sent in one message. Several form one implicit transaction, as in PostgreSQL.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Query {
    /// The statements.
    pub statements: Arc<[Statement]>,
    /// Its source, unless it was generated.
    pub origin: Option<Arc<Origin>>,
}

impl<const N: usize> From<[Statement; N]> for Query {
    fn from(statements: [Statement; N]) -> Self {
        Self { statements: statements.into(), origin: None }
    }
}

impl From<Vec<Statement>> for Query {
    fn from(statements: Vec<Statement>) -> Self {
        Self { statements: statements.into(), origin: None }
    }
}

/// One thing that psql does.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ScriptItem {
    /// Sends a query and prints its result.
    Query(Query),
    /// `\echo`
    Echo(String),
    /// `\x`: whether later results are printed one field a line.
    Expanded(bool),
    /// `\pset` and the like: how else later results and messages are printed.
    Format(Format),
    /// A line that psql itself writes to standard error.
    Message(String),
    /// A statement that was left out, with its line and the feature that it needs.
    Skipped(u32, String),
}

/// How psql prints. The default is that of `psql -X -q -f`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Format {
    /// `\a`
    pub is_unaligned: bool,
    /// `\t`
    pub tuples_only: bool,
    /// `\pset footer off`
    pub omits_footer: bool,
    /// `\pset null`
    pub null: String,
    /// Whether rows are not printed at all, as for `\gset`.
    pub hides_rows: bool,
    /// `VERBOSITY terse`
    pub is_terse: bool,
    /// `SHOW_CONTEXT never`
    pub omits_context: bool,
    /// The file that messages name, if that is not the script's own. With an empty one they have no prefix.
    pub file: Option<String>,
}

/// A psql script: one connection.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Script {
    /// What it does, in order.
    pub items: Vec<ScriptItem>,
}

/// A named query of a [`Session`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    /// Its name, unique in the spec.
    pub name: Name,
    /// Its SQL.
    pub query: Query,
}

/// One connection of a [`Spec`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Session {
    /// Its name.
    pub name: Name,
    /// Run before each permutation.
    pub setup: Option<Query>,
    /// Its steps; there is at least one.
    pub steps: Vec<Step>,
    /// Run after each permutation.
    pub teardown: Option<Query>,
}

/// A step's place in its [`Spec`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StepId {
    /// Index into [`Spec::sessions`].
    pub session: usize,
    /// Index into [`Session::steps`].
    pub step: usize,
}

/// A marker in a permutation, which delays the report that a step has completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Blocker {
    /// `step(*)`: it is reported as waiting at once.
    Once,
    /// `step(other)`: not before `other` has completed.
    Step(StepId),
    /// `step(other notices n)`: not before `other`'s session has sent `n` more notices.
    Notices(StepId, u32),
}

/// One entry of a permutation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Launch {
    /// The step that is sent.
    pub step: StepId,
    /// Its markers.
    pub blockers: Vec<Blocker>,
}

/// An isolationtester spec.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Spec {
    /// Run on a control connection before each permutation.
    pub setup: Vec<Query>,
    /// Run on the control connection after each permutation.
    pub teardown: Option<Query>,
    /// The connections.
    pub sessions: Vec<Session>,
    /// The orders to run; empty for all of them.
    pub permutations: Vec<Vec<Launch>>,
}

impl Script {
    /// Its queries, in order.
    pub fn queries(&self) -> impl Iterator<Item = &Query> {
        self.items.iter().filter_map(|it| if let ScriptItem::Query(query) = it { Some(query) } else { None })
    }
}

impl Spec {
    /// The step with this id.
    pub fn step(&self, id: StepId) -> &Step {
        &self.sessions[id.session].steps[id.step]
    }

    /// Every step's id, session by session.
    pub fn step_ids(&self) -> impl Iterator<Item = StepId> + '_ {
        let sessions = self.sessions.iter().enumerate();
        sessions.flat_map(|(session, it)| (0..it.steps.len()).map(move |step| StepId { session, step }))
    }
}

impl Spec {
    /// All its queries: setups, steps and teardowns.
    pub fn queries(&self) -> impl Iterator<Item = &Query> {
        let sessions = self
            .sessions
            .iter()
            .flat_map(|it| it.steps.iter().map(|step| &step.query).chain(&it.setup).chain(&it.teardown));
        self.setup.iter().chain(sessions).chain(&self.teardown)
    }
}
