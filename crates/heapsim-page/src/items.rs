//! Adding, replacing and deleting the items of a page, each ending up where PostgreSQL would put it.

use crate::page::pointer_position;
use crate::{
    LINE_POINTER_SIZE, LinePointer, MAXALIGN, OffsetNumber, PAGE_HEADER_SIZE, Page, copy_item, maxalign,
    write_u32,
};

/// Adds items to a page, each after the last.
#[derive(Debug)]
pub struct Filler<'a> {
    bytes: &'a mut [u8],
    lower: usize,
    upper: usize,
}

impl Filler<'_> {
    /// Adds an item of `len` bytes, which must fit, and gives them to be written.
    #[inline(always)]
    pub fn reserve(&mut self, len: usize) -> &mut [u8] {
        assert!(self.lower + LINE_POINTER_SIZE + maxalign(len) <= self.upper);
        self.upper -= maxalign(len);
        write_u32(
            self.bytes,
            self.lower,
            LinePointer::Normal { off: self.upper as u16, len: len as u16 }.encode(),
        );
        self.lower += LINE_POINTER_SIZE;
        &mut self.bytes[self.upper..][..len]
    }

    /// Adds an item, which must fit.
    #[inline(always)]
    pub fn push(&mut self, item: &[u8]) {
        copy_item(self.reserve(item.len()), item);
    }
}

#[inline]
fn moved(pointer: LinePointer, off: usize, len: usize) -> LinePointer {
    let (off, len) = (off as u16, len as u16);
    match pointer {
        LinePointer::Killed { .. } => LinePointer::Killed { off, len },
        LinePointer::Stub { .. } => LinePointer::Stub { off, len },
        _ => LinePointer::Normal { off, len },
    }
}

/// Changes `lp_off` in a stored line pointer.
#[inline]
fn set_start(word: &mut [u8; LINE_POINTER_SIZE], start: usize) {
    *word = (u32::from_le_bytes(*word) & !0x7fff | start as u32).to_le_bytes();
}

impl Page {
    /// Inserts an index item at `offset`, moving later line pointers up. It must fit.
    pub fn insert_item(&mut self, offset: OffsetNumber, item: &[u8]) {
        self.store(offset, item, true);
    }

    /// Adds an index item after all others. It must fit.
    pub fn push_item(&mut self, item: &[u8]) {
        self.insert_item(self.max_offset().next(), item);
    }

