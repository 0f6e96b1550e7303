//! Adding an entry, and the unique check that comes first.

use std::sync::Arc;

use heapsim_page::{BlockNumber, ItemPointer, OffsetNumber, Page};
use heapsim_scenario::{SqlError, SqlResult, Value};

use super::key::{Place, SearchKey, Tiebreak, check_entry_size, key_values};
use super::{describe_key, tuple_at, view};
use crate::context::{Cx, Run};
use crate::heap::{Found, Route};
use crate::model::Reader;
use crate::shared::Wait;
use crate::wal::Logged;
use crate::xact::Presence;
use crate::{Event, FullLeaf, Index, Mark, Point, RecordKind, Table};

/// What a duplicate in a unique index leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UniqueCheck {
    /// An error, after waiting to see whether it lasts.
    Enforce,
    /// The entry is added anyway, and the caller is told.
    Report,
}

/// An entry on its way into a btree (`_bt_doinsert`).
#[derive(Clone, Copy)]
pub(crate) struct NewTuple<'a> {
    pub(crate) tuple: &'a [u8],
    /// Its key columns.
    pub(crate) key: &'a [Value],
    /// The version that the entry is for, which it need not name.
    pub(crate) version: ItemPointer,
    /// The `indexUnchanged` hint.
    pub(crate) unchanged: bool,
}

/// How far an insert had got when it stopped.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub(crate) struct InsertProgress {
    /// Where the descent led.
    leaf: Option<BlockNumber>,
    /// The writer of a duplicate, whose end decides whether it is one.
    awaited: Option<Wait>,
}

/// A [`NewTuple`] that owns its bytes, and so can be kept across a stop.
#[derive(Clone, Debug, Hash)]
pub(crate) struct BtreeInsert {
    tuple: Vec<u8>,
    version: ItemPointer,
    unchanged: bool,
    progress: InsertProgress,
}

/// What the unique check saw.
#[derive(Default)]
struct Duplicates {
    /// Whether the first leaf has an entry with the key, live or not.
    any_entry: bool,
    /// A version with the key that exists or may come to.
    rival: Option<(ItemPointer, Presence)>,
}

impl BtreeInsert {
    pub(crate) fn new(tuple: Vec<u8>, version: ItemPointer, unchanged: bool) -> Self {
        Self { tuple, version, unchanged, progress: InsertProgress::default() }
    }

    pub(crate) fn run(
        &mut self,
        cx: &mut Cx<'_>,
        table: &Arc<Table>,
        index: &Arc<Index>,
        check: UniqueCheck,
    ) -> Run<bool> {
        let Self { tuple, version, unchanged, progress } = self;
        let key = key_values(index, view(tuple));
        NewTuple { tuple, key: &key, version: *version, unchanged: *unchanged }
            .insert(cx, table, index, check, progress)
    }
}

