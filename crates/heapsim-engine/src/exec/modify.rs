//! Running INSERT, UPDATE and DELETE, a row at a time.

use std::sync::Arc;

use heapsim_page::{CommandId, ItemPointer};
use heapsim_scenario::{Isolation, Operation, RowLockMode, Scalar, SqlError, SqlResult, Value};
use heapsim_storage::access::{ConflictSearch, form_index_datum, values_of};
use heapsim_storage::btree::wait_for_writer;
use heapsim_storage::heap::{
    HeapDelete, HeapUpdate, TmFailure, TupleLock, TupleLockResult, formed_tuple, heap_abort_speculative,
    heap_fetch, heap_finish_speculative, heap_insert, peek_row, start_speculation,
};
use heapsim_storage::xact::{DirtyResult, Snapshot, get_current_transaction_id};
use heapsim_storage::{Cx, Event, Fault, Mark, PinRole, Point, Run, Wait};

use super::entries::InsertIndexTuples;
use super::environment::Env;
use super::keep_row;
use super::modify_plan::{Input, ModifyKind, ModifyPlan, set_inputs};
use super::scan::{Scan, tid_of};
use super::select::{SelectRun, serialization_failure};
use super::stored_form::RowForm;
use super::trigger::{AfterEvent, AfterTriggers, When, fire, row_at, triggers_of};
use super::version::{Changes, Formed, SetInput, StaleComparison, form_row, form_update};
use crate::ddl::find_partition;
use crate::nested::Journal;
use crate::plan::Outputs;

#[derive(Clone, Debug, Hash)]
#[expect(clippy::large_enum_variant, reason = "a statement has one, and a scan is the common kind")]
enum Source {
    /// This many of the VALUES rows have been taken.
    Values(usize),
    /// With the row that it has given, while the defaults for that are being evaluated.
    Select(Box<SelectRun>, Option<Vec<Value>>),
    Scan(Scan),
}

/// Where the present row has got to. A state is moved several times, so the large ones are cheaper in a box.
#[derive(Clone, Debug, Hash)]
enum RowState {
    /// There is none.
    Next,
    /// ON CONFLICT is about to look for an existing row, perhaps after waiting for its writer.
    CheckConflict(Option<Wait>),
    /// It is looking in the arbiter at this position of its list.
    SearchConflict(usize, Box<ConflictSearch>),
    Insert,
    /// The version at this TID is being locked, to be judged again before it is changed.
    Lock(ItemPointer, TupleLock),
    /// With the values that it is to have in another partition, if it moves.
    Delete(ItemPointer, HeapDelete, Option<Box<(Vec<Value>, RowForm)>>),
    Update(ItemPointer, Box<HeapUpdate>, Changes),
    Index(Box<InsertIndexTuples>),
    /// A row inserted on the chance that there is no conflict.
    Speculate(Box<InsertIndexTuples>),
}

/// `ExecModifyTable`
#[derive(Clone, Debug, Hash)]
pub(crate) struct ModifyTable {
    plan: Arc<ModifyPlan>,
    source: Source,
    snapshot: Snapshot,
    cid: CommandId,
    state: RowState,
    /// The row that an INSERT proposes, and its tuple.
    proposed: (Vec<Value>, Vec<u8>),
    pub(super) returned: Vec<Vec<Value>>,
    /// `es_processed`
    pub(super) processed: u64,
    earlier: StaleComparison,
    /// The plan for the partition that the present row is going to.
    route: Option<Arc<ModifyPlan>>,
    /// The version that the present row has replaced.
    replaced: Option<ItemPointer>,
    journal: Journal,
    /// Present once the triggers before the statement have fired, if the table has any.
    after: Option<Box<AfterTriggers>>,
    /// If its rows' triggers are left to the statement around it, their events once it has run.
    pub(crate) deferred: Option<Vec<AfterEvent>>,
    is_exhausted: bool,
    /// A snapshot that must see each row too, for a foreign key's action under REPEATABLE READ.
    pub(crate) crosscheck: Option<Snapshot>,
}

impl ModifyTable {
    pub(super) fn new(cx: &mut Cx<'_>, plan: Arc<ModifyPlan>, snapshot: Snapshot) -> Self {
        Self::numbered(cx, 0, plan, snapshot)
    }

