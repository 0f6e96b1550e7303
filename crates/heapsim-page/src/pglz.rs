//! pglz, PostgreSQL's default compression.
//!
//! A control byte describes the next eight tokens, lowest bit first: 0 for a literal byte, 1 for a copy of
//! earlier output. A copy has a 12-bit distance and a length from 3 to 273.
//!
//! Any valid stream would decompress, but its length decides what fits on a page. So the compressor makes
//! the choices that PostgreSQL's does: the same hash, and the same impatience with long chains.

use std::num::NonZeroU32;

const MIN_INPUT: usize = 32;
const MIN_MATCH: usize = 3;
/// Lengths from here on take a third byte.
const LONG_MATCH: usize = 18;
const MAX_MATCH: usize = LONG_MATCH + 255;
const MAX_DISTANCE: usize = 0x0ffe;
/// A match this long ends the search. The bar drops by a tenth with each candidate.
const GOOD_MATCH: usize = 128;
/// Compression is given up if this much output holds no copy.
const FIRST_MATCH_BY: usize = 1024;

/// Earlier positions, chained by the hash of the four bytes that start there.
struct History<'a> {
    input: &'a [u8],
    /// Positions count from 1 here.
    newest: Vec<Option<NonZeroU32>>,
    older: Vec<Option<NonZeroU32>>,
}

impl<'a> History<'a> {
    fn new(input: &'a [u8]) -> Self {
        let buckets = ((input.len() + 1).next_power_of_two() * 4).clamp(512, 8192);
        Self { input, newest: vec![None; buckets], older: Vec::with_capacity(input.len()) }
    }

    fn bucket(&self, at: usize) -> usize {
        // The bytes are C chars, which are signed on x86-64.
        let widen = |byte: u8| i32::from(byte.cast_signed());
        let hash = match self.input[at..].first_chunk::<4>() {
            Some(bytes) => bytes.iter().fold(0, |hash, &byte| hash << 2 ^ widen(byte)),
            None => widen(self.input[at]),
        };
        hash as usize & (self.newest.len() - 1)
    }

    fn advance_to(&mut self, end: usize) {
        for at in self.older.len()..end {
            let bucket = self.bucket(at);
            self.older.push(std::mem::replace(&mut self.newest[bucket], NonZeroU32::new(at as u32 + 1)));
        }
    }

    /// The length and distance of the copy to use at `at`.
    fn best_match(&self, at: usize) -> Option<(usize, usize)> {
        let ahead = &self.input[at..self.input.len().min(at + MAX_MATCH)];
        let position = |link: Option<NonZeroU32>| link.map(|it| it.get() as usize - 1);
        let chain =
            std::iter::successors(position(self.newest[self.bucket(at)]), |&from| position(self.older[from]));
        let (mut best, mut good_enough) = ((0, 0), GOOD_MATCH);
        for from in chain.take_while(|from| at - from <= MAX_DISTANCE) {
            let length = ahead.iter().zip(&self.input[from..]).take_while(|(a, b)| a == b).count();
            if length > best.0 {
                best = (length, at - from);
            }
            if best.0 >= good_enough {
                break;
            }
            good_enough -= good_enough / 10;
        }
        (best.0 >= MIN_MATCH).then_some(best)
    }
}

/// Compresses `input`, unless it is short or would shrink by less than a quarter.
pub fn compress(input: &[u8]) -> Option<Vec<u8>> {
    if input.len() < MIN_INPUT {
        return None;
    }
    let limit = input.len() * 75 / 100;
    let mut history = History::new(input);
    let mut out = Vec::new();
    let (mut at, mut tokens, mut control, mut matched) = (0, 0, 0, false);
    while at < input.len() {
        if out.len() >= limit || (!matched && out.len() >= FIRST_MATCH_BY) {
            return None;
        }
        if tokens % 8 == 0 {
            control = out.len();
            out.push(0);
        }
        if let Some((length, distance)) = history.best_match(at) {
            out[control] |= 1 << (tokens % 8);
            out.extend([(distance >> 8 << 4 | (length.min(LONG_MATCH) - MIN_MATCH)) as u8, distance as u8]);
            out.extend(length.checked_sub(LONG_MATCH).map(|extra| extra as u8));
            at += length;
            matched = true;
        } else {
            out.push(input[at]);
            at += 1;
        }
        tokens += 1;
        history.advance_to(at);
    }
    (out.len() < limit).then_some(out)
}

/// Decompresses `data`, unless it is damaged or does not give exactly `raw_size` bytes.
pub fn decompress(data: &[u8], raw_size: usize) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(raw_size.min(data.len() * MAX_MATCH));
    let mut bytes = data.iter().copied();
    while let Some(control) = bytes.next() {
        for token in 0..8 {
            let Some(first) = bytes.next() else { break };
            if control >> token & 1 == 0 {
                out.push(first);
                continue;
            }
            let distance = usize::from(first >> 4) << 8 | usize::from(bytes.next()?);
            let mut length = usize::from(first & 0x0f) + MIN_MATCH;
            if length == LONG_MATCH {
                length += usize::from(bytes.next()?);
            }
            let from = out.len().checked_sub(distance).filter(|_| distance > 0)?;
            // A copy may overlap its own output, which repeats the last `distance` bytes.
            let end = out.len() + length;
            while out.len() < end {
                out.extend_from_within(from..from + (out.len() - from).min(end - out.len()));
            }
        }
    }
    (out.len() == raw_size).then_some(out)
}
