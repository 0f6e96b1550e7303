//! Running PL/pgSQL.

use std::sync::Arc;

use heapsim_scenario::Target;
use heapsim_scenario::{
    Block, Declaration, Embedded, ErrorKind, Expr, Frame, Handler, Iteration, Name, PlAction, PlStatement,
    Precedence, Raise, RaiseLevel, Reply, ResultColumn, ResultSet, Routine, RoutineKind, Select, SqlError,
    SqlReader, SqlResult, Statement, Type, Value, Variable,
};
use heapsim_storage::heap::abandon_speculation;
use heapsim_storage::xact::{abort_subtransactions, commit_subtransactions, start_subtransaction};

use super::Outcome;
use super::names::bind_now;
use super::routine::{columns_of, inputs_of};
use super::variables::{Variables, convert};
use crate::exec::{Env, keep_row};

/// The most statements that one call may run.
const MAX_STATEMENTS: u64 = 10_000_000;

/// How a statement ends, if not in an error.
enum Flow<'a> {
    Next,
    /// `EXIT`, or with `true` `CONTINUE`.
    Exit(bool, Option<&'a Name>),
    Return,
}

pub(super) struct Interpreter<'a> {
    routine: &'a Routine,
    pub(super) variables: Variables,
    /// What it has returned so far.
    rows: Vec<Vec<Value>>,
    statements_run: u64,
    row_count: u64,
    /// The error that the innermost handler has caught.
    caught: Option<SqlError>,
    /// Whether the error in hand already has this call's line in its context.
    has_placed_error: bool,
}

/// What `CONTEXT` calls a statement.
fn label_of(action: &PlAction) -> &'static str {
    match action {
        PlAction::Block(..) | PlAction::Nothing => "statement block",
        PlAction::Assign(..) => "assignment",
        PlAction::If(..) => "IF",
        PlAction::Loop { iteration, .. } => match iteration {
            Iteration::While(None) => "LOOP",
            Iteration::While(Some(_)) => "WHILE",
            Iteration::Integers { .. } => "FOR with integer loop variable",
            Iteration::Rows(_, Embedded::Static(..)) => "FOR over SELECT rows",
            Iteration::Rows(..) => "FOR over EXECUTE statement",
            Iteration::Elements(..) => "FOREACH over array",
        },
        PlAction::Exit { continues, .. } => {
            if *continues {
                "CONTINUE"
            } else {
                "EXIT"
            }
        }
        PlAction::Return(_) => "RETURN",
        PlAction::ReturnNext(_) => "RETURN NEXT",
        PlAction::ReturnQuery(_) => "RETURN QUERY",
        PlAction::Raise(_) | PlAction::Reraise => "RAISE",
        PlAction::Assert(..) => "ASSERT",
        PlAction::Perform(..) => "PERFORM",
        PlAction::Sql { sql: Embedded::Static(..), .. } => "SQL statement",
        PlAction::Sql { .. } => "EXECUTE",
        PlAction::RowCount(_) => "GET DIAGNOSTICS",
    }
}

/// Whether `handler` is for `error`. A condition that ends in 000 stands for its whole class.
fn catches(handler: &Handler, error: &SqlError) -> SqlResult<bool> {
    match error.sqlstate() {
        code if handler.sqlstates.is_empty() => Ok(!matches!(code, Some("57014" | "P0004"))),
        Some(code) => {
            Ok(handler.sqlstates.iter().any(|it| code.starts_with(it.strip_suffix("000").unwrap_or(it))))
        }
        None => Err(SqlError::unsupported(format!("catching this error by its condition: {error}"))),
    }
}