    /// One of several in the present statement.
    pub(super) fn numbered(
        cx: &mut Cx<'_>,
        number: usize,
        plan: Arc<ModifyPlan>,
        snapshot: Snapshot,
    ) -> Self {
        let written = plan.routes.iter().chain([&plan]).map(|it| (cx.session.portal, it.table.oid));
        cx.session.in_use.0.extend(written);
        let source = match &plan.kind {
            ModifyKind::Insert(Input::Values(_) | Input::Routed) => Source::Values(0),
            ModifyKind::Insert(Input::Select(select, _)) => {
                Source::Select(Box::new(SelectRun::new(cx, select.clone(), snapshot.clone())), None)
            }
            ModifyKind::Update(scan) | ModifyKind::Delete(scan) => {
                Source::Scan(Scan::numbered(cx, number, scan.clone(), snapshot.clone(), false))
            }
        };
        let cid = cx.session.txn.get_current_command_id();
        Self {
            plan,
            source,
            snapshot,
            cid,
            state: RowState::Next,
            proposed: Default::default(),
            returned: Vec::new(),
            processed: 0,
            earlier: StaleComparison::default(),
            route: None,
            replaced: None,
            journal: Journal::default(),
            after: None,
            deferred: None,
            is_exhausted: false,
            crosscheck: None,
        }
    }

    /// Does the writing, and says to how many rows. Those for RETURNING are then in `returned`.
    pub(super) fn run(&mut self, cx: &mut Cx<'_>) -> Run<u64> {
        let plan = self.plan.clone();
        if !self.is_exhausted
            && self.after.is_none()
            && (plan.has_events || plan.routes.iter().any(|it| it.has_events))
        {
            Env::new(cx).resumably(&mut self.journal, |env| {
                fire(env, &plan.table, plan.operation(), When::BeforeStatement, None, None)
            })?;
            self.after = Some(Box::default());
        }
        while !self.is_exhausted {
            if matches!(self.state, RowState::Next) {
                (self.route, self.replaced) = (None, None);
                self.is_exhausted = !self.next_row(cx, &plan)?;
            } else if let Some(route) = self.route.clone() {
                self.advance(cx, &route)?;
            } else {
                self.advance(cx, &plan)?;
            }
        }
        if let Some(after) = &mut self.after {
            match &mut self.deferred {
                Some(events) => *events = after.hand_over(&plan.table, plan.operation()),
                None => after.run(cx, &plan.table, plan.operation())?,
            }
            self.after = None;
        }
        Ok(self.processed)
    }

    /// Leaves its `AFTER` triggers to the statement around it, which may have fired those `BEFORE` it already.
    pub(crate) fn defer_triggers(&mut self, has_begun: bool) {
        (self.deferred, self.after) = (Some(Vec::new()), has_begun.then(Box::default));
    }

    /// The scan that finds the rows to change.
    pub(super) fn scan(&self) -> Option<&Scan> {
        if let Source::Scan(scan) = &self.source { Some(scan) } else { None }
    }

    pub(crate) fn note_positioned(&mut self) {
        if let Source::Scan(scan) = &mut self.source {
            scan.is_positioned = true;
        }
    }

    /// Notes a write for the triggers that come after the statement.
    #[inline]
    fn note_write(&mut self, cx: &mut Cx<'_>, plan: &ModifyPlan, new: Option<ItemPointer>) -> SqlResult<()> {
        match &mut self.after {
            Some(after) if plan.has_events => after.queue(cx, &plan.table, self.replaced.take(), new),
            _ => Ok(()),
        }
    }

    /// `ExecInsert`, up to the forming of the tuple.
    fn propose(
        &mut self,
        cx: &mut Cx<'_>,
        plan: &ModifyPlan,
        mut values: Vec<Value>,
        form: &RowForm,
    ) -> SqlResult<RowState> {
        let is_routed = plan.table.partition_key.is_some() || !plan.routes.is_empty();
        let route = is_routed
            .then(|| find_partition(cx, &plan.table, &plan.routes, |it| &it.table, &values).cloned())
            .transpose()?;
        let plan = route.as_deref().unwrap_or(plan);
        let mut form = form;
        let plain = RowForm::default();
        if plan.has_events && triggers_of(&plan.table, Operation::Insert, When::BeforeRow).next().is_some() {
            let Some(row) =
                fire(&mut Env::new(cx), &plan.table, Operation::Insert, When::BeforeRow, None, Some(values))?
            else {
                return Ok(RowState::Next);
            };
            (values, form) = (row, &plain);
        }
        let tuple = form_row(cx, &plan.table, &values, form, true)?;
        let state = if plan.on_conflict.is_some() { RowState::CheckConflict(None) } else { RowState::Insert };
        (self.proposed, self.route, self.replaced) = ((values, tuple), route, None);
        Ok(state)
    }

