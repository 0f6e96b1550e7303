//! The statements that nothing takes apart, and so print as they were read.

use std::sync::Arc;

use crate::{CreateTable, Expr, Name, Routine, Select, Statement, Type};

/// The function that stands for `CURRENT OF cursor` in a WHERE clause. Its argument is the cursor's name.
pub const CURRENT_OF: &str = "CURRENT OF";

/// A utility statement with its text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Utility {
    /// The text, without its semicolon.
    pub sql: String,
    /// What it says.
    pub command: Command,
}

/// What a [`Utility`] statement says.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant is the SQL command of that name")]
pub enum Command {
    Do(Arc<Routine>),
    Call(Name, Vec<Expr>),
    CreateRoutine {
        routine: Arc<Routine>,
        or_replace: bool,
    },
    /// Each name may come with the types of its arguments.
    DropRoutines {
        routines: Vec<(Name, Option<Vec<Type>>)>,
        if_exists: bool,
        cascade: bool,
    },
    CreateTrigger {
        table: Name,
        trigger: TriggerDef,
    },
    DropTrigger {
        table: Name,
        name: Name,
        if_exists: bool,
    },
    CreateSequence {
        name: Name,
        if_not_exists: bool,
        options: SequenceOptions,
    },
    AlterSequence {
        name: Name,
        options: SequenceOptions,
    },
    CreateView {
        name: Name,
        or_replace: bool,
        columns: Vec<Name>,
        query: Select,
    },
    /// The table has no columns; they are the query's, with these names for the first.
    CreateTableAs {
        table: CreateTable,
        columns: Vec<Name>,
        query: Select,
        with_data: bool,
    },
    Prepare {
        name: Name,
        types: Vec<Type>,
        statement: Arc<Statement>,
    },
    Execute(Name, Vec<Expr>),
    /// Without a name, all.
    Deallocate(Option<Name>),
    Show(Name),
    /// Without names, every table.
    Analyze {
        tables: Vec<Name>,
        skip_locked: bool,
    },
    Cluster {
        table: Name,
        index: Option<Name>,
    },
    Reindex {
        name: Name,
        is_table: bool,
        concurrently: bool,
    },
    DropIndexConcurrently {
        name: Name,
        if_exists: bool,
    },
    /// `EXPLAIN (COSTS OFF)` with more options, or of an `EXECUTE`.
    Explain {
        statement: Statement,
        analyze: bool,
        verbose: bool,
    },
    /// A command that only writes catalog rows which nothing here reads, such as `COMMENT`.
    Annotate,
}

/// What `CREATE SEQUENCE` and `ALTER SEQUENCE` can say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each field is the option of that name")]
pub struct SequenceOptions {
    pub ty: Option<Type>,
    pub increment: Option<i64>,
    pub min: Option<i64>,
    pub max: Option<i64>,
    pub start: Option<i64>,
    pub cycle: Option<bool>,
    /// `RESTART`, perhaps with a value.
    pub restart: Option<Option<i64>>,
    /// A table and its column.
    pub owned_by: Option<(Name, Name)>,
}

/// A kind of write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant is the command of that name")]
pub enum Operation {
    Insert,
    Update,
    Delete,
}

/// A trigger of any kind that is modelled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TriggerDef {
    /// Its name.
    pub name: Name,
    /// `BEFORE`, and not `AFTER`.
    pub is_before: bool,
    /// The writes that fire it.
    pub operations: Vec<Operation>,
    /// `FOR EACH ROW`
    pub for_each_row: bool,
    /// `WHEN`
    pub when: Option<Expr>,
    /// The function that it calls.
    pub function: Name,
}

/// Where `FETCH` or `MOVE` goes, other than forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Motion {
    /// Back over so many rows, or over all.
    Backward(Option<u64>),
    /// To one row, counted from the first, or if negative from the last.
    Absolute(i64),
    /// To one row, counted from the present one.
    Relative(i64),
}

/// A view's query, which the catalog keeps unread.
#[derive(Clone, Debug, Hash)]
pub struct ViewQuery(pub Arc<Select>);

/// What `PREPARE` leaves in a session: a name, the types of the parameters, and the statement.
pub type Prepared = (Name, Vec<Type>, Arc<Statement>);
