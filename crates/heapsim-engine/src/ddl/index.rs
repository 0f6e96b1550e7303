//! CREATE INDEX: from its statement to its definition.

use std::sync::Arc;

use heapsim_page::Oid;
use heapsim_scenario::{
    ColumnSet, CreateIndex, Expr, Frame, IndexMethod, Literal, Name, Ordered, Scope, ScopeColumn, SqlError,
    SqlResult, Type, Value,
};
use heapsim_storage::access::index_build;
use heapsim_storage::xact::{CatalogRow, get_current_transaction_id};
use heapsim_storage::{Bug, ClassStats, Constraint, Cx, FileId, Index, IndexColumn, IndexState, Mark, Table};

use super::constraint::each_row;
use super::names::{choose_index_name, claim_name};
use super::partition::{inherit_indexes, partitions_of};
use super::rows::{insert_catalog_row, update_catalog_row};
use super::{catalog_commands, define_table, note_redefined};
use crate::exec::Env;
use crate::nested::{bind_now, inline_functions};

const MAX_INDEX_COLUMNS: usize = 32;

/// Refuses what the access method cannot do.
fn check_method(create: &CreateIndex) -> SqlResult<()> {
    use IndexMethod::{Brin, Btree, Gin, Gist, Hash};
    let (method, keys) = (create.method, &create.keys);
    let lacks = match method {
        Btree => return Ok(()),
        _ if create.unique => "unique indexes",
        Hash | Gin | Brin if !create.include.is_empty() => "included columns",
        Hash if keys.len() > 1 => "multicolumn indexes",
        _ if keys.iter().any(|key| key.descending) => "ASC/DESC options",
        _ if keys.iter().any(|key| key.nulls_first) => "NULLS FIRST/LAST options",
        Gin | Brin if keys.len() > 1 => {
            return Err(SqlError::unsupported(format!("multicolumn {} indexes", method.name())));
        }
        Hash | Gin | Gist | Brin => return Ok(()),
    };
    Err(SqlError::new(format!("access method \"{}\" does not support {lacks}", method.name())))
}

fn no_operator_class(ty: &str, method: IndexMethod) -> SqlError {
    SqlError::new(format!("data type {ty} has no default operator class for access method \"{}\"", method.name()))
        .with_hint("You must specify an operator class for the index or define a default operator class for the data type.")
}

fn check_key_type(method: IndexMethod, ty: Type) -> SqlResult<()> {
    if ty == Type::Int4Range && matches!(method, IndexMethod::Gist | IndexMethod::Brin) {
        return Err(SqlError::unsupported(format!("{} indexes on ranges", method.name())));
    }
    let is_container = matches!(ty, Type::Int4Array | Type::TextArray | Type::Jsonb);
    let supported = match method {
        IndexMethod::Btree | IndexMethod::Hash => ty.is_orderable(),
        IndexMethod::Gin => is_container,
        IndexMethod::Gist => ty.is_orderable() && !is_container,
        IndexMethod::Brin => ty.is_orderable() && !is_container && ty != Type::Bool,
    };
    match supported {
        true if ty.is_storable() => Ok(()),
        false if ty.is_storable() || !ty.is_orderable() && method == IndexMethod::Btree => {
            Err(no_operator_class(ty.sql_name(), method))
        }
        _ => Err(SqlError::unsupported(format!("indexes on values of type {ty}"))),
    }
}

/// An index takes no oid from the counter, which would shift those of the tables that scenarios show.
pub(super) fn index_oid(file: FileId) -> Oid {
    Oid(1_000_000 + file.number() as u32)
}

fn bind_column(table: &Table, scope: Scope<'_>, key: &Ordered) -> SqlResult<IndexColumn> {
    let value = scope.bind(&key.expr, "index expressions");
    let value =
        if let Expr::Column { .. } = key.expr { value.map_err(SqlError::without_position) } else { value }?;
    if !value.is_immutable() {
        return Err(SqlError::new("functions in index expression must be marked IMMUTABLE"));
    }
    let ty = value.ty();
    let mut column = IndexColumn {
        value,
        ty,
        descending: key.descending,
        nulls_first: key.nulls_first,
        storage: ty.default_storage(),
    };
    if let Some(own) = column.table_column().and_then(|position| table.columns.get(position)) {
        column.storage = own.storage;
    }
    Ok(column)
}

