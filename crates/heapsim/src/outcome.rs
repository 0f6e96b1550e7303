//! How a run ended.

use std::path::Path;

use heapsim_page::BlockSize;
use heapsim_search::Simulation;

use crate::gaps::Gaps;
use crate::layout::{draw_relation, relations};
use crate::recipe::Recipe;
use crate::transcript::Transcript;
use crate::{Error, FailingStep, Stream, UnreachedPause, Violation};

/// What a run printed, whether the invariants held, and the pages that it left.
#[derive(Clone, Debug)]
#[must_use]
pub struct Outcome {
    #[cfg_attr(not(feature = "html"), expect(dead_code))]
    pub(crate) recipe: std::sync::Arc<Recipe>,
    sim: Simulation,
    pub(crate) transcript: Transcript,
    gaps: Gaps,
    violations: Vec<Violation>,
}

impl Outcome {
    pub(crate) fn new(
        recipe: Recipe,
        sim: Simulation,
        transcript: Transcript,
        gaps: Gaps,
        violations: Vec<Violation>,
    ) -> Self {
        Self { recipe: recipe.into(), sim, transcript, gaps, violations }
    }

    pub(crate) fn world(&self) -> &heapsim_engine::World {
        self.sim.world()
    }

    /// The first invariant that broke, if one did. That ended the run, unless a known bug was behind it.
    pub fn violation(&self) -> Option<&Violation> {
        self.violations.first()
    }

    /// That violation. After one that a known bug was behind comes the next one that the run has without that bug.
    pub fn violations(&self) -> &[Violation] {
        &self.violations
    }

    /// The structural invariants that the design waives, and that were therefore not checked.
    pub fn waived(&self) -> Vec<&'static str> {
        crate::names::waived_by(self.world().model())
    }

    /// Fails a test with the report, if an invariant was broken.
    #[track_caller]
    pub fn assert_holds(&self) {
        if let Some(violation) = self.violation() {
            panic!("{violation}");
        }
    }

    /// Whether it ran to its end with no success among a script's statements or a spec's steps. Steps such as BEGIN
    /// and SET do not make up for others that fail.
    pub fn checked_nothing(&self) -> bool {
        self.gaps.checked_nothing
    }

    /// The steps of a spec that failed in every permutation, unless a violation ended the run.
    pub fn failing_steps(&self) -> &[FailingStep] {
        &self.gaps.failing_steps
    }

    /// The pauses in a kept case's schedule that did not happen, unless a violation ended the run.
    pub fn unreached_pauses(&self) -> &[UnreachedPause] {
        &self.gaps.unreached_pauses
    }

    /// All that psql or isolationtester would have printed, in order.
    pub fn transcript(&self) -> impl Iterator<Item = (Stream, &str)> {
        self.transcript.pieces().map(|piece| (piece.stream, piece.text))
    }

    fn printed_to(&self, stream: Stream) -> String {
        self.transcript().filter(|(it, _)| *it == stream).map(|(_, text)| text).collect()
    }

    /// The standard output of `psql -X -q` or of isolationtester.
    pub fn output(&self) -> String {
        self.printed_to(Stream::Output)
    }

    /// Their standard error, which is where psql shows errors and notices.
    pub fn messages(&self) -> String {
        self.printed_to(Stream::Messages)
    }

    /// The block size that it ran at.
    pub fn block_size(&self) -> BlockSize {
        self.sim.world().storage().block_size()
    }

    /// How many of a script's statements and commands were left out.
    #[cfg(feature = "cli")]
    pub(crate) fn skipped(&self) -> usize {
        self.recipe
            .script
            .iter()
            .flat_map(|it| &it.items)
            .filter(|it| matches!(it, heapsim_scenario::ScriptItem::Skipped(..)))
            .count()
    }

    /// How many statements ended.
    pub fn statements(&self) -> u64 {
        self.sim.statements()
    }

    /// How many times a connection was run and the invariants were checked.
    pub fn steps(&self) -> u64 {
        self.sim.steps()
    }

    /// The names of the coverage marks that it reached.
    pub fn marks(&self) -> Vec<&'static str> {
        self.sim.world().marks().names(self.sim.world().model())
    }

    /// The work that it did and the space that it left in use, by which designs are compared.
    pub fn measures(&self) -> Vec<crate::Measure> {
        crate::measures::of(self.sim.world())
    }

    /// Whether its tables ended with the same committed rows as `other`'s, in any order and on any pages.
    pub fn has_same_rows(&self, other: &Self) -> bool {
        crate::measures::rows_digest(&self.sim) == crate::measures::rows_digest(&other.sim)
    }

    /// Every page of every committed table and index as text, for snapshots and for mail.
    pub fn layout(&self) -> String {
        let world = self.sim.world();
        let drawn: Vec<_> =
            relations(world).map(|(shape, relation)| draw_relation(world, shape, relation)).collect();
        drawn.join("\n")
    }

    /// Writes each table, visibility map and btree to `folder` as PostgreSQL would store it, as `t`, `t_vm` and
    /// `t_pkey`. Other kinds of index have no real pages here, and an empty TOAST table is left out.
    ///
    /// It takes the place of an earlier dump there, whose files `.heapsim-dump` lists. No other file is touched.
    ///
    /// # Errors
    /// A file cannot be written, or one that no dump wrote is in the way.
    pub fn dump(&self, folder: impl AsRef<Path>) -> Result<(), Error> {
        crate::dump::write(self.sim.world(), folder.as_ref())
    }
}
