//! One run of a scenario on a server, and the audit after it.
//!
//! The schedule is followed as far as the server allows: a move of a session that waits is left out, and a pause that is never
//! reached is no pause. Each statement is sent by itself. Nothing here depends on what the model would have done.

mod audit;
mod settle;

use std::collections::VecDeque;
use std::sync::mpsc::Receiver;

use heapsim_engine::Point;
use heapsim_scenario::{Name, ServerCall, Statement};
use heapsim_search::{Audit, Until};

use super::inspect::{Depth, Inspection};
use super::judge::Judge;
use super::link::Link;
use super::problem::{Halt, Judged};
use super::rig::Rig;
use super::wire::{self, Reply};
use crate::real::{Sends, Wait};

/// The OID of the newest index that is not valid.
const NEWEST_INVALID_INDEX: &str =
    "SELECT coalesce(max(indexrelid::int8), 0) FROM pg_index WHERE NOT indisvalid";

/// Where a statement stands still.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Rest {
    Ended,
    Waits(Wait),
    Paused,
    /// Its wait has ended, and the server holds it.
    Woken,
}

struct Running {
    statement: Statement,
    result: Receiver<Result<Reply, postgres::Error>>,
    /// The result, once it has come.
    ending: Option<Result<Reply, postgres::Error>>,
    /// Where it was when all were last at rest, unless it has been set going since.
    rest: Option<Rest>,
    is_cancelled: bool,
    /// For a concurrent build, [`NEWEST_INVALID_INDEX`] before it began.
    earlier_index: Option<i64>,
}

/// One session.
#[derive(Default)]
struct Lane {
    /// Absent until it is needed, and after it has been lost.
    link: Option<Link>,
    is_on_standby: bool,
    running: Option<Running>,
    /// The position in the list of sends of the step that it began last.
    step: usize,
    /// What is left of that step.
    pending: VecDeque<Statement>,
    /// The steps that it has yet to begin.
    unsent: VecDeque<usize>,
    is_in_block: bool,
    /// Those that it has declared in this block.
    cursors: Vec<Name>,
    /// The point at which it is to pause.
    armed: Option<Point>,
}

impl Lane {
    /// The step that it is in or would begin next.
    fn current(&self) -> Option<usize> {
        if self.running.is_some() || !self.pending.is_empty() {
            Some(self.step)
        } else {
            self.unsent.front().copied()
        }
    }

    fn wait(&self) -> Option<&Wait> {
        if let Some(Rest::Waits(wait)) = &self.running.as_ref()?.rest { Some(wait) } else { None }
    }

    fn link(&self) -> &Link {
        self.link.as_ref().expect("a session that has sent a statement is connected")
    }

    fn lose_connection(&mut self) {
        (self.link, self.running, self.is_in_block, self.armed) = (None, None, false, None);
        self.pending.clear();
        self.cursors.clear();
    }
}

/// What a run did, and how it ended.
#[derive(Debug)]
pub(super) struct Record {
    /// The statements and moves that were really made, up to the audit.
    pub(super) played: Sends,
    /// The same, with the audit.
    pub(super) audited: Sends,
    pub(super) ending: Judged,
}

struct Trial<'a> {
    rig: &'a mut Rig,
    inspection: &'a Inspection,
    sends: &'a Sends,
    /// The scenario's sessions, and then the auditor.
    lanes: Vec<Lane>,
    judge: Judge,
    audit: Audit,
    made: Sends,
    /// Whether it crashes the server or has a standby.
    tests_redo: bool,
}

pub(super) fn has_call(sends: &Sends, wanted: &ServerCall) -> bool {
    sends.statements().any(|it| matches!(it, Statement::Server(call) if call == wanted))
}

/// Runs `sends`, less their teardown, in an empty database.
pub(super) fn run(rig: &mut Rig, inspection: &Inspection, sends: &Sends) -> Record {
    let mut lanes: Vec<_> = (0..=sends.connections()).map(|_| Lane::default()).collect();
    for (at, send) in sends.list[..sends.list.len() - sends.teardown].iter().enumerate() {
        lanes[send.connection].unsent.push_back(at);
    }
    let (judge, made) = (Judge::new(lanes.len()), Sends { moves: Some(Vec::new()), ..Sends::default() });
    let tests_redo = has_call(sends, &ServerCall::Crash) || has_call(sends, &ServerCall::UseStandby);
    let mut trial = Trial { rig, inspection, sends, lanes, judge, audit: Audit::default(), made, tests_redo };

    let ending = trial.play();
    let played = trial.made.clone();
    let ending = ending.and_then(|()| trial.audit()).and_then(|()| trial.disconnect());
    if !matches!(&ending, Err(Halt::Found(problem)) if problem.is_fatal()) {
        // If this fails, so does the next run's reset.
        for lane in trial.lanes.iter().filter(|it| it.running.is_some() && !it.is_on_standby) {
            let _ = trial.rig.links.watcher.terminate(lane.link().pid);
        }
    }
    Record { played, audited: trial.made, ending }
}

