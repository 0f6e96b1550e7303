//! What a world notes of its past for others to read. Nothing here affects what it does next.

use crate::Marks;

named_enum! {
    /// A kind of work that designs are compared by. Work on TOAST tables counts too.
    pub enum Count {
        HotUpdates "hot_updates" "updates that joined a chain with no new entry",
        PartialUpdates "partial_updates" "updates that joined a chain with some new entries",
        ColdUpdates "cold_updates" "updates that started a chain",
        EntriesWritten "index_entries_written" "index inserts, not counting builds",
        HeapPagesScanned "heap_pages_scanned" "the times that a scan or a lookup came to a heap page",
        LeavesScanned "index_leaves_scanned" "the times that one came to an index leaf",
        RoundTrips "round_trips" "messages to a remote heap for UPDATE and DELETE, and for their transactions",
    }
}

/// What has happened in a world so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub(crate) marks: Marks,
    pub(crate) has_shown_a_counter: bool,
    counts: [u64; Count::ALL.len()],
}

impl Tally {
    /// How much of some work has been done.
    pub fn get(&self, count: Count) -> u64 {
        self.counts[count as usize]
    }

    #[inline]
    pub(crate) fn add(&mut self, count: Count, more: u64) {
        self.counts[count as usize] += more;
    }

    /// What has been added since it was `earlier`.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        Self { counts: std::array::from_fn(|at| self.counts[at] - earlier.counts[at]), ..*self }
    }

    pub(crate) fn absorb(&mut self, other: &Self) {
        self.marks |= other.marks;
        Count::ALL.iter().for_each(|&count| self.add(count, other.get(count)));
    }
}
