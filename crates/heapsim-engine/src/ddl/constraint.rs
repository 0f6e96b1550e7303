//! CHECK constraints and foreign keys: defining them, and testing the rows that a table already has.

use std::sync::Arc;

use heapsim_page::BlockNumber;
use heapsim_scenario::{
    ColumnSet, ConstraintDef, Expr, ForeignKeyDef, Frame, LockMode, Name, Requirement, Scope, SqlError,
    SqlResult, Type, Value,
};
use heapsim_storage::access::visible_tids;
use heapsim_storage::heap::read_row;
use heapsim_storage::xact::{CatalogRow, get_snapshot_data};
use heapsim_storage::{
    Check, Constraint, Cx, ForeignKey, Index, IndexColumn, IndexState, LockTag, Run, Table,
};

use super::names::{numbered, object_name};
use super::rows::update_catalog_row;
use super::{catalog_commands, note_redefined};
use crate::exec::{Env, missing_parent};
use crate::nested::with_names;

pub(super) fn column_of(table: &Table, name: &str) -> SqlResult<usize> {
    table.position_of(name).ok_or_else(|| {
        SqlError::new(format!("column \"{name}\" of relation \"{}\" does not exist", table.name))
    })
}

/// Reads some columns of every row, with a snapshot of this moment.
pub(super) fn each_row(
    cx: &mut Cx<'_>,
    table: &Table,
    columns: ColumnSet,
    mut visit: impl FnMut(&mut Cx<'_>, &[Value]) -> SqlResult<()>,
) -> SqlResult<()> {
    let (snapshot, mut row) = (get_snapshot_data(cx), vec![Value::Null; table.scope.len()]);
    for block in (0..cx.end_of(table.file).0).map(BlockNumber) {
        for tid in visible_tids(cx, table, block, &snapshot)? {
            read_row(cx, table, tid, columns, &mut row)?;
            visit(cx, &row)?;
        }
    }
    Ok(())
}

fn has_constraint(table: &Table, name: &str) -> bool {
    table.extras.checks.iter().any(|it| it.name == name)
        || table.extras.foreign_keys.iter().any(|it| it.name == name)
        || table.indexes.iter().any(|it| it.name == name && it.constraint.is_some())
}

fn name_for(cx: &Cx<'_>, table: &Table, given: Option<&Name>, columns: &str, label: &str) -> SqlResult<Name> {
    match given {
        Some(name) if has_constraint(table, name) => Err(SqlError::new(format!(
            "constraint \"{name}\" for relation \"{}\" already exists",
            table.name
        ))),
        Some(name) => Ok(name.clone()),
        None => {
            let is_free = |name: &Name| {
                !has_constraint(table, name)
                    && cx.db.catalog.tables(cx.id).all(|it| !has_constraint(it, name))
            };
            Ok(numbered(label, |label| object_name(&table.name, columns, label), is_free))
        }
    }
}

pub(super) fn validate_check(cx: &mut Cx<'_>, table: &Table, check: &Check) -> SqlResult<()> {
    each_row(cx, table, check.condition.columns(), |cx, row| {
        match check.condition.eval(row, &mut Env::new(cx))? {
            Value::Bool(false) => Err(SqlError::new(format!(
                "check constraint \"{}\" of relation \"{}\" is violated by some row",
                check.name, table.name
            ))),
            _ => Ok(()),
        }
    })
}

fn add_check(cx: &mut Cx<'_>, table: &mut Table, def: &ConstraintDef, condition: &Expr) -> Run<()> {
    let scope = [(table.name.as_str(), &table.scope[..table.columns.len()])];
    let condition = with_names(cx, &Frame::default(), |names| {
        Scope::of(&scope).within(names).bind_condition(condition, "check constraints")
    })?;
    let only = condition.columns().iter().next().filter(|_| condition.columns().len() == 1);
    let name =
        name_for(cx, table, def.name.as_ref(), only.map_or("", |at| &table.columns[at].name), "check")?;
    let check = Check { name, condition };
    update_catalog_row(cx, &table.name, CatalogRow::Class);
    catalog_commands(cx, 1);
    if !def.skips_validation {
        validate_check(cx, table, &check)?;
    }
    table.extras.checks.insert(table.extras.checks.partition_point(|it| it.name < check.name), check);
    Ok(())
}

/// `transformFkeyCheckAttrs`: the index that a foreign key to these columns rests on.
pub(super) fn unique_index_on<'a>(table: &'a Table, columns: &[usize]) -> Option<&'a Arc<Index>> {
    table.indexes.iter().find(|index| {
        let is_usable = index.unique
            && index.state == IndexState::Valid
            && index.predicate.is_none()
            && index.key_count == columns.len();
        is_usable
            && columns.iter().all(|column| index.keys().iter().any(|key| key.table_column() == Some(*column)))
    })
}

