//! The states seen, shared by all threads.

use std::collections::hash_map::Entry;
use std::sync::Mutex;

use rustc_hash::FxHashMap;

use super::sleep::Sessions;

/// With this many tables, threads rarely meet, and one that grows adds little to the peak.
const SHARDS: usize = 256;

/// The most that a state costs: 18 bytes a slot, in a table that has just doubled to seven sixteenths full.
pub(super) const BYTES_PER_STATE: u64 = 42;

/// Each state's fingerprint, with the sessions that nobody has moved from it yet.
pub(super) struct Visited(Vec<Mutex<FxHashMap<[u8; 16], Sessions>>>);

impl Visited {
    pub(super) fn new() -> Self {
        Self((0..SHARDS).map(|_| Mutex::default()).collect())
    }

    /// Notes a visit that will move all sessions but those `asleep`. Unless it is the first, returns the
    /// sessions that the earlier ones left.
    pub(super) fn visit(&self, fingerprint: u128, asleep: Sessions) -> Option<Sessions> {
        match super::lock(&self.0[fingerprint as usize % SHARDS]).entry(fingerprint.to_le_bytes()) {
            Entry::Vacant(entry) => {
                entry.insert(asleep);
                None
            }
            Entry::Occupied(mut entry) => Some(entry.insert(entry.get().and(asleep))),
        }
    }
}
