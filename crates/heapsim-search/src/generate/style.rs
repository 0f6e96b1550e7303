//! The habits that all sessions of a run share.
//!
//! With fixed odds, a state that takes five unusual things together is hardly ever reached. So each run draws
//! its own odds, and in some runs each unusual thing is the rule (swarm testing: Groce and others, ISSTA 2012).

use heapsim_scenario::{IndexMethod, RowLockMode};

use super::Theme;
use super::feature::Feature;
use super::odds::Odds;
use crate::{Choices, Profile};

/// What happens to a run's primary, beside its sessions' work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Servers {
    Alone,
    Crashing,
    Standby,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Style {
    pub(super) theme: Theme,
    pub(super) servers: Servers,
    /// Whether the table is as small as can be, and the sessions have no steps until a branch gives them some.
    pub(super) is_miniature: bool,
    /// How many sessions keep one transaction open for long.
    pub(super) lingerers: u32,
    /// How many sessions stop a cursor near the start of an index, and come back to it much later.
    pub(super) parked_readers: u32,
    /// One transaction in how many is rolled back.
    pub(super) rollbacks: u32,
    /// One transaction in how many is REPEATABLE READ.
    pub(super) repeatable: u32,
    /// The most operations in a transaction.
    pub(super) transaction_length: u32,
    /// Of eight conditions, how many name just one row.
    pub(super) single_rows: u32,
    /// How many rows those conditions choose from, if not all.
    pub(super) hot_rows: Option<u32>,
    /// Of eight queries, how many read the whole table or index.
    pub(super) whole_reads: u32,
    /// One write in how many is undone at once.
    pub(super) failures: u32,
    /// How many entries fill a leaf of most indexes, if they are to have many leaves.
    pub(super) keys_per_leaf: Option<u32>,
    /// Whether those long keys are out of line in the heap, whose pages then have room for chains.
    pub(super) has_toasted_keys: bool,
    /// Whether `k` is a `bpchar`, whose equal values differ in their trailing spaces.
    pub(super) has_padded_keys: bool,
    /// Whether a few rows have values that are compressed, toasted or too long for an index.
    pub(super) has_long_values: bool,
    /// The kind of most indexes.
    pub(super) method: IndexMethod,
    /// The row lock that most locking queries take.
    pub(super) lock_mode: RowLockMode,
    /// One VACUUM in how many freezes.
    pub(super) freezes: u32,
    /// How many rounds of changes the setup makes after the load.
    pub(super) history: u32,
    /// One condition in how many joins two indexes with AND or OR.
    pub(super) joined_conditions: u32,
    /// One write to a remote heap in how many has a condition that cannot be sent there, if the heap is remote.
    pub(super) local_conditions: Option<u32>,
    /// Whether the table is one of two partitions.
    pub(super) is_partition: bool,
    pub(super) feature: Option<Feature>,
}

impl Style {
    /// These habits, with some of those that shape no table drawn again.
    pub(super) fn varied(self, choices: &mut dyn Choices) -> Self {
        fn again<T: Copy>(old: T, new: &[T], choices: &mut dyn Choices) -> T {
            if choices.one_in(2) { choices.pick(new) } else { old }
        }
        use RowLockMode::{KeyShare, NoKeyUpdate, Share, Update};
        Self {
            rollbacks: again(self.rollbacks, &[4, 2], choices),
            repeatable: again(self.repeatable, &[4, 2, 1], choices),
            single_rows: again(
                self.single_rows,
                if self.keys_per_leaf.is_some() { &[0, 2] } else { &[2, 7, 8, 8] },
                choices,
            ),
            failures: if self.has_few_leaves() {
                8
            } else {
                again(self.failures, &[u32::MAX, 8, 4], choices)
            },
            lock_mode: again(
                self.lock_mode,
                &[KeyShare, KeyShare, KeyShare, Share, NoKeyUpdate, Update],
                choices,
            ),
            freezes: again(self.freezes, &[4, 2, 1], choices),
            ..self
        }
    }

    pub(super) fn odds(self) -> Odds {
        Odds::of(self)
    }

    /// Whether the table has the rows to fill several leaves with.
    pub(super) fn fills_leaves(self) -> bool {
        self.keys_per_leaf.is_some() && !self.has_toasted_keys
    }

    /// Whether it is a miniature that needs no rows to fill leaves with.
    pub(super) fn has_few_rows(self) -> bool {
        self.is_miniature && !self.fills_leaves()
    }

    /// Whether it is a miniature with just enough rows for that.
    pub(super) fn has_few_leaves(self) -> bool {
        self.is_miniature && self.fills_leaves()
    }

