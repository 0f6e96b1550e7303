//! A hot standby: a second server whose pages and transactions come from the primary's flushed WAL.
//!
//! Replay never waits. It ends the sessions in its way at once, as with `max_standby_streaming_delay = 0`; a
//! wait would look no different from lagging.

use std::sync::Arc;

use heapsim_page::{Oid, Page, TransactionId};
use heapsim_scenario::{LockMode, SqlError, SqlResult};

use super::Lsn;
use super::record::{Effect, Record, RecordKind};
use crate::model::ChainFlags;
use crate::xact::{XidStatus, oldest_held};
use crate::{
    BackendId, Bug, Ending, Fault, Index, IndexState, LockTag, Mark, PageId, PgProc, Request, Rules, Shared,
    Table,
};

/// A logical replication slot.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) enum Slot {
    /// It needs the catalog rows that this xid and later ones deleted.
    Valid(TransactionId),
    Invalidated,
}

/// A page that the standby has just replayed a record on.
#[derive(Clone, Debug, Hash)]
pub struct Replayed {
    /// Which page.
    pub id: PageId,
    /// The kind of record.
    pub kind: RecordKind,
    /// The page as the primary had it after that record.
    pub primary: Page,
    /// The page as the standby has it.
    pub standby: Page,
    /// If the record deleted index entries, the page as the standby had it before.
    pub before: Option<Page>,
}

/// The standby server.
#[derive(Clone, Debug, Hash)]
pub struct Standby {
    /// Its last proc is the startup process, which lists the primary's running xids, oldest first.
    pub db: Shared,
    pub(super) replayed: Lsn,
    /// `hot_standby_feedback`
    pub sends_feedback: bool,
    pub(super) slot: Option<Slot>,
    /// What was replayed in the present step.
    pub just_replayed: Vec<Replayed>,
}

impl Standby {
    pub(super) fn new(primary: &Shared) -> Self {
        let mut db = primary.clone();
        db.procs.push(PgProc::default());
        Self { db, replayed: Lsn::default(), sends_feedback: false, slot: None, just_replayed: Vec::new() }
    }

    fn startup(&self) -> BackendId {
        BackendId(self.db.procs.len() as u8 - 1)
    }

    /// `KnownAssignedXids`
    pub(super) fn known_assigned_xids(&self) -> &[TransactionId] {
        &self.db.procs.unnoted()[self.startup().index()].xids
    }

    /// The oldest xid that a snapshot here, now or later, may see as running.
    pub(super) fn oldest_xmin(&self) -> TransactionId {
        oldest_held(self.db.log.completed_end(), self.db.procs.iter())
    }

    /// What `hot_standby_feedback` holds the primary's horizon back to.
    pub fn feedback(&self) -> Option<TransactionId> {
        self.sends_feedback.then(|| match self.slot {
            Some(Slot::Valid(xmin)) => self.oldest_xmin().older(xmin),
            _ => self.oldest_xmin(),
        })
    }

    /// Creates the logical replication slot.
    pub fn create_slot(&mut self) {
        self.slot = Some(Slot::Valid(self.oldest_xmin()));
    }

    /// Reads from the slot, which moves its `catalog_xmin` on.
    ///
    /// # Errors
    /// There is none, or replay has invalidated it.
    pub fn read_slot(&mut self) -> SqlResult<()> {
        match self.slot {
            None => Err(SqlError::new("there is no replication slot")),
            Some(Slot::Invalidated) => Err(SqlError::new("can no longer access replication slot")
                .with_detail("This replication slot has been invalidated due to \"rows_removed\".")),
            Some(Slot::Valid(_)) => {
                self.create_slot();
                Ok(())
            }
        }
    }

    /// Ends the transaction of a backend that is in replay's way.
    pub fn cancel(&mut self, victim: BackendId) {
        self.db.storage.drop_all_pins(|holder| holder == victim);
        self.db.locks.release(victim, |_| true);
        self.db.procs[victim.index()].end_transaction();
    }

