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
            Value::Int(int) => int.to_string(),
            Value::Text(name) if self == Self::Regclass => Ident(name).to_string(),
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
