//! Triggers.

use heapsim_scenario::{Command, Operation, Statement, TriggerDef};

use super::Parse;
use super::cursor::Parser;

impl Parser<'_> {
    /// From after `CREATE TRIGGER`.
    pub(super) fn create_trigger(&mut self) -> Parse<Statement> {
        let name = self.name()?;
        self.refuse_any(&["instead"], "INSTEAD OF triggers")?;
        let is_before = self.eat("before") || self.expect("after").map(|()| false)?;
        let mut operations = Vec::new();
        while operations.is_empty() || self.eat("or") {
            self.refuse(&[("truncate", "TRUNCATE triggers"), ("update of", "triggers on some columns")])?;
            let kinds =
                [("insert", Operation::Insert), ("update", Operation::Update), ("delete", Operation::Delete)];
            operations
                .push(kinds.into_iter().find(|it| self.eat(it.0)).ok_or_else(|| self.syntax_error())?.1);
        }
        self.expect("on")?;
        let table = self.relation_name()?;
        self.refuse_any(&["referencing"], "transition tables")?;
        let for_each_row = self.eat_any(&["for each row", "for row"]);
        if !for_each_row {
            self.eat_any(&["for each statement", "for statement"]);
        }
        let when = self.clause("when", Self::parenthesized)?;
        self.expect("execute")?;
        if !self.eat("procedure") {
            self.expect("function")?;
        }
        let (first, function) = (self.peek(), self.function_name_alone()?);
        if ["suppress_redundant_updates_trigger", "tsvector_update_trigger"].contains(&function.as_str()) {
            return Err(self.refusal_at(first, format!("function {function}")));
        }
        self.require(&["( )"], "trigger arguments")?;
        if is_before && for_each_row && operations == [Operation::Update] && when.is_none() {
            return Ok(Statement::CreateTrigger { name, table, function });
        }
        Ok(self.utility(Command::CreateTrigger {
            table,
            trigger: TriggerDef { name, is_before, operations, for_each_row, when, function },
        }))
    }

    pub(super) fn drop_trigger(&mut self) -> Parse<Statement> {
        let (if_exists, name) = (self.eat("if exists"), self.name()?);
        self.expect("on")?;
        let table = self.relation_name()?;
        self.cascade();
        Ok(self.utility(Command::DropTrigger { table, name, if_exists }))
    }
}
