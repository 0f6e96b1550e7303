//! Adding an entry, and the unique check that comes first.

use std::sync::Arc;

use heapsim_page::{BlockNumber, ItemPointer, OffsetNumber};
use heapsim_scenario::{SqlError, SqlResult, Value};

use super::key::{KeyValues, SearchKey, Tiebreak, check_entry_size, key_values};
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

/// Adds one entry (`_bt_doinsert`).
#[derive(Clone, Debug, Hash)]
pub(crate) struct BtreeInsert {
    tuple: Vec<u8>,
    key: KeyValues,
    /// The version that the entry is for, which it need not name.
    version: ItemPointer,
    /// The `indexUnchanged` hint.
    unchanged: bool,
    /// Where the descent led.
    leaf: Option<BlockNumber>,
    /// The writer of a duplicate, whose end decides whether it is one.
    awaited: Option<Wait>,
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
    #[inline]
    pub(crate) fn new(index: &Index, tuple: Vec<u8>, version: ItemPointer, unchanged: bool) -> Self {
        Self { key: key_values(index, view(&tuple)), tuple, version, unchanged, leaf: None, awaited: None }
    }

    /// Says whether the key was free of duplicates.
    pub(crate) fn run(
        &mut self,
        cx: &mut Cx<'_>,
        table: &Arc<Table>,
        index: &Arc<Index>,
        check: UniqueCheck,
    ) -> Run<bool> {
        let tid = view(&self.tuple).raw_tid();
        let checks_unique = index.unique && !self.key.iter().any(Value::is_null);
        let exact = SearchKey::new(index, &self.key, Tiebreak::Tid(tid));
        // Every inserter of one unique key goes to the first leaf that could hold it. Its lock makes the
        // check and the insert one step.
        let sought = if checks_unique { SearchKey { tiebreak: Tiebreak::First, ..exact } } else { exact };
        // Each round waits for a running transaction.
        let (first_leaf, mut passed, duplicates) = loop {
            if let Some(wait) = self.awaited {
                cx.wait(wait)?;
                self.awaited = None;
            }
            let (leaf, passed) = if let Some(arrived) = self.leaf {
                cx.pause(Point::InsertEntry)?;
                self.leaf = None;
                (cx.settle_on_leaf(sought, arrived)?, None)
            } else {
                cx.pause(Point::DescendIndex)?;
                let (leaf, passed) = cx.find_leaf(&sought);
                cx.pause(Point::InsertEntry).inspect_err(|_| self.leaf = Some(leaf))?;
                (leaf, passed)
            };
            if !checks_unique {
                break (leaf, passed, Duplicates::default());
            }
            let duplicates = cx.find_duplicates(table, sought, (leaf, passed), self.version)?;
            match duplicates.rival.filter(|_| check == UniqueCheck::Enforce) {
                Some((rival, Presence::BeingInserted(xid) | Presence::BeingDeleted(xid))) => {
                    cx.mark(Mark::UniqueWait);
                    self.awaited = Some(cx.wait_for_writer(xid, rival));
                }
                Some(_) if cx.still_exists(table, index, tid)? => {
                    cx.mark(Mark::UniqueViolation);
                    cx.emit(Event::DuplicateKey { table, index, tid: self.version, key: &self.key });
                    let message =
                        format!("duplicate key value violates unique constraint \"{}\"", index.name);
                    let detail = format!("Key {} already exists.", describe_key(table, index, &self.key));
                    return Err(SqlError::new(message).with_detail(detail).into());
                }
                _ => break (leaf, passed, duplicates),
            }
        };
        check_entry_size(cx.block_size(), table, index, view(&self.tuple))?;
        let leaf = if checks_unique { cx.move_right(exact, first_leaf)? } else { first_leaf };
        if cx.page(index.file, leaf).free_space() < self.tuple.len() {
            let churn = self.unchanged || duplicates.any_entry || leaf != first_leaf;
            self.make_room(cx, table, index, leaf, churn, checks_unique)?;
            passed = None;
        }
        self.add_to_leaf(cx, table, &exact, leaf, passed.filter(|_| leaf == first_leaf))?;
        Ok(duplicates.rival.is_none())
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
        let new = view(&self.tuple);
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

    #[inline]
    fn add_to_leaf(
        &self,
        cx: &mut Cx<'_>,
        table: &Table,
        key: &SearchKey<'_>,
        leaf: BlockNumber,
        passed: Option<OffsetNumber>,
    ) -> SqlResult<()> {
        let page = cx.page(key.index.file, leaf);
        let offset = key.place_on_leaf(page, passed);
        if page.btree_items().get(offset).is_some_and(|it| it.is_posting() && key.compare(it).is_eq()) {
            return self.add_within_list(cx, table, key, leaf, offset);
        }
        put_on_leaf(cx, key, (leaf, offset), &self.tuple, RecordKind::InsertLeaf)
    }

    /// Adds an entry whose TID lies within the range of the posting list at `offset`.
    #[inline(never)]
    fn add_within_list(
        &self,
        cx: &mut Cx<'_>,
        table: &Table,
        key: &SearchKey<'_>,
        leaf: BlockNumber,
        offset: OffsetNumber,
    ) -> SqlResult<()> {
        let (index, new) = (key.index, view(&self.tuple));
        // A live TID must not go into a list that is marked dead. Deleting takes every such list off the page.
        if cx.page(index.file, leaf).is_killed(offset) {
            cx.delete_killed(table, index, leaf, new)?;
            return self.add_to_leaf(cx, table, key, leaf, None);
        }
        // The list keeps its size: it takes the new TID and gives up its last, which becomes the new entry.
        cx.mark(Mark::PostingListSplit);
        let list = tuple_at(cx.page(index.file, leaf), offset);
        let mut tids: Vec<_> = list.heap_tids().collect();
        tids.insert(tids.partition_point(|it| *it < new.raw_tid()), new.raw_tid());
        let (kept, last) = tids.split_at(tids.len() - 1);
        let (rewritten, displaced) = (list.with_heap_tids(kept), new.with_heap_tids(last));
        cx.page_mut(index.file, leaf).overwrite_item(offset, &rewritten);
        put_on_leaf(cx, key, (leaf, offset.next()), &displaced, RecordKind::InsertPost)
    }
}

/// Stores `tuple`, splitting the leaf if it does not fit.
#[inline(always)]
fn put_on_leaf(
    cx: &mut Cx<'_>,
    key: &SearchKey<'_>,
    (leaf, offset): (BlockNumber, OffsetNumber),
    tuple: &[u8],
    kind: RecordKind,
) -> SqlResult<()> {
    let file = key.index.file;
    if cx.page(file, leaf).free_space() < tuple.len() {
        let path = cx.path_to(*key, leaf)?;
        cx.split_upwards(key.index, path, leaf, offset, tuple.to_vec());
        return Ok(());
    }
    cx.logged_page(file, leaf).insert_item(offset, tuple);
    cx.log(Logged::new(kind, 1, 2, tuple.len() + if kind == RecordKind::InsertPost { 2 } else { 0 }));
    cx.fingers.put(file, leaf, offset);
    Ok(())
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
        (mut leaf, passed): (BlockNumber, Option<OffsetNumber>),
        own: ItemPointer,
    ) -> SqlResult<Duplicates> {
        let (index, first_leaf) = (key.index, leaf);
        let mut duplicates = Duplicates::default();
        let mut offset = key.place_on_leaf(self.page(index.file, leaf), passed);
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
