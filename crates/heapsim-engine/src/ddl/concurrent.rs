//! CREATE INDEX CONCURRENTLY.
//!
//! 1. Announce the index, and wait out writers who do not know of it. No HOT update breaks a chain from then on.
//! 2. Index what a snapshot sees, declare the index ready, and wait out writers who add no entries.
//! 3. Add what a second snapshot sees and the index lacks.
//! 4. Wait out snapshots older than that one, which could see rows that it left out, and declare it valid.

use std::sync::Arc;

use heapsim_page::{BlockNumber, ItemPointer, TransactionId};
use heapsim_scenario::{CreateIndex, Isolation, LockMode, SqlError};
use heapsim_storage::access::{
    Build, IndexInsert, IndexVacuum, Indexable, feed_build, finish_build, indexable_by, indexed_tids,
    start_build,
};
use heapsim_storage::btree::UniqueCheck;
use heapsim_storage::heap::formed_tuple;
use heapsim_storage::xact::{Snapshot, commit_transaction, get_snapshot_data, start_transaction};
use heapsim_storage::{
    BackendId, Cx, Event, Index, IndexState, LockTag, Mark, PinRole, Point, Request, Run, SESSION_DEPTH,
    Table, Wait,
};

use super::index::{name_index, new_index, put_index};
use crate::exec::prevent_in_transaction_block;

const LOCK_MODE: LockMode = LockMode::ShareUpdateExclusive;

/// A pass over the pages that the table had when it began.
#[derive(Clone, Debug, Hash)]
struct Pass {
    snapshot: Snapshot,
    blocks: std::ops::Range<u32>,
}

impl Pass {
    fn next_page(&mut self, cx: &mut Cx<'_>, table: &Table, index: &Index) -> Run<Option<Vec<Indexable>>> {
        cx.unpin(PinRole::Page);
        cx.pause(Point::BuildReadPage)?;
        let Some(block) = self.blocks.next().map(BlockNumber) else { return Ok(None) };
        cx.read_ahead(table.file, self.blocks.clone().next().map(BlockNumber));
        let rows = indexable_by(cx, table, index, block, &self.snapshot)?;
        cx.pin(PinRole::Page, table.file, block);
        Ok(Some(rows))
    }
}

#[derive(Clone, Debug, Hash)]
enum Phase {
    /// The index's new state is being committed.
    Publish,
    /// The transactions to outlast before the index's next state. With an xmin, each counts only while it has a snapshot
    /// that is no newer.
    Outlast(Vec<Wait>, Option<TransactionId>),
    Build(Pass, Build),
    ReadIndex(Snapshot, IndexVacuum),
    Validate {
        pass: Pass,
        present: Vec<ItemPointer>,
        missing: Vec<IndexInsert>,
    },
    /// Validation, whose snapshot had this xmin, is being committed.
    EndValidation(TransactionId),
}

fn transaction_of(cx: &Cx<'_>, backend: BackendId) -> Wait {
    Wait::Transaction(backend, cx.db.procs[backend.index()].serial)
}

/// Whom `WaitForOlderSnapshots` waits for: those with a snapshot whose xmin is not after `limit`.
fn older_snapshots(cx: &Cx<'_>, limit: TransactionId) -> Vec<Wait> {
    let older = cx.db.procs().filter(|(_, proc)| {
        !proc.in_vacuum && !proc.in_safe_build && proc.xmin.is_some_and(|xmin| !limit.precedes(xmin))
    });
    older.map(|(backend, _)| transaction_of(cx, backend)).collect()
}

/// `validate_index`
#[derive(Clone, Debug, Hash)]
pub(crate) struct ConcurrentBuild {
    table: Arc<Table>,
    phase: Phase,
    validated: bool,
}

impl ConcurrentBuild {
    pub(super) fn start(cx: &mut Cx<'_>, create: &CreateIndex) -> Run<Option<Self>> {
        prevent_in_transaction_block(cx, "CREATE INDEX CONCURRENTLY")?;
        let table = cx.find_table(&create.table).map_err(SqlError::without_position)?;
        cx.lock(LockTag::Table(table.oid), LOCK_MODE)?;
        let Some(name) = name_index(cx, &table, create, None)? else { return Ok(None) };
        let index = Index { state: IndexState::Live, ..new_index(cx, &table, create, name, None)? };
        let table = put_index(cx, &table, index)?;
        cx.lock_at(LockTag::Table(table.oid), LOCK_MODE, SESSION_DEPTH)?;
        Ok(Some(Self { table, phase: Phase::Publish, validated: false }))
    }

    fn index(&self) -> Arc<Index> {
        self.table.indexes.last().expect("the build added one").clone()
    }

