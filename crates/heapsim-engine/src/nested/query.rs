//! `WITH` and set operations. Their parts are run one after the other, each to its end.

use std::collections::BTreeMap;
use std::sync::Arc;

use heapsim_scenario::{
    CommonTable, Expr, Frame, Literal, Mention, Name, NoEnvironment, ResultColumn, ResultSet, Scope, Select,
    SelectItem, SetOperation, SetOperator, Source, SqlError, SqlResult, Statement, Value,
};

use super::names::Names;
use super::statement::Sight;
use crate::exec::{Env, bind_from, keep_row, reads_one_table};

/// The most rounds of a recursive query.
const MAX_ROUNDS: usize = 1_000_000;

fn without_with(query: &Select) -> Select {
    Select { with: Vec::new(), ..query.clone() }
}

/// Whether `query` has a relation called `name`.
pub(crate) fn mentions(query: &Select, name: &str) -> bool {
    let mut does = false;
    query.walk(&mut |mention| does |= matches!(mention, Mention::Relation(it) if it == name));
    does
}

/// `columns` with other names for the first ones. `owner` is what has them, as a message names it.
pub(crate) fn renamed(
    columns: &[ResultColumn],
    names: &[Name],
    owner: &str,
) -> SqlResult<Arc<[ResultColumn]>> {
    if names.len() > columns.len() {
        let (available, given) = (columns.len(), names.len());
        return Err(SqlError::new(format!(
            "{owner} has {available} columns available but {given} columns specified"
        )));
    }
    let column = |(at, it): (usize, &ResultColumn)| ResultColumn {
        name: names.get(at).unwrap_or(&it.name).clone(),
        ty: it.ty,
    };
    Ok(columns.iter().enumerate().map(column).collect())
}

/// The set operation of a `WITH` query that names itself.
fn recursion_of(table: &CommonTable) -> SqlResult<Option<&SetOperation>> {
    match &table.query {
        query if !table.recursive || !mentions(query, &table.name) => Ok(None),
        Select {
            from: Some(Source::SetOperation(it)), limit: None, offset: None, order_by, with, ..
        } if it.operator == SetOperator::Union
            && order_by.is_empty()
            && with.is_empty()
            && !mentions(&it.arms[0], &table.name) =>
        {
            Ok(Some(it))
        }
        _ => Err(SqlError::unsupported("this form of recursive query")),
    }
}

fn describe_common(names: &Names<'_>, table: &CommonTable) -> SqlResult<Arc<[ResultColumn]>> {
    let columns = describe(names, recursion_of(table)?.map_or(&table.query, |it| &it.arms[0]))?;
    renamed(&columns, &table.columns, &format!("WITH query \"{}\"", table.name))
}

/// The columns of a query's result. It is bound, and nothing is run.
pub(crate) fn describe(names: &Names<'_>, query: &Select) -> SqlResult<Arc<[ResultColumn]>> {
    if let Some(Source::Table(from)) = &query.from
        && let Some(table) = names.table(&from.name).filter(|_| reads_one_table(names, query, &from.name))
    {
        let scope = [(from.exposed_name(), &table.scope[..])];
        return Ok(Scope::of(&scope).within(names).bind_select(query, &[])?.projection.columns);
    }
    if query.with.is_empty() {
        return Ok(bind_from(names, query, &[])?.1.projection.columns);
    }
    let mut frame = names.frame.clone();
    for table in &query.with {
        let columns = describe_common(&names.inner(&frame)?, table)?;
        frame.tables.push((table.name.clone(), ResultSet { columns, rows: Vec::new() }.into()));
        if let Some(recursion) = recursion_of(table)? {
            describe(&names.inner(&frame)?, &recursion.arms[1])?;
        }
    }
    describe(&names.inner(&frame)?, &without_with(query))
}

/// The columns of a set operation's result. A bare string or null takes the type of the other side.
pub(crate) fn describe_set_operation(
    names: &Names<'_>,
    operation: &SetOperation,
) -> SqlResult<Arc<[ResultColumn]>> {
    let word = format!("{:?}", operation.operator).to_ascii_uppercase();
    let names = names.inner(names.frame)?;
    let [left, right] = [describe(&names, &operation.arms[0])?, describe(&names, &operation.arms[1])?];
    if left.len() != right.len() {
        return Err(SqlError::new(format!("each {word} query must have the same number of columns")));
    }
    let is_unknown = |arm: usize, at: usize| {
        let items = &operation.arms[arm].items;
        items.len() == left.len()
            && matches!(items[at], SelectItem::Expr(Expr::Literal(Literal::Null | Literal::Text(_)), _))
    };
    let column = |(at, (left, right)): (usize, (&ResultColumn, &ResultColumn))| {
        let ty = match (is_unknown(0, at), is_unknown(1, at)) {
            (true, _) => right.ty.base(),
            (_, true) => left.ty.base(),
            _ => left.ty.common_with(right.ty, &word)?,
        };
        Ok(ResultColumn { name: left.name.clone(), ty })
    };
    left.iter().zip(right.iter()).enumerate().map(column).collect()
}

