//! Where every random choice comes from.

use arbitrary::Unstructured;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

/// A source of choices. The generator and the scheduler take all of theirs from one.
pub trait Choices {
    /// A number below `bound`, which is not zero.
    fn below(&mut self, bound: u32) -> u32;
}

/// The choices that follow from a seed. They are the same on every machine.
#[derive(Clone, Debug)]
pub struct Seeded(ChaCha8Rng);

impl Seeded {
    /// The stream for `seed`.
    pub fn new(seed: u64) -> Self {
        let mut key = [0; 32];
        key[..8].copy_from_slice(&seed.to_le_bytes());
        Self(ChaCha8Rng::from_seed(key))
    }
}

/// The seed of run `index` of a series. The stride keeps series with neighbouring seeds from sharing runs.
pub fn nth_seed(first: u64, index: u64) -> u64 {
    first.wrapping_add(index.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

impl Choices for Seeded {
    #[inline]
    fn below(&mut self, bound: u32) -> u32 {
        ((u64::from(self.0.next_u32()) * u64::from(bound)) >> 32) as u32
    }
}

/// A coverage-guided fuzzer's bytes. Once they run out, every choice is 0.
impl Choices for Unstructured<'_> {
    fn below(&mut self, bound: u32) -> u32 {
        self.int_in_range(0..=bound - 1).unwrap_or(0)
    }
}

impl dyn Choices + '_ {
    /// A number from `low` to `high`, both included.
    pub fn between(&mut self, low: u32, high: u32) -> u32 {
        low + self.below(high.max(low) - low + 1)
    }

    /// True once in `times`. An exhausted source says false, which is always the plainer choice.
    pub fn one_in(&mut self, times: u32) -> bool {
        self.below(times) == times - 1
    }

    /// A number from 1 to `most`, with each order of magnitude as likely as the next.
    pub fn scaled(&mut self, most: u32) -> u32 {
        let magnitude = self.below(most.max(1).ilog2() + 1);
        self.between(1 << magnitude, ((2 << magnitude) - 1).min(most))
    }

    /// A number from 0 up to, but not including, 1.
    pub(crate) fn fraction(&mut self) -> f64 {
        f64::from(self.below(u32::MAX)) / f64::from(u32::MAX)
    }

    /// A position in `sums`, which are the running totals of some weights, in proportion to those.
    pub(crate) fn among_sums(&mut self, sums: &[f64]) -> usize {
        let drawn = sums[sums.len() - 1] * self.fraction();
        sums.partition_point(|it| *it < drawn)
    }

    /// A seed for another source.
    pub(crate) fn seed(&mut self) -> u64 {
        u64::from(self.below(u32::MAX)) << 32 | u64::from(self.below(u32::MAX))
    }

    /// One of `items`, which is not empty.
    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u32) as usize].clone()
    }

    /// A position in `weights`, in proportion to them. Some weight is not zero.
    pub(crate) fn weighted(&mut self, weights: &[u32]) -> usize {
        let mut left = self.below(weights.iter().sum());
        weights
            .iter()
            .position(|&weight| left.checked_sub(weight).map(|rest| left = rest).is_none())
            .expect("below the sum")
    }
}
