//! Cursors: queries that stay paused, with their snapshots and pins, between statements.

use heapsim_storage::access::ScanDirection;
use std::sync::Arc;

use heapsim_page::{ItemPointer, TransactionId};
use heapsim_scenario::{Motion, Name, Reply, ResultSet, SqlError, SqlResult, Value};
use heapsim_storage::xact::Snapshot;
use heapsim_storage::{Cx, Event, FileId, PortalId, Run, Table};

use super::select::{Passage, SelectRun};
use super::select_plan::SelectPlan;
use super::{Machine, keep_row};

#[derive(Clone, Debug, Hash)]
struct Cursor {
    name: Name,
    portal: PortalId,
    /// The savepoint depth that owns it.
    depth: usize,
    snapshot: Snapshot,
    passage: Passage,
    /// `portalPos`: the number of the row that it is on. It is 0 before the first, and their count after the last.
    position: u64,
    is_at_end: bool,
    /// Absent once it has raised an error.
    query: Option<SelectRun>,
}

impl Cursor {
    /// A scan that is closed in good order marks the dead entries that it found; one that is aborted does not.
    fn close(mut self, cx: &mut Cx<'_>, in_good_order: bool) {
        if let Some(query) = self.query.as_mut().filter(|_| in_good_order) {
            let statement = std::mem::replace(&mut cx.session.portal, self.portal);
            cx.atomically(|cx| query.end(cx)).expect("ending a scan cannot fail");
            cx.session.portal = statement;
        }
        cx.close_portal(self.portal);
    }
}

/// One backend's cursors.
#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct Cursors(Vec<Cursor>);

