//! Runs queries over the rows of `recorded/table.sql`, with no engine underneath.

use heapsim_scenario::{
    Groups, InsertSource, NoEnvironment, ResultSet, Scope, ScopeColumn, ScriptItem, Select, SqlError,
    SqlResult, Statement, Value,
};

pub(crate) fn statements(sql: &str) -> SqlResult<Vec<Statement>> {
    let script = heapsim_sql::read_script(sql).map_err(|error| SqlError::unsupported(error.to_string()))?;
    let statements = script.items.iter().flat_map(|item| match item {
        ScriptItem::Query(query) => query.statements.to_vec(),
        _ => Vec::new(),
    });
    Ok(statements.collect())
}

pub(crate) struct Table {
    pub(crate) columns: Vec<ScopeColumn>,
    rows: Vec<Vec<Value>>,
}

impl Table {
    pub(crate) fn load() -> Self {
        let statements = statements(include_str!("../recorded/table.sql")).unwrap();
        let [Statement::CreateTable(table), Statement::Insert(insert)] = &statements[..] else { panic!() };
        let InsertSource::Values(rows) = &insert.source else { panic!() };
        let columns = table.columns.iter();
        let columns: Vec<_> =
            columns.map(|it| ScopeColumn { name: it.name.clone(), ty: it.ty, system: false }).collect();
        let value = |(expr, column): (_, &ScopeColumn)| {
            let scalar = Scope::default().bind_assignment(expr, &column.name, column.ty, "VALUES").unwrap();
            scalar.eval(&[], &mut NoEnvironment).unwrap()
        };
        let rows = rows.iter().map(|row| row.iter().zip(&columns).map(value).collect()).collect();
        Self { columns, rows }
    }

    pub(crate) fn query(&self, select: &Select) -> SqlResult<ResultSet> {
        let env = &mut NoEnvironment;
        let (bound, input) = match select.from {
            Some(_) => (Scope::of(&[("t", &self.columns)]).bind_select(select, &[])?, self.rows.clone()),
            None => (Scope::default().bind_select(select, &[])?, vec![Vec::new()]),
        };
        let mut rows = Vec::new();
        for row in input {
            if bound.filter.as_ref().map_or(Ok(true), |filter| filter.holds(&row, env))? {
                rows.push(row);
            }
        }
        if let Some(grouping) = &bound.grouping {
            let mut groups = Groups::default();
            rows.iter().try_for_each(|row| groups.add(grouping, row, env))?;
            rows = groups.finish(grouping, env)?;
        }
        if bound.numbered {
            (1..).zip(&mut rows).for_each(|(number, row)| row.push(Value::Int(number)));
        }
        for key in bound.order.iter().rev() {
            let value = |row: &[Value]| key.value.eval(row, &mut NoEnvironment).unwrap();
            rows.sort_by(|left, right| key.compare(&value(left), &value(right)));
        }
        let shown =
            rows.iter().skip(bound.offset as usize).take(bound.limit.map_or(usize::MAX, |it| it as usize));
        let rows =
            shown.map(|row| bound.projection.values.iter().map(|value| value.eval(row, env)).collect());
        Ok(ResultSet { rows: rows.collect::<SqlResult<_>>()?, columns: bound.projection.columns })
    }

    /// The `WHERE` clause as `EXPLAIN` shows it.
    pub(crate) fn explain(&self, select: &Select) -> SqlResult<String> {
        let names: Vec<_> = self.columns.iter().map(|column| column.name.as_str()).collect();
        let bound = Scope::of(&[("t", &self.columns)]).bind_select(select, &[])?;
        Ok(bound.filter.expect("a WHERE clause").explain(&names))
    }
}
