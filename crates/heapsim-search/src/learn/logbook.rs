//! What one run has seen, on top of what its campaign knew before.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Corpus, Lineage, Shape};

/// What a run has seen of one shape.
#[derive(Clone, Debug)]
pub(crate) struct Sighting {
    pub(crate) shape: Shape,
    /// How many acts have begun or ended in a state with it.
    pub(crate) visits: u32,
    /// The cheapest of those states, and a measure of what it costs to go on from there.
    pub(crate) state: Arc<Lineage>,
    pub(crate) cost: u32,
}

pub(crate) struct Logbook<'a> {
    corpus: &'a Corpus,
    /// Each comes with the visits that the corpus has counted.
    sightings: Vec<(Sighting, u32)>,
    positions: FxHashMap<Shape, usize>,
}

impl<'a> Logbook<'a> {
    pub(crate) fn new(corpus: &'a Corpus) -> Self {
        Self { corpus, sightings: Vec::new(), positions: FxHashMap::default() }
    }

    /// Notes a state, and says how much it is worth to go on from there.
    pub(crate) fn arrive(&mut self, shapes: &[Shape], state: &Arc<Lineage>, cost: u32) -> f64 {
        let mut rarity = f64::EPSILON;
        for &shape in shapes {
            let earlier = shape.leads_up_to_the_focus().then(|| state.before()).flatten().map(Arc::new);
            let state = earlier.as_ref().unwrap_or(state);
            let at = *self.positions.entry(shape).or_insert_with(|| {
                self.sightings.push((
                    Sighting { shape, visits: 0, state: state.clone(), cost },
                    self.corpus.visits(shape),
                ));
                self.sightings.len() - 1
            });
            let (sighting, known) = &mut self.sightings[at];
            sighting.visits += 1;
            if cost < sighting.cost {
                (sighting.state, sighting.cost) = (state.clone(), cost);
            }
            rarity = self.corpus.rarity(shape, known.saturating_add(sighting.visits)).max(rarity);
        }
        rarity.sqrt() / f64::from(cost)
    }

    /// Notes that an act has been tried in a state that it has arrived at.
    pub(crate) fn leave(&mut self, shapes: &[Shape]) {
        shapes.iter().for_each(|shape| self.sightings[self.positions[shape]].0.visits += 1);
    }

    pub(crate) fn into_sightings(self) -> Vec<Sighting> {
        self.sightings.into_iter().map(|it| it.0).collect()
    }
}
