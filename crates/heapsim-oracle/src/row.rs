//! One row: its versions in order, and who has it locked.

use heapsim_scenario::RowLockMode;
use smallvec::SmallVec;

use crate::transaction::{CommitCount, CommitLog, XactId, XactStatus};
use crate::{SessionId, Tuple};

/// Names a row of one table through all its versions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RowId(pub(crate) u64);

/// Names a version of one row. A later version has a higher number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct VersionNumber(u32);

/// The table of conflicting row-level locks in PostgreSQL's manual.
pub(crate) fn modes_conflict(a: RowLockMode, b: RowLockMode) -> bool {
    use RowLockMode::{KeyShare, Share, Update};
    match a.min(b) {
        KeyShare => a.max(b) == Update,
        Share => a.max(b) != Share,
        _ => true,
    }
}

/// Bounds on the strength of a row lock. A server may take a stronger one than the specification demands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Strength {
    /// What the client can rely on.
    pub(crate) at_least: Option<RowLockMode>,
    /// What others may have to wait for.
    pub(crate) at_most: RowLockMode,
}

impl Strength {
    pub(crate) fn exactly(mode: RowLockMode) -> Self {
        Self { at_least: Some(mode), at_most: mode }
    }
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct Version {
    /// `None` for the row's deletion.
    pub(crate) tuple: Option<Tuple>,
    pub(crate) writer: XactId,
    /// The lock under which it replaced the version before.
    pub(crate) lock: Strength,
    /// COPY FREEZE wrote it, so once it is committed older snapshots see it too.
    pub(crate) is_frozen: bool,
}

/// Whose work a statement sees: its own transaction's, and the commits up to `snapshot`.
#[derive(Clone, Copy)]
pub(crate) struct Viewpoint<'a> {
    pub(crate) log: &'a CommitLog,
    pub(crate) session: SessionId,
    pub(crate) snapshot: CommitCount,
}

impl Viewpoint<'_> {
    #[inline]
    pub(crate) fn sees(self, version: &Version) -> bool {
        match self.log.status(version.writer) {
            XactStatus::Running(writer) => writer == self.session,
            XactStatus::Committed(at) => at <= self.snapshot || version.is_frozen,
            XactStatus::Aborted => false,
        }
    }
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct Row {
    pub(crate) id: RowId,
    /// How many versions have been forgotten, because no snapshot sees them any more.
    forgotten: u32,
    /// Committed ones, then those of at most one running transaction, then aborted ones.
    versions: SmallVec<[Version; 1]>,
    /// A lock lasts as long as its xact runs.
    locks: SmallVec<[(XactId, Strength); 1]>,
}

impl Row {
    pub(crate) fn new(id: RowId, first: Version) -> Self {
        Self { id, forgotten: 0, versions: [first].into(), locks: SmallVec::new() }
    }

    pub(crate) fn version(&self, number: VersionNumber) -> &Version {
        &self.versions[(number.0 - self.forgotten) as usize]
    }

    /// The tuples of the versions that have not been rolled back.
    pub(crate) fn tuples<'a>(&'a self, log: &'a CommitLog) -> impl Iterator<Item = &'a Tuple> {
        self.versions(log).filter_map(|it| it.tuple.as_ref())
    }

    pub(crate) fn tuples_mut(&mut self) -> impl Iterator<Item = &mut Tuple> {
        self.versions.iter_mut().filter_map(|it| it.tuple.as_mut())
    }

    /// The newest version that `viewpoint` sees, which may be the deletion.
    #[inline]
    pub(crate) fn seen_from(&self, viewpoint: Viewpoint<'_>) -> Option<(VersionNumber, &Version)> {
        let at = self.versions.iter().rposition(|version| viewpoint.sees(version))?;
        Some((VersionNumber(self.forgotten + at as u32), &self.versions[at]))
    }

    /// The versions that have not been rolled back, oldest first.
    pub(crate) fn versions<'a>(&'a self, log: &'a CommitLog) -> impl Iterator<Item = &'a Version> + Clone {
        self.versions.iter().take_while(|it| log.status(it.writer) != XactStatus::Aborted)
    }

    /// The last of those, unless it is the deletion.
    pub(crate) fn newest(&self, log: &CommitLog) -> Option<&Tuple> {
        self.versions.iter().rfind(|it| log.status(it.writer) != XactStatus::Aborted)?.tuple.as_ref()
    }

    /// The versions after the one with this number, whatever has become of their writers.
    pub(crate) fn successors(
        &self,
        number: VersionNumber,
    ) -> impl Iterator<Item = (VersionNumber, &Version)> {
        let later = &self.versions[(number.0 + 1 - self.forgotten) as usize..];
        (number.0 + 1..).map(VersionNumber).zip(later)
    }

    /// Those of them that have been committed.
    pub(crate) fn committed_successors<'a>(
        &'a self,
        number: VersionNumber,
        log: &'a CommitLog,
    ) -> impl Iterator<Item = (VersionNumber, &'a Version)> {
        self.successors(number)
            .take_while(|(_, it)| matches!(log.status(it.writer), XactStatus::Committed(_)))
    }

    /// The locks of running transactions.
    pub(crate) fn holders<'a>(&'a self, log: &'a CommitLog) -> impl Iterator<Item = (SessionId, Strength)> {
        self.locks.iter().filter_map(|&(xact, strength)| match log.status(xact) {
            XactStatus::Running(session) => Some((session, strength)),
            _ => None,
        })
    }

    /// Records a lock. If another session must hold one that conflicts with it, that one's mode is the error.
    pub(crate) fn lock(
        &mut self,
        xact: XactId,
        strength: Strength,
        log: &CommitLog,
    ) -> Result<(), RowLockMode> {
        self.locks.retain(|(holder, _)| matches!(log.status(*holder), XactStatus::Running(_)));
        let mut is_covered = false;
        for &(holder, held) in &self.locks {
            if log.status(holder) == log.status(xact) {
                // An earlier lock of the same transaction lasts at least as long as this one.
                is_covered |= held.at_least >= strength.at_least && held.at_most >= strength.at_most;
            } else if let (Some(held), Some(granted)) = (held.at_least, strength.at_least)
                && modes_conflict(held, granted)
                && !log.is_rolling_back(holder)
            {
                return Err(held);
            }
        }
        if !is_covered {
            self.locks.push((xact, strength));
        }
        Ok(())
    }

    /// Adds a version whose writer has the row locked. No snapshot is older than `horizon`.
    pub(crate) fn push(&mut self, mut version: Version, log: &CommitLog, horizon: CommitCount) {
        while self.versions.last().is_some_and(|it| log.status(it.writer) == XactStatus::Aborted) {
            self.versions.pop();
        }
        let is_seen_by_all =
            |it: &&Version| matches!(log.status(it.writer), XactStatus::Committed(at) if at <= horizon);
        let unseen = self.versions.iter().skip(1).take_while(is_seen_by_all).count();
        self.versions.drain(..unseen);
        self.forgotten += unseen as u32;
        // An update keeps the strength of a lock that its transaction already had.
        for (holder, held) in &self.locks {
            if log.status(*holder) == log.status(version.writer) {
                version.lock.at_most = version.lock.at_most.max(held.at_most);
            }
        }
        self.versions.push(version);
    }

    /// Whether no snapshot from `horizon` on sees any version of it, or ever will.
    pub(crate) fn is_gone(&self, log: &CommitLog, horizon: CommitCount) -> bool {
        self.versions(log).last().is_none_or(|last| {
            last.tuple.is_none()
                && matches!(log.status(last.writer), XactStatus::Committed(at) if at <= horizon)
        })
    }
}
