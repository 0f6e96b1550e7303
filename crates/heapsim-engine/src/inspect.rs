//! The functions that look at the database from outside: pageinspect, pg_visibility, amcheck, statistics.

mod amcheck;
mod locks;
mod pages;
mod pgstattuple;
mod set_function;
mod views;
mod visibility;

use std::sync::Arc;

use heapsim_page::{BlockNumber, Oid, Page};
use heapsim_scenario::{IndexMethod, Persistence, Scalar, SqlError, SqlResult, SystemFunction, Type, Value};
use heapsim_storage::access::brin_summarize;
use heapsim_storage::heap::visibilitymap_truncate;
use heapsim_storage::{Cx, Index, IndexState, Object, RelationRef, Run, Table};

use self::amcheck::bt_index_check;
use self::locks::Opening;
pub(crate) use self::locks::unlock_inspected;
use self::pages::{page_of, tuple_data_split};
use self::pgstattuple::recorded_space;
pub(crate) use self::set_function::{SEQUENCE_STATE, Series, SetFunction};
use self::views::{filenode_of, name_of, oid_of, reset_statistics, statistic_of};
use self::visibility::heap_of;

type Rows = Vec<Vec<Value>>;

fn int(number: impl Into<i64>) -> Value {
    Value::Int(number.into())
}

fn size(bytes: usize) -> Value {
    Value::Int(bytes as i64)
}

fn text_of(value: &Value) -> &str {
    value.as_text().unwrap_or_default()
}

/// Looks up the `regclass` literals in `value`. The parser does that, so it happens even if `value` is never evaluated.
pub(crate) fn check_relation_literals(cx: &Cx<'_>, value: &Scalar) -> SqlResult<()> {
    match value {
        Scalar::Const(Value::Text(name), Type::Regclass)
            if cx.db.catalog.pageless(cx.id, name).is_some() || name.parse::<u32>().is_ok() =>
        {
            Ok(())
        }
        Scalar::Const(Value::Text(name), Type::Regclass) => cx.find_relation(name).map(drop),
        // Its first argument is really text.
        Scalar::System { function: SystemFunction::GetRawPage, .. } => Ok(()),
        _ => value.children().try_for_each(|child| check_relation_literals(cx, child)),
    }
}

/// The table that a function is given. If it is anything else, the function's `complaint` about its name is the error.
fn open_table(cx: &Cx<'_>, name: &Value, complaint: fn(&str) -> String) -> SqlResult<Arc<Table>> {
    let kind = match cx.db.catalog.pageless(cx.id, text_of(name)) {
        Some(Object::View(_)) => "views",
        Some(_) => "sequences",
        None => match Opening::Relation.open(cx, name)? {
            RelationRef::Table(table) if table.partition_key.is_some() => "partitioned tables",
            RelationRef::Table(table) => return Ok(table),
            RelationRef::Index(table, _) if table.partition_key.is_some() => "partitioned indexes",
            RelationRef::Index(..) => "indexes",
        },
    };
    Err(SqlError::new(complaint(text_of(name)))
        .with_detail(format!("This operation is not supported for {kind}.")))
}

/// `index_open`
fn open_index(cx: &mut Cx<'_>, name: &Value, opening: Opening) -> SqlResult<(Arc<Table>, Arc<Index>)> {
    // An index can have an xid in a deleted page, or a time in a key.
    cx.tally.has_shown_a_counter = true;
    match opening.open(cx, name)? {
        RelationRef::Index(table, index) => Ok((table, index)),
        RelationRef::Table(table) => Err(SqlError::new(format!("\"{}\" is not an index", table.name))),
    }
}

fn brin_summarize_new_values(cx: &mut Cx<'_>, name: &Value) -> SqlResult<i64> {
    let (table, index) = open_index(cx, name, Opening::SUMMARIZE)?;
    match (index.method, index.state) {
        (IndexMethod::Brin, IndexState::Valid) => brin_summarize(cx, &table, &index, true),
        (IndexMethod::Brin, _) => Ok(0),
        _ => Err(SqlError::new(format!("\"{}\" is not a BRIN index", index.name))),
    }
}