    pub(super) fn reply(&mut self, cx: &mut Cx<'_>) {
        self.plan.reply(cx, std::mem::take(&mut self.returned));
    }

    /// Finishes the present state.
    fn advance(&mut self, cx: &mut Cx<'_>, plan: &ModifyPlan) -> Run<()> {
        let table = &plan.table;
        self.state = match &mut self.state {
            RowState::CheckConflict(awaited) => {
                if let Some(wait) = *awaited {
                    cx.wait(wait)?;
                }
                cx.pause(Point::CheckConflict)?;
                self.exec_check_index_constraints(cx, plan, 0)?
            }
            RowState::SearchConflict(arbiter, search) => {
                let (arbiter, found) =
                    (*arbiter, search.run(cx, table, &table.indexes[arbiters(plan)[*arbiter]])?);
                self.after_search(cx, plan, arbiter, found)?
            }
            RowState::Insert => {
                cx.pause(Point::InsertTuple)?;
                let (values, tuple) = &mut self.proposed;
                let tid = heap_insert(cx, table, tuple, values, self.cid.into())?;
                if plan.on_conflict.is_none() {
                    RowState::Index(InsertIndexTuples::for_row(table, tid, std::mem::take(tuple)).into())
                } else {
                    start_speculation(cx, table, tid);
                    RowState::Speculate(InsertIndexTuples::for_row(table, tid, tuple.clone()).into())
                }
            }
            RowState::Lock(tid, locker) => {
                let (asked, outcome) = (*tid, locker.run(cx, table, self.cid)?);
                self.after_lock(cx, plan, asked, outcome)?
            }
            RowState::Delete(tid, delete, moved) => {
                match (*tid, delete.run(cx, table, self.cid)?, moved.take()) {
                    (tid, Ok(()), moved) => {
                        self.replaced = Some(tid);
                        self.note_write(cx, plan, None)?;
                        match moved {
                            Some(row) => self.propose(cx, plan, row.0, &row.1)?,
                            None => self.finish_row(cx, plan, tid).map(|()| RowState::Next)?,
                        }
                    }
                    (tid, Err(failure), _) => {
                        after_tm_failure(cx, (plan, self.cid), tid, failure, RowLockMode::Update)?
                    }
                }
            }
            RowState::Update(old, update, changes) => match update.run(cx, table, self.cid)? {
                Ok(written) => {
                    let (xid, old, new) = (get_current_transaction_id(cx), *old, written.tid);
                    let tuple = cx
                        .db
                        .storage
                        .page(table.file, new.block)
                        .and_then(|page| page.heap_tuple(new.offset));
                    let tuple = tuple.expect("it has just been stored");
                    cx.observer.observe(cx.id, Event::Updated { table, xid, old, new, changes, tuple });
                    self.replaced = Some(old);
                    let tuple = std::mem::take(&mut update.new.tuple);
                    RowState::Index(InsertIndexTuples::for_version(written, tuple).into())
                }
                Err(failure) => after_tm_failure(cx, (plan, self.cid), *old, failure, update.mode())?,
            },
            RowState::Index(entries) => {
                entries.run(cx, table, &[])?;
                let tid = entries.tid;
                cx.emit(Event::Indexed { table, tid });
                self.note_write(cx, plan, Some(tid))?;
                self.finish_row(cx, plan, tid)?;
                RowState::Next
            }
            RowState::Next => unreachable!("there is a row"),
            RowState::Speculate(entries) => {
                let (is_unique, tid) = (entries.run(cx, table, arbiters(plan))?, entries.tid);
                cx.pause(Point::FinishSpeculation)?;
                cx.proc_mut().speculating = None;
                if !is_unique {
                    cx.mark(Mark::SpeculationWithdrawn);
                    heap_abort_speculative(cx, table, tid, self.cid)?;
                    let gives_up = cx.has_fault(Fault::UpsertNoRetry) && !plan.set.is_empty();
                    self.state = if gives_up { RowState::Next } else { RowState::CheckConflict(None) };
                    return Ok(());
                }
                heap_finish_speculative(cx, table);
                cx.emit(Event::Indexed { table, tid });
                self.note_write(cx, plan, Some(tid))?;
                self.finish_row(cx, plan, tid)?;
                RowState::Next
            }
        };
        Ok(())
    }

