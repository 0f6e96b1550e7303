//! Statements that define tables, indexes and triggers.

use crate::{Assignment, Expr, IndexCleanup, Name, Ordered, Type};

/// How a variable-length column may be stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    /// In line and uncompressed.
    Plain,
    /// Out of line if need be, uncompressed.
    External,
    /// Compressed, then out of line if need be.
    Extended,
    /// Compressed, and out of line only as a last resort.
    Main,
}

/// A column of `CREATE TABLE`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ColumnDef {
    /// Its name.
    pub name: Name,
    /// Its type.
    pub ty: Type,
    /// `NOT NULL`
    pub not_null: bool,
    /// `DEFAULT`
    pub default: Option<Expr>,
    /// `STORAGE`, if given.
    pub storage: Option<Storage>,
}

impl ColumnDef {
    /// A column with nothing but a name and a type.
    pub fn new(name: impl Into<Name>, ty: Type) -> Self {
        Self { name: name.into(), ty, not_null: false, default: None, storage: None }
    }
}

/// `PRIMARY KEY` or `UNIQUE`, whether written on a column or on the table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct KeyConstraint {
    /// `CONSTRAINT name`
    pub name: Option<Name>,
    /// Whether it is the primary key.
    pub primary: bool,
    /// The key columns.
    pub columns: Vec<Name>,
    /// `INCLUDE`
    pub include: Vec<Name>,
}

/// A table's storage parameters, where given. Values are in range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TableOptions {
    /// `fillfactor`
    pub fillfactor: Option<u8>,
    /// `autovacuum_enabled`. Autovacuum never runs, whatever this says.
    pub autovacuum_enabled: Option<bool>,
    /// `vacuum_index_cleanup`
    pub vacuum_index_cleanup: Option<IndexCleanup>,
    /// `vacuum_truncate`
    pub vacuum_truncate: Option<bool>,
    /// `user_catalog_table`: whether a logical slot needs its old rows.
    pub user_catalog_table: Option<bool>,
}

/// `CREATE TABLE`
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CreateTable {
    /// Its name.
    pub name: Name,
    /// `IF NOT EXISTS`
    pub if_not_exists: bool,
    /// Its columns.
    pub columns: Vec<ColumnDef>,
    /// Its keys, in the order written.
    pub keys: Vec<KeyConstraint>,
    /// `WITH (...)`
    pub options: TableOptions,
    /// Its part in list partitioning, if it has one.
    pub partitioning: Option<Partitioning>,
}

/// What `CREATE TABLE` can say of partitions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Partitioning {
    /// `PARTITION BY LIST (column)`
    ByList(Name),
    /// `PARTITION OF parent FOR VALUES IN (..)`, in place of columns.
    Of(Name, Vec<Expr>),
}

/// An index access method.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant is the access method of that name")]
pub enum IndexMethod {
    #[default]
    Btree,
    Hash,
    Gin,
    Gist,
    Brin,
}

/// An index's storage parameters, where given. Values are in range and suit the method.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct IndexOptions {
    /// `fillfactor`
    pub fillfactor: Option<u8>,
    /// btree's `deduplicate_items`
    pub deduplicate_items: Option<bool>,
    /// GIN's `fastupdate`
    pub fastupdate: Option<bool>,
    /// BRIN's `pages_per_range`
    pub pages_per_range: Option<u32>,
}

/// `CREATE INDEX`
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CreateIndex {
    /// Its name, unless PostgreSQL is to choose one.
    pub name: Option<Name>,
    /// `IF NOT EXISTS`
    pub if_not_exists: bool,
    /// The table.
    pub table: Name,
    /// `UNIQUE`
    pub unique: bool,
    /// `CONCURRENTLY`
    pub concurrently: bool,
    /// `USING`
    pub method: IndexMethod,
    /// Its key columns and expressions.
    pub keys: Vec<Ordered>,
    /// `INCLUDE`
    pub include: Vec<Name>,
    /// `WITH (...)`
    pub options: IndexOptions,
    /// `WHERE`
    pub predicate: Option<Expr>,
}

/// One action of `ALTER TABLE`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AlterTable {
    /// `SET (...)`
    SetOptions(TableOptions),
    /// `ALTER column SET STORAGE`
    SetStorage(Name, Storage),
    /// `ADD COLUMN`
    AddColumn(ColumnDef),
    /// `ADD PRIMARY KEY` or `ADD UNIQUE`
    AddKey(KeyConstraint),
}

/// What `DROP` removes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ObjectKind {
    /// `TABLE`
    Table,
    /// `INDEX`
    Index,
    /// `FUNCTION`
    Function,
}

/// A PL/pgSQL trigger function whose body only assigns to `NEW` and returns it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TriggerFunction {
    /// Its name.
    pub name: Name,
    /// `OR REPLACE`
    pub or_replace: bool,
    /// `NEW.column := value`, in order. The values may use the tables `new` and `old`.
    pub assignments: Vec<Assignment>,
}

/// An extension whose functions or operator classes are modelled. All count as installed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each variant is the extension of that name")]
pub enum Extension {
    Amcheck,
    BtreeGist,
    Pageinspect,
    PgVisibility,
}
