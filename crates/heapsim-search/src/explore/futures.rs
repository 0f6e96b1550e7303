//! What each session may yet do to shared state, learnt from the search itself.
//!
//! A step is *local* if it conflicts with nothing in the others' futures. Whatever they do before its session's
//! next step, they could as well have done before this one. So the explorer never switches sessions after a
//! local step, and loses no final state and no violation by that.
//!
//! The futures start as a guess, and a search goes on to learn from every step it takes. If a step that it
//! took for local turns out not to be, it is done again. Otherwise nothing was missed: in a schedule that uses
//! something outside the guess, the first such use depends on nothing that the search reordered, so the search
//! makes that use too.

use heapsim_engine::Footprint;
use rustc_hash::FxHashMap;

use super::space::Place;

/// What a search saw, and what it took for granted.
#[derive(Debug, Default)]
pub(super) struct Lessons {
    /// The footprints of the steps that led a session from one place to another.
    steps: FxHashMap<(Place, Place), Footprint>,
    /// The footprints of the steps that were taken for local while another session was at this place.
    assumed: FxHashMap<Place, Footprint>,
}

impl Lessons {
    pub(super) fn saw(&mut self, from: Place, to: Place, footprint: &Footprint) {
        *self.steps.entry((from, to)).or_default() |= footprint;
    }

    pub(super) fn assumed(&mut self, other: Place, footprint: &Footprint) {
        *self.assumed.entry(other).or_default() |= footprint;
    }
}

#[derive(Debug, Default)]
pub(super) struct Futures {
    known: Lessons,
    from: FxHashMap<Place, Footprint>,
}

impl Futures {
    /// All that a session at `place` may yet use.
    pub(super) fn of(&self, place: Place) -> &Footprint {
        self.from.get(&place).unwrap_or(&Footprint::EVERYTHING)
    }

    /// Takes in what one search's threads saw, and says whether all that they assumed still holds.
    pub(super) fn learn(&mut self, lessons: &[Lessons]) -> bool {
        for (&(from, to), footprint) in lessons.iter().flat_map(|it| &it.steps) {
            self.known.saw(from, to, footprint);
        }
        // Each round that is not the last adds a bit to some future. The result is the same in any order.
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for (&(from, to), footprint) in &self.known.steps {
                let mut future = *self.from.entry(to).or_default();
                future |= footprint;
                let known = self.from.entry(from).or_default();
                future |= known;
                has_grown |= std::mem::replace(known, future) != future;
            }
        }
        lessons.iter().flat_map(|it| &it.assumed).all(|(&place, local)| !local.conflicts_with(self.of(place)))
    }
}
