//! 128-bit hashes that are the same in every run.

use std::hash::{Hash, Hasher};
use std::ops::Deref;

use smallvec::SmallVec;
use triomphe::Arc;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

/// Gathers what `Hash` writes. That comes a field at a time, and XXH3 is far faster on it all at once.
#[derive(Default)]
struct Gathered(SmallVec<[u8; 2048]>);

impl Hasher for Gathered {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    #[inline]
    fn write_u8(&mut self, byte: u8) {
        self.0.push(byte);
    }

    /// Lengths and discriminants are nearly always small. This form is also the same at any word size.
    #[inline]
    fn write_usize(&mut self, number: usize) {
        self.0.push(number.min(255) as u8);
        if number >= 255 {
            self.write(&(number as u64).to_le_bytes());
        }
    }

    fn finish(&self) -> u64 {
        xxh3_64(&self.0)
    }
}

/// The XXH3-128 of all that `value` hashes.
pub fn digest_of(value: &impl Hash) -> u128 {
    let mut gathered = Gathered::default();
    value.hash(&mut gathered);
    xxh3_128(&gathered.0)
}

/// A value that clones share until one of them writes it, and that is hashed once for each change.
#[derive(Clone, Debug)]
pub struct Digested<T> {
    value: Arc<T>,
    digest: Option<u128>,
}

impl<T: Clone + Hash> Digested<T> {
    /// Wraps `value`.
    pub fn new(value: T) -> Self {
        Self { value: Arc::new(value), digest: None }
    }

    /// The value, to change.
    #[inline]
    pub fn write(&mut self) -> &mut T {
        self.digest = None;
        Arc::make_mut(&mut self.value)
    }

    /// Whether it has been hashed since it was last written.
    pub fn is_fresh(&self) -> bool {
        self.digest.is_some()
    }

    /// Hashes the value if it has changed, so that hashing this is cheap.
    pub fn refresh(&mut self) -> u128 {
        *self.digest.get_or_insert_with(|| digest_of(&self.value))
    }
}

impl<T: Hash> Hash for Digested<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.unwrap_or_else(|| digest_of(&self.value)).hash(state);
    }
}

impl<T> Deref for Digested<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}