    /// Adds many index items after all others.
    #[inline]
    pub fn fill(&mut self, add: impl FnOnce(&mut Filler<'_>)) {
        let mut filler = Filler { lower: self.lower(), upper: self.upper(), bytes: self.bytes_mut() };
        add(&mut filler);
        let Filler { lower, upper, .. } = filler;
        self.set_bounds(lower, upper);
    }

    /// Takes a line pointer out of the array, moving later ones down. Its storage is not reclaimed.
    pub fn remove_line_pointer(&mut self, offset: OffsetNumber) {
        let (at, lower) = (pointer_position(offset), self.lower());
        self.bytes_mut().copy_within(at + LINE_POINTER_SIZE..lower, at);
        self.set_bounds(lower - LINE_POINTER_SIZE, self.upper());
    }

    /// Gives each item the start that `place` makes of the bytes that it has now.
    #[inline]
    fn move_pointers(&mut self, mut place: impl FnMut(std::ops::Range<usize>) -> usize) {
        let lower = self.lower();
        for word in self.bytes_mut()[PAGE_HEADER_SIZE..lower].as_chunks_mut().0 {
            if let Some(storage) = LinePointer::storage_of(u32::from_le_bytes(*word)) {
                set_start(word, place(storage));
            }
        }
    }

    /// Replaces an index item. It keeps its end, and the items below it slide to close the gap.
    pub fn overwrite_item(&mut self, offset: OffsetNumber, item: &[u8]) {
        let pointer = self.line_pointer(offset).expect("the item exists");
        let old = pointer.storage().expect("the item has storage");
        let start = old.start + maxalign(old.len()) - maxalign(item.len());
        if start != old.start {
            let (upper, new_upper) = (self.upper(), self.upper() + start - old.start);
            self.set_bounds(self.lower(), new_upper);
            self.bytes_mut().copy_within(upper..old.start, new_upper);
            self.move_pointers(
                |it| if it.start < old.start { it.start + start - old.start } else { it.start },
            );
        }
        self.set_line_pointer(offset, moved(pointer, start, item.len()));
        self.bytes_mut()[start..start + item.len()].copy_from_slice(item);
    }

    /// Replaces index items by ones that are no longer, and then deletes those at `deleted`, which ascend. It
    /// gives the page that [`Self::overwrite_item`] would, but moves each item once.
    ///
    /// Up to two deleted items are cut out where they lie. For more, PostgreSQL repacks the page in line pointer
    /// order, which shows in `lp_off`.
    pub fn shrink_items<'a>(
        &mut self,
        shorter: impl Iterator<Item = (OffsetNumber, &'a [u8])>,
        deleted: &[OffsetNumber],
    ) {
        let mut gaps = Vec::new();
        for (offset, item) in shorter.chain(deleted.iter().map(|offset| (*offset, &[][..]))) {
            let pointer = self.line_pointer(offset).expect("the item exists");
            let old = pointer.storage().expect("the item has storage");
            let gap = maxalign(old.len()) - maxalign(item.len());
            self.set_line_pointer(offset, moved(pointer, old.start + gap, item.len()));
            copy_item(&mut self.bytes_mut()[old.start + gap..][..item.len()], item);
            gaps.push((old.start, gap));
        }
        let (lower, bytes) = (self.lower(), self.bytes_mut());
        for (earlier, &offset) in deleted.iter().enumerate() {
            let end = deleted.get(earlier + 1).map_or(lower, |next| pointer_position(*next));
            let at = pointer_position(offset);
            bytes.copy_within(at + LINE_POINTER_SIZE..end, at - earlier * LINE_POINTER_SIZE);
        }
        self.set_bounds(lower - deleted.len() * LINE_POINTER_SIZE, self.upper());
        if deleted.len() > 2 { self.compact() } else { self.close_gaps(gaps) }
    }

    /// Deletes the index items at `offsets`, which ascend.
    pub fn delete_items(&mut self, offsets: &[OffsetNumber]) {
        self.shrink_items(std::iter::empty(), offsets);
    }

    /// Slides the items up over these gaps, each a start and a length.
    fn close_gaps(&mut self, mut gaps: Vec<(usize, usize)>) {
        gaps.sort_unstable();
        let (upper, bytes) = (self.upper(), self.bytes_mut());
        // How far the item that starts at each aligned word moves.
        let (mut shifts, mut shift) = (vec![0_u16; bytes.len() / MAXALIGN], 0);
        for (at, &(start, len)) in gaps.iter().enumerate().rev() {
            let below = gaps[..at].last().map_or(upper, |(start, len)| start + len);
            shift += len;
            bytes.copy_within(below..start, below + shift);
            shifts[below / MAXALIGN..start / MAXALIGN].fill(shift as u16);
        }
        self.move_pointers(|it| it.start + usize::from(shifts[it.start / MAXALIGN]));
        self.set_bounds(self.lower(), upper + shift);
    }

    /// Packs the items against the special space, in line pointer order.
    pub(crate) fn compact(&mut self) {
        let (lower, old_upper, mut upper) = (self.lower(), self.upper(), self.special());
        let items = self.bytes()[old_upper..upper].to_vec();
        let (array, rest) = self.bytes_mut().split_at_mut(lower);
        for word in array[PAGE_HEADER_SIZE..].as_chunks_mut().0 {
            let Some(storage) = LinePointer::storage_of(u32::from_le_bytes(*word)) else { continue };
            let size = maxalign(storage.len());
            upper -= size;
            if upper != storage.start {
                copy_item(&mut rest[upper - lower..][..size], &items[storage.start - old_upper..][..size]);
                set_start(word, upper);
            }
        }
        self.set_bounds(lower, upper);
    }
}