impl<'a> Interpreter<'a> {
    pub(super) fn new(routine: &'a Routine, args: &[Value], precedence: Precedence) -> Self {
        let mut variables = Variables::new(inputs_of(routine, args, precedence), precedence);
        for output in routine
            .outputs
            .iter()
            .filter(|it| routine.inputs.iter().all(|input| input.name.as_ref() != Some(&it.name)))
        {
            variables.declare(&output.name, output.ty, Value::Null);
        }
        variables.declare("found", Type::Bool, Value::Bool(false));
        Self {
            routine,
            variables,
            rows: Vec::new(),
            statements_run: 0,
            row_count: 0,
            caught: None,
            has_placed_error: false,
        }
    }

    fn name(&self) -> String {
        let is_inline = self.routine.name.is_empty();
        format!(
            "PL/pgSQL function {}",
            if is_inline { "inline_code_block".into() } else { self.routine.signature() }
        )
    }

    pub(super) fn run(&mut self, env: &mut Env<'_, '_>, block: &'a Block) -> SqlResult<Vec<Vec<Value>>> {
        let routine = self.routine;
        match (self.block(env, block)?, routine.kind) {
            (Flow::Return, _) | (_, RoutineKind::SetFunction | RoutineKind::Procedure) => {}
            _ if routine.ty == Type::Void || !routine.outputs.is_empty() => self.give(env, None)?,
            (_, kind) => {
                let what = if kind == RoutineKind::Trigger { "trigger procedure" } else { "function" };
                return Err(SqlError::new(format!("control reached end of {what} without RETURN"))
                    .called_from(&self.name()));
            }
        }
        Ok(std::mem::take(&mut self.rows))
    }

    /// `exec_eval_expr`
    fn value(&self, env: &mut Env<'_, '_>, expr: &Expr) -> SqlResult<(Type, Value)> {
        let query = Statement::Select(Select::of_values([expr.clone()]).into());
        if query.runs_others() {
            let result =
                env.execute_for(self.routine, &query, &self.variables.frame)?.rows.unwrap_or_default();
            return Ok((result.columns[0].ty, result.rows.first().map_or(Value::Null, |row| row[0].clone())));
        }
        let bound = bind_now(env.cx, &self.variables.frame, |scope| scope.bind(expr, "PL/pgSQL"))?;
        Ok((bound.ty(), bound.eval(&[], env)?))
    }

    fn value_as(&self, env: &mut Env<'_, '_>, expr: &Expr, ty: Type) -> SqlResult<Value> {
        let value = self.value(env, expr)?;
        convert(env, value, ty)
    }

    pub(super) fn holds(&self, env: &mut Env<'_, '_>, condition: &Expr) -> SqlResult<bool> {
        Ok(self.value_as(env, condition, Type::Bool)?.is_true())
    }

    fn text(&self, env: &mut Env<'_, '_>, expr: &Expr) -> SqlResult<Option<String>> {
        let (ty, value) = self.value(env, expr)?;
        Ok((!value.is_null()).then(|| ty.format(&value)))
    }

    fn execute(&mut self, env: &mut Env<'_, '_>, sql: &Embedded) -> SqlResult<Outcome> {
        let quoting = |text: &str, error: SqlError| error.called_from(&format!("SQL statement \"{text}\""));
        let outcome = match sql {
            Embedded::Static(statement, text) => env
                .execute_for(self.routine, statement, &self.variables.frame)
                .map_err(|it| quoting(text, it))?,
            Embedded::Dynamic(text, using, SqlReader(read)) => {
                let text = self
                    .text(env, text)?
                    .ok_or_else(|| SqlError::new("query string argument of EXECUTE is null"))?;
                let values: Vec<_> = using.iter().map(|it| self.value(env, it)).collect::<SqlResult<_>>()?;
                let frame = Frame { variables: Variable::parameters(values).collect(), tables: Vec::new() };
                let mut last = Outcome::default();
                for statement in read(&text)? {
                    last =
                        env.execute_for(self.routine, &statement, &frame).map_err(|it| quoting(&text, it))?;
                }
                last
            }
        };
        self.row_count = outcome.count;
        Ok(outcome)
    }

    fn set_found(&mut self, is_found: bool) {
        self.variables.set("found", Value::Bool(is_found));
    }