    /// Whether a snapshot here could tell that `record` has been replayed.
    pub fn may_notice(&self, record: &Record) -> bool {
        record.logged.kind.removes_or_marks() && self.db.procs.iter().any(|it| it.xmin.is_some())
    }

    fn horizon_of(record: &Record, rules: &Rules) -> Option<TransactionId> {
        let is_ignored =
            record.logged.kind == RecordKind::Visible && rules.has_fault(Fault::StandbyAllVisibleNoConflict);
        record.logged.horizon.filter(|_| !is_ignored)
    }

    fn holders(&self, table: Oid) -> impl Iterator<Item = BackendId> {
        let request = Request {
            backend: self.startup(),
            tag: LockTag::Table(table),
            mode: LockMode::AccessExclusive,
            depth: 1,
        };
        self.db.locks.holders_against(&request).collect::<Vec<_>>().into_iter()
    }

    /// `ResolveRecoveryConflictWithSnapshot`: the sessions that have to end before `record` is replayed, each with the mark of its kind of conflict.
    pub fn conflicts(&self, record: &Record, rules: &Rules) -> Vec<(BackendId, Mark)> {
        let (horizon, storage) = (Self::horizon_of(record, rules), &self.db.storage);
        let too_old = self
            .db
            .procs()
            .filter(|(_, proc)| proc.xmin.zip(horizon).is_some_and(|(xmin, it)| !it.precedes(xmin)));
        let mut victims: Vec<_> = too_old.map(|(backend, _)| (backend, Mark::SnapshotConflict)).collect();
        let locked = record.blocks.iter().filter(|_| record.logged.needs_cleanup_lock);
        victims.extend(locked.flat_map(|it| storage.pins_on(it.page)).map(|it| (it, Mark::PinConflict)));
        match &record.effect {
            // PostgreSQL 18.6 looks only at the leaves that lose entries.
            Effect::OutdatesScans(files) if !rules.has_bug(Bug::StandbyIosNoPinScan) => {
                victims.extend(
                    files.iter().flat_map(|&file| storage.pins_in(file)).map(|it| (it, Mark::PinConflict)),
                );
            }
            Effect::Truncate(table, ..) => {
                victims.extend(self.holders(*table).map(|it| (it, Mark::LockConflict)))
            }
            Effect::Commit(_, tables) => {
                for (oid, new) in tables {
                    let is_kept = |file| new.as_ref().is_some_and(|it| it.files().any(|it| it == file));
                    if self
                        .db
                        .catalog
                        .committed_tables()
                        .any(|old| old.oid == *oid && !old.files().all(is_kept))
                    {
                        victims.extend(self.holders(*oid).map(|it| (it, Mark::LockConflict)));
                    }
                    // No plan can do without the index of a TOAST table, so it cannot be kept from older snapshots.
                    if !rules.has_bug(Bug::StandbyUsesNewerIndex)
                        && new.as_ref().is_some_and(|it| self.has_new_toast_index(it))
                    {
                        let readers = self.db.procs().filter(|(_, proc)| proc.xmin.is_some());
                        victims.extend(readers.map(|(backend, _)| (backend, Mark::SnapshotConflict)));
                    }
                }
            }
            _ => {}
        }
        victims.sort_unstable();
        victims.dedup_by_key(|it| it.0);
        victims
    }

    /// Whether `table` has the TOAST table that the standby knows, but another index on it.
    fn has_new_toast_index(&self, table: &Table) -> bool {
        let known = self
            .db
            .catalog
            .committed_tables()
            .find(|it| it.oid == table.oid)
            .and_then(|it| it.toast.as_ref());
        known
            .zip(table.toast.as_ref())
            .is_some_and(|(old, new)| old.file == new.file && !old.files().eq(new.files()))
    }

