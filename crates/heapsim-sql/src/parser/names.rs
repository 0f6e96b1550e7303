//! Names of columns, relations and other objects, and string constants.

use heapsim_scenario::{Name, SYSTEM_VIEWS};

use super::{Parse, Parser, Refusal, Stop};
use crate::keywords::{self, Class};
use crate::lexer::{Kind, Token};
use crate::{InputErrorKind, literal};

/// Where the token may serve as a name, if it is a word or a quoted name at all.
pub(super) fn class_of(token: Token) -> Option<Class> {
    match token.kind {
        Kind::Word => Some(keywords::class(token.text)),
        Kind::QuotedName => Some(Class::Free),
        _ => None,
    }
}

/// Whether the token can name a column or a table.
pub(super) fn is_name(token: Token) -> bool {
    matches!(class_of(token), Some(Class::Free | Class::ColumnName))
}

impl Parser<'_> {
    pub(super) fn at_name(&self) -> bool {
        is_name(self.peek())
    }

    /// A name where reserved words are not allowed.
    pub(super) fn name(&mut self) -> Parse<Name> {
        if self.at_name() { self.label() } else { Err(self.syntax_error()) }
    }

    /// A name where any word will do.
    pub(super) fn label(&mut self) -> Parse<Name> {
        let token = self.peek();
        if !matches!(token.kind, Kind::Word | Kind::QuotedName) || self.at_compound_keyword() {
            return Err(self.syntax_error());
        }
        // PostgreSQL would take these for letters and report a missing column, which hides the cause.
        if token.text.starts_with(['‘', '’', '“', '”', '„']) {
            let message =
                "typographic quotation marks, as a word processor writes them; use ' or \"".to_owned();
            let refusal = Refusal { offset: token.start, kind: InputErrorKind::Malformed, message };
            return Err(Stop::Refused(Box::new(refusal)));
        }
        Ok(literal::name(&self.advance()))
    }

    /// PostgreSQL's lexer joins these pairs, so that their first word cannot be a name.
    fn at_compound_keyword(&self) -> bool {
        let pairs: [(&str, &[&str]); 4] = [
            ("not", &["between", "in", "like", "ilike", "similar"]),
            ("nulls", &["first", "last"]),
            ("with", &["time", "ordinality"]),
            ("without", &["time"]),
        ];
        pairs.iter().any(|(first, seconds)| self.at(first) && self.second().is_any(seconds))
    }

    /// A name that may have a schema before it.
    pub(super) fn object_name(&mut self) -> Parse<Name> {
        let first = self.peek();
        let name = self.name()?;
        if !self.eat(".") {
            self.refuse_any(&["["], "subscripts on a relation")?;
            return Ok(name);
        }
        self.refuse_any(&["*"], "* in a relation's name")?;
        let inner = self.label()?;
        self.check_schema(first, &name)?;
        Ok(inner)
    }

    /// The name of a function, outside an expression.
    pub(super) fn function_name_alone(&mut self) -> Parse<Name> {
        match class_of(self.peek()) {
            Some(Class::FunctionName) => self.label(),
            Some(Class::ColumnName) if self.second().is("(") => Err(self.refusal_of_word("a function named")),
            _ => self.object_name(),
        }
    }

    /// Refuses any qualifier but `public` and the system's own, and a further part after it.
    pub(super) fn check_schema(&self, token: Token, schema: &str) -> Parse<()> {
        if !["public", "pg_catalog", "pg_toast", "pg_temp"].contains(&schema) || self.at(".") {
            return Err(self.refusal_at(token, format!("schemas other than public ({schema})")));
        }
        Ok(())
    }

    /// The name of a table or an index.
    pub(super) fn relation_name(&mut self) -> Parse<Name> {
        let token = self.peek();
        let name = self.object_name()?;
        self.check_relation(token, &name, false)?;
        Ok(name)
    }

    /// Refuses system catalogs. Some are modelled, but only for `reading`.
    pub(super) fn check_relation(&self, token: Token, name: &str, reading: bool) -> Parse<()> {
        if name.starts_with("pg_")
            && !name.starts_with("pg_toast_")
            && !(reading && SYSTEM_VIEWS.contains(&name))
        {
            return Err(self.refusal_at(token, format!("system catalogs ({name})")));
        }
        Ok(())
    }

    /// A table, perhaps with `ONLY` or `*`, which are passed over.
    pub(super) fn table_name(&mut self, reading: bool) -> Parse<Name> {
        let only = self.eat("only");
        let parenthesized = only && self.eat("(");
        let token = self.peek();
        let name = self.object_name()?;
        self.check_relation(token, &name, reading)?;
        if parenthesized {
            self.expect(")")?;
        } else if !only {
            self.eat("*");
        }
        Ok(name)
    }

    /// The same in a query or a write, where `ONLY` would leave out a table's partitions.
    pub(super) fn table_with_partitions(&mut self, reading: bool) -> Parse<Name> {
        if self.declared.has_partitions() {
            self.refuse_any(&["only"], "ONLY, in a file that has partitions")?;
        }
        self.table_name(reading)
    }

    pub(super) fn string(&mut self) -> Parse<String> {
        let token = self.peek();
        if token.kind != Kind::String {
            return Err(self.syntax_error());
        }
        let value = literal::string(token.text)
            .ok_or_else(|| self.refusal("escapes that do not spell UTF-8 text"))?;
        self.advance();
        Ok(value)
    }
}
