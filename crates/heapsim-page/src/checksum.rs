//! The checksum that a server with `data_checksums` gives a page as it writes it.

use crate::{BlockNumber, Page};

/// Where each of the 32 interleaved FNV-1a sums starts.
const BASES: [u32; 32] = [
    0x5B1F36E9, 0xB8525960, 0x02AB50AA, 0x1DE66D2A, 0x79FF467A, 0x9BB9F8A3, 0x217E7CD2, 0x83E13D2C,
    0xF8D4474F, 0xE39EB970, 0x42C6AE16, 0x993216FA, 0x7B093B5D, 0x98DAFF3C, 0xF718902A, 0x0B1C9CDB,
    0xE58F764B, 0x187636BC, 0x5D7B3BB1, 0xE73DE7DE, 0x92BEC979, 0xCCA6C0B2, 0x304A0979, 0x85AA43D4,
    0x783125BB, 0x6CA8EAA2, 0xE407EAC6, 0x4B5CFC3E, 0x9FBF8C76, 0x15CA20BE, 0xF2CA9FD3, 0x959BD756,
];
const FNV_PRIME: u32 = 16_777_619;
/// The word whose low half is `pd_checksum`.
const OWN_WORD: usize = 2;

impl Page {
    /// What `pd_checksum` should be if this is `block` of its relation. It is never 0.
    pub fn expected_checksum(&self, block: BlockNumber) -> u16 {
        let words = self.bytes().as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
        let mut sums = BASES;
        // Two rounds of zeros mix in the last words.
        for (at, word) in words.chain([0; 2 * BASES.len()]).enumerate() {
            let sum = &mut sums[at % BASES.len()];
            let mixed = *sum ^ if at == OWN_WORD { word & 0xffff_0000 } else { word };
            *sum = mixed.wrapping_mul(FNV_PRIME) ^ mixed >> 17;
        }
        (sums.into_iter().fold(block.0, |all, sum| all ^ sum) % 65_535 + 1) as u16
    }
}
