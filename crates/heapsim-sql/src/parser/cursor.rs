//! The parser's state: moving over tokens, and making its three kinds of failure.

use heapsim_scenario::{Command, Position, SqlError, Statement, Utility};

use super::expr::Depth;
use super::{Parse, Refusal, Rejection, Stop};
use crate::InputErrorKind;
use crate::copy_data::CopyFormat;
use crate::declared::Declared;
use crate::lexer::{self, Kind, Token};

/// Methods that take a `phrase` match key words and symbols, separated by spaces, in any letter case.
pub(super) struct Parser<'a> {
    pub(super) text: &'a str,
    pub(super) declared: &'a Declared,
    /// The next token. Later ones are lexed on demand, so that memory does not grow with the text.
    next: Token<'a>,
    previous_end: usize,
    pub(super) statement_start: usize,
    pub(super) depth: Depth,
    /// Whether the text is that of a function.
    pub(super) is_in_body: bool,
    /// A place in the text, and how many line ends come before it.
    pub(super) counted_lines: (usize, u32),
    /// The error with which the current statement fails when it runs. Parsing goes on after it is found,
    /// because a syntax error further on would come first.
    pub(super) rejection: Option<Rejection>,
    pub(super) copy_format: Option<CopyFormat>,
}

impl<'a> Parser<'a> {
    pub(super) fn new(text: &'a str, declared: &'a Declared) -> Self {
        Self {
            text,
            declared,
            next: token_at(text, 0),
            previous_end: 0,
            statement_start: 0,
            depth: Depth::default(),
            is_in_body: false,
            counted_lines: (0, 0),
            rejection: None,
            copy_format: None,
        }
    }

