//! Values from text, as each type's input function reads them.

use std::borrow::Cow;

use super::{array, timestamp};
use crate::{Json, Numeric, SqlError, SqlResult, Type, Value};

/// Beyond this a `double precision` coordinate would print with an exponent.
const COORDINATE_LIMIT: u64 = 1_000_000_000_000_000;

pub(super) fn invalid_syntax(ty: Type, text: &str) -> SqlError {
    SqlError::new(format!("invalid input syntax for type {}: \"{text}\"", ty.sql_name()))
}

fn out_of_range(ty: Type, text: &str) -> SqlError {
    SqlError::new(format!("value \"{text}\" is out of range for type {}", ty.sql_name()))
}

pub(super) fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t'..='\r')
}

pub(super) fn trim_space(text: &str) -> &str {
    text.trim_matches(is_space)
}

/// Whether a number is negative, and what follows its sign.
pub(super) fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}

/// The radix and digits of a number that starts with `0x`, `0o` or `0b`.
pub(super) fn radix_prefix(text: &str) -> Option<(u32, &str)> {
    let radix = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'o' | b'O', ..] => 8,
        [b'0', b'b' | b'B', ..] => 2,
        _ => return None,
    };
    Some((radix, text[2..].strip_prefix('_').unwrap_or(&text[2..])))
}

/// The digits of a run that may have single underscores between them.
pub(super) fn without_separators(text: &str, radix: u32) -> Option<Cow<'_, str>> {
    let is_valid = text.split('_').all(|run| !run.is_empty() && run.chars().all(|c| c.is_digit(radix)));
    is_valid.then(|| if text.contains('_') { text.replace('_', "").into() } else { text.into() })
}

pub(super) fn parse_int(ty: Type, text: &str) -> SqlResult<i64> {
    let (negative, body) = split_sign(trim_space(text));
    let (radix, digits) = radix_prefix(body).unwrap_or((10, body));
    let digits = without_separators(digits, radix).ok_or_else(|| invalid_syntax(ty, text))?;
    let size = i128::from_str_radix(&digits, radix).ok();
    let value = size.and_then(|size| i64::try_from(if negative { -size } else { size }).ok());
    value.filter(|value| ty.holds_int(*value)).ok_or_else(|| out_of_range(ty, text))
}

/// Reads an `oid`, `xid` or `cid`. These follow C: a leading zero means octal, and negatives wrap.
fn parse_unsigned(ty: Type, text: &str) -> SqlResult<i64> {
    let (negative, body) = split_sign(trim_space(text));
    let (radix, digits) = match body.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &body[2..]),
        [b'0', ..] => (8, body),
        _ => (10, body),
    };
    if digits.is_empty() || !digits.chars().all(|c| c.is_digit(radix)) {
        return Err(invalid_syntax(ty, text));
    }
    match u32::from_str_radix(digits, radix) {
        Ok(size) if !negative => Ok(size.into()),
        Ok(size) if size <= 1 << 31 => Ok(size.wrapping_neg().into()),
        _ => Err(out_of_range(ty, text)),
    }
}

fn parse_bool(text: &str) -> Option<bool> {
    let word = trim_space(text).to_ascii_lowercase();
    let abbreviates = |full: &str| full.starts_with(&word);
    // Nothing, or a lone `o`, could be either.
    match (
        ["true", "yes", "on", "1"].into_iter().any(abbreviates),
        ["false", "no", "off", "0"].into_iter().any(abbreviates),
    ) {
        (true, false) => Some(true),
        (false, true) => Some(false),
        _ => None,
    }
}

fn parse_tid(text: &str) -> Option<Value> {
    let (block, rest) = text.split_once('(')?.1.split_once(',')?;
    let offset = rest.split_once(')')?.0;
    let [block, offset] = [block, offset]
        .map(|it| if it.is_empty() { Some(0) } else { it.trim_start_matches(is_space).parse::<i64>().ok() });
    let block = block.filter(|block| (i32::MIN.into()..=u32::MAX.into()).contains(block))?;
    Some(Value::Tid(block as u32, offset?.try_into().ok()?))
}

