//! One depth-first pass over the graph, on any number of threads.
//!
//! A state's successors depend on nothing but the state, so a pass that ends by itself counts the same states
//! and transitions in whatever order the threads come to them.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use heapsim_engine::{Footprint, digest_of};
use smallvec::SmallVec;

use super::futures::{Futures, Lessons};
use super::visited::{BYTES_PER_STATE, Visited};
use super::{Action, Bound, Explored, Explorer, Space, State, lock};
use crate::Halt;

/// A session that only ever takes local steps still stops after this many, so that a loop is seen as one.
const MAX_STRIDE: u32 = 10_000;

/// The way to a state, last stride first. It lives only as long as some state on a stack needs it.
#[derive(Debug)]
struct Trail {
    action: Action,
    times: u32,
    before: Option<Arc<Trail>>,
}

/// A long trail must not be dropped by recursion.
impl Drop for Trail {
    fn drop(&mut self) {
        while let Some(mut earlier) = self.before.take().and_then(Arc::into_inner) {
            self.before = earlier.before.take();
        }
    }
}

#[derive(Clone)]
struct Node {
    state: State,
    trail: Option<Arc<Trail>>,
    depth: u32,
    preemptions: u32,
    /// The session that has just paused inside a statement. To move another is a preemption.
    running: Option<usize>,
}

/// What one thread has found.
#[derive(Default)]
struct Notes {
    lessons: Lessons,
    explored: Explored,
}

pub(super) struct Pass<'a> {
    explorer: &'a Explorer,
    space: &'a Space,
    futures: &'a Futures,
    preemptions: Option<u32>,
    deadline: Option<Instant>,
    visited: Visited,
    states: AtomicU64,
    is_over: AtomicBool,
    notes: Vec<Mutex<Notes>>,
    halt: Mutex<Option<(Halt, Vec<Action>)>>,
}

/// How a pass ended.
pub(super) struct Ending {
    pub(super) explored: Explored,
    pub(super) lessons: Vec<Lessons>,
    /// What stopped it, and the actions that lead there.
    pub(super) halt: Option<(Halt, Vec<Action>)>,
    /// Whether it was stopped before it ran out of states.
    pub(super) is_partial: bool,
}

impl<'a> Pass<'a> {
    pub(super) fn run(
        explorer: &'a Explorer,
        (space, futures): (&'a Space, &'a Futures),
        preemptions: Option<u32>,
        deadline: Option<Instant>,
        pool: &rayon::ThreadPool,
    ) -> Ending {
        let pass = Self {
            explorer,
            space,
            futures,
            preemptions,
            deadline,
            visited: Visited::new(),
            states: AtomicU64::new(0),
            is_over: AtomicBool::new(false),
            notes: (0..pool.current_num_threads()).map(|_| Mutex::default()).collect(),
            halt: Mutex::default(),
        };
        let start = Node { state: space.start(), trail: None, depth: 0, preemptions: 0, running: None };
        pool.scope(|scope| pass.reach(start, scope));

        let mut explored = Explored { states: pass.states.load(Relaxed), ..Explored::default() };
        let mut lessons = Vec::new();
        for notes in pass.notes.iter().map(|notes| std::mem::take(&mut *lock(notes))) {
            explored.absorb(notes.explored);
            lessons.push(notes.lessons);
        }
        Ending { explored, lessons, halt: lock(&pass.halt).take(), is_partial: pass.is_over.load(Relaxed) }
    }

