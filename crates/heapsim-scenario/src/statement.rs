//! Statements as written.

mod ddl;
mod dml;
mod server;
mod session;
mod utility;
mod walk;

pub use ddl::*;
pub use dml::*;
pub use server::*;
pub use session::*;
pub use utility::*;
pub use walk::Mention;

use crate::{Name, SqlError};

/// One SQL statement.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant is the SQL command of that name")]
pub enum Statement {
    Select(Box<Select>),
    Insert(Box<Insert>),
    Update(Box<Update>),
    Delete(Box<Delete>),
    Copy(Box<CopyFrom>),
    /// `EXPLAIN (COSTS OFF)` of a `SELECT`, `INSERT`, `UPDATE`, `DELETE` or `DECLARE`.
    Explain(Box<Statement>),
    Vacuum(Vacuum),

    /// `DECLARE cursor CURSOR FOR query`, and whether it says `SCROLL` or `NO SCROLL`.
    Declare {
        cursor: Name,
        query: Box<Select>,
        scroll: Option<bool>,
    },
    /// `FETCH`, or `MOVE` with `discard`. The count is positive; without one, all rows.
    Fetch {
        cursor: Name,
        count: Option<u64>,
        discard: bool,
    },
    /// Any other `FETCH` or `MOVE`.
    Scroll {
        cursor: Name,
        motion: Motion,
        discard: bool,
    },
    /// `CLOSE cursor`, or `CLOSE ALL`.
    Close(Option<Name>),

    Begin(Option<Isolation>),
    SetTransaction(Isolation),
    Commit,
    Rollback,
    Savepoint(Name),
    Release(Name),
    RollbackTo(Name),
    Lock {
        tables: Vec<Name>,
        mode: LockMode,
        nowait: bool,
    },

    /// `SET [LOCAL] parameter = value`. Without a value, `RESET parameter` or `SET .. TO DEFAULT`.
    Set {
        parameter: Parameter,
        value: Option<i64>,
        local: bool,
    },
    ResetAll,

    CreateTable(Box<CreateTable>),
    CreateIndex(Box<CreateIndex>),
    AlterTable {
        table: Name,
        actions: Vec<AlterTable>,
    },
    Truncate(Vec<Name>),
    Drop {
        kind: ObjectKind,
        names: Vec<Name>,
        if_exists: bool,
        cascade: bool,
    },
    CreateFunction(Box<TriggerFunction>),
    /// `CREATE TRIGGER name BEFORE UPDATE ON table FOR EACH ROW EXECUTE FUNCTION function()`
    CreateTrigger {
        name: Name,
        table: Name,
        function: Name,
    },
    CreateExtension {
        extension: Extension,
        if_not_exists: bool,
    },

    Server(ServerCall),
    Utility(std::sync::Arc<Utility>),

    /// A statement that has no effect on anything modelled, such as `SET work_mem`, as SQL text without its
    /// semicolon.
    Inert(String),
    /// Text that PostgreSQL rejects whatever the schema is, and the error that it gives.
    Rejected {
        sql: String,
        error: SqlError,
    },
}

impl Statement {
    /// Whether it takes a snapshot, and so fixes that of a REPEATABLE READ transaction.
    pub fn takes_snapshot(&self) -> bool {
        use Statement::*;
        if let Utility(utility) = self {
            return !matches!(utility.command, Command::Show(_));
        }
        !matches!(
            self,
            Begin(_)
                | SetTransaction(_)
                | Commit
                | Rollback
                | Savepoint(_)
                | Release(_)
                | RollbackTo(_)
                | Lock { .. }
                | Set { .. }
                | ResetAll
                | Fetch { .. }
                | Scroll { .. }
                | Server(_)
                | Inert(_)
                | Rejected { .. }
        )
    }

    /// Whether a run with this statement has to keep its WAL. A checkpoint alone changes nothing that can be seen.
    pub fn needs_wal(&self) -> bool {
        matches!(self, Self::Server(call) if *call != ServerCall::Checkpoint)
    }
}
