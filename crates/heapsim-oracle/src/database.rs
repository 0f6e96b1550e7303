//! The rows of every table, and the changes that statements are found to have made to them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use heapsim_scenario::{Isolation, RowLockMode, RowLookup, Scalar, Type, Value};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::client::Verdict;
use crate::expression::{IndexEntry, Key};
use crate::row::{Row, RowId, Strength, Version, Viewpoint};
use crate::transaction::{CommitCount, CommitLog, XactId, XactStatus};
use crate::{Breach, FileNode, Rule, SessionId, Table, Tuple, UniqueIndex};

/// The rows that have had each key of one unique index, by the key's hash.
#[derive(Clone, Debug)]
struct KeyMap {
    index: UniqueIndex,
    rows: FxHashMap<u64, SmallVec<[RowId; 1]>>,
}

impl KeyMap {
    fn add(&mut self, table: &Table, row: RowId, tuple: &Tuple) {
        if let IndexEntry::Key(key) = IndexEntry::of(&self.index, &tuple.as_row_of(table)) {
            let rows = self.rows.entry(FxBuildHasher.hash_one(&key)).or_default();
            if !rows.contains(&row) {
                rows.push(row);
            }
        }
    }
}

/// The rows under one relfilenode.
#[derive(Clone, Debug)]
pub(crate) struct Heap {
    /// The definition that it was last written under.
    pub(crate) table: Arc<Table>,
    /// In the order of their ids.
    rows: Vec<Row>,
    next_row: RowId,
    /// How many rows have been inserted or deleted since those that are gone were last swept out.
    churn: usize,
    /// Made when ON CONFLICT first asks for an index, and kept up from then on.
    key_maps: Vec<KeyMap>,
    /// It has every version that a row has had since the last sweep, but perhaps not the aborted ones.
    lookup: RowLookup,
    /// The last xact to drop or truncate it.
    pub(crate) dropper: Option<XactId>,
    /// The xact whose rewrite made it.
    pub(crate) copier: Option<XactId>,
}

impl Hash for Heap {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.rows, self.dropper, self.copier).hash(state);
    }
}

impl Heap {
    pub(crate) fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// The same rows under another relfilenode.
    pub(crate) fn moved(&self, file: FileNode, moves: &FxHashMap<Value, Value>, copier: XactId) -> Self {
        let mut heap = Self {
            table: Table { file, ..Table::clone(&self.table) }.into(),
            dropper: None,
            copier: Some(copier),
            lookup: RowLookup::default(),
            ..self.clone()
        };
        for tuple in heap.rows.iter_mut().flat_map(Row::tuples_mut) {
            let ctid = moves.get(tuple.ctid()).cloned().unwrap_or_default();
            tuple.0 = tuple.0[..tuple.0.len() - 1].iter().cloned().chain([ctid]).collect();
        }
        heap
    }

    fn position(&self, id: RowId) -> Option<usize> {
        // Until a row is swept out, ids are positions.
        match self.rows.get(id.0 as usize) {
            Some(row) if row.id == id => Some(id.0 as usize),
            _ => self.rows.binary_search_by_key(&id, |row| row.id).ok(),
        }
    }

    fn row_mut(&mut self, id: RowId) -> &mut Row {
        let at = self.position(id).expect("a row that a statement sees is kept");
        &mut self.rows[at]
    }

    /// Some rows, among which are all that have a version which passes the `conjuncts`, unless that takes a pass over them.
    fn find(&self, table: &Table, conjuncts: &[Scalar], log: &CommitLog) -> Option<Vec<&Row>> {
        // The table may have been redefined since it was last written.
        let is_same = |at: usize| {
            table.scope.get(at) == self.table.scope.get(at)
                && table.columns.get(at) == self.table.columns.get(at)
        };
        let conjuncts = conjuncts.iter().filter(|it| it.columns().iter().all(is_same));
        // An aborted version may have a column that was rolled back with it, where the table now has one of another type.
        let versions = || {
            let rows = self.rows.iter();
            rows.flat_map(|row| row.tuples(log).map(|it| (row.id.0, it.as_row_of(&self.table))))
        };
        let ids = self.lookup.find(conjuncts, (self.rows.len(), self.table.width()), versions)?;
        Some(ids.into_iter().filter_map(|id| self.position(RowId(id))).map(|at| &self.rows[at]).collect())
    }

