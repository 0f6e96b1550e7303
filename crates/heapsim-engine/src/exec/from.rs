//! Binding a `FROM` that is more than one table.
//!
//! Each relation becomes a call, which gives its rows for one row of those before it. A table's call is a query of that table
//! alone, with the conditions that can be tested by then, so it is planned and checked like any other.

use std::sync::Arc;

use heapsim_scenario::{
    BoundSelect, Call, ColumnSet, CompareOp, Expr, Frame, FromItem, FromSource, Ident, Literal, Mention,
    NO_HEADING, Name, Outside, Position, ResultColumn, ResultSet, Routine, RoutineKind, SYSTEM_VIEWS, Scalar,
    Scope, ScopeColumn, Select, SelectItem, SetOperation, Source, SqlError, SqlResult, Subquery, TableRef,
    Type, Variable, is_aggregate, is_known_function, is_set_function,
};
use heapsim_storage::{Table, no_such_relation};

use crate::inspect::{SEQUENCE_STATE, SetFunction};
use crate::nested::{Names, columns_of, describe_set_operation, renamed};

/// The alias of a set-returning function that was written in the select list.
const LIFTED: &str = "*SELECT*";

/// What gives a relation's rows.
#[derive(Clone, Debug, Hash)]
pub(crate) enum Callee {
    Builtin(SetFunction),
    Routine(Arc<Routine>),
    Query(Subquery),
    /// The rows of a `WITH` query.
    Rows(Arc<ResultSet>),
    /// Its arguments are the values, row by row.
    Values,
    SetOperation(Arc<SetOperation>, Frame, Arc<[ResultColumn]>),
}

/// One relation of a `FROM`.
#[derive(Clone, Debug, Hash)]
pub(crate) struct FromCall {
    pub(crate) callee: Callee,
    /// In terms of the relations before it.
    pub(crate) args: Vec<Scalar>,
    pub(crate) alias: Name,
    pub(crate) columns: Vec<ScopeColumn>,
    /// `WITH ORDINALITY`
    pub(crate) is_numbered: bool,
    /// For a left join, what a row has to pass to be a match.
    pub(crate) matching: Option<Scalar>,
}

impl FromCall {
    fn new(callee: Callee, args: Vec<Scalar>, alias: &str, columns: &[ResultColumn]) -> Self {
        let columns = columns
            .iter()
            .map(|it| ScopeColumn { name: it.name.clone(), ty: it.ty, system: false })
            .collect();
        Self { callee, args, alias: alias.into(), columns, is_numbered: false, matching: None }
    }

    fn of_query(names: &Names<'_>, query: Select, scope: Scope<'_>, alias: &str) -> SqlResult<Self> {
        let (subquery, args) = names.subquery(query.into(), scope)?;
        let columns = subquery.columns.clone();
        Ok(Self::new(Callee::Query(subquery), args, alias, &columns))
    }

    /// The call for a table, of which only the `wanted` columns are read.
    fn of_table(
        names: &Names<'_>,
        table: &Table,
        item: &FromItem,
        scope: Scope<'_>,
        filter: Option<Expr>,
        wanted: &dyn Fn(usize) -> bool,
    ) -> SqlResult<Self> {
        let alias = item.exposed_name();
        let value = |(at, it): (usize, &ScopeColumn)| match wanted(at) {
            true => Expr::Column { table: Some(alias.into()), name: it.name.clone() },
            false => Expr::Literal(Literal::Null),
        };
        let from = Some(Source::Table(TableRef { name: table.name.clone(), alias: Some(alias.into()) }));
        let query = Select { from, filter, ..Select::of_values(table.scope.iter().enumerate().map(value)) };
        Ok(Self { columns: table.scope.clone(), ..Self::of_query(names, query, scope, alias)? })
    }

