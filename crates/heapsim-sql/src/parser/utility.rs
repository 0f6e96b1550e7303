//! Transaction control, cursors, `LOCK`, `VACUUM` and `EXPLAIN`, each from after its first word.

use heapsim_scenario::{
    Command, IndexCleanup, Isolation, LockMode, Motion, Name, SqlError, Statement, Vacuum,
};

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
        let mut scroll = None;
        loop {
            self.refuse(&[("binary", "BINARY cursors"), ("insensitive", "INSENSITIVE")])?;
            let wanted = if self.begins("no scroll")? {
                false
            } else if self.eat("scroll") {
                true
            } else if self.eat("asensitive") {
                continue;
            } else {
                break;
            };
            if scroll.replace(wanted) == Some(!wanted) {
                self.reject(SqlError::new("cannot specify both SCROLL and NO SCROLL"));
            }
        }
        self.expect("cursor")?;
        self.refuse_any(&["with"], "cursors WITH HOLD")?;
        self.begins("without hold")?;
        self.expect("for")?;
        Ok(Statement::Declare { cursor, query: self.query()?, scroll })
    }

    fn signed_count(&mut self) -> Parse<i64> {
        let sign = if !self.eat("+") && self.eat("-") { -1 } else { 1 };
        Ok(sign * i64::from(self.small_integer()?))
    }

    /// How many rows to go forward over, or else where to go.
    fn direction_of_fetch(&mut self) -> Parse<Result<Option<u64>, Motion>> {
        for (word, motion) in [
            ("prior", Motion::Backward(Some(1))),
            ("first", Motion::Absolute(1)),
            ("last", Motion::Absolute(-1)),
        ] {
            if self.eat(word) {
                return Ok(Err(motion));
            }
        }
        if self.eat("absolute") {
            return Ok(Err(Motion::Absolute(self.signed_count()?)));
        }
        if self.eat("relative") {
            return Ok(Err(Motion::Relative(self.signed_count()?)));
        }
        let sign = if !self.eat("forward") && self.eat("backward") { -1 } else { 1 };
        if self.eat("all") {
            return Ok(if sign > 0 { Ok(None) } else { Err(Motion::Backward(None)) });
        }
        let has_count = self.peek().is_any(&["+", "-"]) || self.peek().kind == Kind::Number;
        Ok(match sign * if has_count { self.signed_count()? } else { 1 } {
            0 => Err(Motion::Relative(0)),
            count @ 1.. => Ok(Some(count.unsigned_abs())),
            count => Err(Motion::Backward(Some(count.unsigned_abs()))),
        })
    }

    pub(super) fn fetch(&mut self, discard: bool) -> Parse<Statement> {
        // The words for directions are not reserved: on its own, one of them names the cursor.
        let only_cursor = self.at_name() && ends_statement(self.second());
        let direction =
            if only_cursor || self.eat("next") { Ok(Some(1)) } else { self.direction_of_fetch()? };
        self.eat_any(&["from", "in"]);
        let cursor = self.name()?;
        Ok(match direction {
            Ok(count) => Statement::Fetch { cursor, count, discard },
            Err(motion) => Statement::Scroll { cursor, motion, discard },
        })
    }

    pub(super) fn vacuum(&mut self) -> Parse<Statement> {
        let mut vacuum = Vacuum::default();
        if self.at("(") {
            for option in self.command_options()? {
                self.vacuum_option(&mut vacuum, &option)?;
            }
        } else {
            vacuum.full = self.eat("full");
            vacuum.freeze = self.eat("freeze");
            self.refuse_any(&["verbose"], "VACUUM VERBOSE")?;
            vacuum.analyze = self.eat_any(&["analyze", "analyse"]);
        }
        if vacuum.full && (vacuum.skip_toast || vacuum.disable_page_skipping) {
            return Err(self.refusal("VACUUM FULL with PROCESS_TOAST or DISABLE_PAGE_SKIPPING"));
        }
        vacuum.tables = self.tables_to_vacuum()?;
        Ok(Statement::Vacuum(vacuum))
    }

    fn tables_to_vacuum(&mut self) -> Parse<Vec<Name>> {
        if self.at_end() {
            return Ok(Vec::new());
        }
        self.list(|parser| {
            let table = parser.table_with_partitions(false)?;
            parser.refuse_any(&["("], "column lists in VACUUM and ANALYZE")?;
            Ok(table)
        })
    }

    pub(super) fn analyze(&mut self) -> Parse<Statement> {
        self.refuse_any(&["verbose"], "ANALYZE VERBOSE")?;
        let mut skip_locked = false;
        for option in if self.at("(") { self.command_options()? } else { Vec::new() } {
            match (option.name.as_str(), option.as_bool()) {
                ("skip_locked", Some(on)) => skip_locked = on,
                ("verbose", Some(false)) => {}
                (name, _) => {
                    return Err(
                        self.refusal_at(option.token, format!("ANALYZE {}", name.to_ascii_uppercase()))
                    );
                }
            }
        }
        let tables = self.tables_to_vacuum()?;
        Ok(self.utility(Command::Analyze { tables, skip_locked }))
    }

    pub(super) fn cluster(&mut self) -> Parse<Statement> {
        self.refuse_any(&["(", "verbose"], "CLUSTER with options")?;
        if self.at_end() {
            return Err(self.refusal("CLUSTER of every table"));
        }
        let first = self.relation_name()?;
        let (table, index) = if self.eat("on") {
            (self.relation_name()?, Some(first))
        } else {
            (first, self.clause("using", Self::name)?)
        };
        Ok(self.utility(Command::Cluster { table, index }))
    }

    pub(super) fn reindex(&mut self) -> Parse<Statement> {
        let mut concurrently = self.eat("( concurrently )");
        self.refuse_any(&["("], "REINDEX with options")?;
        let is_table = self.eat("table");
        if !is_table && !self.eat("index") {
            return Err(self.refusal_of_word("REINDEX"));
        }
        concurrently |= self.eat("concurrently");
        let name = self.relation_name()?;
        Ok(self.utility(Command::Reindex { name, is_table, concurrently }))
    }

    pub(super) fn prepare(&mut self) -> Parse<Statement> {
        let name = self.name()?;
        let types = if self.at("(") { self.parenthesized_list(Self::type_name)? } else { Vec::new() };
        self.expect("as")?;
        self.refuse_any(&["merge"], "MERGE")?;
        if !(self.at_query() || self.peek().is_any(&["insert", "update", "delete"])) {
            return Err(self.syntax_error());
        }
        let statement = self.statement()?.into();
        Ok(self.utility(Command::Prepare { name, types, statement }))
    }

    pub(super) fn execute(&mut self) -> Parse<Statement> {
        let name = self.name()?;
        let args = if self.at("(") { self.parenthesized_list(Self::expr)? } else { Vec::new() };
        Ok(self.utility(Command::Execute(name, args)))
    }

    pub(super) fn deallocate(&mut self) -> Parse<Statement> {
        if !ends_statement(self.second()) {
            self.eat("prepare");
        }
        let name = if self.eat("all") { None } else { Some(self.name()?) };
        Ok(self.utility(Command::Deallocate(name)))
    }

    fn vacuum_option(&mut self, vacuum: &mut Vacuum, option: &CommandOption) -> Parse<()> {
        let name = if option.token.is("analyse") { "analyze" } else { option.name.as_str() };
        let text = option.value.as_ref().map(|value| value.text.as_str());
        let on = option.as_bool().unwrap_or_default();
        match name {
            "freeze" => vacuum.freeze = on,
            "full" => vacuum.full = on,
            "analyze" => vacuum.analyze = on,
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
            "verbose" | "only_database_stats" if !on => {}
            "skip_database_stats" => {}
            "process_main" if option.as_bool() != Some(false) => {}
            "parallel" if option.value.as_ref().is_some_and(|value| value.number && value.text == "0") => {}
            "verbose" | "only_database_stats" | "process_main" | "parallel" | "buffer_usage_limit" => {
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
        self.refuse_any(&["analyze", "analyse", "verbose"], "EXPLAIN without COSTS OFF")?;
        let first = self.peek();
        let (mut costs, mut analyze, mut verbose, mut measures) = (true, false, false, [None; 3]);
        if self.at("(") && !self.second().is_any(&["select", "table", "with", "values", "("]) {
            for option in self.command_options()? {
                let switch = match option.name.as_str() {
                    "costs" => &mut costs,
                    "analyze" | "analyse" => &mut analyze,
                    "verbose" => &mut verbose,
                    "timing" => measures[0].insert(false),
                    "summary" => measures[1].insert(false),
                    "buffers" => measures[2].insert(false),
                    name => {
                        return Err(
                            self.refusal_at(option.token, format!("EXPLAIN {}", name.to_ascii_uppercase()))
                        );
                    }
                };
                *switch = option.as_bool().unwrap_or_else(|| {
                    self.reject(SqlError::new(format!("{} requires a Boolean value", option.name)));
                    false
                });
            }
        }
        if costs {
            return Err(self.refusal_at(first, "EXPLAIN without COSTS OFF"));
        }
        if measures.iter().any(|it| it.unwrap_or(analyze)) {
            return Err(
                self.refusal_at(first, "EXPLAIN ANALYZE without TIMING OFF, SUMMARY OFF and BUFFERS OFF")
            );
        }
        if self.peek().is_any(&["create", "merge", "refresh"]) {
            return Err(self.refusal_of_word("EXPLAIN of"));
        }
        if !(self.at_query() || self.peek().is_any(&["insert", "update", "delete", "declare", "execute"])) {
            return Err(self.syntax_error());
        }
        Ok(match self.statement()? {
            statement if analyze || verbose || matches!(statement, Statement::Utility(_)) => {
                self.utility(Command::Explain { statement, analyze, verbose })
            }
            statement => Statement::Explain(statement.into()),
        })
    }
}
