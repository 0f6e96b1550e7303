//! Notices, warnings and errors.

use std::iter::repeat_n;

use heapsim_scenario::{Format, Query, Reply};

use super::caret;
use super::cell::char_width;

/// The most columns of a line that an excerpt shows.
const EXCERPT_WIDTH: usize = 60;
/// How many columns it shows from the caret on, if the line has them.
const AFTER_CARET: usize = 10;

/// Appends what psql writes to standard error when `reply` answers `query` of the script `file`.
/// Rows write nothing. With an empty `file` or a generated query there is no `psql:FILE:LINE:` prefix,
/// as when psql reads standard input.
pub fn write_message(out: &mut String, file: &str, query: &Query, reply: &Reply) {
    write_message_as(out, file, query, reply, &Format::default());
}

/// [`write_message`], with psql's `VERBOSITY` and `SHOW_CONTEXT`.
pub fn write_message_as(out: &mut String, file: &str, query: &Query, reply: &Reply, format: &Format) {
    let file = format.file.as_deref().unwrap_or(file);
    let (severity, message) = match reply {
        Reply::Rows(_) => return,
        Reply::Info(message) => ("INFO", message),
        Reply::Notice(message) => ("NOTICE", message),
        Reply::Warning(message) => ("WARNING", message),
        Reply::Error(error) => ("ERROR", &error.message),
    };
    if let Some(origin) = query.origin.as_ref().filter(|_| !file.is_empty()) {
        out.push_str(&format!("psql:{file}:{}: ", origin.last_line));
    }
    let place = match (reply, &query.origin) {
        (Reply::Error(error), Some(origin)) => {
            caret::locate(&origin.text, error).map(|offset| (&origin.text, offset))
        }
        _ => None,
    };
    if format.is_terse {
        let message = message.split("\nDETAIL:  ").next().unwrap_or(message);
        let place =
            place.map(|(text, offset)| format!(" at character {}", text[..offset].chars().count() + 1));
        return out.push_str(&format!("{severity}:  {message}{}\n", place.unwrap_or_default()));
    }
    out.push_str(&format!("{severity}:  {message}\n"));
    let Reply::Error(error) = reply else { return };
    if let Some((text, offset)) = place {
        write_excerpt(out, text, offset);
    }
    for (label, field) in [("DETAIL", &error.detail), ("HINT", &error.hint), ("CONTEXT", &error.context)] {
        if let Some(text) = field.as_ref().filter(|_| label != "CONTEXT" || !format.omits_context) {
            out.push_str(&format!("{label}:  {text}\n"));
        }
    }
}

/// Shows the line that holds `offset`, cut to fit a screen, and a caret under that place.
fn write_excerpt(out: &mut String, text: &str, offset: usize) {
    let (before, after) = text.split_at(offset);
    let number = before.replace("\r\n", "\n").matches(['\n', '\r']).count() + 1;
    let before = before.rsplit(['\n', '\r']).next().unwrap_or_default();
    let after = after.split(['\n', '\r']).next().unwrap_or_default();

    // The right end gives way first, but keeps a little context.
    let room_after = EXCERPT_WIDTH.saturating_sub(width(before)).max(AFTER_CARET);
    let shown_after = &after[..fitting_length(after.chars(), room_after)];
    let room_before = EXCERPT_WIDTH - width(shown_after);
    let shown_before = &before[before.len() - fitting_length(before.chars().rev(), room_before)..];

    let dots = |shown: &str, whole: &str| if shown.len() < whole.len() { "..." } else { "" };
    let lead = format!("LINE {number}: {}{shown_before}", dots(shown_before, before));
    out.push_str(&format!("{lead}{shown_after}{}\n", dots(shown_after, after)).replace('\t', " "));
    out.extend(repeat_n(' ', width(&lead)));
    out.push_str("^\n");
}

/// In an excerpt, libpq counts even control and combining characters as one column.
fn columns(c: char) -> usize {
    char_width(c).max(1)
}

fn width(text: &str) -> usize {
    text.chars().map(columns).sum()
}

/// The length in bytes of as many of the characters as fit in `room` columns.
fn fitting_length(chars: impl Iterator<Item = char>, room: usize) -> usize {
    let mut used = 0;
    let fits = |c: &char| {
        used += columns(*c);
        used <= room
    };
    chars.take_while(fits).map(char::len_utf8).sum()
}
