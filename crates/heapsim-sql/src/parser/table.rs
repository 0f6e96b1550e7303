//! `CREATE TABLE` and `ALTER TABLE`.

use heapsim_scenario::{
    AlterTable, ColumnDef, CreateTable, KeyConstraint, Name, Partitioning, SqlError, Statement, Storage,
};

use super::{Parse, Parser};
use crate::lexer::Kind;

const OTHER_CONSTRAINTS: [(&str, &str); 4] = [
    ("check", "CHECK constraints"),
    ("references", "foreign keys"),
    ("foreign", "foreign keys"),
    ("generated", "generated and identity columns"),
];

impl Parser<'_> {
    /// From after `CREATE TABLE`.
    pub(super) fn create_table(&mut self) -> Parse<Box<CreateTable>> {
        const FROM_QUERY: &str = "CREATE TABLE AS";
        let mut table =
            Box::new(CreateTable { if_not_exists: self.if_not_exists()?, ..CreateTable::default() });
        table.name = self.relation_name()?;
        if self.eat("partition of") {
            let parent = self.relation_name()?;
            if !self.eat("for values in") {
                return Err(self.refusal("partitions other than FOR VALUES IN"));
            }
            table.partitioning = Some(Partitioning::Of(parent, self.parenthesized_list(Self::expr)?));
            return self.table_storage(table);
        }
        self.refuse(&[("of", "typed tables")])?;
        self.refuse_any(&["as", "using", "with", "without", "on", "tablespace"], FROM_QUERY)?;
        self.expect("(")?;
        if self.at_name() && self.second().is_any(&[",", ")"]) {
            return Err(self.refusal("columns without a type (CREATE TABLE AS)"));
        }
        if !self.at(")") {
            self.list(|parser| {
                parser.refuse_any(&["like"], "CREATE TABLE with LIKE")?;
                match parser.table_constraint()? {
                    Some(key) => table.keys.push(key),
                    None => table.columns.push(parser.column(&table.name, &mut table.keys)?),
                }
                Ok(())
            })?;
        }
        self.expect(")")?;
        if self.eat("partition by list (") {
            table.partitioning = Some(Partitioning::ByList(self.name()?));
            self.refuse_any(&["(", ","], "partition keys other than one column")?;
            self.expect(")")?;
        }
        self.table_storage(table)
    }

    /// What follows the columns.
    fn table_storage(&mut self, mut table: Box<CreateTable>) -> Parse<Box<CreateTable>> {
        self.refuse(&[("inherits", "table inheritance"), ("partition", "partitioned tables")])?;
        if !self.eat("using heap") {
            self.refuse_any(&["using"], "table access methods other than heap")?;
        }
        if !self.begins("without oids")? && self.eat("with") {
            table.options = self.table_options()?;
        }
        self.refuse(&[("on", "temporary relations"), ("tablespace", "tablespaces")])?;
        Ok(table)
    }

    /// A column. The keys that are declared on it go to `keys`.
    fn column(&mut self, table: &str, keys: &mut Vec<KeyConstraint>) -> Parse<ColumnDef> {
        let mut column = ColumnDef::new(self.name()?, self.type_name()?);
        if self.eat("storage") && !self.eat("default") {
            column.storage = Some(self.storage()?);
        }
        self.refuse(&[("compression", "COMPRESSION"), ("options", "foreign tables")])?;
        let place = format!("column \"{}\" of table \"{table}\"", column.name);
        let (mut nullable, mut primary) = (false, false);
        loop {
            let token = self.peek();
            let name = self.clause("constraint", Self::name)?;
            self.refuse(&OTHER_CONSTRAINTS)?;
            self.refuse(&[("collate", "COLLATE"), ("no", "table inheritance")])?;
            self.refuse_constraint_attributes()?;
            if let Some(key) = self.key_kind(name.clone())? {
                self.refuse_index_parameters()?;
                primary |= key.primary;
                keys.push(KeyConstraint { columns: vec![column.name.clone()], ..key });
            } else if name.is_some() {
                self.refuse_any(&["not", "null", "default"], "names on constraints other than keys")?;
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
            if nullable && (column.not_null || primary) {
                self.reject_at(
                    token,
                    SqlError::new(format!("conflicting NULL/NOT NULL declarations for {place}")),
                );
            }
        }
    }

    fn storage(&mut self) -> Parse<Storage> {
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

    fn table_constraint(&mut self) -> Parse<Option<KeyConstraint>> {
        let name = self.clause("constraint", Self::name)?;
        let named = name.is_some();
        self.refuse(&[("check", "CHECK constraints"), ("foreign", "foreign keys")])?;
        self.refuse_any(&["not"], "NOT NULL as a table constraint")?;
        self.refuse_any(
            if named { &["exclude"] } else { &["exclude (", "exclude using"] },
            "exclusion constraints",
        )?;
        let Some(mut key) = self.key_kind(name)? else {
            return if named { Err(self.syntax_error()) } else { Ok(None) };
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
        Ok(Some(key))
    }

    fn refuse_index_parameters(&self) -> Parse<()> {
        self.refuse(&[("with", "storage parameters on a constraint"), ("using", "tablespaces")])
    }

    fn refuse_constraint_attributes(&self) -> Parse<()> {
        self.refuse_any(&["deferrable", "not deferrable", "initially"], "deferrable constraints")?;
        self.refuse_any(&["enforced", "not enforced"], "ENFORCED")
    }

    /// From after `ALTER`.
    pub(super) fn alter(&mut self) -> Parse<Statement> {
        if !self.eat("table") {
            return Err(self.refusal_of_word("ALTER"));
        }
        self.refuse(&[("if exists", "ALTER TABLE IF EXISTS"), ("all", "tablespaces")])?;
        let table = self.table_name(false)?;
        let actions = self.list(|parser| parser.alter_actions(&table))?;
        Ok(Statement::AlterTable { table, actions: actions.concat() })
    }

    /// One action as written, which is several when it adds a column with keys.
    fn alter_actions(&mut self, table: &str) -> Parse<Vec<AlterTable>> {
        if self.eat("set") {
            if !self.at("(") {
                return Err(self.refusal_of_word("ALTER TABLE .. SET"));
            }
            return Ok(vec![AlterTable::SetOptions(self.table_options()?)]);
        }
        if self.eat("alter") {
            return Ok(vec![self.alter_column()?]);
        }
        if !self.eat("add") {
            return Err(self.refusal_of_word("ALTER TABLE .."));
        }
        if !self.eat("column")
            && let Some(key) = self.table_constraint()?
        {
            return Ok(vec![AlterTable::AddKey(key)]);
        }
        self.refuse_any(&["if not"], "ADD COLUMN IF NOT EXISTS")?;
        let mut keys = Vec::new();
        let column = AlterTable::AddColumn(self.column(table, &mut keys)?);
        Ok(std::iter::once(column).chain(keys.into_iter().map(AlterTable::AddKey)).collect())
    }

    fn alter_column(&mut self) -> Parse<AlterTable> {
        self.refuse_any(&["constraint"], "ALTER CONSTRAINT")?;
        self.eat("column");
        if self.peek().kind == Kind::Number {
            return Err(self.refusal("ALTER COLUMN by number"));
        }
        let column = self.name()?;
        self.refuse(&[("set (", "column options"), ("set storage default", "SET STORAGE DEFAULT")])?;
        if !self.eat("set") {
            return Err(self.refusal_of_word("ALTER COLUMN .."));
        }
        if !self.eat("storage") {
            return Err(self.refusal_of_word("ALTER COLUMN .. SET"));
        }
        Ok(AlterTable::SetStorage(column, self.storage()?))
    }
}