    fn of_function(
        names: &Names<'_>,
        name: &str,
        args: &[Expr],
        scope: Scope<'_>,
        alias: &str,
    ) -> SqlResult<Self> {
        let (callee, args, columns, is_anonymous) = if SetFunction::is_named(name) {
            let (function, args, columns) = SetFunction::bind(name, args, scope)?;
            let is_anonymous = matches!(function, SetFunction::GenerateSeries | SetFunction::Unnest);
            (Callee::Builtin(function), args, columns.into(), is_anonymous)
        } else if is_known_function(name) {
            let item = SelectItem::Expr(Expr::call(name, args.to_vec()), Some(alias.into()));
            return Self::of_query(names, Select { items: vec![item], ..Select::default() }, scope, alias);
        } else if names.routines(name).is_empty() {
            return Err(SqlError::unsupported(format!("function {name} in FROM")));
        } else {
            let (routine, args) = scope.bind_routine(name, args)?;
            (Callee::Routine(routine.clone()), args, columns_of(&routine), routine.outputs.is_empty())
        };
        // A function that returns one unnamed value takes its column's name from its alias.
        let own_name = is_anonymous.then(|| alias.to_owned());
        Ok(Self::new(callee, args, alias, &renamed(&columns, own_name.as_slice(), "")?))
    }

    fn of_named(names: &Names<'_>, name: &str, item: &FromItem) -> SqlResult<Self> {
        let alias = item.exposed_name();
        if let Some(rows) = names.frame.table(name) {
            return Ok(Self::new(Callee::Rows(rows.clone()), Vec::new(), alias, &rows.columns));
        }
        if let Some(table) = names.table(name) {
            return Self::of_table(names, &table, item, Scope::default(), None, &|_| false);
        }
        if let Some(view) = names.view(name) {
            let call = Self::of_query(
                &names.inner(&Frame::default())?,
                Select::clone(&view.query.0),
                Scope::default(),
                alias,
            )?;
            return call.renamed(&view.columns);
        }
        match names.catalog.pageless(names.backend, name) {
            Some(_) => Self::of_function(
                names,
                SEQUENCE_STATE,
                &[Expr::text(Ident(name).to_string())],
                Scope::default(),
                alias,
            ),
            None if SYSTEM_VIEWS.contains(&name) => {
                Self::of_function(names, name, &[], Scope::default(), alias)
            }
            None if names.catalog.find(names.backend, name).is_some() => {
                Err(SqlError::unsupported("reading an index as a table"))
            }
            None => Err(no_such_relation(name)),
        }
    }

    fn renamed(mut self, names: &[Name]) -> SqlResult<Self> {
        let available = self.columns.iter().filter(|it| !it.system).count();
        if names.len() > available {
            let (alias, given) = (&self.alias, names.len());
            return Err(SqlError::new(format!(
                "table \"{alias}\" has {available} columns available but {given} columns specified"
            )));
        }
        self.columns
            .iter_mut()
            .filter(|it| !it.system)
            .zip(names)
            .for_each(|(column, name)| column.name.clone_from(name));
        Ok(self)
    }

    fn of_item(names: &Names<'_>, item: &FromItem, scope: Scope<'_>) -> SqlResult<Self> {
        let alias = item.exposed_name();
        let mut call = match &item.source {
            FromSource::Named(name) => Self::of_named(names, name, item),
            FromSource::Function(name, args) => Self::of_function(names, name, args, scope, alias),
            FromSource::Query { query, lateral } => Self::of_query(
                names,
                Select::clone(query),
                if *lateral { scope } else { Scope::default() },
                alias,
            ),
        }?;
        call.is_numbered = item.ordinality;
        call.columns.extend(item.ordinality.then(|| ScopeColumn {
            name: "ordinality".into(),
            ty: Type::Int8,
            system: false,
        }));
        call.renamed(&item.columns)
    }

    fn of_values(names: &Names<'_>, rows: &[Vec<Expr>]) -> SqlResult<Self> {
        if rows.iter().any(|row| row.len() != rows[0].len()) {
            return Err(SqlError::new("VALUES lists must all be the same length"));
        }
        let bind = |at: usize| {
            Scope::default().within(names).bind_values(&rows.iter().map(|row| &row[at]).collect::<Vec<_>>())
        };
        let bound: Vec<_> = (0..rows[0].len()).map(bind).collect::<SqlResult<_>>()?;
        let columns: Vec<_> = bound
            .iter()
            .zip(1..)
            .map(|(it, number)| ResultColumn { name: format!("column{number}"), ty: it.1 })
            .collect();
        let args =
            (0..rows.len()).flat_map(|row| bound.iter().map(move |column| column.0[row].clone())).collect();
        Ok(Self::new(Callee::Values, args, "*VALUES*", &columns))
    }

