//! `SET` and `RESET`, each from after its first word.

use heapsim_scenario::{Command, Isolation, Parameter, ParameterKind, SqlError, Statement};

use super::options::{Number, fits_integer, parse_bool, read_number};
use super::{Parse, Parser};
use crate::lexer::Token;

/// The values with which a setting changes nothing that is modelled.
#[derive(Clone, Copy)]
enum Harmless {
    Anything,
    AnyBool,
    Bool(bool),
    /// A number from zero to this.
    UpTo(f64),
    /// At least this many kilobytes.
    Memory(f64),
    OneOf(&'static [&'static str]),
}

fn harmless_values(setting: &str) -> Option<Harmless> {
    Some(match setting {
        "application_name" => Harmless::Anything,
        // Every join is a nested loop, and there are no parallel plans and no compiled expressions.
        "enable_hashjoin"
        | "enable_mergejoin"
        | "enable_nestloop"
        | "enable_memoize"
        | "enable_material"
        | "enable_gathermerge"
        | "enable_parallel_append"
        | "enable_parallel_hash"
        | "check_function_bodies"
        | "row_security"
        | "enable_partitionwise_join"
        | "enable_partitionwise_aggregate"
        | "jit"
        | "track_io_timing" => Harmless::AnyBool,
        "max_parallel_workers" | "max_parallel_workers_per_gather" | "max_parallel_maintenance_workers" => {
            Harmless::UpTo(1024.0)
        }
        "effective_io_concurrency" | "maintenance_io_concurrency" => Harmless::UpTo(1000.0),
        // There is no cost model.
        "seq_page_cost"
        | "random_page_cost"
        | "cpu_tuple_cost"
        | "cpu_index_tuple_cost"
        | "cpu_operator_cost"
        | "parallel_setup_cost"
        | "parallel_tuple_cost" => Harmless::UpTo(f64::MAX),
        // With less than the default, bitmaps turn lossy and VACUUM makes several passes.
        "work_mem" => Harmless::Memory(4096.0),
        "maintenance_work_mem" => Harmless::Memory(65536.0),
        // The rest are harmless only at the value that the model assumes. An asynchronous commit, for
        // one, delays hint bits.
        "synchronous_commit" => Harmless::OneOf(&["on", "true", "yes", "1", "local"]),
        "standard_conforming_strings" | "track_counts" | "enable_partition_pruning" => Harmless::Bool(true),
        "synchronize_seqscans" | "default_transaction_read_only" => Harmless::Bool(false),
        "debug_parallel_query" => Harmless::OneOf(&["off", "false", "no", "0"]),
        "idle_in_transaction_session_timeout" | "transaction_timeout" => Harmless::UpTo(0.0),
        "default_tablespace" => Harmless::OneOf(&[""]),
        "xmloption" => Harmless::OneOf(&["content", "document"]),
        "stats_fetch_consistency" => Harmless::OneOf(&["none"]),
        "bytea_output" => Harmless::OneOf(&["hex"]),
        "client_encoding" => Harmless::OneOf(&["utf8", "utf-8", "unicode"]),
        "default_table_access_method" => Harmless::OneOf(&["heap"]),
        "default_toast_compression" => Harmless::OneOf(&["pglz"]),
        "search_path" => Harmless::OneOf(&["public"]),
        "timezone" => Harmless::OneOf(&["utc"]),
        _ => return None,
    })
}

impl Harmless {
    fn includes(self, value: &str) -> bool {
        match (self, read_number(value)) {
            (Self::Anything, _) => true,
            (Self::AnyBool, _) => parse_bool(value).is_some(),
            (Self::Bool(wanted), _) => parse_bool(value) == Some(wanted),
            (Self::OneOf(words), _) => words.iter().any(|word| word.eq_ignore_ascii_case(value)),
            (Self::UpTo(most), Number::Plain(number, "")) => (0.0..=most).contains(&number),
            (Self::Memory(least), Number::Plain(number, unit)) => {
                let units = [("", 1), ("kB", 1), ("MB", 1 << 10), ("GB", 1 << 20), ("TB", 1 << 30)];
                let kilobytes = units.iter().find(|it| it.0 == unit).map(|it| number * f64::from(it.1));
                kilobytes.is_some_and(|size| size >= least && fits_integer(size))
            }
            _ => false,
        }
    }
}

