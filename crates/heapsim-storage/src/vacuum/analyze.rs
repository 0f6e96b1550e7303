//! What ANALYZE does to pages and to `pg_class`. It gathers no statistics of columns, since no plan here goes by any.

use heapsim_page::{BlockNumber, LinePointer, VmBits};

use super::relstats::{report_indexes, vac_update_relstats};
use crate::xact::{Liveness, get_current_transaction_id};
use crate::{ClassStats, Cx, Table, report_tuples};

/// `do_analyze_rel`, with a sample of every page. It sets hint bits, and prunes nothing.
pub fn analyze_rel(cx: &mut Cx<'_>, table: &Table) {
    let (end, own) = (cx.end_of(table.file), cx.proc().xids.clone());
    let (mut live, mut dead) = (0, 0);
    for block in (0..end.0).map(BlockNumber) {
        dead +=
            cx.page(table.file, block).line_pointers().filter(|it| it.1 == LinePointer::Dead).count() as i64;
        cx.examine_page(table.file, block, |visibility, _, header| {
            match visibility.satisfies_vacuum_horizon(header) {
                Liveness::Live => live += 1,
                Liveness::InsertInProgress => live += i64::from(own.contains(&header.raw_xmin)),
                Liveness::DeleteInProgress if !own.contains(&visibility.multis.updater(header)) => live += 1,
                _ => dead += 1,
            }
        });
    }
    // The rows of `pg_statistic` take an xid and a command.
    if live > 0 {
        get_current_transaction_id(cx);
        cx.session.txn.get_current_command_id();
    }
    let relation = cx.db.storage.relation(table.file);
    let new = ClassStats {
        pages: end.0,
        tuples: Some(live as f32 as u64),
        all_visible: relation.vm().count(VmBits::ALL_VISIBLE),
        all_frozen: relation.vm().count(VmBits::ALL_FROZEN),
        ..*relation.stats()
    };
    vac_update_relstats(cx, table, new);
    report_indexes(cx, table, live as u64);
    // This transaction's own writes will be counted when it ends.
    let own =
        cx.session.txn.unsettled.0.iter().find(|it| it.0 == table.oid).map(|it| it.1).unwrap_or_default();
    report_tuples(cx, table.oid, |it| {
        (it.live, it.dead) = (live - (own.inserted - own.deleted), dead - (own.updated + own.deleted));
    });
}
