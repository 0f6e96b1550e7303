//! Transactions: their ids and fates, snapshots and horizons, and what each can see.

mod control;
mod horizon;
mod log;
mod multixact;
mod snapshot;
mod visibility;

pub(crate) use control::{Block, Transaction};
pub(crate) use horizon::GlobalVis;
pub(crate) use horizon::oldest_held;
pub(crate) use log::{TransactionLog, XidStatus};
pub use multixact::Member;
pub(crate) use multixact::MultiXacts;
pub(crate) use snapshot::Snapshot;
pub use visibility::Liveness;
pub(crate) use visibility::{Judge, Modifiability, Presence};
