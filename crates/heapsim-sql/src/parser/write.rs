//! `INSERT`, `UPDATE` and `DELETE`, each from after its first word.

use heapsim_scenario::{
    Assignment, CURRENT_OF, ConflictTarget, Delete, Expr, Insert, InsertSource, Name, OnConflict, Select,
    SelectItem, Source, SqlError, Statement, SubLink, TableRef, Update,
};

use super::{Parse, Parser};
use crate::lexer::Kind;
use crate::literal;

/// A subquery over the first row of `from` that passes `filter`. A write with a join is read as one with such subqueries.
fn first_match(link: SubLink, value: Expr, from: &Source, filter: &Option<Expr>) -> Expr {
    let query = Select {
        from: Some(from.clone()),
        filter: filter.clone(),
        limit: Some(Expr::int(1)),
        ..Select::of_values([value])
    };
    Expr::Subquery(link, query.into())
}

impl Parser<'_> {
    fn joined_filter(&self, from: &Source, filter: &Option<Expr>) -> Parse<Option<Expr>> {
        self.refuse_any(&["returning"], "RETURNING in a write with a join")?;
        Ok(Some(first_match(SubLink::Exists, Expr::int(1), from, filter)))
    }

    pub(super) fn insert(&mut self) -> Parse<Statement> {
        self.expect("into")?;
        let table = TableRef { name: self.relation_name()?, alias: self.clause("as", Self::name)? };
        let nested_query = self.second().is_any(&["select", "table", "with", "("]) || self.at("( values (");
        let mut columns = Vec::new();
        if self.at("(") && !nested_query {
            columns = self.parenthesized_list(Self::target_column)?;
        }
        self.refuse_any(&["overriding"], "OVERRIDING")?;
        let source = if columns.is_empty() && self.begins("default values")? {
            InsertSource::Values(vec![Vec::new()])
        } else if self.eat("values") {
            let rows = self.list(|parser| parser.parenthesized_list(Self::expr))?;
            self.refuse_query_clauses("clauses after VALUES")?;
            InsertSource::Values(rows)
        } else {
            InsertSource::Select(self.query()?)
        };
        let on_conflict = self.at("on").then(|| self.on_conflict()).transpose()?;
        let returning = self.returning(&table)?;
        Ok(Statement::Insert(Box::new(Insert { table, columns, source, on_conflict, returning })))
    }

    fn on_conflict(&mut self) -> Parse<OnConflict> {
        let first = self.peek();
        self.expect("on conflict")?;
        let target = if self.begins("on constraint")? {
            ConflictTarget::Constraint(self.name()?)
        } else if self.at("(") {
            let keys = self.parenthesized_list(|parser| {
                let key = parser.index_expr()?;
                parser.refuse_any(&["asc", "desc", "nulls"], "an ordering in ON CONFLICT")?;
                Ok(key)
            })?;
            ConflictTarget::Keys(keys, self.clause("where", Self::expr)?)
        } else {
            ConflictTarget::Any
        };
        self.expect("do")?;
        if self.eat("nothing") {
            return Ok(OnConflict { target, assignments: Vec::new(), filter: None });
        }
        self.expect("update set")?;
        if target == ConflictTarget::Any {
            let error =
                SqlError::new("ON CONFLICT DO UPDATE requires inference specification or constraint name");
            self.reject_at(first, error.with_hint("For example, ON CONFLICT (column_name)."));
        }
        let assignments = self.list(Self::assignments)?.concat();
        Ok(OnConflict { target, assignments, filter: self.clause("where", Self::expr)? })
    }

    pub(super) fn update(&mut self) -> Parse<Statement> {
        let table = self.write_target()?;
        self.expect("set")?;
        let mut assignments = self.list(Self::assignments)?.concat();
        let from = self.clause("from", Self::source)?;
        let mut filter = self.write_filter()?;
        if let Some(from) = from {
            for Assignment { value, .. } in
                assignments.iter_mut().filter(|it| !matches!(it.value, Expr::Default | Expr::Literal(_)))
            {
                *value = first_match(SubLink::Value, value.clone(), &from, &filter);
            }
            filter = self.joined_filter(&from, &filter)?;
        }
        let returning = self.returning(&table)?;
        Ok(Statement::Update(Box::new(Update { table, assignments, filter, returning })))
    }

    pub(super) fn delete(&mut self) -> Parse<Statement> {
        self.expect("from")?;
        let table = self.write_target()?;
        let using = self.clause("using", Self::source)?;
        let mut filter = self.write_filter()?;
        if let Some(from) = using {
            filter = self.joined_filter(&from, &filter)?;
        }
        let returning = self.returning(&table)?;
        Ok(Statement::Delete(Box::new(Delete { table, filter, returning })))
    }

    fn write_target(&mut self) -> Parse<TableRef> {
        let name = self.table_with_partitions(false)?;
        // `set` is not reserved, but is never an alias here.
        Ok(TableRef { name, alias: if self.at("set") { None } else { self.alias()? } })
    }

    fn write_filter(&mut self) -> Parse<Option<Expr>> {
        if self.eat("where current of") {
            return Ok(Some(Expr::call(CURRENT_OF, vec![Expr::text(self.name()?)])));
        }
        self.clause("where", Self::expr)
    }

    fn target_column(&mut self) -> Parse<Name> {
        let column = self.name()?;
        self.refuse(&[(".", "qualified names as targets"), ("[", "assignment to an element")])?;
        Ok(column)
    }

    /// One assignment, or one to a list of columns.
    fn assignments(&mut self) -> Parse<Vec<Assignment>> {
        let first = self.peek();
        let columns = if first.is("(") {
            self.parenthesized_list(Self::target_column)?
        } else {
            vec![self.target_column()?]
        };
        self.expect("=")?;
        let values = match self.expr()? {
            value if !first.is("(") => vec![value],
            Expr::Row(values) if values.len() == columns.len() => values,
            _ => return Err(self.refusal_at(first, "this assignment to a list of columns")),
        };
        Ok(columns.into_iter().zip(values).map(|(column, value)| Assignment { column, value }).collect())
    }

    fn returning(&mut self, table: &TableRef) -> Parse<Vec<SelectItem>> {
        const ROW_VERSIONS: &str = "OLD and NEW in RETURNING";
        if !self.eat("returning") {
            return Ok(Vec::new());
        }
        self.refuse_any(&["with"], ROW_VERSIONS)?;
        let first = self.peek();
        let items = self.list(Self::select_item)?;
        let mut qualifiers = self.taken_since(first).filter(|&token| {
            matches!(token.kind, Kind::Word | Kind::QuotedName) && self.after(token).is(".")
        });
        let is_version = |name: Name| (name == "old" || name == "new") && name != table.exposed_name();
        match qualifiers.find(|token| is_version(literal::name(token))) {
            Some(token) => Err(self.refusal_at(token, ROW_VERSIONS)),
            None => Ok(items),
        }
    }
}
