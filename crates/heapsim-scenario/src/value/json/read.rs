//! Reading JSON text. A general JSON crate would lose the scale of numbers and PostgreSQL's diagnostics.

use super::{Json, MAX_DEPTH, too_deep};
use crate::{Numeric, SqlError, SqlResult};

/// How many bytes before a mistake the `CONTEXT` line shows, at most.
const CONTEXT_BYTES: usize = 49;

enum Token {
    Scalar(Json),
    Punctuation(char),
    End,
}

/// A place in the text. The latest token is `text[start..at]`.
struct Reader<'a> {
    text: &'a str,
    start: usize,
    at: usize,
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii()
}

impl Reader<'_> {
    fn eat(&mut self, accepts: impl Fn(char) -> bool) -> Option<char> {
        let c = self.text[self.at..].chars().next().filter(|c| accepts(*c))?;
        self.at += c.len_utf8();
        Some(c)
    }

    /// Returns whether there was at least one.
    fn eat_all(&mut self, accepts: impl Fn(char) -> bool) -> bool {
        std::iter::from_fn(|| self.eat(&accepts)).count() > 0
    }

    fn error(&self, detail: impl Into<String>) -> SqlError {
        self.located(SqlError::new("invalid input syntax for type json").with_detail(detail))
    }

    fn located(&self, error: SqlError) -> SqlError {
        let before = &self.text[..self.start];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let cut = self.text.ceil_char_boundary(self.at.saturating_sub(CONTEXT_BYTES));
        // An ellipsis is not worth it for as few bytes as it takes itself.
        let (prefix, from) = if cut > line_start + 3 { ("...", cut) } else { ("", line_start) };
        let suffix = if self.text[self.at..].starts_with(|c| c != '\n' && c != '\r') { "..." } else { "" };
        let (line, excerpt) = (before.matches('\n').count() + 1, &self.text[from..self.at]);
        error.with_context(format!("JSON data, line {line}: {prefix}{excerpt}{suffix}"))
    }

    fn invalid_token(&self) -> SqlError {
        self.error(format!("Token \"{}\" is invalid.", &self.text[self.start..self.at]))
    }

    fn unexpected(&self, expected: &str) -> SqlError {
        match &self.text[self.start..self.at] {
            "" => self.error("The input string ended unexpectedly."),
            found => self.error(format!("Expected {expected}, but found \"{found}\".")),
        }
    }

    fn token(&mut self) -> SqlResult<Token> {
        self.eat_all(|c| matches!(c, ' ' | '\t' | '\n' | '\r'));
        self.start = self.at;
        if self.text[self.at..].starts_with(|c| matches!(c, '-' | '0'..='9')) {
            return self.number().map(Token::Scalar);
        }
        match self.eat(|_| true) {
            None => Ok(Token::End),
            Some(c @ ('{' | '}' | '[' | ']' | ',' | ':')) => Ok(Token::Punctuation(c)),
            Some('"') => self.string().map(Token::Scalar),
            Some(first) => {
                self.eat_all(|c| is_word(first) && is_word(c));
                match &self.text[self.start..self.at] {
                    "null" => Ok(Token::Scalar(Json::Null)),
                    word @ ("true" | "false") => Ok(Token::Scalar(Json::Bool(word == "true"))),
                    _ => Err(self.invalid_token()),
                }
            }
        }
    }

    fn number(&mut self) -> SqlResult<Json> {
        let digit = |c: char| c.is_ascii_digit();
        self.eat(|c| c == '-');
        let mut is_valid = self.eat(|c| c == '0').is_some() || self.eat_all(digit);
        if self.eat(|c| c == '.').is_some() {
            is_valid &= self.eat_all(digit);
        }
        if self.eat(|c| c == 'e' || c == 'E').is_some() {
            self.eat(|c| c == '+' || c == '-');
            is_valid &= self.eat_all(digit);
        }
        if self.eat_all(is_word) || !is_valid {
            return Err(self.invalid_token());
        }
        Numeric::parse(&self.text[self.start..self.at]).map(Json::Number)
    }

    fn string_char(&mut self) -> SqlResult<char> {
        self.eat(|_| true).ok_or_else(|| self.invalid_token())
    }

    fn string(&mut self) -> SqlResult<Json> {
        let mut text = String::new();
        loop {
            match self.string_char()? {
                '"' => return Ok(Json::String(text)),
                '\\' => text.push(self.escape()?),
                control @ ..' ' => {
                    self.at -= 1;
                    return Err(
                        self.error(format!("Character with value 0x{:02x} must be escaped.", control as u8))
                    );
                }
                c => text.push(c),
            }
        }
    }

    fn escape(&mut self) -> SqlResult<char> {
        match self.string_char()? {
            c @ ('"' | '\\' | '/') => Ok(c),
            'b' => Ok('\u{8}'),
            'f' => Ok('\u{c}'),
            'n' => Ok('\n'),
            'r' => Ok('\r'),
            't' => Ok('\t'),
            'u' => self.unicode_escape(),
            c => Err(self.error(format!("Escape sequence \"\\{c}\" is invalid."))),
        }
    }

    fn unicode_escape(&mut self) -> SqlResult<char> {
        let mut units = vec![self.code_unit()?];
        if units == [0] {
            let error = SqlError::new("unsupported Unicode escape sequence");
            return Err(self.located(error.with_detail("\\u0000 cannot be converted to text.")));
        }
        if (0xD800..0xDC00).contains(&units[0]) && self.text[self.at..].starts_with("\\u") {
            self.at += 2;
            units.push(self.code_unit()?);
        }
        let decoded = char::decode_utf16(units).next().and_then(Result::ok);
        decoded.ok_or_else(|| SqlError::unsupported("unpaired surrogate in JSON text"))
    }

    fn code_unit(&mut self) -> SqlResult<u16> {
        (0..4).try_fold(0, |unit, _| match self.string_char()?.to_digit(16) {
            Some(digit) => Ok(unit * 16 + digit as u16),
            None => Err(self.error("\"\\u\" must be followed by four hexadecimal digits.")),
        })
    }

    fn value(&mut self, first: Token, depth: usize) -> SqlResult<Json> {
        match first {
            Token::Scalar(scalar) => Ok(scalar),
            Token::Punctuation('[' | '{') if depth == MAX_DEPTH => Err(too_deep()),
            Token::Punctuation('[') => {
                self.members(']', |reader, token, _| reader.value(token, depth + 1)).map(Json::Array)
            }
            Token::Punctuation('{') => self
                .members('}', |reader, token, is_first| reader.pair(token, is_first, depth + 1))
                .map(Json::object),
            _ => Err(self.unexpected("JSON value")),
        }
    }

    fn pair(&mut self, key: Token, is_first: bool, depth: usize) -> SqlResult<(String, Json)> {
        let Token::Scalar(Json::String(key)) = key else {
            return Err(self.unexpected(if is_first { "string or \"}\"" } else { "string" }));
        };
        let Token::Punctuation(':') = self.token()? else { return Err(self.unexpected("\":\"")) };
        let first = self.token()?;
        Ok((key, self.value(first, depth)?))
    }

    fn members<T>(
        &mut self,
        close: char,
        member: impl Fn(&mut Self, Token, bool) -> SqlResult<T>,
    ) -> SqlResult<Vec<T>> {
        let mut members = Vec::new();
        let mut token = self.token()?;
        if matches!(token, Token::Punctuation(c) if c == close) {
            return Ok(members);
        }
        loop {
            members.push(member(self, token, members.is_empty())?);
            match self.token()? {
                Token::Punctuation(',') => token = self.token()?,
                Token::Punctuation(c) if c == close => return Ok(members),
                _ => return Err(self.unexpected(&format!("\",\" or \"{close}\""))),
            }
        }
    }
}

impl Json {
    pub(crate) fn parse(text: &str) -> SqlResult<Self> {
        let mut reader = Reader { text, start: 0, at: 0 };
        let first = reader.token()?;
        let json = reader.value(first, 0)?;
        match reader.token()? {
            Token::End => Ok(json),
            _ => Err(reader.unexpected("end of input")),
        }
    }
}
