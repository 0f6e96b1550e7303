//! How many rows a run's table has and how wide they are, which follows from the block size.

use super::Theme;
use super::style::Style;
use crate::Choices;

/// About what a row takes beside its two long columns.
const ROW_OVERHEAD: u32 = 56;
/// About what an index entry takes beside `k`, with its share of the page's own bytes.
const ENTRY_OVERHEAD: u32 = 48;

/// No index tuple can be over 8191 bytes, whatever the block size.
const MAX_KEY_LENGTH: u32 = 8000;

pub(super) struct Dimensions {
    /// Whether the table has only its integer columns.
    pub(super) is_narrow: bool,
    pub(super) key_length: u32,
    pub(super) pad_length: u32,
    pub(super) fillfactor: Option<u8>,
    pub(super) rows_per_page: u32,
    pub(super) rows: u32,
}

/// The lengths of `k` and `pad` together and of `k` alone, if the style wants few index tuples on a leaf.
fn for_leaves(block: u32, style: Style) -> Option<(u32, u32)> {
    // One more for the high key.
    let length = |keys| if style.has_toasted_keys { block / 4 } else { block / (keys + 1) - ENTRY_OVERHEAD };
    style.keys_per_leaf.map(|keys| [length(keys).min(MAX_KEY_LENGTH); 2].into())
}

/// The same for rows that each take one of these `shares` of a page.
fn for_rows(block: u32, shares: &[u32], choices: &mut dyn Choices) -> (u32, u32) {
    let width = (block / choices.pick(shares)).saturating_sub(ROW_OVERHEAD);
    (width, width.min(block / 4).min(MAX_KEY_LENGTH) * choices.pick(&[0, 0, 1, 2, 3, 4]) / 4)
}

fn rows_per_page(block: u32, fillfactor: Option<u8>, width: u32) -> u32 {
    (block * u32::from(fillfactor.unwrap_or(100)) / 100 / (width + ROW_OVERHEAD)).max(1)
}

impl Dimensions {
    pub(super) fn draw(block: u32, style: Style, choices: &mut dyn Choices) -> Self {
        if style.is_miniature {
            return Self::miniature(block, style, choices);
        }
        // Narrow rows are what reaches the line pointer limit, but a page takes many, so large blocks get few.
        let is_plain = matches!(style.theme, Theme::Anything | Theme::VisibilityMap);
        let is_narrow = match style.theme {
            _ if style.has_long_values => false,
            Theme::Contention => choices.one_in(2),
            _ => is_plain && choices.one_in(5 + block / 512),
        };
        let is_long = is_plain && !is_narrow && !style.has_long_values && choices.one_in(16 + block / 1024);
        let shares: &[_] = match style.theme {
            Theme::Keys | Theme::Builds => &[12, 20, 30],
            Theme::Contention | Theme::Locks => &[2, 2, 3, 4, 6],
            _ => &[8, 6, 12, 5, 20, 30, 3],
        };
        let (width, key_length) = for_leaves(block, style)
            .or(is_narrow.then_some((0, 0)))
            .unwrap_or_else(|| for_rows(block, shares, choices));
        let fillfactor = if is_long {
            Some(10)
        } else if style.has_toasted_keys {
            None
        } else {
            choices.pick(&[None, None, None, Some(90), Some(70), Some(50), Some(20)])
        };
        let rows_per_page = rows_per_page(block, fillfactor, width);
        let rows = match (is_long, is_narrow) {
            _ if matches!(style.theme, Theme::Contention | Theme::Locks) => choices.between(2, 4),
            _ if style.theme == Theme::Keys || (style.theme == Theme::Builds && !choices.one_in(3)) => {
                choices.between(2, 6)
            }
            (true, _) => rows_per_page * choices.between(34, 110),
            (_, true) => rows_per_page * choices.between(2, 6) / 4,
            _ if style.has_toasted_keys || style.has_long_values => choices.between(2, 6),
            _ if style.keys_per_leaf.is_some() => choices.between(10, 30),
            _ => {
                let most = (rows_per_page * choices.scaled(7)).min(80);
                choices.between(rows_per_page / 2, most).max(2)
            }
        };
        Self { is_narrow, key_length, pad_length: width - key_length, fillfactor, rows_per_page, rows }
    }

    /// Just enough rows for a few leaves, or else up to three. Those are narrow, or so wide that a few versions fill a page.
    fn miniature(block: u32, style: Style, choices: &mut dyn Choices) -> Self {
        let is_narrow = style.keys_per_leaf.is_none() && !style.has_long_values && choices.one_in(8);
        let (width, key_length) = for_leaves(block, style)
            .or(is_narrow.then_some((0, 0)))
            .unwrap_or_else(|| for_rows(block, &[2, 3, 4, 4, 5, 5], choices));
        let rows = match style.keys_per_leaf.filter(|_| !style.has_toasted_keys) {
            Some(keys) => choices.between(2 * keys, 5 * keys),
            None => choices.pick(&[1, 2, 2, 3, 3]),
        };
        let fillfactor = (style.keys_per_leaf.is_none() && choices.one_in(6)).then_some(10);
        let rows_per_page = rows_per_page(block, fillfactor, width);
        Self { is_narrow, key_length, pad_length: width - key_length, fillfactor, rows_per_page, rows }
    }
}
