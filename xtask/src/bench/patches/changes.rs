//! One-line changes to PostgreSQL 18.6: some are bugs, and some only move bytes.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use self::Edit::{Always, Never, Replace, Skip};

/// The variable that names the change that is on.
pub(super) const VARIABLE: &str = "HEAPSIM_CHANGE";

/// What becomes of the first place in a file that has this text.
#[derive(Clone, Copy)]
enum Edit {
    /// The condition is true.
    Always(&'static str),
    /// The condition is false.
    Never(&'static str),
    /// The statement that begins here is not run.
    Skip(&'static str),
    /// The second expression is evaluated in place of the first.
    Replace(&'static str, &'static str),
}

pub(super) struct Change {
    pub(super) name: &'static str,
    /// Under `src/backend`.
    file: &'static str,
    edit: Edit,
}

impl Change {
    /// Edits the tree so that the change is on in any server whose environment names it. initdb is left alone.
    pub(super) fn plant_in(&self, source: &Path) -> Result<()> {
        let is_on = format!(
            "(IsUnderPostmaster && getenv(\"{VARIABLE}\") && strcmp(getenv(\"{VARIABLE}\"), \"{}\") == 0)",
            self.name
        );
        let (old, new) = match self.edit {
            Always(old) => (old, format!("({is_on} || ({old}))")),
            Never(old) => (old, format!("(!{is_on} && ({old}))")),
            Skip(old) => (old, format!("if (!{is_on}) {old}")),
            Replace(old, new) => (old, format!("({is_on} ? ({new}) : ({old}))")),
        };
        let path = source.join("src/backend").join(self.file);
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let (before, after) =
            text.split_once(old).with_context(|| format!("{} has no place for {}", self.file, self.name))?;
        let before = before.replacen(
            "#include \"postgres.h\"\n",
            "#include \"postgres.h\"\n#include \"miscadmin.h\"\n",
            1,
        );
        Ok(fs::write(&path, before + &new + after)?)
    }
}

const fn change(name: &'static str, file: &'static str, edit: Edit) -> Change {
    Change { name, file, edit }
}

const HEAPAM: &str = "access/heap/heapam.c";
const PRUNE: &str = "access/heap/pruneheap.c";
const VACUUM: &str = "access/heap/vacuumlazy.c";
const REDO: &str = "access/heap/heapam_xlog.c";
const NBTREE: &str = "access/nbtree/nbtree.c";
const NBTINSERT: &str = "access/nbtree/nbtinsert.c";

#[rustfmt::skip]
pub(super) const BUGS: &[Change] = &[
    change("hot-forgets-brin", HEAPAM, Never("bms_overlap(modified_attrs, sum_attrs)")),
    change("hot-chain-any-xmin", HEAPAM, Never("TransactionIdIsValid(prev_xmax)")),
    change("prune-recently-dead", PRUNE, Always("GlobalVisTestIsRemovableXid(prstate->vistest, dead_after)")),
    change("prune-frees-roots", PRUNE, Always("unlikely(prstate->mark_unused_now)")),
    change("map-kept-on-new-page", HEAPAM, Never("PageIsAllVisible(newpage)")),
    change("map-ignores-horizon", PRUNE, Never("!TransactionIdPrecedes(xmin, prstate->cutoffs->OldestXmin)")),
    change("freeze-leaves-xmax", HEAPAM, Skip("freeze_xmax = TransactionIdPrecedes(")),
    change("freeze-past-skipped-pages", VACUUM, Skip("vacrel->skippedallvis = true")),
    change("btree-index-only-drops-pin", NBTREE, Always("!scan->xs_want_itup")),
    change("btree-kills-after-change", "access/nbtree/nbtutils.c", Never("so->currPos.lsn != latestlsn")),
    change("btree-vacuum-ignores-pins", NBTREE, Replace("_bt_upgradelockbufcleanup(rel, buf)", "_bt_unlockbuf(rel, buf), _bt_lockbuf(rel, buf, BT_WRITE)")),
    change("recheck-skipped-by-lockers", "executor/nodeLockRows.c", Never("tmfd.traversed")),
    change("recheck-skipped-by-bitmap", "executor/nodeBitmapHeapscan.c", Always("ExecQualAndReset(node->bitmapqualorig, econtext)")),
    change("lock-stops-at-update", HEAPAM, Never("follow_updates && updated")),
    change("lock-ignores-key-change", HEAPAM, Always("!bms_overlap(modified_attrs, key_attrs)")),
    change("build-ignores-old-snapshots", "commands/indexcmds.c", Skip("WaitForOlderSnapshots(limitXmin")),
    change("build-ignores-broken-chains", "catalog/index.c", Skip("indexForm->indcheckxmin = true")),
    change("redo-keeps-map-on-delete", REDO, Never("xlrec->flags & XLH_DELETE_ALL_VISIBLE_CLEARED")),
    change("redo-drops-keys-updated", REDO, Never("infobits & XLHL_KEYS_UPDATED")),
    change("redo-prunes-without-conflict", REDO, Skip("ResolveRecoveryConflictWithSnapshot(")),
];

#[rustfmt::skip]
pub(super) const HARMLESS: &[Change] = &[
    change("no-hot", HEAPAM, Never("!bms_overlap(modified_attrs, hot_attrs)")),
    change("no-pruning-on-access", PRUNE, Never("PageIsFull(page) || PageGetHeapFreeSpace(page) < minfree")),
    change("no-array-truncation", "storage/page/bufpage.c", Never("!countdone && i > FirstOffsetNumber")),
    change("no-deduplication", NBTINSERT, Never("BTGetDeduplicateItems(rel)")),
    change("no-kill-hints", "access/index/indexam.c", Skip("scan->kill_prior_tuple = all_dead")),
];
