//! Reading and writing a fixed-width value where it lies, without a walk past the values before it.

use crate::datum::align;
use crate::heap_tuple::DATA_START;
use crate::{Attribute, HeapTuple, Infomask, Infomask2, TupleHeader};

/// Where a column is in every heap tuple that has it and has no null (`attcacheoff`).
#[derive(Clone, Copy, Debug)]
pub struct Spot {
    column: u16,
    start: u16,
    width: u8,
}

impl Spot {
    /// The spot of each column before the first varlena.
    pub fn of_leading(attributes: &[Attribute]) -> Vec<Self> {
        let mut end = DATA_START;
        let spots = attributes.iter().zip(0..).map_while(|(&attribute, column)| {
            let (start, width) = (align(end, attribute), attribute.width.filter(|it| *it <= 8)?);
            end = start + usize::from(width);
            Some(Self { column, start: start as u16, width })
        });
        spots.collect()
    }

    #[inline]
    fn bytes(self) -> std::ops::Range<usize> {
        self.start.into()..usize::from(self.start) + usize::from(self.width)
    }

    /// Replaces the value in a tuple that has it here.
    #[inline]
    pub fn write(self, tuple: &mut [u8], word: u64) {
        match &mut tuple[self.bytes()] {
            out @ [_, _, _, _] => out.copy_from_slice(&(word as u32).to_le_bytes()),
            out => out.copy_from_slice(&word.to_le_bytes()[..out.len()]),
        }
    }
}

impl HeapTuple<'_> {
    #[inline(always)]
    fn has(self, spot: Spot) -> bool {
        let header = self.header();
        !header.has(Infomask::HASNULL) && header.natts() > usize::from(spot.column)
    }

    /// What [`crate::Datum::Fixed`] would hold for a column, if this tuple has it at its spot.
    #[inline(always)]
    pub fn word_at(self, spot: Spot) -> Option<u64> {
        self.bytes().get(spot.bytes()).filter(|_| self.has(spot)).map(crate::datum::read_word)
    }

    /// What forming this tuple's values anew would give, if it has all the table's columns and `last` is the spot of the last.
    #[inline]
    pub fn copy_up_to(self, last: Spot) -> Option<Vec<u8>> {
        let mut copy = self.bytes().get(..last.bytes().end).filter(|_| self.has(last))?.to_vec();
        let infomask2 = Infomask2::from_bits_retain(last.column + 1);
        TupleHeader { infomask2, hoff: DATA_START as u8, ..Default::default() }.write(&mut copy);
        Some(copy)
    }
}
