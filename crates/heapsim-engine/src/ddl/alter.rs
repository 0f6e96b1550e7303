//! ALTER TABLE.

use heapsim_scenario::{Ident, Storage};
use std::sync::Arc;

use heapsim_scenario::{
    AlterTable, ColumnDef, ColumnSet, ConstraintDef, Frame, LockMode, Name, Reply, Requirement, SqlError,
    SqlResult, TableOptions,
};
use heapsim_storage::xact::CatalogRow;
use heapsim_storage::{Column, Constraint, Cx, LockTag, Run, Table, is_system_column};

use super::cluster::clustering_index;
use super::constraint::{
    add_constraint, column_of, each_row, lock_parents, validate_check, validate_foreign_key,
};
use super::drop::{dependent_keys, dependent_views, drop_dependents, remove_index, remove_sequences};
use super::names::claim_name;
use super::object::add_counter;
use super::partition::attach_partition;
use super::rows::{insert_catalog_row, update_catalog_row};
use super::table::{
    add_key, check_storage, create_toast_table, has_stored_default, multiple_primary_keys, new_column,
    refuse_repeated_column,
};
use super::trigger::{no_such_trigger, with_general_triggers};
use super::{catalog_commands, define_table, open_for_ddl};
use crate::exec::{Cursors, Env, bind_default};
use crate::nested::bind_now;
use crate::plan::leaves_of;

fn merged(old: TableOptions, new: TableOptions) -> TableOptions {
    TableOptions {
        fillfactor: new.fillfactor.or(old.fillfactor),
        autovacuum_enabled: new.autovacuum_enabled.or(old.autovacuum_enabled),
        vacuum_index_cleanup: new.vacuum_index_cleanup.or(old.vacuum_index_cleanup),
        vacuum_truncate: new.vacuum_truncate.or(old.vacuum_truncate),
        user_catalog_table: new.user_catalog_table.or(old.user_catalog_table),
    }
}

/// `AlterTableGetLockLevel`
fn lock_level(action: &AlterTable) -> LockMode {
    match action {
        AlterTable::SetOptions(_)
        | AlterTable::ValidateConstraint(_)
        | AlterTable::ClusterOn(_)
        | AlterTable::AttachPartition(..) => LockMode::ShareUpdateExclusive,
        AlterTable::EnableTrigger(..)
        | AlterTable::AddConstraint(ConstraintDef { requirement: Requirement::ForeignKey(_), .. }) => {
            LockMode::ShareRowExclusive
        }
        _ => LockMode::AccessExclusive,
    }
}

/// Whether a table's partitions get the action too. A key is left out, since its index is passed on.
fn is_inherited(action: &&AlterTable) -> bool {
    use AlterTable::*;
    matches!(
        action,
        SetStorage(..) | AddColumn(_) | AddConstraint(_) | DropColumn(..) | SetDefault(..) | SetNotNull(..)
    )
}

/// Locks the other tables that `action` touches.
fn lock_others(cx: &mut Cx<'_>, table: &Table, action: &AlterTable) -> Run<()> {
    let keys = table.extras.foreign_keys.iter();
    let (others, mode): (Vec<_>, _) = match action {
        AlterTable::AddConstraint(def) => return lock_parents(cx, &table.name, [def].into_iter()),
        AlterTable::AttachPartition(name, _) => {
            (vec![cx.find_table(name).map_err(SqlError::without_position)?.oid], LockMode::AccessExclusive)
        }
        AlterTable::ValidateConstraint(name) => (
            keys.filter(|it| it.name == *name && !it.is_valid).map(|it| it.parent).collect(),
            LockMode::RowShare,
        ),
        AlterTable::DropConstraint(name, _) => {
            (keys.filter(|it| it.name == *name).map(|it| it.parent).collect(), LockMode::AccessExclusive)
        }
        _ => return Ok(()),
    };
    others.into_iter().try_for_each(|it| cx.lock(LockTag::Table(it), mode))
}