    pub(super) fn peek(&self) -> Token<'a> {
        self.next
    }

    pub(super) fn after(&self, token: Token) -> Token<'a> {
        token_at(self.text, token.end())
    }

    pub(super) fn second(&self) -> Token<'a> {
        self.after(self.next)
    }

    pub(super) fn advance(&mut self) -> Token<'a> {
        let token = self.next;
        self.previous_end = token.end();
        self.next = self.after(token);
        token
    }

    pub(super) fn at(&self, phrase: &str) -> bool {
        // Most calls fail on the first byte, and need not split the phrase.
        if self.next.text.bytes().next().map(|byte| byte.to_ascii_lowercase()) != phrase.bytes().next() {
            return false;
        }
        let mut last: Option<Token> = None;
        phrase.split(' ').all(|word| last.insert(last.map_or(self.next, |it| self.after(it))).is(word))
    }

    pub(super) fn at_end(&self) -> bool {
        ends_statement(self.next)
    }

    /// Takes the whole phrase, or nothing.
    pub(super) fn eat(&mut self, phrase: &str) -> bool {
        let found = self.at(phrase);
        if found {
            for _ in phrase.split(' ') {
                self.advance();
            }
        }
        found
    }

    pub(super) fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    pub(super) fn expect(&mut self, phrase: &str) -> Parse<()> {
        if phrase.split(' ').all(|word| self.eat(word)) { Ok(()) } else { Err(self.syntax_error()) }
    }

    /// Takes the phrase if its first word is next. Nothing else may then follow that word.
    pub(super) fn begins(&mut self, phrase: &str) -> Parse<bool> {
        let found = phrase.split(' ').next().is_some_and(|first| self.at(first));
        if found {
            self.expect(phrase)?;
        }
        Ok(found)
    }

    /// Parses a clause if its opening phrase is next.
    pub(super) fn clause<T>(
        &mut self,
        phrase: &str,
        body: impl FnOnce(&mut Self) -> Parse<T>,
    ) -> Parse<Option<T>> {
        self.begins(phrase)?.then(|| body(self)).transpose()
    }

    /// One or more items with commas between them.
    pub(super) fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parse<T>) -> Parse<Vec<T>> {
        let mut items = Vec::with_capacity(1);
        loop {
            items.push(item(self)?);
            if !self.eat(",") {
                return Ok(items);
            }
        }
    }

    pub(super) fn parenthesized_list<T>(&mut self, item: impl FnMut(&mut Self) -> Parse<T>) -> Parse<Vec<T>> {
        self.expect("(")?;
        let items = self.list(item)?;
        self.expect(")")?;
        Ok(items)
    }

    /// The tokens from `first` to the last one taken.
    pub(super) fn taken_since(&self, first: Token<'a>) -> impl Iterator<Item = Token<'a>> {
        std::iter::successors(Some(first), |&token| Some(self.after(token)))
            .take_while(|token| token.start < self.previous_end)
    }

    /// The current statement, as far as it has been taken.
    pub(super) fn statement_text(&self) -> String {
        self.text[self.statement_start..self.previous_end].to_owned()
    }

    /// A statement that prints as it was written, once all of it has been taken.
    pub(super) fn utility(&self, command: Command) -> Statement {
        Statement::Utility(Utility { sql: self.statement_text(), command }.into())
    }

    /// Takes one of the phrases, or refuses `feature`.
    pub(super) fn require(&mut self, phrases: &[&str], feature: &str) -> Parse<()> {
        if self.eat_any(phrases) { Ok(()) } else { Err(self.refusal(feature)) }
    }

    pub(super) fn refusal_at(&self, token: Token, feature: impl Into<String>) -> Stop {
        let kind = InputErrorKind::Unsupported;
        Stop::Refused(Box::new(Refusal { offset: token.start, kind, message: feature.into() }))
    }

    pub(super) fn refusal(&self, feature: impl Into<String>) -> Stop {
        self.refusal_at(self.next, feature)
    }

    /// Refuses the feature whose phrase is next, if any is.
    pub(super) fn refuse(&self, features: &[(&str, &str)]) -> Parse<()> {
        match features.iter().find(|(phrase, _)| self.at(phrase)) {
            Some((_, feature)) => Err(self.refusal(*feature)),
            None => Ok(()),
        }
    }

    /// Refuses `feature` if any of the phrases is next.
    pub(super) fn refuse_any(&self, phrases: &[&str], feature: &str) -> Parse<()> {
        if phrases.iter().any(|phrase| self.at(phrase)) { Err(self.refusal(feature)) } else { Ok(()) }
    }

    /// For places where PostgreSQL goes on with one of many key words: refuses `context` with the next
    /// word. Anything but a word is a syntax error.
    pub(super) fn refusal_of_word(&self, context: &str) -> Stop {
        match self.next.kind {
            Kind::Word => self.refusal(format!("{context} {}", self.next.text.to_ascii_uppercase())),
            _ => self.syntax_error(),
        }
    }

    /// PostgreSQL's error for a next token that its grammar has no place for.
    pub(super) fn syntax_error(&self) -> Stop {
        let token = self.next;
        let problem = match token.kind {
            Kind::Foreign(form) => return self.refusal(form.feature()),
            Kind::Broken(broken) => broken.message(),
            _ => "syntax error",
        };
        let message = match token.kind {
            Kind::End => format!("{problem} at end of input"),
            _ => format!("{problem} at or near \"{}\"", token.text),
        };
        grammar_error(token, SqlError::syntax(message))
    }

    /// Notes that the statement fails with `error` when it runs, unless it fails sooner.
    pub(super) fn reject(&mut self, error: SqlError) {
        self.rejection.get_or_insert(Rejection { error, caret: None });
    }

    /// Like [`Self::reject`], for an error that points at `token`.
    pub(super) fn reject_at(&mut self, token: Token, error: SqlError) {
        self.rejection
            .get_or_insert(Rejection { error: error.at(Position::Rejection), caret: Some(token.start) });
    }
}

/// An error that PostgreSQL raises while it parses, and which therefore fails the whole query.
pub(super) fn grammar_error(token: Token, error: SqlError) -> Stop {
    Stop::Syntax(Box::new(Rejection { error: error.at(Position::Rejection), caret: Some(token.start) }))
}

pub(super) fn ends_statement(token: Token) -> bool {
    token.kind == Kind::End || token.is(";")
}

fn token_at(text: &str, from: usize) -> Token<'_> {
    let mut token = lexer::token_at(text, from);
    while token.kind == Kind::BlockComment {
        token = lexer::token_at(text, token.end());
    }
    token
}
