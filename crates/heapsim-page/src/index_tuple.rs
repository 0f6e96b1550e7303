//! Btree tuples: plain entries, posting lists and pivots.
//!
//! ```text
//! plain    | heap TID               | info | keys, INCLUDE columns |
//! posting  | list offset, TID count | info | keys | heap TIDs...   |
//! pivot    | downlink, key count    | info | first keys | heap TID? |
//! ```

use crate::{
    Attribute, BlockNumber, Datum, Datums, ItemPointer, MAXALIGN, OffsetNumber, maxalign, read_u16, write_u16,
};

const INFO: usize = 6;
const HEADER_SIZE: usize = 8;
/// The bitmap always has room for 32 columns.
const HEADER_SIZE_WITH_NULLS: usize = maxalign(HEADER_SIZE + 4);

const SIZE_MASK: u16 = 0x1fff;
/// The TID field holds something other than a heap TID.
const ALT_TID: u16 = 0x2000;
const HAS_VARLENA: u16 = 0x4000;
const HAS_NULLS: u16 = 0x8000;

// With `ALT_TID`, the TID's offset holds a count and these flags.
const COUNT_MASK: u16 = 0x0fff;
const PIVOT_HAS_HEAP_TID: u16 = 0x1000;
const IS_POSTING: u16 = 0x2000;

/// An index tuple's bytes, which are at least a header long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IndexTuple<'a>(&'a [u8]);

impl<'a> IndexTuple<'a> {
    /// The largest size that a header can state.
    pub const MAX_SIZE: usize = SIZE_MASK as usize;

