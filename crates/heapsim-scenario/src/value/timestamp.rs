//! Timestamps as text, in ISO style and UTC.

use datealgo::{date_to_rd, days_in_month, rd_to_date};

use super::input::{invalid_syntax, trim_space};
use crate::{SqlError, SqlResult, Type};

const SECOND: i64 = 1_000_000;
pub(crate) const DAY: i64 = 86_400 * SECOND;
/// The day from which PostgreSQL counts, 2000-01-01, in days since 1970-01-01.
const POSTGRES_EPOCH: i64 = date_to_rd((2000, 1, 1)) as i64;

pub(super) fn format(micros: i64, ty: Type) -> String {
    let (days, time) = (micros.div_euclid(DAY), micros.rem_euclid(DAY));
    // An `i64` of microseconds reaches 293,000 years each way, and the calendar reaches 1,400,000.
    let (year, month, day) = rd_to_date((days + POSTGRES_EPOCH) as i32);
    let seconds = time / SECOND;
    let clock = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    let fraction = format!(".{:06}", time % SECOND);
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    let zone = if ty == Type::TimestampTz { "+00" } else { "" };
    let (year, era) = if year > 0 { (year, "") } else { (1 - year, " BC") };
    let time = if ty == Type::Date { String::new() } else { format!(" {clock}{fraction}{zone}") };
    format!("{year:04}-{month:02}-{day:02}{time}{era}")
}

/// A timestamp's fields as written, not yet checked for range.
struct Fields {
    date: [i64; 3],
    clock: [i64; 3],
    micros: i64,
    /// Seconds east of UTC.
    zone: i64,
}

fn number(text: &str, lengths: std::ops::RangeInclusive<usize>) -> Option<i64> {
    let is_plain = lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| is_plain)
}

fn read_zone(text: &str) -> Option<i64> {
    if text.is_empty() || ["z", "utc", "gmt"].iter().any(|name| text.eq_ignore_ascii_case(name)) {
        return Some(0);
    }
    let offset = text.strip_prefix(['+', '-'])?;
    let (hours, minutes) = offset.split_once(':').unwrap_or((offset, "00"));
    let (hours, minutes) = (number(hours, 1..=2)?, number(minutes, 2..=2)?);
    let sign = if text.starts_with('-') { -1 } else { 1 };
    (hours < 16 && minutes < 60).then_some(sign * (hours * 3600 + minutes * 60))
}

fn read_iso(text: &str) -> Option<Fields> {
    let (date, time) = text.split_once([' ', 'T']).unwrap_or((text, "00:00"));
    let (year, rest) = date.split_once('-')?;
    let (month, day) = rest.split_once('-')?;
    let date = [number(year, 4..=4)?, number(month, 1..=2)?, number(day, 1..=2)?];

    let clock_end = time.find(|c| !matches!(c, '0'..='9' | ':' | '.')).unwrap_or(time.len());
    let (clock, zone) = time.split_at(clock_end);
    let (hour, rest) = clock.split_once(':')?;
    let (minute, rest) = rest.split_once(':').unwrap_or((rest, "0"));
    let (second, fraction) = rest.split_once('.').unwrap_or((rest, "0"));
    let clock = [number(hour, 1..=2)?, number(minute, 1..=2)?, number(second, 1..=2)?];
    let micros = number(fraction, 1..=6)? * 10_i64.pow(6 - fraction.len() as u32);
    Some(Fields { date, clock, micros, zone: read_zone(zone.trim_start())? })
}

pub(super) fn parse(text: &str, ty: Type) -> SqlResult<i64> {
    let trimmed = trim_space(text);
    if trimmed.eq_ignore_ascii_case("epoch") {
        return Ok(-POSTGRES_EPOCH * DAY);
    }
    let Some(Fields { date: [year, month, day], clock: [hour, minute, second], micros, zone }) =
        read_iso(trimmed)
    else {
        return Err(unreadable(text, ty));
    };
    let out_of_range = || SqlError::new(format!("date/time field value out of range: \"{text}\""));
    let time = (hour * 3600 + minute * 60 + second) * SECOND + micros;
    if minute > 59 || second > 60 || time > DAY || year == 0 {
        return Err(out_of_range());
    }
    if !(1..=12).contains(&month) || !(1..=31).contains(&day) {
        return Err(out_of_range().with_hint("Perhaps you need a different \"DateStyle\" setting."));
    }
    let (year, month, day) = (year as i32, month as u8, day as u8);
    if day > days_in_month(year, month) {
        return Err(out_of_range());
    }
    let days = i64::from(date_to_rd((year, month, day))) - POSTGRES_EPOCH;
    Ok(days * DAY + time - if ty == Type::TimestampTz { zone * SECOND } else { 0 })
}

/// PostgreSQL reads a great many styles, so only text without any date in it is surely invalid.
fn unreadable(text: &str, ty: Type) -> SqlError {
    let lower = text.to_ascii_lowercase();
    let words = ["now", "today", "tomorrow", "yesterday", "infinity", "epoch", "/"];
    if lower.contains(|c: char| c.is_ascii_digit()) || words.iter().any(|word| lower.contains(word)) {
        SqlError::unsupported("timestamp input other than YYYY-MM-DD HH:MM:SS")
    } else if ty == Type::Timestamp {
        SqlError::new(format!("invalid input syntax for type timestamp: \"{text}\""))
    } else {
        invalid_syntax(ty, text)
    }
}
