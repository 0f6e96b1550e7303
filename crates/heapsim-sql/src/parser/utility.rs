//! Transaction control, cursors, `LOCK`, `VACUUM` and `EXPLAIN`, each from after its first word.

use heapsim_scenario::{IndexCleanup, Isolation, LockMode, Name, SqlError, Statement, Vacuum};

use super::cursor::ends_statement;
use super::names::is_name;
use super::options::CommandOption;
use super::{Parse, Parser};
use crate::lexer::{Kind, Token};

impl Parser<'_> {
    pub(super) fn begin(&mut self) -> Parse<Statement> {
        self.eat_any(&["work", "transaction"]);
        self.transaction_modes().map(Statement::Begin)
    }

    pub(super) fn start_transaction(&mut self) -> Parse<Statement> {
        self.expect("transaction")?;
        self.transaction_modes().map(Statement::Begin)
    }

    /// `READ WRITE` is the default, and `DEFERRABLE` matters only to serializable transactions.
    pub(super) fn transaction_modes(&mut self) -> Parse<Option<Isolation>> {
        let mut isolation = None;
        let mut required = false;
        loop {
            self.refuse_any(&["read only"], "READ ONLY transactions")?;
            if isolation.is_some() {
                self.refuse_any(&["isolation"], "several isolation levels")?;
            }
            if self.begins("isolation level")? {
                isolation = Some(self.isolation_level()?);
            } else if !(self.begins("read write")?
                || self.begins("not deferrable")?
                || self.eat("deferrable"))
            {
                return if required { Err(self.syntax_error()) } else { Ok(isolation) };
            }
            required = self.eat(",");
        }
    }

    fn isolation_level(&mut self) -> Parse<Isolation> {
        self.refuse_any(&["serializable"], "SERIALIZABLE isolation")?;
        if self.begins("repeatable read")? {
            return Ok(Isolation::RepeatableRead);
        }
        if !self.eat("read uncommitted") {
            self.expect("read committed")?;
        }
        Ok(Isolation::ReadCommitted)
    }

    pub(super) fn end_transaction(&mut self, command: Token) -> Parse<Statement> {
        self.refuse_any(&["prepared"], "two-phase commit")?;
        self.eat_any(&["work", "transaction"]);
        if command.is("rollback") && self.eat("to") {
            return self.savepoint_name().map(Statement::RollbackTo);
        }
        self.refuse_any(&["and chain"], "AND CHAIN")?;
        self.begins("and no chain")?;
        Ok(if command.is_any(&["commit", "end"]) { Statement::Commit } else { Statement::Rollback })
    }

    pub(super) fn savepoint_name(&mut self) -> Parse<Name> {
        if is_name(self.second()) {
            self.eat("savepoint");
        }
        self.name()
    }

    pub(super) fn lock(&mut self) -> Parse<Statement> {
        self.eat("table");
        let tables = self.list(|parser| parser.table_name(false))?;
        let mode = self.clause("in", Self::lock_mode)?.unwrap_or(LockMode::AccessExclusive);
        Ok(Statement::Lock { tables, mode, nowait: self.eat("nowait") })
    }

    fn lock_mode(&mut self) -> Parse<LockMode> {
        let mode = if self.eat("access share") {
            LockMode::AccessShare
        } else if self.begins("access exclusive")? {
            LockMode::AccessExclusive
        } else if self.eat("row share") {
            LockMode::RowShare
        } else if self.begins("row exclusive")? {
            LockMode::RowExclusive
        } else if !self.eat("share") {
            self.expect("exclusive")?;
            LockMode::Exclusive
        } else if self.begins("update exclusive")? {
            LockMode::ShareUpdateExclusive
        } else if self.begins("row exclusive")? {
            LockMode::ShareRowExclusive
        } else {
            LockMode::Share
        };
        self.expect("mode")?;
        Ok(mode)
    }

    pub(super) fn declare(&mut self) -> Parse<Statement> {
        let cursor = self.name()?;
        loop {
            self.refuse(&[
                ("scroll", "SCROLL cursors"),
                ("binary", "BINARY cursors"),
                ("insensitive", "INSENSITIVE"),
            ])?;
            if !(self.begins("no scroll")? || self.eat("asensitive")) {
                break;
            }
        }
        self.expect("cursor")?;
        self.refuse_any(&["with"], "cursors WITH HOLD")?;
        self.begins("without hold")?;
        self.expect("for")?;
        Ok(Statement::Declare { cursor, query: self.query()? })
    }

    pub(super) fn fetch(&mut self, discard: bool) -> Parse<Statement> {
        let mut count = Some(1);
        // The words for directions are not reserved: on its own, one of them names the cursor.
        let only_cursor = self.at_name() && ends_statement(self.second());
        if !only_cursor && !self.eat("next") {
            self.refuse_any(&["prior", "backward"], "backward fetches")?;
            self.refuse_any(&["first", "last", "absolute", "relative"], "fetches by position")?;
            self.eat("forward");
            self.refuse_any(&["-"], "backward fetches")?;
            let token = self.peek();
            if self.eat("all") {
                count = None;
            } else if self.eat("+") || token.kind == Kind::Number {
                count = Some(self.small_integer()?.unsigned_abs().into());
            }
            if count == Some(0) {
                return Err(self.refusal_at(token, "fetching the current row again"));
            }
        }
        self.eat_any(&["from", "in"]);
        Ok(Statement::Fetch { cursor: self.name()?, count, discard })
    }

    pub(super) fn vacuum(&mut self) -> Parse<Statement> {
        let mut vacuum = Vacuum::default();
        if self.at("(") {
            for option in self.command_options()? {
                self.vacuum_option(&mut vacuum, &option)?;
            }
        } else {
            self.refuse_any(&["full"], "VACUUM FULL")?;
            vacuum.freeze = self.eat("freeze");
            self.refuse_any(&["verbose"], "VACUUM VERBOSE")?;
            self.refuse_any(&["analyze", "analyse"], "VACUUM ANALYZE")?;
        }
        if !self.at_end() {
            vacuum.tables = self.list(|parser| {
                let table = parser.table_name(false)?;
                parser.refuse_any(&["("], "column lists in VACUUM")?;
                Ok(table)
            })?;
        }
        Ok(Statement::Vacuum(vacuum))
    }

    fn vacuum_option(&mut self, vacuum: &mut Vacuum, option: &CommandOption) -> Parse<()> {
        let name = if option.token.is("analyse") { "analyze" } else { option.name.as_str() };
        let text = option.value.as_ref().map(|value| value.text.as_str());
        let on = option.as_bool().unwrap_or_default();
        match name {
            "freeze" => vacuum.freeze = on,
            "disable_page_skipping" => vacuum.disable_page_skipping = on,
            "skip_locked" => vacuum.skip_locked = on,
            "process_toast" => vacuum.skip_toast = !on,
            "truncate" => vacuum.truncate = Some(on),
            "index_cleanup" if text.is_none_or(|text| text.eq_ignore_ascii_case("auto")) => {
                vacuum.index_cleanup = Some(IndexCleanup::Auto);
                return Ok(());
            }
            "index_cleanup" => {
                vacuum.index_cleanup = Some(if on { IndexCleanup::On } else { IndexCleanup::Off })
            }
            // These only spell out a default.
            "full" | "verbose" | "analyze" | "skip_database_stats" | "only_database_stats" if !on => {}
            "process_main" if option.as_bool() != Some(false) => {}
            "parallel" if option.value.as_ref().is_some_and(|value| value.number && value.text == "0") => {}
            "full"
            | "verbose"
            | "analyze"
            | "skip_database_stats"
            | "only_database_stats"
            | "process_main"
            | "parallel"
            | "buffer_usage_limit" => {
                return Err(self.refusal_at(option.token, format!("VACUUM {}", name.to_ascii_uppercase())));
            }
            _ => {
                self.reject_at(option.token, SqlError::new(format!("unrecognized VACUUM option \"{name}\"")))
            }
        }
        if option.as_bool().is_none() {
            self.reject(SqlError::new(format!("{name} requires a Boolean value")));
        }
        Ok(())
    }

    pub(super) fn explain(&mut self) -> Parse<Statement> {
        self.refuse_any(&["analyze", "analyse"], "EXPLAIN ANALYZE")?;
        self.refuse_any(&["verbose"], "EXPLAIN VERBOSE")?;
        let first = self.peek();
        let mut costs = true;
        if self.at("(") && !self.second().is_any(&["select", "table", "with", "values", "("]) {
            for option in self.command_options()? {
                if option.name != "costs" {
                    return Err(self
                        .refusal_at(option.token, format!("EXPLAIN {}", option.name.to_ascii_uppercase())));
                }
                costs = option.as_bool().unwrap_or_else(|| {
                    self.reject(SqlError::new("costs requires a Boolean value"));
                    false
                });
            }
        }
        if costs {
            return Err(self.refusal_at(first, "EXPLAIN without COSTS OFF"));
        }
        if self.peek().is_any(&["create", "execute", "merge", "refresh"]) {
            return Err(self.refusal_of_word("EXPLAIN of"));
        }
        if !(self.at_query() || self.peek().is_any(&["insert", "update", "delete", "declare"])) {
            return Err(self.syntax_error());
        }
        Ok(Statement::Explain(Box::new(self.statement()?)))
    }
}
