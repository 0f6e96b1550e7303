//! What only btree pages have: sibling links, a high key, and the metapage.

use crate::{
    BlockNumber, BlockSize, FullTransactionId, IndexTuple, LINE_POINTER_SIZE, LinePointer, OffsetNumber,
    PAGE_HEADER_SIZE, Page, read_u16, read_u32, write_u16, write_u32,
};

bitflags::bitflags! {
    /// `btpo_flags`. The names are PostgreSQL's without `BTP_`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct BtreeFlags: u16 {
        /// Its entries name heap tuples.
        const LEAF = 1;
        /// It has no parent.
        const ROOT = 2;
        /// It is out of the tree.
        const DELETED = 4;
        /// It is the metapage.
        const META = 8;
        /// It has no downlink but is still linked to its siblings.
        const HALF_DEAD = 16;
        /// It is the last page of a run split during the present VACUUM.
        const SPLIT_END = 32;
        /// Some entry was marked dead.
        const HAS_GARBAGE = 64;
        /// Its right sibling has no downlink yet.
        const INCOMPLETE_SPLIT = 128;
        /// It is deleted, and holds the xid after which it may be reused.
        const HAS_FULLXID = 256;
    }
}

/// `BTPageOpaqueData`: the special space of a btree page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BtreeOpaque {
    /// The left sibling.
    pub prev: Option<BlockNumber>,
    /// The right sibling.
    pub next: Option<BlockNumber>,
    /// 0 for a leaf.
    pub level: u32,
    /// Its flags.
    pub flags: BtreeFlags,
    /// The VACUUM during which it was last split, or 0.
    pub cycle_id: u16,
}

impl BtreeOpaque {
    /// Bytes on the page.
    pub const SIZE: usize = 16;

    /// Whether the page is deleted or on its way there, so that searches step over it.
    #[inline]
    pub fn is_ignored(&self) -> bool {
        self.flags.intersects(BtreeFlags::DELETED | BtreeFlags::HALF_DEAD)
    }

    /// Whether the page is a leaf that is in the tree.
    #[inline]
    pub fn is_live_leaf(&self) -> bool {
        self.flags.contains(BtreeFlags::LEAF) && !self.is_ignored()
    }

    /// The first entry after the high key, which the rightmost page of a level does not have.
    #[inline]
    pub fn first_data_offset(&self) -> OffsetNumber {
        OffsetNumber(if self.next.is_some() { 2 } else { 1 })
    }
}

/// `BTMetaPageData`
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BtreeMeta {
    /// The root, once there is one.
    pub root: Option<BlockNumber>,
    /// Its level.
    pub level: u32,
    /// The lowest page that is alone on its level, where searches start.
    pub fast_root: Option<BlockNumber>,
    /// Its level.
    pub fast_level: u32,
    /// Pages that the last VACUUM left deleted but not reusable.
    pub deleted_pages: u32,
    /// Whether equal keys have equal bytes, which deduplication needs.
    pub all_equal_image: bool,
}

impl BtreeMeta {
    /// The metapage's block.
    pub const BLOCK: BlockNumber = BlockNumber(0);
    /// `BTREE_MAGIC`
    pub const MAGIC: u32 = 0x0005_3162;
    /// `BTREE_VERSION`
    pub const VERSION: u32 = 4;
    const SIZE: usize = 48;

    /// A metapage that holds this.
    pub fn to_page(self, size: BlockSize) -> Page {
        let mut page = Page::new_btree(size, BtreeOpaque { flags: BtreeFlags::META, ..Default::default() });
        page.set_bounds(PAGE_HEADER_SIZE + Self::SIZE, page.upper());
        page.set_btree_meta(self);
        page
    }
}

// Block 0 is the metapage, so a link of 0 means "none".
#[inline]
fn read_link(bytes: &[u8], at: usize) -> Option<BlockNumber> {
    Some(BlockNumber(read_u32(bytes, at))).filter(|block| *block != BtreeMeta::BLOCK)
}

