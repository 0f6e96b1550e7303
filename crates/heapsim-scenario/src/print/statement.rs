//! Printing a statement of any kind.

use crate::Motion;
use std::fmt::{self, Display, Formatter};

use super::{Ident, clause, commas, names, on_off, when};
use crate::{Isolation, LockMode, Parameter, ParameterKind, Statement};

impl LockMode {
    /// Its words in `LOCK .. IN .. MODE`, such as `ROW EXCLUSIVE`.
    pub fn sql(self) -> &'static str {
        match self {
            Self::AccessShare => "ACCESS SHARE",
            Self::RowShare => "ROW SHARE",
            Self::RowExclusive => "ROW EXCLUSIVE",
            Self::ShareUpdateExclusive => "SHARE UPDATE EXCLUSIVE",
            Self::Share => "SHARE",
            Self::ShareRowExclusive => "SHARE ROW EXCLUSIVE",
            Self::Exclusive => "EXCLUSIVE",
            Self::AccessExclusive => "ACCESS EXCLUSIVE",
        }
    }
}

impl Isolation {
    /// Its words after `ISOLATION LEVEL`.
    pub fn sql(self) -> &'static str {
        match self {
            Self::ReadCommitted => "READ COMMITTED",
            Self::RepeatableRead => "REPEATABLE READ",
        }
    }
}

fn write_set(f: &mut Formatter<'_>, parameter: Parameter, value: Option<i64>, local: bool) -> fmt::Result {
    let name = parameter.name();
    let Some(value) = value else {
        return if local { write!(f, "SET LOCAL {name} TO DEFAULT") } else { write!(f, "RESET {name}") };
    };
    write!(f, "SET {}{name} = ", when(local, "LOCAL "))?;
    match parameter.kind() {
        ParameterKind::Bool => f.write_str(on_off(value != 0)),
        ParameterKind::Int(..) | ParameterKind::Millis(_) => value.fmt(f),
        ParameterKind::Level => f.write_str(ParameterKind::LEVELS[value as usize]),
        ParameterKind::Isolation if value == 0 => f.write_str("'read committed'"),
        ParameterKind::Isolation => f.write_str("'repeatable read'"),
    }
}

/// The statement on one line, without a semicolon.
impl Display for Statement {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Select(select) => select.fmt(f),
            Self::Insert(insert) => insert.fmt(f),
            Self::Update(update) => update.fmt(f),
            Self::Delete(delete) => delete.fmt(f),
            Self::Copy(copy) => copy.fmt(f),
            Self::Explain(statement) => write!(f, "EXPLAIN (COSTS OFF) {statement}"),
            Self::Vacuum(vacuum) => vacuum.fmt(f),

            Self::Declare { cursor, query, scroll } => {
                write!(
                    f,
                    "DECLARE {}{} CURSOR FOR {query}",
                    Ident(cursor),
                    scroll.map_or("", |it| if it { " SCROLL" } else { " NO SCROLL" })
                )
            }
            Self::Scroll { cursor, motion, discard } => {
                let motion = match motion {
                    Motion::Backward(None) => "BACKWARD ALL".into(),
                    Motion::Backward(Some(count)) => format!("BACKWARD {count}"),
                    Motion::Absolute(row) => format!("ABSOLUTE {row}"),
                    Motion::Relative(row) => format!("RELATIVE {row}"),
                };
                write!(f, "{} {motion} FROM {}", if *discard { "MOVE" } else { "FETCH" }, Ident(cursor))
            }
            Self::Fetch { cursor, count, discard } => {
                let count = count.map_or_else(|| "ALL".to_owned(), |count| count.to_string());
                write!(f, "{} {count} FROM {}", if *discard { "MOVE" } else { "FETCH" }, Ident(cursor))
            }
            Self::Close(Some(cursor)) => write!(f, "CLOSE {}", Ident(cursor)),
            Self::Close(None) => f.write_str("CLOSE ALL"),

            Self::Begin(isolation) => {
                f.write_str("BEGIN")?;
                clause(f, " ISOLATION LEVEL ", isolation.map(Isolation::sql))
            }
            Self::SetTransaction(isolation) => {
                write!(f, "SET TRANSACTION ISOLATION LEVEL {}", isolation.sql())
            }
            Self::Commit => f.write_str("COMMIT"),
            Self::Rollback => f.write_str("ROLLBACK"),
            Self::Savepoint(name) => write!(f, "SAVEPOINT {}", Ident(name)),
            Self::Release(name) => write!(f, "RELEASE SAVEPOINT {}", Ident(name)),
            Self::RollbackTo(name) => write!(f, "ROLLBACK TO SAVEPOINT {}", Ident(name)),
            Self::Lock { tables, mode, nowait } => {
                write!(f, "LOCK TABLE {} IN {} MODE{}", names(tables), mode.sql(), when(*nowait, " NOWAIT"))
            }

            Self::Set { parameter, value, local } => write_set(f, *parameter, *value, *local),
            Self::ResetAll => f.write_str("RESET ALL"),

            Self::CreateTable(table) => table.fmt(f),
            Self::CreateIndex(index) => index.fmt(f),
            Self::AlterTable { table, actions } => {
                write!(f, "ALTER TABLE {} {}", Ident(table), commas(actions))
            }
            Self::Truncate(tables) => write!(f, "TRUNCATE {}", names(tables)),
            Self::Drop { kind, names: list, if_exists, cascade } => {
                let (if_exists, cascade) = (when(*if_exists, "IF EXISTS "), when(*cascade, " CASCADE"));
                write!(f, "DROP {} {if_exists}{}{cascade}", kind.sql(), names(list))
            }
            Self::CreateFunction(function) => function.fmt(f),
            Self::CreateTrigger { name, table, function } => {
                write!(f, "CREATE TRIGGER {} BEFORE UPDATE ON {}", Ident(name), Ident(table))?;
                write!(f, " FOR EACH ROW EXECUTE FUNCTION {}()", Ident(function))
            }
            Self::CreateExtension { extension, if_not_exists } => {
                write!(f, "CREATE EXTENSION {}{}", when(*if_not_exists, "IF NOT EXISTS "), extension.name())
            }

            Self::Server(call) => call.fmt(f),
            Self::Utility(utility) => f.write_str(&utility.sql),
            Self::Inert(sql) | Self::Rejected { sql, .. } => f.write_str(sql),
        }
    }
}
