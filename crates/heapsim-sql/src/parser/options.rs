//! Lists of options, and the storage parameters of tables and indexes.

use heapsim_scenario::{IndexCleanup, IndexMethod, IndexOptions, Literal, Name, SqlError, TableOptions};

use super::names::class_of;
use super::{Parse, Parser};
use crate::keywords::Class;
use crate::lexer::{Kind, Token};

/// Reads a boolean as settings, storage parameters and psql do: any unambiguous prefix will serve.
pub(crate) fn parse_bool(text: &str) -> Option<bool> {
    let text = text.to_ascii_lowercase();
    let abbreviates = |word: &str| !text.is_empty() && word.starts_with(&text);
    match text.as_str() {
        "on" | "1" => Some(true),
        "of" | "off" | "0" => Some(false),
        _ if abbreviates("true") || abbreviates("yes") => Some(true),
        _ if abbreviates("false") || abbreviates("no") => Some(false),
        _ => None,
    }
}

/// The value of an option or a setting.
pub(super) struct Argument {
    pub(super) text: String,
    /// Whether it was written as a number, without quotes.
    pub(super) number: bool,
}

/// `name [value]`, as in `VACUUM (..)`, `EXPLAIN (..)` and `COPY .. (..)`.
pub(super) struct CommandOption<'a> {
    pub(super) token: Token<'a>,
    pub(super) name: Name,
    pub(super) value: Option<Argument>,
}

impl CommandOption<'_> {
    /// Commands are stricter than settings: they take no `yes` and no prefixes.
    pub(super) fn as_bool(&self) -> Option<bool> {
        let Some(Argument { text, number }) = &self.value else { return Some(true) };
        match (text.to_ascii_lowercase().as_str(), number) {
            ("1", true) | ("true" | "on", false) => Some(true),
            ("0", true) | ("false" | "off", false) => Some(false),
            _ => None,
        }
    }
}

/// `name [= value]`, as in `WITH (..)`.
struct StorageParameter<'a> {
    token: Token<'a>,
    name: Name,
    value: String,
}

/// Table parameters that PostgreSQL knows and heapsim does not model start with one of these.
const OTHER_TABLE_PARAMETERS: [&str; 6] = [
    "autovacuum_",
    "log_autovacuum_",
    "oids",
    "parallel_workers",
    "toast_tuple_target",
    "vacuum_max_eager_freeze_failure_rate",
];

const OTHER_INDEX_PARAMETERS: [&str; 4] =
    ["autosummarize", "buffering", "gin_pending_list_limit", "vacuum_cleanup_index_scale_factor"];

impl<'a> Parser<'a> {
    /// A word, a string or a signed number.
    pub(super) fn argument(&mut self) -> Parse<Argument> {
        let token = self.peek();
        if token.kind == Kind::String {
            return Ok(Argument { text: self.string()?, number: false });
        }
        if class_of(token).is_some_and(|class| class != Class::Reserved)
            || token.is_any(&["true", "false", "on"])
        {
            return Ok(Argument { text: self.label()?, number: false });
        }
        let sign = if !self.eat("+") && self.eat("-") { "-" } else { "" };
        if self.peek().kind != Kind::Number {
            return Err(self.syntax_error());
        }
        let text = match self.number()? {
            Literal::Int(0) => "0".to_owned(),
            Literal::Int(value) => format!("{sign}{value}"),
            Literal::Decimal(digits) => format!("{sign}{digits}"),
            other => unreachable!("{other:?} is not a number"),
        };
        Ok(Argument { text, number: true })
    }

