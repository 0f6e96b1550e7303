//! The values of names, strings and numbers.

use heapsim_scenario::{Literal, Name};

use crate::lexer::{Kind, Token, gap_length, quoted_length, radix_prefix};

/// `NAMEDATALEN - 1`
const MAX_NAME_BYTES: usize = 63;

/// The name that a word or a quoted name stands for. In UTF-8, PostgreSQL folds only ASCII letters.
pub(crate) fn name(token: &Token) -> Name {
    let mut name = match token.kind {
        Kind::QuotedName if !token.text.starts_with('"') => unicode_name(token.text).unwrap_or_default(),
        Kind::QuotedName => unquote(token.text, "\""),
        _ => token.text.to_ascii_lowercase(),
    };
    name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
    name
}

/// The value of `U&"name"`, unless it is empty or has an escape that is not a character.
pub(crate) fn unicode_name(text: &str) -> Option<Name> {
    let written = unquote(&text[2..], "\"");
    let (mut name, mut rest) = (Name::new(), written.as_str());
    while let Some((plain, escape)) = rest.split_once('\\') {
        let (prefix, (code, digits)) = match escape.as_bytes() {
            [b'\\', ..] => (1, (u32::from(b'\\'), 0)),
            [b'+', digits @ ..] => (1, Some(leading_digits(digits, 16, 6)).filter(|it| it.1 == 6)?),
            digits => (0, Some(leading_digits(digits, 16, 4)).filter(|it| it.1 == 4)?),
        };
        name.push_str(plain);
        name.push(char::from_u32(code).filter(|&c| c != '\0')?);
        rest = &escape[prefix + digits..];
    }
    Some(name + rest).filter(|name| !name.is_empty())
}

/// The inside of a complete quoted piece, with doubled quotes made single.
pub(crate) fn unquote(piece: &str, quote: &str) -> String {
    piece[1..piece.len() - 1].replace(&quote.repeat(2), quote)
}

/// The value of a string token, unless its escapes are invalid or spell something that is not text.
pub(crate) fn string(text: &str) -> Option<String> {
    if let Some(rest) = text.strip_prefix('$') {
        let delimiter = rest.find('$')? + 2;
        return Some(text[delimiter..text.len() - delimiter].to_owned());
    }
    let escapes = !text.starts_with('\'');
    let mut rest = &text[usize::from(escapes)..];
    let mut bytes = Vec::with_capacity(rest.len());
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(quoted_length(rest, escapes)?);
        let mut inside = &piece.as_bytes()[1..piece.len() - 1];
        while let Some((&byte, tail)) = inside.split_first() {
            inside = match (byte, tail) {
                (b'\\', [b'u' | b'U', ..]) if escapes => unicode_escape(inside, &mut bytes)?,
                (b'\\', _) if escapes => byte_escape(tail, &mut bytes),
                _ => {
                    bytes.push(byte);
                    &tail[usize::from(byte == b'\'')..]
                }
            };
        }
        rest = &after[gap_length(after)..];
    }
    into_text(bytes)
}

/// The bytes as text, if PostgreSQL would take them for text.
pub(crate) fn into_text(bytes: Vec<u8>) -> Option<String> {
    String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

/// Decodes what follows a backslash, in the notation that strings, `COPY` and psql share.
/// Returns what follows the escape.
pub(crate) fn byte_escape<'a>(escape: &'a [u8], out: &mut Vec<u8>) -> &'a [u8] {
    let ((value, length), skipped) = match escape {
        [] => return escape,
        [b'0'..=b'7', ..] => (leading_digits(escape, 8, 3), 0),
        [b'x', digit, ..] if digit.is_ascii_hexdigit() => (leading_digits(&escape[1..], 16, 2), 1),
        [b'b', ..] => ((0x08, 1), 0),
        [b't', ..] => ((0x09, 1), 0),
        [b'n', ..] => ((0x0A, 1), 0),
        [b'v', ..] => ((0x0B, 1), 0),
        [b'f', ..] => ((0x0C, 1), 0),
        [b'r', ..] => ((0x0D, 1), 0),
        [other, ..] => ((u32::from(*other), 1), 0),
    };
    // Three octal digits can exceed a byte, and then wrap as they do in PostgreSQL.
    out.push(value as u8);
    &escape[skipped + length..]
}

/// The value and the count of up to `most` leading digits.
fn leading_digits(bytes: &[u8], radix: u32, most: usize) -> (u32, usize) {
    let digits = bytes.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
    digits.fold((0, 0), |(value, count), digit| (value * radix + digit, count + 1))
}

fn unicode_escape<'a>(escape: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
    let (mut code, mut rest) = code_point(escape)?;
    if (0xD800..0xDC00).contains(&code) {
        let (low, after) = code_point(rest).filter(|(low, _)| (0xDC00..0xE000).contains(low))?;
        (code, rest) = (0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF), after);
    }
    out.extend(char::from_u32(code)?.encode_utf8(&mut [0; 4]).bytes());
    Some(rest)
}

fn code_point(escape: &[u8]) -> Option<(u32, &[u8])> {
    let (wanted, digits) = match escape {
        [b'\\', b'u', digits @ ..] => (4, digits),
        [b'\\', b'U', digits @ ..] => (8, digits),
        _ => return None,
    };
    let (code, count) = leading_digits(digits, 16, wanted);
    (count == wanted).then(|| (code, &digits[count..]))
}

/// The value of a number token, unless it is in another base and beyond 128 bits.
pub(crate) fn number(text: &str) -> Option<Literal> {
    let digits = text.replace('_', "");
    Some(signed_number(match radix_prefix(&digits) {
        Some(radix) => u128::from_str_radix(&digits[2..], radix.into()).ok()?.to_string(),
        None => digits,
    }))
}

/// The negative of a numeric constant. It may change sides of the range of `bigint`.
pub(crate) fn negated(literal: &Literal) -> Option<Literal> {
    let flip = |text: &str| text.strip_prefix('-').map_or_else(|| format!("-{text}"), str::to_owned);
    match literal {
        Literal::Int(value) => Some(signed_number(flip(&value.to_string()))),
        Literal::Decimal(text) => Some(signed_number(flip(text))),
        _ => None,
    }
}

fn signed_number(text: String) -> Literal {
    text.parse().map_or(Literal::Decimal(text), Literal::Int)
}
