//! REINDEX, and the concurrent ways to replace and to drop an index.

use std::sync::Arc;

use heapsim_page::Oid;
use heapsim_scenario::{Ident, LockMode, ObjectKind, Reply, SqlError, SqlResult};
use heapsim_storage::xact::{commit_transaction, get_current_transaction_id, start_transaction};
use heapsim_storage::{
    Bug, ClassStats, Cx, Index, IndexState, LockTag, Point, RelationRef, Run, SESSION_DEPTH, Table, Wait,
};

use super::concurrent::{ConcurrentBuild, LOCK_MODE, lockers_against};
use super::drop::{
    check_kind, dependent_keys, drop_dependents, refuse_if_required, remove_index, remove_relations,
};
use super::index::{fill_index, index_oid, put_index};
use super::names::choose_index_name;
use super::table::record_new_file;
use super::{catalog_commands, note_redefined, refuse_if_in_use, replace_table};
use crate::exec::{Cursors, Machine, prevent_in_transaction_block};

/// `reindex_index`: the same index in a new file. Only a build that `validates` can vouch for a unique index that is not valid.
pub(super) fn reindex_index(
    cx: &mut Cx<'_>,
    table: &Table,
    old: &Index,
    validates: bool,
) -> SqlResult<Index> {
    let mut index = Index { file: cx.db.storage.create(ClassStats::default()), ..old.clone() };
    record_new_file(cx, &index.name);
    let has_broken_chains =
        fill_index(cx, table, &Index { unique: index.unique && validates, ..index.clone() })?;
    catalog_commands(cx, 1);
    if validates || !index.unique {
        // A chain that is broken for an index that was valid was broken before the index was made, and is known to be.
        // That is not so of a summarizing index, whose keys a HOT update may change, but PostgreSQL 18.6 takes it to be.
        let may_be_new = index.is_summarizing() && !cx.rules.has_bug(Bug::BrinSummarySkipsHotUpdated);
        if !has_broken_chains {
            index.usable_after = None;
        } else if index.state != IndexState::Valid || may_be_new || cx.model().reindex_checks_xmin(cx.probe) {
            index.usable_after = Some(get_current_transaction_id(cx));
        }
        index.state = IndexState::Valid;
    }
    Ok(index)
}

/// `reindex_relation`: it locks each index when its turn comes, and may wait there with earlier ones already rebuilt.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Reindex {
    table: Oid,
    /// The indexes that are left, last first.
    left: Vec<Oid>,
}

impl Reindex {
    pub(crate) fn run(&mut self, cx: &mut Cx<'_>, cursors: &Cursors) -> Run<()> {
        while let Some(&oid) = self.left.last() {
            // Only one open transaction can change a table's definition here, so another's REINDEX is waited for first.
            let locked = if cx.db.catalog.is_being_changed(cx.id, self.table) { self.left.len() } else { 1 };
            self.left
                .iter()
                .rev()
                .take(locked)
                .try_for_each(|it| cx.lock(LockTag::Table(*it), LockMode::AccessExclusive))?;
            let table = cx.db.catalog.table(cx.id, self.table).expect("it is locked").clone();
            let new = with_rebuilt(cx, &table, oid, cursors)?;
            replace_table(cx, new)?;
            self.left.pop();
        }
        Ok(())
    }
}

/// `table` with one of its indexes rebuilt, or its TOAST table's.
fn with_rebuilt(cx: &mut Cx<'_>, table: &Arc<Table>, oid: Oid, cursors: &Cursors) -> SqlResult<Table> {
    let mut new = Table::clone(table);
    let Some(index) = new.indexes.iter_mut().find(|it| it.oid == oid) else {
        let toast = table.toast.as_ref().expect("the index is one of the two tables'");
        return Ok(Table { toast: Some(with_rebuilt(cx, toast, oid, cursors)?.into()), ..new });
    };
    refuse_if_in_use(
        cx,
        &RelationRef::Index(table.clone(), index.clone()),
        &index.name,
        "REINDEX INDEX",
        cursors,
    )?;
    *index = reindex_index(cx, table, index, true)?.into();
    note_redefined(cx, table.file);
    new.indexes_changed();
    Ok(new)
}