impl NewTuple<'_> {
    #[cold]
    pub(crate) fn kept(&self, progress: InsertProgress) -> BtreeInsert {
        BtreeInsert { progress, ..BtreeInsert::new(self.tuple.to_vec(), self.version, self.unchanged) }
    }

    /// Says whether the key was free of duplicates.
    pub(crate) fn insert(
        &self,
        cx: &mut Cx<'_>,
        table: &Arc<Table>,
        index: &Arc<Index>,
        check: UniqueCheck,
        progress: &mut InsertProgress,
    ) -> Run<bool> {
        let key = SearchKey::new(index, self.key, Tiebreak::Tid(view(self.tuple).raw_tid()));
        if index.unique && !self.key.iter().any(Value::is_null) {
            return self.insert_unique(cx, table, index, check, progress);
        }
        let place = progress.arrive(cx, &key)?;
        self.add(cx, table, &key, place, self.unchanged, false)?;
        Ok(true)
    }

    #[inline(never)]
    fn insert_unique(
        &self,
        cx: &mut Cx<'_>,
        table: &Arc<Table>,
        index: &Arc<Index>,
        check: UniqueCheck,
        progress: &mut InsertProgress,
    ) -> Run<bool> {
        // Every inserter of one unique key goes to the first leaf that could hold it. Its lock makes the
        // check and the insert one step.
        let (sought, tid) = (SearchKey::new(index, self.key, Tiebreak::First), view(self.tuple).raw_tid());
        // Each round waits for a running transaction.
        let (first, duplicates) = loop {
            if let Some(wait) = progress.awaited {
                cx.wait(wait)?;
                progress.awaited = None;
            }
            let place = progress.arrive(cx, &sought)?;
            let duplicates = cx.find_duplicates(table, sought, place, self.version)?;
            match duplicates.rival.filter(|_| check == UniqueCheck::Enforce) {
                Some((rival, Presence::BeingInserted(xid) | Presence::BeingDeleted(xid))) => {
                    cx.mark(Mark::UniqueWait);
                    progress.awaited = Some(cx.wait_for_writer(xid, rival));
                }
                Some(_) if cx.still_exists(table, index, tid)? => {
                    cx.mark(Mark::UniqueViolation);
                    cx.emit(Event::DuplicateKey { table, index, tid: self.version, key: self.key });
                    let message =
                        format!("duplicate key value violates unique constraint \"{}\"", index.name);
                    let detail = format!("Key {} already exists.", describe_key(table, index, self.key));
                    return Err(SqlError::new(message).with_detail(detail).into());
                }
                _ => break (place, duplicates),
            }
        };
        let key = SearchKey { tiebreak: Tiebreak::Tid(tid), ..sought };
        let leaf = cx.move_right(key, first.0)?;
        let place = if leaf == first.0 && !duplicates.any_entry { first } else { cx.place_on(&key, leaf) };
        self.add(cx, table, &key, place, self.unchanged || duplicates.any_entry || leaf != first.0, true)?;
        Ok(duplicates.rival.is_none())
    }

    #[inline(always)]
    fn add(
        &self,
        cx: &mut Cx<'_>,
        table: &Table,
        key: &SearchKey<'_>,
        (leaf, offset): Place,
        version_churn: bool,
        checks_unique: bool,
    ) -> SqlResult<()> {
        check_entry_size(cx.block_size(), table, key.index, view(self.tuple))?;
        let page = cx.page(key.index.file, leaf);
        if page.free_space() < self.tuple.len() {
            self.make_room(cx, table, key.index, leaf, version_churn, checks_unique)?;
        } else if !is_within_list(key, page, offset) {
            put_on_leaf(cx, key.index, (leaf, offset), self.tuple, RecordKind::InsertLeaf);
            return Ok(());
        }
        self.add_or_split(cx, table, key, leaf)
    }

    /// Tries the ways to avoid a split, cheapest first.
    #[inline(never)]
    fn make_room(
        &self,
        cx: &mut Cx<'_>,
        table: &Table,
        index: &Index,
        leaf: BlockNumber,
        mut version_churn: bool,
        checks_unique: bool,
    ) -> SqlResult<()> {
        let new = view(self.tuple);
        if cx.delete_killed(table, index, leaf, new)? {
            if cx.page(index.file, leaf).free_space() >= self.tuple.len() {
                return Ok(());
            }
            version_churn = true;
        }
        // Without old versions, a unique index has no duplicates to delete or merge.
        if checks_unique && !version_churn {
            return Ok(());
        }
        if cx.model().tries_bottom_up(&FullLeaf { index, version_churn, probe: cx.probe })
            && cx.delete_bottom_up(table, index, leaf, new)?
        {
            return Ok(());
        }
        if index.deduplicates() {
            cx.deduplicate(index, leaf, new, !version_churn);
        }
        Ok(())
    }

    /// Adds the entry to a leaf, splitting a posting list or the page if need be.
    #[inline(never)]
    fn add_or_split(
        &self,
        cx: &mut Cx<'_>,
        table: &Table,
        key: &SearchKey<'_>,
        leaf: BlockNumber,
    ) -> SqlResult<()> {
        let (index, new) = (key.index, view(self.tuple));
        let (mut offset, page) = (cx.place_on(key, leaf).1, cx.page(index.file, leaf));
        // A live TID must not go into a list that is marked dead.
        if is_within_list(key, page, offset) && page.is_killed(offset) {
            cx.delete_killed(table, index, leaf, new)?;
            offset = cx.place_on(key, leaf).1;
        }
        let mut displaced = None;
        if is_within_list(key, cx.page(index.file, leaf), offset) {
            // The list keeps its size: it takes the new TID and gives up its last, which becomes the new entry.
            cx.mark(Mark::PostingListSplit);
            let list = tuple_at(cx.page(index.file, leaf), offset);
            let mut tids: Vec<_> = list.heap_tids().collect();
            tids.insert(tids.partition_point(|it| *it < new.raw_tid()), new.raw_tid());
            let (kept, last) = tids.split_at(tids.len() - 1);
            let rewritten = list.with_heap_tids(kept);
            displaced = Some(new.with_heap_tids(last));
            cx.page_mut(index.file, leaf).overwrite_item(offset, &rewritten);
            offset = offset.next();
        }
        let tuple = displaced.as_deref().unwrap_or(self.tuple);
        if cx.page(index.file, leaf).free_space() >= tuple.len() {
            let kind = if displaced.is_some() { RecordKind::InsertPost } else { RecordKind::InsertLeaf };
            put_on_leaf(cx, index, (leaf, offset), tuple, kind);
        } else {
            let path = cx.path_to(*key, leaf)?;
            cx.split_upwards(index, path, leaf, offset, tuple.to_vec(), displaced.is_some());
        }
        Ok(())
    }
}