pub(super) fn alter_table(cx: &mut Cx<'_>, name: &str, actions: &[AlterTable], cursors: &Cursors) -> Run<()> {
    let mode = actions.iter().map(lock_level).max().unwrap_or(LockMode::AccessExclusive);
    let table = open_for_ddl(cx, name, mode, "ALTER TABLE", cursors)?;
    let partitions = leaves_of(cx, &table, None, mode)?;
    actions.iter().try_for_each(|action| lock_others(cx, &table, action))?;
    if table.partition.is_some()
        && actions.iter().any(|it| matches!(it, AlterTable::AddColumn(_) | AlterTable::DropColumn(..)))
    {
        return Err(SqlError::unsupported("changing the columns of one partition").into());
    }
    partitions
        .into_iter()
        .try_for_each(|partition| apply(cx, partition, actions.iter().filter(is_inherited)))?;
    apply(cx, table, actions.iter())
}

/// What an action with `IF EXISTS` does not find.
fn nothing_to_drop(table: &Table, action: &AlterTable) -> Option<String> {
    match action {
        AlterTable::DropColumn(name, true) if !is_system_column(name) => {
            column_of(table, name).err().map(|it| it.to_string())
        }
        AlterTable::DropConstraint(name, true) => {
            let exists = table.indexes.iter().any(|it| it.name == *name && it.constraint.is_some())
                || table.extras.checks.iter().any(|it| it.name == *name)
                || table.extras.foreign_keys.iter().any(|it| it.name == *name);
            (!exists).then(|| no_such_constraint(table, name))
        }
        _ => None,
    }
}

/// `ATRewriteCatalogs`
fn apply<'a>(
    cx: &mut Cx<'_>,
    mut table: Arc<Table>,
    actions: impl Iterator<Item = &'a AlterTable>,
) -> Run<()> {
    let mut unverified = ColumnSet::EMPTY;
    for action in actions {
        if let Some(problem) = nothing_to_drop(&table, action) {
            cx.reply(Reply::Notice(format!("{problem}, skipping")));
            continue;
        }
        let mut new = Table::clone(&table);
        match action {
            AlterTable::SetOptions(options) => {
                new.options = merged(new.options, *options);
                table.with_toast().for_each(|it| update_catalog_row(cx, &it.name, CatalogRow::Class));
            }
            AlterTable::SetStorage(column, storage) => set_storage(cx, &mut new, column, *storage)?,
            AlterTable::AddColumn(def) => add_column(cx, &mut new, def, &mut unverified)?,
            AlterTable::AddKey(key) => {
                refuse_repeated_column(key)?;
                if key.primary {
                    require_not_null(cx, &mut new, &key.columns, &mut unverified)?;
                    table = define_table(cx, new)?;
                    if table.indexes.iter().any(|index| index.constraint == Some(Constraint::PrimaryKey)) {
                        return Err(multiple_primary_keys(&table.name).into());
                    }
                }
                table = add_key(cx, &table, key)?;
                continue;
            }
            AlterTable::AddConstraint(def) => add_constraint(cx, &mut new, def)?,
            AlterTable::ValidateConstraint(name) => validate_constraint(cx, &mut new, name)?,
            AlterTable::DropConstraint(name, _) => drop_constraint(cx, &mut new, name)?,
            AlterTable::DropColumn(name, _) => drop_column(cx, &mut new, name)?,
            AlterTable::SetDefault(name, default) => {
                let column = &mut new.columns[column_of(&table, name)?];
                column.default.clone_from(default);
                bind_now(cx, &Frame::default(), |scope| bind_default(scope, column))?;
            }
            AlterTable::SetNotNull(name, true) => {
                require_not_null(cx, &mut new, std::slice::from_ref(name), &mut unverified)?
            }
            AlterTable::SetNotNull(name, false) => {
                let position = column_of(&table, name)?;
                if table.indexes.iter().any(|it| {
                    it.constraint == Some(Constraint::PrimaryKey) && it.key_inputs.contains(position)
                }) {
                    return Err(SqlError::new(format!("column \"{name}\" is in a primary key")).into());
                }
                new.columns[position].not_null = false;
            }
            AlterTable::AddIdentity(name, counter) => {
                add_counter(cx, &mut new, column_of(&table, name)?, *counter)?
            }
            AlterTable::EnableTrigger(name, enables) => {
                new = with_general_triggers(&table);
                new.extras
                    .triggers
                    .iter_mut()
                    .find(|it| it.0.name == *name)
                    .ok_or_else(|| no_such_trigger(&table, name))?
                    .1 = *enables;
            }
            AlterTable::ClusterOn(name) => {
                new.extras.clustered_on = Some(clustering_index(cx, &table, name)?.oid)
            }
            AlterTable::Rename(name) => {
                refuse_if_viewed(cx, &table)?;
                claim_name(cx, name, false)?;
                new.name.clone_from(name);
            }
            AlterTable::AttachPartition(name, bound) => attach_partition(cx, &table, name, bound)?,
        }
        new.columns_changed();
        catalog_commands(cx, 1);
        create_toast_table(cx, &mut new)?;
        table = define_table(cx, new)?;
    }
    if !unverified.is_empty() {
        refuse_nulls(cx, &table, unverified)?;
    }
    Ok(())
}