impl Cursors {
    fn position(&self, name: &str) -> SqlResult<usize> {
        self.0
            .iter()
            .position(|it| it.name == name)
            .ok_or_else(|| SqlError::new(format!("cursor \"{name}\" does not exist")))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn xmins(&self) -> impl Iterator<Item = TransactionId> {
        self.0.iter().filter(|cursor| cursor.query.is_some()).map(|cursor| cursor.snapshot.xmin)
    }

    /// Whether any of them has this table or index open.
    pub(crate) fn any_reads(&self, file: FileId) -> bool {
        let mut scans = self.0.iter().flat_map(|cursor| &cursor.query).flat_map(SelectRun::open_scans);
        scans
            .any(|plan| plan.table.file == file || plan.access.paths().iter().any(|it| it.index.file == file))
    }

    pub(crate) fn declare(
        &mut self,
        cx: &mut Cx<'_>,
        name: &Name,
        plan: Arc<SelectPlan>,
        snapshot: Snapshot,
        scroll: Option<bool>,
    ) -> SqlResult<()> {
        if self.position(name).is_ok() {
            return Err(SqlError::new(format!("cursor \"{name}\" already exists")));
        }
        let portal = self.0.last().map_or(PortalId::STATEMENT, |last| last.portal).next();
        cx.emit(Event::SnapshotKept { portal });
        cx.session.portal = portal;
        let query = SelectRun::new(cx, plan, snapshot.clone());
        cx.session.portal = PortalId::STATEMENT;
        self.0.push(Cursor {
            name: name.clone(),
            portal,
            depth: cx.session.txn.depth(),
            snapshot,
            passage: Passage::of(&query, scroll),
            position: 0,
            is_at_end: false,
            query: Some(query),
        });
        Ok(())
    }

    pub(crate) fn fetch(&self, name: &str, count: Option<u64>, discard: bool) -> SqlResult<Machine> {
        Ok(Fetch::of(self.position(name)?, vec![Leg::Go(ScanDirection::Forward, count)], discard))
    }

    pub(crate) fn scroll(&self, name: &str, motion: Motion, discard: bool) -> SqlResult<Machine> {
        let at = self.position(name)?;
        Ok(Fetch::of(at, self.0[at].route(motion, discard), discard))
    }

    /// `execCurrentOf`: the version that the cursor is on, which must be one of `table`'s.
    pub(super) fn current_of(&mut self, name: &str, table: &Table) -> SqlResult<(Arc<Table>, ItemPointer)> {
        let at = self.position(name)?;
        let Cursor { query, passage, position, is_at_end, .. } = &mut self.0[at];
        let query =
            query.as_mut().filter(|_| !matches!(passage, Passage::Stored { .. } | Passage::Overflowed));
        let is_its = |it: &Table| it.oid == table.oid || it.parent() == Some(table.oid);
        let Some((scanned, tid)) = query.and_then(SelectRun::current).filter(|it| is_its(&it.0)) else {
            return Err(SqlError::new(format!(
                "cursor \"{name}\" is not a simply updatable scan of table \"{}\"",
                table.name
            )));
        };
        match tid.filter(|_| *position > 0 && !*is_at_end) {
            Some(tid) => Ok((scanned, tid)),
            None => Err(SqlError::new(format!("cursor \"{name}\" is not positioned on a row"))),
        }
    }

    /// Closes one cursor, or all.
    pub(crate) fn close(&mut self, cx: &mut Cx<'_>, name: Option<&str>) -> SqlResult<()> {
        match name {
            Some(name) => self.0.remove(self.position(name)?).close(cx, true),
            None => self.close_from(cx, 1, true),
        }
        Ok(())
    }

    /// Closes the cursors that the levels from `depth` on own.
    pub(crate) fn close_from(&mut self, cx: &mut Cx<'_>, depth: usize, in_good_order: bool) {
        self.0
            .extract_if(.., |cursor| cursor.depth >= depth)
            .for_each(|cursor| cursor.close(cx, in_good_order));
    }

    /// Hands the cursors of the savepoints from `depth` on to the level above.
    pub(crate) fn release(&mut self, depth: usize) {
        self.0.iter_mut().for_each(|cursor| cursor.depth = cursor.depth.min(depth - 1));
    }

    /// Makes the cursor that was running when an error came unusable, if it was one.
    pub(crate) fn spoil(&mut self, cx: &mut Cx<'_>, portal: PortalId) {
        if let Some(cursor) = self.0.iter_mut().find(|cursor| cursor.portal == portal) {
            cursor.query = None;
            cx.close_portal(portal);
        }
    }
}

/// A part of a FETCH or a MOVE. Only the last gives the client rows, or their count.
#[derive(Clone, Copy, Debug, Hash)]
enum Leg {
    /// Over so many rows, or over all.
    Go(ScanDirection, Option<u64>),
    Rewind,
    /// Nowhere, but with this count.
    Count(u64),
}

impl Cursor {
    /// `DoPortalRunFetch`
    fn route(&self, motion: Motion, discard: bool) -> Vec<Leg> {
        let forward = |count| Leg::Go(ScanDirection::Forward, Some(count));
        let backward = |count| Leg::Go(ScanDirection::Backward, Some(count));
        let (place, is_on_row) =
            (self.position + u64::from(self.is_at_end), self.position > 0 && !self.is_at_end);
        let (Motion::Absolute(number) | Motion::Relative(number)) = motion else {
            return match motion {
                Motion::Backward(Some(count)) => vec![backward(count)],
                _ if discard => vec![Leg::Rewind, Leg::Count(self.position - u64::from(is_on_row))],
                _ => vec![Leg::Go(ScanDirection::Backward, None)],
            };
        };
        let (is_absolute, distance) = (matches!(motion, Motion::Absolute(_)), number.unsigned_abs());
        match number {
            0 if is_absolute => vec![Leg::Rewind],
            0 if discard || !is_on_row => vec![Leg::Count(is_on_row.into())],
            0 => vec![backward(1), forward(1)],
            ..0 if is_absolute => {
                vec![Leg::Go(ScanDirection::Forward, None), backward(distance - 1), backward(1)]
            }
            ..0 => vec![backward(distance - 1), backward(1)],
            _ if !is_absolute => vec![forward(distance - 1), forward(1)],
            _ if distance - 1 <= self.position / 2 => vec![Leg::Rewind, forward(distance - 1), forward(1)],
            _ if distance <= place => vec![backward(place - distance + 1), forward(1)],
            _ => vec![forward(distance - place - 1), forward(1)],
        }
    }

