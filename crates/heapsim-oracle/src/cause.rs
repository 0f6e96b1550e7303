//! Why a statement may wait or fail: what it may need, against what the others may hold.

use heapsim_scenario::{RowLockMode, SqlState, Statement, WaitPolicy};
use rustc_hash::FxHashMap;

use crate::client::Verdict;
use crate::expression::{EntrySet, IndexEntry};
use crate::oracle::Oracle;
use crate::plan::{Plan, Target};
use crate::row::{Row, RowId, Version, modes_conflict};
use crate::table_lock::Use;
use crate::transaction::XactStatus;
use crate::{Breach, FileNode, Rule, SessionId, Table, UniqueIndex, WaitEvent};

impl Oracle {
    fn targets(&self, session: SessionId) -> Vec<Target<'_>> {
        self.session(session)
            .active_plan()
            .map_or(Vec::new(), |(plan, reader)| plan.targets(&self.db, reader))
    }

    /// The rows that `session`'s statement may want and that `other` may have locked against it.
    pub(crate) fn contended_rows(&self, session: SessionId, other: SessionId) -> Vec<(FileNode, RowId)> {
        let pursued: FxHashMap<_, _> =
            self.targets(other).iter().map(|it| ((it.table.file, it.row.id), it.mode)).collect();
        let is_contended = |target: &&Target<'_>| {
            // On its way to the newest version, even FOR KEY SHARE waits for any updater.
            let wanted =
                if target.may_be_outdated { target.mode.max(RowLockMode::Share) } else { target.mode };
            let held = target.row.holders(&self.db.log).filter(|it| it.0 == other).map(|it| it.1.at_most);
            self.session(other).transaction.has_unknown_locks
                || held
                    .chain(pursued.get(&(target.table.file, target.row.id)).copied())
                    .any(|it| modes_conflict(it, wanted))
        };
        self.targets(session).iter().filter(is_contended).map(|it| (it.table.file, it.row.id)).collect()
    }

    /// The entries of `index` whose fate may depend on `other`: those that it adds, and those whose rows it changes.
    fn entries_in_doubt(&self, other: SessionId, table: &Table, index: &UniqueIndex) -> Vec<IndexEntry> {
        let log = &self.db.log;
        let is_others = |version: &Version| log.status(version.writer) == XactStatus::Running(other);
        let mut rows: Vec<&Row> =
            self.db.rows(table).iter().filter(|row| row.versions(log).any(is_others)).collect();
        let mut entries = Vec::new();
        if let Some((plan, _)) = self.session(other).active_plan()
            && plan.written_tables().any(|it| it.file == table.file)
        {
            rows.extend(self.targets(other).iter().filter(|it| it.table.file == table.file).map(|it| it.row));
            entries = plan.possible_entries(&self.db, table, index);
        }
        let tuples = rows.iter().flat_map(|row| row.tuples(log));
        entries.extend(tuples.map(|tuple| IndexEntry::of(index, &tuple.as_row_of(table))));
        entries
    }

    fn may_contend_for_a_key(&self, session: SessionId, other: SessionId) -> bool {
        let Some((plan, _)) = self.session(session).active_plan() else { return false };
        plan.written_tables().any(|table| {
            table.unique_indexes.iter().any(|index| {
                let mut ours = EntrySet::default();
                plan.possible_entries(&self.db, table, index)
                    .into_iter()
                    .for_each(|entry| ours.insert(entry));
                self.entries_in_doubt(other, table, index).iter().any(|theirs| ours.may_conflict_with(theirs))
            })
        })
    }

    /// Whether `other` may be in the way of `session`'s statement, in a wait of this kind.
    pub(crate) fn may_block(&self, session: SessionId, other: SessionId, event: WaitEvent) -> bool {
        let (Some(running), blocker) = (&self.session(session).running, self.session(other)) else {
            return false;
        };
        if running.has_unknown_needs || blocker.transaction.has_unknown_locks {
            return true;
        }
        match event {
            // A request also waits behind one that is ahead of it in the queue.
            WaitEvent::Relation => {
                running.table_locks.iter().filter(|it| it.usage != Use::IfFree).any(|wanted| {
                    let pursued = blocker.running.iter().flat_map(|it| &it.table_locks);
                    blocker
                        .table_locks
                        .iter()
                        .map(|it| &it.0)
                        .chain(pursued)
                        .any(|it| it.conflicts_with(wanted))
                })
            }
            WaitEvent::Transaction if running.builds_concurrently => blocker.transaction.depth() > 0,
            WaitEvent::Transaction => {
                !self.contended_rows(session, other).is_empty() || self.may_contend_for_a_key(session, other)
            }
            WaitEvent::BufferPin => {
                running.needs_cleanup_locks && (blocker.running.is_some() || !blocker.cursors.is_empty())
            }
        }
    }

    /// [`Self::may_block`], for a wait that began earlier. One for a released savepoint becomes one for its whole transaction,
    /// which no rollback to another savepoint ends.
    pub(crate) fn may_still_block(&self, session: SessionId, other: SessionId, event: WaitEvent) -> bool {
        (self.session(session).running.is_some() && self.session(other).transaction.has_released)
            || self.may_block(session, other, event)
    }

    /// Those who may have a heavyweight lock that `session` needs. One that `has_waited` may be in a wait that began earlier.
    fn possible_blockers(&self, session: SessionId, has_waited: bool) -> impl Iterator<Item = SessionId> {
        let blocks = if has_waited { Self::may_still_block } else { Self::may_block };
        let events = [WaitEvent::Relation, WaitEvent::Transaction];
        self.others(session)
            .filter(move |&other| events.iter().any(|&event| blocks(self, session, other, event)))
    }

    fn may_be_deadlocked(&self, session: SessionId) -> bool {
        let (mut reached, mut frontier) = (Vec::new(), vec![session]);
        while let Some(waiter) = frontier.pop() {
            for blocker in self.possible_blockers(waiter, true) {
                if !reached.contains(&blocker) {
                    reached.push(blocker);
                    frontier.push(blocker);
                }
            }
        }
        reached.contains(&session)
    }

    fn may_be_unserializable(&self, session: SessionId) -> bool {
        let Some((plan, reader)) = self.session(session).active_plan() else { return false };
        let met_by_upsert = match plan {
            Plan::Insert(insertion) if let Some(upsert) = &insertion.upsert => {
                upsert.rows_in_reach(&self.db, &insertion.proposal)
            }
            _ => Vec::new(),
        };
        // Under any isolation level, a row cannot be followed into another partition.
        let is_fatal = |target: &Target<'_>| {
            target.may_be_outdated
                && (reader.is_repeatable()
                    || (target.table.parent.is_some()
                        && target.row.versions(&self.db.log).any(|it| it.tuple.is_none())))
        };
        self.targets(session).iter().any(is_fatal)
            || (reader.is_repeatable()
                && met_by_upsert.iter().any(|row| reader.misses_a_commit_on(row, &self.db.log)))
    }

    /// Whether `session` may come to a version that has been replaced and is still locked `FOR KEY SHARE`. Like that lock, any
    /// other then goes on to the row's later versions, and `heap_lock_updated_tuple` waits there whatever the policy is.
    pub(crate) fn may_follow_key_share(&self, session: SessionId) -> bool {
        let pursued = self
            .others(session)
            .flat_map(|it| self.targets(it))
            .filter(|it| it.mode == RowLockMode::KeyShare);
        let pursued: Vec<_> = pursued.map(|it| (it.table.file, it.row.id)).collect();
        // A foreign key's check takes such a lock without naming the row.
        let is_any_unknown = self.sessions.iter().any(|it| it.transaction.has_unknown_locks);
        self.targets(session).iter().filter(|it| it.may_be_outdated).any(|target| {
            is_any_unknown
                || target.row.holders(&self.db.log).any(|it| it.1.at_most == RowLockMode::KeyShare)
                || pursued.contains(&(target.table.file, target.row.id))
        })
    }

    pub(crate) fn check_wait(
        &self,
        session: SessionId,
        statement: &Statement,
        event: WaitEvent,
        blockers: &[SessionId],
    ) -> Verdict {
        let is_impatient = match (event, self.session(session).active_plan()) {
            (WaitEvent::Relation, _) => matches!(statement, Statement::Lock { nowait: true, .. }),
            (_, Some((Plan::Locking(it), _))) => {
                it.policy != WaitPolicy::Block
                    && it.mode != RowLockMode::KeyShare
                    && !self.may_follow_key_share(session)
                    && !self.session(session).running.as_ref().is_some_and(|it| it.may_be_following)
            }
            _ => false,
        };
        let problem = if is_impatient {
            "a statement waits in spite of NOWAIT or SKIP LOCKED"
        } else if blockers.iter().all(|&other| other != session && self.may_block(session, other, event)) {
            return Ok(());
        } else {
            match event {
                WaitEvent::Relation => {
                    "a statement waits for a session that has no conflicting lock on its table"
                }
                WaitEvent::Transaction => {
                    "a statement waits for a transaction that holds no row or key that it needs"
                }
                WaitEvent::BufferPin => "a statement waits for a buffer pin without cause",
            }
        };
        Err(Breach::new(Rule::Conflict, problem))
    }

    /// Checks that `session`'s statement had cause to fail. It `has_stopped` if it has had a turn before.
    pub(crate) fn check_failure(
        &self,
        session: SessionId,
        statement: &Statement,
        state: SqlState,
        has_stopped: bool,
    ) -> Verdict {
        if self.session(session).running.as_ref().is_some_and(|it| it.has_unknown_needs) {
            return Ok(());
        }
        let locking = self.session(session).active_plan().and_then(|(plan, _)| plan.locking());
        let is_nowait = matches!(statement, Statement::Lock { nowait: true, .. })
            || locking.is_some_and(|it| it.policy == WaitPolicy::Error);
        let problem = match state {
            SqlState::SerializationFailure if !self.may_be_unserializable(session) => {
                "a statement failed to serialize, although its isolation level and its rows give no cause"
            }
            // Without NOWAIT this is `lock_timeout`.
            SqlState::LockNotAvailable
                if !(is_nowait || has_stopped)
                    || self.possible_blockers(session, !is_nowait).next().is_none() =>
            {
                "a statement failed to get a lock, although it could wait or nobody holds a conflicting one"
            }
            SqlState::DeadlockDetected if !self.may_be_deadlocked(session) => {
                "a statement failed with a deadlock, although it is in no cycle of waits"
            }
            _ => return Ok(()),
        };
        Err(Breach::new(Rule::Conflict, problem))
    }
}
