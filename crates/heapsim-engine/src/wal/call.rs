//! Running `CHECKPOINT` and the procedures in the schema `heapsim`. They act on both servers and on other backends,
//! so the world runs them, each in steps of its own.

use heapsim_page::TransactionId;
use heapsim_scenario::{ServerCall, SqlError, SqlResult};

use super::standby::Slot;
use super::{Effect, Logged, Lsn, Record, RecordKind};
use crate::context::{Run, Stop, no_such_relation};
use crate::xact::{Block, GlobalVis};
use crate::{BackendId, Count, Event, FileId, Mark, Observer, Pacer, PageId, Point, World};

/// Replay also comes back after this many pages, since two copies of each are kept for the checks until it does.
const MAX_UNCHECKED_PAGES: usize = 128;

/// How far a backend has got with a call.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub(crate) enum CallProgress {
    #[default]
    NotBegun,
    /// A checkpoint that began at this LSN, when this was the last xid, has written the pages up to this one.
    Writing(Lsn, Option<TransactionId>, Option<PageId>),
    /// It is done, and the backend is to go on as if it were a statement that does nothing.
    Done,
}

fn conflict_error(mark: Mark, is_running: bool) -> SqlError {
    let action = if is_running { "canceling statement" } else { "terminating connection" };
    SqlError::new(format!("{action} due to conflict with recovery")).with_detail(match mark {
        Mark::SnapshotConflict => "User query might have needed to see row versions that must be removed.",
        Mark::PinConflict => "User was holding shared buffer pin for too long.",
        _ => "User was holding a relation lock for too long.",
    })
}

/// One backend's call, in a world that keeps its WAL.
pub(crate) struct Call<'a, 'b> {
    pub(crate) world: &'a mut World,
    pub(crate) id: BackendId,
    pub(crate) pacer: Option<&'a mut (dyn Pacer + 'b)>,
    pub(crate) observer: &'a mut dyn Observer,
}

impl Call<'_, '_> {
    fn wal(&mut self) -> &mut super::Wal {
        self.world.wal.as_mut().expect("the WAL is kept")
    }

    fn pause(&mut self, point: Point) -> Run<()> {
        let Some(pacer) = &mut self.pacer else { return Ok(()) };
        let paused_at = &mut self.world.backends[self.id.index()].write().0.paused_at;
        if paused_at.take() != Some(point) && pacer.pauses_at(point) {
            *paused_at = Some(point);
            return Err(Stop::Pause(point));
        }
        Ok(())
    }

    /// Says whether the call is done. Replay comes back after each record that a snapshot could notice.
    pub(crate) fn run(&mut self, call: &ServerCall) -> Run<bool> {
        match call {
            ServerCall::Checkpoint => self.checkpoint()?,
            ServerCall::FlushWal => self.wal().must_flush = true,
            ServerCall::WritePages(name, block) => {
                let (file, world) = (self.file_of(name)?, &mut *self.world);
                let (relation, wal) =
                    (world.db.storage.relation(file), world.wal.as_mut().expect("the WAL is kept"));
                let blocks =
                    relation.pages().map(|it| it.0).filter(|it| block.is_none_or(|block| block == it.0));
                blocks.for_each(|block| wal.write_page(relation, block));
            }
            ServerCall::WriteMap(name) => {
                let (file, world) = (self.file_of(name)?, &mut *self.world);
                world.wal.iter_mut().for_each(|wal| wal.write_map(world.db.storage.relation(file)));
            }
            ServerCall::FullPageWrites(on) => {
                let wal = self.wal();
                wal.images_since = on.then(|| wal.images_since.unwrap_or(wal.end));
            }
            ServerCall::Crash => self.crash(),
            ServerCall::UseStandby => return self.use_standby(),
            ServerCall::Replay => return self.replay(),
            ServerCall::Feedback(on) => self.wal().standby.sends_feedback = *on,
            ServerCall::CreateSlot | ServerCall::ReadSlot => {
                let standby = &mut self.wal().standby;
                match (call, standby.slot) {
                    (ServerCall::ReadSlot, None) => {
                        return Err(SqlError::new("there is no replication slot").into());
                    }
                    (ServerCall::ReadSlot, Some(Slot::Invalidated)) => {
                        let detail = "This replication slot has been invalidated due to \"rows_removed\".";
                        return Err(SqlError::new("can no longer access replication slot")
                            .with_detail(detail)
                            .into());
                    }
                    _ => standby.slot = Some(Slot::Valid(standby.oldest_xmin())),
                }
            }
        }
        Ok(true)
    }

