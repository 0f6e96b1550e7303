//! VACUUM.
//!
//! For each table, in a transaction of its own: prune and freeze the heap, noting the dead line pointers;
//! remove their entries from every index; only then free them; and cut off an empty tail.

mod scan;
mod table;

use std::collections::VecDeque;

use heapsim_page::Oid;
use heapsim_scenario::{LockMode, Reply, SqlError, SqlResult, Vacuum};

use self::table::TableVacuum;
use crate::catalog::Named;
use crate::context::{Cx, Run};
use crate::lock::{LockTag, SESSION_DEPTH};

#[derive(Clone, Debug, Hash)]
enum Phase {
    Start,
    Lock,
    Work(Box<TableVacuum>),
    Commit,
}

/// A VACUUM statement.
#[derive(Clone, Debug, Hash)]
pub(crate) struct VacuumCommand {
    options: Vacuum,
    /// The tables still to do, the present one first. With `true`, it is the table's TOAST table.
    queue: VecDeque<(Oid, bool)>,
    phase: Phase,
}

impl VacuumCommand {
    pub(crate) fn new(cx: &mut Cx<'_>, options: &Vacuum) -> SqlResult<Self> {
        let mut queue = VecDeque::new();
        if options.tables.is_empty() {
            queue.extend(cx.db.catalog.tables(cx.id).map(|table| (table.oid, false)));
        }
        for name in &options.tables {
            match cx.find_relation(name).map_err(SqlError::without_position)? {
                Named::Table(table) => {
                    queue.extend(cx.partitions_of(&table).iter().chain([&table]).map(|it| (it.oid, false)))
                }
                Named::Index(..) => cx.reply(Reply::Warning(format!(
                    "skipping \"{name}\" --- cannot vacuum non-tables or special system tables"
                ))),
            }
        }
        // The statement's own transaction has done nothing, and ends before the work starts.
        cx.atomically(Cx::commit)?;
        Ok(Self { options: options.clone(), queue, phase: Phase::Start })
    }

    pub(crate) fn run(&mut self, cx: &mut Cx<'_>) -> Run<()> {
        while let Some(&(oid, is_toast)) = self.queue.front() {
            let (tag, mode) = (LockTag::Table(oid), LockMode::ShareUpdateExclusive);
            let find = |cx: &Cx<'_>| cx.db.catalog.tables(cx.id).find(|table| table.oid == oid).cloned();
            match &mut self.phase {
                Phase::Start => {
                    cx.ensure_transaction();
                    cx.proc_mut().in_vacuum = true;
                    cx.fresh_snapshot();
                    self.phase = Phase::Lock;
                }
                Phase::Lock if self.options.skip_locked && !cx.try_lock(tag, mode) => {
                    if let Some(table) = find(cx).filter(|_| !self.options.tables.is_empty()) {
                        cx.reply(Reply::Warning(format!(
                            "skipping vacuum of \"{}\" --- lock not available",
                            table.name
                        )));
                    }
                    self.phase = Phase::Commit;
                }
                Phase::Lock => {
                    // The lock outlives the transaction, so that the table stays while its TOAST table is done.
                    cx.lock_at(tag, mode, SESSION_DEPTH)?;
                    self.phase = Phase::Commit;
                    let Some(main) = find(cx) else { continue };
                    if !is_toast && !self.options.skip_toast && main.toast.is_some() {
                        self.queue.insert(1, (oid, true));
                    }
                    if let Some(table) = if is_toast { main.toast.clone() } else { Some(main) } {
                        self.phase = Phase::Work(Box::new(TableVacuum::new(cx, table, &self.options)));
                    }
                }
                Phase::Work(work) => {
                    work.run(cx)?;
                    self.phase = Phase::Commit;
                }
                Phase::Commit => {
                    cx.commit()?;
                    self.queue.pop_front();
                    if self.queue.front() != Some(&(oid, true)) {
                        cx.unlock(tag, mode);
                    }
                    self.phase = Phase::Start;
                }
            }
        }
        cx.ensure_transaction();
        Ok(())
    }
}
