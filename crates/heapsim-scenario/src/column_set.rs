//! Sets of column positions.

use std::fmt;
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

/// A set of column positions below [`ColumnSet::CAPACITY`].
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ColumnSet(u128);

impl ColumnSet {
    /// No columns.
    pub const EMPTY: Self = Self(0);
    /// The first position that cannot be held.
    pub const CAPACITY: usize = u128::BITS as usize;

    /// The positions whose bits are set.
    pub fn from_bits(bits: u128) -> Self {
        Self(bits)
    }

    /// A bit for each position.
    pub fn bits(self) -> u128 {
        self.0
    }

    /// Adds a position.
    #[inline]
    pub fn insert(&mut self, position: usize) {
        if position < Self::CAPACITY {
            self.0 |= 1 << position;
        }
    }

    /// Whether it holds this position.
    #[inline]
    pub fn contains(self, position: usize) -> bool {
        let half = if position < 64 { self.0 as u64 } else { (self.0 >> 64) as u64 };
        position < Self::CAPACITY && half >> (position % 64) & 1 == 1
    }

    /// How many positions it holds.
    #[inline]
    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// Whether it holds none.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether the two share a position.
    #[inline]
    pub fn intersects(self, other: Self) -> bool {
        !(self & other).is_empty()
    }

    /// Whether `other` holds all of its positions.
    #[inline]
    pub fn is_subset(self, other: Self) -> bool {
        (self - other).is_empty()
    }

    /// Its positions, in ascending order.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = usize> + Clone {
        let (mut word, mut high, mut base) = (self.0 as u64, (self.0 >> 64) as u64, 0);
        std::iter::from_fn(move || {
            if word == 0 {
                (word, base) = (std::num::NonZero::new(std::mem::take(&mut high))?.get(), 64);
            }
            let lowest = word.trailing_zeros() as usize;
            word &= word - 1;
            Some(base + lowest)
        })
    }
}

impl BitOr for ColumnSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for ColumnSet {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for ColumnSet {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for ColumnSet {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl FromIterator<usize> for ColumnSet {
    #[inline]
    fn from_iter<I: IntoIterator<Item = usize>>(positions: I) -> Self {
        let mut set = Self::EMPTY;
        positions.into_iter().for_each(|position| set.insert(position));
        set
    }
}

impl fmt::Debug for ColumnSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