    /// Views `bytes` as a tuple.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        (bytes.len() >= HEADER_SIZE).then_some(Self(bytes))
    }

    /// Builds a plain entry, or returns the size that made it impossible.
    #[inline]
    pub fn form(attributes: &[Attribute], datums: &[Datum<'_>], tid: ItemPointer) -> Result<Vec<u8>, usize> {
        let (mut tuple, flags) = Self::lay_out(attributes, datums);
        if tuple.len() > Self::MAX_SIZE {
            return Err(tuple.len());
        }
        write_header(&mut tuple, tid, flags);
        Ok(tuple)
    }

    /// [`Self::form`] for an entry of any length. Its header states no size, so only its line pointer has it.
    pub fn form_unsized(attributes: &[Attribute], datums: &[Datum<'_>], tid: ItemPointer) -> Vec<u8> {
        let (mut tuple, flags) = Self::lay_out(attributes, datums);
        tid.write(&mut tuple, 0);
        write_u16(&mut tuple, INFO, flags);
        tuple
    }

    /// The size of a plain entry.
    pub fn size_for(attributes: &[Attribute], datums: &[Datum<'_>]) -> usize {
        let header = if datums.iter().any(Datum::is_null) { HEADER_SIZE_WITH_NULLS } else { HEADER_SIZE };
        maxalign(header + Datum::data_size(attributes, datums))
    }

    /// An entry with a blank header, and the flags for that.
    #[inline(always)]
    fn lay_out(attributes: &[Attribute], datums: &[Datum<'_>]) -> (Vec<u8>, u16) {
        let (mut tuple, mut flags) = (Vec::with_capacity(4 * MAXALIGN), 0);
        tuple.extend_from_slice(&[0; HEADER_SIZE]);
        if datums.iter().any(Datum::is_null) {
            flags |= HAS_NULLS;
            tuple.resize(HEADER_SIZE_WITH_NULLS, 0);
            Datum::fill_bitmap(datums, &mut tuple[HEADER_SIZE..]);
        }
        for (datum, &attribute) in datums.iter().zip(attributes) {
            flags |=
                if matches!(datum, Datum::Null | Datum::Fixed(_) | Datum::Wide(_)) { 0 } else { HAS_VARLENA };
            datum.append(attribute, &mut tuple);
        }
        let size = maxalign(tuple.len());
        tuple.extend_from_slice(&[0; MAXALIGN]);
        tuple.truncate(size);
        (tuple, flags)
    }

    /// [`Self::form`] for one fixed-width value, which needs no allocation.
    #[inline]
    pub fn of_word(word: u64, tid: ItemPointer) -> [u8; HEADER_SIZE + 8] {
        let mut tuple = [0; HEADER_SIZE + 8];
        write_header(&mut tuple, tid, 0);
        tuple[HEADER_SIZE..].copy_from_slice(&word.to_le_bytes());
        tuple
    }

    /// The first pivot of an internal page, which has no key and so precedes everything.
    pub fn minus_infinity(downlink: BlockNumber) -> Vec<u8> {
        let mut tuple = vec![0; HEADER_SIZE];
        write_header(&mut tuple, ItemPointer::new(downlink, OffsetNumber(0)), ALT_TID);
        tuple
    }

    /// All of it.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// The TID field as stored, whatever it means.
    #[inline]
    pub fn raw_tid(self) -> ItemPointer {
        ItemPointer::read(self.0, 0)
    }

    #[inline]
    fn info(self) -> u16 {
        read_u16(self.0, INFO)
    }

    /// The size that the header states.
    pub fn stated_size(self) -> usize {
        usize::from(self.info() & SIZE_MASK)
    }

    /// Whether there is a null bitmap.
    #[inline]
    pub fn has_nulls(self) -> bool {
        self.info() & HAS_NULLS != 0
    }

    /// Whether some value is a varlena.
    #[inline]
    pub fn has_varlena(self) -> bool {
        self.info() & HAS_VARLENA != 0
    }

    /// Whether it is a high key or an entry of an internal page.
    #[inline]
    pub fn is_pivot(self) -> bool {
        self.info() & ALT_TID != 0 && self.raw_tid().offset.0 & IS_POSTING == 0
    }

    /// Whether it has a posting list.
    #[inline]
    pub fn is_posting(self) -> bool {
        self.info() & ALT_TID != 0 && self.raw_tid().offset.0 & IS_POSTING != 0
    }

    /// How many key columns a pivot kept; `None` for other tuples, which have all columns.
    #[inline]
    pub fn pivot_columns(self) -> Option<usize> {
        self.is_pivot().then(|| usize::from(self.raw_tid().offset.0 & COUNT_MASK))
    }

    /// The heap TIDs as they are stored.
    #[inline(always)]
    pub fn heap_tid_bytes(self) -> &'a [[u8; ItemPointer::SIZE]] {
        let ItemPointer { block, offset } = self.raw_tid();
        let (start, count) = if self.info() & ALT_TID == 0 {
            (0, 1)
        } else if offset.0 & IS_POSTING != 0 {
            (block.index(), usize::from(offset.0 & COUNT_MASK))
        } else {
            (self.0.len() - ItemPointer::SIZE, usize::from(offset.0 & PIVOT_HAS_HEAP_TID != 0))
        };
        self.0.get(start..start + count * ItemPointer::SIZE).unwrap_or_default().as_chunks().0
    }

    /// The heap TIDs, in order: one, a posting list, or a pivot's tiebreaker if it kept that.
    #[inline]
    pub fn heap_tids(
        self,
    ) -> impl DoubleEndedIterator<Item = ItemPointer> + ExactSizeIterator + Clone + use<'a> {
        self.heap_tid_bytes().iter().map(ItemPointer::from_bytes)
    }

    /// Whether two leaf tuples store their values as the same bytes.
    #[inline(always)]
    pub fn has_values_of(self, other: Self) -> bool {
        const SHORTEST: usize = HEADER_SIZE + 8;
        let word = |it: Self| {
            it.0.first_chunk::<SHORTEST>().and_then(|it| it.last_chunk()).map(|it| u64::from_ne_bytes(*it))
        };
        word(self) == word(other) && self.has_nulls() == other.has_nulls() && {
            let size = self.key_size();
            size == other.key_size()
                && (size <= SHORTEST || self.0[SHORTEST..size] == other.0[SHORTEST..size])
        }
    }

    /// The first eight bytes of the data area, if the tuple has a value and no nulls.
    #[inline]
    pub fn first_word(self) -> Option<u64> {
        let start: &[u8; HEADER_SIZE + 8] = self.0.first_chunk().filter(|_| !self.has_nulls())?;
        start.last_chunk().map(|word| u64::from_le_bytes(*word))
    }

    /// The size without a posting list.
    #[inline]
    pub fn key_size(self) -> usize {
        if self.is_posting() {
            self.raw_tid().block.index().clamp(HEADER_SIZE, self.0.len())
        } else {
            self.0.len()
        }
    }

    /// The data area, without a posting list or a pivot's heap TID.
    #[inline(always)]
    pub fn data(self) -> &'a [u8] {
        let start = if self.has_nulls() { HEADER_SIZE_WITH_NULLS } else { HEADER_SIZE };
        let tiebreaker = if self.is_pivot() { self.heap_tids().len() * MAXALIGN } else { 0 };
        self.0.get(start..self.key_size().saturating_sub(tiebreaker)).unwrap_or_default()
    }

    /// The stored values. A pivot may have fewer than `attributes`.
    #[inline(always)]
    pub fn datums<'b>(self, attributes: &'b [Attribute]) -> Datums<'a, 'b> {
        let stored = self.pivot_columns().map_or(attributes.len(), |kept| kept.min(attributes.len()));
        Datums::new(&attributes[..stored], self.has_nulls().then(|| &self.0[HEADER_SIZE..]), self.data())
    }

    /// The size of this tuple's key with `count` heap TIDs in a posting list.
    #[inline]
    pub fn size_with_posting_list(self, count: usize) -> usize {
        maxalign(self.key_size() + count * ItemPointer::SIZE)
    }

    /// This tuple's key with other heap TIDs: a plain entry for one, a posting list for more.
    pub fn with_heap_tids(self, tids: &[ItemPointer]) -> Vec<u8> {
        let stored: Vec<_> = tids.iter().map(|tid| tid.to_bytes()).collect();
        let mut tuple = vec![0; self.size_with_heap_tids(tids.len())];
        self.write_with_heap_tids(&stored, &mut tuple);
        tuple
    }

    /// The size of [`Self::with_heap_tids`].
    #[inline]
    pub fn size_with_heap_tids(self, count: usize) -> usize {
        if count == 1 { self.key_size() } else { self.size_with_posting_list(count) }
    }

    /// [`Self::with_heap_tids`], into zeroed bytes of its size.
    #[inline(always)]
    pub fn write_with_heap_tids(self, tids: &[[u8; ItemPointer::SIZE]], tuple: &mut [u8]) {
        let (key_size, flags) = (self.key_size(), self.info() & (HAS_NULLS | HAS_VARLENA));
        crate::copy_item(&mut tuple[..key_size], &self.0[..key_size]);
        if let [tid] = tids {
            return write_header(tuple, ItemPointer::read(tid, 0), flags);
        }
        tuple[key_size..][..size_of_val(tids)].copy_from_slice(tids.as_flattened());
        let list =
            ItemPointer::new(BlockNumber(key_size as u32), OffsetNumber(tids.len() as u16 | IS_POSTING));
        write_header(tuple, list, flags | ALT_TID);
    }

    /// A pivot made of this leaf tuple's first `keep` columns, and perhaps a heap TID to break ties.
    ///
    /// Its downlink is left as whatever this tuple had in that field, as in PostgreSQL's high keys.
    pub fn to_pivot(self, attributes: &[Attribute], keep: usize, tiebreaker: Option<ItemPointer>) -> Vec<u8> {
        let datums: Vec<_> = self.datums(attributes).take(keep).collect();
        let mut tuple = Self::form(attributes, &datums, self.raw_tid()).expect("no longer than its source");
        let flags = read_u16(&tuple, INFO) & !SIZE_MASK;
        let mut count = keep as u16;
        if let Some(tid) = tiebreaker {
            let size = tuple.len() + MAXALIGN;
            tuple.resize(size, 0);
            tid.write(&mut tuple, size - ItemPointer::SIZE);
            count |= PIVOT_HAS_HEAP_TID;
        }
        write_header(&mut tuple, ItemPointer::new(self.downlink(), OffsetNumber(count)), flags | ALT_TID);
        tuple
    }

    /// The child that a pivot on an internal page leads to.
    #[inline]
    pub fn downlink(self) -> BlockNumber {
        self.raw_tid().block
    }

    /// This pivot, leading to `child`.
    pub fn with_downlink(self, child: BlockNumber) -> Vec<u8> {
        let mut tuple = self.0.to_vec();
        ItemPointer::new(child, self.raw_tid().offset).write(&mut tuple, 0);
        tuple
    }
}

#[inline]
fn write_header(tuple: &mut [u8], tid: ItemPointer, flags: u16) {
    assert!(tuple.len() <= IndexTuple::MAX_SIZE);
    tid.write(tuple, 0);
    write_u16(tuple, INFO, flags | tuple.len() as u16);
}
