//! The catalogs and system views, as far as they describe users' relations.

use std::sync::Arc;

use heapsim_page::{MultiXactId, Oid};
use heapsim_scenario::{LockMode, Persistence, SqlError, SqlResult, Statistic, Value};
use heapsim_storage::{
    ClassStats, Constraint, Counters, Cx, Estimate, FileId, Index, IndexState, LockTag, Object, RelationRef,
    Request, Table, Wait, report_tuples,
};

use super::{Rows, int, size, text_of};
use crate::exec::pid_of;

fn estimate_of(cx: &Cx<'_>, relation: Oid) -> Estimate {
    cx.db.counters.estimates.0.iter().find(|it| it.0 == relation).map_or(Estimate::default(), |it| it.1)
}

/// One of a table's counts, for this transaction or for those before it.
pub(super) fn statistic_of(cx: &Cx<'_>, table: Oid, which: Statistic, in_transaction: bool) -> i64 {
    let read = |list: &[(Oid, Counters)]| {
        let counters = list.iter().find(|it| it.0 == table).map_or(Counters::default(), |it| it.1);
        match which {
            Statistic::Inserted => counters.inserted,
            Statistic::Updated => counters.updated,
            Statistic::Deleted => counters.deleted,
            Statistic::HotUpdated => counters.hot_updated,
            _ => counters.new_page_updated,
        }
    };
    match which {
        Statistic::Live => estimate_of(cx, table).live,
        Statistic::Dead => estimate_of(cx, table).dead,
        _ if in_transaction => read(&cx.session.txn.counters),
        _ => (read(&cx.db.counters.tables) - read(&cx.session.txn.counters)).max(0),
    }
}

pub(super) fn reset_statistics(cx: &mut Cx<'_>, only: Option<&Value>) -> SqlResult<Value> {
    let only = only.map(|name| oid_of(cx, text_of(name))).transpose()?;
    for table in
        tables_of(cx).map(|it| it.oid).filter(|it| only.is_none_or(|only| only == *it)).collect::<Vec<_>>()
    {
        cx.db.counters.tables.retain(|it| it.0 != table);
        report_tuples(cx, table, |it| *it = Estimate::default());
    }
    Ok(Value::text(""))
}

/// `pg_stat_user_tables`, or its twin for this transaction.
pub(super) fn table_statistics(cx: &Cx<'_>, in_transaction: bool) -> Rows {
    use Statistic::{Dead, Deleted, HotUpdated, Inserted, Live, NewPageUpdated, Updated};
    let shown = &[Inserted, Updated, Deleted, HotUpdated, NewPageUpdated, Live, Dead]
        [..if in_transaction { 5 } else { 7 }];
    let row = |table: &Arc<Table>| {
        let counts = shown.iter().map(|which| int(statistic_of(cx, table.oid, *which, in_transaction)));
        [int(table.oid.0), Value::text("public"), Value::text(table.name.as_str())]
            .into_iter()
            .chain(counts)
            .collect()
    };
    cx.db.catalog.tables(cx.id).map(row).collect()
}

fn tables_of<'a>(cx: &'a Cx<'_>) -> impl Iterator<Item = &'a Arc<Table>> {
    cx.db.catalog.tables(cx.id).flat_map(Table::with_toast)
}

fn relations_of<'a>(cx: &'a Cx<'_>) -> impl Iterator<Item = (Oid, &'a str)> {
    let with_indexes = |table: &'a Arc<Table>| {
        [(table.oid, table.name.as_str())]
            .into_iter()
            .chain(table.indexes.iter().map(|it| (it.oid, it.name.as_str())))
    };
    tables_of(cx).flat_map(with_indexes).chain(cx.db.catalog.objects(cx.id).filter_map(|it| it.as_relation()))
}

pub(super) fn oid_of(cx: &Cx<'_>, name: &str) -> SqlResult<Oid> {
    match (name.parse(), cx.db.catalog.pageless(cx.id, name).and_then(Object::as_relation)) {
        (Ok(number), _) => Ok(Oid(number)),
        (_, Some((oid, _))) => Ok(oid),
        _ if name == "-" => Ok(Oid(0)),
        _ => Ok(match cx.find_relation(name).map_err(SqlError::without_position)? {
            RelationRef::Table(table) => table.oid,
            RelationRef::Index(_, index) => index.oid,
        }),
    }
}

/// An oid as a `regclass` shows it.
pub(super) fn name_of(cx: &Cx<'_>, oid: Oid) -> String {
    match relations_of(cx).find(|it| it.0 == oid) {
        Some((_, name)) => name.into(),
        None if oid.0 == 0 => "-".into(),
        None => oid.0.to_string(),
    }
}

pub(super) fn filenode_of(file: FileId) -> Value {
    int(2_000_000 + file.number() as u32)
}

