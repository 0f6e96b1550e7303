//! Sending each query to the model and to the server, and comparing them once both have come to rest.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use heapsim_engine::{BackendId, Interrupt, Rules, Status};
use heapsim_scenario::{Parameter, Query, Statement};
use heapsim_search::{Halt, Simulation};

use super::connection::{Answer, Connection};
use super::fields::{Field, answer_difference, page_difference};
use super::sends::{Send, need_standby};
use super::wal::Position;
use super::{Comparison, Server, plans};
use crate::Error;

/// How long to wait for an answer before asking whether the query is waiting for someone.
const POLL: Duration = Duration::from_millis(5);
/// How long the server may go on waiting after the model has stopped, before that counts as a difference.
const GRACE: Duration = Duration::from_secs(2);

/// Whether to make both sides use the same plans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Plans {
    AsChosen,
    /// Each query is explained on both sides first. If they differ, it runs as a sequential scan.
    Aligned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Answer,
    Waiting,
    Page,
    Wal,
}

#[derive(Clone, Debug)]
pub(super) struct Mismatch {
    pub(super) kind: Kind,
    pub(super) query: Query,
    pub(super) field: Field,
}

pub(super) enum Stop {
    Differs(Mismatch),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Halt> for Stop {
    fn from(halt: Halt) -> Self {
        Self::Failed(Error::halted("scenario", halt))
    }
}

/// One connection, on both sides.
struct Lane {
    connection: Connection,
    /// The query whose answers have not been compared yet.
    running: Option<Query>,
    /// The server's answer to it, if that has come.
    answer: Option<Answer>,
    /// What undoes the settings that aligned the last query's plan.
    restore: Option<Query>,
}

pub(super) struct Lockstep<'a> {
    server: &'a mut Server,
    totals: &'a mut Comparison,
    sim: Simulation,
    lanes: Vec<Lane>,
    sent: Vec<Send>,
    /// Whether there is a standby. Its feedback is never exactly in step, so only answers are compared then.
    has_standby: bool,
    /// How far the WAL has been compared.
    wal: Option<Position>,
}

fn backend(lane: usize) -> BackendId {
    BackendId(lane as u8)
}

impl<'a> Lockstep<'a> {
    pub(super) fn start(
        server: &'a mut Server,
        rules: &Arc<Rules>,
        sends: &[Send],
        totals: &'a mut Comparison,
    ) -> Result<Self, Error> {
        let (next_xid, next_multi) = server.reset()?;
        let count = sends.iter().map(|send| send.connection + 1).max().unwrap_or(0);
        let mut sim = Simulation::new(rules, server.block_size(), next_xid, count, false);
        sim.world_mut().start_multixacts_at(next_multi);
        sim.prepare_for(sends.iter().map(|it| &it.query));
        let wal = server.wal_position(sim.world().tally())?;
        let lane = |_| {
            Ok(Lane {
                connection: Connection::open(server.config())?,
                running: None,
                answer: None,
                restore: None,
            })
        };
        let lanes = (0..count).map(lane).collect::<Result<_, Error>>()?;
        Ok(Self { server, totals, sim, lanes, sent: Vec::new(), has_standby: need_standby(sends), wal })
    }

    /// The queries that were really sent, less the EXPLAINs.
    pub(super) fn into_sent(self) -> Vec<Send> {
        self.sent
    }

    /// Sends the queries in order, except that those of a connection that is waiting are put off. If all are
    /// waiting, the first is cancelled.
    pub(super) fn run(&mut self, sends: &[Send], plans: Plans) -> Result<(), Stop> {
        let mut queue: VecDeque<_> = sends.iter().collect();
        while !self.server.is_stopped() {
            let next = queue.iter().position(|send| self.lanes[send.connection].running.is_none());
            if let Some(send) = next.and_then(|at| queue.remove(at)) {
                if let Some(restore) = self.lanes[send.connection].restore.take() {
                    self.send(send.connection, &restore)?;
                }
                if plans == Plans::AsChosen || self.align(send)? {
                    self.totals.statements += 1;
                    self.send(send.connection, &send.query)?;
                    self.compare_pages(&send.query)?;
                }
            } else if let Some(lane) = self.lanes.iter().position(|lane| lane.running.is_some()) {
                self.server.cancel(self.lanes[lane].connection.pid)?;
                self.sim.world_mut().interrupt(backend(lane), Interrupt::Cancel);
                self.come_to_rest()?;
            } else {
                break;
            }
        }
        Ok(())
    }