    /// Whether it is a catalog or a system view, of which only some columns are modelled.
    fn is_partial(&self) -> bool {
        matches!(self.callee, Callee::Builtin(function) if SYSTEM_VIEWS.contains(&function.name()))
    }
}

fn scope_of(calls: &[FromCall]) -> Vec<(&str, &[ScopeColumn])> {
    calls.iter().map(|call| (call.alias.as_str(), &call.columns[..])).collect()
}

fn width_of(calls: &[FromCall]) -> usize {
    calls.iter().map(|call| call.columns.len()).sum()
}

fn qualified(table: &str, name: &str) -> Expr {
    Expr::Column { table: Some(table.into()), name: name.into() }
}

fn returns_rows(names: &Names<'_>, call: &Call) -> bool {
    match names.routines(&call.name).first() {
        Some(routine) => routine.kind == RoutineKind::SetFunction,
        None => is_set_function(&call.name) && (call.name.as_str(), call.args.len()) != ("pg_freespace", 2),
    }
}

/// Whether `query`, whose `FROM` has only `name`, is a scan of a table and needs no call.
pub(crate) fn reads_one_table(names: &Names<'_>, query: &Select, name: &str) -> bool {
    let is_other = names.frame.table(name).is_some()
        || SYSTEM_VIEWS.contains(&name)
        || names.catalog.pageless(names.backend, name).is_some();
    !is_other && query.with.is_empty() && set_call_in(names, query).is_none()
}

/// The call in the select list of `query` that returns rows, if there is one.
fn set_call_in<'a>(names: &Names<'_>, query: &'a Select) -> Option<&'a Call> {
    fn find<'a>(names: &Names<'_>, expr: &'a Expr) -> Option<&'a Call> {
        match expr {
            Expr::Call(call) if returns_rows(names, call) => Some(call),
            Expr::Column { .. } | Expr::Literal(_) => None,
            _ => expr.children().into_iter().find_map(|it| find(names, it)),
        }
    }
    query
        .items
        .iter()
        .find_map(|item| if let SelectItem::Expr(expr, _) = item { find(names, expr) } else { None })
}

/// Names for finding out whether a condition is pure, which need not go into its subqueries.
struct WithoutQueries<'a>(&'a Names<'a>);

impl Outside for WithoutQueries<'_> {
    fn variable(&self, table: Option<&str>, name: &str, is_used: bool) -> Option<&Variable> {
        self.0.variable(table, name, is_used)
    }

    fn routines(&self, _: &str) -> Vec<Arc<Routine>> {
        Vec::new()
    }

    fn subquery(&self, _: Arc<Select>, _: Scope<'_>) -> SqlResult<(Subquery, Vec<Scalar>)> {
        Err(SqlError::unsupported("a subquery in this place"))
    }
}

/// Binds the relations of a list, and what the query needs of them.
struct Joiner<'a> {
    names: &'a Names<'a>,
    items: Vec<FromItem>,
    calls: Vec<FromCall>,
    /// The conditions of each item's join.
    conditions: Vec<Vec<Expr>>,
    /// What `*` stands for.
    star: Vec<(Name, Name)>,
}

