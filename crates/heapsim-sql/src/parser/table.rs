//! `CREATE TABLE`.

use heapsim_scenario::{
    ColumnDef, Command, ConstraintDef, Counter, CreateTable, Expr, KeyConstraint, Name, PartitionBound,
    Partitioning, Persistence, SqlError, Statement, Storage, Type,
};

use super::names::is_name;
use super::{Parse, Parser};

/// The constraints that are written among a table's columns.
#[derive(Default)]
pub(super) struct Constraints {
    pub(super) keys: Vec<KeyConstraint>,
    pub(super) others: Vec<ConstraintDef>,
}

#[rustfmt::skip]
const SERIALS: [(&str, Type); 6] = [
    ("smallserial", Type::Int2), ("serial2", Type::Int2), ("serial", Type::Int4), ("serial4", Type::Int4), ("bigserial", Type::Int8), ("serial8", Type::Int8),
];

impl Parser<'_> {
    /// From after `CREATE TABLE`.
    pub(super) fn create_table(&mut self, persistence: Persistence, if_not_exists: bool) -> Parse<Statement> {
        let mut table = Box::new(CreateTable {
            persistence,
            if_not_exists,
            name: self.relation_name()?,
            ..CreateTable::default()
        });
        self.refuse(&[("of", "typed tables")])?;
        if self.eat("partition of") {
            let parent = self.relation_name()?;
            self.refuse_any(&["("], "constraints of a partition")?;
            table.partitioning = Some(Partitioning::Of(parent, self.partition_bound()?));
            return self.table_storage(table).map(Statement::CreateTable);
        }
        if !self.at("(") || (is_name(self.second()) && self.after(self.second()).is_any(&[",", ")"])) {
            return self.create_table_as(table);
        }
        self.expect("(")?;
        let mut constraints = Constraints::default();
        if !self.at(")") {
            self.list(|parser| {
                parser.refuse_any(&["like"], "CREATE TABLE with LIKE")?;
                if !parser.table_constraint(&mut constraints)? {
                    table.columns.push(parser.column(&table.name, &mut constraints)?);
                }
                Ok(())
            })?;
        }
        self.expect(")")?;
        // A new table has no rows, and so its constraints are valid.
        constraints.others.iter_mut().for_each(|it| it.skips_validation = false);
        (table.keys, table.constraints) = (constraints.keys, constraints.others);
        let by_range = self.eat("partition by range (");
        if by_range || self.eat("partition by list (") {
            let is_column = self.at_name() && self.second().is(")");
            if !is_column {
                return Err(self.refusal("partition keys other than one column"));
            }
            table.partitioning =
                Some(if by_range { Partitioning::ByRange } else { Partitioning::ByList }(self.name()?));
            self.expect(")")?;
        }
        self.table_storage(table).map(Statement::CreateTable)
    }

    fn create_table_as(&mut self, table: Box<CreateTable>) -> Parse<Statement> {
        let columns = if self.at("(") { self.parenthesized_list(Self::name)? } else { Vec::new() };
        let table = *self.table_storage(table)?;
        self.expect("as")?;
        self.refuse_any(&["execute"], "CREATE TABLE AS EXECUTE")?;
        let query = *self.query()?;
        let with_data = self.eat("with data") || !self.begins("with no data")?;
        Ok(self.utility(Command::CreateTableAs { table, columns, query, with_data }))
    }

    pub(super) fn partition_bound(&mut self) -> Parse<PartitionBound<Expr>> {
        if self.eat("default") {
            return Ok(PartitionBound::Default);
        }
        self.expect("for values")?;
        self.refuse_any(&["with"], "hash partitions")?;
        if self.eat("in") {
            return self.parenthesized_list(Self::expr).map(PartitionBound::List);
        }
        let mut end = |word, open, other| {
            self.expect(word)?;
            self.refuse_any(&[other], "a range that starts at MAXVALUE or ends at MINVALUE")?;
            let value = if self.eat(open) { None } else { Some(self.expr()?) };
            self.refuse_any(&[","], "partition keys other than one column")?;
            self.expect(")").map(|()| value)
        };
        Ok(PartitionBound::Range(
            end("from (", "minvalue", "maxvalue")?,
            end("to (", "maxvalue", "minvalue")?,
        ))
    }

    /// What follows the columns.
    fn table_storage(&mut self, mut table: Box<CreateTable>) -> Parse<Box<CreateTable>> {
        self.refuse(&[
            ("inherits", "table inheritance"),
            ("partition", "hash partitions, and partitions of partitions"),
        ])?;
        if !self.eat("using heap") {
            self.refuse_any(&["using"], "table access methods other than heap")?;
        }
        if !self.begins("without oids")? && self.eat("with") {
            table.options = self.table_options()?;
        }
        if table.persistence == Persistence::Temporary {
            self.eat("on commit preserve rows");
        }
        self.refuse(&[("on", "ON COMMIT"), ("tablespace", "tablespaces")])?;
        Ok(table)
    }

    /// A column. The constraints that are declared on it go to `constraints`.
    pub(super) fn column(&mut self, table: &str, constraints: &mut Constraints) -> Parse<ColumnDef> {
        let name = self.name()?;
        let mut column = match SERIALS.iter().find(|it| self.eat(it.0)) {
            Some(&(_, ty)) => ColumnDef { counter: Some(Counter::Serial), ..ColumnDef::new(name, ty) },
            None => ColumnDef::new(name, self.type_name()?),
        };
        if self.eat("storage") && !self.eat("default") {
            column.storage = Some(self.storage()?);
        }
        self.refuse(&[("compression", "COMPRESSION"), ("options", "foreign tables")])?;
        let place = format!("column \"{}\" of table \"{table}\"", column.name);
        let (mut nullable, mut primary) = (false, false);
        loop {
            let token = self.peek();
            let name = self.clause("constraint", Self::name)?;

            self.refuse(&[("collate", "COLLATE"), ("no", "table inheritance")])?;
            self.refuse_constraint_attributes()?;
            if let Some(key) = self.key_kind(name.clone())? {
                self.refuse_index_parameters()?;
                primary |= key.primary;
                constraints.keys.push(KeyConstraint { columns: vec![column.name.clone()], ..key });
            } else if let Some(requirement) = self.requirement(Some(&column.name))? {
                constraints.others.push(ConstraintDef { name, requirement, skips_validation: false });
            } else if self.at("generated") {
                column.counter = Some(self.identity()?);
                self.refuse_any(&["("], "options of an identity column")?;
            } else if name.is_some() && !self.at("not null") {
                self.refuse_any(&["not", "null", "default"], "names on defaults")?;
                return Err(self.syntax_error());
            } else if self.begins("not null")? {
                column.not_null = true;
            } else if self.eat("null") {
                nullable = true;
            } else if !self.eat("default") {
                return Ok(column);
            } else if column.default.replace(self.restricted_expr()?).is_some() {
                self.reject_at(
                    token,
                    SqlError::new(format!("multiple default values specified for {place}")),
                );
            }
            if column.counter.is_some() && (nullable || column.default.is_some()) {
                return Err(self.refusal_at(token, "a default or NULL on a serial or identity column"));
            }
            if nullable && (column.not_null || primary) {
                self.reject_at(
                    token,
                    SqlError::new(format!("conflicting NULL/NOT NULL declarations for {place}")),
                );
            }
        }
    }

    pub(super) fn storage(&mut self) -> Parse<Storage> {
        let name = self.name()?;
        Ok(match name.to_ascii_lowercase().as_str() {
            "plain" => Storage::Plain,
            "external" => Storage::External,
            "extended" => Storage::Extended,
            "main" => Storage::Main,
            _ => {
                self.reject(SqlError::new(format!("invalid storage type \"{name}\"")));
                Storage::Plain
            }
        })
    }

    /// `PRIMARY KEY` or `UNIQUE`, if one is next, as a key without columns.
    fn key_kind(&mut self, name: Option<Name>) -> Parse<Option<KeyConstraint>> {
        let primary = self.begins("primary key")?;
        if !primary {
            if !self.eat("unique") {
                return Ok(None);
            }
            self.nulls_distinct()?;
        }
        Ok(Some(KeyConstraint { name, primary, ..KeyConstraint::default() }))
    }

    /// Adds the constraint that is next to `constraints`, and says whether one is.
    pub(super) fn table_constraint(&mut self, constraints: &mut Constraints) -> Parse<bool> {
        let name = self.clause("constraint", Self::name)?;
        let named = name.is_some();
        if let Some(requirement) = self.requirement(None)? {
            self.refuse_constraint_attributes()?;
            constraints.others.push(ConstraintDef {
                name,
                requirement,
                skips_validation: self.eat("not valid"),
            });
            self.refuse_any(&["no"], "table inheritance")?;
            return self.refuse_constraint_attributes().map(|()| true);
        }
        self.refuse_any(&["not"], "NOT NULL as a table constraint")?;
        self.refuse_any(
            if named { &["exclude"] } else { &["exclude (", "exclude using"] },
            "exclusion constraints",
        )?;
        let Some(mut key) = self.key_kind(name)? else {
            return if named { Err(self.syntax_error()) } else { Ok(false) };
        };
        self.refuse_any(&["using"], "constraints on an existing index")?;
        key.columns = self.parenthesized_list(|parser| {
            let column = parser.name()?;
            parser.refuse_any(&["without"], "WITHOUT OVERLAPS")?;
            Ok(column)
        })?;
        if self.eat("include") {
            key.include = self.parenthesized_list(Self::name)?;
        }
        self.refuse_index_parameters()?;
        self.refuse_constraint_attributes()?;
        self.refuse_any(&["not", "no"], "NOT VALID and NO INHERIT")?;
        constraints.keys.push(key);
        Ok(true)
    }

    fn refuse_index_parameters(&self) -> Parse<()> {
        self.refuse(&[("with", "storage parameters on a constraint"), ("using", "tablespaces")])
    }

    pub(super) fn refuse_constraint_attributes(&self) -> Parse<()> {
        self.refuse_any(&["deferrable", "not deferrable", "initially"], "deferrable constraints")?;
        self.refuse_any(&["enforced", "not enforced"], "ENFORCED")
    }
}