    /// `exec_stmt_block`
    fn block(&mut self, env: &mut Env<'_, '_>, block: &'a Block) -> SqlResult<Flow<'a>> {
        let mark = self.variables.mark();
        for Declaration { name, ty, initial } in &block.declarations {
            let value = initial.as_ref().map(|it| self.value_as(env, it, *ty)).transpose()?;
            self.variables.declare(name, *ty, value.unwrap_or_default());
        }
        let flow = if block.handlers.is_empty() {
            self.statements(env, &block.body)
        } else {
            self.guarded(env, block)
        }?;
        self.variables.forget_after(mark);
        Ok(flow)
    }

    /// Runs the body of a block in a subtransaction, and a handler if that fails.
    fn guarded(&mut self, env: &mut Env<'_, '_>, block: &'a Block) -> SqlResult<Flow<'a>> {
        let mark = self.variables.mark();
        env.once(|cx| {
            cx.session.txn.command_counter_increment();
            start_subtransaction(cx, Name::new());
        })?;
        let error = match self.statements(env, &block.body) {
            Err(error) if env.is_stopping() => return Err(error),
            Err(error) => error,
            Ok(flow) => {
                return env.once(|cx| commit_subtransactions(cx, cx.session.txn.depth())).map(|()| flow);
            }
        };
        env.once(|cx| {
            let depth = cx.session.txn.depth();
            abandon_speculation(cx);
            abort_subtransactions(cx, depth);
            commit_subtransactions(cx, depth);
        })?;
        self.variables.forget_after(mark);
        for handler in
            block.handlers.iter().filter(|_| matches!(error.kind, ErrorKind::Ordinary | ErrorKind::Syntax))
        {
            if catches(handler, &error)? {
                if let Some(code) = error.sqlstate() {
                    self.variables.declare("sqlstate", Type::Text, Value::text(code));
                }
                self.variables.declare("sqlerrm", Type::Text, Value::text(error.message.as_str()));
                self.has_placed_error = false;
                let outer = self.caught.replace(error);
                let flow = self.statements(env, &handler.body);
                self.caught = outer;
                return flow.map_err(|it| match it.message.as_str() {
                    "column \"sqlstate\" does not exist" => {
                        SqlError::unsupported("the SQLSTATE of this error")
                    }
                    _ => it,
                });
            }
        }
        Err(error)
    }

    fn count_statement(&mut self) -> SqlResult<()> {
        self.statements_run += 1;
        if self.statements_run > MAX_STATEMENTS {
            return Err(SqlError::unsupported(format!(
                "more than {MAX_STATEMENTS} statements in one call of a function"
            )));
        }
        Ok(())
    }

    fn statements(&mut self, env: &mut Env<'_, '_>, statements: &'a [PlStatement]) -> SqlResult<Flow<'a>> {
        for PlStatement { line, action } in statements {
            self.count_statement()?;
            match self.statement(env, action) {
                Ok(Flow::Next) => {}
                Err(error) if !std::mem::replace(&mut self.has_placed_error, true) => {
                    return Err(error.called_from(&format!(
                        "{} line {line} at {}",
                        self.name(),
                        label_of(action)
                    )));
                }
                flow => return flow,
            }
        }
        Ok(Flow::Next)
    }

    /// `exec_stmts`
    fn statement(&mut self, env: &mut Env<'_, '_>, action: &'a PlAction) -> SqlResult<Flow<'a>> {
        match action {
            PlAction::Block(label, block) => {
                return Ok(match self.block(env, block)? {
                    Flow::Exit(false, Some(wanted)) if Some(wanted) == label.as_ref() => Flow::Next,
                    flow => flow,
                });
            }
            PlAction::If(arms, otherwise) => {
                for (condition, body) in arms {
                    if self.holds(env, condition)? {
                        return self.statements(env, body);
                    }
                }
                return self.statements(env, otherwise);
            }
            PlAction::Loop { label, iteration, body } => {
                return self.iterate(env, label.as_ref(), iteration, body);
            }
            PlAction::Exit { continues, label, when } => {
                if when.as_ref().map_or(Ok(true), |it| self.holds(env, it))? {
                    return Ok(Flow::Exit(*continues, label.as_ref()));
                }
            }
            PlAction::Return(value) => {
                if self.routine.kind != RoutineKind::SetFunction {
                    self.give(env, value.as_ref())?;
                }
                return Ok(Flow::Return);
            }
            _ => self.simple_statement(env, action)?,
        }
        Ok(Flow::Next)
    }

    /// One that holds no other and leads to the next.
    #[inline(never)]
    fn simple_statement(&mut self, env: &mut Env<'_, '_>, action: &'a PlAction) -> SqlResult<()> {
        match action {
            PlAction::Assign(target, value) => {
                let value = self.value(env, value)?;
                self.variables.assign(env, target, value)?;
            }
            PlAction::ReturnNext(value) => self.give(env, value.as_ref())?,
            PlAction::ReturnQuery(query) => {
                let (result, columns) =
                    (self.execute(env, query)?.rows.unwrap_or_default(), columns_of(self.routine));
                check_structure(&result.columns, &columns)?;
                self.set_found(!result.rows.is_empty());
                result.rows.iter().try_for_each(|row| keep_row(&mut self.rows, row.clone()))?;
            }
            PlAction::Raise(raise) => self.raise(env, raise)?,
            PlAction::Reraise => {
                self.has_placed_error = self.caught.is_some();
                let outside =
                    || SqlError::new("RAISE without parameters cannot be used outside an exception handler");
                return Err(self.caught.clone().unwrap_or_else(outside));
            }
            PlAction::Assert(condition, message) if !self.holds(env, condition)? => {
                let message = message.as_ref().map(|it| self.text(env, it)).transpose()?.flatten();
                return Err(SqlError::new(message.as_deref().unwrap_or("assertion failed"))
                    .with_condition("assert_failure"));
            }
            PlAction::Perform(query, text) => {
                let count = self
                    .execute(env, &Embedded::Static(Statement::Select(query.clone()).into(), text.clone()))?
                    .count;
                self.set_found(count > 0);
            }
            PlAction::Sql { sql, into, is_strict } => self.sql(env, sql, into, *is_strict)?,
            PlAction::RowCount(target) => {
                self.variables.assign(env, target, (Type::Int8, Value::Int(self.row_count.cast_signed())))?
            }
            _ => {}
        }
        Ok(())
    }

    /// `exec_stmt_execsql`
    fn sql(
        &mut self,
        env: &mut Env<'_, '_>,
        sql: &Embedded,
        into: &[Target],
        is_strict: bool,
    ) -> SqlResult<()> {
        let mut sql = sql.clone();
        let mut is_write = false;
        if let Embedded::Static(statement, _) = &mut sql {
            match &mut **statement {
                // No more rows are read, or locked, than it takes to tell.
                Statement::Select(query) if !into.is_empty() => {
                    _ = query.limit.get_or_insert(Expr::int(1 + i64::from(is_strict)))
                }
                other => {
                    is_write =
                        matches!(other, Statement::Insert(_) | Statement::Update(_) | Statement::Delete(_))
                }
            }
        }
        let outcome = self.execute(env, &sql)?;
        let is_static = matches!(sql, Embedded::Static(..));
        if is_static && (is_write || outcome.rows.is_some()) {
            self.set_found(outcome.count > 0);
        }
        match (&outcome.rows, outcome.rows()) {
            (Some(_), _) if into.is_empty() && is_static => {
                let error = SqlError::new("query has no destination for result data");
                Err(if is_write {
                    error
                } else {
                    error.with_hint("If you want to discard the results of a SELECT, use PERFORM instead.")
                })
            }
            _ if into.is_empty() => Ok(()),
            (None, _) => Err(SqlError::new("INTO used with a command that cannot return data")),
            (_, []) if is_strict => {
                Err(SqlError::new("query returned no rows").with_condition("no_data_found"))
            }
            (_, [_, _, ..]) if is_strict || is_write => {
                let error = SqlError::new("query returned more than one row").with_condition("too_many_rows");
                Err(if is_static {
                    error.with_hint("Make sure the query returns a single row, or use LIMIT 1.")
                } else {
                    error
                })
            }
            (Some(result), rows) => {
                self.variables.assign_row(env, into, &result.columns, rows.first().map_or(&[], |row| row))
            }
        }
    }

    /// Adds a row to its result: `value`, or else its output variables.
    fn give(&mut self, env: &mut Env<'_, '_>, value: Option<&Expr>) -> SqlResult<()> {
        let columns = columns_of(self.routine);
        let fields = match value {
            None if self.routine.outputs.is_empty() => vec![(Type::Void, Value::text(""))],
            None => {
                columns.iter().map(|it| self.value(env, &Expr::column(&it.name))).collect::<SqlResult<_>>()?
            }
            Some(value) if self.routine.kind == RoutineKind::Trigger => {
                let is_null = self.value(env, value)?.1.is_null() && !matches!(value, Expr::Column { .. });
                let fields = self.variables.record(value);
                if !is_null && fields.is_none() {
                    return Err(SqlError::unsupported(
                        "a trigger that returns anything but a record or null",
                    ));
                }
                self.rows.extend(fields.map(|it| it.into_iter().map(|field| field.1).collect()));
                return Ok(());
            }
            Some(value) => vec![self.value(env, value)?],
        };
        let row = fields
            .into_iter()
            .zip(columns.iter())
            .map(|(field, to)| convert(env, field, to.ty))
            .collect::<SqlResult<_>>()?;
        keep_row(&mut self.rows, row)
    }

    fn iterate(
        &mut self,
        env: &mut Env<'_, '_>,
        label: Option<&Name>,
        iteration: &Iteration,
        body: &'a [PlStatement],
    ) -> SqlResult<Flow<'a>> {
        let mark = self.variables.mark();
        let (mut numbers, mut result) = ((0, 0, 0), Arc::default());
        match iteration {
            Iteration::While(_) => {}
            Iteration::Integers { variable, reverse, from, to, by } => {
                let mut bound = |expr: &Expr, what| {
                    self.value_as(env, expr, Type::Int4)?
                        .as_int()
                        .ok_or_else(|| SqlError::new(format!("{what} of FOR loop cannot be null")))
                };
                numbers = (
                    bound(from, "lower bound")?,
                    bound(to, "upper bound")?,
                    bound(by.as_ref().unwrap_or(&Expr::int(1)), "BY value")?,
                );
                if numbers.2 <= 0 {
                    return Err(SqlError::new("BY value of FOR loop must be greater than zero"));
                }
                numbers.2 *= if *reverse { -1 } else { 1 };
                self.variables.declare(variable, Type::Int4, Value::Null);
            }
            Iteration::Rows(_, query) => result = self.execute(env, query)?.rows.unwrap_or_default(),
            Iteration::Elements(_, array) => {
                let (ty, Value::Array(elements)) = self.value(env, array)? else {
                    return Err(SqlError::new("FOREACH expression must not be null"));
                };
                let columns = [ResultColumn { name: Name::new(), ty: ty.element().unwrap_or(ty) }].into();
                result =
                    ResultSet { columns, rows: elements.iter().map(|it| vec![it.clone()]).collect() }.into();
            }
        }
        let (mut rounds, mut ending) = (0, Flow::Next);
        while self.next_round(env, iteration, rounds, numbers, &result)? {
            rounds += 1;
            self.count_statement()?;
            match self.statements(env, body)? {
                Flow::Next => {}
                Flow::Exit(continues, wanted) if wanted.is_none() || wanted == label => {
                    if !continues {
                        break;
                    }
                }
                flow => {
                    ending = flow;
                    break;
                }
            }
        }
        self.variables.forget_after(mark);
        if !matches!(iteration, Iteration::While(_)) {
            self.set_found(rounds > 0);
        }
        Ok(ending)
    }

    /// Sets a loop's variables for the round that follows so many `rounds`, and says whether there is one.
    fn next_round(
        &mut self,
        env: &mut Env<'_, '_>,
        iteration: &Iteration,
        rounds: usize,
        (from, to, by): (i64, i64, i64),
        result: &ResultSet,
    ) -> SqlResult<bool> {
        let targets = match iteration {
            Iteration::While(condition) => {
                return condition.as_ref().map_or(Ok(true), |it| self.holds(env, it));
            }
            Iteration::Integers { variable, .. } => {
                let number = from + by * rounds as i64;
                self.variables.set(variable, Value::Int(number));
                return Ok((to - number) * by.signum() >= 0);
            }
            Iteration::Rows(targets, _) => targets,
            Iteration::Elements(target, _) => std::slice::from_ref(target),
        };
        let Some(row) = result.rows.get(rounds) else { return Ok(false) };
        self.variables.assign_row(env, targets, &result.columns, row).map(|()| true)
    }

    /// `exec_stmt_raise`
    fn raise(&self, env: &mut Env<'_, '_>, raise: &Raise) -> SqlResult<()> {
        let mut message = raise.format.first().cloned();
        for (arg, piece) in raise.args.iter().zip(raise.format.iter().skip(1)) {
            let text = self.text(env, arg)?;
            message.get_or_insert_default().extend([text.as_deref().unwrap_or("<NULL>"), piece]);
        }
        let (mut condition, mut detail, mut hint) = (raise.condition.clone(), None, None);
        for (name, value) in &raise.options {
            let text = self
                .text(env, value)?
                .ok_or_else(|| SqlError::new("RAISE statement option cannot be null"))?;
            *match name.as_str() {
                "message" => &mut message,
                "detail" => &mut detail,
                "hint" => &mut hint,
                _ => &mut condition,
            } = Some(text);
        }
        let mut message = message.or(condition.clone()).unwrap_or("P0001".into());
        if raise.level == RaiseLevel::Exception {
            let error = SqlError::new(message).with_condition(condition.unwrap_or("raise_exception".into()));
            return Err(hint
                .into_iter()
                .fold(detail.into_iter().fold(error, SqlError::with_detail), SqlError::with_hint));
        }
        message.extend(
            detail
                .map(|it| format!("\nDETAIL:  {it}"))
                .into_iter()
                .chain(hint.map(|it| format!("\nHINT:  {it}"))),
        );
        env.once(|cx| match raise.level {
            RaiseLevel::Info => cx.reply(Reply::Info(message)),
            RaiseLevel::Notice => cx.reply(Reply::Notice(message)),
            RaiseLevel::Warning => cx.reply(Reply::Warning(message)),
            RaiseLevel::Log | RaiseLevel::Exception => {}
        })
    }
}

/// `RETURN QUERY` converts nothing.
fn check_structure(given: &[ResultColumn], wanted: &[ResultColumn]) -> SqlResult<()> {
    let differs =
        |(_, (given, wanted)): &(usize, (&ResultColumn, &ResultColumn))| given.ty.base() != wanted.ty.base();
    let detail = match (1..).zip(given.iter().zip(wanted)).find(differs) {
        Some((number, (given, wanted))) => format!(
            "Returned type {} does not match expected type {} in column \"{}\" (position {number}).",
            given.ty, wanted.ty, wanted.name
        ),
        None if given.len() == wanted.len() => return Ok(()),
        None => format!(
            "Number of returned columns ({}) does not match expected column count ({}).",
            given.len(),
            wanted.len()
        ),
    };
    Err(SqlError::new("structure of query does not match function result type").with_detail(detail))
}
