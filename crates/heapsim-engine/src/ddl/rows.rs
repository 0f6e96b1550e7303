//! The catalog rows that a transaction has written.
//!
//! The catalog has no pages here. But changing a row that the same transaction wrote takes a combo command id, as
//! in any table, and that shifts the ids which the transaction's own tuples get afterwards.

use heapsim_page::CommandId;
use heapsim_storage::Cx;
use heapsim_storage::xact::{CatalogRow, WrittenRow, get_current_transaction_id};

/// Notes that the present command inserts one row of `relation`, or with `None` all of them.
pub(super) fn insert_catalog_row(cx: &mut Cx<'_>, relation: &str, row: Option<CatalogRow>) {
    let written = WrittenRow {
        relation: relation.into(),
        row,
        xid: get_current_transaction_id(cx),
        cmin: cx.session.txn.cid,
    };
    cx.session.txn.catalog_rows.push(written);
}

pub(super) fn delete_catalog_row(cx: &mut Cx<'_>, relation: &str, row: CatalogRow) {
    let is_it = |it: &&WrittenRow| {
        it.relation == relation && it.row.is_none_or(|it| it == row) && cx.proc().xids.contains(&it.xid)
    };
    let Some(written) = cx.session.txn.catalog_rows.iter().rfind(is_it) else { return };
    let pair = (written.cmin, cx.session.txn.cid);
    if !cx.session.txn.combos.contains(&pair) {
        cx.session.txn.combos.push(pair);
    }
}

pub(super) fn update_catalog_row(cx: &mut Cx<'_>, relation: &str, row: CatalogRow) {
    delete_catalog_row(cx, relation, row);
    insert_catalog_row(cx, relation, Some(row));
}

/// Notes that the commands from `first` on have changed `count` rows which they themselves wrote.
pub(super) fn change_passing_rows(cx: &mut Cx<'_>, first: CommandId, count: u32) {
    cx.session.txn.combos.extend((0..count).map(|later| (first, CommandId(first.0 + later))));
}
