//! What a statement has to do to rows, worked out when it gets its snapshot and its table locks.

use heapsim_scenario::{RowLockMode, Scope, Select, Source, Statement, TableRef};

use crate::change::{Change, ChangeClauses};
use crate::database::{Database, Reader};
use crate::expression::{IndexEntry, PartialRow};
use crate::insert::{Insertion, Proposal};
use crate::locking::Locking;
use crate::query::Expected;
use crate::row::Row;
use crate::scan::Scan;
use crate::{Catalog, Contract, Table, UniqueIndex};

#[derive(Clone, Debug, Default, Hash)]
pub(crate) enum Plan {
    /// It locks and writes no row, and its result, if it has one, is not known.
    #[default]
    Other,
    /// It may do anything; see [`crate::reach`].
    Unknown,
    Query(Expected),
    Locking(Box<Locking>),
    /// One for the table, and one for each of its partitions.
    Change(Vec<Change>),
    Insert(Box<Insertion>),
}

/// A row that a running statement may lock, or may have locked.
pub(crate) struct Target<'a> {
    pub(crate) table: &'a Table,
    pub(crate) row: &'a Row,
    /// The strongest lock that it may take.
    pub(crate) mode: RowLockMode,
    /// Whether a change that conflicts with that may have been committed since its snapshot.
    pub(crate) may_be_outdated: bool,
}

impl Plan {
    /// A statement that cannot be bound is `Other`: it is going to fail.
    pub(crate) fn new(
        db: &Database,
        catalog: &Catalog,
        statement: &Statement,
        reader: Reader,
        contract: Contract,
    ) -> Self {
        let change = |target: &TableRef, filter, assignments, returning| {
            let clauses =
                ChangeClauses { exposed_name: target.exposed_name(), filter, assignments, returning };
            let part = |table| Change::new(db, table, clauses, reader, contract.remote_isolation.is_some());
            catalog.family(&target.name).map(part).collect::<Option<_>>().map(Self::Change)
        };
        let plan = match statement {
            Statement::Select(query) | Statement::Declare { query, .. } => {
                Self::of_query(db, catalog, query, reader)
            }
            Statement::Insert(insert) => {
                Insertion::of_insert(db, catalog, insert, reader).map(|it| Self::Insert(it.into()))
            }
            Statement::Copy(copy) => Insertion::of_copy(catalog, copy).map(|it| Self::Insert(it.into())),
            Statement::Update(it) => {
                change(&it.table, it.filter.as_ref(), Some(&it.assignments), &it.returning)
            }
            Statement::Delete(it) => change(&it.table, it.filter.as_ref(), None, &it.returning),
            _ => None,
        };
        plan.unwrap_or_default()
    }

    fn of_query(db: &Database, catalog: &Catalog, query: &Select, reader: Reader) -> Option<Self> {
        let Some(Source::Table(from)) = &query.from else { return None };
        let table = catalog.table(&from.name)?;
        let select = Scope::of(&[(from.exposed_name(), &table.scope)]).bind_select(query, &[]).ok()?;
        match query.locking {
            Some(locking) => Some(Self::Locking(Locking::new(db, table, select, locking, reader).into())),
            None => Expected::new(db, table, &select, &select.projection.values, reader).map(Self::Query),
        }
    }

    /// Its `SELECT .. FOR`, which may be the source of an INSERT.
    pub(crate) fn locking(&self) -> Option<&Locking> {
        match self {
            Self::Locking(locking) => Some(locking),
            Self::Insert(insertion) if let Proposal::Locked(locking) = &insertion.proposal => Some(locking),
            _ => None,
        }
    }

    pub(crate) fn locking_mut(&mut self) -> Option<&mut Locking> {
        match self {
            Self::Locking(locking) => Some(locking),
            Self::Insert(insertion) => match &mut insertion.proposal {
                Proposal::Locked(locking) => Some(locking),
                _ => None,
            },
            _ => None,
        }
    }

    pub(crate) fn changes(&self) -> &[Change] {
        if let Self::Change(changes) = self { changes } else { &[] }
    }

    /// The scans whose rows it follows to newer versions. At REPEATABLE READ only FOR KEY SHARE does.
    pub(crate) fn following_scans(&self, reader: Reader) -> impl Iterator<Item = &Scan> {
        let locking = self.locking().filter(|it| !reader.is_repeatable() || it.mode == RowLockMode::KeyShare);
        let changes = if reader.is_repeatable() { &[] } else { self.changes() };
        locking.map(|it| &it.scan).into_iter().chain(changes.iter().map(|it| &it.scan))
    }

    pub(crate) fn targets<'a>(&'a self, db: &'a Database, reader: Reader) -> Vec<Target<'a>> {
        let mut targets = Vec::new();
        if let Some(Locking { scan, mode, .. }) = self.locking() {
            for (due, row) in scan.rows(db) {
                let may_be_outdated = due.may_be_outdated(row, *mode, &db.log);
                targets.push(Target { table: &scan.table, row, mode: *mode, may_be_outdated });
            }
        }
        for change in self.changes() {
            for (due, row) in change.scan.rows(db) {
                let mode = change.strongest_mode(db, due, row);
                let may_be_outdated = due.may_be_outdated(row, mode, &db.log);
                targets.push(Target { table: &change.scan.table, row, mode, may_be_outdated });
            }
        }
        if let Self::Insert(insertion) = self
            && let Some(upsert) = &insertion.upsert
            && let Some(mode) = upsert.strongest_mode()
        {
            for row in upsert.rows_in_reach(db, &insertion.proposal) {
                let may_be_outdated = reader.misses_a_commit_on(row, &db.log);
                targets.push(Target { table: &insertion.table, row, mode, may_be_outdated });
            }
        }
        targets
    }

    /// The tables that it writes.
    pub(crate) fn written_tables(&self) -> impl Iterator<Item = &Table> {
        let inserted = if let Self::Insert(insertion) = self { Some(&*insertion.table) } else { None };
        inserted.into_iter().chain(self.changes().iter().map(|it| &*it.scan.table))
    }

    /// The entries that it may add to `index`, which is one of `table`'s.
    pub(crate) fn possible_entries(
        &self,
        db: &Database,
        table: &Table,
        index: &UniqueIndex,
    ) -> Vec<IndexEntry> {
        let mut rows: Vec<PartialRow> = Vec::new();
        for change in self.changes().iter().filter(|it| it.scan.table.file == table.file) {
            for (due, row) in change.scan.rows(db) {
                rows.extend(change.possible_versions(db, due, row).into_iter().map(|it| it.1));
            }
        }
        if let Self::Insert(insertion) = self
            && insertion.table.file == table.file
        {
            let Some(proposed) = insertion.proposal.in_order() else { return vec![IndexEntry::Unknown] };
            rows.extend(proposed);
            if let Some(upsert) = &insertion.upsert {
                let met = upsert.rows_in_reach(db, &insertion.proposal);
                rows.extend(met.into_iter().flat_map(|row| upsert.possible_versions(db, row)));
            }
        }
        rows.iter().map(|row| row.entry_in(index)).collect()
    }
}