/// Whether the index names its table's whole row. If it does, a column called like the table takes its place.
fn names_whole_row(table: &Table, create: &CreateIndex) -> bool {
    let decoy = ScopeColumn { name: table.name.clone(), ty: Type::Bool, system: false };
    let columns = [&table.scope[..], &[decoy]].concat();
    let mut exprs = create.keys.iter().map(|key| &key.expr).chain(&create.predicate);
    exprs.any(|expr| {
        Scope::of(&[(&table.name, &columns)])
            .bind(expr, "index expressions")
            .is_ok_and(|it| it.columns().contains(table.scope.len()))
    })
}

/// Defines an index and gives it an empty file.
pub(super) fn new_index(
    cx: &mut Cx<'_>,
    table: &Table,
    create: &CreateIndex,
    name: Name,
    constraint: Option<Constraint>,
) -> SqlResult<Index> {
    if create.keys.len() + create.include.len() > MAX_INDEX_COLUMNS {
        return Err(SqlError::new(format!("cannot use more than {MAX_INDEX_COLUMNS} columns in an index")));
    }
    check_method(create)?;
    let scope = [(table.name.as_str(), &table.scope[..])];
    let frame = Frame::default();
    let predicate = create
        .predicate
        .as_ref()
        .map(|it| bind_now(cx, &frame, |outer| outer.over(&scope).bind_condition(it, "index predicates")));
    let mut predicate = predicate.transpose()?;
    if predicate.as_ref().is_some_and(|predicate| !predicate.is_immutable()) {
        return Err(SqlError::new("functions in index predicate must be marked IMMUTABLE"));
    }
    let included: Vec<_> = create.include.iter().map(|name| Ordered::ascending(Expr::column(name))).collect();
    let columns = create
        .keys
        .iter()
        .chain(&included)
        .map(|key| bind_now(cx, &frame, |outer| bind_column(table, outer.over(&scope), key)));
    let mut columns: Vec<_> = columns.collect::<SqlResult<_>>()?;
    let mut calls = Vec::new();
    for value in columns.iter_mut().map(|it| &mut it.value).chain(&mut predicate) {
        *value = bind_now(cx, &frame, |outer| inline_functions(outer, value, &mut calls))?;
    }
    let keys = &columns[..create.keys.len()];
    if create.keys.iter().any(|key| matches!(key.expr, Expr::Literal(Literal::Text(_) | Literal::Null))) {
        return Err(no_operator_class("unknown", create.method));
    }
    let is_ctid = |key: &&IndexColumn| key.table_column() == Some(table.ctid_position());
    keys.iter().filter(|key| !is_ctid(key)).try_for_each(|key| check_key_type(create.method, key.ty))?;

    if let Some(key) = table
        .partition_key
        .filter(|&key| create.unique && keys.iter().all(|it| it.table_column() != Some(key)))
    {
        let kind = if constraint == Some(Constraint::PrimaryKey) { "PRIMARY KEY" } else { "UNIQUE" };
        let detail = format!(
            "{kind} constraint on table \"{}\" lacks column \"{}\" which is part of the partition key.",
            table.name, table.columns[key].name
        );
        return Err(SqlError::new(
            "unique constraint on partitioned table must include all partitioning columns",
        )
        .with_detail(detail));
    }
    let read_by = |all: ColumnSet, column: &IndexColumn| all | column.value.columns();
    let tested = predicate
        .iter()
        .chain(calls.iter().map(|it| &it.0))
        .fold(ColumnSet::EMPTY, |all, it| all | it.columns());
    let inputs = columns.iter().fold(tested, read_by);
    if !inputs.is_subset(table.all_columns()) {
        return Err(SqlError::new("index creation on system columns is not supported"));
    }
    // PostgreSQL 18.6 deduplicates bpchar, although equal values can differ in their trailing spaces.
    let has_equal_image = |key: &IndexColumn| {
        key.ty.equal_image() || (matches!(key.ty, Type::Char(_)) && cx.rules.has_bug(Bug::BpcharPostingSplit))
    };
    let all_equal_image = create.include.is_empty() && keys.iter().all(has_equal_image);
    catalog_commands(cx, 0);
    let file = cx.db.storage.create(ClassStats::default());
    let mut index = Index {
        oid: index_oid(file),
        calls,
        name,
        file,
        method: create.method,
        stored_types: Vec::new(),
        attributes: Vec::new(),
        key_count: keys.len(),
        unique: create.unique,
        inputs,
        key_inputs: keys.iter().fold(ColumnSet::EMPTY, read_by),
        computed_inputs: keys.iter().filter(|key| key.table_column().is_none()).fold(tested, read_by),
        predicate,
        columns,
        state: IndexState::Valid,
        names_whole_row: names_whole_row(table, create),
        usable_after: None,
        all_equal_image,
        constraint,
        options: create.options,
    };
    index.lay_out();
    Ok(index)
}

