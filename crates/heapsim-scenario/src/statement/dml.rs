//! Statements that read and write rows.

use crate::{Expr, Name};

/// A table in `FROM`, or the target of a write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TableRef {
    /// The table.
    pub name: Name,
    /// `AS alias`
    pub alias: Option<Name>,
}

impl TableRef {
    /// A table without an alias.
    pub fn named(name: impl Into<Name>) -> Self {
        Self { name: name.into(), alias: None }
    }

    /// The name that qualifies its columns.
    pub fn exposed_name(&self) -> &str {
        self.alias.as_deref().unwrap_or(&self.name)
    }
}

/// A function in `FROM`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FunctionRef {
    /// The function.
    pub name: Name,
    /// Its arguments.
    pub args: Vec<Expr>,
    /// `AS alias`
    pub alias: Option<Name>,
    /// `AS alias(columns)`
    pub columns: Vec<Name>,
}

/// What a query reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// A table or a statistics view.
    Table(TableRef),
    /// Functions, each of which may use the columns of those before it, as in
    /// `heap_page_items(..), LATERAL heap_tuple_infomask_flags(t_infomask, t_infomask2)`.
    Functions(Vec<FunctionRef>),
    /// Any other list of relations, each joined to all those before it.
    Join(Vec<FromItem>),
    /// `VALUES`, as all of a query but its `ORDER BY` and its limits.
    Values(Vec<Vec<Expr>>),
    /// A set operation, likewise.
    SetOperation(Box<SetOperation>),
}

/// Where a [`FromItem`] gets its rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FromSource {
    /// A table, a view or a `WITH` query.
    Named(Name),
    /// A call with these arguments.
    Function(Name, Vec<Expr>),
    /// A query, which may use the columns before it if it is `LATERAL`.
    Query {
        /// The query.
        query: Box<Select>,
        /// `LATERAL`
        lateral: bool,
    },
}

/// One relation of a join.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FromItem {
    /// Its rows.
    pub source: FromSource,
    /// `AS alias`
    pub alias: Option<Name>,
    /// `AS alias(columns)`
    pub columns: Vec<Name>,
    /// `WITH ORDINALITY`
    pub ordinality: bool,
    /// `LEFT JOIN`
    pub is_outer: bool,
    /// `ON`
    pub on: Option<Expr>,
    /// `USING`
    pub using: Vec<Name>,
}

impl FromItem {
    /// One that follows a comma, and has nothing but an alias.
    pub fn new(source: FromSource, alias: Option<Name>) -> Self {
        Self {
            source,
            alias,
            columns: Vec::new(),
            ordinality: false,
            is_outer: false,
            on: None,
            using: Vec::new(),
        }
    }

    /// The name that qualifies its columns.
    pub fn exposed_name(&self) -> &str {
        match (&self.alias, &self.source) {
            (Some(name), _) | (_, FromSource::Named(name) | FromSource::Function(name, _)) => name,
            (None, FromSource::Query { .. }) => "unnamed_subquery",
        }
    }
}

impl Source {
    /// Its relations, unless it is `VALUES` or a set operation.
    pub fn items(&self) -> Vec<FromItem> {
        let call = |it: &FunctionRef| FromItem {
            columns: it.columns.clone(),
            ..FromItem::new(FromSource::Function(it.name.clone(), it.args.clone()), it.alias.clone())
        };
        match self {
            Self::Table(table) => {
                vec![FromItem::new(FromSource::Named(table.name.clone()), table.alias.clone())]
            }
            Self::Functions(functions) => functions.iter().map(call).collect(),
            Self::Join(items) => items.clone(),
            Self::Values(_) | Self::SetOperation(_) => Vec::new(),
        }
    }
}

/// How two queries' rows are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant is the operator of that name")]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

/// `left UNION [ALL] right` and its kin.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SetOperation {
    /// The operator.
    pub operator: SetOperator,
    /// `ALL`
    pub all: bool,
    /// Its operands.
    pub arms: [Select; 2],
}

/// One query of a `WITH` list.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CommonTable {
    /// Its name.
    pub name: Name,
    /// The names for its first columns.
    pub columns: Vec<Name>,
    /// `RECURSIVE`
    pub recursive: bool,
    /// The query.
    pub query: Select,
}

/// One entry of a select list or of `RETURNING`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SelectItem {
    /// `*` or `table.*`
    Star(Option<Name>),
    /// `expr [AS alias]`
    Expr(Expr, Option<Name>),
}

/// An entry of `ORDER BY`, or a key of an index.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ordered {
    /// What is compared.
    pub expr: Expr,
    /// `DESC`
    pub descending: bool,
    /// `NULLS FIRST`, which is the default with `DESC`.
    pub nulls_first: bool,
}

impl Ordered {
    /// Ascending, with nulls last.
    pub fn ascending(expr: Expr) -> Self {
        Self { expr, descending: false, nulls_first: false }
    }
}

