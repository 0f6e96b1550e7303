//! Functions in FROM: their signatures, and calling them.

use std::sync::Arc;

use heapsim_page::{BlockNumber, MultiXactId};
use heapsim_scenario::{Expr, ResultColumn, Scalar, Scope, SqlError, SqlResult, Type, Value};
use heapsim_storage::{Cx, Run};

use super::amcheck::verify_heapam;
use super::pages::{
    bt_metap, bt_page_items, bt_page_stats, btree_page, heap_page_items, heap_page_of, infomask_flags,
    page_header, page_of, tuple_data_split,
};
use super::pgstattuple::{pgstatindex, pgstattuple, pgstattuple_approx, recorded_space};
use super::views::{multixact_members, pg_class, pg_index, pg_locks, table_statistics};
use super::visibility::{pg_check_visible, pg_visibility, pg_visibility_map_summary};
use super::{Opening, Rows, int, open_table, page_count, text_of, unlock_inspected};
use crate::sequence::{find_sequence, state_of};

/// The longest series. Any longer would not fit in memory as a table, and would take hours to count.
const MAX_SERIES: i128 = 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SetFunction {
    GenerateSeries,
    HeapPageItems,
    PageHeader,
    InfomaskFlags,
    BtPageItems,
    BtPageStats,
    BtMetap,
    Visibility,
    VisibilityMap,
    VisibilityMapSummary,
    CheckVisible,
    CheckFrozen,
    VerifyHeapam,
    TableStatistics,
    TransactionStatistics,
    Unnest,
    HeapPageItemAttrs,
    BtMultiPageStats,
    Freespace,
    MultixactMembers,
    Pgstattuple,
    PgstattupleApprox,
    Pgstatindex,
    PgClass,
    PgIndex,
    PgLocks,
    SequenceState,
}

/// The name under which a sequence is read as a table.
pub(crate) const SEQUENCE_STATE: &str = "*SEQUENCE*";

/// A function's name, argument types and result columns.
type Signature = (SetFunction, &'static str, &'static [Type], &'static [(&'static str, Type)]);

#[rustfmt::skip]
const INDEX_ITEMS: &[(&str, Type)] = &[
    ("itemoffset", Type::Int2), ("ctid", Type::Tid), ("itemlen", Type::Int2), ("nulls", Type::Bool), ("vars", Type::Bool), ("data", Type::Text),
    ("dead", Type::Bool), ("htid", Type::Tid), ("tids", Type::TidArray),
];