    pub(super) fn command_options(&mut self) -> Parse<Vec<CommandOption<'a>>> {
        self.parenthesized_list(|parser| {
            let token = parser.peek();
            if class_of(token) == Some(Class::Reserved) && !token.is_any(&["analyze", "analyse"]) {
                return Err(parser.syntax_error());
            }
            let name = parser.label()?;
            let value = (!parser.peek().is_any(&[",", ")"])).then(|| parser.argument()).transpose()?;
            Ok(CommandOption { token, name, value })
        })
    }

    fn storage_parameters(&mut self) -> Parse<Vec<StorageParameter<'a>>> {
        self.parenthesized_list(|parser| {
            let token = parser.peek();
            let name = parser.label()?;
            if parser.at(".") {
                return Err(parser.refusal_at(token, format!("storage parameters for {name}")));
            }
            let value = parser.clause("=", Self::parameter_value)?.unwrap_or_else(|| "true".to_owned());
            Ok(StorageParameter { token, name, value })
        })
    }

    /// The grammar also takes operators and whole type names here, which no parameter has a use for.
    fn parameter_value(&mut self) -> Parse<String> {
        let token = self.peek();
        let signed = token.is_any(&["+", "-"]) && self.second().kind == Kind::Number;
        let odd = match class_of(token) {
            None => token.kind == Kind::Operator && !signed,
            Some(class) => {
                class == Class::ColumnName
                    || self.second().is_any(&[".", "(", "[", "%", "array", "precision"])
            }
        };
        if odd {
            return Err(self.refusal("types and operators as values of storage parameters"));
        }
        if token.kind == Kind::Word { self.label() } else { Ok(self.argument()?.text) }
    }

    pub(super) fn table_options(&mut self) -> Parse<TableOptions> {
        let mut options = TableOptions::default();
        for it in self.storage_parameters()? {
            let repeated = match it.name.as_str() {
                "fillfactor" => options.fillfactor.replace(self.fillfactor(&it)?).is_some(),
                "autovacuum_enabled" => options.autovacuum_enabled.replace(self.switch(&it)).is_some(),
                "vacuum_truncate" => options.vacuum_truncate.replace(self.switch(&it)).is_some(),
                "user_catalog_table" => options.user_catalog_table.replace(self.switch(&it)).is_some(),
                "vacuum_index_cleanup" => {
                    options.vacuum_index_cleanup.replace(self.index_cleanup(&it)).is_some()
                }
                _ => self.other_parameter(&it, &OTHER_TABLE_PARAMETERS).map(|()| false)?,
            };
            self.reject_if_repeated(&it, repeated);
        }
        Ok(options)
    }

    pub(super) fn index_options(&mut self, method: IndexMethod) -> Parse<IndexOptions> {
        use IndexMethod::{Brin, Btree, Gin, Gist, Hash};
        let mut options = IndexOptions::default();
        for it in self.storage_parameters()? {
            let repeated = match (it.name.as_str(), method) {
                ("fillfactor", Btree | Hash | Gist) => {
                    options.fillfactor.replace(self.fillfactor(&it)?).is_some()
                }
                ("deduplicate_items", Btree) => options.deduplicate_items.replace(self.switch(&it)).is_some(),
                ("fastupdate", Gin) => options.fastupdate.replace(self.switch(&it)).is_some(),
                ("pages_per_range", Brin) => {
                    options.pages_per_range.replace(self.bounded(&it, 1, 131_072)?).is_some()
                }
                _ => self.other_parameter(&it, &OTHER_INDEX_PARAMETERS).map(|()| false)?,
            };
            self.reject_if_repeated(&it, repeated);
        }
        Ok(options)
    }

    fn reject_if_repeated(&mut self, it: &StorageParameter, repeated: bool) {
        if repeated {
            self.reject(SqlError::new(format!("parameter \"{}\" specified more than once", it.name)));
        }
    }

    fn other_parameter(&mut self, it: &StorageParameter, known_prefixes: &[&str]) -> Parse<()> {
        if known_prefixes.iter().any(|prefix| it.name.starts_with(prefix)) {
            return Err(self.refusal_at(it.token, format!("storage parameter {}", it.name)));
        }
        self.reject(SqlError::new(format!("unrecognized parameter \"{}\"", it.name)));
        Ok(())
    }

    fn fillfactor(&mut self, it: &StorageParameter) -> Parse<u8> {
        Ok(self.bounded(it, 10, 100)? as u8)
    }

    /// An integer within bounds. After a rejection the result does not matter.
    fn bounded(&mut self, it: &StorageParameter, min: u32, max: u32) -> Parse<u32> {
        let StorageParameter { token, name, value } = it;
        let error = match read_number(value) {
            Number::Unusual => return Err(self.refusal_at(*token, format!("{name} = {value}"))),
            Number::Plain(number, "")
                if (f64::from(min)..=f64::from(max)).contains(&number.round_ties_even()) =>
            {
                return Ok(number.round_ties_even() as u32);
            }
            Number::Plain(number, "") if fits_integer(number) => {
                SqlError::new(format!("value {value} out of bounds for option \"{name}\""))
                    .with_detail(format!("Valid values are between \"{min}\" and \"{max}\"."))
            }
            _ => SqlError::new(format!("invalid value for integer option \"{name}\": {value}")),
        };
        self.reject(error);
        Ok(min)
    }

    fn switch(&mut self, it: &StorageParameter) -> bool {
        parse_bool(&it.value).unwrap_or_else(|| {
            self.reject(SqlError::new(format!(
                "invalid value for boolean option \"{}\": {}",
                it.name, it.value
            )));
            false
        })
    }

    fn index_cleanup(&mut self, it: &StorageParameter) -> IndexCleanup {
        match it.value.to_ascii_lowercase().as_str() {
            "on" | "true" | "yes" | "1" => return IndexCleanup::On,
            "off" | "false" | "no" | "0" => return IndexCleanup::Off,
            "auto" => {}
            _ => self.reject(
                SqlError::new(format!("invalid value for enum option \"{}\": {}", it.name, it.value))
                    .with_detail("Valid values are \"on\", \"off\", and \"auto\"."),
            ),
        }
        IndexCleanup::Auto
    }
}

/// The text of a numeric setting or parameter.
pub(super) enum Number<'a> {
    /// A decimal number and its unit, which may be empty.
    Plain(f64, &'a str),
    /// A form that C's number parsers read in their own way: octal, hexadecimal or with an exponent.
    Unusual,
    Invalid,
}

pub(super) fn read_number(text: &str) -> Number<'_> {
    let text = text.trim_ascii();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let unit = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let other_base = matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9' | b'x' | b'X', ..]);
    match text[..text.len() - unit.len()].parse() {
        Ok(_) if other_base || unit.starts_with(['e', 'E']) => Number::Unusual,
        Ok(number) => Number::Plain(number, unit.trim_ascii_start()),
        Err(_) => Number::Invalid,
    }
}

pub(super) fn fits_integer(number: f64) -> bool {
    (f64::from(i32::MIN)..=f64::from(i32::MAX)).contains(&number.round_ties_even())
}
