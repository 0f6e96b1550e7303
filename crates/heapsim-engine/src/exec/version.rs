//! Forming the tuple for a new row or a new version.

use heapsim_page::{Attribute, Datum, HeapTuple, HeapTupleBuilder, ItemPointer};
use heapsim_scenario::{ColumnSet, Operation, Scalar, SqlError, SqlResult, Value};
use heapsim_storage::heap::{
    HeapUpdate, NewVersion, datum_of, formed_tuple, heap_determine_columns_info, heap_fetch, missing_datum,
    peek_row, read_columns, relevant_changes, stored_datum,
};
use heapsim_storage::{Cx, Fault, PinRole, Table};
use smallvec::SmallVec;

use super::environment::Env;
use super::modify_plan::ModifyPlan;
use super::stored_form::RowForm;
use super::trigger::{When, fire, row_at};
use crate::ddl::fits_partition;

/// The longest value that an error's description of a row shows in full.
const MAX_SHOWN_BYTES: usize = 64;

/// The new values of the columns that an update changes.
pub(super) type Changes = SmallVec<[(usize, Value); 2]>;

/// The row that a SET list is evaluated over. For ON CONFLICT it ends with `excluded`, whose tuple comes beside it.
pub(super) type SetInput<'a> = (&'a [Value], &'a [u8]);

/// Each column that is set to a stored value, with that value's position in the [`SetInput`]. It is carried over in its
/// stored form, compressed or out of line as it may be.
type Carried = SmallVec<[(usize, usize); 2]>;

/// What a statement could wrongly go by, in place of comparing each row's versions afresh.
#[derive(Clone, Debug, Default, Hash)]
pub(super) struct StaleComparison {
    /// The version of the present row that it first read.
    pub(super) version: Option<ItemPointer>,
    verdict: Option<(ColumnSet, ColumnSet)>,
}

/// [`changed_tuple`], if every column has a fixed width and none is null before or after.
#[inline]
fn patched_tuple(table: &Table, old: HeapTuple<'_>, changes: &[(usize, Value)]) -> Option<Vec<u8>> {
    if table.columns.iter().any(|it| it.is_dropped) {
        return None;
    }
    let mut tuple =
        old.copy_up_to(*table.spots.last().filter(|_| table.spots.len() == table.columns.len())?)?;
    for (column, value) in changes {
        let Datum::Fixed(word) = datum_of(table.columns[*column].ty, value) else { return None };
        table.spots[*column].write(&mut tuple, word);
    }
    Some(tuple)
}

/// A tuple like `old` but for `changes`, which include the columns that are `carried`.
#[inline(never)]
fn changed_tuple(
    table: &Table,
    old: HeapTuple<'_>,
    changes: &[(usize, Value)],
    carried: &[(usize, usize)],
    excluded: &[u8],
) -> Vec<u8> {
    let (mut builder, mut stored) = (HeapTupleBuilder::new(old.data().len()), old.datums(&table.attributes));
    for (position, (column, &attribute)) in table.columns.iter().zip(&table.attributes).enumerate() {
        let kept = stored.next().filter(|_| !column.is_dropped).or(column.is_dropped.then_some(Datum::Null));
        let Some((_, value)) = changes.iter().find(|it| it.0 == position) else {
            builder.push(attribute, &kept.unwrap_or_else(|| missing_datum(column)));
            continue;
        };
        let stored = carried.iter().find(|it| it.0 == position).and_then(|&(_, source)| {
            let Some(source) = source.checked_sub(table.scope.len()) else {
                return Some(stored_datum(table, old, source));
            };
            // The short headers of the proposed tuple were made for it, and its other values are as they came.
            Some(stored_datum(table, formed_tuple(excluded), source))
                .filter(|it| matches!(it, Datum::Compressed(_)))
        });
        builder.push(attribute, &stored.unwrap_or_else(|| datum_of(column.ty, value)));
    }
    builder.finish()
}

/// `ExecConstraints`
#[inline]
fn exec_constraints(cx: &mut Cx<'_>, table: &Table, tuple: &[u8]) -> SqlResult<()> {
    if let Some(bitmap) = formed_tuple(tuple).null_bitmap() {
        check_not_null(cx, table, tuple, bitmap)?;
    }
    if table.partition.is_none() && table.extras.checks.is_empty() {
        Ok(())
    } else {
        exec_rel_check(cx, table, tuple)
    }
}

/// The values of a tuple that has been formed.
pub(super) fn values_in(
    cx: &mut Cx<'_>,
    table: &Table,
    tuple: &[u8],
    wanted: ColumnSet,
) -> SqlResult<Vec<Value>> {
    let mut row = vec![Value::Null; table.columns.len()];
    read_columns(cx, table, formed_tuple(tuple), wanted, &mut row).map(|()| row)
}

