//! The whole database as a value, and the ways to drive it.

use std::sync::Arc;

use heapsim_page::{BlockSize, FullTransactionId, MultiXactId, TransactionId};
use heapsim_scenario::{LockMode, Parameter, Query, Reply, SqlError, SqlState};
use heapsim_storage::model::{Model, Probe};
use heapsim_storage::wal::{Replayed, Wal};
use heapsim_storage::xact::{MultiXactMember, MultiXacts, TBlockState, XidStatus, refresh_as_catalog_read};
use heapsim_storage::{
    BackendId, Catalog, Cx, Digested, Footprint, LockTag, Mark, Marks, Observer, Pacer, PageId, Point, Rules,
    ServerView, Session, Shared, Stop, Storage, Table, Tally, Unobserved, Wait, WaitEvent, deadlock_detected,
    digest_of,
};
use smallvec::SmallVec;

use crate::backend::Backend;
use crate::server_call::{Call, CallProgress};

/// What a backend could do now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Take a query.
    Idle,
    /// Go on with its query.
    Runnable,
    /// Nothing, until someone releases a lock or ends a transaction.
    WaitingForLock,
    /// Nothing, until someone drops a pin. Deadlock checks and isolationtester do not see this wait.
    WaitingForPin,
}

/// Why a step ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The query is over.
    Finished,
    /// The pacer stopped it here.
    Paused(Point),
    /// It has to wait.
    Blocked,
}

/// What can end a wait from outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interrupt {
    /// `deadlock_timeout` has passed, so the backend looks for a cycle.
    DeadlockCheck,
    /// `lock_timeout` has passed.
    LockTimeout,
    /// `statement_timeout` has passed.
    StatementTimeout,
    /// The client cancelled the query.
    Cancel,
}

/// What a backend has open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each says whether it has that")]
pub struct Holdings {
    pub transaction_block: bool,
    pub failed_transaction: bool,
    pub xid: bool,
    pub transaction_snapshot: bool,
    pub cursor: bool,
    pub table_lock: bool,
    pub connection_to_standby: bool,
}

/// A database and its backends. Clones share pages until they write them.
#[derive(Clone, Debug)]
pub struct World {
    pub(crate) rules: Arc<Rules>,
    /// The primary.
    pub(crate) db: Shared,
    pub(crate) wal: Option<Box<Wal>>,
    pub(crate) backends: Vec<Digested<(Session, Backend)>>,
    pub(crate) tally: Tally,
    /// Whether the last step flushed the WAL.
    has_flushed: bool,
}

impl World {
    /// The most backends that a world can have.
    pub const MAX_BACKENDS: usize = 100;

    /// An empty database with idle backends. `first_xid` must be a normal xid.
    pub fn new(rules: Arc<Rules>, block_size: BlockSize, first_xid: TransactionId, backends: usize) -> Self {
        assert!(backends <= Self::MAX_BACKENDS);
        let db = Shared::new(block_size, first_xid, backends);
        Self {
            rules,
            db,
            backends: vec![Digested::new((Session::new(first_xid), Backend::default())); backends],
            tally: Tally::default(),
            wal: None,
            has_flushed: false,
        }
    }

    /// Makes the first multixact `first` rather than 1, before any has been made. The counter does not wrap.
    pub fn start_multixacts_at(&mut self, first: MultiXactId) {
        assert_eq!(self.db.multis.next(), MultiXactId(1));
        *self.db.multis = MultiXacts::new(first);
    }

    /// Holds the horizon back by `age` xids, as `vacuum_defer_cleanup_age` did up to PostgreSQL 15.
    pub fn delay_cleanup(&mut self, age: u32) {
        self.db.cleanup_delay = age;
    }

    /// Refuses to extend a table once all pages take more than this many bytes, for the sake of an observer.
    pub fn limit_pages_to(&mut self, bytes: usize) {
        self.db.storage.limit = bytes;
    }

    /// What [`Self::delay_cleanup`] set.
    pub fn cleanup_delay(&self) -> u32 {
        self.db.cleanup_delay
    }

    /// Whether a new reader of `table` would have to wait for a lock.
    pub fn keeps_readers_out(&self, table: &Arc<Table>) -> bool {
        let mut relations = table.with_toast().flat_map(|it| &it.indexes).map(|it| it.oid).chain([table.oid]);
        relations.any(|it| self.db.locks.anyone_wants(LockTag::Table(it), LockMode::AccessExclusive))
    }

