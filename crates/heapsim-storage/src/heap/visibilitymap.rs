//! The visibility map, and `PD_ALL_VISIBLE`.

use heapsim_page::{BlockNumber, Infomask, LinePointer, PageFlags, TransactionId, VmBits};

use super::chain::page_chains;
use super::prune_record::newest_xmin;
use crate::model::{AccessFacts, Caller, ChainLink};
use crate::wal::{PageEdit, edit_page};
use crate::xact::{Liveness, global_vis_test_is_removable_xid};
use crate::{Cx, Fault, FileId, Table};

/// Whether an entry for a page with these map bits may be returned without a look at the page.
pub(crate) fn may_skip_heap(bits: VmBits) -> bool {
    bits.contains(VmBits::ALL_VISIBLE)
}

/// `VM_ALL_VISIBLE`: whether the map, read without a lock, says that everyone can see all of a page.
#[inline]
pub fn vm_all_visible(cx: &mut Cx<'_>, file: FileId, block: BlockNumber) -> bool {
    if cx.session.missing_maps.contains(&file) {
        return false;
    }
    if cx.db.storage.map_size(file) == 0 {
        cx.session.missing_maps.push(file);
    }
    may_skip_heap(cx.db.storage.map_bits(file, block))
}

/// `pg_truncate_visibility_map`: clears every bit, and leaves the pages' flags as they are.
pub fn visibilitymap_truncate(cx: &mut Cx<'_>, file: FileId) {
    for block in (0..cx.end_of(file).0).map(BlockNumber) {
        if !cx.db.storage.map_bits(file, block).is_empty() {
            cx.db.storage.put_vm(file, block, VmBits::empty());
        }
    }
    cx.invalidate(file);
}

/// Makes sure that the map covers `block`. Extending its file makes every backend reopen the table.
pub(crate) fn visibilitymap_pin(cx: &mut Cx<'_>, file: FileId, block: BlockNumber) {
    if cx.db.storage.cover_with_vm(file, block) {
        cx.session.missing_maps.retain(|it| *it != file);
        cx.invalidate(file);
    }
}

/// Sets `PD_ALL_VISIBLE` and the page's bits in the map.
pub(crate) fn visibilitymap_set(cx: &mut Cx<'_>, file: FileId, block: BlockNumber, all_frozen: bool) {
    let edit = PageEdit::SetVisible(if all_frozen { VmBits::all() } else { VmBits::ALL_VISIBLE });
    if cx.has_fault(Fault::VmSetNotLogged) {
        edit.apply(&mut cx.db.storage, (file, block));
    } else {
        edit_page(cx, (file, block), edit);
    }
}

/// Clears `PD_ALL_VISIBLE` and both bits in the map, and says whether the map changed. A writer looks at the map only if
/// the flag is set, so a bit that is set without it would stay set for ever.
#[inline]
pub(super) fn visibilitymap_clear(cx: &mut Cx<'_>, file: FileId, block: BlockNumber) -> bool {
    if !cx.page(file, block).flags().contains(PageFlags::ALL_VISIBLE) {
        return false;
    }
    let was_set = !cx.db.storage.map_bits(file, block).is_empty();
    edit_page(cx, (file, block), PageEdit::ClearVisible);
    was_set
}

/// Whether the design marks a page all-visible that `caller` has just cleaned.
pub(crate) fn design_marks_page(
    cx: &Cx<'_>,
    table: &Table,
    block: BlockNumber,
    caller: Caller,
    is_seen_by_all: bool,
) -> bool {
    let (model, chain) = (cx.model(), page_chains(cx, table, block));
    let has_dead_pointer = chain.page.line_pointers().any(|(_, pointer)| pointer == LinePointer::Dead);
    let facts = AccessFacts { caller, chain, has_dead_pointer, is_seen_by_all, probe: cx.probe };
    let is_wanted =
        if caller == Caller::Vacuum { model.marks_in_vacuum(&facts) } else { model.marks_on_access(&facts) };
    is_wanted && model.may_be_all_visible(&chain)
}

/// The xid that every xmin has to precede for a page to be all-visible: `oldest_xmin`, unless the design has VACUUM ask
/// `GlobalVisState` about the newest.
pub(crate) fn visibility_horizon(
    cx: &mut Cx<'_>,
    file: FileId,
    block: BlockNumber,
    oldest_xmin: TransactionId,
) -> TransactionId {
    if !cx.proc().in_vacuum || !cx.model().map_rules(cx.probe).vacuum_uses_global_vis {
        return oldest_xmin;
    }
    let page = cx.page(file, block);
    let headers: Vec<_> = page.offsets().filter_map(|offset| page.tuple_header(offset)).collect();
    match newest_xmin(headers.iter()) {
        Some(xmin) if global_vis_test_is_removable_xid(cx, xmin) => xmin.next(),
        xmin => xmin.unwrap_or(oldest_xmin),
    }
}

/// `heap_page_is_all_visible`: what a page's tuples allow the map to say of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PageVisibility {
    NotAllVisible,
    AllVisible,
    AllFrozen,
}

impl PageVisibility {
    /// `heap_page_is_all_visible`, apart from `LP_DEAD` items. It stops at the first tuple that someone may not see.
    pub(crate) fn of(
        tuples: impl IntoIterator<Item = (ChainLink, Liveness)>,
        oldest_xmin: TransactionId,
    ) -> Self {
        let mut visibility = Self::AllFrozen;
        for (ChainLink { header, .. }, liveness) in tuples {
            if liveness != Liveness::Live
                || !header.has(Infomask::XMIN_COMMITTED)
                || !header.xmin().precedes(oldest_xmin)
            {
                return Self::NotAllVisible;
            }
            if header.xmin().is_normal() || header.raw_xmax.is_valid() {
                visibility = Self::AllVisible;
            }
        }
        visibility
    }
}