fn write_link(bytes: &mut [u8], at: usize, link: Option<BlockNumber>) {
    write_u32(bytes, at, link.unwrap_or(BtreeMeta::BLOCK).0);
}

/// The tuples of a well-formed btree page.
#[derive(Clone, Copy, Debug)]
pub struct BtreeItems<'a> {
    bytes: &'a [u8],
    pointers: &'a [[u8; LINE_POINTER_SIZE]],
}

impl<'a> BtreeItems<'a> {
    #[inline(always)]
    fn behind(self, word: [u8; LINE_POINTER_SIZE]) -> IndexTuple<'a> {
        let (off, _, len) = LinePointer::split(u32::from_le_bytes(word));
        let bytes = self.bytes.get(off.into()..usize::from(off) + usize::from(len));
        bytes.and_then(IndexTuple::new).expect("every line pointer of a btree page has a tuple")
    }

    /// The offset after the last.
    #[inline]
    pub fn end(self) -> OffsetNumber {
        OffsetNumber::from_index(self.pointers.len())
    }

    /// The tuple at `offset`, unless that is outside the array.
    #[inline(always)]
    pub fn get(self, offset: OffsetNumber) -> Option<IndexTuple<'a>> {
        self.pointers.get(offset.index()).map(|word| self.behind(*word))
    }
}

impl Page {
    /// An empty btree page.
    pub fn new_btree(size: BlockSize, opaque: BtreeOpaque) -> Self {
        let mut page = Self::new(size, BtreeOpaque::SIZE);
        page.update_btree_opaque(|it| *it = opaque);
        page
    }

    /// The special space.
    #[inline]
    pub fn btree_opaque(&self) -> BtreeOpaque {
        let bytes = self.bytes().last_chunk::<{ BtreeOpaque::SIZE }>().expect("a whole block");
        BtreeOpaque {
            prev: read_link(bytes, 0),
            next: read_link(bytes, 4),
            level: read_u32(bytes, 8),
            flags: BtreeFlags::from_bits_retain(read_u16(bytes, 12)),
            cycle_id: read_u16(bytes, 14),
        }
    }

    /// Changes the special space.
    pub fn update_btree_opaque(&mut self, change: impl FnOnce(&mut BtreeOpaque)) {
        let mut opaque = self.btree_opaque();
        change(&mut opaque);
        let bytes = self.bytes_mut().last_chunk_mut::<{ BtreeOpaque::SIZE }>().expect("a whole block");
        write_link(bytes, 0, opaque.prev);
        write_link(bytes, 4, opaque.next);
        write_u32(bytes, 8, opaque.level);
        write_u16(bytes, 12, opaque.flags.bits());
        write_u16(bytes, 14, opaque.cycle_id);
    }

    /// The content of a metapage.
    #[inline]
    pub fn btree_meta(&self) -> BtreeMeta {
        let bytes = &self.bytes()[PAGE_HEADER_SIZE..];
        BtreeMeta {
            root: read_link(bytes, 8),
            level: read_u32(bytes, 12),
            fast_root: read_link(bytes, 16),
            fast_level: read_u32(bytes, 20),
            deleted_pages: read_u32(bytes, 24),
            all_equal_image: bytes[40] != 0,
        }
    }

    /// Replaces the content of a metapage.
    pub fn set_btree_meta(&mut self, meta: BtreeMeta) {
        let bytes = &mut self.bytes_mut()[PAGE_HEADER_SIZE..];
        write_u32(bytes, 0, BtreeMeta::MAGIC);
        write_u32(bytes, 4, BtreeMeta::VERSION);
        write_link(bytes, 8, meta.root);
        write_u32(bytes, 12, meta.level);
        write_link(bytes, 16, meta.fast_root);
        write_u32(bytes, 20, meta.fast_level);
        write_u32(bytes, 24, meta.deleted_pages);
        // A retired count of heap tuples, which is always -1.
        bytes[32..40].copy_from_slice(&(-1.0_f64).to_le_bytes());
        bytes[40] = meta.all_equal_image.into();
    }