    /// Starts on the next row, and says whether there was one.
    fn next_row(&mut self, cx: &mut Cx<'_>, plan: &ModifyPlan) -> Run<bool> {
        // The row that ON CONFLICT met has a slot of its own, which is cleared after each conflict.
        if plan.on_conflict.is_some() {
            cx.unpin(PinRole::LockSlot);
            cx.unpin(PinRole::OldSlot);
        }
        let journal = &mut self.journal;
        let mut evaluate = |cx: &mut Cx<'_>, columns: &[Scalar], row: &[Value]| {
            Env::new(cx).resumably(journal, |env| {
                columns.iter().map(|value| value.eval(row, env)).collect::<SqlResult<Vec<_>>>()
            })
        };
        let mut form = RowForm::default();
        let values = match (&mut self.source, &plan.kind) {
            (Source::Values(taken), ModifyKind::Insert(Input::Values(rows))) if *taken < rows.len() => {
                evaluate(cx, &rows[*taken], &[]).inspect(|_| *taken += 1)?
            }
            (Source::Select(select, given), ModifyKind::Insert(Input::Select(query, columns))) => {
                if given.is_none() {
                    *given = select.next(cx)?;
                }
                let Some(row) = given else { return select.end(cx).map(|()| false) };
                form = RowForm::new(query, columns, row);
                evaluate(cx, columns, row).inspect(|_| *given = None)?
            }
            (Source::Scan(scan), _) => {
                if !scan.next(cx)? {
                    return Ok(false);
                }
                let tid = tid_of(&plan.table, &scan.row).expect("a writing scan reads ctid");
                if let Some(snapshot) = &self.crosscheck
                    && cx
                        .examine(plan.table.file, tid, |visibility, it| {
                            visibility.satisfies_mvcc(it, snapshot)
                        })
                        .is_some_and(|it| !it.1)
                {
                    return Err(serialization_failure(cx, "update").into());
                }
                self.earlier.version = None;
                cx.emit(Event::LockRequested { table: &plan.table, tid });
                // A trigger must see the version that will really be replaced, so it is locked first.
                if plan.triggers.is_some() {
                    cx.pin(PinRole::OldSlot, plan.table.file, tid.block);
                    self.state = RowState::Lock(
                        tid,
                        TupleLock::new(tid, mode_by_set_list(plan), is_read_committed(cx)),
                    );
                } else {
                    self.state = start_change(cx, plan, (tid, false), (&scan.row, &[]), &mut self.earlier)?;
                }
                return Ok(true);
            }
            _ => return Ok(false),
        };
        self.state = self.propose(cx, plan, values, &form)?;
        Ok(true)
    }

    /// `ExecCheckIndexConstraints`: starts a search in the next arbiter, from `first` on, in which the row could conflict.
    fn exec_check_index_constraints(
        &self,
        cx: &mut Cx<'_>,
        plan: &ModifyPlan,
        first: usize,
    ) -> SqlResult<RowState> {
        let table = &plan.table;
        for (arbiter, &position) in arbiters(plan).iter().enumerate().skip(first) {
            let index = &table.indexes[position];
            let key = form_index_datum(cx, table, index, formed_tuple(&self.proposed.1), |_, it| {
                Ok(values_of(index, &it[..index.key_count]))
            })?;
            if let Some(key) = key.filter(|key| !key.iter().any(Value::is_null)) {
                return Ok(RowState::SearchConflict(arbiter, Box::new(ConflictSearch::new(cx, index, &key))));
            }
        }
        Ok(RowState::Insert)
    }

    /// What follows from the search in one arbiter.
    fn after_search(
        &self,
        cx: &mut Cx<'_>,
        plan: &ModifyPlan,
        arbiter: usize,
        found: Option<(ItemPointer, DirtyResult)>,
    ) -> SqlResult<RowState> {
        let table = &plan.table;
        cx.unpin(PinRole::Conflict);
        match found {
            None => self.exec_check_index_constraints(cx, plan, arbiter + 1),
            Some((tid, DirtyResult::BeingInserted(xid) | DirtyResult::BeingDeleted(xid))) => {
                cx.pin(PinRole::Conflict, table.file, tid.block);
                Ok(RowState::CheckConflict(Some(wait_for_writer(cx, xid, tid))))
            }
            Some((tid, _)) if plan.set.is_empty() => {
                self.exec_check_tuple_visible(cx, plan, tid).map(|()| RowState::Next)
            }
            Some((tid, _)) => {
                cx.emit(Event::LockRequested { table, tid });
                Ok(RowState::Lock(tid, TupleLock::new(tid, mode_by_set_list(plan), false)))
            }
        }
    }

    /// REPEATABLE READ may not act on a conflict with a row that its snapshot does not see.
    fn exec_check_tuple_visible(
        &self,
        cx: &mut Cx<'_>,
        plan: &ModifyPlan,
        tid: ItemPointer,
    ) -> SqlResult<()> {
        if is_read_committed(cx) {
            return Ok(());
        }
        match cx.examine(plan.table.file, tid, |visibility, header| {
            visibility.satisfies_mvcc(header, &self.snapshot)
        }) {
            Some((header, false)) if !cx.is_own(header.xmin()) => Err(serialization_failure(cx, "update")),
            _ => Ok(()),
        }
    }

    /// `ExecOnConflictUpdate`
    fn after_lock(
        &mut self,
        cx: &mut Cx<'_>,
        plan: &ModifyPlan,
        asked: ItemPointer,
        outcome: TupleLockResult,
    ) -> SqlResult<RowState> {
        let table = &*plan.table;
        // A trigger is given a copy of the row that was locked for it, and `EvalPlanQual` clears its slot.
        if plan.on_conflict.is_none() {
            cx.unpin(PinRole::LockSlot);
        }
        match (outcome, &mut self.source) {
            (TupleLockResult::Locked(tid), Source::Scan(scan)) => match tid == asked || scan.eval_plan_qual(cx, tid)? {
                true => start_change(cx, plan, (tid, true), (&scan.row, &[]), &mut self.earlier),
                false => Ok(RowState::Next),
            },
            (TupleLockResult::Locked(tid), _) => {
                self.exec_check_tuple_visible(cx, plan, tid)?;
                let filter = plan.on_conflict.as_ref().and_then(|conflict| conflict.filter.as_ref());
                let mut row = vec![Value::Null; table.scope.len()];
                let mut inputs = set_inputs(&plan.set);
                filter.iter().for_each(|filter| inputs.add(filter, true));
                peek_row(cx, table, tid, inputs.columns, inputs.untouched(), &mut row)?;
                row.extend_from_slice(&self.proposed.0);
                let passes = filter.map_or(Ok(true), |filter| filter.holds(&row, &mut Env::on_row(cx, table, &row)))?;
                cx.mark(Mark::ConflictUpdated);
                if passes { start_change(cx, plan, (tid, true), (&row, &self.proposed.1), &mut StaleComparison::default()) } else { Ok(RowState::Next) }
}
            (TupleLockResult::Refused(failure), Source::Scan(_)) => after_tm_failure(cx, (plan, self.cid), asked, failure, mode_by_set_list(plan)),
            (TupleLockResult::Refused(TmFailure::Invisible), _) if cx.is_own(heap_fetch(cx, table, asked)?.header().raw_xmin) => {
                Err(SqlError::new("ON CONFLICT DO UPDATE command cannot affect row a second time").with_hint(
                    "Ensure that no rows proposed for insertion within the same command have duplicate constrained values.",
                ))
            }
            (TupleLockResult::Refused(TmFailure::Updated { .. } | TmFailure::Deleted), _) if is_read_committed(cx) => {
                Ok(RowState::CheckConflict(None))
            }
            (TupleLockResult::Refused(failure), _) => after_tm_failure(cx, (plan, self.cid), asked, failure, mode_by_set_list(plan)),
        }
    }

    #[inline]
    fn finish_row(&mut self, cx: &mut Cx<'_>, plan: &ModifyPlan, tid: ItemPointer) -> SqlResult<()> {
        self.processed += 1;
        if let Some(returning) = &plan.returning {
            let mut row = vec![Value::Null; plan.table.scope.len()];
            let mut inputs = Outputs::default();
            returning.values.iter().for_each(|value| inputs.add(value, true));
            peek_row(cx, &plan.table, tid, inputs.columns, inputs.untouched(), &mut row)?;
            let mut env = Env::on_row(cx, &plan.table, &row);
            keep_row(
                &mut self.returned,
                returning.values.iter().map(|it| it.eval(&row, &mut env)).collect::<SqlResult<_>>()?,
            )?;
        }
        Ok(())
    }
}

