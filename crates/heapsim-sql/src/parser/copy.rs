//! `COPY`, from after its first word. The script's reader fills in the rows.

use std::collections::BTreeSet;

use heapsim_scenario::{CopyFrom, Statement};

use super::options::{Argument, CommandOption};
use super::{Parse, Parser};
use crate::copy_data::CopyFormat;
use crate::lexer::Kind;

impl<'a> Parser<'a> {
    pub(super) fn copy(&mut self) -> Parse<Statement> {
        self.refuse(&[("(", "COPY TO"), ("binary", "COPY in binary format")])?;
        let mut copy = CopyFrom { table: self.relation_name()?, ..CopyFrom::default() };
        if self.at("(") {
            copy.columns = self.parenthesized_list(Self::name)?;
        }
        self.refuse_any(&["to"], "COPY TO")?;
        self.expect("from")?;
        self.refuse_any(&["program"], "COPY from a program")?;
        if self.peek().kind == Kind::String {
            return Err(self.refusal("COPY from a file"));
        }
        // The grammar does not tell the two streams apart.
        if !self.eat("stdout") {
            self.expect("stdin")?;
        }
        self.refuse_any(&["using", "delimiters"], "COPY with USING DELIMITERS")?;
        self.eat("with");
        let options =
            if self.at("(") { self.parenthesized_list(Self::copy_option)? } else { self.old_copy_options()? };
        self.refuse_any(&["where"], "COPY with WHERE")?;
        self.copy_format = Some(self.apply_copy_options(&options, &mut copy)?);
        Ok(Statement::Copy(Box::new(copy)))
    }

    fn copy_option(&mut self) -> Parse<CommandOption<'a>> {
        let token = self.peek();
        let name = self.label()?;
        if self.peek().is_any(&["(", "*", "default"]) {
            return Err(self.refusal_at(token, format!("COPY option {name}")));
        }
        let value = (!self.peek().is_any(&[",", ")"])).then(|| self.argument()).transpose()?;
        Ok(CommandOption { token, name, value })
    }

    /// The options as they were written before they had parentheses.
    fn old_copy_options(&mut self) -> Parse<Vec<CommandOption<'a>>> {
        let mut options = Vec::new();
        loop {
            let token = self.peek();
            let word = token.text.to_ascii_lowercase();
            let (name, text) = match word.as_str() {
                "binary" | "csv" if self.eat(&word) => ("format".to_owned(), word),
                "freeze" | "header" if self.eat(&word) => (word, "on".to_owned()),
                "delimiter" | "null" if self.eat(&word) => {
                    self.eat("as");
                    (word, self.string()?)
                }
                "quote" | "escape" | "force" | "encoding" => {
                    return Err(self.refusal(format!("COPY option {word}")));
                }
                _ => return Ok(options),
            };
            options.push(CommandOption { token, name, value: Some(Argument { text, number: false }) });
        }
    }

    /// A faulty option is refused rather than rejected: without a format, the data cannot be read.
    fn apply_copy_options(&self, options: &[CommandOption], copy: &mut CopyFrom) -> Parse<CopyFormat> {
        let (mut csv, mut header, mut delimiter, mut null) = (false, false, None, None);
        let mut seen = BTreeSet::new();
        for option in options {
            let name = option.name.as_str();
            if !seen.insert(name) {
                return Err(self.refusal_at(option.token, format!("COPY option {name} given twice")));
            }
            match (name, option.value.as_ref().map(|value| value.text.as_str()), option.as_bool()) {
                ("format", Some(format @ ("text" | "csv")), _) => csv = format == "csv",
                ("format", Some(format), _) => {
                    return Err(self.refusal_at(option.token, format!("COPY in {format} format")));
                }
                ("freeze", _, Some(on)) => copy.freeze = on,
                ("header", _, Some(on)) => header = on,
                ("delimiter", Some(text), _) if text.len() == 1 && "\t ,;:|/!#$%&*+=@^~".contains(text) => {
                    delimiter = text.bytes().next();
                }
                ("null", Some(text), _) if !text.contains(['\n', '\r', '"']) => {
                    null = Some((option.token, text))
                }
                _ => return Err(self.refusal_at(option.token, format!("COPY option {name}"))),
            }
        }
        let delimiter = delimiter.unwrap_or(if csv { b',' } else { b'\t' });
        let null = match null {
            Some((token, text)) if text.as_bytes().contains(&delimiter) => {
                return Err(self.refusal_at(token, "a COPY delimiter within the NULL string"));
            }
            Some((_, text)) => text,
            None if csv => "",
            None => "\\N",
        };
        Ok(CopyFormat { csv, delimiter, null: null.to_owned(), header })
    }
}
