//! Reading a table to fill a new index.
//!
//! A chain gets one entry, under its root's TID but with its last version's key. Earlier versions may have
//! other keys: the chain is then "broken" for this index, and snapshots that see them must not use it.

use heapsim_page::{BlockNumber, ItemPointer, OffsetNumber, TransactionId};
use heapsim_scenario::{IndexMethod, SqlError, SqlResult};

use super::brin::{Bound, BrinBuild};
use super::gist::{GistEntry, gist_build};
use super::list::list_insert;
use super::{form_index_datum, values_of};
use crate::btree::{BuildEntry, bt_load, index_form_tuple};
use crate::heap::{
    formed_tuple, has_outlived_its_chunks, heap_fetch, heap_prune_satisfies_vacuum, page_chains,
    page_collect_tuples, visit_page,
};
use crate::model::{Caller, ChainLink};
use crate::xact::{Liveness, Snapshot, get_oldest_non_removable_xid};
use crate::{Cx, Index, PinRole, Table};

/// A version to index.
#[derive(Clone, Debug, Hash)]
pub struct Indexable {
    /// What its entry names: in PostgreSQL, the root of its chain.
    pub root: ItemPointer,
    /// Where the version is.
    pub tid: ItemPointer,
    /// Its tuple.
    pub tuple: Vec<u8>,
}

/// What a build has read and not yet stored.
#[derive(Clone, Debug, Hash)]
pub enum Build {
    /// The tuples to sort.
    Btree(Vec<BuildEntry>),
    /// The entries so far.
    Gist(Vec<GistEntry>),
    /// The range being summarized.
    Brin(Box<BrinBuild>),
    /// Hash and GIN store each row as it comes.
    List,
}

/// The tuples of a page that `snapshot` sees, read as a sequential scan would.
pub fn visible_tids(
    cx: &mut Cx<'_>,
    table: &Table,
    block: BlockNumber,
    snapshot: &Snapshot,
) -> SqlResult<Vec<ItemPointer>> {
    let mut visible = Vec::new();
    cx.atomically(|cx| visit_page(cx, PinRole::Page, table, block, Caller::IndexBuild))?;
    page_collect_tuples(cx, table, block, snapshot, true, &mut visible);
    cx.unpin(PinRole::Page);
    Ok(visible.into_iter().map(|offset| ItemPointer::new(block, offset)).collect())
}

fn to_indexable(
    cx: &Cx<'_>,
    table: &Table,
    tid: ItemPointer,
    roots: &[Option<OffsetNumber>],
) -> SqlResult<Indexable> {
    let orphan = || {
        SqlError::internal(format!(
            "failed to find parent tuple for heap-only tuple at {tid} in table \"{}\"",
            table.name
        ))
    };
    let root = ItemPointer::new(tid.block, roots[tid.offset.index()].ok_or_else(orphan)?);
    Ok(Indexable { root, tid, tuple: heap_fetch(cx, table, tid)?.bytes().to_vec() })
}

/// The versions of a page that `snapshot` sees.
pub fn indexable_by(
    cx: &mut Cx<'_>,
    table: &Table,
    index: &Index,
    block: BlockNumber,
    snapshot: &Snapshot,
) -> SqlResult<Vec<Indexable>> {
    let visible = visible_tids(cx, table, block, snapshot)?;
    let roots = cx.model().entry_points(&page_chains(cx, table, block), index);
    visible.into_iter().map(|tid| to_indexable(cx, table, tid, &roots)).collect()
}

/// Begins to fill `index`.
pub fn start_build(cx: &Cx<'_>, table: &Table, index: &Index) -> Build {
    match index.method {
        IndexMethod::Btree => Build::Btree(Vec::new()),
        IndexMethod::Gist => Build::Gist(Vec::new()),
        IndexMethod::Brin => Build::Brin(Box::new(BrinBuild::new(cx.end_of(table.file)))),
        IndexMethod::Hash | IndexMethod::Gin => Build::List,
    }
}

