//! The bugs that PostgreSQL 18.6 has. The engine has them too, unless they are repaired.

named_enum! {
    /// A known bug in PostgreSQL 18.6.
    pub enum Bug {
        GistIosNoInterlock "gist-ios-no-interlock"
            "vacuuming a GiST index does not wait for a scan that has copied a leaf's entries, so an index-only scan returns deleted rows",
        StandbyIosNoPinScan "standby-ios-no-pin-scan"
            "replay takes a cleanup lock only on the leaves that lose entries, so a standby's index-only scan returns deleted rows",
        StandbyUsesNewerIndex "standby-uses-newer-index"
            "a standby snapshot uses a newer index or BRIN summary, which leaves out versions that it sees",
        HotChainFollowsLocker "hot-chain-follows-locker"
            "a HOT chain walk takes a locker for an updater, and follows the link that an aborted update left",
        UpdateInheritsEndedLocker "update-inherits-ended-locker"
            "a new version inherits the xid of a locker that has ended, which a running VACUUM can leave behind relfrozenxid",
        InheritedMultixact "inherited-multixact"
            "a new version inherits a multixact that has an aborted updater or has ended, which a running VACUUM can leave behind its cutoffs",
        LostKeyShare "lost-key-share"
            "an update that lets go of its page overwrites a FOR KEY SHARE lock that was taken meanwhile",
        KeyShareFollowsOnce "key-share-follows-once"
            "FOR KEY SHARE does not notice that the update which it followed has been rolled back and another made, whose version it leaves unlocked",
        BpcharPostingSplit "bpchar-posting-split"
            "a btree deduplicates bpchar keys, so splitting a posting list can give a row another's trailing spaces",
        BrinSummarySkipsHotUpdated "brin-summary-skips-hot-updated"
            "summarizing a BRIN range leaves out a recently dead version that was HOT-updated, so an older snapshot misses its row",
        ToastGoneBeforeItsRow "toast-gone-before-its-row"
            "a recently dead row outlives its TOAST chunks, and a rewrite or an index build fails on it",
        AbortedUpdaterInMultixact "aborted-updater-in-multixact"
            "a writer does not wait for a multixact's updater that has aborted but is still in the ProcArray, and then takes it to be running",
        BtreeScanEndsEarly "btree-scan-ends-early"
            "a btree scan for an equal key ends at a smaller one, which was inserted to its right once the leaf it had read was deleted",
        BtreeLeftLinkReturns "btree-left-link-returns"
            "a backward btree scan reports corruption if its left sibling splits and the new half is deleted while it moves left",
        RewriteLosesRow "rewrite-loses-row" "CLUSTER and VACUUM FULL drop a row that their own transaction inserted, if its update was rolled back to a savepoint",
        RewriteClearsKeysUpdated "rewrite-clears-keys-updated" "CLUSTER and VACUUM FULL clear HEAP_KEYS_UPDATED, so an older snapshot can lock a deleted row FOR KEY SHARE",
    }
}

impl Bug {
    /// What its repair changes, in one line.
    pub fn repair(self) -> &'static str {
        match self {
            Self::GistIosNoInterlock => {
                "VACUUM takes a cleanup lock on each GiST leaf, and so waits for the scan's pin"
            }
            Self::StandbyIosNoPinScan => {
                "replay cancels a query that pins any leaf of an index before it frees line pointers"
            }
            Self::StandbyUsesNewerIndex => {
                "on a standby, only snapshots from after an index's build use it, and a BRIN summary cancels those that it would fail"
            }
            Self::HotChainFollowsLocker => "a tuple whose xmax is only a locker has no successor",
            Self::UpdateInheritsEndedLocker => "a new version does not inherit a locker that has ended",
            Self::InheritedMultixact => "a new version inherits only the running lockers of such a multixact",
            Self::AbortedUpdaterInMultixact => {
                "a writer waits for an updater until that has left the ProcArray"
            }
            Self::BtreeScanEndsEarly => {
                "a forward scan passes over the index tuples that come before its start"
            }
            Self::BtreeLeftLinkReturns => "the scan looks for its left sibling once more before it gives up",
            Self::RewriteClearsKeysUpdated => "a rewrite copies HEAP_KEYS_UPDATED with the xmax",
            Self::RewriteLosesRow => {
                "a rewrite does not wait for the successor of a tuple whose updater has aborted"
            }
            Self::LostKeyShare => {
                "the update computes both versions' xmax again if the old one's changed while it was away"
            }
            Self::KeyShareFollowsOnce => {
                "the locker starts over if the tuple's xmax has changed while it followed the update"
            }
            Self::BpcharPostingSplit => "bpchar has no equalimage function, so its keys are not deduplicated",
            Self::BrinSummarySkipsHotUpdated => {
                "a range's summary covers every recently dead version, and REINDEX sets indcheckxmin"
            }
            Self::ToastGoneBeforeItsRow => {
                "a rewrite or an index build treats a recently dead tuple as dead if its chunks are dead or gone"
            }
        }
    }
}
