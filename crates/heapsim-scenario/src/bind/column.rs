//! Finding the columns that names refer to.

use super::{Binder, DEFAULT_CLAUSE};
use crate::Precedence;
use crate::{Expr, Position, Scalar, Scope, ScopeColumn, SqlError, SqlResult};

const SYSTEM_COLUMNS: [&str; 6] = ["ctid", "xmin", "xmax", "cmin", "cmax", "tableoid"];

/// The most edits by which a name may differ from the one that a hint suggests.
const MAX_HINT_DISTANCE: usize = 3;

/// The fewest characters to insert, delete or replace to turn one name into the other.
fn edit_distance(from: &str, to: &str) -> usize {
    let mut costs: Vec<usize> = (0..=to.chars().count()).collect();
    for removed in from.chars() {
        let mut diagonal = costs[0];
        costs[0] += 1;
        for (at, added) in (1..).zip(to.chars()) {
            let best = (diagonal + usize::from(removed != added)).min(costs[at] + 1).min(costs[at - 1] + 1);
            diagonal = std::mem::replace(&mut costs[at], best);
        }
    }
    costs[costs.len() - 1]
}

impl<'a> Scope<'a> {
    /// Every column in the order of the row, with the name of its relation.
    pub fn columns(self) -> impl Iterator<Item = (&'a str, &'a ScopeColumn)> {
        self.relations.iter().flat_map(|(table, columns)| columns.iter().map(move |column| (*table, column)))
    }

    /// The columns of the relation that `expr` names, if it is a reference to a whole row.
    pub(super) fn whole_row(self, expr: &Expr) -> Option<Vec<Scalar>> {
        let Expr::Column { table: None, name } = expr else { return None };
        let own = self.columns().enumerate().filter(|(_, (table, column))| table == name && !column.system);
        let columns: Vec<_> = own.map(|(at, (_, column))| Scalar::Column(at, column.ty)).collect();
        (!columns.is_empty() && self.columns().all(|(_, column)| column.name != *name)).then_some(columns)
    }

    pub(super) fn check_relation(self, table: &str) -> SqlResult<()> {
        if self.relations.iter().any(|(name, _)| *name == table) {
            return Ok(());
        }
        Err(SqlError::new(format!("missing FROM-clause entry for table \"{table}\""))
            .at(Position::Qualifier(table.into())))
    }

    #[cold]
    fn missing_column(self, table: Option<&str>, name: &str) -> SqlError {
        if let Some(Err(error)) = table.map(|table| self.check_relation(table)) {
            return error;
        }
        if table.is_none() && self.check_relation(name).is_ok() {
            return SqlError::unsupported("reference to a whole row, except in IS [NOT] NULL");
        }
        if SYSTEM_COLUMNS.contains(&name) && self.columns().any(|(_, column)| column.system) {
            return SqlError::unsupported(format!("system column {name}"));
        }
        let error = match table {
            Some(table) => SqlError::new(format!("column {table}.{name} does not exist")),
            None => SqlError::new(format!("column \"{name}\" does not exist")),
        };
        let error = error.at(Position::reference(table, name));
        match &self.nearest_columns(table, name)[..] {
            [only] => error.with_hint(format!("Perhaps you meant to reference {only}.")),
            [first, second] => {
                error.with_hint(format!("Perhaps you meant to reference {first} or {second}."))
            }
            _ => error,
        }
    }

    /// The columns that are equally likely to have been meant by a misspelt name.
    fn nearest_columns(self, table: Option<&str>, name: &str) -> Vec<String> {
        let scored = self.columns().filter(|(_, column)| !column.system).filter_map(|(relation, column)| {
            let edits = edit_distance(&column.name, name);
            let distance = edits + table.map_or(0, |table| edit_distance(relation, table));
            let is_close = edits <= name.len() / 2 && distance <= MAX_HINT_DISTANCE;
            is_close.then(|| (distance, format!("the column \"{relation}.{}\"", column.name)))
        });
        let scored: Vec<_> = scored.collect();
        let least = scored.iter().map(|(distance, _)| *distance).min();
        scored
            .into_iter()
            .filter(|(distance, _)| Some(*distance) == least)
            .map(|(_, column)| column)
            .collect()
    }
}

impl Binder<'_> {
    pub(super) fn column(&self, table: Option<&str>, name: &str) -> SqlResult<Scalar> {
        let ambiguous = || {
            SqlError::new(format!("column reference \"{name}\" is ambiguous"))
                .at(Position::reference(table, name))
        };
        let mut found = None;
        let mut start = 0;
        for (relation, columns) in self.scope.relations {
            if table.is_none_or(|table| table == *relation) {
                for (position, column) in (start..).zip(*columns).filter(|(_, column)| column.name == name) {
                    match found {
                        // Of the two columns that USING merges, one is hidden.
                        Some((_, _, false)) if column.system => {}
                        Some(_) => return Err(ambiguous()),
                        None => found = Some((position, column.ty, column.system)),
                    }
                }
            }
            start += columns.len();
        }
        let variable = self.scope.outside.and_then(|it| it.variable(table, name, found.is_none()));
        match (variable, found) {
            (Some(it), Some(_)) if it.precedence == Precedence::Neither => {
                return Err(ambiguous()
                    .with_detail("It could refer to either a PL/pgSQL variable or a table column."));
            }
            (Some(it), _) if found.is_none() || it.precedence == Precedence::Variable => {
                return Ok(Scalar::Const(it.value.clone(), it.ty));
            }
            _ => {}
        }
        match found {
            Some((position, ty, _)) => Ok(Scalar::Column(position, ty)),
            None if crate::is_parameter(name) => Err(SqlError::new(format!("there is no parameter {name}"))),
            None if self.clause == DEFAULT_CLAUSE => {
                Err(SqlError::new("cannot use column reference in DEFAULT expression")
                    .at(Position::reference(table, name)))
            }
            None => Err(self.scope.missing_column(table, name)),
        }
    }
}
