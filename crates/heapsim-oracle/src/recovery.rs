//! A crash: every acknowledged commit is still there afterwards, and nothing that did not commit is.

use std::sync::Arc;

use heapsim_scenario::{Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::client::Verdict;
use crate::database::Database;
use crate::oracle::Oracle;
use crate::plan::Plan;
use crate::row::{Row, RowId, Viewpoint};
use crate::transaction::{Ending, XactStatus};
use crate::{Breach, FileNode, Rule, SessionId, Table, Tuple};

/// The rows of one table after recovery, by their ctids.
struct Recovered<'a> {
    table: &'a Table,
    rows: FxHashMap<&'a Value, &'a Tuple>,
}

impl Recovered<'_> {
    fn has(&self, tuple: &Tuple) -> bool {
        // No query can show a column that has been dropped.
        let (row, columns) = (tuple.as_row_of(self.table), &self.table.scope);
        self.rows.get(tuple.ctid()).is_some_and(|found| {
            found.0.iter().zip(&*row).zip(columns).all(|((found, due), column)| column.system || found == due)
        })
    }
}

/// What statements that never replied may have committed.
#[derive(Default)]
struct InDoubt {
    /// The tables that they may have added versions to.
    written: FxHashSet<FileNode>,
    /// The rows that they may have changed.
    rows: FxHashSet<(FileNode, RowId)>,
    /// The tables that they may have dropped or truncated.
    dropped: FxHashSet<FileNode>,
}

impl Oracle {
    /// Takes in a crash, which ends every session's transaction. `tables` has every row that a query finds after
    /// recovery. Only the statements of the sessions in `may_be_committing` can have come as far as a commit: one
    /// that was seen waiting, or paused elsewhere, has not.
    ///
    /// # Errors
    /// They are not what the acknowledged commits left.
    pub fn crashed(
        &mut self,
        tables: &[(Arc<Table>, Vec<Tuple>)],
        may_be_committing: &[SessionId],
    ) -> Result<(), Box<Breach>> {
        let recovered: FxHashMap<_, _> = tables
            .iter()
            .map(|(table, rows)| {
                (table.file, Recovered { table, rows: rows.iter().map(|it| (it.ctid(), it)).collect() })
            })
            .collect();
        let mut in_doubt = InDoubt::default();
        for id in (0..self.sessions.len() as u8).map(SessionId) {
            // A commit that was under way may have gone either way, but as a whole.
            if let Some(running) =
                self.session(id).running.as_ref().filter(|it| it.commits && may_be_committing.contains(&id))
            {
                in_doubt.dropped.extend(running.dropped.iter().map(|table| table.file));
                if let Some((Plan::Unknown, _)) = self.session(id).active_plan() {
                    in_doubt.written.extend(recovered.keys());
                    in_doubt.rows.extend(
                        self.db
                            .heaps
                            .iter()
                            .flat_map(|(file, heap)| heap.rows().iter().map(|row| (*file, row.id))),
                    );
                }
                if let Some((plan, reader)) =
                    self.session(id).active_plan().filter(|it| it.0.written_tables().next().is_some())
                {
                    in_doubt.written.extend(plan.written_tables().map(|table| table.file));
                    in_doubt
                        .rows
                        .extend(plan.targets(&self.db, reader).iter().map(|it| (it.table.file, it.row.id)));
                }
                if self.shows_commit_of(id, &recovered, &in_doubt) {
                    self.session_mut(id).running = None;
                    self.end(id, Ending::Commit);
                }
            }
            self.disconnected(id);
        }
        self.db.forget_dropped();
        self.check_recovered(recovered, &in_doubt)?;

        // No snapshot has survived, so the rows need no history.
        self.db = Database::default();
        let writer = self.db.log.start(SessionId(0));
        self.db.log.commit(&[writer]);
        for (table, rows) in tables {
            let (heap, _) = self.db.open(table);
            rows.iter().for_each(|tuple| _ = heap.insert(tuple, writer, false));
        }
        Ok(())
    }

    /// Whether the tables show any of the work that `session`'s earlier statements did in its transaction.
    fn shows_commit_of(
        &self,
        session: SessionId,
        recovered: &FxHashMap<FileNode, Recovered<'_>>,
        in_doubt: &InDoubt,
    ) -> bool {
        let log = &self.db.log;
        let is_its = |xact| log.status(xact) == XactStatus::Running(session);
        self.db.heaps.iter().any(|(file, heap)| {
            let Some(recovered) = recovered.get(file) else {
                // A table that the transaction also made is gone either way.
                let is_older = |row: &Row| row.versions(log).any(|it| !is_its(it.writer));
                return heap.dropper.is_some_and(is_its)
                    && !heap.copier.is_some_and(is_its)
                    && heap.rows().iter().any(is_older);
            };
            heap.rows().iter().any(|row| {
                let Some(last) = row.versions(log).last().filter(|it| is_its(it.writer)) else {
                    return false;
                };
                let replaced = row.versions(log).take_while(|it| !is_its(it.writer)).last();
                let is_gone = replaced.and_then(|it| it.tuple.as_ref()).is_some_and(|it| !recovered.has(it));
                last.tuple.as_ref().is_some_and(|it| recovered.has(it))
                    || (is_gone && !in_doubt.rows.contains(&(*file, row.id)))
            })
        })
    }

    fn check_recovered(
        &self,
        mut recovered: FxHashMap<FileNode, Recovered<'_>>,
        in_doubt: &InDoubt,
    ) -> Verdict {
        let viewpoint = Viewpoint { log: &self.db.log, session: SessionId(0), snapshot: self.db.log.now() };
        for (file, heap) in &self.db.heaps {
            let mut found = recovered.get_mut(file);
            for row in heap.rows() {
                let Some(tuple) = row.seen_from(viewpoint).and_then(|it| it.1.tuple.as_ref()) else {
                    continue;
                };
                match &mut found {
                    Some(found) if found.has(tuple) => _ = found.rows.remove(tuple.ctid()),
                    None if in_doubt.dropped.contains(file) => {}
                    _ if in_doubt.rows.contains(&(*file, row.id)) => {}
                    _ => {
                        let message = format!(
                            "after a crash, {} lacks a row whose commit was acknowledged",
                            heap.table.name
                        );
                        return Err(Breach::new(Rule::Durable, message).on_row(&heap.table, Some(tuple)));
                    }
                }
            }
        }
        let unexplained = recovered.values().filter(|it| !in_doubt.written.contains(&it.table.file));
        let strays = unexplained.flat_map(|it| it.rows.values().map(|tuple| (it.table, *tuple)));
        match strays
            .min_by(|a, b| a.0.file.cmp(&b.0.file).then_with(|| Type::Tid.compare(a.1.ctid(), b.1.ctid())))
        {
            Some((table, tuple)) => {
                let message = format!(
                    "after a crash, {} has a row that the acknowledged commits did not leave",
                    table.name
                );
                Err(Breach::new(Rule::Durable, message).on_row(table, Some(tuple)))
            }
            None => Ok(()),
        }
    }
}
