//! The estimates of live and dead tuples. No decision here goes by them, so keeping them conflicts with no other step.

use heapsim_page::Oid;

use crate::{Counters, Cx};

/// What is believed of a relation.
#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    /// A table's `n_live_tup`, or an index's `reltuples`.
    pub live: i64,
    /// A table's `n_dead_tup`.
    pub dead: i64,
    /// An index's `relpages`.
    pub pages: u32,
}

/// Changes what is believed of a relation.
pub fn report_tuples(cx: &mut Cx<'_>, relation: Oid, change: impl FnOnce(&mut Estimate)) {
    let list = &mut cx.db.counters.unnoted_mut().estimates.0;
    let at = list.binary_search_by_key(&relation.0, |it| it.0.0).unwrap_or_else(|at| {
        list.insert(at, (relation, Estimate::default()));
        at
    });
    let estimate = &mut list[at].1;
    change(estimate);
    (estimate.live, estimate.dead) = (estimate.live.max(0), estimate.dead.max(0));
}

/// `AtEOXact_PgStat`: accounts for the writes that this transaction has made since it had those `before`, and has not undone.
pub(crate) fn settle_writes(cx: &mut Cx<'_>, before: &[(Oid, Counters)], commits: bool) {
    for (table, all) in std::mem::replace(&mut cx.session.txn.unsettled.0, before.to_vec()) {
        let earlier = before.iter().find(|it| it.0 == table).map_or(Counters::default(), |it| it.1);
        let (inserted, updated) = (all.inserted - earlier.inserted, all.updated - earlier.updated);
        let deleted = all.deleted - earlier.deleted;
        report_tuples(cx, table, |it| match commits {
            true => (it.live, it.dead) = (it.live + inserted - deleted, it.dead + updated + deleted),
            false => it.dead += inserted + updated,
        });
    }
}
