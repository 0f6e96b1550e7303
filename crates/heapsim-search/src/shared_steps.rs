//! Running each step of a spec's permutations once for each state that it can meet, not once a permutation.
//!
//! On a server the permutations run one after the other, and each gets later xids than the last. But if each
//! leaves the database as it found it, and none looks at an xid, an OID or the clock, then each prints what it
//! would have printed had it come second. So they can all start from one state, and share a graph of states
//! from there. If anything of that turns out false, or anything goes wrong, nothing of this is used.

use std::collections::hash_map;
use std::sync::Mutex;

use heapsim_scenario::{Launch, Query, Reply, Spec, StepId};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::tester::{announce, run_until_quiet, set_up, tear_down};
use crate::{Entry, Simulation, Transcript};

/// The most bytes of pages that the states kept could hold if they shared none.
const MAX_BYTES: usize = 1 << 30;

/// What a state is taken to need beside its pages.
const STATE_BYTES: usize = 16 << 10;

/// How many steps are run between two looks at the memory that the states take.
const BATCH: usize = 512;

/// An [`Entry`] that has been kept.
enum Kept {
    Query(Query),
    Step(fn(StepId) -> Entry<'static>, StepId),
    Reply(Option<usize>, Reply),
}

/// What some steps printed and did.
#[derive(Default)]
struct Stretch {
    entries: Vec<Kept>,
    /// Whether there was an entry of a kind that is not kept.
    is_unusual: bool,
    has_waited: bool,
    statements: u64,
    steps: u64,
    tally: heapsim_engine::Tally,
}

impl Transcript for Stretch {
    fn record(&mut self, entry: Entry<'_>) {
        self.has_waited |= matches!(entry, Entry::Waiting(_));
        self.entries.push(match entry {
            Entry::Query(query) => Kept::Query(query.clone()),
            Entry::Ran(step) => Kept::Step(Entry::Ran, step),
            Entry::Waiting(step) => Kept::Step(Entry::Waiting, step),
            Entry::Completed(step) => Kept::Step(Entry::Completed, step),
            Entry::Reply(session, reply) => Kept::Reply(session, reply.clone()),
            _ => return self.is_unusual = true,
        });
    }
}

impl Stretch {
    fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.entries.iter().map(|kept| match kept {
            Kept::Query(query) => Entry::Query(query),
            Kept::Step(entry, step) => entry(*step),
            Kept::Reply(session, reply) => Entry::Reply(*session, reply),
        })
    }
}

/// Launches that lead from one state to the next.
struct Edge {
    launches: Vec<Launch>,
    /// At the end of a permutation the tester waits for steps that it would otherwise leave waiting.
    must_be_last: bool,
    stretch: usize,
    to: usize,
}

/// A moment at which no step is waiting.
struct State {
    sim: Box<Simulation>,
    edges: Vec<Edge>,
}

/// How far a permutation has got in the graph.
struct Walk {
    launches: Vec<Launch>,
    /// How many of them are behind it.
    done: usize,
    state: usize,
    stretches: Vec<usize>,
}

impl Walk {
    fn left(&self) -> &[Launch] {
        &self.launches[self.done..]
    }

    fn fits(&self, edge: &Edge) -> bool {
        self.left().starts_with(&edge.launches)
            && !(edge.must_be_last && self.left().len() > edge.launches.len())
    }
}

/// Does `work` on `sim`, and keeps what it printed.
fn record<T>(
    sim: &mut Simulation,
    work: impl FnOnce(&mut Simulation, &mut Stretch) -> Option<T>,
) -> Option<(Box<Stretch>, T)> {
    let (statements, steps, tally) = (sim.statements(), sim.steps(), *sim.world().tally());
    let mut stretch = Box::<Stretch>::default();
    let result =
        work(sim, &mut stretch).filter(|_| !stretch.is_unusual && !sim.world().has_shown_a_counter())?;
    (stretch.statements, stretch.steps) = (sim.statements() - statements, sim.steps() - steps);
    stretch.tally = sim.world().tally().since(&tally);
    Some((stretch, result))
}