impl Joiner<'_> {
    fn add(&mut self, item: FromItem, group_start: &mut usize) -> SqlResult<()> {
        let mut call =
            FromCall::of_item(self.names, &item, Scope::of(&scope_of(&self.calls)).within(self.names))?;
        if self.calls.iter().any(|earlier| earlier.alias == call.alias) {
            return Err(SqlError::new(format!("table name \"{}\" specified more than once", call.alias)));
        }
        if item.on.is_none() && item.using.is_empty() {
            *group_start = self.star.len();
        }
        let mut conditions: Vec<_> = item.on.iter().flat_map(Expr::conjuncts).cloned().collect();
        for (place, name) in (*group_start..).zip(&item.using) {
            let missing = |side| {
                SqlError::new(format!(
                    "column \"{name}\" specified in USING clause does not exist in {side} table"
                ))
            };
            let left = place
                + self.star[place..].iter().position(|it| it.1 == *name).ok_or_else(|| missing("left"))?;
            call.columns.iter_mut().find(|it| it.name == *name).ok_or_else(|| missing("right"))?.system =
                true;
            conditions.push(
                qualified(&self.star[left].0, name).compare(CompareOp::Eq, qualified(&call.alias, name)),
            );
            self.star[place..=left].rotate_right(1);
        }
        if call.alias == LIFTED {
            call.columns
                .iter_mut()
                .zip(1..)
                .for_each(|(it, number)| (it.name, it.system) = (format!("{LIFTED}{number}"), true));
        }
        self.star.extend(
            call.columns.iter().filter(|it| !it.system).map(|it| (call.alias.clone(), it.name.clone())),
        );
        self.calls.push(call);
        if width_of(&self.calls) >= ColumnSet::CAPACITY {
            return Err(SqlError::unsupported(format!("a FROM of {} columns or more", ColumnSet::CAPACITY)));
        }
        self.conditions.push(conditions);
        self.items.push(item);
        Ok(())
    }

    /// Moves a set-returning function from the select list to the end of `FROM`.
    fn lift(&mut self, query: &mut Select) -> SqlResult<()> {
        let Some(call) = set_call_in(self.names, query).cloned() else { return Ok(()) };
        let mut has_aggregate = !query.group_by.is_empty() || query.having.is_some();
        let mut note = |it| {
            has_aggregate |=
                matches!(it, Mention::Expr(Expr::Call(call)) if call.over || is_aggregate(&call.name))
        };
        query.items.iter().for_each(|item| {
            if let SelectItem::Expr(expr, _) = item {
                expr.walk(&mut note)
            }
        });
        if has_aggregate {
            return Err(SqlError::unsupported(
                "a set-returning function beside an aggregate or a window function",
            ));
        }
        self.add(
            FromItem::new(FromSource::Function(call.name.clone(), call.args.clone()), Some(LIFTED.into())),
            &mut 0,
        )?;
        let mut fields: Vec<_> =
            self.calls[self.calls.len() - 1].columns.iter().map(|it| qualified(LIFTED, &it.name)).collect();
        let value = if fields.len() == 1 { fields.swap_remove(0) } else { Expr::Row(fields) };
        for item in &mut query.items {
            if let SelectItem::Expr(expr, alias) = item {
                alias.get_or_insert_with(|| expr.heading().unwrap_or(NO_HEADING).into());
                *expr = expr
                    .replace(&mut |it| matches!(it, Expr::Call(it) if **it == call).then(|| value.clone()));
            }
        }
        Ok(())
    }

    /// Binds `query`, with the conditions of the inner joins in its filter.
    fn bind(&mut self, mut query: Select, targets: &[(&str, Type)]) -> SqlResult<BoundSelect> {
        if self.items.iter().any(|it| !it.using.is_empty()) {
            let star = || {
                self.star.iter().map(|(table, name)| SelectItem::Expr(qualified(table, name), None)).collect()
            };
            query.items = query
                .items
                .into_iter()
                .flat_map(|it| if it == SelectItem::Star(None) { star() } else { vec![it] })
                .collect();
        }
        let is_whole = |call: &FromCall| {
            query.items.iter().any(|it| matches!(it, SelectItem::Star(table) if table.as_ref().is_none_or(|it| *it == call.alias)))
        };
        if let Some(call) = self.calls.iter().find(|it| it.is_partial() && is_whole(it)) {
            return Err(SqlError::unsupported(format!(
                "all the columns of {}; name those that you need",
                call.alias
            )));
        }
        let mut tested = Vec::new();
        for at in 0..self.calls.len() {
            let on = Expr::all(self.conditions[at].clone()).unwrap_or(Expr::Literal(Literal::Bool(true)));
            let on =
                Scope::of(&scope_of(&self.calls[..=at])).within(self.names).bind_condition(&on, "JOIN/ON")?;
            if self.items[at].is_outer {
                self.calls[at].matching = Some(on);
            } else if !self.conditions[at].is_empty() {
                tested.extend_from_slice(on.conjuncts());
            }
        }
        let mut select = Scope::of(&scope_of(&self.calls)).within(self.names).bind_select(&query, targets)?;
        if !tested.is_empty() {
            tested.extend(select.filter.iter().flat_map(Scalar::conjuncts).cloned());
            select.filter = Some(Scalar::And(tested));
        }
        self.narrow_tables(query.filter.as_ref(), &select)?;
        Ok(select)
    }

    /// Makes the call of each table read only the columns that are used, and test what it can. The conditions are tested again above.
    fn narrow_tables(&mut self, filter: Option<&Expr>, select: &BoundSelect) -> SqlResult<()> {
        let inputs =
            self.calls.iter().flat_map(|it| it.args.iter().chain(&it.matching)).chain(&select.filter);
        let used = inputs.fold(select.inputs(), |all, it| all | it.columns());
        for (at, item) in self.items.iter().enumerate() {
            let FromSource::Named(name) = &item.source else { continue };
            let Some(table) = self.names.table(name).filter(|_| self.names.frame.table(name).is_none())
            else {
                continue;
            };
            let (all, own) =
                (scope_of(&self.calls), width_of(&self.calls[..at])..width_of(&self.calls[..=at]));
            let is_ready = |condition: &&Expr, relations: &[_]| {
                let bound = Scope::of(relations)
                    .within(&WithoutQueries(self.names))
                    .bind_condition(condition, "WHERE");
                bound.is_ok_and(|it| {
                    it.is_pure() && it.columns().iter().last().is_some_and(|last| own.contains(&last))
                })
            };
            let of_join = self.conditions[at].iter().filter(|it| is_ready(it, &all[..=at]));
            let of_where = filter
                .into_iter()
                .flat_map(Expr::conjuncts)
                .filter(|it| !item.is_outer && is_ready(it, &all));
            let pushed = Expr::all(of_join.chain(of_where).filter(|_| item.columns.is_empty()).cloned());
            let call = FromCall::of_table(self.names, &table, item, Scope::of(&all[..at]), pushed, &|it| {
                used.contains(own.start + it)
            })?;
            (self.calls[at].callee, self.calls[at].args) = (call.callee, call.args);
        }
        Ok(())
    }
}