/// The strength of a row lock, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RowLockMode {
    /// `FOR KEY SHARE`
    KeyShare,
    /// `FOR SHARE`
    Share,
    /// `FOR NO KEY UPDATE`
    NoKeyUpdate,
    /// `FOR UPDATE`
    Update,
}

/// What to do about a row that someone else has locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaitPolicy {
    /// Wait.
    Block,
    /// `SKIP LOCKED`
    Skip,
    /// `NOWAIT`
    Error,
}

/// `SELECT`
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Select {
    /// `WITH`
    pub with: Vec<CommonTable>,
    /// `DISTINCT`
    pub distinct: bool,
    /// The select list.
    pub items: Vec<SelectItem>,
    /// `FROM`
    pub from: Option<Source>,
    /// `WHERE`
    pub filter: Option<Expr>,
    /// `GROUP BY`
    pub group_by: Vec<Expr>,
    /// `HAVING`
    pub having: Option<Expr>,
    /// `ORDER BY`
    pub order_by: Vec<Ordered>,
    /// `LIMIT`
    pub limit: Option<Expr>,
    /// `OFFSET`
    pub offset: Option<Expr>,
    /// `FOR UPDATE` and its kin.
    pub locking: Option<(RowLockMode, WaitPolicy)>,
}

impl Select {
    /// `SELECT * FROM source`
    pub fn all_of(source: Source) -> Self {
        Self { items: vec![SelectItem::Star(None)], from: Some(source), ..Self::default() }
    }

    /// `SELECT values`
    pub fn of_values(values: impl IntoIterator<Item = Expr>) -> Self {
        Self { items: values.into_iter().map(|it| SelectItem::Expr(it, None)).collect(), ..Self::default() }
    }
}

/// `column = value` in a `SET` list.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Assignment {
    /// The column written.
    pub column: Name,
    /// Its new value.
    pub value: Expr,
}

/// Where inserted rows come from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum InsertSource {
    /// `VALUES`. One empty row is `DEFAULT VALUES`.
    Values(Vec<Vec<Expr>>),
    /// A query.
    Select(Box<Select>),
}

/// The unique indexes whose conflicts `ON CONFLICT` handles.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ConflictTarget {
    /// All of them.
    Any,
    /// `(keys) [WHERE predicate]`
    Keys(Vec<Expr>, Option<Expr>),
    /// `ON CONSTRAINT name`
    Constraint(Name),
}

/// `ON CONFLICT`
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OnConflict {
    /// The arbiters.
    pub target: ConflictTarget,
    /// `DO UPDATE SET`; empty for `DO NOTHING`.
    pub assignments: Vec<Assignment>,
    /// The `WHERE` of `DO UPDATE`.
    pub filter: Option<Expr>,
}

/// `INSERT`
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Insert {
    /// The target.
    pub table: TableRef,
    /// The columns given; empty for all of them in order.
    pub columns: Vec<Name>,
    /// The rows.
    pub source: InsertSource,
    /// `ON CONFLICT`
    pub on_conflict: Option<OnConflict>,
    /// `RETURNING`
    pub returning: Vec<SelectItem>,
}

/// `UPDATE`
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Update {
    /// The target.
    pub table: TableRef,
    /// `SET`
    pub assignments: Vec<Assignment>,
    /// `WHERE`
    pub filter: Option<Expr>,
    /// `RETURNING`
    pub returning: Vec<SelectItem>,
}

/// `DELETE`
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Delete {
    /// The target.
    pub table: TableRef,
    /// `WHERE`
    pub filter: Option<Expr>,
    /// `RETURNING`
    pub returning: Vec<SelectItem>,
}

/// `COPY .. FROM stdin`, with its data.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CopyFrom {
    /// The target.
    pub table: Name,
    /// The columns given; empty for all of them in order.
    pub columns: Vec<Name>,
    /// `FREEZE`
    pub freeze: bool,
    /// The fields of each line, unescaped; `None` is null.
    pub rows: Vec<Vec<Option<String>>>,
}

/// VACUUM's `INDEX_CLEANUP`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IndexCleanup {
    /// Skip the indexes when few pages have dead line pointers.
    Auto,
    /// Always clean them.
    On,
    /// Never clean them.
    Off,
}

/// `VACUUM`
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Vacuum {
    /// The tables; empty for all of them.
    pub tables: Vec<Name>,
    /// `FREEZE`
    pub freeze: bool,
    /// `DISABLE_PAGE_SKIPPING`
    pub disable_page_skipping: bool,
    /// `SKIP_LOCKED`
    pub skip_locked: bool,
    /// `PROCESS_TOAST false`
    pub skip_toast: bool,
    /// `INDEX_CLEANUP`, if given.
    pub index_cleanup: Option<IndexCleanup>,
    /// `TRUNCATE`, if given.
    pub truncate: Option<bool>,
    /// `FULL`
    pub full: bool,
    /// `ANALYZE`
    pub analyze: bool,
}