/// The states that a batch of steps has reached for the first time, each with the earliest of the jobs that did.
#[derive(Default)]
struct Arrivals(Mutex<FxHashMap<u128, (usize, Box<Simulation>)>>);

impl Arrivals {
    /// Keeps one copy of a state, the same whichever thread comes first, and returns the other.
    fn add(&self, fingerprint: u128, job: usize, sim: Box<Simulation>) -> Option<Box<Simulation>> {
        match self.0.lock().expect("nothing panics under it").entry(fingerprint) {
            hash_map::Entry::Occupied(kept) if kept.get().0 <= job => Some(sim),
            hash_map::Entry::Occupied(mut kept) => Some(kept.insert((job, sim)).1),
            hash_map::Entry::Vacant(place) => {
                place.insert((job, sim));
                None
            }
        }
    }

    fn take(&mut self, fingerprint: u128) -> Option<Box<Simulation>> {
        Some(self.0.get_mut().expect("nothing panics under it").remove(&fingerprint)?.1)
    }
}

/// An edge that has yet to be given its place in the graph, with its stretch and the fingerprint that it leads to.
type NewEdge = (Edge, Box<Stretch>, u128);

#[expect(clippy::vec_box, reason = "these are large, and are made on other threads")]
struct Graph<'a> {
    spec: &'a Spec,
    /// What every teardown has to leave.
    at_rest: u128,
    states: Vec<State>,
    by_fingerprint: FxHashMap<u128, usize>,
    stretches: Vec<Box<Stretch>>,
    bytes: usize,
}

impl Graph<'_> {
    fn keep(&mut self, stretch: Box<Stretch>) -> usize {
        self.stretches.push(stretch);
        self.stretches.len() - 1
    }

    fn add_state(&mut self, sim: Box<Simulation>, fingerprint: u128) {
        self.by_fingerprint.insert(fingerprint, self.states.len());
        self.bytes += STATE_BYTES + sim.world().storage().total_bytes();
        self.states.push(State { sim, edges: Vec::new() });
    }

    /// Takes `walk` along the edge that fits it, if there is one.
    fn follow(&self, walk: &mut Walk) -> bool {
        let edge = self.states[walk.state].edges.iter().find(|edge| walk.fits(edge));
        edge.map(|edge| {
            walk.stretches.push(edge.stretch);
            (walk.done, walk.state) = (walk.done + edge.launches.len(), edge.to);
        })
        .is_some()
    }

    /// Runs what `walks`, which are all in one state, need next.
    fn run_edges(&self, job: usize, walks: &[&mut Walk], arrivals: &Arrivals) -> Option<Vec<NewEdge>> {
        let mut edges = Vec::<NewEdge>::with_capacity(1);
        for walk in walks {
            if edges.iter().any(|it| walk.fits(&it.0)) {
                continue;
            }
            let mut next = self.states[walk.state].sim.clone();
            let (stretch, left) =
                record(&mut next, |sim, out| run_until_quiet(sim, self.spec, walk.left(), out).ok())?;
            let launches = walk.left()[..walk.left().len() - left.len()].into();
            let edge =
                Edge { launches, must_be_last: left.is_empty() && stretch.has_waited, stretch: 0, to: 0 };
            let fingerprint = next.fingerprint(|_| false);
            if !self.by_fingerprint.contains_key(&fingerprint) {
                drop(arrivals.add(fingerprint, job, next));
            }
            edges.push((edge, stretch, fingerprint));
        }
        Some(edges)
    }

    /// Adds the edges that each of `jobs` lacks, on all cores.
    fn grow(&mut self, jobs: &[&[&mut Walk]]) -> Option<()> {
        let mut arrivals = Arrivals::default();
        let each = jobs.par_iter().enumerate().with_max_len(1);
        let found: Vec<_> = each.map(|(job, walks)| self.run_edges(job, walks, &arrivals)).collect();
        for (walks, edges) in jobs.iter().zip(found) {
            for (edge, stretch, fingerprint) in edges? {
                if let Some(sim) = arrivals.take(fingerprint) {
                    self.add_state(sim, fingerprint);
                }
                let edge =
                    Edge { stretch: self.keep(stretch), to: self.by_fingerprint[&fingerprint], ..edge };
                self.states[walks[0].state].edges.push(edge);
            }
        }
        (self.bytes < MAX_BYTES).then_some(())
    }

    /// Takes `walks` to their ends, those that are furthest behind first, so that they meet in their states.
    fn complete(&mut self, walks: &mut [Walk]) -> Option<()> {
        let need = |walk: &Walk| (walk.state, walk.left()[0].step);
        for done in 0..walks.iter().map(|walk| walk.launches.len()).max()? {
            let here = walks.iter_mut().filter(|walk| walk.done == done && !walk.left().is_empty());
            let mut stuck: Vec<_> = here.filter_map(|walk| (!self.follow(walk)).then_some(walk)).collect();
            stuck.sort_by_key(|walk| need(walk));
            let jobs: Vec<_> = stuck.chunk_by(|a, b| need(a) == need(b)).collect();
            jobs.chunks(BATCH).try_for_each(|batch| self.grow(batch))?;
            assert!(stuck.into_iter().all(|walk| self.follow(walk)));
        }
        Some(())
    }

    /// Runs the teardown in each state that a walk has ended in.
    fn tear_down(&mut self, walks: &mut [Walk]) -> Option<()> {
        let mut ends: Vec<_> = walks.iter().map(|walk| walk.state).collect();
        ends.sort_unstable();
        ends.dedup();
        let ends_at_rest = |sim: &mut Simulation, out: &mut Stretch| {
            tear_down(sim, self.spec, out).ok()?;
            (sim.world().fingerprint_at_rest() == Some(self.at_rest)).then_some(())
        };
        let each = ends.par_iter().with_max_len(1);
        let stretches: Vec<_> =
            each.map(|&end| record(&mut self.states[end].sim.clone(), ends_at_rest)).collect();
        for walk in walks {
            walk.stretches.push(self.stretches.len() + ends.partition_point(|&end| end < walk.state));
        }
        stretches.into_iter().try_for_each(|it| it.map(|(stretch, ())| self.stretches.push(stretch)))
    }
}