/// A view keeps its query as it was written, and so cannot follow a change of names.
fn refuse_if_viewed(cx: &Cx<'_>, table: &Table) -> SqlResult<()> {
    let mut views = Vec::new();
    dependent_views(cx, "table", &table.name, &[], &mut views);
    if views.is_empty() {
        Ok(())
    } else {
        Err(SqlError::unsupported("renaming a table that a view reads, or changing its columns"))
    }
}

fn no_such_constraint(table: &Table, name: &str) -> String {
    format!("constraint \"{name}\" of relation \"{}\" does not exist", table.name)
}

fn validate_constraint(cx: &mut Cx<'_>, table: &mut Table, name: &str) -> SqlResult<()> {
    if let Some(check) = table.extras.checks.iter().find(|it| it.name == name) {
        return validate_check(cx, table, check);
    }
    let at = table
        .extras
        .foreign_keys
        .iter()
        .position(|it| it.name == name)
        .ok_or_else(|| SqlError::new(no_such_constraint(table, name)))?;
    if !std::mem::replace(&mut table.extras.foreign_keys[at].is_valid, true) {
        validate_foreign_key(cx, table, &table.extras.foreign_keys[at])?;
    }
    Ok(())
}

fn drop_constraint(cx: &mut Cx<'_>, table: &mut Table, name: &str) -> SqlResult<()> {
    if table.partition_key.is_some() {
        return Err(SqlError::unsupported("dropping a constraint of a partitioned table"));
    }
    if let Some(index) = table.indexes.iter().find(|it| it.name == name && it.constraint.is_some()).cloned() {
        let what = format!("constraint {name} on table {}", Ident(&table.name));
        drop_dependents(cx, Some(&what), &dependent_keys(cx, table, Some(&index)), false)?;
        *table = Table::clone(&*remove_index(cx, table, &index)?);
        return Ok(());
    }
    let count = table.extras.checks.extract_if(.., |it| it.name == name).count()
        + table.extras.foreign_keys.extract_if(.., |it| it.name == name).count();
    if count == 0 { Err(SqlError::new(no_such_constraint(table, name))) } else { Ok(()) }
}

/// `ATExecDropColumn`. Tuples keep the column's values until they are updated or rewritten.
fn drop_column(cx: &mut Cx<'_>, table: &mut Table, name: &str) -> SqlResult<()> {
    if is_system_column(name) {
        return Err(SqlError::new(format!("cannot drop system column \"{name}\"")));
    }
    let position = column_of(table, name)?;
    refuse_if_viewed(cx, table)?;
    let is_referenced =
        cx.db.catalog.references_to(cx.id, table.oid).any(|it| it.1.parent_columns.contains(&position));
    let is_key = table.partition_key == Some(position)
        || table.extras.foreign_keys.iter().any(|it| it.columns.contains(&position));
    if is_referenced || is_key || table.indexes.iter().any(|it| it.names_whole_row) {
        return Err(SqlError::unsupported(
            "dropping a column of a foreign key, of a partition key or of an index on the whole row",
        ));
    }
    for index in table.indexes.extract_if(.., |it| it.inputs.contains(position)) {
        catalog_commands(cx, 1 + u32::from(index.constraint.is_some()));
    }
    table.extras.checks.retain(|it| !it.condition.columns().contains(position));
    remove_sequences(cx, table.oid, Some(position))?;
    let column = &mut table.columns[position];
    if column.default.is_some() {
        update_catalog_row(cx, &table.name, CatalogRow::Attribute(position));
    }
    catalog_commands(cx, u32::from(column.not_null) + u32::from(column.default.is_some()));
    update_catalog_row(cx, &table.name, CatalogRow::Attribute(position));
    *column = Column {
        name: format!("........pg.dropped.{}........", position + 1),
        is_dropped: true,
        not_null: false,
        default: None,
        is_always_generated: false,
        ..column.clone()
    };
    Ok(())
}

