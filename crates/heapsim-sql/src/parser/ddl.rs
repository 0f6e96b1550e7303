//! `CREATE`, `DROP` and `TRUNCATE`, each from after its first word, and indexes.

use heapsim_scenario::{
    Command, CreateIndex, Expr, Extension, IndexMethod, Name, ObjectKind, Persistence, SqlError, Statement,
};

use super::names::{class_of, is_name};
use super::{Parse, Parser};
use crate::keywords::Class;

impl Parser<'_> {
    pub(super) fn create(&mut self) -> Parse<Statement> {
        let is_temporary = self.eat_any(&["temp", "temporary", "local temp", "local temporary"]);
        let persistence = match is_temporary {
            true => Persistence::Temporary,
            false if self.eat("unlogged") => Persistence::Unlogged,
            false => Persistence::Permanent,
        };
        if persistence != Persistence::Permanent && !self.at("table") {
            return Err(self.refusal_of_word("a temporary or unlogged"));
        }
        let first = self.peek();
        let (statement, if_not_exists) = if self.eat("table") {
            let if_not_exists = self.if_not_exists()?;
            (self.create_table(persistence, if_not_exists)?, if_not_exists)
        } else if self.at("index") || self.at("unique") {
            let index = self.create_index()?;
            let if_not_exists = index.if_not_exists;
            (Statement::CreateIndex(index), if_not_exists)
        } else {
            return self.create_other();
        };
        // Whether such a statement fails depends on whether the relation exists.
        if if_not_exists && let Some(rejection) = &self.rejection {
            let feature = format!("IF NOT EXISTS with a faulty definition ({})", rejection.error);
            return Err(self.refusal_at(first, feature));
        }
        Ok(statement)
    }

    fn create_other(&mut self) -> Parse<Statement> {
        if self.eat("extension") {
            return self.create_extension();
        }
        if self.eat("trigger") {
            return self.create_trigger();
        }
        if self.eat("sequence") {
            return self.create_sequence();
        }
        let or_replace = self.begins("or replace")?;
        if self.eat("view") {
            return self.create_view(or_replace);
        }
        if self.peek().is_any(&["function", "procedure"]) {
            return self.create_routine(or_replace);
        }
        Err(self.refusal_of_word(if or_replace { "CREATE OR REPLACE" } else { "CREATE" }))
    }

    /// `if` is not reserved, so alone it is a name.
    pub(super) fn if_not_exists(&mut self) -> Parse<bool> {
        Ok(self.at("if not") && self.begins("if not exists")?)
    }

    fn extension(&mut self) -> Parse<Extension> {
        let token = self.peek();
        Ok(match self.name()?.as_str() {
            "amcheck" => Extension::Amcheck,
            "btree_gist" => Extension::BtreeGist,
            "pageinspect" => Extension::Pageinspect,
            "pg_freespacemap" => Extension::PgFreespacemap,
            "pg_visibility" => Extension::PgVisibility,
            "pgstattuple" => Extension::Pgstattuple,
            other => return Err(self.refusal_at(token, format!("extension {other}"))),
        })
    }

    fn create_extension(&mut self) -> Parse<Statement> {
        let if_not_exists = self.if_not_exists()?;
        let extension = self.extension()?;
        self.eat("with");
        self.eat("schema public");
        if self.peek().is_any(&["schema", "version", "from", "cascade"]) {
            return Err(self.refusal_of_word("CREATE EXTENSION with"));
        }
        Ok(Statement::CreateExtension { extension, if_not_exists })
    }

    fn create_index(&mut self) -> Parse<Box<CreateIndex>> {
        let mut index = Box::new(CreateIndex { unique: self.eat("unique"), ..CreateIndex::default() });
        self.expect("index")?;
        index.concurrently = self.eat("concurrently");
        index.if_not_exists = self.if_not_exists()?;
        if index.if_not_exists || !self.at("on") {
            let token = self.peek();
            let name = self.name()?;
            self.check_relation(token, &name, false)?;
            index.name = Some(name);
        }
        self.expect("on")?;
        index.table = self.table_with_partitions(false)?;
        index.method = self.clause("using", Self::index_method)?.unwrap_or_default();
        let method = index.method;
        index.keys = self.parenthesized_list(|parser| {
            let expr = parser.index_expr()?;
            // A key does not record that the default was spelt out, which only a btree allows.
            let spelt = [("asc", "ASC/DESC"), ("nulls last", "NULLS FIRST/LAST")]
                .into_iter()
                .find(|it| parser.at(it.0));
            if let Some((_, options)) = spelt.filter(|_| method != IndexMethod::Btree) {
                let message =
                    format!("access method \"{}\" does not support {options} options", method.name());
                parser.reject(SqlError::new(message));
            }
            Ok(parser.direction(expr))
        })?;
        if self.eat("include") {
            index.include = self.parenthesized_list(Self::included_column)?;
        }
        self.nulls_distinct()?;
        if self.eat("with") {
            index.options = self.index_options(index.method)?;
        }
        self.refuse_any(&["tablespace"], "tablespaces")?;
        index.predicate = self.clause("where", Self::expr)?;
        Ok(index)
    }

    /// `NULLS DISTINCT` only spells out the default.
    pub(super) fn nulls_distinct(&mut self) -> Parse<()> {
        self.refuse_any(&["nulls not"], "NULLS NOT DISTINCT")?;
        self.begins("nulls distinct").map(drop)
    }

    fn index_method(&mut self) -> Parse<IndexMethod> {
        let token = self.peek();
        Ok(match self.name()?.as_str() {
            "btree" => IndexMethod::Btree,
            "hash" => IndexMethod::Hash,
            "gin" => IndexMethod::Gin,
            "gist" => IndexMethod::Gist,
            "brin" => IndexMethod::Brin,
            other => return Err(self.refusal_at(token, format!("index method {other}"))),
        })
    }

    /// A column, a call, or an expression in parentheses.
    pub(super) fn index_expr(&mut self) -> Parse<Expr> {
        let first = self.peek();
        let expr = if self.eat("(") {
            let expr = self.expr()?;
            self.expect(")")?;
            expr
        } else if is_name(first) && !self.second().is_any(&["(", ".", "["]) {
            Expr::column(self.name()?)
        } else if self.at("cast")
            || (class_of(first).is_some_and(|it| it != Class::Reserved) && self.second().is("("))
        {
            self.index_call()?
        } else if class_of(first).is_some() {
            return Err(self.refusal_of_word("index keys that start with"));
        } else {
            return Err(self.syntax_error());
        };
        self.refuse_any(&["collate"], "COLLATE")?;
        if self.at_name() && !self.at("nulls first") && !self.at("nulls last") {
            return Err(self.refusal("operator classes"));
        }
        Ok(expr)
    }

    fn included_column(&mut self) -> Parse<Name> {
        let first = self.peek();
        match self.index_expr()? {
            Expr::Column { table: None, name } if !self.peek().is_any(&["asc", "desc", "nulls"]) => Ok(name),
            _ => Err(self.refusal_at(first, "anything but plain columns in INCLUDE")),
        }
    }

    pub(super) fn drop(&mut self) -> Parse<Statement> {
        if self.eat("index concurrently") {
            let if_exists = self.eat("if exists");
            let name = self.relation_name()?;
            self.refuse_any(&[",", "cascade"], "DROP INDEX CONCURRENTLY of more than one index")?;
            self.eat("restrict");
            return Ok(self.utility(Command::DropIndexConcurrently { name, if_exists }));
        }
        if self.eat("trigger") {
            return self.drop_trigger();
        }
        if self.eat_any(&["function", "procedure", "routine"]) {
            return self.drop_routines();
        }
        let kinds = [
            ("table", ObjectKind::Table),
            ("index", ObjectKind::Index),
            ("view", ObjectKind::View),
            ("sequence", ObjectKind::Sequence),
            ("extension", ObjectKind::Extension),
        ];
        let Some((_, kind)) = kinds.into_iter().find(|(word, _)| self.eat(word)) else {
            return Err(self.refusal_of_word("DROP"));
        };
        let if_exists = self.eat("if exists");
        let names = self.list(|parser| {
            if kind == ObjectKind::Extension {
                parser.extension().map(|it| it.name().into())
            } else {
                parser.relation_name()
            }
        })?;
        Ok(Statement::Drop { kind, names, if_exists, cascade: self.cascade() })
    }

    pub(super) fn cascade(&mut self) -> bool {
        !self.eat("restrict") && self.eat("cascade")
    }

    pub(super) fn truncate(&mut self) -> Parse<Statement> {
        self.eat("table");
        let tables = self.list(|parser| parser.table_with_partitions(false))?;
        // With no sequences and no foreign keys, these clauses have nothing to act on.
        if self.declared.has_sequences() {
            self.refuse_any(&["restart"], "TRUNCATE with RESTART IDENTITY")?;
        }
        if self.eat_any(&["restart", "continue"]) {
            self.expect("identity")?;
        }
        if self.declared.has_foreign_keys() {
            self.refuse_any(&["cascade"], "TRUNCATE with CASCADE")?;
        }
        self.cascade();
        Ok(Statement::Truncate(tables))
    }
}
