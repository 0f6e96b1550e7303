//! Counting distinct runs in bounded memory.

use std::collections::BTreeSet;

/// The smallest hashes seen. It counts exactly until it is full, and from then on estimates by how far up
/// the range they reach. Either way the result does not depend on the order of arrival.
#[derive(Clone, Debug)]
pub(crate) struct Distinct {
    smallest: BTreeSet<u64>,
    capacity: usize,
    overflowed: bool,
}

impl Default for Distinct {
    /// About 20 MB when full, and then right to about 0.1%.
    fn default() -> Self {
        Self { smallest: BTreeSet::new(), capacity: 1 << 20, overflowed: false }
    }
}

impl Distinct {
    pub(crate) fn insert(&mut self, hash: u64) {
        self.smallest.insert(hash);
        if self.smallest.len() > self.capacity {
            self.smallest.pop_last();
            self.overflowed = true;
        }
    }

    pub(crate) fn is_exact(&self) -> bool {
        !self.overflowed
    }

    pub(crate) fn count(&self) -> u64 {
        match self.smallest.last() {
            Some(&largest) if self.overflowed => {
                (((self.capacity as u128 - 1) << 64) / u128::from(largest)) as u64
            }
            _ => self.smallest.len() as u64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_exact_until_full_and_close_after() {
        let mut distinct = Distinct { capacity: 4096, ..Distinct::default() };
        let hash = |number: u64| xxhash_rust::xxh3::xxh3_64(&number.to_le_bytes());
        (0..8000).for_each(|number| distinct.insert(hash(number % 4000)));
        assert_eq!((distinct.count(), distinct.is_exact()), (4000, true));
        (0..200_000).for_each(|number| distinct.insert(hash(number)));
        assert!(!distinct.is_exact());
        assert!((190_000..210_000).contains(&distinct.count()), "{}", distinct.count());
        assert_eq!(distinct.smallest.len(), 4096);
    }
}
