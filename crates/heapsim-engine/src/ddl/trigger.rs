//! CREATE TRIGGER and DROP TRIGGER.
//!
//! A BEFORE UPDATE trigger whose function only assigns to `NEW` is kept as that list, which the oracle and a remote heap can
//! follow. As soon as a table has any other, all of its triggers are run as functions.

use heapsim_scenario::{LockMode, Operation, Reply, SqlError, TriggerDef};
use heapsim_storage::xact::CatalogRow;
use heapsim_storage::{Cx, Run, Table, Trigger};

use super::rows::update_catalog_row;
use super::{catalog_commands, define_table};
use crate::nested::trigger_routine;

/// `table` with all its triggers in the general form.
pub(super) fn with_general_triggers(table: &Table) -> Table {
    let mut table = table.clone();
    for Trigger { name, function } in std::mem::take(&mut table.triggers) {
        let trigger = TriggerDef {
            name,
            is_before: true,
            operations: vec![Operation::Update],
            for_each_row: true,
            when: None,
            function,
        };
        table.extras.triggers.push((trigger, true));
    }
    table
}

pub(super) fn create_trigger(cx: &mut Cx<'_>, table: &str, trigger: &TriggerDef) -> Run<()> {
    cx.find_table(table).map_err(SqlError::without_position)?;
    let old = cx.open_table(table, LockMode::ShareRowExclusive)?;
    let (mut table, name) = (with_general_triggers(&old), &trigger.name);
    trigger_routine(cx, &trigger.function)?;
    if table.partition_key.is_some() && trigger.for_each_row {
        return Err(SqlError::unsupported("row triggers on a partitioned table").into());
    }
    let Err(place) = table.extras.triggers.binary_search_by(|it| it.0.name.cmp(name)) else {
        return Err(SqlError::new(format!(
            "trigger \"{name}\" for relation \"{}\" already exists",
            table.name
        ))
        .into());
    };
    table.extras.triggers.insert(place, (trigger.clone(), true));
    if table.extras.triggers.len() == 1 {
        update_catalog_row(cx, &table.name, CatalogRow::Class);
        catalog_commands(cx, 1);
    }
    let is_list = trigger.is_before
        && trigger.for_each_row
        && trigger.operations == [Operation::Update]
        && trigger.when.is_none();
    if is_list && old.extras.triggers.is_empty() && cx.db.catalog.function(cx.id, &trigger.function).is_some()
    {
        table.triggers = table
            .extras
            .triggers
            .drain(..)
            .map(|(it, _)| Trigger { name: it.name, function: it.function })
            .collect();
    }
    catalog_commands(cx, 1);
    Ok(define_table(cx, table).map(drop)?)
}

pub(super) fn no_such_trigger(table: &Table, name: &str) -> SqlError {
    SqlError::new(format!("trigger \"{name}\" for table \"{}\" does not exist", table.name))
}

pub(super) fn drop_trigger(cx: &mut Cx<'_>, table: &str, name: &str, if_exists: bool) -> Run<()> {
    cx.find_table(table).map_err(SqlError::without_position)?;
    let mut table = Table::clone(&*cx.open_table(table, LockMode::AccessExclusive)?);
    let count = table.triggers.extract_if(.., |it| it.name == name).count()
        + table.extras.triggers.extract_if(.., |it| it.0.name == name).count();
    match (count, if_exists) {
        (0, false) => return Err(no_such_trigger(&table, name).into()),
        (0, true) => cx.reply(Reply::Notice(format!(
            "trigger \"{name}\" for relation \"{}\" does not exist, skipping",
            table.name
        ))),
        _ => {
            catalog_commands(cx, 1);
            define_table(cx, table)?;
        }
    }
    Ok(())
}
