//! Heavyweight locks on tables and tuples, with PostgreSQL's fair queue.

use heapsim_page::{ItemPointer, Oid};
use heapsim_scenario::LockMode;

use crate::{BackendId, Ending};

/// What is locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LockTag {
    /// `LOCKTAG_RELATION`
    Table(Oid),
    /// The right to be next in line for a row. The row lock itself is in the tuple's xmax.
    Tuple(Oid, ItemPointer),
    /// `LOCKTAG_ADVISORY`, with whether its key was given in two halves.
    Advisory(i64, bool),
}

/// The depth of a lock that outlives transactions, as VACUUM and concurrent builds take.
pub const SESSION_DEPTH: usize = 0;

/// A lock that is held or wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    /// Who asks.
    pub backend: BackendId,
    /// For what.
    pub tag: LockTag,
    /// In which mode.
    pub mode: LockMode,
    /// The savepoint depth that owns it.
    pub depth: usize,
}

impl Request {
    fn conflicts_with(&self, other: &Self) -> bool {
        self.tag == other.tag && self.backend != other.backend && conflict(self.mode, other.mode)
    }
}

/// Row `a` has bit `b` set if modes `a` and `b` conflict, with the weakest mode as bit 0.
const CONFLICTS: [u8; 8] =
    [0b1000_0000, 0b1100_0000, 0b1111_0000, 0b1111_1000, 0b1110_1100, 0b1111_1100, 0b1111_1110, 0b1111_1111];

pub(crate) fn conflict(a: LockMode, b: LockMode) -> bool {
    CONFLICTS[a as usize] >> b as usize & 1 == 1
}

/// The answer to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grant {
    AlreadyHeld,
    Granted,
    /// It is in the queue, or would have had to be.
    MustWait,
    /// The requester and someone in the queue each hold what the other wants.
    Deadlock,
}

/// The lock manager's table.
#[derive(Clone, Debug, Default, Hash)]
pub struct LockTable {
    /// In order of their backends, so that equal worlds hash alike.
    held: Vec<Request>,
    /// A backend has at most one request here.
    queue: Vec<Request>,
}

impl LockTable {
    pub(crate) fn acquire(&mut self, request: Request, may_wait: bool) -> Grant {
        let same =
            |it: &Request| (it.backend, it.tag, it.mode) == (request.backend, request.tag, request.mode);
        if self.held.iter().any(|it| same(it) && it.depth <= request.depth) {
            return Grant::AlreadyHeld;
        }
        if self.awaited_by(request.backend).is_some() {
            return Grant::MustWait;
        }
        // Queueing behind someone who waits for us would be a deadlock, so we go in front of the first such.
        let held_up_by_us = |waiter: &Request| self.holders_against(waiter).any(|it| it == request.backend);
        let overtaken =
            self.queue.iter().position(|waiter| waiter.tag == request.tag && held_up_by_us(waiter));
        let place = overtaken.unwrap_or(self.queue.len());
        if self.is_grantable(&request, place) {
            self.hold(request);
            return Grant::Granted;
        }
        if may_wait {
            if overtaken
                .is_some_and(|at| self.holders_against(&request).any(|it| it == self.queue[at].backend))
            {
                return Grant::Deadlock;
            }
            self.queue.insert(place, request);
        }
        Grant::MustWait
    }

    /// The backends that hold a lock in conflict with `request`.
    pub fn holders_against(&self, request: &Request) -> impl Iterator<Item = BackendId> {
        self.held.iter().filter(|it| it.conflicts_with(request)).map(|it| it.backend)
    }

    fn is_grantable(&self, request: &Request, place: usize) -> bool {
        !self.held.iter().chain(&self.queue[..place]).any(|it| it.conflicts_with(request))
    }

    /// Every lock, with whether it has been granted.
    pub fn all(&self) -> impl Iterator<Item = (&Request, bool)> {
        self.held.iter().map(|it| (it, true)).chain(self.queue.iter().map(|it| (it, false)))
    }

