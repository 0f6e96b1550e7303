//! A user's function as an expression of the row alone, which is how an index and its checks need it.
//!
//! The function is still called for each entry, since it may take a lock or raise a notice.

use heapsim_scenario::{
    Expr, Function, Name, Nested, PlAction, PlStatement, Routine, RoutineBody, RoutineInput, Scalar, Scope,
    ScopeColumn, SelectItem, SqlError, SqlResult, Statement, Value,
};
use heapsim_storage::heap::{formed_tuple, read_columns};
use heapsim_storage::{Cx, Index, Run, Table};

use super::Journal;
use crate::exec::Env;

/// How many functions deep this goes.
const MAX_DEPTH: usize = 8;

/// The expression that gives a routine's result, if its body has just one.
fn result_of(routine: &Routine) -> Option<&Expr> {
    match &routine.body {
        RoutineBody::Sql(statements) => match &statements[..] {
            [Statement::Select(query)] if query.from.is_none() && query.filter.is_none() => {
                match &query.items[..] {
                    [SelectItem::Expr(expr, _)] => Some(expr),
                    _ => None,
                }
            }
            _ => None,
        },
        RoutineBody::PlPgSql(block, _) => {
            let (last, before) = block.body.split_last()?;
            let has_no_say = |it: &PlStatement| {
                matches!(it.action, PlAction::Perform(..) | PlAction::Raise(_) | PlAction::Nothing)
            };
            match &last.action {
                PlAction::Return(value)
                    if before.iter().all(has_no_say)
                        && block.declarations.is_empty()
                        && block.handlers.is_empty() =>
                {
                    value.as_ref()
                }
                _ => None,
            }
        }
    }
}

fn body_of(outer: Scope<'_>, routine: &Routine, args: &[Scalar]) -> SqlResult<Scalar> {
    let refusal = || {
        SqlError::unsupported("an index on a function whose result is not one expression of its arguments")
    };
    let column = |name: Name, input: &RoutineInput| ScopeColumn { name, ty: input.ty, system: false };
    let numbered: Vec<_> =
        routine.inputs.iter().zip(1..).map(|(it, number)| column(format!("${number}"), it)).collect();
    let named: Vec<_> =
        routine.inputs.iter().map(|it| column(it.name.clone().unwrap_or_default(), it)).collect();
    let result = Expr::Cast(result_of(routine).ok_or_else(refusal)?.clone().into(), routine.ty);
    let bound = outer.over(&[("", &numbered), (&routine.name, &named)]).bind(&result, "index expressions");
    let body = bound.map_err(|_| refusal())?.replace(&|part| match part {
        Scalar::Column(at, _) => Some(args[at % args.len()].clone()),
        _ => None,
    });
    if body.any(&|it| matches!(it, Scalar::System { .. } | Scalar::Stored(..))) {
        return Err(refusal());
    }
    if !routine.is_strict || args.is_empty() {
        return Ok(body);
    }
    let has_null = Scalar::Or(
        args.iter().map(|it| Scalar::IsNull { operand: it.clone().into(), negated: false }).collect(),
    );
    Ok(Scalar::Call {
        function: Function::Case,
        args: vec![has_null, Scalar::Const(Value::Null, routine.ty), body],
        ty: routine.ty,
    })
}

/// The outermost calls of users' functions in `scalar`.
fn calls_in<'a>(scalar: &'a Scalar, calls: &mut Vec<(&'a Scalar, &'a Routine, &'a [Scalar])>) {
    match scalar {
        Scalar::Nested { callee, args, .. } if let Nested::Routine(routine) = &**callee => {
            calls.push((scalar, routine, args))
        }
        _ => scalar.children().for_each(|child| calls_in(child, calls)),
    }
}

/// `scalar` without users' functions. Each outermost call is added to `replaced`, with what stands for it.
pub(crate) fn inline_functions(
    outer: Scope<'_>,
    scalar: &Scalar,
    replaced: &mut Vec<(Scalar, Scalar)>,
) -> SqlResult<Scalar> {
    inline_to_depth(outer, scalar, replaced, MAX_DEPTH)
}

fn inline_to_depth(
    outer: Scope<'_>,
    scalar: &Scalar,
    replaced: &mut Vec<(Scalar, Scalar)>,
    depth: usize,
) -> SqlResult<Scalar> {
    let mut calls = Vec::new();
    calls_in(scalar, &mut calls);
    for (call, routine, args) in calls {
        let depth =
            depth.checked_sub(1).ok_or_else(|| SqlError::unsupported("an index on a recursive function"))?;
        replaced.push((
            call.clone(),
            inline_to_depth(outer, &body_of(outer, routine, args)?, &mut Vec::new(), depth)?,
        ));
    }
    Ok(with_inlined(scalar, replaced))
}

/// `scalar` with those of its calls replaced that are listed.
pub(crate) fn with_inlined(scalar: &Scalar, calls: &[(Scalar, Scalar)]) -> Scalar {
    scalar.replace(&|part| calls.iter().find(|it| it.0 == *part).map(|it| it.1.clone()))
}

/// Makes the calls that an entry of `index` for `tuple` takes. Without a tuple, those that read no column.
pub(crate) fn call_index_functions(
    cx: &mut Cx<'_>,
    journal: &mut Journal,
    table: &Table,
    index: &Index,
    tuple: Option<&[u8]>,
) -> Run<()> {
    if index.calls.is_empty() {
        return Ok(());
    }
    Env::new(cx).resumably(journal, |env| {
        let read = env.step(|cx, _| {
            let mut row = vec![Value::Null; table.columns.len()];
            tuple.iter().try_for_each(|tuple| {
                read_columns(cx, table, formed_tuple(tuple), index.computed_inputs, &mut row)
            })?;
            Ok(Value::Array(row.into()).into())
        })?;
        let Value::Array(row) = read.value else { unreachable!("it was just read") };
        let mut calls = index.calls.iter().filter(|it| it.0.columns().is_empty() == tuple.is_none());
        calls.try_for_each(|(call, _)| call.eval(&row, env).map(drop))
    })
}