/// `ExecRelCheck`, and then `ExecPartitionCheck`.
fn exec_rel_check(cx: &mut Cx<'_>, table: &Table, tuple: &[u8]) -> SqlResult<()> {
    let inputs = table
        .extras
        .checks
        .iter()
        .fold(table.partition.iter().map(|it| it.column).collect(), |all: ColumnSet, it| {
            all | it.condition.columns()
        });
    let row = values_in(cx, table, tuple, inputs)?;
    let mut violated = (!fits_partition(cx, table, &row)).then(|| "partition constraint".to_owned());
    for check in &table.extras.checks {
        if check.condition.eval(&row, &mut Env::new(cx))? == Value::Bool(false) {
            violated = Some(format!("check constraint \"{}\"", check.name));
            break;
        }
    }
    let Some(constraint) = violated else { return Ok(()) };
    Err(SqlError::new(format!("new row for relation \"{}\" violates {constraint}", table.name))
        .with_detail(failing_row(cx, table, tuple)?))
}

fn failing_row(cx: &mut Cx<'_>, table: &Table, tuple: &[u8]) -> SqlResult<String> {
    let row = values_in(cx, table, tuple, table.live_columns().collect())?;
    let shown = table.live_columns().map(|at| {
        let text = if row[at].is_null() { "null".into() } else { table.columns[at].ty.format(&row[at]) };
        if text.len() > MAX_SHOWN_BYTES {
            format!("{}...", &text[..text.floor_char_boundary(MAX_SHOWN_BYTES)])
        } else {
            text
        }
    });
    Ok(format!("Failing row contains ({}).", shown.collect::<Vec<_>>().join(", ")))
}

fn check_not_null(cx: &mut Cx<'_>, table: &Table, tuple: &[u8], bitmap: &[u8]) -> SqlResult<()> {
    let mut columns = table.columns.iter().enumerate();
    let Some((_, column)) =
        columns.find(|(at, column)| column.not_null && bitmap[at / 8] >> (at % 8) & 1 == 0)
    else {
        return Ok(());
    };

    let message = format!(
        "null value in column \"{}\" of relation \"{}\" violates not-null constraint",
        column.name, table.name
    );
    Err(SqlError::new(message).with_detail(failing_row(cx, table, tuple)?))
}

/// A tuple of `values`, in which those may have a short header whose position `packs` accepts.
fn build_tuple(table: &Table, values: &[Value], form: &RowForm, packs: impl Fn(usize) -> bool) -> Vec<u8> {
    let mut builder = HeapTupleBuilder::new(size_of::<u64>() * values.len());
    for (at, (column, value)) in table.columns.iter().zip(values).enumerate() {
        let attribute = Attribute { packable: packs(at), ..table.attributes[at] };
        match form.compressed_datum(at, column) {
            Some(datum) => builder.push(attribute, &datum),
            None => builder.push(attribute, &datum_of(column.ty, value)),
        }
    }
    builder.finish()
}

/// The tuple for a new row. INSERT forms it from its query's types, which know nothing of
/// `STORAGE PLAIN`, so it always `packs` short values. COPY does not.
pub(super) fn form_row(
    cx: &mut Cx<'_>,
    table: &Table,
    values: &[Value],
    form: &RowForm,
    packs: bool,
) -> SqlResult<Vec<u8>> {
    let tuple = build_tuple(table, values, form, |at| {
        table.attributes[at].packable || if form.is_moved { form.had_short_header(at) } else { packs }
    });
    exec_constraints(cx, table, &tuple)?;
    let Some(width) = form.width else { return Ok(tuple) };
    // On 18.6 the nulls that the tuple leaves out then read as that default.
    if table.columns[width..].iter().any(|column| !column.missing.is_null()) {
        return Err(SqlError::unsupported(
            "copying a row that is older than a column into a table that got the column with a default",
        ));
    }
    let copy = build_tuple(table, &values[..width], form, |at| form.had_short_header(at));
    // TOAST forms a tuple anew.
    Ok(if copy.len() > cx.block_size().toast_threshold() { tuple } else { copy })
}

/// Applies the SET list and then the triggers to the version at `tid`, whose values are in `row`.
#[inline]
pub(super) fn form_update(
    cx: &mut Cx<'_>,
    plan: &ModifyPlan,
    tid: ItemPointer,
    (row, excluded): SetInput<'_>,
    memory: &mut StaleComparison,
    changes: &mut Changes,
) -> SqlResult<Formed> {
    let table = &*plan.table;
    cx.pin(PinRole::OldSlot, table.file, tid.block);
    let mut carried = Carried::new();
    for (column, value) in &plan.set {
        if matches!(value, Scalar::Column(source, _) if source == column) {
            continue;
        }
        let env = &mut Env::on_row(cx, table, row);
        changes.push((*column, value.eval(row, env)?));
        if let Some(source) = value.source_column(row, env)? {
            carried.push((*column, source));
        }
    }
    if let Some(assignments) = &plan.triggers {
        exec_br_update_triggers(cx, table, assignments, tid, changes, &mut carried)?;
        if plan.has_events && !fire_before_update(cx, table, tid, changes, &mut carried)? {
            return Ok(Formed::Nothing);
        }
    }
    let old = heap_fetch(cx, table, tid)?;
    // Forming a tuple anew can give a varlena another header, which makes it differ.
    let (tuple, may_differ) = match patched_tuple(table, old, changes) {
        Some(tuple) => (tuple, changes.iter().map(|it| it.0).collect()),
        None => (changed_tuple(table, old, changes, &carried, excluded), ColumnSet::ALL),
    };
    let indexed = table.hot_blocking | table.summarized;
    let modified = heap_determine_columns_info(table, indexed & may_differ, old, formed_tuple(&tuple));
    if !plan.routes.is_empty() {
        let values = values_in(cx, table, &tuple, table.live_columns().collect())?;
        if !fits_partition(cx, table, &values) {
            return Ok(Formed::Elsewhere(
                (values, RowForm::of_tuple(cx, table, formed_tuple(&tuple))?).into(),
            ));
        }
    }
    exec_constraints(cx, table, &tuple)?;
    let (modified, relevant) = compare_versions(cx, plan, tid, &tuple, modified, memory)?;
    let new = NewVersion { tuple, targets: plan.targets, modified, relevant };
    Ok(Formed::Version(Box::new(HeapUpdate::new(table, tid, new))))
}

