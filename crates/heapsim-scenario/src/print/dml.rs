//! Printing the statements that read and write rows.

use crate::{CommonTable, FromItem, FromSource, SetOperator};
use std::fmt::{self, Display, Formatter};

use super::{Ident, clause, commas, name_list, names, on_off, when};
use crate::{
    Assignment, ConflictTarget, CopyFrom, Delete, Expr, FunctionRef, IndexCleanup, Insert, InsertSource,
    OnConflict, Ordered, RowLockMode, Select, SelectItem, Source, TableRef, Update, Vacuum, WaitPolicy,
};

impl RowLockMode {
    /// The clause that asks for it, such as `FOR KEY SHARE`.
    pub fn sql(self) -> &'static str {
        match self {
            Self::KeyShare => "FOR KEY SHARE",
            Self::Share => "FOR SHARE",
            Self::NoKeyUpdate => "FOR NO KEY UPDATE",
            Self::Update => "FOR UPDATE",
        }
    }
}

impl IndexCleanup {
    /// The option's value as written.
    pub fn sql(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::On => "on",
            Self::Off => "off",
        }
    }
}

fn list_clause(f: &mut Formatter<'_>, prefix: &str, items: &[impl Display]) -> fmt::Result {
    clause(f, prefix, (!items.is_empty()).then(|| commas(items)))
}

/// An index key, where anything but a plain column needs parentheses.
pub(super) fn index_key(expr: &Expr) -> impl Display {
    fmt::from_fn(move |f| match expr {
        Expr::Column { table: None, .. } => expr.fmt(f),
        _ => write!(f, "({expr})"),
    })
}

/// What follows a sort key, leaving out the defaults.
pub(super) fn direction(key: &Ordered) -> &'static str {
    match (key.descending, key.nulls_first) {
        (false, false) => "",
        (false, true) => " NULLS FIRST",
        (true, true) => " DESC",
        (true, false) => " DESC NULLS LAST",
    }
}

impl Display for Ordered {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.expr, direction(self))
    }
}

impl Display for TableRef {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Ident(&self.name).fmt(f)?;
        clause(f, " AS ", self.alias.as_deref().map(Ident))
    }
}

impl Display for FunctionRef {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", Ident(&self.name), commas(&self.args))?;
        clause(f, " AS ", self.alias.as_deref().map(Ident))?;
        name_list(f, "", &self.columns)
    }
}

impl SetOperator {
    /// Its key word.
    pub fn sql(self) -> &'static str {
        match self {
            Self::Union => "UNION",
            Self::Intersect => "INTERSECT",
            Self::Except => "EXCEPT",
        }
    }
}

fn write_item(f: &mut Formatter<'_>, item: &FromItem, is_first: bool) -> fmt::Result {
    let has_condition = item.on.is_some() || !item.using.is_empty();
    f.write_str(match (item.is_outer, has_condition) {
        _ if is_first => "",
        (true, _) => " LEFT JOIN ",
        (_, true) => " JOIN ",
        _ => " CROSS JOIN ",
    })?;
    match &item.source {
        FromSource::Named(name) => Ident(name).fmt(f),
        FromSource::Function(name, args) => write!(f, "{}({})", Ident(name), commas(args)),
        FromSource::Query { query, lateral } => write!(f, "{}({query})", when(*lateral, "LATERAL ")),
    }?;
    f.write_str(when(item.ordinality, " WITH ORDINALITY"))?;
    clause(f, " AS ", item.alias.as_deref().map(Ident))?;
    name_list(f, "", &item.columns)?;
    clause(f, " ON ", item.on.as_ref())?;
    name_list(f, " USING ", &item.using)
}

impl Display for CommonTable {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Ident(&self.name).fmt(f)?;
        name_list(f, " ", &self.columns)?;
        write!(f, " AS ({})", self.query)
    }
}

impl Display for Source {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Table(table) => table.fmt(f),
            Self::Functions(functions) => super::joined(functions, ", LATERAL ").fmt(f),
            Self::Join(items) => {
                items.iter().enumerate().try_for_each(|(at, item)| write_item(f, item, at == 0))
            }
            Self::Values(rows) => write!(f, "VALUES ({})", super::joined(rows.iter().map(commas), "), (")),
            Self::SetOperation(it) => {
                write!(f, "({}) {}{} ({})", it.arms[0], it.operator.sql(), when(it.all, " ALL"), it.arms[1])
            }
        }
    }
}

impl Display for SelectItem {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Star(None) => f.write_str("*"),
            Self::Star(Some(table)) => write!(f, "{}.*", Ident(table)),
            Self::Expr(expr, alias) => {
                expr.fmt(f)?;
                clause(f, " AS ", alias.as_deref().map(Ident))
            }
        }
    }
}

