//! Running permutations as isolationtester does, on a simulated clock.
//!
//! Statements take no time. The clock moves only while the tester waits: by one poll each time that it finds a
//! step blocked, and to the next timeout when it has nothing else to do. So timeouts fire in the order that
//! they would on a fast server.

use heapsim_engine::{Interrupt, Point, Progress, Status};
use heapsim_scenario::{Blocker, Launch, Parameter, Query, Reply, Spec, StepId};

use crate::case::{CONTROL, backend_of};
use crate::shared_steps::run_shared;
use crate::{Halt, Simulation};

/// With fewer permutations than this, sharing steps between them is not worth its copies.
const MIN_SHARED: u64 = 8;

/// How long the tester waits for a result before it asks whether the step is blocked.
const POLL_MILLIS: u64 = 10;
/// How long it waits before it cancels a step.
const PATIENCE_MILLIS: u64 = 360_000;

/// Something that the tester reports.
#[derive(Clone, Copy, Debug)]
pub enum Entry<'a> {
    /// A permutation starts.
    Permutation(&'a [StepId]),
    /// The replies that follow answer this: a setup or teardown block, or a step that has yet to be reported.
    Query(&'a Query),
    /// A step ended without having been reported before.
    Ran(StepId),
    /// A step has to wait.
    Waiting(StepId),
    /// A step was paused inside a statement, which only an explicit schedule does.
    Paused(StepId, Point),
    /// A schedule was to pause a step when it came to this point for the nth time, and it did not get there.
    MissedPause(StepId, Point, u32),
    /// A step that was reported before has ended.
    Completed(StepId),
    /// A step was cancelled after this many seconds.
    Cancelled(StepId, u64),
    /// The server sent something to a session, or to the control connection.
    Reply(Option<usize>, &'a Reply),
    /// A teardown block failed, which does not stop the run.
    TeardownFailed(Option<usize>, &'a Reply),
}

/// Receives what the tester reports.
pub trait Transcript {
    /// Called for each entry, in order.
    fn record(&mut self, entry: Entry<'_>);

    /// Called for entries that are the same each time that they come with this `number`, which is small.
    fn record_repeated(&mut self, _number: usize, entries: &mut dyn Iterator<Item = Entry<'_>>) {
        entries.for_each(|entry| self.record(entry));
    }
}

/// The transcript that keeps nothing.
#[derive(Clone, Copy, Debug)]
pub struct Silent;

impl Transcript for Silent {
    fn record(&mut self, _: Entry<'_>) {}
}

/// How many permutations `spec` runs, up to `u64::MAX`.
pub fn count_permutations(spec: &Spec) -> u64 {
    if !spec.permutations.is_empty() {
        return spec.permutations.len() as u64;
    }
    // The multinomial coefficient, one step at a time so that each division is exact.
    let places = spec.sessions.iter().flat_map(|session| 1..=session.steps.len() as u128);
    let count = places.zip(1..).try_fold(1_u128, |count, (own, total)| Some(count.checked_mul(total)? / own));
    count.and_then(|count| count.try_into().ok()).unwrap_or(u64::MAX)
}

/// Runs a setup or teardown block, and returns its error if it has one. Only its last result is shown.
fn run_block(
    sim: &mut Simulation,
    session: Option<usize>,
    query: &Query,
    out: &mut dyn Transcript,
) -> Result<Option<Reply>, Halt> {
    let backend = session.map_or(CONTROL, backend_of);
    out.record(Entry::Query(query));
    let mut replies = sim.execute_in_detail(backend, query)?;
    let error = replies.pop_if(|(_, reply)| matches!(reply, Reply::Error(_))).map(|(_, error)| error);
    for (position, reply) in &replies {
        let is_last_result = error.is_none() && position + 1 == query.statements.len();
        if if matches!(reply, Reply::Rows(_)) { is_last_result } else { session.is_some() } {
            out.record(Entry::Reply(session, reply));
        }
    }
    Ok(error)
}

pub(crate) fn set_up(sim: &mut Simulation, spec: &Spec, out: &mut dyn Transcript) -> Result<(), Halt> {
    let sessions = spec
        .sessions
        .iter()
        .enumerate()
        .filter_map(|(at, session)| Some((Some(at), session.setup.as_ref()?)));
    for (session, query) in spec.setup.iter().map(|query| (None, query)).chain(sessions) {
        if let Some(Reply::Error(error)) = run_block(sim, session, query, out)? {
            let whose = session.map_or(String::new(), |at| format!(" of session {}", spec.sessions[at].name));
            return Err(sim.abandon(
                session.map_or(CONTROL, backend_of),
                format!("setup{whose} failed: ERROR:  {error}"),
            ));
        }
    }
    Ok(())
}

pub(crate) fn tear_down(sim: &mut Simulation, spec: &Spec, out: &mut dyn Transcript) -> Result<(), Halt> {
    let sessions = spec
        .sessions
        .iter()
        .enumerate()
        .filter_map(|(at, session)| Some((Some(at), session.teardown.as_ref()?)));
    for (session, query) in sessions.chain(spec.teardown.iter().map(|query| (None, query))) {
        if let Some(error) = run_block(sim, session, query, out)? {
            out.record(Entry::TeardownFailed(session, &error));
        }
    }
    Ok(())
}

/// A step that has been sent and not reported as ended.
struct Active<'a> {
    launch: &'a Launch,
    /// For each of its markers, how many notices the other session must have sent.
    notice_targets: Vec<u32>,
    started_at: u64,
    waiting_since: u64,
    checked_for_deadlock: bool,
    /// What has arrived for it and not been shown.
    replies: Vec<Reply>,
}

struct Tester<'a> {
    sim: &'a mut Simulation,
    out: &'a mut dyn Transcript,
    now: u64,
    /// By session.
    active: Vec<Option<Active<'a>>>,
    notices: Vec<u32>,
    /// The sessions whose steps were reported as waiting, oldest first.
    waiting: Vec<usize>,
}

impl<'a> Tester<'a> {
    fn status(&self, session: usize) -> Status {
        self.sim.world().status(backend_of(session))
    }

    /// Runs backends until all are idle or waiting. Those that have waited longest go first.
    fn settle(&mut self) -> Result<(), Halt> {
        let age =
            |tester: &Self, session: &usize| tester.active[*session].as_ref().map(|it| it.waiting_since);
        while let Some(session) = (0..self.active.len())
            .filter(|&it| self.status(it) == Status::Runnable)
            .min_by_key(|it| age(self, it))
        {
            if self.sim.step(backend_of(session), None)? == Progress::Blocked {
                let active = self.active[session].as_mut().expect("a running step is active");
                (active.waiting_since, active.checked_for_deadlock) = (self.now, false);
            }
        }
        Ok(())
    }

    /// The timeout that is due first: when, whose, and which.
    fn next_timeout(&self) -> Option<(u64, usize, Interrupt)> {
        let blocked =
            self.active.iter().enumerate().filter(|(session, _)| self.status(*session) != Status::Idle);
        let timeouts = blocked.filter_map(|(session, active)| Some((session, active.as_ref()?))).flat_map(
            |(session, active)| {
                let on_lock = self.status(session) == Status::WaitingForLock;
                let due = move |parameter, since: u64, applies: bool, interrupt| {
                    let millis = self.sim.world().parameter(backend_of(session), parameter);
                    (applies && millis > 0).then_some((since + u64::from(millis), session, interrupt))
                };
                [
                    due(
                        Parameter::DeadlockTimeout,
                        active.waiting_since,
                        on_lock && !active.checked_for_deadlock,
                        Interrupt::DeadlockCheck,
                    ),
                    due(Parameter::StatementTimeout, active.started_at, true, Interrupt::StatementTimeout),
                    due(Parameter::LockTimeout, active.waiting_since, on_lock, Interrupt::LockTimeout),
                ]
            },
        );
        timeouts.flatten().min_by_key(|(at, ..)| *at)
    }

    /// Fires the first timeout that is due by `limit`, and says whether there was one.
    fn fire_timeout(&mut self, limit: u64) -> Result<bool, Halt> {
        let Some((at, session, interrupt)) = self.next_timeout().filter(|(at, ..)| *at <= limit) else {
            return Ok(false);
        };
        self.now = self.now.max(at);
        self.active[session].as_mut().expect("a timeout has its step").checked_for_deadlock = true;
        self.sim.world_mut().interrupt(backend_of(session), interrupt);
        self.settle().map(|()| true)
    }

    /// Waits for a session's query to end. With `may_move_on`, a wait for a lock ends the waiting too.
    fn await_result(&mut self, session: usize, step: StepId, may_move_on: bool) -> Result<bool, Halt> {
        while self.fire_timeout(self.now)? {}
        let deadline = self.now + PATIENCE_MILLIS;
        loop {
            match self.status(session) {
                Status::Idle => return Ok(true),
                Status::WaitingForLock if may_move_on => {
                    self.now += POLL_MILLIS;
                    return Ok(false);
                }
                _ if self.fire_timeout(deadline)? => {}
                _ => {
                    self.now = deadline;
                    self.out.record(Entry::Cancelled(step, PATIENCE_MILLIS / 1000));
                    self.sim.world_mut().interrupt(backend_of(session), Interrupt::Cancel);
                    self.settle()?;
                }
            }
        }
    }

    /// Shows the notices that libpq reads before it has a result to hand over, and keeps the rest for after the step's line.
    fn read_replies(&mut self, session: usize) {
        let mut replies = self.sim.world_mut().take_replies(backend_of(session));
        let is_notice =
            |reply: &Reply| matches!(reply, Reply::Info(_) | Reply::Notice(_) | Reply::Warning(_));
        // libpq goes on parsing notices while it holds a result. So those of one statement overtake the result of the one
        // before, unless a row description comes between them.
        let queries: Vec<_> =
            replies.iter().filter(|it| matches!(it.1, Reply::Rows(_))).map(|it| it.0).collect();
        let shown_before = |(position, reply): &(usize, Reply)| {
            let overtakes = is_notice(reply) && !queries.contains(position);
            (position.saturating_sub(overtakes.into()), !is_notice(reply))
        };
        replies.sort_by_key(shown_before);
        for entry in replies {
            let (is_early, reply) = (shown_before(&entry) == (0, false), entry.1);
            self.notices[session] += u32::from(is_notice(&reply));
            if is_early {
                self.out.record(Entry::Query(&self.sim.sent(backend_of(session)).query));
                self.out.record(Entry::Reply(Some(session), &reply));
            } else {
                self.active[session].as_mut().expect("replies belong to a step").replies.push(reply);
            }
        }
    }

    fn is_held_back(&self, active: &Active<'_>) -> bool {
        active.launch.blockers.iter().zip(&active.notice_targets).any(|(blocker, target)| match blocker {
            Blocker::Once => false,
            Blocker::Step(other) => {
                self.active[other.session].as_ref().is_some_and(|it| it.launch.step == *other)
            }
            Blocker::Notices(other, _) => self.notices[other.session] < *target,
        })
    }

    /// Reports a session's step if it has ended and no marker holds it back, and says whether it did.
    fn try_to_complete(&mut self, session: usize, is_retry: bool, may_move_on: bool) -> Result<bool, Halt> {
        let launch = self.active[session].as_ref().expect("only an active step is tried").launch;
        let ended = (is_retry || !launch.blockers.contains(&Blocker::Once)) && {
            let ended = self.await_result(session, launch.step, may_move_on)?;
            self.read_replies(session);
            ended
        };
        if !ended || self.active[session].as_ref().is_some_and(|active| self.is_held_back(active)) {
            if !is_retry {
                self.out.record(Entry::Waiting(launch.step));
            }
            return Ok(false);
        }
        self.out.record(if is_retry { Entry::Completed(launch.step) } else { Entry::Ran(launch.step) });
        for reply in self.active[session].take().iter().flat_map(|active| &active.replies) {
            self.out.record(Entry::Reply(Some(session), reply));
        }
        self.waiting.retain(|it| *it != session);
        Ok(true)
    }

    /// Tries every waiting step, and again for as long as one's end may have released another's marker.
    fn retry_waiting(&mut self, may_move_on: bool) -> Result<(), Halt> {
        loop {
            let before = self.waiting.clone();
            for &session in &before {
                self.try_to_complete(session, true, may_move_on)?;
            }
            let has_markers = |session: &usize| {
                self.active[*session].as_ref().is_some_and(|it| !it.launch.blockers.is_empty())
            };
            if self.waiting.len() == before.len() || !self.waiting.iter().any(has_markers) {
                return Ok(());
            }
        }
    }

    fn stalemate(&self, session: usize) -> Halt {
        self.sim.abandon(
            backend_of(session),
            "failed to complete permutation due to mutually-blocking steps".into(),
        )
    }

    fn launch(&mut self, spec: &Spec, launch: &'a Launch) -> Result<(), Halt> {
        let session = launch.step.session;
        let deadline = self.now + 2 * PATIENCE_MILLIS;
        while self.active[session].is_some() {
            let before = self.waiting.len();
            self.try_to_complete(session, true, false)?;
            self.retry_waiting(true)?;
            // Only a marker can still be holding it back, and only a timeout can move the step that it names.
            if self.waiting.len() == before && !self.fire_timeout(deadline)? {
                return Err(self.stalemate(session));
            }
        }
        let target = |blocker: &Blocker| {
            if let Blocker::Notices(other, more) = blocker {
                self.notices[other.session].saturating_add(*more)
            } else {
                0
            }
        };
        let notice_targets = launch.blockers.iter().map(target).collect();
        let (started_at, waiting_since) = (self.now, self.now);
        self.active[session] = Some(Active {
            launch,
            notice_targets,
            started_at,
            waiting_since,
            checked_for_deadlock: false,
            replies: Vec::new(),
        });
        self.sim.submit(backend_of(session), &spec.step(launch.step).query, Some(launch.step));
        self.settle()?;
        let ended = self.try_to_complete(session, false, true)?;
        self.retry_waiting(true)?;
        if !ended {
            self.waiting.push(session);
        }
        Ok(())
    }
}

/// Launches steps until none is waiting, which is usually after the first, and returns those that are left.
/// At the end of the permutation it waits for all.
pub(crate) fn run_until_quiet<'a>(
    sim: &mut Simulation,
    spec: &Spec,
    mut launches: &'a [Launch],
    out: &mut dyn Transcript,
) -> Result<&'a [Launch], Halt> {
    let (active, notices) = (spec.sessions.iter().map(|_| None).collect(), vec![0; spec.sessions.len()]);
    let mut tester = Tester { sim, out, now: 0, active, notices, waiting: Vec::new() };
    while let Some(launch) = launches.split_off_first() {
        tester.launch(spec, launch)?;
        if tester.waiting.is_empty() {
            return Ok(launches);
        }
    }
    tester.retry_waiting(false)?;
    tester.waiting.first().map_or(Ok(launches), |&session| Err(tester.stalemate(session)))
}

pub(crate) fn announce(launches: &[Launch], out: &mut dyn Transcript) {
    out.record(Entry::Permutation(&launches.iter().map(|launch| launch.step).collect::<Vec<_>>()));
}

fn run_permutation(
    sim: &mut Simulation,
    spec: &Spec,
    mut launches: &[Launch],
    out: &mut dyn Transcript,
) -> Result<(), Halt> {
    announce(launches, out);
    set_up(sim, spec, out)?;
    while !launches.is_empty() {
        launches = run_until_quiet(sim, spec, launches, out)?;
    }
    tear_down(sim, spec, out)
}

/// Rearranges `order` into the next one alphabetically, and says whether there was one.
fn next_order(order: &mut [usize]) -> bool {
    let Some(rise) = order.windows(2).rposition(|pair| pair[0] < pair[1]) else { return false };
    let larger = order.iter().rposition(|it| *it > order[rise]).expect("its neighbour is larger");
    order.swap(rise, larger);
    order[rise + 1..].reverse();
    true
}

/// The spec's permutations, or else every order of its steps.
pub fn permutations(spec: &Spec) -> impl Iterator<Item = Vec<Launch>> {
    let first =
        spec.permutations.is_empty().then(|| spec.step_ids().map(|id| id.session).collect::<Vec<_>>());
    let orders = std::iter::successors(first, |order| {
        let mut next = order.clone();
        next_order(&mut next).then_some(next)
    });
    let launches = |order: Vec<usize>| {
        let launch = |(at, &session): (usize, &usize)| {
            let step = order[..at].iter().filter(|it| **it == session).count();
            Launch { step: StepId { session, step }, blockers: Vec::new() }
        };
        order.iter().enumerate().map(launch).collect()
    };
    spec.permutations.iter().cloned().chain(orders.map(launches))
}

/// Runs the spec's permutations, or every order of its steps, one after the other on one server.
pub(crate) fn run_permutations(
    sim: &mut Simulation,
    spec: &Spec,
    out: &mut dyn Transcript,
) -> Result<(), Halt> {
    let mut all = permutations(spec);
    all.next().map_or(Ok(()), |first| run_permutation(sim, spec, &first, out))?;
    if count_permutations(spec) >= MIN_SHARED
        && run_shared(sim, spec, permutations(spec).skip(1), out).is_some()
    {
        return Ok(());
    }
    all.try_for_each(|launches| run_permutation(sim, spec, &launches, out))
}
