//! The functions that scripts use to build and take apart text and bytes.

use super::{Builtin, text};
use crate::print::quoted;
use crate::{Ident, Scalar, SqlError, SqlResult, Type, Value};

fn quote_literal(text: &str) -> String {
    let prefix = if text.contains('\\') { "E" } else { "" };
    format!("{prefix}{}", quoted(&text.replace('\\', "\\\\")))
}

fn join(parts: impl Iterator<Item = String>, separator: &str) -> SqlResult<Value> {
    let parts: Vec<_> = parts.collect();
    let pieces: Vec<_> = parts.iter().flat_map(|it| [separator, it]).skip(1).collect();
    text::concat(&pieces)
}

/// `format`, with each argument as its text.
fn format(pattern: &str, args: &[Option<String>]) -> SqlResult<Value> {
    let (mut parts, mut rest, mut next) = (Vec::new(), pattern, 0);
    while let Some((plain, after)) = rest.split_once('%') {
        let (options, tail) =
            after.split_at(after.find(|c: char| !"0123456789$-".contains(c)).unwrap_or(after.len()));
        let unterminated = || {
            SqlError::new("unterminated format() type specifier").with_hint("For a single \"%\" use \"%%\".")
        };
        let kind = tail.chars().next().ok_or_else(unterminated)?;
        rest = &tail[kind.len_utf8()..];
        parts.push(plain.to_owned());
        if kind == '%' && options.is_empty() {
            parts.push("%".into());
            continue;
        }
        let (position, width) = options.split_once('$').unwrap_or(("", options));
        next = position.parse::<usize>().map_or(next, |it| it.wrapping_sub(1));
        let arg = args.get(next).ok_or_else(|| SqlError::new("too few arguments for format()"))?;
        next += 1;
        let shown = match (kind, arg) {
            ('s', _) => arg.clone().unwrap_or_default(),
            ('L', _) => arg.as_deref().map_or("NULL".into(), quote_literal),
            ('I', Some(name)) => Ident(name).to_string(),
            ('I', None) => return Err(SqlError::new("null values cannot be formatted as an SQL identifier")),
            ('*', _) => return Err(SqlError::unsupported("a width from an argument in format()")),
            _ => {
                return Err(SqlError::new(format!("unrecognized format() type specifier \"{kind}\""))
                    .with_hint("For a single \"%\" use \"%%\"."));
            }
        };
        let width = width.parse::<i32>().map_or(0, i64::from);
        let padded = text::pad(&shown, width.abs().max(text::length(&shown)), " ", width > 0)?;
        parts.push(Type::Text.format(&padded));
    }
    join(parts.into_iter().chain([rest.to_owned()]), "")
}

fn encode(bytes: &[u8], encoding: &str) -> SqlResult<Value> {
    let escaped = |byte: &u8| match byte {
        b'\\' => "\\\\".into(),
        0 | 0x80.. => format!("\\{byte:03o}"),
        _ => char::from(*byte).to_string(),
    };
    match &*encoding.to_ascii_lowercase() {
        "hex" => join(bytes.iter().map(|it| format!("{it:02x}")), ""),
        "escape" => join(bytes.iter().map(escaped), ""),
        _ => Err(SqlError::unsupported(format!("the encoding {encoding}"))),
    }
}

fn decode(text: &str, encoding: &str) -> SqlResult<Value> {
    match &*encoding.to_ascii_lowercase() {
        "hex" => Type::Bytea.parse(&format!("\\x{text}")),
        "escape" if !text.starts_with("\\x") => Type::Bytea.parse(text),
        _ => Err(SqlError::unsupported(format!("the encoding {encoding}"))),
    }
}

/// `index`, if it lies below `count`.
fn within(index: i64, count: usize) -> SqlResult<usize> {
    let message = || SqlError::new(format!("index {index} out of valid range, 0..{}", count as i64 - 1));
    usize::try_from(index).ok().filter(|it| *it < count).ok_or_else(message)
}