    /// Invalidates the slot if `record` removes what it needs, and says whether it did.
    pub fn outruns_slot(&mut self, record: &Record, rules: &Rules) -> bool {
        let horizon = Self::horizon_of(record, rules).filter(|_| record.logged.is_catalog);
        let is_outrun = matches!(self.slot.zip(horizon), Some((Slot::Valid(xmin), it)) if !it.precedes(xmin));
        self.slot = if is_outrun { Some(Slot::Invalidated) } else { self.slot };
        is_outrun
    }

    fn end_xids(&mut self, xids: &[TransactionId], status: XidStatus) {
        let startup = self.startup().index();
        self.db.log.set_status(xids, status);
        self.db.procs[startup].xids.retain(|it| !xids.contains(it));
    }

    /// `table` as the standby has it from the commit of `xid` on. A build leaves out the versions that no snapshot on
    /// the primary needs, so older snapshots here must not use a new index. PostgreSQL 18.6 lets them.
    fn guard_new_indexes(&self, table: &Table, xid: TransactionId) -> Arc<Table> {
        let old = self.db.catalog.committed_tables().find(|it| it.file == table.file);
        let guard =
            |index: &Arc<Index>| match old.map(|old| old.indexes.iter().find(|it| it.file == index.file)) {
                None => index.clone(),
                Some(Some(known)) if known.state == IndexState::Valid => {
                    Arc::new(Index { usable_after: known.usable_after, ..Index::clone(index) })
                }
                Some(_) => Arc::new(Index { usable_after: Some(xid), ..Index::clone(index) }),
            };
        Arc::new(Table { indexes: table.indexes.iter().map(guard).collect(), ..table.clone() })
    }

    fn commit(&mut self, xids: &[TransactionId], tables: &[(Oid, Option<Arc<Table>>)], rules: &Rules) {
        self.end_xids(xids, XidStatus::Committed);
        let (startup, guards) = (self.startup(), !rules.has_bug(Bug::StandbyUsesNewerIndex));
        for (oid, table) in tables {
            let table = table
                .as_ref()
                .map(|it| if guards { self.guard_new_indexes(it, xids[0]) } else { it.clone() });
            table.iter().flat_map(Table::files).for_each(|file| self.db.storage.adopt(file));
            let catalog = self.db.catalog.write();
            catalog.put_table(startup, 1, *oid, table).expect("nobody else changes the standby's catalog");
            catalog.settle(startup, Ending::Commit);
        }
    }

    /// Replays the next record, once nobody is in its way.
    pub fn apply(&mut self, record: &Record, rules: &Rules) {
        self.replayed.0 += 1;
        // An xid that has not been heard of yet, below one that has, is running too.
        let startup = self.startup().index();
        while record.newest_xid.is_some_and(|newest| !newest.precedes(self.db.log.next().xid())) {
            let xid = self.db.log.assign();
            self.db.procs[startup].xids.push(xid);
        }
        for change in &record.blocks {
            let storage = &mut self.db.storage;
            storage.adopt(change.page.0);
            let (id, kind) = (change.page, record.logged.kind);
            let before = storage.page(id.0, id.1).filter(|_| kind == RecordKind::IndexDelete).cloned();
            change.redo_page(storage, self.replayed, ChainFlags::of(rules.model.spare_bits()));
            change.redo_map(storage, true, record.logged.changes_map);
            let standby = storage.page(id.0, id.1).expect("just redone").clone();
            self.just_replayed.push(Replayed { id, kind, primary: change.after.page(), standby, before });
        }
        match &record.effect {
            Effect::Commit(xids, tables) => self.commit(xids, tables, rules),
            Effect::Abort(xids) => self.end_xids(xids, XidStatus::Aborted),
            Effect::Restart => self.end_xids(&self.db.procs[startup].xids.clone(), XidStatus::Aborted),
            Effect::Multi(multi, members) => self.db.multis.restore(*multi, members.clone()),
            Effect::Truncate(_, file, end) if self.db.storage.get(*file).is_some() => {
                self.db.storage.truncate(*file, *end)
            }
            _ => {}
        }
    }
}