/// The pages of one fork of a relation whose bytes are PostgreSQL's.
fn with_fork<T>(
    cx: &mut Cx<'_>,
    name: &Value,
    fork: &str,
    then: impl FnOnce(&mut dyn Iterator<Item = Page>, usize) -> T,
) -> SqlResult<T> {
    let named = Opening::Relation.open(cx, name)?;
    if named.table().partition_key.is_some() {
        return Ok(then(&mut std::iter::empty(), 0));
    }
    if let RelationRef::Index(_, index) = &named
        && index.method != IndexMethod::Btree
    {
        return Err(SqlError::unsupported(format!("the pages or size of a {} index", index.method.name())));
    }
    let (relation, size) = (cx.db.storage.relation(named.file()), cx.block_size());
    match fork {
        "main" => Ok(then(&mut relation.pages().map(|(_, page)| page.clone()), relation.end().index())),
        "vm" => Ok(then(&mut relation.vm().pages(size), relation.vm().page_count(size))),
        "fsm" | "init" => Err(SqlError::unsupported(format!("the {fork} fork"))),
        _ => Err(invalid_fork()),
    }
}

fn invalid_fork() -> SqlError {
    SqlError::new("invalid fork name")
        .with_hint("Valid fork names are \"main\", \"fsm\", \"vm\", and \"init\".")
}

fn raw_page(cx: &mut Cx<'_>, name: &Value, fork: &str, block: &Value) -> SqlResult<Value> {
    if !["main", "fsm", "vm", "init"].contains(&fork) {
        return Err(invalid_fork());
    }
    let block = block_number(block)?;
    if let Some(Object::Sequence(_)) = cx.db.catalog.pageless(cx.id, text_of(name)) {
        return Err(SqlError::unsupported("the page of a sequence"));
    }
    if cx.db.catalog.find(cx.id, text_of(name)).is_none_or(|it| it.table().partition_key.is_some()) {
        open_table(cx, name, |name| format!("cannot get raw page from relation \"{name}\""))
            .map_err(SqlError::without_position)?;
    }
    let page =
        with_fork(cx, name, fork, |pages, _| pages.nth(block.index())).map_err(SqlError::without_position)?;
    let out_of_range =
        || SqlError::new(format!("block number {block} is out of range for relation \"{}\"", text_of(name)));
    Ok(Value::Bytes(page.ok_or_else(out_of_range)?.bytes().into()))
}

/// The pages in one fork of a relation, or in all.
fn page_count(cx: &mut Cx<'_>, name: &Value, fork: Option<&str>) -> SqlResult<usize> {
    let named = Opening::Relation.open(cx, name)?;
    match fork {
        Some("fsm") => Ok(cx.db.storage.relation(named.file()).fsm().page_count()),
        Some("init") if named.table().extras.persistence != Persistence::Unlogged => Ok(0),
        Some(fork) => with_fork(cx, name, fork, |_, pages| pages),
        None => ["main", "fsm", "vm"].into_iter().map(|fork| page_count(cx, name, Some(fork))).sum(),
    }
}

/// `pg_table_size` and its kin, in pages.
fn total_pages(cx: &mut Cx<'_>, name: &Value, function: SystemFunction) -> SqlResult<usize> {
    let RelationRef::Table(table) = Opening::Relation.open(cx, name)? else {
        return if function == SystemFunction::IndexesSize { Ok(0) } else { page_count(cx, name, None) };
    };
    let toast = table.toast.iter().flat_map(|it| [&it.name, &it.indexes[0].name]);
    let own = [&table.name].into_iter().chain(toast).filter(|_| function != SystemFunction::IndexesSize);
    let indexes = table.indexes.iter().map(|it| &it.name).filter(|_| function != SystemFunction::TableSize);
    own.chain(indexes).map(|name| page_count(cx, &Value::text(name.as_str()), None)).sum()
}

