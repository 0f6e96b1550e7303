//! What a VACUUM decides from its settings: its cutoffs and thresholds, and whether the failsafe applies.

use heapsim_page::MultiXactId;
use heapsim_scenario::Parameter;

use super::table::VacuumParams;
use crate::model::{VacuumCutoffs, VacuumFacts, VacuumPlan};
use crate::xact::{get_oldest_multixact_id, get_oldest_non_removable_xid};
use crate::{ClassStats, Cx, Table};

/// Shorter runs of skippable pages are read anyway, to keep the reads sequential.
const SKIP_PAGES_THRESHOLD: u32 = 32;
/// The indexes are left alone if fewer than one page in this many has a dead line pointer.
const BYPASS_ONE_PAGE_IN: u32 = 50;
/// The tail is cut off if it has this many empty pages, or this fraction of the table.
const REL_TRUNCATE_MINIMUM: u32 = 1000;
const REL_TRUNCATE_FRACTION: u32 = 16;
const EAGER_SCAN_REGION_SIZE: u32 = 4096;

/// The multixact that is `age` old. The counter never wraps here, so nothing is older than a negative id.
fn multixact_at(cx: &Cx<'_>, age: u32) -> MultiXactId {
    MultiXactId(cx.db.multis.next().0.saturating_sub(age))
}

/// `vacuum_get_cutoffs`, as the design amends it.
pub(super) fn vacuum_get_cutoffs(cx: &mut Cx<'_>, table: &Table, params: VacuumParams) -> VacuumPlan {
    let (oldest_xmin, oldest_mxact) =
        (get_oldest_non_removable_xid(cx, table.file), get_oldest_multixact_id(cx));
    let (settings, next_xid) = (&cx.session.settings, cx.db.log.next().xid());
    let age = |parameter, cap: u32| if params.freeze { 0 } else { settings.get(parameter).min(cap) };
    let (xid_cap, multi_cap) =
        (settings.get(Parameter::FreezeMaxAge), settings.get(Parameter::MultixactFreezeMaxAge));
    let before = cx.db.storage.stats(table.file);
    let cutoffs = VacuumCutoffs {
        before,
        oldest_xmin,
        oldest_mxact,
        freeze_limit: next_xid.back(age(Parameter::VacuumFreezeMinAge, xid_cap / 2)).older(oldest_xmin),
        multixact_cutoff: multixact_at(cx, age(Parameter::VacuumMultixactFreezeMinAge, multi_cap / 2))
            .min(oldest_mxact),
    };
    let is_aggressive = params.disable_page_skipping
        || !next_xid
            .back(age(Parameter::VacuumFreezeTableAge, xid_cap / 20 * 19))
            .precedes(before.frozen_xid)
        || before.min_multi
            <= multixact_at(cx, age(Parameter::VacuumMultixactFreezeTableAge, multi_cap / 20 * 19));
    let pages = cx.end_of(table.file).0;
    let stock_plan = VacuumPlan {
        cutoffs,
        is_aggressive,
        skip_pages_threshold: SKIP_PAGES_THRESHOLD,
        bypass_threshold_pages: pages / BYPASS_ONE_PAGE_IN,
        truncate_threshold_pages: REL_TRUNCATE_MINIMUM.min(pages / REL_TRUNCATE_FRACTION),
        eager_scan_region_pages: EAGER_SCAN_REGION_SIZE,
        max_dead_items: settings.get(Parameter::MaxDeadItems),
    };
    cx.model().plan_vacuum(&VacuumFacts { table, pages, next_xid, stock_plan, probe: cx.probe })
}

/// `vacuum_xid_failsafe_check`: whether a table's `relfrozenxid` or `relminmxid` is dangerously old.
pub(super) fn vacuum_xid_failsafe_check(cx: &Cx<'_>, before: &ClassStats) -> bool {
    let age = |parameter, cap| {
        let cap = cx.session.settings.get(cap);
        cx.session.settings.get(parameter).max(cap + cap / 20)
    };
    let xid_age = age(Parameter::VacuumFailsafeAge, Parameter::FreezeMaxAge);
    let multi_age = age(Parameter::VacuumMultixactFailsafeAge, Parameter::MultixactFreezeMaxAge);
    // No run gets through this many ids, and reading the counters would make the step conflict with every writer's.
    let is_in_reach = |age: u32| age < 1 << 30;
    (is_in_reach(xid_age) && before.frozen_xid.precedes(cx.db.log.next().xid().back(xid_age)))
        || (is_in_reach(multi_age) && before.min_multi < multixact_at(cx, multi_age))
}

/// The cutoffs of a rewrite, which freezes all that it can. They are never older than the table's.
pub(crate) fn cutoffs_for_rewrite(cx: &mut Cx<'_>, table: &Table) -> VacuumCutoffs {
    let (oldest_xmin, oldest_mxact) =
        (get_oldest_non_removable_xid(cx, table.file), get_oldest_multixact_id(cx));
    let before = cx.db.storage.stats(table.file);
    let (freeze_limit, multixact_cutoff) =
        (oldest_xmin.newer(before.frozen_xid), oldest_mxact.max(before.min_multi));
    VacuumCutoffs { before, oldest_xmin, oldest_mxact, freeze_limit, multixact_cutoff }
}
