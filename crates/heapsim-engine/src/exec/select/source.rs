//! Where a query's rows come from.

use heapsim_storage::access::ScanDirection;
use std::sync::Arc;

use heapsim_scenario::Value;
use heapsim_storage::xact::Snapshot;
use heapsim_storage::{Cx, Run};

use super::extremes::Extremes;
use super::nested_loop::NestedLoop;
use crate::exec::scan::Scan;
use crate::exec::{SelectPlan, SourcePlan};
use crate::plan::ScanPlan;

#[derive(Clone, Debug, Hash)]
#[expect(clippy::large_enum_variant, reason = "nearly every one is a table")]
pub(super) enum RowSource {
    Table(Scan),
    /// Its one row is the query's one group.
    Extremes(Extremes),
    Calls(NestedLoop),
    Append(Append),
}

/// `ExecAppend`: the scans of a table's partitions.
#[derive(Clone, Debug, Hash)]
pub(super) struct Append {
    scans: Vec<Scan>,
    direction: ScanDirection,
    reading: usize,
    /// The one that has the present row.
    present: usize,
}

impl RowSource {
    pub(super) fn new(cx: &mut Cx<'_>, plan: &SelectPlan, snapshot: Snapshot) -> Self {
        match &plan.source {
            SourcePlan::Table(scan) => {
                Self::Table(Scan::new(cx, scan.clone(), snapshot, plan.locking.is_none()))
            }
            SourcePlan::Extremes(scans) => Self::Extremes(Extremes::new(cx, scans, &snapshot)),
            SourcePlan::Calls(..) => Self::Calls(NestedLoop::default()),
            SourcePlan::Append(plans) => {
                let open = |(number, scan): (usize, &Arc<ScanPlan>)| {
                    Scan::numbered(cx, number, scan.clone(), snapshot.clone(), plan.locking.is_none())
                };
                Self::Append(Append {
                    scans: plans.iter().enumerate().map(open).collect(),
                    direction: ScanDirection::Forward,
                    reading: 0,
                    present: 0,
                })
            }
        }
    }

    /// The present row. The stages above put theirs here too.
    pub(super) fn row(&mut self) -> &mut Vec<Value> {
        match self {
            Self::Table(scan) => &mut scan.row,
            Self::Extremes(extremes) => &mut extremes.row,
            Self::Calls(calls) => &mut calls.row,
            Self::Append(append) => &mut append.scans[append.present].row,
        }
    }

    /// Moves to the next row, and says whether there is one.
    pub(super) fn next(&mut self, cx: &mut Cx<'_>, plan: &SelectPlan) -> Run<bool> {
        match (self, &plan.source, &plan.select.grouping) {
            (Self::Table(scan), ..) => scan.next(cx),
            (Self::Extremes(extremes), _, Some(grouping)) => extremes.next(cx, grouping),
            (Self::Calls(nested_loop), SourcePlan::Calls(calls, quals), _) => {
                nested_loop.next(cx, calls, quals)
            }
            (Self::Append(Append { scans, direction, reading, present }), ..) => {
                while let Some(scan) = scans.get_mut(*reading) {
                    scan.head(cx, *direction);
                    if scan.next(cx)? {
                        *present = *reading;
                        return Ok(true);
                    }
                    *reading = direction.after(*reading);
                }
                Ok(false)
            }
            _ => unreachable!("it was made for this plan"),
        }
    }

    /// Makes its scans go in `direction`.
    pub(super) fn head(&mut self, cx: &mut Cx<'_>, direction: ScanDirection) {
        match self {
            Self::Table(scan) => scan.head(cx, direction),
            Self::Append(append) if append.direction != direction => {
                append.direction = direction;
                if append.reading >= append.scans.len() {
                    append.reading = direction.after(append.reading);
                }
            }
            _ => {}
        }
    }

    /// Takes its scans back to their start.
    pub(super) fn rewind(&mut self, cx: &mut Cx<'_>) {
        match self {
            Self::Table(scan) => scan.rewind(cx),
            Self::Append(append) => {
                append.scans.iter_mut().for_each(|scan| scan.rewind(cx));
                (append.direction, append.reading) = (ScanDirection::Forward, 0);
            }
            Self::Extremes(_) | Self::Calls(_) => {}
        }
    }

    pub(super) fn end(&mut self, cx: &mut Cx<'_>) -> Run<()> {
        match self {
            Self::Table(scan) => scan.end(cx),
            Self::Extremes(extremes) => extremes.end(cx),
            Self::Calls(_) => Ok(()),
            Self::Append(append) => append.scans.get_mut(append.reading).map_or(Ok(()), |scan| scan.end(cx)),
        }
    }

    /// The scan that the present row came from, which has that row. A partition is known by the row's `tableoid`.
    pub(super) fn scan(&mut self) -> Option<&mut Scan> {
        match self {
            Self::Table(scan) => Some(scan),
            Self::Append(Append { scans, present, .. }) => {
                let row = std::mem::take(&mut scans[*present].row);
                let is_own = |scan: &Scan| row.last() == Some(&Value::Int(scan.plan().table.oid.0.into()));
                *present = scans.iter().position(is_own).unwrap_or(*present);
                scans[*present].row = row;
                Some(&mut scans[*present])
            }
            Self::Extremes(_) | Self::Calls(_) => None,
        }
    }
}