/// Answers a function that takes no part in the transaction.
pub(crate) fn call_inspection(cx: &mut Cx<'_>, function: SystemFunction, args: &[Value]) -> Run<Value> {
    let Some(opening) = Opening::of(function) else { return Ok(inspect(cx, function, args)?) };
    opening.lock(cx, &args[0])?;
    let value = inspect(cx, function, args);
    unlock_inspected(cx);
    Ok(value?)
}

fn inspect(cx: &mut Cx<'_>, function: SystemFunction, args: &[Value]) -> SqlResult<Value> {
    use SystemFunction::*;
    let (void, page_size) = (Value::text(""), cx.block_size().bytes());
    Ok(match (function, args) {
        (Statistic(which) | XactStatistic(which), [name]) => match cx.db.catalog.find(cx.id, text_of(name)) {
            Some(RelationRef::Table(table)) => {
                int(statistic_of(cx, table.oid, which, matches!(function, XactStatistic(_))))
            }
            _ => int(0),
        },
        (StatReset, _) => reset_statistics(cx, args.first())?,
        (OidOf, [name]) => int(oid_of(cx, text_of(name))?.0),
        (NameOf, [Value::Int(oid)]) => Value::text(name_of(cx, Oid(*oid as u32))),
        (ToRegclass, [name]) => {
            let name = Type::Regclass.parse(text_of(name))?;
            if oid_of(cx, text_of(&name)).is_ok() { name } else { Value::Null }
        }
        (RelationFilenode, [name]) => filenode_of(cx.find_relation(text_of(name))?.file()),
        (RelationSize, [name, fork @ ..]) => {
            size(page_count(cx, name, Some(fork.first().map_or("main", text_of)))? * page_size)
        }
        (Relpages, [name]) => size(page_count(cx, name, Some("main"))?),
        (TableSize | IndexesSize | TotalRelationSize, [name]) => {
            size(total_pages(cx, name, function)? * page_size)
        }
        (Freespace, [name, block]) => size(recorded_space(cx, name, block_number(block)?)?),
        (GetRawPage, [name, block]) => raw_page(cx, name, "main", block)?,
        (PageChecksum, [raw, block]) => {
            let (block, page) = (block_number(block)?, page_of(raw, cx.block_size())?);
            if page.is_new() { Value::Null } else { int(page.expected_checksum(block).cast_signed()) }
        }
        (GetRawPage, [name, fork, block]) => raw_page(cx, name, text_of(fork), block)?,
        (TupleDataSplit, [name, data, infomask, infomask2, bits, detoasts @ ..]) => {
            let table = open_table(cx, name, |name| format!("\"{name}\" is not a table"))?;
            tuple_data_split(
                &table,
                data,
                (infomask, infomask2),
                text_of(bits),
                detoasts.iter().any(Value::is_true),
            )?
        }
        (BtIndexCheck | BtIndexParentCheck, [name, options @ ..]) => {
            bt_index_check(cx, name, options.first().is_some_and(Value::is_true)).map(|()| void)?
        }
        (TruncateVisibilityMap, [name]) => {
            cx.refuse_with_wal("pg_truncate_visibility_map")?;
            let file = heap_of(cx, name)?;
            visibilitymap_truncate(cx, file);
            void
        }
        (BrinSummarizeNewValues, [name]) => int(brin_summarize_new_values(cx, name)?),
        _ => return Err(SqlError::unsupported(format!("{function:?} with these arguments"))),
    })
}

fn block_number(value: &Value) -> SqlResult<BlockNumber> {
    let number = value.as_int().and_then(|number| u32::try_from(number).ok()).map(BlockNumber);
    number.filter(|block| *block != BlockNumber::INVALID).ok_or_else(|| SqlError::new("invalid block number"))
}