    /// Ends the present transaction and starts the next, without a snapshot.
    fn next_transaction(&self, cx: &mut Cx<'_>) -> Run<()> {
        commit_transaction(cx)?;
        start_transaction(cx);
        cx.proc_mut().in_safe_build = self.index().computed_inputs.is_empty();
        Ok(())
    }

    fn set_state(&mut self, cx: &mut Cx<'_>, state: IndexState) -> Run<()> {
        self.table = put_index(cx, &self.table, Index { state, ..Index::clone(&self.index()) })?;
        Ok(())
    }

    fn pass(&self, cx: &Cx<'_>, snapshot: Snapshot) -> Pass {
        Pass { snapshot, blocks: 0..cx.end_of(self.table.file).0 }
    }

    pub(crate) fn run(&mut self, cx: &mut Cx<'_>) -> Run<()> {
        let tag = LockTag::Table(self.table.oid);
        loop {
            let (table, index) = (self.table.clone(), self.index());
            self.phase = match &mut self.phase {
                Phase::Publish => {
                    self.next_transaction(cx)?;
                    let writers =
                        Request { backend: cx.id, tag, mode: LockMode::Share, depth: SESSION_DEPTH };
                    Phase::Outlast(
                        cx.db.locks.holders_against(&writers).map(|it| transaction_of(cx, it)).collect(),
                        None,
                    )
                }
                Phase::Outlast(waits, limit) => {
                    while let Some(&wait) = waits.first() {
                        cx.wait(wait).inspect_err(|_| cx.mark(Mark::BuildWaited))?;
                        waits.remove(0);
                        if let Some(limit) = *limit {
                            let still_older = older_snapshots(cx, limit);
                            waits.retain(|it| still_older.contains(it));
                        }
                    }
                    cx.pause(Point::BuildPhase)?;
                    if self.validated {
                        self.set_state(cx, IndexState::Valid)?;
                        // The session's lock goes before the commit. A weak one stands in for the lock on the row of
                        // `pg_index`, and keeps other DDL out until then.
                        cx.lock(tag, LockMode::AccessShare)?;
                        cx.unlock(tag, LOCK_MODE);
                        return Ok(());
                    }
                    cx.emit(Event::SnapshotNeeded { isolation: Isolation::ReadCommitted });
                    let snapshot = get_snapshot_data(cx);
                    match index.state {
                        IndexState::Live => {
                            Phase::Build(self.pass(cx, snapshot), start_build(cx, &table, &index))
                        }
                        _ if index.is_summarizing() => Phase::ReadIndex(snapshot, IndexVacuum::Nothing),
                        _ => Phase::ReadIndex(snapshot, IndexVacuum::start(cx, &index, true)),
                    }
                }
                Phase::Build(pass, build) => {
                    while let Some(rows) = pass.next_page(cx, &table, &index)? {
                        rows.iter().try_for_each(|row| feed_build(cx, &table, &index, row, true, build))?;
                        if let Some(row) = rows.last() {
                            cx.pin(PinRole::Slot, table.file, row.tid.block);
                        }
                    }
                    cx.unpin(PinRole::Slot);
                    finish_build(cx, &table, &index, build)?;
                    self.set_state(cx, IndexState::Ready)?;
                    Phase::Publish
                }
                Phase::ReadIndex(snapshot, reader) => {
                    reader.run(cx, &table, &index, &[])?;
                    let snapshot = snapshot.clone();
                    Phase::Validate {
                        pass: self.pass(cx, snapshot),
                        present: indexed_tids(cx, &index),
                        missing: Vec::new(),
                    }
                }
                Phase::Validate { pass, present, missing } => {
                    while let Some(insert) = missing.last_mut() {
                        insert.run(cx, &table, &index, UniqueCheck::Enforce)?;
                        cx.mark(Mark::ValidationInserted);
                        missing.pop();
                    }
                    let Some(rows) = pass.next_page(cx, &table, &index)? else {
                        self.phase = Phase::EndValidation(pass.snapshot.xmin);
                        continue;
                    };
                    for row in rows.iter().rev().filter(|row| present.binary_search(&row.root).is_err()) {
                        missing.extend(IndexInsert::new(
                            cx,
                            &table,
                            &index,
                            formed_tuple(&row.tuple),
                            (row.tid, row.root),
                            false,
                        )?);
                    }
                    continue;
                }
                &mut Phase::EndValidation(limit) => {
                    self.next_transaction(cx)?;
                    self.validated = true;
                    Phase::Outlast(older_snapshots(cx, limit), Some(limit))
                }
            };
        }
    }
}
