//! Running a query: source, grouping, numbering, sort, row locks, projection, limit.

mod extremes;
mod group;
mod nested_loop;
mod scroll;
mod sort;
mod source;

pub(super) use self::scroll::Passage;
use std::sync::Arc;

use heapsim_page::{CommandId, ItemPointer};
use heapsim_scenario::{Isolation, ResultColumn, SqlError, SqlResult, SqlState, Value};
use heapsim_storage::heap::{TmFailure, TupleLock, TupleLockResult};
use heapsim_storage::xact::Snapshot;
use heapsim_storage::{Cx, Event, Mark, PinRole, Run, Table};

use self::group::Unsorted;
use self::sort::Sorter;
use self::source::RowSource;
use super::environment::Env;
use super::scan::{Scan, tid_of};
use super::select_plan::{SelectPlan, SourcePlan};
use crate::nested::Journal;
use crate::plan::{Access, ScanPlan};

#[derive(Clone, Debug, Hash)]
pub(crate) struct SelectRun {
    plan: Arc<SelectPlan>,
    /// Its source's row is the present one, whichever stage that came from.
    input: Unsorted,
    sorter: Option<Box<Sorter>>,
    cid: CommandId,
    locker: Option<Box<TupleLock>>,
    /// Whether the select list calls into the database, and so may have to wait.
    inspects: bool,
    /// What the select list has done for the present row, during such a wait.
    projecting: Option<Journal>,
    /// How many rows have reached the limit stage, including those that OFFSET skips.
    counted: u64,
}

pub(super) fn serialization_failure(cx: &mut Cx<'_>, change: &str) -> SqlError {
    cx.mark(Mark::SerializationFailure);
    SqlError::new(format!("could not serialize access due to concurrent {change}"))
        .with_state(SqlState::SerializationFailure)
}

/// The scan that a query's rows come from, if they come from one.
fn table_scan(plan: &SelectPlan) -> Option<&ScanPlan> {
    if let SourcePlan::Table(scan) = &plan.source { Some(scan) } else { None }
}

impl SelectRun {
    pub(crate) fn new(cx: &mut Cx<'_>, plan: Arc<SelectPlan>, snapshot: Snapshot) -> Self {
        let cid = if plan.locking.is_some() { cx.session.txn.get_current_command_id() } else { snapshot.cid };
        let input = Unsorted::new(&plan, RowSource::new(cx, &plan, snapshot));
        let sorter = (plan.presorted < plan.select.order.len()).then(Box::default);
        let inspects = !plan.select.projection.values.iter().all(|value| value.is_pure());
        Self { plan, input, sorter, cid, locker: None, inspects, projecting: None, counted: 0 }
    }

    pub(super) fn columns(&self) -> Arc<[ResultColumn]> {
        self.plan.select.projection.columns.clone()
    }

    /// The scans whose table it has open. One that reads nothing opens its table only to lock rows.
    pub(super) fn open_scans(&self) -> impl Iterator<Item = &Arc<ScanPlan>> {
        let locks = self.plan.locking.is_some();
        self.plan.scans().iter().filter(move |scan| locks || !matches!(scan.access, Access::Nothing))
    }

    /// Its one scan of a table, if that is all that it reads.
    pub(super) fn scan(&self) -> Option<&Scan> {
        if let RowSource::Table(scan) = &self.input.source { Some(scan) } else { None }
    }

    /// `execCurrentOf`: the table and the place of its present row, if that comes straight from a scan.
    pub(super) fn current(&mut self) -> Option<(Arc<Table>, Option<ItemPointer>)> {
        let is_direct = self.plan.locking.is_some()
            || (self.sorter.is_none() && self.plan.select.grouping.is_none() && !self.plan.select.numbered);
        let scan = self.input.source.scan().filter(|_| is_direct)?;
        let table = &scan.plan().table;
        Some((
            table.clone(),
            if self.plan.locking.is_some() { tid_of(table, &scan.row) } else { scan.place.0 },
        ))
    }

