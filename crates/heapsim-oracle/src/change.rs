//! UPDATE and DELETE: each row that is due is changed once, as its isolation level demands.

use std::sync::Arc;

use heapsim_scenario::{Assignment, Expr, RowLockMode, Scalar, Scope, SelectItem, Value};
use rustc_hash::FxHashMap;

use crate::client::Verdict;
use crate::database::{Database, Reader, Writer};
use crate::expression::{Condition, PartialRow, SetList};
use crate::row::{Row, RowId, Strength};
use crate::scan::{Due, Scan};
use crate::{Answer, Breach, Rule, Table, Tuple};

/// A `RETURNING` list, which may be empty.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Returning(Vec<Scalar>);

impl Returning {
    pub(crate) fn bind(scope: Scope<'_>, items: &[SelectItem]) -> Option<Self> {
        Some(Self(scope.bind_projection(items, "RETURNING").ok()?.values))
    }

    pub(crate) fn nothing() -> Self {
        Self(Vec::new())
    }

    /// Checks the command tag and the length of the result against the rows that were written.
    pub(crate) fn check_counts(&self, table: &Table, answer: &Answer<'_>) -> Verdict {
        let written = answer.written.len();
        let problem = if answer.count != written as u64 {
            format!("reported {} rows", answer.count)
        } else if !self.0.is_empty() && answer.rows.len() != written {
            format!("returned {} rows", answer.rows.len())
        } else {
            return Ok(());
        };
        Err(Breach::new(Rule::Answer, format!("a write to {} {problem}, but wrote {written}", table.name)))
    }

    /// Checks the row of the result at `position`, which is to show `tuple`.
    pub(crate) fn check(
        &self,
        table: &Table,
        answer: &Answer<'_>,
        position: usize,
        tuple: &Tuple,
    ) -> Verdict {
        if self.0.is_empty() {
            return Ok(());
        }
        match PartialRow::new(&tuple.as_row_of(table))
            .project(&self.0)
            .difference_from(&answer.rows[position])
        {
            Some(_) => {
                Err(wrong_write(table, "returned values that the row it wrote does not have", Some(tuple)))
            }
            None => Ok(()),
        }
    }
}

pub(crate) fn wrong_write(table: &Table, problem: &str, tuple: Option<&Tuple>) -> Box<Breach> {
    Breach::new(Rule::Answer, format!("a write to {} {problem}", table.name)).on_row(table, tuple)
}

/// Checks that `new` is what `set` makes of `old`, and gives the row lock that such an update guarantees.
pub(crate) fn check_update(
    table: &Table,
    set: &SetList,
    old: &Tuple,
    inputs: &PartialRow,
    new: &Tuple,
) -> Result<RowLockMode, Box<Breach>> {
    let before = old.as_row_of(table);
    if let Some(at) = set.apply(&before, inputs).difference_from(&new.0) {
        let problem =
            format!("stored another {} than its SET list gives for this version", table.scope[at].name);
        return Err(wrong_write(table, &problem, Some(old)));
    }
    let changes_key = set.key_columns.iter().any(|it| it.is_certain && before[it.at] != new.0[it.at]);
    Ok(if changes_key { RowLockMode::Update } else { RowLockMode::NoKeyUpdate })
}

/// What an UPDATE or DELETE has to do to one table or partition.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Change {
    /// For a foreign table, all rows that pass the conditions that can be sent to it are due, though not all of
    /// them are to be changed.
    pub(crate) scan: Scan,
    /// `None` for a DELETE.
    pub(crate) set: Option<SetList>,
    pub(crate) returning: Returning,
    reader: Reader,
    is_remote: bool,
}

/// An UPDATE or DELETE as written.
#[derive(Clone, Copy)]
pub(crate) struct ChangeClauses<'a> {
    pub(crate) exposed_name: &'a str,
    pub(crate) filter: Option<&'a Expr>,
    pub(crate) assignments: Option<&'a [Assignment]>,
    pub(crate) returning: &'a [SelectItem],
}

impl Change {
    pub(crate) fn new(
        db: &Database,
        table: &Arc<Table>,
        clauses: ChangeClauses<'_>,
        reader: Reader,
        is_remote: bool,
    ) -> Option<Self> {
        let relations = [(clauses.exposed_name, &table.scope[..])];
        let scope = Scope::of(&relations);
        let filter = clauses.filter.map(|it| scope.bind_condition(it, "WHERE")).transpose().ok()?;
        let conjuncts = filter.iter().flat_map(Scalar::conjuncts);
        let mut scan;
        if is_remote {
            // The quals are sorted as they are written, before any is simplified in the light of the others.
            let written = clauses.filter.into_iter().flat_map(Expr::conjuncts);
            let mut sent: Vec<_> =
                written.map(|it| scope.bind_condition(it, "WHERE").ok()).collect::<Option<_>>()?;
            sent.retain(Scalar::is_immutable);
            scan = Scan::new(
                db,
                table,
                Condition::new(sent.iter().flat_map(Scalar::conjuncts), table.width()),
                reader,
            );
            scan.condition = Condition::new(conjuncts, table.width());
        } else {
            scan = Scan::new(db, table, Condition::new(conjuncts, table.width()), reader);
        }
        let set = match clauses.assignments {
            Some(assignments) => Some(SetList::bind(table, scope, assignments)?),
            None => None,
        };
        Some(Self { scan, set, returning: Returning::bind(scope, clauses.returning)?, reader, is_remote })
    }

