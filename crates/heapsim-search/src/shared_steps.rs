//! Running each step of a spec's permutations once for each state that it can meet, not once a permutation.
//!
//! On a server the permutations run one after the other, and each gets later xids than the last. But if each
//! leaves the database as it found it, and none looks at an xid, an OID or the clock, then each prints what it
//! would have printed had it come second. So they can all start from one state, and share a graph of states
//! from there. If anything of that turns out false, or anything goes wrong, nothing of this is used.

use heapsim_scenario::{Launch, Query, Reply, Spec, StepId};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::tester::{announce, run_until_quiet, set_up, tear_down};
use crate::{Entry, Simulation, Transcript};

/// The most bytes of pages that the states kept could hold if they shared none.
const MAX_BYTES: usize = 1 << 30;

/// What a state is taken to need beside its pages.
const STATE_BYTES: usize = 16 << 10;

/// How many states have their steps run between two looks at the memory that the states take.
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
    fn print(&self, out: &mut dyn Transcript) {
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
    sim: Box<Simulation>,
    edges: Vec<Edge>,
    /// The stretch of the teardown from here.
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

#[expect(clippy::vec_box, reason = "these are large, and are made on other threads")]
struct Graph<'a> {
    spec: &'a Spec,

    /// What every teardown has to leave.
    at_rest: u128,
    states: Vec<State>,
    by_fingerprint: FxHashMap<u128, usize>,
    stretches: Vec<Box<Stretch>>,

    bytes: usize,
    /// The second copies of states, for a worker to free.
    spent: Vec<Box<Simulation>>,
}

impl Graph<'_> {
    fn keep(&mut self, stretch: Box<Stretch>) -> usize {
        self.stretches.push(stretch);

        self.stretches.len() - 1
    }

    fn intern(&mut self, sim: Box<Simulation>, fingerprint: u128) -> Option<usize> {
        let at = *self.by_fingerprint.entry(fingerprint).or_insert(self.states.len());
        if at == self.states.len() {
            self.bytes += STATE_BYTES + sim.world().storage().total_bytes();
            self.states.push(State { sim, edges: Vec::new(), teardown: None });
        } else {
            self.spent.push(sim);
        }
        (self.bytes < MAX_BYTES).then_some(at)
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

    /// Does `work` for each group of `walks`, which are in the order of their states, on all cores.
    fn for_each_state<T: Send>(
        &mut self,
        walks: &[&mut Walk],
        work: impl Fn(&Simulation, &[&mut Walk]) -> Option<T> + Sync,
        mut keep: impl FnMut(&mut Self, usize, T) -> Option<()>,
    ) -> Option<()> {
        let groups: Vec<_> = walks.chunk_by(|a, b| a.state == b.state).collect();
        for batch in groups.chunks(BATCH) {
            let spent = std::mem::take(&mut self.spent);
            let run = || {
                batch
                    .par_iter()
                    .map(|group| work(&self.states[group[0].state].sim, group))
                    .collect::<Vec<_>>()
            };
            for (group, result) in batch.iter().zip(rayon::join(run, || drop(spent)).0) {
                keep(self, group[0].state, result?)?;
            }
        }
        Some(())
    }

    /// Takes `walks` to their ends, those that are furthest behind first, so that they meet in their states.
    fn complete(&mut self, walks: &mut [Walk]) -> Option<()> {
        let spec = self.spec;
        for done in 0..walks.iter().map(|walk| walk.launches.len()).max()? {
            let here = walks.iter_mut().filter(|walk| walk.done == done && !walk.left().is_empty());
            let mut stuck: Vec<_> = here.filter_map(|walk| (!self.follow(walk)).then_some(walk)).collect();
            stuck.sort_by_key(|walk| walk.state);
            self.for_each_state(
                &stuck,
                |sim, walks| run_edges(spec, sim, walks),
                |graph, from, edges| {
                    edges.into_iter().try_for_each(|(edge, stretch, sim, fingerprint)| {
                        let edge = Edge {
                            stretch: graph.keep(stretch),
                            to: graph.intern(sim, fingerprint)?,
                            ..edge
                        };
                        graph.states[from].edges.push(edge);
                        Some(())
                    })
                },
            )?;
            assert!(stuck.into_iter().all(|walk| self.follow(walk)));
        }
        Some(())
    }

    /// Runs the teardown in each state that a walk has ended in.
    fn tear_down(&mut self, walks: &mut [Walk]) -> Option<()> {
        let (spec, at_rest, mut ends) = (self.spec, self.at_rest, Vec::from_iter(&mut *walks));
        ends.sort_by_key(|walk| walk.state);
        let ends_at_rest = |sim: &mut Simulation, out: &mut Stretch| {
            tear_down(sim, spec, out).ok().filter(|()| sim.world().fingerprint_at_rest() == Some(at_rest))
        };
        self.for_each_state(
            &ends,
            |sim, _| record(&mut sim.clone(), ends_at_rest),
            |graph, state, (stretch, ())| {
                graph.states[state].teardown = Some(graph.keep(stretch));
                Some(())
            },
        )?;
        walks.iter_mut().for_each(|walk| walk.stretches.extend(self.states[walk.state].teardown));
        Some(())
    }
}

/// An edge that has yet to be given its place in the graph, with its stretch and the state that it leads to.
type NewEdge = (Edge, Box<Stretch>, Box<Simulation>, u128);

/// Runs from `sim` what `walks`, which are all there, need next.
fn run_edges(spec: &Spec, sim: &Simulation, walks: &[&mut Walk]) -> Option<Vec<NewEdge>> {
    let mut edges = Vec::<NewEdge>::new();
    for walk in walks {
        if edges.iter().any(|it| walk.fits(&it.0)) {
            continue;
        }
        let mut next = Box::new(sim.clone());
        let (stretch, left) =
            record(&mut next, |sim, out| run_until_quiet(sim, spec, walk.left(), out).ok())?;
        let launches = walk.left()[..walk.left().len() - left.len()].into();
        let edge = Edge { launches, must_be_last: left.is_empty() && stretch.has_waited, stretch: 0, to: 0 };
        let fingerprint = next.fingerprint(|_| false);
        edges.push((edge, stretch, next, fingerprint));
    }
    Some(edges)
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
    let (states, by_fingerprint, stretches, spent) = Default::default();
    let mut graph = Graph { spec, at_rest, states, by_fingerprint, stretches, bytes: 0, spent };
    let (setup, state) = (graph.keep(setup), graph.intern(Box::new(start), fingerprint)?);
    let start_walk = |launches: Vec<Launch>| {
        let mut stretches = Vec::with_capacity(launches.len() + 2);
        stretches.push(setup);
        Walk { launches, done: 0, state, stretches }
    };
    let mut walks: Vec<_> = permutations.map(start_walk).collect();
    graph.complete(&mut walks)?;
    graph.tear_down(&mut walks)?;
    let Graph { states, stretches, .. } = graph;
    let mut uses = vec![0; stretches.len()];
    rayon::spawn(|| drop(states));
    for walk in walks {
        announce(&walk.launches, out);
        for stretch in walk.stretches {
            stretches[stretch].print(out);
            uses[stretch] += 1;
        }
    }
    for (stretch, times) in stretches.iter().zip(uses) {
        sim.credit(stretch.statements * times, stretch.steps * times);
        sim.world_mut().credit(&stretch.tally, times);
    }
    Some(())
}
