//! Deleting a tuple.

use std::sync::Arc;

use heapsim_page::{CommandId, ItemPointer};
use heapsim_scenario::{RowLockMode, WaitPolicy};

use super::toast::heap_toast_delete;
use super::visibilitymap::visibilitymap_clear;
use super::xmax::{TmFailure, compute_new_xmax_infomask};
use super::xmax_wait::XmaxWait;
use crate::wal::{
    HeaderChange, PageEdit, RecordHeader, RecordKind, SIZE_OF_HEAP_DELETE, edit_page, set_header, xlog_insert,
};
use crate::xact::{get_current_transaction_id, heap_tuple_header_adjust_cmax};
use crate::{Cx, Event, Fault, Point, Run, Table};

/// The `t_ctid` of a version whose row went to another partition.
pub const MOVED_PARTITIONS: ItemPointer =
    ItemPointer { block: heapsim_page::BlockNumber::INVALID, offset: heapsim_page::OffsetNumber(0xfffd) };

/// The error for one who would follow such a row.
pub fn moved_to_another_partition() -> heapsim_scenario::SqlError {
    heapsim_scenario::SqlError::new(
        "tuple to be locked was already moved to another partition due to concurrent update",
    )
    .with_state(heapsim_scenario::SqlState::SerializationFailure)
}

/// Deletes one version (`heap_delete`).
#[derive(Clone, Debug, Hash)]
pub struct HeapDelete {
    wait: XmaxWait,
    changes_partition: bool,
}

impl HeapDelete {
    /// A deletion of the version at `tid`.
    pub fn new(tid: ItemPointer) -> Self {
        Self { wait: XmaxWait::new(tid, RowLockMode::Update, WaitPolicy::Block), changes_partition: false }
    }

    /// The same, for a row that goes to another partition.
    pub fn moving(tid: ItemPointer) -> Self {
        Self { changes_partition: true, ..Self::new(tid) }
    }

    /// Deletes the version, unless it cannot be deleted.
    pub fn run(&mut self, cx: &mut Cx<'_>, table: &Arc<Table>, cid: CommandId) -> Run<Result<(), TmFailure>> {
        self.wait.wait(cx, table)?;
        cx.pause(Point::DeleteTuple)?;
        let (xid, tid) = (get_current_transaction_id(cx), self.wait.tid);
        // An updater whose abort was overlooked still counts as running here, and so as having changed the row.
        let outcome =
            self.wait.pursue(cx, table, cid)?.and_then(|it| self.wait.failure(cx, &it).map_or(Ok(it), Err));
        if let Ok(mut header) = outcome {
            heap_tuple_header_adjust_cmax(cx, &mut header, cid);
            compute_new_xmax_infomask(cx, &header, RowLockMode::Update, true).write(&mut header);
            cx.chain_flags().hot_updated.clear_in(&mut header);
            header.ctid = if self.changes_partition { MOVED_PARTITIONS } else { tid };
            set_header(cx, HeaderChange::Delete, table.file, tid, &header);
            edit_page(cx, (table.file, tid.block), PageEdit::SetPrunable(xid));
            let changes_map = visibilitymap_clear(cx, table.file, tid.block);
            xlog_insert(
                cx,
                RecordHeader::new(RecordKind::Delete, 1, SIZE_OF_HEAP_DELETE, 0).with_map(changes_map),
            );
            cx.count(table.oid, |it| it.deleted += 1);
            cx.emit(Event::Deleted { table, xid, tid });
            if !cx.has_fault(Fault::ToastLeakOnDelete) {
                heap_toast_delete(cx, table, tid, cid, false)?;
            }
        }
        self.wait.end(cx, table);
        Ok(outcome.map(drop))
    }
}
