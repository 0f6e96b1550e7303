//! The specification of each statement, judged from what clients can see.
//!
//! An [`Oracle`] is told what each session sent, where the statement stopped and what came back. From the
//! statements alone it works out which rows each had to return, lock or change, and whether it had cause to wait or
//! to fail. It keeps its own rows, transactions, snapshots and locks for that.
//!
//! Sessions take turns: one runs until its statement stops or ends, and nobody else runs meanwhile. The order in
//! which a statement visits rows cannot be seen, and the oracle does not need it. A writer keeps the lock on every
//! row that it changed or rechecked, so when it replies, the newest committed version of each is the one that it
//! must have acted on. Until then the oracle only knows which rows it *may* have locked. A wait needs a lock that
//! the blocker may hold, and a grant is wrong only against a lock that someone must hold.
//!
//! Invariant: this crate knows no page, xid or engine, so the same checks apply to a real server's replies.

mod answer;
mod cause;
mod change;
mod client;
mod database;
mod expression;
mod insert;
mod locking;
mod oracle;
mod plan;
mod query;
mod reach;
mod recovery;
mod row;
mod scan;
mod schema;
mod table_lock;
mod transaction;
mod upsert;

pub use client::{Answer, Breach, Contract, Receipt, Request, Rule, SessionId, Stop, Tuple, WaitEvent};
pub use oracle::Oracle;
pub use reach::is_followed;
pub use schema::{Catalog, Column, FileNode, Reach, Table, TableOid, UniqueIndex};
