//! ON CONFLICT: each proposed row is inserted, or else meets a row that has its key.

use std::sync::Arc;

use heapsim_scenario::{ConflictTarget, OnConflict, RowLockMode, Scalar, Scope, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::change::{check_update, wrong_write};
use crate::client::Verdict;
use crate::database::{Database, Reader, Writer};
use crate::expression::{EntrySet, IndexEntry, PartialRow, SetList};
use crate::insert::Proposal;
use crate::row::{Row, RowId, Strength, Version};
use crate::transaction::XactStatus;
use crate::{Breach, Rule, Table, Tuple, UniqueIndex};

/// A row that was stored, with the ctid of the version that it replaced, if any.
type Stored<'a> = (Option<&'a Value>, &'a Tuple);

/// `DO UPDATE`. Its expressions read `excluded`, and then the row that is there.
#[derive(Clone, Debug, Hash)]
struct DoUpdate {
    set: SetList,
    filter: Option<Scalar>,
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct Upsert {
    table: Arc<Table>,
    /// The indexes that it may have inferred. A conflict in one that it did not infer is an error.
    arbiters: Vec<UniqueIndex>,
    /// `None` for DO NOTHING.
    action: Option<DoUpdate>,
    reader: Reader,
}

/// Whether a client can tell what had to become of a proposed row.
#[derive(PartialEq)]
enum Outcome {
    Checked,
    Unknown,
}

/// How far the checking of one statement has got.
struct Pass<'a, 'b> {
    writer: &'a mut Writer<'b>,
    /// What has not been accounted for yet.
    stored: &'a [Stored<'a>],
    /// The rows that this statement has written.
    written: FxHashSet<RowId>,
    has_stopped: bool,
}

impl Upsert {
    pub(crate) fn bind(table: &Arc<Table>, name: &str, clause: &OnConflict, reader: Reader) -> Option<Self> {
        let mut arbiters = table.unique_indexes.clone();
        match &clause.target {
            ConflictTarget::Any => {}
            ConflictTarget::Constraint(name) => arbiters.retain(|index| index.name == *name),
            ConflictTarget::Keys(keys, predicate) => {
                let bind = |key| Scope::of(&[(name, &table.scope)]).bind(key, "ON CONFLICT").ok();
                let keys: Vec<_> = keys.iter().map(bind).collect::<Option<_>>()?;
                arbiters.retain(|index| {
                    (index.predicate.is_none() || predicate.is_some())
                        && index.keys.iter().all(|key| keys.contains(key))
                        && keys.iter().all(|key| index.keys.contains(key))
                });
            }
        }
        let relations = [("excluded", table.own_scope()), (name, &table.scope)];
        let scope = Scope::of(&relations);
        let filter = clause.filter.as_ref().map(|it| scope.bind_condition(it, "WHERE")).transpose().ok()?;
        let action = match clause.assignments[..] {
            [] => None,
            _ => Some(DoUpdate { set: SetList::bind(table, scope, &clause.assignments)?, filter }),
        };
        Some(Self { table: table.clone(), arbiters, action, reader })
    }

    /// The strongest lock that it may take on a row that it meets, unless it takes none.
    pub(crate) fn strongest_mode(&self) -> Option<RowLockMode> {
        let set = &self.action.as_ref()?.set;
        let may_change_key =
            set.assigns_a_key() || set.has_key_of_variable_length() || self.table.triggers.is_some();
        Some(if may_change_key { RowLockMode::Update } else { RowLockMode::NoKeyUpdate })
    }

    /// The rows that have, or have had, a key that `proposal` may conflict with.
    pub(crate) fn rows_in_reach<'a>(&self, db: &'a Database, proposal: &Proposal) -> Vec<&'a Row> {
        let Some(proposed) = proposal.in_order() else { return db.rows(&self.table).iter().collect() };
        let mut sets: Vec<_> = self.arbiters.iter().map(|index| (index, EntrySet::default())).collect();
        for row in proposed {
            sets.iter_mut().for_each(|(index, set)| set.insert(row.entry_in(index)));
        }
        let is_met = |version: &Version| {
            let Some(values) = version.tuple.as_ref().map(|it| it.as_row_of(&self.table)) else {
                return false;
            };
            sets.iter().any(|(index, set)| set.may_conflict_with(&IndexEntry::of(index, &values)))
        };
        db.rows(&self.table).iter().filter(|row| row.versions(&db.log).any(is_met)).collect()
    }

    /// The rows that DO UPDATE may store in place of `row`.
    pub(crate) fn possible_versions(&self, db: &Database, row: &Row) -> Vec<PartialRow> {
        let Some(action) = &self.action else { return Vec::new() };
        let tuples = row.versions(&db.log).filter_map(|it| it.tuple.as_ref());
        tuples.map(|old| action.set.apply(&old.as_row_of(&self.table), &PartialRow::default())).collect()
    }

    fn entries_of(&self, proposed: &PartialRow) -> Vec<IndexEntry> {
        self.arbiters.iter().map(|index| proposed.entry_in(index)).collect()
    }

    /// An arbiter in which `version` may conflict with a row that has these `entries`; a valid one if there is one.
    fn conflict(&self, entries: &[IndexEntry], version: &Version) -> Option<&UniqueIndex> {
        let values = version.tuple.as_ref()?.as_row_of(&self.table);
        let conflicts = |(index, entry): &(&UniqueIndex, &IndexEntry)| {
            IndexEntry::of(index, &values).may_conflict_with(entry)
        };
        self.arbiters.iter().zip(entries).filter(conflicts).map(|it| it.0).max_by_key(|index| index.is_valid)
    }

    /// Checks and records what became of each proposed row.
    pub(crate) fn take(
        &self,
        writer: &mut Writer<'_>,
        proposal: &Proposal,
        stored: &[Stored<'_>],
        has_stopped: bool,
    ) -> Verdict {
        let mut pass = Pass { writer, stored, written: FxHashSet::default(), has_stopped };
        let Some(proposed) = proposal.in_order() else { return self.accept_rest(pass) };
        for row in proposed {
            if self.take_row(&mut pass, &row)? == Outcome::Unknown {
                return self.accept_rest(pass);
            }
        }
        match pass.stored.first() {
            Some((_, tuple)) => {
                Err(wrong_write(&self.table, "stored a row that ON CONFLICT does not call for", Some(tuple)))
            }
            None => Ok(()),
        }
    }

    fn take_row(&self, pass: &mut Pass<'_, '_>, proposed: &PartialRow) -> Result<Outcome, Box<Breach>> {
        let entries = &self.entries_of(proposed)[..];
        if entries.contains(&IndexEntry::Unknown) {
            return Ok(Outcome::Unknown);
        }
        let mut ids = Vec::new();
        for (index, entry) in self.arbiters.iter().zip(entries) {
            if let IndexEntry::Key(key) = entry {
                ids.extend(pass.writer.db.look_up(&self.table, index, key));
            }
        }
        ids.sort_unstable();
        ids.dedup();
        let db = &*pass.writer.db;
        let now = self.reader.as_of_now(&db.log);
        let rows = ids.iter().map(|&id| db.row(&self.table, id));
        // Whoever came with the same key after the insert had to wait, so any such row was there before it.
        let rivals: Vec<_> = rows
            .clone()
            .filter_map(|row| Some((row, row.seen_from(now)?.1)))
            .filter(|(_, newest)| self.conflict(entries, newest).is_some_and(|index| index.is_valid))
            .collect();
        if let ([], Some(&(None, tuple))) = (&rivals[..], pass.stored.first())
            && proposed.difference_from(&tuple.0).is_none()
        {
            pass.written.insert(pass.writer.insert(&self.table, tuple, false));
            pass.stored = &pass.stored[1..];
            return Ok(Outcome::Checked);
        }
        let Some(action) = &self.action else {
            return self.check_skipped(db, rows, entries, pass.has_stopped).map(|()| Outcome::Checked);
        };
        let (row, version) = match rivals[..] {
            [] => {
                return Err(wrong_write(
                    &self.table,
                    "neither inserted a proposed row nor found one with its key",
                    None,
                ));
            }
            [rival] => rival,
            // Partial indexes can each have another row with the key. Which one it meets depends on which it inferred.
            _ => return Ok(Outcome::Unknown),
        };
        let old = version.tuple.clone().expect("it has a key");
        if pass.written.contains(&row.id) {
            return Err(wrong_write(
                &self.table,
                "did not fail on meeting a row that it had written itself",
                Some(&old),
            ));
        }
        if !self.reader.by_snapshot(&db.log).sees(version) && self.reader.is_repeatable() {
            return Err(self.unserializable(&old));
        }
        let id = row.id;
        self.take_update(pass, action, proposed, id, &old)
    }

    /// Checks what DO UPDATE did to the row that it met, whose newest version is `old`.
    fn take_update(
        &self,
        pass: &mut Pass<'_, '_>,
        action: &DoUpdate,
        proposed: &PartialRow,
        row: RowId,
        old: &Tuple,
    ) -> Result<Outcome, Box<Breach>> {
        let (table, at_most) = (&self.table, self.strongest_mode().expect("it is DO UPDATE"));
        let inputs = proposed.clone().joined(&old.as_row_of(table));
        let passes = action.filter.as_ref().map_or(Some(true), |it| inputs.eval(it).map(|it| it.is_true()));
        match (passes, pass.stored.split_first()) {
            (None, _) => return Ok(Outcome::Unknown),
            // The row is locked although its WHERE clause spares it.
            (Some(false), _) => {
                let lock = Strength { at_least: Some(RowLockMode::NoKeyUpdate), at_most };
                pass.writer.lock(table, row, lock, "ON CONFLICT")?;
            }
            (Some(true), Some((&(Some(replaced), new), rest))) if replaced == old.ctid() => {
                let at_least = Some(check_update(table, &action.set, old, &inputs, new)?);
                pass.written.insert(row);
                pass.stored = rest;
                pass.writer.replace(table, row, Some(new), Strength { at_least, at_most })?;
            }
            (Some(true), _) => {
                return Err(wrong_write(table, "did not update the row that ON CONFLICT met", Some(old)));
            }
        }
        Ok(Outcome::Checked)
    }

    /// Checks that DO NOTHING met a row. It takes no lock, so that row may have gone since.
    fn check_skipped<'a>(
        &self,
        db: &'a Database,
        rows: impl Iterator<Item = &'a Row>,
        entries: &[IndexEntry],
        has_stopped: bool,
    ) -> Verdict {
        let (now, snapshot) = (self.reader.as_of_now(&db.log), self.reader.by_snapshot(&db.log));
        let mut breach = wrong_write(&self.table, "dropped a proposed row although none has its key", None);
        for row in rows {
            let successors = row.versions(&db.log).skip(1).map(Some).chain([None]);
            for (version, next) in row.versions(&db.log).zip(successors) {
                let Some(tuple) = &version.tuple else { continue };
                if !now.sees(version) || self.conflict(entries, version).is_none() {
                    continue;
                }
                match next.map(|next| db.log.status(next.writer)) {
                    Some(XactStatus::Committed(at)) if at <= self.reader.start => {}
                    Some(XactStatus::Running(writer)) if writer == self.reader.session => {}
                    Some(XactStatus::Running(_)) if !has_stopped => {
                        let message =
                            "ON CONFLICT did not wait for the transaction that is changing the row it met";
                        breach = Breach::new(Rule::Conflict, message).on_row(&self.table, Some(tuple));
                    }
                    _ if self.reader.is_repeatable() && !snapshot.sees(version) => {
                        breach = self.unserializable(tuple)
                    }
                    _ => return Ok(()),
                }
            }
        }
        Err(breach)
    }

    fn unserializable(&self, tuple: &Tuple) -> Box<Breach> {
        let message = "ON CONFLICT at REPEATABLE READ did not fail on a row that its snapshot does not see";
        Breach::new(Rule::Conflict, message).on_row(&self.table, Some(tuple))
    }

    /// Records the rows that are left when the outcome is not known. An update must still replace a row's
    /// newest version, and respect its locks.
    fn accept_rest(&self, pass: Pass<'_, '_>) -> Verdict {
        let (table, writer, at_most) = (&self.table, pass.writer, self.strongest_mode());
        let now = self.reader.as_of_now(&writer.db.log);
        let newest = |row: &Row| Some((row.seen_from(now)?.1.tuple.as_ref()?.ctid().clone(), row.id));
        let mut rows: FxHashMap<_, _> = writer.db.rows(table).iter().filter_map(newest).collect();
        for &(old, new) in pass.stored {
            let Some(old) = old else {
                writer.insert(table, new, false);
                continue;
            };
            let Some((row, at_most)) = rows.remove(old).zip(at_most) else {
                return Err(wrong_write(table, "replaced a version that is not its row's newest", Some(new)));
            };
            writer.replace(
                table,
                row,
                Some(new),
                Strength { at_least: Some(RowLockMode::NoKeyUpdate), at_most },
            )?;
        }
        if let Some(at_most) = at_most {
            rows.into_values().for_each(|row| writer.allow_lock(table, row, at_most));
        }
        Ok(())
    }
}
