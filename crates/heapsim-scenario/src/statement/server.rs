//! Statements that act on the servers themselves: the disk, crashes and the standby.

use std::fmt::{self, Display, Formatter};

use crate::{Expr, Name};

/// `CHECKPOINT`, or `CALL` of a procedure in the schema `heapsim`, which no real server has.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ServerCall {
    /// `CHECKPOINT`
    Checkpoint,
    /// `flush_wal()`
    FlushWal,
    /// `write_page(relation, block)`, or without a block `write_pages(relation)`
    WritePages(Name, Option<u32>),
    /// `write_map(table)`
    WriteMap(Name),
    /// `full_page_writes(on)`
    FullPageWrites(bool),
    /// `crash()`
    Crash,
    /// `use_standby()`
    UseStandby,
    /// `replay()`
    Replay,
    /// `feedback(on)`
    Feedback(bool),
    /// `create_slot()`
    CreateSlot,
    /// `read_slot()`
    ReadSlot,
}

impl Display for ServerCall {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let call = match self {
            Self::Checkpoint => return f.write_str("CHECKPOINT"),
            Self::FlushWal => "flush_wal()".into(),
            Self::WritePages(name, Some(block)) => format!("write_page({}, {block})", Expr::text(name)),
            Self::WritePages(name, None) => format!("write_pages({})", Expr::text(name)),
            Self::WriteMap(name) => format!("write_map({})", Expr::text(name)),
            Self::FullPageWrites(on) => format!("full_page_writes({on})"),
            Self::Crash => "crash()".into(),
            Self::UseStandby => "use_standby()".into(),
            Self::Replay => "replay()".into(),
            Self::Feedback(on) => format!("feedback({on})"),
            Self::CreateSlot => "create_slot()".into(),
            Self::ReadSlot => "read_slot()".into(),
        };
        write!(f, "CALL heapsim.{call}")
    }
}