    /// Whether anyone holds or is waiting for this lock.
    pub fn anyone_wants(&self, tag: LockTag, mode: LockMode) -> bool {
        self.held.iter().chain(&self.queue).any(|it| (it.tag, it.mode) == (tag, mode))
    }

    pub(crate) fn awaited_by(&self, backend: BackendId) -> Option<LockTag> {
        self.queue.iter().find(|it| it.backend == backend).map(|it| it.tag)
    }

    /// Those whom `backend` waits for: holders, and then conflicting requests ahead in the queue.
    pub(crate) fn blockers(&self, backend: BackendId) -> Vec<BackendId> {
        let Some(place) = self.queue.iter().position(|it| it.backend == backend) else { return Vec::new() };
        let in_the_way = self.held.iter().chain(&self.queue[..place]);
        in_the_way.filter(|it| it.conflicts_with(&self.queue[place])).map(|it| it.backend).collect()
    }

    /// Moves `backend`'s request to the front of the queue, and says whether that changed anything.
    pub(crate) fn promote(&mut self, backend: BackendId) -> bool {
        let Some(place) = self.queue.iter().position(|it| it.backend == backend) else { return false };
        let overtakes = self.queue[..place].iter().any(|it| it.conflicts_with(&self.queue[place]));
        self.queue[..=place].rotate_right(1);
        self.grant_waiters();
        overtakes
    }

    /// Drops the locks and the request of `backend` that `doomed` picks out.
    pub fn release(&mut self, backend: BackendId, doomed: impl Fn(&Request) -> bool) {
        self.held.retain(|it| it.backend != backend || !doomed(it));
        self.queue.retain(|it| it.backend != backend || !doomed(it));
        self.grant_waiters();
    }

    pub(crate) fn settle(&mut self, backend: BackendId, ending: Ending) {
        match ending {
            Ending::Commit => self.release(backend, |it| it.depth > SESSION_DEPTH),
            Ending::Rollback(depth) => self.release(backend, |it| it.depth >= depth),
            Ending::Release(depth) => {
                for lock in self.held.iter_mut().filter(|it| it.backend == backend) {
                    lock.depth = lock.depth.min(depth - 1);
                }
            }
        }
    }

    fn hold(&mut self, request: Request) {
        self.held.insert(self.held.partition_point(|it| it.backend <= request.backend), request);
    }

    fn grant_waiters(&mut self) {
        let mut place = 0;
        while place < self.queue.len() {
            if self.is_grantable(&self.queue[place], place) {
                let granted = self.queue.remove(place);
                self.hold(granted);
            } else {
                place += 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(backend: u8, mode: LockMode) -> Request {
        Request { backend: BackendId(backend), tag: LockTag::Table(Oid(1)), mode, depth: 1 }
    }

    #[test]
    fn conflicts_are_symmetric() {
        for (a, row) in CONFLICTS.iter().enumerate() {
            for (b, other) in CONFLICTS.iter().enumerate() {
                assert_eq!(row >> b & 1, other >> a & 1, "modes {a} and {b}");
            }
        }
    }

    #[test]
    fn a_weak_request_queues_behind_a_strong_one_unless_it_holds_that_one_up() {
        let mut locks = LockTable::default();
        assert_eq!(locks.acquire(request(0, LockMode::AccessShare), true), Grant::Granted);
        assert_eq!(locks.acquire(request(1, LockMode::AccessExclusive), true), Grant::MustWait);
        assert_eq!(locks.acquire(request(2, LockMode::AccessShare), true), Grant::MustWait);
        assert_eq!(locks.acquire(request(0, LockMode::RowExclusive), true), Grant::Granted);
        locks.settle(BackendId(0), Ending::Commit);
        assert_eq!(locks.awaited_by(BackendId(1)), None);
        assert_eq!(locks.blockers(BackendId(2)), [BackendId(1)]);
    }
}