/// The positions of ON CONFLICT's arbiters among the table's indexes.
fn arbiters(plan: &ModifyPlan) -> &[usize] {
    plan.on_conflict.as_ref().map_or(&[], |conflict| &conflict.arbiters)
}

fn is_read_committed(cx: &Cx<'_>) -> bool {
    cx.session.txn.isolation == Isolation::ReadCommitted
}

/// The lock for an update whose new values are not known yet.
fn mode_by_set_list(plan: &ModifyPlan) -> RowLockMode {
    if plan.targets.intersects(plan.table.key_columns) || matches!(plan.kind, ModifyKind::Delete(_)) {
        RowLockMode::Update
    } else {
        RowLockMode::NoKeyUpdate
    }
}

/// `ExecBRDeleteTriggers`
fn may_delete(cx: &mut Cx<'_>, plan: &ModifyPlan, tid: ItemPointer) -> SqlResult<bool> {
    let old = row_at(cx, &plan.table, tid)?;
    Ok(fire(&mut Env::new(cx), &plan.table, Operation::Delete, When::BeforeRow, Some(&old), None)?.is_some())
}

fn start_change(
    cx: &mut Cx<'_>,
    plan: &ModifyPlan,
    (tid, is_locked): (ItemPointer, bool),
    row: SetInput<'_>,
    earlier: &mut StaleComparison,
) -> SqlResult<RowState> {
    if let ModifyKind::Delete(_) = plan.kind {
        let goes = plan.triggers.is_none() || may_delete(cx, plan, tid)?;
        return Ok(if goes { RowState::Delete(tid, HeapDelete::new(tid), None) } else { RowState::Next });
    }
    let mut changes = Changes::new();
    Ok(match form_update(cx, plan, tid, row, earlier, &mut changes)? {
        Formed::Version(update) => RowState::Update(tid, update, changes),
        Formed::Elsewhere(_)
            if !is_locked
                && triggers_of(&plan.table, Operation::Delete, When::BeforeRow).next().is_some() =>
        {
            RowState::Lock(tid, TupleLock::new(tid, RowLockMode::Update, is_read_committed(cx)))
        }
        Formed::Elsewhere(values) if !plan.has_events || may_delete(cx, plan, tid)? => {
            RowState::Delete(tid, HeapDelete::moving(tid), Some(values))
        }
        Formed::Elsewhere(_) | Formed::Nothing => RowState::Next,
    })
}

