//! Printing syntax as SQL that PostgreSQL accepts and that reads back as the same syntax.

mod ddl;
mod dml;
mod expr;
mod ident;
mod scenario;
mod statement;

use std::fmt::{self, Display, Formatter};

pub use ident::Ident;

use crate::Name;

/// The items, with `separator` between them.
pub(crate) fn joined<I>(items: I, separator: &'static str) -> impl Display
where
    I: IntoIterator<Item: Display> + Clone,
{
    fmt::from_fn(move |f| {
        for (position, item) in items.clone().into_iter().enumerate() {
            if position > 0 {
                f.write_str(separator)?;
            }
            item.fmt(f)?;
        }
        Ok(())
    })
}

/// The items, with commas between them.
pub(crate) fn commas<I: IntoIterator<Item: Display> + Clone>(items: I) -> impl Display {
    joined(items, ", ")
}

/// A string constant.
pub(crate) fn quoted(text: &str) -> impl Display {
    fmt::from_fn(move |f| write!(f, "'{}'", joined(text.split('\''), "''")))
}

fn names(names: &[Name]) -> impl Display {
    commas(names.iter().map(|name| Ident(name)))
}

/// `text` where `present`, and otherwise nothing.
fn when(present: bool, text: &'static str) -> &'static str {
    if present { text } else { "" }
}

/// Writes `prefix` and the value, if there is a value.
fn clause(f: &mut Formatter<'_>, prefix: &str, value: Option<impl Display>) -> fmt::Result {
    value.map_or(Ok(()), |value| write!(f, "{prefix}{value}"))
}

/// Writes `prefix` and the names in parentheses, if there are any.
fn name_list(f: &mut Formatter<'_>, prefix: &str, list: &[Name]) -> fmt::Result {
    if list.is_empty() { Ok(()) } else { write!(f, "{prefix}({})", names(list)) }
}

fn on_off(value: bool) -> &'static str {
    if value { "on" } else { "off" }
}
