//! What psql's backslash commands do.

use heapsim_scenario::{Reply, ResultSet, ScriptItem};

use super::{Answer, Branch, Splitter};
use crate::error::InputError;
use crate::meta_command::MetaCommand;
use crate::parser::parse_bool;

/// How many files may include one another.
const MAX_INCLUDE_DEPTH: usize = 16;

impl Splitter<'_, '_> {
    /// Does what the command whose backslash is at `start` says.
    pub(super) fn obey(&mut self, start: usize, command: &MetaCommand<'_>) -> Result<(), InputError> {
        let (file, name) = (self.file, command.name);
        if matches!(name, "if" | "elif" | "else" | "endif") {
            return self
                .branch(name, command.arguments.as_deref())
                .map_err(|problem| file.malformed(start, problem));
        }
        if !self.is_active() {
            return Ok(());
        }
        let Some(arguments) = &command.arguments else {
            self.psql.variables.may_have_others = true;
            return Ok(());
        };
        let words: Vec<_> = arguments.iter().map(String::as_str).collect();
        match (name, &words[..]) {
            (".", _) => {
                return Err(file.malformed(start, "\\. ends COPY data, but no COPY .. FROM stdin is open"));
            }
            ("g" | "gx", []) | ("gset", [] | [_]) => {
                return self.go(start, name, words.first().unwrap_or(&""));
            }
            ("i" | "ir" | "include" | "include_relative", [path]) => return self.include(start, path),
            ("echo" | "qecho" | "warn", ["-n", ..]) if file.rest_of_line(start).contains(" -n") => {
                Err("psql's \\echo -n".into())
            }
            ("q" | "quit", []) => {
                self.psql.has_quit = self.branches.iter().all(|it| *it != Branch::Unknown);
                Ok(())
            }
            _ => self.set_or_print(name, &words),
        }
        .map_err(|feature| file.unsupported(start, feature))
    }

    /// The error is the feature that is lacking.
    fn set_or_print(&mut self, name: &str, words: &[&str]) -> Result<(), String> {
        let psql = &mut *self.psql;
        let lacking = || format!("psql's \\{name}");
        let lacking_with = || format!("psql's \\{name} {}", words.join(" "));
        let switch = |now: bool, value: &[&str]| match value {
            [] => Ok(!now),
            [value] => parse_bool(value).ok_or_else(lacking_with),
            _ => Err(lacking_with()),
        };
        let mut format = psql.format.clone();
        match (name, words) {
            ("echo" | "qecho", _) => psql.items.push(ScriptItem::Echo(words.join(" "))),
            ("warn", _) => psql.items.push(ScriptItem::Message(words.join(" "))),
            ("x", value) | ("pset", ["expanded" | "x", value @ ..]) => {
                psql.expanded = switch(psql.expanded, value)?;
                psql.items.push(ScriptItem::Expanded(psql.expanded));
            }
            ("t", value) | ("pset", ["tuples_only" | "t", value @ ..]) => {
                format.tuples_only = switch(format.tuples_only, value)?
            }
            ("pset", ["footer", value @ ..]) => format.omits_footer = !switch(!format.omits_footer, value)?,
            ("a", []) => format.is_unaligned = !format.is_unaligned,
            ("pset", ["format", value @ ("aligned" | "unaligned")]) => {
                format.is_unaligned = *value == "unaligned"
            }
            ("pset", ["null", value]) => format.null = (*value).into(),
            ("timing", value) => _ = switch(false, value)?,
            ("restrict" | "unrestrict", [_])
            | ("pset", ["pager", ..] | ["border", "1"] | ["linestyle", "ascii"]) => {}
            ("unset", [variable]) if !variable.bytes().all(|it| it.is_ascii_uppercase() || it == b'_') => {
                psql.variables.unset(variable)
            }
            ("set", ["VERBOSITY", value @ ("default" | "terse")]) => format.is_terse = *value == "terse",
            ("set", ["SHOW_CONTEXT", value @ ("errors" | "never")]) => {
                format.omits_context = *value == "never"
            }
            ("set", ["ECHO", value @ ("all" | "none")]) => psql.echoes = *value == "all",
            ("set" | "unset", ["ON_ERROR_STOP", value @ ..]) => {
                (psql.stops_on_error, psql.needs_answers) = (name == "set" && switch(false, value)?, true)
            }
            ("set", ["QUIET" | "AUTOCOMMIT", value @ ..]) if switch(false, value)? => {}
            (
                "set",
                [
                    "VERBOSITY" | "SHOW_CONTEXT" | "ECHO" | "QUIET" | "AUTOCOMMIT" | "FETCH_COUNT"
                    | "ON_ERROR_ROLLBACK" | "SINGLELINE" | "SHOW_ALL_RESULTS",
                    ..,
                ],
            ) => return Err(lacking_with()),
            ("set", [variable, values @ ..]) => psql.variables.set(variable, Some(values.concat()))?,
            ("set" | "unset" | "pset" | "g" | "gx" | "gset", _) => return Err(lacking_with()),
            _ => return Err(lacking()),
        }
        if format != psql.format {
            psql.change_format(|it| *it = format);
        }
        Ok(())
    }

