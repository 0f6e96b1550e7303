//! Finding things anywhere in a statement, its subqueries included.

use crate::{
    ConflictTarget, Expr, FromSource, InsertSource, Select, SelectItem, Source, Statement, is_known_function,
};

/// Something that a statement mentions.
#[derive(Clone, Copy, Debug)]
pub enum Mention<'a> {
    /// An expression, before its parts.
    Expr(&'a Expr),
    /// A query, before its parts.
    Query(&'a Select),
    /// A table, view or `WITH` query that is read.
    Relation(&'a str),
    /// A function in `FROM`.
    Function(&'a str),
}

type Visit<'a, 'b> = &'b mut dyn FnMut(Mention<'a>);

fn walk_all<'a>(exprs: impl IntoIterator<Item = &'a Expr>, visit: Visit<'a, '_>) {
    exprs.into_iter().for_each(|expr| expr.walk(visit));
}

fn exprs_of(items: &[SelectItem]) -> impl Iterator<Item = &Expr> {
    items.iter().filter_map(|item| if let SelectItem::Expr(expr, _) = item { Some(expr) } else { None })
}

impl Expr {
    /// Calls `visit` on all that it mentions.
    pub fn walk<'a>(&'a self, visit: Visit<'a, '_>) {
        visit(Mention::Expr(self));
        match self {
            Self::Literal(_) | Self::Column { .. } => {}
            Self::Binary(_, left, right) => walk_all([&**left, right], visit),
            Self::Subquery(_, query) => query.walk(visit),
            _ => walk_all(self.children(), visit),
        }
    }
}

impl Source {
    fn walk<'a>(&'a self, visit: Visit<'a, '_>) {
        let call = |name, args: &'a [Expr], visit: Visit<'a, '_>| {
            visit(Mention::Function(name));
            walk_all(args, visit);
        };
        match self {
            Self::Table(table) => visit(Mention::Relation(&table.name)),
            Self::Functions(functions) => functions.iter().for_each(|it| call(&it.name, &it.args, visit)),
            Self::Values(rows) => walk_all(rows.iter().flatten(), visit),
            Self::SetOperation(operation) => operation.arms.iter().for_each(|arm| arm.walk(visit)),
            Self::Join(items) => {
                for item in items {
                    match &item.source {
                        FromSource::Named(name) => visit(Mention::Relation(name)),
                        FromSource::Function(name, args) => call(name, args, visit),
                        FromSource::Query { query, .. } => query.walk(visit),
                    }
                    walk_all(&item.on, visit);
                }
            }
        }
    }
}

impl Select {
    /// Calls `visit` on all that it mentions.
    pub fn walk<'a>(&'a self, visit: Visit<'a, '_>) {
        visit(Mention::Query(self));
        self.with.iter().for_each(|table| table.query.walk(visit));
        self.from.iter().for_each(|source| source.walk(visit));
        let order = self.order_by.iter().map(|key| &key.expr);
        walk_all(exprs_of(&self.items).chain(&self.filter).chain(&self.group_by).chain(&self.having), visit);
        walk_all(order.chain(&self.limit).chain(&self.offset), visit);
    }
}

impl Statement {
    /// Calls `visit` on all that a query or a write mentions, but for the table that it writes.
    pub fn walk<'a>(&'a self, visit: Visit<'a, '_>) {
        match self {
            Self::Select(query) | Self::Declare { query, .. } => query.walk(visit),
            Self::Explain(statement) => statement.walk(visit),
            Self::Insert(insert) => {
                match &insert.source {
                    InsertSource::Values(rows) => walk_all(rows.iter().flatten(), visit),
                    InsertSource::Select(query) => query.walk(visit),
                }
                if let Some(conflict) = &insert.on_conflict {
                    if let ConflictTarget::Keys(keys, _) = &conflict.target {
                        walk_all(keys, visit);
                    }
                    walk_all(conflict.assignments.iter().map(|it| &it.value).chain(&conflict.filter), visit);
                }
                walk_all(exprs_of(&insert.returning), visit);
            }
            Self::Update(it) => {
                let values = it.assignments.iter().map(|it| &it.value);
                walk_all(values.chain(&it.filter).chain(exprs_of(&it.returning)), visit);
            }
            Self::Delete(it) => walk_all(it.filter.iter().chain(exprs_of(&it.returning)), visit),
            _ => {}
        }
    }

    /// Whether it may run other statements or wait for an advisory lock, whatever its tables are. That is so if it has a
    /// subquery, a join or a user's function.
    pub fn runs_others(&self) -> bool {
        let is_special = |name: &str| name.starts_with("pg_advisory_") || name == crate::CURRENT_OF;
        let mut does = matches!(self, Self::Utility(_) | Self::Scroll { .. });
        self.walk(&mut |mention| {
            does |= match mention {
                Mention::Expr(Expr::Subquery(..)) => true,
                Mention::Expr(Expr::Call(call)) => !is_known_function(&call.name) || is_special(&call.name),
                Mention::Function(name) => !crate::is_set_function(name),
                Mention::Query(query) => {
                    !query.with.is_empty()
                        || matches!(query.from, Some(Source::Join(_) | Source::SetOperation(_)))
                }
                Mention::Expr(_) | Mention::Relation(_) => false,
            }
        });
        does
    }
}