    /// This is asked before the query's snapshot is made active.
    fn check_scrollable(&self, cx: &mut Cx<'_>) -> SqlResult<()> {
        self.passage.check_scrollable().inspect_err(|_| cx.session.active_snapshot = None)
    }

    fn rewind(&mut self, cx: &mut Cx<'_>) -> Run<()> {
        if self.position > 0 || self.is_at_end {
            self.check_scrollable(cx)?;
            self.passage.rewind(cx, self.query.as_mut().expect("it can be run"))?;
        }
        (self.position, self.is_at_end) = (0, false);
        Ok(())
    }

    /// `PortalRunSelect`, for one row.
    fn step(&mut self, cx: &mut Cx<'_>, direction: ScanDirection) -> Run<Option<Vec<Value>>> {
        let is_forward = direction == ScanDirection::Forward;
        if !is_forward {
            self.check_scrollable(cx)?;
        }
        let is_stuck = if is_forward { self.is_at_end } else { self.position == 0 };
        if is_stuck {
            return Ok(None);
        }
        let row = self.passage.step(cx, self.query.as_mut().expect("it can be run"), direction)?;
        (self.position, self.is_at_end) = match (is_forward, row.is_some()) {
            (true, true) => (self.position + 1, false),
            (true, false) => (self.position, true),
            (false, true) => (self.position - u64::from(!self.is_at_end), false),
            (false, false) => (0, self.is_at_end),
        };
        Ok(row)
    }
}

/// FETCH or MOVE.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Fetch {
    cursor: usize,
    /// Those that are left, last first.
    legs: Vec<Leg>,
    /// How many rows the present one has passed.
    passed: u64,
    discard: bool,
    rows: Vec<Vec<Value>>,
}

impl Fetch {
    fn of(cursor: usize, mut legs: Vec<Leg>, discard: bool) -> Machine {
        legs.reverse();
        Machine::Fetch(Self { cursor, legs, passed: 0, discard, rows: Vec::new() })
    }

    fn go(&mut self, cx: &mut Cx<'_>, cursor: &mut Cursor) -> Run<()> {
        while let Some(&leg) = self.legs.last() {
            let is_last = self.legs.len() == 1;
            match leg {
                Leg::Rewind => cursor.rewind(cx)?,
                Leg::Count(count) => self.passed = count,
                Leg::Go(direction, count) => {
                    while count != Some(self.passed)
                        && let Some(row) = cursor.step(cx, direction)?
                    {
                        self.passed += 1;
                        if is_last && !self.discard {
                            keep_row(&mut self.rows, row)?;
                        }
                    }
                }
            }
            self.legs.pop();
            if !is_last {
                self.passed = 0;
            }
        }
        Ok(())
    }

    pub(super) fn run(&mut self, cx: &mut Cx<'_>, cursors: &mut Cursors) -> Run<u64> {
        let cursor = &mut cursors.0[self.cursor];
        let query = cursor
            .query
            .as_ref()
            .ok_or_else(|| SqlError::new(format!("portal \"{}\" cannot be run", cursor.name)))?;
        let columns = query.columns();
        (cx.session.portal, cx.session.active_snapshot) = (cursor.portal, Some(cursor.snapshot.clone()));
        self.go(cx, cursor)?;
        cx.session.portal = PortalId::STATEMENT;
        if !self.discard {
            cx.reply(Reply::Rows(ResultSet { columns, rows: std::mem::take(&mut self.rows) }));
        }
        Ok(self.passed)
    }
}