pub(super) fn reindex(
    cx: &mut Cx<'_>,
    name: &str,
    is_table: bool,
    concurrently: bool,
) -> Run<Option<Machine>> {
    let named = cx.find_relation(name).map_err(SqlError::without_position)?;
    let (table, only) = match (&named, is_table) {
        (RelationRef::Table(table), true) => (table, None),
        (RelationRef::Index(table, index), false) => (table, Some(index.oid)),
        (_, true) => {
            return Err(SqlError::new(format!("\"{name}\" is not a table or materialized view")).into());
        }
        (_, false) => return Err(SqlError::new(format!("\"{name}\" is not an index")).into()),
    };
    if table.partition_key.is_some() || table.is_toast {
        return Err(SqlError::unsupported("REINDEX of a partitioned table or a TOAST table").into());
    }
    let wanted = |index: &Index| only.is_none_or(|it| it == index.oid);
    if concurrently {
        prevent_in_transaction_block(cx, "REINDEX CONCURRENTLY")?;
    }
    if concurrently && table.extras.owner.is_none() {
        cx.lock(LockTag::Table(table.oid), LOCK_MODE)?;
        return Ok(ConcurrentDdl::replacing(cx, table, only)?.map(|it| Machine::Concurrent(it.into())));
    }
    cx.lock(LockTag::Table(table.oid), LockMode::Share)?;
    if table.indexes.is_empty() && table.toast.is_none() {
        cx.reply(Reply::Notice(format!("table \"{name}\" has no indexes to reindex")));
    }
    let indexes = table.toast.iter().chain([table]).flat_map(|it| &it.indexes).filter(|it| wanted(it));
    Ok(Some(Machine::Reindex(Reindex { table: table.oid, left: indexes.rev().map(|it| it.oid).collect() })))
}

pub(super) fn drop_index_concurrently(
    cx: &mut Cx<'_>,
    name: &str,
    if_exists: bool,
) -> Run<Option<ConcurrentDdl>> {
    prevent_in_transaction_block(cx, "DROP INDEX CONCURRENTLY")?;
    check_kind(cx, ObjectKind::Index, name)?;
    let (table, index) = match cx.db.catalog.find(cx.id, name) {
        Some(RelationRef::Index(table, _)) if table.partition_key.is_some() => {
            return Err(
                SqlError::new(format!("cannot drop partitioned index \"{name}\" concurrently")).into()
            );
        }
        Some(RelationRef::Index(table, index)) if table.extras.owner.is_none() => (table, index),
        _ => {
            return remove_relations(
                cx,
                ObjectKind::Index,
                &[name.into()],
                (if_exists, false),
                &Cursors::default(),
            )
            .map(|()| None);
        }
    };
    // The index may be gone after a wait, so the wait is for a lock that ends with the transaction.
    cx.lock(LockTag::Table(table.oid), LOCK_MODE)?;
    cx.try_lock_at(LockTag::Table(table.oid), LOCK_MODE, SESSION_DEPTH);
    refuse_if_required(&table, &index)?;
    drop_dependents(
        cx,
        Some(&format!("index {}", Ident(name))),
        &dependent_keys(cx, &table, Some(&index)),
        false,
    )?;
    put_index(cx, &table, Index { state: index.state.min(IndexState::Ready), ..Index::clone(&index) })?;
    Ok(Some(ConcurrentDdl {
        table: table.oid,
        old: Some(vec![index.oid]),
        are_dead: false,
        stage: Stage::Retire(None),
    }))
}

#[derive(Clone, Debug, Hash)]
enum Stage {
    Build(Box<ConcurrentBuild>),
    /// `index_drop`: the old indexes' last change of state is being committed, or those who may not know of it are being outlasted.
    Retire(Option<Vec<Wait>>),
}

/// A statement that changes a table's indexes over several transactions. It holds a lock that keeps other DDL out.
#[derive(Clone, Debug, Hash)]
pub(crate) struct ConcurrentDdl {
    table: Oid,
    /// The indexes that are to go, unless it only creates one.
    old: Option<Vec<Oid>>,
    are_dead: bool,
    stage: Stage,
}

impl ConcurrentDdl {
    pub(super) fn building(build: ConcurrentBuild) -> Self {
        Self { table: build.table.oid, old: None, are_dead: false, stage: Stage::Build(build.into()) }
    }

