//! Tables as a client can read them from the system catalogs.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use heapsim_scenario::{Assignment, Expr, Name, Scalar, ScopeColumn, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// `pg_class.oid`, by which a table is locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableOid(pub u32);

/// `pg_class.relfilenode`, under which its rows are kept. TRUNCATE gives a table a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileNode(pub u64);

/// What a column holds when it is given no value.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    /// Its `DEFAULT`.
    pub default: Option<Expr>,
    /// Its value in rows that are older than it is.
    pub missing: Value,
}

/// A unique index.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UniqueIndex {
    /// Its name.
    pub name: Name,
    /// Its keys, over the table's columns.
    pub keys: Vec<Scalar>,
    /// Which rows it holds, if not all.
    pub predicate: Option<Scalar>,
    /// `indisvalid`. Until then it may lack rows.
    pub is_valid: bool,
}

/// A column that is a key of a unique index.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct KeyColumn {
    pub(crate) at: usize,
    pub(crate) ty: Type,
    /// Whether every backend takes it for a key. An index that is being built or dropped concurrently may be unknown to some.
    pub(crate) is_certain: bool,
}

/// A table.
#[derive(Clone, Debug)]
pub struct Table {
    /// What locks name it by.
    pub oid: TableOid,
    /// Where its rows are.
    pub file: FileNode,
    /// Its name.
    pub name: Name,
    /// Its columns, then `ctid`, then the other system columns.
    pub scope: Vec<ScopeColumn>,
    /// Its own columns.
    pub columns: Vec<Column>,
    /// The names of all its indexes.
    pub index_names: Vec<Name>,
    /// Those that are unique.
    pub unique_indexes: Vec<UniqueIndex>,
    /// What its `BEFORE UPDATE` triggers assign to `NEW`, in order, if it has any.
    pub triggers: Option<Vec<Assignment>>,
    /// Whether it hides a permanent table of the same name.
    pub is_temporary: bool,
    /// The table that it is a partition of.
    pub parent: Option<TableOid>,
    /// What a statement on it may do beyond what it says.
    pub reach: Reach,
}

/// How far a statement's effects go beyond what can be worked out from its text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Nowhere.
    #[default]
    Plain,
    /// It may lock other rows and tables, as the checks of a foreign key do.
    Locks,
    /// It may write any row, as a trigger, a cascade or a user's function may.
    Writes,
}

impl Hash for Table {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.file, self.columns.len(), &self.unique_indexes).hash(state);
    }
}

impl Table {
    /// Its own columns, to bind against.
    pub(crate) fn own_scope(&self) -> &[ScopeColumn] {
        &self.scope[..self.columns.len()]
    }

    /// How many values of a row are known: its columns and its ctid.
    pub(crate) fn width(&self) -> usize {
        self.columns.len() + 1
    }

    pub(crate) fn position_of(&self, column: &str) -> Option<usize> {
        self.own_scope().iter().position(|it| it.name == column)
    }

    /// The columns of the unique indexes that a foreign key could use. Changing one conflicts with `FOR KEY SHARE`.
    pub(crate) fn key_columns(&self) -> Vec<KeyColumn> {
        let plain_keys = |index: &UniqueIndex| -> Option<Vec<_>> {
            let column = |key: &Scalar| match *key {
                Scalar::Column(at, ty) => Some(KeyColumn { at, ty, is_certain: index.is_valid }),
                _ => None,
            };
            index.keys.iter().map(column).collect()
        };
        let complete = self.unique_indexes.iter().filter(|index| index.predicate.is_none());
        complete.filter_map(plain_keys).flatten().collect()
    }
}

/// The tables that one session sees.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    tables: BTreeMap<TableOid, Arc<Table>>,
    /// By their own names and those of their indexes. The last hides the others.
    by_name: FxHashMap<Name, SmallVec<[TableOid; 1]>>,
    by_file: FxHashMap<FileNode, TableOid>,
    /// Each partition after its parent.
    partitions: BTreeSet<(TableOid, TableOid)>,
    /// The names of the views and sequences.
    pub views: BTreeSet<Name>,
}

impl Catalog {
    /// Adds a table, or replaces the one with its oid.
    pub fn put(&mut self, table: Arc<Table>) {
        self.remove(table.oid);
        for name in table.index_names.iter().chain([&table.name]) {
            let named = self.by_name.entry(name.clone()).or_default();
            named.insert(if table.is_temporary { named.len() } else { 0 }, table.oid);
        }
        self.by_file.insert(table.file, table.oid);
        self.partitions.extend(table.parent.map(|parent| (parent, table.oid)));
        self.tables.insert(table.oid, table);
    }

    /// Takes a table out, if it is there.
    pub fn remove(&mut self, oid: TableOid) {
        let Some(table) = self.tables.remove(&oid) else { return };
        for name in table.index_names.iter().chain([&table.name]) {
            let mut named = self.by_name.remove(name).unwrap_or_default();
            named.retain(|it| *it != oid);
            self.by_name.extend((!named.is_empty()).then(|| (name.clone(), named)));
        }
        self.by_file.remove(&table.file);
        table.parent.inspect(|parent| _ = self.partitions.remove(&(*parent, oid)));
    }

    /// The tables, oldest first.
    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.tables.values()
    }

    /// The table whose rows are in `file`.
    pub fn table_in(&self, file: FileNode) -> Option<&Arc<Table>> {
        self.tables.get(self.by_file.get(&file)?)
    }

    /// The table with this name, or whose index has it.
    pub fn table(&self, name: &str) -> Option<&Arc<Table>> {
        self.tables.get(self.by_name.get(name)?.last()?)
    }

    /// The table with this name, and then its partitions.
    pub(crate) fn family(&self, name: &str) -> impl Iterator<Item = &Arc<Table>> {
        let table = self.table(name);
        let filed = table
            .into_iter()
            .flat_map(|it| self.partitions.range((it.oid, TableOid(0))..=(it.oid, TableOid(u32::MAX))));
        table.into_iter().chain(filed.map(|(_, partition)| &self.tables[partition]))
    }
}
