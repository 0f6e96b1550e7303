//! Routines, sequences and views.

use std::sync::Arc;

use heapsim_scenario::{
    Counter, Expr, Frame, Ident, Name, Nested, Reply, Routine, Scalar, Select, SequenceOptions, SqlError,
    SqlResult, TriggerFunction, Type,
};
use heapsim_storage::xact::TBlockState;
use heapsim_storage::{Cx, Object, Run, Sequence, SequenceState, Table, View};

use super::constraint::column_of;
use super::drop::{Dependent, drop_dependents};
use super::names::{choose_index_name, claim_name};
use super::trigger::with_general_triggers;
use super::{catalog_commands, catalog_mut, define_table};
use crate::nested::{describe, renamed, routines_named, with_names};
use crate::sequence::{find_sequence, set_state, state_of};

pub(super) fn put_object(cx: &mut Cx<'_>, object: Object, drops: bool) -> SqlResult<()> {
    if object.as_relation().is_some() {
        cx.refuse_with_wal("sequences and views")?;
    }
    let (id, depth) = (cx.id, cx.session.txn.depth());
    catalog_commands(cx, 1);
    catalog_mut(cx).put_object(id, depth, object, drops)
}

fn put_function(cx: &mut Cx<'_>, name: &str, function: Option<Arc<TriggerFunction>>) -> SqlResult<()> {
    let (id, depth) = (cx.id, cx.session.txn.depth());
    catalog_commands(cx, 1);
    catalog_mut(cx).put_function(id, depth, name, function)
}

fn already_exists(name: &str) -> SqlError {
    SqlError::new(format!("function \"{name}\" already exists with same argument types"))
}

pub(super) fn create_function(cx: &mut Cx<'_>, function: &TriggerFunction) -> SqlResult<()> {
    let name = &function.name;
    if routines_named(&cx.db.catalog, cx.id, name).iter().any(|it| it.inputs.is_empty()) {
        return create_routine(cx, &function.as_routine().into(), function.or_replace);
    }
    if !function.or_replace && cx.db.catalog.function(cx.id, name).is_some() {
        return Err(already_exists(name));
    }
    put_function(cx, name, Some(Arc::new(function.clone())))
}

pub(super) fn create_routine(cx: &mut Cx<'_>, routine: &Arc<Routine>, or_replace: bool) -> SqlResult<()> {
    let name = &routine.name;
    let simple = cx
        .db
        .catalog
        .function(cx.id, name)
        .filter(|_| routine.inputs.is_empty())
        .map(|it| Arc::new(it.as_routine()));
    let earlier = routines_named(&cx.db.catalog, cx.id, name)
        .into_iter()
        .find(|it| it.input_types() == routine.input_types());
    match earlier.or(simple.clone()) {
        Some(_) if !or_replace => return Err(already_exists(name)),
        Some(it) if (it.ty, it.kind, &it.outputs) != (routine.ty, routine.kind, &routine.outputs) => {
            let hint = format!("Use DROP FUNCTION {} first.", it.signature());
            return Err(SqlError::new("cannot change return type of existing function").with_hint(hint));
        }
        Some(it) if is_in_an_index(cx, &it) => {
            return Err(SqlError::unsupported("replacing a function that an index calls"));
        }
        _ => {}
    }
    if simple.is_some() {
        let users: Vec<_> = cx
            .db
            .catalog
            .tables(cx.id)
            .filter(|it| it.triggers.iter().any(|it| it.function == *name))
            .cloned()
            .collect();
        users.iter().try_for_each(|table| define_table(cx, with_general_triggers(table)).map(drop))?;
        put_function(cx, name, None)?;
    }
    put_object(cx, Object::Routine(routine.clone()), false)
}

fn is_in_an_index(cx: &Cx<'_>, routine: &Routine) -> bool {
    let mut calls = cx.db.catalog.tables(cx.id).flat_map(|it| &it.indexes).flat_map(|it| &it.calls);
    calls.any(|it| matches!(&it.0, Scalar::Nested { callee, .. } if matches!(&**callee, Nested::Routine(it) if **it == *routine)))
}

