//! Transactions and savepoints, followed from the statements that control them.

use heapsim_scenario::{Isolation, Name, Parameter, Statement};
use smallvec::SmallVec;

use crate::SessionId;

/// How many transactions that wrote or locked rows have committed. It also serves as a snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CommitCount(u32);

/// Names a transaction or subtransaction that has written or locked rows. It is not the server's xid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct XactId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum XactStatus {
    Running(SessionId),
    Committed(CommitCount),
    Aborted,
}

#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct CommitLog {
    statuses: Vec<XactStatus>,
    now: CommitCount,
    /// The sessions that have stopped inside a rollback. Others may already take their locks to be gone.
    rolling_back: Vec<SessionId>,
}

impl CommitLog {
    pub(crate) fn set_rolling_back(&mut self, session: SessionId, is_so: bool) {
        self.rolling_back.retain(|it| *it != session);
        self.rolling_back.extend(is_so.then_some(session));
        self.rolling_back.sort_unstable();
    }

    pub(crate) fn is_rolling_back(&self, xact: XactId) -> bool {
        self.rolling_back.iter().any(|it| self.status(xact) == XactStatus::Running(*it))
    }

    pub(crate) fn now(&self) -> CommitCount {
        self.now
    }

    #[inline]
    pub(crate) fn status(&self, xact: XactId) -> XactStatus {
        self.statuses[xact.0 as usize]
    }

    pub(crate) fn start(&mut self, session: SessionId) -> XactId {
        self.statuses.push(XactStatus::Running(session));
        XactId(self.statuses.len() as u32 - 1)
    }

    pub(crate) fn commit(&mut self, xacts: &[XactId]) {
        self.now.0 += u32::from(!xacts.is_empty());
        self.end(xacts, XactStatus::Committed(self.now));
    }

    fn end(&mut self, xacts: &[XactId], status: XactStatus) {
        for xact in xacts {
            self.statuses[xact.0 as usize] = status;
        }
    }
}

/// `default_transaction_isolation`
#[derive(Clone, Copy, Debug, Default, Hash)]
struct DefaultIsolation {
    current: Isolation,
    /// What it will be after COMMIT, when `SET LOCAL` lapses.
    lasting: Isolation,
}

/// The transaction itself, or one savepoint.
#[derive(Clone, Debug, Hash)]
struct Level {
    savepoint: Name,
    /// How many xacts the levels above it have.
    first_xact: usize,
    default_before: DefaultIsolation,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Block {
    /// The transaction ends with its query.
    #[default]
    Implicit,
    Explicit,
    /// After an error in an explicit block.
    Failed,
}

/// What a statement does to the levels of its transaction, which has depth 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Commit,
    /// Everything from this depth on is undone.
    Rollback(usize),
    /// The savepoints from this depth on become part of the level above.
    Release(usize),
}

#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct Transaction {
    block: Block,
    /// Empty between transactions.
    levels: SmallVec<[Level; 1]>,
    xacts: SmallVec<[XactId; 2]>,
    default: DefaultIsolation,
    pub(crate) isolation: Isolation,
    /// The snapshot of a REPEATABLE READ transaction.
    pub(crate) snapshot: Option<CommitCount>,
    /// Whether it has released a savepoint.
    pub(crate) has_released: bool,
    /// Whether it has run a statement that may have taken any lock.
    pub(crate) has_unknown_locks: bool,
}

impl Transaction {
    pub(crate) fn depth(&self) -> usize {
        self.levels.len()
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.block == Block::Failed
    }

    pub(crate) fn ensure_open(&mut self) {
        if self.levels.is_empty() {
            self.isolation = self.default.current;
            self.start_level(Name::new());
        }
    }

    fn start_level(&mut self, savepoint: Name) {
        self.levels.push(Level { savepoint, first_xact: self.xacts.len(), default_before: self.default });
    }

    /// The snapshot for a statement that starts now.
    pub(crate) fn take_snapshot(&mut self, log: &CommitLog) -> CommitCount {
        match self.isolation {
            Isolation::ReadCommitted => log.now(),
            Isolation::RepeatableRead => *self.snapshot.get_or_insert(log.now()),
        }
    }

    /// An xact that ends with the innermost level.
    pub(crate) fn xact(&mut self, session: SessionId, log: &mut CommitLog) -> XactId {
        if self.levels.last().is_some_and(|level| level.first_xact == self.xacts.len()) {
            self.xacts.push(log.start(session));
        }
        *self.xacts.last().expect("a transaction is open")
    }

    /// Whether the transaction commits as `statement` ends, if that succeeds.
    pub(crate) fn commits_with(&self, statement: &Statement, is_last: bool) -> bool {
        match statement {
            Statement::Commit => self.block != Block::Failed,
            Statement::Begin(_) | Statement::Rollback => false,
            _ => self.block == Block::Implicit && is_last,
        }
    }

    /// Takes in a statement that succeeded, and says which levels it ends.
    pub(crate) fn follow(&mut self, statement: &Statement, is_last: bool) -> Option<Ending> {
        let depth_of = |name: &Name| Some(self.levels.iter().rposition(|it| it.savepoint == *name)? + 1);
        match statement {
            Statement::Begin(isolation) => {
                (self.block, self.isolation) = (Block::Explicit, isolation.unwrap_or(self.isolation));
            }
            Statement::SetTransaction(isolation) => self.isolation = *isolation,
            Statement::Commit if self.block != Block::Failed => {}
            Statement::Commit | Statement::Rollback => {
                self.block = Block::Implicit;
                return Some(Ending::Rollback(1));
            }
            Statement::Savepoint(name) => self.start_level(name.clone()),
            Statement::Release(name) => return depth_of(name).map(Ending::Release),
            Statement::RollbackTo(name) => {
                self.block = Block::Explicit;
                return depth_of(name).map(Ending::Rollback);
            }
            Statement::Set { parameter: Parameter::DefaultIsolation, value, local } => {
                self.default.current =
                    if *value == Some(1) { Isolation::RepeatableRead } else { Isolation::ReadCommitted };
                if !local {
                    self.default.lasting = self.default.current;
                }
            }
            Statement::ResetAll => self.default = DefaultIsolation::default(),
            _ => {}
        }
        self.commits_with(statement, is_last).then_some(Ending::Commit)
    }

    /// Takes in an error, and says which levels it ends.
    pub(crate) fn fail(&mut self) -> Ending {
        if self.block == Block::Implicit {
            return Ending::Rollback(1);
        }
        self.block = Block::Failed;
        Ending::Rollback(self.depth())
    }

    pub(crate) fn end(&mut self, ending: Ending, log: &mut CommitLog) {
        match ending {
            Ending::Release(depth) => {
                self.levels.truncate(depth - 1);
                self.has_released = true;
            }
            Ending::Commit => {
                log.commit(&self.xacts);
                self.default.current = self.default.lasting;
                self.reset();
            }
            Ending::Rollback(depth) => {
                self.levels.truncate(depth);
                let Level { first_xact, default_before, .. } = self.levels[depth - 1];
                log.end(&self.xacts[first_xact..], XactStatus::Aborted);
                self.xacts.truncate(first_xact);
                self.default = default_before;
                if depth == 1 {
                    self.snapshot = None;
                }
                if self.block == Block::Implicit {
                    self.reset();
                }
            }
        }
    }

    /// Aborts the transaction, as when a connection is lost and made again with its settings.
    pub(crate) fn abandon(&mut self, log: &mut CommitLog) {
        log.end(&self.xacts, XactStatus::Aborted);
        self.reset();
    }

    fn reset(&mut self) {
        *self = Self { default: self.default, ..Self::default() };
    }
}