/// What an update makes of a row.
pub(super) enum Formed {
    Version(Box<HeapUpdate>),
    /// These values, which belong in another partition.
    Elsewhere(Box<(Vec<Value>, RowForm)>),
    /// A trigger has turned the change down.
    Nothing,
}

/// Lets the triggers that are whole functions change the new row, and says whether it is to be stored.
#[inline(never)]
fn fire_before_update(
    cx: &mut Cx<'_>,
    table: &Table,
    tid: ItemPointer,
    changes: &mut Changes,
    carried: &mut Carried,
) -> SqlResult<bool> {
    let old = row_at(cx, table, tid)?;
    let mut given = old.clone();
    changes.iter().for_each(|(column, value)| given[*column] = value.clone());
    let Some(new) =
        fire(&mut Env::new(cx), table, Operation::Update, When::BeforeRow, Some(&old), Some(given.clone()))?
    else {
        return Ok(false);
    };
    for (column, value) in new.into_iter().enumerate().filter(|(at, value)| *value != given[*at]) {
        changes.retain(|it| it.0 != column);
        carried.retain(|it| it.0 != column);
        changes.push((column, value));
    }
    Ok(true)
}

/// `ExecBRUpdateTriggers`
#[inline(never)]
fn exec_br_update_triggers(
    cx: &mut Cx<'_>,
    table: &Table,
    assignments: &[(usize, Scalar)],
    tid: ItemPointer,
    changes: &mut Changes,
    carried: &mut Carried,
) -> SqlResult<()> {
    let mut old = vec![Value::Null; table.scope.len()];
    // Only what the body reads is fetched, since reading a long value can prune its TOAST table.
    let width = table.columns.len();
    let inputs = |columns_of: fn(&Scalar) -> ColumnSet| -> ColumnSet {
        assignments
            .iter()
            .flat_map(|(_, value)| columns_of(value).iter())
            .map(|column| column % width)
            .collect()
    };
    let read = inputs(Scalar::columns);
    peek_row(cx, table, tid, read, read - inputs(Scalar::detoasted_columns), &mut old)?;
    let mut both = [&old[..width], &old[..width]].concat();
    changes.iter().for_each(|(column, value)| both[*column] = value.clone());
    for (column, value) in assignments {
        let source = value.source_column(&both, &mut Env::new(cx))?.and_then(|source| {
            let is_changed = changes.iter().any(|it| it.0 == source);
            if is_changed {
                carried.iter().find(|it| it.0 == source).map(|it| it.1)
            } else {
                Some(source % width)
            }
        });
        both[*column] = value.eval(&both, &mut Env::new(cx))?;
        changes.retain(|(it, _)| it != column);
        carried.retain(|(it, _)| it != column);
        carried.extend(source.map(|source| (*column, source)));
        changes.push((*column, both[*column].clone()));
    }
    Ok(())
}

/// Given the indexed columns in which `new` differs from the version at `tid`, gives those and the ones that count.
#[inline]
fn compare_versions(
    cx: &mut Cx<'_>,
    plan: &ModifyPlan,
    mut tid: ItemPointer,
    new: &[u8],
    mut modified: ColumnSet,
    earlier: &mut StaleComparison,
) -> SqlResult<(ColumnSet, ColumnSet)> {
    let table = &*plan.table;
    if cx.has_fault(Fault::UpdateComparesFirstVersion) {
        tid = *earlier.version.get_or_insert(tid);
        modified = heap_determine_columns_info(
            table,
            table.hot_blocking | table.summarized,
            heap_fetch(cx, table, tid)?,
            formed_tuple(new),
        );
    }
    let relevant = relevant_changes(cx, table, (tid, new), modified, &plan.set, plan.triggers.is_some())?;
    let verdict = (modified, relevant);
    Ok(if cx.has_fault(Fault::UpdateReusesVerdict) {
        *earlier.verdict.get_or_insert(verdict)
    } else {
        verdict
    })
}