#[rustfmt::skip]
const SIGNATURES: &[Signature] = {
    use SetFunction::*;
    use Type::*;
    const STATISTICS: &[(&str, Type)] = &[
        ("relid", Oid), ("schemaname", Text), ("relname", Text), ("n_tup_ins", Int8), ("n_tup_upd", Int8), ("n_tup_del", Int8),
        ("n_tup_hot_upd", Int8), ("n_tup_newpage_upd", Int8), ("n_live_tup", Int8), ("n_dead_tup", Int8),
    ];
    const HEAP_ITEMS: &[(&str, Type)] = &[
        ("lp", Int2), ("lp_off", Int2), ("lp_flags", Int2), ("lp_len", Int2), ("t_xmin", Xid), ("t_xmax", Xid), ("t_field3", Int4),
        ("t_ctid", Tid), ("t_infomask2", Int4), ("t_infomask", Int4), ("t_hoff", Int2), ("t_bits", Text), ("t_oid", Oid),
    ];
    const PAGE_STATS: &[(&str, Type)] = &[
        ("blkno", Int8), ("type", Text), ("live_items", Int4), ("dead_items", Int4), ("avg_item_size", Int4), ("page_size", Int4),
        ("free_size", Int4), ("btpo_prev", Int8), ("btpo_next", Int8), ("btpo_level", Int8), ("btpo_flags", Int4),
    ];
    const VISIBILITY: &[(&str, Type)] = &[("blkno", Int8), ("all_visible", Bool), ("all_frozen", Bool), ("pd_all_visible", Bool)];
    &[
        (GenerateSeries, "generate_series", &[Int4, Int4], &[("generate_series", Int4)]),
        (GenerateSeries, "generate_series", &[Int4, Int4, Int4], &[("generate_series", Int4)]),
        (GenerateSeries, "generate_series", &[Int8, Int8], &[("generate_series", Int8)]),
        (GenerateSeries, "generate_series", &[Int8, Int8, Int8], &[("generate_series", Int8)]),
        (GenerateSeries, "generate_series", &[Numeric(None), Numeric(None)], &[("generate_series", Numeric(None))]),
        (GenerateSeries, "generate_series", &[Numeric(None), Numeric(None), Numeric(None)], &[("generate_series", Numeric(None))]),
        (HeapPageItems, "heap_page_items", &[Bytea], HEAP_ITEMS),
        (HeapPageItemAttrs, "heap_page_item_attrs", &[Bytea, Regclass], HEAP_ITEMS),
        (HeapPageItemAttrs, "heap_page_item_attrs", &[Bytea, Regclass, Bool], HEAP_ITEMS),
        (PageHeader, "page_header", &[Bytea], &[
            ("lsn", Text), ("checksum", Int2), ("flags", Int2), ("lower", Int4), ("upper", Int4), ("special", Int4),
            ("pagesize", Int4), ("version", Int2), ("prune_xid", Xid),
        ]),
        (InfomaskFlags, "heap_tuple_infomask_flags", &[Int4, Int4], &[("raw_flags", TextArray), ("combined_flags", TextArray)]),
        (BtPageItems, "bt_page_items", &[Bytea], INDEX_ITEMS),
        (BtPageItems, "bt_page_items", &[Regclass, Int8], INDEX_ITEMS),
        (BtPageStats, "bt_page_stats", &[Regclass, Int8], PAGE_STATS),
        (BtMultiPageStats, "bt_multi_page_stats", &[Regclass, Int8, Int8], PAGE_STATS),
        (BtMetap, "bt_metap", &[Regclass], &[
            ("magic", Int4), ("version", Int4), ("root", Int8), ("level", Int8), ("fastroot", Int8), ("fastlevel", Int8),
            ("last_cleanup_num_delpages", Int8), ("last_cleanup_num_tuples", Int8), ("allequalimage", Bool),
        ]),
        (Visibility, "pg_visibility", &[Regclass], VISIBILITY),
        (Visibility, "pg_visibility", &[Regclass, Int8], VISIBILITY.split_at(1).1),
        (VisibilityMap, "pg_visibility_map", &[Regclass], VISIBILITY.split_at(3).0),
        (VisibilityMap, "pg_visibility_map", &[Regclass, Int8], VISIBILITY.split_at(3).0.split_at(1).1),
        (VisibilityMapSummary, "pg_visibility_map_summary", &[Regclass], &[("all_visible", Int8), ("all_frozen", Int8)]),
        (CheckVisible, "pg_check_visible", &[Regclass], &[("t_ctid", Tid)]),
        (CheckFrozen, "pg_check_frozen", &[Regclass], &[("t_ctid", Tid)]),
        (VerifyHeapam, "verify_heapam", &[Regclass], &[("blkno", Int8), ("offnum", Int4), ("attnum", Int4), ("msg", Text)]),
        (TableStatistics, "pg_stat_user_tables", &[], STATISTICS),
        (TableStatistics, "pg_stat_all_tables", &[], STATISTICS),
        (TransactionStatistics, "pg_stat_xact_user_tables", &[], STATISTICS.split_at(8).0),
        (Unnest, "unnest", &[], &[]),
        (Freespace, "pg_freespace", &[Regclass], &[("blkno", Int8), ("avail", Int2)]),
        (MultixactMembers, "pg_get_multixact_members", &[Xid], &[("xid", Xid), ("mode", Text)]),
        (SequenceState, SEQUENCE_STATE, &[Regclass], &[("last_value", Int8), ("log_cnt", Int8), ("is_called", Bool)]),
        (Pgstattuple, "pgstattuple", &[Regclass], &[
            ("table_len", Int8), ("tuple_count", Int8), ("tuple_len", Int8), ("tuple_percent", Float8), ("dead_tuple_count", Int8),
            ("dead_tuple_len", Int8), ("dead_tuple_percent", Float8), ("free_space", Int8), ("free_percent", Float8),
        ]),
        (PgstattupleApprox, "pgstattuple_approx", &[Regclass], &[
            ("table_len", Int8), ("scanned_percent", Float8), ("approx_tuple_count", Int8), ("approx_tuple_len", Int8),
            ("approx_tuple_percent", Float8), ("dead_tuple_count", Int8), ("dead_tuple_len", Int8), ("dead_tuple_percent", Float8),
            ("approx_free_space", Int8), ("approx_free_percent", Float8),
        ]),
        (Pgstatindex, "pgstatindex", &[Regclass], &[
            ("version", Int4), ("tree_level", Int4), ("index_size", Int8), ("root_block_no", Int8), ("internal_pages", Int8),
            ("leaf_pages", Int8), ("empty_pages", Int8), ("deleted_pages", Int8), ("avg_leaf_density", Float8), ("leaf_fragmentation", Float8),
        ]),
        (PgClass, "pg_class", &[], &[
            ("oid", Oid), ("relname", Text), ("relfilenode", Oid), ("relpages", Int4), ("reltuples", Float4), ("relallvisible", Int4),
            ("relallfrozen", Int4), ("reltoastrelid", Oid), ("relpersistence", Text), ("relkind", Text), ("relnatts", Int2),
            ("relispartition", Bool), ("relfrozenxid", Xid), ("relminmxid", Xid),
        ]),
        (PgIndex, "pg_index", &[], &[
            ("indexrelid", Oid), ("indrelid", Oid), ("indnatts", Int2), ("indnkeyatts", Int2), ("indisunique", Bool), ("indisprimary", Bool),
            ("indisclustered", Bool), ("indisvalid", Bool), ("indcheckxmin", Bool), ("indisready", Bool), ("indislive", Bool),
        ]),
        (PgLocks, "pg_locks", &[], &[
            ("locktype", Text), ("relation", Oid), ("page", Int4), ("tuple", Int2), ("transactionid", Xid), ("classid", Oid), ("objid", Oid),
            ("objsubid", Int2), ("pid", Int4), ("mode", Text), ("granted", Bool),
        ]),
    ]
};

