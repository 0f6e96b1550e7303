//! VACUUM's work for designs whose live chains have stale entries: removing those, and then the flags that
//! warned of them.

use heapsim_page::{BlockNumber, Infomask, ItemPointer};
use heapsim_scenario::{IndexMethod, SqlResult, Value};

use super::{Pruned, view};
use crate::access::values_of;
use crate::btree::{StaleEntry, entries_naming};
use crate::context::Cx;
use crate::wal::{Effect, Logged};
use crate::{Liveness, PruneFacts, RecordKind, Table};

/// A chain that the design wants cleaned.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Cleaning {
    pub(crate) root: ItemPointer,
    /// For each index, the keys of the chain's members.
    keys: Vec<Vec<Vec<Value>>>,
}

impl Cx<'_> {
    fn members(&self, table: &Table, root: ItemPointer) -> Vec<ItemPointer> {
        let roots = self.chain(table, root.block).roots();
        let offsets =
            self.page(table.file, root.block).offsets().filter(|it| roots[it.index()] == Some(root.offset));
        offsets.map(|offset| ItemPointer::new(root.block, offset)).collect()
    }

    /// The chains to clean on a page that has just been pruned, in order.
    pub(crate) fn find_cleanings(
        &mut self,
        table: &Table,
        block: BlockNumber,
        tuples: &Pruned,
    ) -> SqlResult<Vec<Cleaning>> {
        let mut roots = self.model().chains_to_clean(&PruneFacts {
            chain: self.chain(table, block),
            tuples,
            free_dead_now: false,
        });
        roots.sort_unstable();
        let mut cleanings = Vec::new();
        for root in roots.into_iter().map(|offset| ItemPointer::new(block, offset)) {
            // VACUUM has no snapshot, so the long values of a deleted version may be pruned before the version is.
            let may_have_lost_values = |member: &ItemPointer| {
                tuples[member.offset.index()].as_ref().is_some_and(|(link, liveness)| {
                    link.header.has(Infomask::HASEXTERNAL)
                        && matches!(liveness, Liveness::Dead | Liveness::RecentlyDead)
                })
            };
            let members = self.members(table, root);
            if members.iter().any(may_have_lost_values) {
                continue;
            }
            let mut keys = vec![Vec::new(); table.indexes.len()];
            for member in members {
                let tuple = self.tuple(table, member)?.bytes().to_vec();
                for (keys, index) in keys.iter_mut().zip(&table.indexes) {
                    keys.extend(
                        self.with_index_datums(table, index, view(&tuple), |_, it| Ok(values_of(index, it)))?,
                    );
                }
            }
            cleanings.push(Cleaning { root, keys });
        }
        Ok(cleanings)
    }

    /// The entries that the index at `position` is to lose for these chains. Counting them is one step.
    pub(crate) fn stale_entries(
        &self,
        table: &Table,
        position: usize,
        cleanings: &[Cleaning],
    ) -> Vec<StaleEntry> {
        let index = &table.indexes[position];
        if cleanings.is_empty() || index.method != IndexMethod::Btree {
            return Vec::new();
        }
        let cleaning = |tid| cleanings.binary_search_by_key(&tid, |it| it.root).ok().map(|at| &cleanings[at]);
        let entries =
            entries_naming(index, self.db.storage.relation(index.file), |tid| cleaning(tid).is_some());
        let stale = entries.chunk_by(|a, b| a.0 == b.0).flat_map(|same| {
            same.iter().filter(|(tid, key)| {
                let is_current = cleaning(*tid).is_some_and(|it| it.keys[position].contains(key));
                !self.model().keeps_entry(is_current, same.len(), self.probe)
            })
        });
        stale.cloned().collect()
    }

    pub(crate) fn clear_chain_flags(&mut self, table: &Table, root: ItemPointer) -> SqlResult<()> {
        for member in self.members(table, root) {
            let mut header = self.tuple(table, member)?.header();
            header.infomask -= Infomask::MOVED_OFF | Infomask::MOVED_IN;
            self.set_header(table.file, member, &header);
        }
        self.log_with(Logged::new(RecordKind::PruneVacuumCleanup, 1, 2, 4), |_| Effect::outdating(table));
        Ok(())
    }
}