    fn file_of(&self, name: &str) -> SqlResult<FileId> {
        Ok(self
            .world
            .db
            .catalog
            .find(self.id, name)
            .ok_or_else(|| no_such_relation(name).without_position())?
            .file())
    }

    fn progress(&mut self) -> &mut CallProgress {
        &mut self.world.backends[self.id.index()].write().1.call
    }

    fn checkpoint(&mut self) -> Run<()> {
        let (start, last_xid, mut last) = match *self.progress() {
            CallProgress::Writing(start, last_xid, last) => (start, last_xid, last),
            _ => (self.wal().end, self.world.db.log.last(), None),
        };
        self.wal().checkpoint_start = self.wal().checkpoint_start.max(start);
        loop {
            *self.progress() = CallProgress::Writing(start, last_xid, last);
            self.pause(Point::WritePage)?;
            let (storage, wal) = (&self.world.db.storage, self.world.wal.as_mut().expect("the WAL is kept"));
            last = wal.disk.next_dirty(storage, last);
            let Some((file, block)) = last else {
                storage.relations().for_each(|relation| wal.write_map(relation));
                if start >= wal.disk.redo {
                    (wal.disk.redo, wal.disk.last_xid) = (start, last_xid);
                }
                let logged = Logged::new(RecordKind::Checkpoint, 0, 88, 0);
                wal.push(Record { logged, newest_xid: None, blocks: Vec::new(), effect: Effect::None });
                wal.must_flush = true;
                self.world.tally.add_record(logged.kind, logged.len);
                return Ok(());
            };
            wal.write_page(storage.relation(file), block);
        }
    }

    fn crash(&mut self) {
        let world = &mut *self.world;
        let wal = world.wal.as_mut().expect("the WAL is kept");
        world.db = wal.recover(&world.rules, &mut world.tally.marks);
        for (at, backend) in world.backends.iter_mut().enumerate().filter(|(_, it)| !it.0.is_on_standby) {
            let (session, state) = backend.write();
            let error = SqlError::new("terminating connection because of crash of another server process");
            state.sever(session, (at != self.id.index()).then_some(error));
            session.vis = GlobalVis::new(world.db.log.first());
        }
        self.observer.observe(self.id, Event::Crashed);
    }

    fn use_standby(&mut self) -> Run<bool> {
        let session = &self.world.backends[self.id.index()].0;
        if !session.is_on_standby && (session.txn.took_snapshot || session.txn.block == Block::Explicit) {
            return Err(SqlError::new("use_standby() cannot run inside a transaction block").into());
        }
        self.pacer = None;
        if !self.replay()? {
            return Ok(false);
        }
        self.world.db.locks.release(self.id, |_| true);
        let session = &mut self.world.backends[self.id.index()].write().0;
        session.is_on_standby = true;
        session.forget(|_| true);
        self.observer.observe(self.id, Event::MovedToStandby);
        Ok(true)
    }

    /// Replays all the WAL that has been flushed.
    fn replay(&mut self) -> Run<bool> {
        while let Some(record) =
            self.world.wal.as_ref().and_then(|wal| wal.record_after(wal.standby.replayed)).cloned()
        {
            self.pause(Point::ReplayRecord)?;
            let world = &mut *self.world;
            let standby = &mut world.wal.as_mut().expect("the WAL is kept").standby;
            for (victim, mark) in standby.conflicts(&record, &world.rules) {
                standby.db.storage.drop_all_pins(|holder| holder == victim);
                standby.db.locks.release(victim, |_| true);
                standby.db.procs[victim.index()].end_transaction();
                let (session, state) = world.backends[victim.index()].write();
                state.sever(session, Some(conflict_error(mark, !state.is_idle())));
                world.tally.marks.insert(mark);
                world.tally.add(Count::StandbyCancellations, 1);
                self.observer.observe(victim, Event::Cancelled);
            }
            if standby.outruns_slot(&record, &world.rules) {
                world.tally.marks.insert(Mark::SlotInvalidated);
                world.tally.add(Count::SlotsInvalidated, 1);
            }
            standby.apply(&record, &world.rules);
            if let Effect::Commit(xids, _) = &record.effect {
                self.observer.observe(self.id, Event::CommitReplayed { xids });
            }
            let is_noticed =
                record.logged.kind.removes_or_marks() && standby.db.procs.iter().any(|it| it.xmin.is_some());
            if is_noticed || standby.just_replayed.len() >= MAX_UNCHECKED_PAGES {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
