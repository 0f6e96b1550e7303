//! The slotted page that heaps and indexes share: header, line pointers, items, special space.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use triomphe::Arc;

use crate::{
    BlockSize, LINE_POINTER_SIZE, OffsetNumber, PAGE_HEADER_SIZE, TransactionId, copy_item, maxalign,
    read_u16, read_u32, write_u16, write_u32,
};

const LSN: usize = 0;
const CHECKSUM: usize = 8;
const FLAGS: usize = 10;
const LOWER: usize = 12;
const UPPER: usize = 14;
const SPECIAL: usize = 16;
const SIZE_AND_VERSION: usize = 18;
const PRUNE_XID: usize = 20;

const LAYOUT_VERSION: u16 = 4;

bitflags::bitflags! {
    /// `pd_flags`
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct PageFlags: u16 {
        /// A hint that some line pointer is unused.
        const HAS_FREE_LINES = 1;
        /// A hint that an update found no room here.
        const PAGE_FULL = 2;
        /// Every transaction can see every tuple.
        const ALL_VISIBLE = 4;
    }
}

/// An entry of the line pointer array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LinePointer {
    /// `LP_UNUSED`: free for a new tuple.
    Unused,
    /// `LP_NORMAL`
    Normal {
        /// Where the item starts.
        off: u16,
        /// Its length, before alignment.
        len: u16,
    },
    /// `LP_REDIRECT`: the root of a HOT chain whose first versions were pruned.
    Redirect(OffsetNumber),
    /// `LP_REDIRECT` with storage, which PostgreSQL does not have: see [`crate::Stub`].
    Stub {
        /// Where the item starts.
        off: u16,
        /// Its length.
        len: u16,
    },
    /// `LP_DEAD` without storage: a heap slot that indexes may still name.
    Dead,
    /// `LP_DEAD` with storage: an index entry known to lead to nothing.
    Killed {
        /// Where the item starts.
        off: u16,
        /// Its length.
        len: u16,
    },
}

impl LinePointer {
    /// `(lp_off, lp_flags, lp_len)`
    #[inline]
    pub fn fields(self) -> (u16, u8, u16) {
        match self {
            Self::Unused => (0, 0, 0),
            Self::Normal { off, len } => (off, 1, len),
            Self::Redirect(target) => (target.0, 2, 0),
            Self::Stub { off, len } => (off, 2, len),
            Self::Dead => (0, 3, 0),
            Self::Killed { off, len } => (off, 3, len),
        }
    }

    #[inline]
    pub(crate) fn encode(self) -> u32 {
        let (off, flags, len) = self.fields();
        u32::from(off) | u32::from(flags) << 15 | u32::from(len) << 17
    }

    #[inline]
    pub(crate) fn split(word: u32) -> (u16, u8, u16) {
        ((word & 0x7fff) as u16, (word >> 15 & 3) as u8, (word >> 17) as u16)
    }

    #[inline]
    pub(crate) fn decode(word: u32) -> Self {
        let (off, flags, len) = Self::split(word);
        if flags == 1 {
            return Self::Normal { off, len };
        }
        match flags {
            0 => Self::Unused,
            2 if len == 0 => Self::Redirect(OffsetNumber(off)),
            2 => Self::Stub { off, len },
            _ if len == 0 => Self::Dead,
            _ => Self::Killed { off, len },
        }
    }

    /// [`Self::storage`] of the stored form, without a branch for each kind.
    #[inline]
    pub(crate) fn storage_of(word: u32) -> Option<Range<usize>> {
        let (off, flags, len) = Self::split(word);
        (flags != 0 && (len != 0 || flags == 1))
            .then(|| usize::from(off)..usize::from(off) + usize::from(len))
    }

    /// The bytes of the page that the item occupies, if it has any.
    #[inline]
    pub fn storage(self) -> Option<Range<usize>> {
        match self {
            Self::Normal { off, len } | Self::Killed { off, len } | Self::Stub { off, len } => {
                Some(usize::from(off)..usize::from(off) + usize::from(len))
            }
            _ => None,
        }
    }
}

/// One block. Clones share their bytes until one of them is written.
///
/// The count of sharers is kept apart from the bytes, because an allocator rounds a block and a header up by a
/// quarter. This `Arc` has no weak count, so learning that a page is unshared takes no atomic write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page(Arc<Box<[u8]>>);

impl Hash for Page {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.content().hash(state);
    }
}

impl Page {
    /// A block that a relation was extended by and that nobody has initialised.
    pub fn zeroed(size: BlockSize) -> Self {
        Self(Arc::new(vec![0; size.bytes()].into()))
    }

    /// An empty page with `special` bytes kept at its end.
    pub fn new(size: BlockSize, special: usize) -> Self {
        let mut page = Self::zeroed(size);
        let end = (size.bytes() - maxalign(special)) as u16;
        let bytes = page.bytes_mut();
        write_u16(bytes, LOWER, PAGE_HEADER_SIZE as u16);
        write_u16(bytes, UPPER, end);
        write_u16(bytes, SPECIAL, end);
        write_u16(bytes, SIZE_AND_VERSION, size.bytes() as u16 | LAYOUT_VERSION);
        page
    }

