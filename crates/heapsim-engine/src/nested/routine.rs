//! Calling a user's function, procedure or trigger.

use std::sync::Arc;

use heapsim_scenario::{
    Frame, Operation, Precedence, ResultColumn, ResultSet, Routine, RoutineBody, RoutineKind, SqlError,
    SqlResult, Statement, TriggerDef, Type, Value, Variable, Volatility, format_record,
};
use heapsim_storage::{Cx, Table};

use super::Outcome;
use super::names::routines_named;
use super::plpgsql::Interpreter;
use super::query::converted;
use super::statement::Sight;
use crate::exec::Env;

/// The columns of a routine's rows.
pub(crate) fn columns_of(routine: &Routine) -> Arc<[ResultColumn]> {
    match &routine.outputs[..] {
        [] => [ResultColumn { name: routine.name.clone(), ty: routine.ty }].into(),
        outputs => outputs.into(),
    }
}

/// The variables for a routine's inputs, by number and by name.
pub(super) fn inputs_of(routine: &Routine, args: &[Value], precedence: Precedence) -> Frame {
    let mut variables: Vec<_> =
        Variable::parameters(routine.input_types().into_iter().zip(args.iter().cloned())).collect();
    for (input, value) in routine.inputs.iter().zip(args) {
        let named = |name| Variable {
            table: Some(routine.name.clone()),
            precedence,
            ..Variable::new(name, input.ty, value.clone())
        };
        variables.extend(input.name.as_ref().map(named));
    }
    Frame { variables, tables: Vec::new() }
}

/// A write that fires a trigger.
pub(crate) struct Firing<'a> {
    pub(crate) table: &'a Table,
    pub(crate) trigger: &'a TriggerDef,
    pub(crate) operation: Operation,
    pub(crate) old: Option<&'a [Value]>,
    pub(crate) new: Option<&'a [Value]>,
}

impl Env<'_, '_> {
    /// Runs one of `routine`'s statements. Only a volatile routine may write, and sees what has been written since it was called.
    pub(super) fn execute_for(
        &mut self,
        routine: &Routine,
        statement: &Statement,
        frame: &Frame,
    ) -> SqlResult<Outcome> {
        let command = match statement {
            _ if routine.volatility == Volatility::Volatile => {
                return self.execute(statement, frame, Sight::Own);
            }
            Statement::Select(query) => match query.locking {
                None => return self.execute(statement, frame, Sight::Shared),
                Some((mode, _)) => format!("SELECT {}", mode.sql()),
            },
            Statement::Insert(_) => "INSERT".into(),
            Statement::Update(_) => "UPDATE".into(),
            Statement::Delete(_) => "DELETE".into(),
            _ => return Err(SqlError::unsupported("a utility statement in a function that is not volatile")),
        };
        Err(SqlError::new(format!("{command} is not allowed in a non-volatile function")))
    }

    fn run_sql_body(
        &mut self,
        routine: &Routine,
        statements: &[Statement],
        args: &[Value],
    ) -> SqlResult<Vec<Vec<Value>>> {
        let (frame, mut last) = (inputs_of(routine, args, Precedence::Column), Outcome::default());
        for (statement, number) in statements.iter().zip(1..) {
            let caller = |error: SqlError| {
                error.called_from(&format!("SQL function \"{}\" statement {number}", routine.name))
            };
            last = self.execute_for(routine, statement, &frame).map_err(caller)?;
        }
        let columns = columns_of(routine);
        match last.rows {
            _ if routine.ty == Type::Void => Ok(vec![vec![Value::text("")]]),
            Some(result) if result.columns.len() == columns.len() => converted(&result, &columns),
            _ => Err(SqlError::unsupported("a SQL function whose last statement does not give its result")),
        }
    }

    /// The rows that a routine gives.
    pub(crate) fn call_routine(&mut self, routine: &Routine, args: &[Value]) -> SqlResult<Vec<Vec<Value>>> {
        let outcome = self.call_nested(|env| {
            let rows = match &routine.body {
                _ if routine.is_strict && args.iter().any(Value::is_null) => Vec::new(),
                RoutineBody::Sql(statements) => env.run_sql_body(routine, statements, args)?,
                RoutineBody::PlPgSql(block, precedence) => {
                    Interpreter::new(routine, args, *precedence).run(env, block)?
                }
            };
            Ok(Outcome {
                rows: Some(ResultSet { columns: Arc::default(), rows }.into()),
                ..Outcome::default()
            })
        })?;
        let mut rows = outcome.rows.map_or(Vec::new(), |it| Arc::unwrap_or_clone(it).rows);
        if routine.kind != RoutineKind::SetFunction {
            rows.resize(1, vec![Value::Null; routine.outputs.len().max(1)]);
        }
        Ok(rows)
    }

    pub(super) fn call_function(&mut self, routine: &Routine, args: &[Value]) -> SqlResult<Value> {
        let mut row = self.call_routine(routine, args)?.swap_remove(0);
        Ok(if row.len() == 1 {
            row.swap_remove(0)
        } else {
            format_record(routine.outputs.iter().map(|it| it.ty).zip(&row))
        })
    }

    /// `ExecCallTriggerFunc`: gives the row that the function returns, or the row as it is if the trigger's condition does not hold.
    pub(crate) fn call_trigger(&mut self, firing: &Firing<'_>) -> SqlResult<Option<Vec<Value>>> {
        let routine = trigger_routine(self.cx, &firing.trigger.function)?;
        let RoutineBody::PlPgSql(block, precedence) = &routine.body else {
            return Err(SqlError::new("SQL functions cannot return type trigger"));
        };
        let outcome = self.call_nested(|env| {
            let mut interpreter = Interpreter::new(&routine, &[], *precedence);
            interpreter.variables.declare_firing(firing);
            let rows = match &firing.trigger.when {
                Some(when) if !interpreter.holds(env, when)? => {
                    firing.new.or(firing.old).map(<[_]>::to_vec).into_iter().collect()
                }
                _ => interpreter.run(env, block)?,
            };
            Ok(Outcome {
                rows: Some(ResultSet { columns: Arc::default(), rows }.into()),
                ..Outcome::default()
            })
        })?;
        Ok(outcome.rows().first().cloned())
    }
}

/// The function that a trigger names.
pub(crate) fn trigger_routine(cx: &Cx<'_>, name: &str) -> SqlResult<Arc<Routine>> {
    if let Some(function) = cx.db.catalog.function(cx.id, name) {
        return Ok(function.as_routine().into());
    }
    match routines_named(&cx.db.catalog, cx.id, name).into_iter().find(|it| it.inputs.is_empty()) {
        Some(routine) if routine.kind == RoutineKind::Trigger => Ok(routine),
        Some(_) => Err(SqlError::new(format!("function {name} must return type trigger"))),
        None => Err(SqlError::new(format!("function {name}() does not exist"))),
    }
}