/// `RI_Initial_Check`, which locks no row.
pub(super) fn validate_foreign_key(cx: &mut Cx<'_>, child: &Table, key: &ForeignKey) -> SqlResult<()> {
    let parent = cx
        .db
        .catalog
        .table(cx.id, key.parent)
        .filter(|it| it.oid != child.oid)
        .map_or(child.clone(), |it| Table::clone(it));
    let image = |table: &Table, columns: &[usize], row: &[Value]| -> Vec<String> {
        columns
            .iter()
            .map(|&at| (table.columns[at].ty, &row[at]))
            .map(|(ty, value)| ty.format(&ty.equality_key(value)))
            .collect()
    };
    let (mut wanted, mut present) = (Vec::new(), std::collections::BTreeSet::new());
    each_row(cx, child, key.columns.iter().copied().collect(), |_, row| {
        let values: Vec<_> = key.columns.iter().map(|&at| row[at].clone()).collect();
        wanted
            .extend((!values.iter().any(Value::is_null)).then(|| (image(child, &key.columns, row), values)));
        Ok(())
    })?;
    if !wanted.is_empty() {
        each_row(cx, &parent, key.parent_columns.iter().copied().collect(), |_, row| {
            present.extend(
                key.parent_columns
                    .iter()
                    .all(|&at| !row[at].is_null())
                    .then(|| image(&parent, &key.parent_columns, row)),
            );
            Ok(())
        })?;
    }
    wanted
        .iter()
        .find(|it| !present.contains(&it.0))
        .map_or(Ok(()), |it| Err(missing_parent(child, &parent, key, &it.1)))
}

/// `ATAddForeignKeyConstraint`. The referenced table is locked already.
fn add_foreign_key(
    cx: &mut Cx<'_>,
    table: &mut Table,
    def: &ConstraintDef,
    key: &ForeignKeyDef,
) -> SqlResult<()> {
    let parent =
        if key.parent == table.name { table.clone() } else { Table::clone(&*cx.find_table(&key.parent)?) };
    if parent.partition_key.or(table.partition_key).is_some()
        || parent.extras.persistence != table.extras.persistence
    {
        return Err(SqlError::unsupported(
            "a foreign key with a partitioned table, or between tables of different persistence",
        ));
    }
    let positions = |table: &Table, names: &[Name]| -> SqlResult<Vec<_>> {
        let missing = |name| {
            SqlError::new(format!("column \"{name}\" referenced in foreign key constraint does not exist"))
        };
        names.iter().map(|name| table.position_of(name).ok_or_else(|| missing(name))).collect()
    };
    let (columns, mut parent_columns) =
        (positions(table, &key.columns)?, positions(&parent, &key.parent_columns)?);
    if parent_columns.is_empty() {
        let primary = parent.indexes.iter().find(|it| it.constraint == Some(Constraint::PrimaryKey));
        let primary = primary.ok_or_else(|| {
            SqlError::new(format!("there is no primary key for referenced table \"{}\"", parent.name))
        })?;
        parent_columns = primary.keys().iter().filter_map(IndexColumn::table_column).collect();
    } else if unique_index_on(&parent, &parent_columns).is_none() {
        return Err(SqlError::new(format!(
            "there is no unique constraint matching given keys for referenced table \"{}\"",
            parent.name
        )));
    }
    if columns.len() != parent_columns.len() {
        return Err(SqlError::new("number of referencing and referenced columns for foreign key disagree"));
    }
    for (own, other) in columns
        .iter()
        .zip(&parent_columns)
        .map(|(&own, &other)| (table.columns[own].ty.base(), parent.columns[other].ty.base()))
    {
        let is_text = |ty| matches!(ty, Type::Text | Type::Varchar(_));
        if !(own == other || (own.is_integer() && other.is_integer()) || (is_text(own) && is_text(other))) {
            return Err(SqlError::unsupported(format!("a foreign key from {own} to {other}")));
        }
    }
    let name = name_for(cx, table, def.name.as_ref(), &key.columns.join("_"), "fkey")?;
    let &ForeignKeyDef { on_update, on_delete, .. } = key;
    let key = ForeignKey {
        name,
        columns,
        parent: parent.oid,
        parent_columns,
        on_update,
        on_delete,
        is_valid: !def.skips_validation,
    };
    // The constraint and its four triggers.
    catalog_commands(cx, 5);
    note_redefined(cx, parent.file);
    if key.is_valid {
        validate_foreign_key(cx, table, &key)?;
    }
    table.extras.foreign_keys.push(key);
    Ok(())
}

/// Locks the tables that these constraints of the table `own` reference. That comes before anything else, since a wait starts
/// the statement again.
pub(super) fn lock_parents<'a>(
    cx: &mut Cx<'_>,
    own: &str,
    constraints: impl Iterator<Item = &'a ConstraintDef>,
) -> Run<()> {
    for constraint in constraints {
        if let Requirement::ForeignKey(key) = &constraint.requirement
            && key.parent != own
        {
            let parent = cx.find_table(&key.parent).map_err(SqlError::without_position)?;
            cx.lock(LockTag::Table(parent.oid), LockMode::ShareRowExclusive)?;
        }
    }
    Ok(())
}

pub(super) fn add_constraint(cx: &mut Cx<'_>, table: &mut Table, def: &ConstraintDef) -> Run<()> {
    match &def.requirement {
        Requirement::Check(condition) => add_check(cx, table, def, condition),
        Requirement::ForeignKey(key) => Ok(add_foreign_key(cx, table, def, key)?),
    }
}
