//! Freezing: taking old xids and multixacts out of tuples before the counters come round again.

use heapsim_page::{BlockNumber, Infomask, ItemPointer, MultiXactId, TransactionId, TupleHeader};
use heapsim_scenario::{SqlError, SqlResult};

use super::chain::page_chains;
use super::prune::PageTuples;
use super::xmax::Xmax;
use crate::model::{Caller, FreezeFacts, VacuumCutoffs};
use crate::wal::{HeaderChange, set_header};
use crate::xact::{Liveness, XidStatus, get_oldest_multixact_id, multixact_id_create, note_multixact_read};
use crate::{ClassStats, Cx, Fault, Mark, Table};

/// `NewRelfrozenXid` and `NewRelminMxid`: the oldest ids that VACUUM has left in the table.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct NewRelfrozen {
    pub(crate) xid: TransactionId,
    pub(crate) multi: MultiXactId,
}

impl NewRelfrozen {
    pub(crate) fn at_start(cutoffs: &VacuumCutoffs) -> Self {
        Self { xid: cutoffs.oldest_xmin, multi: cutoffs.oldest_mxact }
    }
}

/// Lowers `kept` to the ids in `header`, and says whether any is past its limit.
pub(crate) fn heap_tuple_should_freeze(
    cx: &Cx<'_>,
    header: &TupleHeader,
    cutoffs: &VacuumCutoffs,
    kept: &mut NewRelfrozen,
) -> bool {
    let members = header.multi().map_or(&[][..], |multi| cx.db.multis.members(multi));
    let xmax = header.multi().is_none().then_some(header.raw_xmax);
    let xids = [header.xmin()].into_iter().chain(xmax).chain(members.iter().map(|member| member.xid));
    let oldest = xids.filter(|xid| xid.is_normal()).reduce(TransactionId::older);
    kept.xid = oldest.map_or(kept.xid, |xid| kept.xid.older(xid));
    kept.multi = header.multi().map_or(kept.multi, |multi| kept.multi.min(multi));
    oldest.is_some_and(|xid| xid.precedes(cutoffs.freeze_limit))
        || header.multi().is_some_and(|multi| multi < cutoffs.multixact_cutoff)
}

/// A page that has just been pruned.
pub(super) struct PageFreeze<'a> {
    pub(super) table: &'a Table,
    pub(super) block: BlockNumber,
    pub(super) caller: Caller,
    pub(super) oldest_xmin: TransactionId,
    pub(super) has_pruned: bool,
}

impl PageFreeze<'_> {
    /// Freezes the tuples that the design picks, and returns the headers that changed. `tuples` is kept current.
    ///
    /// PostgreSQL also freezes a page for which it has just written a full-page image. That is not modelled.
    pub(super) fn run(
        &self,
        cx: &mut Cx<'_>,
        tuples: &mut PageTuples,
        vacuum: Option<(&VacuumCutoffs, &mut NewRelfrozen)>,
    ) -> SqlResult<Vec<TupleHeader>> {
        let Self { table, block, caller, oldest_xmin, has_pruned } = *self;
        let is_required = match &vacuum {
            Some((cutoffs, _)) => is_freeze_required(cx, tuples, cutoffs)?,
            None => false,
        };
        let chain = page_chains(cx, table, block);
        let picked = cx.model().plan_freeze(&FreezeFacts {
            caller,
            chain,
            tuples,
            oldest_xmin,
            is_required,
            has_pruned,
        });
        let mut changed = Vec::new();
        if !picked.is_empty() {
            let cutoffs = match &vacuum {
                Some((cutoffs, _)) => {
                    cx.mark(Mark::VacuumFroze);
                    **cutoffs
                }
                None => self.cutoffs_on_access(cx),
            };
            for offset in picked {
                // A dead version that the design keeps must stay dead, and so holds relfrozenxid back.
                let Some(Some((link, liveness))) = tuples.get_mut(offset.index()) else { continue };
                let before = link.header;
                if *liveness != Liveness::Dead {
                    heap_prepare_freeze_tuple(cx, &mut link.header, &cutoffs)?;
                }
                if link.header != before {
                    set_header(
                        cx,
                        HeaderChange::Freeze,
                        table.file,
                        ItemPointer::new(block, offset),
                        &link.header,
                    );
                    changed.push(link.header);
                }
            }
        }
        if let Some((cutoffs, kept)) = vacuum {
            for (link, _) in tuples.iter().flatten() {
                heap_tuple_should_freeze(cx, &link.header, cutoffs, kept);
            }
        }
        Ok(changed)
    }

    /// The cutoffs of someone other than VACUUM, who takes a multixact apart only once all its members have ended.
    fn cutoffs_on_access(&self, cx: &Cx<'_>) -> VacuumCutoffs {
        let before = cx.db.storage.stats(self.table.file);
        VacuumCutoffs {
            before,
            oldest_xmin: self.oldest_xmin,
            oldest_mxact: get_oldest_multixact_id(cx),
            freeze_limit: before.frozen_xid,
            multixact_cutoff: before.min_multi,
        }
    }
}