    /// `\if` and its kin. The error says what is wrong with the script.
    fn branch(&mut self, name: &str, arguments: Option<&[String]>) -> Result<(), String> {
        let test = || match arguments.map(|it| it.join(" ")) {
            None => Ok(Branch::Unknown),
            Some(text) => match parse_bool(&text) {
                Some(holds) => Ok(if holds { Branch::Taken } else { Branch::NotYet }),
                None => Err(format!(
                    "unrecognized value \"{text}\" for \"\\{name} expression\": Boolean expected"
                )),
            },
        };
        let next = match name {
            "if" if self.is_active() => test()?,
            "if" => Branch::Over,
            _ => match (name, self.branches.pop().ok_or_else(|| format!("\\{name}: no matching \\if"))?) {
                ("endif", _) => return Ok(()),
                ("elif", Branch::NotYet) => test()?,
                (_, Branch::NotYet) => Branch::Taken,
                (_, Branch::Unknown) => Branch::Unknown,
                _ => Branch::Over,
            },
        };
        self.branches.push(next);
        Ok(())
    }

    /// `\g`, `\gx` or `\gset`.
    fn go(&mut self, start: usize, name: &str, prefix: &str) -> Result<(), InputError> {
        if self.pending.text.is_empty() {
            self.pending = self.previous.clone();
        }
        self.pending.text.trim_line_ends();
        let (expands, stores) = (name == "gx" && !self.psql.expanded, name == "gset");
        self.psql.items.extend(expands.then_some(ScriptItem::Expanded(true)));
        self.psql.change_format(|it| it.hides_rows = stores);
        let answer = self.send()?;
        self.psql.change_format(|it| it.hides_rows = false);
        self.psql.items.extend(expands.then_some(ScriptItem::Expanded(false)));
        self.psql.needs_answers |= stores;
        match &answer {
            Answer::Replies(replies) if stores && let Some(Reply::Rows(result)) = replies.last() => {
                self.store(start, prefix, result)
            }
            Answer::Unknown | Answer::Refused(_) if stores && !self.psql.skips_unsupported => {
                self.psql.variables.may_have_others = true;
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn store(&mut self, start: usize, prefix: &str, result: &ResultSet) -> Result<(), InputError> {
        let [row] = &result.rows[..] else {
            let problem = if result.rows.is_empty() { "no rows" } else { "more than one row" };
            self.psql.items.push(ScriptItem::Message(format!("{problem} returned for \\gset")));
            self.psql.has_quit |= self.psql.stops_on_error;
            return Ok(());
        };
        for (column, value) in result.columns.iter().zip(row) {
            let name = format!("{prefix}{}", column.name);
            self.psql.variables.unset(&name);
            if !value.is_null() {
                self.psql
                    .variables
                    .set(&name, Some(column.ty.format(value)))
                    .map_err(|feature| self.file.unsupported(start, feature))?;
            }
        }
        Ok(())
    }

    /// `\i`. A mistake in the other file is reported at this line, with its own position.
    fn include(&mut self, start: usize, path: &str) -> Result<(), InputError> {
        let (file, psql) = (self.file, &mut *self.psql);
        if psql.includes.0 == MAX_INCLUDE_DEPTH {
            return Err(
                file.malformed(start, format!("more than {MAX_INCLUDE_DEPTH} files include one another"))
            );
        }
        let text = self.client.include(path).map_err(|problem| file.malformed(start, problem))?;
        psql.includes = (psql.includes.0 + 1, psql.includes.1 + text.len().max(1 << 10));
        let (outer, lacked) = (psql.format.file.clone(), psql.lacks.len());
        psql.change_format(|it| it.file = Some(path.into()));
        self.check_size(start)?;
        let psql = &mut *self.psql;
        let ending = psql.read_file(&text, self.client);
        psql.change_format(|it| it.file = outer);
        psql.includes.0 -= 1;
        let here = file.malformed(start, "");
        let placed = |it: &InputError| InputError {
            kind: it.kind,
            message: format!("{}, at {path}:{}:{}", it.message, it.line, it.column),
            ..here.clone()
        };
        psql.lacks[lacked..].iter_mut().for_each(|it| *it = placed(it));
        ending.map_err(|error| placed(&error))
    }
}
