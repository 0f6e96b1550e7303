//! Binding `SELECT` and `RETURNING`.

use super::call::reads_columns;
use super::coerce::{Coercion, Operand};
use super::heading::NO_HEADING;
use super::{Allow, Binder, FIRST_AGGREGATE, ROW_NUMBER, assignment_mismatch};
use crate::{
    Aggregate, AggregateFunction, ColumnSet, Expr, Grouping, Literal, Ordered, Position, Projection,
    ResultColumn, Scalar, Scope, Select, SelectItem, SortKey, SqlError, SqlResult, Type, Value,
};

/// A bound `SELECT`, apart from its `FROM`. Rows pass through its fields in the order listed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BoundSelect {
    /// `WHERE`, over the input row.
    pub filter: Option<Scalar>,
    /// Aggregates, `GROUP BY` or `DISTINCT`. What follows then reads the group's row.
    pub grouping: Option<Grouping>,
    /// Whether the row's number, from 1, is appended to it as one more column.
    pub numbered: bool,
    /// `ORDER BY`
    pub order: Vec<SortKey>,
    /// The select list.
    pub projection: Projection,
    /// `LIMIT`
    pub limit: Option<u64>,
    /// `OFFSET`
    pub offset: u64,
}

impl BoundSelect {
    /// The input columns that are read after the filter.
    pub fn inputs(&self) -> ColumnSet {
        let union = |set, scalar: &Scalar| set | scalar.columns();
        if let Some(Grouping { keys, aggregates, .. }) = &self.grouping {
            let args = aggregates.iter().flat_map(Aggregate::inputs);
            return keys.iter().chain(args).fold(ColumnSet::EMPTY, union);
        }
        let read = self
            .order
            .iter()
            .map(|key| &key.value)
            .chain(&self.projection.values)
            .fold(ColumnSet::EMPTY, union);
        // The row's number is read only if there is one, and comes after every input column.
        read - read.iter().last().filter(|_| self.numbered).into_iter().collect()
    }
}

/// An entry of the select list, with `*` expanded.
struct Output<'e> {
    name: &'e str,
    value: Operand<'e>,
    /// As written, unless it came from a `*`.
    expr: Option<&'e Expr>,
}

impl Output<'_> {
    fn scalar(&self) -> Scalar {
        self.value.clone().or_text()
    }

    fn blame(&self, error: SqlError) -> SqlError {
        match self.expr {
            Some(expr) => expr.blame(error),
            None => error.at(Position::Token("*".into())),
        }
    }
}

fn check_groupable(key: &Scalar) -> SqlResult<()> {
    match key.ty() {
        ty @ (Type::Point | Type::Void | Type::Record) => {
            Err(SqlError::unsupported(format!("grouping by {ty}")))
        }
        _ => Ok(()),
    }
}

/// The output that an entry of `ORDER BY` or `GROUP BY` names by its heading or its position, if it does.
fn named_output(outputs: &[Output<'_>], expr: &Expr, clause: &str) -> SqlResult<Option<Scalar>> {
    let fail = |message: String| expr.blame(SqlError::new(message));
    match expr {
        Expr::Column { table: None, name } => {
            let mut matches = outputs.iter().filter(|output| output.name == name).map(Output::scalar);
            let first = matches.next();
            if matches.any(|other| Some(other) != first) {
                return Err(fail(format!("{clause} \"{name}\" is ambiguous")));
            }
            Ok(first)
        }
        Expr::Literal(Literal::Int(position)) if Type::Int4.holds_int(*position) => {
            let output = usize::try_from(position - 1).ok().and_then(|at| outputs.get(at));
            let output =
                output.ok_or_else(|| fail(format!("{clause} position {position} is not in select list")))?;
            Ok(Some(output.scalar()))
        }
        Expr::Literal(_) => Err(fail(format!("non-integer constant in {clause}"))),
        _ => Ok(None),
    }
}

/// Converts the first outputs for the columns that they are inserted into, and finishes each.
fn projection(
    outputs: Vec<Output<'_>>,
    targets: &[(&str, Type)],
    finish: impl Fn(&mut Scalar) -> SqlResult<()>,
) -> SqlResult<Projection> {
    let mut values = Vec::with_capacity(outputs.len());
    let mut columns = Vec::with_capacity(outputs.len());
    for (position, mut output) in outputs.into_iter().enumerate() {
        let mut value = std::mem::replace(&mut output.value, Operand::Unknown(None));
        if let Operand::Typed(scalar) = &mut value {
            finish(scalar)?;
        }
        let value = match targets.get(position) {
            None => value.or_text(),
            Some(&(column, ty)) => {
                let mismatch = |found| output.blame(assignment_mismatch(column, ty, "expression", found));
                value.coerce(ty, Coercion::Assignment, mismatch)?.folded()?
            }
        };
        columns.push(ResultColumn { name: output.name.to_owned(), ty: value.ty() });
        values.push(value);
    }
    Ok(Projection { columns: columns.into(), values })
}

/// The shape of a row after grouping and numbering, to which expressions over the input are moved.
struct Layout<'a> {
    scope: Scope<'a>,
    /// The keys, if rows are grouped.
    keys: Option<&'a [Scalar]>,
    aggregate_count: usize,
}

