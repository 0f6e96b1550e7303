//! From a file's bytes to text with plain line ends.

use std::borrow::Cow;

use crate::{InputError, InputErrorKind};

/// The size of the largest script or spec that is read: 8 MiB. Its syntax tree can take about 60
/// times as much memory.
pub const MAX_FILE_BYTES: usize = 8 << 20;

/// Decodes UTF-8 or UTF-16 of either byte order, with or without a byte order mark, and turns Windows
/// line ends into `\n`.
///
/// # Errors
///
/// The file is larger than [`MAX_FILE_BYTES`], is in another encoding, or holds a NUL.
pub fn decode(bytes: &[u8]) -> Result<String, InputError> {
    check_size(bytes.len())?;
    let text = match bytes {
        [0xFF, 0xFE, 0, 0, ..]
        | [0, 0, 0xFE, 0xFF, ..]
        | [1..=0x7F, 0, 0, 0, ..]
        | [0, 0, 0, 1..=0x7F, ..] => {
            return Err(malformed("", "the file looks like UTF-32; save it as UTF-8"));
        }
        // Without a mark, UTF-16 shows in the zero half of the first character, which is ASCII.
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => Cow::Owned(utf16(bytes, u16::from_le_bytes)?),
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => Cow::Owned(utf16(bytes, u16::from_be_bytes)?),
        _ => Cow::Borrowed(utf8(bytes)?),
    };
    Ok(normalize(&text)?.into_owned())
}

/// Drops a byte order mark and unifies line ends. The readers call this too, for text from elsewhere.
pub(crate) fn normalize(text: &str) -> Result<Cow<'_, str>, InputError> {
    check_size(text.len())?;
    let text = text.strip_prefix('\u{FEFF}').unwrap_or(text);
    let text = match (text.contains('\r'), text.contains('\n')) {
        (false, _) => Cow::Borrowed(text),
        (true, true) => Cow::Owned(text.replace("\r\n", "\n")),
        (true, false) => Cow::Owned(text.replace('\r', "\n")),
    };
    match text.find('\0') {
        Some(at) => Err(malformed(&text[..at], "the file holds a NUL byte; is it a text file?")),
        None => Ok(text),
    }
}

fn check_size(bytes: usize) -> Result<(), InputError> {
    if bytes > MAX_FILE_BYTES {
        let feature = format!("files larger than {} MiB", MAX_FILE_BYTES >> 20);
        return Err(InputError::after("", InputErrorKind::Unsupported, feature));
    }
    Ok(())
}

fn utf8(bytes: &[u8]) -> Result<&str, InputError> {
    str::from_utf8(bytes).map_err(|error| {
        let (valid, rest) = bytes.split_at(error.valid_up_to());
        let message = format!(
            "byte 0x{:02X} is not valid UTF-8; if the file is in Latin-1 or the like, save it as UTF-8",
            rest[0]
        );
        malformed(&String::from_utf8_lossy(valid), message)
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, InputError> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| malformed(&text, "the UTF-16 text has an unpaired surrogate"))?);
    }
    if !odd_byte.is_empty() {
        return Err(malformed(&text, "the UTF-16 text ends in the middle of a character"));
    }
    Ok(text)
}

fn malformed(before: &str, message: impl Into<String>) -> InputError {
    InputError::after(before.trim_start_matches('\u{FEFF}'), InputErrorKind::Malformed, message)
}