    fn submit(&mut self, lane: usize, query: &Query) -> Result<(), Stop> {
        if query.statements.len() > 1 && query.statements.iter().any(|it| matches!(it, Statement::Copy(_))) {
            let line = query.origin.as_ref().map(|origin| origin.last_line);
            return Err(Halt::Refused {
                line,
                feature: "COPY joined to other statements, on a server".into(),
            }
            .into());
        }
        self.sim.submit(backend(lane), query, None);
        // The model goes first, so that the server never sees a statement that the model refuses.
        self.sim.settle()?;
        let calls = query.statements.iter().take_while(|it| it.needs_wal()).count();
        for statement in &query.statements[..calls] {
            if let Statement::Server(call) = statement
                && let Some(config) = self.server.call(call)?
            {
                self.lanes[lane].connection = Connection::open(config)?;
            }
        }
        if query.statements[calls..].iter().any(Statement::needs_wal) {
            let line = query.origin.as_ref().map(|origin| origin.last_line);
            return Err(Halt::Refused {
                line,
                feature: "CALL after another statement in one query, on a server".into(),
            }
            .into());
        }
        self.lanes[lane].connection.send(&if calls == 0 {
            query.clone()
        } else {
            query.statements[calls..].to_vec().into()
        });
        self.lanes[lane].running = Some(query.clone());
        Ok(())
    }

    fn send(&mut self, lane: usize, query: &Query) -> Result<(), Stop> {
        self.sent.push(Send { connection: lane, query: query.clone() });
        self.submit(lane, query)?;
        self.come_to_rest()
    }

    /// Whether both sides would run the query in the same way, if that can be asked without waiting.
    fn plans_agree(&mut self, lane: usize, explain: &Query) -> Result<Option<bool>, Stop> {
        let Ok(replies) = self.sim.clone().execute(backend(lane), explain) else { return Ok(None) };
        // The query will fail in the same way as its EXPLAIN, before any plan matters.
        if Answer::of_model(replies).error.is_some() {
            return Ok(Some(true));
        }
        self.submit(lane, explain)?;
        let (server, model) = self.take_answers(lane)?;
        let is_modelled = !plans::has_unmodelled_order(self.sim.world(), &model);
        Ok(Some(is_modelled && plans::outline(&server) == plans::outline(&model)))
    }

    /// Makes both sides choose the same plan, and says whether that could be done.
    fn align(&mut self, send: &Send) -> Result<bool, Stop> {
        let (lane, Some(explain)) = (send.connection, plans::explain(&send.query)) else { return Ok(true) };
        if self.plans_agree(lane, &explain)? == Some(true) {
            return Ok(true);
        }
        let (force, restore) = plans::force_sequential(self.sim.world(), backend(lane));
        self.send(lane, &force)?;
        self.lanes[lane].restore = Some(restore);
        let agree = self.plans_agree(lane, &explain)? != Some(false);
        *(if agree { &mut self.totals.replanned } else { &mut self.totals.skipped }) += 1;
        Ok(agree)
    }

    fn differs(&self, kind: Kind, lane: usize, field: Field) -> Stop {
        Stop::Differs(Mismatch { kind, query: self.lanes[lane].running.clone().unwrap_or_default(), field })
    }

    /// Whether the server has answered. If not, it has been waiting for someone for at least `grace`.
    fn has_answered(&mut self, lane: usize, grace: Duration) -> Result<bool, Error> {
        let (lane, mut moved_at) = (&mut self.lanes[lane], Instant::now());
        while lane.answer.is_none() {
            lane.answer = lane.connection.poll(POLL)?;
            if lane.answer.is_none() && !self.server.is_waiting(lane.connection.pid)? {
                moved_at = Instant::now();
            } else if moved_at.elapsed() >= grace {
                break;
            }
        }
        Ok(lane.answer.is_some())
    }