impl Layout<'_> {
    fn relocate(&self, scalar: &mut Scalar) -> SqlResult<()> {
        let is_key = |key: &Scalar| match (key, &*scalar) {
            // A relabelled column differs only in its type.
            (Scalar::Column(key, _), Scalar::Column(position, _)) => key == position,
            _ => key == scalar,
        };
        let position = match (self.keys, &*scalar) {
            (_, Scalar::Const(..)) => return Ok(()),
            (None, Scalar::Column(ROW_NUMBER, _)) => self.scope.columns().count(),
            (Some(keys), Scalar::Column(ROW_NUMBER, _)) => keys.len() + self.aggregate_count,
            (Some(keys), Scalar::Column(position @ FIRST_AGGREGATE.., _)) => {
                keys.len() + (position - FIRST_AGGREGATE)
            }
            (Some(keys), _) if let Some(position) = keys.iter().position(is_key) => position,
            (Some(keys), Scalar::Column(position, _) | Scalar::Stored(_, position)) => {
                return Err(self.ungrouped(keys, *position));
            }
            _ => return scalar.children_mut().try_for_each(|child| self.relocate(child)),
        };
        *scalar = Scalar::Column(position, scalar.ty());
        Ok(())
    }

    #[cold]
    fn ungrouped(&self, keys: &[Scalar], position: usize) -> SqlError {
        // Grouping by a table's primary key frees its other columns, and a scope does not know keys.
        let is_table = self.scope.columns().any(|(_, column)| column.system);
        let may_be_allowed =
            |key: &Scalar| matches!(key, Scalar::Column(at, _) if is_table || *at == position);
        match self.scope.columns().nth(position) {
            Some((table, column)) if !keys.iter().any(may_be_allowed) => {
                let advice = "must appear in the GROUP BY clause or be used in an aggregate function";
                SqlError::new(format!("column \"{table}.{}\" {advice}", column.name))
                    .at(Position::column(&column.name))
            }
            _ => SqlError::unsupported("column that is neither grouped nor aggregated"),
        }
    }
}