    fn note_keys(&mut self, id: RowId, tuple: &Tuple) {
        self.lookup.add(id.0, &tuple.as_row_of(&self.table));
        for map in &mut self.key_maps {
            map.add(&self.table, id, tuple);
        }
    }

    pub(crate) fn insert(&mut self, tuple: &Tuple, writer: XactId, is_frozen: bool) -> RowId {
        let (id, lock) = (self.next_row, Strength::exactly(RowLockMode::Update));
        self.next_row.0 += 1;
        self.churn += 1;
        self.note_keys(id, tuple);
        self.rows.push(Row::new(id, Version { tuple: Some(tuple.clone()), writer, lock, is_frozen }));
        id
    }

    /// Keeps the cost of a scan in proportion to the rows that exist.
    fn sweep(&mut self, log: &CommitLog, horizon: CommitCount) {
        if self.churn > 64 + self.rows.len() / 2 {
            self.rows.retain(|row| !row.is_gone(log, horizon));
            (self.churn, self.key_maps, self.lookup) = Default::default();
        }
    }
}

#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct Database {
    pub(crate) log: CommitLog,
    /// How many times a row has been updated or deleted.
    pub(crate) replacements: u64,
    /// Clones of an oracle share a heap until one of them writes it.
    pub(crate) heaps: BTreeMap<FileNode, Arc<Heap>>,
    /// Those that have a dropper or a copier whose fate is not yet known.
    pub(crate) doomed: BTreeSet<FileNode>,
}

impl Database {
    pub(crate) fn rows(&self, table: &Table) -> &[Row] {
        self.heaps.get(&table.file).map_or(&[], |heap| &heap.rows)
    }

    /// The same, less some rows of which no version passes the `conjuncts`.
    pub(crate) fn rows_for(
        &self,
        table: &Table,
        conjuncts: &[Scalar],
    ) -> impl Iterator<Item = &Row> + use<'_> {
        let found = self.heaps.get(&table.file).and_then(|it| it.find(table, conjuncts, &self.log));
        let all = if found.is_some() { &[] } else { self.rows(table) };
        found.into_iter().flatten().chain(all)
    }

    /// The row whose newest version is at `ctid`.
    pub(crate) fn row_at(&mut self, table: &Arc<Table>, ctid: &Value) -> Option<RowId> {
        self.open(table);
        let is_there = Scalar::column_is(table.width() - 1, Type::Tid, ctid.clone());
        self.rows_for(table, &[is_there])
            .find(|row| row.newest(&self.log).is_some_and(|it| it.ctid() == ctid))
            .map(|row| row.id)
    }

    pub(crate) fn row(&self, table: &Table, id: RowId) -> &Row {
        let heap = &self.heaps[&table.file];
        &heap.rows[heap.position(id).expect("a row that a statement sees is kept")]
    }

    /// The table's heap to change, and the commit log.
    pub(crate) fn open(&mut self, table: &Arc<Table>) -> (&mut Heap, &CommitLog) {
        let heap = Arc::make_mut(self.heaps.entry(table.file).or_insert_with(|| {
            let (rows, next_row, key_maps, lookup) = Default::default();
            Arc::new(Heap {
                table: table.clone(),
                rows,
                next_row,
                churn: 0,
                key_maps,
                lookup,
                dropper: None,
                copier: None,
            })
        }));
        if !Arc::ptr_eq(&heap.table, table) {
            heap.table = table.clone();
            (heap.key_maps, heap.lookup) = Default::default();
        }
        (heap, &self.log)
    }

    /// The rows that may have some version with `key` in `index`.
    pub(crate) fn look_up(&mut self, table: &Arc<Table>, index: &UniqueIndex, key: &Key) -> Vec<RowId> {
        let (heap, log) = self.open(table);
        let at = heap.key_maps.iter().position(|map| map.index == *index).unwrap_or_else(|| {
            let mut map = KeyMap { index: index.clone(), rows: FxHashMap::default() };
            for row in &heap.rows {
                row.tuples(log).for_each(|it| map.add(table, row.id, it));
            }
            heap.key_maps.push(map);
            heap.key_maps.len() - 1
        });
        heap.key_maps[at].rows.get(&FxBuildHasher.hash_one(key)).map_or(Vec::new(), |rows| rows.to_vec())
    }

    /// Forgets the heaps whose dropping has committed.
    pub(crate) fn forget_dropped(&mut self) {
        let is_committed = |xact| matches!(self.log.status(xact), XactStatus::Committed(_));
        let is_aborted = |xact| self.log.status(xact) == XactStatus::Aborted;
        let is_running = |xact| matches!(self.log.status(xact), XactStatus::Running(_));
        self.doomed.retain(|file| {
            let Some(&Heap { dropper, copier, .. }) = self.heaps.get(file).map(|it| &**it) else {
                return false;
            };
            if dropper.is_some_and(is_committed) || copier.is_some_and(is_aborted) {
                self.heaps.remove(file);
                return false;
            }
            dropper.into_iter().chain(copier).any(is_running)
        });
    }
}