    /// Queues a state for expansion, unless it has been seen.
    fn reach<'s>(&'s self, mut node: Node, scope: &rayon::Scope<'s>) {
        let mut key = node.state.fingerprint();
        // Under a bound, how a state was reached decides how far the search may go on from it.
        if self.preemptions.is_some() || self.explorer.bounds.depth.is_some() {
            let spent = self.preemptions.map(|_| (node.preemptions, node.running));
            key = digest_of(&(key, spent, self.explorer.bounds.depth.map(|_| node.depth)));
        }
        if self.visited.insert(key) {
            self.states.fetch_add(1, Relaxed);
            scope.spawn(move |scope| self.expand(node, scope));
        }
    }

    fn exhausted_bound(&self) -> Option<Bound> {
        let bytes = self.states.load(Relaxed) * BYTES_PER_STATE;
        let bounds = [
            (Bound::Interrupt, self.explorer.stop.load(Relaxed)),
            (Bound::Time, self.deadline.is_some_and(|deadline| Instant::now() >= deadline)),
            (Bound::Memory, self.explorer.bounds.memory.is_some_and(|most| bytes > most)),
        ];
        bounds.into_iter().find(|(_, is_exhausted)| *is_exhausted).map(|(bound, _)| bound)
    }

    fn expand<'s>(&'s self, mut node: Node, scope: &rayon::Scope<'s>) {
        if self.is_over.load(Relaxed) {
            return;
        }
        let notes = &mut *lock(&self.notes[rayon::current_thread_index().unwrap_or(0)]);
        if let Some(bound) = self.exhausted_bound() {
            notes.explored.cut_by.insert(bound);
            return self.is_over.store(true, Relaxed);
        }
        let mut actions = match self.space.actions(&mut node.state) {
            Ok(actions) if actions.is_empty() => return self.finish(node, notes),
            Ok(actions) => actions,
            Err(halt) => return self.halted(halt, &node, notes),
        };
        if self.explorer.bounds.depth.is_some_and(|most| node.depth >= most) {
            notes.explored.cut_by.insert(Bound::Depth);
            return;
        }
        if let Some(running) = node.running.filter(|_| self.preemptions == Some(node.preemptions)) {
            notes.explored.spent_preemptions |= actions.len() > 1;
            actions.retain(|action| action.session() == running);
        }
        // The last to be queued is the first to be expanded. It also takes the node itself, which saves a clone.
        for (action, mut node) in actions.iter().rev().zip(std::iter::repeat_n(node, actions.len())) {
            match self.stride(&mut node, *action, notes) {
                Ok(()) => self.reach(node, scope),
                Err(halt) => self.halted(halt, &node, notes),
            }
        }
    }

    /// Takes `action`, and then the same session's next steps for as long as the last one was local.
    fn stride(&self, node: &mut Node, action: Action, notes: &mut Notes) -> Result<(), Halt> {
        let (space, session) = (self.space, action.session());
        // A sleeper can be woken or put back to sleep by a step that it has no conflict with yet.
        let reduces = self.explorer.reduces && !node.state.sim.world().has_sleeper();
        let others = (0..space.session_count()).filter(|other| reduces && *other != session);
        let others: SmallVec<[_; 4]> = others.map(|other| space.place(&mut node.state, other)).collect();
        let (mut ahead, mut local) = (Footprint::default(), Footprint::default());
        others.iter().for_each(|&place| ahead |= self.futures.of(place));

        let (mut from, mut times) = (space.place(&mut node.state, session), 0);
        let outcome = loop {
            node.state.take_footprint();
            let outcome = space.apply(&mut node.state, action);
            let (footprint, to) = (node.state.take_footprint(), space.place(&mut node.state, session));
            notes.lessons.saw(std::mem::replace(&mut from, to), to, &footprint);
            times += 1;
            let has_room = times < MAX_STRIDE && self.explorer.bounds.depth != Some(node.depth + times);
            if !(matches!(outcome, Ok(true)) && reduces && has_room) || footprint.conflicts_with(&ahead) {
                break outcome;
            }
            local |= &footprint;
        };
        others.iter().for_each(|&place| notes.lessons.assumed(place, &local));
        notes.explored.transitions += u64::from(times);
        node.state.sim.world().marks().iter().for_each(|mark| notes.explored.marks.insert(mark));
        node.trail = Some(Arc::new(Trail { action, times, before: node.trail.take() }));
        node.depth += times;
        node.preemptions += u32::from(node.running.is_some_and(|running| running != session));
        node.running = outcome?.then_some(session);
        Ok(())
    }

    fn finish(&self, mut node: Node, notes: &mut Notes) {
        notes.explored.outcomes.insert(node.state.results());
        notes.explored.final_states += 1;
        notes.explored.final_digest = notes.explored.final_digest.wrapping_add(node.state.fingerprint());
        if let Err(halt) = self.space.sessions(&mut node.state).finish() {
            self.halted(halt, &node, notes);
        }
    }

    fn halted(&self, halt: Halt, node: &Node, notes: &mut Notes) {
        if let (Halt::Violated(failure), true) = (&halt, self.explorer.goes_on) {
            notes.explored.broken.insert(failure.violation.invariant);
            return;
        }
        self.is_over.store(true, Relaxed);
        let strides = std::iter::successors(node.trail.as_deref(), |trail| trail.before.as_deref());
        let mut actions: Vec<_> =
            strides.flat_map(|it| std::iter::repeat_n(it.action, it.times as usize)).collect();
        actions.reverse();
        lock(&self.halt).get_or_insert((halt, actions));
    }
}