impl<'a> Binder<'a> {
    /// The fields of the record called `name`, unless a relation hides it.
    fn fields_of(&self, name: &str) -> Option<Vec<&'a str>> {
        let fields = self.scope.outside?.fields(name);
        (!fields.is_empty() && self.scope.check_relation(name).is_err()).then_some(fields)
    }

    fn outputs<'e>(&mut self, items: &'e [SelectItem]) -> SqlResult<Vec<Output<'e>>>
    where
        'a: 'e,
    {
        let mut outputs = Vec::with_capacity(items.len());
        for item in items {
            match item {
                SelectItem::Expr(expr, alias) => {
                    let name = alias.as_deref().or_else(|| expr.heading()).unwrap_or(NO_HEADING);
                    outputs.push(Output { name, value: self.operand(expr)?, expr: Some(expr) });
                }
                SelectItem::Star(None) if self.scope.relations.is_empty() => {
                    return Err(SqlError::new("SELECT * with no tables specified is not valid")
                        .at(Position::Token("*".into())));
                }
                SelectItem::Star(Some(record)) if let Some(fields) = self.fields_of(record) => {
                    for name in fields {
                        let field = Expr::Column { table: Some(record.clone()), name: name.into() };
                        outputs.push(Output {
                            name,
                            value: Operand::Typed(self.operand(&field)?.or_text()),
                            expr: None,
                        });
                    }
                }
                SelectItem::Star(table) => {
                    table.iter().try_for_each(|table| self.scope.check_relation(table))?;
                    for (position, (relation, column)) in self.scope.columns().enumerate() {
                        if !column.system && table.as_ref().is_none_or(|table| table == relation) {
                            let value = Operand::Typed(Scalar::Column(position, column.ty));
                            outputs.push(Output { name: &column.name, value, expr: None });
                        }
                    }
                }
            }
        }
        Ok(outputs)
    }

    fn condition(
        &mut self,
        expr: Option<&Expr>,
        clause: &'static str,
        allow: Allow,
    ) -> SqlResult<Option<Scalar>> {
        expr.map(|expr| self.enter(clause, allow).argument(expr, Type::Bool, clause)).transpose()
    }

    fn sort_key(&mut self, outputs: &[Output<'_>], key: &Ordered) -> SqlResult<SortKey> {
        let value = match named_output(outputs, &key.expr, "ORDER BY")? {
            Some(output) => output,
            None => self.enter("ORDER BY", Allow::AggregatesAndWindows).scalar(&key.expr)?,
        };
        match value.ty() {
            Type::Regclass => Ok(SortKey {
                value: Operand::Typed(value).passed_as(Type::Oid)?,
                descending: key.descending,
                nulls_first: key.nulls_first,
            }),
            Type::Record => Err(SqlError::unsupported("ordering by a row")),
            ty if ty.is_orderable() => {
                Ok(SortKey { value, descending: key.descending, nulls_first: key.nulls_first })
            }
            ty => Err(key.expr.blame(
                SqlError::new(format!("could not identify an ordering operator for type {ty}"))
                    .with_hint("Use an explicit ordering operator or modify the query."),
            )),
        }
    }

    fn group_key(&mut self, outputs: &[Output<'_>], expr: &Expr) -> SqlResult<Scalar> {
        // Here, unlike in `ORDER BY`, an input column goes before an output of the same name.
        let is_input =
            matches!(expr, Expr::Column { name, .. } if self.scope.columns().any(|(_, it)| it.name == *name));
        let output = if is_input { None } else { named_output(outputs, expr, "GROUP BY")? };
        let key = output.map_or_else(|| self.enter("GROUP BY", Allow::Scalars).scalar(expr), Ok)?;
        if key.any(&|it| matches!(it, Scalar::Column(ROW_NUMBER.., _))) {
            let has_aggregate = key.any(&|it| matches!(it, Scalar::Column(FIRST_AGGREGATE.., _)));
            let kind = if has_aggregate { "aggregate" } else { "window" };
            let error = SqlError::new(format!("{kind} functions are not allowed in GROUP BY"));
            return Err(outputs
                .iter()
                .find(|output| output.scalar() == key)
                .map_or(error.clone(), |it| it.blame(error)));
        }
        check_groupable(&key)?;
        Ok(key)
    }

    /// The value of `LIMIT` or `OFFSET`. Null is the same as leaving the clause out.
    fn count(&mut self, expr: Option<&Expr>, clause: &'static str) -> SqlResult<Option<u64>> {
        let Some(expr) = expr else { return Ok(None) };
        let count = self.enter(clause, Allow::Scalars).argument(expr, Type::Int8, clause)?;
        if reads_columns(&count) {
            return Err(expr.blame(SqlError::new(format!("argument of {clause} must not contain variables"))));
        }
        match count.folded()?.constant() {
            Some(Value::Int(..0)) => Err(SqlError::new(format!("{clause} must not be negative"))),
            Some(value) => Ok(value.as_int().map(i64::unsigned_abs)),
            None => Err(SqlError::unsupported(format!("{clause} that is not constant"))),
        }
    }

    fn check_locking(&self, select: &Select) -> SqlResult<()> {
        let Some((mode, _)) = select.locking else { return Ok(()) };
        let obstacles = [
            (select.distinct, "DISTINCT clause"),
            (!select.group_by.is_empty(), "GROUP BY clause"),
            (select.having.is_some(), "HAVING clause"),
            (!self.aggregates.is_empty(), "aggregate functions"),
            (self.numbered, "window functions"),
        ];
        match obstacles.iter().find(|(present, _)| *present) {
            Some((_, obstacle)) => {
                Err(SqlError::new(format!("{} is not allowed with {obstacle}", mode.sql())))
            }
            None => Ok(()),
        }
    }
}

/// The grouping keys that have the effect of `DISTINCT`.
fn distinct_keys(select: &Select, outputs: &[Output<'_>], order: &[SortKey]) -> SqlResult<Vec<Scalar>> {
    let keys: Vec<_> = outputs.iter().map(Output::scalar).collect();
    if let Some((_, written)) = order.iter().zip(&select.order_by).find(|(key, _)| !keys.contains(&key.value))
    {
        let error = SqlError::new("for SELECT DISTINCT, ORDER BY expressions must appear in select list");
        return Err(written.expr.blame(error));
    }
    keys.iter().try_for_each(check_groupable)?;
    Ok(keys)
}

/// PostgreSQL may sort the input for one `DISTINCT` aggregate, which shows in those that keep its order.
fn check_input_order(aggregates: &[Aggregate]) -> SqlResult<()> {
    use AggregateFunction::{ArrayAgg, StringAgg};
    let keeps_order =
        |it: &Aggregate| !it.distinct && it.order.is_empty() && matches!(it.function, ArrayAgg | StringAgg);
    if aggregates.iter().any(|it| it.distinct) && aggregates.iter().any(keeps_order) {
        return Err(SqlError::unsupported("array_agg or string_agg beside a DISTINCT aggregate"));
    }
    Ok(())
}

fn fold_grouping(grouping: &mut Grouping) -> SqlResult<()> {
    let args = grouping
        .aggregates
        .iter_mut()
        .flat_map(|aggregate| aggregate.args.iter_mut().chain(&mut aggregate.filter));
    grouping.keys.iter_mut().chain(args).try_for_each(Scalar::fold)
}

impl Scope<'_> {
    /// Binds a list without aggregates, such as that of `RETURNING`.
    pub fn bind_projection(&self, items: &[SelectItem], clause: &'static str) -> SqlResult<Projection> {
        projection(Binder::new(*self, clause).outputs(items)?, &[], Scalar::fold)
    }

    /// Binds a query whose `FROM` this scope describes. For `INSERT .. SELECT`, `targets` are the names
    /// and types of the columns that its first outputs are converted for.
    pub fn bind_select(&self, select: &Select, targets: &[(&str, Type)]) -> SqlResult<BoundSelect> {
        // The clauses are taken in PostgreSQL's order, so that the same mistake is reported first.
        let mut binder = Binder::new(*self, "");
        let mut outputs = binder.enter("SELECT", Allow::AggregatesAndWindows).outputs(&select.items)?;
        let filter = binder.condition(select.filter.as_ref(), "WHERE", Allow::Scalars)?;
        let mut having = binder.condition(select.having.as_ref(), "HAVING", Allow::Aggregates)?;
        let mut order: Vec<_> =
            select.order_by.iter().map(|key| binder.sort_key(&outputs, key)).collect::<SqlResult<_>>()?;
        let keys: Vec<_> =
            select.group_by.iter().map(|key| binder.group_key(&outputs, key)).collect::<SqlResult<_>>()?;
        let distinct = select.distinct.then(|| distinct_keys(select, &outputs, &order)).transpose()?;
        // A bare literal that is sorted or grouped by has become text, and can no longer take its target's type.
        let is_input = |expr: &&Expr| matches!(expr, Expr::Column { name, .. } if self.columns().any(|(_, it)| it.name == *name));
        let grouped_by = select.group_by.iter().filter(|expr| !is_input(expr));
        let mentions = select.order_by.iter().map(|key| &key.expr).chain(grouped_by);
        for (position, output) in (1..).zip(&mut outputs) {
            let is_named = |expr: &Expr| match expr {
                Expr::Column { table: None, name } => name == output.name,
                _ => *expr == Expr::int(position),
            };
            if output.value.ty().is_none() && (select.distinct || mentions.clone().any(is_named)) {
                output.value = Operand::Typed(output.scalar());
            }
        }
        let offset = binder.count(select.offset.as_ref(), "OFFSET")?.unwrap_or(0);
        let limit = binder.count(select.limit.as_ref(), "LIMIT")?;
        binder.check_locking(select)?;

        let Binder { aggregates, numbered, .. } = binder;
        if distinct.is_some() && (numbered || !keys.is_empty()) {
            return Err(SqlError::unsupported("DISTINCT with GROUP BY or a window function"));
        }
        check_input_order(&aggregates)?;
        // Aggregates without keys give one row, which leaves `DISTINCT` nothing to do.
        let is_grouped = !keys.is_empty() || !aggregates.is_empty() || having.is_some();
        let keys = if is_grouped { Some(keys) } else { distinct };

        let layout = Layout { scope: *self, keys: keys.as_deref(), aggregate_count: aggregates.len() };
        let finish = |scalar: &mut Scalar| {
            if numbered || layout.keys.is_some() {
                layout.relocate(scalar)?;
            }
            scalar.fold()
        };
        let projection = projection(outputs, targets, finish)?;
        order.iter_mut().map(|key| &mut key.value).chain(&mut having).try_for_each(finish)?;
        let mut grouping = keys.map(|keys| Grouping { keys, aggregates, having });
        grouping.iter_mut().try_for_each(fold_grouping)?;
        let filter = filter.map(Scalar::folded).transpose()?.map(Scalar::factored);

        // Folding may have removed every use of the row's number.
        let width = grouping
            .as_ref()
            .map_or_else(|| self.columns().count(), |it| it.keys.len() + it.aggregates.len());
        let is_number = |it: &Scalar| matches!(it, Scalar::Column(position, _) if *position == width);
        let numbered = numbered
            && order.iter().map(|key| &key.value).chain(&projection.values).any(|it| it.any(&is_number));
        if numbered && width >= ColumnSet::CAPACITY {
            return Err(SqlError::unsupported("row_number over so many columns"));
        }
        Ok(BoundSelect { filter, grouping, numbered, order, projection, limit, offset })
    }
}
