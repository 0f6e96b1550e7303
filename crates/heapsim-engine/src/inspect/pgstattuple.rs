//! pgstattuple and pg_freespacemap.

use heapsim_page::{BlockNumber, BtreeFlags, BtreeMeta, ItemPointer, TupleHeader, VmBits};
use heapsim_scenario::{IndexMethod, SqlError, SqlResult, Value};
use heapsim_storage::vacuum::vac_estimate_reltuples;
use heapsim_storage::xact::{DirtyResult, Liveness, TupleVisibility};
use heapsim_storage::{Cx, FileId, IndexState, RelationRef};

use super::locks::Opening;
use super::{int, open_table, size, text_of};

const PAGE_HEADER_BYTES: usize = 24;

/// A share as the extension prints it, with two decimals.
fn rounded(percent: f64) -> Value {
    format!("{percent:.2}").parse::<f64>().unwrap_or(f64::NAN).into()
}

fn percent(part: usize, whole: usize) -> f64 {
    if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 }
}

/// How many tuples there are of some kind, and their bytes.
#[derive(Default)]
struct Tuples {
    count: usize,
    bytes: usize,
}

/// Adds each tuple of a page to the `live` or the `dead`. The test sets hint bits.
fn sort_tuples(
    cx: &mut Cx<'_>,
    file: FileId,
    block: BlockNumber,
    [live, dead]: &mut [Tuples; 2],
    is_live: fn(TupleVisibility<'_>, &mut TupleHeader) -> bool,
) {
    for offset in cx.page(file, block).offsets() {
        if let Some((_, is_live)) = cx.examine(file, ItemPointer::new(block, offset), is_live) {
            let kind = if is_live { &mut *live } else { &mut *dead };
            kind.count += 1;
            kind.bytes += cx.page(file, block).item(offset).map_or(0, <[u8]>::len);
        }
    }
}

pub(super) fn pgstattuple(cx: &mut Cx<'_>, name: &Value) -> SqlResult<Vec<Value>> {
    if let RelationRef::Index(..) = Opening::Relation.open(cx, name)? {
        return Err(SqlError::unsupported("pgstattuple of an index"));
    }
    let table =
        open_table(cx, name, |name| format!("cannot get tuple-level statistics for relation \"{name}\""))?;
    let (end, mut tuples, mut free) = (cx.end_of(table.file), Default::default(), 0);
    for block in (0..end.0).map(BlockNumber) {
        sort_tuples(cx, table.file, block, &mut tuples, |visibility, it| {
            visibility.satisfies_dirty(it) != DirtyResult::Absent
        });
        free += cx.page(table.file, block).exact_free_space();
    }
    let total = end.index() * cx.block_size().bytes();
    let kinds =
        tuples.iter().flat_map(|it| [size(it.count), size(it.bytes), rounded(percent(it.bytes, total))]);
    Ok([size(total)].into_iter().chain(kinds).chain([size(free), rounded(percent(free, total))]).collect())
}

/// `statapprox_heap`, which takes the free space map's word for the pages that are all-visible.
pub(super) fn pgstattuple_approx(cx: &mut Cx<'_>, name: &Value) -> SqlResult<Vec<Value>> {
    let file = open_table(cx, name, |name| format!("relation \"{name}\" is of wrong relation kind"))?.file;
    let (end, page_size, mut tuples) = (cx.end_of(file), cx.block_size().bytes(), <[Tuples; 2]>::default());
    let (mut free, mut scanned) = (0, 0);
    for block in (0..end.0).map(BlockNumber) {
        if cx.db.storage.map_bits(file, block).contains(VmBits::ALL_VISIBLE) {
            let recorded = cx.db.storage.relation(file).fsm().recorded_space(block);
            (tuples[0].bytes, free) = (tuples[0].bytes + page_size - recorded, free + recorded);
        } else {
            (scanned, free) = (scanned + 1, free + cx.page(file, block).exact_free_space());
            sort_tuples(cx, file, block, &mut tuples, |visibility, it| {
                matches!(visibility.satisfies_vacuum_horizon(it), Liveness::Live | Liveness::DeleteInProgress)
            });
        }
    }
    let ([live, dead], total) = (tuples, end.index() * page_size);
    let count = vac_estimate_reltuples(cx.db.storage.relation(file).stats(), end, scanned, live.count as u64)
        .unwrap_or(0.0);
    let share = |part| Value::from(percent(part, total));
    let mut row = vec![size(total), percent(scanned as usize, end.index()).into(), int((count + 0.5) as i64)];
    row.extend([
        size(live.bytes),
        share(live.bytes),
        size(dead.count),
        size(dead.bytes),
        share(dead.bytes),
        size(free),
        share(free),
    ]);
    Ok(row)
}

pub(super) fn pgstatindex(cx: &mut Cx<'_>, name: &Value) -> SqlResult<Vec<Value>> {
    let file = match Opening::Relation.open(cx, name)? {
        RelationRef::Index(_, index) if index.state != IndexState::Valid => {
            return Err(SqlError::new(format!("index \"{}\" is not valid", index.name)));
        }
        RelationRef::Index(table, index)
            if index.method == IndexMethod::Btree && table.partition_key.is_none() =>
        {
            index.file
        }
        _ => return Err(SqlError::new(format!("relation \"{}\" is not a btree index", text_of(name)))),
    };
    let relation = cx.db.storage.relation(file);
    let [mut internal, mut leaves, mut empty, mut deleted, mut room, mut free, mut fragments] = [0; 7];
    for (block, page) in relation.pages().skip(1) {
        let opaque = page.btree_opaque();
        if opaque.flags.contains(BtreeFlags::DELETED) {
            deleted += 1;
        } else if opaque.is_ignored() {
            empty += 1;
        } else if opaque.flags.contains(BtreeFlags::LEAF) {
            (leaves, room, free) =
                (leaves + 1, room + page.special() - PAGE_HEADER_BYTES, free + page.exact_free_space());
            fragments += usize::from(opaque.next.is_some_and(|next| next < block));
        } else {
            internal += 1;
        }
    }
    let meta = cx.linked_page(file, BtreeMeta::BLOCK)?.btree_meta();
    let mut row = vec![
        int(BtreeMeta::VERSION),
        int(meta.level),
        size(relation.end().index() * cx.block_size().bytes()),
        int(meta.root.unwrap_or_default().0),
    ];
    row.extend([internal, leaves, empty, deleted].map(size));
    row.extend(
        [100.0 - free as f64 / room as f64 * 100.0, fragments as f64 / leaves as f64 * 100.0].map(rounded),
    );
    Ok(row)
}

/// `GetRecordedFreeSpace`
pub(super) fn recorded_space(cx: &Cx<'_>, name: &Value, block: BlockNumber) -> SqlResult<usize> {
    match Opening::Relation.open(cx, name)? {
        RelationRef::Table(table) => Ok(cx.db.storage.relation(table.file).fsm().recorded_space(block)),
        RelationRef::Index(..) => Err(SqlError::unsupported("the free space map of an index")),
    }
}