/// Whether a multixact's number alone shows that its members have ended. `GetMultiXactIdMembers` gives no member of a
/// lock-only one that precedes the reader's `OldestVisibleMXactId`, which can be later than `OldestMxact`.
fn has_ended(cx: &mut Cx<'_>, header: &TupleHeader, multi: MultiXactId, cutoffs: &VacuumCutoffs) -> bool {
    if multi < cutoffs.oldest_mxact {
        return true;
    }
    note_multixact_read(cx, multi);
    header.has(Infomask::XMAX_LOCK_ONLY) && cx.proc().oldest_visible.is_some_and(|oldest| multi < oldest)
}

/// `freeze_required`: whether some xid or multixact of `tuples` is past its limit.
fn is_freeze_required(cx: &mut Cx<'_>, tuples: &PageTuples, cutoffs: &VacuumCutoffs) -> SqlResult<bool> {
    let (mut oldest, mut is_required) = (NewRelfrozen::at_start(cutoffs), false);
    for (link, _) in tuples.iter().flatten() {
        is_required |= heap_tuple_should_freeze(cx, &link.header, cutoffs, &mut oldest);
        is_required |= link.header.multi().is_some_and(|multi| has_ended(cx, &link.header, multi, cutoffs));
    }
    if oldest.xid.precedes(cutoffs.before.frozen_xid) || oldest.multi < cutoffs.before.min_multi {
        refuse_ids_behind_cutoffs(tuples, &cutoffs.before)?;
    }
    Ok(is_required)
}

fn refuse_ids_behind_cutoffs(tuples: &PageTuples, before: &ClassStats) -> SqlResult<()> {
    for (link, _) in tuples.iter().flatten() {
        let updater = match link.header.multi() {
            Some(multi) => format!("multixact {multi} contains update XID"),
            None => "found xmax".into(),
        };
        let is_behind = |xid: TransactionId| xid.is_normal() && xid.precedes(before.frozen_xid);
        let behind = |what: &str, xid| {
            SqlError::internal(format!("{what} {xid} from before relfrozenxid {}", before.frozen_xid))
        };
        if is_behind(link.header.xmin()) {
            return Err(behind("found xmin", link.header.xmin()));
        }
        if let Some(multi) = link.header.multi().filter(|&multi| multi < before.min_multi) {
            return Err(SqlError::internal(format!(
                "found multixact {multi} from before relminmxid {}",
                before.min_multi
            )));
        }
        if is_behind(link.updater) {
            return Err(behind(&updater, link.updater));
        }
    }
    Ok(())
}

pub(super) fn heap_prepare_freeze_tuple(
    cx: &mut Cx<'_>,
    header: &mut TupleHeader,
    cutoffs: &VacuumCutoffs,
) -> SqlResult<()> {
    let is_old = |xid: TransactionId| xid.is_normal() && xid.precedes(cutoffs.oldest_xmin);
    let committed = |xid| cx.db.log.status(xid) == XidStatus::Committed;
    if is_old(header.xmin()) {
        if !committed(header.raw_xmin) {
            return Err(SqlError::internal(format!(
                "uncommitted xmin {} needs to be frozen",
                header.raw_xmin
            )));
        }
        header.infomask |= Infomask::XMIN_FROZEN;
    }
    // Pruning has removed every version that such a deleter made dead. Forgetting one would revive it.
    let updater = cx.db.multis.updater(header);
    if is_old(updater) && !header.has(Infomask::XMAX_LOCK_ONLY) && committed(updater) {
        if cx.has_fault(Fault::FreezeTheDead) {
            clear_xmax(cx, header);
            return Ok(());
        }
        return Err(SqlError::internal(format!("cannot freeze committed xmax {updater}")));
    }
    match header.multi() {
        Some(multi) => freeze_multixact_id(cx, header, multi, cutoffs),
        None if is_old(header.raw_xmax) => clear_xmax(cx, header),
        None => {}
    }
    Ok(())
}

/// `FreezeMultiXactId`: replaces a multixact that is too old, or has a member that is, by what still matters of it.
fn freeze_multixact_id(
    cx: &mut Cx<'_>,
    header: &mut TupleHeader,
    multi: MultiXactId,
    cutoffs: &VacuumCutoffs,
) {
    let mut members = cx.db.multis.members(multi).to_vec();
    let all_ended = has_ended(cx, header, multi, cutoffs);
    let log = &cx.db.log;
    if all_ended {
        members.retain(|it| it.updates && !it.xid.precedes(cutoffs.oldest_xmin));
    } else if multi < cutoffs.multixact_cutoff
        || members.iter().any(|it| it.xid.precedes(cutoffs.freeze_limit))
    {
        members.retain(|it| {
            log.is_running(it.xid) || (it.updates && log.status(it.xid) == XidStatus::Committed)
        });
    } else {
        return;
    }
    match members[..] {
        [] => clear_xmax(cx, header),
        [updater] if updater.updates => {
            header.raw_xmax = updater.xid;
            header.infomask -= Infomask::XMAX_BITS;
            header.infomask.set(Infomask::XMAX_COMMITTED, !all_ended && !log.is_running(updater.xid));
        }
        _ => Xmax::multi(multixact_id_create(cx, &mut members), &members).write(header),
    }
    cx.mark(Mark::VacuumFrozeMultiXact);
}

fn clear_xmax(cx: &Cx<'_>, header: &mut TupleHeader) {
    Xmax::NONE.write(header);
    cx.chain_flags().hot_updated.clear_in(header);
}
