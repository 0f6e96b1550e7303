//! Adding an entry, and the unique check that comes first.

use std::sync::Arc;

use heapsim_page::{BlockNumber, BtreeFlags, HeapTuple, IndexTuple, ItemPointer, OffsetNumber, Page};
use heapsim_scenario::{IndexMethod, SqlError, SqlResult, Value};
use smallvec::SmallVec;

use super::dedup::bt_dedup_pass;
use super::delete::{bt_bottomupdel_pass, bt_simpledel_pass};
use super::finger::bt_search_insert;
use super::key::{
    KeyValues, Place, SearchKey, Tiebreak, bt_binsrch_insert, bt_check_third_page, bt_moveright,
    describe_key, key_values, settle_on_leaf,
};
use super::parent::{bt_finish_split, bt_insert_parent};
use super::split::bt_split;
use super::{formed_index_tuple, logged_index_page, tuple_at};
use crate::heap::{ChainSearch, HotSearchResult, signed, table_index_fetch_tuple_check};
use crate::model::{FullLeaf, Reader};
use crate::wal::{RecordHeader, RecordKind, SIZE_OF_BTREE_INSERT, SIZE_OF_OFFSET_NUMBER, xlog_insert};
use crate::xact::{DirtyResult, TupleVisibility};
use crate::{Cx, Event, Fault, Index, Mark, Point, Run, Table, Wait};

/// What a duplicate in a unique index leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UniqueCheck {
    /// An error, after waiting to see whether it lasts.
    Enforce,
    /// The entry is added anyway, and the caller is told.
    Report,
}

/// How far an insert had got when it stopped.
#[derive(Clone, Copy, Debug, Default, Hash)]
struct InsertProgress {
    /// Where the descent led.
    leaf: Option<BlockNumber>,
    /// The writer of a duplicate, whose end decides whether it is one.
    awaited: Option<Wait>,
    /// Once the entry is in, the page whose split has yet to be finished, and whether the key was free of duplicates.
    split: Option<(BlockNumber, bool)>,
}

/// An entry on its way into a btree.
#[derive(Clone, Debug, Hash)]
struct NewTuple {
    tuple: SmallVec<[u8; 16]>,
    /// Its key columns.
    key: KeyValues,
    /// The version that the entry is for, which it need not name.
    version: ItemPointer,
    /// The `indexUnchanged` hint.
    unchanged: bool,
}

/// `_bt_doinsert`
#[derive(Clone, Debug, Hash)]
pub struct BtreeInsert {
    new: NewTuple,
    progress: InsertProgress,
}

/// What the unique check saw.
#[derive(Default)]
struct Duplicates {
    /// Whether the first leaf has an entry with the key, live or not.
    any_entry: bool,
    /// A version with the key that exists or may come to.
    rival: Option<(ItemPointer, DirtyResult)>,
}

impl BtreeInsert {
    pub(crate) fn new(index: &Index, tuple: Vec<u8>, version: ItemPointer, unchanged: bool) -> Self {
        let key = key_values(index, formed_index_tuple(&tuple));
        Self {
            new: NewTuple { tuple: tuple.into(), key, version, unchanged },
            progress: InsertProgress::default(),
        }
    }

    /// [`Self::new`] for the commonest index, which has every row by one integer column. It allocates nothing, which saves a
    /// bulk update a tenth of its time.
    #[inline]
    pub(crate) fn of_integer(
        table: &Table,
        index: &Index,
        tuple: HeapTuple<'_>,
        (version, tid): (ItemPointer, ItemPointer),
        unchanged: bool,
    ) -> Option<Self> {
        let ([column], IndexMethod::Btree, None) = (&index.columns[..], index.method, &index.predicate)
        else {
            return None;
        };
        let word = table.word_of(tuple, column.table_column()?)?;
        let (tuple, mut key) = (SmallVec::from_buf(IndexTuple::of_word(word, tid)), KeyValues::new());
        key.push(Value::Int(signed(column.ty, word)?));
        Some(Self { new: NewTuple { tuple, key, version, unchanged }, progress: InsertProgress::default() })
    }