fn parse_point(text: &str) -> SqlResult<Value> {
    let trimmed = trim_space(text);
    let inner = trimmed.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(trimmed);
    let (x, y) = inner.split_once(',').ok_or_else(|| invalid_syntax(Type::Point, text))?;
    let coordinate =
        |text| trim_space(text).parse::<i64>().ok().filter(|it| it.unsigned_abs() < COORDINATE_LIMIT);
    let point = coordinate(x).zip(coordinate(y)).map(|(x, y)| Value::Point(x, y));
    point.ok_or_else(|| SqlError::unsupported("point whose coordinates are not whole numbers"))
}

fn parse_hex(digits: &str) -> SqlResult<Vec<u8>> {
    let nibble =
        |c: char| c.to_digit(16).ok_or_else(|| SqlError::new(format!("invalid hexadecimal digit: \"{c}\"")));
    let mut bytes = Vec::with_capacity(digits.len() / 2);
    let mut digits = digits.chars();
    while let Some(high) = digits.find(|c| !matches!(c, ' ' | '\t' | '\n' | '\r')) {
        let high = nibble(high)?;
        let low =
            digits.next().ok_or_else(|| SqlError::new("invalid hexadecimal data: odd number of digits"))?;
        bytes.push((high * 16 + nibble(low)?) as u8);
    }
    Ok(bytes)
}

fn parse_escaped(mut rest: &[u8]) -> SqlResult<Vec<u8>> {
    let mut bytes = Vec::with_capacity(rest.len());
    loop {
        let (byte, length) = match *rest {
            [] => return Ok(bytes),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4)
            }
            [b'\\', ..] => return Err(SqlError::new("invalid input syntax for type bytea")),
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

fn parse_uuid(text: &str) -> Option<Value> {
    let inner = text.strip_prefix('{').and_then(|it| it.strip_suffix('}')).unwrap_or(text);
    let is_grouped =
        inner.split('-').all(|group| !group.is_empty() && group.len() % 4 == 0 && !group.contains(is_space));
    let bytes = parse_hex(&inner.replace('-', "")).ok()?;
    (is_grouped && bytes.len() == 16).then(|| Value::Bytes(bytes.into()))
}

/// Binary digits, perhaps after a `b`, or hexadecimal ones after an `x`.
fn parse_bits(text: &str) -> SqlResult<Value> {
    let (digits, width, kind) = match text.strip_prefix(['x', 'X']) {
        Some(digits) => (digits, 4, "hexadecimal"),
        None => (text.strip_prefix(['b', 'B']).unwrap_or(text), 1, "binary"),
    };
    let bits = |c: char| match c.to_digit(1 << width) {
        Some(digit) => Ok(format!("{digit:0width$b}")),
        None => Err(SqlError::new(format!("\"{c}\" is not a valid {kind} digit"))),
    };
    digits.chars().map(bits).collect::<SqlResult<String>>().map(Value::text)
}

/// The name of a relation as the catalog has it, unquoted or folded and without its schema, or the digits of its oid.
fn parse_relation(text: &str) -> SqlResult<Value> {
    let text = trim_space(text);
    let is_known = |schema: &str| {
        ["public", "pg_toast", "pg_temp", "pg_catalog"].iter().any(|it| it.eq_ignore_ascii_case(schema))
    };
    let name = text.split_once('.').filter(|(schema, _)| is_known(schema)).map_or(text, |(_, name)| name);
    if let Some(inner) = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        return Ok(Value::text(inner.replace("\"\"", "\"")));
    }
    if name.is_empty() || name.contains(is_space) {
        return Err(SqlError::new("invalid name syntax"));
    }
    if name.contains(['.', '"']) {
        return Err(SqlError::unsupported("schemas other than public"));
    }
    Ok(Value::text(name.to_ascii_lowercase()))
}