/// Binds any query as one over calls.
pub(crate) fn bind_from(
    names: &Names<'_>,
    query: &Select,
    targets: &[(&str, Type)],
) -> SqlResult<(Vec<FromCall>, BoundSelect)> {
    let whole = match &query.from {
        _ if !query.with.is_empty() => {
            let call = FromCall::of_query(names, query.clone(), Scope::default(), "*WITH*")?;
            let star = Select { items: vec![SelectItem::Star(None)], ..Select::default() };
            let select = Scope::of(&[(&call.alias, &call.columns)]).bind_select(&star, targets)?;
            return Ok((vec![call], select));
        }
        Some(Source::Values(rows)) => FromCall::of_values(names, rows)?,
        Some(Source::SetOperation(operation)) => {
            let columns = describe_set_operation(names, operation)?;
            let callee = Callee::SetOperation(
                SetOperation::clone(operation).into(),
                names.frame.clone(),
                columns.clone(),
            );
            FromCall::new(callee, Vec::new(), "*SET*", &columns)
        }
        source => {
            let mut joiner = Joiner {
                names,
                items: Vec::new(),
                calls: Vec::new(),
                conditions: Vec::new(),
                star: Vec::new(),
            };
            let (mut query, mut group_start) = (query.clone(), 0);
            source.iter().flat_map(Source::items).try_for_each(|item| joiner.add(item, &mut group_start))?;
            let select = joiner.lift(&mut query).and_then(|()| joiner.bind(query, targets));
            if let (Err(error), Some(view)) = (&select, joiner.calls.iter().find(|it| it.is_partial()))
                && let (Some(Position::Column { name, .. }), Some("42703")) =
                    (&error.position, error.sqlstate())
            {
                return Err(SqlError::unsupported(format!("column {name} of {}", view.alias)));
            }
            return Ok((joiner.calls, select?));
        }
    };
    let select = Scope::of(&[(&whole.alias, &whole.columns)]).within(names).bind_select(query, targets)?;
    Ok((vec![whole], select))
}
