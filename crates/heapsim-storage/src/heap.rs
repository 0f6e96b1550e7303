//! The heap: placing, changing, locking, finding, pruning and freezing tuples. README.md, in this module's folder, has the
//! rules and the races.

mod chain;
mod delete;
mod examine;
mod freeze;
mod hio;
mod index_delete;
mod insert;
mod lock;
mod prune;
mod prune_chain;
mod prune_record;
mod rewrite;
mod row;
mod stale;
mod toast;
mod update;
mod visibilitymap;
mod xmax;
mod xmax_wait;

pub use self::chain::{
    ChainSearch, HotSearchResult, heap_hot_search, heap_hot_search_buffer, page_collect_tuples,
};
pub(crate) use self::chain::{
    chain_link, heap_prune_satisfies_vacuum, page_chains, table_index_fetch_tuple_check,
};
pub use self::delete::{HeapDelete, MOVED_PARTITIONS, moved_to_another_partition};
pub(crate) use self::examine::Examination;
pub(crate) use self::freeze::{NewRelfrozen, heap_tuple_should_freeze};
pub use self::hio::{BulkInsertState, log_multi_insert};
pub(crate) use self::index_delete::{
    TmIndexDelete, design_deletes_entry, heap_index_delete_bottom_up, heap_index_delete_tuples,
    index_delete_conflict_horizon,
};
pub use self::insert::{
    InsertOptions, abandon_speculation, heap_abort_speculative, heap_finish_speculative, heap_insert,
    heap_insert_prepared, heap_prepare_insert, start_speculation,
};
pub use self::lock::{TupleLock, TupleLockResult};
pub use self::prune::visit_page;
pub(crate) use self::prune::{PruneResult, heap_page_prune_and_freeze, is_settled};
pub(crate) use self::prune_chain::heap_prune_chains;
pub(crate) use self::prune_record::{
    PruneRecord, Visible, apply_plan, heap_tuple_conflict_horizon, log_heap_prune_and_freeze, newest_xmin,
};
pub use self::rewrite::{RewriteOrder, copy_table_data};
pub(crate) use self::row::{compare_datum, signed};
pub use self::row::{
    datum_of, decode_inline, formed_tuple, heap_determine_columns_info, heap_fetch, missing_datum, peek_row,
    read_columns, read_row, stored_datum, stored_datums,
};
pub(crate) use self::stale::{Cleaning, clear_chain_flags, find_cleanings, stale_entries};
pub(crate) use self::toast::has_outlived_its_chunks;
pub use self::toast::toast_fetch_datum;
pub use self::update::{HeapUpdate, NewVersion, Written, relevant_changes};
#[cfg(test)]
pub(crate) use self::visibilitymap::may_skip_heap;
pub(crate) use self::visibilitymap::{
    PageVisibility, design_marks_page, visibility_horizon, visibilitymap_pin,
};
pub use self::visibilitymap::{visibilitymap_truncate, vm_all_visible};
pub use self::xmax::TmFailure;
