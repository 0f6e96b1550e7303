//! The visibility map: two bits for each heap page.

use crate::{BlockNumber, BlockSize, PAGE_HEADER_SIZE, Page};

const BLOCKS_PER_BYTE: usize = 4;

bitflags::bitflags! {
    /// What the map says of one heap page.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct VmBits: u8 {
        /// Every transaction can see every tuple, and no line pointer is dead.
        const ALL_VISIBLE = 1;
        /// No tuple has an xid left to freeze.
        const ALL_FROZEN = 2;
    }
}

/// The map of one table. It reaches as far as the last block that it was asked to cover.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct VisibilityMap(Vec<u8>);

impl VisibilityMap {
    /// The map whose file has these bytes.
    pub fn from_file(bytes: &[u8], size: BlockSize) -> Self {
        Self(bytes.chunks_exact(size.bytes()).flat_map(|page| &page[PAGE_HEADER_SIZE..]).copied().collect())
    }

    /// How many heap blocks one of its pages covers.
    pub fn blocks_per_page(size: BlockSize) -> u32 {
        ((size.bytes() - PAGE_HEADER_SIZE) * BLOCKS_PER_BYTE) as u32
    }

    /// The bits of `block`.
    #[inline]
    pub fn get(&self, block: BlockNumber) -> VmBits {
        let byte = self.0.get(block.index() / BLOCKS_PER_BYTE).copied().unwrap_or(0);
        VmBits::from_bits_truncate(byte >> (block.index() % BLOCKS_PER_BYTE * 2))
    }

    /// Whether it reaches as far as `block`.
    pub fn covers(&self, block: BlockNumber) -> bool {
        block.index() / BLOCKS_PER_BYTE < self.0.len()
    }

    /// Replaces the bits of `block`, extending the map to cover it.
    pub fn put(&mut self, block: BlockNumber, bits: VmBits) {
        let (at, shift) = (block.index() / BLOCKS_PER_BYTE, block.index() % BLOCKS_PER_BYTE * 2);
        if at >= self.0.len() {
            self.0.resize(at + 1, 0);
        }
        self.0[at] = self.0[at] & !(3 << shift) | bits.bits() << shift;
    }

    /// Forgets all blocks from `end` on.
    pub fn truncate(&mut self, end: BlockNumber) {
        self.0.truncate(end.index().div_ceil(BLOCKS_PER_BYTE));
        for block in end.index()..self.0.len() * BLOCKS_PER_BYTE {
            self.put(BlockNumber(block as u32), VmBits::empty());
        }
    }

    /// How many blocks have `bit` set.
    pub fn count(&self, bit: VmBits) -> u32 {
        self.0.iter().map(|byte| (byte & (bit.bits() * 0x55)).count_ones()).sum()
    }

    /// How many pages the map's file has.
    pub fn page_count(&self, size: BlockSize) -> usize {
        self.0.len().div_ceil(size.bytes() - PAGE_HEADER_SIZE)
    }

    /// The map's file.
    pub fn pages(&self, size: BlockSize) -> impl Iterator<Item = Page> + '_ {
        self.0.chunks(size.bytes() - PAGE_HEADER_SIZE).map(move |bits| {
            let mut page = Page::new(size, 0);
            page.bytes_mut()[PAGE_HEADER_SIZE..][..bits.len()].copy_from_slice(bits);
            page
        })
    }
}
