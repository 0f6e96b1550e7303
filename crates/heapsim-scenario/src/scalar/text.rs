//! What the string functions compute. Positions and lengths count characters.

use std::ops::Range;

use crate::value::check_size;
use crate::{SqlError, SqlResult, Value};

/// The most that PostgreSQL allocates at once, less a varlena header.
const MAX_ALLOCATION: usize = (1 << 30) - 1 - 4;

fn count(number: i64) -> usize {
    usize::try_from(number).unwrap_or(0)
}

fn check_requested(bytes: usize) -> SqlResult<()> {
    if bytes > MAX_ALLOCATION { Err(SqlError::new("requested length too large")) } else { check_size(bytes) }
}

pub(super) fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// The characters in `range`, as far as there are any.
pub(super) fn slice(text: &str, range: Range<i64>) -> &str {
    let is_ascii = text.is_ascii();
    let offset = |position| match is_ascii {
        true => count(position).min(text.len()),
        false => text.char_indices().nth(count(position)).map_or(text.len(), |(offset, _)| offset),
    };
    text.get(offset(range.start)..offset(range.end)).unwrap_or("")
}

/// The range, from zero, that `substr(.., start, length)` asks for.
pub(super) fn substring_range(start: i64, length: Option<i64>) -> SqlResult<Range<i64>> {
    match length {
        Some(..0) => Err(SqlError::new("negative substring length not allowed")),
        Some(length) => Ok(start - 1..start - 1 + length),
        None => Ok(start - 1..i64::MAX),
    }
}

pub(super) fn slice_bytes(bytes: &[u8], range: Range<i64>) -> &[u8] {
    bytes.get(count(range.start)..count(range.end).min(bytes.len())).unwrap_or(&[])
}

pub(super) fn concat(parts: &[&str]) -> SqlResult<Value> {
    check_size(parts.iter().map(|part| part.len()).sum())?;
    Ok(Value::text(parts.concat()))
}

pub(super) fn repeat(text: &str, times: i64) -> SqlResult<Value> {
    check_requested(text.len().saturating_mul(count(times)))?;
    Ok(Value::text(text.repeat(count(times))))
}

pub(super) fn replace(text: &str, from: &str, to: &str) -> SqlResult<Value> {
    if from.is_empty() {
        return Ok(Value::text(text));
    }
    let matches = text.matches(from).count();
    check_size((text.len() - matches * from.len()).saturating_add(matches.saturating_mul(to.len())))?;
    Ok(Value::text(text.replace(from, to)))
}

/// `lpad` or `rpad`
pub(super) fn pad(text: &str, width: i64, fill: &str, on_left: bool) -> SqlResult<Value> {
    let kept = slice(text, 0..width);
    let missing = if fill.is_empty() { 0 } else { count(width - length(kept)) };
    // PostgreSQL allows for the widest character at every position.
    if missing > MAX_ALLOCATION / 4 {
        return Err(SqlError::new("requested length too large"));
    }
    check_size(missing)?;
    let padding: String = fill.chars().cycle().take(missing).collect();
    concat(&if on_left { [&padding, kept] } else { [kept, &padding] })
}

pub(super) fn chr(code: i64) -> SqlResult<Value> {
    let message = match (code, char::from_u32(code as u32)) {
        (..0, _) => "character number must be positive".to_owned(),
        (0, _) => "null character not permitted".to_owned(),
        (_, Some(c)) => return Ok(Value::text(c.to_string())),
        (0x11_0000.., None) => format!("requested character too large for encoding: {code}"),
        (_, None) => format!("requested character not valid for encoding: {code}"),
    };
    Err(SqlError::new(message))
}

pub(super) fn size_pretty(bytes: i64) -> String {
    if bytes.unsigned_abs() < 10 * 1024 {
        return format!("{bytes} bytes");
    }
    // Counting half units keeps the bit that decides the rounding.
    let (mut halves, mut unit) = (bytes / 512, "kB");
    for larger in ["MB", "GB", "TB", "PB"] {
        if halves.abs() >= 20 * 1024 - 1 {
            (halves, unit) = (halves / 1024, larger);
        }
    }
    format!("{} {unit}", halves - halves / 2)
}

pub(super) fn like(subject: &str, pattern: &str) -> SqlResult<bool> {
    let (mut subject, mut pattern) = (subject.chars(), pattern.chars());
    // Only the latest `%` ever needs to take more, so this is all there is to go back to.
    let mut retry = None;
    while let Some(have) = subject.clone().next() {
        let matches = match pattern.next() {
            Some('%') => {
                retry = Some((subject.clone(), pattern.clone()));
                continue;
            }
            Some('_') => true,
            Some('\\') => {
                let escaped = pattern.next();
                have == escaped
                    .ok_or_else(|| SqlError::new("LIKE pattern must not end with escape character"))?
            }
            wanted => wanted == Some(have),
        };
        if matches {
            subject.next();
        } else if let Some((from, after_wildcard)) = &mut retry {
            from.next();
            (subject, pattern) = (from.clone(), after_wildcard.clone());
        } else {
            return Ok(false);
        }
    }
    Ok(pattern.all(|c| c == '%'))
}
