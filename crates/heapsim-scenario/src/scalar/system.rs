//! The functions whose results depend on the database.

/// What a function does with an advisory lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AdvisoryAction {
    /// Waits for it.
    Lock,
    /// Takes it if it is free.
    Try,
    /// Lets go of it once.
    Unlock,
}

/// One of the `pg_advisory_lock` family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AdvisoryCall {
    /// What it does.
    pub action: AdvisoryAction,
    /// Whether the lock is a `ShareLock`.
    pub is_shared: bool,
    /// Whether the lock ends with the transaction.
    pub is_transactional: bool,
}

/// One of a table's cumulative statistics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant is the count of tuples of that name")]
pub enum Statistic {
    Inserted,
    Updated,
    Deleted,
    HotUpdated,
    NewPageUpdated,
    Live,
    Dead,
}

/// A function that an [`Environment`](crate::Environment) answers. Relations are passed by name, as text. No argument is null.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant is the function of that name")]
pub enum SystemFunction {
    Advisory(AdvisoryCall),
    AdvisoryUnlockAll,
    Age,
    BackendPid,
    BrinSummarizeNewValues,
    BtIndexCheck,
    BtIndexParentCheck,
    ClockTimestamp,
    CurrentSetting,
    CurrentSnapshot,
    Currval,
    Freespace,
    GenRandomUuid,
    GetRawPage,
    IndexesSize,
    Lastval,
    MxidAge,
    /// The cast from `oid` to `regclass`.
    NameOf,
    Nextval,
    Now,
    /// The cast from `regclass` to `oid`.
    OidOf,
    PageChecksum,
    Random,
    RelationFilenode,
    RelationSize,
    Relpages,
    SetConfig,
    Setseed,
    Setval,
    Sleep,
    StatForceNextFlush,
    StatReset,
    /// `pg_stat_get_tuples_updated` and its kin.
    Statistic(Statistic),
    TableSize,
    ToRegclass,
    TotalRelationSize,
    TruncateVisibilityMap,
    TupleDataSplit,
    TxidCurrent,
    TxidCurrentIfAssigned,
    /// `pg_stat_get_xact_tuples_updated` and its kin.
    XactStatistic(Statistic),
}

impl SystemFunction {
    /// Whether PostgreSQL marks it as stable, so that one call can serve a whole scan. The others are volatile.
    pub fn is_stable(self) -> bool {
        use SystemFunction::*;
        matches!(
            self,
            Age | BackendPid
                | CurrentSetting
                | CurrentSnapshot
                | MxidAge
                | NameOf
                | Now
                | OidOf
                | Statistic(_)
                | ToRegclass
                | TxidCurrent
        )
    }
}
