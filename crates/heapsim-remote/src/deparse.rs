//! The statements that are sent.

use heapsim_scenario::{
    Assignment, ColumnSet, CompareOp, Delete, Expr, Literal, Name, RowLockMode, Select, SelectItem, Source,
    Statement, TableRef, Type, Update, Value, WaitPolicy,
};
use heapsim_storage::model::{Remote, Table};

/// The clauses of an UPDATE or DELETE.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Write {
    /// What its expressions call the table.
    pub(crate) alias: Name,
    /// Absent for a DELETE.
    assignments: Option<Vec<Assignment>>,
    pub(crate) filter: Option<Expr>,
    returning: Vec<SelectItem>,
}

/// The local session shares its backend with this client. No identifier has a NUL, so none of its cursors has this name.
fn cursor_name(number: usize) -> Name {
    format!("\0c{number}")
}

pub(crate) fn fetch(cursor: usize, count: usize) -> Statement {
    Statement::Fetch { cursor: cursor_name(cursor), count: Some(count as u64), discard: false }
}

pub(crate) fn close(cursor: usize) -> Statement {
    Statement::Close(Some(cursor_name(cursor)))
}

/// A parameter, which is sent as text.
fn parameter(ty: Type, value: &Value) -> Expr {
    if value.is_null() { Expr::Literal(Literal::Null) } else { Expr::text(ty.format(value)) }
}

impl Write {
    pub(crate) fn of(statement: &Statement) -> Self {
        let (table, assignments, filter, returning) = match statement {
            Statement::Update(it) => (&it.table, Some(it.assignments.clone()), &it.filter, &it.returning),
            Statement::Delete(it) => (&it.table, None, &it.filter, &it.returning),
            _ => unreachable!("only UPDATE and DELETE are remote writes"),
        };
        Self {
            alias: table.exposed_name().into(),
            assignments,
            filter: filter.clone(),
            returning: returning.clone(),
        }
    }

    fn table_ref(&self, table: &Table) -> TableRef {
        TableRef { name: table.name.clone(), alias: Some(self.alias.clone()) }
    }

    fn statement(
        &self,
        table: &Table,
        assignments: Option<Vec<Assignment>>,
        filter: Option<Expr>,
    ) -> Statement {
        let (table, returning) = (self.table_ref(table), self.returning.clone());
        match assignments {
            Some(assignments) => Statement::Update(Update { table, assignments, filter, returning }.into()),
            None => Statement::Delete(Delete { table, filter, returning }.into()),
        }
    }

    /// `deparseDirectUpdateSql` and `deparseDirectDeleteSql`
    pub(crate) fn direct(&self, table: &Table) -> Statement {
        self.statement(table, self.assignments.clone(), self.filter.clone())
    }

    /// The cursor that reads `columns` of the rows that pass the shipped quals.
    pub(crate) fn declare(
        &self,
        cursor: usize,
        table: &Table,
        columns: ColumnSet,
        remote: Remote,
    ) -> Statement {
        let query = Select {
            items: columns
                .iter()
                .map(|at| SelectItem::Expr(Expr::column(&table.scope[at].name), None))
                .collect(),
            from: Some(Source::Table(self.table_ref(table))),
            filter: self.filter.clone(),
            locking: remote.locks_fetched_rows.then_some((RowLockMode::Update, WaitPolicy::Block)),
            ..Select::default()
        };
        Statement::Declare { scroll: None, cursor: cursor_name(cursor), query: query.into() }
    }

    /// `deparseUpdateSql` and `deparseDeleteSql`: the row at `ctid` gets `row`'s values for the `sent` columns.
    pub(crate) fn by_ctid(&self, table: &Table, ctid: &Value, sent: ColumnSet, row: &[Value]) -> Statement {
        let assignment = |at: usize| {
            let column = &table.columns[at];
            Assignment { column: column.name.clone(), value: parameter(column.ty, &row[at]) }
        };
        let assignments = self.assignments.is_some().then(|| sent.iter().map(assignment).collect());
        self.statement(
            table,
            assignments,
            Some(Expr::column("ctid").compare(CompareOp::Eq, parameter(Type::Tid, ctid))),
        )
    }
}
