//! TOAST: compressing long values and moving them to a table of chunks.
//!
//! The TOAST table is an ordinary heap with an ordinary btree. Work on it is part of the step that changes
//! or reads the owning tuple, which is locked or visible throughout.

use std::sync::Arc;

use heapsim_page::{
    CommandId, Datum, HeapTuple, Infomask, ItemPointer, Oid, ToastPointer, TransactionId, TupleHeader,
    maxalign,
};
use heapsim_scenario::{LockMode, SqlError, SqlResult, Storage, Value};

use super::delete::HeapDelete;
use super::insert::{InsertOptions, heap_abort_speculative, heap_insert};
use super::row::{damaged, datum_of, heap_fetch, stored_datums};
use crate::access::{index_lookup, peek_index_tids};
use crate::btree::{BtreeInsert, UniqueCheck, index_form_tuple};
use crate::heap::heap_prune_satisfies_vacuum;
use crate::xact::Liveness;
use crate::xact::TupleVisibility;
use crate::{Bug, Cx, Event, Index, LockTag, Mark, Table};

/// A value no longer than a pointer is never worth touching.
const MIN_CANDIDATE_SIZE: usize = maxalign(ToastPointer::SIZE);

/// A tuple's values while it is being made to fit.
struct ToastTupleContext<'a> {
    table: &'a Table,
    datums: Vec<Datum<'a>>,
    tried_compression: Vec<bool>,
    header_size: usize,
}

impl ToastTupleContext<'_> {
    /// The longest value that could be compressed or moved, if the tuple is longer than `target`.
    fn next_victim(&self, target: usize, main: bool, to_compress: bool) -> Option<usize> {
        if self.header_size + Datum::data_size(&self.table.attributes, &self.datums) <= target {
            return None;
        }
        let sizes = self.datums.iter().enumerate().filter_map(|(column, datum)| {
            let eligible = match self.table.columns[column].storage {
                Storage::Plain => false,
                Storage::Main => main,
                Storage::Extended | Storage::External => !main,
            };
            let spent =
                to_compress && (self.tried_compression[column] || matches!(datum, Datum::Compressed(_)));
            let size =
                datum.varlena_size().filter(|&size| eligible && !spent && size > MIN_CANDIDATE_SIZE)?;
            Some((size, std::cmp::Reverse(column)))
        });
        sizes.max().map(|(_, column)| column.0)
    }

    fn compress(&mut self, cx: &mut Cx<'_>, column: usize) {
        self.tried_compression[column] = true;
        if self.table.columns[column].storage != Storage::External
            && let Some(compressed) = self.datums[column].compress()
        {
            cx.mark(Mark::ValueCompressed);
            self.datums[column] = compressed;
        }
    }
}

#[inline]
pub(super) fn needs_toast(cx: &Cx<'_>, tuple: HeapTuple<'_>) -> bool {
    tuple.bytes().len() > cx.block_size().toast_threshold() || tuple.header().has(Infomask::HASEXTERNAL)
}

/// The tuple to store in place of `new`, if TOAST has anything to do. When it replaces the version at
/// `old`, the values that they share stay where they are and the rest of the old ones are deleted.
pub(super) fn heap_toast_insert_or_update(
    cx: &mut Cx<'_>,
    table: &Table,
    new: HeapTuple<'_>,
    old: Option<ItemPointer>,
    options: InsertOptions,
) -> SqlResult<Option<Vec<u8>>> {
    let mut obsolete = old.map_or(Ok(Vec::new()), |tid| pointers_of(cx, table, tid))?;
    let mut datums = stored_datums(table, new);
    for (column, datum) in datums.iter_mut().enumerate() {
        let Datum::External(pointer) = *datum else { continue };
        match obsolete.iter().position(|it| *it == (column, pointer)) {
            Some(shared) => drop(obsolete.remove(shared)),
            // Chunks belong to one column of one row, so a value from elsewhere is copied.
            None => *datum = toast_copy_datum(cx, table, pointer, table.columns[column].storage)?,
        }
    }
    let mut bytes =
        toast_to_fit(cx, table, datums, |cx, toast, _, datum| toast_save_datum(cx, toast, datum, options))?;
    let (mut header, formed) = (new.header(), HeapTuple::new(&bytes).expect("a formed tuple").header());
    header.infomask.set(Infomask::HASEXTERNAL, formed.has(Infomask::HASEXTERNAL));
    header.write(&mut bytes);
    for (_, pointer) in obsolete {
        toast_delete_datum(cx, table, pointer, options.cid, false)?;
    }
    Ok(Some(bytes))
}