/// Runs `permutations` on `sim`, which has run one already. With `None` it has done and printed nothing.
pub(crate) fn run_shared(
    sim: &mut Simulation,
    spec: &Spec,
    permutations: impl Iterator<Item = Vec<Launch>>,
    out: &mut dyn Transcript,
) -> Option<()> {
    let at_rest = sim.world().fingerprint_at_rest().filter(|_| sim.may_share_steps())?;
    let mut start = sim.clone();
    let (setup, fingerprint) =
        record(&mut start, |sim, out| set_up(sim, spec, out).ok().map(|()| sim.fingerprint(|_| false)))?;
    let (states, by_fingerprint, stretches) = Default::default();
    let mut graph = Graph { spec, at_rest, states, by_fingerprint, stretches, bytes: 0 };
    let setup = graph.keep(setup);
    graph.add_state(Box::new(start), fingerprint);
    let start_walk = |launches: Vec<Launch>| {
        let mut stretches = Vec::with_capacity(launches.len() + 2);
        stretches.push(setup);
        Walk { launches, done: 0, state: 0, stretches }
    };
    let mut walks: Vec<_> = permutations.map(start_walk).collect();
    // From inside the pool, a round of jobs starts and ends without a thread having to be woken.
    rayon::scope(|_| graph.complete(&mut walks).and_then(|()| graph.tear_down(&mut walks)))?;
    let Graph { states, stretches, .. } = graph;
    let mut uses = vec![0; stretches.len()];
    for walk in walks {
        announce(&walk.launches, out);
        for stretch in walk.stretches {
            out.record_repeated(stretch, &mut stretches[stretch].entries());
            uses[stretch] += 1;
        }
    }
    for (stretch, times) in stretches.iter().zip(uses) {
        sim.credit(stretch.statements * times, stretch.steps * times);
        sim.world_mut().credit(&stretch.tally, times);
    }
    rayon::spawn(|| drop((states, stretches)));
    Some(())
}
