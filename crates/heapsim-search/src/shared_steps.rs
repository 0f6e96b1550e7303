//! Running each step of a spec's permutations once for each state that it can meet, not once a permutation.
//!
//! On a server the permutations run one after the other, and each gets later xids than the last. But if each
//! leaves the database as it found it, and none looks at an xid, an OID or the clock, then each prints what it
//! would have printed had it come second. So they can all start from one state, and share a graph of states
//! from there. If anything of that turns out false, or anything goes wrong, nothing of this is used.

use heapsim_scenario::{Launch, Query, Reply, Spec, StepId};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::tester::{announce, run_until_quiet, set_up, tear_down};
use crate::{Entry, Simulation, Transcript};

/// The most bytes of pages that the states kept could hold if they shared none.
const MAX_BYTES: usize = 1 << 30;

/// What a state is taken to need beside its pages.
const STATE_BYTES: usize = 16 << 10;

/// How many steps run between two looks at the memory that the states take.
const BATCH: usize = 256;

/// An [`Entry`] that has been kept.
enum Kept {
    Block(Query),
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
            Entry::Block(query) => Kept::Block(query.clone()),
            Entry::Ran(step) => Kept::Step(Entry::Ran, step),
            Entry::Waiting(step) => Kept::Step(Entry::Waiting, step),
            Entry::Completed(step) => Kept::Step(Entry::Completed, step),
            Entry::Reply(session, reply) => Kept::Reply(session, reply.clone()),
            _ => return self.is_unusual = true,
        });
    }
}

impl Stretch {
    fn replay(&self, sim: &mut Simulation, out: &mut dyn Transcript) {
        sim.credit(self.statements, self.steps);
        sim.world_mut().credit(&self.tally);
        for kept in &self.entries {
            out.record(match kept {
                Kept::Block(query) => Entry::Block(query),
                Kept::Step(entry, step) => entry(*step),
                Kept::Reply(session, reply) => Entry::Reply(*session, reply),
            });
        }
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
    sim: Simulation,
    edges: Vec<Edge>,
    teardown: Option<usize>,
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

/// Does `work` on a copy of `sim`, and keeps what it printed.
fn branch<T>(
    sim: &Simulation,
    work: impl FnOnce(&mut Simulation, &mut Stretch) -> Option<T>,
) -> Option<(Simulation, Stretch, T)> {
    let (mut after, mut stretch) = (sim.clone(), Stretch::default());
    let result = work(&mut after, &mut stretch)
        .filter(|_| !stretch.is_unusual && !after.world().has_shown_a_counter())?;
    stretch.statements = after.statements() - sim.statements();
    stretch.steps = after.steps() - sim.steps();
    stretch.tally = after.world().tally().since(sim.world().tally());
    Some((after, stretch, result))
}

#[derive(Default)]
struct Graph {
    states: Vec<State>,
    by_fingerprint: FxHashMap<u128, usize>,
    stretches: Vec<Stretch>,
    bytes: usize,
}

impl Graph {
    fn keep(&mut self, stretch: Stretch) -> usize {
        self.stretches.push(stretch);
        self.stretches.len() - 1
    }

    fn intern(&mut self, sim: Simulation, fingerprint: u128) -> Option<usize> {
        let at = *self.by_fingerprint.entry(fingerprint).or_insert(self.states.len());
        if at == self.states.len() {
            self.bytes += STATE_BYTES + sim.world().storage().total_bytes();
            self.states.push(State { sim, edges: Vec::new(), teardown: None });
        }
        (self.bytes < MAX_BYTES).then_some(at)
    }

    /// Takes `walk` as far as the graph goes, and says whether it has further to go.
    fn follow(&self, walk: &mut Walk) -> bool {
        while let Some(edge) = self.states[walk.state].edges.iter().find(|edge| walk.fits(edge)) {
            walk.stretches.push(edge.stretch);
            (walk.done, walk.state) = (walk.done + edge.launches.len(), edge.to);
        }
        !walk.left().is_empty()
    }

    /// The launches that the edge which `walk` lacks is sure to have: its next, and more while a step is known to wait.
    fn lacking<'a>(&self, walk: &'a Walk) -> &'a [Launch] {
        let shared = |edge: &Edge| edge.launches.iter().zip(walk.left()).take_while(|(a, b)| a == b).count();
        let waiting = self.states[walk.state].edges.iter().map(shared).max().unwrap_or(0);
        &walk.left()[..walk.left().len().min(waiting + 1)]
    }

