//! Going back over a query's rows.

use heapsim_scenario::{IndexMethod, SqlError, SqlResult, Value};
use heapsim_storage::access::ScanDirection;

use heapsim_storage::{Cx, Run};

use super::SelectRun;
use crate::exec::SourcePlan;
use crate::plan::{Access, ScanPlan};

/// The most rows that a cursor keeps to go back to.
const MAX_STORED: usize = 100_000;

type Row = Vec<Value>;

/// How a cursor gets its rows.
#[derive(Clone, Debug, Hash)]
pub(in crate::exec) enum Passage {
    /// It cannot go back.
    Forward,
    /// Its scans turn round. It is on the row `present`, or has been stopped just past that by `LIMIT` or `OFFSET`.
    Scanned { present: Option<Row>, is_outside_window: bool },
    /// A sort or a `Materialize` node keeps the rows. `position` is 0 before the first.
    Stored { rows: Vec<Row>, position: usize, is_complete: bool },
    /// It has passed more rows than are kept.
    Overflowed,
}

/// `amcanbackward`, and the same of the heap's scans.
fn can_turn(scan: &ScanPlan) -> bool {
    match &scan.access {
        Access::Nothing | Access::Bitmap(_) => false,
        Access::Index(path) | Access::IndexOnly(path) => path.index.method != IndexMethod::Gist,
        Access::Sequential | Access::TidRange(_) | Access::Tids(..) => true,
    }
}

impl Passage {
    /// That of a cursor over `query` that was declared with `SCROLL`, with `NO SCROLL` or with neither.
    pub(in crate::exec) fn of(query: &SelectRun, scroll: Option<bool>) -> Self {
        let (plan, select) = (&query.plan, &query.plan.select);
        let is_plain = query.sorter.is_none() && select.grouping.is_none() && !select.numbered;
        // `ExecSupportsBackwardScan`
        let (turns, stores) = match &plan.source {
            _ if !is_plain => (false, query.sorter.is_some() && plan.presorted == 0),
            SourcePlan::Calls(calls, _) => (false, calls.len() == 1),
            _ => (plan.scans().iter().all(|it| can_turn(it)), false),
        };
        match scroll {
            _ if plan.locking.is_some() => Self::Forward,
            Some(false) => Self::Forward,
            _ if turns => Self::Scanned { present: None, is_outside_window: false },
            None if !stores => Self::Forward,
            _ => Self::Stored { rows: Vec::new(), position: 0, is_complete: false },
        }
    }

    pub(in crate::exec) fn check_scrollable(&self) -> SqlResult<()> {
        match self {
            Self::Forward => Err(SqlError::new("cursor can only scan forward")
                .with_hint("Declare it with SCROLL option to enable backward scan.")),
            Self::Overflowed => {
                Err(SqlError::unsupported(format!("going back after more than {MAX_STORED} stored rows")))
            }
            _ => Ok(()),
        }
    }

    /// The next row in `direction`. After it has given none, the direction must change.
    pub(in crate::exec) fn step(
        &mut self,
        cx: &mut Cx<'_>,
        query: &mut SelectRun,
        direction: ScanDirection,
    ) -> Run<Option<Row>> {
        match self {
            Self::Forward | Self::Overflowed => query.next(cx),
            Self::Scanned { present, is_outside_window } => {
                if std::mem::take(is_outside_window) {
                    return Ok(present.clone());
                }
                if query.is_at_edge(direction, present.is_some()) {
                    *is_outside_window = true;
                    return Ok(None);
                }
                query.input.source.head(cx, direction);
                *present = match direction {
                    ScanDirection::Forward => query.next(cx)?,
                    ScanDirection::Backward => query.previous(cx, present.is_some())?,
                };
                Ok(present.clone())
            }
            Self::Stored { rows, position, is_complete } => {
                if direction == ScanDirection::Forward && *position == rows.len() && !*is_complete {
                    let row = query.next(cx)?;
                    if rows.len() == MAX_STORED {
                        *self = Self::Overflowed;
                        return Ok(row);
                    }
                    *is_complete = row.is_none();
                    rows.extend(row);
                }
                *position = direction.after(*position);
                Ok(rows.get(position.wrapping_sub(1)).cloned())
            }
        }
    }

    /// `ExecutorRewind`
    pub(in crate::exec) fn rewind(&mut self, cx: &mut Cx<'_>, query: &mut SelectRun) -> Run<()> {
        if let Self::Stored { position, .. } = self {
            *position = 0;
            return Ok(());
        }
        query.end(cx)?;
        cx.drop_portal_pins();
        query.input.source.rewind(cx);
        query.counted = 0;
        *self = Self::Scanned { present: None, is_outside_window: false };
        Ok(())
    }
}

impl SelectRun {
    /// Whether a `Limit` node would end a step in `direction` without asking the scan.
    fn is_at_edge(&self, direction: ScanDirection, is_on_row: bool) -> bool {
        let (offset, limit) = (self.plan.select.offset, self.plan.select.limit);
        match direction {
            ScanDirection::Forward => {
                limit.is_some_and(|it| it == 0 || self.counted >= offset.saturating_add(it))
            }
            ScanDirection::Backward => {
                is_on_row && (limit.is_some() || offset > 0) && self.counted <= offset + 1
            }
        }
    }

    fn previous(&mut self, cx: &mut Cx<'_>, is_on_row: bool) -> Run<Option<Row>> {
        let has_row = self.projecting.is_some() || self.advance(cx)?;
        let row = if has_row { Some(self.project(cx)?) } else { None };
        self.counted -= u64::from(is_on_row);
        Ok(row)
    }
}
