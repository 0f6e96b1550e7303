//! The data that follows `COPY .. FROM stdin` in a script.

use crate::source::File;
use crate::{InputError, literal};

type Row = Vec<Option<String>>;

/// How the data is written.
#[derive(Clone, Debug)]
pub(crate) struct CopyFormat {
    pub(crate) csv: bool,
    pub(crate) delimiter: u8,
    pub(crate) null: String,
    /// Whether the first line holds headings.
    pub(crate) header: bool,
}

/// Reads the lines that follow the line end at `at`, up to `\.` or the end of the file. Returns the rows
/// and the end of the last line read.
pub(crate) fn read(file: &File, mut at: usize, format: &CopyFormat) -> Result<(Vec<Row>, usize), InputError> {
    let mut rows = Vec::new();
    let mut skip = format.header;
    while at + 1 < file.text.len() {
        let start = at + 1;
        let line = file.rest_of_line(start);
        at = start + line.len();
        if line == "\\." {
            break;
        }
        if line.trim() == "\\." {
            return Err(file.malformed(start, "the \\. that ends COPY data must have no spaces around it"));
        }
        let row = match format.csv {
            _ if line.contains('\r') => Err("carriage returns in COPY data"),
            true => csv_row(line.as_bytes(), format),
            false => text_row(line.as_bytes(), format),
        };
        let row = row.map_err(|feature| file.unsupported(start, feature))?;
        if !std::mem::take(&mut skip) {
            rows.push(row);
        }
    }
    Ok((rows, at))
}

fn text_row(line: &[u8], format: &CopyFormat) -> Result<Row, &'static str> {
    split(line, format, |rest, value| match rest {
        [b'\\'] => Err("COPY data that continues on the next line"),
        [b'\\', b'.', ..] => Err("\\. within a line of COPY data"),
        [b'\\', escape @ ..] => Ok(Some(literal::byte_escape(escape, value))),
        _ => Ok(None),
    })
}

fn csv_row(line: &[u8], format: &CopyFormat) -> Result<Row, &'static str> {
    split(line, format, |rest, value| {
        let Some(mut rest) = rest.strip_prefix(b"\"") else { return Ok(None) };
        loop {
            rest = match rest {
                [] => return Err("CSV fields that span lines"),
                [b'"', byte @ b'"', tail @ ..] => {
                    value.push(*byte);
                    tail
                }
                [b'"', tail @ ..] => return Ok(Some(tail)),
                [byte, tail @ ..] => {
                    value.push(*byte);
                    tail
                }
            };
        }
    })
}

/// Splits a line into fields. `special` decodes an escape or a quoted piece, if one is next, and returns
/// what follows it.
fn split<'a>(
    mut rest: &'a [u8],
    format: &CopyFormat,
    special: impl Fn(&'a [u8], &mut Vec<u8>) -> Result<Option<&'a [u8]>, &'static str>,
) -> Result<Row, &'static str> {
    let mut row = Vec::new();
    loop {
        let (field, mut value) = (rest, Vec::new());
        while let Some((&byte, tail)) = rest.split_first().filter(|(byte, _)| **byte != format.delimiter) {
            rest = special(rest, &mut value)?.unwrap_or_else(|| {
                value.push(byte);
                tail
            });
        }
        // Null is recognised as written, so that quoting or escaping it gives the string.
        row.push(if field[..field.len() - rest.len()] == *format.null.as_bytes() {
            None
        } else {
            Some(literal::into_text(value).ok_or("escapes that do not spell UTF-8 text")?)
        });
        let Some((_delimiter, tail)) = rest.split_first() else { return Ok(row) };
        rest = tail;
    }
}