pub(super) fn drop_routine(
    cx: &mut Cx<'_>,
    name: &str,
    types: Option<&[Type]>,
    if_exists: bool,
    cascade: bool,
) -> SqlResult<()> {
    let simple = cx.db.catalog.function(cx.id, name).map(|it| Arc::new(it.as_routine()));
    let mut found = routines_named(&cx.db.catalog, cx.id, name);
    found.extend(simple.clone());
    found.retain(|it| {
        types.is_none_or(|types| it.inputs.iter().map(|it| it.ty.base()).eq(types.iter().map(|it| it.base())))
    });
    let listed: Vec<_> = types.into_iter().flatten().map(|it| it.sql_name()).collect();
    let missing = format!("function {name}({}) does not exist", listed.join(", "));
    let routine = match &found[..] {
        [] if if_exists => {
            cx.reply(Reply::Notice(format!("{missing}, skipping")));
            return Ok(());
        }
        [] => return Err(SqlError::new(missing)),
        [only] if is_in_an_index(cx, only) => {
            return Err(SqlError::unsupported("dropping a function that an index calls"));
        }
        [only] => only,
        _ => {
            return Err(SqlError::new(format!("function name \"{name}\" is not unique"))
                .with_hint("Specify the argument list to select the function unambiguously."));
        }
    };
    let (shown, mut dependencies) = (format!("function {}", routine.signature()), Vec::new());
    for table in cx.db.catalog.tables(cx.id).filter(|_| routine.inputs.is_empty()) {
        for (trigger, _) in
            with_general_triggers(table).extras.triggers.into_iter().filter(|it| it.0.function == name)
        {
            let text = format!("trigger {} on table {}", trigger.name, Ident(&table.name));
            dependencies.push((Dependent::Trigger(table.oid, trigger.name), text, shown.clone()));
        }
    }
    drop_dependents(cx, Some(&shown), &dependencies, cascade)?;
    if simple.as_ref() == Some(routine) {
        put_function(cx, name, None)
    } else {
        put_object(cx, Object::Routine(routine.clone()), true)
    }
}

fn range_of(ty: Type) -> SqlResult<(i64, i64)> {
    match ty {
        Type::Int2 => Ok((i16::MIN.into(), i16::MAX.into())),
        Type::Int4 => Ok((i32::MIN.into(), i32::MAX.into())),
        Type::Int8 => Ok((i64::MIN, i64::MAX)),
        _ => Err(SqlError::new("sequence type must be smallint, integer, or bigint")),
    }
}

/// `init_params`: checks a sequence's options against each other, and stores it.
fn put_sequence(cx: &mut Cx<'_>, mut sequence: Sequence, options: &SequenceOptions) -> SqlResult<()> {
    let Sequence { start, increment, min, max, .. } = sequence;
    let problem = match () {
        () if increment == 0 => Some("INCREMENT must not be zero".into()),
        () if min >= max => Some(format!("MINVALUE ({min}) must be less than MAXVALUE ({max})")),
        () if start < min => Some(format!("START value ({start}) cannot be less than MINVALUE ({min})")),
        () if start > max => Some(format!("START value ({start}) cannot be greater than MAXVALUE ({max})")),
        () => None,
    };
    problem.map_or(Ok(()), |it| Err(SqlError::new(it)))?;
    if let Some((table, column)) = &options.owned_by {
        let table = cx.find_table(table).map_err(SqlError::without_position)?;
        sequence.owned_by = Some((table.oid, column_of(&table, column)?));
    }
    put_object(cx, Object::Sequence(sequence), false)
}

