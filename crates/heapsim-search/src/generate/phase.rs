//! The cycle that most of the heap's hazards have, which a branch follows loosely.

use super::sequel::Seen;
use crate::Choices;

/// The kind of an act.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Nobody holds anything, and the table gets a past.
    Calm,
    /// A session takes a snapshot, an xid or a lock, or stops in a statement.
    Hold,
    /// Rows are written.
    Change,
    /// One of several transactions ends.
    End,
    /// VACUUM, DDL or recovery takes something away.
    Clean,
    /// The place is used again.
    Reuse,
    /// A session that has stopped goes a little further.
    GoOn,
}

impl Phase {
    pub(crate) const ALL: [Self; 7] =
        [Self::Calm, Self::Hold, Self::Change, Self::End, Self::Clean, Self::Reuse, Self::GoOn];

    /// Its share of the states that an expedition tries its acts in.
    pub(crate) fn share(self) -> u32 {
        match self {
            Self::Calm | Self::Reuse => 2,
            Self::End => 3,
            Self::Hold | Self::Change | Self::GoOn => 5,
            Self::Clean => 9,
        }
    }

    /// How likely each of [`Self::ALL`] is to come next. Leaves have more to fear from VACUUM than from transactions.
    fn odds(self, has_leaves: bool) -> [u32; Self::ALL.len()] {
        match (self, has_leaves) {
            (Self::Calm, false) => [4, 12, 0, 0, 0, 0, 0],
            (Self::Calm, true) => [2, 12, 0, 0, 0, 0, 0],
            (Self::Hold, false) => [0, 4, 8, 1, 4, 0, 0],
            (Self::Hold, true) => [0, 1, 7, 0, 8, 0, 0],
            (Self::Change, false) => [0, 1, 5, 3, 8, 0, 2],
            (Self::Change, true) => [0, 0, 2, 1, 8, 0, 5],
            (Self::End, _) => [0, 1, 4, 0, 10, 0, 2],
            (Self::Clean, false) => [0, 1, 0, 1, 4, 10, 2],
            (Self::Clean, true) => [0, 1, 0, 0, 2, 10, 2],
            (Self::Reuse, _) => [0, 0, 0, 1, 3, 6, 4],
            (Self::GoOn, false) => [0, 0, 4, 1, 6, 4, 0],
            (Self::GoOn, true) => [0, 0, 3, 0, 8, 2, 0],
        }
    }

    /// The phase after this one, while the sessions stand as they do.
    pub(super) fn next(self, has_leaves: bool, seen: &[Seen], choices: &mut dyn Choices) -> Self {
        let count = |is: fn(&Seen) -> bool| seen.iter().filter(|it| is(it)).count();
        let (busy, open) = (count(|it| it.is_busy), count(Seen::is_open));
        let last = match self {
            _ if open == 0 => Self::Calm,
            Self::Calm => Self::Hold,
            _ => self,
        };
        let mut odds = last.odds(has_leaves);
        // Each session that is in the middle of something gets in the way of the others.
        odds[Self::Hold as usize] /= [1, 1, 4, u32::MAX][open.min(3)];
        odds[Self::End as usize] *= if open > busy && open > 1 { 2 } else { 0 };
        odds[Self::GoOn as usize] *= u32::from(count(|it| it.can_move) > 0);
        Self::ALL[choices.weighted(&odds)]
    }
}
