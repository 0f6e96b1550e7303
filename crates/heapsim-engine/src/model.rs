//! The decisions that make a heap design. Each default is PostgreSQL 18's.

use std::fmt::Debug;

use heapsim_page::{HeapTuple, Infomask2, LinePointer, OffsetNumber, Page, TransactionId, TupleHeader};
use heapsim_scenario::{ColumnSet, SqlResult};
use smallvec::SmallVec;

use crate::{Index, Liveness, Table, heap};

/// An update whose new version has been given a page.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct UpdateFacts<'a> {
    /// The table, with its indexes.
    pub table: &'a Table,
    /// The version being replaced.
    pub old: HeapTuple<'a>,
    /// The new version, before TOAST.
    pub new: HeapTuple<'a>,
    /// The indexed columns whose stored bytes differ.
    pub modified: ColumnSet,
    /// The columns that SET names.
    pub targets: ColumnSet,
    /// Whether the new version goes on the old one's page.
    pub same_page: bool,
}

/// An index entry that a new version needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NewEntry {
    /// The position of the index in [`Table::indexes`].
    pub index: usize,
    /// The `indexUnchanged` hint: the entry probably duplicates one that is about to die.
    pub unchanged: bool,
}

/// What kind of update to make.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct UpdatePlan {
    /// Flags for the old version.
    pub old_flags: Infomask2,
    /// Flags for the new version.
    pub new_flags: Infomask2,
    /// The indexes that get an entry if their predicate accepts the row.
    pub entries: SmallVec<[NewEntry; 4]>,
}

impl UpdatePlan {
    /// A heap-only update with these entries.
    pub fn hot(entries: impl IntoIterator<Item = NewEntry>) -> Self {
        Self { old_flags: Infomask2::HOT_UPDATED, new_flags: Infomask2::ONLY_TUPLE, ..Self::cold(entries) }
    }

    /// An update that starts a new chain, with these entries.
    pub fn cold(entries: impl IntoIterator<Item = NewEntry>) -> Self {
        Self { entries: entries.into_iter().collect(), ..Self::default() }
    }
}

/// A version met on a walk along a chain.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ChainLink {
    /// Where it is.
    pub offset: OffsetNumber,
    /// Its header.
    pub header: TupleHeader,
    /// The xid that updated or deleted it, taken out of its multixact if need be.
    pub updater: TransactionId,
    pub(crate) made_anything: bool,
}

impl ChainLink {
    /// Whether the tuple with the header `next` was made by this version's updater. If not, it is another
    /// row's, in a slot that was freed.
    pub fn made(&self, next: &TupleHeader) -> bool {
        next.xmin() == self.updater || self.made_anything
    }
}

/// A page whose tuples have each been judged once.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PruneFacts<'a> {
    /// The page.
    pub page: &'a Page,
    /// For each line pointer that has a tuple, the tuple and whether anyone can still see it.
    pub tuples: &'a [Option<(ChainLink, Liveness)>],
    /// Whether the table has no index and this is VACUUM, so that no slot need wait as dead.
    pub free_dead_now: bool,
}

/// The line pointers that pruning replaces.
pub type PrunePlan = Vec<(OffsetNumber, LinePointer)>;

/// An insert that does not fit on its btree leaf, even without the killed entries.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FullLeaf<'a> {
    /// The index.
    pub index: &'a Index,
    /// Whether there is a sign that old versions fill the leaf: the `indexUnchanged` hint, an equal key in a
    /// unique index, or killed entries.
    pub version_churn: bool,
}

/// A design for the heap. Methods only decide; the engine changes the pages.
pub trait Model: Debug + Send + Sync {
    /// The name that `--model` takes.
    fn name(&self) -> &'static str;

    /// What the design is, in one line.
    fn description(&self) -> &'static str;

    /// Decides whether an update is heap-only, and which indexes hear of it.
    fn plan_update(&self, update: &UpdateFacts<'_>) -> UpdatePlan {
        let table = update.table;
        let entries = table.indexes.iter().enumerate().map(|(position, index)| NewEntry {
            index: position,
            unchanged: self.index_unchanged(update, index),
        });
        if !update.same_page || update.modified.intersects(table.hot_blocking) {
            return UpdatePlan::cold(entries);
        }
        let summary_changed = update.modified.intersects(table.summarized);
        UpdatePlan::hot(
            entries.filter(|entry| summary_changed && table.indexes[entry.index].is_summarizing()),
        )
    }

    /// Decides the `indexUnchanged` hint. PostgreSQL looks at the SET list, not at the values.
    fn index_unchanged(&self, update: &UpdateFacts<'_>, index: &Index) -> bool {
        !update.targets.intersects(index.key_inputs)
    }

    /// Finds the first version to consider for an index entry that names `entry`.
    fn chain_start(&self, page: &Page, entry: OffsetNumber) -> Option<OffsetNumber> {
        match page.line_pointer(entry)? {
            LinePointer::Redirect(target) => Some(target),
            pointer => (!page.heap_tuple_at(pointer)?.header().is_heap_only()).then_some(entry),
        }
    }

    /// Finds the version after `link`, for a scan of indexes that use `columns`.
    fn chain_next(&self, page: &Page, link: &ChainLink, columns: ColumnSet) -> Option<OffsetNumber> {
        let _ = columns;
        heap::hot_successor(page, link)
    }

    /// Decides which line pointers pruning changes.
    ///
    /// # Errors
    /// The page is corrupt.
    fn plan_prune(&self, facts: &PruneFacts<'_>) -> SqlResult<PrunePlan> {
        heap::plan_prune(facts)
    }

    /// Decides whether to look for dead versions in the heap before deduplicating or splitting a leaf.
    fn tries_bottom_up(&self, leaf: &FullLeaf<'_>) -> bool {
        leaf.version_churn
    }

    /// Decides whether a page with no dead line pointer, whose tuples everyone can see, may be marked
    /// all-visible.
    fn may_be_all_visible(&self, page: &Page) -> bool {
        let _ = page;
        true
    }
}
