//! A recursive-descent parser for the part of PostgreSQL's grammar that heapsim models.
//!
//! The rule for every production: first refuse, by name, each token with which PostgreSQL's grammar could
//! go on and ours cannot. Whatever is left over is then a syntax error in PostgreSQL too, at the same
//! token. Where the ways to go on are too many to list, as after `CREATE`, any word is refused.

mod alter;
mod constraint;
mod copy;
mod cursor;
mod ddl;
mod expr;
mod from;
mod names;
mod object;
mod options;
mod plpgsql;
mod primary;
mod routine;
mod select;
mod server;
mod settings;
mod table;
mod trigger;
mod types;
mod utility;
mod write;

use cursor::Parser;
use heapsim_scenario::{ServerCall, SqlError, Statement};

use crate::copy_data::CopyFormat;
use crate::declared::Declared;
use crate::lexer::{self, Kind, Token};
use crate::{InputErrorKind, keywords};

pub use expr::MAX_EXPRESSION_DEPTH;
pub(crate) use options::parse_bool;

/// A statement, and what its reader needs to know besides.
pub(crate) struct Parsed {
    pub(crate) statement: Statement,
    /// Where it starts.
    pub(crate) offset: usize,
    /// For `COPY`, the format of the data that is still to be read.
    pub(crate) copy_format: Option<CopyFormat>,
    /// For a rejected statement, the place in the query's text that PostgreSQL's error points at.
    pub(crate) caret: Option<usize>,
}

/// An input error whose place is an offset in the query's text.
pub(crate) struct Refusal {
    pub(crate) offset: usize,
    pub(crate) kind: InputErrorKind,
    pub(crate) message: String,
}

/// One of PostgreSQL's errors, and the offset that it points at.
struct Rejection {
    error: SqlError,
    caret: Option<usize>,
}

/// Why parsing cannot go on. It is boxed to keep the frames of the recursion small.
enum Stop {
    Refused(Box<Refusal>),
    Syntax(Box<Rejection>),
}

type Parse<T> = Result<T, Stop>;

/// Parses the statements of one query. PostgreSQL parses them all before it runs any, so a syntax error
/// makes the whole query one rejected statement.
pub(crate) fn parse_query(text: &str, declared: &Declared) -> Result<Vec<Parsed>, Refusal> {
    let mut parser = Parser::new(text, declared);
    let offset = parser.peek().start;
    match parser.statements() {
        Ok(statements) => Ok(statements),
        Err(Stop::Refused(refusal)) => Err(*refusal),
        Err(Stop::Syntax(rejection)) => {
            let end = lexer::tokens(text).filter(|token| !token.is(";")).last().map_or(offset, |it| it.end());
            let statement = Statement::Rejected { sql: text[offset..end].to_owned(), error: rejection.error };
            Ok(vec![Parsed { statement, offset, copy_format: None, caret: rejection.caret }])
        }
    }
}

impl Parser<'_> {
    fn statements(&mut self) -> Parse<Vec<Parsed>> {
        let mut statements = Vec::new();
        loop {
            while self.eat(";") {}
            let Token { kind, start: offset, .. } = self.peek();
            if kind == Kind::End {
                return Ok(statements);
            }
            self.statement_start = offset;
            let mut statement = self.statement()?;
            if !self.at_end() {
                return Err(self.syntax_error());
            }
            let mut caret = None;
            if let Some(rejection) = self.rejection.take() {
                statement = Statement::Rejected { sql: self.statement_text(), error: rejection.error };
                caret = rejection.caret;
            }
            statements.push(Parsed { statement, offset, copy_format: self.copy_format.take(), caret });
        }
    }

    fn statement(&mut self) -> Parse<Statement> {
        if self.at_query() {
            return Ok(Statement::Select(self.query()?));
        }
        let first = self.peek();
        if !keywords::starts_command(first.text) {
            return Err(self.syntax_error());
        }
        self.advance();
        match first.text.to_ascii_lowercase().as_str() {
            "insert" => self.insert(),
            "update" => self.update(),
            "delete" => self.delete(),
            "copy" => self.copy(),
            "explain" => self.explain(),
            "vacuum" => self.vacuum(),
            "declare" => self.declare(),
            "fetch" => self.fetch(false),
            "move" => self.fetch(true),
            "close" if self.eat("all") => Ok(Statement::Close(None)),
            "close" => Ok(Statement::Close(Some(self.name()?))),
            "begin" => self.begin(),
            "start" => self.start_transaction(),
            "commit" | "end" | "rollback" | "abort" => self.end_transaction(first),
            "savepoint" => Ok(Statement::Savepoint(self.name()?)),
            "release" => Ok(Statement::Release(self.savepoint_name()?)),
            "lock" => self.lock(),
            "set" => self.set(),
            "reset" => self.reset(),
            "checkpoint" => Ok(Statement::Server(ServerCall::Checkpoint)),
            "call" if self.eat("heapsim .") => self.server_call(),
            "create" => self.create(),
            "alter" => self.alter(),
            "drop" => self.drop(),
            "truncate" => self.truncate(),
            "call" => self.call_statement(),
            "analyze" | "analyse" => self.analyze(),
            "do" => self.do_block(),
            "cluster" => self.cluster(),
            "reindex" => self.reindex(),
            "show" => self.show(),
            "comment" => self.comment(),
            "prepare" if self.at("transaction") => Err(self.refusal_at(first, "two-phase commit")),
            "prepare" => self.prepare(),
            "execute" => self.execute(),
            "deallocate" => self.deallocate(),
            other => Err(self.refusal_at(first, other.to_ascii_uppercase())),
        }
    }
}
