//! Giving a stored version its index entries, one index after the other.

use std::sync::Arc;

use heapsim_page::ItemPointer;
use smallvec::SmallVec;

use crate::access::IndexInsert;
use crate::btree::UniqueCheck;
use crate::context::{Cx, Run};
use crate::heap::{Written, view};
use crate::{IndexState, NewEntry, Table};

#[derive(Clone, Debug, Hash)]
pub(super) struct EntryInserts {
    pub(super) tid: ItemPointer,
    /// The TID that its entries name.
    named: ItemPointer,
    /// The version's tuple, before TOAST.
    tuple: Vec<u8>,
    /// The indexes still to do, last first.
    entries: SmallVec<[NewEntry; 4]>,
    paused: Option<Box<IndexInsert>>,
    /// Whether an arbiter had a duplicate.
    conflicted: bool,
}

impl EntryInserts {
    pub(super) fn for_version(Written { tid, named, mut entries }: Written, tuple: Vec<u8>) -> Self {
        entries.reverse();
        Self { tid, named, tuple, entries, paused: None, conflicted: false }
    }

    pub(super) fn for_row(table: &Table, tid: ItemPointer, tuple: Vec<u8>) -> Self {
        let entries = (0..table.indexes.len()).map(|index| NewEntry { index, unchanged: false }).collect();
        Self::for_version(Written { tid, named: tid, entries }, tuple)
    }

    /// Says whether the indexes at the positions in `arbiters` were free of duplicates. One in any other
    /// index is an error.
    pub(super) fn run(&mut self, cx: &mut Cx<'_>, table: &Arc<Table>, arbiters: &[usize]) -> Run<bool> {
        while let Some(&entry) = self.entries.last() {
            let index = &table.indexes[entry.index];
            let check =
                if arbiters.contains(&entry.index) { UniqueCheck::Report } else { UniqueCheck::Enforce };
            // An insert is moved into this machine only if it has to stop.
            let is_unique = if let Some(insert) = &mut self.paused {
                let is_unique = insert.run(cx, table, index, check)?;
                self.paused = None;
                is_unique
            } else if index.state >= IndexState::Ready
                && let Some(mut insert) = IndexInsert::new(
                    cx,
                    table,
                    index,
                    view(&self.tuple),
                    (self.tid, self.named),
                    entry.unchanged,
                )?
            {
                insert.run(cx, table, index, check).inspect_err(|_| self.paused = Some(Box::new(insert)))?
            } else {
                true
            };
            self.conflicted |= !is_unique && check == UniqueCheck::Report;
            self.entries.pop();
        }
        Ok(!self.conflicted)
    }
}