impl SetFunction {
    pub(crate) fn name(self) -> &'static str {
        SIGNATURES.iter().find(|signature| signature.0 == self).map_or("", |signature| signature.1)
    }

    pub(crate) fn is_named(name: &str) -> bool {
        SIGNATURES.iter().any(|signature| signature.1 == name)
    }

    /// Whether it takes a relation's name as text, as pageinspect does, and so looks it up only when it is called.
    pub(crate) fn takes_text(self) -> bool {
        matches!(self, Self::BtMetap | Self::BtPageItems | Self::BtPageStats | Self::BtMultiPageStats)
    }

    /// Binds a call whose arguments may use the columns in `scope`.
    pub(crate) fn bind(
        name: &str,
        args: &[Expr],
        scope: Scope<'_>,
    ) -> SqlResult<(Self, Vec<Scalar>, Vec<ResultColumn>)> {
        let column = |&(name, ty): &(&str, Type)| ResultColumn { name: name.into(), ty };
        if let ("unnest", [array]) = (name, args) {
            let array = scope.bind(array, "functions in FROM")?;
            let ty = array
                .ty()
                .element()
                .ok_or_else(|| SqlError::unsupported(format!("unnest of {}", array.ty())))?;
            return Ok((Self::Unnest, vec![array], vec![column(&(name, ty))]));
        }
        let mut bound = Err(SqlError::unsupported(format!("{name} with {} arguments in FROM", args.len())));
        for &(function, _, types, columns) in
            SIGNATURES.iter().filter(|it| it.1 == name && it.2.len() == args.len() && !it.3.is_empty())
        {
            let last = match function {
                Self::HeapPageItems => Some(("t_data", Type::Bytea)),
                Self::HeapPageItemAttrs => Some(("t_attrs", Type::ByteaArray)),
                _ => None,
            };
            let args = args.iter().zip(types).map(|(arg, &ty)| scope.bind_as(arg, ty, "functions in FROM"));
            bound = args
                .collect::<SqlResult<_>>()
                .map(|args| (function, args, columns.iter().chain(&last).map(column).collect()));
            if bound.is_ok() {
                break;
            }
        }
        bound
    }

    /// Makes a call, under the lock that it needs. Its rows have so many columns.
    pub(crate) fn call(self, cx: &mut Cx<'_>, args: &[Value], width: usize) -> Run<Rows> {
        use SetFunction::*;
        let takes_relation = SIGNATURES
            .iter()
            .any(|it| it.0 == self && it.2.len() == args.len() && it.2.first() == Some(&Type::Regclass));
        if takes_relation {
            Opening::Relation.lock(cx, &args[0])?;
        }
        let rows = self.rows(cx, args);
        if takes_relation {
            unlock_inspected(cx);
        }
        let returns_one_row = matches!(
            self,
            PageHeader
                | InfomaskFlags
                | BtPageStats
                | BtMetap
                | VisibilityMapSummary
                | Pgstattuple
                | PgstattupleApprox
                | Pgstatindex
        ) || (matches!(self, Visibility | VisibilityMap) && args.len() == 2);
        let mut rows = rows?;
        if rows.is_empty() && returns_one_row {
            rows.push(vec![Value::Null; width]);
        }
        Ok(rows)
    }

    fn rows(self, cx: &mut Cx<'_>, args: &[Value]) -> SqlResult<Rows> {
        use SetFunction::*;
        let size = cx.block_size();
        cx.tally.has_shown_a_counter |= matches!(self, MultixactMembers | PgClass | PgIndex | PgLocks);
        Ok(match (self, args) {
            (VerifyHeapam, [Value::Null]) => return Err(SqlError::new("relation cannot be null")),
            _ if args.iter().any(Value::is_null) => Rows::new(),
            (Unnest, [Value::Array(elements)]) => elements.iter().map(|it| vec![it.clone()]).collect(),
            (HeapPageItems, [page]) => heap_page_items(&heap_page_of(page, size)?),
            (HeapPageItemAttrs, [page, name, detoasts @ ..]) => {
                let table = open_table(cx, name, |name| format!("\"{name}\" is not a table"))?;
                let mut rows = heap_page_items(&heap_page_of(page, size)?);
                for row in rows.iter_mut().filter(|row| !row[13].is_null()) {
                    row[13] = tuple_data_split(
                        &table,
                        &row[13],
                        (&row[9], &row[8]),
                        text_of(&row[11]),
                        detoasts.iter().any(Value::is_true),
                    )?;
                }
                rows
            }
            (PageHeader, [page]) => page_header(&page_of(page, size)?),
            (InfomaskFlags, [infomask, infomask2]) => {
                infomask_flags(infomask, infomask2, cx.model().spare_bits())
            }
            (BtPageItems, [page]) => match page_of(page, size)? {
                page if page.is_new() => vec![vec![Value::Null; INDEX_ITEMS.len()]],
                page => bt_page_items(cx, &page, None)?,
            },
            (BtPageItems, [name, block]) => {
                let page = btree_page(cx, name, block)?;
                bt_page_items(cx, &page, Some(block))?
            }
            (BtPageStats, [name, block]) => bt_page_stats(&btree_page(cx, name, block)?, block),
            (BtMultiPageStats, &[ref name, Value::Int(first), Value::Int(count)]) => {
                btree_page(cx, name, &int(first))?;
                let end = if count < 0 {
                    page_count(cx, name, Some("main"))? as i64
                } else {
                    first.saturating_add(count)
                };
                if count > 1 {
                    btree_page(cx, name, &int(end - 1))?;
                }
                (first..end)
                    .map(int)
                    .map(|block| Ok(bt_page_stats(&btree_page(cx, name, &block)?, &block).concat()))
                    .collect::<SqlResult<_>>()?
            }
            (BtMetap, [name]) => bt_metap(cx, name)?,
            (Visibility | VisibilityMap, [name, block @ ..]) => {
                pg_visibility(cx, name, block.first(), self == Visibility)?
            }
            (VisibilityMapSummary, [name]) => pg_visibility_map_summary(cx, name)?,
            (CheckVisible | CheckFrozen, [name]) => pg_check_visible(cx, name, self == CheckFrozen)?,
            (VerifyHeapam, [name]) => verify_heapam(cx, name)?,
            (Freespace, [name]) => {
                let blocks = 0..page_count(cx, name, Some("main"))? as u32;
                blocks
                    .map(|block| {
                        Ok(vec![int(block), super::size(recorded_space(cx, name, BlockNumber(block))?)])
                    })
                    .collect::<SqlResult<_>>()?
            }
            (Pgstattuple, [name]) => vec![pgstattuple(cx, name)?],
            (PgstattupleApprox, [name]) => vec![pgstattuple_approx(cx, name)?],
            (Pgstatindex, [name]) => vec![pgstatindex(cx, name)?],
            (MultixactMembers, [Value::Int(multi)]) => multixact_members(cx, MultiXactId(*multi as u32))?,
            (SequenceState, [name]) => {
                let state = state_of(cx, &find_sequence(cx, text_of(name))?);
                vec![vec![int(state.last), int(state.logged), Value::Bool(state.is_called)]]
            }
            (PgClass, _) => pg_class(cx),
            (PgIndex, _) => pg_index(cx),
            (PgLocks, _) => pg_locks(cx),
            _ => table_statistics(cx, self == TransactionStatistics),
        })
    }
}