fn fields<'a>(text: &'a str, separator: &'a str) -> Vec<&'a str> {
    match separator {
        _ if text.is_empty() => Vec::new(),
        "" => vec![text],
        _ => text.split(separator).collect(),
    }
}

fn split_part(text: &str, separator: &str, number: i64) -> SqlResult<Value> {
    let fields = fields(text, separator);
    let at = match number {
        0 => return Err(SqlError::new("field position must not be zero")),
        1.. => number - 1,
        _ => fields.len() as i64 + number,
    };
    Ok(Value::text(usize::try_from(at).ok().and_then(|at| fields.get(at).copied()).unwrap_or("")))
}

pub(super) fn apply(builtin: Builtin, args: &[Scalar], values: &[Value]) -> SqlResult<Value> {
    use Builtin::*;
    use Value::{Array, Bytes, Int, Text};
    let shown = || args.iter().zip(values).map(|(arg, it)| (!it.is_null()).then(|| arg.ty().format(it)));
    Ok(match (builtin, values) {
        (Format, [Text(pattern), ..]) => format(pattern, &shown().skip(1).collect::<Vec<_>>())?,
        (ConcatWs, [Text(separator), ..]) => join(shown().skip(1).flatten(), separator)?,
        (Btrim | Ltrim | Rtrim, [Text(text), set @ ..]) => {
            let is_cut = |c| set.first().and_then(Value::as_text).unwrap_or(" ").contains(c);
            let text = if builtin == Rtrim { text } else { text.trim_start_matches(is_cut) };
            Value::text(if builtin == Ltrim { text } else { text.trim_end_matches(is_cut) })
        }
        (Strpos, [Text(text), Text(part)]) => {
            Int(text.find(&**part).map_or(0, |at| text::length(&text[..at]) + 1))
        }
        (StartsWith, [Text(text), Text(prefix)]) => Value::Bool(text.starts_with(&**prefix)),
        (SplitPart, [Text(text), Text(separator), Int(number)]) => split_part(text, separator, *number)?,
        (Reverse, [Text(text)]) => Value::text(text.chars().rev().collect::<String>()),
        (Ascii, [Text(text)]) => Int(text.chars().next().map_or(0, u32::from).into()),
        (Translate, [Text(text), Text(from), Text(to)]) => {
            let translated = |c| from.chars().position(|it| it == c).map_or(Some(c), |at| to.chars().nth(at));
            Value::text(text.chars().filter_map(translated).collect::<String>())
        }
        (QuoteIdent, [Text(name)]) => Value::text(Ident(name).to_string()),
        (QuoteLiteral, [value]) => Value::text(quote_literal(&args[0].ty().format(value))),
        (Encode, [Bytes(bytes), Text(encoding)]) => encode(bytes, encoding)?,
        (Decode, [Text(text), Text(encoding)]) => decode(text, encoding)?,
        (GetByte, [Bytes(bytes), Int(at)]) => Int(bytes[within(*at, bytes.len())?].into()),
        (GetBit, [Bytes(bytes), Int(at)]) => {
            Int((bytes[within(*at, 8 * bytes.len())? / 8] >> (at % 8) & 1).into())
        }
        (SetByte, [Bytes(bytes), Int(at), Int(byte)]) => {
            let mut copy = bytes.to_vec();
            copy[within(*at, bytes.len())?] = *byte as u8;
            Bytes(copy.into())
        }
        (StringToArray, [Text(text), Text(separator)]) => {
            Array(fields(text, separator).into_iter().map(Value::text).collect())
        }
        (ArrayToString, [Array(all), Text(separator)]) => {
            let element = args[0].ty().element().unwrap_or(Type::Text);
            join(all.iter().filter(|it| !it.is_null()).map(|it| element.format(it)), separator)?
        }
        _ => Value::Null,
    })
}