/// A tuple of `datums`, with as many compressed or moved as it takes. `save` stores out of line the value of a column.
pub(super) fn toast_to_fit(
    cx: &mut Cx<'_>,
    table: &Table,
    datums: Vec<Datum<'_>>,
    mut save: impl FnMut(&mut Cx<'_>, &Arc<Table>, usize, &Datum<'_>) -> SqlResult<Datum<'static>>,
) -> SqlResult<Vec<u8>> {
    let header_size = HeapTuple::header_size(&datums);
    let mut tuple =
        ToastTupleContext { table, tried_compression: vec![false; datums.len()], datums, header_size };
    let (target, last_resort) = (cx.block_size().toast_threshold(), cx.block_size().max_heap_tuple_size());
    while let Some(column) = tuple.next_victim(target, false, true) {
        tuple.compress(cx, column);
        let too_long_alone = tuple.datums[column].varlena_size() > Some(target - header_size);
        if let Some(toast) = table.toast.as_ref().filter(|_| too_long_alone) {
            tuple.datums[column] = save(cx, toast, column, &tuple.datums[column])?;
        }
    }
    while let Some((toast, column)) = table.toast.as_ref().zip(tuple.next_victim(target, false, false)) {
        tuple.datums[column] = save(cx, toast, column, &tuple.datums[column])?;
    }
    while let Some(column) = tuple.next_victim(target, true, true) {
        tuple.compress(cx, column);
    }
    while let Some((toast, column)) = table.toast.as_ref().zip(tuple.next_victim(last_resort, true, false)) {
        tuple.datums[column] = save(cx, toast, column, &tuple.datums[column])?;
    }
    Ok(HeapTuple::form(&table.attributes, &tuple.datums))
}

fn pointers_of(cx: &Cx<'_>, table: &Table, tid: ItemPointer) -> SqlResult<Vec<(usize, ToastPointer)>> {
    let tuple = heap_fetch(cx, table, tid)?;
    let attributes = if tuple.header().has(Infomask::HASEXTERNAL) { &table.attributes[..] } else { &[] };
    let pointers = tuple.datums(attributes).enumerate().filter_map(|(column, datum)| match datum {
        Datum::External(pointer) => Some((column, pointer)),
        _ => None,
    });
    Ok(pointers.collect())
}

