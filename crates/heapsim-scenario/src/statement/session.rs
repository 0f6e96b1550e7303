//! What transaction control, `LOCK` and `SET` can say.

/// An isolation level. `READ UNCOMMITTED` is read as `READ COMMITTED`, as PostgreSQL treats it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Isolation {
    /// A snapshot for each statement.
    #[default]
    ReadCommitted,
    /// One snapshot for the transaction.
    RepeatableRead,
}

/// A heavyweight lock mode, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "each variant is the lock mode of that name")]
pub enum LockMode {
    AccessShare,
    RowShare,
    RowExclusive,
    ShareUpdateExclusive,
    Share,
    ShareRowExclusive,
    Exclusive,
    AccessExclusive,
}

/// What values a [`Parameter`] takes. Each is held as an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    /// 0 for off, 1 for on.
    Bool,
    /// A number within these bounds.
    Int(i64, i64),
    /// Milliseconds, at least this many.
    Millis(i64),
    /// 0 for `READ COMMITTED`, 1 for `REPEATABLE READ`.
    Isolation,
    /// A position in [`Self::LEVELS`].
    Level,
}

impl ParameterKind {
    /// The values of `client_min_messages` that are modelled.
    pub const LEVELS: [&str; 3] = ["notice", "warning", "error"];
}

macro_rules! parameters {
    ($($variant:ident $name:literal $kind:expr, $default:literal;)*) => {
        /// A configuration parameter that changes what the model does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Parameter {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Parameter {
            /// Every parameter, in the order of their discriminants.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in `SET`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The values it takes.
            pub fn kind(self) -> ParameterKind {
                use ParameterKind::*;
                match self { $(Self::$variant => $kind,)* }
            }

            /// Its value in a new session.
            pub fn default_value(self) -> i64 {
                match self { $(Self::$variant => $default,)* }
            }
        }
    };
}

parameters! {
    EnableSeqScan "enable_seqscan" Bool, 1;
    EnableIndexScan "enable_indexscan" Bool, 1;
    EnableIndexOnlyScan "enable_indexonlyscan" Bool, 1;
    EnableBitmapScan "enable_bitmapscan" Bool, 1;
    EnableTidScan "enable_tidscan" Bool, 1;
    EnableSort "enable_sort" Bool, 1;
    DefaultIsolation "default_transaction_isolation" Isolation, 0;
    DeadlockTimeout "deadlock_timeout" Millis(1), 1000;
    LockTimeout "lock_timeout" Millis(0), 0;
    StatementTimeout "statement_timeout" Millis(0), 0;
    VacuumFreezeMinAge "vacuum_freeze_min_age" Int(0, 1_000_000_000), 50_000_000;
    VacuumFreezeTableAge "vacuum_freeze_table_age" Int(0, 2_000_000_000), 150_000_000;
    VacuumMultixactFreezeMinAge "vacuum_multixact_freeze_min_age" Int(0, 1_000_000_000), 5_000_000;
    VacuumMultixactFreezeTableAge "vacuum_multixact_freeze_table_age" Int(0, 2_000_000_000), 150_000_000;
    VacuumTruncate "vacuum_truncate" Bool, 1;
    VacuumFailsafeAge "vacuum_failsafe_age" Int(0, 2_100_000_000), 1_600_000_000;
    VacuumMultixactFailsafeAge "vacuum_multixact_failsafe_age" Int(0, 2_100_000_000), 1_600_000_000;
    ClientMinMessages "client_min_messages" Level, 0;
    FreezeMaxAge "heapsim.autovacuum_freeze_max_age" Int(0, 2_000_000_000), 200_000_000;
    MultixactFreezeMaxAge "heapsim.autovacuum_multixact_freeze_max_age" Int(0, 2_000_000_000), 400_000_000;
    MaxDeadItems "heapsim.max_dead_items" Int(1, 2_000_000_000), 2_000_000_000;
}

impl Parameter {
    /// Whether it is heapsim's own. It stands for a limit that no small scenario could reach, and a server ignores it.
    pub fn is_simulated(self) -> bool {
        self.name().starts_with("heapsim.")
    }
}
