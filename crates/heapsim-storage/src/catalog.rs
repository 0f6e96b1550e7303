//! The catalog: which tables and functions exist, for whom.
//!
//! DDL is transactional. Each object has a committed definition, and a stack of newer ones that only the
//! backend making them can see. The catalog has no pages, so nothing here is pruned or hinted.

use crate::{ForeignKey, Object};
use std::sync::Arc;

use heapsim_page::Oid;
use heapsim_scenario::{Assignment, SqlError, SqlResult, TriggerFunction};

use crate::{BackendId, FileId, Index, Table};

const FIRST_NORMAL_OID: u32 = 16384;

#[derive(Clone, Debug, Hash)]
struct Versions<T> {
    committed: Option<Arc<T>>,
    /// Definitions by `owner`, each with the savepoint depth that made it. `None` is a DROP.
    pending: Vec<(usize, Option<Arc<T>>)>,
    owner: BackendId,
}

impl<T> Versions<T> {
    fn seen_by(&self, backend: BackendId) -> Option<&Arc<T>> {
        match self.pending.last() {
            Some((_, newest)) if self.owner == backend => newest.as_ref(),
            _ => self.committed.as_ref(),
        }
    }

    /// Every definition that may yet be the one that stays, newest first.
    fn all(&self) -> impl Iterator<Item = &Arc<T>> {
        self.pending.iter().rev().filter_map(|(_, it)| it.as_ref()).chain(&self.committed)
    }
}

#[derive(Clone, Debug, Hash)]
struct Objects<T>(Vec<Versions<T>>);

impl<T> Objects<T> {
    fn seen_by(&self, backend: BackendId) -> impl Iterator<Item = &Arc<T>> {
        self.0.iter().filter_map(move |versions| versions.seen_by(backend))
    }

    /// Replaces the object that `is_it` picks out, or adds one.
    fn put(
        &mut self,
        by: BackendId,
        depth: usize,
        is_it: impl Fn(&T) -> bool,
        new: Option<Arc<T>>,
    ) -> SqlResult<()> {
        let Some(versions) = self.0.iter_mut().find(|versions| versions.all().any(|it| is_it(it))) else {
            self.0.push(Versions { committed: None, pending: vec![(depth, new)], owner: by });
            return Ok(());
        };
        if !versions.pending.is_empty() && versions.owner != by {
            return Err(SqlError::unsupported("two open transactions changing the definition of one object"));
        }
        versions.owner = by;
        versions.pending.push((depth, new));
        Ok(())
    }

    fn settle(&mut self, backend: BackendId, ending: Ending) {
        for versions in self.0.iter_mut().filter(|versions| versions.owner == backend) {
            match ending {
                Ending::Commit => {
                    if let Some((_, newest)) = versions.pending.drain(..).next_back() {
                        versions.committed = newest;
                    }
                }
                Ending::Release(depth) => {
                    versions.pending.iter_mut().for_each(|it| it.0 = it.0.min(depth - 1))
                }
                Ending::Rollback(depth) => versions.pending.retain(|(made_at, _)| *made_at < depth),
            }
        }
        self.0.retain(|versions| versions.committed.is_some() || !versions.pending.is_empty());
    }
}

/// How some levels of a transaction end. The transaction itself has depth 1.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Ending {
    Commit,
    /// The savepoints from this depth on become part of the level above.
    Release(usize),
    /// Everything from this depth on is undone.
    Rollback(usize),
}

/// A table or an index, found by name.
#[derive(Clone, Debug)]
pub enum RelationRef {
    /// A table.
    Table(Arc<Table>),
    /// An index, with its table.
    Index(Arc<Table>, Arc<Index>),
}

impl RelationRef {
    /// The table, or the index's table.
    pub fn table(&self) -> &Arc<Table> {
        let (Self::Table(table) | Self::Index(table, _)) = self;
        table
    }

    /// The relation's own storage.
    pub fn file(&self) -> FileId {
        match self {
            Self::Table(table) => table.file,
            Self::Index(_, index) => index.file,
        }
    }
}

/// Every table and function, and the other objects.
#[derive(Clone, Debug, Hash)]
pub struct Catalog {
    tables: Objects<Table>,
    functions: Objects<TriggerFunction>,
    others: Objects<Object>,
    next_oid: u32,
    version: u64,
}

impl Catalog {
    pub(crate) fn new() -> Self {
        Self {
            tables: Objects(Vec::new()),
            functions: Objects(Vec::new()),
            others: Objects(Vec::new()),
            next_oid: FIRST_NORMAL_OID,
            version: 0,
        }
    }

