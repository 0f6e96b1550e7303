//! psql's backslash commands, as they are written.

use crate::lexer::{is_space, prefix_length, quoted_length};
use crate::literal;
use crate::variables::{Reference, Variables};

/// A command with its arguments.
pub(crate) struct MetaCommand<'a> {
    pub(crate) name: &'a str,
    /// `None` if one of them is a variable that only a run can tell.
    pub(crate) arguments: Option<Vec<String>>,
}

/// Reads the command that `line` starts with, from after its backslash. Also gives its length.
pub(crate) fn read_meta_command<'a>(
    line: &'a str,
    variables: &Variables,
) -> Result<(MetaCommand<'a>, usize), String> {
    let name = &line[..prefix_length(line, |c| !is_space(c) && c != '\\')];
    let (mut rest, mut arguments, mut is_known) =
        (line[name.len()..].trim_start_matches(is_space), Vec::new(), true);
    // The arguments run to the end of the line, or to a backslash outside quotes.
    while !rest.is_empty() && !rest.starts_with('\\') {
        let mut argument = Vec::new();
        while rest.starts_with(|c| !is_space(c) && c != '\\') {
            let (length, is_told) = read_piece(rest, variables, &mut argument)?;
            (rest, is_known) = (&rest[length..], is_known && is_told);
        }
        arguments.push(literal::into_text(argument).ok_or("escapes that do not spell UTF-8 text")?);
        rest = rest.trim_start_matches(is_space);
    }
    // A double backslash leads back to SQL; a single one starts the next command.
    let rest = rest.strip_prefix("\\\\").unwrap_or(rest);
    Ok((MetaCommand { name, arguments: is_known.then_some(arguments) }, line.len() - rest.len()))
}

/// Adds the next piece of an argument to `out`. Gives its length as written, and whether its value is known.
fn read_piece(text: &str, variables: &Variables, out: &mut Vec<u8>) -> Result<(usize, bool), String> {
    let next = text.chars().next().expect("there is more");
    let length = match next {
        '\'' | '"' => quoted_length(text, next == '\'').ok_or("an unclosed quote in a psql command")?,
        '`' => return Err("shell commands in backquotes".into()),
        ':' => match variables.reference(text)? {
            Reference::Known(length, value) => {
                out.extend(value.bytes());
                return Ok((length, true));
            }
            Reference::Unknown(length) => return Ok((length, false)),
            Reference::None => 1,
        },
        _ => next.len_utf8(),
    };
    if next == '\'' {
        unescape(&text.as_bytes()[1..length - 1], out);
    } else {
        out.extend(text[..length].bytes());
    }
    Ok((length, true))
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
