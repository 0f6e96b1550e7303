//! Reading a table to fill a new index.
//!
//! A chain gets one entry, under its root's TID but with its last version's key. Earlier versions may have
//! other keys: the chain is then "broken" for this index, and snapshots that see them must not use it.

use heapsim_page::{BlockNumber, ItemPointer, OffsetNumber};
use heapsim_scenario::{IndexMethod, SqlError, SqlResult};

use crate::access::values_of;
use crate::btree::{BuildEntry, form_entry};
use crate::context::Cx;
use crate::heap::view;
use crate::storage::PinRole;
use crate::xact::Snapshot;
use crate::{Index, Liveness, Table};

/// A version to index.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Indexable {
    /// What its entry names: in PostgreSQL, the root of its chain.
    pub(crate) root: ItemPointer,
    pub(crate) tid: ItemPointer,
    pub(crate) tuple: Vec<u8>,
}

impl Cx<'_> {
    /// The tuples of a page that `snapshot` sees, read as a sequential scan would.
    pub(super) fn visible_on_page(
        &mut self,
        table: &Table,
        block: BlockNumber,
        snapshot: &Snapshot,
    ) -> SqlResult<Vec<ItemPointer>> {
        let mut visible = Vec::new();
        self.visit_page(PinRole::Page, table, block)?;
        self.collect_visible(table, block, snapshot, true, &mut visible);
        self.unpin(PinRole::Page);
        Ok(visible.into_iter().map(|offset| ItemPointer::new(block, offset)).collect())
    }

    fn indexable(
        &self,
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
        Ok(Indexable { root, tid, tuple: self.tuple(table, tid)?.bytes().to_vec() })
    }

    /// The versions of a page that `snapshot` sees.
    pub(crate) fn indexable_by(
        &mut self,
        table: &Table,
        index: &Index,
        block: BlockNumber,
        snapshot: &Snapshot,
    ) -> SqlResult<Vec<Indexable>> {
        let visible = self.visible_on_page(table, block, snapshot)?;
        let roots = self.model().entry_points(&self.chain(table, block), index);
        visible.into_iter().map(|tid| self.indexable(table, tid, &roots)).collect()
    }

    pub(super) fn start_build(&mut self, table: &Table, index: &Index) -> SqlResult<()> {
        if index.is_summarizing() { self.open_summaries(index, self.end_of(table.file)) } else { Ok(()) }
    }

    /// Takes a version into a build. A btree's entries are gathered to be sorted; other kinds add theirs now.
    pub(super) fn feed_build(
        &mut self,
        table: &Table,
        index: &Index,
        row: &Indexable,
        alive: bool,
        entries: &mut Vec<BuildEntry>,
    ) -> SqlResult<()> {
        let fed = self.with_index_datums(table, index, view(&row.tuple), |cx, datums| match index.method {
            IndexMethod::Btree => form_entry(cx.block_size(), index, datums, row.root)
                .map(|tuple| entries.push(BuildEntry { tuple, alive })),
            IndexMethod::Brin => cx.widen_summary(index, &values_of(index, datums)[0], row.root.block),
            _ => cx.add_to_list(index, &values_of(index, datums), row.root),
        });
        fed.map(drop)
    }

    pub(super) fn finish_build(
        &mut self,
        table: &Table,
        index: &Index,
        entries: Vec<BuildEntry>,
    ) -> SqlResult<()> {
        match index.method {
            IndexMethod::Btree => self.build_btree(table, index, entries),

            _ => Ok(()),
        }
    }

    /// Indexes every version that someone may see, and says whether it met a broken chain.
    pub(super) fn build_index(&mut self, table: &Table, index: &Index) -> SqlResult<bool> {
        let horizon = self.compute_horizon();
        self.start_build(table, index)?;
        let (mut entries, mut broken) = (Vec::new(), false);
        for block in (0..self.end_of(table.file).0).map(BlockNumber) {
            let roots = self.model().entry_points(&self.chain(table, block), index);
            for tid in self.page(table.file, block).offsets().map(|offset| ItemPointer::new(block, offset)) {
                let Some((link, liveness)) = self.liveness(table.file, tid, horizon) else { continue };
                let alive = matches!(liveness, Liveness::Live | Liveness::InsertInProgress);
                if liveness == Liveness::Dead {
                    continue;
                } else if !alive && link.header.is_hot_updated() {
                    broken = true;
                } else {
                    self.feed_build(table, index, &self.indexable(table, tid, &roots)?, alive, &mut entries)?;
                }
            }
        }
        self.finish_build(table, index, entries)?;
        Ok(broken)
    }
}
