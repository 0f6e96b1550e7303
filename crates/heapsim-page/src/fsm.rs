//! The free space map, as far as it decides which block is handed out.
//!
//! PostgreSQL keeps a tree of map pages, and a binary tree inside each. The inner tree only speeds up a
//! cyclic first-fit search, so a page here is a plain list. The outer tree is kept, because it shows:
//! recording space changes only the bottom page, and searches from the root miss that space until a
//! VACUUM carries it upwards.

use crate::{BlockNumber, BlockSize, PAGE_HEADER_SIZE};

/// Free space in 256ths of a block.
type Category = u8;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct MapPage {
    /// Slots past the end are zero.
    slots: Vec<Category>,
    /// Where the next search starts, which spreads inserts over the blocks.
    next_slot: usize,
}

impl MapPage {
    fn max(&self) -> Category {
        self.slots.iter().copied().max().unwrap_or(0)
    }

    fn search(&mut self, needed: Category, advance: bool) -> Option<usize> {
        let start = self.next_slot.min(self.slots.len());
        let slot = (start..self.slots.len()).chain(0..start).find(|&slot| self.slots[slot] >= needed)?;
        self.next_slot = slot + usize::from(advance);
        Some(slot)
    }
}

/// The map of one relation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FreeSpaceMap {
    size: BlockSize,
    /// The pages of each level, bottom first.
    levels: [Vec<MapPage>; 4],
}

impl FreeSpaceMap {
    /// An empty map.
    pub fn new(size: BlockSize) -> Self {
        Self { size, levels: Default::default() }
    }

    /// The leaves of a page's inner tree: what the header, the next slot and the inner nodes leave.
    fn slots_per_page(&self) -> usize {
        self.size.bytes() - PAGE_HEADER_SIZE - 4 - (self.size.bytes() / 2 - 1)
    }

    /// Three levels reach 2^32 blocks if a page has at least 1626 slots.
    fn root_level(&self) -> usize {
        if self.slots_per_page() >= 1626 { 2 } else { 3 }
    }

    fn category_of(&self, free: usize) -> Category {
        if free >= self.size.max_heap_tuple_size() {
            255
        } else {
            (free / (self.size.bytes() / 256)).min(254) as u8
        }
    }

    fn category_needed(&self, bytes: usize) -> Category {
        bytes.div_ceil(self.size.bytes() / 256).clamp(1, 255) as u8
    }

    /// Sets the slot that stands for `child`, which is a block or a page of the level below.
    fn set(&mut self, level: usize, child: usize, category: Category) {
        let (number, slot) = (child / self.slots_per_page(), child % self.slots_per_page());
        let pages = &mut self.levels[level];
        if number >= pages.len() {
            pages.resize_with(number + 1, MapPage::default);
        }
        let slots = &mut pages[number].slots;
        if slot >= slots.len() {
            if category == 0 {
                return;
            }
            slots.resize(slot + 1, 0);
        }
        slots[slot] = category;
    }

    fn max_of(&self, level: usize, number: usize) -> Category {
        self.levels[level].get(number).map_or(0, MapPage::max)
    }

    /// Whether the map has any space on record for `block`.
    pub fn has_space_on(&self, block: BlockNumber) -> bool {
        let page = self.levels[0].get(block.index() / self.slots_per_page());
        page.and_then(|page| page.slots.get(block.index() % self.slots_per_page())).is_some_and(|it| *it > 0)
    }

    /// `GetRecordedFreeSpace`
    pub fn recorded_space(&self, block: BlockNumber) -> usize {
        let page = self.levels[0].get(block.index() / self.slots_per_page());
        match page.and_then(|page| page.slots.get(block.index() % self.slots_per_page())) {
            Some(255) => self.size.max_heap_tuple_size(),
            category => usize::from(category.copied().unwrap_or(0)) * (self.size.bytes() / 256),
        }
    }

    /// The length of its file in pages, which reaches to its last bottom page.
    pub fn page_count(&self) -> usize {
        let pages_at = |level: usize| self.levels[0].len().div_ceil(self.slots_per_page().pow(level as u32));
        (0..=self.root_level()).map(pages_at).sum()
    }

    /// Records that `block` has `free` bytes.
    pub fn record(&mut self, block: BlockNumber, free: usize) {
        self.set(0, block.index(), self.category_of(free));
    }

    /// Finds a block said to have `bytes` free, starting from the root.
    pub fn search(&mut self, bytes: usize) -> Option<BlockNumber> {
        let needed = self.category_needed(bytes);
        let (mut level, mut number) = (self.root_level(), 0);
        // Each restart lowers a slot for good, so this ends.
        loop {
            match self.levels[level].get_mut(number).and_then(|page| page.search(needed, level == 0)) {
                Some(slot) if level == 0 => {
                    return Some(BlockNumber((number * self.slots_per_page() + slot) as u32));
                }
                Some(slot) => (level, number) = (level - 1, number * self.slots_per_page() + slot),
                None if level == self.root_level() => return None,
                None => {
                    self.set(level + 1, number, self.max_of(level, number));
                    (level, number) = (self.root_level(), 0);
                }
            }
        }
    }

    /// Records that `block` has only `free` bytes, and finds another with `bytes`, nearby if possible.
    pub fn record_and_search(
        &mut self,
        block: BlockNumber,
        free: usize,
        bytes: usize,
    ) -> Option<BlockNumber> {
        self.record(block, free);
        let (number, needed) = (block.index() / self.slots_per_page(), self.category_needed(bytes));
        match self.levels[0][number].search(needed, true) {
            Some(slot) => Some(BlockNumber((number * self.slots_per_page() + slot) as u32)),
            None => self.search(bytes),
        }
    }

    /// Carries what is recorded for the blocks from `start` up to `end` to the root, and makes searches
    /// there start from the lowest block again.
    pub fn vacuum(&mut self, start: BlockNumber, end: BlockNumber) {
        if start >= end {
            return;
        }
        let (mut first, mut last) = (start.index(), end.index() - 1);
        for level in 0..=self.root_level() {
            (first, last) = (first / self.slots_per_page(), last / self.slots_per_page());
            for number in first..self.levels[level].len().min(last + 1) {
                self.levels[level][number].next_slot = 0;
                if level < self.root_level() {
                    self.set(level + 1, number, self.max_of(level, number));
                }
            }
        }
    }

    /// Forgets all blocks from `end` on.
    pub fn truncate(&mut self, end: BlockNumber) {
        let slots_per_page = self.slots_per_page();
        for (number, page) in self.levels[0].iter_mut().enumerate() {
            page.slots.truncate(end.index().saturating_sub(number * slots_per_page));
        }
        self.vacuum(end, BlockNumber::INVALID);
    }
}
