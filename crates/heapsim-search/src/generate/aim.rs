//! What a branch knows of the table as it has come to be, so that its statements find rows and indexes.

use heapsim_engine::{World, XidStatus};
use heapsim_page::{HeapTuple, Infomask, TransactionId, TupleHeader};

use super::schema::{Schema, TABLE};
use crate::Choices;

/// Rows with higher ids are not aimed at, so that sums of ids stay small.
const MAX_ID: u32 = 1 << 20;

#[derive(Clone)]
pub(super) struct Aim {
    /// The ids of the rows that the branch keeps coming back to. There may be none.
    ids: Vec<u32>,
    /// About how many rows there are.
    live: u32,
}

fn has_status(world: &World, xid: TransactionId, status: XidStatus) -> bool {
    xid.is_normal() && world.xid_status(xid) == status
}

fn is_live(world: &World, header: &TupleHeader) -> bool {
    let is_undeleted = header.has(Infomask::XMAX_INVALID)
        || header.has(Infomask::XMAX_LOCK_ONLY)
        || (header.multi().is_none() && has_status(world, header.raw_xmax, XidStatus::Aborted));
    is_undeleted && !has_status(world, header.xmin(), XidStatus::Aborted)
}

/// How much of interest a version makes its row: most if several transactions have a hand in it.
fn interest(world: &World, header: &TupleHeader) -> u32 {
    let is_running = |xid| has_status(world, xid, XidStatus::InProgress);
    match header.multi() {
        Some(_) => 16,
        None if is_running(header.xmin()) || is_running(header.raw_xmax) => 8,
        None if !is_live(world, header) => 1,
        None if header.raw_xmax.is_normal() => 6,
        None => 2,
    }
}

/// `id` is the first column.
fn id_of(tuple: HeapTuple<'_>) -> Option<u32> {
    Some(u32::from_le_bytes(*tuple.data().first_chunk()?)).filter(|id| *id < MAX_ID)
}

impl Schema {
    /// Forgets the indexes that are not in `world`, and chooses some of its rows to aim at.
    pub(super) fn take_aim(&mut self, world: &World, choices: &mut dyn Choices) {
        let Some(table) = world.catalog().all_definitions().filter(|it| it.name == TABLE).last() else {
            return;
        };
        let known = self.indexes.len();
        self.indexes.retain(|index| {
            index.name.as_ref().is_none_or(|name| table.indexes.iter().any(|it| it.name == *name))
        });
        self.forgotten_indexes += known - self.indexes.len();

        let pages = world.storage().get(table.file).into_iter().flat_map(|it| it.pages());
        let tuples = pages.flat_map(|(_, page)| page.heap_tuples()).filter_map(|(_, tuple)| tuple);
        let versions: Vec<_> = tuples.filter_map(|it| Some((id_of(it)?, it.header()))).collect();
        let weights: Vec<_> = versions.iter().map(|it| interest(world, &it.1)).collect();
        // It takes many rows to fill or empty a leaf.
        let counts: &[_] = if self.style.keys_per_leaf.is_some() { &[0, 0, 0, 2] } else { &[1] };
        let count = choices.pick(counts).min(versions.len());
        let is_there = |id: &u32| versions.iter().any(|it| it.0 == *id && is_live(world, &it.1));
        let kept = self
            .aim
            .take()
            .map(|it| it.ids)
            .filter(|it| count > 0 && it.first().is_some_and(is_there) && !choices.one_in(6));
        self.aim = Some(Aim {
            ids: kept.unwrap_or_else(|| (0..count).map(|_| versions[choices.weighted(&weights)].0).collect()),
            live: versions.iter().filter(|it| is_live(world, &it.1)).count() as u32,
        });
    }

    /// One of the ids that are aimed at, one time in so many.
    pub(super) fn aimed_id(&self, one_in: u32, choices: &mut dyn Choices) -> Option<u32> {
        let aim = self.aim.as_ref().filter(|it| !it.ids.is_empty() && choices.one_in(one_in))?;
        Some(choices.pick(&aim.ids))
    }

    pub(super) fn live_rows(&self) -> u32 {
        self.aim.as_ref().map_or(self.rows, |it| it.live)
    }

    /// Whether a branch has so few rows that a statement may as well take them all.
    pub(super) fn is_tiny(&self) -> bool {
        self.aim.as_ref().is_some_and(|it| it.live <= 6)
    }
}