    /// The rows that the statement may try to store in place of one that is due.
    pub(crate) fn possible_versions(&self, db: &Database, due: Due, row: &Row) -> Vec<(Tuple, PartialRow)> {
        let Some(set) = &self.set else { return Vec::new() };
        let later = row.committed_successors(due.seen, &db.log).filter_map(|(_, it)| it.tuple.as_ref());
        let replacement = |old: &Tuple| {
            let values = old.as_row_of(&self.scan.table);
            (old.clone(), set.apply(&values, &PartialRow::new(&values)))
        };
        std::iter::once(due.tuple(row)).chain(later).map(replacement).collect()
    }

    /// The strongest lock that the statement may take on a row that is due.
    pub(crate) fn strongest_mode(&self, db: &Database, due: Due, row: &Row) -> RowLockMode {
        let table = &self.scan.table;
        let Some(set) = self.set.as_ref().filter(|_| !self.is_remote) else { return RowLockMode::Update };
        let mut may_change_key = set.has_key_of_variable_length();
        // For a trigger the row is locked before its new key is known.
        may_change_key |= table.triggers.is_some() && set.assigns_a_key();
        if !may_change_key && (table.triggers.is_some() || set.assigns_a_key()) {
            may_change_key = self.possible_versions(db, due, row).iter().any(|(old, new)| {
                set.key_columns.iter().any(|it| new.get(it.at) != Some(&old.as_row_of(table)[it.at]))
            });
        }
        if may_change_key { RowLockMode::Update } else { RowLockMode::NoKeyUpdate }
    }

    /// Checks and records the receipts in `answer` that are for its table.
    pub(crate) fn take(&self, writer: &mut Writer<'_>, answer: &Answer<'_>) -> Verdict {
        let table = &self.scan.table;
        let mut receipts = FxHashMap::default();
        for (position, receipt) in answer.written.iter().enumerate().filter(|(_, it)| it.file == table.file) {
            let is_of_this_kind = receipt.new.is_some() == self.set.is_some();
            if !is_of_this_kind
                || receipt.old.as_ref().is_none_or(|old| receipts.insert(old, position).is_some())
            {
                return Err(wrong_write(
                    table,
                    "changed a row twice, or in another way",
                    receipt.new.as_ref(),
                ));
            }
        }
        for &due in &self.scan.due {
            self.take_row(writer, answer, due, &mut receipts)?;
        }
        if let Some(&position) = receipts.values().min() {
            let problem = "changed a row that its snapshot and its conditions do not admit";
            return Err(wrong_write(table, problem, answer.written[position].new.as_ref()));
        }
        writer.finish(table);
        Ok(())
    }

    fn take_row(
        &self,
        writer: &mut Writer<'_>,
        answer: &Answer<'_>,
        due: Due,
        receipts: &mut FxHashMap<&Value, usize>,
    ) -> Verdict {
        let (db, table) = (&*writer.db, &self.scan.table);
        let row = db.row(table, due.row);
        let (number, newest) = row.seen_from(self.reader.as_of_now(&db.log)).expect("its snapshot sees one");
        let (seen, newest, is_outdated) = (due.tuple(row), newest.tuple.as_ref(), number != due.seen);
        let position = newest.and_then(|it| receipts.remove(it.ctid()));
        let passed = self.scan.admits(Some(seen));
        if is_outdated && self.reader.is_repeatable() && (passed == Some(true) || position.is_some()) {
            let message = format!(
                "a write to {} at REPEATABLE READ did not fail on a row that was changed after its snapshot",
                table.name
            );
            return Err(Breach::new(Rule::Conflict, message).on_row(table, Some(seen)));
        }
        let passes = if is_outdated { self.scan.admits(newest) } else { passed };
        let at_most = self.strongest_mode(db, due, row);
        match (position.zip(newest), passed, passes) {
            (None, Some(true), Some(true)) => {
                Err(wrong_write(table, "left out a row that its conditions admit", newest))
            }
            (None, ..) if is_outdated || self.is_remote => {
                writer.allow_lock(table, due.row, at_most);
                Ok(())
            }
            (None, ..) => Ok(()),
            (Some(_), Some(false), _) | (Some(_), _, Some(false)) => {
                Err(wrong_write(table, "changed a version that does not pass its conditions", newest))
            }
            (Some((position, old)), ..) => {
                self.record(writer, answer, position, (due.row, old.clone()), at_most)
            }
        }
    }

    fn record(
        &self,
        writer: &mut Writer<'_>,
        answer: &Answer<'_>,
        position: usize,
        (row, old): (RowId, Tuple),
        at_most: RowLockMode,
    ) -> Verdict {
        let (table, new) = (&self.scan.table, answer.written[position].new.as_ref());
        let at_least = match self.set.as_ref().zip(new) {
            Some((set, new)) => check_update(table, set, &old, &PartialRow::new(&old.as_row_of(table)), new)?,
            None => RowLockMode::Update,
        };
        self.returning.check(table, answer, position, new.unwrap_or(&old))?;
        writer.replace(table, row, new, Strength { at_least: Some(at_least), at_most })
    }
}
