//! `page`, for btrees: keys ascend, and links and separators agree with them.

use std::cmp::Ordering;

use heapsim_engine::{Index, Relation, decode_inline};
use heapsim_page::{BlockNumber, BtreeFlags, BtreeMeta, IndexTuple, ItemPointer, OffsetNumber, Page};
use heapsim_scenario::Value;
use smallvec::SmallVec;

pub(crate) type Values = SmallVec<[Value; 3]>;

/// The values that an index tuple stores.
pub(crate) fn decode(index: &Index, tuple: IndexTuple<'_>) -> Values {
    let mut values = Values::new();
    for (datum, ty) in tuple.datums(&index.attributes).zip(&index.stored_types) {
        values.push(decode_inline(*ty, &datum).unwrap_or_default());
    }
    values
}

/// A tuple's place in the order: its key columns, and the first and last of its heap TIDs.
pub(crate) struct Position {
    values: Values,
    tids: Option<(ItemPointer, ItemPointer)>,
}

impl Position {
    pub(crate) fn of(index: &Index, tuple: IndexTuple<'_>) -> Self {
        Self {
            values: decode(index, tuple),
            tids: tuple.heap_tids().next().zip(tuple.heap_tids().next_back()),
        }
    }

    /// Where the end of this tuple comes relative to the start of `other`. What a pivot lacks comes first.
    fn compare(&self, index: &Index, other: &Self) -> Ordering {
        let by_column = index.keys().iter().enumerate().map(|(at, column)| {
            match (self.values.get(at), other.values.get(at)) {
                (Some(a), Some(b)) => {
                    let has_null = a.is_null() || b.is_null();
                    let order =
                        if has_null { a.is_null().cmp(&b.is_null()) } else { column.ty.compare(a, b) };
                    if (has_null && column.nulls_first) || (!has_null && column.descending) {
                        order.reverse()
                    } else {
                        order
                    }
                }
                (a, b) => a.is_some().cmp(&b.is_some()),
            }
        });
        let by_tid = self.tids.map(|(_, last)| last).cmp(&other.tids.map(|(first, _)| first));
        by_column.chain([by_tid]).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}

/// The first entry that has a key. An internal page's first downlink has none.
fn first_keyed(page: &Page) -> OffsetNumber {
    let opaque = page.btree_opaque();
    if opaque.level == 0 { opaque.first_data_offset() } else { opaque.first_data_offset().next() }
}

/// What is wrong with the order of the entries from `first` to `last`, and of their neighbours.
pub(crate) fn order_problem(
    index: &Index,
    relation: &Relation,
    page: &Page,
    first: OffsetNumber,
    last: OffsetNumber,
) -> Option<String> {
    let (opaque, start) = (page.btree_opaque(), first_keyed(page));
    let before = if first > start {
        page.index_tuple(first.previous())
    } else {
        opaque.prev.and_then(|it| relation.page(it)?.high_key())
    };
    let mut previous = before.map(|tuple| Position::of(index, tuple));
    for offset in first.max(start).through(last.next().min(page.max_offset())) {
        let Some(tuple) = page
            .index_tuple(offset)
            .filter(|it| it.stated_size() == it.bytes().len() && it.is_pivot() == (opaque.level > 0))
        else {
            return Some(format!("has a malformed tuple at offset {offset}"));
        };
        let position = Position::of(index, tuple);
        if previous.is_some_and(|it| it.compare(index, &position).is_ge())
            || !tuple.heap_tids().is_sorted_by(|a, b| a < b)
        {
            return Some(format!("has the entry at offset {offset} out of order"));
        }
        previous = Some(position);
    }
    let high_key = page.high_key().filter(|_| last.next() >= page.max_offset());
    let beyond = previous
        .zip(high_key)
        .is_some_and(|(last, high)| last.compare(index, &Position::of(index, high)).is_gt());
    beyond.then(|| "has an entry beyond its high key".into())
}

/// Whether two pivots have the same key, whatever their downlinks.
fn same_key(a: Option<IndexTuple<'_>>, b: Option<IndexTuple<'_>>) -> bool {
    a.map(|it| &it.bytes()[4..]) == b.map(|it| &it.bytes()[4..])
}

/// What is wrong with the shape of the tree, and where.
///
/// Each level, read through its parents' downlinks, must be the same list of pages as its sibling links give,
/// and each page's high key must be the separator that follows its downlink.
pub(crate) fn shape_problem(relation: &Relation) -> Option<(BlockNumber, &'static str)> {
    let meta = relation.page(BtreeMeta::BLOCK)?.btree_meta();
    let mut pages: Vec<(BlockNumber, Option<IndexTuple<'_>>)> =
        meta.root.map(|root| (root, None)).into_iter().collect();
    let mut reached = 1;
    for level in (0..=meta.level).rev() {
        if level == meta.fast_level && (pages.len() > 1 || pages.first().map(|it| it.0) != meta.fast_root) {
            return Some((BtreeMeta::BLOCK, "names a fast root that is not alone on its level"));
        }
        let mut children = Vec::new();
        for (at, &(block, bound)) in pages.iter().enumerate() {
            let Some(page) = relation.page(block) else {
                return Some((block, "has a downlink but does not exist"));
            };
            let (opaque, neighbour) = (page.btree_opaque(), |at: usize| pages.get(at).map(|it| it.0));
            let flags = (opaque.flags.contains(BtreeFlags::LEAF), opaque.flags.contains(BtreeFlags::ROOT));
            if opaque.is_ignored() || opaque.level != level || flags != (level == 0, level == meta.level) {
                return Some((block, "has a downlink, but the wrong level or flags"));
            }
            if (opaque.prev, opaque.next) != (neighbour(at.wrapping_sub(1)), neighbour(at + 1)) {
                return Some((block, "has sibling links that disagree with its parent"));
            }
            if !same_key(page.high_key(), bound) {
                return Some((block, "has a high key that disagrees with its parent"));
            }
            for offset in page.data_offsets().filter(|_| level > 0) {
                children
                    .push((page.index_tuple(offset)?.downlink(), page.index_tuple(offset.next()).or(bound)));
            }
        }
        reached += pages.len();
        pages = children;
    }
    let in_use = relation.pages().filter(|(_, page)| !page.btree_opaque().is_ignored()).count();
    (in_use != reached)
        .then_some((BtreeMeta::BLOCK, "heads a tree that leaves out a page which is not deleted"))
}