impl Trial<'_> {
    fn play(&mut self) -> Judged {
        // Recovery is to replay this run alone.
        if has_call(self.sends, &ServerCall::Crash) {
            self.rig.links.inspector.execute("CHECKPOINT")?;
        }
        let in_order = || (0..self.sends.list.len()).map(|at| (at, Until::End)).collect();
        for (step, until) in self.sends.moves.clone().unwrap_or_else(in_order) {
            let lane = self.sends.list[step].connection;
            while self.lanes[lane].current().is_some_and(|it| it < step)
                && self.take_turn(lane, Until::End)?
            {}
            if self.lanes[lane].current() == Some(step) {
                self.take_turn(lane, until)?;
            }
        }
        self.run_leftovers()
    }

    /// Runs the sessions, earliest step first, until each has finished or is waiting.
    fn run_leftovers(&mut self) -> Judged {
        loop {
            let ready = self.lanes.iter().enumerate().filter(|(_, it)| it.wait().is_none());
            let Some((_, lane)) = ready.filter_map(|(at, it)| Some((it.current()?, at))).min() else {
                return Ok(());
            };
            self.take_turn(lane, Until::End)?;
        }
    }

    /// Makes one move, and says whether that has ended the lane's step.
    fn take_turn(&mut self, lane: usize, until: Until) -> Judged<bool> {
        let has_ended = match (until, self.lanes[lane].wait()) {
            (Until::Cancel, Some(_)) => self.cancel(lane).map(|()| true)?,
            (Until::Cancel | Until::DeadlockCheck, _) | (_, Some(_)) => false,
            (Until::Point(point, nth), None) if self.can_pause_at(point) => {
                self.advance(lane, Some((point, nth)))?
            }
            _ => self.advance(lane, None)?,
        };
        // Without a schedule that says when, a waiter goes on as soon as it can.
        let wakes_at_once = !self.rig.build.has_pause_points || self.sends.moves.is_none();
        let is_woken =
            |it: &Lane| it.running.as_ref().map_or(!it.pending.is_empty(), |it| it.rest == Some(Rest::Woken));
        while let Some(woken) = self.lanes.iter().position(is_woken).filter(|_| wakes_at_once) {
            self.advance(woken, None)?;
        }
        Ok(has_ended)
    }

    /// A standby and recovery know of a commit before its client does.
    fn can_pause_at(&self, point: Point) -> bool {
        self.rig.can_pause_at(point)
            && !(self.tests_redo && matches!(point, Point::RecordCommit | Point::EndTransaction))
    }

    /// Takes a lane that is not waiting to the end of its step, a wait or `pause`, and says whether it is the first.
    fn advance(&mut self, lane: usize, mut pause: Option<(Point, u32)>) -> Judged<bool> {
        let own = &mut self.lanes[lane];
        if own.running.is_none() && own.pending.is_empty() {
            own.step = own.unsent.pop_front().expect("it has a step");
            own.pending.extend(self.sends.list[own.step].query.statements.iter().cloned());
        }
        loop {
            let until = pause.map_or(Until::End, |(point, nth)| Until::Point(point, nth));
            if let Some(running) = &mut self.lanes[lane].running {
                running.rest = None;
                self.made.record(lane, None, until);
                self.arm(lane, pause)?;
                self.rig.links.watcher.release(self.lanes[lane].link().pid)?;
            } else {
                match self.lanes[lane].pending.pop_front() {
                    None => return Ok(true),
                    Some(Statement::Server(call)) if call != ServerCall::Checkpoint => {
                        self.call(lane, call)?;
                        continue;
                    }
                    Some(statement) => self.send(lane, statement, pause, until)?,
                }
            }
            self.settle(lane)?;
            let own = &self.lanes[lane];
            if own.running.is_some() {
                return Ok(false);
            }
            // A step's arrivals are counted over all its statements.
            if let (Some((point, nth)), Some(_), false) = (&mut pause, own.armed, own.pending.is_empty()) {
                *nth =
                    nth.saturating_sub(self.rig.links.watcher.arrivals(own.link().pid, &[*point])?[0]).max(1);
            }
        }
    }

    fn arm(&mut self, lane: usize, pause: Option<(Point, u32)>) -> Judged {
        let own = &mut self.lanes[lane];
        if !own.is_on_standby && (pause.is_some() || own.armed.is_some()) {
            self.rig.links.watcher.arm(own.link().pid, pause)?;
            own.armed = pause.map(|it| it.0);
        }
        Ok(())
    }

    fn connect(&mut self, lane: usize) -> Judged {
        let own = &mut self.lanes[lane];
        if own.link.is_none() {
            let link = own.link.insert(if own.is_on_standby {
                self.rig.connect_to_standby()?
            } else {
                self.rig.connect()?
            });
            // Replay then compares each page that it makes with the primary's.
            if self.tests_redo && !own.is_on_standby {
                link.execute("SET wal_consistency_checking = 'all'")?;
            }
        }
        Ok(())
    }

    fn send(
        &mut self,
        lane: usize,
        statement: Statement,
        pause: Option<(Point, u32)>,
        until: Until,
    ) -> Judged {
        if self.lanes[lane].is_on_standby {
            self.rig.catch_up()?;
            let replay = [ServerCall::FlushWal, ServerCall::Replay].map(Statement::Server);
            self.made.record(self.lanes.len(), Some(&replay.into()), Until::End);
        }
        self.connect(lane)?;
        self.arm(lane, pause)?;
        self.made.record(lane, Some(&[statement.clone()].into()), until);
        let is_concurrent = matches!(&statement, Statement::CreateIndex(index) if index.concurrently);
        let earlier_index =
            is_concurrent.then(|| self.rig.links.inspector.number(NEWEST_INVALID_INDEX)).transpose()?;
        let file = match &statement {
            Statement::Copy(copy) => self.rig.cluster.share_file(&format!("copy-{lane}"), &copy.data())?,
            _ => String::new(),
        };

        let own = &mut self.lanes[lane];
        let (sent, major, is_in_block) = (statement.clone(), self.rig.build.major, own.is_in_block);
        let result = own.link().start(move |client| wire::execute(client, &sent, major, is_in_block, &file));
        own.running =
            Some(Running { statement, result, ending: None, rest: None, is_cancelled: false, earlier_index });
        Ok(())
    }

    fn cancel(&mut self, lane: usize) -> Judged {
        self.made.record(lane, None, Until::Cancel);
        self.rig.links.watcher.cancel(self.lanes[lane].link().pid)?;
        let running = self.lanes[lane].running.as_mut().expect("it is waiting");
        (running.rest, running.is_cancelled) = (None, true);
        self.settle(lane)
    }

    /// Makes the calls that a real server can. The standby is never behind, and has no feedback.
    fn call(&mut self, lane: usize, call: ServerCall) -> Judged {
        let query = [Statement::Server(call.clone())].into();
        match call {
            ServerCall::UseStandby if !self.lanes[lane].is_in_block => {
                self.made.record(lane, Some(&query), Until::End);
                (self.lanes[lane].link, self.lanes[lane].is_on_standby, self.lanes[lane].armed) =
                    (None, true, None);
                Ok(())
            }
            ServerCall::Crash => {
                self.made.record(lane, Some(&query), Until::End);
                self.rig.crash()?;
                self.lanes.iter_mut().for_each(Lane::lose_connection);
                self.inspect(Depth::Pages)?;
                let inspector = &self.rig.links.inspector;
                self.judge.crashed(|table| {
                    let table = table.clone();
                    inspector.call(move |client| Ok(wire::read_table(client, &table)?))
                })
            }
            _ => Ok(()),
        }
    }

    /// Looks at the pages, unless a VACUUM that waits for a pin might wake up meanwhile.
    fn inspect(&mut self, depth: Depth) -> Judged {
        if self.lanes.iter().any(|it| it.wait().is_some_and(Wait::is_for_pin)) {
            return Ok(());
        }
        let inspection = self.inspection.clone();
        self.rig.links.inspector.call(move |client| inspection.run(client, depth))
    }

    fn disconnect(&mut self) -> Judged {
        for lane in 0..self.lanes.len() {
            self.arm(lane, None)?;
            let own = &mut self.lanes[lane];
            if let Some(link) = own.link.take().filter(|_| !own.is_on_standby) {
                self.rig.give_back(link)?;
            }
        }
        Ok(())
    }
}
