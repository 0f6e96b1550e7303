//! The odds that differ between a table of full size and a miniature.
//!
//! A branch has only a few acts, so a miniature mostly does without what would keep them from meeting: an index that leaves rows
//! out, a trigger that changes another column, a scan that never comes to the heap.

use super::Theme;
use super::style::Style;

/// The odds of what does not happen.
pub(super) const NEVER: u32 = u32::MAX;

/// Each number says that a thing is so one time in so many. Each list is chosen from.
pub(super) struct Odds {
    pub(super) no_primary_key: u32,
    /// `a` rises with `id`.
    pub(super) clustered: u32,
    /// For each column of the other types, that the table has it.
    pub(super) extras: &'static [u32],
    pub(super) trigger: u32,
    /// The setup ends with an update of every row.
    pub(super) last_update: u32,
    pub(super) index_counts: &'static [u32],
    /// An index is on the column that was last assigned to.
    pub(super) assigned_key: u32,
    pub(super) predicate: u32,
    /// An index is not built concurrently.
    pub(super) plain_build: u32,
    /// A walk through an index needs the heap, and, independently, is in a given order.
    pub(super) special_walk: u32,
}

impl Odds {
    pub(super) fn of(style: Style) -> Self {
        let has_keys = style.theme == Theme::Keys;
        let full = Self {
            no_primary_key: if style.theme == Theme::Locks { 4 } else { 2 },
            clustered: 2,
            extras: if has_keys { &[NEVER, 6, 3, 2] } else { &[NEVER, NEVER, 6, 3] },
            trigger: if has_keys { 6 } else { 12 },
            last_update: 8,
            index_counts: match style.theme {
                Theme::Keys => &[1, 2, 3, 3, 4],
                Theme::Builds => &[1, 2, 3, 0],
                Theme::Leaves => &[1, 1, 2, 3],
                _ => &[1, 1, 2, 2, 3, 0],
            },
            assigned_key: 2,
            predicate: if has_keys { 4 } else { 6 },
            plain_build: 3,
            special_walk: 3,
        };
        let miniature = Self {
            no_primary_key: 3,
            clustered: 4,
            extras: &[NEVER, NEVER, NEVER, NEVER, NEVER, NEVER, 6, 3],
            index_counts: match style.theme {
                Theme::Leaves => &[1],
                Theme::Contention | Theme::Locks => &[0, 1],
                _ => &[0, 1, 1, 1, 2],
            },
            assigned_key: 1,
            plain_build: 2,
            special_walk: 2,
            ..full
        };
        if style.has_few_leaves() {
            Self {
                no_primary_key: 1,
                extras: &[NEVER],
                trigger: NEVER,
                last_update: NEVER,
                predicate: NEVER,
                ..miniature
            }
        } else if style.is_miniature {
            miniature
        } else {
            full
        }
    }
}