/// Existing tuples are not rewritten. They read as the default that the column has now.
fn add_column(
    cx: &mut Cx<'_>,
    table: &mut Table,
    def: &ColumnDef,
    unverified: &mut ColumnSet,
) -> SqlResult<()> {
    if table.indexes.iter().any(|index| index.names_whole_row) {
        return Err(SqlError::unsupported("ADD COLUMN on a table with an index on its whole row"));
    }
    if table.position_of(&def.name).is_some() {
        return Err(SqlError::new(format!(
            "column \"{}\" of relation \"{}\" already exists",
            def.name, table.name
        )));
    }
    refuse_if_viewed(cx, table)?;
    let mut column = new_column(cx, def, table.columns.len())?;
    let default = bind_now(cx, &Frame::default(), |scope| bind_default(scope, &column))?;
    if def.counter.is_some() || !default.is_pseudoconstant() {
        return Err(SqlError::unsupported("ADD COLUMN with a volatile default, which rewrites the table"));
    }
    column.missing = default.eval(&[], &mut Env::new(cx))?;
    let position = table.columns.len();
    insert_catalog_row(cx, &table.name, Some(CatalogRow::Attribute(position)));
    update_catalog_row(cx, &table.name, CatalogRow::Class);
    // The default, the value for older tuples and NOT NULL take a command each.
    if column.default.is_some() {
        catalog_commands(cx, 1);
    }
    if has_stored_default(&column) {
        update_catalog_row(cx, &table.name, CatalogRow::Attribute(position));
    }
    if !column.missing.is_null() {
        catalog_commands(cx, 1);
        update_catalog_row(cx, &table.name, CatalogRow::Attribute(position));
    }
    catalog_commands(cx, column.not_null.into());
    if column.not_null && column.missing.is_null() {
        unverified.insert(position);
    }
    table.columns.push(column);
    Ok(())
}

/// Indexes that hold the column as it is follow the table.
fn set_storage(cx: &mut Cx<'_>, table: &mut Table, name: &str, storage: Storage) -> SqlResult<()> {
    if is_system_column(name) {
        return Err(SqlError::new(format!("cannot alter system column \"{name}\"")));
    }
    let position = column_of(table, name)?;
    check_storage(table.columns[position].ty, storage)?;
    table.columns[position].storage = storage;
    update_catalog_row(cx, &table.name, CatalogRow::Attribute(position));
    for index in table.indexes.iter_mut().map(Arc::make_mut) {
        // One that holds it twice has only the first changed.
        if let Some(at) = index.columns.iter().position(|it| it.table_column() == Some(position)) {
            index.columns[at].storage = storage;
            index.lay_out();
            update_catalog_row(cx, &index.name, CatalogRow::Attribute(at));
        }
    }
    Ok(())
}

fn require_not_null(
    cx: &mut Cx<'_>,
    table: &mut Table,
    names: &[Name],
    unverified: &mut ColumnSet,
) -> SqlResult<()> {
    for name in names {
        let position = column_of(table, name)?;
        if !std::mem::replace(&mut table.columns[position].not_null, true) {
            update_catalog_row(cx, &table.name, CatalogRow::Attribute(position));
            catalog_commands(cx, 1);
            unverified.insert(position);
        }
    }
    Ok(())
}

/// The last thing that ALTER TABLE does, after it has built its indexes.
fn refuse_nulls(cx: &mut Cx<'_>, table: &Table, columns: ColumnSet) -> SqlResult<()> {
    each_row(cx, table, columns, |_, row| match columns.iter().find(|&at| row[at].is_null()) {
        Some(at) => Err(SqlError::new(format!(
            "column \"{}\" of relation \"{}\" contains null values",
            table.columns[at].name, table.name
        ))),
        None => Ok(()),
    })
}
