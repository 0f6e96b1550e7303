//! Transactions: their ids and fates, snapshots and horizons, and what each can see.

mod catalog_row;
mod control;
mod horizon;
mod log;
mod multixact;
mod snapshot;
mod visibility;

pub use self::catalog_row::{CatalogRow, WrittenRow};
pub(crate) use self::control::heap_tuple_header_adjust_cmax;
pub use self::control::{
    TBlockState, Transaction, abort_subtransactions, abort_transaction, assign_transaction_id,
    commit_subtransactions, commit_transaction, get_current_transaction_id, record_transaction_abort,
    start_subtransaction, start_transaction,
};
pub use self::horizon::{GlobalVisState, refresh_as_catalog_read};
pub(crate) use self::horizon::{
    compute_xid_horizons, get_oldest_non_removable_xid, global_vis_test_is_removable_xid, is_removable_from,
    oldest_held,
};
pub use self::log::{TransactionLog, XidStatus};
pub use self::multixact::{MultiXactMember, MultiXacts, get_oldest_multixact_id};
pub(crate) use self::multixact::{
    multixact_id_create, multixact_id_set_oldest_member, note_multixact_read, second_updater,
};
pub use self::snapshot::{Snapshot, get_snapshot_data, get_transaction_snapshot, snapshot_reset_xmin};
pub(crate) use self::visibility::TmResult;
pub use self::visibility::{DirtyResult, Liveness, TupleVisibility};
