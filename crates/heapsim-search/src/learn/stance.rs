//! Where a backend stands, and what it is doing.

use heapsim_engine::{BackendId, Status, World};
use heapsim_scenario::Statement;

use super::shape::bits;
use crate::Simulation;

/// What an idle backend holds, or where a busy one has stopped, and which server it is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stance {
    pub(super) is_idle: bool,
    /// A number that no other stance has.
    pub(super) code: u64,
}

impl Stance {
    /// An idle backend that holds nothing has none.
    pub(super) fn of(world: &World, backend: BackendId) -> Option<Self> {
        let (held, status) = (world.holdings(backend), world.status(backend));
        let place = match (status, world.paused_at(backend)) {
            (Status::Idle, _) => bits([held.xid, held.transaction_snapshot, held.cursor, held.table_lock]),
            (Status::WaitingForLock, _) | (Status::Runnable, None) => 1,
            (Status::WaitingForPin, _) => 2,
            (Status::Runnable, Some(point)) => 3 + point as u64,
        };
        let is_idle = status == Status::Idle;
        (place != 0).then(|| Self { is_idle, code: place << 2 | bits([is_idle, held.connection_to_standby]) })
    }
}

/// The kind of a statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Command {
    Read,
    Insert,
    Update,
    Delete,
    Commit,
    Rollback,
    Vacuum,
    Freeze,
    VacuumFull,
    Build,
    ConcurrentBuild,
    Utility,
    Definition,
    ServerCall,
    Other,
}

impl Command {
    /// That of a backend's present or last statement.
    pub(super) fn of(sim: &Simulation, backend: BackendId) -> Self {
        let statements = &sim.sent(backend).query.statements;
        match statements.get(sim.world().statement_position(backend)).or(statements.last()) {
            Some(Statement::Select(_) | Statement::Fetch { .. } | Statement::Scroll { .. }) => Self::Read,
            Some(Statement::Insert(_) | Statement::Copy(_)) => Self::Insert,
            Some(Statement::Update(_)) => Self::Update,
            Some(Statement::Delete(_)) => Self::Delete,
            Some(Statement::Commit) => Self::Commit,
            Some(Statement::Rollback | Statement::RollbackTo(_)) => Self::Rollback,
            Some(Statement::Vacuum(it)) if it.full => Self::VacuumFull,
            Some(Statement::Vacuum(it)) if it.freeze => Self::Freeze,
            Some(Statement::Vacuum(_)) => Self::Vacuum,
            Some(Statement::CreateIndex(it)) if it.concurrently => Self::ConcurrentBuild,
            Some(Statement::CreateIndex(_)) => Self::Build,
            Some(Statement::Utility(_)) => Self::Utility,
            Some(Statement::Server(_)) => Self::ServerCall,
            Some(it) if it.takes_snapshot() => Self::Definition,
            _ => Self::Other,
        }
    }

    /// Whether it can have an effect that no page of the primary shows.
    pub(super) fn acts_beside_pages(self) -> bool {
        matches!(self, Self::ServerCall | Self::Definition)
    }
}