    /// These habits for a table that is as small as can be.
    pub(super) fn in_miniature(self, profile: &Profile, choices: &mut dyn Choices) -> Self {
        let has_leaves = self.keys_per_leaf.is_some();
        Self {
            is_miniature: true,
            method: if choices.one_in(6) {
                choices.pick(&[IndexMethod::Brin, IndexMethod::Gist])
            } else {
                self.method
            },
            has_toasted_keys: self.has_toasted_keys && choices.one_in(2),
            servers: match has_leaves {
                true if choices.one_in(3) => Servers::Alone,
                false if profile.has_wal && self.feature.is_none() && choices.one_in(6) => Servers::Standby,
                _ => self.servers,
            },
            lingerers: 0,
            feature: self.feature.filter(|_| !has_leaves || self.is_partition),
            hot_rows: None,
            has_long_values: self.has_long_values && choices.one_in(4),
            keys_per_leaf: self.keys_per_leaf.map(|_| choices.pick(&[3, 3, 4])),
            history: u32::from(has_leaves && choices.one_in(6)),
            ..self
        }
    }

    pub(super) fn draw(theme: Theme, profile: &Profile, choices: &mut dyn Choices) -> Self {
        use IndexMethod::{Brin, Btree, Gist, Hash};
        use RowLockMode::{KeyShare, NoKeyUpdate, Share, Update};
        let is_remote = profile.is_remote;
        // Replay has the most to get wrong where leaves change and pages become all-visible.
        let standbys = match theme {
            Theme::Leaves => 10,
            Theme::VisibilityMap | Theme::Builds => 4,
            _ => 2,
        };
        let servers =
            [Servers::Alone, Servers::Crashing, Servers::Standby][choices.weighted(&[12, 2, standbys])];

        let feature = profile.features.draw(choices).filter(|it| !is_remote || it.suits_a_remote_heap());
        let style = Self {
            theme,
            feature,
            is_miniature: false,
            servers: if profile.has_wal && feature.is_none_or(|it| it.suits(servers)) {
                servers
            } else {
                Servers::Alone
            },
            lingerers: choices.pick(&[0, 0, 1, 2]),
            parked_readers: 0,
            rollbacks: choices.pick(&[8, 4, 2, 2, 1]),
            repeatable: choices.pick(&[8, 3, 2]),
            transaction_length: choices.pick(&[2, 4, 8, 16]),
            single_rows: choices.pick(&[0, 2, 4, 7, 8]),
            hot_rows: choices.pick(&[None, None, Some(2), Some(3), Some(8)]),
            whole_reads: choices.pick(&[1, 4, 7]),
            failures: choices.pick(&[u32::MAX, 12, 3, 2]),
            keys_per_leaf: (theme == Theme::Leaves).then(|| choices.between(3, 5)),
            has_toasted_keys: false,
            has_padded_keys: choices.one_in(12),
            has_long_values: matches!(theme, Theme::Anything | Theme::Builds | Theme::Keys)
                && choices.one_in(10),
            method: choices.pick(match feature {
                // Only these can be scanned backwards.
                Some(Feature::ScrollCursors) => &[Btree, Hash],
                _ => &[Btree, Btree, Btree, Btree, Btree, Btree, Btree, Btree, Gist, Gist, Brin, Hash],
            }),
            // Key-share is the one lock that can outlast an update, so it has the most to go wrong.
            lock_mode: choices.pick(&[KeyShare, KeyShare, KeyShare, KeyShare, Share, NoKeyUpdate, Update]),
            freezes: choices.pick(&[12, 4, 2]),
            history: choices.pick(&[0, 0, 1, 2]),
            joined_conditions: 10,
            local_conditions: is_remote.then(|| choices.pick(&[2, 4, 16])),
            is_partition: (is_remote && choices.one_in(3) && feature != Some(Feature::DroppedColumns))
                || feature == Some(Feature::Partitions),
        };
        match theme {
            Theme::Anything | Theme::Builds => style,
            Theme::Contention => Self {
                lingerers: choices.between(1, 2),
                single_rows: choices.between(6, 8),
                hot_rows: Some(choices.between(2, 3)),
                failures: choices.between(2, 3),
                history: 0,
                ..style
            },
            Theme::Leaves if choices.one_in(4) => Self {
                has_toasted_keys: true,
                lingerers: 0,
                single_rows: choices.between(2, 7),
                hot_rows: None,
                method: Btree,
                history: 0,
                ..style
            },
            Theme::Leaves => Self {
                lingerers: u32::from(choices.one_in(8)),
                parked_readers: choices.pick(&[0, 0, 2, 3, 3]),
                single_rows: choices.below(3),
                hot_rows: None,
                method: Btree,
                history: choices.between(1, 3),
                ..style
            },
            Theme::Keys => Self {
                single_rows: choices.below(5),
                whole_reads: choices.pick(&[1, 3]),
                joined_conditions: choices.pick(&[2, 6]),
                history: 0,
                ..style
            },
            Theme::Locks => Self {
                lingerers: choices.between(1, 2),
                rollbacks: choices.pick(&[8, 4]),
                single_rows: choices.between(4, 8),
                hot_rows: None,
                failures: choices.pick(&[u32::MAX, 8]),
                history: 0,
                ..style
            },
            Theme::VisibilityMap => {
                Self { lingerers: 0, transaction_length: 2, single_rows: style.single_rows.max(4), ..style }
            }
        }
    }
}