/// Takes a version into a build.
pub fn feed_build(
    cx: &mut Cx<'_>,
    table: &Table,
    index: &Index,
    row: &Indexable,
    alive: bool,
    build: &mut Build,
) -> SqlResult<()> {
    let size = cx.block_size();
    let fed = form_index_datum(cx, table, index, formed_tuple(&row.tuple), |cx, datums| {
        match build {
            Build::Btree(entries) => {
                entries.push(BuildEntry { tuple: index_form_tuple(size, index, datums, row.root)?, alive })
            }
            Build::Gist(entries) => entries.push(GistEntry::new(size, index, datums, row.root)?),
            Build::Brin(ranges) => ranges.add(cx, index, &Bound::of(index, &datums[0]), row.root.block)?,
            Build::List => list_insert(cx, index, &values_of(index, datums), row.root)?,
        }
        Ok(())
    });
    fed.map(drop)
}

/// Stores what the build still holds.
pub fn finish_build(cx: &mut Cx<'_>, table: &Table, index: &Index, build: &mut Build) -> SqlResult<()> {
    match build {
        Build::Btree(entries) => bt_load(cx, table, index, std::mem::take(entries)),
        Build::Gist(entries) => gist_build(cx, index, entries),
        Build::Brin(ranges) => ranges.finish(cx, index),
        Build::List => Ok(()),
    }
}

/// Judges the tuple at `tid` for a build whose `OldestXmin` is `horizon`, if there is one.
pub(crate) fn liveness_for_build(
    cx: &mut Cx<'_>,
    table: &Table,
    tid: ItemPointer,
    horizon: TransactionId,
) -> SqlResult<Option<(ChainLink, Liveness)>> {
    let Some((link, liveness)) = heap_prune_satisfies_vacuum(cx, table.file, tid, horizon) else {
        return Ok(None);
    };
    let is_beyond_use =
        liveness == Liveness::RecentlyDead && has_outlived_its_chunks(cx, table, tid, horizon)?;
    Ok(Some((link, if is_beyond_use { Liveness::Dead } else { liveness })))
}

/// `heapam_index_build_range_scan`: indexes every version that someone may see, and says whether it met a broken chain.
pub fn index_build(cx: &mut Cx<'_>, table: &Table, index: &Index) -> SqlResult<bool> {
    let horizon = get_oldest_non_removable_xid(cx, table.file);
    let mut entries = 0;
    let (mut build, mut broken) = (start_build(cx, table, index), false);
    for block in (0..cx.end_of(table.file).0).map(BlockNumber) {
        let roots = cx.model().entry_points(&page_chains(cx, table, block), index);
        for tid in cx.page(table.file, block).offsets().map(|offset| ItemPointer::new(block, offset)) {
            let Some((link, liveness)) = liveness_for_build(cx, table, tid, horizon)? else { continue };
            if liveness == Liveness::Dead {
                continue;
            }
            let alive = matches!(liveness, Liveness::Live | Liveness::InsertInProgress);
            if !alive && link.is_hot_updated() {
                broken = true;
            } else {
                feed_build(cx, table, index, &to_indexable(cx, table, tid, &roots)?, alive, &mut build)?;
                entries += 1;
            }
        }
    }
    finish_build(cx, table, index, &mut build)?;
    index_update_stats(cx, table, index, entries);
    Ok(broken)
}

/// `index_update_stats`, as it is without autovacuum. It writes `pg_class` in place, so other backends hear of a table's first index
/// at once, even if that is rolled back.
pub fn index_update_stats(cx: &mut Cx<'_>, table: &Table, index: &Index, entries: i64) {
    let pages = cx.end_of(index.file).0;
    crate::report_tuples(cx, index.oid, |it| (it.pages, it.live) = (pages, entries));
    if !cx.db.storage.stats(table.file).has_index {
        cx.db.storage.stats_mut(table.file).has_index = true;
        cx.invalidate(table.file);
    }
}