    /// The server's answer and the model's, to a query that has ended in the model.
    fn take_answers(&mut self, lane: usize) -> Result<(Answer, Answer), Stop> {
        if !self.has_answered(lane, GRACE)? {
            return Err(self.differs(
                Kind::Waiting,
                lane,
                Field::new("whether the query waits", "it waits", "it ends"),
            ));
        }
        let replies = self.sim.world_mut().take_replies(backend(lane));
        self.lanes[lane].running = None;
        let server = self.lanes[lane].answer.take().expect("it has answered");
        Ok((server, Answer::of_model(replies.into_iter().map(|(_, reply)| reply))))
    }

    fn waiting_lanes(&self) -> Vec<usize> {
        (0..self.lanes.len()).filter(|&lane| self.sim.world().status(backend(lane)) != Status::Idle).collect()
    }

    /// Lets the server's clock decide which waiter times out or is a deadlock's victim, and does the same in
    /// the model. Says whether anything happened.
    fn follow_timeouts(&mut self) -> Result<bool, Stop> {
        let (world, waiting) = (self.sim.world(), self.waiting_lanes());
        let timeouts = waiting.iter().flat_map(|&lane| {
            let on_lock = world.status(backend(lane)) == Status::WaitingForLock;
            [
                world.parameter(backend(lane), Parameter::StatementTimeout),
                if on_lock { world.parameter(backend(lane), Parameter::LockTimeout) } else { 0 },
                if world.is_deadlocked(backend(lane)) {
                    world.parameter(backend(lane), Parameter::DeadlockTimeout)
                } else {
                    0
                },
            ]
        });
        let Some(millis) = timeouts.filter(|millis| *millis > 0).min() else { return Ok(false) };
        let deadline = Instant::now() + Duration::from_millis(millis.into()) + GRACE;
        while Instant::now() < deadline {
            for &lane in &waiting {
                self.has_answered(lane, Duration::ZERO)?;
                let interrupt = match self.lanes[lane].answer.as_ref().and_then(|it| it.error.as_deref()) {
                    Some("deadlock detected") if self.sim.world().is_deadlocked(backend(lane)) => {
                        Interrupt::DeadlockCheck
                    }
                    Some("canceling statement due to lock timeout") => Interrupt::LockTimeout,
                    Some("canceling statement due to statement timeout") => Interrupt::StatementTimeout,
                    _ => continue,
                };
                self.sim.world_mut().interrupt(backend(lane), interrupt);
                return Ok(true);
            }
        }
        // Nobody failed, so the server's check must have ended the cycle by reordering a queue.
        let deadlocked = waiting.into_iter().find(|&lane| self.sim.world().is_deadlocked(backend(lane)));
        Ok(deadlocked
            .map(|lane| self.sim.world_mut().interrupt(backend(lane), Interrupt::DeadlockCheck))
            .is_some())
    }

    /// Runs both sides until every query has ended or is waiting, and compares the answers.
    fn come_to_rest(&mut self) -> Result<(), Stop> {
        self.sim.settle()?;
        while self.follow_timeouts()? {
            self.sim.settle()?;
        }
        let waiting = self.waiting_lanes();
        for lane in (0..self.lanes.len()).filter(|lane| !waiting.contains(lane)) {
            let Some(query) = self.lanes[lane].running.clone() else { continue };
            let (server, model) = self.take_answers(lane)?;
            if let Some(field) = answer_difference(&server, &model) {
                return Err(Stop::Differs(Mismatch { kind: Kind::Answer, query, field }));
            }
        }
        for lane in waiting {
            if self.has_answered(lane, 2 * POLL)? {
                return Err(self.differs(
                    Kind::Waiting,
                    lane,
                    Field::new("whether the query waits", "it ends", "it waits"),
                ));
            }
        }
        Ok(self.server.flush_wal()?)
    }

    fn compare_pages(&mut self, query: &Query) -> Result<(), Stop> {
        let differs = |kind, field| Err(Stop::Differs(Mismatch { kind, query: query.clone(), field }));
        if self.has_standby {
            return Ok(());
        }
        if let Some(field) = page_difference(self.server, self.sim.world(), &mut self.totals.pages)? {
            return differs(Kind::Page, field);
        }
        let now = self.server.wal_position(self.sim.world().tally())?;
        let Some((from, to)) = self.wal.as_ref().zip(now) else { return Ok(()) };
        let field = self.server.wal_difference(from, &to, &mut self.totals.wal_records)?;
        self.wal = Some(to);
        field.map_or(Ok(()), |field| differs(Kind::Wal, field))
    }
}