/// When and how a statement reads.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Reader {
    pub(crate) session: SessionId,
    pub(crate) isolation: Isolation,
    pub(crate) snapshot: CommitCount,
    /// When the statement got its table locks. Under READ COMMITTED that is its snapshot.
    pub(crate) start: CommitCount,
}

impl Reader {
    pub(crate) fn is_repeatable(self) -> bool {
        self.isolation == Isolation::RepeatableRead
    }

    pub(crate) fn by_snapshot(self, log: &CommitLog) -> Viewpoint<'_> {
        Viewpoint { log, session: self.session, snapshot: self.snapshot }
    }

    /// Whether some change to `row` has been committed since the snapshot.
    pub(crate) fn misses_a_commit_on(self, row: &Row, log: &CommitLog) -> bool {
        row.versions(log).any(|it| self.as_of_now(log).sees(it) && !self.by_snapshot(log).sees(it))
    }

    pub(crate) fn as_of_now(self, log: &CommitLog) -> Viewpoint<'_> {
        Viewpoint { log, session: self.session, snapshot: log.now() }
    }
}

/// Records what a statement that has replied did.
pub(crate) struct Writer<'a> {
    pub(crate) db: &'a mut Database,
    pub(crate) xact: XactId,
    /// No snapshot is older.
    pub(crate) horizon: CommitCount,
}

impl Writer<'_> {
    pub(crate) fn insert(&mut self, table: &Arc<Table>, tuple: &Tuple, is_frozen: bool) -> RowId {
        self.db.open(table).0.insert(tuple, self.xact, is_frozen)
    }

    /// Records a lock that a statement may have taken, although it did not have to.
    pub(crate) fn allow_lock(&mut self, table: &Arc<Table>, id: RowId, at_most: RowLockMode) {
        let (heap, log) = self.db.open(table);
        let recorded = heap.row_mut(id).lock(self.xact, Strength { at_least: None, at_most }, log);
        recorded.expect("only a lock that must be held can conflict");
    }

    /// Records the lock that was granted for `command`. It must not conflict with another session's.
    pub(crate) fn lock(
        &mut self,
        table: &Arc<Table>,
        id: RowId,
        strength: Strength,
        command: impl Display,
    ) -> Verdict {
        let (heap, log) = self.db.open(table);
        let row = heap.row_mut(id);
        row.lock(self.xact, strength, log).map_err(|held| {
            let message = format!(
                "{command} got a row of {} although another transaction holds it {}",
                table.name,
                held.sql()
            );
            let newest = row.tuples(log).last();
            Breach::new(Rule::Lock, message).on_row(table, newest)
        })
    }

    /// Records that a row got a new version, or with `None` was deleted.
    pub(crate) fn replace(
        &mut self,
        table: &Arc<Table>,
        id: RowId,
        new: Option<&Tuple>,
        lock: Strength,
    ) -> Verdict {
        self.lock(table, id, lock, if new.is_some() { "an update" } else { "a delete" })?;
        self.db.replacements += 1;
        let (heap, log) = self.db.open(table);
        match new {
            Some(tuple) => heap.note_keys(id, tuple),
            None => heap.churn += 1,
        }
        let version = Version { tuple: new.cloned(), writer: self.xact, lock, is_frozen: false };
        heap.row_mut(id).push(version, log, self.horizon);
        Ok(())
    }

    /// Ends a statement's work on `table`.
    pub(crate) fn finish(&mut self, table: &Arc<Table>) {
        let (heap, log) = self.db.open(table);
        heap.sweep(log, self.horizon);
    }
}