impl InsertProgress {
    /// Goes to the leaf where `key` belongs, and finds its place there.
    #[inline(always)]
    fn arrive(&mut self, cx: &mut Cx<'_>, key: &SearchKey<'_>) -> Run<Place> {
        if let Some(arrived) = self.leaf {
            cx.pause(Point::InsertEntry)?;
            self.leaf = None;
            let leaf = cx.settle_on_leaf(*key, arrived)?;
            return Ok(cx.place_on(key, leaf));
        }
        cx.pause(Point::DescendIndex)?;
        let place = cx.find_place(key);
        cx.pause(Point::InsertEntry).inspect_err(|_| self.leaf = Some(place.0))?;
        Ok(place)
    }
}

/// Whether the key's TID lies within the range of a posting list at `offset`.
#[inline(always)]
fn is_within_list(key: &SearchKey<'_>, page: &Page, offset: OffsetNumber) -> bool {
    page.btree_items().get(offset).is_some_and(|it| it.is_posting() && key.compare(it).is_eq())
}

/// Stores a tuple that fits.
#[inline(always)]
fn put_on_leaf(cx: &mut Cx<'_>, index: &Index, (leaf, offset): Place, tuple: &[u8], kind: RecordKind) {
    cx.logged_page(index.file, leaf).insert_item(offset, tuple);
    cx.log(Logged::new(kind, 1, 2, tuple.len() + if kind == RecordKind::InsertPost { 2 } else { 0 }));
    cx.fingers.put(index.file, (leaf, offset));
}

impl Cx<'_> {
    /// What to wait for to learn whether `xid`'s change to the version at `tid` lasts.
    pub(crate) fn wait_for_writer(&self, xid: heapsim_page::TransactionId, tid: ItemPointer) -> Wait {
        let speculator =
            self.db.backend_running(xid).filter(|it| self.db.procs[it.index()].speculating == Some(tid));
        speculator.map_or(Wait::Xid(xid), |backend| Wait::Speculation(backend, tid))
    }

    /// Whether the row being indexed is still there. A concurrent build may be indexing a deleted one.
    fn still_exists(&mut self, table: &Table, index: &Index, tid: ItemPointer) -> SqlResult<bool> {
        let found =
            self.probe_entry(table, tid, Route::of(index, Reader::UniqueCheck), |judge, header| {
                matches!(judge.presence(header), Presence::Present | Presence::BeingDeleted(_)).then_some(())
            })?;
        Ok(matches!(found, Found::Version(..)))
    }

    /// Follows each entry with `key` to the heap, from `leaf` on, killing those that lead to nothing.
    fn find_duplicates(
        &mut self,
        table: &Table,
        key: SearchKey<'_>,
        (mut leaf, mut offset): Place,
        own: ItemPointer,
    ) -> SqlResult<Duplicates> {
        let (index, first_leaf) = (key.index, leaf);
        let mut duplicates = Duplicates::default();

        loop {
            let page = self.page(index.file, leaf);
            let Some(tuple) = page.index_tuple(offset) else {
                let continues = page.high_key().is_some_and(|high| key.compare(high).is_eq());
                let Some(next) = page.btree_opaque().next.filter(|_| continues) else {
                    return Ok(duplicates);
                };
                self.mark(Mark::UniqueCheckCrossedLeaf);
                (leaf, offset) = (next, self.page(index.file, next).btree_opaque().first_data_offset());
                continue;
            };
            if key.compare(tuple).is_ne() {
                return Ok(duplicates);
            }
            duplicates.any_entry |= leaf == first_leaf;
            if !page.is_killed(offset) {
                duplicates.rival = self.probe_duplicate(table, index, (leaf, offset), own)?;
                if duplicates.rival.is_some() {
                    return Ok(duplicates);
                }
            }
            offset = offset.next();
        }
    }

    fn probe_duplicate(
        &mut self,
        table: &Table,
        index: &Index,
        (leaf, offset): (BlockNumber, OffsetNumber),
        own: ItemPointer,
    ) -> SqlResult<Option<(ItemPointer, Presence)>> {
        let entry =
            self.has_stale_entries.then(|| tuple_at(self.page(index.file, leaf), offset).bytes().to_vec());
        let route = Route::of(index, Reader::UniqueCheck).with_entry(entry.as_deref().map(view));
        let tids: smallvec::SmallVec<[_; 8]> =
            tuple_at(self.page(index.file, leaf), offset).heap_tids().collect();
        let mut all_dead = true;
        for tid in tids {
            let exists = |judge: crate::xact::Judge<'_>, header: &mut _| {
                Some(judge.presence(header)).filter(|it| *it != Presence::Absent)
            };
            match self.probe_entry(table, tid, route, exists)? {
                Found::Version(tid, presence) if tid != own => return Ok(Some((tid, presence))),
                // An old entry with the key can lead to the very version that is being indexed.
                Found::Version(..) | Found::Nothing => all_dead = false,
                Found::AllDead => {}
            }
        }
        if all_dead {
            self.page_mut(index.file, leaf).kill(offset);
        }
        Ok(None)
    }
}