pub(super) fn pg_class(cx: &Cx<'_>) -> Rows {
    let mut rows = Rows::new();
    for table in tables_of(cx) {
        let persistence = match table.extras.persistence {
            _ if table.extras.owner.is_some() => "t",
            Persistence::Unlogged => "u",
            _ => "p",
        };
        let mut add = |(oid, name, file): (Oid, &str, FileId),
                       stats: ClassStats,
                       toast: Oid,
                       kind: &str,
                       width: usize| {
            let has_storage = table.partition_key.is_none();
            let (stats, filenode) =
                if has_storage { (stats, filenode_of(file)) } else { (ClassStats::default(), int(0)) };
            let mut row = vec![
                int(oid.0),
                Value::text(name),
                filenode,
                int(stats.pages),
                stats.tuples.map_or(-1.0, |it| it as f64).into(),
            ];
            row.extend([
                int(stats.all_visible),
                int(stats.all_frozen),
                int(toast.0),
                Value::text(persistence),
                Value::text(kind),
                size(width),
            ]);
            row.extend([
                Value::Bool(table.partition.is_some()),
                int(stats.frozen_xid.0),
                int(stats.min_multi.0),
            ]);
            rows.push(row);
        };
        let [kind, index_kind] = if table.partition_key.is_some() {
            ["p", "I"]
        } else {
            [if table.is_toast { "t" } else { "r" }, "i"]
        };
        let (stats, toast) =
            (*cx.db.storage.relation(table.file).stats(), table.toast.as_ref().map_or(Oid(0), |it| it.oid));
        add((table.oid, &table.name, table.file), stats, toast, kind, table.columns.len());
        for index in &table.indexes {
            let estimate = estimate_of(cx, index.oid);
            let stats = ClassStats {
                pages: estimate.pages,
                tuples: Some(estimate.live.unsigned_abs()),
                ..ClassStats::default()
            };
            add((index.oid, &index.name, index.file), stats, Oid(0), index_kind, index.columns.len());
        }
    }
    rows
}

pub(super) fn pg_index(cx: &Cx<'_>) -> Rows {
    let row = |table: &Table, index: &Index| {
        let truths = [
            index.unique,
            index.constraint == Some(Constraint::PrimaryKey) || table.is_toast,
            table.extras.clustered_on == Some(index.oid),
            index.state == IndexState::Valid,
            index.usable_after.is_some(),
            index.state >= IndexState::Ready,
            index.state >= IndexState::Live,
        ];
        [int(index.oid.0), int(table.oid.0), size(index.columns.len()), size(index.key_count)]
            .into_iter()
            .chain(truths.map(Value::Bool))
            .collect()
    };
    tables_of(cx).flat_map(|table| table.indexes.iter().map(move |index| row(table, index))).collect()
}

/// The locks on tables, tuples, transactions and advisory keys, and every wait.
pub(super) fn pg_locks(cx: &Cx<'_>) -> Rows {
    let mut rows = Rows::new();
    let mut add = |kind: &str, fields: &[(usize, i64)], backend, mode: LockMode, is_granted| {
        let mut row = vec![Value::Null; 8];
        row[0] = Value::text(kind);
        fields.iter().for_each(|&(at, number)| row[at] = int(number));
        row.extend([int(pid_of(backend)), Value::text(format!("{mode:?}Lock")), Value::Bool(is_granted)]);
        if !rows.contains(&row) {
            rows.push(row);
        }
    };
    for (&Request { backend, tag, mode, .. }, is_granted) in cx.db.locks.all() {
        match tag {
            LockTag::Table(table) => add("relation", &[(1, table.0.into())], backend, mode, is_granted),
            LockTag::Tuple(table, tid) => add(
                "tuple",
                &[(1, table.0.into()), (2, tid.block.0.into()), (3, tid.offset.0.into())],
                backend,
                mode,
                is_granted,
            ),
            LockTag::Advisory(key, is_pair) => {
                add(
                    "advisory",
                    &[
                        (5, ((key >> 32) as u32).into()),
                        (6, (key as u32).into()),
                        (7, 1 + i64::from(is_pair)),
                    ],
                    backend,
                    mode,
                    is_granted,
                );
            }
        }
    }
    for (backend, proc) in cx.db.procs() {
        proc.locked_xids
            .iter()
            .for_each(|xid| add("transactionid", &[(4, xid.0.into())], backend, LockMode::Exclusive, true));
        match cx.db.unmet_wait(backend) {
            Some(Wait::Xid(xid)) => {
                add("transactionid", &[(4, xid.0.into())], backend, LockMode::Share, false)
            }
            Some(Wait::Transaction(..)) => add("virtualxid", &[], backend, LockMode::Share, false),
            Some(Wait::Speculation(..)) => add("spectoken", &[], backend, LockMode::Share, false),
            _ => {}
        }
    }
    rows
}

pub(super) fn multixact_members(cx: &Cx<'_>, multi: MultiXactId) -> SqlResult<Rows> {
    match cx.db.multis.members(multi) {
        [] if multi.0 == 0 => Err(SqlError::new("invalid MultiXactId: 0")),
        [] => Err(SqlError::new(format!(
            "MultiXactId {} has not been created yet -- apparent wraparound",
            multi.0
        ))),
        members => Ok(members.iter().map(|it| vec![int(it.xid.0), Value::text(it.status())]).collect()),
    }
}
