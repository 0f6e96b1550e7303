//! What a world notes of its past for others to read. Nothing here affects what it does next.

use crate::Marks;

/// What has happened in a world so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub(crate) marks: Marks,
    pub(crate) has_shown_a_counter: bool,
}
