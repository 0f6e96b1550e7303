//! Splits a script into queries and meta-commands, as psql does.

use heapsim_scenario::{Script, ScriptItem, Statement};

use crate::lexer::{self, Kind, Token};
use crate::source::{File, QueryText};
use crate::{InputError, copy_data, encoding, meta_command};

/// Reads a psql script. Each statement is a query of its own unless `\;` joins it to the next.
///
/// # Errors
///
/// The script uses something that is not modelled, or still has the prompts or mail quoting that it was
/// copied with. SQL that PostgreSQL rejects is not an error here: it becomes [`Statement::Rejected`].
pub fn read_script(text: &str) -> Result<Script, InputError> {
    let text = encoding::normalize(text)?;
    let file = File::new(&text);
    Splitter { file: &file, at: 0, pending: Pending::default(), expanded: false, items: Vec::new() }.run()
}

/// The query that is being collected.
#[derive(Default)]
struct Pending {
    text: QueryText,
    /// Whether there is more than comments in it.
    started: bool,
    /// A semicolon within parentheses does not end the query.
    parentheses: usize,
    /// A colon within brackets marks a slice rather than a variable.
    brackets: usize,
}

struct Splitter<'a> {
    file: &'a File<'a>,
    at: usize,
    pending: Pending,
    expanded: bool,
    items: Vec<ScriptItem>,
}

impl Splitter<'_> {
    fn run(mut self) -> Result<Script, InputError> {
        let text = self.file.text;
        // psql reads line by line, so a quote that is left open does not take in the last line end.
        let sql = text.strip_suffix('\n').unwrap_or(text);
        while self.at < sql.len() {
            let token = lexer::token_at(sql, self.at);
            if !self.pending.text.is_empty() {
                self.pending.text.push_gap_without_empty_lines(&sql[self.at..token.start]);
            }
            self.at = token.end();
            match token.text {
                "" => self.pending.text.trim_line_ends(),
                "\\" => self.backslash(token.start)?,
                _ => self.sql_token(token)?,
            }
        }
        self.at = sql.len();
        self.send()?;
        Ok(Script { items: self.items })
    }

    fn sql_token(&mut self, token: Token) -> Result<(), InputError> {
        let pending = &mut self.pending;
        if (!pending.started && token.kind != Kind::BlockComment) || token.is("\x1B") {
            self.file.check_not_pasted(token.start)?;
            pending.started = true;
        }
        pending.text.push(token.start, token.text);
        let names_variable = |c| lexer::starts_word(c) || matches!(c, '\'' | '"' | '{');
        match token.text {
            "(" => pending.parentheses += 1,
            ")" => pending.parentheses = pending.parentheses.saturating_sub(1),
            "[" => pending.brackets += 1,
            "]" => pending.brackets = pending.brackets.saturating_sub(1),
            ":" if pending.brackets == 0 && self.file.text[self.at..].starts_with(names_variable) => {
                return Err(self.file.unsupported(token.start, "psql variables"));
            }
            ";" if pending.parentheses == 0 => self.send()?,
            _ => {}
        }
        Ok(())
    }

    fn backslash(&mut self, start: usize) -> Result<(), InputError> {
        if self.file.text[self.at..].starts_with(';') {
            self.pending.text.push(self.at, ";");
            self.at += 1;
            return Ok(());
        }
        let (item, end) = meta_command::read(self.file, start, self.expanded)?;
        if let Some(ScriptItem::Expanded(expanded)) = item {
            self.expanded = expanded;
        }
        self.items.extend(item);
        self.at = end;
        Ok(())
    }

    fn send(&mut self) -> Result<(), InputError> {
        let text = std::mem::take(&mut self.pending).text;
        let mut statements = text.parse(self.file)?;
        for parsed in &mut statements {
            if let (Statement::Copy(copy), Some(format)) = (&mut parsed.statement, &parsed.copy_format) {
                let rest = self.file.rest_of_line(self.at);
                if lexer::gap_length(rest) < rest.len() {
                    return Err(self.file.unsupported(self.at, "more text on the line that ends a COPY"));
                }
                (copy.rows, self.at) = copy_data::read(self.file, self.at + rest.len(), format)?;
            }
        }
        if !statements.is_empty() {
            let query = text.into_query(self.file, statements, self.at);
            self.items.push(ScriptItem::Query(query));
        }
        Ok(())
    }
}
