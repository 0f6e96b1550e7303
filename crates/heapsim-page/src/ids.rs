//! A type for each kind of number that pages hold.

use std::fmt;

use crate::{read_u16, read_u32, write_u16, write_u32};

macro_rules! display_as_number {
    ($($ty:ty),*) => {$(
        impl fmt::Display for $ty {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

display_as_number!(BlockNumber, OffsetNumber, TransactionId, FullTransactionId, MultiXactId, CommandId, Oid);

/// A page's place in its relation, from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockNumber(pub u32);

impl BlockNumber {
    /// `InvalidBlockNumber`
    pub const INVALID: Self = Self(u32::MAX);

    /// The block after this one.
    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// This block as an index into a list of pages.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A line pointer's place on its page, from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OffsetNumber(pub u16);

impl OffsetNumber {
    /// `FirstOffsetNumber`
    pub const FIRST: Self = Self(1);

    /// The offset at this position of a list.
    #[inline]
    pub fn from_index(index: usize) -> Self {
        Self(index as u16 + 1)
    }

    /// This offset as a position in a list. The invalid offset 0 is past the end of any list.
    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.0).wrapping_sub(1)
    }

    /// The offset after this one.
    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// The offset before this one.
    #[must_use]
    pub fn previous(self) -> Self {
        Self(self.0 - 1)
    }

    /// Every offset from this one up to and including `last`.
    #[inline]
    pub fn through(self, last: Self) -> impl DoubleEndedIterator<Item = Self> + Clone + use<> {
        (self.0..last.0 + 1).map(Self)
    }
}

/// A TID: the address of a line pointer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ItemPointer {
    /// The page.
    pub block: BlockNumber,
    /// The line pointer on it.
    pub offset: OffsetNumber,
}

impl ItemPointer {
    /// Bytes on disk.
    pub const SIZE: usize = 6;

    /// The TID `(block,offset)`.
    #[inline]
    pub fn new(block: BlockNumber, offset: OffsetNumber) -> Self {
        Self { block, offset }
    }

    // The block is stored as two halves, high first, so that a TID needs only two-byte alignment.
    #[inline]
    pub(crate) fn read(bytes: &[u8], at: usize) -> Self {
        let bytes = &bytes[at..at + Self::SIZE];
        Self::new(BlockNumber(read_u32(bytes, 0).rotate_left(16)), OffsetNumber(read_u16(bytes, 4)))
    }

    /// The TID that has this stored form.
    #[inline]
    pub fn from_bytes(bytes: &[u8; Self::SIZE]) -> Self {
        Self::read(bytes, 0)
    }

    /// Its stored form.
    #[inline]
    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        self.write(&mut bytes, 0);
        bytes
    }

    /// A number that sorts as it does, and is compared without a branch.
    #[inline]
    fn rank(self) -> u64 {
        u64::from(self.block.0) << 16 | u64::from(self.offset.0)
    }

    #[inline]
    pub(crate) fn write(self, bytes: &mut [u8], at: usize) {
        let bytes = &mut bytes[at..at + Self::SIZE];
        write_u32(bytes, 0, self.block.0.rotate_left(16));
        write_u16(bytes, 4, self.offset.0);
    }
}

impl Ord for ItemPointer {
    #[inline]
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.rank().cmp(&other.rank())
    }
}

impl PartialOrd for ItemPointer {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for ItemPointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({},{})", self.block, self.offset)
    }
}

/// A 32-bit xid. It has no `Ord`: xids lie on a circle, and are compared with [`Self::precedes`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TransactionId(pub u32);

impl TransactionId {
    /// `InvalidTransactionId`
    pub const INVALID: Self = Self(0);
    /// `FrozenTransactionId`
    pub const FROZEN: Self = Self(2);
    /// `FirstNormalTransactionId`
    pub const FIRST_NORMAL: Self = Self(3);

    /// Whether this is any xid at all.
    #[inline]
    pub fn is_valid(self) -> bool {
        self != Self::INVALID
    }

    /// Whether this is the xid of an ordinary transaction.
    #[inline]
    pub fn is_normal(self) -> bool {
        self.0 >= Self::FIRST_NORMAL.0
    }

    /// Whether this xid is older than `other`. The special xids are older than all normal ones.
    #[inline]
    pub fn precedes(self, other: Self) -> bool {
        if self.is_normal() && other.is_normal() {
            self.0.wrapping_sub(other.0).cast_signed() < 0
        } else {
            self.0 < other.0
        }
    }

    /// The older of two xids.
    #[must_use]
    #[inline]
    pub fn older(self, other: Self) -> Self {
        if other.precedes(self) { other } else { self }
    }

    /// The newer of two xids.
    #[must_use]
    #[inline]
    pub fn newer(self, other: Self) -> Self {
        if self.precedes(other) { other } else { self }
    }

    /// The next normal xid.
    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0.wrapping_add(1).max(Self::FIRST_NORMAL.0))
    }

    /// The xid `age` before this one, or the first normal xid if that is a special one.
    #[must_use]
    pub fn back(self, age: u32) -> Self {
        Self(self.0.wrapping_sub(age).max(Self::FIRST_NORMAL.0))
    }
}

/// An xid with its epoch, which never wraps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FullTransactionId(pub u64);

impl FullTransactionId {
    /// The low 32 bits.
    #[inline]
    pub fn xid(self) -> TransactionId {
        TransactionId(self.0 as u32)
    }

    /// The next one whose low bits are a normal xid.
    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0 + u64::from(self.xid().next().0.wrapping_sub(self.xid().0)))
    }
}

/// Names a set of transactions that hold locks on one tuple.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MultiXactId(pub u32);

/// Counts the writing commands of a transaction, from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CommandId(pub u32);

/// An object identifier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Oid(pub u32);
