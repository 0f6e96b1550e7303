//! psql's backslash commands.

use heapsim_scenario::ScriptItem;

use crate::lexer::{is_space, prefix_length, quoted_length, starts_word};
use crate::parser::parse_bool;
use crate::source::File;
use crate::{InputError, literal};

/// Reads the command whose backslash is at `start`. Returns what it does, if anything, and its end.
pub(crate) fn read(
    file: &File,
    start: usize,
    expanded: bool,
) -> Result<(Option<ScriptItem>, usize), InputError> {
    let line = file.rest_of_line(start + 1);
    let name = &line[..prefix_length(line, |c| !is_space(c) && c != '\\')];
    match name {
        "echo" | "x" | "timing" => {}
        "." => return Err(file.malformed(start, "\\. ends COPY data, but no COPY .. FROM stdin is open")),
        _ => return Err(file.unsupported(start, format!("psql's \\{name}"))),
    }
    let written = &line[name.len()..];
    let (arguments, rest) = arguments(written).map_err(|feature| file.unsupported(start, feature))?;
    let switch = match arguments.as_slice() {
        [] => Some(!expanded),
        [value] => parse_bool(value),
        _ => None,
    };
    let item = match (name, switch) {
        ("echo", _) if written.split(is_space).find(|word| !word.is_empty()) == Some("-n") => {
            return Err(file.unsupported(start, "psql's \\echo -n"));
        }
        ("echo", _) => Some(ScriptItem::Echo(arguments.join(" "))),
        ("x", Some(on)) => Some(ScriptItem::Expanded(on)),
        ("timing", Some(_)) => None,
        _ => return Err(file.unsupported(start, format!("psql's \\{name} {}", arguments.join(" ")))),
    };
    // A double backslash leads back to SQL; a single one starts the next command.
    let rest = rest.strip_prefix("\\\\").unwrap_or(rest);
    Ok((item, start + 1 + line.len() - rest.len()))
}

/// Splits off the arguments, which run to the end of the line or to a backslash outside quotes.
fn arguments(mut rest: &str) -> Result<(Vec<String>, &str), &'static str> {
    const OPEN_QUOTE: &str = "an unclosed quote in a psql command";
    let mut arguments = Vec::new();
    loop {
        rest = rest.trim_start_matches(is_space);
        if rest.is_empty() || rest.starts_with('\\') {
            return Ok((arguments, rest));
        }
        let mut argument = Vec::new();
        while let Some(next) = rest.chars().next().filter(|&c| !is_space(c) && c != '\\') {
            let length = match next {
                '\'' | '"' => quoted_length(rest, next == '\'').ok_or(OPEN_QUOTE)?,
                '`' => return Err("shell commands in backquotes"),
                ':' if rest[1..].starts_with(|c| starts_word(c) || "'\"{".contains(c)) => {
                    return Err("psql variables");
                }
                _ => next.len_utf8(),
            };
            let (piece, after) = rest.split_at(length);
            if next == '\'' {
                unescape(&piece.as_bytes()[1..length - 1], &mut argument);
            } else {
                argument.extend(piece.bytes());
            }
            rest = after;
        }
        arguments.push(literal::into_text(argument).ok_or("escapes that do not spell UTF-8 text")?);
    }
}

fn unescape(mut quoted: &[u8], out: &mut Vec<u8>) {
    loop {
        quoted = match quoted {
            [] => return,
            // Unlike SQL, psql has no escape for a vertical tab.
            [b'\\', byte @ b'v', rest @ ..] | [b'\'', byte, rest @ ..] => {
                out.push(*byte);
                rest
            }
            [b'\\', rest @ ..] => literal::byte_escape(rest, out),
            [byte, rest @ ..] => {
                out.push(*byte);
                rest
            }
        };
    }
}
