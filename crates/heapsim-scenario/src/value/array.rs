//! One-dimensional arrays, as text and as stored.

use super::codec::{VARLENA_HEADER, pad, varlena, word};
use super::input::is_space;
use crate::print::joined;
use crate::{SqlError, SqlResult, Type, Value};

/// The dimension count, data offset, element type, length and lower bound.
const HEADER: usize = 20;
const MAXALIGN: usize = 8;

fn type_oid(element: Type) -> u32 {
    match element {
        Type::Text => 25,
        Type::Tid => 27,
        Type::Bool => 16,
        Type::Bytea => 17,
        Type::Int8 => 20,
        Type::Int2 => 21,
        _ => 23,
    }
}

pub(super) fn encode(element: Type, values: &[Value], out: &mut Vec<u8>) {
    let origin = out.len();
    if values.is_empty() {
        return out.extend([0, 0, type_oid(element)].into_iter().flat_map(u32::to_le_bytes));
    }
    // The data offset counts the varlena header, and is zero when there is no null bitmap.
    let has_nulls = values.iter().any(Value::is_null);
    let data = (VARLENA_HEADER + HEADER + values.len().div_ceil(8)).next_multiple_of(MAXALIGN);
    let header = [1, if has_nulls { data as u32 } else { 0 }, type_oid(element), values.len() as u32, 1];
    out.extend(header.into_iter().flat_map(u32::to_le_bytes));
    if has_nulls {
        let present = |eight: &[Value]| eight.iter().rfold(0, |bits, it| bits << 1 | u8::from(!it.is_null()));
        out.extend(values.chunks(8).map(present));
        out.resize(origin + data - VARLENA_HEADER, 0);
    }
    for value in values.iter().filter(|value| !value.is_null()) {
        match element.width() {
            Some(_) => element.encode(value, out),
            None => varlena(out, |out| element.encode(value, out)),
        }
        pad(out, origin, element.align().into());
    }
}

pub(super) fn decode(element: Type, bytes: &[u8]) -> Option<Value> {
    match word(bytes, 0)? {
        0 => return Some(Value::Array([].into())),
        1 => {}
        _ => return None,
    }
    let (data, count) = (word(bytes, 4)? as usize, word(bytes, 12)? as usize);
    let bitmap = if data == 0 { None } else { Some(bytes.get(HEADER..data.checked_sub(VARLENA_HEADER)?)?) };
    let mut at = HEADER + bitmap.map_or(0, <[u8]>::len);
    let values = (0..count).map(|position| {
        if let Some(bitmap) = bitmap
            && bitmap.get(position / 8)? >> (position % 8) & 1 == 0
        {
            return Some(Value::Null);
        }
        let (start, end) = match element.width() {
            Some(width) => (at, at + usize::from(width)),
            None => (at + VARLENA_HEADER, at + (word(bytes, at)? >> 2) as usize),
        };
        at = end.next_multiple_of(element.align().into());
        Some(element.decode(bytes.get(start..end)?))
    });
    values.collect::<Option<_>>().map(Value::Array)
}

pub(crate) fn format(element: Type, values: &[Value]) -> String {
    let item = |value: &Value| {
        if value.is_null() {
            return "NULL".to_owned();
        }
        let text = element.format(value);
        let is_special = |c| is_space(c) || matches!(c, '{' | '}' | ',' | '"' | '\\');
        if text.is_empty() || text.eq_ignore_ascii_case("null") || text.contains(is_special) {
            format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
        } else {
            text
        }
    };
    format!("{{{}}}", joined(values.iter().map(item), ","))
}

/// What is left of an array literal, and all of it for messages.
struct Reader<'a> {
    whole: &'a str,
    rest: &'a str,
}

impl Reader<'_> {
    fn malformed(&self, detail: impl Into<String>) -> SqlError {
        SqlError::new(format!("malformed array literal: \"{}\"", self.whole)).with_detail(detail)
    }

    fn unexpected(&self, c: char) -> SqlError {
        self.malformed(format!("Unexpected \"{c}\" character."))
    }

    fn misquoted(&self) -> SqlError {
        self.malformed("Incorrectly quoted array element.")
    }

    fn peek(&self) -> SqlResult<char> {
        self.rest.chars().next().ok_or_else(|| self.malformed("Unexpected end of input."))
    }

    fn next(&mut self) -> SqlResult<char> {
        let c = self.peek()?;
        self.rest = &self.rest[c.len_utf8()..];
        Ok(c)
    }

    fn skip_space(&mut self) {
        self.rest = self.rest.trim_start_matches(is_space);
    }

    fn quoted_element(&mut self) -> SqlResult<String> {
        let mut text = String::new();
        self.next()?;
        loop {
            match self.next()? {
                '"' => break,
                '\\' => text.push(self.next()?),
                c => text.push(c),
            }
        }
        self.skip_space();
        match self.peek()? {
            ',' | '}' => Ok(text),
            '{' => Err(self.unexpected('{')),
            _ => Err(self.misquoted()),
        }
    }

    /// Reads up to the next comma or closing brace. `None` is a null.
    fn bare_element(&mut self) -> SqlResult<Option<String>> {
        let mut text = String::new();
        // Trailing space is dropped unless it was escaped.
        let mut escaped_length = 0;
        while !matches!(self.peek()?, ',' | '}') {
            match self.next()? {
                '{' => return Err(self.unexpected('{')),
                '"' => return Err(self.misquoted()),
                '\\' => {
                    text.push(self.next()?);
                    escaped_length = text.len();
                }
                c => text.push(c),
            }
        }
        text.truncate(text.trim_end_matches(is_space).len().max(escaped_length));
        Ok((escaped_length > 0 || !text.eq_ignore_ascii_case("null")).then_some(text))
    }
}

pub(crate) fn parse(element: Type, text: &str) -> SqlResult<Vec<Value>> {
    let mut reader = Reader { whole: text, rest: text };
    reader.skip_space();
    match reader.next() {
        Ok('{') => reader.skip_space(),
        Ok('[') => return Err(SqlError::unsupported("array with explicit bounds")),
        _ => return Err(reader.malformed("Array value must start with \"{\" or dimension information.")),
    }
    let mut values = Vec::new();
    let mut is_closed = reader.peek()? == '}' && reader.next().is_ok();
    while !is_closed {
        reader.skip_space();
        let item = match reader.peek()? {
            '{' => return Err(SqlError::unsupported("multidimensional array")),
            c @ (',' | '}') => return Err(reader.unexpected(c)),
            '"' => Some(reader.quoted_element()?),
            _ => reader.bare_element()?,
        };
        values.push(item.map_or(Ok(Value::Null), |item| element.parse(&item))?);
        is_closed = reader.next()? == '}';
    }
    reader.skip_space();
    if !reader.rest.is_empty() {
        return Err(reader.malformed("Junk after closing right brace."));
    }
    Ok(values)
}