    /// A number that changes whenever a definition does.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// The committed tables, oldest first.
    pub fn committed_tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.tables.0.iter().filter_map(|versions| versions.committed.as_ref())
    }

    /// Every definition that someone sees or that a rollback may bring back. Those of one table come
    /// newest first.
    pub fn all_definitions(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.tables.0.iter().flat_map(Versions::all)
    }

    /// The backend whose open transaction made the index in `file`.
    pub fn uncommitted_builder(&self, file: FileId) -> Option<BackendId> {
        let has_it = |table: &Arc<Table>| table.files().any(|it| it == file);
        let versions = self.tables.0.iter().find(|it| it.all().any(has_it))?;
        (!versions.committed.iter().any(has_it)).then_some(versions.owner)
    }

    /// `GetNewOidWithIndex`
    pub fn new_oid(&mut self) -> Oid {
        self.next_oid += 1;
        Oid(self.next_oid - 1)
    }

    /// The tables as `backend` sees them.
    pub fn tables(&self, backend: BackendId) -> impl Iterator<Item = &Arc<Table>> {
        self.tables.seen_by(backend).filter(move |table| table.extras.owner.is_none_or(|it| it == backend))
    }

    /// The relation that `backend` knows by `name`.
    pub fn find(&self, backend: BackendId, name: &str) -> Option<RelationRef> {
        let name = name.strip_prefix("pg_toast.").unwrap_or(name);
        let named = |table: &Arc<Table>| {
            if table.name == name {
                return Some(RelationRef::Table(table.clone()));
            }
            let index = table.indexes.iter().find(|index| index.name == name)?;
            Some(RelationRef::Index(table.clone(), index.clone()))
        };
        if name.starts_with("pg_toast_") {
            return self.tables(backend).filter_map(|table| table.toast.as_ref()).find_map(named);
        }
        // A temporary relation hides a permanent one.
        let temporary = self.tables(backend).filter(|it| it.extras.owner.is_some());
        temporary.chain(self.tables(backend)).find_map(named)
    }

    /// The table with this oid.
    pub fn table(&self, backend: BackendId, oid: Oid) -> Option<&Arc<Table>> {
        self.tables(backend).find(|table| table.oid == oid)
    }

    /// The foreign keys that reference the table `parent`, each with its own table.
    pub fn references_to(
        &self,
        backend: BackendId,
        parent: Oid,
    ) -> impl Iterator<Item = (&Arc<Table>, &ForeignKey)> {
        let keys = self
            .tables(backend)
            .flat_map(|table| table.extras.foreign_keys.iter().map(move |key| (table, key)));
        keys.filter(move |(_, key)| key.parent == parent)
    }

    /// The routines, sequences and views as `backend` sees them.
    pub fn objects(&self, backend: BackendId) -> impl Iterator<Item = &Arc<Object>> {
        self.others.seen_by(backend).filter(move |it| !matches!(&***it, Object::Sequence(it) if it.owner.is_some_and(|owner| owner != backend)))
    }

    /// Every definition of each of those, committed or not.
    pub fn all_objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.others.0.iter().flat_map(Versions::all)
    }

    /// The sequence or view that `backend` knows by `name`.
    pub fn pageless(&self, backend: BackendId, name: &str) -> Option<&Object> {
        self.objects(backend).map(|it| &**it).find(|it| it.as_relation().is_some_and(|it| it.1 == name))
    }

    /// Defines or redefines `object`, or with `drops` drops it.
    pub fn put_object(&mut self, by: BackendId, depth: usize, object: Object, drops: bool) -> SqlResult<()> {
        self.version += 1;
        let object = Arc::new(object);
        self.others.put(by, depth, |it| it.is_same_as(&object), (!drops).then(|| object.clone()))
    }

    /// Whether another transaction has made a relation called `name` and not committed.
    pub fn is_claimed(&self, backend: BackendId, name: &str) -> bool {
        let others = self.tables.0.iter().filter(|versions| versions.owner != backend);
        let mut pending =
            others.flat_map(|versions| &versions.pending).filter_map(|(_, table)| table.as_ref());
        pending
            .by_ref()
            .filter(|it| it.extras.owner.is_none())
            .any(|table| table.name == name || table.indexes.iter().any(|index| index.name == name))
    }

    /// The tables that `backend` would define or drop by committing.
    pub(crate) fn pending_tables(&self, backend: BackendId) -> Vec<(Oid, Option<Arc<Table>>)> {
        let own = self.tables.0.iter().filter(|it| it.owner == backend && !it.pending.is_empty());
        own.filter_map(|it| Some((it.all().next()?.oid, it.seen_by(backend).cloned()))).collect()
    }

    /// Every definition of every function, committed or not.
    pub fn functions(&self) -> impl Iterator<Item = &Arc<TriggerFunction>> {
        self.functions.0.iter().flat_map(Versions::all)
    }

    /// The function that `backend` knows by `name`.
    pub fn function(&self, backend: BackendId, name: &str) -> Option<&Arc<TriggerFunction>> {
        self.functions.seen_by(backend).find(|function| function.name == name)
    }

    /// What the triggers of `table` assign to `NEW`, in the order in which they fire, if it has any.
    pub fn trigger_assignments(&self, backend: BackendId, table: &Table) -> Option<Vec<Assignment>> {
        let functions = table.triggers.iter().filter_map(|trigger| self.function(backend, &trigger.function));
        (!table.triggers.is_empty())
            .then(|| functions.flat_map(|it| it.assignments.iter().cloned()).collect())
    }

    /// Defines, redefines or with `None` drops a table, at savepoint `depth` of `by`'s transaction.
    pub fn put_table(
        &mut self,
        by: BackendId,
        depth: usize,
        oid: Oid,
        new: Option<Arc<Table>>,
    ) -> SqlResult<()> {
        self.version += 1;
        self.tables.put(by, depth, |table| table.oid == oid, new)
    }

    /// The same for a function.
    pub fn put_function(
        &mut self,
        by: BackendId,
        depth: usize,
        name: &str,
        new: Option<Arc<TriggerFunction>>,
    ) -> SqlResult<()> {
        self.version += 1;
        self.functions.put(by, depth, |function| function.name == name, new)
    }

    pub(crate) fn settle(&mut self, backend: BackendId, ending: Ending) {
        self.version += 1;
        self.tables.settle(backend, ending);
        self.functions.settle(backend, ending);
        self.others.settle(backend, ending);
    }

    pub(crate) fn uses_file(&self, file: FileId) -> bool {
        self.all_definitions().any(|table| table.files().any(|it| it == file))
    }
}
