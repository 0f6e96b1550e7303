//! The database as an expression sees it.

use std::sync::Arc;

use heapsim_page::{Datum, IndexTuple, Infomask, ItemPointer};
use heapsim_scenario::{
    Environment, Nested, Scalar, SqlError, SqlResult, StoredProperty, SystemFunction, Value,
};
use heapsim_storage::heap::{formed_tuple, heap_fetch, stored_datum};
use heapsim_storage::{Cx, Index, Table};

use super::scan::tid_of;
use super::stored_form::form_of;
use super::system::call_system;
use crate::nested::{Outcome, Replay};
use crate::plan::{Access, ScanPlan};

/// Where the values of a row were read.
enum Origin<'a> {
    Version(ItemPointer),
    /// A copy of one of this index's tuples.
    Entry(&'a Index, Arc<[u8]>),
}

/// The database as an expression sees it.
pub(crate) struct Env<'a, 'b> {
    pub(crate) cx: &'a mut Cx<'b>,
    origin: Option<(&'a Table, Origin<'a>)>,
    /// Absent where an expression cannot pause or wait.
    pub(crate) replay: Option<Replay<'a>>,
}

impl<'a, 'b> Env<'a, 'b> {
    pub(crate) fn new(cx: &'a mut Cx<'b>) -> Self {
        Self { cx, origin: None, replay: None }
    }

    pub(super) fn on_row(cx: &'a mut Cx<'b>, table: &'a Table, row: &[Value]) -> Self {
        Self { cx, origin: tid_of(table, row).map(|tid| (table, Origin::Version(tid))), replay: None }
    }

    /// For a row that may have come from `scan`. An index-only scan leaves its tuple where `ctid` would be.
    pub(super) fn on_scanned_row(cx: &'a mut Cx<'b>, scan: Option<&'a ScanPlan>, row: &[Value]) -> Self {
        let Some(ScanPlan { table, access, .. }) = scan else { return Self::new(cx) };
        match (access, row.get(table.ctid_position())) {
            (Access::IndexOnly(path), Some(Value::Bytes(entry))) => {
                Self { cx, origin: Some((table, Origin::Entry(&path.index, entry.clone()))), replay: None }
            }
            _ => Self::on_row(cx, table, row),
        }
    }

    pub(super) fn all_hold(&mut self, conjuncts: &[Scalar], row: &[Value]) -> SqlResult<bool> {
        for conjunct in conjuncts {
            if !conjunct.holds(row, self)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Environment for Env<'_, '_> {
    fn call(&mut self, function: SystemFunction, args: &[Value]) -> SqlResult<Value> {
        Ok(self.step(|cx, _| call_system(cx, function, args).map(Outcome::from))?.value)
    }

    fn nested(&mut self, callee: &Arc<Nested>, args: &[Value]) -> SqlResult<Value> {
        self.evaluate_nested(callee, args)
    }

    fn stored(&mut self, property: StoredProperty, column: usize) -> SqlResult<Value> {
        let unstored =
            || SqlError::unsupported("the stored size or form of a value that was not read from a table");
        let (table, origin) =
            self.origin.as_ref().filter(|it| column < it.0.columns.len()).ok_or_else(unstored)?;
        self.cx.tally.has_shown_a_counter |= property == StoredProperty::ToastChunkId;
        let copy;
        let mut width = None;
        let datum = match origin {
            Origin::Version(tid) => {
                copy = heap_fetch(self.cx, table, *tid)?.bytes().to_vec();
                let tuple = formed_tuple(&copy);
                if property == StoredProperty::Layout && !tuple.header().has(Infomask::HASEXTERNAL) {
                    width = Some(tuple.datums(&table.attributes).count());
                }
                stored_datum(table, tuple, column)
            }
            Origin::Entry(index, entry) => {
                let at = index.columns.iter().position(|it| it.table_column() == Some(column));
                let datum =
                    IndexTuple::new(entry).zip(at).and_then(|(it, at)| it.datums(&index.attributes).nth(at));
                datum.ok_or_else(unstored)?
            }
        };
        let pglz_if = |compressed: bool| if compressed { Value::text("pglz") } else { Value::Null };
        Ok(match (property, datum) {
            (StoredProperty::Size, Datum::External(pointer)) => Value::Int(pointer.stored_size.into()),
            (StoredProperty::Size, datum) => {
                datum.varlena_size().map_or(Value::Null, |size| Value::Int(size as i64))
            }
            (StoredProperty::Compression, Datum::External(pointer)) => pglz_if(pointer.is_compressed()),
            (StoredProperty::Compression, datum) => pglz_if(matches!(datum, Datum::Compressed(_))),
            (StoredProperty::ToastChunkId, Datum::External(pointer)) => Value::Int(pointer.value.0.into()),
            (StoredProperty::ToastChunkId, _) => Value::Null,
            (StoredProperty::Layout, _) => width.map_or(Value::Null, |width| Value::Int(width as i64)),
            (StoredProperty::Form, datum) => form_of(self.cx, table, datum)?,
        })
    }
}
