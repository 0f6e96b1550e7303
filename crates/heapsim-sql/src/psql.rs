//! Results and messages as `psql -X -q` prints them when its output is not a terminal.

mod caret;
mod cell;
mod message;
mod table;

pub use message::{write_message, write_message_as};
pub use table::{write_formatted, write_rows};
