//! Sequences, views and comments.

use heapsim_scenario::{Command, SequenceOptions, Statement};

use super::Parse;
use super::cursor::Parser;
use crate::lexer::Kind;

impl Parser<'_> {
    pub(super) fn create_sequence(&mut self) -> Parse<Statement> {
        let (if_not_exists, name) = (self.if_not_exists()?, self.relation_name()?);
        let options = self.sequence_options()?;
        Ok(self.utility(Command::CreateSequence { name, if_not_exists, options }))
    }

    fn big_integer(&mut self) -> Parse<i64> {
        let first = self.peek();
        self.argument()?.text.parse().map_err(|_| self.refusal_at(first, "this value for a sequence"))
    }

    pub(super) fn sequence_options(&mut self) -> Parse<SequenceOptions> {
        let mut options = SequenceOptions::default();
        while !self.at_end() && !self.at(")") {
            if self.eat("as") {
                options.ty = Some(self.type_name()?);
            } else if self.eat_any(&["increment by", "increment"]) {
                options.increment = Some(self.big_integer()?);
            } else if self.eat_any(&["start with", "start"]) {
                options.start = Some(self.big_integer()?);
            } else if self.eat("minvalue") {
                options.min = Some(self.big_integer()?);
            } else if self.eat("maxvalue") {
                options.max = Some(self.big_integer()?);
            } else if self.eat("restart") {
                let has_value = self.eat("with") || self.peek().kind == Kind::Number || self.at("-");
                options.restart = Some(has_value.then(|| self.big_integer()).transpose()?);
            } else if self.at("cycle") || self.at("no cycle") {
                options.cycle = Some(!self.eat("no"));
                self.advance();
            } else if self.eat("owned by") {
                self.refuse_any(&["none"], "OWNED BY NONE")?;
                self.eat("public .");
                let table = self.name()?;
                self.expect(".")?;
                options.owned_by = Some((table, self.label()?));
            } else if !self.eat_any(&["no minvalue", "no maxvalue", "cache 1"]) {
                return Err(self.refusal_of_word("sequences with"));
            }
        }
        Ok(options)
    }

    pub(super) fn create_view(&mut self, or_replace: bool) -> Parse<Statement> {
        let name = self.relation_name()?;
        let columns = if self.at("(") { self.parenthesized_list(Self::name)? } else { Vec::new() };
        self.refuse_any(&["with"], "options of a view")?;
        self.expect("as")?;
        let query = *self.query()?;
        self.refuse_any(&["with"], "WITH CHECK OPTION")?;
        Ok(self.utility(Command::CreateView { name, or_replace, columns, query }))
    }

    /// Takes the rest of a statement that only writes what nothing here reads. The object that it names is not looked up.
    pub(super) fn annotation(&mut self) -> Parse<Statement> {
        while !self.at_end() {
            if matches!(self.peek().kind, Kind::Broken(_)) {
                return Err(self.syntax_error());
            }
            self.advance();
        }
        Ok(self.utility(Command::Annotate))
    }

    pub(super) fn comment(&mut self) -> Parse<Statement> {
        self.expect("on")?;
        self.annotation()
    }
}
