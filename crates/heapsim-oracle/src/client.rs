//! What clients tell the oracle, and what it tells them.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use heapsim_scenario::{Isolation, Statement, Value};

use crate::{Catalog, FileNode, Table};

/// Names a connection. They are numbered from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(pub u8);

/// What the server promises, where that is not what a local heap does.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct Contract {
    /// If the tables are foreign, the level that every transaction has on the remote server. A write may then
    /// lock `FOR UPDATE` any row that passes those of its conditions that can be sent there.
    pub remote_isolation: Option<Isolation>,
}

/// A statement as a session sent it.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// Who sent it.
    pub session: SessionId,
    /// The statement.
    pub statement: &'a Statement,
    /// Whether it is the last of its query, and so ends an implicit transaction.
    pub is_last: bool,
    /// The tables as the session saw them when this turn began.
    pub catalog: &'a Catalog,
}

/// The kind of thing that a session waits for, as `pg_stat_activity.wait_event` shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitEvent {
    /// `relation`
    Relation,
    /// `transactionid`, `tuple`, `spectoken` or `virtualxid`
    Transaction,
    /// `BufferPin`
    BufferPin,
}

/// Why a turn ended with its statement unfinished.
#[derive(Clone, Copy, Debug)]
pub enum Stop<'a> {
    /// It is paused at an injection point before it has taken its snapshot.
    BeforeSnapshot,
    /// It is paused at any later point.
    Paused,
    /// It waits for these sessions, as `pg_blocking_pids` lists them.
    Waiting(WaitEvent, &'a [SessionId]),
}

/// A row version as `SELECT *, ctid` shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tuple(pub Arc<[Value]>);

/// The values are left out: they follow from the statements, and can be long.
impl Hash for Tuple {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.ctid().hash(state);
    }
}

impl Tuple {
    pub(crate) fn ctid(&self) -> &Value {
        self.0.last().expect("a tuple ends with its ctid")
    }

    /// Its values with the columns that `table` has now, and its ctid.
    pub(crate) fn as_row_of(&self, table: &Table) -> Cow<'_, [Value]> {
        if self.0.len() - 1 == table.columns.len() {
            return Cow::Borrowed(&self.0);
        }
        // It has more than the table if an ADD COLUMN has been rolled back.
        let stored = table.columns.len().min(self.0.len() - 1);
        let added = table.columns[stored..].iter().map(|column| &column.missing);
        self.0[..stored].iter().chain(added).chain([self.ctid()]).cloned().collect()
    }
}

/// One row that a statement wrote, as `RETURNING old.ctid, new.*, new.ctid` shows it.
#[derive(Clone, Debug, Hash)]
pub struct Receipt {
    /// The table or partition.
    pub file: FileNode,
    /// The ctid of the version that was replaced or deleted.
    pub old: Option<Value>,
    /// The version that was stored.
    pub new: Option<Tuple>,
}

/// What came back from a statement that succeeded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Answer<'a> {
    /// The rows of its result.
    pub rows: &'a [Vec<Value>],
    /// The count in its command tag.
    pub count: u64,
    /// For a write, each row that it wrote, in order.
    pub written: &'a [Receipt],
    /// For `SELECT .. FOR`, the ctid of each row of the result.
    pub locked: &'a [Value],
}

/// A part of the specification.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// A statement returns and changes exactly the rows that its isolation level demands.
    Answer,
    /// A granted lock excludes what conflicts with it.
    Lock,
    /// Every wait and every failure to serialize or to lock has a cause, and none is missing.
    Conflict,
    /// An acknowledged commit survives a crash.
    Durable,
}

/// Something that a server must not do to a client.
#[derive(Clone, Debug)]
pub struct Breach {
    /// The rule that it breaks.
    pub rule: Rule,
    /// What happened, as a sentence without its full stop.
    pub message: String,
    /// The row involved, if it is known.
    pub row: Option<(FileNode, Tuple)>,
}

/// Boxed, because nearly every check returns `Ok`.
pub(crate) type Verdict = Result<(), Box<Breach>>;

impl Breach {
    #[cold]
    pub(crate) fn new(rule: Rule, message: impl Into<String>) -> Box<Self> {
        Box::new(Self { rule, message: message.into(), row: None })
    }

    pub(crate) fn on_row(mut self: Box<Self>, table: &Table, tuple: Option<&Tuple>) -> Box<Self> {
        self.row = tuple.map(|tuple| (table.file, tuple.clone()));
        self
    }
}