    /// The next row of the result.
    pub(super) fn next(&mut self, cx: &mut Cx<'_>) -> Run<Option<Vec<Value>>> {
        loop {
            let select = &self.plan.select;
            if select
                .limit
                .is_some_and(|limit| limit == 0 || self.counted >= select.offset.saturating_add(limit))
            {
                return Ok(None);
            }
            if self.projecting.is_none() {
                if self.locker.is_none() && !self.advance(cx)? {
                    if self.plan.locking.is_some() {
                        cx.unpin(PinRole::LockSlot);
                    }
                    return Ok(None);
                }
                if !self.lock_row(cx)? {
                    continue;
                }
            }
            let values = self.project(cx)?;
            self.counted += 1;
            if self.counted > self.plan.select.offset {
                let locked = self.plan.locking.and(table_scan(&self.plan));
                if let Some(tid) = locked.and_then(|scan| tid_of(&scan.table, self.input.source.row())) {
                    cx.emit(Event::LockedRowReturned { tid });
                }
                return Ok(Some(values));
            }
        }
    }

    /// Makes the next row, before locking and projection, the present one.
    fn advance(&mut self, cx: &mut Cx<'_>) -> Run<bool> {
        match &mut self.sorter {
            Some(sorter) => sorter.next(cx, &self.plan, &mut self.input),
            None => self.input.next(cx, &self.plan),
        }
    }

    /// The outputs for the present row.
    fn project(&mut self, cx: &mut Cx<'_>) -> Run<Vec<Value>> {
        let (outputs, scan) = (&self.plan.select.projection.values, table_scan(&self.plan));
        let row = self.input.source.row();
        if !self.inspects {
            let mut env = Env::new(cx);
            return Ok(outputs.iter().map(|output| output.eval(row, &mut env)).collect::<SqlResult<_>>()?);
        }
        let journal = self.projecting.get_or_insert_default();
        let values = Env::on_scanned_row(cx, scan, row)
            .resumably(journal, |env| outputs.iter().map(|it| it.eval(row, env)).collect())?;
        self.projecting = None;
        Ok(values)
    }

    /// `ExecLockRows`: locks the present row if the query asks for that, and says whether it is to be returned.
    fn lock_row(&mut self, cx: &mut Cx<'_>) -> Run<bool> {
        let Some(((mode, policy), scan)) =
            self.plan.locking.and_then(|it| Some((it, self.input.source.scan()?)))
        else {
            return Ok(true);
        };
        let table = scan.plan().table.clone();
        let tid = tid_of(&table, &scan.row).expect("a locking query reads ctid");
        let read_committed = cx.session.txn.isolation == Isolation::ReadCommitted;
        let locker = self.locker.get_or_insert_with(|| {
            cx.emit(Event::LockRequested { table: &table, tid });
            cx.unpin(PinRole::LockSlot);
            Box::new(TupleLock::for_select(tid, mode, policy, read_committed))
        });
        let outcome = locker.run(cx, &table, self.cid)?;
        self.locker = None;
        match outcome {
            TupleLockResult::Locked(locked) => Ok(locked == tid || scan.eval_plan_qual(cx, locked)?),
            TupleLockResult::Refused(TmFailure::WouldBlock) => {
                cx.mark(Mark::RowSkipped);
                Ok(false)
            }
            TupleLockResult::Refused(TmFailure::SelfModified) => Ok(false),
            TupleLockResult::Refused(TmFailure::Deleted) if read_committed => Ok(false),
            TupleLockResult::Refused(TmFailure::Updated { .. } | TmFailure::Deleted) => {
                Err(serialization_failure(cx, "update").into())
            }
            TupleLockResult::Refused(TmFailure::Invisible) => {
                Err(SqlError::internal("attempted to lock invisible tuple").into())
            }
        }
    }

    /// Does what a query does when it is closed, whether or not it had more rows.
    pub(super) fn end(&mut self, cx: &mut Cx<'_>) -> Run<()> {
        self.input.source.end(cx)
    }
}