    /// A page with these bytes, whatever they hold, if they are a whole block.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Self::from_pieces(&[bytes])
    }

    /// The page that `pieces` make together, if that is a whole block.
    pub fn from_pieces(pieces: &[&[u8]]) -> Option<Self> {
        let bytes = pieces.concat();
        BlockSize::from_bytes(bytes.len()).map(|_| Self(Arc::new(bytes.into())))
    }

    /// The whole block.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The bytes before and after the free space, which is never read.
    pub fn content(&self) -> [&[u8]; 2] {
        self.content_ranges().map(|range| &self.0[range])
    }

    fn content_ranges(&self) -> [Range<usize>; 2] {
        let upper = self.upper().min(self.0.len());
        [0..self.lower().min(upper), upper..self.0.len()]
    }

    /// Whether the two are clones, neither of which has been written since.
    pub fn is_shared_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    #[inline]
    fn header(&self) -> &[u8; PAGE_HEADER_SIZE] {
        self.0.first_chunk().expect("a whole block")
    }

    #[inline]
    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        if !self.0.is_unique() {
            self.unshare();
        }
        Arc::get_mut(&mut self.0).expect("nobody else has it")
    }

    #[cold]
    #[inline(never)]
    fn unshare(&mut self) {
        self.0 = Arc::new(self.bytes().into());
    }

    /// Gives this page the content of `other`. If its bytes are its own it keeps them so, and neither page has to be
    /// allocated anew when it is next written.
    pub fn copy_from(&mut self, other: &Self) {
        match Arc::get_mut(&mut self.0) {
            Some(bytes) => other
                .content_ranges()
                .into_iter()
                .for_each(|it| bytes[it.clone()].copy_from_slice(&other.0[it])),
            None => *self = other.clone(),
        }
    }

    /// The block size.
    #[inline]
    pub fn size(&self) -> BlockSize {
        BlockSize::ALL[self.0.len().trailing_zeros() as usize - 10]
    }

    /// `PageIsNew`
    #[inline]
    pub fn is_new(&self) -> bool {
        self.upper() == 0
    }

    /// `pd_lsn`
    #[inline]
    pub fn lsn(&self) -> u64 {
        // The high half comes first.
        u64::from_le_bytes(*self.header()[LSN..].first_chunk().expect("in the header")).rotate_left(32)
    }

    /// Sets `pd_lsn`.
    #[inline]
    pub fn set_lsn(&mut self, lsn: u64) {
        self.bytes_mut()[LSN..][..8].copy_from_slice(&lsn.rotate_left(32).to_le_bytes());
    }

    /// `pd_checksum`
    pub fn checksum(&self) -> u16 {
        read_u16(self.header(), CHECKSUM)
    }

    /// `pd_flags`
    #[inline]
    pub fn flags(&self) -> PageFlags {
        PageFlags::from_bits_retain(read_u16(self.header(), FLAGS))
    }

    /// Sets or clears `flag`.
    #[inline]
    pub fn set_flag(&mut self, flag: PageFlags, on: bool) {
        let flags = if on { self.flags() | flag } else { self.flags() - flag };
        if flags != self.flags() {
            write_u16(self.bytes_mut(), FLAGS, flags.bits());
        }
    }

    /// `pd_lower`: the end of the line pointer array.
    #[inline]
    pub fn lower(&self) -> usize {
        read_u16(self.header(), LOWER).into()
    }

    /// `pd_upper`: the start of the items.
    #[inline]
    pub fn upper(&self) -> usize {
        read_u16(self.header(), UPPER).into()
    }

    /// `pd_special`: the end of the items.
    #[inline]
    pub fn special(&self) -> usize {
        read_u16(self.header(), SPECIAL).into()
    }

    /// The page size and layout version that the header states.
    pub fn size_and_version(&self) -> (usize, u8) {
        let word = read_u16(self.header(), SIZE_AND_VERSION);
        (usize::from(word & 0xff00), word as u8)
    }

    /// `pd_prune_xid`
    #[inline]
    pub fn prune_xid(&self) -> TransactionId {
        TransactionId(read_u32(self.header(), PRUNE_XID))
    }

    /// Sets `pd_prune_xid`.
    #[inline]
    pub fn set_prune_xid(&mut self, xid: TransactionId) {
        write_u32(self.bytes_mut(), PRUNE_XID, xid.0);
    }

    #[inline]
    pub(crate) fn set_bounds(&mut self, lower: usize, upper: usize) {
        assert!(lower >= PAGE_HEADER_SIZE);
        assert!(lower <= upper);
        assert!(upper <= self.special());
        let bytes = self.bytes_mut();
        write_u16(bytes, LOWER, lower as u16);
        write_u16(bytes, UPPER, upper as u16);
    }

    /// The last line pointer's number; 0 if there is none.
    #[inline]
    pub fn max_offset(&self) -> OffsetNumber {
        let array = self.lower().min(self.0.len()).saturating_sub(PAGE_HEADER_SIZE);
        OffsetNumber((array / LINE_POINTER_SIZE) as u16)
    }

    /// Every line pointer's number.
    #[inline]
    pub fn offsets(&self) -> impl DoubleEndedIterator<Item = OffsetNumber> + Clone + use<> {
        OffsetNumber::FIRST.through(self.max_offset())
    }

    #[inline]
    pub(crate) fn pointer_word(&self, offset: OffsetNumber) -> Option<u32> {
        let end = PAGE_HEADER_SIZE + usize::from(offset.0) * LINE_POINTER_SIZE;
        if offset.0 == 0 || end > self.lower() {
            return None;
        }
        Some(u32::from_le_bytes(*self.0.get(..end)?.last_chunk()?))
    }

    /// The line pointer array as it is stored.
    #[inline]
    pub(crate) fn pointer_words(&self) -> &[[u8; LINE_POINTER_SIZE]] {
        self.0.get(PAGE_HEADER_SIZE..self.lower()).unwrap_or_else(|| self.damaged_array()).as_chunks().0
    }

    #[cold]
    fn damaged_array(&self) -> &[u8] {
        if self.lower() < PAGE_HEADER_SIZE { &[] } else { &self.0[PAGE_HEADER_SIZE..] }
    }

    /// The line pointer at `offset`, unless that is outside the array.
    #[inline]
    pub fn line_pointer(&self, offset: OffsetNumber) -> Option<LinePointer> {
        self.pointer_word(offset).map(LinePointer::decode)
    }

    /// Every line pointer, with its number.
    #[inline]
    pub fn line_pointers(&self) -> impl DoubleEndedIterator<Item = (OffsetNumber, LinePointer)> + '_ {
        let words = self.pointer_words().iter().enumerate();
        words.map(|(at, word)| (OffsetNumber::from_index(at), LinePointer::decode(u32::from_le_bytes(*word))))
    }

    /// Replaces a line pointer that is in the array.
    #[inline]
    pub fn set_line_pointer(&mut self, offset: OffsetNumber, pointer: LinePointer) {
        assert!(offset.index() < usize::from(self.max_offset().0));
        write_u32(self.bytes_mut(), pointer_position(offset), pointer.encode());
    }

    /// The item at `offset`, if it has storage and that lies within the page.
    #[inline]
    pub fn item(&self, offset: OffsetNumber) -> Option<&[u8]> {
        self.0.get(LinePointer::storage_of(self.pointer_word(offset)?)?)
    }

    /// Adds an unused line pointer to the array.
    pub fn push_line_pointer(&mut self) {
        self.set_bounds(self.lower() + LINE_POINTER_SIZE, self.upper());
        self.set_line_pointer(self.max_offset(), LinePointer::Unused);
    }

    /// The item at `offset`, to change in place.
    #[inline(always)]
    pub fn item_mut(&mut self, offset: OffsetNumber) -> &mut [u8] {
        let storage =
            self.pointer_word(offset).and_then(LinePointer::storage_of).expect("the item has storage");
        &mut self.bytes_mut()[storage]
    }

    /// The gap between the line pointers and the items.
    #[inline]
    pub fn exact_free_space(&self) -> usize {
        self.upper().saturating_sub(self.lower())
    }

    /// The room for one more item, given that it needs a line pointer too.
    #[inline]
    pub fn free_space(&self) -> usize {
        self.exact_free_space().saturating_sub(LINE_POINTER_SIZE)
    }

    /// Stores `item` under the pointer `offset`, and returns its bytes on the page. With `is_new`, the array gains that
    /// pointer, and any later ones move up.
    #[inline(always)]
    pub(crate) fn store(&mut self, offset: OffsetNumber, item: &[u8], is_new: bool) -> &mut [u8] {
        let bytes = self.bytes_mut();
        let header: &mut [u8; PAGE_HEADER_SIZE] = bytes.first_chunk_mut().expect("a whole block");
        let (end, old_upper) = (usize::from(read_u16(header, LOWER)), usize::from(read_u16(header, UPPER)));
        let lower = end + usize::from(is_new) * LINE_POINTER_SIZE;
        assert!(lower + maxalign(item.len()) <= old_upper);
        let (at, upper) = (pointer_position(offset), old_upper - maxalign(item.len()));
        write_u16(header, LOWER, lower as u16);
        write_u16(header, UPPER, upper as u16);
        if is_new && at < end {
            bytes.copy_within(at..end, at + LINE_POINTER_SIZE);
        }
        write_u32(bytes, at, LinePointer::Normal { off: upper as u16, len: item.len() as u16 }.encode());
        let stored = &mut bytes[upper..upper + item.len()];
        copy_item(stored, item);
        stored
    }
}

#[inline]
pub(crate) fn pointer_position(offset: OffsetNumber) -> usize {
    PAGE_HEADER_SIZE + offset.index() * LINE_POINTER_SIZE
}
