//! 128-bit hashes that are the same in every run.

use std::hash::{Hash, Hasher};
use std::num::NonZeroU128;
use std::ops::Deref;

use triomphe::Arc;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

/// Gathers what `Hash` writes. That comes a field at a time, and XXH3 is far faster on it all at once.
struct Gathered(Vec<u8>);

impl Hasher for Gathered {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    #[inline]
    fn write_u8(&mut self, byte: u8) {
        self.0.push(byte);
    }

    /// Lengths and discriminants are nearly always small. This form is also the same at any word size.
    #[inline(always)]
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
    let mut gathered = Gathered(Vec::with_capacity(1024));
    value.hash(&mut gathered);
    xxh3_128(&gathered.0)
}

/// A digest that is kept until what it is of changes. Zero stands for none, and so is just computed again.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Memo(Option<NonZeroU128>);

impl Memo {
    pub(crate) fn get_or(self, compute: impl FnOnce() -> u128) -> u128 {
        self.0.map_or_else(compute, u128::from)
    }

    pub(crate) fn keep(&mut self, compute: impl FnOnce() -> u128) -> u128 {
        let digest = self.get_or(compute);
        self.0 = NonZeroU128::new(digest);
        digest
    }
}

/// A value that clones share until one of them writes it, and that is hashed once for each change.
#[derive(Clone, Debug)]
pub struct Digested<T> {
    value: Arc<T>,
    digest: Memo,
}

impl<T: Clone + Hash> Digested<T> {
    /// Wraps `value`.
    pub fn new(value: T) -> Self {
        Self { value: Arc::new(value), digest: Memo::default() }
    }

    /// The value, to change.
    #[inline]
    pub fn write(&mut self) -> &mut T {
        self.digest = Memo::default();
        if !self.value.is_unique() {
            self.unshare();
        }
        Arc::get_mut(&mut self.value).expect("nobody else has it")
    }

    #[cold]
    #[inline(never)]
    fn unshare(&mut self) {
        self.value = Arc::new(T::clone(&self.value));
    }

    /// Whether it has been hashed since it was last written.
    pub fn is_fresh(&self) -> bool {
        self.digest.0.is_some()
    }

    /// Hashes the value if it has changed, so that hashing this is cheap.
    pub fn refresh(&mut self) -> u128 {
        self.digest.keep(|| digest_of(&self.value))
    }
}

impl<T: Hash> Hash for Digested<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.get_or(|| digest_of(&self.value)).hash(state);
    }
}

impl<T> Deref for Digested<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

/// A count that is only ever shown. States that differ in nothing else are one state.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unhashed<T>(pub T);

impl<T> Hash for Unhashed<T> {
    fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
}

impl<T> PartialEq for Unhashed<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