    /// Sends `query` to an idle backend. Nothing runs until [`Self::step`].
    pub fn submit(&mut self, backend: BackendId, query: &Query) {
        let (session, state) = self.backends[backend.index()].write();
        state.submit(query);
        session.position = 0;
    }

    /// Runs a runnable backend until its query ends, it has to wait, or `pacer` pauses it. With `None` it has only
    /// come to the start, the end or the next part of a call that acts on the servers, and is to be stepped again at once.
    pub fn step(
        &mut self,
        id: BackendId,
        pacer: Option<&mut (dyn Pacer + '_)>,
        observer: &mut dyn Observer,
    ) -> Option<Progress> {
        assert_eq!(self.status(id), Status::Runnable);
        let needed_page = self.needs_page(id);
        let progress = self.step_or_call(id, pacer, observer);

        let holds_lock = |it: &BackendId| self.paused_at(*it).is_some_and(Point::holds_buffer_lock);
        let before = *self.db.buffer_locker.unnoted();
        let after = before.into_iter().chain([id]).find(holds_lock);
        if after != before {
            *self.db.buffer_locker = after;
        }
        // Its next step could run beside a locked page, and this one could not.
        if needed_page && self.status(id) != Status::Idle && !self.needs_page(id) {
            self.db.buffer_locker.note_read();
        }
        progress
    }

    fn needs_page(&self, backend: BackendId) -> bool {
        let (session, state) = &*self.backends[backend.index()];
        state.running().is_some_and(|statements| !state.needs_no_page(session, statements))
    }

    /// Whether `backend` has to stand still because another is paused with a page locked. It is running `query`, or would start it.
    pub fn is_locked_out(&self, backend: BackendId, query: &Query) -> bool {
        let (session, state) = &*self.backends[backend.index()];
        self.db.buffer_locker.unnoted().is_some_and(|locker| locker != backend)
            && !session.is_on_standby
            && !state.needs_no_page(session, &query.statements)
    }

    fn step_or_call(
        &mut self,
        id: BackendId,
        pacer: Option<&mut (dyn Pacer + '_)>,
        observer: &mut dyn Observer,
    ) -> Option<Progress> {
        let Some(wal) = &mut self.wal else { return self.run_backend(id, pacer, observer) };
        wal.standby.just_replayed.clear();
        let (session, backend) = &*self.backends[id.index()];
        let progress = match backend.pending_call(session) {
            None => self.run_backend(id, pacer, observer),
            Some(call) => match (Call { world: self, id, pacer, observer }).run(&call) {
                Err(Stop::Pause(point)) => Some(Progress::Paused(point)),
                Ok(false) => None,
                result => {
                    let backend = &mut self.backends[id.index()].write().1;
                    backend.call = CallProgress::Done;
                    if let Err(Stop::Error(error)) = result {
                        backend.interrupted = Some(error);
                    }
                    None
                }
            },
        };
        self.has_flushed = self.wal.as_mut().is_some_and(|wal| wal.end_step(&self.db));
        progress
    }

    fn run_backend(
        &mut self,
        id: BackendId,
        pacer: Option<&mut (dyn Pacer + '_)>,
        observer: &mut dyn Observer,
    ) -> Option<Progress> {
        let (session, backend) = self.backends[id.index()].write();
        let (pacer, probe, runs_calls) =
            (pacer.map(|pacer| pacer as &mut dyn Pacer), Probe::new(&self.rules), self.wal.is_some());
        let (db, wal) = match self.wal.as_deref_mut() {
            Some(wal) if session.is_on_standby => (&mut wal.standby.db, None),
            wal => (&mut self.db, wal),
        };
        let mut cx = Cx::new(id, db, wal, session, &mut self.tally, &probe, observer);
        cx.pacer = pacer;
        if cx.proc().wait.is_some() && cx.proc_mut().wait.take() == Some(Wait::Lock) {
            cx.accept_invalidations();
        }
        let progress = backend.run(&mut cx, runs_calls);

        self.tally.marks |= probe.reached();
        progress
    }

    /// The xmin that `backend` shows in the ProcArray.
    pub fn xmin(&self, backend: BackendId) -> Option<TransactionId> {
        self.db.procs[backend.index()].xmin
    }

    /// The xids of a backend's transaction and of its subtransactions that have not aborted, oldest first.
    pub fn xids(&self, backend: BackendId) -> impl Iterator<Item = TransactionId> {
        self.db.procs.unnoted()[backend.index()].xids.iter().copied()
    }

    /// Makes it show another.
    pub fn set_xmin(&mut self, backend: BackendId, xmin: Option<TransactionId>) {
        self.db.procs[backend.index()].xmin = xmin;
    }

    /// Does to a backend on the primary what reading a catalog may do to a real one.
    pub fn read_catalog_page(&mut self, id: BackendId) {
        self.act_unobserved(id, |cx, _| refresh_as_catalog_read(cx));
    }

    /// If a backend on the primary is about to abort a transaction that has a savepoint, aborts the innermost, and says so. A real
    /// backend lets go of each one's locks before it comes to the next.
    pub fn abort_innermost_savepoint(&mut self, id: BackendId) -> bool {
        self.act_unobserved(id, |cx, backend| backend.abort_innermost_savepoint(cx))
    }

    fn act_unobserved<T>(&mut self, id: BackendId, act: impl FnOnce(&mut Cx<'_>, &mut Backend) -> T) -> T {
        let ((session, backend), probe) = (self.backends[id.index()].write(), Probe::new(&self.rules));
        let (wal, observer) = (self.wal.as_deref_mut(), &mut Unobserved);
        act(&mut Cx::new(id, &mut self.db, wal, session, &mut self.tally, &probe, observer), backend)
    }

    /// Keeps the WAL, so that the primary can crash and a standby can follow it. Call it before any step.
    pub fn keep_wal(&mut self) {
        self.wal = Some(Box::new(Wal::new(&self.db)));
    }

    /// A copy of a primary on which nothing is running, with new connections. Reading it leaves this one as it is.
    #[must_use]
    pub fn copy_at_rest(&self) -> Self {
        let (db, connection) = (self.db.clone(), (Session::new(self.db.log.first()), Backend::default()));
        let backends = vec![Digested::new(connection); self.backends.len()];
        Self {
            rules: self.rules.clone(),
            db,
            wal: None,
            backends,
            tally: Tally::default(),
            has_flushed: false,
        }
    }

    /// Whether the last step flushed the WAL. A crash takes the primary back to the end of the last step that did.
    pub fn has_flushed(&self) -> bool {
        self.has_flushed
    }

    /// The pages that the last step replayed on the standby.
    pub fn just_replayed(&self) -> &[Replayed] {
        self.wal.as_ref().map_or(&[], |wal| &wal.standby.just_replayed)
    }

    /// The xids that the standby takes to be running, if it has replayed the whole WAL.
    pub fn running_on_standby_once_caught_up(&self) -> Option<&[TransactionId]> {
        self.wal.as_ref()?.running_once_caught_up()
    }

    /// Whether the primary's horizon is held back by more than its own sessions.
    pub fn holds_horizon_back(&self) -> bool {
        self.db.cleanup_delay > 0 || self.wal.as_ref().is_some_and(|wal| wal.standby.feedback().is_some())
    }

    /// What `backend` could do now.
    pub fn status(&self, backend: BackendId) -> Status {
        let state = &self.backends[backend.index()].1;
        match self.db.unmet_wait(backend) {
            _ if state.is_idle() => Status::Idle,
            Some(_) if state.interrupted.is_some() => Status::Runnable,
            Some(Wait::Pins(_)) => Status::WaitingForPin,
            Some(_) => Status::WaitingForLock,
            None => Status::Runnable,
        }
    }

    /// Those whom `backend` is waiting for.
    pub fn blockers(&self, backend: BackendId) -> Vec<BackendId> {
        self.db.procs[backend.index()].wait.map_or(Vec::new(), |wait| self.db.blockers(backend, wait))
    }

    /// Each backend of the primary that has gone to sleep, with the kind of its wait and those still in its way.
    pub fn waits(&self) -> impl Iterator<Item = (BackendId, WaitEvent, Vec<BackendId>)> {
        let backends = (0..self.backends.len() as u8).map(BackendId);
        backends.filter_map(|backend| {
            self.db.wait_of(backend).map(|(event, blockers)| (backend, event, blockers))
        })
    }

    /// Whether a deadlock check by `backend` would find a cycle.
    pub fn is_deadlocked(&self, backend: BackendId) -> bool {
        // A victim could not run and leave the cycle while a page is locked, so the check comes afterwards.
        self.db.buffer_locker.unnoted().is_none() && self.db.is_in_cycle(backend)
    }

    /// Interrupts a waiting backend. If that makes its statement fail, it becomes runnable, and fails in its
    /// next step.
    pub fn interrupt(&mut self, backend: BackendId, interrupt: Interrupt) {
        assert!(matches!(self.status(backend), Status::WaitingForLock | Status::WaitingForPin));
        let cancelled = |cause| SqlError::new(format!("canceling statement due to {cause}"));
        self.backends[backend.index()].write().1.interrupted = Some(match interrupt {
            Interrupt::DeadlockCheck if !self.is_deadlocked(backend) || self.db.reorder_queues(backend) => {
                return;
            }
            Interrupt::DeadlockCheck => {
                self.tally.marks.insert(Mark::Deadlock);
                deadlock_detected()
            }
            Interrupt::LockTimeout => cancelled("lock timeout").with_state(SqlState::LockNotAvailable),
            Interrupt::StatementTimeout => cancelled("statement timeout"),
            Interrupt::Cancel => cancelled("user request"),
        });
    }

    /// The value of one of `backend`'s parameters.
    pub fn parameter(&self, backend: BackendId, parameter: Parameter) -> u32 {
        self.backends[backend.index()].0.settings.get(parameter)
    }

    /// Takes what `backend` has sent to its client, each with the position of its statement in the query.
    pub fn take_replies(&mut self, backend: BackendId) -> Vec<(usize, Reply)> {
        std::mem::take(&mut self.backends[backend.index()].write().0.replies)
    }

    /// What [`Self::take_replies`] would give.
    pub fn replies(&self, backend: BackendId) -> &[(usize, Reply)] {
        &self.backends[backend.index()].0.replies
    }

    /// The position in its query of the statement that `backend` is running, or that last failed.
    pub fn statement_position(&self, backend: BackendId) -> usize {
        self.backends[backend.index()].0.position
    }

    /// The pages and pins.
    pub fn storage(&self) -> &Storage {
        &self.db.storage
    }

    /// The tables.
    pub fn catalog(&self) -> &Catalog {
        &self.db.catalog
    }

    /// The members of a multixact.
    pub fn multixact_members(&self, multi: MultiXactId) -> &[MultiXactMember] {
        self.db.multis.members(multi)
    }

    /// The design that it runs.
    pub fn model(&self) -> &dyn Model {
        &*self.rules.model
    }

    /// The xid that the next transaction will get, with its epoch.
    pub fn next_xid(&self) -> FullTransactionId {
        self.db.log.next()
    }

    /// The work that has been done.
    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    /// Counts work that was done on a copy, as if it had been done so many `times`.
    pub fn credit(&mut self, tally: &Tally, times: u64) {
        self.tally.absorb(tally, times);
    }

    /// The primary, to look at.
    pub fn primary(&self) -> ServerView<'_> {
        ServerView { db: &self.db, rules: &self.rules }
    }

    /// The standby, if the WAL is kept.
    pub fn standby(&self) -> Option<ServerView<'_>> {
        Some(ServerView { db: &self.wal.as_ref()?.standby.db, rules: &self.rules })
    }

    /// The rare branches that have run.
    pub fn marks(&self) -> Marks {
        self.tally.marks
    }

    /// The same, and from now on only those that are reached again.
    pub fn take_marks(&mut self) -> Marks {
        std::mem::take(&mut self.tally.marks)
    }

    /// What `pg_xact` says of a normal xid that has been assigned.
    pub fn xid_status(&self, xid: TransactionId) -> XidStatus {
        self.db.log.unnoted().status(xid)
    }

    /// The xid before which a backend knows every deletion to be visible to all.
    pub fn horizon(&self, backend: BackendId) -> TransactionId {
        self.backends[backend.index()].0.vis.maybe_needed
    }

    /// What a backend has open.
    pub fn holdings(&self, backend: BackendId) -> Holdings {
        let (session, state) = &*self.backends[backend.index()];
        let mut locks = self.db.locks.unnoted().all();
        Holdings {
            transaction_block: matches!(session.txn.block, TBlockState::Explicit | TBlockState::Failed),
            failed_transaction: session.txn.block == TBlockState::Failed,
            xid: !self.db.procs.unnoted()[backend.index()].xids.is_empty(),
            transaction_snapshot: session.txn.snapshot.is_some(),
            cursor: state.has_cursor(),
            table_lock: locks.any(|(it, _)| it.backend == backend && matches!(it.tag, LockTag::Table(_))),
            connection_to_standby: session.is_on_standby,
        }
    }

    /// Moves into `out` the pages written, added or cut off since the last call, in order. A heap page
    /// counts when its map bits change.
    pub fn take_changed_pages(&mut self, out: &mut Vec<PageId>) {
        self.db.storage.take_changed(out);
    }

    /// A hash of the primary and the backends. Only pages written since the last call are read again.
    pub fn fingerprint(&mut self) -> u128 {
        self.fingerprint_of_primary(|_| false)
    }

    /// A hash of all that can affect what happens next, if the backends that are done never run again.
    pub fn fingerprint_without(&mut self, is_done: impl Fn(BackendId) -> bool) -> u128 {
        let primary = self.fingerprint_of_primary(is_done);
        self.wal.as_ref().map_or(primary, |wal| digest_of(&(primary, wal)))
    }

    fn fingerprint_of_primary(&mut self, is_done: impl Fn(BackendId) -> bool) -> u128 {
        self.db.storage.refresh_digests();
        self.db.catalog.unnoted_mut().refresh();
        let backends = self.backends.iter_mut().zip(self.db.invalidations.unnoted()).zip(0..);
        let own: SmallVec<[_; 8]> = backends
            .filter(|(_, at)| !is_done(BackendId(*at)))
            .map(|((backend, inbox), at)| (at, backend.refresh(), inbox))
            .collect();
        let Shared {
            storage,
            catalog,
            log,
            multis,
            locks,
            procs,
            counters,
            unlogged: _,
            cleanup_delay,
            invalidations: _,
            buffer_locker: _,
        } = &self.db;
        digest_of(&(storage, catalog, log, multis, locks, procs, counters, cleanup_delay, own))
    }

    /// If there is no table and no transaction, a hash of all that is left but the counters: xids, multixacts,
    /// OIDs and the clock. Two such worlds do the same from then on, until one [`Self::has_shown_a_counter`].
    pub fn fingerprint_at_rest(&self) -> Option<u128> {
        let is_idle = self.backends.iter().all(|backend| backend.0.txn.depth() == 0);
        let settings: Vec<_> = self
            .backends
            .iter()
            .map(|it| {
                (
                    it.0.settings,
                    &it.0.locals.advisory_locks,
                    &it.0.locals.prepared,
                    it.0.locals.random,
                    &it.0.locals.custom_settings,
                )
            })
            .collect();
        let functions: Vec<_> = self.db.catalog.functions().collect();
        let objects: Vec<_> = self.db.catalog.all_objects().collect();
        let has_relation = objects.iter().any(|it| it.as_relation().is_some());
        (is_idle && !has_relation && self.wal.is_none() && self.db.catalog.all_definitions().next().is_none())
            .then(|| digest_of(&(settings, functions, objects)))
    }

    /// Whether a statement has been able to read an xid, an OID or the clock.
    pub fn has_shown_a_counter(&self) -> bool {
        self.tally.has_shown_a_counter
    }

    /// What has been used of the shared state since the last call, or since this world was cloned. The first call
    /// starts the recording, and gives everything.
    pub fn take_footprint(&mut self) -> Footprint {
        if self.wal.is_some() { Footprint::EVERYTHING } else { self.take_footprint_on_primary() }
    }

    /// [`Self::take_footprint`], without the WAL and the standby.
    pub fn take_footprint_on_primary(&mut self) -> Footprint {
        self.db.take_footprint()
    }

    /// The point that `backend` is paused at, if it is.
    pub fn paused_at(&self, backend: BackendId) -> Option<Point> {
        self.backends[backend.index()].0.paused_at
    }

    /// Whether any backend has gone to sleep and has not run since, even if it now could.
    pub fn has_sleeper(&self) -> bool {
        self.db.procs.unnoted().iter().any(|proc| proc.wait.is_some())
    }
}