/// `DefineSequence`. That of a `column` is dropped with it.
pub(super) fn define_sequence(
    cx: &mut Cx<'_>,
    name: &str,
    options: &SequenceOptions,
    column: Option<(&Table, usize)>,
) -> SqlResult<()> {
    let (ty, increment) = (options.ty.unwrap_or(Type::Int8), options.increment.unwrap_or(1));
    let (least, most) = range_of(ty)?;
    let (min, max) = (
        options.min.unwrap_or(if increment > 0 { 1 } else { least }),
        options.max.unwrap_or(if increment > 0 { most } else { -1 }),
    );
    let sequence = Sequence {
        oid: catalog_mut(cx).new_oid(),
        name: name.into(),
        ty,
        start: options.start.unwrap_or(if increment > 0 { min } else { max }),
        increment,
        min,
        max,
        cycle: options.cycle.unwrap_or(false),
        owned_by: column.map(|(table, at)| (table.oid, at)),
        owner: column.and_then(|it| it.0.extras.owner),
    };
    put_sequence(cx, sequence, options)
}

/// Gives the column at `position` a sequence of its own, and the default that draws from it.
pub(super) fn add_counter(
    cx: &mut Cx<'_>,
    table: &mut Table,
    position: usize,
    counter: Counter,
) -> SqlResult<()> {
    let ty = table.columns[position].ty;
    range_of(ty).map_err(|_| SqlError::new("identity column type must be smallint, integer, or bigint"))?;
    let name = choose_index_name(cx, &table.name, [table.columns[position].name.as_str()].into_iter(), "seq");
    define_sequence(
        cx,
        &name,
        &SequenceOptions { ty: Some(ty), ..SequenceOptions::default() },
        Some((table, position)),
    )?;
    catalog_commands(cx, 1);
    let column = &mut table.columns[position];
    column.default = Some(Expr::call("nextval", vec![Expr::text(Ident(&name).to_string())]));
    column.is_always_generated = counter == Counter::Always;
    Ok(())
}

pub(super) fn alter_sequence(cx: &mut Cx<'_>, name: &str, options: &SequenceOptions) -> SqlResult<()> {
    let old = find_sequence(cx, name)?;
    let mut state = state_of(cx, &old);
    if options.ty.is_some() || (options.restart.is_some() && cx.session.txn.block == TBlockState::Explicit) {
        return Err(SqlError::unsupported(
            "changing a sequence's type, or restarting one in a transaction block",
        ));
    }
    let new = Sequence {
        start: options.start.unwrap_or(old.start),
        increment: options.increment.unwrap_or(old.increment),
        min: options.min.unwrap_or(old.min),
        max: options.max.unwrap_or(old.max),
        cycle: options.cycle.unwrap_or(old.cycle),
        ..old
    };
    if let Some(value) = options.restart {
        state = SequenceState { last: value.unwrap_or(new.start), is_called: false, logged: 0 };
    }
    put_sequence(cx, new.clone(), options)?;
    set_state(cx, &new, state);
    Ok(())
}

/// `DefineView`
pub(super) fn define_view(
    cx: &mut Cx<'_>,
    name: &Name,
    or_replace: bool,
    columns: &[Name],
    query: &Select,
) -> Run<()> {
    let described = with_names(cx, &Frame::default(), |names| describe(names, query))?;
    if columns.len() > described.len() {
        return Err(SqlError::new("CREATE VIEW specifies more column names than columns").into());
    }
    let columns: Vec<_> = renamed(&described, columns, "")?.iter().map(|it| it.name.clone()).collect();
    if let Some((_, name)) = columns.iter().enumerate().find(|(at, name)| columns[..*at].contains(name)) {
        return Err(SqlError::new(format!("column \"{name}\" specified more than once")).into());
    }
    let oid = match cx.db.catalog.pageless(cx.id, name) {
        Some(Object::View(view)) if or_replace => view.oid,
        _ => claim_name(cx, name, false).map(|_| catalog_mut(cx).new_oid())?,
    };
    catalog_commands(cx, 1);
    Ok(put_object(
        cx,
        Object::View(View {
            oid,
            name: name.clone(),
            columns,
            query: heapsim_scenario::ViewQuery(query.clone().into()),
        }),
        false,
    )?)
}