/// Forms of `SET` and `RESET` that have a grammar of their own.
const SPECIAL_FORMS: [(&str, &str); 8] = [
    ("time zone", "setting timezone"),
    ("session authorization", "setting session_authorization"),
    ("xml option", "setting xmloption"),
    ("role", "setting role"),
    ("schema", "setting search_path"),
    ("names", "setting client_encoding"),
    ("catalog", "SET CATALOG"),
    ("constraints", "SET CONSTRAINTS"),
];

fn parameter_named(name: &str) -> Option<Parameter> {
    Parameter::ALL.iter().copied().find(|parameter| parameter.name() == name)
}

impl Parser<'_> {
    pub(super) fn set(&mut self) -> Parse<Statement> {
        // `local` and `session` are not reserved, and `session` also starts two forms of its own.
        let scoped = !(self.second().is_any(&["=", "to", ".", "from"])
            || self.at("session authorization")
            || self.at("session characteristics as"));
        let local = scoped && self.eat("local");
        if scoped && !local {
            self.eat("session");
        }
        self.refuse(&SPECIAL_FORMS)?;
        self.refuse_any(&["transaction snapshot"], "SET TRANSACTION SNAPSHOT")?;
        if self.eat("session characteristics as") {
            self.expect("transaction")?;
            let value = Some((self.required_isolation()? == Isolation::RepeatableRead).into());
            return Ok(Statement::Set { parameter: Parameter::DefaultIsolation, value, local });
        }
        if !self.second().is_any(&["=", "to", ".", "from"]) && self.eat("transaction") {
            return Ok(Statement::SetTransaction(self.required_isolation()?));
        }

        let token = self.peek();
        let name = self.setting_name()?;
        self.refuse_any(&["from"], "SET with FROM CURRENT")?;
        if !self.eat("=") {
            self.expect("to")?;
        }
        if self.eat("default") {
            return self.default_setting(token, &name, local);
        }
        let values: Vec<String> = self.list(|parser| Ok(parser.argument()?.text))?;
        let Some(parameter) = parameter_named(&name) else {
            return self.inert_setting(token, &name, &values);
        };
        if values.len() > 1 {
            self.reject(SqlError::new(format!("SET {name} takes only one argument")));
        }
        let value = self.setting_value(token, parameter, &values[0])?;
        Ok(Statement::Set { parameter, value: value.map_err(|error| self.reject(error)).ok(), local })
    }

    pub(super) fn show(&mut self) -> Parse<Statement> {
        self.refuse(&SPECIAL_FORMS)?;
        self.refuse_any(&["all"], "SHOW ALL")?;
        let name = if self.begins("transaction isolation level")? {
            "transaction_isolation".into()
        } else {
            self.setting_name()?
        };
        Ok(self.utility(Command::Show(name)))
    }

    pub(super) fn reset(&mut self) -> Parse<Statement> {
        if self.eat("all") {
            return Ok(Statement::ResetAll);
        }
        self.refuse(&SPECIAL_FORMS)?;
        self.refuse_any(&["transaction isolation"], "setting transaction_isolation")?;
        let token = self.peek();
        let name = self.setting_name()?;
        if !self.at_end() {
            return Err(self.syntax_error());
        }
        self.default_setting(token, &name, false)
    }

    fn required_isolation(&mut self) -> Parse<Isolation> {
        let first = self.peek();
        match self.transaction_modes()? {
            Some(isolation) => Ok(isolation),
            None if self.peek().start == first.start => Err(self.syntax_error()),
            None => Err(self.refusal_at(first, "setting transaction modes other than the isolation level")),
        }
    }

    /// Settings are found whatever their letter case, even in quotes.
    fn setting_name(&mut self) -> Parse<String> {
        let mut name = self.name()?;
        while self.eat(".") {
            name.push('.');
            name.push_str(&self.name()?);
        }
        Ok(name.to_ascii_lowercase())
    }

    fn default_setting(&self, token: Token, name: &str, local: bool) -> Parse<Statement> {
        match parameter_named(name) {
            Some(parameter) => Ok(Statement::Set { parameter, value: None, local }),
            None if harmless_values(name).is_some() => Ok(Statement::Inert(self.statement_text())),
            None => Err(self.refusal_at(token, format!("setting {name}"))),
        }
    }

    fn inert_setting(&mut self, token: Token, name: &str, values: &[String]) -> Parse<Statement> {
        match (harmless_values(name), values) {
            (None, _) => return Err(self.refusal_at(token, format!("setting {name}"))),
            (Some(harmless), [value]) if harmless.includes(value) => {}
            (Some(Harmless::AnyBool), [_]) => self.reject(boolean_required(name)),
            _ => return Err(self.refusal_at(token, format!("setting {name} to {}", values.join(", ")))),
        }
        Ok(Statement::Inert(self.statement_text()))
    }

    /// The inner error is PostgreSQL's.
    fn setting_value(&self, token: Token, parameter: Parameter, text: &str) -> Parse<Result<i64, SqlError>> {
        let name = parameter.name();
        let invalid = || SqlError::new(format!("invalid value for parameter \"{name}\": \"{text}\""));
        let (min, max, suffix) = match parameter.kind() {
            ParameterKind::Bool => {
                return Ok(parse_bool(text).map(i64::from).ok_or_else(|| boolean_required(name)));
            }
            ParameterKind::Isolation => {
                const LEVELS: &str = "serializable, repeatable read, read committed, read uncommitted";
                return match text.to_ascii_lowercase().as_str() {
                    "serializable" => Err(self.refusal_at(token, "SERIALIZABLE isolation")),
                    "repeatable read" => Ok(Ok(1)),
                    "read committed" | "read uncommitted" => Ok(Ok(0)),
                    _ => Ok(Err(invalid().with_hint(format!("Available values: {LEVELS}.")))),
                };
            }
            ParameterKind::Level => {
                let level = ParameterKind::LEVELS.iter().position(|it| it.eq_ignore_ascii_case(text));
                return level
                    .map(|it| Ok(it as i64))
                    .ok_or_else(|| self.refusal_at(token, format!("setting {name} to {text}")));
            }
            ParameterKind::Int(min, max) => (min, max, ""),
            ParameterKind::Millis(min) => (min, i32::MAX.into(), " ms"),
        };
        let number = match read_number(text) {
            Number::Unusual => return Err(self.refusal_at(token, format!("setting {name} to {text}"))),
            Number::Plain(number, "") => number,
            Number::Plain(number, unit) if !suffix.is_empty() => match milliseconds(number, unit) {
                Some(number) => number,
                None => {
                    let hint = r#"Valid units for this parameter are "us", "ms", "s", "min", "h", and "d"."#;
                    return Ok(Err(invalid().with_hint(hint)));
                }
            },
            _ => return Ok(Err(invalid())),
        };
        let value = number.round_ties_even() as i64;
        Ok(if !fits_integer(number) {
            Err(invalid().with_hint("Value exceeds integer range."))
        } else if (min..=max).contains(&value) {
            Ok(value)
        } else {
            let range = format!("{min}{suffix} .. {max}{suffix}");
            Err(SqlError::new(format!(
                "{value}{suffix} is outside the valid range for parameter \"{name}\" ({range})"
            )))
        })
    }
}

fn boolean_required(name: &str) -> SqlError {
    SqlError::new(format!("parameter \"{name}\" requires a Boolean value"))
}

/// A fraction of a unit is rounded to a whole number of the next smaller one.
fn milliseconds(number: f64, unit: &str) -> Option<f64> {
    let (size, step) = match unit {
        "us" => return Some(number / 1000.0),
        "ms" => (1.0, 0.001),
        "s" => (1000.0, 1.0),
        "min" => (60_000.0, 1000.0),
        "h" => (3_600_000.0, 60_000.0),
        "d" => (86_400_000.0, 3_600_000.0),
        _ => return None,
    };
    Some((number * size / step).round_ties_even() * step)
}
