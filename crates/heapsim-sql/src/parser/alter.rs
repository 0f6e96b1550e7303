//! `ALTER`.

use heapsim_scenario::{AlterTable, Command, SequenceOptions, Statement};

use super::Parse;
use super::cursor::{Parser, ends_statement};
use super::table::Constraints;
use crate::lexer::Kind;

impl Parser<'_> {
    /// From after `ALTER`.
    pub(super) fn alter(&mut self) -> Parse<Statement> {
        let kind = self.peek();
        if !self.eat_any(&["table", "sequence", "view", "function", "procedure"]) {
            return Err(self.refusal_of_word("ALTER"));
        }
        self.refuse(&[("if exists", "ALTER with IF EXISTS"), ("all", "tablespaces")])?;
        let is_only = self.at("only");
        let table = if kind.is_any(&["function", "procedure"]) {
            self.routine_signature()?.0
        } else {
            self.table_name(false)?
        };
        if self.at("owner to") && ends_statement(self.after(self.after(self.second()))) {
            return self.annotation();
        }
        if kind.is("sequence") {
            let options = self.sequence_options()?;
            return Ok(self.utility(Command::AlterSequence { name: table, options }));
        }
        if !kind.is("table") {
            return Err(self.refusal_at(kind, format!("ALTER {}", kind.text.to_ascii_uppercase())));
        }
        let actions = self.list(|parser| parser.alter_actions(&table))?.concat();
        if is_only
            && self.declared.has_partitions()
            && !matches!(actions[..], [AlterTable::AttachPartition(..)])
        {
            return Err(self.refusal_at(kind, "ONLY, in a file that has partitions"));
        }
        Ok(Statement::AlterTable { table, actions })
    }

    /// The actions that start with neither `SET`, `ALTER` nor `ADD`.
    fn other_action(&mut self) -> Parse<AlterTable> {
        Ok(if self.begins("validate constraint")? {
            AlterTable::ValidateConstraint(self.name()?)
        } else if self.begins("cluster on")? {
            AlterTable::ClusterOn(self.name()?)
        } else if self.eat("rename to") {
            AlterTable::Rename(self.name()?)
        } else if self.begins("attach partition")? {
            AlterTable::AttachPartition(self.relation_name()?, self.partition_bound()?)
        } else if self.at("enable trigger") || self.at("disable trigger") {
            let enables = self.advance().is("enable");
            self.advance();
            self.refuse_any(&["all", "user"], "enabling or disabling several triggers")?;
            AlterTable::EnableTrigger(self.name()?, enables)
        } else if self.eat("drop") {
            let is_constraint = !self.eat("column") && self.eat("constraint");
            let (if_exists, name) = (self.eat("if exists"), self.name()?);
            self.refuse_any(&["cascade"], "ALTER TABLE .. DROP with CASCADE")?;
            self.eat("restrict");
            if is_constraint {
                AlterTable::DropConstraint(name, if_exists)
            } else {
                AlterTable::DropColumn(name, if_exists)
            }
        } else {
            return Err(self.refusal_of_word("ALTER TABLE .."));
        })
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
            return Ok(vec![self.other_action()?]);
        }
        let (mut constraints, mut actions) = (Constraints::default(), Vec::new());
        if self.eat("column") || !self.table_constraint(&mut constraints)? {
            self.refuse_any(&["if not"], "ADD COLUMN IF NOT EXISTS")?;
            actions.push(AlterTable::AddColumn(self.column(table, &mut constraints)?));
        }
        actions.extend(constraints.keys.into_iter().map(AlterTable::AddKey));
        actions.extend(constraints.others.into_iter().map(AlterTable::AddConstraint));
        Ok(actions)
    }

    fn alter_column(&mut self) -> Parse<AlterTable> {
        self.refuse_any(&["constraint"], "ALTER CONSTRAINT")?;
        self.eat("column");
        if self.peek().kind == Kind::Number {
            return Err(self.refusal("ALTER COLUMN by number"));
        }
        let column = self.name()?;
        self.refuse(&[("set (", "column options"), ("set storage default", "SET STORAGE DEFAULT")])?;
        if self.eat("set default") {
            return Ok(AlterTable::SetDefault(column, Some(self.expr()?)));
        }
        if self.eat("drop default") {
            return Ok(AlterTable::SetDefault(column, None));
        }
        if self.eat("set not null") {
            return Ok(AlterTable::SetNotNull(column, true));
        }
        if self.eat("drop not null") {
            return Ok(AlterTable::SetNotNull(column, false));
        }
        if self.eat("add") {
            let counter = self.identity()?;
            // pg_dump spells out the name and the options that the sequence has anyway.
            if self.eat("( sequence name") {
                let first = self.peek();
                let is_usual = self.relation_name()?.ends_with(&format!("_{column}_seq"));
                if !is_usual
                    || self.sequence_options()?
                        != (SequenceOptions {
                            start: Some(1),
                            increment: Some(1),
                            ..SequenceOptions::default()
                        })
                {
                    return Err(self.refusal_at(first, "options of an identity column"));
                }
                self.expect(")")?;
            }
            return self
                .refuse_any(&["("], "options of an identity column")
                .map(|()| AlterTable::AddIdentity(column, counter));
        }
        if !self.eat("set") {
            return Err(self.refusal_of_word("ALTER COLUMN .."));
        }
        if !self.eat("storage") {
            return Err(self.refusal_of_word("ALTER COLUMN .. SET"));
        }
        Ok(AlterTable::SetStorage(column, self.storage()?))
    }
}
