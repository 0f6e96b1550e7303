//! Giving a stored version its index entries, one index after the other.

use std::sync::Arc;

use heapsim_page::ItemPointer;
use heapsim_storage::access::IndexInsert;
use heapsim_storage::btree::UniqueCheck;
use heapsim_storage::heap::{Written, formed_tuple};
use heapsim_storage::model::NewEntry;
use heapsim_storage::{Cx, IndexState, Run, Table};
use smallvec::SmallVec;

use crate::nested::{Journal, call_index_functions};

/// `ExecInsertIndexTuples`
#[derive(Clone, Debug, Hash)]
pub(super) struct InsertIndexTuples {
    pub(super) tid: ItemPointer,
    /// The TID that its entries name.
    named: ItemPointer,
    /// The version's tuple, before TOAST.
    tuple: Vec<u8>,
    entries: SmallVec<[NewEntry; 4]>,
    /// How many of them are made.
    done: usize,
    /// The one that is under way.
    running: Option<IndexInsert>,
    /// Whether an arbiter had a duplicate.
    conflicted: bool,
    journal: Journal,
}

impl InsertIndexTuples {
    #[inline]
    pub(super) fn for_version(Written { tid, named, entries }: Written, tuple: Vec<u8>) -> Self {
        Self {
            tid,
            named,
            tuple,
            entries,
            done: 0,
            running: None,
            conflicted: false,
            journal: Journal::default(),
        }
    }

    pub(super) fn for_row(table: &Table, tid: ItemPointer, tuple: Vec<u8>) -> Self {
        let entries = (0..table.indexes.len()).map(|index| NewEntry { index, unchanged: false }).collect();
        Self::for_version(Written { tid, named: tid, entries }, tuple)
    }

    /// Says whether the indexes at the positions in `arbiters` were free of duplicates. One in any other
    /// index is an error.
    pub(super) fn run(&mut self, cx: &mut Cx<'_>, table: &Arc<Table>, arbiters: &[usize]) -> Run<bool> {
        while let Some(&entry) = self.entries.get(self.done) {
            let index = &table.indexes[entry.index];
            let check =
                if arbiters.contains(&entry.index) { UniqueCheck::Report } else { UniqueCheck::Enforce };
            if self.running.is_none() && index.state >= IndexState::Ready {
                call_index_functions(cx, &mut self.journal, table, index, Some(&self.tuple))?;
                let (tuple, tids) = (formed_tuple(&self.tuple), (self.tid, self.named));
                self.running = IndexInsert::new(cx, table, index, tuple, tids, entry.unchanged)?;
            }
            if let Some(insert) = &mut self.running {
                let is_unique = insert.run(cx, table, index, check)?;
                self.conflicted |= !is_unique && check == UniqueCheck::Report;
            }
            (self.done, self.running) = (self.done + 1, None);
        }
        Ok(!self.conflicted)
    }
}
