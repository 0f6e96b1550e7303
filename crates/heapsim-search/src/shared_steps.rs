//! Running each step of a spec's permutations once for each state that it can meet, not once a permutation.
//!
//! On a server the permutations run one after the other, and each gets later xids than the last. But if each
//! leaves the database as it found it, and none looks at an xid, an OID or the clock, then each prints what it
//! would have printed had it come second. So they can all start from one state, and share a graph of states
//! from there. If anything of that turns out false, or anything goes wrong, nothing of this is used.

use heapsim_scenario::{Launch, Query, Reply, Spec, StepId};
use rustc_hash::FxHashMap;

use crate::tester::{announce, run_until_quiet, set_up, tear_down};
use crate::{Entry, Simulation, Transcript};

/// The most bytes of pages that the states kept could hold if they shared none.
const MAX_BYTES: usize = 1 << 30;

/// What a state is taken to need beside its pages.
const STATE_BYTES: usize = 16 << 10;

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

/// A moment at which no step is waiting.
struct State {
    sim: Simulation,
    /// For some launches that lead to another such moment, their stretch and that state.
    next: Vec<(Vec<Launch>, usize, usize)>,
    teardown: Option<usize>,
}

#[derive(Default)]
struct Graph {
    states: Vec<State>,
    by_fingerprint: FxHashMap<u128, usize>,
    stretches: Vec<Stretch>,

    bytes: usize,
}

impl Graph {
    /// Does `work` on `sim`, and keeps what it printed.
    fn run<T>(
        &mut self,
        mut sim: Simulation,
        work: impl FnOnce(&mut Simulation, &mut Stretch) -> Option<T>,
    ) -> Option<(Simulation, usize, T)> {
        let (mut stretch, before) =
            (Stretch::default(), (sim.statements(), sim.steps(), *sim.world().tally()));
        let result = work(&mut sim, &mut stretch)
            .filter(|_| !stretch.is_unusual && !sim.world().has_shown_a_counter())?;

        self.stretches.push(Stretch {
            statements: sim.statements() - before.0,
            steps: sim.steps() - before.1,
            tally: sim.world().tally().since(&before.2),
            ..stretch
        });
        Some((sim, self.stretches.len() - 1, result))
    }

    fn intern(&mut self, mut sim: Simulation) -> Option<usize> {
        let at = *self.by_fingerprint.entry(sim.fingerprint(|_| false)).or_insert(self.states.len());
        if at == self.states.len() {
            self.bytes += STATE_BYTES + sim.world().storage().total_bytes();
            self.states.push(State { sim, next: Vec::new(), teardown: None });
        }
        (self.bytes < MAX_BYTES).then_some(at)
    }

    /// Adds to `path` the stretches of a permutation that starts in `state`, through its teardown.
    fn follow(
        &mut self,
        spec: &Spec,
        mut state: usize,
        mut launches: &[Launch],
        at_rest: u128,
        path: &mut Vec<usize>,
    ) -> Option<()> {
        while !launches.is_empty() {
            let known = self.states[state].next.iter().find(|(these, ..)| launches.starts_with(these));
            let (count, stretch, next) = match known {
                Some((these, stretch, next)) => (these.len(), *stretch, *next),
                None => {
                    let (sim, stretch, left) = self.run(self.states[state].sim.clone(), |sim, out| {
                        run_until_quiet(sim, spec, launches, out).ok()
                    })?;
                    let (count, next) = (launches.len() - left.len(), self.intern(sim)?);
                    // At the end of a permutation the tester waits for steps that it would otherwise leave waiting.
                    if !left.is_empty() || !self.stretches[stretch].has_waited {
                        self.states[state].next.push((launches[..count].into(), stretch, next));
                    }
                    (count, stretch, next)
                }
            };
            path.push(stretch);
            (state, launches) = (next, &launches[count..]);
        }
        if self.states[state].teardown.is_none() {
            let ends_at_rest = |sim: &mut Simulation, out: &mut Stretch| {
                tear_down(sim, spec, out).ok().filter(|()| sim.world().fingerprint_at_rest() == Some(at_rest))
            };
            self.states[state].teardown = Some(self.run(self.states[state].sim.clone(), ends_at_rest)?.1);
        }
        path.extend(self.states[state].teardown);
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
    let (mut graph, mut runs) = (Graph::default(), Vec::new());
    let (start, setup, ()) = graph.run(sim.clone(), |sim, out| set_up(sim, spec, out).ok())?;
    let start = graph.intern(start)?;
    for launches in permutations {
        let mut path = vec![setup];
        graph.follow(spec, start, &launches, at_rest, &mut path)?;
        runs.push((launches, path));
    }
    for (launches, path) in runs {
        announce(&launches, out);
        path.into_iter().for_each(|stretch| graph.stretches[stretch].replay(sim, out));
    }

    Some(())
}
