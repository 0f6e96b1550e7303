//! `lock`: no committed row references a key that is gone, which is what a foreign key's row locks are for.

use crate::Invariant;
use heapsim_engine::{Table, World};
use heapsim_page::ItemPointer;
use heapsim_scenario::Value;
use rustc_hash::FxHashSet;

use super::Internals;
use crate::history::{Fate, Version};
use crate::violation::{Verdict, Violation};

impl Internals {
    /// The committed rows of `table`, each with its key in `columns` unless that has a null.
    fn committed_keys<'a>(
        &'a self,
        table: &'a Table,
        columns: &'a [usize],
    ) -> impl Iterator<Item = (ItemPointer, &'a Version, Vec<Value>)> {
        let versions = self
            .tables
            .iter()
            .filter(|it| it.versions.table.file == table.file)
            .flat_map(|it| it.versions.iter());
        let is_committed = |fate| matches!(fate, Fate::Committed(_));
        let present = versions.filter(move |(_, it)| {
            is_committed(self.history.making(it)) && !is_committed(self.history.deletion(it))
        });
        present.filter_map(|(tid, version)| {
            let value = |&at: &usize| {
                Some(&version.values[at])
                    .filter(|it| !it.is_null())
                    .map(|it| table.columns[at].ty.equality_key(it))
            };
            Some((tid, version, columns.iter().map(value).collect::<Option<_>>()?))
        })
    }

    pub(super) fn check_foreign_keys(&self, world: &World) -> Verdict {
        for child in world.catalog().committed_tables() {
            for key in child.extras.foreign_keys.iter().filter(|it| it.is_valid) {
                let Some(parent) = world.catalog().committed_tables().find(|it| it.oid == key.parent) else {
                    continue;
                };
                // A trigger can turn down what a foreign key's action does.
                if !child.extras.triggers.is_empty() || !child.triggers.is_empty() {
                    continue;
                }
                let present: FxHashSet<_> =
                    self.committed_keys(parent, &key.parent_columns).map(|it| it.2).collect();
                if let Some((tid, version, _)) =
                    self.committed_keys(child, &key.columns).find(|it| !present.contains(&it.2))
                {
                    let message = format!(
                        "a committed row of {} has no row of {} for its foreign key {}",
                        child.name, parent.name, key.name
                    );
                    return Err(Violation::new(Invariant::Lock, message).on_version(
                        child,
                        tid,
                        &version.values,
                    ));
                }
            }
        }
        Ok(())
    }
}