    /// `ReindexRelationConcurrently`, of `only` one index or of all that are valid.
    fn replacing(cx: &mut Cx<'_>, table: &Arc<Table>, only: Option<Oid>) -> SqlResult<Option<Self>> {
        let toast = table.toast.as_ref().filter(|_| only.is_none());
        if toast.is_some_and(|it| cx.end_of(it.file).0 > 0) {
            return Err(SqlError::unsupported("REINDEX TABLE CONCURRENTLY with values in the TOAST table"));
        }
        let (mut old, mut copies) = (Vec::new(), Vec::new());
        for index in table.indexes.iter().filter(|it| only.is_none_or(|oid| oid == it.oid)) {
            if only.is_none() && index.state != IndexState::Valid {
                let hint = "HINT:  Use DROP INDEX or REINDEX INDEX.";
                cx.reply(Reply::Warning(format!(
                    "skipping reindex of invalid index \"public.{}\"\n{hint}",
                    index.name
                )));
                continue;
            }
            let name = choose_index_name(cx, &index.name, std::iter::empty(), "ccnew");
            let file = cx.db.storage.create(ClassStats::default());
            old.push(index.oid);
            copies.push(Index {
                oid: index_oid(file),
                name,
                file,
                constraint: None,
                usable_after: None,
                ..Index::clone(index)
            });
        }
        if old.is_empty() && toast.is_none() {
            cx.reply(Reply::Notice(format!(
                "table \"{}\" has no indexes that can be reindexed concurrently",
                table.name
            )));
            return Ok(None);
        }
        let build = ConcurrentBuild::of(cx, table.clone(), copies, toast.is_some())?;
        cx.try_lock_at(LockTag::Table(table.oid), LOCK_MODE, SESSION_DEPTH);
        Ok(Some(Self {
            table: table.oid,
            old: Some(old),
            are_dead: false,
            stage: Stage::Build(build.into()),
        }))
    }

    fn find(&self, cx: &Cx<'_>, index: Oid) -> (Arc<Table>, Index) {
        let table = cx.db.catalog.table(cx.id, self.table).expect("it is locked");
        (
            table.clone(),
            Index::clone(table.indexes.iter().find(|it| it.oid == index).expect("its table is locked")),
        )
    }

    /// `index_concurrently_swap`: the new index takes the name of the old, which is no longer valid.
    fn swap(&self, cx: &mut Cx<'_>, old: Oid, new: Oid) -> SqlResult<()> {
        let ((_, new), (table, old)) = (self.find(cx, new), self.find(cx, old));
        let retired = choose_index_name(cx, &old.name, std::iter::empty(), "ccold");
        let mut table = Table::clone(&*put_index(
            cx,
            &table,
            Index { name: old.name.clone(), constraint: old.constraint, ..new },
        )?);
        table.extras.clustered_on =
            table.extras.clustered_on.map(|it| if it == old.oid { new.oid } else { it });
        put_index(
            cx,
            &table,
            Index { name: retired, constraint: None, state: old.state.min(IndexState::Ready), ..old },
        )
        .map(drop)
    }

    pub(crate) fn run(&mut self, cx: &mut Cx<'_>) -> Run<()> {
        let tag = LockTag::Table(self.table);
        loop {
            self.stage = match &mut self.stage {
                Stage::Build(build) => {
                    build.run(cx)?;
                    let new: Vec<_> = build.new_indexes().map(|it| it.oid).collect();
                    let Some(old) = &self.old else { break };
                    old.iter().zip(new).try_for_each(|(old, new)| self.swap(cx, *old, new))?;
                    catalog_commands(cx, 0);
                    Stage::Retire(None)
                }
                Stage::Retire(None) => {
                    commit_transaction(cx)?;
                    start_transaction(cx);
                    Stage::Retire(Some(lockers_against(cx, tag, LockMode::AccessExclusive)))
                }
                Stage::Retire(Some(waits)) => {
                    waits.iter().try_for_each(|wait| cx.wait(*wait))?;
                    cx.pause(Point::BuildPhase)?;
                    catalog_commands(cx, 0);
                    let are_dead = std::mem::replace(&mut self.are_dead, true);
                    for oid in self.old.iter().flatten() {
                        let (table, index) = self.find(cx, *oid);
                        match are_dead {
                            true => remove_index(cx, &table, &index)?,
                            false => put_index(cx, &table, Index { state: IndexState::Dead, ..index })?,
                        };
                    }
                    if are_dead {
                        break;
                    }
                    Stage::Retire(None)
                }
            };
        }
        // The session's lock goes before the commit. A weak one stands in for the lock on the row of `pg_index`, and keeps other
        // DDL out until then.
        cx.lock(tag, LockMode::AccessShare)?;
        cx.unlock(tag, LOCK_MODE);
        Ok(())
    }
}