    /// Runs the next steps of `walks`, on all cores, and adds them to the graph in order.
    fn extend(&mut self, spec: &Spec, walks: &[&Walk]) -> Option<()> {
        let run = |walk: &&Walk| {
            branch(&self.states[walk.state].sim, |sim, out| {
                let left = run_until_quiet(sim, spec, walk.left(), out).ok()?;
                Some((walk.left().len() - left.len(), sim.fingerprint(|_| false)))
            })
        };
        let results: Vec<_> = walks.par_iter().map(run).collect::<Option<_>>()?;
        for (walk, (sim, stretch, (count, fingerprint))) in walks.iter().zip(results) {
            let must_be_last = count == walk.left().len() && stretch.has_waited;
            let (stretch, to) = (self.keep(stretch), self.intern(sim, fingerprint)?);
            self.states[walk.state].edges.push(Edge {
                launches: walk.left()[..count].into(),
                must_be_last,
                stretch,
                to,
            });
        }
        Some(())
    }

    /// Takes `walks` to their ends. Of those that may lack the same edge, one makes it.
    fn complete(&mut self, spec: &Spec, walks: &mut [Walk]) -> Option<()> {
        let mut open: Vec<_> = walks.iter_mut().collect();
        while !open.is_empty() {
            open.retain_mut(|walk| self.follow(walk));
            let (mut taken, walks) = (FxHashSet::default(), open.iter().map(|walk| &**walk));
            let ahead: Vec<_> = walks.filter(|walk| taken.insert((walk.state, self.lacking(walk)))).collect();
            ahead.chunks(BATCH).try_for_each(|walks| self.extend(spec, walks))?;
        }
        Some(())
    }

    /// Runs the teardown in each state that a walk has ended in. It must leave the database `at_rest`.
    fn tear_down(&mut self, spec: &Spec, walks: &mut [Walk], at_rest: u128) -> Option<()> {
        let mut ends: Vec<_> = walks.iter().map(|walk| walk.state).collect();
        ends.sort_unstable();
        ends.dedup();
        let ends_at_rest = |sim: &mut Simulation, out: &mut Stretch| {
            tear_down(sim, spec, out).ok().filter(|()| sim.world().fingerprint_at_rest() == Some(at_rest))
        };
        let run = |&state: &usize| Some((state, branch(&self.states[state].sim, ends_at_rest)?.1));
        for (state, stretch) in ends.par_iter().map(run).collect::<Option<Vec<_>>>()? {
            self.states[state].teardown = Some(self.keep(stretch));
        }
        walks.iter_mut().for_each(|walk| walk.stretches.extend(self.states[walk.state].teardown));
        Some(())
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
    let mut graph = Graph::default();
    let (start, setup, fingerprint) =
        branch(sim, |sim, out| set_up(sim, spec, out).ok().map(|()| sim.fingerprint(|_| false)))?;
    let (setup, state) = (graph.keep(setup), graph.intern(start, fingerprint)?);
    let mut walks: Vec<_> =
        permutations.map(|launches| Walk { launches, done: 0, state, stretches: vec![setup] }).collect();
    graph.complete(spec, &mut walks)?;
    graph.tear_down(spec, &mut walks, at_rest)?;
    let Graph { states, stretches, .. } = graph;
    rayon::in_place_scope(|scope| {
        scope.spawn(|_| drop(states));
        for walk in walks {
            announce(&walk.launches, out);
            walk.stretches.into_iter().for_each(|stretch| stretches[stretch].replay(sim, out));
        }
    });
    Some(())
}