impl Type {
    /// Reads a value as the type's input function does, applying its modifier.
    pub fn parse(self, text: &str) -> SqlResult<Value> {
        match self {
            Self::Bool => parse_bool(text).map(Value::Bool).ok_or_else(|| invalid_syntax(self, text)),
            Self::Int2 | Self::Int4 | Self::Int8 => parse_int(self, text).map(Value::Int),
            Self::Oid | Self::Xid | Self::Cid => parse_unsigned(self, text).map(Value::Int),
            Self::Text | Self::Varchar(_) | Self::Char(_) => self.constrain(Value::text(text), false),
            Self::Numeric(_) => self.constrain(Numeric::parse(text)?.into(), false),
            Self::Timestamp | Self::TimestampTz => timestamp::parse(text, self).map(Value::Int),
            Self::Int4Array
            | Self::TextArray
            | Self::TidArray
            | Self::Int2Array
            | Self::Int8Array
            | Self::BoolArray
            | Self::ByteaArray => {
                Ok(Value::Array(array::parse(self.element().unwrap_or(self), text)?.into()))
            }
            Self::Float4 | Self::Float8 => super::float::parse(text, self),
            Self::Date => {
                timestamp::parse(text, self).map(|micros| Value::Int(micros.div_euclid(timestamp::DAY)))
            }
            Self::Int4Range => super::range::parse(text),
            Self::Uuid => parse_uuid(text).ok_or_else(|| invalid_syntax(self, text)),
            Self::Xid8 => parse_int(Self::Int8, text).map(Value::Int),
            Self::Bit(_) => self.constrain(parse_bits(text)?, false),
            Self::Record => Err(SqlError::unsupported("a row made from text")),
            Self::Jsonb => Json::parse(text)?.into_value(),
            Self::Bytea => {
                let bytes =
                    text.strip_prefix("\\x").map_or_else(|| parse_escaped(text.as_bytes()), parse_hex)?;
                Ok(Value::Bytes(bytes.into()))
            }
            Self::Tid => parse_tid(text).ok_or_else(|| invalid_syntax(self, text)),
            Self::Regclass => parse_relation(text),
            Self::Point => parse_point(text),
            Self::Void => Ok(Value::text("")),
        }
    }

    /// Whether `value` is in the range of this integer type.
    #[inline]
    pub(crate) fn holds_int(self, value: i64) -> bool {
        match self {
            Self::Int2 => i16::try_from(value).is_ok(),
            Self::Int4 | Self::Date => i32::try_from(value).is_ok(),
            _ => true,
        }
    }

    /// Applies the type's modifier. Text that is too long loses spaces silently, and anything else only
    /// with `truncate`.
    pub(crate) fn constrain(self, value: Value, truncate: bool) -> SqlResult<Value> {
        match (self, &value) {
            (Self::Numeric(Some((precision, scale))), Value::Numeric(number)) => {
                number.constrained(precision, scale).map(Value::from)
            }
            (Self::Bit(Some(length)), Value::Text(bits)) if bits.len() != length as usize => match truncate {
                true => super::check_size(length as usize).map(|()| {
                    Value::text(
                        bits.chars().chain(std::iter::repeat('0')).take(length as usize).collect::<String>(),
                    )
                }),
                false => {
                    Err(SqlError::new(format!("bit string length {} does not match type {self}", bits.len())))
                }
            },
            (Self::Varchar(Some(limit)) | Self::Char(Some(limit)), Value::Text(text)) => {
                let (limit, length) = (limit as usize, text.chars().count());
                if length < limit && matches!(self, Self::Char(_)) {
                    return Ok(Value::text([text, " ".repeat(limit - length).as_str()].concat()));
                }
                let Some((end, _)) = text.char_indices().nth(limit) else {
                    return Ok(value);
                };
                if truncate || text[end..].bytes().all(|byte| byte == b' ') {
                    Ok(Value::text(&text[..end]))
                } else {
                    Err(SqlError::new(format!("value too long for type {self}")))
                }
            }
            _ => Ok(value),
        }
    }
}
