//! What a world notes of its past for others to read. Nothing here affects what it does next.

use crate::Marks;
use crate::wal::RecordKind;

named_enum! {
    /// A kind of work that designs are compared by. Work on TOAST tables counts too.
    pub enum Count {
        HotUpdates "hot_updates" "updates that joined a chain with no new entry",
        PartialUpdates "partial_updates" "updates that joined a chain with some new entries",
        ColdUpdates "cold_updates" "updates that started a chain",
        EntriesWritten "index_entries_written" "index inserts, not counting builds",
        HeapPagesScanned "heap_pages_scanned" "the times that a scan or a lookup came to a heap page",
        LeavesScanned "index_leaves_scanned" "the times that one came to an index leaf",
        HeapFetches "index_only_heap_fetches" "the entries for which an index-only scan had to visit the heap",
        StandbyCancellations "standby_cancellations" "the standby sessions that replay ended",
        SlotsInvalidated "slots_invalidated" "the times that replay invalidated the logical slot",
        RoundTrips "round_trips" "messages to a remote heap for UPDATE and DELETE, and for their transactions",
    }
}

const KINDS: usize = RecordKind::ALL.len();

/// What has happened in a world so far.
#[derive(Clone, Copy, Debug)]
pub struct Tally {
    /// The rare branches that have run.
    pub marks: Marks,
    /// Whether a statement has been able to read an xid, an OID or the clock.
    pub has_shown_a_counter: bool,
    /// Whether an EXPLAIN has shown one of several plans that the settings allow.
    pub has_explained_a_choice: bool,
    /// How many records have a size that can depend on the OIDs in a TOAST pointer.
    pub sized_by_oids: u64,
    /// The WAL records of each kind, their bytes, and then each [`Count`].
    counts: [u64; 2 * KINDS + Count::ALL.len()],
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            marks: Marks::default(),
            has_shown_a_counter: false,
            has_explained_a_choice: false,
            sized_by_oids: 0,
            counts: [0; _],
        }
    }
}

impl Tally {
    /// How much of some work has been done.
    pub fn get(&self, count: Count) -> u64 {
        self.counts[2 * KINDS + count as usize]
    }

    /// How many WAL records of a kind have been written, and their bytes.
    pub fn records(&self, kind: RecordKind) -> (u64, u64) {
        (self.counts[kind as usize], self.counts[KINDS + kind as usize])
    }

    /// Counts `more` of some work.
    #[inline]
    pub fn add(&mut self, count: Count, more: u64) {
        self.counts[2 * KINDS + count as usize] += more;
    }

    #[inline]
    pub(crate) fn add_record(&mut self, kind: RecordKind, len: usize) {
        self.counts[kind as usize] += 1;
        self.counts[KINDS + kind as usize] += len as u64;
    }

    /// Every count, in a fixed order.
    pub fn counts(&self) -> &[u64] {
        &self.counts
    }

    /// What has been added since it was `earlier`.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let counts = std::array::from_fn(|at| self.counts[at] - earlier.counts[at]);
        Self { counts, sized_by_oids: self.sized_by_oids - earlier.sized_by_oids, ..*self }
    }

    /// Adds `other`, as if its work had been done so many `times`.
    pub fn absorb(&mut self, other: &Self, times: u64) {
        self.marks |= other.marks;
        self.has_explained_a_choice |= other.has_explained_a_choice;
        self.sized_by_oids += other.sized_by_oids * times;
        self.counts.iter_mut().zip(&other.counts).for_each(|(count, more)| *count += more * times);
    }
}