/// What follows when the version at `tid` could not be changed. READ COMMITTED locks the row's newest version
/// and tests it again.
fn after_tm_failure(
    cx: &mut Cx<'_>,
    (plan, cid): (&ModifyPlan, CommandId),
    tid: ItemPointer,
    failure: TmFailure,
    mode: RowLockMode,
) -> SqlResult<RowState> {
    let is_by_later_command = |cx: &Cx<'_>| {
        cx.header(plan.table.file, tid)
            .is_some_and(|it| cx.is_own(cx.db.multis.updater(&it)) && cx.visibility().cmax(&it) != cid)
    };
    match (failure, is_read_committed(cx)) {
        (TmFailure::SelfModified, _) if is_by_later_command(cx) => {
            let done = if let ModifyKind::Delete(_) = plan.kind { "deleted" } else { "updated" };
            Err(SqlError::new(format!("tuple to be {done} was already modified by an operation triggered by the current command")).with_hint("Consider using an AFTER trigger instead of a BEFORE trigger to propagate changes to other rows."))
        }
        (TmFailure::SelfModified, _) | (TmFailure::Deleted, true) => Ok(RowState::Next),
        (TmFailure::Updated { .. }, true) if cx.has_fault(Fault::EpqSkipsRow) => Ok(RowState::Next),
        (TmFailure::Updated { .. } | TmFailure::Deleted, false) if cx.has_fault(Fault::RrUpdateSkipsRow) => {
            Ok(RowState::Next)
        }
        (TmFailure::Updated { .. }, true) => Ok(RowState::Lock(tid, TupleLock::new(tid, mode, true))),
        (TmFailure::Updated { .. }, false) => Err(serialization_failure(cx, "update")),
        (TmFailure::Deleted, false) => Err(serialization_failure(cx, "delete")),
        (TmFailure::Invisible | TmFailure::WouldBlock, _) => {
            Err(SqlError::internal("attempted to update invisible tuple"))
        }
    }
}