pub(super) fn default_index_name<'a>(
    cx: &Cx<'_>,
    table: &str,
    columns: impl Iterator<Item = &'a str>,
    constraint: Option<Constraint>,
) -> Name {
    match constraint {
        Some(Constraint::PrimaryKey) => choose_index_name(cx, table, std::iter::empty(), "pkey"),
        Some(Constraint::Unique) => choose_index_name(cx, table, columns, "key"),
        None => choose_index_name(cx, table, columns, "idx"),
    }
}

/// The name for a new index, unless IF NOT EXISTS finds it taken.
pub(super) fn name_index(
    cx: &mut Cx<'_>,
    table: &Table,
    create: &CreateIndex,
    constraint: Option<Constraint>,
) -> SqlResult<Option<Name>> {
    let keys = create.keys.iter().map(|key| key.expr.heading().unwrap_or("expr"));
    let columns = keys.chain(create.include.iter().map(String::as_str));
    let name =
        create.name.clone().unwrap_or_else(|| default_index_name(cx, &table.name, columns, constraint));
    Ok(claim_name(cx, &name, create.if_not_exists)?.then_some(name))
}

/// Adds an index to the definition of `table`, or replaces the one in the same file.
pub(super) fn put_index(cx: &mut Cx<'_>, table: &Table, index: Index) -> SqlResult<Arc<Table>> {
    let mut table = table.clone();
    match table.indexes.iter_mut().find(|it| it.file == index.file) {
        Some(earlier) => *earlier = Arc::new(index),
        None => table.indexes.push(Arc::new(index)),
    }
    define_table(cx, table)
}

/// `DefineIndex`: builds an index on a table that nobody else can be writing, and returns the table's new definition.
pub(super) fn define_index(
    cx: &mut Cx<'_>,
    table: &Arc<Table>,
    create: &CreateIndex,
    constraint: Option<Constraint>,
) -> SqlResult<Arc<Table>> {
    let Some(name) = name_index(cx, table, create, constraint)? else { return Ok(table.clone()) };
    let index = new_index(cx, table, create, name, constraint)?;
    let table = build_index(cx, table, index)?;
    for partition in partitions_of(cx, &table) {
        inherit_indexes(cx, partition, &table.indexes)?;
    }
    Ok(table)
}

/// `index_build`, with the calls of users' functions that it makes. It cannot wait in those.
pub(super) fn fill_index(cx: &mut Cx<'_>, table: &Table, index: &Index) -> SqlResult<bool> {
    if !index.calls.is_empty() {
        let make = |cx: &mut Cx<'_>, row: &[Value], reads: bool| {
            index
                .calls
                .iter()
                .filter(|it| it.0.columns().is_empty() != reads)
                .try_for_each(|it| it.0.eval(row, &mut Env::new(cx)).map(drop))
        };
        make(cx, &[], false)?;
        each_row(cx, table, index.computed_inputs, |cx, row| make(cx, row, true))?;
    }
    index_build(cx, table, index)
}

/// Fills a new index, and adds it to the definition of `table`.
pub(super) fn build_index(cx: &mut Cx<'_>, table: &Table, mut index: Index) -> SqlResult<Arc<Table>> {
    insert_catalog_row(cx, &index.name, None);
    note_redefined(cx, table.file);
    catalog_commands(cx, 1);
    if fill_index(cx, table, &index)? {
        cx.mark(Mark::BrokenHotChain);
        index.usable_after = Some(get_current_transaction_id(cx));
        update_catalog_row(cx, &index.name, CatalogRow::Index);
    }
    catalog_commands(cx, 1);
    put_index(cx, table, index)
}
