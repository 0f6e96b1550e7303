//! Taking a value from a query to an INSERT in the form in which it is stored, so that a compressed one stays so.
//!
//! The form travels beside the value, as a `bytea`: a byte that says what it is, and any compressed data. A query that
//! returns its table's columns as they are hands on whole tuples, which then keep their headers and their width too.

use heapsim_page::{Datum, HeapTuple};
use heapsim_scenario::{
    Aggregate, AggregateFunction, BoundSelect, Grouping, Scalar, SqlResult, Storage, StoredProperty, Type,
    Value,
};
use heapsim_storage::heap::toast_fetch_datum;
use heapsim_storage::{Column, Cx, Table};

use super::SelectPlan;

const UNCOMPRESSED: u8 = 0;
const COMPRESSED_IN_LINE: u8 = 1;
const COMPRESSED_OUT_OF_LINE: u8 = 2;
const SHORT_HEADER: u8 = 3;

/// The form of one of `table`'s values. Chunks belong to one row, so those of a value that is out of line are fetched.
pub(super) fn form_of(cx: &mut Cx<'_>, table: &Table, datum: Datum<'_>) -> SqlResult<Value> {
    let (kind, datum) = match datum {
        Datum::External(pointer) => (COMPRESSED_OUT_OF_LINE, toast_fetch_datum(cx, table, pointer)?),
        datum => (COMPRESSED_IN_LINE, datum),
    };
    Ok(Value::Bytes(match datum {
        Datum::Compressed(data) => [&[kind], &*data].concat().into(),
        Datum::Short(_) => [SHORT_HEADER].into(),
        _ => [UNCOMPRESSED].into(),
    }))
}

/// What a query tells an INSERT about one row, beside its values.
#[derive(Clone, Debug, Default, Hash)]
pub(super) struct RowForm {
    /// The form of each value, by the position of its column. It may be empty.
    forms: Vec<Value>,
    /// If the row is a copy of a whole tuple, how many columns that has.
    pub(super) width: Option<usize>,
    /// Whether it has been formed for another partition.
    pub(super) is_moved: bool,
}

impl RowForm {
    /// That of a `row` of `query`. The target's `columns` are in terms of its outputs.
    pub(super) fn new(query: &SelectPlan, columns: &[Scalar], row: &[Value]) -> Self {
        let (forms, layout) = row[query.select.projection.columns.len()..].split_at(query.copied.len());
        let output_of =
            |column: &Scalar| if let Scalar::Column(output, _) = column { Some(*output) } else { None };
        let form = |column| {
            let at = query.copied.iter().position(|it| Some(*it) == output_of(column));
            at.map_or(Value::Null, |at| forms[at].clone())
        };
        let is_identity = || columns.iter().enumerate().all(|(at, column)| output_of(column) == Some(at));
        Self {
            forms: if forms.is_empty() { Vec::new() } else { columns.iter().map(form).collect() },
            width: layout.first().and_then(Value::as_int).filter(|_| is_identity()).map(|it| it as usize),
            is_moved: false,
        }
    }

    /// That of a `tuple` of `table` which is to move to another partition.
    pub(super) fn of_tuple(cx: &mut Cx<'_>, table: &Table, tuple: HeapTuple<'_>) -> SqlResult<Self> {
        let forms = tuple.datums(&table.attributes).map(|datum| form_of(cx, table, datum));
        Ok(Self { forms: forms.collect::<SqlResult<_>>()?, width: None, is_moved: true })
    }

    fn kind(&self, position: usize) -> Option<(&u8, &[u8])> {
        self.forms.get(position)?.as_bytes()?.split_first()
    }

    /// What the `column` at `position` stores, if that is compressed.
    pub(super) fn compressed_datum(&self, position: usize, column: &Column) -> Option<Datum<'_>> {
        match self.kind(position)? {
            (&UNCOMPRESSED | &SHORT_HEADER, _) => None,
            (&COMPRESSED_OUT_OF_LINE, _) if column.storage == Storage::Plain => None,
            (_, data) => Some(Datum::Compressed(data.into())),
        }
    }

    pub(super) fn had_short_header(&self, position: usize) -> bool {
        matches!(self.kind(position), Some((&SHORT_HEADER, _)))
    }
}

/// `tlist_matches_tupdesc`: whether `select` needs no projection to give rows for `targets` from those of `table`.
pub(super) fn hands_on_tuples(select: &BoundSelect, table: &Table, targets: &[(&str, Type)]) -> bool {
    let outputs = &select.projection.values;
    let is_as_stored = |(at, column): (usize, &Column)| {
        outputs[at] == Scalar::Column(at, column.ty) && column.missing.is_null() && !column.is_dropped
    };
    [outputs.len(), targets.len()] == [table.columns.len(); 2]
        && !outputs.is_empty()
        && select.grouping.is_none()
        && !select.numbered
        && table.columns.iter().enumerate().all(is_as_stored)
        && select.order.iter().all(|key| outputs.contains(&key.value))
}

fn column_form(position: usize) -> Option<Scalar> {
    Some(Scalar::Stored(StoredProperty::Form, position))
}

/// The form of a group's key, which is its first row's. It is added to the group as one more aggregate.
fn key_form(grouping: &mut Grouping, position: usize) -> Option<Scalar> {
    let args = vec![grouping.keys.get(position)?.trace_source(&mut column_form)?];
    let function = AggregateFunction::AnyValue;
    grouping.aggregates.push(Aggregate {
        function,
        args,
        distinct: false,
        order: Vec::new(),
        filter: None,
        ty: Type::Bytea,
    });
    Some(Scalar::Column(grouping.keys.len() + grouping.aggregates.len() - 1, Type::Bytea))
}

/// Appends to the select list the form of each output that may be a stored value, and says which outputs those are.
pub(super) fn project_forms(select: &mut BoundSelect) -> Vec<usize> {
    let mut copied = Vec::new();
    for at in 0..select.projection.values.len() {
        let output = &select.projection.values[at];
        let form = match &mut select.grouping {
            None => output.trace_source(&mut column_form),
            // The row's number comes after the aggregates, so there can be no more of them.
            Some(_) if select.numbered => None,
            Some(grouping) => output.trace_source(&mut |position| key_form(grouping, position)),
        };
        copied.extend(form.is_some().then_some(at));
        select.projection.values.extend(form);
    }
    copied
}