    /// Says whether the key was free of duplicates.
    #[inline]
    pub(crate) fn run(
        &mut self,
        cx: &mut Cx<'_>,
        table: &Arc<Table>,
        index: &Arc<Index>,
        check: UniqueCheck,
    ) -> Run<bool> {
        self.new.insert(cx, table, index, check, &mut self.progress)
    }
}

impl NewTuple {
    fn insert(
        &self,
        cx: &mut Cx<'_>,
        table: &Arc<Table>,
        index: &Arc<Index>,
        check: UniqueCheck,
        progress: &mut InsertProgress,
    ) -> Run<bool> {
        if progress.split.is_none() {
            let (split, is_unique) = if index.unique && !self.key.iter().any(Value::is_null) {
                self.insert_unique(cx, table, index, check, progress)?
            } else {
                let key = SearchKey::new(
                    index,
                    &self.key,
                    Tiebreak::Tid(formed_index_tuple(&self.tuple).raw_tid()),
                );
                let place = progress.arrive(cx, &key)?;
                (self.add(cx, table, &key, place, self.unchanged, false)?, true)
            };
            let Some(left) = split else { return Ok(is_unique) };
            progress.split = Some((left, is_unique));
        }
        progress.finish_split(cx, index)
    }

    #[inline(never)]
    fn insert_unique(
        &self,
        cx: &mut Cx<'_>,
        table: &Arc<Table>,
        index: &Arc<Index>,
        check: UniqueCheck,
        progress: &mut InsertProgress,
    ) -> Run<(Option<BlockNumber>, bool)> {
        // Every inserter of one unique key goes to the first leaf that could hold it. Its lock makes the
        // check and the insert one step.
        let (sought, tid) =
            (SearchKey::new(index, &self.key, Tiebreak::First), formed_index_tuple(&self.tuple).raw_tid());
        // Each round waits for a running transaction.
        let (first, duplicates) = loop {
            if let Some(wait) = progress.awaited {
                cx.wait(wait)?;
                progress.awaited = None;
            }
            let place = progress.arrive(cx, &sought)?;
            let duplicates = bt_check_unique(cx, table, sought, place, self.version)?;
            match duplicates.rival.filter(|_| check == UniqueCheck::Enforce) {
                Some((rival, DirtyResult::BeingInserted(xid) | DirtyResult::BeingDeleted(xid))) => {
                    cx.mark(Mark::UniqueWait);
                    progress.awaited = Some(wait_for_writer(cx, xid, rival));
                }
                Some(_) if still_exists(cx, table, index, tid)? => {
                    cx.mark(Mark::UniqueViolation);
                    cx.emit(Event::DuplicateKey { table, index, tid: self.version, key: &self.key });
                    let message =
                        format!("duplicate key value violates unique constraint \"{}\"", index.name);
                    let detail = format!("Key {} already exists.", describe_key(table, index, &self.key));
                    return Err(SqlError::new(message).with_detail(detail).into());
                }
                _ => break (place, duplicates),
            }
        };
        let key = SearchKey { tiebreak: Tiebreak::Tid(tid), ..sought };
        let leaf = bt_moveright(cx, key, first.0)?;
        let place =
            if leaf == first.0 && !duplicates.any_entry { first } else { bt_binsrch_insert(cx, &key, leaf) };
        let version_churn = self.unchanged || duplicates.any_entry || leaf != first.0;
        Ok((self.add(cx, table, &key, place, version_churn, true)?, duplicates.rival.is_none()))
    }

    /// Returns the leaf if it had to be split.
    #[inline(always)]
    fn add(
        &self,
        cx: &mut Cx<'_>,
        table: &Table,
        key: &SearchKey<'_>,
        (leaf, offset): Place,
        version_churn: bool,
        checks_unique: bool,
    ) -> SqlResult<Option<BlockNumber>> {
        bt_check_third_page(cx.block_size(), table, key.index, formed_index_tuple(&self.tuple))?;
        bt_finish_split(cx, key.index, leaf)?;
        let page = cx.page(key.index.file, leaf);
        if page.free_space() < self.tuple.len() {
            self.bt_delete_or_dedup_one_page(cx, table, key.index, leaf, version_churn, checks_unique)?;
        } else if !is_within_list(key, page, offset) {
            put_on_leaf(cx, key.index, (leaf, offset), &self.tuple, RecordKind::InsertLeaf);
            return Ok(None);
        }
        self.add_or_split(cx, table, key, leaf)
    }

