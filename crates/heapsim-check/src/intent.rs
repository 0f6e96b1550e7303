//! `answer`, for a write that reaches the heap by a route of its own: it changes the rows that it means, once each.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use heapsim_engine::{BackendId, Table};
use heapsim_page::ItemPointer;
use heapsim_scenario::{NoEnvironment, Scalar, Value};

use crate::oracle::{History, RowId, Version, Versions};
use crate::violation::Verdict;
use crate::{Invariant, Violation};

type Assignments = Vec<(usize, Scalar)>;

/// What one UPDATE or DELETE has still to do to one table.
#[derive(Clone, Debug)]
pub(crate) struct Intent {
    pub(crate) table: Arc<Table>,
    /// The rows, in order, as the statement's snapshot has them.
    due: Vec<(RowId, ItemPointer, Arc<[Value]>)>,
    rules: Arc<[Assignments; 2]>,
}

impl Hash for Intent {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.due.len().hash(state);
        self.due.iter().for_each(|(row, ..)| row.hash(state));
    }
}

impl Intent {
    /// `rules` are the SET list and the triggers' assignments.
    pub(crate) fn new(
        history: &History,
        versions: &Versions,
        backend: BackendId,
        filter: &[Scalar],
        rules: [Assignments; 2],
    ) -> Self {
        let snapshot = history.statement_snapshot(backend);
        let is_meant = |it: &Version| {
            history.sees(backend, snapshot, it)
                && filter.iter().all(|test| test.holds(&it.values, &mut NoEnvironment) == Ok(true))
        };
        let mut due: Vec<_> = versions
            .iter()
            .filter(|(_, it)| is_meant(it))
            .map(|(tid, it)| (it.row, tid, it.values.clone()))
            .collect();
        due.sort_unstable_by_key(|it| it.0);
        Self { table: versions.table.clone(), due, rules: rules.into() }
    }

    /// The row that SET and the triggers make of `old`, unless they fail on it.
    fn updated(&self, old: &[Value]) -> Option<Vec<Value>> {
        let ([set, triggers], width) = (&*self.rules, self.table.columns.len());
        let mut both = [&old[..width], &old[..width]].concat();
        for (column, value) in set {
            both[*column] = value.eval(old, &mut NoEnvironment).ok()?;
        }
        for (column, value) in triggers {
            both[*column] = value.eval(&both, &mut NoEnvironment).ok()?;
        }
        both.truncate(width);
        Some(both)
    }

    fn violation(&self, problem: &str, tid: ItemPointer, values: &[Value]) -> Verdict {
        Err(Violation::new(Invariant::Answer, format!("a write to {} {problem}", self.table.name))
            .on_version(&self.table, tid, values))
    }

    /// Counts off the deletion of `old`, or its update to `new`.
    pub(crate) fn changed(&mut self, tid: ItemPointer, old: &Version, new: Option<&[Value]>) -> Verdict {
        let Ok(at) = self.due.binary_search_by_key(&old.row, |it| it.0) else {
            return self.violation(
                "changed a row that its conditions do not admit, or changed one twice",
                tid,
                &old.values,
            );
        };
        self.due.remove(at);
        match new.zip(self.updated(&old.values)) {
            Some((new, meant)) if !new.starts_with(&meant) => {
                self.violation("stored other values than its SET list and triggers give", tid, &old.values)
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn finished(&self) -> Verdict {
        self.due.first().map_or(Ok(()), |(_, tid, values)| {
            self.violation("left out a row that its conditions admit", *tid, values)
        })
    }
}
