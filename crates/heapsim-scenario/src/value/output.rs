//! Values as text, as each type's output function writes them.

use super::{array, timestamp};
use crate::{Ident, Type, Value};

impl Type {
    /// Writes a value as the type's output function does. A null gives the empty string, as in psql.
    pub fn format(self, value: &Value) -> String {
        match value {
            Value::Null => String::new(),
            _ if self == Self::Void => String::new(),
            Value::Bool(value) => if *value { "t" } else { "f" }.to_owned(),
            Value::Int(micros) if self.is_timestamp() => timestamp::format(*micros, self),
            Value::Int(days) if self == Self::Date => {
                timestamp::format(days.saturating_mul(timestamp::DAY), self)
            }
            Value::Int(int) => int.to_string(),
            Value::Float(number) => number.format(self),
            Value::Bytes(bytes) if self == Self::Int4Range => super::range::format(bytes),
            Value::Bytes(bytes) if self == Self::Uuid => {
                let group = |range: std::ops::Range<usize>| {
                    bytes[range].iter().map(|it| format!("{it:02x}")).collect::<String>()
                };
                [0..4, 4..6, 6..8, 8..10, 10..16].map(group).join("-")
            }
            Value::Text(name) if self == Self::Regclass => match &**name {
                "0" => "-".into(),
                oid if oid.bytes().all(|it| it.is_ascii_digit()) => oid.into(),
                toast if toast.starts_with("pg_toast_") => format!("pg_toast.{toast}"),
                name => Ident(name).to_string(),
            },
            Value::Text(text) => (**text).to_owned(),
            Value::Bytes(bytes) => {
                let nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xF]);
                "\\x"
                    .chars()
                    .chain(nibbles.map(|it| char::from(b"0123456789abcdef"[usize::from(it)])))
                    .collect()
            }
            Value::Tid(block, offset) => format!("({block},{offset})"),
            Value::Point(x, y) => format!("({x},{y})"),
            Value::Array(values) => array::format(self.element().unwrap_or(Self::Text), values),
            Value::Numeric(number) => number.to_string(),
            Value::Jsonb(json) => json.to_string(),
        }
    }
}

/// `record_out`: a row of these values.
pub fn format_record<'a>(fields: impl Iterator<Item = (Type, &'a Value)>) -> Value {
    let field = |(ty, value): (Type, &Value)| {
        let text = ty.format(value);
        let is_special = |c: char| super::input::is_space(c) || "\"\\(),".contains(c);
        match !value.is_null() && (text.is_empty() || text.contains(is_special)) {
            true => format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\"\"")),
            false => text,
        }
    };
    Value::text(format!("({})", fields.map(field).collect::<Vec<_>>().join(",")))
}