/// Whether a recently dead version is to be taken for dead, because one of its out-of-line values is dead or gone.
///
/// That happens if a later version shared the value and was deleted by an older xid, or if the horizon has moved back, as when a
/// standby's feedback arrives. No snapshot sees such a version, but PostgreSQL 18.6 goes on to read it.
pub(crate) fn has_outlived_its_chunks(
    cx: &mut Cx<'_>,
    table: &Table,
    tid: ItemPointer,
    horizon: TransactionId,
) -> SqlResult<bool> {
    let Some(toast) = table.toast.as_ref().filter(|_| !cx.rules.has_bug(Bug::ToastGoneBeforeItsRow)) else {
        return Ok(false);
    };
    for (_, pointer) in pointers_of(cx, table, tid)? {
        let chunks = peek_chunks(cx, table, toast, pointer)?;
        // Any read of its page may prune a chunk that is dead.
        let is_dead = |&chunk| {
            matches!(heap_prune_satisfies_vacuum(cx, toast.file, chunk, horizon), Some((_, Liveness::Dead)))
        };
        if chunks.iter().any(is_dead) || join_chunks(cx, toast, pointer, &chunks)?.is_none() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Deletes or withdraws the chunks of the version at `tid`.
pub(super) fn heap_toast_delete(
    cx: &mut Cx<'_>,
    table: &Table,
    tid: ItemPointer,
    cid: CommandId,
    withdraw: bool,
) -> SqlResult<()> {
    let pointers = pointers_of(cx, table, tid)?;
    pointers.into_iter().try_for_each(|(_, pointer)| toast_delete_datum(cx, table, pointer, cid, withdraw))
}

/// A writer's lock keeps VACUUM from shortening the TOAST table. Nobody holds a stronger one for longer
/// than a step, so there is never a wait.
fn lock_toast_for_writing(cx: &mut Cx<'_>, toast: &Table) {
    let is_granted = cx.try_lock(LockTag::Table(toast.oid), LockMode::RowExclusive);
    assert!(is_granted);
}

pub(super) fn toast_save_datum(
    cx: &mut Cx<'_>,
    toast: &Arc<Table>,
    datum: &Datum<'_>,
    options: InsertOptions,
) -> SqlResult<Datum<'static>> {
    cx.db.counters.last_toast_value += 1;
    toast_save_datum_as(cx, toast, datum, Oid(cx.db.counters.last_toast_value), options)
}

/// Stores `datum` in chunks whose `chunk_id` is `value`.
pub(super) fn toast_save_datum_as(
    cx: &mut Cx<'_>,
    toast: &Arc<Table>,
    datum: &Datum<'_>,
    value: Oid,
    options: InsertOptions,
) -> SqlResult<Datum<'static>> {
    cx.mark(Mark::ValueToasted);
    lock_toast_for_writing(cx, toast);
    // `GetNewOidWithIndex` locks the index afresh for each value.
    cx.accept_invalidations();
    let (bytes, raw_size): (&[u8], _) = match datum {
        Datum::Compressed(bytes) => (bytes, bytes.first_chunk().map_or(0, |size| u32::from_le_bytes(*size))),
        Datum::Plain(bytes) => (bytes, bytes.len() as u32),
        Datum::Short(bytes) => (bytes, bytes.len() as u32),
        _ => unreachable!("only a varlena that is in line is a victim"),
    };

    for (number, chunk) in bytes.chunks(cx.block_size().toast_chunk_size()).enumerate() {
        let values = [Value::Int(value.0.into()), Value::Int(number as i64), Value::Bytes(chunk.into())];
        let datums: Vec<_> =
            toast.columns.iter().zip(&values).map(|(column, it)| datum_of(column.ty, it)).collect();
        let mut tuple = HeapTuple::form(&toast.attributes, &datums);
        let tid = heap_insert(cx, toast, &mut tuple, &values, options)?;
        let index = &toast.indexes[0];
        let mut insert =
            BtreeInsert::new(index, index_form_tuple(cx.block_size(), index, &datums[..2], tid)?, tid, false);
        cx.atomically(|cx| insert.run(cx, toast, index, UniqueCheck::Enforce))?;
        cx.emit(Event::Indexed { table: toast, tid });
    }
    Ok(Datum::External(ToastPointer {
        raw_size: raw_size + 4,
        stored_size: bytes.len() as u32,
        value,
        table: toast.oid,
    }))
}

/// The index of `table`'s TOAST table. A reader keeps no lock on that, so a REINDEX may have replaced it since the query began.
fn toast_index(cx: &Cx<'_>, table: &Table, toast: &Table) -> Arc<Index> {
    let known = &toast.indexes[0];
    let present = || Some(cx.db.catalog.table(cx.id, table.oid)?.toast.as_ref()?.indexes[0].clone());
    cx.db.storage.get(known.file).is_none().then(present).flatten().unwrap_or_else(|| known.clone())
}

