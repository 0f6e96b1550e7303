//! psql's variables.

use std::collections::BTreeMap;

use crate::lexer::{prefix_length, starts_word};

/// The longest value, which keeps a script from doubling one until memory runs out.
const MAX_VALUE_BYTES: usize = 1 << 20;

/// Those that psql sets by itself, and that are not modelled.
const AUTOMATIC: [&str; 12] = [
    "DBNAME",
    "ENCODING",
    "ERROR",
    "HOST",
    "LASTOID",
    "LAST_ERROR_MESSAGE",
    "LAST_ERROR_SQLSTATE",
    "PORT",
    "ROW_COUNT",
    "SQLSTATE",
    "USER",
    "VERSION",
];

/// What a colon starts.
pub(crate) enum Reference {
    /// No variable, or one that is not set. The text stays as it is.
    None,
    /// So many bytes stand for this text.
    Known(usize, String),
    /// They stand for something that only a run can tell.
    Unknown(usize),
}

#[derive(Default)]
pub(crate) struct Variables {
    /// `None` for a value that only a run can tell.
    values: BTreeMap<String, Option<String>>,
    /// Whether a query whose result is not known may have set any variable.
    pub(crate) may_have_others: bool,
}

impl Variables {
    pub(crate) fn set(&mut self, name: &str, value: Option<String>) -> Result<(), String> {
        if value.as_ref().is_some_and(|it| it.len() > MAX_VALUE_BYTES) {
            return Err("psql variables of more than 1 MiB".into());
        }
        self.values.insert(name.into(), value);
        Ok(())
    }

    pub(crate) fn unset(&mut self, name: &str) {
        self.values.remove(name);
    }

    /// Reads the reference that `text` starts with, from its colon.
    pub(crate) fn reference(&self, text: &str) -> Result<Reference, String> {
        let (opening, closing) = [("'", "'"), ("\"", "\""), ("{?", "}")]
            .into_iter()
            .find(|it| text[1..].starts_with(it.0))
            .unwrap_or_default();
        let rest = &text[1 + opening.len()..];
        let name = &rest[..prefix_length(rest, |c| starts_word(c) || c.is_ascii_digit())];
        let length = 1 + opening.len() + name.len() + closing.len();
        if !name.starts_with(starts_word) || !rest[name.len()..].starts_with(closing) {
            return Ok(Reference::None);
        }
        let value = match self.values.get(name) {
            None if AUTOMATIC.contains(&name) || name.starts_with("SERVER_VERSION") => {
                return Err(format!("psql's variable {name}"));
            }
            None if self.may_have_others => return Ok(Reference::Unknown(length)),
            Some(None) => return Ok(Reference::Unknown(length)),
            value if closing == "}" => {
                return Ok(Reference::Known(length, if value.is_some() { "TRUE" } else { "FALSE" }.into()));
            }
            None => return Ok(Reference::None),
            Some(Some(value)) => value,
        };
        let text = match opening {
            "'" if value.contains('\\') => format!(" E'{}'", value.replace('\'', "''").replace('\\', "\\\\")),
            "" => value.clone(),
            quote => format!("{quote}{}{quote}", value.replace(quote, &quote.repeat(2))),
        };
        Ok(Reference::Known(length, text))
    }
}