/// The rows of `result` with values of the types of `columns`.
pub(crate) fn converted(result: &ResultSet, columns: &[ResultColumn]) -> SqlResult<Vec<Vec<Value>>> {
    let pairs = result.columns.iter().zip(columns).enumerate();
    let casts: Vec<_> =
        pairs.map(|(at, (from, to))| from.ty.conversion(at, to.ty)).collect::<SqlResult<_>>()?;
    result.rows.iter().map(|row| casts.iter().map(|it| it.eval(row, &mut NoEnvironment)).collect()).collect()
}

/// How often each row occurs.
struct Multiset<'a> {
    columns: &'a [ResultColumn],
    counts: BTreeMap<Vec<Option<String>>, usize>,
}

impl<'a> Multiset<'a> {
    fn new(columns: &'a [ResultColumn]) -> Self {
        Self { columns, counts: BTreeMap::new() }
    }

    fn count(&mut self, row: &[Value]) -> &mut usize {
        let key = |(it, value): (&ResultColumn, &Value)| {
            (!value.is_null()).then(|| it.ty.format(&it.ty.equality_key(value)))
        };
        self.counts.entry(self.columns.iter().zip(row).map(key).collect()).or_default()
    }

    /// Adds a row, and says whether it is the first of its kind.
    fn add(&mut self, row: &[Value]) -> bool {
        let count = self.count(row);
        *count += 1;
        *count == 1
    }
}

impl Env<'_, '_> {
    /// Runs a query with the snapshot of the statement that it is part of.
    pub(crate) fn rows_of(&mut self, query: &Select, frame: &Frame) -> SqlResult<Arc<ResultSet>> {
        let body = without_with(query);
        let mut frame = frame.clone();
        for (at, table) in query.with.iter().enumerate() {
            let mut readers = query.with[at + 1..].iter().map(|it| &it.query).chain([&body]);
            if readers.any(|it| mentions(it, &table.name)) {
                let rows = self.common_table(table, &frame)?;
                frame.tables.push((table.name.clone(), rows.into()));
            }
        }
        Ok(self.execute(&Statement::Select(body.into()), &frame, Sight::Shared)?.rows.unwrap_or_default())
    }

    fn common_table(&mut self, table: &CommonTable, frame: &Frame) -> SqlResult<ResultSet> {
        let recursion = recursion_of(table)?;
        let first = self.rows_of(recursion.map_or(&table.query, |it| &it.arms[0]), frame)?;
        let columns = renamed(&first.columns, &table.columns, "")?;
        let mut fresh = Arc::unwrap_or_clone(first).rows;
        let Some(recursion) = recursion else { return Ok(ResultSet { columns, rows: fresh }) };
        let (mut rows, mut seen) = (Vec::new(), Multiset::new(&columns));
        for _ in 0..MAX_ROUNDS {
            fresh.retain(|row| recursion.all || seen.add(row));
            if fresh.is_empty() {
                return Ok(ResultSet { columns, rows });
            }
            fresh.iter().try_for_each(|row| keep_row(&mut rows, row.clone()))?;
            let mut frame = frame.clone();
            frame
                .tables
                .push((table.name.clone(), ResultSet { columns: columns.clone(), rows: fresh }.into()));
            let next = self.rows_of(&recursion.arms[1], &frame)?;
            if next.columns.len() != columns.len() {
                return Err(SqlError::new("each UNION query must have the same number of columns"));
            }
            fresh = converted(&next, &columns)?;
        }
        Err(SqlError::unsupported(format!("a recursive query of more than {MAX_ROUNDS} rounds")))
    }

    /// The rows of a set operation, in the order of its left side.
    pub(crate) fn set_operation(
        &mut self,
        operation: &SetOperation,
        frame: &Frame,
        columns: &[ResultColumn],
    ) -> SqlResult<Vec<Vec<Value>>> {
        let mut rows = converted(&*self.rows_of(&operation.arms[0], frame)?, columns)?;
        let mut right = converted(&*self.rows_of(&operation.arms[1], frame)?, columns)?;
        let (mut seen, mut others) = (Multiset::new(columns), Multiset::new(columns));
        if operation.operator == SetOperator::Union {
            right.drain(..).try_for_each(|row| keep_row(&mut rows, row))?;
        }
        right.iter().for_each(|row| _ = others.add(row));
        rows.retain(|row| operation.all || seen.add(row));
        rows.retain(|row| {
            operation.operator == SetOperator::Union || {
                let count = others.count(row);
                let is_matched = std::mem::replace(count, count.saturating_sub(1)) > 0;
                is_matched == (operation.operator == SetOperator::Intersect)
            }
        });
        Ok(rows)
    }
}
