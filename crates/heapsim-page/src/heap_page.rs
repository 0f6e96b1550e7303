//! What only heap pages do: line pointers keep their numbers, and are reused.

use crate::geometry::max_heap_tuples;
use crate::{
    BlockNumber, HeapTuple, Infomask, ItemPointer, LINE_POINTER_SIZE, LinePointer, OffsetNumber,
    PAGE_HEADER_SIZE, Page, PageFlags, TransactionId, TupleHeader,
};

impl Page {
    /// The tuple at `offset`, if that line pointer is normal and the tuple has room for a header.
    #[inline]
    pub fn heap_tuple(&self, offset: OffsetNumber) -> Option<HeapTuple<'_>> {
        self.heap_tuple_behind(self.pointer_word(offset)?)
    }

    #[inline]
    fn heap_tuple_behind(&self, word: u32) -> Option<HeapTuple<'_>> {
        let (off, 1, len) = LinePointer::split(word) else { return None };
        self.heap_tuple_at(LinePointer::Normal { off, len })
    }

    /// [`Self::heap_tuple`] for each line pointer.
    #[inline]
    pub fn heap_tuples(&self) -> impl Iterator<Item = (OffsetNumber, Option<HeapTuple<'_>>)> {
        let words = self.pointer_words().iter().enumerate();
        words.map(|(at, word)| {
            (OffsetNumber::from_index(at), self.heap_tuple_behind(u32::from_le_bytes(*word)))
        })
    }

    /// The tuple that `pointer` leads to, on the same conditions.
    #[inline]
    pub fn heap_tuple_at(&self, pointer: LinePointer) -> Option<HeapTuple<'_>> {
        let LinePointer::Normal { .. } = pointer else { return None };
        HeapTuple::new(self.bytes().get(pointer.storage()?)?)
    }

    /// The header of the tuple at `offset`.
    #[inline]
    pub fn tuple_header(&self, offset: OffsetNumber) -> Option<TupleHeader> {
        self.heap_tuple(offset).map(HeapTuple::header)
    }

    /// Replaces the header of the tuple at `offset`.
    #[inline]
    pub fn set_tuple_header(&mut self, offset: OffsetNumber, header: &TupleHeader) {
        header.write(self.item_mut(offset));
    }

    /// Replaces `t_infomask` in the tuple at `offset`.
    #[inline]
    pub fn set_infomask(&mut self, offset: OffsetNumber, infomask: Infomask) {
        TupleHeader::write_infomask(self.item_mut(offset), infomask);
    }

    #[inline]
    fn first_unused(&self) -> Option<OffsetNumber> {
        if !self.flags().contains(PageFlags::HAS_FREE_LINES) {
            return None;
        }
        self.line_pointers().find(|(_, pointer)| *pointer == LinePointer::Unused).map(|(offset, _)| offset)
    }

    /// The room for one more tuple: none once the line pointers are at their limit and all in use.
    #[inline]
    pub fn heap_free_space(&self) -> usize {
        if self.is_at_limit() && self.first_unused().is_none() { 0 } else { self.free_space() }
    }

    /// Whether the line pointer array may not grow.
    #[inline]
    fn is_at_limit(&self) -> bool {
        self.lower() >= PAGE_HEADER_SIZE + max_heap_tuples(self.bytes().len()) * LINE_POINTER_SIZE
    }

    /// Stores a tuple on this page, which is `block`, under the lowest unused line pointer or under a new one, and points
    /// its `t_ctid` at itself. It must fit.
    #[inline]
    pub fn add_heap_tuple(&mut self, block: BlockNumber, tuple: &[u8]) -> ItemPointer {
        let unused = self.first_unused();
        if unused.is_none() {
            assert!(!self.is_at_limit());
            self.set_flag(PageFlags::HAS_FREE_LINES, false);
        }
        let tid = ItemPointer::new(block, unused.unwrap_or(self.max_offset().next()));
        TupleHeader::write_ctid(self.store(tid.offset, tuple, unused.is_none()), tid);
        tid
    }

    /// Notes that a tuple here may die with `xid`.
    #[inline]
    pub fn set_prunable(&mut self, xid: TransactionId) {
        if !self.prune_xid().is_valid() || xid.precedes(self.prune_xid()) {
            self.set_prune_xid(xid);
        }
    }

    /// Reclaims the storage of pruned tuples and the unused line pointers at the end of the array.
    pub fn repair_fragmentation(&mut self) {
        self.compact();
        self.drop_unused_tail(0);
    }

    /// Drops the unused line pointers at the end of the array, but never the first.
    pub fn truncate_line_pointers(&mut self) {
        self.drop_unused_tail(1);
    }

    fn drop_unused_tail(&mut self, keep: u16) {
        let last_used = self.line_pointers().rfind(|(_, pointer)| *pointer != LinePointer::Unused);
        let count = last_used.map_or(keep.min(self.max_offset().0), |(offset, _)| offset.0);
        self.set_bounds(PAGE_HEADER_SIZE + usize::from(count) * LINE_POINTER_SIZE, self.upper());
        let has_unused = self.line_pointers().any(|(_, pointer)| pointer == LinePointer::Unused);
        self.set_flag(PageFlags::HAS_FREE_LINES, has_unused);
    }
}