impl Display for Select {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(first) = self.with.first() {
            write!(f, "WITH {}{} ", when(first.recursive, "RECURSIVE "), commas(&self.with))?;
        }
        if let Some(whole @ (Source::Values(_) | Source::SetOperation(_))) = &self.from {
            whole.fmt(f)?;
        } else {
            write!(f, "SELECT{}", when(self.distinct, " DISTINCT"))?;
            list_clause(f, " ", &self.items)?;
            clause(f, " FROM ", self.from.as_ref())?;
        }
        clause(f, " WHERE ", self.filter.as_ref())?;
        list_clause(f, " GROUP BY ", &self.group_by)?;
        clause(f, " HAVING ", self.having.as_ref())?;
        list_clause(f, " ORDER BY ", &self.order_by)?;
        clause(f, " LIMIT ", self.limit.as_ref())?;
        clause(f, " OFFSET ", self.offset.as_ref())?;
        let Some((mode, policy)) = self.locking else { return Ok(()) };
        let policy = match policy {
            WaitPolicy::Block => "",
            WaitPolicy::Skip => " SKIP LOCKED",
            WaitPolicy::Error => " NOWAIT",
        };
        write!(f, " {}{policy}", mode.sql())
    }
}

impl Display for Assignment {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", Ident(&self.column), self.value)
    }
}

impl Display for OnConflict {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("ON CONFLICT")?;
        match &self.target {
            ConflictTarget::Any => {}
            ConflictTarget::Keys(keys, predicate) => {
                write!(f, " ({})", commas(keys.iter().map(index_key)))?;
                clause(f, " WHERE ", predicate.as_ref())?;
            }
            ConflictTarget::Constraint(name) => write!(f, " ON CONSTRAINT {}", Ident(name))?,
        }
        if self.assignments.is_empty() {
            return f.write_str(" DO NOTHING");
        }
        list_clause(f, " DO UPDATE SET ", &self.assignments)?;
        clause(f, " WHERE ", self.filter.as_ref())
    }
}

impl Display for Insert {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "INSERT INTO {}", self.table)?;
        name_list(f, " ", &self.columns)?;
        match &self.source {
            InsertSource::Values(rows) if rows.iter().all(Vec::is_empty) => f.write_str(" DEFAULT VALUES")?,
            InsertSource::Values(rows) => {
                write!(f, " VALUES ({})", super::joined(rows.iter().map(commas), "), ("))?;
            }
            InsertSource::Select(select) => write!(f, " {select}")?,
        }
        clause(f, " ", self.on_conflict.as_ref())?;
        list_clause(f, " RETURNING ", &self.returning)
    }
}

impl Display for Update {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "UPDATE {} SET {}", self.table, commas(&self.assignments))?;
        clause(f, " WHERE ", self.filter.as_ref())?;
        list_clause(f, " RETURNING ", &self.returning)
    }
}

impl Display for Delete {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "DELETE FROM {}", self.table)?;
        clause(f, " WHERE ", self.filter.as_ref())?;
        list_clause(f, " RETURNING ", &self.returning)
    }
}

/// The command alone. Its data follows it only in a [`Script`](crate::Script).
impl CopyFrom {
    /// The statement, with `source` after its FROM.
    pub fn reading(&self, source: impl Display) -> impl Display {
        fmt::from_fn(move |f| {
            write!(f, "COPY {}", Ident(&self.table))?;
            name_list(f, " ", &self.columns)?;
            write!(f, " FROM {source}{}", when(self.freeze, " WITH (FREEZE)"))
        })
    }
}

impl Display for CopyFrom {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.reading("stdin").fmt(f)
    }
}

impl Display for Vacuum {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let flags = [
            (self.full, "FULL"),
            (self.analyze, "ANALYZE"),
            (self.freeze, "FREEZE"),
            (self.disable_page_skipping, "DISABLE_PAGE_SKIPPING"),
            (self.skip_locked, "SKIP_LOCKED"),
            (self.skip_toast, "PROCESS_TOAST off"),
        ];
        let mut options: Vec<_> = flags.iter().filter(|flag| flag.0).map(|flag| flag.1.to_owned()).collect();
        options.extend(self.index_cleanup.map(|cleanup| format!("INDEX_CLEANUP {}", cleanup.sql())));
        options.extend(self.truncate.map(|truncate| format!("TRUNCATE {}", on_off(truncate))));
        f.write_str("VACUUM")?;
        if !options.is_empty() {
            write!(f, " ({})", commas(&options))?;
        }
        clause(f, " ", (!self.tables.is_empty()).then(|| names(&self.tables)))
    }
}