    /// `_bt_delete_or_dedup_one_page`: tries the ways to avoid a split, cheapest first.
    #[inline(never)]
    fn bt_delete_or_dedup_one_page(
        &self,
        cx: &mut Cx<'_>,
        table: &Table,
        index: &Index,
        leaf: BlockNumber,
        mut version_churn: bool,
        checks_unique: bool,
    ) -> SqlResult<()> {
        let new = formed_index_tuple(&self.tuple);
        if bt_simpledel_pass(cx, table, index, leaf, new)? {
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
            && bt_bottomupdel_pass(cx, table, index, leaf, new)?
        {
            return Ok(());
        }
        if index.deduplicates() {
            bt_dedup_pass(cx, index, leaf, new, !version_churn);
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
    ) -> SqlResult<Option<BlockNumber>> {
        let (index, new) = (key.index, formed_index_tuple(&self.tuple));
        let (mut offset, page) = (bt_binsrch_insert(cx, key, leaf).1, cx.page(index.file, leaf));
        // A live TID must not go into a list that is marked dead.
        if is_within_list(key, page, offset) && page.is_killed(offset) {
            bt_simpledel_pass(cx, table, index, leaf, new)?;
            offset = bt_binsrch_insert(cx, key, leaf).1;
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
        let tuple = displaced.as_deref().unwrap_or(&self.tuple[..]);
        if cx.page(index.file, leaf).free_space() >= tuple.len() {
            let kind = if displaced.is_some() { RecordKind::InsertPost } else { RecordKind::InsertLeaf };
            put_on_leaf(cx, index, (leaf, offset), tuple, kind);
            return Ok(None);
        }
        bt_split(cx, index, (leaf, offset), formed_index_tuple(tuple), displaced.is_some());
        Ok(Some(leaf))
    }
}

impl InsertProgress {
    /// Adds a downlink at each level that has been split. Both halves stay locked meanwhile, so only a crash can come between.
    fn finish_split(&mut self, cx: &mut Cx<'_>, index: &Index) -> Run<bool> {
        loop {
            let (left, is_unique) = self.split.expect("a page has been split");
            if cx.wal.is_some() {
                cx.pause(Point::InsertDownlink)?;
            }
            self.split = bt_insert_parent(cx, index, left)?.map(|parent| (parent, is_unique));
            if self.split.is_none() {
                return Ok(is_unique);
            }
        }
    }

    /// Goes to the leaf where `key` belongs, and finds its place there.
    #[inline(always)]
    fn arrive(&mut self, cx: &mut Cx<'_>, key: &SearchKey<'_>) -> Run<Place> {
        if let Some(arrived) = self.leaf {
            cx.pause(Point::InsertEntry)?;
            self.leaf = None;
            let is_half_dead =
                cx.page(key.index.file, arrived).btree_opaque().flags.contains(BtreeFlags::HALF_DEAD);
            let stays = is_half_dead && cx.has_fault(Fault::BtreeInsertsIntoHalfDead);
            let leaf = if stays { arrived } else { settle_on_leaf(cx, *key, arrived)? };
            return Ok(bt_binsrch_insert(cx, key, leaf));
        }
        cx.pause(Point::DescendIndex)?;
        let place = bt_search_insert(cx, key)?;
        self.leaf = Some(place.0);
        cx.pause(Point::InsertEntry)?;
        // Nobody has run since the descent, so its result still holds.
        self.leaf = None;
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
    logged_index_page(cx, index.file, leaf).insert_item(offset, tuple);
    xlog_insert(
        cx,
        RecordHeader::new(
            kind,
            1,
            SIZE_OF_BTREE_INSERT,
            tuple.len() + if kind == RecordKind::InsertPost { SIZE_OF_OFFSET_NUMBER } else { 0 },
        ),
    );
    cx.fingers.put(index.file, (leaf, offset));
}

/// What to wait for to learn whether `xid`'s change to the version at `tid` lasts.
pub fn wait_for_writer(cx: &Cx<'_>, xid: heapsim_page::TransactionId, tid: ItemPointer) -> Wait {
    if let Some(backend) = cx.db.backend_running(xid)
        && let Some((inserted, token)) = cx.db.procs[backend.index()].speculating
        && inserted == tid
    {
        return Wait::Speculation(backend, token);
    }
    Wait::Xid(xid)
}

/// Whether the row being indexed is still there. A concurrent build may be indexing a deleted one.
fn still_exists(cx: &mut Cx<'_>, table: &Table, index: &Index, tid: ItemPointer) -> SqlResult<bool> {
    let found = table_index_fetch_tuple_check(
        cx,
        table,
        tid,
        ChainSearch::of(index, Reader::UniqueCheck),
        |visibility, header| {
            matches!(visibility.satisfies_dirty(header), DirtyResult::Present | DirtyResult::BeingDeleted(_))
                .then_some(())
        },
    )?;
    Ok(matches!(found, HotSearchResult::Version(..)))
}

/// `_bt_check_unique`: follows each entry with `key` to the heap, from `leaf` on, killing those that lead to nothing.
fn bt_check_unique(
    cx: &mut Cx<'_>,
    table: &Table,
    key: SearchKey<'_>,
    (mut leaf, mut offset): Place,
    own: ItemPointer,
) -> SqlResult<Duplicates> {
    let (index, first_leaf) = (key.index, leaf);
    let mut duplicates = Duplicates::default();

    loop {
        let page = cx.page(index.file, leaf);
        let Some(tuple) = page.index_tuple(offset) else {
            // The keys of a half-dead page have gone to its right sibling.
            let continues = page.btree_opaque().is_ignored()
                || page.high_key().is_some_and(|high| key.compare(high).is_eq());
            let Some(next) = page.btree_opaque().next.filter(|_| continues) else {
                return Ok(duplicates);
            };
            cx.mark(Mark::UniqueCheckCrossedLeaf);
            (leaf, offset) = (next, cx.page(index.file, next).btree_opaque().first_data_offset());
            continue;
        };
        if key.compare(tuple).is_ne() {
            return Ok(duplicates);
        }
        duplicates.any_entry |= leaf == first_leaf;
        if !page.is_killed(offset) {
            duplicates.rival = probe_duplicate(cx, table, index, (leaf, offset), own)?;
            if duplicates.rival.is_some() {
                return Ok(duplicates);
            }
        }
        offset = offset.next();
    }
}

fn probe_duplicate(
    cx: &mut Cx<'_>,
    table: &Table,
    index: &Index,
    (leaf, offset): (BlockNumber, OffsetNumber),
    own: ItemPointer,
) -> SqlResult<Option<(ItemPointer, DirtyResult)>> {
    let entry = cx.has_stale_entries.then(|| tuple_at(cx.page(index.file, leaf), offset).bytes().to_vec());
    let search =
        ChainSearch::of(index, Reader::UniqueCheck).with_entry(entry.as_deref().map(formed_index_tuple));
    let tids: SmallVec<[_; 8]> = tuple_at(cx.page(index.file, leaf), offset).heap_tids().collect();
    let mut all_dead = true;
    for tid in tids {
        let exists = |visibility: TupleVisibility<'_>, header: &mut _| {
            Some(visibility.satisfies_dirty(header)).filter(|it| *it != DirtyResult::Absent)
        };
        match table_index_fetch_tuple_check(cx, table, tid, search, exists)? {
            HotSearchResult::Version(tid, presence) if tid != own => return Ok(Some((tid, presence))),
            // An old entry with the key can lead to the very version that is being indexed.
            HotSearchResult::Version(..) | HotSearchResult::Nothing => all_dead = false,
            HotSearchResult::AllDead => {}
        }
    }
    if all_dead {
        cx.page_mut(index.file, leaf).kill(offset);
    }
    Ok(None)
}
