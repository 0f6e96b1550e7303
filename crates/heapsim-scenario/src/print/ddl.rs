//! Printing the statements that define tables, indexes and triggers.

use std::fmt::{self, Display, Formatter};

use super::dml::{direction, index_key};
use super::{Ident, clause, commas, name_list, on_off, when};
use crate::{
    AlterTable, ColumnDef, CreateIndex, CreateTable, Expr, Extension, IndexMethod, IndexOptions,
    KeyConstraint, ObjectKind, Storage, TableOptions, TriggerFunction,
};

impl Storage {
    /// Its keyword, such as `EXTERNAL`.
    pub fn sql(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::External => "EXTERNAL",
            Self::Extended => "EXTENDED",
            Self::Main => "MAIN",
        }
    }
}

impl IndexMethod {
    /// Its name in `USING`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Btree => "btree",
            Self::Hash => "hash",
            Self::Gin => "gin",
            Self::Gist => "gist",
            Self::Brin => "brin",
        }
    }
}

impl Extension {
    /// Its name in `CREATE EXTENSION`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Amcheck => "amcheck",
            Self::BtreeGist => "btree_gist",
            Self::Pageinspect => "pageinspect",
            Self::PgVisibility => "pg_visibility",
        }
    }
}

impl ObjectKind {
    /// Its keyword, such as `TABLE`.
    pub fn sql(self) -> &'static str {
        match self {
            Self::Table => "TABLE",
            Self::Index => "INDEX",
            Self::Function => "FUNCTION",
        }
    }
}

fn option(name: &str, value: Option<impl Display>) -> Option<String> {
    value.map(|value| format!("{name} = {value}"))
}

fn write_options(f: &mut Formatter<'_>, prefix: &str, options: &[Option<String>]) -> fmt::Result {
    if options.iter().all(Option::is_none) {
        return Ok(());
    }
    write!(f, "{prefix} ({})", commas(options.iter().flatten()))
}

fn table_options(options: TableOptions) -> [Option<String>; 5] {
    [
        option("fillfactor", options.fillfactor),
        option("autovacuum_enabled", options.autovacuum_enabled.map(on_off)),
        option("vacuum_index_cleanup", options.vacuum_index_cleanup.map(|cleanup| cleanup.sql())),
        option("vacuum_truncate", options.vacuum_truncate.map(on_off)),
        option("user_catalog_table", options.user_catalog_table.map(on_off)),
    ]
}

fn index_options(options: IndexOptions) -> [Option<String>; 4] {
    [
        option("fillfactor", options.fillfactor),
        option("deduplicate_items", options.deduplicate_items.map(on_off)),
        option("fastupdate", options.fastupdate.map(on_off)),
        option("pages_per_range", options.pages_per_range),
    ]
}

fn key_kind(key: &KeyConstraint) -> &'static str {
    if key.primary { "PRIMARY KEY" } else { "UNIQUE" }
}

impl Display for KeyConstraint {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.name {
            write!(f, "CONSTRAINT {} ", Ident(name))?;
        }
        f.write_str(key_kind(self))?;
        name_list(f, " ", &self.columns)?;
        name_list(f, " INCLUDE ", &self.include)
    }
}

impl Display for ColumnDef {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", Ident(&self.name), self.ty)?;
        clause(f, " STORAGE ", self.storage.map(Storage::sql))?;
        f.write_str(when(self.not_null, " NOT NULL"))?;
        match &self.default {
            None => Ok(()),
            Some(default @ (Expr::Literal(_) | Expr::Call(_))) => write!(f, " DEFAULT {default}"),
            // The grammar allows only some operators here.
            Some(default) => write!(f, " DEFAULT ({default})"),
        }
    }
}

impl Display for CreateTable {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "CREATE TABLE {}{} ", when(self.if_not_exists, "IF NOT EXISTS "), Ident(&self.name))?;
        if let Some(crate::Partitioning::Of(parent, values)) = &self.partitioning {
            let values: Vec<_> = values.iter().map(ToString::to_string).collect();
            write!(f, "PARTITION OF {} FOR VALUES IN ({})", Ident(parent), values.join(", "))?;
            return write_options(f, " WITH", &table_options(self.options));
        }
        f.write_str("(")?;
        // Only the next key may go on a column, because the order of keys is the order of their indexes.
        let mut keys = self.keys.iter().peekable();
        let mut separator = "";
        for column in &self.columns {
            write!(f, "{separator}{column}")?;
            let fits = |key: &&KeyConstraint| {
                key.name.is_none() && key.include.is_empty() && key.columns == [column.name.as_str()]
            };
            clause(f, " ", keys.next_if(fits).map(key_kind))?;
            separator = ", ";
        }
        for key in keys {
            write!(f, "{separator}{key}")?;
            separator = ", ";
        }
        f.write_str(")")?;
        if let Some(crate::Partitioning::ByList(column)) = &self.partitioning {
            write!(f, " PARTITION BY LIST ({})", Ident(column))?;
        }
        write_options(f, " WITH", &table_options(self.options))
    }
}

impl Display for CreateIndex {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "CREATE {}INDEX{}",
            when(self.unique, "UNIQUE "),
            when(self.concurrently, " CONCURRENTLY")
        )?;
        f.write_str(when(self.if_not_exists, " IF NOT EXISTS"))?;
        clause(f, " ", self.name.as_deref().map(Ident))?;
        write!(f, " ON {}", Ident(&self.table))?;
        clause(f, " USING ", (self.method != IndexMethod::Btree).then(|| self.method.name()))?;
        let keys = self.keys.iter().map(|key| format!("{}{}", index_key(&key.expr), direction(key)));
        write!(f, " ({})", commas(keys))?;
        name_list(f, " INCLUDE ", &self.include)?;
        write_options(f, " WITH", &index_options(self.options))?;
        clause(f, " WHERE ", self.predicate.as_ref())
    }
}

impl Display for AlterTable {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::SetOptions(options) => write_options(f, "SET", &table_options(*options)),
            Self::SetStorage(column, storage) => {
                write!(f, "ALTER COLUMN {} SET STORAGE {}", Ident(column), storage.sql())
            }
            Self::AddColumn(column) => write!(f, "ADD COLUMN {column}"),
            Self::AddKey(key) => write!(f, "ADD {key}"),
        }
    }
}

impl Display for TriggerFunction {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let assignments = self.assignments.iter();
        let body: String =
            assignments.map(|it| format!("NEW.{} := {}; ", Ident(&it.column), it.value)).collect();
        let mut tag = String::new();
        while body.contains(&format!("${tag}$")) {
            tag.push('x');
        }
        write!(f, "CREATE {}FUNCTION {}()", when(self.or_replace, "OR REPLACE "), Ident(&self.name))?;
        write!(f, " RETURNS trigger LANGUAGE plpgsql AS ${tag}$ BEGIN {body}RETURN NEW; END ${tag}$")
    }
}
