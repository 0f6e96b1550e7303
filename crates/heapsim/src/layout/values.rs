//! The values in a tuple, as short text.

use heapsim_engine::{Index, Table, decode_inline};
use heapsim_page::{Attribute, Datum, Datums};
use heapsim_scenario::Type;

/// A longer value is shown by its ends.
const MAX_VALUE_CHARS: usize = 10;
/// How much of a tuple is shown when its columns are not known.
const MAX_RAW_BYTES: usize = 8;

/// What is known of the columns that a relation's tuples have.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Schema<'a> {
    Table(&'a Table),
    Index(&'a Index),
    Unknown,
}

fn show_value((ty, datum): (Type, Datum<'_>)) -> String {
    let text = match decode_inline(ty, &datum) {
        _ if datum == Datum::Null => return "null".into(),
        None if matches!(datum, Datum::External(_)) => return "toasted".into(),
        Some(value) if !value.is_null() => ty.format(&value).replace(char::is_control, " "),
        _ => return "unreadable".into(),
    };
    let chars: Vec<_> = text.chars().collect();
    if chars.len() <= MAX_VALUE_CHARS {
        return text;
    }
    format!("{}..{}", String::from_iter(&chars[..2]), String::from_iter(&chars[chars.len() - 4..]))
}

impl<'a> Schema<'a> {
    /// The values that `read` gets from a tuple, or else the start of its `data` in hexadecimal.
    pub(super) fn show<'b>(
        self,
        data: &[u8],
        read: impl FnOnce(&'a [Attribute]) -> Datums<'b, 'a>,
    ) -> String {
        let values: Vec<_> = match self {
            Self::Table(it) => {
                it.columns.iter().map(|it| it.ty).zip(read(&it.attributes)).map(show_value).collect()
            }
            Self::Index(it) => {
                it.stored_types.iter().copied().zip(read(&it.attributes)).map(show_value).collect()
            }
            Self::Unknown => {
                let digits = data.iter().take(MAX_RAW_BYTES).map(|byte| format!("{byte:02x}"));
                return digits.chain((data.len() > MAX_RAW_BYTES).then(|| "..".into())).collect();
            }
        };
        values.join(",")
    }

    pub(super) fn column_name(self, at: usize) -> String {
        match self {
            Self::Table(table) if let Some(column) = table.columns.get(at) => column.name.to_string(),
            _ => (at + 1).to_string(),
        }
    }
}
