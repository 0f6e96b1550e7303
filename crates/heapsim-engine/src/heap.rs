//! The heap: placing, changing, locking, finding and pruning tuples.

mod chain;
mod clean;
mod freeze;
mod index_delete;
mod lock;
mod place;
mod prune;
mod prune_record;
mod row;
mod toast;
mod write;
mod xmax;

pub(crate) use chain::{Found, Route};
pub(crate) use clean::Cleaning;
pub(crate) use freeze::{Cutoffs, OldestKept};
pub(crate) use index_delete::Candidate;
pub(crate) use lock::{LockOutcome, RowLocker};
pub(crate) use place::BulkInsert;
#[cfg(test)]
pub(crate) use place::may_skip_heap;
pub(crate) use prune::apply_pruning;
pub(crate) use prune::{Pruned, plan_prune};
pub(crate) use prune_record::{PruneRecord, Visible, newest_xmin};
pub use row::decode_inline;
pub(crate) use row::{
    compare_datum, datum_of, differing_among, missing_datum, signed, stored_datum, stored_datums,
};
pub(crate) use write::{HeapDelete, HeapUpdate, InsertOptions, NewVersion, Written, view};
pub(crate) use xmax::Refusal;