    /// The index tuple at `offset`, killed or not.
    #[inline]
    pub fn index_tuple(&self, offset: OffsetNumber) -> Option<IndexTuple<'_>> {
        IndexTuple::new(self.item(offset)?)
    }

    /// The upper bound of this page's keys, unless it is the rightmost of its level.
    #[inline]
    pub fn high_key(&self) -> Option<IndexTuple<'_>> {
        self.btree_opaque().next.and_then(|_| self.index_tuple(OffsetNumber::FIRST))
    }

    /// The offsets of the entries after the high key.
    #[inline]
    pub fn data_offsets(&self) -> impl DoubleEndedIterator<Item = OffsetNumber> + Clone + use<> {
        self.btree_opaque().first_data_offset().through(self.max_offset())
    }

    /// Its tuples, for a search that reads many.
    #[inline]
    pub fn btree_items(&self) -> BtreeItems<'_> {
        BtreeItems { bytes: self.bytes(), pointers: self.pointer_words() }
    }

    /// The entries after the high key.
    #[inline]
    pub fn data_tuples(&self) -> impl Iterator<Item = IndexTuple<'_>> + Clone {
        let (items, first) = (self.btree_items(), self.btree_opaque().first_data_offset());
        items.pointers.get(first.index()..).unwrap_or_default().iter().map(move |word| items.behind(*word))
    }

    /// Whether the entry at `offset` is marked dead.
    #[inline]
    pub fn is_killed(&self, offset: OffsetNumber) -> bool {
        self.pointer_word(offset).is_some_and(|word| matches!(LinePointer::split(word), (_, 3, 1..)))
    }

    /// The offsets of the entries that are marked dead.
    pub fn killed_offsets(&self) -> impl Iterator<Item = OffsetNumber> {
        let is_killed = |word: &[u8; 4]| LinePointer::split(u32::from_le_bytes(*word)).1 == 3;
        // Most pages have none, which a pass without branches shows fastest.
        let words = self.pointer_words();
        let any = words.iter().fold(false, |any, word| any | is_killed(word));
        let searched = if any { words } else { &[] };
        searched
            .iter()
            .enumerate()
            .filter(move |(_, word)| is_killed(word))
            .map(|(at, _)| OffsetNumber::from_index(at))
    }

    /// Marks the entry at `offset` dead.
    pub fn kill(&mut self, offset: OffsetNumber) {
        if let Some(LinePointer::Normal { off, len }) = self.line_pointer(offset) {
            self.set_line_pointer(offset, LinePointer::Killed { off, len });
            self.update_btree_opaque(|it| it.flags |= BtreeFlags::HAS_GARBAGE);
        }
    }

    /// Empties the page and marks it deleted. It keeps its links for searches that are on their way to
    /// it, and may be reused once `safe_xid` is older than every snapshot.
    pub fn set_btree_deleted(&mut self, safe_xid: FullTransactionId) {
        self.update_btree_opaque(|it| {
            it.flags = (it.flags - BtreeFlags::HALF_DEAD) | BtreeFlags::DELETED | BtreeFlags::HAS_FULLXID;
            it.cycle_id = 0;
        });
        self.set_bounds(PAGE_HEADER_SIZE + 8, self.special());
        self.bytes_mut()[PAGE_HEADER_SIZE..][..8].copy_from_slice(&safe_xid.0.to_le_bytes());
    }

    /// The xid that a deleted page holds.
    pub fn btree_safe_xid(&self) -> FullTransactionId {
        FullTransactionId(u64::from_le_bytes(
            *self.bytes()[PAGE_HEADER_SIZE..].first_chunk().expect("a whole block"),
        ))
    }
}
