//! The shapes that a campaign has met, and the choice of the states to branch from.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::shape::{Family, Shape};
use super::{Lineage, Sighting};
use crate::Choices;

/// New shapes are passed over once there are so many, which bounds a campaign's memory.
const MAX_SHAPES: usize = 1 << 19;

/// The first line of a corpus as text.
const HEADING: &str = "heapsim corpus 1, fresh runs ";

/// What a campaign has learnt. As text it can be saved, and read by any later build, for which its entries are only less apt.
#[derive(Clone, Debug, Default)]
pub struct Corpus {
    /// How many of a seed's runs have been done, those of all shards included. The next campaign starts after them.
    pub(crate) fresh_runs: u64,
    entries: Vec<Sighting>,
    /// How many of them each family has.
    sizes: [u32; Family::ALL.len()],
    positions: FxHashMap<Shape, u32>,
}

impl Corpus {
    /// How many shapes it has.
    pub fn shapes(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn visits(&self, shape: Shape) -> u32 {
        self.positions.get(&shape).map_or(0, |at| self.entries[*at as usize].visits)
    }

    /// How much a shape with so many `visits` is owed of its family's share.
    pub(super) fn rarity(&self, shape: Shape, visits: u32) -> f64 {
        let family = shape.family();
        f64::from(family.share()) / f64::from(self.sizes[family as usize] + 256) / (f64::from(visits) + 32.0)
    }

    /// The entry for the shape of `new`, unless that had none and is now `new`.
    fn entry_or_add(&mut self, new: &Sighting) -> Option<&mut Sighting> {
        if let Some(&at) = self.positions.get(&new.shape) {
            return Some(&mut self.entries[at as usize]);
        }
        if self.entries.len() < MAX_SHAPES {
            self.positions.insert(new.shape, self.entries.len() as u32);
            self.sizes[new.shape.family() as usize] += 1;
            self.entries.push(new.clone());
        }
        None
    }

    pub(crate) fn learn(&mut self, sightings: Vec<Sighting>, choices: &mut dyn Choices) {
        for sighting in sightings {
            let Some(entry) = self.entry_or_add(&sighting) else { continue };
            entry.visits = entry.visits.saturating_add(sighting.visits);
            // Always keeping the cheapest would leave only tiny tables, and always the first only one way to each shape.
            let [old, new] =
                [entry.cost, sighting.cost].map(|it| f64::from(it) * f64::from(it)).map(|it| it * it);
            if choices.fraction() * (old + 2.0 * new) < old {
                (entry.cost, entry.state) = (sighting.cost, sighting.state);
            }
        }
    }

    /// For each family, its entries and the running totals of their weights. Those are likelier that are rare and cheap, and whose seed has led to few others.
    fn weights(&self) -> [(Vec<&Sighting>, Vec<f64>); Family::ALL.len()] {
        let mut kin = FxHashMap::<u64, u32>::default();
        self.entries.iter().for_each(|it| *kin.entry(it.state.root).or_default() += 1);
        let mut families: [(Vec<_>, Vec<f64>); Family::ALL.len()] = Default::default();
        for entry in &self.entries {
            let weight = self.rarity(entry.shape, entry.visits)
                / f64::from(entry.cost)
                / f64::from(kin[&entry.state.root] + 64);
            let (entries, sums) = &mut families[entry.shape.family() as usize];
            entries.push(entry);
            sums.push(sums.last().unwrap_or(&0.0) + weight);
        }
        families
    }

    /// Draws `count` states. Two in five are new miniatures. Each of the others is that of a shape, whose family is drawn first.
    pub(crate) fn draw(&self, count: u64, choices: &mut dyn Choices) -> Vec<Arc<Lineage>> {
        let families = self.weights();
        let shares = Family::ALL.map(|it| if families[it as usize].0.is_empty() { 0 } else { it.share() });
        let mut state = |_| {
            if self.entries.is_empty() || choices.below(5) < 2 {
                return Arc::new(Lineage::within(choices.seed(), 0));
            }
            let (entries, sums) = &families[choices.weighted(&shares)];
            entries[choices.among_sums(sums)].state.clone()
        };
        (0..count).map(&mut state).collect()
    }

    /// Takes in what another campaign has learnt. Neither the order nor a second time makes a difference to what is saved.
    pub fn merge(&mut self, other: Self) {
        self.fresh_runs = self.fresh_runs.max(other.fresh_runs);
        for theirs in other.entries {
            if let Some(ours) = self.entry_or_add(&theirs) {
                ours.visits = ours.visits.max(theirs.visits);
                if (theirs.cost, &theirs.state) < (ours.cost, &ours.state) {
                    (ours.cost, ours.state) = (theirs.cost, theirs.state);
                }
            }
        }
    }
}

impl fmt::Display for Corpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADING}{}", self.fresh_runs)?;
        let mut entries: Vec<_> =
            self.entries.iter().filter(|it| it.shape.family() != Family::Focus).collect();
        entries.sort_unstable_by_key(|it| it.shape);
        entries.into_iter().try_for_each(|Sighting { shape, visits, cost, state }| {
            writeln!(f, "{:016x} {visits} {cost} {state}", shape.0)
        })
    }
}

fn read_entry(line: &str) -> Option<Sighting> {
    let [shape, visits, cost, state] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let entry = Sighting {
        shape: Shape::from_bits(u64::from_str_radix(shape, 16).ok()?)?,
        visits: visits.parse().ok()?,
        cost: cost.parse().ok()?,
        state: Arc::new(state.parse().ok()?),
    };
    (entry.state.branch.is_some() && entry.visits > 0 && entry.cost > 0).then_some(entry)
}

/// The error is the number of the first line that is wrong.
impl FromStr for Corpus {
    type Err = usize;

    fn from_str(text: &str) -> Result<Self, usize> {
        let mut lines = text.lines();
        let fresh_runs = lines.next().and_then(|it| it.strip_prefix(HEADING)?.parse().ok()).ok_or(1_usize)?;
        let mut corpus = Self { fresh_runs, ..Self::default() };
        for (line, number) in lines.zip(2_usize..) {
            let entry = read_entry(line).ok_or(number)?;
            corpus.entry_or_add(&entry);
        }
        Ok(corpus)
    }
}
