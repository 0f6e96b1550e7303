//! PostgreSQL's page and tuple formats (x86-64, layout version 4) at a block size chosen at run time.
//!
//! Readers accept any bytes, because checks and `pageinspect` walk damaged pages on purpose. Writers
//! assert their preconditions.
//!
//! Invariant: this crate does no I/O and knows nothing of transaction status, SQL or schedules.

mod btree_page;
mod checksum;
mod datum;
mod fsm;
mod geometry;
mod heap_page;
mod heap_tuple;
mod ids;
mod index_tuple;
mod items;
mod page;
pub mod pglz;
mod spot;
mod stub;
mod vm;

pub use btree_page::{BtreeFlags, BtreeItems, BtreeMeta, BtreeOpaque};
pub use datum::{Attribute, Datum, Datums, ToastPointer};
pub use fsm::FreeSpaceMap;
pub use geometry::{BlockSize, LINE_POINTER_SIZE, MAXALIGN, PAGE_HEADER_SIZE, maxalign};
pub use heap_tuple::{HeapTuple, HeapTupleBuilder, Infomask, Infomask2, TupleHeader};
pub use ids::{
    BlockNumber, CommandId, FullTransactionId, ItemPointer, MultiXactId, OffsetNumber, Oid, TransactionId,
};
pub use index_tuple::IndexTuple;
pub use items::Filler;
pub use page::{LinePointer, Page, PageFlags};
pub use spot::Spot;
pub use stub::Stub;
pub use vm::{VisibilityMap, VmBits};

#[inline]
fn read_u16(bytes: &[u8], at: usize) -> u16 {
    u16::from_le_bytes(bytes[at..at + 2].try_into().expect("two bytes"))
}

#[inline]
fn read_u32(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(bytes[at..at + 4].try_into().expect("four bytes"))
}

#[inline]
fn write_u16(bytes: &mut [u8], at: usize, value: u16) {
    bytes[at..at + 2].copy_from_slice(&value.to_le_bytes());
}

#[inline]
fn write_u32(bytes: &mut [u8], at: usize, value: u32) {
    bytes[at..at + 4].copy_from_slice(&value.to_le_bytes());
}

/// `copy_from_slice`, without a call for the short items that most index tuples are.
#[inline(always)]
fn copy_item(to: &mut [u8], from: &[u8]) {
    if (16..=32).contains(&from.len()) && to.len() == from.len() {
        let tail = from.len() - 16;
        to[..16].copy_from_slice(&from[..16]);
        to[tail..][..16].copy_from_slice(&from[tail..][..16]);
    } else {
        to.copy_from_slice(from);
    }
}