/// Calls `visit` on each chunk of a value, in order.
fn for_each_chunk(
    cx: &mut Cx<'_>,
    table: &Table,
    pointer: ToastPointer,
    mut visit: impl FnMut(&mut Cx<'_>, &Arc<Table>, ItemPointer) -> SqlResult<()>,
) -> SqlResult<()> {
    let toast = table.toast.as_ref().ok_or_else(|| missing_chunk(table, pointer))?;
    cx.accept_invalidations();
    // Whoever can see the owning tuple can see its chunks, so only failed inserts are skipped.
    let usable = |_: TupleVisibility<'_>, it: &mut TupleHeader| {
        (!it.xmin_invalid() && it.raw_xmin.is_valid()).then_some(())
    };
    let key = [Value::Int(pointer.value.0.into())];
    let index = toast_index(cx, table, toast);
    index_lookup(cx, toast, &index, &key, usable, |cx, tid, ()| visit(cx, toast, tid).map(|()| true))
}

fn toast_delete_datum(
    cx: &mut Cx<'_>,
    table: &Table,
    pointer: ToastPointer,
    cid: CommandId,
    withdraw: bool,
) -> SqlResult<()> {
    for_each_chunk(cx, table, pointer, |cx, toast, tid| {
        lock_toast_for_writing(cx, toast);
        if withdraw {
            return heap_abort_speculative(cx, toast, tid, cid);
        }
        cx.emit(Event::LockRequested { table: toast, tid });
        let outcome = cx.atomically(|cx| HeapDelete::new(tid).run(cx, toast, cid))?;
        outcome.map_err(|_| SqlError::internal("tuple concurrently deleted"))
    })
}

/// Brings a value of `table` back in line. It may still be compressed.
pub fn toast_fetch_datum(cx: &mut Cx<'_>, table: &Table, pointer: ToastPointer) -> SqlResult<Datum<'static>> {
    for_each_chunk(cx, table, pointer, |_, _, _| Ok(()))?;
    toast_peek_datum(cx, table, pointer)
}

/// [`toast_fetch_datum`] for a column with this `storage`. Only a plain one has the value decompressed.
pub(super) fn toast_copy_datum(
    cx: &mut Cx<'_>,
    table: &Table,
    pointer: ToastPointer,
    storage: Storage,
) -> SqlResult<Datum<'static>> {
    let datum = toast_fetch_datum(cx, table, pointer)?;
    if storage != Storage::Plain {
        return Ok(datum);
    }
    Ok(Datum::Plain(datum.payload().ok_or_else(damaged)?.into_owned().into()))
}

/// [`toast_fetch_datum`] where PostgreSQL would not need the value, so that no page may be pruned.
pub(super) fn toast_peek_datum(
    cx: &mut Cx<'_>,
    table: &Table,
    pointer: ToastPointer,
) -> SqlResult<Datum<'static>> {
    let toast = table.toast.as_ref().ok_or_else(|| missing_chunk(table, pointer))?;
    let chunks = peek_chunks(cx, table, toast, pointer)?;
    let bytes = join_chunks(cx, toast, pointer, &chunks)?.ok_or_else(|| missing_chunk(table, pointer))?;
    Ok(if pointer.is_compressed() { Datum::Compressed(bytes.into()) } else { Datum::Plain(bytes.into()) })
}

fn peek_chunks(
    cx: &mut Cx<'_>,
    table: &Table,
    toast: &Table,
    pointer: ToastPointer,
) -> SqlResult<Vec<ItemPointer>> {
    let index = toast_index(cx, table, toast);
    peek_index_tids(cx, &index, &[Value::Int(pointer.value.0.into())])
}

/// The data of a value's `chunks`, end to end, unless some of it has gone.
fn join_chunks(
    cx: &mut Cx<'_>,
    toast: &Table,
    pointer: ToastPointer,
    chunks: &[ItemPointer],
) -> SqlResult<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    for tid in chunks {
        let tuple = cx.linked_page(toast.file, tid.block)?.heap_tuple(tid.offset);
        let chunk = tuple.and_then(|tuple| tuple.datums(&toast.attributes).nth(2));
        bytes.extend_from_slice(&chunk.as_ref().and_then(Datum::payload).unwrap_or_default());
    }
    Ok((bytes.len() == pointer.stored_size as usize).then_some(bytes))
}

fn missing_chunk(table: &Table, pointer: ToastPointer) -> SqlError {
    SqlError::internal(format!(
        "missing chunk for toast value {} of relation \"{}\"",
        pointer.value, table.name
    ))
}
