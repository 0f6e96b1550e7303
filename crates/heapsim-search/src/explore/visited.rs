//! The set of states seen, shared by all threads.

use std::collections::HashSet;
use std::sync::Mutex;

use rustc_hash::FxBuildHasher;

/// With this many tables, threads rarely meet, and one that grows adds little to the peak.
const SHARDS: usize = 256;

/// The most that a state costs: 17 bytes a slot, in a table that has just doubled to seven sixteenths full.
pub(super) const BYTES_PER_STATE: u64 = 39;

pub(super) struct Visited(Vec<Mutex<HashSet<u128, FxBuildHasher>>>);

impl Visited {
    pub(super) fn new() -> Self {
        Self((0..SHARDS).map(|_| Mutex::default()).collect())
    }

    /// Adds a fingerprint, and says whether it is new.
    pub(super) fn insert(&self, fingerprint: u128) -> bool {
        super::lock(&self.0[fingerprint as usize % SHARDS]).insert(fingerprint)
    }
}