/// The values that `generate_series` has yet to give.
#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct Series {
    next: i64,
    step: i64,
    left: u32,
    is_numeric: bool,
}

impl Series {
    pub(crate) fn new(args: &[Value]) -> SqlResult<Self> {
        if args.iter().any(Value::is_null) {
            return Ok(Self::default());
        }
        let whole = |arg: &Value| {
            let number = arg.as_int().or_else(|| Type::Numeric(None).format(arg).parse().ok());
            number.ok_or_else(|| {
                SqlError::unsupported("a series with a fraction, or beyond the range of bigint")
            })
        };
        let (next, last, step) = (whole(&args[0])?, whole(&args[1])?, args.get(2).map_or(Ok(1), whole)?);
        if step == 0 {
            return Err(SqlError::new("step size cannot equal zero"));
        }
        let span = (i128::from(last) - i128::from(next)) * i128::from(step.signum());
        let count = if span < 0 { 0 } else { span / i128::from(step).abs() + 1 };
        if count > MAX_SERIES {
            return Err(SqlError::unsupported(format!("a series of more than {MAX_SERIES} rows")));
        }
        Ok(Self { next, step, left: count as u32, is_numeric: matches!(args[0], Value::Numeric(_)) })
    }
}

impl Iterator for Series {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        self.left = self.left.checked_sub(1)?;
        let number = self.next;
        self.next = number.wrapping_add(self.step);
        Some(if self.is_numeric { Value::Numeric(Arc::new(number.into())) } else { Value::Int(number) })
    }
}
